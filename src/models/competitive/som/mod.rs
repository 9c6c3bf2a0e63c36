//! Kohonen's self-organizing map (SOM).
//!
//! ```text
//! J       = argmin_j ‖x − w_j‖²
//! online    w_j += α·h(j, J)·(x − w_j)
//! batch     w_j  = Σ_i c_i·h(j, J_i)·x_i / Σ_i c_i·h(j, J_i)
//! ```
//!
//! Here `x` is a sample with the weight `c`, `w_j` is unit `j`, `J` is the winner, `α` is the learning
//! rate and `h` is the neighborhood function. Missing (NaN) features are excluded from all three.
//!
//! `crate::neighbors` finds the winners for the batch rule, and `super::online` implements the
//! online rule.

pub(crate) mod agglomeration;
pub(crate) mod batch;
pub(crate) mod bottleneck;
pub(crate) mod lattice;
pub(crate) mod neighborhood;
mod neighborhood_filter;
pub(crate) mod unit_sums;
pub(crate) mod ward;
