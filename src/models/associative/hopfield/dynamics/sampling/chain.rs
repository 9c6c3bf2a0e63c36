//! The interface of one Markov chain, and the settings that all chains of a run share.

use super::acceptance::{Acceptance, AcceptanceRule};
use crate::error::Result;
use crate::models::associative::coding::OffValue;
use crate::models::associative::hopfield::coloring::Coloring;
use crate::models::associative::hopfield::local_fields::WorkloadEstimate;
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::parallel::Executor;
use crate::random::RandomStream;
use crate::storage::allocation::get_or_try_init;
use crate::storage::matrix::MatrixView;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VisitOrder {
    /// Units are drawn with replacement.
    Random,
    Sequential,
    /// One color class after another. In a complete graph, this is the sequential order.
    Colored,
}

#[derive(Clone, Copy)]
pub(crate) struct ChainConfig {
    pub(crate) rule: AcceptanceRule,
    pub(crate) order: VisitOrder,
    pub(crate) seed: u64,
}

impl ChainConfig {
    pub(super) fn create_stream(self, chain_index: usize) -> RandomStream {
        RandomStream::new(self.seed, chain_index as u64)
    }

    pub(super) fn create_acceptance(self, temperature: f64, off_value: OffValue) -> Acceptance {
        Acceptance::new(self.rule, temperature, off_value, self.order != VisitOrder::Random)
    }

    /// Returns the coloring that determines the order, if there is one.
    pub(super) fn get_coloring<'a>(
        self,
        executor: &mut Executor,
        network: &Hopfield<'a>,
    ) -> Result<Option<&'a Coloring>> {
        match network.weights {
            Weights::Real(couplings) if self.order == VisitOrder::Colored => {
                let create_coloring = || Coloring::new(executor, &couplings.matrix);
                get_or_try_init(&couplings.sampling_cache.coloring, create_coloring).map(Some)
            }
            _ => Ok(None),
        }
    }
}

/// The bit-packed states whose overlaps a chain measures after each sweep.
#[derive(Clone, Copy)]
pub(super) struct References<'a> {
    pub(super) states: MatrixView<'a, u32>,
    /// The rows of `states` to measure.
    pub(super) indices: &'a [u32],
}

impl References<'_> {
    pub(super) fn empty() -> Self {
        Self { states: MatrixView::new(&[0], 1, 1), indices: &[] }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Measurement {
    /// Excludes the threshold and external input terms of the initial state.
    pub(super) energy: f64,
    /// The mean value of the units.
    pub(super) magnetization: f64,
}

pub(super) trait MarkovChain: Send {
    /// Runs one sweep, and writes one overlap per reference, divided by the unit count. The sweep
    /// may use the threads of `executor`, which does not affect the result.
    fn run_sweep(
        &mut self,
        temperature: f64,
        executor: Option<&mut Executor>,
        overlaps: &mut [f64],
    ) -> Result<Measurement>;

    fn estimate_sweep_cycles(&self) -> usize;

    /// The units that were on after the last sweep, in an order that all chains of a run share.
    fn on_bits(&self) -> &[u32];

    /// Writes the state in the caller's coding.
    fn store(&self, output: &mut [i8]);
}

/// Estimates the workload of `sweep_count` sweeps of a Hebb network at typical `temperatures`.
pub(super) fn estimate_thermal_workload(
    temperatures: &[f64],
    sweep_count: usize,
    unit_count: usize,
) -> WorkloadEstimate {
    // An empirical fit for one stored pattern, whose critical temperature is `unit_count`.
    let estimate_flip_rate =
        |temperature: &f64| (temperature / unit_count as f64).min(1.0).powi(3) / 2.0;
    let flip_rate_sum: f64 = temperatures.iter().map(estimate_flip_rate).sum();
    let flip_rate = flip_rate_sum / temperatures.len() as f64;
    WorkloadEstimate { sweep_count, flip_rate, is_sequential: false }
}

#[inline(always)]
pub(super) fn count_set_bits(words: &[u32]) -> i32 {
    // An iterator's `sum` may not be inlined, and would then lose the caller's target features.
    let mut count = 0;
    for word in words {
        count += word.count_ones() as i32;
    }
    count
}
