//! Chooses the thread count for steps of a few microseconds by timing them.
//!
//! A transfer between cores takes from 30 to 300 ns, depending on thread placement and system load,
//! so no fixed threshold is right. Results do not depend on the choice.
//!
//! The candidates are *levels*: level `n` uses the workload's maximum thread count divided by 2ⁿ.

use std::cell::Cell;
use std::time::Instant;

use crate::tuning;

const MAX_LEVEL_COUNT: usize = 8;
/// The number of windows after which an equally fast level is timed again.
const WINDOWS_PER_RETRIAL: f64 = 100.0;
/// A speedup over the next best level extends that interval by at most this factor.
const MAX_RETRIAL_FACTOR: f64 = 4.0;
/// The weight of a new window in the moving average.
const SMOOTHING_FACTOR: f64 = 0.125;

thread_local! {
    /// The tuner of this thread's last call that had steps.
    static SAVED_TUNER: Cell<Option<Autotuner>> = const { Cell::new(None) };
}

/// Identifies calls whose steps have a similar cost, such as the epochs of one fit.
#[derive(Clone, Copy, Default, PartialEq)]
struct Workload {
    first_step_cycles: usize,
    max_thread_count: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Autotuner {
    workload: Workload,
    level: usize,
    /// The moving average for each level, or 0 until that level has been timed.
    seconds_per_cycle: [f64; MAX_LEVEL_COUNT],
    windows_since_switch: u32,
    should_retry_fewer_threads: bool,
    /// How many times in a row a level has lost to fewer threads in its first timed window.
    lost_trial_count: u32,
    window_cycles: usize,
    window_start: Option<Instant>,
}

impl Autotuner {
    /// Returns the maximum thread count for the next step.
    #[inline(always)]
    pub(super) fn get_thread_limit(&self) -> usize {
        match self.level {
            0 => usize::MAX,
            level if level + 1 == self.get_level_count() => 1,
            level => self.workload.max_thread_count.div_ceil(1 << level),
        }
    }

    /// Counts a finished step. No step of this call could use more than `max_thread_count` threads.
    #[inline(always)]
    pub(super) fn record_step(&mut self, cycles: usize, max_thread_count: usize) {
        if max_thread_count <= 1 {
            return;
        }
        if max_thread_count != self.workload.max_thread_count {
            self.start_workload(Workload { first_step_cycles: cycles, max_thread_count });
        }
        self.window_cycles += cycles;
        if self.window_cycles >= tuning::AUTOTUNE_WINDOW_CYCLES.get()
            && cycles < tuning::AUTOTUNE_MAX_STEP_CYCLES.get()
        {
            let now = Instant::now();
            let window_cycles = std::mem::take(&mut self.window_cycles);
            // The first window of a call has no start time, and only warms the caches.
            match self.window_start.replace(now) {
                Some(start) => {
                    self.record_window((now - start).as_secs_f64() / window_cycles as f64);
                }
                None => self.windows_since_switch += 1,
            }
        }
    }

    /// Keeps the measurements for this thread's next call.
    #[inline]
    pub(super) fn save(&mut self) {
        if self.workload.max_thread_count == 0 {
            return;
        }
        // Later calls may be too short to finish a trial, so they start from the fastest level.
        if self.windows_since_switch < 2 {
            let timed_levels = (0..MAX_LEVEL_COUNT).filter(|&n| self.seconds_per_cycle[n] > 0.0);
            self.level = self.find_fastest_level(timed_levels);
            self.windows_since_switch = 0;
        }
        SAVED_TUNER.set(Some(Self { window_cycles: 0, window_start: None, ..*self }));
    }

    #[cold]
    fn start_workload(&mut self, workload: Workload) {
        let saved = SAVED_TUNER.get().filter(|saved| saved.workload == workload);
        *self = saved.unwrap_or(Self { workload, ..Self::default() });
    }

    #[inline(always)]
    fn get_level_count(&self) -> usize {
        let level_count = self.workload.max_thread_count.next_power_of_two().ilog2() + 1;
        (level_count as usize).min(MAX_LEVEL_COUNT)
    }

