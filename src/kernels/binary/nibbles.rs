//! The bit matrix layout that the signed-sum kernel reads.

use fearless_simd::{mask16x32, prelude::*, u16x32};
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::storage::bit_matrix::{BitMatrix, COLUMN_BLOCK_BITS, WORD_BITS};
use crate::storage::matrix::{Matrix, MatrixView, RowBlockMut};

/// The number of rows in a group, whose bits in one column form a nibble.
pub(super) const NIBBLE_BITS: usize = 4;
const BLOCKS_PER_CHUNK: usize = 4;

/// A bit matrix with one byte per column and group of four rows. The byte holds their four bits.
///
/// Bytes are ordered by column block, then by row group. Within each 64-byte vector, the even
/// bytes are the first 32 columns and the odd bytes are the last 32.
pub(crate) struct NibbleMatrix {
    /// One row per column block.
    bytes: Matrix<u8>,
}

impl NibbleMatrix {
    pub(crate) fn new(executor: &mut Executor, bits: &BitMatrix) -> Result<Self> {
        let block_count = bits.column_count().div_ceil(COLUMN_BLOCK_BITS);
        let group_count = bits.row_count().div_ceil(NIBBLE_BITS);
        let mut bytes = Matrix::zeros(block_count, group_count * COLUMN_BLOCK_BITS)?;
        let plan =
            RowPlan::new(block_count, 64 * group_count).with_rows_per_chunk(BLOCKS_PER_CHUNK);
        executor.map_rows(plan, bytes.as_row_block_mut(), |mut chunk, _| {
            dispatch!(simd => interleave_rows(simd, bits.view(), &mut chunk));
            Ok(())
        })?;
        Ok(Self { bytes })
    }

    /// Returns the nibbles of one column block, indexed by row group.
    #[inline(always)]
    pub(super) fn get_column_block(&self, block_index: usize) -> &[[u8; COLUMN_BLOCK_BITS]] {
        self.bytes.row(block_index).as_chunks().0
    }
}

/// Fills the column blocks that `output` covers.
#[simd]
fn interleave_rows<S: Simd>(simd: S, bits: MatrixView<u32>, output: &mut RowBlockMut<u8>) {
    let zero = u16x32::splat(simd, 0);
    for (group_index, group) in bits.row_chunks(NIBBLE_BITS).enumerate() {
        for (offset, block_index) in output.row_range().enumerate() {
            let block = output.padded_row_mut(offset);
            let group_bytes = &mut block[group_index * COLUMN_BLOCK_BITS..][..COLUMN_BLOCK_BITS];
            let even_words = (block_index * COLUMN_BLOCK_BITS / WORD_BITS..).step_by(2);
            for (even_word, bytes) in even_words.zip(group_bytes.chunks_mut(2 * WORD_BITS)) {
                let mut byte_pairs = zero;
                for (bit, row) in group.iter_rows().enumerate() {
                    for (word, value) in [(even_word, 1 << bit), (even_word + 1, 0x100 << bit)] {
                        let is_set = mask16x32::from_bitmask(simd, row[word].into());
                        byte_pairs |= is_set.select(u16x32::splat(simd, value), zero);
                    }
                }
                byte_pairs.to_bytes().store_slice(bytes);
            }
        }
    }
}
