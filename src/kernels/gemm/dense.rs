//! The loops around the microkernel: depth blocks for the L1 cache, then panels, then row tiles.

use bytemuck::{Zeroable, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::dense_lhs::{DenseLhs, RowMajor, StridedLhs, Transposed};
use super::im2col::Im2Col;
use super::microkernel::{OutputTile, run_microkernel};
use super::operand::{Accumulate, Lhs, LhsBlock, OutputBlock, Panel, Rhs};
use super::ranges::split_range_evenly;
use crate::simd::float::Float;
use crate::simd::has_512_bit_registers;
use crate::simd::load_store::{load, store};
use crate::simd::prefetch::prefetch_cache_line;
use crate::tuning;

/// The maximum number of rows in a register tile (`MR` in BLIS).
pub(crate) const MR: usize = 6;
/// The number of rows in a tile that is half a vector wide, and so needs half the registers.
const NARROW_MR: usize = 8;

const L1_CACHE_BYTES: usize = 1 << 15;
const PAGE_BYTES: usize = 1 << 12;

/// The memory of one packed panel.
#[derive(Zeroable)]
#[repr(align(64))]
struct PackingBuffer([u64; 4096]);

/// Returns the width of a tile in vectors, such that it occupies three quarters of the registers.
pub(crate) const fn get_tile_vector_count<S: Simd>() -> usize {
    if has_512_bit_registers::<S>() { 4 } else { 1 }
}

impl<T: Float> Lhs<T> for StridedLhs<'_, T> {
    #[inline(always)]
    fn multiply<S: Simd>(
        simd: S,
        dst: OutputBlock<T>,
        accumulate: Accumulate,
        lhs: LhsBlock<Self>,
        rhs: Rhs<T>,
    ) {
        let operand = lhs.operand;
        if operand.is_row_major() {
            multiply_dense(simd, dst, accumulate, lhs.with_operand(RowMajor(operand)), rhs);
        } else {
            multiply_dense(simd, dst, accumulate, lhs.with_operand(Transposed(operand)), rhs);
        }
    }
}

impl<T: Float> Lhs<T> for Im2Col<'_, T> {
    #[inline(always)]
    fn multiply<S: Simd>(
        simd: S,
        dst: OutputBlock<T>,
        accumulate: Accumulate,
        lhs: LhsBlock<Self>,
        rhs: Rhs<T>,
    ) {
        multiply_dense(simd, dst, accumulate, lhs, rhs);
    }
}

#[inline(always)]
fn multiply_dense<'a, T: Float, S: Simd, L: DenseLhs<'a, T>>(
    simd: S,
    dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<L>,
    rhs: Rhs<T>,
) {
    // Addresses that differ by a multiple of a page share a set of the L1 cache, so a panel whose
    // stride is a multiple of 2ⁿ bytes occupies 2ⁿ bytes of the cache per row.
    let cache_bytes_per_row =
        1 << (rhs.stride * size_of::<T>()).trailing_zeros().min(PAGE_BYTES.ilog2());
    let cache_bytes = lhs.depth.len().min(tuning::GEMM_KC.get()) * cache_bytes_per_row;
    if lhs.rows.len() >= tuning::GEMM_MIN_ROWS_TO_PACK.get() && cache_bytes > L1_CACHE_BYTES {
        multiply_packed(simd, dst, accumulate, lhs, rhs);
    } else {
        multiply_in_place(simd, dst, accumulate, lhs, rhs);
    }
}

