//! The product with a dense left operand that may contain many zeros. About half of the outputs
//! and deltas of a ReLU layer are zero, and so is much real input.
#![allow(unsafe_code)]

use bytemuck::cast;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::dense_lhs::StridedLhs;
use super::operand::{Accumulate, Lhs, LhsBlock, OutputBlock, Rhs};
use super::ranges::split_range_evenly;
use super::sparse_panel::{MAX_PANEL_VECTORS, SparseLhs, multiply_sparse_rows};
use crate::kernels::bounds::compute_strided_extent;
use crate::simd::float::{Float, Vector};
use crate::simd::has_512_bit_registers;
use crate::simd::load_store::{load, load_partial, splat};
use crate::simd::math::splat_f64;
use crate::storage::matrix::MatrixView;
use crate::tuning;

/// A row's nonzero mask is one `u64` per block.
const MAX_BLOCK_DEPTH: usize = 64;
const MAX_BLOCK_ROWS: usize = 128;
/// The number of vectors from which the density is estimated.
const SAMPLE_COUNT: usize = 8;
/// A dense tile with fewer rows than this leaves the FMA units idle.
const MIN_DENSE_ROWS: usize = 3;

/// A dense operand whose zeros are skipped if a sample predicts that this is faster.
#[derive(Clone, Copy)]
pub(crate) struct SkipZeros<'a, T>(pub(crate) StridedLhs<'a, T>);

impl<T: Float> Lhs<T> for SkipZeros<'_, T> {
    #[inline(always)]
    fn multiply<S: Simd>(
        simd: S,
        dst: OutputBlock<T>,
        accumulate: Accumulate,
        lhs: LhsBlock<Self>,
        rhs: Rhs<T>,
    ) {
        let operand = lhs.operand.0;
        multiply_adaptively(simd, dst, accumulate, lhs.with_operand(operand), rhs);
    }
}

#[simd]
fn multiply_adaptively<T: Float, S: Simd>(
    simd: S,
    dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<StridedLhs<T>>,
    rhs: Rhs<T>,
) {
    let vector_count = rhs.column_count.div_ceil(T::LANES);
    if vector_count >= tuning::ZERO_SKIP_MIN_VECTORS.get().max(1)
        && should_skip_zeros(simd, &lhs, vector_count)
    {
        multiply_nonzero(simd, dst, accumulate, lhs, rhs);
    } else {
        StridedLhs::multiply(simd, dst, accumulate, lhs, rhs);
    }
}

/// The shape of a block of the right operand that stays in the L1 cache.
struct BlockShape {
    /// The width of the widest panel, in vectors.
    panel_vectors: usize,
    max_depth: usize,
}

impl BlockShape {
    /// `vector_count` is the width of the whole right operand.
    #[inline(always)]
    fn new(vector_count: usize) -> Self {
        let panel_vectors = vector_count.div_ceil(vector_count.div_ceil(MAX_PANEL_VECTORS));
        let max_depth = tuning::ZERO_SKIP_BLOCK_VECTORS.get() / panel_vectors;
        Self { panel_vectors, max_depth: max_depth.clamp(1, MAX_BLOCK_DEPTH) }
    }
}

/// Compares the estimated cycles of the two algorithms for one row and one block.
#[inline(always)]
fn should_skip_zeros<T: Float, S: Simd>(
    simd: S,
    lhs: &LhsBlock<StridedLhs<T>>,
    vector_count: usize,
) -> bool {
    let LhsBlock { operand, rows, depth } = lhs;
    if rows.len() < MIN_DENSE_ROWS {
        return true;
    }
    let BlockShape { panel_vectors, max_depth } = BlockShape::new(vector_count);
    let block_depth = depth.len() / depth.len().div_ceil(max_depth);
    // A sparse term is bound by its loads or by FMA latency, and each block mispredicts a branch.
    let cycles_per_term = (panel_vectors + 1).max(tuning::ZERO_SKIP_MIN_TERM_CYCLES.get());
    let cycles_per_block = if has_512_bit_registers::<S>() {
        tuning::ZERO_SKIP_BLOCK_CYCLES_AVX512.get()
    } else {
        tuning::ZERO_SKIP_BLOCK_CYCLES.get()
    };
    let dense_cycles = block_depth * panel_vectors;
    let cycle_budget = dense_cycles.saturating_sub(cycles_per_block);
    if cycle_budget == 0 {
        return false;
    }

    // Each sample is one vector along the contiguous (inner) axis.
    let outer = if operand.is_row_major() { rows } else { depth };
    let inner = if operand.is_row_major() { depth } else { rows };
    let stride = if operand.is_row_major() { operand.row_stride } else { operand.depth_stride };
    let sample_length = inner.len().min(T::LANES);
    let mut nonzero_count = 0;
    for sample in 0..SAMPLE_COUNT {
        let outer_index = outer.start + sample * outer.len() / SAMPLE_COUNT;
        // The permutation keeps the samples off the diagonal.
        let permuted = sample * 3 % SAMPLE_COUNT;
        let inner_index = inner.start + permuted * (inner.len() - sample_length) / SAMPLE_COUNT;
        let mask = !find_zero_lanes(simd, &operand.data[outer_index * stride + inner_index..]);
        nonzero_count += (mask & make_low_mask(sample_length)).count_ones() as usize;
    }
    block_depth * nonzero_count * cycles_per_term < cycle_budget * sample_length * SAMPLE_COUNT
}

