//! The MaxNet state of up to eight rows, one per SIMD lane.

use std::hint::select_unpredictable;
use std::ops::{Mul, Sub};

use fearless_simd::{f64x8, mask64x8, prelude::*};

use crate::error::Result;
use crate::kernels::transpose::transpose;
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::matrix::{Matrix, MatrixView};
use crate::tuning;

pub(super) const LANES: usize = 8;
/// A zero activation stays zero. Recounting the positive ones at every step costs more than it saves.
const STEPS_PER_ACTIVE_COUNT: u64 = 8;
/// The estimated cycles of a step with no active unit.
const STEP_OVERHEAD_CYCLES: usize = 20;

/// One unit's activation in each lane.
type LaneValues = [f64; LANES];

/// One thread's memory for a [`LaneState`]: one row per unit and one column per lane.
pub(super) struct Workspace(Matrix<f64>);

impl Workspace {
    pub(super) fn new(unit_count: usize) -> Result<Self> {
        Matrix::zeros(unit_count, LANES).map(Self)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct LaneResult {
    pub(super) winner: i64,
    pub(super) step_count: i64,
    pub(super) has_converged: bool,
    pub(super) is_tied: bool,
}

pub(super) struct LaneState<'a, S: Simd> {
    simd: S,
    inputs: MatrixView<'a, f64>,
    max_input: f64x8<S>,
    /// The lowest index of a unit whose input is `max_input`.
    winner: f64x8<S>,
    /// The number of units whose input is `max_input`.
    tie_count: f64x8<S>,
    /// A power of two that scales `max_input` to about 1, which prevents overflow and underflow.
    scale: f64x8<S>,
    /// The scaled activation of the units whose input is `max_input`.
    max_activation: f64x8<S>,
    /// The scaled activations of the other units, in descending order.
    other_activations: &'a mut [LaneValues],
    /// The number of `other_activations` that are positive in at least one lane.
    active_count: usize,
    activation_sum: f64x8<S>,
    step_counts: f64x8<S>,
    /// Each lane's unit indices by descending input. Empty until a snapshot needs them.
    sorted_units: [Vec<usize>; LANES],
}

impl<'a, S: Simd> LaneState<'a, S> {
    /// Returns `None` if an input is negative or not finite.
    #[inline(always)]
    pub(super) fn new(
        simd: S,
        inputs: MatrixView<'a, f64>,
        epsilon: f64,
        workspace: &'a mut Workspace,
    ) -> Result<Option<Self>> {
        transpose(simd, inputs, &mut workspace.0.as_row_block_mut());
        let activations: &mut [LaneValues] = workspace.0.padded_mut().as_chunks_mut().0;
        let zero = f64x8::splat(simd, 0.0);

        let mut max_input = zero;
        let mut winner = zero;
        let mut is_valid = mask64x8::splat(simd, true);
        for (unit, values) in activations.iter().enumerate() {
            let input = f64x8::load_array_ref(simd, values);
            winner = input.simd_gt(max_input).select(f64x8::splat(simd, unit as f64), winner);
            max_input = max_input.max(input);
            is_valid &= input.simd_ge(zero);
        }
        if (is_valid & max_input.simd_le(f64::MAX)).any_false() {
            return Ok(None);
        }
        let exponent_bits = max_input.clamp(1e-300, 1e300).to_bits() & f64::INFINITY.to_bits();
        let scale = f64x8::from_bits(exponent_bits).recip();

        let mut tie_count = zero;
        let mut activation_sum = zero;
        for values in activations.iter_mut() {
            let input = f64x8::load_array_ref(simd, values);
            let is_max = input.simd_eq(max_input);
            tie_count = is_max.select(tie_count + 1.0, tie_count);
            activation_sum += input * scale;
            is_max.select(zero, input * scale).store_array(values);
        }
        if activations.len() <= tuning::MAXNET_MAX_INSERTION_SORT_UNITS.get() {
            sort_all_lanes(simd, activations);
        } else {
            for lane in 0..inputs.row_count() {
                sort_surviving_units(activations, lane, activation_sum[lane], epsilon)?;
            }
        }

        Ok(Some(Self {
            simd,
            inputs,
            max_input,
            winner,
            tie_count,
            scale,
            max_activation: max_input * scale,
            active_count: count_active_units(simd, activations),
            other_activations: activations,
            activation_sum,
            step_counts: zero,
            sorted_units: Default::default(),
        }))
    }

    #[inline(always)]
    pub(super) fn is_running(&self) -> bool {
        self.active_count > 0
    }

    #[inline(always)]
    fn has_converged(&self, lane: usize) -> bool {
        self.other_activations[0][lane] == 0.0
    }

    #[inline(always)]
    pub(super) fn get_results(&self) -> [LaneResult; LANES] {
        let mut results = [LaneResult::default(); LANES];
        for (lane, result) in results.iter_mut().enumerate() {
            *result = LaneResult {
                winner: self.winner[lane] as i64,
                step_count: self.step_counts[lane] as i64,
                has_converged: self.has_converged(lane),
                is_tied: self.tie_count[lane] > 1.0 || self.max_input[lane] == 0.0,
            };
        }
        results
    }

    #[inline(always)]
    pub(super) fn estimate_step_cycles(&self) -> usize {
        self.active_count + STEP_OVERHEAD_CYCLES
    }

