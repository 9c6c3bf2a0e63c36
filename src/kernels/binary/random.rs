//! Random bit matrices.

use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::random::RandomStream;
use crate::storage::bit_matrix::{BitMatrix, WORD_BITS};

/// Returns independent, uniformly distributed bits. Each row has its own random stream.
pub(crate) fn generate_random_bits(
    executor: &mut Executor,
    row_count: usize,
    column_count: usize,
    seed: u64,
) -> Result<BitMatrix> {
    let mut matrix = BitMatrix::zeros(row_count, column_count)?;
    let stride = matrix.stride();
    let word_count = column_count.div_ceil(WORD_BITS);
    let excess_bit_count = word_count * WORD_BITS - column_count;
    executor.map_rows(
        RowPlan::new(row_count, 4 * stride),
        matrix.words_mut(),
        |words, chunk| {
            for (row, words) in chunk.rows.zip(words.chunks_mut(stride)) {
                let mut stream = RandomStream::new(seed, row as u64);
                words[..word_count].fill_with(|| stream.sample_below(1 << WORD_BITS) as u32);
                words[word_count - 1] >>= excess_bit_count;
            }
            Ok(())
        },
    )?;
    Ok(matrix)
}
