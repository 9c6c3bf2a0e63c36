//! The wait strategy of every spin loop.

use std::time::{Duration, Instant};

use crate::tuning;

/// Spins at first, and then yields the core, in case the awaited thread needs it.
pub(crate) struct Backoff {
    remaining_spins: usize,
    yield_start: Option<Instant>,
}

impl Default for Backoff {
    #[inline(always)]
    fn default() -> Self {
        Self { remaining_spins: tuning::BACKOFF_SPIN_COUNT.get(), yield_start: None }
    }
}

impl Backoff {
    /// Pauses once.
    #[inline(always)]
    pub(crate) fn wait(&mut self) {
        if self.is_yielding() {
            std::thread::yield_now();
        } else {
            self.remaining_spins -= 1;
            std::hint::spin_loop();
        }
    }

    #[inline(always)]
    pub(crate) fn is_yielding(&self) -> bool {
        self.remaining_spins == 0
    }

    /// Pauses once, and returns whether the thread has been yielding for longer than the timeout.
    #[cfg_attr(loom, expect(dead_code))]
    pub(super) fn wait_and_check_timeout(&mut self) -> bool {
        self.wait();
        if !self.is_yielding() {
            return false;
        }
        let timeout = Duration::from_micros(tuning::YIELD_TIMEOUT_MICROSECONDS.get() as u64);
        self.yield_start.get_or_insert_with(Instant::now).elapsed() > timeout
    }
}
