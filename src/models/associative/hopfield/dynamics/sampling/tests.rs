//! Checks the samplers on an Ising ring, whose mean energy per unit is `−J·tanh(J/T)`.

use std::num::NonZero;

use super::*;
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::hopfield::couplings::Couplings;
use crate::models::associative::hopfield::dynamics::{Dynamics, run_dynamics};
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::models::associative::patterns::Patterns;
use crate::models::associative::thresholds::TieRule;
use crate::parallel::Executor;
use crate::storage::matrix::MatrixView;

const SWEEP_COUNT: usize = 200;

fn run_on_ring<D: Dynamics>(
    dynamics: &D,
    initial_states: MatrixView<i8>,
    coupling: f64,
    thread_count: usize,
) -> D::Output {
    let unit_count = initial_states.column_count() as i64;
    let row_starts: Vec<i64> = (0..=unit_count).map(|unit| 2 * unit).collect();
    let columns: Vec<i64> = (0..unit_count)
        .flat_map(|unit| [unit - 1, unit + 1].map(|neighbor| neighbor.rem_euclid(unit_count)))
        .collect();
    Executor::run_uninterrupted(thread_count, |executor| {
        let values = vec![coupling; columns.len()];
        let couplings = Couplings::from_csr(executor, &row_starts, &columns, &values).unwrap();
        let weights = Weights::Real(&couplings);
        let network = Hopfield {
            weights,
            coding: Coding::for_sign_arrays(OffValue::MinusOne),
            thresholds: &weights.create_thresholds(&[0.0], TieRule::Keep).unwrap(),
            input_strength: 0.0,
        };
        run_dynamics(executor, &network, initial_states, dynamics).unwrap()
    })
}

fn assert_ring_energy(energies: &[f64], unit_count: usize, coupling: f64, temperature: f64) {
    let samples = &energies[SWEEP_COUNT / 4..];
    let actual = samples.iter().sum::<f64>() / (samples.len() * unit_count) as f64;
    let expected = -coupling * (coupling / temperature).tanh();
    assert!((actual - expected).abs() < 0.01, "got {actual}, expected {expected}");
}

#[test]
fn simulation_matches_exact_energy_for_any_thread_count() {
    const UNIT_COUNT: usize = 15_001;
    let patterns = Patterns::generate_random(1, UNIT_COUNT, 0);
    let initial_states = MatrixView::new(&[1; UNIT_COUNT], 1, UNIT_COUNT);
    for (rule, order, coupling) in [
        (AcceptanceRule::Metropolis, VisitOrder::Sequential, 1.0),
        (AcceptanceRule::Metropolis, VisitOrder::Colored, 1.0),
        (AcceptanceRule::Glauber, VisitOrder::Colored, 0.9),
    ] {
        let simulation = Simulation {
            config: ChainConfig { rule, order, seed: 0 },
            sweep_count: SWEEP_COUNT,
            temperatures: MatrixView::new(&[2.0], 1, 1),
            patterns: &patterns.bits,
            tracked_patterns: MatrixView::new(&[0], 1, 1),
            snapshot_interval: NonZero::new(70),
        };
        let result = run_on_ring(&simulation, initial_states, coupling, 1);
        assert_ring_energy(&result.energies, UNIT_COUNT, coupling, 2.0);
        assert_eq!(run_on_ring(&simulation, initial_states, coupling, 3), result);
    }
}

#[test]
fn tempering_matches_exact_energy_at_each_temperature() {
    const UNIT_COUNT: usize = 1000;
    let tempering = Tempering {
        config: ChainConfig { rule: AcceptanceRule::Glauber, order: VisitOrder::Colored, seed: 0 },
        temperatures: &[2.0, 2.1, 2.2],
        replica_count: NonZero::<usize>::MIN,
        sweep_count: SWEEP_COUNT,
        swap_interval: NonZero::<usize>::MIN,
    };
    let initial_states = MatrixView::new(&[1; 3 * UNIT_COUNT], 3, UNIT_COUNT);
    let result = run_on_ring(&tempering, initial_states, 1.0, 2);
    assert!(result.swap_counts.iter().all(|&count| count > 0));
    for (energies, &temperature) in result.energies.chunks(SWEEP_COUNT).zip(tempering.temperatures)
    {
        assert_ring_energy(energies, UNIT_COUNT, 1.0, temperature);
    }
}
