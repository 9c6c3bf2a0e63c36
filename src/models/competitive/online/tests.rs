//! Compares [`train_epoch`] with a scalar implementation of the online rule.

use super::*;
use crate::models::competitive::som::lattice::Lattice;
use crate::models::competitive::som::neighborhood::NeighborhoodKind;
use crate::random::RandomStream;

const STEP_COUNT: usize = 203;
const SIGMA: f64 = 1.5;
const LEARNING_RATE: f64 = 0.3;

/// Applies one step with a Gaussian neighborhood, and skips the missing features of `sample`.
fn apply_scalar_step(units: &mut [f64], lattice: Lattice, sample: &[f64]) {
    let compute_distance = |unit: &[f64]| -> f64 {
        let squares = sample.iter().zip(unit).map(|(x, w)| (x - w).powi(2));
        squares.filter(|square| !square.is_nan()).sum()
    };
    let distances = units.chunks(sample.len()).map(compute_distance).enumerate();
    let (winner, _) = distances.min_by(|(_, a), (_, b)| a.total_cmp(b)).unwrap();
    let [winner_y, winner_x] = lattice.get_position(winner);
    for (index, unit) in units.chunks_mut(sample.len()).enumerate() {
        let [y, x] = lattice.get_position(index);
        let squared_distance = (y - winner_y).powi(2) + (x - winner_x).powi(2);
        let rate = LEARNING_RATE * (-squared_distance / (2.0 * SIGMA * SIGMA)).exp();
        for (weight, value) in unit.iter_mut().zip(sample).filter(|(_, value)| !value.is_nan()) {
            *weight += rate * (value - *weight);
        }
    }
}

#[test]
fn epoch_matches_scalar_rule_for_every_thread_count() {
    let lattice = Lattice::create_rectangle(13, 15);
    let order: Vec<i64> = (0..STEP_COUNT as i64).collect();
    for (feature_count, has_missing) in [(3, false), (20, false), (20, true)] {
        let mut random = RandomStream::new(0, 0);
        let units = random.sample_floats::<f64>(lattice.unit_count() * feature_count);
        let mut samples = random.sample_floats::<f64>(STEP_COUNT * feature_count);
        if has_missing {
            samples.iter_mut().step_by(7).for_each(|value| *value = f64::NAN);
        }
        let mut expected = units.clone();
        for sample in samples.chunks(feature_count) {
            apply_scalar_step(&mut expected, lattice, sample);
        }

        let inputs = EpochInputs {
            samples: MatrixView::new(&samples, STEP_COUNT, feature_count),
            order: &order,
            sigmas: &[SIGMA; STEP_COUNT],
            learning_rates: &[LEARNING_RATE; STEP_COUNT],
            feature_groups: &[FeatureGroup { features: 0..feature_count, rate_factor: 1.0 }],
            lattice,
            neighborhood: NeighborhoodKind::Gaussian,
            metric: Metric::Euclidean,
        };
        let units = MatrixView::new(&units, lattice.unit_count(), feature_count);
        let [serial, parallel] = [1, 3].map(|thread_count| {
            Executor::run_uninterrupted(thread_count, |executor| {
                train_epoch(executor, units, &inputs)
            })
        });
        assert_eq!(serial, parallel);
        for (actual, expected) in serial.unwrap().iter().zip(&expected) {
            assert!((actual - expected).abs() < 1e-12);
        }
    }
}
