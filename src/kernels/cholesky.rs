//! The Cholesky factorization `A = UᵀU`, blocked so that `matmul` does nearly all of the work.
//!
//! The row operations that turn `A` into `U` also turn any columns `B` to its right into `U⁻ᵀB`.
//! Each sum is formed in order of rows, so the result is independent of the thread count.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::Result;
use crate::kernels::blas1::{add_scaled, dot, scale_values};
use crate::kernels::gemm::{Accumulate, LhsBlock, OutputBlock, Rhs, StridedLhs, matmul};
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::matrix::{Matrix, MatrixView};

const LANES: usize = f64::LANES;
/// The number of rows that are factorized before the remaining rows are updated in parallel.
const PANEL_ROWS: usize = 6 * LANES;

/// Replaces `−[A | B]` by `[U | U⁻ᵀB]`, and returns whether `A` is positive definite.
///
/// The input is negated because `matmul` can only add. Only the upper triangle of `A` matters, and
/// values below the diagonal are undefined afterward. Row `i` of `B` must be zero after its first
/// `i + 2` columns, as it is for one right-hand side that is followed by the identity matrix.
pub(crate) fn factorize_negated(executor: &mut Executor, matrix: &mut Matrix<f64>) -> Result<bool> {
    let size = matrix.row_count();
    let column_count = matrix.column_count();
    let stride = matrix.view().stride();
    for panel_start in (0..size).step_by(PANEL_ROWS) {
        let panel_end = size.min(panel_start + PANEL_ROWS);
        let end_column = column_count.min(size + 1 + panel_end);
        let rows = &mut matrix.padded_mut()[panel_start * stride..];
        let (panel, remaining_rows) = rows.split_at_mut((panel_end - panel_start) * stride);
        if !dispatch!(simd => factorize_panel(simd, panel, stride, panel_start..end_column)) {
            return Ok(false);
        }
        let panel = &*panel;
        let cycles = (size - panel_end) * (end_column - panel_end) * PANEL_ROWS / LANES / 2;
        let first_rows = (panel_end..).step_by(PANEL_ROWS);
        let blocks = first_rows.zip(remaining_rows.chunks_mut(PANEL_ROWS * stride));
        executor.try_for_each(cycles, blocks, |(first_row, block)| {
            dispatch!(simd => eliminate_rows(simd, block, panel, stride, first_row..end_column));
            Ok(())
        })?;
    }
    Ok(true)
}

/// Adds the outer products of `factor_rows` to `block`, whose diagonal starts at `columns.start`.
#[simd]
fn eliminate_rows<S: Simd>(
    simd: S,
    block: &mut [f64],
    factor_rows: &[f64],
    stride: usize,
    columns: Range<usize>,
) {
    let depth = factor_rows.len() / stride;
    let rows = columns.start..columns.start + block.len() / stride;
    let operand = StridedLhs::transposed(MatrixView::new(factor_rows, depth, stride));
    let rhs = Rhs { data: &factor_rows[columns.start..], stride, column_count: columns.len() };
    let dst = OutputBlock::new(&mut block[columns.start..], stride);
    matmul(simd, dst, Accumulate::Add, LhsBlock::new(operand, rows, 0..depth), rhs);
}

/// Factorizes rows whose diagonal starts at `columns.start`. Returns whether all pivots are valid.
#[simd]
fn factorize_panel<S: Simd>(
    simd: S,
    panel: &mut [f64],
    stride: usize,
    columns: Range<usize>,
) -> bool {
    let row_count = panel.len() / stride;
    for first_row in (0..row_count).step_by(LANES) {
        let first_column = columns.start + first_row;
        let (factor_rows, remaining_rows) = panel.split_at_mut(first_row * stride);
        let block = &mut remaining_rows[..LANES.min(row_count - first_row) * stride];
        if first_row > 0 {
            eliminate_rows(simd, block, factor_rows, stride, first_column..columns.end);
        }
        let vectors = first_column..columns.end.next_multiple_of(LANES);
        for index in 0..block.len() / stride {
            let (row, later_rows) = block[index * stride..].split_at_mut(stride);
            let row = &mut row[vectors.clone()];
            let pivot = -row[index];
            if !(pivot > 0.0 && pivot.is_finite()) {
                return false;
            }
            // Repeated scaling could make the undefined values subnormal, and therefore slow.
            row[..index].fill(0.0);
            scale_values(simd, row, -1.0 / pivot.sqrt());
            for (later_row, &factor) in later_rows.chunks_mut(stride).zip(&row[index + 1..]) {
                add_scaled(simd, &mut later_row[vectors.clone()], factor, row);
            }
        }
    }
    true
}

/// Writes `A⁻¹b` to `solution`, given `factor = [U | U⁻ᵀb ...]`.
#[simd]
pub(crate) fn back_substitute<S: Simd>(simd: S, factor: &Matrix<f64>, solution: &mut [f64]) {
    let size = factor.row_count();
    for index in (0..size).rev() {
        let row = factor.row(index);
        let known_terms = dot(simd, &row[index + 1..size], &solution[index + 1..]);
        solution[index] = (row[size] - known_terms) / row[index];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns `−[A | b]` for `A[i][j] = min(i, j) + 1`, whose factor is all ones, and `b = A·1`.
    fn create_system(size: usize) -> Matrix<f64> {
        let mut matrix = Matrix::zeros(size, size + 1).unwrap();
        for index in 0..size {
            let row = matrix.row_mut(index);
            for column in 0..size {
                row[column] = -((index.min(column) + 1) as f64);
            }
            row[size] = row.iter().sum();
        }
        matrix
    }

    fn factorize(matrix: &mut Matrix<f64>) -> bool {
        Executor::run_uninterrupted(3, |executor| factorize_negated(executor, matrix)).unwrap()
    }

    #[test]
    fn solves_systems_across_panel_boundaries() {
        for size in [1, 7, 8, 48, 49, 131] {
            let mut matrix = create_system(size);
            assert!(factorize(&mut matrix));
            let mut solution = vec![0.0; size];
            dispatch!(simd => back_substitute(simd, &matrix, &mut solution));
            assert_eq!(solution, vec![1.0; size]);
        }
    }

    #[test]
    fn rejects_indefinite_matrix() {
        let mut matrix = create_system(60);
        matrix.row_mut(55)[55] = -1.0;
        assert!(!factorize(&mut matrix));
    }
}
