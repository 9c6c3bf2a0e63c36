//! Selects the index with the lowest estimated cost, and builds each index on first use.

use std::sync::OnceLock;

use super::Index;
use super::bounding_box::BoundingBoxIndex;
use super::fused_gemm::{self, GemmIndex};
use super::kd_leaves::LeafOrder;
use super::packed::MAX_FEATURE_COUNT;
use super::pca_pruning::{CostModel, PcaPruningIndex};
use super::quantized::{self, QuantizedIndex};
use super::sparse_query::{self, SparseQueryIndex};
use super::uniform_grid::{self, GridIndex};
use crate::error::Result;
use crate::neighbors::prototypes::Prototypes;
use crate::neighbors::query_buffer::QueryBuffer;
use crate::neighbors::refine::NearestResult;
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::allocation::{allocate_zeros, get_or_try_init};
use crate::storage::matrix::MatrixView;
use crate::{dispatch, tuning};

/// Costs are estimated from one in `SAMPLE_STRIDE` queries, and from at most `MAX_SAMPLE_ROWS`.
const SAMPLE_STRIDE: usize = 64;
const MAX_SAMPLE_ROWS: usize = 48;

/// The parameters of one search call.
#[derive(Clone, Copy)]
pub(crate) struct SearchRequest<'a, T> {
    pub(crate) prototypes: &'a Prototypes<T>,
    pub(crate) neighbor_count: usize,
    /// The number of queries, over all calls, that amortize the cost of building an index.
    pub(crate) total_query_count: usize,
}

pub(in crate::neighbors) struct Selection<'a, T> {
    /// `None` if every query uses the bounding-box index.
    pub(crate) index: Option<Index<'a, T>>,
    pub(crate) cycles_per_query: usize,
}

/// The indexes that have been built for one set of units.
#[derive(Default)]
pub(in crate::neighbors) struct IndexCache<T> {
    bounding_box: OnceLock<BoundingBoxIndex<T>>,
    gemm: OnceLock<GemmIndex<T>>,
    quantized: OnceLock<QuantizedIndex<T>>,
    sparse_query: OnceLock<SparseQueryIndex<T>>,
    grid: OnceLock<GridIndex<T>>,
    pca_pruning: OnceLock<PcaPruningIndex<T>>,
}

impl<T: Float> IndexCache<T> {
    /// Returns the cheapest Euclidean index for `queries`.
    pub(crate) fn select_index(
        &self,
        executor: &mut Executor,
        request: SearchRequest<T>,
        queries: MatrixView<T>,
    ) -> Result<Selection<'_, T>> {
        let SearchRequest { prototypes, neighbor_count, total_query_count } = request;
        let units = prototypes.view();
        let may_prune = total_query_count >= tuning::SEARCH_MIN_QUERIES_FOR_PCA_PRUNING.get()
            && units.row_count() > 1
            && units.column_count() <= MAX_FEATURE_COUNT;
        let fallback =
            Selection { index: None, cycles_per_query: prototypes.estimate_exhaustive_cycles() };
        if !prototypes.supports_euclidean_index || (neighbor_count > 1 && !may_prune) {
            return Ok(fallback);
        }
        let gemm_cycles = fused_gemm::estimate_cycles(units);
        if neighbor_count == 1 && total_query_count < tuning::SEARCH_MIN_QUERIES_FOR_INDEX.get() {
            return Ok(Selection {
                index: Some(Index::Exhaustive),
                cycles_per_query: 4 * gemm_cycles,
            });
        }

        let sample_buffer = sample_queries(prototypes, queries)?;
        let sample = sample_buffer.view();
        let nonzero_count = sample.data().iter().filter(|&&value| value != T::ZERO).count();
        let entry_count =
            nonzero_count.checked_div(sample.row_count()).unwrap_or(prototypes.feature_count);
        let sparse_cycles =
            sparse_query::estimate_cycles(units, entry_count) + prototypes.feature_count;
        let may_quantize = neighbor_count == 1
            && total_query_count >= tuning::SEARCH_MIN_QUERIES_FOR_QUANTIZATION.get();
        let quantized_cycles =
            quantized::estimate_min_cycles(units).filter(|_| may_quantize).unwrap_or(usize::MAX);
        let float_cycles = if neighbor_count > 1 {
            fallback.cycles_per_query
        } else {
            gemm_cycles.min(sparse_cycles)
        };

