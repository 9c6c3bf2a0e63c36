//! The inner loops of simulated annealing, on integer couplings.
//!
//! A spin is stored as a lane mask: 0 for +1, and −1 (all bits set) for −1. A coupling `w` is stored
//! as its *step* `−2·w`, the change in a neighbor's local field when the spin goes from +1 to −1.
//! Steps and partial sums may wrap, because every complete local field fits the element type.
//!
//! The *cost* of a flip is `s_i·h_i`, which is half of the change in energy. A flip is accepted if
//! its cost is at most a random *limit*.

pub(crate) mod block_scan;
pub(crate) mod dense_steps;
pub(crate) mod field_integer;
pub(crate) mod hebb_fields;
pub(crate) mod lane_sweep;
pub(crate) mod limits;
pub(crate) mod sparse_steps;
