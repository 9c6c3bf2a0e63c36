//! The units to be searched, after the metric transform.

use std::sync::OnceLock;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::metric::Metric;
use super::metric_transform::MetricTransform;
use super::statistics::add_column_means;
use crate::error::{Result, check_size};
use crate::simd::float::Float;
use crate::storage::allocation::{allocate_zeros, get_or_try_init, try_collect_vec};
use crate::storage::matrix::MatrixView;

pub(crate) struct Prototypes<T> {
    pub(super) transform: MetricTransform<T>,
    pub(super) feature_count: usize,
    /// Whether Euclidean distances to all units have the same order as distances in the metric.
    pub(super) supports_euclidean_index: bool,
    values: Vec<T>,
    mean: OnceLock<Vec<T>>,
}

impl<T: Float> Prototypes<T> {
    #[simd]
    pub(super) fn new<S: Simd>(
        simd: S,
        units: MatrixView<T>,
        transform: MetricTransform<T>,
    ) -> Result<Self> {
        let feature_count = units.column_count();
        if let Some(standardization) = &transform.standardization {
            check_size("the length of mean", standardization.mean.len(), feature_count)?;
            check_size("the length of scale", standardization.scale.len(), feature_count)?;
        }
        let mut values = allocate_zeros(units.row_count(), feature_count)?;
        values.copy_from_slice(units.data());
        let mut supports_euclidean_index = transform.metric != Metric::Manhattan;
        if !transform.is_identity() {
            for (unit, output) in units.iter_rows().zip(values.chunks_exact_mut(feature_count)) {
                supports_euclidean_index &= transform.apply(simd, unit, output)?;
            }
        }
        let mean = OnceLock::new();
        Ok(Self { transform, feature_count, supports_euclidean_index, values, mean })
    }

    /// Returns the transformed units, one per row.
    pub(super) fn view(&self) -> MatrixView<'_, T> {
        MatrixView::new(&self.values, self.values.len() / self.feature_count, self.feature_count)
    }

    /// Returns the estimated cycles to compare one query with every unit by direct subtraction.
    pub(super) fn estimate_exhaustive_cycles(&self) -> usize {
        self.view().row_count() * (self.feature_count + 4) / T::LANES + 100
    }

    /// Writes the transformed `query` to `output`. If all of its features are missing, writes the
    /// mean of the units instead.
    #[inline(always)]
    pub(super) fn transform_query<S: Simd>(
        &self,
        simd: S,
        query: &[T],
        output: &mut [T],
    ) -> Result {
        self.transform.apply(simd, query, output)?;
        if output.iter().all(|value| value.to_f64().is_nan()) {
            let mean = get_or_try_init(&self.mean, || {
                let mut mean = allocate_zeros(1, self.feature_count)?;
                add_column_means(self.view(), 0, &mut mean);
                try_collect_vec(mean.into_iter().map(T::from_f64))
            })?;
            output.copy_from_slice(mean);
        }
        Ok(())
    }
}
