//! Model checks of the slot protocol. Loom's `UnsafeCell` reports any access by a task that is not
//! ordered before the return of `broadcast`.

use loom::cell::UnsafeCell;

use super::*;

/// Times out on every second wait, so that the model covers both spinning and the timeout.
#[derive(Default)]
pub(super) struct Backoff {
    has_timed_out: bool,
}

impl Backoff {
    pub(super) fn wait_and_check_timeout(&mut self) -> bool {
        loom::thread::yield_now();
        self.has_timed_out = !self.has_timed_out;
        !self.has_timed_out
    }
}

#[derive(Default)]
struct Counter(UnsafeCell<usize>);

// SAFETY: loom panics on a data race before the access happens.
unsafe impl Sync for Counter {}

impl Counter {
    fn increment(&self) {
        // SAFETY: see `Sync`.
        self.0.with_mut(|count| unsafe { *count += 1 });
    }

    fn get(&self) -> usize {
        // SAFETY: see `Sync`.
        self.0.with(|count| unsafe { *count })
    }
}

fn check_model(preemption_bound: usize, model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemption_bound);
    builder.check(model);
}

fn spawn_worker(worker: Worker) {
    loom::thread::spawn(move || worker.run_loop());
}

#[test]
fn each_task_runs_once_before_broadcast_returns() {
    check_model(1, || {
        let mut dispatcher = Dispatcher::new(2);
        for worker_count in [2, 1] {
            let counters = [Counter::default(), Counter::default()];
            let task = |index: usize| counters[index].increment();
            dispatcher.broadcast(worker_count, spawn_worker, || {}, task, || {});
            assert_eq!(counters.each_ref().map(Counter::get), [1, worker_count - 1]);
        }
    });
}

#[test]
fn worker_that_times_out_is_replaced() {
    check_model(3, || {
        let mut dispatcher = Dispatcher::new(1);
        let counter = Counter::default();
        for expected in 1..=3 {
            let task = |_| counter.increment();
            dispatcher.broadcast(1, spawn_worker, || {}, task, loom::thread::yield_now);
            assert_eq!(counter.get(), expected);
        }
    });
}

#[test]
fn panic_while_waiting_is_deferred_until_task_ends() {
    check_model(3, || {
        let mut dispatcher = Dispatcher::new(1);
        let counter = Counter::default();
        let task = |_| {
            for _ in 0..3 {
                loom::thread::yield_now();
            }
            counter.increment();
        };
        let raise_panic = || resume_unwind(Box::new(()));
        let _ = catch_unwind(AssertUnwindSafe(|| {
            dispatcher.broadcast(1, spawn_worker, raise_panic, task, || {});
        }));
        assert_eq!(counter.get(), 1);
    });
}
