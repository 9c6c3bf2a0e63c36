//! Checks that every implementation of the local fields gives the same dynamics.

use super::lane_recall::LaneRecall;
use super::sampling::{AcceptanceRule, ChainConfig, Simulation, VisitOrder};
use super::*;
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::hopfield::couplings::{Couplings, copy_square_matrix};
use crate::models::associative::hopfield::local_fields::{
    BlockedSweep, HebbMatrixFields, HebbOverlapFields, WorkloadEstimate,
};
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::models::associative::patterns::Patterns;
use crate::models::associative::thresholds::{Thresholds, TieRule};
use crate::parallel::Executor;
use crate::random::RandomStream;
use crate::storage::matrix::MatrixView;

const UNIT_COUNT: usize = 200;
const CUE_COUNT: usize = 30;

fn generate_cues() -> Vec<i8> {
    let mut stream = RandomStream::new(0, 0);
    (0..CUE_COUNT * UNIT_COUNT).map(|_| stream.sample_below(3) as i8 - 1).collect()
}

fn create_thresholds(value: f64) -> Thresholds {
    Thresholds::new(UNIT_COUNT, &[value], &[0.0], TieRule::Keep).unwrap()
}

/// Returns the Hebb weights as dense and as sparse couplings.
fn create_hebb_couplings(executor: &mut Executor, patterns: &Patterns) -> [Couplings; 2] {
    let mut weights = patterns.compute_hebb_weights(executor, patterns, f64::from).unwrap();
    for unit in 0..UNIT_COUNT {
        weights[unit * UNIT_COUNT + unit] = 0.0;
    }
    let view = MatrixView::new(&weights, UNIT_COUNT, UNIT_COUNT);
    let dense = copy_square_matrix(executor, view, UNIT_COUNT).unwrap();
    let row_starts: Vec<i64> = (0..=UNIT_COUNT).map(|row| (row * UNIT_COUNT) as i64).collect();
    let columns: Vec<i64> = (0..weights.len()).map(|index| (index % UNIT_COUNT) as i64).collect();
    [
        Couplings::from_dense(executor, dense).unwrap(),
        Couplings::from_csr(executor, &row_starts, &columns, &weights).unwrap(),
    ]
}

fn assert_implementations_match<D: Dynamics<Output: PartialEq>>(
    executor: &mut Executor,
    network: &Hopfield,
    dynamics: &D,
) {
    let Weights::Hebb(patterns) = network.weights else { unreachable!("expected Hebb weights") };
    let cues = generate_cues();
    let cues = MatrixView::new(&cues, CUE_COUNT, UNIT_COUNT);
    let workload =
        WorkloadEstimate { sweep_count: usize::MAX, flip_rate: 0.0, is_sequential: true };

    let matrix = HebbMatrixFields::build_weights(executor, patterns, network.thresholds, workload);
    let matrix = matrix.unwrap().unwrap();
    let create_fields = || HebbMatrixFields::new(&matrix, network.coding.units);
    let expected = dynamics.run_with_fields(executor, network, cues, create_fields).unwrap();

    let blocks = BlockedSweep::build_weights(executor, patterns, network.thresholds, workload);
    let blocks = blocks.unwrap().unwrap();
    let transposed = patterns.get_transposed(executor).unwrap();
    for blocks in [None, Some(&blocks)] {
        let create_fields = || HebbOverlapFields::new(network, patterns, transposed, blocks);
        assert!(
            dynamics.run_with_fields(executor, network, cues, create_fields).unwrap() == expected
        );
    }

    for couplings in &create_hebb_couplings(executor, patterns) {
        let network = Hopfield { weights: Weights::Real(couplings), ..*network };
        assert!(run_dynamics(executor, &network, cues, dynamics).unwrap() == expected);
    }
}

