//! The sums for a small codebook, as the total of partial sums over *segments* of consecutive samples.
//!
//! A segment fits in the cache, so it can be summed by the thread that has just searched it. The
//! partial sums are added in order.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use crate::error::Result;
use crate::parallel::{Executor, RowPlan, SplitRows};
use crate::storage::matrix::Matrix;

const MIN_ROWS_PER_SEGMENT: usize = 1024;
/// Longer segments cost less per sample, but fewer threads can share them.
const PREFERRED_ROWS_PER_SEGMENT: usize = 4096;
/// Enough to amortize clearing and adding the partial sums.
const MIN_ROWS_PER_UNIT: usize = 4;
/// `dataset.py` has the same constant.
const MAX_VALUES_PER_SEGMENT: usize = 1 << 18;
/// Bounds the partial sums that can accumulate while one thread is descheduled.
const SEGMENTS_PER_THREAD_AND_REGION: usize = 64;

/// Returns the number of samples in a segment, a power of two, or `None` if the codebook is too large.
pub(super) fn choose_segment_length(unit_count: usize, feature_count: usize) -> Option<usize> {
    let max_row_count = 1 << (MAX_VALUES_PER_SEGMENT / feature_count.max(1)).checked_ilog2()?;
    let min_row_count =
        (MIN_ROWS_PER_UNIT * unit_count).next_power_of_two().max(MIN_ROWS_PER_SEGMENT);
    (min_row_count <= max_row_count)
        .then(|| PREFERRED_ROWS_PER_SEGMENT.clamp(min_row_count, max_row_count))
}

/// Adds partial sums to `total` in the order of their segments, whichever thread finishes first.
struct OrderedSum<'a> {
    total: &'a mut [f64],
    next_segment: usize,
    /// The partial sums of segments after `next_segment`.
    pending: BTreeMap<usize, Matrix<f64>>,
    unused_buffers: Vec<Matrix<f64>>,
}

impl OrderedSum<'_> {
    /// Takes the partial sums of `segment`, and returns a buffer for reuse if there is one.
    fn add_segment(&mut self, segment: usize, sums: Matrix<f64>) -> Option<Matrix<f64>> {
        self.pending.insert(segment, sums);
        let mut own_buffer = None;
        while let Some(sums) = self.pending.remove(&self.next_segment) {
            for (total, sum) in self.total.iter_mut().zip(sums.row(0)) {
                *total += sum;
            }
            self.next_segment += 1;
            match own_buffer {
                None => own_buffer = Some(sums),
                Some(_) => self.unused_buffers.push(sums),
            }
        }
        own_buffer.or_else(|| self.unused_buffers.pop())
    }
}

/// Like [`Executor::map_rows_init`] with one chunk of `plan` per segment. `job` also receives the
/// rows of the segment, and zeros to which it adds their sums. These are then added to `total`.
pub(super) fn sum_segments<D: SplitRows, W>(
    executor: &mut Executor,
    plan: RowPlan,
    data: D,
    total: &mut [f64],
    create_workspace: impl Fn() -> Result<W> + Sync,
    job: impl Fn(&mut W, D, Range<usize>, &mut [f64]) -> Result + Sync,
) -> Result {
    let length = total.len();
    let segment_length = plan.rows_per_chunk();
    let thread_count = executor.choose_thread_count(plan.estimated_cycles(), 1);
    let regions =
        plan.with_rows_per_chunk(SEGMENTS_PER_THREAD_AND_REGION * thread_count * segment_length);
    let ordered_sum = Mutex::new(OrderedSum {
        total,
        next_segment: 0,
        pending: BTreeMap::new(),
        unused_buffers: Vec::new(),
    });
    for (region, data) in regions.iter_chunks().zip(data.split_rows(regions)) {
        executor.map_rows_init(
            plan.with_row_count(region.len()),
            data,
            || Ok((create_workspace()?, None::<Matrix<f64>>)),
            |(workspace, buffer), data, chunk| {
                let mut sums = buffer.take().map_or_else(|| Matrix::zeros(1, length), Ok)?;
                sums.row_mut(0).fill(0.0);
                let rows = region.start + chunk.rows.start..region.start + chunk.rows.end;
                let segment = rows.start / segment_length;
                job(workspace, data, rows, sums.row_mut(0))?;
                *buffer =
                    ordered_sum.lock().expect("no thread has panicked").add_segment(segment, sums);
                Ok(())
            },
        )?;
    }
    Ok(())
}
