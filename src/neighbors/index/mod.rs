//! The search algorithms, and the choice among them.
//!
//! Each algorithm narrows the units down to the candidates that rounding error cannot separate, and
//! passes those to `refine`. All of them therefore return the same unit.
//!
//! The variants of [`Index`] are Euclidean. `bounding_box` is the fallback for other metrics and
//! for queries with missing features. To add an algorithm, add a variant with its arm in
//! [`Index::create_search_fn`], and its cost estimate in `select`.

pub(super) mod bounding_box;
mod box_tree;
pub(super) mod drift_bounds;
pub(super) mod drifts;
mod fused_gemm;
mod kd_leaves;
mod packed;
mod pca;
mod pca_pruning;
mod projection;
pub(super) mod quantized;
mod query_packer;
mod scan;
pub(super) mod select;
mod sorted_points;
pub(super) mod sparse_query;
#[cfg(test)]
mod tests;
mod top2;
mod uniform_grid;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::refine::{NearestResult, find_nearest_candidate};
use crate::dispatch;
use crate::error::Result;
use crate::simd::float::Float;
use crate::storage::matrix::MatrixView;
use fused_gemm::GemmIndex;
use pca_pruning::PcaPruningIndex;
use quantized::QuantizedIndex;
use sparse_query::SparseQueryIndex;
use uniform_grid::GridIndex;

/// A Euclidean search algorithm, with the data that it has precomputed from the units.
#[derive(Clone, Copy)]
pub(super) enum Index<'a, T> {
    /// Subtracts each query from every unit, and precomputes nothing.
    Exhaustive,
    /// Scores all units in a matrix product.
    Gemm(&'a GemmIndex<T>),
    /// Scores all units in a matrix product of 16-bit integers.
    Quantized(&'a QuantizedIndex<T>),
    /// Scores all units, and skips the zeros of each query.
    SparseQuery(&'a SparseQueryIndex<T>),
    /// Scores the candidates of the grid cell that contains a query with few features.
    Grid(&'a GridIndex<T>),
    /// Excludes most units by lower bounds. Only this variant can find two neighbors.
    PcaPruning(&'a PcaPruningIndex<T>),
}

/// Writes one result per query. It owns its workspace, so each thread creates its own.
pub(super) type SearchFn<'a, T> = Box<dyn FnMut(MatrixView<T>, &mut [NearestResult<T>]) + 'a>;

impl<'a, T: Float> Index<'a, T> {
    /// Returns the number of queries per call below which the search is slower per query.
    pub(super) fn get_min_chunk_length(self, units: MatrixView<T>) -> usize {
        match self {
            // The more queries are sorted together, the more candidates a block of them shares.
            Self::PcaPruning(_) => {
                (4 * units.row_count()).min((1 << 20) / units.column_count()).max(1024)
            }
            Self::Grid(_) => uniform_grid::CHUNK_LENGTH,
            _ => 192,
        }
    }

    /// `units` must be the units that the index was built from. Each call of the function may have up
    /// to `max_query_count` queries.
    pub(super) fn create_search_fn(
        self,
        units: MatrixView<'a, T>,
        neighbor_count: usize,
        max_query_count: usize,
    ) -> Result<SearchFn<'a, T>> {
        Ok(match self {
            Self::Exhaustive => Box::new(move |queries, results| {
                dispatch!(simd => search_exhaustively(simd, units, queries, results));
            }),
            Self::Gemm(index) => {
                let mut workspace = dispatch!(simd => index.create_workspace(simd))?;
                Box::new(move |queries, results| {
                    dispatch!(simd => index.search(simd, &mut workspace, units, queries, results));
                })
            }
            Self::Quantized(index) => {
                let mut workspace = index.create_workspace()?;
                Box::new(move |queries, results| {
                    dispatch!(simd => index.search(simd, &mut workspace, units, queries, results));
                })
            }
            Self::SparseQuery(index) => {
                let mut workspace = index.create_workspace()?;
                Box::new(move |queries, results| {
                    dispatch!(simd => index.search(simd, &mut workspace, units, queries, results));
                })
            }
            Self::Grid(index) => {
                let mut workspace = index.create_workspace(max_query_count)?;
                Box::new(move |queries, results| {
                    dispatch!(simd => index.search(simd, &mut workspace, units, queries, results));
                })
            }
            Self::PcaPruning(index) => {
                let mut workspace = index.create_workspace(max_query_count)?;
                Box::new(move |queries, results| {
                    dispatch!(simd => {
                        index.search(simd, &mut workspace, units, queries, neighbor_count, results)
                    });
                })
            }
        })
    }
}

#[simd]
fn search_exhaustively<T: Float, S: Simd>(
    simd: S,
    units: MatrixView<T>,
    queries: MatrixView<T>,
    results: &mut [NearestResult<T>],
) {
    for (query, result) in queries.iter_rows().zip(results) {
        *result = find_nearest_candidate(simd, units, query, 0..units.row_count());
    }
}
