//! Sequential recall in a Hebb network with few patterns, with one cue per SIMD lane.
//!
//! All lanes visit the same unit, and compute its local field from their overlaps as
//! `Σ_p s_i(p)·M_p − P·y_i`. A lane that has converged stays at its fixed point. When few lanes are
//! still running, their cues are suspended, and later resumed together with those of other groups.

use std::collections::VecDeque;

use fearless_simd::{i16x32, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::recall_result::{RecallResult, RecallRows};
use crate::dispatch;
use crate::error::Result;
use crate::kernels::transpose::transpose_packed;
use crate::models::associative::coding::OffValue;
use crate::models::associative::hopfield::network::Hopfield;
use crate::models::associative::patterns::Patterns;
use crate::models::associative::thresholds::IntegerThresholds;
use crate::parallel::{Executor, InterruptPoller, RowPlan};
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::{Matrix, MatrixView};
use crate::tuning;

const LANES: usize = 32;
/// `transpose_packed` is fastest on whole tiles of this many units.
const UNITS_PER_TILE: usize = 16;
/// A group is suspended if at most this many lanes are still running.
const MAX_LANES_TO_SUSPEND: u32 = 8;
/// The suspended cues of a chunk of this size fill a few groups.
const MAX_CUES_PER_CHUNK: usize = 16 * LANES;
const TYPICAL_SWEEP_COUNT: usize = 4;
/// The local fields of this many units are computed together, and share the loads of the overlaps.
const UNITS_PER_BLOCK: usize = 4;

/// One value for each lane.
type LaneValues = [i16; LANES];
/// Two copies of a 16-bit value, because broadcasting 32 bits from memory needs no shuffle.
type Pair = [i16; 2];
/// One value for each unit of a block.
type BlockPairs = [Pair; UNITS_PER_BLOCK];

/// The parameters of consecutive units. Units past the last have no weights, and never flip.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct UnitBlock {
    upper_bounds: BlockPairs,
    lower_bounds: BlockPairs,
    /// The Hebb weights from each unit to the later units of the block.
    weights: [BlockPairs; UNITS_PER_BLOCK],
}

pub(super) struct LaneRecall<'a> {
    network: &'a Hopfield<'a>,
    patterns: &'a Patterns,
    blocks: Vec<UnitBlock>,
    /// The signs of the units of each block (rows) in each pattern (columns).
    pattern_signs: Vec<BlockPairs>,
    max_sweeps: usize,
}

/// One thread's state of up to [`LANES`] cues. Units are padded to whole tiles.
struct LaneGroup {
    /// The signs with one row per cue.
    cue_bytes: Vec<i8>,
    /// The transpose of `cue_bytes`.
    unit_bytes: Vec<[i8; LANES]>,
    /// One row per unit.
    signs: Matrix<i16>,
    /// The external input of each unit. It has no rows if the network has no external input.
    inputs: Matrix<i16>,
    /// One row per pattern.
    overlaps: Matrix<i16>,
}

impl LaneGroup {
    #[inline(always)]
    fn get_cue_bytes(&mut self, lane: usize) -> &mut [i8] {
        let padded_count = self.unit_bytes.len();
        &mut self.cue_bytes[lane * padded_count..][..padded_count]
    }

    /// Copies `signs` to `cue_bytes`.
    #[inline(always)]
    fn store_lanes<S: Simd>(&mut self, simd: S) {
        for (bytes, signs) in self.unit_bytes.iter_mut().zip(as_rows(&mut self.signs)) {
            let (first_half, second_half) = i16x32::load_array_ref(simd, signs).split();
            first_half.relaxed_narrow(second_half).store_array(bytes);
        }
        let source = MatrixView::new(self.unit_bytes.as_flattened(), self.unit_bytes.len(), LANES);
        transpose_packed(simd, source, &mut self.cue_bytes);
    }
}

impl<'a> LaneRecall<'a> {
    /// Returns whether no local field can overflow 16 bits, and one cue per lane is fastest.
    pub(super) fn is_suitable(patterns: &Patterns, cue_count: usize) -> bool {
        let max_field = patterns.pattern_count().saturating_mul(patterns.unit_count() + 1) + 1;
        max_field < i16::MAX as usize
            && patterns.pattern_count() <= tuning::HEBB_LANES_MAX_PATTERNS.get()
            && cue_count >= LANES
    }

