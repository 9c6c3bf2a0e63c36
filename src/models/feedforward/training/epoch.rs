//! The inputs and the result of one epoch, and the comparison of outputs with targets.
//!
//! A *sample* is a row index into the training data. A *position* is an index into `order`.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::{Error, Result, check_indices, check_size};
use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::loss::Loss;
use crate::models::feedforward::network::Network;
use crate::random::RandomStream;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{get_lane_indices, load, load_partial, splat, store, store_partial};
use crate::simd::math::{flush_tiny_to_zero, ln};
use crate::simd::prefetch::prefetch;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::MatrixView;

#[derive(Clone, Copy)]
pub(crate) enum Targets<'a, T> {
    /// The class index of each sample, for a softmax output with the cross-entropy loss.
    Labels(&'a [i64]),
    /// One row per sample and one column per output, without padding.
    Values(MatrixView<'a, T>),
}

pub(crate) struct EpochInputs<'a, T> {
    pub(crate) inputs: InputMatrix<'a, T>,
    pub(crate) targets: Targets<'a, T>,
    /// Scaled to a mean of 1.
    pub(crate) sample_weights: Option<&'a [f64]>,
    /// Whether a batch's gradient is divided by the sum of its sample weights instead of its size.
    pub(crate) normalize_per_batch: bool,
    /// The samples, in training order.
    pub(crate) order: &'a [i64],
    pub(crate) batch_size: usize,
    pub(crate) loss: Loss,
    /// The strength of the L2 penalty.
    pub(crate) alpha: f64,
    /// From [`derive_dropout_seed`].
    pub(crate) dropout_seed: u64,
}

/// Sums over the samples of an epoch. Each term is computed just before that sample's update.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct EpochTotals {
    /// Excludes the batches that were skipped because their sample weights are all zero.
    pub(super) sample_count: usize,
    pub(super) loss: f64,
    pub(super) penalty: f64,
}

impl EpochTotals {
    pub(crate) fn get_mean_loss(&self) -> f64 {
        self.loss / self.sample_count as f64
    }

    pub(crate) fn get_mean_penalty(&self) -> f64 {
        self.penalty / self.sample_count as f64
    }
}

/// The outputs of the last layer for one sample.
#[derive(Clone, Copy)]
pub(super) struct SampleOutputs<'a, T> {
    pub(super) padded_values: &'a [T],
    pub(super) unit_count: usize,
    pub(super) activation: Activation,
}

/// Returns the seed of the dropout masks for epoch `epoch_index` of a model with `seed`.
pub(crate) fn derive_dropout_seed(seed: u64, epoch_index: u64) -> u64 {
    // The stream of `(seed, epoch_index)` has shuffled the samples, so this one inverts the seed.
    RandomStream::new(!seed, epoch_index).sample_below(usize::MAX) as u64
}

/// The forward pass, the backward pass and the gradient each cost about one forward pass.
pub(crate) fn estimate_training_cycles<T: Float>(
    network: &Network<T>,
    sample_count: usize,
) -> usize {
    3 * network.estimate_forward_cycles() * sample_count
}

