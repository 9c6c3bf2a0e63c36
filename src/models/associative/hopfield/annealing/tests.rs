//! Every integer type, layout and kind of group against a scalar Metropolis loop.

use super::problem::IsingProblem;
use super::quantization::{IntegerType, RealWeights, Terms};
use super::schedule::Annealing;
use crate::dispatch;
use crate::kernels::annealing::field_integer::FieldInteger;
use crate::kernels::annealing::limits::{Limits, READS_PER_BATCH, SweepKey};
use crate::parallel::Executor;
use crate::random::RandomStream;
use crate::storage::matrix::MatrixView;

const UNIT_COUNT: usize = 70;

/// Returns the state of `read` after the sweeps of `annealing`, for a quantum of 1.
fn run_scalar_read<T: FieldInteger>(
    weights: MatrixView<f64>,
    thresholds: &[f64],
    annealing: &Annealing,
    read: usize,
) -> Vec<i8> {
    let mut state = vec![1; UNIT_COUNT];
    let mut stream = RandomStream::new(annealing.seed, (read / READS_PER_BATCH) as u64);
    let mut limits = Limits::<T>::new(UNIT_COUNT).unwrap();
    for temperature in annealing.temperatures {
        let key = SweepKey::sample(&mut stream);
        dispatch!(simd => limits.sample(simd, key, (temperature / 2.0) as f32));
        for unit in 0..UNIT_COUNT {
            let inputs = weights.row(unit).iter().zip(&state).map(|(w, &s)| w * f64::from(s));
            let cost = f64::from(state[unit]) * (inputs.sum::<f64>() - thresholds[unit]);
            if cost as i64 <= limits.get_read_limits(read % READS_PER_BATCH)[unit].into() {
                state[unit] = -state[unit];
            }
        }
    }
    state
}

fn check_against_scalar_loop<T: FieldInteger>(max_weight: usize, expected_type: IntegerType) {
    // One weight in `period` is nonzero. The cases select dense, lane and cached sparse groups.
    for (period, read_count) in [(1, 5), (24, 70), (24, 1)] {
        let mut stream = RandomStream::new(1, 0);
        let mut sample = || stream.sample_below(2 * max_weight + 1) as f64 - max_weight as f64;
        let mut weights = vec![0.0; UNIT_COUNT * UNIT_COUNT];
        for row in 0..UNIT_COUNT {
            for column in (0..row).filter(|column| (row + column) % period == 0) {
                weights[row * UNIT_COUNT + column] = sample();
                weights[column * UNIT_COUNT + row] = weights[row * UNIT_COUNT + column];
            }
        }
        let weights = MatrixView::new(&weights, UNIT_COUNT, UNIT_COUNT);
        let thresholds: Vec<f64> = (0..UNIT_COUNT).map(|_| sample()).collect();
        let annealing = Annealing {
            temperatures: &[4.0, 2.0, 1.0, 0.0].map(|factor| factor * max_weight as f64),
            seed: 3,
            target_energy: None,
            timeout: None,
            keep_lowest: false,
            inactive_value: -1,
        };
        let initial_states = vec![1; read_count * UNIT_COUNT];
        let initial_states = MatrixView::new(&initial_states, read_count, UNIT_COUNT);
        let result = Executor::run_uninterrupted(2, |executor| {
            let terms = Terms::new(RealWeights::Dense(weights), &thresholds)?;
            let problem = IsingProblem::new(executor, terms, read_count)?;
            assert_eq!(problem.quantization.integer_type, expected_type);
            annealing.run(executor, &problem, initial_states)
        });
        for (read, state) in result.unwrap().states.chunks(UNIT_COUNT).enumerate() {
            assert_eq!(state, run_scalar_read::<T>(weights, &thresholds, &annealing, read));
        }
    }
}

#[test]
fn every_kernel_matches_scalar_loop() {
    check_against_scalar_loop::<i8>(1, IntegerType::I8);
    check_against_scalar_loop::<i16>(300, IntegerType::I16);
    check_against_scalar_loop::<i32>(1 << 20, IntegerType::I32);
    check_against_scalar_loop::<i64>(1 << 40, IntegerType::I64);
}
