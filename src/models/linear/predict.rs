//! Computes the net input of every unit for many samples. Results have one row per sample.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::{Result, check_size};
use crate::kernels::blas1::ACCUMULATOR_COUNT;
use crate::kernels::transpose::transpose;
use crate::models::linear::sample_reader::{
    SampleReader, SparseReader, compute_dense_net_input, estimate_sparse_cycles,
};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::simd::load_store::{get_lane_indices, load_partial, splat, store_partial};
use crate::storage::allocation::allocate_zeros;
use crate::storage::csr::CsrView;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};
use crate::{dispatch, tuning};

#[derive(Clone, Copy)]
pub(crate) struct LayerWeights<'a, T> {
    /// One row per unit.
    pub(crate) coefficients: MatrixView<'a, T>,
    pub(crate) biases: &'a [T],
}

impl<T: Float> LayerWeights<'_, T> {
    #[inline(always)]
    pub(crate) fn unit_count(self) -> usize {
        self.coefficients.row_count()
    }

    pub(super) fn check_shapes(self, feature_count: usize) -> Result {
        check_size("the length of intercept", self.biases.len(), self.unit_count())?;
        check_size("the column count of coef", self.coefficients.column_count(), feature_count)
    }

    /// Estimates the cycles of all net inputs of one dense sample.
    pub(super) fn estimate_dense_cycles(self) -> usize {
        (self.unit_count() + 2) * (2 * self.coefficients.column_count() / T::LANES + 4)
    }

    /// Returns one row per unit, with the bias last.
    fn to_joined_matrix(self) -> Result<Matrix<T>> {
        let feature_count = self.coefficients.column_count();
        let mut weights = Matrix::zeros(self.unit_count(), feature_count + 1)?;
        for (unit, &bias) in self.biases.iter().enumerate() {
            weights.row_mut(unit)[..feature_count].copy_from_slice(self.coefficients.row(unit));
            weights.row_mut(unit)[feature_count] = bias;
        }
        Ok(weights)
    }
}

pub(crate) fn compute_net_inputs<T: Float>(
    executor: &mut Executor,
    weights: LayerWeights<T>,
    samples: InputMatrix<T>,
) -> Result<Vec<T>> {
    weights.check_shapes(samples.column_count())?;
    let mut net_inputs = allocate_zeros(samples.row_count(), weights.unit_count())?;
    match samples {
        InputMatrix::Dense(samples) => {
            let plan = RowPlan::new(samples.row_count(), weights.estimate_dense_cycles());
            let weights = weights.to_joined_matrix()?;
            executor.map_rows(plan, (samples, &mut net_inputs[..]), |(samples, output), _| {
                dispatch!(simd => write_dense_net_inputs(simd, weights.view(), samples, output));
                Ok(())
            })?;
        }
        InputMatrix::Csr(samples, feature_count)
            if weights.unit_count() >= tuning::LINEAR_MIN_UNITS_TO_TRANSPOSE.get()
                && samples.values.len()
                    > feature_count / tuning::LINEAR_MAX_FEATURES_PER_NONZERO.get().max(1) =>
        {
            compute_with_transposed_weights(executor, weights, samples, &mut net_inputs)?;
        }
        InputMatrix::Csr(samples, feature_count) => {
            // A chunk is sized for one unit, because the units process it one after another.
            let unit_cycles = estimate_sparse_cycles(samples);
            let plan = RowPlan::new(samples.spans.len(), weights.unit_count() * unit_cycles)
                .with_rows_per_chunk(Executor::get_rows_per_chunk(unit_cycles));
            executor.map_rows(plan, (samples, &mut net_inputs[..]), |(samples, output), _| {
                let reader = SparseReader::new(samples, feature_count);
                dispatch!(simd => write_sparse_net_inputs(simd, weights, reader, output));
                Ok(())
            })?;
        }
    }
    Ok(net_inputs)
}

