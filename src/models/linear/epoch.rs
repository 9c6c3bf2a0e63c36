//! One thread's pass over the samples, which updates a contiguous range of units.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::models::linear::madaline::update_network;
use crate::models::linear::sample_reader::{DenseReader, SampleReader, SparseReader};
use crate::models::linear::training_inputs::TrainingInputs;
use crate::models::linear::update_rule::{LearningRate, STEPS_PER_RATE_UPDATE, UpdateRule};
use crate::parallel::InterruptPoller;
use crate::simd::float::Float;
use crate::simd::prefetch::prefetch;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, RowBlockMut};
use crate::{dispatch, tuning};

#[derive(Clone, Copy)]
pub(super) struct Epoch<'a> {
    /// The sample index of each step.
    pub(super) order: &'a [usize],
    /// The number of steps in all earlier epochs.
    pub(super) first_step: u64,
}

/// The state of the units that one thread updates, with one row per unit.
pub(super) struct UnitShard<'a, T> {
    pub(super) weights: RowBlockMut<'a, T>,
    pub(super) averaging_offsets: Option<RowBlockMut<'a, f64>>,
    /// The first column accumulates each unit's loss.
    pub(super) losses: RowBlockMut<'a, f64>,
}

impl<T: Float> UnitShard<'_, T> {
    pub(super) fn run_epoch(
        mut self,
        inputs: &TrainingInputs<T>,
        epoch: Epoch,
        poller: InterruptPoller,
    ) -> Result {
        match inputs.samples {
            InputMatrix::Dense(samples) => {
                let mut buffer = Matrix::zeros(1, samples.column_count() + 1)?;
                let reader = DenseReader {
                    samples,
                    standardizer: &inputs.standardizer,
                    current: buffer.padded_row_mut(0),
                };
                dispatch!(simd => self.update_units(simd, inputs, reader, epoch, poller))
            }
            InputMatrix::Csr(samples, feature_count) => {
                let reader = SparseReader::new(samples, feature_count);
                dispatch!(simd => self.update_units(simd, inputs, reader, epoch, poller))
            }
        }
    }

    #[simd]
    fn update_units<S: Simd>(
        &mut self,
        simd: S,
        inputs: &TrainingInputs<T>,
        mut reader: impl SampleReader<T>,
        epoch: Epoch,
        mut poller: InterruptPoller,
    ) -> Result {
        let Epoch { order, first_step } = epoch;
        let units = self.weights.row_range();
        let cycles_per_sample = units.len() * inputs.estimate_update_cycles();

        // The first sample's length estimates the length of the others.
        let sample_length = order.first().map_or(0, |&index| reader.get_stored_values(index).len());
        let prefetch_distance = tuning::LINEAR_PREFETCH_BYTES
            .get()
            .div_ceil((sample_length + 1) * size_of::<T>())
            .min(tuning::LINEAR_MAX_PREFETCH_SAMPLES.get());
        let prefetch_length = (sample_length + 1).div_ceil(units.len()).next_multiple_of(T::LANES);

        let mut scheduled_rate = inputs.learning_rate.evaluate_at(first_step);
        for (position, (&sample_index, step)) in order.iter().zip(first_step..).enumerate() {
            let prefetch_index = order[(position + prefetch_distance).min(order.len() - 1)];
            inputs.targets.prefetch_targets(prefetch_index);
            reader.read_sample(simd, sample_index);
            // One chunk is prefetched per unit, because a burst of requests stalls the arithmetic.
            let mut prefetch_chunks =
                reader.get_stored_values(prefetch_index).chunks(prefetch_length);

            let sample_weight = inputs.sample_weight.map_or(1.0, |weights| weights[sample_index]);
            let mut learning_rate = scheduled_rate * sample_weight;
            if let LearningRate::Decaying { .. } = inputs.learning_rate {
                // At 1/‖x‖² the update removes the whole error, so an outlier cannot overshoot.
                learning_rate = learning_rate.min(1.0 / reader.compute_squared_norm(simd).to_f64());
                if (step + 1).is_multiple_of(STEPS_PER_RATE_UPDATE) {
                    scheduled_rate = inputs.learning_rate.evaluate_at(step + 1);
                }
            }

            poller.record_cycles(cycles_per_sample)?;
            if let UpdateRule::Madaline { hidden_count } = inputs.rule {
                prefetch_chunks.for_each(prefetch);
                for first_row in (0..units.len()).step_by(hidden_count.get()) {
                    let network = (units.start + first_row) / hidden_count;
                    let target = inputs.targets.get_target(sample_index, network);
                    let rows = first_row..first_row + hidden_count.get();
                    if update_network(simd, &reader, &mut self.weights, rows, target, learning_rate)
                    {
                        self.losses.padded_row_mut(first_row)[0] += sample_weight;
                    }
                }
                continue;
            }
            for (row, unit) in units.clone().enumerate() {
                if let Some(chunk) = prefetch_chunks.next() {
                    prefetch(chunk);
                }
                let weights = self.weights.padded_row_mut(row);
                let target = inputs.targets.get_target(sample_index, unit);
                let net_input = reader.compute_net_input(simd, weights).to_f64();
                let update = inputs.rule.compute_update(learning_rate, target, net_input);
                self.losses.padded_row_mut(row)[0] += sample_weight * update.loss;
                if update.factor != 0.0 {
                    reader.add_to_weights(simd, weights, T::from_f64(update.factor));
                    if let Some(sums) = &mut self.averaging_offsets {
                        let factor = update.factor * step as f64;
                        reader.add_to_averaging_offsets(sums.padded_row_mut(row), factor);
                    }
                }
            }
        }
        Ok(())
    }
}
