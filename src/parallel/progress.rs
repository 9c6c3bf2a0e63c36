//! Progress reporting and interruption of a long call.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::trace;
use crate::error::{Error, Result};

/// The minimum time between two calls of the callback.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The estimated cycles between two reads of the clock by an [`InterruptPoller`].
const CYCLES_PER_CHECK: usize = 1 << 18;

/// Receives the number of completed rows, and returns whether the call should continue.
type ProgressCallback<'a> = &'a (dyn Fn(usize) -> bool + Sync);

/// The progress counter and the interrupt flag that all threads of one call share.
pub(crate) struct ProgressMonitor<'a> {
    callback: ProgressCallback<'a>,
    calling_thread: ThreadId,
    last_poll_time: Mutex<Instant>,
    completed_count: AtomicUsize,
    is_interrupted: AtomicBool,
}

impl<'a> ProgressMonitor<'a> {
    /// `callback` runs only on the thread that creates the monitor.
    pub(crate) fn new(callback: ProgressCallback<'a>) -> Self {
        Self {
            callback,
            calling_thread: thread::current().id(),
            last_poll_time: Mutex::new(Instant::now()),
            completed_count: AtomicUsize::new(0),
            is_interrupted: AtomicBool::new(false),
        }
    }

    pub(crate) fn add_progress(&self, row_count: usize) {
        self.completed_count.fetch_add(row_count, Relaxed);
    }

    /// Returns [`Error::Interrupted`] once the callback has returned false.
    pub(crate) fn check_interrupt(&self) -> Result {
        self.poll_callback();
        if self.is_interrupted.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn create_poller(&'a self) -> InterruptPoller<'a> {
        InterruptPoller { monitor: self, pending_cycles: 0 }
    }

    /// Runs the callback if this is the calling thread and [`POLL_INTERVAL`] has elapsed.
    pub(super) fn poll_callback(&self) {
        if thread::current().id() != self.calling_thread || self.is_interrupted.load(Relaxed) {
            return;
        }
        let mut last_poll_time = self.last_poll_time.lock().unwrap_or_else(PoisonError::into_inner);
        if last_poll_time.elapsed() >= POLL_INTERVAL {
            let should_continue = (self.callback)(self.completed_count.load(Relaxed));
            self.is_interrupted.store(!should_continue, Relaxed);
            *last_poll_time = Instant::now();
        }
    }
}

/// Checks for an interrupt from a loop whose iterations are too short to read the clock in each.
pub(crate) struct InterruptPoller<'a> {
    pub(crate) monitor: &'a ProgressMonitor<'a>,
    pending_cycles: usize,
}

impl InterruptPoller<'_> {
    /// Counts the estimated `cycles` of one iteration, and periodically checks for an interrupt.
    #[inline(always)]
    pub(crate) fn record_cycles(&mut self, cycles: usize) -> Result {
        self.pending_cycles += cycles;
        if self.pending_cycles < CYCLES_PER_CHECK {
            return Ok(());
        }
        trace::record_serial_cycles(std::mem::take(&mut self.pending_cycles));
        self.monitor.check_interrupt()
    }
}
