//! Selects the nearest of a few candidate units exactly.
//!
//! Every index ends with this step, so all of them return the same unit.

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::metric::Metric;
use crate::kernels::blas1::squared_distance;
use crate::simd::float::{Block, Float, Vector};
use crate::simd::load_store::{load, load_partial, splat, store};
use crate::storage::matrix::MatrixView;

/// The number of queries that an integer index searches together, one per lane.
pub(super) const BLOCK_SIZE: usize = 16;
/// Marks a unit index that has not been determined.
pub(super) const NO_INDEX: u32 = u32::MAX;

/// The result of a search for one query.
#[derive(Clone, Copy, Zeroable)]
pub(crate) struct NearestResult<T> {
    pub(super) index: u32,
    /// Valid only after a search for two neighbors.
    pub(super) second_index: u32,
    /// The reduced distance to unit `index`.
    pub(super) reduced_distance: T,
}

impl<T: Float> NearestResult<T> {
    pub(super) const UNRESOLVED: Self =
        Self { index: NO_INDEX, second_index: NO_INDEX, reduced_distance: T::ZERO };

    #[inline(always)]
    pub(super) fn new(index: u32, reduced_distance: T) -> Self {
        Self { index, second_index: NO_INDEX, reduced_distance }
    }

    /// Stores `unit` as the nearest (`rank` 0) or the second nearest (`rank` 1).
    #[inline(always)]
    pub(super) fn set_neighbor(&mut self, rank: usize, unit: usize, reduced_distance: T) {
        self.second_index = unit as u32;
        if rank == 0 {
            self.index = unit as u32;
            self.reduced_distance = reduced_distance;
        }
    }

    /// Writes the nearest unit to `indices`, and the second nearest if it has two elements.
    #[inline(always)]
    pub(super) fn write_indices(&self, indices: &mut [i64]) {
        // If there is one element, the second store overwrites the first.
        indices[indices.len() - 1] = self.second_index.into();
        indices[0] = self.index.into();
    }
}

/// The running nearest unit to one query. Candidates may be added in any order: near-ties are
/// recomputed in `f64`, and the lowest index wins an exact tie.
#[derive(Clone, Copy)]
pub(super) struct ExactArgmin<'a, T> {
    metric: Metric,
    units: MatrixView<'a, T>,
    query: &'a [T],
    pub(super) best_index: usize,
    /// The reduced distance to the best unit, as computed in `T`.
    best_distance: T,
    /// A unit whose computed reduced distance exceeds this cannot be nearer.
    pub(super) upper_bound: T,
}

impl<'a, T: Float> ExactArgmin<'a, T> {
    #[inline(always)]
    pub(super) fn new(metric: Metric, units: MatrixView<'a, T>, query: &'a [T]) -> Self {
        Self {
            metric,
            units,
            query,
            best_index: 0,
            best_distance: T::INFINITY,
            upper_bound: T::INFINITY,
        }
    }

    /// Adds a unit whose `reduced_distance` took at most `term_count` sequential additions.
    #[inline(always)]
    pub(super) fn add_candidate(&mut self, unit: usize, reduced_distance: T, term_count: usize) {
        if reduced_distance <= self.upper_bound {
            let upper_bound = self.metric.add_error_bound(reduced_distance, term_count);
            if upper_bound < self.best_distance || self.is_candidate_nearer(unit) {
                self.best_index = unit;
                self.best_distance = reduced_distance;
                self.upper_bound = upper_bound;
            }
        }
    }

    /// Computes the squared Euclidean distance to `unit`, and adds it as a candidate.
    #[inline(always)]
    pub(super) fn add_euclidean_candidate<S: Simd>(&mut self, simd: S, unit: usize) {
        let term_count = count_euclidean_terms::<T>(self.query.len());
        let distance = compute_squared_distance(simd, self.query, self.units.row(unit));
        self.add_candidate(unit, distance, term_count);
    }