/// Copies each panel of `rhs` to contiguous memory, where it stays in the L1 cache.
#[inline(never)]
#[simd]
fn multiply_packed<'a, T: Float, S: Simd, L: DenseLhs<'a, T>>(
    simd: S,
    mut dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<L>,
    rhs: Rhs<T>,
) {
    let LhsBlock { operand, rows, depth } = lhs;
    let mut buffer = PackingBuffer::zeroed();
    let packed: &mut [T] = cast_slice_mut(&mut buffer.0);
    let width = get_tile_vector_count::<S>() * T::LANES;
    let max_depth = tuning::GEMM_KC.get().clamp(1, packed.len() / width);
    for row_block in split_range_evenly(rows.clone(), tuning::GEMM_MC.get().max(1)) {
        let mut accumulate = accumulate;
        for depth_block in split_range_evenly(depth.clone(), max_depth) {
            let rhs = rhs.skip_rows(depth_block.start - depth.start);
            for column in (0..rhs.column_count).step_by(width) {
                let column_count = width.min(rhs.column_count - column);
                let panel = rhs.get_panel(column);
                for offset in (0..column_count).step_by(T::LANES) {
                    for row in 0..depth_block.len() {
                        let vector = load(simd, &panel.data[row * panel.stride + offset..]);
                        store(vector, &mut packed[row * width + offset..]);
                    }
                }
                multiply_in_place(
                    simd,
                    dst.submatrix_mut(row_block.start - rows.start, column),
                    accumulate,
                    LhsBlock::new(operand, row_block.clone(), depth_block.clone()),
                    Rhs { data: packed, stride: width, column_count },
                );
            }
            accumulate = Accumulate::Add;
        }
    }
}

#[simd]
fn multiply_in_place<'a, T: Float, S: Simd, L: DenseLhs<'a, T>>(
    simd: S,
    mut dst: OutputBlock<T>,
    mut accumulate: Accumulate,
    lhs: LhsBlock<L>,
    rhs: Rhs<T>,
) {
    let LhsBlock { operand, rows, depth } = lhs;

    // Where a vector is two registers, trailing columns that fit in one use narrow tiles.
    let tail_column_count = rhs.column_count % T::LANES;
    let has_narrow_tail = !has_512_bit_registers::<S>()
        && (1..=T::LANES / 2).contains(&tail_column_count)
        && rows.len() >= NARROW_MR;
    let column_count = rhs.column_count - if has_narrow_tail { tail_column_count } else { 0 };

    // Rows are divided evenly among tiles, since a low last tile would leave the FMA units idle.
    let tile_count = rows.len().div_ceil(MR).max(1);
    let min_height = rows.len() / tile_count;
    let tall_rows = rows.start..rows.start + rows.len() % tile_count * (min_height + 1);
    let short_rows = tall_rows.end..rows.end;

    for depth_block in split_range_evenly(depth.clone(), tuning::GEMM_KC.get().max(1)) {
        let rhs = rhs.skip_rows(depth_block.start - depth.start);
        if has_narrow_tail {
            let dst = dst.submatrix_mut(0, column_count);
            let lhs = LhsBlock::new(operand, rows.clone(), depth_block.clone());
            multiply_narrow_panel(simd, dst, accumulate, lhs, rhs.get_panel(column_count));
        }
        let rhs = Rhs { column_count, ..rhs };
        for (tile_rows, height) in [(&tall_rows, min_height + 1), (&short_rows, min_height)] {
            if tile_rows.is_empty() || column_count == 0 {
                continue;
            }
            let dst = dst.submatrix_mut(tile_rows.start - rows.start, 0);
            let lhs = LhsBlock::new(operand, tile_rows.clone(), depth_block.clone());
            match height {
                MR => multiply_row_tiles::<T, S, MR>(simd, dst, accumulate, lhs, rhs),
                5 => multiply_row_tiles::<T, S, 5>(simd, dst, accumulate, lhs, rhs),
                4 => multiply_row_tiles::<T, S, 4>(simd, dst, accumulate, lhs, rhs),
                3 => multiply_row_tiles::<T, S, 3>(simd, dst, accumulate, lhs, rhs),
                2 => multiply_row_tiles::<T, S, 2>(simd, dst, accumulate, lhs, rhs),
                _ => multiply_row_tiles::<T, S, 1>(simd, dst, accumulate, lhs, rhs),
            }
        }
        accumulate = Accumulate::Add;
    }
}

