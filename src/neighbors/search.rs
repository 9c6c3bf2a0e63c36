//! Nearest-neighbor queries against a fixed set of units.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::chunk_search::ChunkSearch;
use super::entry::Entry;
use super::history::{HistoryAction, HistoryRows, SearchHistory};
use super::index::bounding_box::{BoundingBoxIndex, BoundingBoxWorkspace};
use super::index::select::{IndexCache, SearchRequest, Selection};
use super::index::sparse_query;
use super::metric::Metric;
use super::metric_transform::MetricTransform;
use super::pairwise::compute_distance_matrix;
use super::prototypes::Prototypes;
use super::refine::{NO_INDEX, NearestResult};
use crate::dispatch;
use crate::error::{Error, Result, check_size};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::simd::load_store::splat;
use crate::storage::allocation::allocate_zeros;
use crate::storage::csr::CsrView;
use crate::storage::matrix::MatrixView;

/// Unit indices are tracked in float lanes, and `f32` represents integers exactly up to this.
pub(crate) const MAX_UNIT_COUNT: usize = 1 << 24;

#[derive(Clone, Copy)]
pub(crate) enum NeighborCount {
    One = 1,
    Two = 2,
}

/// The output of a search, which writes every element.
pub(crate) struct Neighbors<'a, T> {
    pub(crate) count: NeighborCount,
    /// The `count` nearest units to each query, nearest first. If there is only one unit, it has
    /// both ranks.
    pub(crate) indices: &'a mut [i64],
    /// The distance from each query to its nearest unit.
    pub(crate) distances: &'a mut [T],
}

/// A copy of the units, with the indexes that have been built over them so far.
///
/// Queries may arrive in several calls. No result depends on how they are divided into calls, or on
/// the index that a call selects.
pub(crate) struct NearestNeighbors<T> {
    prototypes: Prototypes<T>,
    expected_query_count: usize,
    indexes: IndexCache<T>,
}

impl<T: Float> NearestNeighbors<T> {
    /// `expected_query_count` estimates the total over all calls, and decides which indexes are
    /// worth building.
    pub(crate) fn new(
        units: MatrixView<T>,
        transform: MetricTransform<T>,
        expected_query_count: usize,
    ) -> Result<Self> {
        if units.row_count() > MAX_UNIT_COUNT {
            return Err(Error::Invalid(format!(
                "the number of units is {}, expected at most {MAX_UNIT_COUNT}",
                units.row_count()
            )));
        }
        let prototypes = dispatch!(simd => Prototypes::new(simd, units, transform))?;
        Ok(Self { prototypes, expected_query_count, indexes: IndexCache::default() })
    }

