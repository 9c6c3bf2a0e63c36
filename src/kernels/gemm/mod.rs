//! Matrix multiplication.
//!
//! [`matmul`] is the entry point, and the type of its left operand selects the algorithm:
//!
//! | Operand | Algorithm |
//! |---|---|
//! | [`StridedLhs`], [`Im2Col`] | `dense`: cache blocks and register tiles around one microkernel |
//! | `CsrView` | `csr`: one output row at a time, over the stored entries |
//! | [`SkipZeros`] | `zero_skip`: as for CSR if a sample finds enough zeros, otherwise dense |
//!
//! Every algorithm adds the terms of a sum in order of depth (the inner dimension). Results are
//! therefore independent of the algorithm, the tile shape and the division of rows among threads.

mod csr;
mod dense;
mod dense_lhs;
pub(crate) mod gemv;
mod im2col;
mod microkernel;
mod operand;
mod ranges;
mod sparse_panel;
#[cfg(test)]
mod tests;
mod zero_skip;

use fearless_simd::prelude::*;

pub(crate) use self::dense::{MR, get_tile_vector_count};
pub(crate) use self::dense_lhs::StridedLhs;
pub(crate) use self::im2col::{GridAxis, Im2Col, Offsets};
pub(crate) use self::microkernel::{OutputTile, run_microkernel};
pub(crate) use self::operand::{Accumulate, Lhs, LhsBlock, OutputBlock, Panel, Rhs};
pub(crate) use self::ranges::split_range_evenly;
pub(crate) use self::zero_skip::{SkipZeros, fill_column_masks};
use crate::simd::float::Float;

/// Computes `lhs[rows, depth] · rhs`, and writes it or adds it to `dst`.
///
/// Row 0 of `dst` corresponds to `lhs.rows.start`, and row 0 of `rhs` to `lhs.depth.start`. Whole
/// vectors are written, so the padding columns of `dst` are overwritten.
///
/// # Panics
/// If an operand is too short for the ranges of `lhs` and `rhs.column_count`.
///
/// # Example
/// ```text
/// // outputs = inputs · weights
/// let lhs = LhsBlock::from(inputs);
/// matmul(simd, OutputBlock::from(&mut outputs), Accumulate::Replace, lhs, Rhs::from(weights));
/// ```
#[inline(always)]
pub(crate) fn matmul<T: Float, S: Simd, L: Lhs<T>>(
    simd: S,
    dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<L>,
    rhs: Rhs<T>,
) {
    if !lhs.depth.is_empty() {
        L::multiply(simd, dst, accumulate, lhs, rhs);
    } else if accumulate == Accumulate::Replace {
        dst.fill_zeros(lhs.rows.len(), rhs.column_count);
    }
}
