//! The two ways to schedule work: statically for short steps ([`Executor::fork_join`]), and
//! dynamically for long loops ([`Executor::try_for_each_init`], on which `map_rows` is built).

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rayon_core::ThreadPool;

use super::autotune::Autotuner;
use super::pool::{get_core_count, get_or_create_pool};
use super::progress::{InterruptPoller, ProgressMonitor};
use super::trace::{self, Region};
use super::worker_slot::{Dispatcher, MAX_WORKER_COUNT, Worker};
use crate::error::Result;
use crate::tuning;

/// How long the calling thread sleeps between polls while it waits for a long task.
const SLEEP_INTERVAL: Duration = Duration::from_micros(100);

/// Runs the parallel regions of one call from Python.
pub(crate) struct Executor<'a> {
    pub(crate) monitor: &'a ProgressMonitor<'a>,
    /// Includes the calling thread.
    thread_count: usize,
    is_tracing: bool,
    /// `None` until a region needs a second thread.
    workers: Option<Workers>,
    /// The maximum number of threads that a `fork_join` could have used so far.
    max_step_thread_count: usize,
    tuner: Autotuner,
    poller: InterruptPoller<'a>,
}

struct Workers {
    pool: Arc<ThreadPool>,
    dispatcher: Dispatcher,
}

/// A value that one thread takes from a shared slice.
struct TakeCell<T>(Mutex<Option<T>>);

impl<T> TakeCell<T> {
    fn new(value: T) -> Self {
        Self(Mutex::new(Some(value)))
    }

    fn take(&self) -> T {
        self.0.lock().ok().and_then(|mut value| value.take()).expect("each cell is taken once")
    }
}

impl<'a> Executor<'a> {
    /// Creates an executor for at most `thread_count` threads. It starts none of them yet.
    pub(crate) fn new(thread_count: usize, monitor: &'a ProgressMonitor<'a>) -> Self {
        let nominal_thread_count = trace::get_nominal_thread_count();
        Self {
            monitor,
            thread_count: nominal_thread_count.unwrap_or(thread_count).min(MAX_WORKER_COUNT + 1),
            is_tracing: nominal_thread_count.is_some(),
            workers: None,
            max_step_thread_count: 1,
            tuner: Autotuner::default(),
            poller: monitor.create_poller(),
        }
    }

    /// Returns how many rows make one item for [`Executor::try_for_each_init`].
    pub(crate) fn get_rows_per_chunk(cycles_per_row: usize) -> usize {
        tuning::CYCLES_PER_CHUNK.get().div_ceil(cycles_per_row.max(1)).max(1)
    }

    /// Returns the number of parts for a step of `cycles`, such that each has at least `grain_size`
    /// cycles. Parts wait for each other, so their number never exceeds the core count.
    #[inline]
    pub(crate) fn choose_thread_count(&self, cycles: usize, grain_size: usize) -> usize {
        let core_count = if self.is_tracing { usize::MAX } else { get_core_count() };
        (cycles / grain_size.max(1)).clamp(1, self.thread_count.min(core_count))
    }

    /// Returns the maximum number of threads that the next `fork_join` uses.
    #[inline]
    pub(crate) fn get_step_thread_count(&self) -> usize {
        self.thread_count.min(self.tuner.get_thread_limit())
    }

    /// Runs `job` on each of `parts`, and returns when all have finished.
    ///
    /// The calling thread starts with the first part. Part `i` goes to thread `i % thread_count` in
    /// every step, which keeps its data in that core's cache.
    #[inline(always)]
    pub(crate) fn fork_join<P: Send>(
        &mut self,
        mut parts: impl Iterator<Item = P>,
        job: impl Fn(P) + Sync,
    ) {
        let Some(first_part) = parts.next() else { return };
        let max_thread_count = self.get_step_thread_count();
        let mut second_part = None;
        if max_thread_count > 1 {
            second_part = parts.next();
        }
        if second_part.is_none() && !self.is_tracing {
            job(first_part);
            return parts.for_each(job);
        }
        // Two parts, the most latency-sensitive case, need no allocation.
        let mut cells = second_part.into_iter().chain(parts).map(TakeCell::new).peekable();
        let first_cell = cells.next();
        let all_cells: Vec<_>;
        let other_parts = if cells.peek().is_none() {
            first_cell.as_slice()
        } else {
            all_cells = first_cell.into_iter().chain(cells).collect();
            all_cells.as_slice()
        };
        let part_count = 1 + other_parts.len();
        let thread_count = part_count.min(max_thread_count);
        self.max_step_thread_count = self.max_step_thread_count.max(thread_count);

        let job = &job;
        // `other_parts[i]` is part i + 1, so worker `i` starts there.
        let run_parts_from = move |start: usize| {
            let mut index = start;
            while let Some(part) = other_parts.get(index) {
                job(part.take());
                index += thread_count;
            }
        };
        let local_task = || {
            job(first_part);
            run_parts_from(thread_count - 1);
        };
        if self.is_tracing {
            trace::record_fork_join(thread_count, part_count, || {
                self.run_region(thread_count, run_parts_from, local_task);
            });
        } else {
            self.run_region(thread_count, run_parts_from, local_task);
        }
    }

