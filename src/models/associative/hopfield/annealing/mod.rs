//! Simulated annealing of `E = −½·sᵀW s + θᵀs` over spins ±1, by sequential Metropolis sweeps.
//!
//! A *read* is one independent run. [`quantization`] converts the problem to the narrowest integer
//! type, so that local fields and energies accumulate no rounding error. [`schedule`] runs groups of
//! reads, in one of two ways that give the same result: [`lane_group`] recomputes each local field
//! for a whole vector of reads, and [`cached_group`] updates cached local fields after each flip.

mod cached_group;
mod group;
mod hebb;
mod lane_group;
pub(crate) mod problem;
pub(crate) mod quantization;
pub(crate) mod schedule;
#[cfg(test)]
mod tests;
