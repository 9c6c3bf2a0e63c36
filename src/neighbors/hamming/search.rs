//! Searches the indexed exemplars and then the others, in parallel over queries or exemplars.

use std::num::NonZero;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::bit_sliced::QueryBatch;
use super::index::{HammingIndex, Layout};
use super::linear_scan::LinearScan;
use super::metric::BinaryMetric;
use super::neighbor_list::{NeighborList, Selection};
use crate::error::{Error, Result, check_size};
use crate::kernels::binary::bit_sliced::PLANE_LANES;
use crate::parallel::{Executor, InterruptPoller, RowPlan, SplitRows};
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::matrix::MatrixView;
use crate::{dispatch, tuning};

/// The cost of sorting and writing one neighbor.
const CYCLES_PER_NEIGHBOR: usize = 50;
/// Several shards per thread balance the load between cores of unequal speed.
const MAX_SHARDS_PER_THREAD: usize = 8;

#[derive(Clone, Copy)]
pub(crate) struct HammingSearch<'a> {
    pub(crate) exemplars: MatrixView<'a, u8>,
    /// An index of the first exemplars. Those appended since it was built are read from their rows.
    pub(crate) index: Option<&'a HammingIndex>,
    pub(crate) metric: BinaryMetric,
}

/// Each array has one row per query, by ascending distance and then by index.
pub(crate) struct NeighborRows {
    pub(crate) distances: Vec<u64>,
    pub(crate) indices: Vec<i64>,
}

