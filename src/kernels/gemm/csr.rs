//! The product with a left operand in CSR format.
#![allow(unsafe_code)]

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::dense_lhs::StridedLhs;
use super::operand::{Accumulate, Lhs, LhsBlock, OutputBlock, Rhs};
use super::sparse_panel::{SparseLhs, multiply_sparse_rows};
use super::zero_skip::SkipZeros;
use crate::simd::float::Float;
use crate::storage::csr::CsrView;
use crate::storage::input_matrix::InputMatrix;

impl<T: Float> Lhs<T> for CsrView<'_, T> {
    #[inline(always)]
    fn multiply<S: Simd>(
        simd: S,
        dst: OutputBlock<T>,
        accumulate: Accumulate,
        lhs: LhsBlock<Self>,
        rhs: Rhs<T>,
    ) {
        multiply_csr(simd, dst, accumulate, lhs, rhs);
    }
}

/// Dense input often contains many zeros, so it is multiplied as [`SkipZeros`].
impl<T: Float> Lhs<T> for InputMatrix<'_, T> {
    #[inline(always)]
    fn multiply<S: Simd>(
        simd: S,
        dst: OutputBlock<T>,
        accumulate: Accumulate,
        lhs: LhsBlock<Self>,
        rhs: Rhs<T>,
    ) {
        match lhs.operand {
            Self::Dense(view) => {
                let lhs = lhs.with_operand(SkipZeros(StridedLhs::row_major(view)));
                SkipZeros::multiply(simd, dst, accumulate, lhs, rhs);
            }
            Self::Csr(csr, _) => multiply_csr(simd, dst, accumulate, lhs.with_operand(csr), rhs),
        }
    }
}

#[simd]
fn multiply_csr<T: Float, S: Simd>(
    simd: S,
    dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<CsrView<T>>,
    rhs: Rhs<T>,
) {
    let csr = lhs.operand.slice_rows(lhs.rows);
    let block = CsrBlock { csr, first_column: lhs.depth.start, depth_count: lhs.depth.len() };
    multiply_sparse_rows(simd, dst, accumulate, block, rhs);
}

/// Consecutive columns of a CSR matrix.
#[derive(Clone, Copy)]
struct CsrBlock<'a, T> {
    csr: CsrView<'a, T>,
    first_column: usize,
    depth_count: usize,
}

// SAFETY: `for_each_entry` compares each depth with `depth_count`.
unsafe impl<T: Float> SparseLhs<T> for CsrBlock<'_, T> {
    #[inline(always)]
    fn row_count(self) -> usize {
        self.csr.row_count()
    }

    #[inline(always)]
    fn depth_count(self) -> usize {
        self.depth_count
    }

    #[inline(always)]
    fn prefetch_row_count(self) -> usize {
        0
    }

    #[inline(always)]
    fn is_row_empty(self, row: usize) -> bool {
        let [start, end] = self.csr.spans[row];
        start == end
    }

    #[inline(always)]
    fn for_each_entry(self, row: usize, mut visit: impl FnMut(usize, T)) {
        for (column, value) in self.csr.row(row) {
            // A column before `first_column` wraps to a huge depth, so one comparison tests both ends.
            let depth = column.wrapping_sub(self.first_column);
            if depth < self.depth_count {
                visit(depth, value);
            }
        }
    }
}
