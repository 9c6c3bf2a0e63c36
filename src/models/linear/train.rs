//! The loop over epochs. Units are independent, so each thread trains a range of units.

use std::ops::Range;

use crate::error::{Result, check_size};
use crate::models::linear::epoch::{Epoch, UnitShard};
use crate::models::linear::training_inputs::TrainingInputs;
use crate::models::linear::update_rule::UpdateRule;
use crate::parallel::Executor;
use crate::random::RandomStream;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::Matrix;
use crate::tuning;

/// Each unit's loss accumulator has two cache lines to itself, which prevents false sharing.
const LOSS_ROW_LENGTH: usize = 16;
/// The estimated cycles of an epoch with no samples.
const EPOCH_OVERHEAD_CYCLES: usize = 500;

pub(crate) struct LinearModel<T> {
    /// One row per unit, with the bias last.
    pub(crate) weights: Matrix<T>,
    /// The sum of each weight change times the number of steps before it. The mean of the weights
    /// over t steps is `weights − averaging_offsets / t`, so a step without an update costs nothing.
    pub(crate) averaging_offsets: Option<Matrix<f64>>,
    pub(crate) step_count: u64,
}

pub(crate) struct TrainingResult {
    /// Each epoch's loss, summed over samples and units.
    pub(crate) losses: Vec<f64>,
    pub(crate) has_converged: bool,
}

impl<T: Float> LinearModel<T> {
    /// Runs `epochs` in order, until the rule converges or the loss is not finite.
    pub(crate) fn train(
        &mut self,
        executor: &mut Executor,
        inputs: &TrainingInputs<T>,
        epochs: Range<u64>,
    ) -> Result<TrainingResult> {
        self.check_shapes(inputs)?;
        let unit_count = self.weights.row_count();
        let mut order = allocate_zeros::<usize>(inputs.samples.row_count(), 1)?;
        let mut unit_losses = Matrix::zeros(unit_count, LOSS_ROW_LENGTH)?;
        let mut previous_weights = match inputs.rule {
            UpdateRule::Delta { tolerance } if tolerance > 0.0 => {
                Some(Matrix::from_view(self.weights.view())?)
            }
            _ => None,
        };
        let mut result = TrainingResult { losses: Vec::new(), has_converged: false };
        let mut poller = executor.monitor.create_poller();

        for epoch_index in epochs {
            for (position, sample_index) in order.iter_mut().enumerate() {
                *sample_index = position;
            }
            if let Some(seed) = inputs.shuffle_seed {
                RandomStream::new(seed, epoch_index).shuffle(&mut order);
            }
            let loss = self.run_epoch(executor, inputs, &order, &mut unit_losses)?;
            let max_weight_change = match &mut previous_weights {
                Some(previous) => copy_and_measure_change(previous, &self.weights),
                None => 0.0,
            };
            result.losses.push(loss);
            result.has_converged = inputs.rule.has_converged(loss, max_weight_change);
            if result.has_converged || !loss.is_finite() {
                break;
            }
            poller
                .record_cycles(inputs.estimate_epoch_cycles(unit_count) + EPOCH_OVERHEAD_CYCLES)?;
        }
        Ok(result)
    }

