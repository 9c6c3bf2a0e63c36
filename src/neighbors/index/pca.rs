//! Approximate principal axes, by subspace iteration on a sample of the points.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::Result;
use crate::kernels::blas1::{add_scaled, dot};
use crate::kernels::gemm::{Accumulate, LhsBlock, MR, StridedLhs, matmul};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::{Matrix, MatrixView};

// Inexact axes only loosen the lower bounds, so a small sample and few iterations are sufficient.
const MAX_SAMPLE_SIZE: usize = 192;
const ITERATION_COUNT: usize = 2;

/// Returns a matrix with one row per feature and `width` columns. Each of the first `axis_count`
/// columns is a principal axis or zero, the axes are orthonormal, and the other columns are zero.
pub(super) fn compute_principal_axes<T: Float>(
    executor: &mut Executor,
    points: MatrixView<T>,
    mean: &[T],
    axis_count: usize,
    width: usize,
) -> Result<Matrix<T>> {
    let feature_count = points.column_count();
    let sample_size = points.row_count().min(MAX_SAMPLE_SIZE);
    let mut sample = Matrix::zeros(sample_size, feature_count)?;
    for row in 0..sample_size {
        let point = points.row(row * points.row_count() / sample_size);
        for ((centered, &value), &mean) in sample.row_mut(row).iter_mut().zip(point).zip(mean) {
            *centered = value - mean;
        }
    }
    // These scores initialize each axis to one of the sampled points.
    let mut scores = Matrix::zeros(sample_size, width)?;
    for axis in 0..axis_count {
        scores.row_mut(axis * sample_size / axis_count)[axis] = T::ONE;
    }
    let mut axes = Matrix::zeros(feature_count, width)?;
    for iteration in 0..=ITERATION_COUNT {
        if iteration > 0 {
            let lhs = StridedLhs::row_major(sample.view());
            multiply_in_parallel(executor, &mut scores, lhs, axes.view())?;
        }
        let lhs = StridedLhs::transposed(sample.view());
        multiply_in_parallel(executor, &mut axes, lhs, scores.view())?;
        dispatch!(simd => orthonormalize_columns(simd, &mut axes, axis_count))?;
        executor
            .monitor
            .create_poller()
            .record_cycles(feature_count * axis_count * axis_count / 4)?;
    }
    Ok(axes)
}

/// Replaces all of `output` with `lhs · rhs`.
fn multiply_in_parallel<T: Float>(
    executor: &mut Executor,
    output: &mut Matrix<T>,
    lhs: StridedLhs<T>,
    rhs: MatrixView<T>,
) -> Result {
    let plan = RowPlan::new(output.row_count(), rhs.data().len() / T::LANES).align_chunks(MR);
    executor.map_rows(plan, output.as_row_block_mut(), |mut block, chunk| {
        let lhs = LhsBlock::new(lhs, chunk.rows, 0..rhs.row_count());
        dispatch!(simd => matmul(simd, (&mut block).into(), Accumulate::Replace, lhs, rhs.into()));
        Ok(())
    })
}

/// Applies modified Gram-Schmidt in `f64` to the first `column_count` columns of `matrix`. A column
/// that depends linearly on the earlier ones becomes zero.
#[simd]
fn orthonormalize_columns<T: Float, S: Simd>(
    simd: S,
    matrix: &mut Matrix<T>,
    column_count: usize,
) -> Result {
    let feature_count = matrix.row_count();
    let mut axes = allocate_zeros::<f64>(column_count, feature_count)?;
    for column in 0..column_count {
        let (earlier_axes, remaining_axes) = axes.split_at_mut(column * feature_count);
        let axis = &mut remaining_axes[..feature_count];
        for (feature, value) in axis.iter_mut().enumerate() {
            *value = matrix.row(feature)[column].to_f64();
        }
        // The second pass removes the rounding error of the first. If that halves the norm, the
        // result of the first pass was only rounding error.
        for min_norm in [0.0, 0.5] {
            for earlier_axis in earlier_axes.chunks_exact(feature_count) {
                add_scaled(simd, axis, -dot(simd, axis, earlier_axis), earlier_axis);
            }
            let norm = dot(simd, axis, axis).sqrt();
            if norm > min_norm && norm.is_finite() {
                let scale = norm.recip();
                for value in axis.iter_mut() {
                    *value *= scale;
                }
            } else {
                axis.fill(0.0);
            }
        }
        for (feature, &value) in axis.iter().enumerate() {
            matrix.row_mut(feature)[column] = T::from_f64(value);
        }
    }
    Ok(())
}
