//! The nearest units to each query, with most units excluded by lower bounds.
//!
//! Trained units lie near a low-dimensional subspace, so their projections onto the principal axes
//! account for most of a distance. The queries are sorted by their leaf in a tree of the units, so
//! that a block of queries has similar candidates and can be searched with one query per lane.
//!
//! The units around a block's own leaves give the first upper bounds. The other units then pass
//! three filters: the boxes around their coarse projections, their fine projections, and direct
//! subtraction.

mod block;
mod tables;

use std::ops::Range;

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::box_tree::{FAN_OUT, Frontier};
use super::packed::{BLOCK_SIZE, Lanes};
use super::projection::{ProjectionWorkspace, get_coarse_pairs, get_pair_count};
use crate::error::Result;
use crate::neighbors::counting_sort::{pad_last_block, sort_by_counting};
use crate::neighbors::refine::{NearestResult, find_nearest_candidate};
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::MatrixView;
use block::{QueryBlock, ScoredLeaves};
pub(super) use tables::{CostModel, PcaPruningIndex};

/// Per-thread buffers.
pub(super) struct PcaPruningWorkspace<T> {
    projection: ProjectionWorkspace<T>,
    /// The pairs of each block of queries, in their original order and in sorted order.
    pairs: Vec<Lanes>,
    sorted_pairs: Vec<Lanes>,
    /// The leaf of each query, or the leaf count for a query that is out of range.
    leaves: Vec<u32>,
    /// The rows of the queries, sorted by leaf.
    sorted_rows: Vec<u32>,
    leaf_ends: Vec<u32>,
    frontier: Frontier,
    scored: ScoredLeaves,
}

impl<T: Float> PcaPruningIndex<T> {
    pub(super) fn create_workspace(
        &self,
        max_query_count: usize,
    ) -> Result<PcaPruningWorkspace<T>> {
        let block_count = max_query_count.div_ceil(BLOCK_SIZE);
        let pair_count = get_pair_count(self.projector.get_fine_width());
        let leaf_count = self.tree.leaf_count();
        Ok(PcaPruningWorkspace {
            projection: self.projector.create_workspace()?,
            pairs: allocate_zeros(block_count, pair_count)?,
            sorted_pairs: allocate_zeros(block_count, pair_count)?,
            leaves: allocate_zeros(block_count, BLOCK_SIZE)?,
            sorted_rows: allocate_zeros(block_count, BLOCK_SIZE)?,
            leaf_ends: allocate_zeros(leaf_count + 1, 1)?,
            frontier: self.tree.create_frontier()?,
            scored: ScoredLeaves::new(leaf_count)?,
        })
    }

    /// Writes the `neighbor_count` (1 or 2) nearest units to each of `queries` to `results`, and
    /// returns the estimated cycles that this took.
    #[simd]
    pub(super) fn search<S: Simd>(
        &self,
        simd: S,
        workspace: &mut PcaPruningWorkspace<T>,
        units: MatrixView<T>,
        queries: MatrixView<T>,
        neighbor_count: usize,
        results: &mut [NearestResult<T>],
    ) -> usize {
        self.project_queries(simd, workspace, queries);
        let in_range_count = workspace.sort_queries(queries.row_count());
        let mut cycles = queries.row_count() * self.cost_model.fixed;
        for &row in &workspace.sorted_rows[in_range_count..queries.row_count()] {
            let query = queries.row(row as usize);
            let result = &mut results[row as usize];
            *result = find_nearest_candidate(simd, units, query, 0..units.row_count());
            if neighbor_count > 1 {
                let others = (0..units.row_count()).filter(|&unit| unit != result.index as usize);
                result.second_index = find_nearest_candidate(simd, units, query, others).index;
            }
            cycles += units.row_count() * self.cost_model.per_candidate;
        }
        let pair_count = get_pair_count(self.projector.get_fine_width());
        workspace.gather_pairs(in_range_count, pair_count);

        let PcaPruningWorkspace { sorted_pairs, leaves, sorted_rows, frontier, scored, .. } =
            workspace;
        let blocks =
            sorted_rows[..in_range_count.next_multiple_of(BLOCK_SIZE)].as_chunks::<BLOCK_SIZE>().0;
        for (rows, pairs) in blocks.iter().zip(sorted_pairs.chunks_exact(pair_count)) {
            let [first_row, .., last_row] = *rows;
            let own_leaves =
                self.widen_leaf_range(leaves[first_row as usize], leaves[last_row as usize]);
            let block = QueryBlock { index: self, units, queries, rows, pairs, own_leaves };
            let nearest = block.search(simd, frontier, scored, None);
            cycles += nearest.cycles;
            for lane in 0..BLOCK_SIZE {
                results[rows[lane] as usize] =
                    NearestResult::new(nearest.units[lane], nearest.distances[lane]);
            }
            if neighbor_count > 1 {
                let second = block.search(simd, frontier, scored, Some(nearest.units));
                for lane in 0..BLOCK_SIZE {
                    results[rows[lane] as usize].second_index = second.units[lane];
                }
            }
        }
        cycles
    }

