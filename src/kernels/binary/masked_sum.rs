//! Operations on 16-bit values that a row of bits selects. Each word of bits covers one vector.
//!
//! Lanes `2k` and `2k + 1` correspond to bits `k` and `k + 16`. In this order, one broadcast from
//! memory expands a word to a lane mask, whereas the natural order would also need a shuffle.

use fearless_simd::{i16x32, i32x16, mask16x32, prelude::*, u32x16};

use crate::simd::has_512_bit_registers;
use crate::simd::load_store::store;
use crate::storage::bit_matrix::WORD_BITS;

/// Returns the index of the value that corresponds to `bit_index`.
#[inline(always)]
pub(crate) fn get_lane_index(bit_index: usize) -> usize {
    bit_index / WORD_BITS * WORD_BITS + bit_index % 16 * 2 + bit_index / 16 % 2
}

/// Returns the values for the lower and the upper 16 bits of a word, each in bit order.
#[inline(always)]
pub(crate) fn load_in_bit_order<S: Simd>(simd: S, values: &[i16; WORD_BITS]) -> [i32x16<S>; 2] {
    let pairs: i32x16<S> = i16x32::from_slice(simd, values).bitcast();
    [pairs << 16 >> 16, pairs >> 16]
}

#[inline(always)]
fn expand_mask<S: Simd>(simd: S, word: u32) -> mask16x32<S> {
    let lane_bits: i16x32<S> = u32x16::from_fn(simd, |pair| 0x1_0001 << pair).bitcast();
    (u32x16::splat(simd, word).bitcast::<i16x32<S>>() & lane_bits).simd_eq(lane_bits)
}

/// Sums the `values` whose bits are set. The sum must fit in `i32`.
#[inline(always)]
pub(crate) fn sum_masked<S: Simd>(simd: S, bits: &[u32], values: &[[i16; WORD_BITS]]) -> i32 {
    // A selected mask lane is −1, so the accumulators hold the negated sum.
    let mut accumulator = i32x16::splat(simd, 0);
    let mut alternate_accumulator = i32x16::splat(simd, 0);
    for (&word, values) in bits.iter().zip(values) {
        let mask = expand_mask(simd, word).to_vector();
        accumulator += mask.pairwise_dot_product(i16x32::from_slice(simd, values));
        if has_512_bit_registers::<S>() {
            // The multiply and add fuse into one high-latency instruction. Alternating between
            // two accumulators halves the dependency chain.
            (accumulator, alternate_accumulator) = (alternate_accumulator, accumulator);
        }
    }
    -(accumulator + alternate_accumulator).reduce_sum()
}

/// Adds `step` to the `values` whose bits are set, and subtracts it from the others.
#[inline(always)]
pub(crate) fn add_signed_step<S: Simd>(
    simd: S,
    bits: &[u32],
    step: i16,
    values: &mut [[i16; WORD_BITS]],
) {
    let positive_step = i16x32::splat(simd, step);
    let negative_step = i16x32::splat(simd, -step);
    for (&word, values) in bits.iter().zip(values) {
        let steps = expand_mask(simd, word).select(positive_step, negative_step);
        store(i16x32::from_slice(simd, values) + steps, values);
    }
}
