//! Records how a call would be divided among a nominal number of threads.
//!
//! While a thread is tracing, its executors plan for the nominal thread count, run every task on
//! that thread, and record each region's tasks with their estimated cycles. Total work divided by
//! the critical path is then a bound on the speedup that tests can assert on any machine.
//!
//! Serial work is seen only where it is reported to an `InterruptPoller` or to `finish_step`.

use std::cell::RefCell;
use std::num::NonZero;

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

struct Trace {
    nominal_thread_count: usize,
    regions: Vec<Region>,
    /// The fork-join regions of the current step, whose cycles are not known yet.
    pending_regions: Vec<Region>,
    is_in_region: bool,
}

/// Tasks that may run concurrently. Regions run one after another.
#[derive(Debug, PartialEq)]
pub(crate) struct Region {
    pub(crate) thread_count: usize,
    pub(crate) task_cycles: Vec<f64>,
}

impl Region {
    fn serial(cycles: usize) -> Self {
        Self { thread_count: 1, task_cycles: vec![cycles as f64] }
    }

    /// Returns the cycles until the last task ends, if each goes to the first idle thread.
    pub(crate) fn compute_critical_path(&self) -> f64 {
        let mut end_times = vec![0.0_f64; self.thread_count];
        for cycles in &self.task_cycles {
            if let Some(end_time) = end_times.iter_mut().min_by(|a, b| a.total_cmp(b)) {
                *end_time += cycles;
            }
        }
        end_times.into_iter().fold(0.0, f64::max)
    }
}

pub(crate) fn start_trace(nominal_thread_count: NonZero<usize>) {
    TRACE.set(Some(Trace {
        nominal_thread_count: nominal_thread_count.get(),
        regions: Vec::new(),
        pending_regions: Vec::new(),
        is_in_region: false,
    }));
}

/// Ends this thread's trace, and returns its regions.
pub(crate) fn stop_trace() -> Vec<Region> {
    TRACE.take().map_or_default(|trace| trace.regions)
}

/// Runs `body` if this thread is tracing and is not inside a recorded region.
fn with_trace<R>(body: impl FnOnce(&mut Trace) -> R) -> Option<R> {
    TRACE.with_borrow_mut(|trace| trace.as_mut().filter(|trace| !trace.is_in_region).map(body))
}

pub(super) fn get_nominal_thread_count() -> Option<usize> {
    with_trace(|trace| trace.nominal_thread_count)
}

/// Returns the number of regions recorded so far, or `None` if this thread is not tracing.
pub(crate) fn get_region_count() -> Option<usize> {
    with_trace(|trace| trace.regions.len())
}

pub(crate) fn record_serial_cycles(cycles: usize) {
    with_trace(|trace| trace.regions.push(Region::serial(cycles)));
}

/// Records a region, and runs `body`, which performs its tasks. Nested work is not recorded.
pub(super) fn record_region<R>(region: Region, body: impl FnOnce() -> R) -> R {
    with_trace(|trace| trace.regions.push(region));
    run_in_region(body)
}

/// [`record_region`] for a fork-join region. [`record_step`] supplies its cycles.
pub(super) fn record_fork_join(thread_count: usize, task_count: usize, body: impl FnOnce()) {
    let region = Region { thread_count, task_cycles: vec![0.0; task_count] };
    with_trace(|trace| trace.pending_regions.push(region));
    run_in_region(body);
}

/// Divides `cycles` evenly among the fork-join regions of a step, and then among their tasks.
pub(super) fn record_step(cycles: usize) {
    with_trace(|trace| {
        if trace.pending_regions.is_empty() {
            trace.regions.push(Region::serial(cycles));
        }
        let region_cycles = cycles as f64 / trace.pending_regions.len() as f64;
        for mut region in trace.pending_regions.drain(..) {
            let task_cycles = region_cycles / region.task_cycles.len() as f64;
            region.task_cycles.fill(task_cycles);
            trace.regions.push(region);
        }
    });
}

fn run_in_region<R>(body: impl FnOnce() -> R) -> R {
    let is_outermost = with_trace(|trace| trace.is_in_region = true).is_some();
    let result = body();
    TRACE.with_borrow_mut(|trace| {
        if is_outermost && let Some(trace) = trace {
            trace.is_in_region = false;
        }
    });
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_path_follows_greedy_schedule() {
        let region = Region { thread_count: 2, task_cycles: vec![5.0, 1.0, 2.0, 4.0] };
        assert_eq!(region.compute_critical_path(), 7.0);
    }
}