    /// [`Executor::fork_join`] for a job that can fail. Returns the first error.
    pub(crate) fn try_fork_join<P: Send>(
        &mut self,
        parts: impl Iterator<Item = P>,
        job: impl Fn(P) -> Result + Sync,
    ) -> Result {
        let first_error = OnceLock::new();
        self.fork_join(parts, |part| {
            if let Err(error) = job(part) {
                first_error.get_or_init(|| error);
            }
        });
        first_error.into_inner().map_or(Ok(()), Err)
    }

    /// Ends one of many similar steps that use [`Executor::fork_join`]: passes its estimated
    /// `cycles` to the autotuner, and checks for an interrupt.
    #[inline(always)]
    pub(crate) fn finish_step(&mut self, cycles: usize) -> Result {
        if self.is_tracing {
            trace::record_step(cycles);
            return self.monitor.check_interrupt();
        }
        self.tuner.record_step(cycles, self.max_step_thread_count);
        self.poller.record_cycles(cycles)
    }

    /// Runs `job` on each of the finite `items`, which take about `total_cycles` together. Each
    /// thread that receives an item first creates one workspace.
    ///
    /// Stops at the first error or interrupt.
    pub(crate) fn try_for_each_init<I: Send, W>(
        &mut self,
        total_cycles: usize,
        items: impl Iterator<Item = I>,
        create_workspace: impl Fn() -> Result<W> + Sync,
        job: impl Fn(&mut W, I) -> Result + Sync,
    ) -> Result {
        let split_evenly = |item_count| vec![total_cycles as f64 / item_count as f64; item_count];
        self.schedule_items(total_cycles, split_evenly, items, create_workspace, job)
    }

    /// [`Executor::try_for_each_init`] without a workspace.
    pub(crate) fn try_for_each<I: Send>(
        &mut self,
        total_cycles: usize,
        items: impl Iterator<Item = I>,
        job: impl Fn(I) -> Result + Sync,
    ) -> Result {
        self.try_for_each_init(total_cycles, items, || Ok(()), |(), item| job(item))
    }

    /// Implements [`Executor::try_for_each_init`]. `estimate_item_cycles` receives the item count,
    /// and is called only while tracing.
    pub(super) fn schedule_items<I: Send, W>(
        &mut self,
        total_cycles: usize,
        estimate_item_cycles: impl FnOnce(usize) -> Vec<f64>,
        mut items: impl Iterator<Item = I>,
        create_workspace: impl Fn() -> Result<W> + Sync,
        job: impl Fn(&mut W, I) -> Result + Sync,
    ) -> Result {
        let monitor = self.monitor;
        // Dynamic dispatch per item is negligible, and `job` is compiled into only one loop.
        let run_items = |items: &mut dyn Iterator<Item = I>| {
            let mut workspace = None;
            for item in items {
                let workspace = match &mut workspace {
                    Some(workspace) => monitor.check_interrupt().map(|()| workspace)?,
                    None => workspace.insert(create_workspace()?),
                };
                job(workspace, item)?;
            }
            Ok(())
        };
        let useful_thread_count = total_cycles / tuning::MIN_CYCLES_PER_THREAD.get().max(1);
        let max_thread_count = useful_thread_count.clamp(1, self.thread_count);
        if max_thread_count == 1 && !self.is_tracing {
            return run_items(&mut items);
        }

        let items: Vec<_> = items.map(TakeCell::new).collect();
        let thread_count = items.len().clamp(1, max_thread_count);
        let next_index = AtomicUsize::new(0);
        let first_error = OnceLock::new();
        let run_task = || {
            let claim_item = || items.get(next_index.fetch_add(1, Relaxed)).map(TakeCell::take);
            if let Err(error) = run_items(&mut std::iter::from_fn(claim_item)) {
                next_index.store(items.len(), Relaxed);
                first_error.get_or_init(|| error);
            }
        };
        if self.is_tracing {
            let region = Region { thread_count, task_cycles: estimate_item_cycles(items.len()) };
            trace::record_region(region, run_task);
        } else {
            self.run_shared_task(thread_count, &run_task);
        }
        first_error.into_inner().map_or(Ok(()), Err)
    }

    /// Runs `task` on `thread_count` threads. It is not generic, so it is compiled once.
    fn run_shared_task(&mut self, thread_count: usize, task: &(dyn Fn() + Sync)) {
        self.run_region(thread_count, |_| task(), task);
    }

    /// Runs `local_task` on this thread, and `remote_task(index)` for `thread_count − 1` workers.
    /// If the workers cannot be started, all tasks run on this thread.
    fn run_region(
        &mut self,
        thread_count: usize,
        remote_task: impl Fn(usize) + Sync,
        local_task: impl FnOnce(),
    ) {
        let worker_count = thread_count - 1;
        if worker_count > 0 && self.workers.is_none() && !self.is_tracing {
            self.start_workers();
        }
        let Some(Workers { pool, dispatcher }) = &mut self.workers else {
            local_task();
            return (0..worker_count).for_each(remote_task);
        };
        let spawn_worker = |worker: Worker| pool.spawn(move || worker.run_loop());
        let on_long_wait = || {
            std::thread::sleep(SLEEP_INTERVAL);
            self.monitor.poll_callback();
        };
        dispatcher.broadcast(worker_count, spawn_worker, on_long_wait, remote_task, local_task);
    }

