//! The discrete Hopfield network, with symmetric weights and `w_ii = 0`.
//!
//! ```text
//! h_i = c·x_i + Σ_j w_ij·y_j        the local field; c > 0 applies the cue x as external input
//! y_i = on if h_i is above the threshold θ_i, off if it is below
//! E   = −½·yᵀW y − c·xᵀy + θᵀy
//! ```
//!
//! [`dynamics`] decides which unit to update and how, and [`local_fields`] computes `Σ_j w_ij·y_j`.
//! A *visit* evaluates one unit, a *flip* changes its sign, and a *sweep* is one visit per unit.

pub(crate) mod annealing;
mod coloring;
mod coupling_matrix;
pub(crate) mod couplings;
pub(crate) mod dynamics;
pub(crate) mod learning_rules;
mod local_fields;
pub(crate) mod low_rank;
pub(crate) mod network;
pub(crate) mod retrieval_experiment;
mod tile_weights;
mod unit_states;
