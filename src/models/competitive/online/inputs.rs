//! The samples and the schedule of one online epoch.

use std::ops::Range;

use crate::error::{Error, Result, check_indices, check_size};
use crate::models::competitive::som::lattice::Lattice;
use crate::models::competitive::som::neighborhood::NeighborhoodKind;
use crate::neighbors::Metric;
use crate::simd::float::Float;
use crate::storage::matrix::MatrixView;

/// Consecutive features whose learning rate is multiplied by `rate_factor`.
#[derive(Clone, PartialEq)]
pub(crate) struct FeatureGroup<T> {
    pub(crate) features: Range<usize>,
    pub(crate) rate_factor: T,
}

pub(crate) struct EpochInputs<'a, T> {
    pub(crate) samples: MatrixView<'a, T>,
    /// The row of `samples` for each step.
    pub(crate) order: &'a [i64],
    /// The neighborhood width for each step.
    pub(crate) sigmas: &'a [f64],
    /// The learning rate for each step.
    pub(crate) learning_rates: &'a [f64],
    pub(crate) feature_groups: &'a [FeatureGroup<T>],
    pub(crate) lattice: Lattice,
    pub(crate) neighborhood: NeighborhoodKind,
    pub(crate) metric: Metric,
}

impl<T: Float> EpochInputs<'_, T> {
    pub(super) fn check_shapes(&self, units: MatrixView<T>) -> Result {
        let feature_count = units.column_count();
        check_size("the number of rows in units", units.row_count(), self.lattice.unit_count())?;
        check_size("the number of columns in samples", self.samples.column_count(), feature_count)?;
        check_size("the length of sigmas", self.sigmas.len(), self.order.len())?;
        check_size("the length of learning_rates", self.learning_rates.len(), self.order.len())?;
        check_indices("order", self.order, self.samples.row_count())?;
        for (index, FeatureGroup { features, .. }) in self.feature_groups.iter().enumerate() {
            if features.start > features.end || features.end > feature_count {
                return Err(Error::Invalid(format!(
                    "feature_groups[{index}] covers {features:?}, \
                     expected a range within 0..{feature_count}"
                )));
            }
        }
        Ok(())
    }

    /// Returns whether every feature is updated at the unscaled learning rate.
    pub(super) fn has_uniform_rate(&self) -> bool {
        let features = 0..self.samples.column_count();
        self.feature_groups == [FeatureGroup { features, rate_factor: T::ONE }]
    }

    /// Returns the samples of `STEPS` steps from `first_step`. Steps past the end of the epoch
    /// repeat the last sample.
    #[inline(always)]
    pub(super) fn get_step_samples<const STEPS: usize>(&self, first_step: usize) -> [&[T]; STEPS] {
        std::array::from_fn(|offset| {
            let step = (first_step + offset).min(self.order.len() - 1);
            self.samples.row(self.order[step] as usize)
        })
    }

    /// Replaces `output` with the feature groups, split to omit the missing features of `sample`.
    pub(super) fn split_groups_at_missing(&self, sample: &[T], output: &mut Vec<FeatureGroup<T>>) {
        output.clear();
        for FeatureGroup { features, rate_factor } in self.feature_groups {
            let mut start = features.start;
            for present_values in sample[features.clone()].split(|value| value.to_f64().is_nan()) {
                let end = start + present_values.len();
                if start < end {
                    output.push(FeatureGroup { features: start..end, rate_factor: *rate_factor });
                }
                start = end + 1;
            }
        }
    }
}
