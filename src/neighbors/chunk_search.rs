//! The search of a Euclidean index, one chunk of queries at a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::history::{HistoryAction, HistoryRows, SearchHistory};
use super::index::drift_bounds::DriftWorkspace;
use super::index::{Index, SearchFn};
use super::metric::Metric;
use super::prototypes::Prototypes;
use super::query_buffer::QueryBuffer;
use super::refine::NearestResult;
use crate::error::{Result, check_size};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;
use crate::{dispatch, tuning};

/// A common multiple of the query block sizes of all indexes.
const CHUNK_ALIGNMENT: usize = 64;
const MIN_CHUNKS_PER_THREAD: usize = 4;

/// The index that has been selected for one call.
pub(crate) struct ChunkSearch<'a, T> {
    pub(super) prototypes: &'a Prototypes<T>,
    pub(super) index: Index<'a, T>,
    pub(super) neighbor_count: usize,
    pub(super) has_missing: bool,
    pub(crate) cycles_per_query: usize,
    pub(super) history_action: HistoryAction<'a, T>,
}

/// The state of one thread.
pub(crate) struct ChunkWorkspace<'a, T> {
    algorithm: Algorithm<'a, T>,
    prototypes: &'a Prototypes<T>,
    /// `None` if `algorithm` can read the queries directly.
    query_buffer: Option<QueryBuffer<T>>,
    results: Vec<NearestResult<T>>,
}

enum Algorithm<'a, T> {
    Index { search: SearchFn<'a, T>, should_sort: bool },
    DriftBounds { workspace: Box<DriftWorkspace<'a, T>>, total_cycles: &'a AtomicUsize },
}

impl<T: Float> ChunkSearch<'_, T> {
    /// Returns the part of `history` that the chunks of this search need.
    pub(crate) fn get_history_rows<'h>(&self, history: &'h mut SearchHistory) -> HistoryRows<'h> {
        history.get_rows(&self.history_action)
    }

    /// Records in `history` that all chunks have been searched.
    pub(crate) fn finish(self, history: &mut SearchHistory) {
        history.finish_search(&self.history_action, self.cycles_per_query);
    }

    pub(super) fn plan_chunks(&self, executor: &Executor, query_count: usize) -> RowPlan {
        let plan = RowPlan::new(query_count, self.cycles_per_query);
        let preferred =
            plan.rows_per_chunk().max(self.index.get_min_chunk_length(self.prototypes.view()));
        let thread_count = executor
            .choose_thread_count(plan.estimated_cycles(), tuning::MIN_CYCLES_PER_THREAD.get());
        // A whole number of chunks per thread balances the load.
        let chunks_per_thread =
            query_count.div_ceil(thread_count * preferred).max(MIN_CHUNKS_PER_THREAD);
        let balanced = query_count
            .div_ceil(thread_count * chunks_per_thread)
            .next_multiple_of(CHUNK_ALIGNMENT);
        let interrupt_limit =
            (tuning::SEARCH_MAX_CYCLES_PER_CHUNK.get() / self.cycles_per_query).max(T::LANES);
        plan.with_rows_per_chunk(balanced.min(query_count).min(interrupt_limit))
    }

    /// Creates the state for chunks of up to `max_query_count` queries.
    pub(crate) fn create_workspace(&self, max_query_count: usize) -> Result<ChunkWorkspace<'_, T>> {
        let Self { prototypes, index, neighbor_count, has_missing, .. } = *self;
        let transform = &prototypes.transform;
        let query_buffer = (has_missing || !transform.is_identity())
            .then(|| QueryBuffer::new(max_query_count, prototypes.feature_count));
        let units = prototypes.view();
        let algorithm = match &self.history_action {
            HistoryAction::UseBounds { index, drifts, cycles } => Algorithm::DriftBounds {
                workspace: Box::new(DriftWorkspace::new(index, units, drifts)?),
                total_cycles: cycles,
            },
            action => Algorithm::Index {
                search: index.create_search_fn(units, neighbor_count, max_query_count)?,
                should_sort: matches!(action, HistoryAction::Sort),
            },
        };
        Ok(ChunkWorkspace {
            algorithm,
            prototypes,
            query_buffer: query_buffer.transpose()?,
            results: allocate_zeros(max_query_count, 1)?,
        })
    }
}

impl<T: Float> ChunkWorkspace<'_, T> {
    /// Fills `indices` and `distances` for `queries`, and returns whether the index could search all
    /// of them. The others get the index `NO_INDEX`.
    pub(crate) fn search_chunk(
        &mut self,
        queries: MatrixView<T>,
        mut history: HistoryRows,
        indices: &mut [i64],
        distances: &mut [T],
    ) -> Result<bool> {
        let transform = &self.prototypes.transform;
        let results = &mut self.results[..queries.row_count()];
        let mut searched = queries;
        if let Some(buffer) = &mut self.query_buffer {
            results.fill(NearestResult::UNRESOLVED);
            dispatch!(simd => buffer.gather_queries(simd, transform, queries))?;
        }
        if let Some(buffer) = &self.query_buffer {
            searched = buffer.view();
        }
        if !history.blocks.is_empty() {
            check_size(
                "the number of queries without NaN",
                searched.row_count(),
                queries.row_count(),
            )?;
        }
        match &mut self.algorithm {
            Algorithm::Index { search, should_sort } => {
                search(searched, &mut results[..searched.row_count()]);
                if *should_sort {
                    history.sort_queries(results, self.prototypes.view().row_count())?;
                }
            }
            Algorithm::DriftBounds { workspace, total_cycles } => {
                let HistoryRows { blocks, bounds } = history;
                let cycles =
                    dispatch!(simd => workspace.search(simd, searched, blocks, bounds, results));
                total_cycles.fetch_add(cycles, Relaxed);
            }
        }
        if let Some(buffer) = &self.query_buffer {
            buffer.scatter_results(results);
        }
        dispatch!(simd => write_results(simd, transform.metric, results, indices, distances));
        Ok(searched.row_count() == queries.row_count())
    }
}

/// Converts the `results` of a Euclidean index. `indices` has one or two elements per result.
#[simd]
fn write_results<T: Float, S: Simd>(
    _: S,
    metric: Metric,
    results: &[NearestResult<T>],
    indices: &mut [i64],
    distances: &mut [T],
) {
    for (result, distance) in results.iter().zip(distances) {
        *distance = metric.convert_to_distance(result.reduced_distance);
    }
    if indices.len() == results.len() {
        for (result, index) in results.iter().zip(indices) {
            *index = result.index.into();
        }
    } else {
        for (result, pair) in results.iter().zip(indices.as_chunks_mut::<2>().0) {
            result.write_indices(pair);
        }
    }
}