#[test]
fn results_are_identical_for_every_local_field_implementation() {
    let patterns = Patterns::generate_random(70, UNIT_COUNT, 0);
    let orders =
        [UpdateOrder::Sequential, UpdateOrder::Synchronous, UpdateOrder::Random { seed: 1 }];
    let glauber = Simulation {
        config: ChainConfig { rule: AcceptanceRule::Glauber, order: VisitOrder::Random, seed: 1 },
        sweep_count: 3,
        temperatures: MatrixView::new(&[200.0, 50.0, 0.0], 1, 3),
        snapshot_interval: None,
        patterns: &patterns.bits,
        tracked_patterns: MatrixView::new(&[3; CUE_COUNT], CUE_COUNT, 1),
    };
    Executor::run_uninterrupted(2, |executor| {
        for off_value in [OffValue::MinusOne, OffValue::Zero] {
            let network = Hopfield {
                weights: Weights::Hebb(&patterns),
                coding: Coding::for_sign_arrays(off_value),
                thresholds: &create_thresholds(2.0),
                input_strength: 1.0,
            };
            for order in orders {
                let recall = Recall { order, max_sweeps: 100, snapshot_count: 2 };
                assert_implementations_match(executor, &network, &recall);
            }
            assert_implementations_match(executor, &network, &glauber);
        }
    });
}

#[test]
fn lane_recall_matches_recall_of_one_cue_at_a_time() {
    let patterns = Patterns::generate_random(40, UNIT_COUNT, 0);
    // Chunks of several groups suspend and resume their slowest cues.
    let cues = generate_cues().repeat(30);
    let cues = MatrixView::new(&cues, 30 * CUE_COUNT, UNIT_COUNT);
    Executor::run_uninterrupted(2, |executor| {
        let transposed = patterns.get_transposed(executor).unwrap();
        let configurations =
            [(OffValue::MinusOne, 0.0), (OffValue::MinusOne, 1.0), (OffValue::Zero, 0.0)];
        for (off_value, input_strength) in configurations {
            let network = Hopfield {
                weights: Weights::Hebb(&patterns),
                coding: Coding::for_sign_arrays(off_value),
                thresholds: &create_thresholds(2.0),
                input_strength,
            };
            for max_sweeps in [0, 1, 7, 13, 100] {
                let recall =
                    Recall { order: UpdateOrder::Sequential, max_sweeps, snapshot_count: 1 };
                let create_fields =
                    || HebbOverlapFields::new(&network, &patterns, transposed, None);
                let expected = recall.run_with_fields(executor, &network, cues, create_fields);
                let lane_recall = LaneRecall::new(&network, &patterns, max_sweeps).unwrap();
                assert_eq!(lane_recall.run(executor, cues, true), expected);
            }
        }
    });
}

#[test]
fn dense_memory_of_degree_two_matches_hebb_network() {
    let patterns = Patterns::generate_random(20, UNIT_COUNT, 0);
    let cues = generate_cues();
    let cues = MatrixView::new(&cues, CUE_COUNT, UNIT_COUNT);
    let recall = Recall { order: UpdateOrder::Sequential, max_sweeps: 100, snapshot_count: 2 };
    let recall_states = |weights| {
        let network = Hopfield {
            weights,
            coding: Coding::for_sign_arrays(OffValue::MinusOne),
            thresholds: &create_thresholds(0.0),
            input_strength: 0.0,
        };
        Executor::run_uninterrupted(2, |executor| {
            run_dynamics(executor, &network, cues, &recall).unwrap().snapshots
        })
    };
    let expected = recall_states(Weights::Hebb(&patterns));
    assert_eq!(recall_states(Weights::Polynomial { patterns: &patterns, degree: 2 }), expected);
}

#[test]
fn out_of_range_order_error_names_index_and_value() {
    let patterns = Patterns::generate_random(1, UNIT_COUNT, 0);
    let network = Hopfield {
        weights: Weights::Hebb(&patterns),
        coding: Coding::for_sign_arrays(OffValue::MinusOne),
        thresholds: &create_thresholds(0.0),
        input_strength: 0.0,
    };
    let cues = MatrixView::new(&[1; UNIT_COUNT], 1, UNIT_COUNT);
    let recall =
        Recall { order: UpdateOrder::Explicit(&[0, 200]), max_sweeps: 1, snapshot_count: 1 };
    let result =
        Executor::run_uninterrupted(1, |executor| run_dynamics(executor, &network, cues, &recall));
    let expected = "order[1] is 200, expected less than unit_count (200)";
    assert_eq!(result.unwrap_err().to_string(), expected);
}
