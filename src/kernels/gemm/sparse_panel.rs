//! The kernel of the products with a sparse left operand.
//!
//! It keeps several vectors of one output row in registers, and adds only the rows of the right
//! operand whose factor is nonzero.
#![allow(unsafe_code)]

use std::hint::black_box;

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::operand::{Accumulate, OutputBlock, Panel, Rhs};
use super::ranges::split_range_evenly;
use crate::kernels::blas1::accumulate_row;
use crate::kernels::bounds::compute_strided_extent;
use crate::simd::float::Float;
use crate::simd::has_512_bit_registers;
use crate::simd::load_store::{load, splat, store};
use crate::simd::prefetch::prefetch_cache_line;

/// The maximum width of a panel. The accumulators then occupy 14 of the 16 AVX2 registers.
pub(super) const MAX_PANEL_VECTORS: usize = 7;
/// The initial accumulators for [`Accumulate::Replace`].
static ZERO_PANEL_ROW: [[u64; 8]; MAX_PANEL_VECTORS] = [[0; 8]; MAX_PANEL_VECTORS];

/// A sparse left operand.
///
/// # Safety
/// [`SparseLhs::for_each_entry`] must yield only depths below [`SparseLhs::depth_count`].
pub(super) unsafe trait SparseLhs<T>: Copy {
    fn row_count(self) -> usize;

    /// Returns the number of columns, which is at least 1.
    fn depth_count(self) -> usize;

    /// Returns how many of the rows that follow the right operand are needed next.
    fn prefetch_row_count(self) -> usize;

    /// Returns whether `row` is known to have no entries. `row` is less than the row count.
    fn is_row_empty(self, row: usize) -> bool;

    /// Calls `visit(depth, value)` for the entries of `row`, in order of depth.
    fn for_each_entry(self, row: usize, visit: impl FnMut(usize, T));
}

#[inline(always)]
pub(super) fn multiply_sparse_rows<T: Float, S: Simd, L: SparseLhs<T>>(
    simd: S,
    mut dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: L,
    rhs: Rhs<T>,
) {
    for vectors in split_range_evenly(0..rhs.column_count.div_ceil(T::LANES), MAX_PANEL_VECTORS) {
        let column = vectors.start * T::LANES;
        let panel = rhs.get_panel(column);
        let dst = dst.submatrix_mut(0, column);
        // Where a vector is two registers, a register of padding costs one load per term. Only wide
        // panels are bound by loads; the others are bound by FMA latency.
        let is_narrow = rhs.column_count + T::LANES / 2 <= vectors.end * T::LANES;
        match (vectors.len(), is_narrow) {
            (7, true) if !has_512_bit_registers::<S>() => {
                multiply_panel::<T, S, L, 7, true>(simd, dst, accumulate, lhs, panel);
            }
            (6, true) if !has_512_bit_registers::<S>() => {
                multiply_panel::<T, S, L, 6, true>(simd, dst, accumulate, lhs, panel);
            }
            (5, true) if !has_512_bit_registers::<S>() => {
                multiply_panel::<T, S, L, 5, true>(simd, dst, accumulate, lhs, panel);
            }
            (7, _) => multiply_panel::<T, S, L, 7, false>(simd, dst, accumulate, lhs, panel),
            (6, _) => multiply_panel::<T, S, L, 6, false>(simd, dst, accumulate, lhs, panel),
            (5, _) => multiply_panel::<T, S, L, 5, false>(simd, dst, accumulate, lhs, panel),
            (4, _) => multiply_panel::<T, S, L, 4, false>(simd, dst, accumulate, lhs, panel),
            (3, _) => multiply_panel::<T, S, L, 3, false>(simd, dst, accumulate, lhs, panel),
            (2, _) => multiply_panel::<T, S, L, 2, false>(simd, dst, accumulate, lhs, panel),
            _ => multiply_panel::<T, S, L, 1, false>(simd, dst, accumulate, lhs, panel),
        }
    }
}

/// Multiplies every row of `lhs` by a panel of `N` vectors.
///
/// If `IS_NARROW`, the upper half of the last vector is padding. It is overwritten with zeros, so
/// LLVM removes its computation as dead code. The function is not inlined, because in a larger one
/// LLVM spills the accumulators.
#[inline(never)]
#[simd]
fn multiply_panel<T: Float, S: Simd, L: SparseLhs<T>, const N: usize, const IS_NARROW: bool>(
    simd: S,
    dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: L,
    panel: Panel<T>,
) {
    let stride = panel.stride;
    let width = N * T::LANES;
    let row_count = lhs.row_count();
    if row_count == 0 {
        return;
    }
    let rhs_data = &panel.data[..compute_strided_extent(lhs.depth_count(), stride, width)];
    let dst_data = &mut dst.data[..compute_strided_extent(row_count, dst.stride, width)];
    // LLVM spills the accumulators if they are either loaded or set to known zeros.
    let zeros: &[T] = black_box(cast_slice(&ZERO_PANEL_ROW));
    let zeros = &zeros[..width];
    for row in 0..row_count {
        if row < lhs.prefetch_row_count() {
            for n in 0..N {
                let offset = (lhs.depth_count() + row) * stride + n * T::LANES;
                prefetch_cache_line(rhs_data.as_ptr().wrapping_add(offset));
            }
        }
        // SAFETY: `dst_data` ends with the `width` elements of the last row.
        let output =
            unsafe { dst_data.get_unchecked_mut(row * dst.stride..).get_unchecked_mut(..width) };
        if accumulate == Accumulate::Add && lhs.is_row_empty(row) {
            continue;
        }
        let initial = if accumulate == Accumulate::Add { &*output } else { zeros };
        let mut accumulators = [splat(simd, T::ZERO); N];
        for n in 0..N {
            accumulators[n] = load(simd, &initial[n * T::LANES..]);
        }
        lhs.for_each_entry(
            row,
            #[inline(always)]
            |depth, value| {
                // SAFETY: `depth < depth_count`, and `rhs_data` ends with the last of those rows.
                let rhs_row =
                    unsafe { rhs_data.get_unchecked(depth * stride..).get_unchecked(..width) };
                accumulate_row(simd, &mut accumulators, value, rhs_row);
            },
        );
        if IS_NARROW {
            accumulators[N - 1].as_mut_slice()[T::LANES / 2..].fill(T::ZERO);
        }
        for n in 0..N {
            store(accumulators[n], &mut output[n * T::LANES..]);
        }
    }
}