    pub(super) fn new(
        network: &'a Hopfield,
        patterns: &'a Patterns,
        max_sweeps: usize,
    ) -> Result<Self> {
        let (pattern_count, unit_count) = (patterns.pattern_count(), patterns.unit_count());
        let block_count = unit_count.div_ceil(UNITS_PER_BLOCK);
        let mut blocks = allocate_zeros::<UnitBlock>(block_count, 1)?;
        let mut pattern_signs = allocate_zeros::<BlockPairs>(block_count, pattern_count)?;
        let thresholds = IntegerThresholds::new(network.thresholds, unit_count)?;
        for (unit, bounds) in (0..block_count * UNITS_PER_BLOCK).zip(thresholds.iter_units()) {
            let (block_index, offset) = (unit / UNITS_PER_BLOCK, unit % UNITS_PER_BLOCK);
            let block = &mut blocks[block_index];
            block.upper_bounds[offset] = [bounds.upper; 2];
            block.lower_bounds[offset] = [bounds.lower; 2];
            let block_signs = &mut pattern_signs[block_index * pattern_count..][..pattern_count];
            if unit < unit_count {
                for (pattern, signs) in block_signs.iter_mut().enumerate() {
                    signs[offset] = [patterns.bits.get_sign(pattern, unit).into(); 2];
                }
            }
            for earlier in 0..offset {
                let products = block_signs.iter().map(|signs| signs[earlier][0] * signs[offset][0]);
                block.weights[earlier][offset] = [products.sum(); 2];
            }
        }
        Ok(Self { network, patterns, blocks, pattern_signs, max_sweeps })
    }

    /// The result has one snapshot per cue, its final state, if `should_store_states` is true.
    pub(super) fn run(
        &self,
        executor: &mut Executor,
        cues: MatrixView<i8>,
        should_store_states: bool,
    ) -> Result<RecallResult> {
        let values_per_cue = if should_store_states { cues.column_count() } else { 0 };
        let mut result = RecallResult::zeros(cues.row_count(), values_per_cue)?;
        let pass_count = self.max_sweeps.min(TYPICAL_SWEEP_COUNT) + 1;
        let plan =
            RowPlan::new(cues.row_count(), pass_count * self.estimate_sweep_cycles() / LANES);
        // Use the largest chunks that still give each thread four of them for load balancing.
        let balanced_size = cues.row_count() / (4 * executor.choose_thread_count(usize::MAX, 1));
        let plan = plan.with_rows_per_chunk(balanced_size.min(MAX_CUES_PER_CHUNK));
        executor.map_rows_init(
            plan.align_chunks(LANES).with_progress(1),
            (cues, result.as_rows_mut()),
            || self.create_group(),
            |group, (cues, outputs), mut chunk| {
                dispatch!(simd => self.recall_chunk(simd, group, cues, outputs, &mut chunk.poller))
            },
        )?;
        Ok(result)
    }

    fn estimate_sweep_cycles(&self) -> usize {
        self.patterns.unit_count() * (2 * self.patterns.pattern_count() + 8)
    }

    fn create_group(&self) -> Result<LaneGroup> {
        let padded_count = self.patterns.unit_count().next_multiple_of(UNITS_PER_TILE);
        let input_count = if self.network.input_strength == 0.0 { 0 } else { padded_count };
        Ok(LaneGroup {
            cue_bytes: allocate_zeros(LANES, padded_count)?,
            unit_bytes: allocate_zeros(padded_count, 1)?,
            signs: Matrix::zeros(padded_count, LANES)?,
            inputs: Matrix::zeros(input_count, LANES)?,
            overlaps: Matrix::zeros(self.patterns.pattern_count(), LANES)?,
        })
    }

