//! The overlaps of a state with all patterns, stored in 16-bit lanes and updated at each flip.
//!
//! Each overlap is `M = fine + radix·coarse`. A flip changes only the fine part, which is carried
//! into the coarse part before it can overflow. Few patterns are close enough to the state to have
//! a nonzero coarse part, so most sums read only the fine parts.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::{Error, Result};
use crate::kernels::binary::masked_sum::{
    add_signed_step, get_lane_index, load_in_bit_order, sum_masked,
};
use crate::kernels::binary::popcount::count_ones;
use crate::simd::load_store::store;
use crate::storage::bit_matrix::{BitMatrix, WORD_BITS};
use crate::storage::matrix::{Matrix, MatrixView};

const FINE_ROW: usize = 0;
const COARSE_ROW: usize = 1;
/// A flip changes a fine part by at most 2, so `radix / 4` flips change it by at most `radix / 2`.
const MIN_RADIX: usize = 4;

pub(super) struct SplitOverlaps<'a> {
    /// One row per unit and one bit per pattern.
    unit_bits: MatrixView<'a, u32>,
    pattern_count: usize,
    /// The fine and the coarse parts, in the lane order of the `masked_sum` kernels.
    parts: Matrix<i16>,
    radix: i32,
    /// Every coarse part outside these words is 0.
    coarse_words: Range<usize>,
    flips_until_carry: i32,
    overlap_sum: i64,
}

impl<'a> SplitOverlaps<'a> {
    /// `transposed_patterns` has one row per unit.
    pub(super) fn new(transposed_patterns: &'a BitMatrix) -> Result<Self> {
        let unit_count = transposed_patterns.row_count();
        let pattern_count = transposed_patterns.column_count();
        // The sum of either part over all patterns must fit in 32 bits.
        let radix = (i32::MAX as usize / pattern_count).min(i16::MAX as usize);
        if radix < MIN_RADIX || unit_count / radix >= radix {
            return Err(Error::Invalid(format!(
                "pattern_count is {pattern_count} with unit_count {unit_count}, expected few \
                 enough patterns that the sums of their overlaps fit in 32 bits"
            )));
        }
        Ok(Self {
            unit_bits: transposed_patterns.view(),
            pattern_count,
            parts: Matrix::zeros(2, pattern_count.next_multiple_of(WORD_BITS))?,
            radix: radix as i32,
            coarse_words: 0..0,
            flips_until_carry: 0,
            overlap_sum: 0,
        })
    }

    #[inline(always)]
    pub(super) fn pattern_count(&self) -> usize {
        self.pattern_count
    }

    #[inline(always)]
    pub(super) fn get_overlap(&self, pattern: usize) -> i32 {
        let fine = self.parts.row(FINE_ROW)[get_lane_index(pattern)];
        let coarse = self.parts.row(COARSE_ROW)[get_lane_index(pattern)];
        i32::from(fine) + self.radix * i32::from(coarse)
    }

    /// Replaces all overlaps.
    #[inline(always)]
    pub(super) fn load(&mut self, overlaps: &[i32]) {
        self.overlap_sum = overlaps.iter().map(|&overlap| i64::from(overlap)).sum();
        self.split_overlaps(|_, pattern| overlaps[pattern]);
    }

    /// Writes all overlaps to `output`, which is padded to whole words.
    #[inline(always)]
    pub(super) fn store<S: Simd>(&self, simd: S, output: &mut [i32]) {
        let fine_words = self.parts.row(FINE_ROW).as_chunks().0;
        let coarse_words = self.parts.row(COARSE_ROW).as_chunks().0;
        for (word, output) in output.as_chunks_mut::<WORD_BITS>().0.iter_mut().enumerate() {
            let fine = load_in_bit_order(simd, &fine_words[word]);
            let coarse = load_in_bit_order(simd, &coarse_words[word]);
            for half in 0..2 {
                store(fine[half] + coarse[half] * self.radix, &mut output[half * WORD_BITS / 2..]);
            }
        }
    }

    /// Returns a function from a unit's index `i` and value `y_i` to `Σ_p s_i(p)·M_p − P·y_i`.
    #[inline(always)]
    pub(super) fn make_field_reader<S: Simd>(&self, simd: S) -> impl FnMut(usize, i8) -> f64 {
        let unit_bits = self.unit_bits.data();
        let stride = self.unit_bits.stride();
        let coarse_words = &self.coarse_words;
        let fine = self.parts.row(FINE_ROW).as_chunks().0;
        let coarse = &self.parts.row(COARSE_ROW).as_chunks().0[coarse_words.clone()];
        let radix = i64::from(self.radix);
        let overlap_sum = self.overlap_sum;
        let pattern_count = self.pattern_count as i64;
        #[inline(always)]
        move |unit, value| {
            let bits = &unit_bits[unit * stride..unit * stride + fine.len()];
            // The sum over the patterns in which the unit is on.
            let mut on_sum = i64::from(sum_masked(simd, bits, fine));
            if !coarse.is_empty() {
                on_sum += radix * i64::from(sum_masked(simd, &bits[coarse_words.start..], coarse));
            }
            (2 * on_sum - (overlap_sum + pattern_count * i64::from(value))) as f64
        }
    }

    #[inline(always)]
    pub(super) fn apply_flip<S: Simd>(&mut self, simd: S, unit: usize, value_change: i8) {
        let bits = self.unit_bits.row(unit);
        let fine = self.parts.row_mut(FINE_ROW).as_chunks_mut().0;
        add_signed_step(simd, bits, value_change.into(), fine);
        let sign_sum = 2 * i64::from(count_ones(bits)) - self.pattern_count as i64;
        self.overlap_sum += i64::from(value_change) * sign_sum;
        self.flips_until_carry -= 1;
        if self.flips_until_carry == 0 {
            self.split_overlaps(Self::get_overlap);
        }
    }

    /// Stores `get_overlap(self, pattern)` for each pattern, with `|fine| <= radix / 2`.
    fn split_overlaps(&mut self, get_overlap: impl Fn(&Self, usize) -> i32) {
        let mut first_word = usize::MAX;
        let mut end_word = 0;
        for pattern in 0..self.pattern_count {
            let mut fine = get_overlap(self, pattern);
            let mut coarse = 0;
            if fine.abs() > self.radix / 2 {
                coarse = (fine + self.radix / 2).div_euclid(self.radix);
                fine -= coarse * self.radix;
                first_word = first_word.min(pattern / WORD_BITS);
                end_word = pattern / WORD_BITS + 1;
            }
            self.parts.row_mut(FINE_ROW)[get_lane_index(pattern)] = fine as i16;
            self.parts.row_mut(COARSE_ROW)[get_lane_index(pattern)] = coarse as i16;
        }
        self.coarse_words = first_word.min(end_word)..end_word;
        self.flips_until_carry = self.radix / MIN_RADIX as i32;
    }
}
