//! Markov chain Monte Carlo sampling of the Boltzmann distribution.
//!
//! [`Simulation`] and [`Tempering`] drive any `MarkovChain`. A `SerialChain` visits one unit at a
//! time, and supports all weights and orders. A `TiledChain` updates the independent sets of a
//! sparse graph with SIMD and threads.

mod acceptance;
mod chain;
mod serial_chain;
mod simulation;
mod tempering;
#[cfg(test)]
mod tests;
mod tiled_chain;
mod tiled_network;

pub(crate) use self::acceptance::AcceptanceRule;
pub(crate) use self::chain::{ChainConfig, VisitOrder};
pub(crate) use self::simulation::Simulation;
pub(crate) use self::tempering::Tempering;
