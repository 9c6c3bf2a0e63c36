//! Prepares a chunk of queries for a Euclidean index.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::metric_transform::MetricTransform;
use super::refine::NearestResult;
use crate::error::Result;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;

/// The transformed queries that a Euclidean index can search, stored contiguously. Queries with
/// missing values, and zero vectors under the cosine metric, are omitted.
pub(super) struct QueryBuffer<T> {
    values: Vec<T>,
    /// The row that each stored query has in its chunk.
    source_rows: Vec<usize>,
    row_count: usize,
    feature_count: usize,
}

impl<T: Float> QueryBuffer<T> {
    pub(super) fn new(max_row_count: usize, feature_count: usize) -> Result<Self> {
        Ok(Self {
            values: allocate_zeros(max_row_count, feature_count)?,
            source_rows: allocate_zeros(max_row_count, 1)?,
            row_count: 0,
            feature_count,
        })
    }

    /// Replaces the contents with the searchable rows of `queries`.
    #[simd]
    pub(super) fn gather_queries<S: Simd>(
        &mut self,
        simd: S,
        transform: &MetricTransform<T>,
        queries: MatrixView<T>,
    ) -> Result {
        let mut row_count = 0;
        for (source_row, query) in queries.iter_rows().enumerate() {
            let output = &mut self.values[row_count * query.len()..][..query.len()];
            self.source_rows[row_count] = source_row;
            row_count += usize::from(transform.apply(simd, query, output)?);
        }
        self.row_count = row_count;
        Ok(())
    }

    pub(super) fn view(&self) -> MatrixView<'_, T> {
        let values = &self.values[..self.row_count * self.feature_count];
        MatrixView::new(values, self.row_count, self.feature_count)
    }

    /// Moves the results of the stored queries from the start of `results` to their source rows.
    pub(super) fn scatter_results(&self, results: &mut [NearestResult<T>]) {
        for (row, &source_row) in self.source_rows[..self.row_count].iter().enumerate().rev() {
            results.swap(row, source_row);
        }
    }
}
