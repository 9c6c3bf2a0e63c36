//! Net inputs of column-major samples, such as the values of a data frame, with one sample per lane.
//!
//! The terms are added in the order of [`sample_reader`](super::sample_reader).

use std::cmp::Ordering;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::predict::LayerWeights;
use super::sample_reader::{get_unrolled_count, reduce_lane_sums};
use crate::dispatch;
use crate::error::Result;
use crate::kernels::blas1::{ACCUMULATOR_COUNT, sum_accumulators};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, load_partial, splat, store};
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::{Matrix, MatrixView};

/// The maximum vectors of samples in a block. The hardware prefetcher needs long runs of a feature.
const MAX_VECTORS_PER_BLOCK: usize = 64;
/// The maximum row count of [`Workspace::lane_sums`], which should stay in the L2 cache.
const MAX_SUMS_PER_BLOCK: usize = 256;

/// One thread's buffers. A lane is here a lane of the dense dot product, whose terms are summed
/// separately from those of the other lanes.
struct Workspace<T> {
    /// One row for each feature of the current lane, with the current vector of samples.
    inputs: Matrix<T>,
    /// One row for each vector of samples and each unit, with one vector per lane.
    lane_sums: Matrix<T>,
}

/// `features` has one row per feature. The result has one row per sample.
pub(crate) fn compute_column_major_net_inputs<T: Float>(
    executor: &mut Executor,
    weights: LayerWeights<T>,
    features: MatrixView<T>,
) -> Result<Vec<T>> {
    weights.check_shapes(features.row_count())?;
    let sample_count = features.column_count();
    let unit_count = weights.unit_count();
    let vectors_per_block = (MAX_SUMS_PER_BLOCK / unit_count)
        .clamp(1, MAX_VECTORS_PER_BLOCK)
        .min(sample_count.div_ceil(T::LANES));
    let block_size = vectors_per_block * T::LANES;
    let plan = RowPlan::new(sample_count, weights.estimate_dense_cycles()).align_chunks(block_size);
    let mut net_inputs = allocate_zeros(sample_count, unit_count)?;
    let lane_weights = group_weights_by_lane(weights)?;
    let create_workspace = || {
        Ok(Workspace {
            inputs: Matrix::zeros(lane_weights.column_count(), T::LANES)?,
            lane_sums: Matrix::zeros(vectors_per_block * unit_count, T::LANES * T::LANES)?,
        })
    };
    executor.map_rows_init(plan, &mut net_inputs[..], create_workspace, |workspace, output, chunk| {
        let output_blocks = output.chunks_mut(block_size * unit_count);
        for (output, first_sample) in output_blocks.zip(chunk.rows.step_by(block_size)) {
            let features = features.columns_from(first_sample);
            dispatch!(simd => write_block(simd, lane_weights.view(), features, workspace, output));
        }
        Ok(())
    })?;
    Ok(net_inputs)
}

/// Row `lane * unit_count + unit` of the result has the weights of the features `lane`,
/// `lane + T::LANES`, and so on. The bias is the weight of the feature after the last.
fn group_weights_by_lane<T: Float>(weights: LayerWeights<T>) -> Result<Matrix<T>> {
    let unit_count = weights.unit_count();
    let term_count = weights.coefficients.column_count() / T::LANES + 1;
    let mut lane_weights = Matrix::zeros(T::LANES * unit_count, term_count)?;
    for (unit, bias) in weights.biases.iter().enumerate() {
        for (feature, &weight) in weights.coefficients.row(unit).iter().chain([bias]).enumerate() {
            lane_weights.row_mut(feature % T::LANES * unit_count + unit)[feature / T::LANES] =
                weight;
        }
    }
    Ok(lane_weights)
}

/// Fills `output` from the first columns of `features`.
#[simd]
fn write_block<T: Float, S: Simd>(
    simd: S,
    lane_weights: MatrixView<T>,
    features: MatrixView<T>,
    workspace: &mut Workspace<T>,
    output: &mut [T],
) {
    let Workspace { inputs, lane_sums } = workspace;
    let inputs = inputs.padded_mut();
    let feature_count = features.row_count();
    let unrolled_count = get_unrolled_count::<T>(feature_count) / T::LANES;
    let unit_count = lane_weights.row_count() / T::LANES;
    let vector_count = (output.len() / unit_count).div_ceil(T::LANES);
    for lane in 0..T::LANES {
        for vector in 0..vector_count {
            let mut feature = lane;
            for input in inputs.chunks_exact_mut(T::LANES) {
                // Lanes past the last sample are never stored.
                let values = match feature.cmp(&feature_count) {
                    Ordering::Less => {
                        let offset = feature * features.stride() + vector * T::LANES;
                        load_partial(simd, &features.data()[offset..])
                    }
                    Ordering::Equal => splat(simd, T::ONE),
                    Ordering::Greater => splat(simd, T::ZERO),
                };
                store(values, input);
                feature += T::LANES;
            }
            for unit in 0..unit_count {
                let weights = lane_weights.row(lane * unit_count + unit);
                let sum = sum_terms(simd, inputs, weights, unrolled_count);
                store(sum, &mut lane_sums.row_mut(vector * unit_count + unit)[lane * T::LANES..]);
            }
        }
    }
    for (vector, output) in output.chunks_mut(T::LANES * unit_count).enumerate() {
        for unit in 0..unit_count {
            let sums = reduce_lane_sums(simd, lane_sums.row_mut(vector * unit_count + unit));
            let output_column = output[unit..].iter_mut().step_by(unit_count);
            for (net_input, &sum) in output_column.zip(sums.as_slice()) {
                *net_input = sum;
            }
        }
    }
}

/// Sums the vectors of `inputs` times their `weights`. The first `unrolled_count` terms alternate
/// between the accumulators.
#[inline(always)]
fn sum_terms<T: Float, S: Simd>(
    simd: S,
    mut inputs: &[T],
    weights: &[T],
    unrolled_count: usize,
) -> Vector<T, S> {
    let (unrolled_weights, remaining_weights) = weights.split_at(unrolled_count);
    let mut accumulators = [splat(simd, T::ZERO); ACCUMULATOR_COUNT];
    for weights in unrolled_weights.as_chunks::<ACCUMULATOR_COUNT>().0 {
        let (group, remaining_inputs) = inputs.split_at(ACCUMULATOR_COUNT * T::LANES);
        for index in 0..ACCUMULATOR_COUNT {
            let input = load(simd, &group[index * T::LANES..]);
            accumulators[index] = input.mul_add(weights[index], accumulators[index]);
        }
        inputs = remaining_inputs;
    }
    let mut sum = sum_accumulators(accumulators);
    for &weight in remaining_weights {
        sum = load(simd, inputs).mul_add(weight, sum);
        inputs = &inputs[T::LANES..];
    }
    sum
}