    /// `outputs` must be zeros.
    #[simd]
    fn recall_chunk<S: Simd>(
        &self,
        simd: S,
        group: &mut LaneGroup,
        cues: MatrixView<i8>,
        outputs: RecallRows,
        poller: &mut InterruptPoller,
    ) -> Result {
        let (states, energies, sweep_counts, periods) = outputs;
        let unit_count = cues.column_count();
        // A suspended cue is only its row of `states`, which would lose the external input.
        let can_suspend = !states.is_empty() && self.network.input_strength == 0.0;
        let mut pending_rows = VecDeque::from(try_collect_vec(0..cues.row_count())?);
        while !pending_rows.is_empty() {
            let rows = &mut [0; LANES][..pending_rows.len().min(LANES)];
            for (lane, row) in rows.iter_mut().enumerate() {
                *row = pending_rows.pop_front().expect("rows is no longer than pending_rows");
                let is_new = sweep_counts[*row] == 0;
                let state = if is_new {
                    cues.row(*row)
                } else {
                    &states[*row * unit_count..][..unit_count]
                };
                self.network.coding.arrays.convert_to_signs(state, group.get_cue_bytes(lane));
            }
            self.load_lanes(simd, group);

            let max_suspended_count =
                if can_suspend && !pending_rows.is_empty() { MAX_LANES_TO_SUSPEND } else { 0 };
            // All lanes stop when one of them reaches `max_sweeps`.
            let max_sweep_count = rows.iter().map(|&row| sweep_counts[row]).fold(0, i64::max);
            let mut running_lanes = u64::MAX >> (u64::BITS as usize - rows.len());
            for _ in max_sweep_count as usize..self.max_sweeps {
                for (lane, &row) in rows.iter().enumerate() {
                    sweep_counts[row] += (running_lanes >> lane & 1) as i64;
                }
                running_lanes &= self.run_sweep(simd, group);
                poller.record_cycles(self.estimate_sweep_cycles())?;
                if running_lanes.count_ones() <= max_suspended_count {
                    break;
                }
            }

            let lane_energies = self.compute_energies(simd, group);
            for (lane, &row) in rows.iter().enumerate() {
                energies[row] = lane_energies[lane].into();
                periods[row] = (!running_lanes >> lane & 1) as i64;
            }
            for row in iter_set_bits(running_lanes).map(|lane| rows[lane]) {
                if (sweep_counts[row] as usize) < self.max_sweeps {
                    pending_rows.push_back(row);
                }
            }
            if !states.is_empty() {
                group.store_lanes(simd);
                for (lane, &row) in rows.iter().enumerate() {
                    let state = &mut states[row * unit_count..][..unit_count];
                    self.network.coding.arrays.convert_to_values(group.get_cue_bytes(lane), state);
                }
            }
        }
        Ok(())
    }

    /// Initializes `group` from its `cue_bytes`. Lanes without a cue have an earlier state.
    #[inline(always)]
    fn load_lanes<S: Simd>(&self, simd: S, group: &mut LaneGroup) {
        let LaneGroup { cue_bytes, unit_bytes, signs, inputs, overlaps } = group;
        let padded_count = unit_bytes.len();
        let source = MatrixView::new(cue_bytes, LANES, padded_count);
        transpose_packed(simd, source, unit_bytes.as_flattened_mut());
        for (signs, bytes) in as_rows(signs).iter_mut().zip(&*unit_bytes) {
            OffValue::MinusOne.load_values(simd, bytes).store_array(signs);
        }
        for (inputs, bytes) in as_rows(inputs).iter_mut().zip(&*unit_bytes) {
            self.network.coding.units.load_values(simd, bytes).store_array(inputs);
        }
        let overlaps = as_rows(overlaps);
        overlaps.fill([0; LANES]);
        let blocks = as_rows(signs).as_chunks().0;
        for (pattern_signs, signs) in self.pattern_signs.chunks_exact(overlaps.len()).zip(blocks) {
            add_to_overlaps(simd, overlaps, pattern_signs, self.load_block_values(simd, signs));
        }
    }

    #[inline(always)]
    fn load_block_values<S: Simd>(
        &self,
        simd: S,
        signs: &[LaneValues; UNITS_PER_BLOCK],
    ) -> [i16x32<S>; UNITS_PER_BLOCK] {
        let off_values = i16x32::splat(simd, self.network.coding.units as i16);
        let mut values = [off_values; UNITS_PER_BLOCK];
        for offset in 0..UNITS_PER_BLOCK {
            values[offset] = i16x32::load_array_ref(simd, &signs[offset]).max(off_values);
        }
        values
    }

