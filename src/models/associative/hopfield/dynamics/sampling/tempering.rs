//! Parallel tempering: chains at neighboring temperatures exchange their states with probability
//! `min(1, e^((1/T_a − 1/T_b)·(E_a − E_b)))`, which preserves each Boltzmann distribution.
//!
//! A *slot* is a pair of a temperature and a replica, numbered with the replica varying fastest. An
//! exchange only swaps the slots of two chains, so each chain stays in one thread's cache.

use std::num::NonZero;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::chain::{ChainConfig, MarkovChain, Measurement, References, estimate_thermal_workload};
use super::serial_chain::{SerialChain, SerialWorkspace};
use super::tiled_network::TiledNetwork;
use crate::dispatch;
use crate::error::{Result, check_size};
use crate::models::associative::hopfield::dynamics::runner::Dynamics;
use crate::models::associative::hopfield::dynamics::state::{Cue, NetworkState};
use crate::models::associative::hopfield::local_fields::{LocalFields, WorkloadEstimate};
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::parallel::Executor;
use crate::random::RandomStream;
use crate::storage::allocation::{allocate_with_capacity, allocate_zeros, try_collect_vec};
use crate::storage::matrix::MatrixView;
use crate::tuning;

/// Runs one chain per slot. The cues are the initial states of the slots. The network must have no
/// external input, which would give each chain a different energy function.
pub(crate) struct Tempering<'a> {
    pub(crate) config: ChainConfig,
    /// Must be positive.
    pub(crate) temperatures: &'a [f64],
    pub(crate) replica_count: NonZero<usize>,
    pub(crate) sweep_count: usize,
    /// The number of sweeps between two rounds of exchanges.
    pub(crate) swap_interval: NonZero<usize>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct TemperingResult {
    /// Shape: slots × units.
    pub(crate) states: Vec<i8>,
    /// Includes the threshold terms. Shape: slots × sweeps.
    pub(crate) energies: Vec<f64>,
    /// Shape: slots × sweeps.
    pub(crate) magnetizations: Vec<f64>,
    /// Between the first two replicas, or 0 if there is only one. Shape: temperatures × sweeps.
    pub(crate) replica_overlaps: Vec<f64>,
    /// The accepted exchanges between each temperature and the next, summed over the replicas.
    pub(crate) swap_counts: Vec<i64>,
    pub(crate) best_state: Vec<i8>,
}

/// Aligned so that two threads never write to the same cache line.
#[repr(align(64))]
struct SlotChain<'a> {
    chain: Box<dyn MarkovChain + 'a>,
    temperature: f64,
    /// The threshold terms of the initial state.
    energy_offset: f64,
    /// The latest measurement, including `energy_offset`.
    measurement: Measurement,
}

impl Dynamics for Tempering<'_> {
    type Output = TemperingResult;

    fn estimate_workload(&self, weights: Weights) -> WorkloadEstimate {
        estimate_thermal_workload(self.temperatures, self.sweep_count, weights.unit_count())
    }

    fn run_with_fields<F: LocalFields>(
        &self,
        executor: &mut Executor,
        network: &Hopfield,
        cues: MatrixView<i8>,
        create_fields: impl Fn() -> Result<F> + Sync,
    ) -> Result<TemperingResult> {
        let Self { config, .. } = *self;
        let slot_count = self.temperatures.len().saturating_mul(self.replica_count.get());
        check_size("the row count of initial_states", cues.row_count(), slot_count)?;
        let monitor = executor.monitor;
        let get_cue = |row| Cue { values: cues.row(row), row, batch_index: 0 };
        let references = References::empty();
        let coloring = config.get_coloring(executor, network)?;
        let mut buffers = allocate_with_capacity(slot_count)?;
        let mut chains: Vec<Box<dyn MarkovChain>> = allocate_with_capacity(slot_count)?;
        if let Some(tiled_network) = TiledNetwork::select(executor, network, coloring)? {
            for cue in (0..slot_count).map(get_cue) {
                chains.push(tiled_network.create_chain(network, config, references, cue, monitor)?);
                monitor.check_interrupt()?;
            }
        } else {
            for cue in cues.row_chunks(1) {
                let mut state =
                    NetworkState::new(network, create_fields()?, monitor.create_poller())?;
                state.fields.prepare_cues(cue, network.coding, &mut state.poller)?;
                buffers.push((state, SerialWorkspace::new(cues.column_count())?));
            }
            for (row, (state, workspace)) in buffers.iter_mut().enumerate() {
                let cue = get_cue(row);
                let chain = SerialChain::new(state, workspace, config, coloring, references, cue);
                chains.push(Box::new(chain));
                monitor.check_interrupt()?;
            }
        }
        let chains = chains.into_iter().enumerate().map(|(slot, chain)| SlotChain {
            chain,
            temperature: self.temperatures[slot / self.replica_count],
            energy_offset: compute_threshold_energy(network, cues.row(slot)),
            measurement: Measurement::default(),
        });
        self.run_chains(executor, &mut try_collect_vec(chains)?, cues.column_count())
    }
}

