//! The Hopfield network with continuous states and a softmax update.
//!
//! ```text
//! y ← Σ_p softmax(−½·β·‖y − x_p‖²)·x_p        E = −ln(mean_p exp(−½·β·‖y − x_p‖²))/β
//! ```
//!
//! If one pattern has all the weight, the next state is that pattern. The update that then confirms
//! convergence is the same for every cue, so it is computed once per pattern.

mod softmax;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use self::softmax::{
    Normalization, PATTERNS_PER_BLOCK, PatternBlock, RunningSoftmax, STATES_PER_CHUNK, Workspace,
};
use crate::dispatch;
use crate::error::{Result, check_size};
use crate::kernels::blas1::{dot, scale_values};
use crate::kernels::reduce::compute_max_abs;
use crate::parallel::{Executor, InterruptPoller, RowPlan};
use crate::simd::float::Float;
use crate::storage::allocation::{allocate_with_capacity, try_collect_vec};
use crate::storage::matrix::MatrixView;

const UNKNOWN_ENERGY: u64 = u64::MAX;

pub(crate) struct ModernHopfield<T> {
    normalization: Normalization<T>,
    /// In normalized units.
    beta: f64,
    blocks: Vec<PatternBlock<T>>,
    /// The bits of the energy of each pattern that an update has shown to be a fixed point.
    fixed_point_energies: Vec<AtomicU64>,
}

#[derive(Clone, Copy)]
pub(crate) struct RecallConfig {
    pub(crate) max_iter: i64,
    /// The largest change of a unit at convergence.
    pub(crate) max_change: f64,
    /// Whether the energies must be those of the final states, which can take one more update.
    pub(crate) needs_energy: bool,
}

/// The final states, their energies, the update counts and the convergence flags, one row per cue.
pub(crate) type RecallOutput<'a, T> = (&'a mut [T], &'a mut [f64], &'a mut [i64], &'a mut [bool]);

/// A cue whose result is incomplete.
#[derive(Clone, Copy)]
struct ActiveCue {
    row: usize,
    /// The pattern that the last update has returned, if any.
    pattern: Option<usize>,
    /// Whether the state is final, and lacks only its energy.
    is_final: bool,
}

impl<T: Float> ModernHopfield<T> {
    /// `scale` is the order of magnitude of `patterns − center`.
    pub(crate) fn new(
        executor: &Executor,
        patterns: MatrixView<T>,
        center: &[T],
        scale: f64,
        beta: f64,
    ) -> Result<Self> {
        check_size("the length of center", center.len(), patterns.column_count())?;
        let center = try_collect_vec(center.iter().copied())?;
        let normalization = Normalization { center, scale };
        let pattern_count = patterns.row_count();
        let mut blocks = allocate_with_capacity(pattern_count.div_ceil(PATTERNS_PER_BLOCK))?;
        let mut poller = executor.monitor.create_poller();
        for patterns in patterns.row_chunks(PATTERNS_PER_BLOCK) {
            blocks.push(dispatch!(simd => PatternBlock::new(simd, patterns, &normalization))?);
            poller.record_cycles(4 * patterns.data().len())?;
        }
        let beta = (beta * scale.powi(2)).clamp(T::MIN_POSITIVE, T::MIN_POSITIVE.recip());
        let energies = (0..pattern_count).map(|_| AtomicU64::new(UNKNOWN_ENERGY));
        Ok(Self { normalization, beta, blocks, fixed_point_energies: try_collect_vec(energies)? })
    }

    fn pattern_count(&self) -> usize {
        self.fixed_point_energies.len()
    }

    fn estimate_pattern_cycles(&self) -> usize {
        2 * self.normalization.center.len() / T::LANES + 2
    }

    pub(crate) fn plan_recall(&self, cue_count: usize) -> RowPlan {
        RowPlan::new(cue_count, (self.pattern_count() + 16) * self.estimate_pattern_cycles())
            .with_rows_per_chunk(STATES_PER_CHUNK)
    }

    /// Updates each of `cues` until it converges. The counts and flags of `output` start at zero.
    pub(crate) fn recall(
        &self,
        executor: &mut Executor,
        cues: MatrixView<T>,
        config: RecallConfig,
        output: RecallOutput<T>,
    ) -> Result {
        let unit_count = self.normalization.center.len();
        check_size("the column count of cues", cues.column_count(), unit_count)?;
        let row_count = STATES_PER_CHUNK.min(cues.row_count());
        executor.map_rows_init(
            self.plan_recall(cues.row_count()),
            (cues, output),
            || Workspace::new(row_count, unit_count),
            |workspace, (cues, output), mut chunk| {
                output.0.copy_from_slice(cues.data());
                dispatch!(simd => self.recall_chunk(simd, workspace, config, output, &mut chunk.poller))
            },
        )
    }

