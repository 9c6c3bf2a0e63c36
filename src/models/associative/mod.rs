//! Associative memories: the Hopfield network, the dense memory and the BAM.
//!
//! Hebb weights are sums over the stored patterns, `w_ij = Σ_p s_i(p)·t_j(p)`. The local fields of
//! a state `y` therefore follow from its overlaps `M_p = Σ_i s_i(p)·y_i` without a weight matrix,
//! in exact integer arithmetic.
//!
//! A unit's *sign* is +1 if it is on, −1 if it is off and 0 if it is unknown. Its *value*, which is
//! what the other units receive, equals its sign, except that off is 0 for binary units.

pub(crate) mod bam;
pub(crate) mod coding;
pub(crate) mod hopfield;
mod layer_state;
pub(crate) mod modern_hopfield;
pub(crate) mod patterns;
pub(crate) mod rbm;
pub(crate) mod thresholds;
