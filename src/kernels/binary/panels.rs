//! The bit matrix layout that the popcount kernel reads.

use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{BitMatrix, WORD_BITS};
use crate::storage::matrix::Matrix;

/// The number of rows per panel, which is the number of words in one vector.
pub(crate) const PANEL_ROWS: usize = 16;

/// A bit matrix in panels of [`PANEL_ROWS`] rows. A panel interleaves its rows word by word, so
/// each lane holds one row and no sum crosses lanes. Lanes past the last row repeat that row.
pub(crate) struct BitPanels {
    /// One row per panel.
    words: Matrix<u32>,
    row_count: usize,
    column_count: usize,
}

impl BitPanels {
    pub(crate) fn new(executor: &mut Executor, bits: &BitMatrix) -> Result<Self> {
        let row_count = bits.row_count();
        let word_count = bits.column_count().div_ceil(WORD_BITS);
        let mut words = Matrix::zeros(row_count.div_ceil(PANEL_ROWS), word_count * PANEL_ROWS)?;
        let plan = RowPlan::new(words.row_count(), 2 * PANEL_ROWS * word_count);
        executor.map_rows(plan, words.as_row_block_mut(), |mut chunk, _| {
            for (offset, panel_index) in chunk.row_range().enumerate() {
                let rows: [&[u32]; PANEL_ROWS] = std::array::from_fn(|lane| {
                    let row = (panel_index * PANEL_ROWS + lane).min(row_count - 1);
                    &bits.view().row(row)[..word_count]
                });
                let vectors = chunk.padded_row_mut(offset).as_chunks_mut::<PANEL_ROWS>().0;
                for (word_index, vector) in (0..word_count).zip(vectors) {
                    for lane in 0..PANEL_ROWS {
                        vector[lane] = rows[lane][word_index];
                    }
                }
            }
            Ok(())
        })?;
        Ok(Self { words, row_count, column_count: bits.column_count() })
    }

    /// Allocates rows without set bits, for [`BitPanels::set_row`]. The padding lanes stay empty.
    pub(crate) fn zeros(row_count: usize, column_count: usize) -> Result<Self> {
        let word_count = column_count.div_ceil(WORD_BITS);
        let words = Matrix::zeros(row_count.div_ceil(PANEL_ROWS), word_count * PANEL_ROWS)?;
        Ok(Self { words, row_count, column_count })
    }

    /// Replaces one row by a row of a [`BitMatrix`].
    #[inline]
    pub(crate) fn set_row(&mut self, row: usize, words: &[u32]) {
        let vectors = self.words.row_mut(row / PANEL_ROWS).as_chunks_mut::<PANEL_ROWS>().0;
        for (vector, &word) in vectors.iter_mut().zip(words) {
            vector[row % PANEL_ROWS] = word;
        }
    }

    #[inline(always)]
    pub(crate) fn row_count(&self) -> usize {
        self.row_count
    }

    #[inline(always)]
    pub(crate) fn column_count(&self) -> usize {
        self.column_count
    }

    /// The number of words per row of bits, without padding.
    #[inline(always)]
    pub(super) fn words_per_row(&self) -> usize {
        self.words.column_count() / PANEL_ROWS
    }

    /// Iterates over the panels, starting with the one that contains `first_row`.
    #[inline(always)]
    pub(super) fn iter_panels(
        &self,
        first_row: usize,
    ) -> impl Iterator<Item = &[[u32; PANEL_ROWS]]> {
        let indices = first_row / PANEL_ROWS..self.words.row_count();
        indices.map(|index| self.words.row(index).as_chunks().0)
    }

    /// Estimates the cycles for the dot products of one vector with all rows.
    pub(crate) fn estimate_dot_cycles(&self) -> usize {
        self.row_count.next_multiple_of(PANEL_ROWS) * self.column_count / 128 + 60
    }

    /// Allocates one dot product per row, padded to whole panels.
    pub(crate) fn allocate_dot_products(&self) -> Result<Vec<i32>> {
        allocate_zeros(self.words.row_count(), PANEL_ROWS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::binary::random::generate_random_bits;

    #[test]
    fn each_lane_holds_one_row_and_padding_repeats_last_row() {
        Executor::run_uninterrupted(2, |executor| {
            let bits = generate_random_bits(executor, 70, 600, 0).unwrap();
            let panels = BitPanels::new(executor, &bits).unwrap();
            for row in 0..80 {
                let panel = panels.iter_panels(row).next().unwrap();
                let actual: Vec<u32> = panel.iter().map(|words| words[row % PANEL_ROWS]).collect();
                assert_eq!(actual, bits.view().row(row.min(69))[..19]);
            }
        });
    }
}
