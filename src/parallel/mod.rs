//! Multithreading, interruption and progress reporting.
//!
//! An [`Executor`] exists for one call from Python. The calling thread takes part in every parallel
//! region, and is the only thread that can observe Ctrl-C.
//!
//! Results must not depend on the thread count: give each output element one writer, and add
//! partial sums in a fixed order.

pub(crate) mod all_reduce;
mod autotune;
mod backoff;
mod executor;
mod map_rows;
mod pool;
mod progress;
mod repeated_step;
pub(crate) mod trace;
mod worker_slot;

pub(crate) use self::executor::Executor;
pub(crate) use self::map_rows::{RowPlan, SplitRows};
pub(crate) use self::pool::{get_num_threads, set_num_threads};
pub(crate) use self::progress::{InterruptPoller, ProgressMonitor};