impl HammingSearch<'_> {
    pub(crate) fn find_nearest(
        self,
        executor: &mut Executor,
        queries: MatrixView<u8>,
        k: usize,
    ) -> Result<NeighborRows> {
        let exemplar_count = self.exemplars.row_count();
        if !(1..=exemplar_count).contains(&k) {
            return Err(Error::Invalid(format!(
                "k is {k}, expected between 1 and the exemplar count ({exemplar_count})"
            )));
        }
        let mut distances = allocate_zeros(queries.row_count(), k)?;
        let mut indices = allocate_zeros(queries.row_count(), k)?;
        let selection = Selection { max_count: k, threshold: u64::MAX };
        let output = (&mut distances[..], &mut indices[..]);
        self.run(executor, queries, selection, output, |(distances, indices), row, lists| {
            let columns = row * k..(row + 1) * k;
            NeighborList::drain_sorted(
                lists,
                &mut distances[columns.clone()],
                &mut indices[columns],
            )
        })?;
        Ok(NeighborRows { distances, indices })
    }

    /// Returns each query's exemplars at a distance of at most `radius`, and their numbers.
    pub(crate) fn find_within_radius(
        self,
        executor: &mut Executor,
        queries: MatrixView<u8>,
        radius: f64,
    ) -> Result<(NeighborRows, Vec<i64>)> {
        let threshold = self.metric.get_radius_threshold(radius);
        let selection = Selection { max_count: usize::MAX, threshold };
        let mut rows = try_collect_vec((0..queries.row_count()).map(|_| Vec::new()))?;
        self.run(executor, queries, selection, &mut rows[..], |rows, row, lists| {
            let take_list = |list| std::mem::replace(list, NeighborList::new(selection));
            rows[row] = try_collect_vec(lists.iter_mut().map(take_list))?;
            Ok(())
        })?;

        let counts = try_collect_vec(rows.iter().map(|lists| count_neighbors(lists) as i64))?;
        let total_count = counts.iter().sum::<i64>() as usize;
        let mut distances = allocate_zeros(total_count, 1)?;
        let mut indices = allocate_zeros(total_count, 1)?;
        let mut remaining = (&mut distances[..], &mut indices[..]);
        let items = rows.into_iter().filter_map(|lists| {
            let count = NonZero::new(count_neighbors(&lists))?.get();
            Some((lists, remaining.0.split_off_mut(..count)?, remaining.1.split_off_mut(..count)?))
        });
        let cycles = CYCLES_PER_NEIGHBOR * total_count;
        executor.try_for_each(cycles, items, |(mut lists, distances, indices)| {
            NeighborList::drain_sorted(&mut lists, distances, indices)
        })?;
        Ok((NeighborRows { distances, indices }, counts))
    }

    pub(crate) fn plan_queries(self, query_count: usize) -> RowPlan {
        let indexed_count = self.index.map_or(0, |index| index.exemplar_count);
        let unindexed_count = self.exemplars.row_count().saturating_sub(indexed_count);
        let sum_cycles = self.exemplars.row_count() * (self.exemplars.column_count() + 4) / 32;
        // Each batch reads the blocks from memory. Converting an unindexed row to bit planes costs
        // about as much as comparing it with one query.
        let batch_size = query_count.clamp(1, tuning::HAMMING_MAX_QUERIES_PER_BATCH.get());
        let batch_cycles = 2 * sum_cycles + unindexed_count * self.estimate_pair_cycles();
        RowPlan::new(query_count, sum_cycles + batch_cycles / batch_size + 100)
    }

    fn estimate_pair_cycles(self) -> usize {
        self.exemplars.column_count() / 4 + 6
    }

    /// Calls `write_row(output, row, lists)` once per query, which must reset the query's `lists`.
    /// `row` counts from the start of `output`.
    fn run<D: SplitRows>(
        self,
        executor: &mut Executor,
        queries: MatrixView<u8>,
        selection: Selection,
        output: D,
        write_row: impl Fn(&mut D, usize, &mut [NeighborList]) -> Result + Sync,
    ) -> Result {
        let byte_count = self.exemplars.column_count();
        let exemplar_count = self.exemplars.row_count();
        check_size("the column count of queries", queries.column_count(), byte_count)?;
        if let Some(index) = self.index {
            check_size("the byte count of index", index.byte_count, byte_count)?;
            let indexed_count = index.exemplar_count;
            check_size(
                "the exemplar count of index",
                indexed_count,
                indexed_count.min(exemplar_count),
            )?;
        }

        let query_count = queries.row_count();
        let plan = self.plan_queries(query_count);
        let grain_size = tuning::HAMMING_MIN_CYCLES_PER_THREAD.get();
        let thread_count = executor.choose_thread_count(plan.estimated_cycles(), grain_size);
        // Every shard of exemplars must collect its own nearest neighbors. That is negligible for
        // few neighbors, and otherwise worthwhile only if the queries cannot occupy the threads.
        let rows_per_thread = exemplar_count / thread_count;
        let neighbor_count =
            if selection.max_count == usize::MAX { 1 } else { selection.max_count };
        let rows_per_neighbor = rows_per_thread / neighbor_count;
        let is_sharding_cheap = query_count <= tuning::HAMMING_MAX_QUERIES_TO_SHARD.get()
            && rows_per_neighbor >= tuning::HAMMING_MIN_SHARD_ROWS_PER_NEIGHBOR.get();
        if rows_per_thread >= 2 * PLANE_LANES
            && (is_sharding_cheap || query_count < 4 * thread_count)
        {
            let shards_per_thread = (rows_per_neighbor
                / tuning::HAMMING_ROWS_PER_EXTRA_SHARD.get())
            .clamp(1, MAX_SHARDS_PER_THREAD);
            let shard_count = thread_count * shards_per_thread;
            let mut lists = self.search_shards(executor, queries, selection, shard_count)?;
            let lists_per_query = lists.len() / query_count;
            let cycles_per_row = CYCLES_PER_NEIGHBOR * count_neighbors(&lists) / query_count;
            let plan = RowPlan::new(query_count, cycles_per_row).with_progress(1);
            return executor.map_rows(plan, (output, &mut lists[..]), |(mut output, lists), _| {
                let mut rows = lists.chunks_exact_mut(lists_per_query).enumerate();
                rows.try_for_each(|(row, lists)| write_row(&mut output, row, lists))
            });
        }

        let batch_count = query_count.div_ceil(tuning::HAMMING_MAX_QUERIES_PER_BATCH.get());
        // Each thread gets the same number of equally large batches.
        let batch_size = query_count.div_ceil(batch_count.next_multiple_of(thread_count));
        executor.map_rows_init(
            plan.align_chunks(batch_size).with_progress(1),
            (queries, output),
            || Ok(create_lists(batch_size, selection)),
            |lists, (queries, mut output), mut chunk| {
                for (batch_index, batch) in queries.row_chunks(batch_size).enumerate() {
                    let lists = &mut lists[..batch.row_count()];
                    self.search_range(batch, 0..exemplar_count, lists, &mut chunk.poller)?;
                    for (row, list) in (batch_index * batch_size..).zip(lists) {
                        chunk.poller.record_cycles(CYCLES_PER_NEIGHBOR * list.as_slice().len())?;
                        write_row(&mut output, row, std::slice::from_mut(list))?;
                    }
                }
                Ok(())
            },
        )
    }

    /// Divides the exemplars into ranges, each of which one thread reads once for all queries.
    /// Returns one row per query, with one list per shard.
    fn search_shards(
        self,
        executor: &mut Executor,
        queries: MatrixView<u8>,
        selection: Selection,
        shard_count: usize,
    ) -> Result<Vec<NeighborList>> {
        let exemplar_count = self.exemplars.row_count();
        let shard_size = exemplar_count.div_ceil(shard_count).next_multiple_of(PLANE_LANES);
        let starts = (0..exemplar_count).step_by(shard_size);
        let mut shards: Vec<_> =
            starts.clone().map(|_| create_lists(queries.row_count(), selection)).collect();
        let monitor = executor.monitor;
        let cycles = self.plan_queries(queries.row_count()).estimated_cycles();
        executor.try_for_each(cycles, starts.zip(&mut shards), |(start, lists)| {
            let range = start..exemplar_count.min(start + shard_size);
            self.search_range(queries, range, lists, &mut monitor.create_poller())
        })?;
        let mut lists = Vec::new();
        let mut shards: Vec<_> = shards.into_iter().map(Vec::into_iter).collect();
        for _ in 0..queries.row_count() {
            lists.extend(shards.iter_mut().filter_map(Iterator::next));
        }
        Ok(lists)
    }

    /// `range` starts at a multiple of `PLANE_LANES`.
    fn search_range(
        self,
        queries: MatrixView<u8>,
        range: Range<usize>,
        lists: &mut [NeighborList],
        poller: &mut InterruptPoller,
    ) -> Result {
        let indexed_count = self.index.map_or(0, |index| index.exemplar_count);
        let mut indexed_range = range.start..indexed_count.clamp(range.start, range.end);
        let mut blocks = None;
        match self.index.map(|index| &index.layout) {
            _ if indexed_range.is_empty() => {}
            Some(Layout::BitSliced(planes)) => blocks = Some(planes),
            Some(Layout::Panels(panels))
                if self.metric == BinaryMetric::Hamming && indexed_range == (0..indexed_count) =>
            {
                dispatch!(simd => LinearScan::new(panels)?.search(simd, queries, lists))?;
            }
            _ => indexed_range.end = range.start,
        }
        let unindexed_range = indexed_range.end..range.end;
        let should_convert = queries.row_count() >= tuning::HAMMING_MIN_QUERIES_TO_CONVERT.get()
            && unindexed_range.len() >= PLANE_LANES / 2;
        if blocks.is_some() || should_convert {
            dispatch!(simd => {
                let mut batch = QueryBatch::new(simd, self.metric, queries, range.len(), lists)?;
                if let Some(planes) = blocks {
                    batch.search_blocks(simd, planes, indexed_range, poller)?;
                }
                if should_convert {
                    return batch.search_rows(simd, self.exemplars, unindexed_range, poller);
                }
            });
        }
        dispatch!(simd => self.scan_rows(simd, queries, unindexed_range, lists, poller))
    }

    /// Compares the packed rows directly, in tiles that stay cached for all queries.
    #[simd]
    fn scan_rows<S: Simd>(
        self,
        _: S,
        queries: MatrixView<u8>,
        range: Range<usize>,
        lists: &mut [NeighborList],
        poller: &mut InterruptPoller,
    ) -> Result {
        let byte_count = self.exemplars.column_count();
        let tile_size = tuning::HAMMING_SCAN_TILE_BYTES.get() / byte_count + 1;
        let tiles = self.exemplars.slice_rows(range.clone()).row_chunks(tile_size);
        for (tile, first_index) in tiles.zip(range.step_by(tile_size)) {
            for (query, list) in queries.iter_rows().zip(&mut *lists) {
                for (offset, exemplar) in tile.data().chunks_exact(byte_count).enumerate() {
                    let distance = self.metric.compute_distance(query, exemplar);
                    list.offer_candidate(distance, first_index + offset)?;
                }
                poller.record_cycles(tile.row_count() * self.estimate_pair_cycles())?;
            }
        }
        Ok(())
    }
}