    /// Stores the best unit as the nearest (`rank` 0) or the second nearest (`rank` 1).
    #[inline(always)]
    pub(super) fn store_result(&self, result: &mut NearestResult<T>, rank: usize) {
        result.set_neighbor(rank, self.best_index, self.best_distance);
    }

    #[cold]
    fn is_candidate_nearer(self, unit: usize) -> bool {
        let candidate = self.units.row(unit);
        let best = self.units.row(self.best_index);
        if candidate == best {
            return unit < self.best_index;
        }
        let candidate_distance = self.metric.compute_reduced_distance_f64(self.query, candidate);
        let best_distance = self.metric.compute_reduced_distance_f64(self.query, best);
        (candidate_distance, unit) < (best_distance, self.best_index)
    }
}

/// A unit, with the result of [`compute_squared_distance`] for one query.
#[derive(Clone, Copy)]
pub(super) struct NearestUnit<T> {
    pub(super) index: u32,
    pub(super) distance: T,
}

impl<T: Float> NearestUnit<T> {
    /// Makes the decision of [`ExactArgmin`] for two units, and branches only for a near-tie.
    #[inline(always)]
    pub(super) fn is_nearer_than(self, other: Self, units: MatrixView<T>, query: &[T]) -> bool {
        let metric = Metric::Euclidean;
        let term_count = count_euclidean_terms::<T>(query.len());
        let may_be_nearer = self.distance <= metric.add_error_bound(other.distance, term_count);
        let is_nearer = metric.add_error_bound(self.distance, term_count) < other.distance;
        if may_be_nearer == is_nearer {
            return is_nearer;
        }
        let argmin = ExactArgmin {
            best_index: other.index as usize,
            ..ExactArgmin::new(metric, units, query)
        };
        argmin.is_candidate_nearer(self.index as usize)
    }
}

/// Returns the number of sequential additions that bounds the error of a squared distance.
#[inline(always)]
fn count_euclidean_terms<T: Float>(feature_count: usize) -> usize {
    // Each lane has its own sum. If `T` is `f64`, the single long sum that resolves a near-tie has
    // the larger error.
    if size_of::<T>() == 4 { feature_count / T::LANES + T::LANES } else { feature_count }
}

/// Returns the squared Euclidean distance that every index reports.
#[inline(always)]
pub(super) fn compute_squared_distance<T: Float, S: Simd>(simd: S, query: &[T], unit: &[T]) -> T {
    let square =
        |feature: usize| (query[feature] - unit[feature]) * (query[feature] - unit[feature]);
    // For the shortest rows, scalar arithmetic costs less than a horizontal sum.
    match query.len() {
        1 => square(0),
        2 => square(0) + square(1),
        3 => square(0) + square(1) + square(2),
        _ => squared_distance(simd, query, unit),
    }
}

/// Pairs of a row of `queries` and a row of `units`. Neither matrix may have padding.
#[derive(Clone, Copy)]
pub(super) struct PairBlock<'a, T> {
    pub(super) queries: MatrixView<'a, T>,
    pub(super) query_rows: &'a [u32; BLOCK_SIZE],
    pub(super) units: MatrixView<'a, T>,
    pub(super) unit_rows: &'a [u32; BLOCK_SIZE],
}

