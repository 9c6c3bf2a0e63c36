//! A row-major matrix of bits. Column `i` of a row is bit `i % 32` of its word `i / 32`.
//!
//! Conversions and SIMD-specific layouts are in `kernels::binary`.

use super::allocation::allocate_zeros;
use super::matrix::MatrixView;
use crate::error::Result;

pub(crate) const WORD_BITS: usize = u32::BITS as usize;
/// The number of columns that a kernel processes at once. Rows are zero-padded to a multiple of it.
pub(crate) const COLUMN_BLOCK_BITS: usize = 4 * WORD_BITS;

/// Returns the number of words in a padded row of `bit_count` bits.
pub(crate) fn get_word_count(bit_count: usize) -> usize {
    bit_count.next_multiple_of(COLUMN_BLOCK_BITS) / WORD_BITS
}

/// Iterates over the indices of the set bits of `mask` in ascending order.
#[inline(always)]
pub(crate) fn iter_set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest_index = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lowest_index
    })
}

/// Iterates over the words of a padded row whose `bit_count` bits are all set.
pub(crate) fn iter_all_ones_words(bit_count: usize) -> impl Iterator<Item = u32> {
    (0..get_word_count(bit_count)).map(move |word_index| {
        let set_count = bit_count.saturating_sub(word_index * WORD_BITS).min(WORD_BITS);
        ((1_u64 << set_count) - 1) as u32
    })
}

/// Returns a padded row whose `bit_count` bits are all set.
pub(crate) fn make_all_ones_row(bit_count: usize) -> Result<Vec<u32>> {
    let mut row = allocate_zeros(1, get_word_count(bit_count))?;
    for (word, value) in row.iter_mut().zip(iter_all_ones_words(bit_count)) {
        *word = value;
    }
    Ok(row)
}

pub(crate) struct BitMatrix {
    words: Vec<u32>,
    row_count: usize,
    column_count: usize,
}

impl BitMatrix {
    pub(crate) fn zeros(row_count: usize, column_count: usize) -> Result<Self> {
        let words = allocate_zeros(row_count, get_word_count(column_count))?;
        Ok(Self { words, row_count, column_count })
    }

    pub(crate) fn row_count(&self) -> usize {
        self.row_count
    }

    pub(crate) fn column_count(&self) -> usize {
        self.column_count
    }

    /// The number of words per row, including the padding.
    #[inline(always)]
    pub(crate) fn stride(&self) -> usize {
        get_word_count(self.column_count)
    }

    /// The matrix of words, including the padding.
    #[inline(always)]
    pub(crate) fn view(&self) -> MatrixView<'_, u32> {
        MatrixView::new(&self.words, self.row_count, self.stride())
    }

    /// All words in row-major order. The caller must leave the padding bits clear.
    pub(crate) fn words_mut(&mut self) -> &mut [u32] {
        &mut self.words
    }

    /// Returns +1 if the bit is set and −1 if it is clear.
    #[inline(always)]
    pub(crate) fn get_sign(&self, row: usize, column: usize) -> i8 {
        let word = self.view().row(row)[column / WORD_BITS];
        2 * (word >> (column % WORD_BITS) & 1) as i8 - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_ones_row_has_zero_padding() {
        assert_eq!(make_all_ones_row(35).unwrap(), [u32::MAX, 0b111, 0, 0]);
        assert_eq!(make_all_ones_row(128).unwrap(), [u32::MAX; 4]);
    }

    #[test]
    fn set_bits_are_in_ascending_order() {
        assert!(iter_set_bits(1 << 63 | 0b1001).eq([0, 3, 63]));
    }
}
