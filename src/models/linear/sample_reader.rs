//! Reads one dense or sparse sample at a time, and appends the bias input of 1.
//!
//! Training and prediction add the terms of a net input in the same order, for dense and sparse
//! samples. A converged perceptron therefore misclassifies no training sample, and the storage
//! format of the data does not affect the result.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::kernels::blas1::{
    ACCUMULATOR_COUNT, add_scaled, add_widened, dot, dot_by_lane, sum_accumulators,
};
use crate::models::linear::standardize::Standardizer;
use crate::simd::VECTOR_BYTES;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat, store};
use crate::storage::csr::CsrView;
use crate::storage::matrix::MatrixView;

pub(super) trait SampleReader<T: Float> {
    /// Selects the sample that the `compute_*` and `add_*` methods use.
    fn read_sample<S: Simd>(&mut self, simd: S, sample_index: usize);
    /// Returns the memory that `read_sample` accesses, so that the caller can prefetch it.
    fn get_stored_values(&self, sample_index: usize) -> &[T];
    fn compute_net_input<S: Simd>(&self, simd: S, weights: &[T]) -> T;
    fn compute_squared_norm<S: Simd>(&self, simd: S) -> T;
    /// `weights += factor · sample`
    fn add_to_weights<S: Simd>(&self, simd: S, weights: &mut [T], factor: T);
    /// `sums += factor · sample`
    fn add_to_averaging_offsets(&self, sums: &mut [f64], factor: f64);
}

/// Computes a dense sample's net input. `head` holds the sample's whole vectors, and `tail` holds
/// its remaining values, then the bias input, then zeros.
#[inline(always)]
pub(super) fn compute_dense_net_input<T: Float, S: Simd>(
    simd: S,
    head: &[T],
    tail: Vector<T, S>,
    weights: &[T],
) -> T {
    let tail_weights = load(simd, &weights[head.len()..]);
    tail.mul_add(tail_weights, dot_by_lane(simd, head, weights)).reduce_sum()
}

/// Returns the number of leading features that the dense dot product adds in its unrolled loop.
#[inline(always)]
pub(super) fn get_unrolled_count<T: Float>(feature_count: usize) -> usize {
    feature_count - feature_count % (ACCUMULATOR_COUNT * T::LANES)
}

/// Adds the first `T::LANES` vectors of `lane_sums`, which it overwrites, in the order in which
/// `reduce_sum` adds the lanes of one vector: halves down to 128 bits, and then adjacent pairs.
#[inline(always)]
pub(super) fn reduce_lane_sums<T: Float, S: Simd>(simd: S, lane_sums: &mut [T]) -> Vector<T, S> {
    let lane_sums = &mut lane_sums[..T::LANES * T::LANES];
    for level in 0..T::LANES.ilog2() {
        let sum_count = T::LANES >> (level + 1);
        for index in 0..sum_count {
            let (first, second) =
                if level < 2 { (index, index + sum_count) } else { (2 * index, 2 * index + 1) };
            let sum = load(simd, &lane_sums[first * T::LANES..])
                + load(simd, &lane_sums[second * T::LANES..]);
            store(sum, &mut lane_sums[index * T::LANES..]);
        }
    }
    load(simd, lane_sums)
}

pub(super) struct DenseReader<'a, T> {
    pub(super) samples: MatrixView<'a, T>,
    pub(super) standardizer: &'a Standardizer<T>,
    /// The standardized sample and the bias input, padded to whole vectors.
    pub(super) current: &'a mut [T],
}

impl<T: Float> SampleReader<T> for DenseReader<'_, T> {
    #[inline(always)]
    fn read_sample<S: Simd>(&mut self, simd: S, sample_index: usize) {
        self.standardizer.transform_sample(simd, self.samples.row(sample_index), self.current);
    }

    #[inline(always)]
    fn get_stored_values(&self, sample_index: usize) -> &[T] {
        self.samples.row(sample_index)
    }

    #[inline(always)]
    fn compute_net_input<S: Simd>(&self, simd: S, weights: &[T]) -> T {
        let (head, tail) = self.current.split_at((self.current.len() / T::LANES - 1) * T::LANES);
        compute_dense_net_input(simd, head, load(simd, tail), weights)
    }

    #[inline(always)]
    fn compute_squared_norm<S: Simd>(&self, simd: S) -> T {
        dot(simd, self.current, self.current)
    }

    #[inline(always)]
    fn add_to_weights<S: Simd>(&self, simd: S, weights: &mut [T], factor: T) {
        add_scaled(simd, weights, factor, self.current);
    }

    #[inline(always)]
    fn add_to_averaging_offsets(&self, sums: &mut [f64], factor: f64) {
        add_widened(sums, factor, self.current);
    }
}

/// Estimates the cycles that one unit needs for a sample with the mean number of non-zeros.
pub(super) fn estimate_sparse_cycles<T>(samples: CsrView<T>) -> usize {
    2 * samples.values.len() / samples.spans.len().max(1) + 50
}

pub(super) struct SparseReader<'a, T> {
    samples: CsrView<'a, T>,
    feature_count: usize,
    /// The entries of the current sample.
    columns: &'a [i64],
    values: &'a [T],
    /// The number of those entries that the dense dot product adds in its unrolled loop.
    unrolled_count: usize,
}

