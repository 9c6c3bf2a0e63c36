//! Reads with cached local fields. A rejected flip costs a fraction of a cycle, and an accepted one
//! a row of the couplings, which suits dense couplings and small numbers of reads.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::group::{ReadGroup, SweepRule};
use crate::dispatch;
use crate::error::Result;
use crate::kernels::annealing::block_scan::{BLOCK_UNITS, BlockRule, scan_block};
use crate::kernels::annealing::dense_steps::{BlockFlips, DenseSteps};
use crate::kernels::annealing::field_integer::FieldInteger;
use crate::kernels::annealing::limits::{Limits, READS_PER_BATCH};
use crate::kernels::annealing::sparse_steps::SparseSteps;
use crate::parallel::InterruptPoller;
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::Matrix;

/// The change in the neighbors' local fields when a unit flips, in either layout.
pub(super) enum Steps<T> {
    Sparse(SparseSteps<T>),
    Dense(DenseSteps<T>),
}

pub(super) struct CachedGroup<'a, T> {
    steps: &'a Steps<T>,
    limits: Limits<T>,
    reads: CachedReads<T>,
}

/// Each matrix has one row per read.
struct CachedReads<T> {
    unit_count: usize,
    /// The index of the first read in its batch.
    first_read: usize,
    /// The estimated cycles of one read on one block.
    block_cycles: usize,
    fields: Matrix<T>,
    /// One word per block of units.
    negative_bits: Matrix<u64>,
    saved_bits: Matrix<u64>,
}

impl<'a, T: FieldInteger> CachedGroup<'a, T> {
    /// `reads` are indices in a batch, and `sweep_cycles` is the estimate for one read.
    pub(super) fn new(
        steps: &'a Steps<T>,
        base_fields: &[T],
        reads: Range<usize>,
        sweep_cycles: usize,
    ) -> Result<Self> {
        let unit_count = base_fields.len();
        let block_count = unit_count.div_ceil(BLOCK_UNITS);
        let padded_count = DenseSteps::<T>::get_padded_count(unit_count + 1);
        let mut fields = Matrix::zeros(reads.len(), padded_count)?;
        for read in 0..reads.len() {
            fields.row_mut(read)[..unit_count].copy_from_slice(base_fields);
        }
        let reads = CachedReads {
            unit_count,
            first_read: reads.start,
            block_cycles: sweep_cycles / block_count,
            fields,
            negative_bits: Matrix::zeros(reads.len(), block_count)?,
            saved_bits: Matrix::zeros(reads.len(), block_count)?,
        };
        Ok(Self { steps, limits: Limits::new(unit_count)?, reads })
    }
}

impl<T: FieldInteger> CachedReads<T> {
    #[inline(always)]
    fn get_rule<'a>(
        &self,
        limits: Option<&'a Limits<T>>,
        read: usize,
        block: usize,
    ) -> BlockRule<'a, T> {
        let Some(limits) = limits else {
            let saved_bits = self.saved_bits.row(read)[block];
            return BlockRule::Flip(self.negative_bits.row(read)[block] ^ saved_bits);
        };
        let first_unit = block * BLOCK_UNITS;
        BlockRule::AcceptUpTo {
            limits: &limits.get_read_limits(self.first_read + read)[first_unit..],
            unit_mask: u64::MAX >> (first_unit + BLOCK_UNITS).saturating_sub(self.unit_count),
        }
    }

    #[simd]
    fn sweep_sparse<S: Simd>(
        &mut self,
        simd: S,
        steps: &SparseSteps<T>,
        limits: Option<&Limits<T>>,
        total_costs: &mut [i64],
        poller: &mut InterruptPoller,
    ) -> Result {
        let block_count = self.negative_bits.column_count();
        for (read, total_cost) in total_costs.iter_mut().enumerate() {
            for block in 0..block_count {
                let rule = self.get_rule(limits, read, block);
                let first_unit = block * BLOCK_UNITS;
                let negative_bits = &mut self.negative_bits.row_mut(read)[block];
                *negative_bits ^= scan_block(
                    simd,
                    rule,
                    *negative_bits,
                    (self.fields.row_mut(read), first_unit),
                    total_cost,
                    #[inline(always)]
                    |fields, index, spin| steps.scatter_flip(first_unit + index, spin, fields),
                );
            }
            poller.record_cycles(block_count * self.block_cycles)?;
        }
        Ok(())
    }

    /// Scans a block for each read on a copy of its local fields. The flips of all reads are then
    /// applied together, so that the block's rows of the couplings are loaded only once.
    #[simd]
    fn sweep_dense<S: Simd>(
        &mut self,
        simd: S,
        steps: &DenseSteps<T>,
        limits: Option<&Limits<T>>,
        total_costs: &mut [i64],
        poller: &mut InterruptPoller,
    ) -> Result {
        let flips = &mut [BlockFlips::default(); READS_PER_BATCH][..total_costs.len()];
        let mut block_fields = [T::default(); BLOCK_UNITS];
        for block in 0..self.negative_bits.column_count() {
            let tiles = steps.get_diagonal_tiles(block);
            for (read, total_cost) in total_costs.iter_mut().enumerate() {
                let fields = &self.fields.row(read)[block * BLOCK_UNITS..];
                block_fields.copy_from_slice(&fields[..BLOCK_UNITS]);
                let negative_bits = self.negative_bits.row(read)[block];
                let flip_bits = scan_block(
                    simd,
                    self.get_rule(limits, read, block),
                    negative_bits,
                    (&mut block_fields, 0),
                    total_cost,
                    #[inline(always)]
                    |fields, index, spin| {
                        DenseSteps::add_flip_within_block(simd, tiles, index, spin, fields);
                    },
                );
                self.negative_bits.row_mut(read)[block] ^= flip_bits;
                flips[read] = BlockFlips { flip_bits, negative_bits };
            }
            steps.add_flips(simd, block, flips, &mut self.fields);
            poller.record_cycles(flips.len() * self.block_cycles)?;
        }
        Ok(())
    }
}

impl<T: FieldInteger> ReadGroup for CachedGroup<'_, T> {
    fn sweep(
        &mut self,
        rule: SweepRule,
        total_costs: &mut [i64],
        poller: &mut InterruptPoller,
    ) -> Result {
        let reads = &mut self.reads;
        dispatch!(simd => {
            let limits = rule.update_limits(simd, &mut self.limits);
            match self.steps {
                Steps::Sparse(steps) => reads.sweep_sparse(simd, steps, limits, total_costs, poller),
                Steps::Dense(steps) => reads.sweep_dense(simd, steps, limits, total_costs, poller),
            }
        })
    }

    fn save_states(&mut self, read_mask: u64) {
        let CachedReads { negative_bits, saved_bits, .. } = &mut self.reads;
        for read in iter_set_bits(read_mask) {
            saved_bits.row_mut(read).copy_from_slice(negative_bits.row(read));
        }
    }

    fn import_state(&mut self, read: usize, state: &[i8]) {
        let words = self.reads.saved_bits.row_mut(read);
        for (word, values) in words.iter_mut().zip(state.chunks(BLOCK_UNITS)) {
            *word = values.iter().rev().fold(0, |word, &value| word << 1 | u64::from(value <= 0));
        }
    }

    fn export_state(&self, read: usize, inactive_value: i8, state: &mut [i8]) {
        for (values, word) in state.chunks_mut(BLOCK_UNITS).zip(self.reads.saved_bits.row(read)) {
            for (index, value) in values.iter_mut().enumerate() {
                *value = 1 + (inactive_value - 1) * ((word >> index) & 1) as i8;
            }
        }
    }
}