    /// Returns the units after the metric transform, one per row.
    pub(crate) fn get_transformed_units(&self) -> MatrixView<'_, T> {
        self.prototypes.view()
    }

    /// Returns the estimated cycles to compare `query_count` queries with every unit.
    pub(crate) fn estimate_cycles(&self, query_count: usize) -> usize {
        self.prototypes.view().data().len().saturating_mul(query_count) / 8
    }

    /// Returns the distance between the units with the indices `first` and `second`.
    pub(crate) fn compute_unit_distance(&self, first: usize, second: usize) -> f64 {
        let metric = self.prototypes.transform.metric;
        let units = self.prototypes.view();
        let reduced = metric.compute_reduced_distance_f64(units.row(first), units.row(second));
        if metric == Metric::Euclidean { reduced.sqrt() } else { reduced }
    }

    /// Returns the distances in row-major order, with one row per query and one column per unit.
    pub(crate) fn compute_distances(
        &self,
        executor: &mut Executor,
        queries: MatrixView<T>,
    ) -> Result<Vec<T>> {
        self.check_feature_count(queries.column_count())?;
        compute_distance_matrix(executor, &self.prototypes, queries)
    }

    /// Finds the nearest units to each query. `has_missing` must be true if `queries` has a NaN.
    pub(crate) fn find_nearest(
        &self,
        executor: &mut Executor,
        queries: MatrixView<T>,
        has_missing: bool,
        neighbors: &mut Neighbors<T>,
    ) -> Result {
        self.check_feature_count(queries.column_count())?;
        let prototypes = &self.prototypes;
        let query_count = queries.row_count();
        let neighbor_count = neighbors.count as usize;
        let total_query_count = self.expected_query_count.max(query_count);
        let request = SearchRequest { prototypes, neighbor_count, total_query_count };
        let selection = self.indexes.select_index(executor, request, queries)?;
        let Some(index) = selection.index else {
            neighbors.indices.fill(NO_INDEX.into());
            return self.search_unresolved(executor, request, queries, neighbors);
        };

        let cycles_per_query = selection.cycles_per_query;
        let search = ChunkSearch {
            prototypes,
            index,
            neighbor_count,
            has_missing,
            cycles_per_query,
            history_action: HistoryAction::None,
        };
        let plan = search.plan_chunks(executor, query_count);
        let has_unresolved = AtomicBool::new(false);
        executor.map_rows_init(
            plan,
            (queries, &mut neighbors.indices[..], &mut neighbors.distances[..]),
            || search.create_workspace(plan.rows_per_chunk()),
            |workspace, (queries, indices, distances), _| {
                if !workspace.search_chunk(queries, HistoryRows::default(), indices, distances)? {
                    has_unresolved.store(true, Relaxed);
                }
                Ok(())
            },
        )?;
        if has_unresolved.into_inner() {
            self.search_unresolved(executor, request, queries, neighbors)?;
        }
        Ok(())
    }

    /// Selects an index for `queries`, which have no NaN, so that the caller can search them chunk by
    /// chunk. Returns `None` unless the metric is Euclidean.
    pub(crate) fn prepare_chunk_search(
        &self,
        executor: &mut Executor,
        queries: MatrixView<T>,
        rows_per_chunk: usize,
        history: &mut SearchHistory,
    ) -> Result<Option<ChunkSearch<'_, T>>> {
        self.check_feature_count(queries.column_count())?;
        let prototypes = &self.prototypes;
        if prototypes.transform.metric != Metric::Euclidean {
            return Ok(None);
        }
        let total_query_count = self.expected_query_count.max(queries.row_count());
        let request = SearchRequest { prototypes, neighbor_count: 1, total_query_count };
        let Selection { index, cycles_per_query } =
            self.indexes.select_index(executor, request, queries)?;
        let Some(index) = index else { return Ok(None) };
        let plan =
            RowPlan::new(queries.row_count(), cycles_per_query).with_rows_per_chunk(rows_per_chunk);
        let history_action = history.start_search(
            executor,
            prototypes.view(),
            plan,
            cycles_per_query,
            |executor| self.indexes.get_quantized_index(executor, prototypes, queries),
        )?;
        Ok(Some(ChunkSearch {
            prototypes,
            index,
            neighbor_count: 1,
            has_missing: false,
            cycles_per_query,
            history_action,
        }))
    }

    /// Returns whether [`NearestNeighbors::find_nearest_sparse`] supports these units and metric.
    pub(crate) fn supports_sparse_queries(&self) -> bool {
        let Prototypes { transform, supports_euclidean_index, .. } = &self.prototypes;
        transform.metric != Metric::Cosine
            || (*supports_euclidean_index && transform.standardization.is_none())
    }

    /// [`NearestNeighbors::find_nearest`] in time proportional to the stored values. Each row of
    /// `queries` must have increasing columns below `column_count`, and no NaN.
    pub(crate) fn find_nearest_sparse(
        &self,
        executor: &mut Executor,
        queries: CsrView<T>,
        column_count: usize,
        neighbors: &mut Neighbors<T>,
    ) -> Result {
        self.check_feature_count(column_count)?;
        if !self.supports_sparse_queries() {
            return Err(Error::Invalid(
                "queries is sparse, expected a dense matrix for the cosine metric with \
                 standardization or with a zero unit"
                    .into(),
            ));
        }
        let units = self.prototypes.view();
        let transform = &self.prototypes.transform;
        let query_count = queries.row_count();
        let neighbor_count = neighbors.count as usize;
        let index = self.indexes.get_sparse_query_index(executor, &self.prototypes)?;
        let cycles_per_query =
            sparse_query::estimate_cycles(units, queries.values.len() / query_count.max(1));
        // A zero vector is orthogonal to every unit, so all units tie.
        let mut zero_vector_result = NearestResult::new(0, T::from_f64(2.0));
        zero_vector_result.second_index = u32::from(units.row_count() > 1);

        executor.map_rows_init(
            RowPlan::new(query_count, cycles_per_query),
            (queries, &mut neighbors.indices[..], &mut neighbors.distances[..]),
            || index.create_workspace(),
            |workspace, (queries, indices, distances), _| {
                for (row, indices) in indices.chunks_exact_mut(neighbor_count).enumerate() {
                    let entries = &mut workspace.entries;
                    entries.clear();
                    entries.extend(queries.row(row).map(|(feature, value)| Entry { feature, value }));
                    let result = if transform.apply_to_entries(entries, column_count)? {
                        dispatch!(simd => index.search_entries(simd, workspace, units, neighbor_count))
                    } else {
                        zero_vector_result
                    };
                    result.write_indices(indices);
                    distances[row] = transform.metric.convert_to_distance(result.reduced_distance);
                }
                Ok(())
            },
        )
    }

    fn check_feature_count(&self, column_count: usize) -> Result {
        check_size("the number of columns in queries", column_count, self.prototypes.feature_count)
    }

    /// Searches the bounding-box index for each query whose nearest unit is `NO_INDEX`.
    fn search_unresolved(
        &self,
        executor: &mut Executor,
        request: SearchRequest<T>,
        queries: MatrixView<T>,
        neighbors: &mut Neighbors<T>,
    ) -> Result {
        let SearchRequest { prototypes, neighbor_count, .. } = request;
        let index = self.indexes.get_bounding_box_index(executor, request)?;
        executor.map_rows_init(
            RowPlan::new(queries.row_count(), prototypes.estimate_exhaustive_cycles()),
            (queries, &mut neighbors.indices[..], &mut neighbors.distances[..]),
            || Ok((index.create_workspace()?, allocate_zeros(1, prototypes.feature_count)?)),
            |(workspace, query), (queries, indices, distances), _| {
                for (row, indices) in indices.chunks_exact_mut(neighbor_count).enumerate() {
                    if indices[0] == i64::from(NO_INDEX) {
                        distances[row] = dispatch!(simd => {
                            self.search_boxes(simd, index, workspace, queries.row(row), query, indices)
                        })?;
                    }
                }
                Ok(())
            },
        )
    }

    /// Fills `indices` with the nearest units to `query`, and returns the distance to the first.
    #[simd]
    fn search_boxes<S: Simd>(
        &self,
        simd: S,
        index: &BoundingBoxIndex<T>,
        workspace: &mut BoundingBoxWorkspace<T>,
        query: &[T],
        transformed_query: &mut [T],
        indices: &mut [i64],
    ) -> Result<T> {
        self.prototypes.transform_query(simd, query, transformed_query)?;
        let units = self.prototypes.view();
        let result = index.search(simd, workspace, units, transformed_query, indices.len());
        result.write_indices(indices);
        let reduced = splat(simd, result.reduced_distance);
        Ok(workspace.masked_query.convert_to_distances::<S>(reduced)[0])
    }
}
