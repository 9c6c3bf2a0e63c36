//! Dot products of ±1 vectors, from the population count of their XOR.

use fearless_simd::{i32x16, prelude::*, u8x64, u32x16};
use fearless_simd_macros::simd;

use super::panels::{BitPanels, PANEL_ROWS};
use crate::storage::bit_matrix::WORD_BITS;

/// The number of words whose per-byte counts fit in an 8-bit accumulator. Counts are per byte
/// because the narrower SIMD levels have no wider population count.
const MAX_WORDS_PER_ACCUMULATOR: usize = u8::MAX as usize / 8;

/// Counts the set bits of a padded row.
#[inline(always)]
pub(crate) fn count_ones(words: &[u32]) -> i32 {
    let combine = |&[low, high]: &[u32; 2]| u64::from(low) | u64::from(high) << u32::BITS;
    words.as_chunks().0.iter().map(|pair| combine(pair).count_ones() as i32).sum()
}

/// Computes the dot product of one vector with each row of `panels`, starting at `first_row`.
///
/// The vector is 0 outside `nonzero_bits`. Inside, it is +1 at `positive_bits` and −1 elsewhere.
/// `first_row` must be a multiple of [`PANEL_ROWS`]. Only whole panels of `output` are written.
#[simd]
pub(crate) fn compute_dot_products<S: Simd>(
    simd: S,
    panels: &BitPanels,
    first_row: usize,
    positive_bits: &[u32],
    nonzero_bits: &[u32],
    output: &mut [i32],
) {
    let nonzero_count = count_ones(nonzero_bits);
    let word_count = panels.words_per_row();
    let positive_bits = &positive_bits[..word_count];
    let nonzero_bits = &nonzero_bits[..word_count];
    let outputs = output.as_chunks_mut::<PANEL_ROWS>().0;
    for (panel, output) in panels.iter_panels(first_row).zip(outputs) {
        let panel = &panel[..word_count];
        let mut mismatch_counts = u32x16::splat(simd, 0);
        let mut first_word = 0;
        while first_word < word_count {
            let mut byte_counts = u8x64::splat(simd, 0);
            for index in first_word..word_count.min(first_word + MAX_WORDS_PER_ACCUMULATOR) {
                let row_words = u32x16::load_array_ref(simd, &panel[index]);
                let mismatches = (row_words ^ positive_bits[index]) & nonzero_bits[index];
                byte_counts += mismatches.to_bytes().count_ones();
            }
            mismatch_counts += byte_counts.pairwise_widening_add().pairwise_widening_add();
            first_word += MAX_WORDS_PER_ACCUMULATOR;
        }
        let dot_products = -(mismatch_counts + mismatch_counts).cast_signed() + nonzero_count;
        dot_products.store_array(output);
    }
}

/// Updates the results of [`compute_dot_products`] after one `column` of the vector has grown by
/// `change`.
#[inline(always)]
pub(crate) fn update_dot_products<S: Simd>(
    simd: S,
    panels: &BitPanels,
    column: usize,
    change: i32,
    dot_products: &mut [i32],
) {
    let outputs = dot_products.as_chunks_mut::<PANEL_ROWS>().0;
    for (panel, output) in panels.iter_panels(0).zip(outputs) {
        let row_words = u32x16::load_array_ref(simd, &panel[column / WORD_BITS]);
        let is_clear = (row_words & (1 << (column % WORD_BITS))).simd_eq(0);
        let terms = is_clear.select(i32x16::splat(simd, -change), i32x16::splat(simd, change));
        (i32x16::load_array_ref(simd, output) + terms).store_array(output);
    }
}
