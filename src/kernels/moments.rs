//! The mean and standard deviation of each column of a matrix.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::Result;
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;

// These two sizes fix the order of summation, so they must not depend on the machine.
const MAX_BLOCK_COUNT: usize = 64;
const MIN_VALUES_PER_BLOCK: usize = 50_000;

/// One column's sums of offsets from the first row.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
struct OffsetSums {
    sum: f64,
    sum_of_squares: f64,
}

/// Returns a row of means and a row of standard deviations, which is 0 for a constant column.
pub(crate) fn compute_column_moments<T: Float>(
    executor: &mut Executor,
    matrix: MatrixView<T>,
) -> Result<Vec<f64>> {
    // Offsets from a row of the data avoid cancellation, however large the mean is.
    let origin = matrix.row(0);
    let row_count = matrix.row_count();
    let column_count = matrix.column_count();
    let block_size =
        row_count.div_ceil(MAX_BLOCK_COUNT).max(MIN_VALUES_PER_BLOCK.div_ceil(column_count));
    let mut block_sums = allocate_zeros(row_count.div_ceil(block_size), column_count)?;
    let blocks = matrix.row_chunks(block_size).zip(block_sums.chunks_mut(column_count));
    executor.try_for_each(matrix.data().len(), blocks, |(block, sums)| {
        dispatch!(simd => accumulate_offsets(simd, block, origin, sums));
        Ok(())
    })?;

    let mut moments = allocate_zeros(2, column_count)?;
    let (means, deviations) = moments.split_at_mut(column_count);
    for column in 0..column_count {
        let column_sums = || block_sums[column..].iter().step_by(column_count);
        let mean_offset: f64 = column_sums().map(|sums| sums.sum / row_count as f64).sum();
        let mean_square: f64 =
            column_sums().map(|sums| sums.sum_of_squares / row_count as f64).sum();
        means[column] = origin[column].to_f64() + mean_offset;
        deviations[column] = (mean_square - mean_offset.powi(2)).max(0.0).sqrt();
    }
    Ok(moments)
}

#[simd]
fn accumulate_offsets<T: Float, S: Simd>(
    _: S,
    block: MatrixView<T>,
    origin: &[T],
    column_sums: &mut [OffsetSums],
) {
    for row in block.iter_rows() {
        for ((value, origin), sums) in row.iter().zip(origin).zip(&mut *column_sums) {
            let offset = value.to_f64() - origin.to_f64();
            sums.sum += offset;
            sums.sum_of_squares += offset * offset;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_are_exact_for_large_means_and_constant_columns() {
        let matrix = MatrixView::new(&[1e15 - 1.0, 0.1, 1e15 + 1.0, 0.1], 2, 2);
        let moments =
            Executor::run_uninterrupted(1, |executor| compute_column_moments(executor, matrix));
        assert_eq!(moments.unwrap(), [1e15, 0.1, 1.0, 0.0]);
    }
}