    /// Fills `workspace.pairs` and `workspace.leaves`.
    #[inline(never)]
    #[simd]
    fn project_queries<S: Simd>(
        &self,
        simd: S,
        workspace: &mut PcaPruningWorkspace<T>,
        queries: MatrixView<T>,
    ) {
        let PcaPruningWorkspace { projection, pairs, leaves, .. } = workspace;
        let pair_count = get_pair_count(self.projector.get_fine_width());
        let outputs = pairs.chunks_exact_mut(pair_count).zip(leaves.as_chunks_mut().0);
        let mut next_blocks = queries.row_chunks(BLOCK_SIZE).skip(1);
        for (block, (pairs, leaves)) in queries.row_chunks(BLOCK_SIZE).zip(outputs) {
            let next_block = next_blocks.next().map_or(&[][..], |block| block.data());
            let in_range_mask =
                self.projector.project_block(simd, projection, block, next_block, pairs);
            *leaves = self.tree.find_leaves(simd, &get_coarse_pairs(pairs));
            for lane in iter_set_bits(!in_range_mask & ((1 << BLOCK_SIZE) - 1)) {
                leaves[lane] = self.tree.leaf_count() as u32;
            }
        }
    }

    /// Returns the leaves from `first` to `last` with their siblings. They have at least two units.
    #[inline(always)]
    fn widen_leaf_range(&self, first: u32, last: u32) -> Range<usize> {
        let end = (last as usize + 1).next_multiple_of(FAN_OUT).min(self.tree.leaf_count());
        (first as usize / FAN_OUT * FAN_OUT).min(end.saturating_sub(2))..end
    }
}

impl<T> PcaPruningWorkspace<T> {
    /// Fills `sorted_rows` by a counting sort, and returns the number of queries that are in range.
    #[inline(never)]
    fn sort_queries(&mut self, query_count: usize) -> usize {
        let leaves = self.leaves[..query_count].iter().copied();
        sort_by_counting(leaves, &mut self.leaf_ends, &mut self.sorted_rows);
        self.leaf_ends[self.leaf_ends.len() - 2] as usize
    }

    /// Fills `sorted_pairs` for the first `query_count` of `sorted_rows`. The last block is padded by
    /// repeating its last query.
    #[inline(never)]
    fn gather_pairs(&mut self, query_count: usize, pair_count: usize) {
        pad_last_block(&mut self.sorted_rows, query_count);
        let rows = &self.sorted_rows[..query_count.next_multiple_of(BLOCK_SIZE)];
        let source: &[[i32; BLOCK_SIZE]] = cast_slice(&self.pairs);
        let blocks = self.sorted_pairs.chunks_exact_mut(pair_count);
        for (block, rows) in blocks.zip(rows.as_chunks::<BLOCK_SIZE>().0) {
            for (lane, &row) in rows.iter().enumerate() {
                let pairs = &source[row as usize / BLOCK_SIZE * pair_count..][..pair_count];
                for (output, pairs) in block.iter_mut().zip(pairs) {
                    output.0[lane] = pairs[row as usize % BLOCK_SIZE];
                }
            }
        }
    }
}
