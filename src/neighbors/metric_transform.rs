//! Maps queries and units into the space in which their distances are computed.

use fearless_simd::prelude::*;

use super::entry::Entry;
use super::metric::Metric;
use super::statistics::{compute_sparse_squared_norm, try_normalize};
use crate::error::{Error, Result};
use crate::kernels::reduce::compute_max_abs;
use crate::simd::float::Float;

/// The transform `(x − mean) / scale`, with one entry per feature.
pub(crate) struct Standardization<T> {
    pub(crate) mean: Vec<T>,
    pub(crate) scale: Vec<T>,
}

/// An optional standardization, followed for the cosine metric by normalization.
pub(crate) struct MetricTransform<T> {
    pub(crate) metric: Metric,
    pub(crate) standardization: Option<Standardization<T>>,
}

impl<T: Float> MetricTransform<T> {
    pub(super) fn is_identity(&self) -> bool {
        self.standardization.is_none() && self.metric != Metric::Cosine
    }

    /// Writes the transformed `row` to `output`, and returns whether a Euclidean index can use it.
    /// Euclidean distances between such rows have the same order as distances in the metric.
    #[inline(always)]
    pub(super) fn apply<S: Simd>(&self, simd: S, row: &[T], output: &mut [T]) -> Result<bool> {
        if let Some(Standardization { mean, scale }) = &self.standardization {
            let features = output.iter_mut().zip(row).zip(mean.iter().zip(scale));
            for ((standardized, &value), (&mean, &scale)) in features {
                *standardized = (value - mean) / scale;
            }
        } else {
            output.copy_from_slice(row);
        }
        let max_abs = compute_max_abs(simd, output).to_f64();
        check_magnitude::<T>(max_abs, row.len())?;
        Ok(match self.metric {
            Metric::Euclidean => !max_abs.is_nan(),
            Metric::Manhattan => false,
            Metric::Cosine => try_normalize(output),
        })
    }

    /// [`MetricTransform::apply`] in place, for the `entries` of a sparse row. Returns false for a
    /// zero vector under the cosine metric, which must not be combined with standardization.
    #[inline(always)]
    pub(super) fn apply_to_entries(
        &self,
        entries: &mut [Entry<T>],
        feature_count: usize,
    ) -> Result<bool> {
        if let Some(Standardization { mean, scale }) = &self.standardization {
            for Entry { feature, value } in &mut *entries {
                *value = (*value - mean[*feature]) / scale[*feature];
                check_magnitude::<T>(value.to_f64().abs(), feature_count)?;
            }
        }
        if self.metric != Metric::Cosine {
            return Ok(true);
        }
        let norm = compute_sparse_squared_norm(entries, feature_count).sqrt();
        for entry in entries {
            entry.value = T::from_f64(entry.value.to_f64() / norm);
        }
        Ok(norm > 0.0)
    }
}

/// Fails if the squared distances between standardized values up to `max_abs` could overflow.
#[inline(always)]
fn check_magnitude<T: Float>(max_abs: f64, feature_count: usize) -> Result {
    // The largest finite value is about 4 / MIN_POSITIVE.
    if max_abs * max_abs * feature_count as f64 * T::MIN_POSITIVE > 0.125 {
        return Err(Error::Invalid(format!(
            "a value is {max_abs:.3e} standard deviations from the mean, \
             so squared distances would overflow {}",
            if size_of::<T>() == 4 { "float32" } else { "float64" }
        )));
    }
    Ok(())
}
