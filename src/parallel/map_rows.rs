//! The parallel loop over independent rows, with its chunk size, workspaces, progress reporting and
//! interrupt checks.

use std::ops::Range;

use super::executor::Executor;
use super::progress::InterruptPoller;
use crate::error::Result;

/// The cost of a loop over rows, and its division into chunks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowPlan {
    row_count: usize,
    cycles_per_row: usize,
    rows_per_chunk: usize,
    progress_per_row: usize,
}

impl RowPlan {
    /// Plans chunks of about `tuning::CYCLES_PER_CHUNK` cycles, without progress reporting.
    pub(crate) fn new(row_count: usize, cycles_per_row: usize) -> Self {
        let rows_per_chunk = Executor::get_rows_per_chunk(cycles_per_row);
        Self { row_count, cycles_per_row, rows_per_chunk, progress_per_row: 0 }
    }

    /// Rounds the rows per chunk up to a multiple of `multiple`.
    pub(crate) fn align_chunks(self, multiple: usize) -> Self {
        self.with_rows_per_chunk(self.rows_per_chunk.next_multiple_of(multiple))
    }

    pub(crate) fn with_rows_per_chunk(self, rows_per_chunk: usize) -> Self {
        Self { rows_per_chunk: rows_per_chunk.max(1), ..self }
    }

    pub(crate) fn with_row_count(self, row_count: usize) -> Self {
        Self { row_count, ..self }
    }

    /// Reports `progress_per_row` units of progress for each row of a finished chunk.
    pub(crate) fn with_progress(self, progress_per_row: usize) -> Self {
        Self { progress_per_row, ..self }
    }

    pub(crate) fn row_count(self) -> usize {
        self.row_count
    }

    pub(crate) fn rows_per_chunk(self) -> usize {
        self.rows_per_chunk
    }

    pub(crate) fn estimated_cycles(self) -> usize {
        self.row_count.saturating_mul(self.cycles_per_row)
    }

    /// Yields the row range of each chunk.
    pub(crate) fn iter_chunks(self) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let rows = start..start + self.rows_per_chunk.min(self.row_count - start);
            start = rows.end;
            (!rows.is_empty()).then_some(rows)
        })
    }

    /// Returns the row length of a slice of `length` elements.
    fn get_row_length(self, length: usize) -> usize {
        let row_length = length / self.row_count.max(1);
        assert_eq!(length, row_length * self.row_count, "the slice must consist of whole rows");
        row_length
    }
}

/// The context of one chunk.
pub(crate) struct RowChunk<'a> {
    pub(crate) rows: Range<usize>,
    /// For chunks that can run too long to go without an interrupt check.
    pub(crate) poller: InterruptPoller<'a>,
}

/// An input or output of [`Executor::map_rows`].
pub(crate) trait SplitRows: Send + Sized {
    /// Yields the rows of each chunk of `plan`. `self` must have `plan.row_count()` rows.
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self>;
}

impl SplitRows for () {
    fn split_rows(self, _: RowPlan) -> impl Iterator<Item = Self> {
        std::iter::repeat(())
    }
}

/// A slice is a row-major matrix whose row length follows from the row count.
impl<T: Sync> SplitRows for &[T] {
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self> {
        let row_length = plan.get_row_length(self.len());
        plan.iter_chunks().map(move |rows| &self[rows.start * row_length..rows.end * row_length])
    }
}

impl<T: Send> SplitRows for &mut [T] {
    fn split_rows(mut self, plan: RowPlan) -> impl Iterator<Item = Self> {
        let row_length = plan.get_row_length(self.len());
        plan.iter_chunks().map_while(move |rows| self.split_off_mut(..rows.len() * row_length))
    }
}

impl<A: SplitRows, B: SplitRows> SplitRows for (A, B) {
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self> {
        self.0.split_rows(plan).zip(self.1.split_rows(plan))
    }
}

impl<A: SplitRows, B: SplitRows, C: SplitRows> SplitRows for (A, B, C) {
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self> {
        (self.0, (self.1, self.2)).split_rows(plan).map(|(a, (b, c))| (a, b, c))
    }
}

