//! The rules that update the units: deterministic [`Recall`] and stochastic [`sampling`].
//! [`lane_recall`] is the fast path of sequential recall for many cues and few patterns.
//!
//! To add a rule, implement [`Dynamics`] on top of `Batch::run`, and pass it to [`run_dynamics`].

mod batch;
mod lane_recall;
mod recall;
mod recall_result;
mod runner;
pub(crate) mod sampling;
mod skip_bounds;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use self::recall::{Recall, UpdateOrder, generate_random_orders};
pub(crate) use self::runner::{Dynamics, estimate_run_cycles, run_dynamics};