    /// A level that has not been timed counts as the fastest.
    fn find_fastest_level(&self, levels: impl Iterator<Item = usize>) -> usize {
        let times = &self.seconds_per_cycle;
        levels.min_by(|&a, &b| times[a].total_cmp(&times[b])).unwrap_or(0)
    }

    fn record_window(&mut self, seconds_per_cycle: f64) {
        self.windows_since_switch += 1;
        let average = &mut self.seconds_per_cycle[self.level];
        match self.windows_since_switch {
            // Data is still moving between the caches.
            1 => return,
            2 => *average = seconds_per_cycle,
            // The limit keeps one descheduled window from causing a switch.
            _ => *average += (seconds_per_cycle.min(2.0 * *average) - *average) * SMOOTHING_FACTOR,
        }
        let other_levels = (0..self.get_level_count()).filter(|&level| level != self.level);
        let best_other_level = self.find_fastest_level(other_levels);
        let speedup = self.seconds_per_cycle[best_other_level] / self.seconds_per_cycle[self.level];
        let retrial_interval = WINDOWS_PER_RETRIAL * speedup.min(MAX_RETRIAL_FACTOR);
        // A worker that has just started, or was descheduled, makes more threads look slow. They
        // are therefore retried soon, with exponential backoff.
        let early_retrial_interval = 2_u32.saturating_pow(self.lost_trial_count.saturating_add(1));
        if speedup < 1.0 {
            if best_other_level > self.level {
                let is_trial = self.windows_since_switch == 2;
                self.lost_trial_count =
                    if is_trial { self.lost_trial_count.saturating_add(1) } else { 1 };
            }
            self.level = best_other_level;
        } else if f64::from(self.windows_since_switch) > retrial_interval {
            self.level = self.choose_retrial_level();
        } else if self.level > 0 && self.windows_since_switch > early_retrial_interval {
            self.level -= 1;
        } else {
            return;
        }
        self.windows_since_switch = 0;
    }

    /// Alternates between the two adjacent levels.
    fn choose_retrial_level(&mut self) -> usize {
        self.should_retry_fewer_threads = !self.should_retry_fewer_threads;
        let is_last_level = self.level + 1 == self.get_level_count();
        if self.level == 0 || (self.should_retry_fewer_threads && !is_last_level) {
            self.level + 1
        } else {
            self.level - 1
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_tuner(max_thread_count: usize) -> Autotuner {
        let mut tuner = Autotuner::default();
        tuner.record_step(1000, max_thread_count);
        tuner
    }

    /// Simulates windows that are fastest with `best` threads, and counts those that use `best`.
    fn count_optimal_windows(tuner: &mut Autotuner, best: usize, window_count: usize) -> usize {
        let mut optimal_count = 0;
        for _ in 0..window_count {
            let thread_count = tuner.get_thread_limit().min(tuner.workload.max_thread_count);
            optimal_count += usize::from(thread_count == best);
            let ratio = thread_count as f64 / best as f64;
            tuner.record_window(ratio.max(1.0 / ratio) / best as f64);
        }
        optimal_count
    }

    #[test]
    fn tuner_tracks_fastest_thread_count() {
        for (max_thread_count, optima) in [(2, [2, 1, 2]), (16, [4, 1, 16]), (6, [3, 6, 2])] {
            let mut tuner = create_tuner(max_thread_count);
            for best in optima {
                assert!(count_optimal_windows(&mut tuner, best, 20_000) > 18_000);
            }
        }
    }

    #[test]
    fn slow_start_of_workers_is_corrected_within_few_windows() {
        let mut tuner = create_tuner(2);
        count_optimal_windows(&mut tuner, 1, 4);
        assert_eq!(tuner.get_thread_limit(), 1);
        for _ in 0..8 {
            tuner.record_window(if tuner.get_thread_limit() == 1 { 1.0 } else { 0.6 });
        }
        assert_eq!(tuner.get_thread_limit(), usize::MAX);
    }

    #[test]
    fn thread_count_is_kept_for_same_workload_only() {
        let mut tuner = create_tuner(16);
        count_optimal_windows(&mut tuner, 4, 50);
        tuner.save();
        assert_eq!(create_tuner(16).get_thread_limit(), 4);
        assert_eq!(create_tuner(8).get_thread_limit(), usize::MAX);
    }
}
