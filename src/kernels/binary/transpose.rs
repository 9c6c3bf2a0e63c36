//! Transposes a bit matrix.

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::bit_sliced::{BitPlane, PLANE_LANES, transpose_bit_blocks};
use crate::dispatch;
use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::simd::load_store::load_partial;
use crate::simd::prefetch::prefetch_cache_line;
use crate::storage::bit_matrix::{BitMatrix, COLUMN_BLOCK_BITS, WORD_BITS};
use crate::storage::matrix::MatrixView;

/// One vector of each input row produces this many output rows.
const ROWS_PER_CHUNK: usize = PLANE_LANES;
const WORDS_PER_BLOCK: usize = COLUMN_BLOCK_BITS / WORD_BITS;

pub(crate) fn transpose_bit_matrix(
    executor: &mut Executor,
    input: &BitMatrix,
) -> Result<BitMatrix> {
    let mut output = BitMatrix::zeros(input.column_count(), input.row_count())?;
    let stride = output.stride();
    let plan = RowPlan::new(output.row_count(), 8 * stride).with_rows_per_chunk(ROWS_PER_CHUNK);
    executor.map_rows(plan, output.words_mut(), |words, chunk| {
        let first_word = chunk.rows.start / WORD_BITS;
        dispatch!(simd => transpose_chunk(simd, input.view(), first_word, words, stride));
        Ok(())
    })?;
    Ok(output)
}

/// Transposes the vector at `first_word` of each input row into the rows of `output`.
#[simd]
fn transpose_chunk<S: Simd>(
    simd: S,
    input: MatrixView<u32>,
    first_word: usize,
    output: &mut [u32],
    output_stride: usize,
) {
    for (block_index, input_rows) in input.row_chunks(COLUMN_BLOCK_BITS).enumerate() {
        let mut words = [[BitPlane::default(); WORD_BITS]; WORDS_PER_BLOCK];
        for (plane, input_row) in words.as_flattened_mut().iter_mut().zip(input_rows.iter_rows()) {
            let values = &input_row[first_word..];
            prefetch_cache_line(values.as_ptr().wrapping_add(COLUMN_BLOCK_BITS * input.stride()));
            load_partial::<S, u32x16<S>>(simd, values).store_array(plane);
        }
        for planes in &mut words {
            transpose_bit_blocks(simd, planes);
        }
        // Each output row is a cache miss, so it receives a whole column block at once.
        for (column, output_row) in output.chunks_exact_mut(output_stride).enumerate() {
            let block = &mut output_row.as_chunks_mut::<WORDS_PER_BLOCK>().0[block_index];
            for (word, planes) in block.iter_mut().zip(&words) {
                *word = planes[column % WORD_BITS][column / WORD_BITS];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::binary::random::generate_random_bits;

    #[test]
    fn transpose_swaps_rows_and_columns() {
        Executor::run_uninterrupted(2, |executor| {
            let input = generate_random_bits(executor, 70, 600, 0).unwrap();
            let output = transpose_bit_matrix(executor, &input).unwrap();
            for row in 0..70 {
                for column in 0..600 {
                    assert_eq!(output.get_sign(column, row), input.get_sign(row, column));
                }
            }
        });
    }
}
