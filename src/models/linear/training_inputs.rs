//! The data and settings of one training call.

use crate::error::{Result, check_size};
use crate::models::linear::sample_reader::estimate_sparse_cycles;
use crate::models::linear::standardize::Standardizer;
use crate::models::linear::update_rule::{LearningRate, UpdateRule};
use crate::simd::float::Float;
use crate::simd::prefetch::prefetch_cache_line;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::MatrixView;

pub(crate) struct TrainingInputs<'a, T> {
    pub(crate) samples: InputMatrix<'a, T>,
    /// Applies to dense samples only.
    pub(crate) standardizer: Standardizer<T>,
    pub(crate) targets: Targets<'a, T>,
    /// Multiplies each sample's learning rate and loss.
    pub(crate) sample_weight: Option<&'a [f64]>,
    pub(crate) rule: UpdateRule,
    pub(crate) learning_rate: LearningRate,
    /// If present, each epoch is shuffled by a random stream keyed by the epoch's index.
    pub(crate) shuffle_seed: Option<u64>,
}

impl<T: Float> TrainingInputs<'_, T> {
    /// Estimates the cycles of one sample's update of one unit.
    pub(super) fn estimate_update_cycles(&self) -> usize {
        match self.samples {
            InputMatrix::Dense(samples) => 2 * samples.column_count() / T::LANES + 12,
            InputMatrix::Csr(samples, _) => estimate_sparse_cycles(samples),
        }
    }

    pub(crate) fn estimate_epoch_cycles(&self, unit_count: usize) -> usize {
        // Reading a sample costs about as much as updating one more unit.
        self.samples.row_count() * (unit_count + 1) * self.estimate_update_cycles()
    }

    pub(super) fn check_shapes(&self, unit_count: usize) -> Result {
        let sample_count = self.samples.row_count();
        if let Some(sample_weight) = self.sample_weight {
            check_size("the length of sample_weight", sample_weight.len(), sample_count)?;
        }
        match self.targets {
            Targets::Classes { class_indices, .. } => {
                check_size("the length of targets", class_indices.len(), sample_count)
            }
            Targets::Values(values) => {
                check_size("the row count of targets", values.row_count(), sample_count)?;
                check_size("the column count of targets", values.column_count(), unit_count)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Targets<'a, T> {
    /// The target of unit j is +1 for class `first_class + j`, and `negative_target` otherwise.
    Classes { class_indices: &'a [i64], first_class: i64, negative_target: f64 },
    /// One row per sample and one column per unit.
    Values(MatrixView<'a, T>),
}

impl<T: Float> Targets<'_, T> {
    #[inline(always)]
    pub(super) fn get_target(self, sample_index: usize, unit: usize) -> f64 {
        match self {
            Self::Classes { class_indices, first_class, negative_target } => {
                let is_positive = class_indices[sample_index] == first_class + unit as i64;
                // Indexing avoids a branch that shuffled classes would make unpredictable.
                [negative_target, 1.0][usize::from(is_positive)]
            }
            Self::Values(values) => values.row(sample_index)[unit].to_f64(),
        }
    }

    #[inline(always)]
    pub(super) fn prefetch_targets(self, sample_index: usize) {
        match self {
            Self::Classes { class_indices, .. } => {
                prefetch_cache_line(&raw const class_indices[sample_index]);
            }
            Self::Values(values) => prefetch_cache_line(values.row(sample_index).as_ptr()),
        }
    }
}
