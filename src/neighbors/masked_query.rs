//! Reduced distances from one query to blocks of units by direct subtraction, in any metric and
//! with missing features excluded.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::codebook::{GROUP_SIZE, load_feature};
use super::metric::Metric;
use super::statistics::try_normalize;
use crate::error::Result;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{splat, store};
use crate::storage::allocation::allocate_zeros;

/// A query without its missing features.
pub(crate) struct MaskedQuery<T> {
    metric: Metric,
    /// One entry per feature, of which the first `present_count` are valid.
    feature_indices: Vec<usize>,
    values: Vec<T>,
    present_count: usize,
    /// Whether any value is nonzero. Only the cosine metric sets this.
    is_nonzero: bool,
}

impl<T: Float> MaskedQuery<T> {
    pub(crate) fn new(metric: Metric, feature_count: usize) -> Result<Self> {
        Ok(Self {
            metric,
            feature_indices: allocate_zeros(1, feature_count)?,
            values: allocate_zeros(1, feature_count)?,
            present_count: 0,
            is_nonzero: false,
        })
    }

    /// Replaces the query with the values of `query` that are not NaN.
    pub(crate) fn set_values(&mut self, query: &[T]) {
        self.present_count = 0;
        for (feature, &value) in query.iter().enumerate() {
            self.feature_indices[self.present_count] = feature;
            self.values[self.present_count] = value;
            self.present_count += usize::from(!value.to_f64().is_nan());
        }
        if self.metric == Metric::Cosine {
            self.is_nonzero = try_normalize(&mut self.values[..self.present_count]);
        }
    }

    /// Returns the index and the value of each feature that is present.
    #[inline(always)]
    pub(super) fn iter_features(&self) -> impl Iterator<Item = (&usize, &T)> {
        self.feature_indices.iter().zip(&self.values[..self.present_count])
    }

    /// Converts reduced distances to distances. A sum over the present features is scaled up to
    /// the full feature count.
    #[inline(always)]
    pub(super) fn convert_to_distances<S: Simd>(&self, reduced: Vector<T, S>) -> Vector<T, S> {
        let scale = T::from_f64(self.values.len() as f64 / self.present_count as f64);
        match self.metric {
            Metric::Euclidean => (reduced * scale).sqrt(),
            Metric::Manhattan => reduced * scale,
            Metric::Cosine => reduced,
        }
    }

    /// Writes one vector of reduced distances to `output` for each of the codebook `blocks`, which
    /// are `stride` values apart.
    #[simd]
    pub(crate) fn compute_reduced_distances<S: Simd>(
        &self,
        simd: S,
        blocks: &[T],
        stride: usize,
        output: &mut [T],
    ) {
        let output_groups = output.chunks_mut(GROUP_SIZE * T::LANES);
        for (blocks, output) in blocks.chunks(GROUP_SIZE * stride).zip(output_groups) {
            // An incomplete group repeats its last block.
            let get_offset = |index: usize| (index * stride).min(blocks.len() - stride);
            let group = std::array::from_fn(|index| &blocks[get_offset(index)..][..stride]);
            let distances = self.compute_group_distances(simd, group);
            for (vector, output) in distances.into_iter().zip(output.chunks_exact_mut(T::LANES)) {
                store(vector, output);
            }
        }
    }

    /// Returns the reduced distances to the units of each block in `group`.
    #[inline(always)]
    pub(super) fn compute_group_distances<S: Simd>(
        &self,
        simd: S,
        group: [&[T]; GROUP_SIZE],
    ) -> [Vector<T, S>; GROUP_SIZE] {
        match self.metric {
            Metric::Euclidean => self.fold_features(
                simd,
                group,
                #[inline(always)]
                |_, x, w, sum| (x - w).mul_add(x - w, sum),
            ),
            Metric::Manhattan => self.fold_features(
                simd,
                group,
                #[inline(always)]
                |_, x, w, sum| (x - w).abs() + sum,
            ),
            Metric::Cosine if self.is_nonzero => self.compute_cosine_distances(simd, group),
            Metric::Cosine => [splat(simd, T::ONE); GROUP_SIZE],
        }
    }

    /// Computes `½·‖w/‖w‖ − x‖²`, which unlike `1 − w·x/‖w‖` does not cancel at small angles.
    #[inline(always)]
    fn compute_cosine_distances<S: Simd>(
        &self,
        simd: S,
        group: [&[T]; GROUP_SIZE],
    ) -> [Vector<T, S>; GROUP_SIZE] {
        let one = splat(simd, T::ONE);
        let min_positive = splat(simd, T::from_f64(T::MIN_POSITIVE));
        let squared_norms = self.fold_features(
            simd,
            group,
            #[inline(always)]
            |_, _, w, sum| w.mul_add(w, sum),
        );
        let mut inverse_norms = squared_norms;
        for value in &mut inverse_norms {
            *value = one / value.max(min_positive).sqrt();
        }
        let mut distances = self.fold_features(
            simd,
            group,
            #[inline(always)]
            |block, x, w, sum| {
                let difference = w.mul_sub(inverse_norms[block], x);
                difference.mul_add(difference, sum)
            },
        );
        for block in 0..GROUP_SIZE {
            let is_zero_unit = squared_norms[block].simd_lt(min_positive);
            distances[block] = is_zero_unit.select(one, distances[block] * T::from_f64(0.5));
        }
        distances
    }

    /// Folds over the present features, with one sum per block. `accumulate` takes the block's
    /// index in `group`, the query's value, the units' values and the sum.
    #[inline(always)]
    fn fold_features<S: Simd>(
        &self,
        simd: S,
        group: [&[T]; GROUP_SIZE],
        accumulate: impl Fn(usize, Vector<T, S>, Vector<T, S>, Vector<T, S>) -> Vector<T, S>,
    ) -> [Vector<T, S>; GROUP_SIZE] {
        let mut sums = [splat(simd, T::ZERO); GROUP_SIZE];
        let feature_count = self.feature_indices.len();
        let Some(last_feature) = feature_count.checked_sub(1) else { return sums };
        for (&feature, &value) in self.iter_features() {
            // The clamp changes no index, but lets the compiler remove the bounds check.
            let feature = feature.min(last_feature);
            for block in 0..GROUP_SIZE {
                let weights = load_feature(simd, group[block], feature, feature_count);
                sums[block] = accumulate(block, splat(simd, value), weights, sums[block]);
            }
        }
        sums
    }
}
