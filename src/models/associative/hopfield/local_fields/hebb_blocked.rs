//! The sequential sweep of a large Hebb network, one block of 128 units at a time.
//!
//! Computing all local fields of a block from the overlaps at once is several times faster than
//! computing each on demand. The weights within the block then update them at each flip.

use fearless_simd::prelude::*;

use super::diagonal_blocks::DiagonalBlocks;
use super::interface::WorkloadEstimate;
use super::split_overlaps::SplitOverlaps;
use crate::error::Result;
use crate::kernels::binary::signed_sum::SignedSumTables;
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::models::associative::patterns::Patterns;
use crate::models::associative::thresholds::Thresholds;
use crate::parallel::Executor;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{COLUMN_BLOCK_BITS, WORD_BITS};
use crate::tuning;

const BLOCK_SIZE: usize = COLUMN_BLOCK_BITS;

pub(crate) struct BlockedSweep<'a> {
    blocks: &'a DiagonalBlocks<'a>,
    /// Workspace for the overlaps in pattern order, padded to whole words.
    overlap_buffer: Vec<i32>,
    tables: SignedSumTables,
}

impl<'a> BlockedSweep<'a> {
    /// Returns the weights within each block, or `None` if `workload` does not amortize building
    /// them or if 16-bit local fields could give a different result.
    pub(crate) fn build_weights(
        executor: &mut Executor,
        patterns: &'a Patterns,
        thresholds: &Thresholds,
        workload: WorkloadEstimate,
    ) -> Result<Option<DiagonalBlocks<'a>>> {
        let unit_count = patterns.unit_count();
        let is_faster = workload.is_sequential
            && workload.sweep_count >= tuning::HEBB_BLOCKED_MIN_SWEEPS.get()
            && unit_count <= tuning::HEBB_BLOCKED_MAX_UNITS.get();
        let max_field = (unit_count + 1) * patterns.pattern_count();
        if !is_faster || i32::try_from(max_field).is_err() {
            return Ok(None);
        }
        let blocks = DiagonalBlocks::new(executor, patterns, thresholds, BLOCK_SIZE)?;
        // A clamped local field must stay on its side of the threshold while its block is swept.
        let headroom = (compute_clamp_limit(&blocks) - compute_max_drift(&blocks)) as f64 - 1.0;
        Ok((thresholds.compute_max_magnitude() < headroom).then_some(blocks))
    }

    pub(super) fn new(blocks: &'a DiagonalBlocks) -> Result<Self> {
        let pattern_count = blocks.patterns.pattern_count();
        Ok(Self {
            blocks,
            overlap_buffer: allocate_zeros(pattern_count.div_ceil(WORD_BITS), WORD_BITS)?,
            tables: SignedSumTables::new(pattern_count)?,
        })
    }

    /// Runs one sweep, and returns whether any unit flipped.
    #[inline(always)]
    pub(super) fn run<S: Simd>(
        &mut self,
        simd: S,
        overlaps: &mut SplitOverlaps,
        units: &mut UnitStates,
    ) -> bool {
        let pattern_count = self.blocks.patterns.pattern_count();
        let clamp_limit = compute_clamp_limit(self.blocks) as i32;
        let mut sums = [0_i32; BLOCK_SIZE];
        let mut local_fields = [0_i16; BLOCK_SIZE];
        let mut has_flipped = false;
        let mut are_tables_stale = true;
        for first_unit in (0..units.unit_count).step_by(BLOCK_SIZE) {
            if are_tables_stale {
                overlaps.store(simd, &mut self.overlap_buffer);
                self.tables.set_weights(simd, &self.overlap_buffer[..pattern_count]);
                are_tables_stale = false;
            }
            let block_index = first_unit / BLOCK_SIZE;
            self.tables.sum_column_block(simd, self.blocks.nibbles, block_index, &mut sums);
            let signs = &units.signs[first_unit..][..BLOCK_SIZE];
            for ((local_field, sum), &sign) in local_fields.iter_mut().zip(sums).zip(signs) {
                let diagonal_term =
                    pattern_count as i32 * i32::from(units.off_value.get_value(sign));
                *local_field = (sum - diagonal_term).max(-clamp_limit).min(clamp_limit) as i16;
            }
            self.blocks.sweep_block(
                simd,
                first_unit,
                local_fields.as_chunks_mut().0,
                units,
                #[inline(always)]
                |unit, value_change| {
                    overlaps.apply_flip(simd, unit, value_change);
                    has_flipped = true;
                    are_tables_stale = true;
                },
            );
        }
        has_flipped
    }
}

/// Returns an upper bound on what the external input and one block's flips add to a local field.
fn compute_max_drift(blocks: &DiagonalBlocks) -> i64 {
    2 * blocks.weights.max_row_l1_norm + 1
}

/// Returns the magnitude to which local fields are clamped, so that drift cannot overflow `i16`.
fn compute_clamp_limit(blocks: &DiagonalBlocks) -> i64 {
    i64::from(i16::MAX) - 1 - compute_max_drift(blocks)
}