    /// Runs at most `max_step_count` steps, and returns their estimated cycles.
    #[inline(always)]
    pub(super) fn run_steps(&mut self, epsilon: f64, max_step_count: u64) -> usize {
        let simd = self.simd;
        let zero = f64x8::splat(simd, 0.0);
        let others = &mut *self.other_activations;
        // Local copies stay in registers. The second-largest activation is the last to reach zero.
        let mut max_activation = self.max_activation;
        let mut second_activation = f64x8::load_array_ref(simd, &others[0]);
        let mut sum = self.activation_sum;
        let mut step_counts = self.step_counts;
        let mut active_count = self.active_count;
        let mut cycles = 0;
        for remaining_steps in (0..max_step_count).rev() {
            let is_running = second_activation.simd_gt(zero);
            second_activation = apply_inhibition(second_activation, sum, epsilon).max(zero);
            second_activation.store_array(&mut others[0]);
            // A converged lane is updated too. A negative sum would make its zeros positive.
            let next_max = apply_inhibition(max_activation, sum, epsilon).max(zero);
            // Rounding could make two adjacent floats equal, which would create a tie.
            let lower_bound = f64x8::from_bits(second_activation.to_bits() + 1);
            max_activation = is_running.select(next_max.max(lower_bound), max_activation);
            step_counts = is_running.select(step_counts + 1.0, step_counts);

            let previous_sum = sum;
            sum = next_max * self.tie_count + second_activation;
            for values in &mut others[1..active_count] {
                let previous = f64x8::load_array_ref(simd, values);
                let activation = apply_inhibition(previous, previous_sum, epsilon).max(zero);
                activation.store_array(values);
                sum += activation;
            }
            cycles += active_count + STEP_OVERHEAD_CYCLES;
            if remaining_steps % STEPS_PER_ACTIVE_COUNT == 0 {
                active_count = count_active_units(simd, &others[..active_count]);
                if active_count == 0 {
                    break;
                }
            }
        }
        self.max_activation = max_activation;
        self.activation_sum = sum;
        self.step_counts = step_counts;
        self.active_count = active_count;
        cycles
    }

    /// Writes the activations, in the original unit order, into `snapshots`. That array has
    /// the shape rows × `snapshot_count` × units.
    #[inline(always)]
    pub(super) fn write_snapshot(
        &mut self,
        snapshots: &mut [f64],
        snapshot_index: usize,
        snapshot_count: usize,
    ) -> Result {
        let unit_count = self.inputs.column_count();
        let max_activation = self.max_activation / self.scale;
        for (lane, inputs) in self.inputs.iter_rows().enumerate() {
            let offset = (lane * snapshot_count + snapshot_index) * unit_count;
            let snapshot = &mut snapshots[offset..][..unit_count];
            snapshot.fill(0.0);
            if self.tie_count[lane] == 1.0 && self.has_converged(lane) {
                snapshot[self.winner[lane] as usize] = max_activation[lane];
                continue;
            }
            let sorted_units = &mut self.sorted_units[lane];
            if sorted_units.is_empty() {
                *sorted_units = try_collect_vec(0..unit_count)?;
                sorted_units.sort_unstable_by(|&a, &b| inputs[b].total_cmp(&inputs[a]));
            }
            let (tied_units, other_units) = sorted_units.split_at(self.tie_count[lane] as usize);
            for &unit in tied_units {
                snapshot[unit] = max_activation[lane];
            }
            for (&unit, values) in
                other_units.iter().zip(&self.other_activations[..self.active_count])
            {
                snapshot[unit] = values[lane] / self.scale[lane];
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn apply_inhibition<V>(activation: V, sum: V, epsilon: f64) -> V
where
    V: Copy + Sub<Output = V> + Mul<f64, Output = V>,
{
    activation - (sum - activation) * epsilon
}

/// Counts the entries of `sorted` that are positive in at least one lane.
#[inline(always)]
fn count_active_units<S: Simd>(simd: S, sorted: &[LaneValues]) -> usize {
    let mut count = sorted.len();
    while count > 0 && f64x8::load_array_ref(simd, &sorted[count - 1]).simd_gt(0.0).all_false() {
        count -= 1;
    }
    count
}

/// Sorts each lane in descending order.
#[inline(always)]
fn sort_all_lanes<S: Simd>(simd: S, activations: &mut [LaneValues]) {
    for end in 1..activations.len() {
        let mut inserted = f64x8::load_array_ref(simd, &activations[end]);
        for values in &mut activations[..end] {
            let current = f64x8::load_array_ref(simd, values);
            current.max(inserted).store_array(values);
            inserted = current.min(inserted);
        }
        inserted.store_array(&mut activations[end]);
    }
}

/// Sorts one lane in descending order, except that the activations that the first step sets to zero
/// are zero already. The largest of those remains, because it may be the reason for that step.
fn sort_surviving_units(
    activations: &mut [LaneValues],
    lane: usize,
    activation_sum: f64,
    epsilon: f64,
) -> Result {
    // Non-negative floats have the same order as their bit patterns.
    let mut keys = allocate_zeros::<u64>(activations.len() + 1, 1)?;
    let mut survivor_count = 0;
    let mut max_inhibited_key = 0;
    for values in activations.iter_mut() {
        let activation = std::mem::take(&mut values[lane]).abs();
        let survives = apply_inhibition(activation, activation_sum, epsilon) > 0.0;
        keys[survivor_count] = activation.to_bits();
        survivor_count += usize::from(survives);
        max_inhibited_key =
            max_inhibited_key.max(select_unpredictable(survives, 0, activation.to_bits()));
    }
    keys[survivor_count] = max_inhibited_key;
    let keys = &mut keys[..=survivor_count];
    keys.sort_unstable();
    for (values, &key) in activations.iter_mut().zip(keys.iter().rev()) {
        values[lane] = f64::from_bits(key);
    }
    Ok(())
}
