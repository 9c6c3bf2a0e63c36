//! Broadcasts one job to several worker threads in a fraction of a microsecond.
//!
//! Between jobs, all workers spin on one announcement, so the calling thread starts any number of
//! them with one store. Each worker has a slot, which holds the sequence number of the last job
//! whose task was claimed there, and whether that task is still running:
//!
//! ```text
//! (older, finished) ── the worker claims ──► (current, running) ──► (current, finished)
//! (older, finished) ── the calling thread claims, and runs the task ──► (current, finished)
//! ```
//!
//! The calling thread claims every task that has not started when its own ends, so a pool that is
//! busy with other calls reduces speed but never blocks.
//!
//! The protocol is model-checked with `RUSTFLAGS="--cfg loom" cargo test --lib loom`.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};

#[cfg(loom)]
use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

#[cfg(loom)]
use self::loom_tests::Backoff;
#[cfg(not(loom))]
use super::backoff::Backoff;

/// An announcement is a job's sequence number, followed by its worker count in this many bits.
const WORKER_COUNT_BITS: u32 = 16;
pub(super) const MAX_WORKER_COUNT: usize = (1 << WORKER_COUNT_BITS) - 1;
/// The announcement that makes all workers return to the pool.
const SHUTDOWN: u64 = u64::MAX;

/// Runs the task with the given worker index. It does not unwind.
type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// 128 bytes, because x86 prefetches cache lines in pairs.
#[derive(Default)]
#[repr(align(128))]
struct WorkerSlot {
    /// Twice the sequence number of the last claimed job, plus 1 while the worker runs its task.
    state: AtomicU64,
}

impl WorkerSlot {
    const fn running(sequence: u64) -> u64 {
        2 * sequence + 1
    }

    const fn finished(sequence: u64) -> u64 {
        2 * sequence
    }

    /// Changes the state to `claimed_state`, unless job `sequence` or a later one has been claimed.
    fn try_claim(&self, sequence: u64, claimed_state: u64) -> bool {
        let state = self.state.load(Acquire);
        state < Self::finished(sequence)
            && self.state.compare_exchange(state, claimed_state, AcqRel, Acquire).is_ok()
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Announcement {
    header: AtomicU64,
    /// Points to a [`Job`] on the stack of the calling thread.
    job: AtomicPtr<()>,
}

struct SharedState {
    announcement: Announcement,
    slots: Box<[WorkerSlot]>,
    /// Whether each slot has a worker, or one has been requested. The flags are rarely written, so
    /// they are kept apart from the slots, where reading them would be a cache miss.
    has_worker: Box<[AtomicBool]>,
}

/// The loop that a thread of the pool runs to serve one slot.
pub(super) struct Worker {
    shared: Arc<SharedState>,
    index: usize,
}

impl Worker {
    /// Runs tasks until shutdown, or until none has arrived for the yield timeout.
    pub(super) fn run_loop(self) {
        let SharedState { announcement, slots, has_worker } = &*self.shared;
        let slot = &slots[self.index];
        let mut last_header = 0;
        let mut backoff = Backoff::default();
        loop {
            let header = announcement.header.load(Acquire);
            if header == SHUTDOWN {
                return;
            }
            if header == last_header {
                if backoff.wait_and_check_timeout() {
                    // A job announced just now either sees this store or is seen by the next load.
                    has_worker[self.index].store(false, SeqCst);
                    let has_new_job = announcement.header.load(SeqCst) != last_header;
                    if !has_new_job || has_worker[self.index].swap(true, SeqCst) {
                        return;
                    }
                }
                continue;
            }
            last_header = header;
            let sequence = header >> WORKER_COUNT_BITS;
            let worker_count = header as usize & MAX_WORKER_COUNT;
            if self.index >= worker_count {
                continue;
            }
            if slot.try_claim(sequence, WorkerSlot::running(sequence)) {
                // SAFETY: `broadcast` stored the pointer before this header. It neither returns nor
                // unwinds until this slot is finished, so the job is alive and still current.
                let job = unsafe { *announcement.job.load(Relaxed).cast::<Job>() };
                job(self.index);
                slot.state.store(WorkerSlot::finished(sequence), Release);
            }
            backoff = Backoff::default();
        }
    }
}

/// The calling thread's end of the protocol.
pub(super) struct Dispatcher {
    shared: Arc<SharedState>,
    sequence: u64,
}

impl Dispatcher {
    pub(super) fn new(slot_count: usize) -> Self {
        assert!(slot_count <= MAX_WORKER_COUNT);
        let shared = SharedState {
            announcement: Announcement::default(),
            slots: (0..slot_count).map(|_| WorkerSlot::default()).collect(),
            has_worker: (0..slot_count).map(|_| AtomicBool::new(false)).collect(),
        };
        Self { shared: Arc::new(shared), sequence: 0 }
    }

    /// Runs `local_task` on this thread, and `remote_task(index)` once for each index below
    /// `worker_count`, on that worker if it starts in time.
    ///
    /// `spawn_worker` schedules a worker on another thread. `on_long_wait` is called repeatedly
    /// while this thread waits past the yield timeout. A panic in any of the four closures is
    /// resumed after all tasks have ended.
    pub(super) fn broadcast(
        &mut self,
        worker_count: usize,
        spawn_worker: impl Fn(Worker),
        on_long_wait: impl Fn(),
        remote_task: impl Fn(usize) + Sync,
        local_task: impl FnOnce(),
    ) {
        let SharedState { announcement, slots, has_worker } = &*self.shared;
        let slots = &slots[..worker_count];
        let first_panic = FirstPanic::default();
        let first_panic_ref = &first_panic;
        let job: Job = &move |index| first_panic_ref.catch(|| remote_task(index));
        self.sequence += 1;
        let sequence = self.sequence;

        // From here until all slots are finished, unwinding would free `job` under the workers.
        announcement.job.store((&raw const job).cast_mut().cast(), Relaxed);
        announcement.header.store(sequence << WORKER_COUNT_BITS | worker_count as u64, SeqCst);
        first_panic.catch(|| {
            for index in 0..worker_count {
                if !has_worker[index].load(SeqCst) && !has_worker[index].swap(true, SeqCst) {
                    spawn_worker(Worker { shared: Arc::clone(&self.shared), index });
                }
            }
            local_task();
        });
        for (index, slot) in slots.iter().enumerate() {
            if slot.try_claim(sequence, WorkerSlot::finished(sequence)) {
                job(index);
            }
        }
        let mut backoff = Backoff::default();
        for slot in slots {
            while slot.state.load(Acquire) != WorkerSlot::finished(sequence) {
                if backoff.wait_and_check_timeout() {
                    first_panic.catch(&on_long_wait);
                }
            }
        }
        first_panic.resume();
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.shared.announcement.header.store(SHUTDOWN, Release);
    }
}

/// The payload of the first panic on any thread.
#[derive(Default)]
struct FirstPanic(Mutex<Option<Box<dyn std::any::Any + Send>>>);

impl FirstPanic {
    #[inline(always)]
    fn catch(&self, body: impl FnOnce()) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(body)) {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
    }

    #[inline(always)]
    fn resume(self) {
        if let Some(payload) = self.0.into_inner().unwrap_or_else(PoisonError::into_inner) {
            resume_unwind(payload);
        }
    }
}

#[cfg(loom)]
mod loom_tests;