/// Transposes the weights of one vector of units at a time, so that each nonzero value updates all
/// of those units with one cache line.
fn compute_with_transposed_weights<T: Float>(
    executor: &mut Executor,
    weights: LayerWeights<T>,
    samples: CsrView<T>,
    net_inputs: &mut [T],
) -> Result {
    let unit_count = weights.unit_count();
    let feature_count = weights.coefficients.column_count();
    let mut transposed = Matrix::zeros(feature_count, T::LANES)?;
    for first_unit in (0..unit_count).step_by(T::LANES) {
        let units = first_unit..unit_count.min(first_unit + T::LANES);
        let coefficients = weights.coefficients.slice_rows(units.clone());
        let plan = RowPlan::new(feature_count, 2 * T::LANES).align_chunks(T::LANES);
        executor.map_rows(plan, transposed.as_row_block_mut(), |mut rows, _| {
            dispatch!(simd => transpose(simd, coefficients, &mut rows));
            Ok(())
        })?;
        let group = UnitGroup {
            weights: transposed.view(),
            biases: &weights.biases[units],
            first_unit,
            unit_count,
        };
        executor.map_rows_init(
            RowPlan::new(samples.row_count(), 4 * estimate_sparse_cycles(samples)),
            (samples, &mut *net_inputs),
            || Matrix::zeros(ACCUMULATOR_COUNT * T::LANES, T::LANES),
            |lane_sums, (samples, output), _| {
                let reader = SparseReader::new(samples, feature_count);
                let lane_sums = lane_sums.padded_mut();
                dispatch!(simd => group.write_net_inputs(simd, reader, lane_sums, output));
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// At most one vector of the `unit_count` units of a layer.
struct UnitGroup<'a, T> {
    /// One row per feature.
    weights: MatrixView<'a, T>,
    biases: &'a [T],
    first_unit: usize,
    unit_count: usize,
}

impl<T: Float> UnitGroup<'_, T> {
    /// Fills the group's columns of `output`.
    #[simd]
    fn write_net_inputs<S: Simd>(
        &self,
        simd: S,
        mut reader: SparseReader<T>,
        lane_sums: &mut [T],
        output: &mut [T],
    ) {
        let biases = load_partial(simd, self.biases);
        for (sample_index, net_inputs) in output.chunks_exact_mut(self.unit_count).enumerate() {
            reader.read_sample(simd, sample_index);
            let sums = reader.compute_net_input_vector(simd, self.weights, biases, lane_sums);
            store_partial(sums, &mut net_inputs[self.first_unit..]);
        }
    }
}

/// `weights` has one row per unit, with the bias last.
#[simd]
fn write_dense_net_inputs<T: Float, S: Simd>(
    simd: S,
    weights: MatrixView<T>,
    samples: MatrixView<T>,
    output: &mut [T],
) {
    let unit_count = weights.row_count();
    let tail_length = samples.column_count() % T::LANES;
    let is_bias_lane = get_lane_indices::<T, S>(simd).simd_eq(T::from_f64(tail_length as f64));
    for (sample, net_inputs) in samples.iter_rows().zip(output.chunks_exact_mut(unit_count)) {
        let (head, tail) = sample.split_at(samples.column_count() - tail_length);
        let tail = is_bias_lane.select(splat(simd, T::ONE), load_partial(simd, tail));
        for unit in 0..unit_count {
            net_inputs[unit] = compute_dense_net_input(simd, head, tail, weights.padded_row(unit));
        }
    }
}

/// The outer loop is over units, so that one unit's weights stay in the cache.
#[simd]
fn write_sparse_net_inputs<T: Float, S: Simd>(
    simd: S,
    weights: LayerWeights<T>,
    mut reader: SparseReader<T>,
    output: &mut [T],
) {
    for (unit, &bias) in weights.biases.iter().enumerate() {
        let coefficients = weights.coefficients.row(unit);
        let output_column = output[unit..].iter_mut().step_by(weights.unit_count());
        for (sample_index, net_input) in output_column.enumerate() {
            reader.read_sample(simd, sample_index);
            *net_input = reader.compute_net_input_with_bias(simd, coefficients, bias);
        }
    }
}
