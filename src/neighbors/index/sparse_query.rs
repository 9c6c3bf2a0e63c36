//! The nearest units to queries whose values are mostly zero, in time proportional to the nonzeros.
//!
//! The metric transform maps the zero vector to the *origin* z, and a query x differs from z only
//! in its *entries*. With `t` for one feature's term of the metric, the reduced distance to w is
//!
//! ```text
//! Σ_features t(z, w) + Σ_entries (t(x, w) − t(z, w))
//! ```
//!
//! The first sum is precomputed. A *score* is this distance in `T`, up to a constant per query.
//! Compensated sums decide among the units whose score is within the rounding-error bound of the
//! smallest, and give the same values as `refine` does for the dense query.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::scan::collect_indices_at_most;
use crate::dispatch;
use crate::error::Result;
use crate::kernels::blas1::{add_scaled, update};
use crate::kernels::reduce::find_min;
use crate::kernels::transpose::transpose;
use crate::neighbors::compensated_sum::CompensatedSum;
use crate::neighbors::entry::Entry;
use crate::neighbors::metric::Metric;
use crate::neighbors::refine::{NearestResult, find_nearest_candidate};
use crate::neighbors::statistics::compute_squared_norm;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::load_partial;
use crate::storage::allocation::{allocate_with_capacity, allocate_zeros};
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::{Matrix, MatrixView};

/// A distance below this fraction of the unit's distance to the origin has lost too many digits to
/// cancellation to resolve a near-tie.
const MIN_RELATIVE_DISTANCE: f64 = 1e-9;

pub(crate) struct SparseQueryIndex<T> {
    /// Euclidean or Manhattan.
    metric: Metric,
    origin: Vec<T>,
    /// One row per feature and one column per unit.
    transposed_units: Matrix<T>,
    /// The reduced distance from the origin to each unit.
    origin_distances: Vec<CompensatedSum>,
    /// One row with the same distances in `T`, padded with infinity.
    initial_scores: Matrix<T>,
    max_origin_distance: f64,
    max_norm: f64,
}

/// Per-thread buffers.
pub(in crate::neighbors) struct SparseQueryWorkspace<T> {
    /// The current query, in order of increasing feature.
    pub(crate) entries: Vec<Entry<T>>,
    scores: Matrix<T>,
    candidates: Vec<usize>,
}

/// Returns the estimated cycles per query that has `entry_count` entries.
pub(in crate::neighbors) fn estimate_cycles<T: Float>(
    units: MatrixView<T>,
    entry_count: usize,
) -> usize {
    (entry_count + 3) * (5 * units.row_count().div_ceil(T::LANES) + 20) + 100
}

impl<T: Float> SparseQueryIndex<T> {
    /// For the cosine `metric`, `units` and the queries must be normalized.
    pub(super) fn new(
        executor: &mut Executor,
        units: MatrixView<T>,
        metric: Metric,
        origin: Vec<T>,
    ) -> Result<Self> {
        let metric = if metric == Metric::Cosine { Metric::Euclidean } else { metric };
        let unit_count = units.row_count();
        let feature_count = units.column_count();
        let mut transposed_units = Matrix::zeros(feature_count, unit_count)?;
        let plan = RowPlan::new(feature_count, 2 * unit_count).align_chunks(T::LANES);
        executor.map_rows(plan, transposed_units.as_row_block_mut(), |mut block, _| {
            dispatch!(simd => transpose(simd, units, &mut block));
            Ok(())
        })?;

        let mut origin_distances = allocate_zeros::<CompensatedSum>(unit_count, 1)?;
        let mut squared_norms = allocate_zeros::<f64>(unit_count, 1)?;
        executor.map_rows(
            RowPlan::new(unit_count, 5 * feature_count),
            (units, &mut origin_distances[..], &mut squared_norms[..]),
            |(units, origin_distances, squared_norms), _| {
                for (index, unit) in units.iter_rows().enumerate() {
                    origin_distances[index] = metric.sum_terms(origin.iter().copied(), unit);
                    squared_norms[index] = compute_squared_norm(unit);
                }
                Ok(())
            },
        )?;

        let mut initial_scores = Matrix::zeros(1, unit_count)?;
        initial_scores.padded_row_mut(0).fill(T::INFINITY);
        let mut max_origin_distance = 0.0_f64;
        for (score, distance) in initial_scores.row_mut(0).iter_mut().zip(&origin_distances) {
            *score = T::from_f64(distance.to_f64());
            max_origin_distance = max_origin_distance.max(distance.to_f64());
        }
        Ok(Self {
            metric,
            origin,
            transposed_units,
            origin_distances,
            initial_scores,
            max_origin_distance,
            max_norm: squared_norms.into_iter().fold(0.0, f64::max).sqrt(),
        })
    }

    pub(in crate::neighbors) fn create_workspace(&self) -> Result<SparseQueryWorkspace<T>> {
        let unit_count = self.origin_distances.len();
        Ok(SparseQueryWorkspace {
            entries: allocate_with_capacity(self.origin.len())?,
            scores: Matrix::zeros(1, unit_count)?,
            candidates: allocate_zeros(unit_count, 1)?,
        })
    }