#[simd]
pub(super) fn multiply_nonzero<T: Float, S: Simd>(
    simd: S,
    mut dst: OutputBlock<T>,
    accumulate: Accumulate,
    lhs: LhsBlock<StridedLhs<T>>,
    rhs: Rhs<T>,
) {
    let LhsBlock { operand, rows, depth } = lhs;
    let max_depth = BlockShape::new(rhs.column_count.div_ceil(T::LANES)).max_depth;
    let mut masks = [0; MAX_BLOCK_ROWS];
    for row_block in split_range_evenly(rows.clone(), MAX_BLOCK_ROWS) {
        let masks = &mut masks[..row_block.len()];
        let mut accumulate = accumulate;
        for depth_block in split_range_evenly(depth.clone(), max_depth) {
            let block = operand.submatrix(row_block.start, depth_block.start);
            let mut block = MaskedBlock::new(simd, block, depth_block.len(), masks);
            block.has_next_block = depth_block.end < depth.end;
            multiply_sparse_rows(
                simd,
                dst.submatrix_mut(row_block.start - rows.start, 0),
                accumulate,
                block,
                rhs.skip_rows(depth_block.start - depth.start),
            );
            accumulate = Accumulate::Add;
        }
    }
}

/// A block of at most [`MAX_BLOCK_DEPTH`] columns, with a mask of each row's nonzero elements.
#[derive(Clone, Copy)]
struct MaskedBlock<'a, T> {
    /// Ends with the last element of the block.
    operand: StridedLhs<'a, T>,
    depth_count: usize,
    masks: &'a [u64],
    /// Whether another block of the same rows follows.
    has_next_block: bool,
}

impl<'a, T: Float> MaskedBlock<'a, T> {
    /// The block has one row per element of `masks`, which are overwritten.
    #[inline(always)]
    fn new<S: Simd>(
        simd: S,
        operand: StridedLhs<'a, T>,
        depth_count: usize,
        masks: &'a mut [u64],
    ) -> Self {
        if operand.is_row_major() {
            fill_masks_row_major(simd, operand, depth_count, masks);
        } else {
            fill_masks_transposed(simd, operand, depth_count, masks);
        }
        let row_extent = compute_strided_extent(depth_count, operand.depth_stride, 1);
        let data =
            &operand.data[..compute_strided_extent(masks.len(), operand.row_stride, row_extent)];
        Self { operand: StridedLhs { data, ..operand }, depth_count, masks, has_next_block: false }
    }
}

// SAFETY: `new` sets no bit of a mask from `depth_count` on.
unsafe impl<T: Float> SparseLhs<T> for MaskedBlock<'_, T> {
    #[inline(always)]
    fn row_count(self) -> usize {
        self.masks.len()
    }

    #[inline(always)]
    fn depth_count(self) -> usize {
        self.depth_count
    }

    #[inline(always)]
    fn prefetch_row_count(self) -> usize {
        if self.has_next_block { self.depth_count } else { 0 }
    }

    #[inline(always)]
    fn is_row_empty(self, row: usize) -> bool {
        self.masks[row] == 0
    }

    #[inline(always)]
    fn for_each_entry(self, row: usize, mut visit: impl FnMut(usize, T)) {
        let StridedLhs { data, row_stride, depth_stride } = self.operand;
        let mut mask = self.masks[row];
        while mask != 0 {
            let depth = mask.trailing_zeros() as usize;
            mask &= mask - 1;
            // SAFETY: `row` has a mask, `depth < depth_count`, and `data` ends with the block.
            visit(depth, *unsafe { data.get_unchecked(row * row_stride + depth * depth_stride) });
        }
    }
}