impl<T: Float> PairBlock<'_, T> {
    /// Returns exactly [`compute_squared_distance`] for each pair.
    #[inline(never)]
    #[simd]
    pub(super) fn compute_distances<S: Simd>(&self, simd: S) -> [T; BLOCK_SIZE] {
        // The time for a short row is mostly loop control, which constant lengths remove.
        match self.queries.column_count() {
            1 => self.compute_separately(simd, 1),
            2 => self.compute_separately(simd, 2),
            3 => self.compute_separately(simd, 3),
            length if length < T::LANES => self.compute_together(simd, 0),
            length if length < 2 * T::LANES => self.compute_together(simd, 1),
            length if length < 3 * T::LANES => self.compute_together(simd, 2),
            length if length < 4 * T::LANES => self.compute_together(simd, 3),
            length => self.compute_separately(simd, length),
        }
    }

    #[inline(always)]
    fn get_pair(&self, index: usize, length: usize) -> (&[T], &[T]) {
        let query = &self.queries.data()[self.query_rows[index] as usize * length..][..length];
        (query, &self.units.data()[self.unit_rows[index] as usize * length..][..length])
    }

    #[inline(always)]
    fn compute_separately<S: Simd>(&self, simd: S, length: usize) -> [T; BLOCK_SIZE] {
        let mut distances = [T::ZERO; BLOCK_SIZE];
        for index in 0..BLOCK_SIZE {
            let (query, unit) = self.get_pair(index, length);
            distances[index] = compute_squared_distance(simd, query, unit);
        }
        distances
    }

    /// Shares the horizontal sums among the pairs. A row has `vector_count` whole vectors, which is
    /// too few for `squared_distance` to use several accumulators.
    #[inline(always)]
    fn compute_together<S: Simd>(&self, simd: S, vector_count: usize) -> [T; BLOCK_SIZE] {
        let tail_start = vector_count * T::LANES;
        let length = tail_start + self.queries.column_count() % T::LANES;
        let block_length = T::LANES / 4;
        let mut block_sums = [T::ZERO; 4 * BLOCK_SIZE];
        for index in 0..BLOCK_SIZE {
            let (query, unit) = self.get_pair(index, length);
            let mut sum = splat(simd, T::ZERO);
            for start in (0..vector_count).map(|vector| vector * T::LANES) {
                let difference = load(simd, &query[start..]) - load(simd, &unit[start..]);
                sum = difference.mul_add(difference, sum);
            }
            let query_tail: Vector<T, S> = load_partial(simd, &query[tail_start..]);
            let unit_tail: Vector<T, S> = load_partial(simd, &unit[tail_start..]);
            sum = (query_tail - unit_tail).mul_add(query_tail - unit_tail, sum);
            let mut blocks = [Block::<T, S>::splat(simd, T::ZERO); 4];
            for block in 0..4 {
                blocks[block] = SimdBase::from_slice(
                    simd,
                    &sum.as_slice()[block * block_length..][..block_length],
                );
            }
            let block_sum = (blocks[0] + blocks[2]) + (blocks[1] + blocks[3]);
            store(block_sum, &mut block_sums[index * block_length..]);
        }
        let mut vectors = [splat(simd, T::ZERO); 4];
        for index in 0..4 {
            vectors[index] = load(simd, &block_sums[index * T::LANES..]);
        }
        let (first_even, first_odd) = vectors[0].deinterleave(vectors[1]);
        let (second_even, second_odd) = vectors[2].deinterleave(vectors[3]);
        let halves = [first_even + first_odd, second_even + second_odd];
        let mut distances = [T::ZERO; BLOCK_SIZE];
        if T::LANES == BLOCK_SIZE {
            let (even, odd) = halves[0].deinterleave(halves[1]);
            store(even + odd, &mut distances);
        } else {
            store(halves[0], &mut distances);
            store(halves[1], &mut distances[T::LANES..]);
        }
        distances
    }
}

/// Returns the unit among `candidates` with the smallest Euclidean distance to `query`.
#[inline(always)]
pub(super) fn find_nearest_candidate<T: Float, S: Simd>(
    simd: S,
    units: MatrixView<T>,
    query: &[T],
    candidates: impl Iterator<Item = usize>,
) -> NearestResult<T> {
    let mut nearest = ExactArgmin::new(Metric::Euclidean, units, query);
    for unit in candidates {
        nearest.add_euclidean_candidate(simd, unit);
    }
    NearestResult::new(nearest.best_index as u32, nearest.best_distance)
}
