//! A search that compares a batch of queries with one [block](super::block) at a time.
//!
//! ```text
//! distance(q, e) = ones(q) + ones(e) − 2·ones(q ∧ e) = m + ones(q) − key
//! key            = m − ones(e) + 2·ones(q ∧ e)        m = 2^b − 1 > the number of features
//! ```
//!
//! The keys of a block are therefore a sum over only the planes where the query has a one. A query
//! with more ones than zeros is complemented first. The complement of each resulting key is the
//! original query's key plus 1.
//!
//! The Jaccard search sums the same planes to get `ones(q ∧ e)`, and computes the distances of only
//! the exemplars where that reaches a lower bound.

use std::ops::Range;

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::block::{Block, BlockLayout, BlockWriter, ZERO_PLANES};
use super::metric::{BinaryMetric, count_packed_ones, encode_jaccard_distance};
use super::neighbor_list::NeighborList;
use crate::error::Result;
use crate::kernels::binary::bit_sliced::{
    BitPlane, PLANE_LANES, count_lanes, find_lanes_at_least, find_nth_largest, has_any_lane,
    iter_set_lanes, read_lane,
};
use crate::kernels::binary::plane_sums::{MAX_SELECTIONS, SumPlan, SumWorkspace};
use crate::parallel::InterruptPoller;
use crate::simd::prefetch::prefetch;
use crate::storage::matrix::{Matrix, MatrixView};
use crate::tuning;

/// Exceeds the rounding error of the Jaccard search's bound, which is at most 2²⁸.
const BOUND_TOLERANCE: f64 = 1e-4;
/// Reading this many keys takes about as long as selecting the largest keys of a block.
const MAX_SURPLUS_CANDIDATES: usize = 8;

struct Query {
    one_count: u32,
    /// All ones if the query is complemented, and zero otherwise.
    complement_mask: u32,
    /// The Hamming distance of an exemplar whose key is 0.
    distance_offset: u32,
}

pub(super) struct QueryBatch<'a, S: Simd> {
    layout: BlockLayout,
    metric: BinaryMetric,
    queries: Vec<Query>,
    lists: &'a mut [NeighborList],
    /// One plan for each group of `group_size` queries.
    plans: Vec<SumPlan>,
    group_size: usize,
    workspace: SumWorkspace<S>,
    /// One plane per row.
    keys: Matrix<u32>,
}

impl<'a, S: Simd> QueryBatch<'a, S> {
    /// Prepares to compare `packed_queries` with `exemplar_count` exemplars.
    #[simd]
    pub(super) fn new(
        simd: S,
        metric: BinaryMetric,
        packed_queries: MatrixView<u8>,
        exemplar_count: usize,
        lists: &'a mut [NeighborList],
    ) -> Result<Self> {
        let layout = BlockLayout::new(packed_queries.column_count())?;
        let mut queries = Vec::with_capacity(packed_queries.row_count());
        for packed in packed_queries.iter_rows() {
            let one_count = count_packed_ones(packed) as u32;
            let is_dense = one_count as usize > 4 * packed.len();
            let is_complemented = u32::from(is_dense && metric == BinaryMetric::Hamming);
            queries.push(Query {
                one_count,
                complement_mask: is_complemented.wrapping_neg(),
                distance_offset: layout.max_count() + one_count + is_complemented,
            });
        }
        let should_share = exemplar_count >= tuning::HAMMING_MIN_EXEMPLARS_TO_SHARE_SUMS.get();
        let group_size = if should_share { MAX_SELECTIONS } else { 1 };
        let mut plans = Vec::with_capacity(queries.len().div_ceil(group_size));
        for (rows, group) in packed_queries.row_chunks(group_size).zip(queries.chunks(group_size)) {
            let flip_bytes = group.iter().map(|query| query.complement_mask as u8);
            let rows = rows.data().chunks_exact(rows.column_count());
            plans.push(layout.plan_sums(rows.zip(flip_bytes))?);
        }
        let workspace = SumWorkspace::new(simd, &plans)?;
        let keys = Matrix::zeros(layout.key_bits, BitPlane::default().len())?;
        Ok(Self { layout, metric, queries, lists, plans, group_size, workspace, keys })
    }

    /// Searches the exemplars `range` of the blocks `planes`. It starts at a multiple of 512.
    pub(super) fn search_blocks(
        &mut self,
        simd: S,
        planes: &Matrix<u32>,
        range: Range<usize>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let planes: &[BitPlane] = planes.view().data().as_chunks().0;
        let blocks = planes.chunks_exact(self.layout.plane_count());
        let mut blocks = blocks.skip(range.start / PLANE_LANES);
        let mut next_block = blocks.next();
        for first_index in range.step_by(PLANE_LANES) {
            let Some(block) = next_block else { break };
            next_block = blocks.next();
            // One query reads at most half of a block.
            let upcoming = next_block.filter(|_| self.queries.len() > 1).unwrap_or_default();
            self.search_block(simd, block, first_index, bytemuck::cast_slice(upcoming), poller)?;
        }
        Ok(())
    }

