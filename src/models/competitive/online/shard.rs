//! Online steps on one thread's shard of the codebook.
//!
//! Each pass over the shard applies the updates of one *step block*, and computes the distances to
//! the samples of the next. Within a step block, the distance to a later sample y is updated for
//! each step `w′ = w + p·(x − w)` without reading the weights:
//!
//! ```text
//! ‖y − w′‖² = (1 − p)·‖y − w‖² + p·‖y − x‖² − p·(1 − p)·‖x − w‖²
//! ```

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::inputs::{EpochInputs, FeatureGroup};
use super::unit_rates::UnitRates;
use super::update_kernel::UpdatePass;
use crate::error::Result;
use crate::kernels::blas1::squared_distance;
use crate::kernels::reduce::find_min;
use crate::models::competitive::som::neighborhood::Neighborhood;
use crate::neighbors::MaskedQuery;
use crate::parallel::all_reduce::ArgminReducer;
use crate::simd::float::Float;
use crate::simd::load_store::{load, splat, store};
use crate::simd::math::{STEPS_PER_FLUSH, flush_tiny_values};
use crate::simd::prefetch::prefetch;
use crate::storage::matrix::{Matrix, RowBlockMut};

/// Samples are prefetched at least this many steps before they are read.
const MIN_PREFETCH_DISTANCE: usize = 4;

pub(super) struct CodebookShard<'a, T> {
    pub(super) blocks: RowBlockMut<'a, T>,
    pub(super) workspace: &'a mut ShardWorkspace<T>,
}

/// Per-thread buffers, aligned to prevent false sharing.
#[repr(align(128))]
pub(super) struct ShardWorkspace<T> {
    /// One entry per step of a step block.
    unit_rates: Vec<UnitRates<T>>,
    /// One row per step of a step block, with the reduced distances to the units of the shard.
    distances: Matrix<T>,
    /// Computes the distances for other metrics and for missing values. A step block then has one
    /// step.
    masked_query: Option<MaskedQuery<T>>,
    /// The feature groups without the missing features of the current sample.
    feature_groups: Vec<FeatureGroup<T>>,
}

impl<T: Float> ShardWorkspace<T> {
    pub(super) fn new(
        inputs: &EpochInputs<T>,
        steps_per_pass: usize,
        needs_masked_query: bool,
    ) -> Result<Self> {
        let unit_rates = (0..steps_per_pass).map(|_| UnitRates::new(inputs.lattice));
        let masked_query = needs_masked_query
            .then(|| MaskedQuery::new(inputs.metric, inputs.samples.column_count()));
        Ok(Self {
            unit_rates: unit_rates.collect::<Result<_>>()?,
            distances: Matrix::zeros(steps_per_pass, inputs.lattice.unit_count())?,
            masked_query: masked_query.transpose()?,
            feature_groups: inputs.feature_groups.to_vec(),
        })
    }
}