/// Sets bit k of `masks[row]` if `lhs[row, k]` is nonzero, for k below `depth_count`.
#[inline(always)]
fn fill_masks_row_major<T: Float, S: Simd>(
    simd: S,
    lhs: StridedLhs<T>,
    depth_count: usize,
    masks: &mut [u64],
) {
    let vector_count = depth_count.div_ceil(T::LANES);
    for (row, mask) in masks.iter_mut().enumerate() {
        let values = &lhs.data[row * lhs.row_stride..];
        let mut zero_bits = 0;
        // The constant bound makes LLVM unroll the loop.
        for index in 0..MAX_BLOCK_DEPTH / T::LANES {
            if index < vector_count {
                let k = index * T::LANES;
                zero_bits |= find_zero_lanes(simd, &values[k..]) << k;
            }
        }
        *mask = !zero_bits & make_low_mask(depth_count);
    }
}

/// [`fill_masks_row_major`] for a transposed operand. Each lane is a row, and collects as many bits
/// per pass as its element type has.
#[inline(always)]
fn fill_masks_transposed<T: Float, S: Simd>(
    simd: S,
    lhs: StridedLhs<T>,
    depth_count: usize,
    masks: &mut [u64],
) {
    let bits_per_lane = 8 * size_of::<T>();
    masks.fill(0);
    for (vector_index, masks) in masks.chunks_mut(T::LANES).enumerate() {
        for first_depth in (0..depth_count).step_by(bits_per_lane) {
            let bit_count = bits_per_lane.min(depth_count - first_depth);
            let values = lhs.submatrix(vector_index * T::LANES, first_depth).data;
            let zero_bits = collect_zero_bits(simd, values, lhs.depth_stride, bit_count);
            for (mask, &lane) in masks.iter_mut().zip(zero_bits.as_slice()) {
                let bits: u64 =
                    if size_of::<T>() == 4 { cast::<T, u32>(lane).into() } else { cast(lane) };
                *mask |= (!bits & make_low_mask(bit_count)) << first_depth;
            }
        }
    }
}

/// Sets bit k of `masks[column]` if `matrix[k, column]` is nonzero. `matrix` has 1 to 64 rows.
#[inline(always)]
pub(crate) fn fill_column_masks<T: Float, S: Simd>(
    simd: S,
    matrix: MatrixView<T>,
    masks: &mut [u64],
) {
    fill_masks_transposed(simd, StridedLhs::transposed(matrix), matrix.row_count(), masks);
}

/// Sets bit k of each lane if that lane of the vector at `k · stride` is zero, for k below
/// `bit_count`.
#[inline(always)]
fn collect_zero_bits<T: Float, S: Simd>(
    simd: S,
    values: &[T],
    stride: usize,
    bit_count: usize,
) -> Vector<T, S> {
    let zero = splat(simd, T::ZERO);
    let one_bit = splat_f64::<T, S>(simd, T::MIN_POSITIVE).to_bits() >> T::FRACTION_BITS;
    let one_bit = Vector::<T, S>::from_bits(one_bit);
    let mut bits = zero.to_bits();
    // Unless the rows are shorter than a vector, only the last vector can end past `values`.
    let mut whole_count = bit_count;
    while whole_count > 0 && compute_strided_extent(whole_count, stride, T::LANES) > values.len() {
        whole_count -= 1;
        let vector: Vector<T, S> = load_partial(simd, &values[whole_count * stride..]);
        bits = (bits + bits) + vector.simd_eq(T::ZERO).select(one_bit, zero).to_bits();
    }
    for k in (0..whole_count).rev() {
        // SAFETY: the first `whole_count` vectors end within `values`.
        let vector = load(simd, unsafe { values.get_unchecked(k * stride..k * stride + T::LANES) });
        bits = (bits + bits) + vector.simd_eq(T::ZERO).select(one_bit, zero).to_bits();
    }
    Vector::<T, S>::from_bits(bits)
}

/// Returns a bit mask of the zeros in the first vector of `values`.
#[inline(always)]
fn find_zero_lanes<T: Float, S: Simd>(simd: S, values: &[T]) -> u64 {
    let vector: Vector<T, S> = load_partial(simd, values);
    vector.simd_eq(T::ZERO).to_bitmask()
}

/// Returns a mask of the lowest `bit_count` bits, for `bit_count` from 1 to 64.
#[inline(always)]
fn make_low_mask(bit_count: usize) -> u64 {
    u64::MAX >> (64 - bit_count)
}