/// Multiplies a block whose row count is a multiple of `M` by every panel of `rhs`.
///
/// It is not inlined, because in a larger function LLVM spills the accumulators.
#[inline(never)]
#[simd]
fn multiply_row_tiles<'a, T: Float, S: Simd, const M: usize>(
    simd: S,
    mut dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<impl DenseLhs<'a, T>>,
    rhs: Rhs<T>,
) {
    for column in (0..rhs.column_count).step_by(get_tile_vector_count::<S>() * T::LANES) {
        let dst = dst.submatrix_mut(0, column);
        let lhs = lhs.clone();
        let panel = rhs.get_panel(column);
        // The constant condition keeps wide tiles from being compiled for narrow registers.
        if const { has_512_bit_registers::<S>() } {
            match (rhs.column_count - column).div_ceil(T::LANES) {
                4.. => multiply_panel::<T, S, M, 4>(simd, dst, accumulate, lhs, panel),
                3 => multiply_panel::<T, S, M, 3>(simd, dst, accumulate, lhs, panel),
                2 => multiply_panel::<T, S, M, 2>(simd, dst, accumulate, lhs, panel),
                _ => multiply_panel::<T, S, M, 1>(simd, dst, accumulate, lhs, panel),
            }
        } else {
            multiply_panel::<T, S, M, 1>(simd, dst, accumulate, lhs, panel);
        }
    }
}

/// Multiplies a block whose row count is a multiple of `M` by a panel of `N` vectors.
#[inline(always)]
fn multiply_panel<'a, T: Float, S: Simd, const M: usize, const N: usize>(
    simd: S,
    dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<impl DenseLhs<'a, T>>,
    panel: Panel<T>,
) {
    let LhsBlock { operand, rows, depth } = lhs;
    let tile_count = rows.len() / M;
    let rhs_bytes = depth.len() * panel.stride * size_of::<T>();
    let should_prefetch = rhs_bytes > tuning::GEMM_MAX_CACHED_BYTES.get();
    let prefetch_rows_per_tile = if should_prefetch { depth.len().div_ceil(tile_count) } else { 0 };
    for tile_index in 0..tile_count {
        // Each tile prefetches some rows of the next panel, which starts N vectors to the right.
        for row in tile_index * prefetch_rows_per_tile..(tile_index + 1) * prefetch_rows_per_tile {
            for n in N..2 * N {
                let offset = row * panel.stride + n * T::LANES;
                prefetch_cache_line(panel.data.as_ptr().wrapping_add(offset));
            }
        }
        let tile_data = &mut dst.data[tile_index * M * dst.stride..];
        let mut output = OutputTile::<T, M, N>::new(tile_data, dst.stride);
        let initial = output.load_initial(simd, accumulate);
        let first_row = rows.start + tile_index * M;
        output.store(run_microkernel(simd, initial, operand, first_row, depth.clone(), panel));
    }
}

/// Multiplies a block of at least [`NARROW_MR`] rows by a panel of half a vector.
///
/// The upper half of each result is padding. It is overwritten with zeros, so LLVM removes its
/// computation as dead code.
#[inline(never)]
#[simd]
fn multiply_narrow_panel<'a, T: Float, S: Simd>(
    simd: S,
    dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<impl DenseLhs<'a, T>>,
    panel: Panel<T>,
) {
    let LhsBlock { operand, rows, depth } = lhs;
    for first_new_row in rows.clone().step_by(NARROW_MR) {
        // The last tile overlaps the previous one, and stores only the new rows.
        let first_row = first_new_row.min(rows.end - NARROW_MR);
        let tile_data = &mut dst.data[(first_row - rows.start) * dst.stride..];
        let mut output = OutputTile::<T, NARROW_MR, 1>::new(tile_data, dst.stride);
        let initial = output.load_initial(simd, accumulate);
        let mut tile = run_microkernel(simd, initial, operand, first_row, depth.clone(), panel);
        for m in 0..NARROW_MR {
            tile[m][0].as_mut_slice()[T::LANES / 2..].fill(T::ZERO);
            if first_row + m >= first_new_row {
                store(tile[m][0], output.get_vector_mut(m, 0));
            }
        }
    }
}
