//! Reads the format of `np.packbits`, where the first column is a byte's most significant bit.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::{Result, check_size};
use crate::parallel::{Executor, RowPlan};
use crate::storage::bit_matrix::BitMatrix;
use crate::storage::matrix::MatrixView;

/// Returns 32 columns of a packed row with the first column in the most significant bit.
/// Columns past the end of `packed` are 0.
#[inline(always)]
pub(crate) fn read_packed_word(packed: &[u8], word_index: usize) -> u32 {
    let bytes = &packed[4 * word_index..];
    match bytes.first_chunk() {
        Some(&word_bytes) => u32::from_be_bytes(word_bytes),
        None => bytes.iter().rev().fold(0, |word, &byte| word >> 8 | u32::from(byte) << 24),
    }
}

/// Converts a packed row to the bit order of [`BitMatrix`].
#[simd]
pub(crate) fn read_packed_row<S: Simd>(_: S, packed: &[u8], words: &mut [u32]) {
    let (full_words, remainder) = packed.as_chunks();
    for (word, &bytes) in words.iter_mut().zip(full_words) {
        *word = u32::from_be_bytes(bytes).reverse_bits();
    }
    if !remainder.is_empty() {
        words[full_words.len()] = read_packed_word(remainder, 0).reverse_bits();
    }
}

/// Converts packed rows of `column_count` bits to a [`BitMatrix`].
pub(crate) fn read_packed_matrix(
    executor: &mut Executor,
    packed: MatrixView<u8>,
    column_count: usize,
) -> Result<BitMatrix> {
    check_size("the byte count of a packed row", packed.column_count(), column_count.div_ceil(8))?;
    let mut matrix = BitMatrix::zeros(packed.row_count(), column_count)?;
    let stride = matrix.stride();
    let plan = RowPlan::new(packed.row_count(), 4 * stride);
    executor.map_rows(plan, (matrix.words_mut(), packed), |(words, packed), _| {
        for (row, packed_row) in words.chunks_exact_mut(stride).zip(packed.iter_rows()) {
            dispatch!(simd => read_packed_row(simd, packed_row, row));
        }
        Ok(())
    })?;
    Ok(matrix)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::RandomStream;

    #[test]
    fn bit_matrix_matches_packed_input() {
        let mut stream = RandomStream::new(0, 0);
        let bytes: Vec<u8> = (0..70 * 75).map(|_| stream.sample_below(256) as u8).collect();
        let packed = MatrixView::new(&bytes, 70, 75);
        let matrix =
            Executor::run_uninterrupted(2, |executor| read_packed_matrix(executor, packed, 600))
                .unwrap();
        for row in 0..70 {
            for column in 0..600 {
                let is_set = packed.row(row)[column / 8] & 0x80 >> (column % 8) != 0;
                assert_eq!(matrix.get_sign(row, column) == 1, is_set);
            }
        }
    }
}