impl Tempering<'_> {
    fn run_chains(
        &self,
        executor: &mut Executor,
        chains: &mut [SlotChain],
        unit_count: usize,
    ) -> Result<TemperingResult> {
        let slot_count = chains.len();
        let sweep_count = self.sweep_count;
        let mut result = TemperingResult {
            states: allocate_zeros(slot_count, unit_count)?,
            energies: allocate_zeros(slot_count, sweep_count)?,
            magnetizations: allocate_zeros(slot_count, sweep_count)?,
            replica_overlaps: allocate_zeros(self.temperatures.len(), sweep_count)?,
            swap_counts: allocate_zeros(self.temperatures.len() - 1, 1)?,
            best_state: allocate_zeros(unit_count, 1)?,
        };
        // The index of the chain in each slot.
        let mut slots = try_collect_vec(0..slot_count)?;
        let mut swap_stream = self.config.create_stream(slot_count);
        let mut best_energy = None;
        for sweep in 0..sweep_count {
            run_sweeps(executor, chains)?;
            if (sweep + 1) % self.swap_interval == 0 {
                self.swap_neighbors(chains, &mut slots, &mut swap_stream, &mut result.swap_counts);
            }
            for (slot, &index) in slots.iter().enumerate() {
                let Measurement { energy, magnetization } = chains[index].measurement;
                result.energies[slot * sweep_count + sweep] = energy;
                result.magnetizations[slot * sweep_count + sweep] = magnetization;
                if best_energy.is_none_or(|best_energy| energy < best_energy) {
                    best_energy = Some(energy);
                    chains[index].chain.store(&mut result.best_state);
                }
            }
            for (level, replicas) in slots.chunks(self.replica_count.get()).enumerate() {
                if let [first, second, ..] = *replicas {
                    let first = chains[first].chain.on_bits();
                    let second = chains[second].chain.on_bits();
                    let distance = dispatch!(simd => count_differing_bits(simd, first, second));
                    result.replica_overlaps[level * sweep_count + sweep] =
                        (unit_count as f64 - 2.0 * f64::from(distance)) / unit_count as f64;
                }
            }
            executor.monitor.add_progress(1);
        }
        for (state, &index) in result.states.chunks_exact_mut(unit_count).zip(&slots) {
            chains[index].chain.store(state);
        }
        Ok(result)
    }

    /// Proposes an exchange for all even pairs of temperatures, and then for all odd pairs. The
    /// alternation lets a state keep moving in one direction along the temperatures.
    fn swap_neighbors(
        &self,
        chains: &mut [SlotChain],
        slots: &mut [usize],
        stream: &mut RandomStream,
        swap_counts: &mut [i64],
    ) {
        let replica_count = self.replica_count.get();
        let pair_count = swap_counts.len();
        for level in (0..pair_count).step_by(2).chain((1..pair_count).step_by(2)) {
            let temperature = self.temperatures[level];
            let next_temperature = self.temperatures[level + 1];
            for slot in level * replica_count..(level + 1) * replica_count {
                let next_slot = slot + replica_count;
                let energy_difference = chains[slots[slot]].measurement.energy
                    - chains[slots[next_slot]].measurement.energy;
                let log_ratio =
                    energy_difference / temperature - energy_difference / next_temperature;
                let uniform = stream.sample_below(1 << 53) as f64 / (1_u64 << 53) as f64;
                if log_ratio >= 0.0 || uniform < log_ratio.exp() {
                    slots.swap(slot, next_slot);
                    chains[slots[slot]].temperature = temperature;
                    chains[slots[next_slot]].temperature = next_temperature;
                    swap_counts[level] += 1;
                }
            }
        }
    }
}

/// Runs one sweep of every chain.
fn run_sweeps(executor: &mut Executor, chains: &mut [SlotChain]) -> Result {
    let cycles = chains.len().saturating_mul(chains[0].chain.estimate_sweep_cycles());
    let grain_size = tuning::SAMPLING_MIN_CYCLES_PER_THREAD.get();
    let chains_per_part = chains.len().div_ceil(executor.choose_thread_count(cycles, grain_size));
    executor.try_fork_join(chains.chunks_mut(chains_per_part), |part| {
        for SlotChain { chain, temperature, energy_offset, measurement } in part {
            *measurement = chain.run_sweep(*temperature, None, &mut [])?;
            measurement.energy += *energy_offset;
        }
        Ok(())
    })?;
    executor.finish_step(cycles)
}

fn compute_threshold_energy(network: &Hopfield, state: &[i8]) -> f64 {
    let coding = network.coding;
    let compute_term = |(unit, &value)| {
        let unit_value = coding.units.get_value(coding.arrays.get_sign(value));
        network.thresholds.get_value(unit) * f64::from(unit_value)
    };
    state.iter().enumerate().map(compute_term).sum()
}

#[simd]
fn count_differing_bits<S: Simd>(_: S, first: &[u32], second: &[u32]) -> u32 {
    first.iter().zip(second).map(|(first, second)| (first ^ second).count_ones()).sum()
}
