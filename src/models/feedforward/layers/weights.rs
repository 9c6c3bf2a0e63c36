//! The parameters of a trainable layer.

use crate::error::{Result, check_size};
use crate::simd::float::Float;
use crate::storage::matrix::{Matrix, MatrixView};

/// One column per unit or filter, and one row per input, followed by a row of biases.
pub(super) struct Weights<T> {
    pub(super) matrix: Matrix<T>,
}

impl<T: Float> Weights<T> {
    pub(super) fn new(weights: MatrixView<T>, biases: &[T]) -> Result<Self> {
        check_size("the number of a layer's intercepts", biases.len(), weights.column_count())?;
        let mut matrix = Matrix::zeros(weights.row_count() + 1, weights.column_count())?;
        for (row, values) in weights.iter_rows().chain([biases]).enumerate() {
            matrix.row_mut(row).copy_from_slice(values);
        }
        Ok(Self { matrix })
    }

    #[inline(always)]
    pub(super) fn without_biases(&self) -> MatrixView<'_, T> {
        self.matrix.view().slice_rows(0..self.matrix.row_count() - 1)
    }

    #[inline(always)]
    pub(super) fn padded_biases(&self) -> &[T] {
        self.matrix.padded_row(self.matrix.row_count() - 1)
    }
}
