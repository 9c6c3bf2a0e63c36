//! Runs a job with the GIL released, and connects it to threads, Ctrl-C and progress reporting.

use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::parallel::{Executor, ProgressMonitor, get_num_threads, trace};
use crate::tuning;

/// An optional callable that periodically receives the number of completed rows.
pub(super) type Progress = Option<Py<PyAny>>;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(error.to_string()),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// Runs `job`, and releases the GIL meanwhile unless `estimated_cycles` is very small.
pub(super) fn run_detached<R: Send>(
    py: Python,
    estimated_cycles: usize,
    job: impl FnOnce(&mut Executor) -> Result<R> + Send,
) -> PyResult<R> {
    run_with_progress(py, estimated_cycles, None, job)
}

/// [`run_detached`] with progress reporting. An exception from a signal handler or from `progress`
/// interrupts the job, and is then raised.
pub(super) fn run_with_progress<R: Send>(
    py: Python,
    estimated_cycles: usize,
    progress: Progress,
    job: impl FnOnce(&mut Executor) -> Result<R> + Send,
) -> PyResult<R> {
    let exception = OnceLock::new();
    let callback = |completed_count: usize| {
        // Attaching fails if this is a daemon thread and the interpreter is shutting down.
        match Python::try_attach(|py| poll_interpreter(py, &progress, completed_count)) {
            Some(Err(error)) => {
                exception.get_or_init(|| error);
                false
            }
            Some(Ok(())) | None => true,
        }
    };
    let monitor = ProgressMonitor::new(&callback);
    let mut executor = Executor::new(get_num_threads(), &monitor);
    let region_count = trace::get_region_count();
    let result = if estimated_cycles < tuning::MIN_CYCLES_TO_DETACH.get() {
        job(&mut executor)
    } else {
        py.detach(|| job(&mut executor))
    };
    // A traced call that recorded no region was entirely serial.
    if region_count.is_some() && region_count == trace::get_region_count() {
        trace::record_serial_cycles(estimated_cycles);
    }
    match exception.get() {
        Some(error) => Err(error.clone_ref(py)),
        None => Ok(result?),
    }
}

fn poll_interpreter(py: Python, progress: &Progress, completed_count: usize) -> PyResult<()> {
    py.check_signals()?;
    if let Some(progress) = progress {
        progress.call1(py, (completed_count,))?;
    }
    Ok(())
}
