//! A Markov chain that visits one unit at a time, with any implementation of the local fields.

use std::slice::Iter;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::acceptance::Acceptance;
use super::chain::{ChainConfig, MarkovChain, Measurement, References, VisitOrder, count_set_bits};
use crate::dispatch;
use crate::error::Result;
use crate::models::associative::coding::OffValue;
use crate::models::associative::hopfield::coloring::Coloring;
use crate::models::associative::hopfield::dynamics::state::{Cue, Flip, NetworkState, UnitReading};
use crate::models::associative::hopfield::local_fields::{LocalFields, RowPrefetcher};
use crate::models::associative::layer_state::PackedState;
use crate::parallel::Executor;
use crate::random::RandomStream;

/// The number of visits whose random draws are generated together.
const DRAWS_PER_BLOCK: usize = 256;

/// The buffers of a chain besides its [`NetworkState`]. Successive chains can reuse them.
pub(super) struct SerialWorkspace {
    packed_state: PackedState,
    /// The upper 32 bits of a draw are the unit index, and the lower 32 bits a uniform variate.
    draws: [usize; DRAWS_PER_BLOCK],
}

impl SerialWorkspace {
    pub(super) fn new(unit_count: usize) -> Result<Self> {
        Ok(Self { packed_state: PackedState::new(unit_count)?, draws: [0; DRAWS_PER_BLOCK] })
    }
}

pub(super) struct SerialChain<'s, 'a, F> {
    state: &'s mut NetworkState<'a, F>,
    workspace: &'s mut SerialWorkspace,
    config: ChainConfig,
    coloring: Option<&'s Coloring>,
    references: References<'s>,
    stream: RandomStream,
    energy: f64,
    /// An upper bound on the magnitude of every threshold and switching limit.
    max_threshold: f64,
}

impl<'s, 'a, F: LocalFields> SerialChain<'s, 'a, F> {
    pub(super) fn new(
        state: &'s mut NetworkState<'a, F>,
        workspace: &'s mut SerialWorkspace,
        config: ChainConfig,
        coloring: Option<&'s Coloring>,
        references: References<'s>,
        cue: Cue,
    ) -> Self {
        let stream = config.create_stream(cue.row);
        let energy = dispatch!(simd => load_cue(simd, state, cue));
        let max_threshold = state.network.thresholds.compute_max_magnitude();
        Self { state, workspace, config, coloring, references, stream, energy, max_threshold }
    }

    #[simd]
    fn visit_all_units<S: Simd>(&mut self, simd: S, acceptance: Acceptance) -> Result {
        let Self { state, workspace, stream, .. } = self;
        let unit_count = state.units.unit_count;
        for first_visit in (0..unit_count).step_by(DRAWS_PER_BLOCK) {
            let draws = &mut workspace.draws[..DRAWS_PER_BLOCK.min(unit_count - first_visit)];
            if self.config.order == VisitOrder::Random {
                draws.fill_with(|| stream.sample_below(unit_count << u32::BITS));
            } else {
                for (draw, visit) in draws.iter_mut().zip(first_visit..) {
                    let unit = self.coloring.map_or(visit, |coloring| coloring.get_unit(visit));
                    *draw = unit << u32::BITS | stream.sample_below(1 << u32::BITS);
                }
            }
            self.energy += visit_units(simd, state, draws, acceptance, self.max_threshold)?;
            state.poller.record_cycles(draws.len() * state.fields.estimate_visit_cycles())?;
        }
        Ok(())
    }

    #[simd]
    fn measure<S: Simd>(&mut self, simd: S, overlaps: &mut [f64]) -> Measurement {
        let units = &self.state.units;
        let packed_state = &mut self.workspace.packed_state;
        let unit_count = units.unit_count as f64;
        packed_state.load(simd, &units.signs, OffValue::MinusOne);
        for (overlap, &index) in overlaps.iter_mut().zip(self.references.indices) {
            let reference = self.references.states.row(index as usize);
            *overlap = f64::from(packed_state.compute_overlap(reference)) / unit_count;
        }
        let value_sum = count_set_bits(&packed_state.on_bits)
            + units.off_value as i32 * count_set_bits(&packed_state.off_bits);
        Measurement { energy: self.energy, magnetization: f64::from(value_sum) / unit_count }
    }
}

