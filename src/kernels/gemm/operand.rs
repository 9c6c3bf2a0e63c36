//! The arguments of `matmul`.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::simd::float::Float;
use crate::storage::matrix::{Matrix, MatrixView, RowBlockMut};

/// Whether a product overwrites its destination or is added to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accumulate {
    Replace,
    Add,
}

impl Accumulate {
    /// Returns `Replace` for the first term of a sum, and `Add` for the others.
    #[inline(always)]
    pub(crate) fn replace_if(is_first: bool) -> Self {
        if is_first { Self::Replace } else { Self::Add }
    }
}

/// A storage format of the left operand, with its multiplication algorithm.
pub(crate) trait Lhs<T: Float>: Copy {
    /// Implements `matmul` for a nonempty `lhs.depth`.
    fn multiply<S: Simd>(
        simd: S,
        dst: OutputBlock<T>,
        accumulate: Accumulate,
        lhs: LhsBlock<Self>,
        rhs: Rhs<T>,
    );
}

/// The submatrix `operand[rows, depth]` of a left operand.
#[derive(Clone)]
pub(crate) struct LhsBlock<L> {
    pub(crate) operand: L,
    pub(crate) rows: Range<usize>,
    pub(crate) depth: Range<usize>,
}

impl<L> LhsBlock<L> {
    #[inline(always)]
    pub(crate) fn new(operand: L, rows: Range<usize>, depth: Range<usize>) -> Self {
        Self { operand, rows, depth }
    }

    /// Returns the same ranges of another operand.
    #[inline(always)]
    pub(crate) fn with_operand<M>(self, operand: M) -> LhsBlock<M> {
        LhsBlock { operand, rows: self.rows, depth: self.depth }
    }
}

/// The row-major right operand.
///
/// Rows are read in whole vectors. Values past `column_count` must be readable, and affect only the
/// padding of the destination.
#[derive(Clone, Copy)]
pub(crate) struct Rhs<'a, T> {
    pub(crate) data: &'a [T],
    pub(crate) stride: usize,
    pub(crate) column_count: usize,
}

impl<'a, T: Copy> Rhs<'a, T> {
    /// Returns the panel that starts at `first_column`.
    #[inline(always)]
    pub(crate) fn get_panel(self, first_column: usize) -> Panel<'a, T> {
        Panel { data: &self.data[first_column..], stride: self.stride }
    }

    /// Returns the operand without its first `row_count` rows.
    #[inline(always)]
    pub(crate) fn skip_rows(self, row_count: usize) -> Self {
        Self { data: &self.data[row_count * self.stride..], ..self }
    }
}

impl<'a, T> From<MatrixView<'a, T>> for Rhs<'a, T> {
    #[inline(always)]
    fn from(view: MatrixView<'a, T>) -> Self {
        Self { data: view.data(), stride: view.stride(), column_count: view.column_count() }
    }
}

/// Adjacent columns of a right operand. The kernel that reads the panel determines its width.
#[derive(Clone, Copy)]
pub(crate) struct Panel<'a, T> {
    pub(crate) data: &'a [T],
    pub(crate) stride: usize,
}

/// The destination of a product: rows that are padded to whole vectors.
pub(crate) struct OutputBlock<'a, T> {
    pub(crate) data: &'a mut [T],
    pub(crate) stride: usize,
}

impl<'a, T: Float> OutputBlock<'a, T> {
    #[inline(always)]
    pub(crate) fn new(data: &'a mut [T], stride: usize) -> Self {
        Self { data, stride }
    }

    /// Returns the block whose first element is at (`row`, `column`).
    #[inline(always)]
    pub(crate) fn submatrix_mut(&mut self, row: usize, column: usize) -> OutputBlock<'_, T> {
        OutputBlock::new(&mut self.data[row * self.stride + column..], self.stride)
    }

    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> OutputBlock<'_, T> {
        OutputBlock::new(self.data, self.stride)
    }

    #[cold]
    pub(super) fn fill_zeros(self, row_count: usize, column_count: usize) {
        let padded_width = column_count.next_multiple_of(T::LANES);
        for row in 0..row_count {
            self.data[row * self.stride..][..padded_width].fill(T::ZERO);
        }
    }
}

impl<'a, T: Float> From<&'a mut Matrix<T>> for OutputBlock<'a, T> {
    #[inline(always)]
    fn from(matrix: &'a mut Matrix<T>) -> Self {
        let stride = matrix.view().stride();
        Self::new(matrix.padded_mut(), stride)
    }
}

impl<'a, T: Float> From<&'a mut RowBlockMut<'_, T>> for OutputBlock<'a, T> {
    #[inline(always)]
    fn from(block: &'a mut RowBlockMut<T>) -> Self {
        let stride = block.stride();
        Self::new(block.data_mut(), stride)
    }
}