impl<A: SplitRows, B: SplitRows, C: SplitRows, D: SplitRows> SplitRows for (A, B, C, D) {
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self> {
        (self.0, (self.1, self.2, self.3)).split_rows(plan).map(|(a, (b, c, d))| (a, b, c, d))
    }
}

impl<'a> Executor<'a> {
    /// Splits `data` into chunks of rows, and runs `job` on each, in parallel if the loop is long
    /// enough. Stops at the first error or interrupt.
    ///
    /// # Example
    /// ```text
    /// let plan = RowPlan::new(inputs.row_count(), inputs.column_count());
    /// executor.map_rows(plan, (inputs, sums.as_mut_slice()), |(inputs, sums), _| {
    ///     for (row, sum) in inputs.iter_rows().zip(sums) {
    ///         *sum = row.iter().sum();
    ///     }
    ///     Ok(())
    /// })?;
    /// ```
    pub(crate) fn map_rows<D: SplitRows>(
        &mut self,
        plan: RowPlan,
        data: D,
        job: impl Fn(D, RowChunk<'a>) -> Result + Sync,
    ) -> Result {
        self.map_rows_init(plan, data, || Ok(()), |(), data, chunk| job(data, chunk))
    }

    /// [`Executor::map_rows`] with one workspace per thread.
    pub(crate) fn map_rows_init<D: SplitRows, W>(
        &mut self,
        plan: RowPlan,
        data: D,
        create_workspace: impl Fn() -> Result<W> + Sync,
        job: impl Fn(&mut W, D, RowChunk<'a>) -> Result + Sync,
    ) -> Result {
        let monitor = self.monitor;
        let estimate_chunk_cycles = |_| {
            plan.iter_chunks().map(|rows| rows.len() as f64 * plan.cycles_per_row as f64).collect()
        };
        let chunks = plan.iter_chunks().zip(data.split_rows(plan));
        let run_chunk = |workspace: &mut W, (rows, data): (Range<usize>, D)| {
            let progress = rows.len() * plan.progress_per_row;
            job(workspace, data, RowChunk { rows, poller: monitor.create_poller() })?;
            if progress > 0 {
                monitor.add_progress(progress);
            }
            Ok(())
        };
        let cycles = plan.estimated_cycles();
        self.schedule_items(cycles, estimate_chunk_cycles, chunks, create_workspace, run_chunk)
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZero;

    use super::*;
    use crate::parallel::trace::{self, Region};

    #[test]
    fn every_row_is_visited_once_with_its_index() {
        for (thread_count, row_count) in [(1, 100), (3, 100), (3, 1), (3, 0)] {
            let inputs: Vec<usize> = (0..2 * row_count).collect();
            let mut outputs = vec![0; row_count];
            let plan = RowPlan::new(row_count, 20_000).align_chunks(7);
            let data = (inputs.as_slice(), outputs.as_mut_slice(), &mut [0_u8; 0][..]);
            let result = Executor::run_uninterrupted(thread_count, |executor| {
                executor.map_rows(plan, data, |(inputs, outputs, _), chunk| {
                    assert_eq!(chunk.rows.start % 7, 0);
                    for (offset, row) in chunk.rows.enumerate() {
                        outputs[offset] += row + inputs[2 * offset];
                    }
                    Ok(())
                })
            });
            assert_eq!(result, Ok(()));
            assert!(outputs.into_iter().eq((0..row_count).map(|row| 3 * row)));
        }
    }

    #[test]
    fn trace_records_each_chunk_and_no_nested_work() {
        trace::start_trace(NonZero::new(16).unwrap());
        let plan = RowPlan::new(5, 1_000_000).with_rows_per_chunk(2);
        let result = Executor::run_uninterrupted(1, |executor| {
            executor.map_rows(plan, (), |(), mut chunk| chunk.poller.record_cycles(1_000_000))
        });
        assert_eq!(result, Ok(()));
        let expected = Region { thread_count: 3, task_cycles: vec![2e6, 2e6, 1e6] };
        assert_eq!(trace::stop_trace(), [expected]);
    }
}
