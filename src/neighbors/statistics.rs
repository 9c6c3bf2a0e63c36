//! Norms and means, accumulated in `f64`.

use super::entry::Entry;
use crate::error::Result;
use crate::kernels::blas1::add_widened;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::matrix::MatrixView;

/// Returns the squared Euclidean norm of `values`.
#[inline(always)]
pub(super) fn compute_squared_norm<T: Float>(values: &[T]) -> f64 {
    let (chunks, remainder) = values.as_chunks::<8>();
    let mut lane_sums = [0.0; 8];
    for chunk in chunks {
        for lane in 0..8 {
            lane_sums[lane] += chunk[lane].to_f64().powi(2);
        }
    }
    let remainder_sum: f64 = remainder.iter().map(|value| value.to_f64().powi(2)).sum();
    sum_lanes(lane_sums) + remainder_sum
}

/// Returns exactly [`compute_squared_norm`] of the vector of `length` elements with these `entries`.
#[inline(always)]
pub(super) fn compute_sparse_squared_norm<T: Float>(entries: &[Entry<T>], length: usize) -> f64 {
    let mut lane_sums = [0.0; 8];
    let mut remainder_sum = 0.0;
    for &Entry { feature, value } in entries {
        let sum = if feature < length - length % 8 {
            &mut lane_sums[feature % 8]
        } else {
            &mut remainder_sum
        };
        *sum += value.to_f64().powi(2);
    }
    sum_lanes(lane_sums) + remainder_sum
}

#[inline(always)]
fn sum_lanes(lane_sums: [f64; 8]) -> f64 {
    let pair_sums = [0, 1, 2, 3].map(|lane| lane_sums[lane] + lane_sums[lane + 4]);
    (pair_sums[0] + pair_sums[2]) + (pair_sums[1] + pair_sums[3])
}

/// Scales `values` to norm 1 and returns true. If they are all zero or contain NaN, leaves them
/// unchanged and returns false.
#[inline(always)]
pub(super) fn try_normalize<T: Float>(values: &mut [T]) -> bool {
    let norm = compute_squared_norm(values).sqrt();
    if norm > 0.0 {
        for value in values {
            *value = T::from_f64(value.to_f64() / norm);
        }
    }
    norm > 0.0
}

/// Returns the mean of the rows of `points`.
pub(super) fn compute_mean<T: Float>(
    executor: &mut Executor,
    points: MatrixView<T>,
) -> Result<Vec<T>> {
    let mut sums = allocate_zeros(1, points.column_count())?;
    let plan = RowPlan::new(sums.len(), points.row_count() / 2).align_chunks(T::LANES);
    executor.map_rows(plan, &mut sums[..], |sums, chunk| {
        add_column_means(points, chunk.rows.start, sums);
        Ok(())
    })?;
    try_collect_vec(sums.into_iter().map(T::from_f64))
}

/// Adds the means of the columns of `points` from `first_column` to `sums`.
pub(super) fn add_column_means<T: Float>(
    points: MatrixView<T>,
    first_column: usize,
    sums: &mut [f64],
) {
    for point in points.iter_rows() {
        add_widened(sums, 1.0 / points.row_count() as f64, &point[first_column..]);
    }
}