impl<T: Float> EpochInputs<'_, T> {
    pub(super) fn validate(&self, network: &Network<T>) -> Result {
        let sample_count = self.inputs.row_count();
        let output_size = network.output_size();
        network.check_inputs(self.inputs)?;
        if self.batch_size == 0 {
            return Err(Error::Invalid("batch_size is 0, expected at least 1".into()));
        }
        check_indices("order", self.order, sample_count)?;
        if let Some(sample_weights) = self.sample_weights {
            check_size("the length of sample_weight", sample_weights.len(), sample_count)?;
        }
        match self.targets {
            Targets::Labels(labels) => {
                check_size("the length of targets", labels.len(), sample_count)?;
                check_indices("targets", labels, output_size)
            }
            Targets::Values(values) => {
                check_size("the number of rows of targets", values.row_count(), sample_count)?;
                check_size("the number of columns of targets", values.column_count(), output_size)
            }
        }
    }

    /// Returns the divisor of the gradient for the batch at `positions`.
    pub(super) fn compute_batch_weight(&self, positions: Range<usize>) -> f64 {
        match self.sample_weights {
            Some(sample_weights) if self.normalize_per_batch => {
                self.order[positions].iter().map(|&sample| sample_weights[sample as usize]).sum()
            }
            _ => positions.len() as f64,
        }
    }

    /// Prefetches the dense inputs at `position`, which may be past the end of the epoch.
    #[inline(always)]
    pub(super) fn prefetch_inputs(&self, position: usize) {
        if let Some(&sample) = self.order.get(position)
            && let InputMatrix::Dense(inputs) = self.inputs
        {
            prefetch(inputs.row(sample as usize));
        }
    }

    /// Prefetches the target and the sample weight at `position`, which may be past the end of the
    /// epoch.
    #[inline(always)]
    pub(super) fn prefetch_targets(&self, position: usize) {
        let Some(&sample) = self.order.get(position) else { return };
        let sample = sample as usize;
        match self.targets {
            Targets::Labels(labels) => prefetch(&labels[sample..=sample]),
            Targets::Values(values) => prefetch(values.row(sample)),
        }
        if let Some(sample_weights) = self.sample_weights {
            prefetch(&sample_weights[sample..=sample]);
        }
    }

    /// Writes the output deltas of the sample at `position`, multiplied by its sample weight and by
    /// `scale`. Returns a raw loss, which [`Self::finalize_losses`] completes.
    #[inline(always)]
    pub(super) fn compute_output_deltas<S: Simd>(
        &self,
        simd: S,
        position: usize,
        outputs: SampleOutputs<T>,
        scale: f64,
        padded_deltas: &mut [T],
    ) -> f64 {
        let sample = self.order[position] as usize;
        let sample_weight = self.sample_weights.map_or(1.0, |weights| weights[sample]);
        let scale = T::from_f64(sample_weight * scale);
        match self.targets {
            Targets::Labels(labels) => {
                compare_with_label(simd, outputs, labels[sample], scale, padded_deltas)
            }
            Targets::Values(values) => {
                let targets = &values.data()[sample * outputs.unit_count..];
                compare_with_values(simd, self.loss, outputs, targets, scale, padded_deltas)
            }
        }
    }

    /// Converts the raw losses of the positions from `first_position` on to weighted losses.
    ///
    /// The raw loss of a label is its predicted probability, so that the logarithms of several
    /// samples can be computed in one vector here.
    #[inline(always)]
    pub(super) fn finalize_losses<S: Simd>(
        &self,
        simd: S,
        first_position: usize,
        losses: &mut [f64],
    ) {
        if let Targets::Labels(_) = self.targets {
            for chunk in losses.chunks_mut(f64::LANES) {
                let probabilities: Vector<f64, S> = load_partial(simd, chunk);
                let clipped = probabilities.max(splat(simd, T::EPSILON));
                store_partial(-ln::<f64, S>(simd, clipped), chunk);
            }
        }
        if let Some(sample_weights) = self.sample_weights {
            for (loss, &sample) in losses.iter_mut().zip(&self.order[first_position..]) {
                *loss *= sample_weights[sample as usize];
            }
        }
    }
}

/// Writes `scale · (outputs − one_hot(label))`, and returns the probability of `label`.
#[inline(always)]
fn compare_with_label<T: Float, S: Simd>(
    simd: S,
    outputs: SampleOutputs<T>,
    label: i64,
    scale: T,
    padded_deltas: &mut [T],
) -> f64 {
    let zero = splat(simd, T::ZERO);
    let one = splat(simd, T::ONE);
    let mut unit_indices = get_lane_indices::<T, S>(simd);
    for index in 0..outputs.unit_count.div_ceil(T::LANES) {
        let first_unit = index * T::LANES;
        let one_hot = unit_indices.simd_eq(T::from_f64(label as f64)).select(one, zero);
        let delta = (load(simd, &outputs.padded_values[first_unit..]) - one_hot) * scale;
        store(flush_tiny_to_zero::<T, S>(simd, delta), &mut padded_deltas[first_unit..]);
        unit_indices += T::from_f64(T::LANES as f64);
    }
    outputs.padded_values[label as usize].to_f64()
}

/// Writes `scale` times the deltas of `loss`, and returns the loss. `targets` may continue past
/// this sample's row.
#[inline(always)]
fn compare_with_values<T: Float, S: Simd>(
    simd: S,
    loss: Loss,
    outputs: SampleOutputs<T>,
    targets: &[T],
    scale: T,
    padded_deltas: &mut [T],
) -> f64 {
    let zero = splat(simd, T::ZERO);
    let mut lane_losses = zero;
    let mut unit_indices = get_lane_indices::<T, S>(simd);
    for index in 0..outputs.unit_count.div_ceil(T::LANES) {
        let first_unit = index * T::LANES;
        let deltas = &mut padded_deltas[first_unit..];
        let y = load(simd, &outputs.padded_values[first_unit..]);
        let t = load_partial(simd, &targets[first_unit..]);
        let mut delta = loss.compute_derivative::<T, S>(simd, y, t) * scale;
        if !loss.includes_activation_derivative() {
            delta *= outputs.activation.compute_derivative_from_output::<T, S>(simd, y);
        }
        let is_valid_lane = unit_indices.simd_lt(T::from_f64(outputs.unit_count as f64));
        store(is_valid_lane.select(flush_tiny_to_zero::<T, S>(simd, delta), zero), deltas);
        lane_losses +=
            is_valid_lane.select(loss.compute_value::<T, S>(simd, y, t, T::EPSILON), zero);
        unit_indices += T::from_f64(T::LANES as f64);
    }
    lane_losses.reduce_sum().to_f64()
}