    /// Writes the nearest unit to each of the dense, transformed `queries` to `results`.
    #[simd]
    pub(super) fn search<S: Simd>(
        &self,
        simd: S,
        workspace: &mut SparseQueryWorkspace<T>,
        units: MatrixView<T>,
        queries: MatrixView<T>,
        results: &mut [NearestResult<T>],
    ) {
        for (query, result) in queries.iter_rows().zip(results) {
            workspace.entries.clear();
            for first_feature in (0..query.len()).step_by(T::LANES) {
                let values: Vector<T, S> = load_partial(simd, &query[first_feature..]);
                let origin: Vector<T, S> = load_partial(simd, &self.origin[first_feature..]);
                for lane in iter_set_bits(values.simd_ne(origin).to_bitmask()) {
                    let feature = first_feature + lane;
                    workspace.entries.push(Entry { feature, value: query[feature] });
                }
            }
            let error_bound = self.compute_scores(simd, workspace);
            let candidate_count = workspace.collect_candidates(simd, error_bound);
            let candidates = workspace.candidates[..candidate_count].iter().copied();
            *result = find_nearest_candidate(simd, units, query, candidates);
        }
    }

    /// Returns the `neighbor_count` (1 or 2) nearest units to the query in `workspace.entries`.
    #[simd]
    pub(in crate::neighbors) fn search_entries<S: Simd>(
        &self,
        simd: S,
        workspace: &mut SparseQueryWorkspace<T>,
        units: MatrixView<T>,
        neighbor_count: usize,
    ) -> NearestResult<T> {
        let error_bound = self.compute_scores(simd, workspace);
        let mut result = NearestResult::UNRESOLVED;
        for rank in 0..neighbor_count.min(units.row_count()) {
            let candidate_count = workspace.collect_candidates(simd, error_bound);
            let mut best_distance = f64::INFINITY;
            let mut best_unit = 0;
            for &unit in &workspace.candidates[..candidate_count] {
                let mut distance = self.compute_distance(&workspace.entries, unit);
                let min_distance = MIN_RELATIVE_DISTANCE * self.origin_distances[unit].to_f64();
                if candidate_count > 1 && distance < min_distance {
                    distance = self.compute_dense_distance(&workspace.entries, units.row(unit));
                }
                if distance < best_distance {
                    best_distance = distance;
                    best_unit = unit;
                }
            }
            result.set_neighbor(rank, best_unit, T::from_f64(best_distance));
            workspace.scores.row_mut(0)[best_unit] = T::INFINITY;
        }
        result
    }

    /// Fills `workspace.scores`, and returns a bound on the error in the difference of two scores.
    #[inline(always)]
    fn compute_scores<S: Simd>(&self, simd: S, workspace: &mut SparseQueryWorkspace<T>) -> f64 {
        let scores = workspace.scores.padded_row_mut(0);
        scores.copy_from_slice(self.initial_scores.padded_row(0));
        // The reduced distance from the origin to the query.
        let mut query_distance = 0.0;
        for &Entry { feature, value } in &workspace.entries {
            let origin = self.origin[feature];
            let weights = self.transposed_units.padded_row(feature);
            query_distance += self.metric.compute_term(value, origin);
            if self.metric == Metric::Euclidean {
                add_scaled(simd, scores, T::from_f64(2.0) * (origin - value), weights);
            } else {
                update(
                    simd,
                    scores,
                    weights,
                    #[inline(always)]
                    |score, weight| score + ((weight - value).abs() - (weight - origin).abs()),
                );
            }
        }
        let mut magnitude = 2.0 * self.max_origin_distance + query_distance;
        if self.metric == Metric::Euclidean {
            magnitude += 2.0 * query_distance.sqrt() * self.max_norm;
        }
        (workspace.entries.len() + 8) as f64 * (T::EPSILON * magnitude + T::MIN_POSITIVE)
    }

    /// Returns the reduced distance from the query with `entries` to `unit`.
    #[inline(always)]
    fn compute_distance(&self, entries: &[Entry<T>], unit: usize) -> f64 {
        let mut origin_terms = CompensatedSum::default();
        let mut query_terms = CompensatedSum::default();
        for &Entry { feature, value } in entries {
            let weight = self.transposed_units.row(feature)[unit];
            origin_terms.add_term(self.metric.compute_term(self.origin[feature], weight));
            query_terms.add_term(self.metric.compute_term(value, weight));
        }
        // The difference is exactly 0 if the unit equals the origin in all other features.
        let mut distance = self.origin_distances[unit];
        distance.add_sum(-1.0, origin_terms);
        distance.add_sum(1.0, query_terms);
        distance.to_f64().max(0.0)
    }

    /// Returns the same distance without cancellation, by visiting every feature.
    #[cold]
    fn compute_dense_distance(&self, entries: &[Entry<T>], unit: &[T]) -> f64 {
        let mut entries = entries.iter().peekable();
        let query = self.origin.iter().enumerate().map(|(feature, &origin)| {
            entries.next_if(|entry| entry.feature == feature).map_or(origin, |entry| entry.value)
        });
        self.metric.sum_terms(query, unit).to_f64()
    }
}

impl<T: Float> SparseQueryWorkspace<T> {
    /// Lists the units whose score is within `error_bound` of the smallest, and returns their count.
    #[inline(always)]
    fn collect_candidates<S: Simd>(&mut self, simd: S, error_bound: f64) -> usize {
        let scores = self.scores.padded_row(0);
        let min_score = find_min(simd, scores, T::LANES).value;
        let upper_bound = T::from_f64(min_score.to_f64() + error_bound);
        let unit_count = self.candidates.len();
        collect_indices_at_most(simd, scores, unit_count, upper_bound, &mut self.candidates)
    }
}