fn count_neighbors(lists: &[NeighborList]) -> usize {
    lists.iter().map(|list| list.as_slice().len()).sum()
}

fn create_lists(count: usize, selection: Selection) -> Vec<NeighborList> {
    (0..count).map(|_| NeighborList::new(selection)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::neighbors::hamming::neighbor_list::Neighbor;
    use crate::random::RandomStream;

    fn sort_exhaustively(search: HammingSearch, query: &[u8]) -> Vec<Neighbor> {
        let distances =
            search.exemplars.iter_rows().map(|row| search.metric.compute_distance(query, row));
        let mut neighbors: Vec<_> =
            distances.enumerate().map(|(index, distance)| Neighbor { distance, index }).collect();
        neighbors.sort_unstable();
        neighbors
    }

    fn check_search(executor: &mut Executor, search: HammingSearch, k: usize, radius: f64) {
        let queries = search.exemplars.slice_rows(0..8);
        let nearest = search.find_nearest(executor, queries, k).unwrap();
        let (rows, counts) = search.find_within_radius(executor, queries, radius).unwrap();
        let mut within_radius = (rows.distances.into_iter().zip(rows.indices))
            .map(|(distance, index)| Neighbor { distance, index: index as usize });
        for (row, query) in queries.iter_rows().enumerate() {
            let mut expected = sort_exhaustively(search, query);
            for rank in 0..k {
                assert_eq!(nearest.distances[row * k + rank], expected[rank].distance);
                assert_eq!(nearest.indices[row * k + rank], expected[rank].index as i64);
            }
            let threshold = search.metric.get_radius_threshold(radius);
            expected.retain(|neighbor| neighbor.distance < threshold);
            let actual: Vec<_> = within_radius.by_ref().take(counts[row] as usize).collect();
            assert_eq!(actual, expected);
        }
    }

    #[test]
    fn search_matches_exhaustive_sort_for_any_indexed_prefix() {
        let mut stream = RandomStream::new(0, 0);
        for (row_count, byte_count, k) in
            [(50, 1, 1), (50, 9, 4), (900, 5, 3), (5000, 33, 600), (20_000, 30, 2)]
        {
            let packed: Vec<u8> =
                (0..row_count * byte_count).map(|_| stream.sample_below(256) as u8).collect();
            let exemplars = MatrixView::new(&packed, row_count, byte_count);
            Executor::run_uninterrupted(2, |executor| {
                for indexed_count in [1, row_count / 2, row_count] {
                    let prefix = exemplars.slice_rows(0..indexed_count);
                    let index = Some(&HammingIndex::new(executor, prefix).unwrap());
                    let hamming = HammingSearch { exemplars, index, metric: BinaryMetric::Hamming };
                    check_search(executor, hamming, k, 3.5 * byte_count as f64);
                    let jaccard = HammingSearch { metric: BinaryMetric::Jaccard, ..hamming };
                    check_search(executor, jaccard, k, 0.6);
                }
            });
        }
    }
}