    /// Returns the bitmask of the lanes in which a unit flipped.
    #[simd]
    fn run_sweep<S: Simd>(&self, simd: S, group: &mut LaneGroup) -> u64 {
        let off_value = self.network.coding.units as i16;
        let overlaps = as_rows(&mut group.overlaps);
        let inputs = as_rows(&mut group.inputs).as_chunks::<UNITS_PER_BLOCK>().0;
        let sign_blocks = as_rows(&mut group.signs).as_chunks_mut().0;
        let mut sweep_changes = i16x32::splat(simd, 0);
        for (index, (block, signs)) in self.blocks.iter().zip(sign_blocks).enumerate() {
            let pattern_signs = &self.pattern_signs[index * overlaps.len()..][..overlaps.len()];
            let mut fields = self.load_block_values(simd, signs);
            for offset in 0..UNITS_PER_BLOCK {
                // The sum includes a unit's own value once per pattern, but the diagonal must be 0.
                fields[offset] *= -(overlaps.len() as i16);
                if let Some(inputs) = inputs.get(index) {
                    fields[offset] += i16x32::load_array_ref(simd, &inputs[offset]);
                }
            }
            for (overlaps, pattern_signs) in overlaps.iter().zip(pattern_signs) {
                let overlaps = i16x32::load_array_ref(simd, overlaps);
                for offset in 0..UNITS_PER_BLOCK {
                    fields[offset] += overlaps * broadcast(simd, pattern_signs[offset]);
                }
            }
            let mut value_changes = fields;
            let mut block_changes = i16x32::splat(simd, 0);
            for offset in 0..UNITS_PER_BLOCK {
                let mut field = fields[offset];
                for earlier in 0..offset {
                    field +=
                        value_changes[earlier] * broadcast(simd, block.weights[earlier][offset]);
                }
                let turns_on = field.simd_gt(broadcast(simd, block.upper_bounds[offset]));
                let turns_off = field.simd_lt(broadcast(simd, block.lower_bounds[offset]));
                let old_signs = i16x32::load_array_ref(simd, &signs[offset]);
                // A true mask lane is −1.
                let new_signs =
                    turns_on.select(i16x32::splat(simd, 1), old_signs | turns_off.to_vector());
                new_signs.store_array(&mut signs[offset]);
                value_changes[offset] = new_signs.max(off_value) - old_signs.max(off_value);
                block_changes |= new_signs ^ old_signs;
            }
            if block_changes.simd_eq(0).any_false() {
                sweep_changes |= block_changes;
                add_to_overlaps(simd, overlaps, pattern_signs, value_changes);
            }
        }
        sweep_changes.simd_ne(0).to_bitmask()
    }

    /// `E = (P·Σ_i y_i² − Σ_p M_p²)/2`, where the first term cancels the diagonal weights.
    #[inline(always)]
    fn compute_energies<S: Simd>(&self, simd: S, group: &mut LaneGroup) -> [i32; LANES] {
        let off_value = self.network.coding.units as i16;
        let mut nonzero_counts = i16x32::splat(simd, 0);
        for signs in &as_rows(&mut group.signs)[..self.patterns.unit_count()] {
            nonzero_counts += i16x32::load_array_ref(simd, signs).max(off_value).abs();
        }
        let diagonal_terms = nonzero_counts * self.patterns.pattern_count() as i16;
        let mut sums = diagonal_terms.to_array().map(i32::from);
        for overlaps in as_rows(&mut group.overlaps) {
            for (sum, &overlap) in sums.iter_mut().zip(&*overlaps) {
                *sum -= i32::from(overlap).pow(2);
            }
        }
        sums.map(|sum| sum / 2)
    }
}

#[inline(always)]
fn as_rows(matrix: &mut Matrix<i16>) -> &mut [LaneValues] {
    matrix.padded_mut().as_chunks_mut().0
}

#[inline(always)]
fn broadcast<S: Simd>(simd: S, pair: Pair) -> i16x32<S> {
    u32x16::splat(simd, bytemuck::cast(pair)).bitcast()
}

/// Updates `overlaps` after the values of a block with these `pattern_signs` have changed.
#[inline(always)]
fn add_to_overlaps<S: Simd>(
    simd: S,
    overlaps: &mut [LaneValues],
    pattern_signs: &[BlockPairs],
    value_changes: [i16x32<S>; UNITS_PER_BLOCK],
) {
    for (overlaps, pattern_signs) in overlaps.iter_mut().zip(pattern_signs) {
        let mut sums = i16x32::load_array_ref(simd, overlaps);
        for offset in 0..UNITS_PER_BLOCK {
            sums += value_changes[offset] * broadcast(simd, pattern_signs[offset]);
        }
        sums.store_array(overlaps);
    }
}
