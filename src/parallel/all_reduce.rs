//! A parallel region whose threads agree on an argmin at every step (an all-reduce with MPI's
//! `MINLOC` operation).
//!
//! One step is shorter than the latency of dispatching a job, so one region runs many steps. Workers
//! that have not started when registration closes get no partition, so no thread waits for an
//! unscheduled worker.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use super::backoff::Backoff;
use super::executor::Executor;
use crate::tuning;

/// Added to the participant count when no more workers may join.
const REGISTRATION_CLOSED: usize = 1 << (usize::BITS - 1);

/// One participant's candidates for even and odd rounds. Two slots are sufficient, because no
/// participant is more than one round ahead of another.
#[derive(Default)]
struct DoubleBuffer([CandidateSlot; 2]);

/// Aligned to prevent false sharing.
#[derive(Default)]
#[repr(align(128))]
struct CandidateSlot {
    value_bits: AtomicU64,
    index: AtomicUsize,
    /// Stored last, with release ordering, to publish the other fields.
    round: AtomicUsize,
}

/// Ordered by value, and then by index.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Candidate {
    value: f64,
    index: usize,
}

/// One participant's handle. In each round, every participant calls `publish_candidate` and then
/// `wait_for_argmin`.
pub(crate) struct ArgminReducer<'a> {
    buffers: &'a [DoubleBuffer],
    rank: usize,
    round: usize,
    local_candidate: Candidate,
    has_panicked: &'a AtomicBool,
}

impl ArgminReducer<'_> {
    /// Starts a round with the `index` and `value` of the minimum in this participant's partition.
    #[inline(always)]
    pub(crate) fn publish_candidate(&mut self, index: usize, value: f64) {
        self.round += 1;
        self.local_candidate = Candidate { value, index };
        let slot = &self.buffers[self.rank].0[self.round % 2];
        slot.value_bits.store(value.to_bits(), Relaxed);
        slot.index.store(index, Relaxed);
        slot.round.store(self.round, Release);
    }

    /// Waits for all candidates of this round, and returns the index with the smallest value. The
    /// lowest index wins a tie.
    #[inline(always)]
    pub(crate) fn wait_for_argmin(&self) -> usize {
        let mut best = self.local_candidate;
        for (rank, buffer) in self.buffers.iter().enumerate() {
            // Reading this participant's own slot would transfer it back from another core.
            if rank == self.rank {
                continue;
            }
            let slot = &buffer.0[self.round % 2];
            wait_until(self.has_panicked, || {
                (slot.round.load(Acquire) == self.round).then_some(())
            });
            let candidate = Candidate {
                value: f64::from_bits(slot.value_bits.load(Relaxed)),
                index: slot.index.load(Relaxed),
            };
            if candidate < best {
                best = candidate;
            }
        }
        best.index
    }
}

/// Runs `job` concurrently on at most `max_thread_count` threads, for `estimated_cycles` in total.
///
/// `make_partitions` receives the number of threads that registered in time, and returns at most
/// that many partitions. `job` is called once per partition.
pub(crate) fn run_parallel_region<P: Send>(
    executor: &mut Executor,
    max_thread_count: usize,
    estimated_cycles: usize,
    make_partitions: impl FnOnce(usize) -> Vec<P> + Send,
    job: impl Fn(P, ArgminReducer) + Sync,
) {
    // Only workers that the executor dispatches can register.
    let thread_count = max_thread_count.min(executor.get_step_thread_count());
    let max_spin_count = estimated_cycles / tuning::ALL_REDUCE_CYCLES_PER_REGISTRATION_SPIN.get();
    let participant_count = AtomicUsize::new(1);
    let has_panicked = AtomicBool::new(false);
    let buffers: Vec<_> = (0..thread_count).map(|_| DoubleBuffer::default()).collect();
    let partitions = OnceLock::<Vec<Mutex<Option<P>>>>::new();

    // The first task runs on the calling thread, and is the only one that gets `make_partitions`.
    let tasks = std::iter::once(Some(make_partitions)).chain((1..thread_count).map(|_| None));
    executor.fork_join(tasks, |task| {
        let _guard = PanicGuard(&has_panicked);
        let rank = if let Some(make_partitions) = task {
            for _ in 0..max_spin_count {
                if participant_count.load(Relaxed) >= thread_count {
                    break;
                }
                std::hint::spin_loop();
            }
            let registered_count = participant_count.fetch_add(REGISTRATION_CLOSED, AcqRel);
            let values = make_partitions(registered_count).into_iter();
            partitions.get_or_init(|| values.map(|value| Mutex::new(Some(value))).collect());
            0
        } else {
            // After registration has closed, this rank is too large to have a partition.
            participant_count.fetch_add(1, AcqRel)
        };
        let partitions = wait_until(&has_panicked, || partitions.get());
        if let Some(partition) = partitions.get(rank).and_then(|slot| slot.lock().ok()?.take()) {
            let reducer = ArgminReducer {
                buffers: &buffers[..partitions.len()],
                rank,
                round: 0,
                local_candidate: Candidate::default(),
                has_panicked: &has_panicked,
            };
            job(partition, reducer);
        }
    });
}

/// Calls `poll` until it returns a value. Panics if another participant has panicked.
#[inline(always)]
fn wait_until<R>(has_panicked: &AtomicBool, poll: impl Fn() -> Option<R>) -> R {
    let mut backoff = Backoff::default();
    loop {
        if let Some(result) = poll() {
            return result;
        }
        if backoff.is_yielding() {
            assert!(!has_panicked.load(Relaxed), "another participant has panicked");
        }
        backoff.wait();
    }
}

/// Sets its flag during unwinding, so that the other participants stop waiting for this one.
struct PanicGuard<'a>(&'a AtomicBool);

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.store(true, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn argmin_is_identical_for_every_worker_count() {
        let make_partitions = |count| (0..count).map(|rank| (rank, count)).collect();
        let job = |(rank, count): (usize, usize), mut reducer: ArgminReducer| {
            for round in 0..200 {
                let expected = round % count;
                reducer.publish_candidate(rank, if rank >= expected { 1.0 } else { 2.0 });
                assert_eq!(reducer.wait_for_argmin(), expected);
            }
        };
        for thread_count in [1, 2, 4] {
            Executor::run_uninterrupted(thread_count, |executor| {
                for estimated_cycles in [0, 1 << 20, 1 << 26] {
                    run_parallel_region(executor, 4, estimated_cycles, make_partitions, job);
                }
            });
        }
    }

    #[test]
    fn serial_mode_does_not_wait_for_workers() {
        Executor::run_uninterrupted(2, |executor| {
            // The autotuner tries every thread count, so it soon selects a single thread.
            while executor.get_step_thread_count() > 1 {
                executor.fork_join(0..2, |_| {});
                executor.finish_step(1 << 19).unwrap();
            }
            let make_partitions = |count| vec![count];
            // With this estimate, a wait for the undispatched worker would last for years.
            run_parallel_region(executor, 2, usize::MAX, make_partitions, |count, _| {
                assert_eq!(count, 1);
            });
        });
    }

    #[test]
    #[should_panic(expected = "participant")]
    fn participant_panic_ends_the_wait() {
        let make_partitions = |count| (0..count).map(|rank| rank + 1 == count).collect();
        let job = |is_last: bool, mut reducer: ArgminReducer| {
            assert!(!is_last, "the last participant fails");
            reducer.publish_candidate(0, 0.0);
            reducer.wait_for_argmin();
        };
        Executor::run_uninterrupted(2, |executor| {
            run_parallel_region(executor, 2, 1 << 30, make_partitions, job);
        });
    }
}
