//! The sums for a large codebook, of which a copy per thread would not fit in the cache.
//!
//! Each thread owns a *shard* of consecutive units, and a counting sort gives it its samples in
//! their original order.

use super::assignments::{Assignments, SumRows};
use crate::error::{Result, check_indices};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::{dispatch, tuning};

/// The number of samples that are sorted together. Their offsets fit in `u16`.
const ROWS_PER_BLOCK: usize = 2048;
const SORT_CYCLES_PER_SAMPLE: usize = 6;
/// The number of winners per shard from which the boundaries of the shards are estimated.
const PROBES_PER_SHARD: usize = 128;

/// The samples of each block, grouped by the shard of their winner.
struct SortedSamples {
    /// For each block, the offsets of its samples from its first row.
    offsets: Vec<u16>,
    /// For each block, the start of each shard's group in `offsets`, and then the end of the last.
    group_starts: Vec<u16>,
    shard_count: usize,
}

/// Adds each sample to its winner's row of `sums`, which has `width` columns.
pub(super) fn accumulate_sums<T: Float>(
    executor: &mut Executor,
    assignments: Assignments<T>,
    mut sums: &mut [f64],
    width: usize,
) -> Result {
    let winners = assignments.winners;
    let cycles_per_sample = assignments.estimate_cycles(width);
    let estimated_cycles = winners.len() * cycles_per_sample;
    let shard_count =
        executor.choose_thread_count(estimated_cycles, tuning::MIN_CYCLES_PER_THREAD.get());
    let boundaries = choose_shard_boundaries(winners, sums.len() / width, shard_count)?;
    let sorted = SortedSamples::new(executor, winners, &boundaries)?;

    let shards = boundaries.array_windows().map_while(|&[start, end]| {
        let values = sums.split_off_mut(..(end - start) * width)?;
        Some(SumRows { values, width, first_unit: start })
    });
    let monitor = executor.monitor;
    executor.try_for_each(estimated_cycles, shards.enumerate(), |(shard, mut sums)| {
        let mut poller = monitor.create_poller();
        for (first_row, offsets) in sorted.iter_groups(shard) {
            poller.record_cycles(offsets.len() * cycles_per_sample)?;
            let rows = offsets.iter().map(|&offset| first_row + usize::from(offset));
            dispatch!(simd => sums.add_samples(simd, assignments, rows));
        }
        Ok(())
    })
}

/// Returns the first unit of each of at most `shard_count` shards, followed by `unit_count`. The
/// shards win about equally many samples.
fn choose_shard_boundaries(
    winners: &[i64],
    unit_count: usize,
    shard_count: usize,
) -> Result<Vec<usize>> {
    let mut boundaries = vec![0];
    if shard_count > 1 {
        let stride = winners.len().div_ceil(PROBES_PER_SHARD * shard_count) | 1;
        let mut probes = try_collect_vec(winners.iter().step_by(stride).copied())?;
        check_indices("winners", &probes, unit_count)?;
        probes.sort_unstable();
        boundaries.extend(
            (1..shard_count).map(|shard| probes[shard * probes.len() / shard_count] as usize),
        );
        boundaries.dedup();
    }
    boundaries.push(unit_count);
    Ok(boundaries)
}

impl SortedSamples {
    fn new(executor: &mut Executor, winners: &[i64], boundaries: &[usize]) -> Result<Self> {
        let shard_count = boundaries.len() - 1;
        let mut unit_shards = allocate_zeros::<u16>(boundaries[shard_count], 1)?;
        for (shard, &[start, end]) in boundaries.array_windows().enumerate() {
            unit_shards[start..end].fill(shard as u16);
        }
        let block_count = winners.len().div_ceil(ROWS_PER_BLOCK);
        let mut offsets = allocate_zeros(winners.len(), 1)?;
        let mut group_starts = allocate_zeros(block_count, shard_count + 1)?;
        let blocks = winners
            .chunks(ROWS_PER_BLOCK)
            .zip(offsets.chunks_mut(ROWS_PER_BLOCK))
            .zip(group_starts.chunks_mut(shard_count + 1));
        let cycles = RowPlan::new(winners.len(), SORT_CYCLES_PER_SAMPLE).estimated_cycles();
        executor.try_for_each(cycles, blocks, |((winners, offsets), group_starts)| {
            check_indices("winners", winners, unit_shards.len())?;
            sort_block(winners, &unit_shards, offsets, group_starts);
            Ok(())
        })?;
        Ok(Self { offsets, group_starts, shard_count })
    }

    /// Yields the first row of each block, with the offsets of its samples that belong to `shard`.
    #[inline(always)]
    fn iter_groups(&self, shard: usize) -> impl Iterator<Item = (usize, &[u16])> {
        self.group_starts.chunks(self.shard_count + 1).enumerate().map(move |(block, starts)| {
            let first_row = block * ROWS_PER_BLOCK;
            let group = usize::from(starts[shard])..usize::from(starts[shard + 1]);
            (first_row, &self.offsets[first_row..][group])
        })
    }
}

/// A stable counting sort of one block by shard.
fn sort_block(winners: &[i64], unit_shards: &[u16], offsets: &mut [u16], group_starts: &mut [u16]) {
    // Local counters avoid false sharing with the neighboring blocks.
    let mut cursors = vec![0_usize; group_starts.len()];
    for &winner in winners {
        cursors[usize::from(unit_shards[winner as usize])] += 1;
    }
    let mut start = 0;
    for (cursor, group_start) in cursors.iter_mut().zip(group_starts) {
        *group_start = start as u16;
        start += std::mem::replace(cursor, start);
    }
    for (offset, &winner) in winners.iter().enumerate() {
        let cursor = &mut cursors[usize::from(unit_shards[winner as usize])];
        offsets[*cursor] = offset as u16;
        *cursor += 1;
    }
}
