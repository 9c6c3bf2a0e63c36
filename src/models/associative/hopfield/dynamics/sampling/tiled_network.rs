//! Selects the tiled kernel and its precision for a network.
//!
//! Tiled and serial chains consume random numbers differently, so the limits here determine seeded
//! results, and are not tuning thresholds.

use super::chain::{ChainConfig, MarkovChain, References};
use super::tiled_chain::TiledChain;
use crate::error::Result;
use crate::models::associative::hopfield::coloring::Coloring;
use crate::models::associative::hopfield::couplings::Couplings;
use crate::models::associative::hopfield::dynamics::state::Cue;
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::models::associative::hopfield::tile_weights::TileWeights;
use crate::parallel::{Executor, ProgressMonitor};
use crate::storage::allocation::get_or_try_init;

/// Smaller color classes leave most lanes of their tile empty.
const MIN_MEAN_CLASS_SIZE: usize = 8;
/// With more neighbors, caching the local fields is faster than recomputing them on every visit.
const MAX_MEAN_DEGREE: usize = 32;
/// The same limit for the weights outside diagonals, which are added without SIMD.
const MAX_ENTRIES_PER_UNIT: usize = 8;
/// From this size on, threads within a sweep are worth exceeding `MAX_ENTRIES_PER_UNIT`.
const MIN_UNITS_FOR_THREADS: usize = 100_000;
/// Single precision is exact for weights and biases that are multiples of this value, ...
const SINGLE_PRECISION_STEP: f64 = 1.0 / 16.0;
/// ... if each of the terms of a local field is bounded by this value.
const SINGLE_PRECISION_MAX: f64 = 512.0;

#[derive(Clone, Copy)]
pub(super) enum TiledNetwork<'a> {
    Single(&'a TileWeights<f32>),
    Double(&'a TileWeights<f64>),
}

impl<'a> TiledNetwork<'a> {
    /// Returns `None` if a serial chain is faster.
    pub(super) fn select(
        executor: &mut Executor,
        network: &Hopfield<'a>,
        coloring: Option<&Coloring>,
    ) -> Result<Option<Self>> {
        let (Weights::Real(couplings), Some(coloring)) = (network.weights, coloring) else {
            return Ok(None);
        };
        let unit_count = couplings.unit_count();
        if unit_count < MIN_MEAN_CLASS_SIZE * coloring.class_sizes.len()
            || coloring.edge_count > MAX_MEAN_DEGREE * unit_count
        {
            return Ok(None);
        }
        let tiled_network = Self::select_precision(executor, network, couplings, coloring)?;
        let entry_count = match tiled_network {
            Self::Single(weights) => weights.entry_count(),
            Self::Double(weights) => weights.entry_count(),
        };
        let is_faster =
            entry_count <= MAX_ENTRIES_PER_UNIT * unit_count || unit_count >= MIN_UNITS_FOR_THREADS;
        Ok(is_faster.then_some(tiled_network))
    }

    fn select_precision(
        executor: &mut Executor,
        network: &Hopfield,
        couplings: &'a Couplings,
        coloring: &Coloring,
    ) -> Result<Self> {
        let Couplings { matrix, sampling_cache, .. } = couplings;
        let unit_count = couplings.unit_count();
        let is_exact_threshold = |unit| is_exact(network.thresholds.get_value(unit));
        if is_exact(network.input_strength) && (0..unit_count).all(is_exact_threshold) {
            let weights = get_or_try_init(&sampling_cache.single_precision_weights, || {
                let mut are_weights_exact = true;
                for unit in 0..unit_count {
                    matrix.for_each_neighbor(unit, |_, w| are_weights_exact &= is_exact(w));
                    if !are_weights_exact {
                        return Ok(None);
                    }
                }
                let weights = TileWeights::new(executor, matrix, coloring)?;
                Ok((weights.max_l1_norm <= SINGLE_PRECISION_MAX).then_some(weights))
            })?;
            if let Some(weights) = weights {
                return Ok(Self::Single(weights));
            }
        }
        let create_weights = || TileWeights::new(executor, matrix, coloring);
        get_or_try_init(&sampling_cache.double_precision_weights, create_weights).map(Self::Double)
    }

    pub(super) fn estimate_sweep_cycles(self) -> usize {
        match self {
            Self::Single(weights) => weights.estimate_sweep_cycles(),
            Self::Double(weights) => weights.estimate_sweep_cycles(),
        }
    }

    pub(super) fn create_chain(
        self,
        network: &Hopfield<'a>,
        config: ChainConfig,
        references: References,
        cue: Cue<'a>,
        monitor: &'a ProgressMonitor<'a>,
    ) -> Result<Box<dyn MarkovChain + 'a>> {
        Ok(match self {
            Self::Single(weights) => {
                Box::new(TiledChain::new(weights, network, config, references, cue, monitor)?)
            }
            Self::Double(weights) => {
                Box::new(TiledChain::new(weights, network, config, references, cue, monitor)?)
            }
        })
    }
}

fn is_exact(value: f64) -> bool {
    let step_count = value / SINGLE_PRECISION_STEP;
    value.abs() <= SINGLE_PRECISION_MAX && f64::from(step_count as i32) == step_count
}