    /// Returns the epoch's loss. `unit_losses` is a workspace that is zero before and after.
    fn run_epoch(
        &mut self,
        executor: &mut Executor,
        inputs: &TrainingInputs<T>,
        order: &[usize],
        unit_losses: &mut Matrix<f64>,
    ) -> Result<f64> {
        let unit_count = self.weights.row_count();
        let estimated_cycles = inputs.estimate_epoch_cycles(unit_count);
        let grain_size = tuning::LINEAR_MIN_CYCLES_PER_THREAD.get();
        let shard_size = unit_count
            .div_ceil(executor.choose_thread_count(estimated_cycles, grain_size))
            .next_multiple_of(inputs.rule.get_units_per_output());

        let mut sum_blocks =
            self.averaging_offsets.as_mut().map(|sums| sums.row_chunks_mut(shard_size));
        let weight_blocks = self.weights.row_chunks_mut(shard_size);
        let loss_blocks = unit_losses.row_chunks_mut(shard_size);
        let shards = weight_blocks.zip(loss_blocks).map(|(weights, losses)| UnitShard {
            weights,
            averaging_offsets: sum_blocks.as_mut().and_then(Iterator::next),
            losses,
        });
        let epoch = Epoch { order, first_step: self.step_count };
        let monitor = executor.monitor;
        executor.try_for_each(estimated_cycles, shards, |shard| {
            shard.run_epoch(inputs, epoch, monitor.create_poller())
        })?;

        self.step_count += order.len() as u64;
        Ok((0..unit_count).map(|unit| std::mem::take(&mut unit_losses.row_mut(unit)[0])).sum())
    }

    fn check_shapes(&self, inputs: &TrainingInputs<T>) -> Result {
        let unit_count = self.weights.row_count();
        let weight_count = inputs.samples.column_count() + 1;
        check_size("the column count of weights", self.weights.column_count(), weight_count)?;
        if let Some(sums) = &self.averaging_offsets {
            check_size("the row count of averaging_offsets", sums.row_count(), unit_count)?;
            check_size("the column count of averaging_offsets", sums.column_count(), weight_count)?;
        }
        let units_per_output = inputs.rule.get_units_per_output();
        check_size(
            "the row count of weights modulo hidden_count",
            unit_count % units_per_output,
            0,
        )?;
        inputs.check_shapes(unit_count)
    }
}

/// Copies `current` to `previous`, and returns the largest absolute difference between them.
fn copy_and_measure_change<T: Float>(previous: &mut Matrix<T>, current: &Matrix<T>) -> f64 {
    let mut max_change = 0.0_f64;
    for (previous, &current) in previous.padded_mut().iter_mut().zip(current.view().data()) {
        max_change = max_change.max((*previous - current).to_f64().abs());
        *previous = current;
    }
    max_change
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::linear::predict::{LayerWeights, compute_net_inputs};
    use crate::models::linear::standardize::Standardizer;
    use crate::models::linear::training_inputs::Targets;
    use crate::models::linear::update_rule::LearningRate;
    use crate::storage::input_matrix::InputMatrix;
    use crate::storage::matrix::MatrixView;

    #[test]
    fn perceptron_learns_bipolar_and() {
        let samples = MatrixView::new(&[1.0, 1.0, 1.0, -1.0, -1.0, 1.0, -1.0, -1.0], 4, 2);
        let class_indices = &[1, 0, 0, 0];
        let inputs = TrainingInputs {
            samples: InputMatrix::Dense(samples),
            standardizer: Standardizer::new(2, None).unwrap(),
            targets: Targets::Classes { class_indices, first_class: 1, negative_target: -1.0 },
            sample_weight: None,
            rule: UpdateRule::Perceptron { threshold: 0.0 },
            learning_rate: LearningRate::Constant(1.0),
            shuffle_seed: None,
        };
        let weights = Matrix::<f64>::zeros(1, 3).unwrap();
        let mut model = LinearModel { weights, averaging_offsets: None, step_count: 0 };
        Executor::run_uninterrupted(2, |executor| {
            let result = model.train(executor, &inputs, 0..10).unwrap();
            assert!(result.has_converged);
            assert_eq!(result.losses, [3.0, 0.0]);
            assert_eq!(model.weights.row(0), [1.0, 1.0, -1.0]);
            let (coefficients, biases) = model.weights.row(0).split_at(2);
            let weights =
                LayerWeights { coefficients: MatrixView::new(coefficients, 1, 2), biases };
            let net_inputs = compute_net_inputs(executor, weights, inputs.samples);
            assert_eq!(net_inputs.unwrap(), [1.0, -1.0, -1.0, -3.0]);
        });
    }
}