impl<F: LocalFields> MarkovChain for SerialChain<'_, '_, F> {
    fn run_sweep(
        &mut self,
        temperature: f64,
        _: Option<&mut Executor>,
        overlaps: &mut [f64],
    ) -> Result<Measurement> {
        let acceptance = self.config.create_acceptance(temperature, self.state.units.off_value);
        self.state
            .poller
            .record_cycles(overlaps.len() * (self.state.units.unit_count / 32 + 10))?;
        dispatch!(simd => {
            self.visit_all_units(simd, acceptance)?;
            Ok(self.measure(simd, overlaps))
        })
    }

    fn estimate_sweep_cycles(&self) -> usize {
        let fields = &self.state.fields;
        // Assume that a quarter of the visits flip their unit.
        let visit_cycles = fields.estimate_visit_cycles() + fields.estimate_flip_cycles() / 4;
        self.state.units.unit_count * visit_cycles
    }

    fn on_bits(&self) -> &[u32] {
        &self.workspace.packed_state.on_bits
    }

    fn store(&self, output: &mut [i8]) {
        self.state.store(output);
    }
}

/// Returns the energy without the threshold and external input terms.
#[simd]
fn load_cue<S: Simd, F: LocalFields>(simd: S, state: &mut NetworkState<F>, cue: Cue) -> f64 {
    state.load(simd, cue);
    state.fields.compute_energy(simd, &state.units)
}

/// Visits one unit per draw, and returns the change in energy.
#[simd]
fn visit_units<S: Simd, F: LocalFields>(
    simd: S,
    state: &mut NetworkState<F>,
    draws: &[usize],
    acceptance: Acceptance,
    max_threshold: f64,
) -> Result<f64> {
    let mut draws = draws.iter();
    let mut energy_change = 0.0;
    while let Some((flip, net_field)) =
        find_next_flip(simd, state, &mut draws, acceptance, max_threshold)
    {
        energy_change -= f64::from(state.apply_flip(simd, flip)?) * net_field;
    }
    Ok(energy_change)
}

/// Consumes `draws` up to the first that flips a unit. Returns that flip without applying it, and
/// the unit's local field minus its threshold.
#[inline(always)]
fn find_next_flip<S: Simd, F: LocalFields>(
    simd: S,
    state: &mut NetworkState<F>,
    draws: &mut Iter<usize>,
    acceptance: Acceptance,
    max_threshold: f64,
) -> Option<(Flip, f64)> {
    let thresholds = state.network.thresholds;
    let prefetcher = state.fields.row_prefetcher();
    let mut read_unit = state.make_unit_reader(simd);
    while let Some(&draw) = draws.next() {
        if let Some(prefetcher) = prefetcher
            && let Some(upcoming_draw) = RowPrefetcher::get_upcoming_visit(draws.as_slice())
        {
            prefetcher.prefetch_row(upcoming_draw >> u32::BITS);
        }
        let unit = draw >> u32::BITS;
        let UnitReading { sign, local_field } = read_unit(unit);
        // Most visits are rejected whatever the unit's threshold is.
        let min_aligned_field = f64::from(sign) * local_field - max_threshold;
        if min_aligned_field > acceptance.get_rejection_bound(draw as u32) && sign != 0 {
            continue;
        }
        let net_field = local_field - thresholds.get_value(unit);
        // An unknown unit is sampled as if it were on.
        let known_sign = sign | 1;
        let new_sign = if acceptance.is_deterministic() {
            thresholds.compute_next_sign(unit, local_field, sign)
        } else if acceptance.should_flip(draw as u32, f64::from(known_sign) * net_field) {
            -known_sign
        } else {
            known_sign
        };
        if new_sign != sign {
            return Some((Flip { unit, new_sign }, net_field));
        }
    }
    None
}