impl<'a, T: Float> SparseReader<'a, T> {
    pub(super) fn new(samples: CsrView<'a, T>, feature_count: usize) -> Self {
        Self { samples, feature_count, columns: &[], values: &[], unrolled_count: 0 }
    }

    /// Adds each term to the lane and the accumulator that the dense dot product uses for it.
    #[inline(always)]
    pub(super) fn compute_net_input_with_bias<S: Simd>(
        &self,
        simd: S,
        weights: &[T],
        bias: T,
    ) -> T {
        let mut lane_sums = [T::ZERO; ACCUMULATOR_COUNT * VECTOR_BYTES / size_of::<f32>()];
        for (column, value) in self.iter_entries(0..self.unrolled_count) {
            let lane = column % (ACCUMULATOR_COUNT * T::LANES);
            add_product(simd, &mut lane_sums[lane], value, weights[column]);
        }
        let mut accumulators = [splat(simd, T::ZERO); ACCUMULATOR_COUNT];
        for index in 0..ACCUMULATOR_COUNT {
            accumulators[index] = load(simd, &lane_sums[index * T::LANES..]);
        }
        store(sum_accumulators(accumulators), &mut lane_sums);
        for (column, value) in self.iter_entries(self.unrolled_count..self.values.len()) {
            add_product(simd, &mut lane_sums[column % T::LANES], value, weights[column]);
        }
        lane_sums[self.feature_count % T::LANES] += bias;
        load(simd, &lane_sums).reduce_sum()
    }

    /// [`Self::compute_net_input_with_bias`] for a vector of units, with one row of `weights`
    /// per feature. `lane_sums` is a workspace of `ACCUMULATOR_COUNT * T::LANES` vectors.
    #[inline(always)]
    pub(super) fn compute_net_input_vector<S: Simd>(
        &self,
        simd: S,
        weights: MatrixView<T>,
        biases: Vector<T, S>,
        lane_sums: &mut [T],
    ) -> Vector<T, S> {
        let lane_sums = &mut lane_sums[..ACCUMULATOR_COUNT * T::LANES * T::LANES];
        lane_sums.fill(T::ZERO);
        for (column, value) in self.iter_entries(0..self.unrolled_count) {
            let sums = &mut lane_sums[column % (ACCUMULATOR_COUNT * T::LANES) * T::LANES..];
            let weights = load(simd, &weights.data()[column * weights.stride()..]);
            store(weights.mul_add(value, load(simd, sums)), sums);
        }
        for lane in 0..T::LANES {
            let mut accumulators = [biases; ACCUMULATOR_COUNT];
            for index in 0..ACCUMULATOR_COUNT {
                accumulators[index] =
                    load(simd, &lane_sums[(index * T::LANES + lane) * T::LANES..]);
            }
            store(sum_accumulators(accumulators), &mut lane_sums[lane * T::LANES..]);
        }
        for (column, value) in self.iter_entries(self.unrolled_count..self.values.len()) {
            let sums = &mut lane_sums[column % T::LANES * T::LANES..];
            let weights = load(simd, &weights.data()[column * weights.stride()..]);
            store(weights.mul_add(value, load(simd, sums)), sums);
        }
        let bias_sums = &mut lane_sums[self.feature_count % T::LANES * T::LANES..];
        store(load(simd, bias_sums) + biases, bias_sums);
        reduce_lane_sums(simd, lane_sums)
    }

    #[inline(always)]
    fn iter_entries(&self, range: Range<usize>) -> impl Iterator<Item = (usize, T)> {
        let columns = self.columns[range.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[range].iter().copied())
    }
}

/// `sum += a·b`, with a fused multiply-add exactly if the SIMD level uses one.
#[inline(always)]
fn add_product<T: Float, S: Simd>(simd: S, sum: &mut T, a: T, b: T) {
    *sum = splat(simd, a).mul_add(b, *sum)[0];
}

impl<T: Float> SampleReader<T> for SparseReader<'_, T> {
    #[inline(always)]
    fn read_sample<S: Simd>(&mut self, _: S, sample_index: usize) {
        (self.columns, self.values) = self.samples.get_row_entries(sample_index);
        let unrolled_end = get_unrolled_count::<T>(self.feature_count) as i64;
        let last_unrolled = self.columns.iter().rposition(|&column| column < unrolled_end);
        self.unrolled_count = last_unrolled.map_or(0, |index| index + 1);
    }

    #[inline(always)]
    fn get_stored_values(&self, sample_index: usize) -> &[T] {
        self.samples.get_row_entries(sample_index).1
    }

    #[inline(always)]
    fn compute_net_input<S: Simd>(&self, simd: S, weights: &[T]) -> T {
        self.compute_net_input_with_bias(simd, weights, weights[self.feature_count])
    }

    #[inline(always)]
    fn compute_squared_norm<S: Simd>(&self, simd: S) -> T {
        dot(simd, self.values, self.values) + T::ONE
    }

    #[inline(always)]
    fn add_to_weights<S: Simd>(&self, simd: S, weights: &mut [T], factor: T) {
        for (column, value) in self.iter_entries(0..self.values.len()) {
            add_product(simd, &mut weights[column], value, factor);
        }
        weights[self.feature_count] += factor;
    }

    #[inline(always)]
    fn add_to_averaging_offsets(&self, sums: &mut [f64], factor: f64) {
        for (column, value) in self.iter_entries(0..self.values.len()) {
            sums[column] += factor * value.to_f64();
        }
        sums[self.feature_count] += factor;
    }
}