    /// The states of `output` are initially the cues.
    #[simd]
    fn recall_chunk<S: Simd>(
        &self,
        simd: S,
        workspace: &mut Workspace<T>,
        config: RecallConfig,
        output: RecallOutput<T>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let (states, energies, update_counts, is_converged) = output;
        let unit_count = self.normalization.center.len();
        let is_final = config.max_iter == 0;
        let mut active_cues: Vec<_> =
            (0..energies.len()).map(|row| ActiveCue { row, pattern: None, is_final }).collect();
        while !active_cues.is_empty() {
            for (slot, cue) in active_cues.iter().enumerate() {
                let state = &states[cue.row * unit_count..][..unit_count];
                self.normalization.apply(state, workspace.queries.row_mut(slot));
            }
            self.compute_softmaxes(simd, workspace, active_cues.len(), poller)?;
            for (slot, cue) in std::mem::take(&mut active_cues).into_iter().enumerate() {
                let row = cue.row;
                energies[row] = self.compute_energy(simd, workspace, slot);
                let pattern = workspace.softmaxes[slot].get_sole_pattern();
                if let Some(pattern) = pattern.filter(|_| pattern == cue.pattern) {
                    self.fixed_point_energies[pattern].store(energies[row].to_bits(), Relaxed);
                }
                if cue.is_final {
                    continue;
                }
                let state = &mut states[row * unit_count..][..unit_count];
                let change = self.replace_state(simd, workspace, slot, state);
                update_counts[row] += 1;
                is_converged[row] = change <= config.max_change;
                let is_final = is_converged[row] || update_counts[row] == config.max_iter;
                if let Some(energy) = self.get_fixed_point_energy(pattern) {
                    energies[row] = energy;
                    update_counts[row] += i64::from(!is_final);
                    is_converged[row] |= !is_final;
                } else if !is_final || (config.needs_energy && change > 0.0) {
                    active_cues.push(ActiveCue { row, pattern, is_final });
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn get_fixed_point_energy(&self, pattern: Option<usize>) -> Option<f64> {
        let bits = self.fixed_point_energies[pattern?].load(Relaxed);
        (bits != UNKNOWN_ENERGY).then_some(f64::from_bits(bits))
    }

    /// Fills the `softmaxes` and `weighted_sums` of `workspace` for its first `row_count` queries.
    #[inline(always)]
    fn compute_softmaxes<S: Simd>(
        &self,
        simd: S,
        workspace: &mut Workspace<T>,
        row_count: usize,
        poller: &mut InterruptPoller,
    ) -> Result {
        // All lower weights together are below rounding error. The second product skips them.
        let min_exponent = T::from_f64((T::EPSILON / self.pattern_count() as f64).ln());
        workspace.softmaxes.fill(RunningSoftmax::new());
        for (block_index, block) in self.blocks.iter().enumerate() {
            workspace.add_block(simd, block, block_index, row_count, self.beta, min_exponent);
            poller
                .record_cycles(row_count * PATTERNS_PER_BLOCK * self.estimate_pattern_cycles())?;
        }
        Ok(())
    }

    #[inline(always)]
    fn compute_energy<S: Simd>(&self, simd: S, workspace: &Workspace<T>, slot: usize) -> f64 {
        let RunningSoftmax { max_score, weight_sum, .. } = workspace.softmaxes[slot];
        let query = workspace.queries.row(slot);
        let distance_term = (0.5 * dot(simd, query, query).to_f64() - max_score.to_f64()).max(0.0);
        let mean_weight = weight_sum / self.pattern_count() as f64;
        (distance_term - mean_weight.ln() / self.beta) * self.normalization.scale.powi(2)
    }

    /// Replaces `state` by its update, and returns the largest change of a unit.
    #[inline(always)]
    fn replace_state<S: Simd>(
        &self,
        simd: S,
        workspace: &mut Workspace<T>,
        slot: usize,
        state: &mut [T],
    ) -> f64 {
        let softmax = workspace.softmaxes[slot];
        let next_state = if let Some(pattern) = softmax.get_sole_pattern() {
            self.blocks[pattern / PATTERNS_PER_BLOCK].patterns.row(pattern % PATTERNS_PER_BLOCK)
        } else {
            let sums = workspace.weighted_sums.row_mut(slot);
            scale_values(simd, sums, T::from_f64(softmax.weight_sum.recip()));
            sums
        };
        let changes = workspace.queries.row_mut(slot);
        for ((change, value), &next_value) in changes.iter_mut().zip(state).zip(next_state) {
            *change = next_value - std::mem::replace(value, next_value);
        }
        compute_max_abs(simd, workspace.queries.padded_row(slot)).to_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_opposite_patterns_give_the_hyperbolic_tangent() {
        let mut next_state = [0.0];
        let mut energy = [0.0];
        Executor::run_uninterrupted(1, |executor| {
            let patterns = MatrixView::new(&[-1.0, 1.0], 2, 1);
            let memory = ModernHopfield::<f64>::new(executor, patterns, &[0.0], 2.0, 2.0).unwrap();
            let states = MatrixView::new(&[0.25], 1, 1);
            let config = RecallConfig { max_iter: 1, max_change: 0.0, needs_energy: false };
            let output = (&mut next_state[..], &mut energy[..], &mut [0][..], &mut [false][..]);
            memory.recall(executor, states, config, output).unwrap();
        });
        assert!((next_state[0] - 0.5_f64.tanh()).abs() < 1e-14);
        assert!((energy[0] - (0.53125 - 0.5_f64.cosh().ln() / 2.0)).abs() < 1e-14);
    }
}
