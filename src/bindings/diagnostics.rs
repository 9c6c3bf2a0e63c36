//! Hooks for tests and benchmarks: overrides of the tuning thresholds, and traces of parallelism.

use std::collections::BTreeMap;
use std::num::NonZero;

use pyo3::prelude::*;

use crate::parallel::trace;
use crate::tuning;

/// Return the current value of every tuning threshold, by name.
#[pyfunction]
pub(super) fn get_thresholds() -> BTreeMap<&'static str, usize> {
    tuning::THRESHOLDS.iter().map(|threshold| (threshold.name, threshold.get())).collect()
}

/// Override a tuning threshold for the whole process, and return its previous value.
#[pyfunction]
pub(super) fn set_threshold(name: &str, value: usize) -> PyResult<usize> {
    Ok(tuning::set_threshold(name, value)?)
}

/// Make this thread's calls plan for `thread_count` threads, run serially and record their regions.
#[pyfunction]
pub(super) fn start_trace(thread_count: NonZero<usize>) {
    trace::start_trace(thread_count);
}

#[derive(IntoPyObject)]
pub(super) struct RegionSummary {
    thread_count: usize,
    task_cycles: Vec<f64>,
    critical_path_cycles: f64,
}

/// End this thread's trace, and return its regions in order of execution.
#[pyfunction]
pub(super) fn stop_trace() -> Vec<RegionSummary> {
    let summarize = |region: trace::Region| RegionSummary {
        critical_path_cycles: region.compute_critical_path(),
        thread_count: region.thread_count,
        task_cycles: region.task_cycles,
    };
    trace::stop_trace().into_iter().map(summarize).collect()
}
