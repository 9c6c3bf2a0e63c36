//! Gathers the rows of a batch from dense or sparse training data.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load_partial, store};
use crate::simd::prefetch::prefetch_cache_line;
use crate::storage::allocation::{allocate_with_capacity, allocate_zeros};
use crate::storage::csr::CsrView;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

/// A shuffled row is prefetched about this many vectors before it is copied.
const PREFETCH_DISTANCE_VECTORS: usize = 32;

/// Copies the columns `features` of the rows `order[positions]` of `inputs` to `target`, and
/// prefetches the rows that follow in `order`.
#[inline(always)]
pub(super) fn gather_dense_rows<T: Float, S: Simd>(
    simd: S,
    inputs: MatrixView<T>,
    order: &[i64],
    positions: Range<usize>,
    features: Range<usize>,
    target: &mut Matrix<T>,
) {
    let get_values = |position: usize| &inputs.row(order[position] as usize)[features.clone()];
    let prefetch_distance =
        (PREFETCH_DISTANCE_VECTORS * T::LANES / features.len()).clamp(2, PREFETCH_DISTANCE_VECTORS);
    for (row, position) in positions.enumerate() {
        let values = get_values(position);
        let future_values = get_values((position + prefetch_distance).min(order.len() - 1));
        // An unaligned row ends in one more cache line than it has vectors.
        prefetch_cache_line(&raw const future_values[future_values.len() - 1]);
        let target_vectors = target.padded_row_mut(row).chunks_exact_mut(T::LANES);
        for (offset, vector) in (0..).step_by(T::LANES).zip(target_vectors) {
            prefetch_cache_line(future_values.as_ptr().wrapping_add(offset));
            store(load_partial::<S, Vector<T, S>>(simd, &values[offset..]), vector);
        }
    }
}

/// Selected rows of a CSR matrix. The forward pass reads them by row, from the original matrix, and
/// the gradient reads a transposed copy.
pub(super) struct SparseBatch<T> {
    /// The start and end of each selected row in the entries of the original matrix.
    row_spans: Vec<[i64; 2]>,
    /// The start and end of each column in `entry_rows` and `entry_values`.
    column_spans: Vec<[i64; 2]>,
    entry_rows: Vec<i64>,
    entry_values: Vec<T>,
}

impl<T: Float> SparseBatch<T> {
    pub(super) fn new(row_capacity: usize, column_count: usize) -> Result<Self> {
        Ok(Self {
            row_spans: allocate_with_capacity(row_capacity)?,
            column_spans: allocate_zeros(1, column_count)?,
            entry_rows: Vec::new(),
            entry_values: Vec::new(),
        })
    }

    /// Selects the rows `samples` of `inputs`, and transposes them with a counting sort.
    pub(super) fn select_rows(&mut self, inputs: CsrView<T>, samples: &[i64]) -> Result {
        self.row_spans.clear();
        self.row_spans.extend(samples.iter().map(|&sample| inputs.spans[sample as usize]));
        let selected = CsrView { spans: &self.row_spans, ..inputs };

        // Count each column's entries in the end of its span.
        self.column_spans.fill([0; 2]);
        for row in 0..samples.len() {
            for (column, _) in selected.row(row) {
                self.column_spans[column][1] += 1;
            }
        }
        let mut entry_count = 0;
        for span in &mut self.column_spans {
            let column_length = span[1];
            *span = [entry_count; 2];
            entry_count += column_length;
        }

        if self.entry_values.len() < entry_count as usize {
            // Twice the needed capacity makes another reallocation unlikely.
            self.entry_rows = allocate_zeros(2, entry_count as usize)?;
            self.entry_values = allocate_zeros(2, entry_count as usize)?;
        }
        for row in 0..samples.len() {
            for (column, value) in selected.row(row) {
                let end = &mut self.column_spans[column][1];
                self.entry_rows[*end as usize] = row as i64;
                self.entry_values[*end as usize] = value;
                *end += 1;
            }
        }
        Ok(())
    }

    /// Returns the selected rows. `inputs` must be the matrix that they were selected from.
    pub(super) fn get_rows<'a>(&'a self, inputs: CsrView<'a, T>) -> InputMatrix<'a, T> {
        InputMatrix::Csr(CsrView { spans: &self.row_spans, ..inputs }, self.column_spans.len())
    }

    pub(super) fn get_transposed_rows(&self) -> InputMatrix<'_, T> {
        let transposed = CsrView {
            spans: &self.column_spans,
            columns: &self.entry_rows,
            values: &self.entry_values,
        };
        InputMatrix::Csr(transposed, self.row_spans.len())
    }
}