impl<T: Float> CodebookShard<'_, T> {
    /// Runs `steps` in step blocks of length `STEPS`.
    #[simd]
    pub(super) fn run_steps<S: Simd, const STEPS: usize>(
        &mut self,
        simd: S,
        inputs: &EpochInputs<T>,
        steps: Range<usize>,
        mut reducer: ArgminReducer,
    ) {
        let lattice = inputs.lattice;
        let blocks = self.blocks.row_range();
        let units = blocks.start * T::LANES..lattice.unit_count().min(blocks.end * T::LANES);
        for rates in &mut self.workspace.unit_rates {
            rates.restrict_to_units(units.clone());
        }
        let log_cutoff = UnitRates::<T>::MIN_RATE.ln();
        // The additional last iteration only applies the updates of the last step block.
        for first_step in (steps.start..steps.end + STEPS).step_by(STEPS) {
            let samples =
                (first_step < steps.end).then(|| inputs.get_step_samples::<STEPS>(first_step));
            let prefetch_step = first_step + STEPS.max(MIN_PREFETCH_DISTANCE);
            for sample in inputs.get_step_samples::<STEPS>(prefetch_step) {
                prefetch(sample);
            }
            let previous_samples = inputs.get_step_samples(first_step.saturating_sub(STEPS));
            self.run_pass(simd, inputs, previous_samples, samples);
            let Some(samples) = samples else { break };
            if first_step.is_multiple_of(STEPS_PER_FLUSH) {
                flush_tiny_values(simd, self.blocks.data_mut());
            }

            let ShardWorkspace { unit_rates, distances, .. } = &mut *self.workspace;
            let step_count = STEPS.min(steps.end - first_step);
            unit_rates[step_count..].iter_mut().for_each(UnitRates::clear);
            for (offset, step) in (first_step..first_step + step_count).enumerate() {
                let shard_distances = &distances.padded_row(offset)[..blocks.len() * T::LANES];
                let nearest = find_min(simd, shard_distances, T::LANES);
                let nearest_unit = (units.start + nearest.index).min(units.end - 1);
                reducer.publish_candidate(nearest_unit, nearest.value.to_f64());

                // Work that does not depend on the winner overlaps the transfer between cores.
                if let Some(previous) = offset.checked_sub(1) {
                    for target in offset + 1..STEPS {
                        let update = DistanceUpdate::new(simd, &samples, previous, target);
                        update.apply::<S, false>(simd, distances, &unit_rates[previous], &blocks);
                    }
                }
                let rates = &mut unit_rates[offset];
                rates.clear();
                let sigma = inputs.sigmas[step];
                let neighborhood = Neighborhood::new(
                    inputs.neighborhood,
                    sigma,
                    log_cutoff,
                    lattice.row_spacing(),
                );
                let next_update = (offset + 1 < STEPS).then(
                    #[inline(always)]
                    || DistanceUpdate::new(simd, &samples, offset, offset + 1),
                );

                let winner = reducer.wait_for_argmin();
                let learning_rate = T::from_f64(inputs.learning_rates[step]);
                rates.center_on_winner(simd, winner, learning_rate, neighborhood);
                if let Some(update) = next_update {
                    update.apply::<S, true>(simd, distances, rates, &blocks);
                }
            }
        }
    }

    /// Updates the units toward `samples` at the current unit rates, and computes the distances to
    /// `next_samples`.
    #[inline(always)]
    fn run_pass<S: Simd, const STEPS: usize>(
        &mut self,
        simd: S,
        inputs: &EpochInputs<T>,
        samples: [&[T]; STEPS],
        next_samples: Option<[&[T]; STEPS]>,
    ) {
        let ShardWorkspace { unit_rates, distances, masked_query, feature_groups } =
            &mut *self.workspace;
        if masked_query.is_some() {
            inputs.split_groups_at_missing(samples[0], feature_groups);
        }
        let pass = UpdatePass {
            samples,
            next_samples: next_samples.filter(|_| masked_query.is_none()),
            rates: std::array::from_fn(|step| unit_rates[step].get_values()),
            feature_groups,
        };
        pass.apply(simd, &mut self.blocks, distances);

        if let (Some(query), Some(next_samples)) = (masked_query, next_samples) {
            let blocks = self.blocks.row_range();
            let stride = self.blocks.stride();
            let output = &mut distances.padded_row_mut(0)[..blocks.len() * T::LANES];
            query.set_values(next_samples[0]);
            query.compute_reduced_distances(simd, self.blocks.data_mut(), stride, output);
            let first_padding_lane = inputs.lattice.unit_count() - blocks.start * T::LANES;
            if let Some(padding) = output.get_mut(first_padding_lane..) {
                padding.fill(T::INFINITY);
            }
        }
    }
}

/// The effect of one step on the distances to a later sample of the same step block.
#[derive(Clone, Copy)]
struct DistanceUpdate<T> {
    /// The offsets of the step's sample x and of the later sample y in the step block.
    source: usize,
    target: usize,
    /// ‖y − x‖²
    sample_distance: T,
}

impl<T: Float> DistanceUpdate<T> {
    #[inline(always)]
    fn new<S: Simd>(simd: S, samples: &[&[T]], source: usize, target: usize) -> Self {
        let sample_distance = squared_distance(simd, samples[source], samples[target]);
        Self { source, target, sample_distance }
    }

    /// Updates row `target` of `distances` for the codebook `blocks`, given the `rates` of step
    /// `source`.
    ///
    /// The first update of a step sets `IS_FIRST`. It replaces row `source` by the correction term
    /// `−p·(1 − p)·‖x − w‖²`, which the later updates reuse.
    #[inline(always)]
    fn apply<S: Simd, const IS_FIRST: bool>(
        self,
        simd: S,
        distances: &mut Matrix<T>,
        rates: &UnitRates<T>,
        blocks: &Range<usize>,
    ) {
        let first_block = (rates.support.start / T::LANES).clamp(blocks.start, blocks.end);
        let end_block = rates.support.end.div_ceil(T::LANES).clamp(first_block, blocks.end);
        let length = (end_block - first_block) * T::LANES;
        let first_column = (first_block - blocks.start) * T::LANES;
        let stride = distances.view().stride();
        let (earlier_rows, later_rows) = distances.padded_mut().split_at_mut(self.target * stride);
        let source_row = &mut earlier_rows[self.source * stride + first_column..][..length];
        let target_row = &mut later_rows[first_column..][..length];
        let rates = &rates.get_values()[first_block * T::LANES..][..length];
        for offset in (0..length / T::LANES).map(|block| block * T::LANES) {
            let rate = load(simd, &rates[offset..]);
            let complement = splat(simd, T::ONE) - rate;
            let mut correction = load(simd, &source_row[offset..]);
            if IS_FIRST {
                correction *= -rate * complement;
                store(correction, &mut source_row[offset..]);
            }
            let increment = rate.mul_add(self.sample_distance, correction);
            let distance = load(simd, &target_row[offset..]).mul_add(complement, increment);
            store(distance, &mut target_row[offset..]);
        }
    }
}
