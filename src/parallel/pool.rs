//! The process-wide thread count and worker pool.
//!
//! Any thread may call `fork` at any time, so a child process must not depend on a lock or a lazy
//! initializer that it inherits from its parent.
#![allow(unsafe_code)]

use std::num::NonZero;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// The configured thread count, or 0 for the default.
static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Null, or a leaked pointer to the state of the last process that needed workers.
static PROCESS_STATE: AtomicPtr<ProcessState> = AtomicPtr::new(std::ptr::null_mut());

struct ProcessState {
    process_id: u32,
    pool: Mutex<Option<Arc<ThreadPool>>>,
}

/// Returns the number of usable cores, which respects affinity masks and container quotas.
#[inline]
pub(super) fn get_core_count() -> usize {
    static CORE_COUNT: AtomicUsize = AtomicUsize::new(0);
    let mut core_count = CORE_COUNT.load(Relaxed);
    if core_count == 0 {
        core_count = std::thread::available_parallelism().map_or(1, NonZero::get);
        CORE_COUNT.store(core_count, Relaxed);
    }
    core_count
}

/// Returns the maximum number of threads per call, including the calling thread.
pub(crate) fn get_num_threads() -> usize {
    NonZero::new(THREAD_COUNT.load(Relaxed)).map_or_else(get_core_count, NonZero::get)
}

pub(crate) fn set_num_threads(thread_count: NonZero<usize>) {
    THREAD_COUNT.store(thread_count.get(), Relaxed);
}

/// Returns a pool of `worker_count` threads, or `None` if the operating system cannot start them.
pub(super) fn get_or_create_pool(worker_count: usize) -> Option<Arc<ThreadPool>> {
    let state = get_process_state(&PROCESS_STATE, std::process::id());
    let mut pool = state.pool.lock().unwrap_or_else(PoisonError::into_inner);
    if pool.as_ref().is_none_or(|pool| pool.current_num_threads() != worker_count) {
        let builder = ThreadPoolBuilder::new()
            .num_threads(worker_count)
            .thread_name(|index| format!("memistor-{index}"));
        *pool = builder.build().ok().map(Arc::new);
    }
    pool.clone()
}

/// Returns the state of the process `process_id`, without taking a lock.
///
/// A forked child replaces its parent's state and never drops it: the mutex may be locked, and the
/// pool's threads do not exist in the child.
fn get_process_state(current: &AtomicPtr<ProcessState>, process_id: u32) -> &'static ProcessState {
    loop {
        let pointer = current.load(Acquire);
        // SAFETY: the only non-null pointers stored in `current` come from `Box::leak` below.
        if let Some(state) = unsafe { pointer.as_ref() }
            && state.process_id == process_id
        {
            return state;
        }
        let state = Box::leak(Box::new(ProcessState { process_id, pool: Mutex::new(None) }));
        // If another thread wins the race, the next iteration returns its state.
        let _ = current.compare_exchange(pointer, state, AcqRel, Acquire);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn child_process_does_not_inherit_locked_mutex() {
        let current = AtomicPtr::default();
        let _parent_guard = get_process_state(&current, 1).pool.lock().unwrap();
        assert!(get_process_state(&current, 1).pool.try_lock().is_err());
        assert!(get_process_state(&current, 2).pool.try_lock().is_ok());
    }
}