        let mut best = Selection { index: None, cycles_per_query: float_cycles };
        let unpruned_cycles = float_cycles.min(quantized_cycles);
        if neighbor_count == 1
            && queries.row_count() >= tuning::SEARCH_MIN_QUERIES_FOR_GRID.get()
            && uniform_grid::estimate_min_cycles(units)
                .is_some_and(|cycles| cycles < unpruned_cycles)
        {
            best.keep_cheaper(self.evaluate_grid(units, sample)?);
        }
        // The pruning index is built only if its best case saves a third of the cycles.
        let cycles_to_beat = unpruned_cycles.min(best.cycles_per_query);
        if may_prune && 3 * CostModel::new(units).estimate_min_cycles() < 2 * cycles_to_beat {
            best.keep_cheaper(self.evaluate_pca_pruning(executor, units, sample)?);
        }
        if quantized_cycles < best.cycles_per_query {
            best.keep_cheaper(self.evaluate_quantization(
                executor,
                units,
                sample,
                quantized_cycles,
            )?);
        }
        if best.index.is_none() && neighbor_count == 1 {
            best.index = Some(if sparse_cycles < gemm_cycles {
                Index::SparseQuery(self.get_sparse_query_index(executor, prototypes)?)
            } else {
                Index::Gemm(get_or_try_init(&self.gemm, || GemmIndex::new(executor, units))?)
            });
        }
        Ok(best)
    }

    pub(crate) fn get_quantized_index(
        &self,
        executor: &mut Executor,
        prototypes: &Prototypes<T>,
        queries: MatrixView<T>,
    ) -> Result<&QuantizedIndex<T>> {
        get_or_try_init(&self.quantized, || {
            let sample = sample_queries(prototypes, queries)?;
            QuantizedIndex::new(executor, prototypes.view(), sample.view())
        })
    }

    pub(crate) fn get_sparse_query_index(
        &self,
        executor: &mut Executor,
        prototypes: &Prototypes<T>,
    ) -> Result<&SparseQueryIndex<T>> {
        get_or_try_init(&self.sparse_query, || {
            let zeros = allocate_zeros(1, prototypes.feature_count)?;
            let mut origin = allocate_zeros(1, prototypes.feature_count)?;
            dispatch!(simd => prototypes.transform.apply(simd, &zeros, &mut origin))?;
            SparseQueryIndex::new(executor, prototypes.view(), prototypes.transform.metric, origin)
        })
    }

    pub(crate) fn get_bounding_box_index(
        &self,
        executor: &mut Executor,
        request: SearchRequest<T>,
    ) -> Result<&BoundingBoxIndex<T>> {
        get_or_try_init(&self.bounding_box, || {
            let SearchRequest { prototypes, total_query_count, .. } = request;
            let should_sort =
                total_query_count >= tuning::SEARCH_MIN_QUERIES_FOR_MEDIAN_SPLIT.get();
            let order = if should_sort { LeafOrder::MedianSplit } else { LeafOrder::Unsorted };
            let metric = prototypes.transform.metric;
            BoundingBoxIndex::new(executor, prototypes.view(), metric, order)
        })
    }

    /// Returns the grid index with its mean cost on `sample`.
    fn evaluate_grid(
        &self,
        units: MatrixView<T>,
        sample: MatrixView<T>,
    ) -> Result<Selection<'_, T>> {
        let index = get_or_try_init(&self.grid, || GridIndex::new(units, sample))?;
        let results = &mut [NearestResult::UNRESOLVED; MAX_SAMPLE_ROWS][..sample.row_count()];
        let mut workspace = index.create_workspace(MAX_SAMPLE_ROWS)?;
        let cycles = dispatch!(simd => index.search(simd, &mut workspace, units, sample, results));
        let cycles_per_query = cycles.checked_div(sample.row_count()).unwrap_or(usize::MAX);
        Ok(Selection { index: Some(Index::Grid(index)), cycles_per_query })
    }

    /// Returns the pruning index with its mean cost on `sample`, since the cost depends on the data.
    fn evaluate_pca_pruning(
        &self,
        executor: &mut Executor,
        units: MatrixView<T>,
        sample: MatrixView<T>,
    ) -> Result<Selection<'_, T>> {
        let index =
            get_or_try_init(&self.pca_pruning, || PcaPruningIndex::new(executor, units, sample))?;
        let results = &mut [NearestResult::UNRESOLVED; MAX_SAMPLE_ROWS][..sample.row_count()];
        let mut workspace = index.create_workspace(MAX_SAMPLE_ROWS)?;
        let cycles =
            dispatch!(simd => index.search(simd, &mut workspace, units, sample, 1, results));
        let cycles_per_query = cycles
            .checked_div(sample.row_count())
            .unwrap_or_else(|| CostModel::new(units).estimate_min_cycles());
        Ok(Selection { index: Some(Index::PcaPruning(index)), cycles_per_query })
    }

    /// Returns the quantized index with `min_cycles` plus the mean cost of near-ties on `sample`.
    fn evaluate_quantization(
        &self,
        executor: &mut Executor,
        units: MatrixView<T>,
        sample: MatrixView<T>,
        min_cycles: usize,
    ) -> Result<Selection<'_, T>> {
        let index =
            get_or_try_init(&self.quantized, || QuantizedIndex::new(executor, units, sample))?;
        let results = &mut [NearestResult::UNRESOLVED; MAX_SAMPLE_ROWS][..sample.row_count()];
        let mut workspace = index.create_workspace()?;
        let cycles = dispatch!(simd => index.search(simd, &mut workspace, units, sample, results));
        let cycles_per_query = min_cycles + cycles / sample.row_count().max(1);
        Ok(Selection { index: Some(Index::Quantized(index)), cycles_per_query })
    }
}

impl<T> Selection<'_, T> {
    fn keep_cheaper(&mut self, other: Self) {
        if other.cycles_per_query < self.cycles_per_query {
            *self = other;
        }
    }
}

/// Returns evenly spaced rows of `queries` after the metric transform, without those that a
/// Euclidean index cannot search.
fn sample_queries<T: Float>(
    prototypes: &Prototypes<T>,
    queries: MatrixView<T>,
) -> Result<QueryBuffer<T>> {
    let feature_count = queries.column_count();
    let sample_size = MAX_SAMPLE_ROWS.min(queries.row_count().div_ceil(SAMPLE_STRIDE));
    let mut values = allocate_zeros(sample_size, feature_count)?;
    for (index, output) in values.chunks_exact_mut(feature_count).enumerate() {
        output.copy_from_slice(queries.row(index * queries.row_count() / sample_size));
    }
    let sample = MatrixView::new(&values, sample_size, feature_count);
    let mut buffer = QueryBuffer::new(sample_size, feature_count)?;
    dispatch!(simd => buffer.gather_queries(simd, &prototypes.transform, sample))?;
    Ok(buffer)
}
