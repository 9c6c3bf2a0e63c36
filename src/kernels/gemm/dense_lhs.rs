//! Dense left operands. The microkernel broadcasts them one element at a time, so they can have any
//! memory layout and need no packing.
#![allow(unsafe_code)]

use std::array;
use std::hint::black_box;
use std::ops::Range;

use super::operand::LhsBlock;
use crate::kernels::bounds::compute_strided_extent;
use crate::storage::matrix::MatrixView;

/// A left operand that the microkernel can read.
pub(crate) trait DenseLhs<'a, T: 'a>: Copy {
    /// Yields the elements of rows `first_row..first_row + M` at each index of `depth`.
    ///
    /// # Panics
    /// If an element is out of bounds. May panic if `depth` is empty.
    fn iter_columns<const M: usize>(
        self,
        first_row: usize,
        depth: Range<usize>,
    ) -> impl Iterator<Item = [&'a T; M]>;
}

/// A row-major matrix or its transpose. At least one of the strides is 1.
#[derive(Clone, Copy)]
pub(crate) struct StridedLhs<'a, T> {
    pub(super) data: &'a [T],
    pub(super) row_stride: usize,
    pub(super) depth_stride: usize,
}

impl<'a, T> StridedLhs<'a, T> {
    #[inline(always)]
    pub(crate) fn row_major(view: MatrixView<'a, T>) -> Self {
        Self { data: view.data(), row_stride: view.stride(), depth_stride: 1 }
    }

    #[inline(always)]
    pub(crate) fn transposed(view: MatrixView<'a, T>) -> Self {
        Self { data: view.data(), row_stride: 1, depth_stride: view.stride() }
    }

    #[inline(always)]
    pub(super) fn is_row_major(&self) -> bool {
        self.depth_stride == 1
    }

    /// Returns the operand whose first element is at (`row`, `depth`).
    #[inline(always)]
    pub(super) fn submatrix(self, row: usize, depth: usize) -> Self {
        Self { data: &self.data[row * self.row_stride + depth * self.depth_stride..], ..self }
    }
}

impl<'a, T: Copy> From<MatrixView<'a, T>> for LhsBlock<StridedLhs<'a, T>> {
    #[inline(always)]
    fn from(view: MatrixView<'a, T>) -> Self {
        Self::new(StridedLhs::row_major(view), 0..view.row_count(), 0..view.column_count())
    }
}

impl<'a, T: Copy> DenseLhs<'a, T> for StridedLhs<'a, T> {
    #[inline(always)]
    fn iter_columns<const M: usize>(
        self,
        first_row: usize,
        depth: Range<usize>,
    ) -> impl Iterator<Item = [&'a T; M]> {
        let Self { data, row_stride, depth_stride } = self.submatrix(first_row, depth.start);
        let column_extent = compute_strided_extent(M, row_stride, 1);
        let values = &data[..compute_strided_extent(depth.len(), depth_stride, column_extent)];
        (0..depth.len()).map(move |k| {
            // SAFETY: `values` ends with the element at m = M − 1 and k = depth.len() − 1.
            array::from_fn(|m| unsafe { values.get_unchecked(m * row_stride + k * depth_stride) })
        })
    }
}

/// A [`StridedLhs`] whose `depth_stride` is known to be 1 at compile time.
#[derive(Clone, Copy)]
pub(super) struct RowMajor<'a, T>(pub(super) StridedLhs<'a, T>);

impl<'a, T: Copy> DenseLhs<'a, T> for RowMajor<'a, T> {
    #[inline(always)]
    fn iter_columns<const M: usize>(
        self,
        first_row: usize,
        depth: Range<usize>,
    ) -> impl Iterator<Item = [&'a T; M]> {
        let StridedLhs { data, row_stride, .. } = self.0;
        let extent = compute_strided_extent(M, row_stride, depth.len());
        let values = &data[first_row * row_stride + depth.start..][..extent];
        // Without `black_box`, LLVM recomputes each row's address from the first in every iteration
        // instead of keeping it in a register.
        let rows: [*const T; M] =
            black_box(array::from_fn(|m| values.as_ptr().wrapping_add(m * row_stride)));
        // SAFETY: `values` ends with the element at m = M − 1 and k = depth.len() − 1.
        (0..depth.len()).map(move |k| array::from_fn(|m| unsafe { &*rows[m].add(k) }))
    }
}

/// A [`StridedLhs`] whose `row_stride` is known to be 1 at compile time.
#[derive(Clone, Copy)]
pub(super) struct Transposed<'a, T>(pub(super) StridedLhs<'a, T>);

impl<'a, T: Copy> DenseLhs<'a, T> for Transposed<'a, T> {
    #[inline(always)]
    fn iter_columns<const M: usize>(
        self,
        first_row: usize,
        depth: Range<usize>,
    ) -> impl Iterator<Item = [&'a T; M]> {
        StridedLhs { row_stride: 1, ..self.0 }.iter_columns(first_row, depth)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two such strides wrap to 0.
    const HUGE_STRIDE: usize = 1 << 63;

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_depth_stride_panics() {
        let lhs = StridedLhs { data: &[0.0; 8], row_stride: 1, depth_stride: HUGE_STRIDE };
        let _ = lhs.iter_columns::<1>(0, 0..3);
    }

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_row_stride_panics() {
        let lhs = StridedLhs { data: &[0.0; 8], row_stride: HUGE_STRIDE, depth_stride: 1 };
        let _ = RowMajor(lhs).iter_columns::<3>(0, 0..1);
    }
}
