//! Nearest units by direct subtraction with bounding-box pruning, for any metric and for queries
//! with missing features.
//!
//! The distance to a leaf's box is a lower bound on the distance to its units, for any subset of
//! the features. The search scans the leaves around the nearest box first, and then only those
//! whose bound allows a nearer unit.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::kd_leaves::{KdLeaves, LeafOrder, compute_box_offsets};
use super::scan::collect_indices_at_most;
use crate::error::Result;
use crate::kernels::reduce::RunningArgmin;
use crate::neighbors::codebook::GROUP_SIZE;
use crate::neighbors::masked_query::MaskedQuery;
use crate::neighbors::metric::Metric;
use crate::neighbors::refine::{ExactArgmin, NearestResult};
use crate::parallel::Executor;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat, store};
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::{Matrix, MatrixView};

pub(crate) struct BoundingBoxIndex<T> {
    metric: Metric,
    leaves: KdLeaves<T>,
}

/// Per-thread buffers.
pub(crate) struct BoundingBoxWorkspace<T> {
    /// The query of the latest search.
    pub(crate) masked_query: MaskedQuery<T>,
    /// The lower bound for each leaf, or NaN once the leaf has been scanned.
    leaf_bounds: Matrix<T>,
    selected_leaves: Vec<usize>,
    /// One vector of reduced distances per selected leaf.
    distances: Matrix<T>,
    /// Indices into `distances`.
    candidates: Vec<usize>,
}

impl<T: Float> BoundingBoxIndex<T> {
    pub(super) fn new(
        executor: &mut Executor,
        units: MatrixView<T>,
        metric: Metric,
        order: LeafOrder,
    ) -> Result<Self> {
        Ok(Self { metric, leaves: KdLeaves::new(executor, units, order)? })
    }

    pub(crate) fn create_workspace(&self) -> Result<BoundingBoxWorkspace<T>> {
        let leaf_count = self.leaves.leaf_count();
        let feature_count = self.leaves.blocks.column_count() / T::LANES;
        Ok(BoundingBoxWorkspace {
            masked_query: MaskedQuery::new(self.metric, feature_count)?,
            leaf_bounds: Matrix::zeros(1, leaf_count)?,
            selected_leaves: allocate_zeros(leaf_count, 1)?,
            distances: Matrix::zeros(1, leaf_count * T::LANES)?,
            candidates: allocate_zeros(leaf_count, T::LANES)?,
        })
    }

    /// Returns the `neighbor_count` (1 or 2) nearest units to `query`.
    #[simd]
    pub(crate) fn search<S: Simd>(
        &self,
        simd: S,
        workspace: &mut BoundingBoxWorkspace<T>,
        units: MatrixView<T>,
        query: &[T],
        neighbor_count: usize,
    ) -> NearestResult<T> {
        let BoundingBoxWorkspace { masked_query, selected_leaves, candidates, .. } = workspace;
        let leaf_bounds = workspace.leaf_bounds.padded_row_mut(0);
        let distances = workspace.distances.padded_row_mut(0);
        let leaf_count = self.leaves.leaf_count();
        masked_query.set_values(query);
        let nearest_leaf = self.compute_leaf_bounds(simd, masked_query, leaf_bounds);

        let mut scanned_count = 0;
        let mut selected_count = GROUP_SIZE.min(leaf_count);
        let first_leaf = (nearest_leaf / GROUP_SIZE * GROUP_SIZE).min(leaf_count - selected_count);
        for (offset, leaf) in selected_leaves[..selected_count].iter_mut().enumerate() {
            *leaf = first_leaf + offset;
        }

        // Each iteration scans the newly selected leaves. If no other leaf is within the upper
        // bound, it also determines the next neighbor.
        let mut result = NearestResult::UNRESOLVED;
        let mut rank = 0;
        while rank < neighbor_count {
            let new_leaves = &selected_leaves[scanned_count..selected_count];
            let new_distances = &mut distances[scanned_count * T::LANES..];
            self.scan_leaves(simd, masked_query, new_leaves, new_distances);
            for &leaf in new_leaves {
                leaf_bounds[leaf] = T::from_f64(f64::NAN);
            }
            scanned_count = selected_count;

            let mut minima = splat(simd, T::INFINITY);
            for vector in distances.chunks_exact(T::LANES).take(scanned_count) {
                minima = minima.min(load(simd, vector));
            }
            let upper_bound = self.metric.add_error_bound(minima.reduce_min(), query.len());
            let next_leaves = &mut selected_leaves[scanned_count..];
            selected_count +=
                collect_indices_at_most(simd, leaf_bounds, leaf_count, upper_bound, next_leaves);
            if selected_count > scanned_count {
                continue;
            }

            let distance_count = scanned_count * T::LANES;
            let candidate_count =
                collect_indices_at_most(simd, distances, distance_count, upper_bound, candidates);
            let get_unit = |index: usize| {
                let leaf = selected_leaves[index / T::LANES];
                self.leaves.slot_units[leaf * T::LANES + index % T::LANES]
            };
            let mut nearest = ExactArgmin::new(self.metric, units, query);
            for &index in &candidates[..candidate_count] {
                nearest.add_candidate(get_unit(index), distances[index], query.len());
            }
            nearest.store_result(&mut result, rank);
            rank += 1;
            // Exclude this neighbor from the next rank.
            for &index in &candidates[..candidate_count] {
                if get_unit(index) == nearest.best_index {
                    distances[index] = T::INFINITY;
                }
            }
        }
        result
    }