    #[cold]
    fn start_workers(&mut self) {
        let worker_count = self.thread_count - 1;
        match get_or_create_pool(worker_count) {
            Some(pool) => {
                self.workers = Some(Workers { pool, dispatcher: Dispatcher::new(worker_count) });
            }
            None => self.thread_count = 1,
        }
    }

    /// Runs `body` with an executor that is never interrupted.
    #[cfg(test)]
    pub(crate) fn run_uninterrupted<R>(
        thread_count: usize,
        body: impl FnOnce(&mut Executor) -> R,
    ) -> R {
        body(&mut Executor::new(thread_count, &ProgressMonitor::new(&|_| true)))
    }
}

impl Drop for Executor<'_> {
    fn drop(&mut self) {
        self.tuner.save();
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZero;
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::error::Error;
    use crate::parallel::progress::POLL_INTERVAL;

    fn wait_until_set(flag: &AtomicBool) {
        while !flag.load(Relaxed) {
            std::thread::yield_now();
        }
    }

    #[test]
    fn every_part_of_every_step_runs_once() {
        for thread_count in [1, 2, 5] {
            let mut counts = [0; 7];
            Executor::run_uninterrupted(thread_count, |executor| {
                for _ in 0..2000 {
                    executor.fork_join(counts.iter_mut(), |count| *count += 1);
                    executor.finish_step(50_000).unwrap();
                }
            });
            assert_eq!(counts, [2000; 7]);
        }
    }

    #[test]
    fn error_cancels_remaining_items() {
        let started_count = AtomicUsize::new(0);
        let fail_item = |_| {
            started_count.fetch_add(1, Relaxed);
            Err(Error::Interrupted)
        };
        let result = Executor::run_uninterrupted(3, |executor| {
            executor.try_for_each(usize::MAX, 0..1000, fail_item)
        });
        assert_eq!(result, Err(Error::Interrupted));
        assert!(started_count.into_inner() <= 3);
    }

    #[test]
    fn callback_interrupts_every_thread() {
        let monitor = ProgressMonitor::new(&|_| false);
        let run_until_interrupted = |_| loop {
            monitor.check_interrupt()?;
        };
        let mut executor = Executor::new(3, &monitor);
        let result = executor.try_for_each(usize::MAX, 0..3, run_until_interrupted);
        assert_eq!(result, Err(Error::Interrupted));
    }

    #[test]
    #[should_panic(expected = "part 1")]
    fn worker_panic_propagates_to_caller() {
        Executor::run_uninterrupted(2, |executor| {
            executor.fork_join(0..2, |part| assert!(part == 0, "part {part}"));
        });
    }

    #[test]
    fn callback_panic_is_deferred_until_workers_finish() {
        let has_started = AtomicBool::new(false);
        let has_panicked = AtomicBool::new(false);
        let has_finished = AtomicBool::new(false);
        let callback = |_| {
            if !has_panicked.swap(true, Relaxed) {
                // Unlike `panic!`, this skips the panic hook, which could outlast the worker's job.
                resume_unwind(Box::new(()));
            }
            true
        };
        let monitor = ProgressMonitor::new(&callback);
        let job = |part| {
            if part == 0 {
                return wait_until_set(&has_started);
            }
            has_started.store(true, Relaxed);
            wait_until_set(&has_panicked);
            std::thread::sleep(POLL_INTERVAL);
            has_finished.store(true, Relaxed);
        };
        let mut executor = Executor::new(2, &monitor);
        assert!(catch_unwind(AssertUnwindSafe(|| executor.fork_join(0..2, job))).is_err());
        assert!(has_finished.load(Relaxed));
    }

    #[test]
    fn small_jobs_start_no_workers() {
        Executor::run_uninterrupted(4, |executor| {
            executor.try_for_each(1000, 0..100, |_| Ok(())).unwrap();
            executor.try_for_each(usize::MAX, 0..1, |_| Ok(())).unwrap();
            executor.fork_join(0..1, |_| {});
            assert!(executor.workers.is_none());
        });
    }

    #[test]
    fn trace_records_steps_for_nominal_thread_count() {
        trace::start_trace(NonZero::new(16).unwrap());
        Executor::run_uninterrupted(1, |executor| {
            let part_count = executor.choose_thread_count(1000, 10);
            executor.fork_join(0..part_count, |_| {});
            executor.fork_join(0..1, |_| {});
            executor.finish_step(64).unwrap();
            assert!(executor.workers.is_none());
        });
        let expected = [
            Region { thread_count: 16, task_cycles: vec![2.0; 16] },
            Region { thread_count: 1, task_cycles: vec![32.0] },
        ];
        assert_eq!(trace::stop_trace(), expected);
    }
}