    /// Searches the rows `range` of `exemplars`, by converting them to one cached block at a time.
    pub(super) fn search_rows(
        &mut self,
        simd: S,
        exemplars: MatrixView<u8>,
        range: Range<usize>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let mut writer = BlockWriter::new(simd, self.layout)?;
        let mut buffer = self.layout.allocate_blocks(1)?;
        let block = buffer.padded_mut().as_chunks_mut().0;
        let get_rows = |start: usize| {
            exemplars.slice_rows(start.min(range.end)..range.end.min(start + PLANE_LANES))
        };
        for first_index in range.clone().step_by(PLANE_LANES) {
            writer.write_block(simd, get_rows(first_index), block);
            let upcoming = get_rows(first_index + PLANE_LANES).data();
            self.search_block(simd, block, first_index, upcoming, poller)?;
        }
        Ok(())
    }

    /// Meanwhile prefetches the `upcoming` bytes, in parts that do not stall the core.
    #[simd]
    fn search_block(
        &mut self,
        simd: S,
        planes: &[BitPlane],
        first_index: usize,
        upcoming: &[u8],
        poller: &mut InterruptPoller,
    ) -> Result {
        let block = self.layout.read_block(planes);
        let keys: &mut [BitPlane] = self.keys.padded_mut().as_chunks_mut().0;
        let mut upcoming_parts = upcoming.chunks(upcoming.len() / self.queries.len() + 1);
        let mut queries = self.queries.iter().zip(&mut *self.lists);
        for plan in &self.plans {
            let mut sums = plan.count_planes(simd, block.features, &mut self.workspace);
            for (index, (query, list)) in (0..self.group_size).zip(&mut queries) {
                if let Some(part) = upcoming_parts.next() {
                    prefetch(part);
                }
                // `ones(q ∧ e)` is doubled, so it does not change the key's lowest bit.
                keys[0] = block.base_key[0];
                match self.metric {
                    BinaryMetric::Hamming => {
                        sums.sum_selection(simd, index, &block.base_key[1..], &mut keys[1..]);
                        query.offer_by_hamming(simd, &block, keys, first_index, list)?;
                    }
                    BinaryMetric::Jaccard => {
                        sums.sum_selection(simd, index, &ZERO_PLANES, &mut keys[1..]);
                        query.offer_by_jaccard(simd, &block, &keys[1..], first_index, list)?;
                    }
                }
            }
            poller.record_cycles(self.group_size * 2 * self.layout.feature_count)?;
        }
        Ok(())
    }
}

impl Query {
    /// Offers the exemplars of `block` that `list` may accept.
    #[inline(always)]
    fn offer_by_hamming<S: Simd>(
        &self,
        simd: S,
        block: &Block,
        keys: &[BitPlane],
        first_index: usize,
        list: &mut NeighborList,
    ) -> Result {
        let min_key = u64::from(self.distance_offset + 1).saturating_sub(list.threshold) as u32;
        let occupied = u32x16::load_array_ref(simd, block.occupied);
        let mut candidates =
            find_lanes_at_least(simd, keys, self.complement_mask, min_key) & occupied;
        if !has_any_lane(candidates) {
            return Ok(());
        }
        let max_count = list.selection.max_count;
        if count_lanes(candidates) > max_count.saturating_add(MAX_SURPLUS_CANDIDATES) {
            let min_key = find_nth_largest(simd, keys, self.complement_mask, candidates, max_count);
            candidates &= find_lanes_at_least(simd, keys, self.complement_mask, min_key);
        }
        let flipped_bits = self.complement_mask & ((1 << keys.len()) - 1);
        for lane in iter_set_lanes(candidates) {
            let key = read_lane(keys, lane) ^ flipped_bits;
            list.offer_candidate(u64::from(self.distance_offset - key), first_index + lane)?;
        }
        Ok(())
    }

    /// Offers the exemplars of `block` that `list` may accept, given `ones(q ∧ e)`.
    #[inline(always)]
    fn offer_by_jaccard<S: Simd>(
        &self,
        simd: S,
        block: &Block,
        shared_counts: &[BitPlane],
        first_index: usize,
        list: &mut NeighborList,
    ) -> Result {
        // A similarity of at least s implies ones(q ∧ e) ≥ s·(ones(q) + ones(e))/(1 + s).
        let similarity = 1.0 - f64::from_bits(list.threshold.min(1_f64.to_bits()));
        let min_total = f64::from(self.one_count + block.min_one_count);
        let bound = similarity * min_total / (1.0 + similarity);
        let min_shared_count = (bound - BOUND_TOLERANCE).ceil() as u32;
        let occupied = u32x16::load_array_ref(simd, block.occupied);
        let candidates = find_lanes_at_least(simd, shared_counts, 0, min_shared_count) & occupied;
        for lane in iter_set_lanes(candidates) {
            let shared_count = read_lane(shared_counts, lane);
            let total = self.distance_offset - read_lane(block.base_key, lane);
            let union_count = u64::from(total - shared_count);
            let distance =
                encode_jaccard_distance(union_count - u64::from(shared_count), union_count);
            list.offer_candidate(distance, first_index + lane)?;
        }
        Ok(())
    }
}