    /// Writes a lower bound on the reduced distance to each leaf, and returns the nearest leaf.
    #[inline(always)]
    fn compute_leaf_bounds<S: Simd>(
        &self,
        simd: S,
        query: &MaskedQuery<T>,
        leaf_bounds: &mut [T],
    ) -> usize {
        let mut nearest = RunningArgmin::<T, S>::new(simd);
        for (row, output) in leaf_bounds.chunks_exact_mut(T::LANES).enumerate() {
            let bounds = self.compute_box_distances(simd, query, self.leaves.boxes.row(row));
            store(bounds, output);
            nearest.push(bounds);
        }
        nearest.get_index()
    }

    /// Returns the reduced distances to the `boxes` in one row of [`KdLeaves::boxes`].
    #[inline(always)]
    fn compute_box_distances<S: Simd>(
        &self,
        simd: S,
        query: &MaskedQuery<T>,
        boxes: &[T],
    ) -> Vector<T, S> {
        // Two accumulators alternate, to hide the latency of an addition.
        let mut sums = [splat(simd, T::ZERO); 2];
        // Boxes do not bound the cosine distance, so no leaf is pruned.
        if self.metric == Metric::Cosine {
            return sums[0];
        }
        let is_squared = self.metric == Metric::Euclidean;
        for (&feature, &value) in query.iter_features() {
            let axis_bounds = &boxes[2 * feature * T::LANES..][..2 * T::LANES];
            let offset = compute_box_offsets(simd, value, axis_bounds);
            let sum =
                if is_squared { offset.mul_add(offset, sums[0]) } else { offset.abs() + sums[0] };
            sums = [sums[1], sum];
        }
        sums[0] + sums[1]
    }

    /// Writes one vector of reduced distances to `output` for each of `leaves`.
    #[inline(always)]
    fn scan_leaves<S: Simd>(
        &self,
        simd: S,
        query: &MaskedQuery<T>,
        leaves: &[usize],
        output: &mut [T],
    ) {
        let unit_count = self.leaves.unit_count;
        let output_groups = output.chunks_mut(GROUP_SIZE * T::LANES);
        for (group, output) in leaves.chunks(GROUP_SIZE).zip(output_groups) {
            // An incomplete group repeats its last leaf.
            let get_block =
                |index: usize| self.leaves.blocks.row(group[index.min(group.len() - 1)]);
            let distances = query.compute_group_distances(simd, std::array::from_fn(get_block));
            for (index, &leaf) in group.iter().enumerate() {
                let output = &mut output[index * T::LANES..][..T::LANES];
                store(distances[index], output);
                if let Some(padding) = output.get_mut(unit_count - leaf * T::LANES..) {
                    padding.fill(T::INFINITY);
                }
            }
        }
    }
}
