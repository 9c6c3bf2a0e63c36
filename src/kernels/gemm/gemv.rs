//! Matrix-vector products for online training. Unlike `matmul`, they split each sum among several
//! accumulators, because latency limits their speed.
#![allow(unsafe_code)]

use fearless_simd::prelude::*;

use super::operand::{Panel, Rhs};
use crate::kernels::blas1::accumulate_row;
use crate::kernels::bounds::compute_strided_extent;
use crate::simd::float::{Block, Float, Vector};
use crate::simd::has_512_bit_registers;
use crate::simd::load_store::{load, splat};

/// Computes `x · matrix` for a nonempty `x`, and calls `consume(column, vector)` with each vector
/// of the result.
#[inline(always)]
pub(crate) fn combine_rows<T: Float, S: Simd>(
    simd: S,
    x: &[T],
    matrix: Rhs<T>,
    mut consume: impl FnMut(usize, Vector<T, S>),
) {
    let mut column = 0;
    while column < matrix.column_count {
        let panel = matrix.get_panel(column);
        if has_512_bit_registers::<S>() && column + 3 * T::LANES < matrix.column_count {
            for sum in combine_panel_rows::<T, S, 4, 2>(simd, x, panel) {
                consume(column, sum);
                column += T::LANES;
            }
        } else {
            consume(column, combine_panel_rows::<T, S, 1, 4>(simd, x, panel)[0]);
            column += T::LANES;
        }
    }
}

/// Returns the `N` vectors of `x · panel`, each summed in `ACCUMULATORS` independent parts.
#[inline(always)]
pub(crate) fn combine_panel_rows<T: Float, S: Simd, const N: usize, const ACCUMULATORS: usize>(
    simd: S,
    x: &[T],
    panel: Panel<T>,
) -> [Vector<T, S>; N] {
    let width = N * T::LANES;
    let stride = panel.stride;
    let data = &panel.data[..compute_strided_extent(x.len().max(1), stride, width)];
    // SAFETY: it is called only with `row < x.len()`, and `data` ends with row x.len() − 1.
    let get_row = |row: usize| unsafe { data.get_unchecked(row * stride..).get_unchecked(..width) };
    let mut sums = [[splat(simd, T::ZERO); N]; ACCUMULATORS];
    let (groups, remainder) = x.as_chunks::<ACCUMULATORS>();
    for (group_index, group) in groups.iter().enumerate() {
        for index in 0..ACCUMULATORS {
            let row = get_row(group_index * ACCUMULATORS + index);
            accumulate_row(simd, &mut sums[index], group[index], row);
        }
    }
    for (index, &factor) in remainder.iter().enumerate() {
        accumulate_row(simd, &mut sums[0], factor, get_row(groups.len() * ACCUMULATORS + index));
    }
    for index in (1..ACCUMULATORS).rev() {
        for n in 0..N {
            let partial_sum = sums[index][n];
            sums[index / 2][n] += partial_sum;
        }
    }
    sums[0]
}

/// Returns the dot products of the padded `x` with the first `row_count` rows of `panel`, one per
/// lane. `row_count` is at most `T::LANES`, and the other lanes are unspecified.
#[inline(always)]
pub(crate) fn dot_rows<T: Float, S: Simd>(
    simd: S,
    panel: Panel<T>,
    row_count: usize,
    x: &[T],
) -> Vector<T, S> {
    let block_lanes = T::LANES / 4;
    let last_row = row_count.saturating_sub(1);
    let data = &panel.data[..compute_strided_extent(last_row + 1, panel.stride, x.len())];
    let mut products = splat(simd, T::ZERO);
    for block_index in 0..4 {
        if block_index * block_lanes > last_row {
            break;
        }
        let mut sums = [splat(simd, T::ZERO); 4];
        for (vector_index, x) in x.chunks_exact(T::LANES).enumerate() {
            for lane in 0..block_lanes {
                let row = last_row.min(block_index * block_lanes + lane);
                let offset = row * panel.stride + vector_index * T::LANES;
                // SAFETY: `data` ends with the x.len() elements of `last_row`.
                let values = unsafe { data.get_unchecked(offset..offset + T::LANES) };
                sums[lane] = load(simd, values).mul_add(load(simd, x), sums[lane]);
            }
        }
        let block = sum_each_vector::<T, S>(simd, &sums);
        block.store_slice(&mut products.as_mut_slice()[block_index * block_lanes..][..block_lanes]);
    }
    products
}

/// Returns the sum of the lanes of each of the first `T::LANES / 4` vectors.
#[inline(always)]
pub(crate) fn sum_each_vector<T: Float, S: Simd>(simd: S, sums: &[Vector<T, S>]) -> Block<T, S> {
    let block = add_pairs::<T, S>(sum_blocks(simd, sums[0]), sum_blocks(simd, sums[1]));
    if T::LANES / 4 == 2 {
        return block;
    }
    let upper = add_pairs::<T, S>(sum_blocks(simd, sums[2]), sum_blocks(simd, sums[3]));
    add_pairs::<T, S>(block, upper)
}

/// Returns the sum of the four 128-bit blocks of `vector`.
#[inline(always)]
fn sum_blocks<S: Simd, V: SimdBase<S>>(simd: S, vector: V) -> V::Block {
    let values = vector.as_slice();
    let block_lanes = V::LEN / 4;
    let mut blocks = [V::Block::from_slice(simd, &values[..block_lanes]); 4];
    for index in 1..4 {
        blocks[index] = V::Block::from_slice(simd, &values[index * block_lanes..][..block_lanes]);
    }
    (blocks[0] + blocks[2]) + (blocks[1] + blocks[3])
}

/// Returns the sums of adjacent lanes of `a`, followed by those of `b`.
#[inline(always)]
fn add_pairs<T: Float, S: Simd>(a: Block<T, S>, b: Block<T, S>) -> Block<T, S> {
    let (even, odd) = a.deinterleave(b);
    even + odd
}
