//! Exact search among prototypes of which only a few move after each sample, as in LVQ and the
//! growing neural gas.
//!
//! A *block* is `T::LANES` consecutive samples, one per SIMD lane. One parallel scan computes the
//! distances from every unit to the block, and selects the best units of each sample. When a unit
//! then moves, only its own distances are recomputed. The selection is repeated only if a match is
//! no longer provably nearer than its competitors. Each sample therefore sees all earlier updates.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::unit_selection::{Match, Selection, Selector, VECTORS_PER_SELECTION};
use crate::error::{Error, Result};
use crate::kernels::blas1::{ACCUMULATOR_COUNT, sum_accumulators};
use crate::kernels::transpose::transpose;
use crate::neighbors::{MAX_UNIT_COUNT, load_feature};
use crate::parallel::{Executor, trace};
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, load_partial, splat, store};
use crate::simd::math::flush_tiny_to_zero;
use crate::simd::prefetch::prefetch;
use crate::storage::matrix::{Matrix, MatrixView, RowBlockMut};
use crate::{dispatch, tuning};

/// The number of units that are scanned together, to hide the latency of their additions.
const UNITS_PER_TILE: usize = 4;

pub(super) struct MovingPrototypes<'a, T> {
    selection: Selection<'a>,
    /// One row per unit, followed by unused capacity.
    weights: Matrix<T>,
    unit_count: usize,
    /// One row per sample of the block.
    samples: Matrix<T>,
    /// One vector per feature, padded with zeros to a multiple of [`ACCUMULATOR_COUNT`] features.
    transposed_samples: Matrix<T>,
    /// The class of each sample of the block, for [`Selection::ByClass`].
    sample_classes: Vec<T>,
    /// One vector of squared distances per unit.
    distances: Matrix<T>,
    /// One selection per shard of the scan. After the scan, row 0 is the selection among all units.
    shard_matches: Matrix<T>,
    /// Whether any unit has moved since the selection.
    has_moved: bool,
    /// The estimated cycles since the scan.
    serial_cycles: usize,
}

impl<'a, T: Float> MovingPrototypes<'a, T> {
    /// Copies `units`, and reserves memory for a total of `capacity` units.
    pub(super) fn new(
        executor: &Executor,
        units: MatrixView<T>,
        capacity: usize,
        selection: Selection<'a>,
    ) -> Result<Self> {
        // The scan holds unit indices as floats.
        if capacity > MAX_UNIT_COUNT {
            return Err(Error::Invalid(format!(
                "the number of units is {capacity}, but must be at most {MAX_UNIT_COUNT}"
            )));
        }
        let capacity = capacity.next_multiple_of(UNITS_PER_TILE);
        let feature_count = units.column_count();
        let mut weights = Matrix::zeros(capacity, feature_count)?;
        for (unit, values) in units.iter_rows().enumerate() {
            weights.row_mut(unit).copy_from_slice(values);
        }
        let max_shard_count = executor.choose_thread_count(capacity, 1);
        let padded_feature_count = feature_count.next_multiple_of(ACCUMULATOR_COUNT);
        Ok(Self {
            selection,
            weights,
            unit_count: units.row_count(),
            samples: Matrix::zeros(T::LANES, feature_count)?,
            transposed_samples: Matrix::zeros(padded_feature_count, T::LANES)?,
            sample_classes: vec![T::ZERO; T::LANES],
            distances: Matrix::zeros(capacity, T::LANES)?,
            shard_matches: Matrix::zeros(max_shard_count, VECTORS_PER_SELECTION * T::LANES)?,
            has_moved: false,
            serial_cycles: 0,
        })
    }

    /// Returns the weights in row-major order.
    pub(super) fn into_weights(self) -> Vec<T> {
        let length = self.unit_count * self.weights.column_count();
        let mut weights = self.weights.into_vec();
        weights.truncate(length);
        weights
    }

    /// Appends a unit halfway between two others. [`Self::scan_block`] must precede the next search.
    pub(super) fn insert_midpoint(&mut self, first: usize, second: usize) {
        for feature in 0..self.weights.column_count() {
            let sum = self.weights.row(first)[feature] + self.weights.row(second)[feature];
            self.weights.row_mut(self.unit_count)[feature] = sum * T::from_f64(0.5);
        }
        self.unit_count += 1;
    }

    /// Replaces `unit` by the last unit. [`Self::scan_block`] must precede the next search.
    pub(super) fn swap_remove(&mut self, unit: usize) {
        self.unit_count -= 1;
        for feature in 0..self.weights.column_count() {
            self.weights.row_mut(unit)[feature] = self.weights.row(self.unit_count)[feature];
        }
    }

    /// Starts a block with the first rows of `samples` in `order`, and returns its length.
    pub(super) fn scan_block(
        &mut self,
        executor: &mut Executor,
        samples: MatrixView<T>,
        order: &[i64],
    ) -> Result<usize> {
        self.has_moved = false;
        dispatch!(simd => self.gather_samples(simd, samples, order));
        trace::record_serial_cycles(std::mem::take(&mut self.serial_cycles));

        let cycles = self.unit_count * (samples.column_count() + 4);
        let thread_count = executor
            .choose_thread_count(cycles, tuning::PROTOTYPE_SCAN_MIN_CYCLES_PER_THREAD.get())
            .min(executor.get_step_thread_count());
        let units_per_shard =
            self.unit_count.div_ceil(thread_count).next_multiple_of(UNITS_PER_TILE);
        let shard_count = self.unit_count.div_ceil(units_per_shard);
        let scan = Scan {
            selector: Selector { selection: self.selection, sample_classes: &self.sample_classes },
            units: self.weights.view(),
            unit_count: self.unit_count,
            transposed_samples: self.transposed_samples.view().data(),
        };
        let selection_length = VECTORS_PER_SELECTION * T::LANES;
        let matches = self.shard_matches.padded_mut().chunks_exact_mut(selection_length);
        let shards = self.distances.row_chunks_mut(units_per_shard).zip(matches);
        executor.fork_join(shards.take(shard_count), |(distances, matches)| {
            dispatch!(simd => scan.run_shard(simd, distances, matches));
        });
        if shard_count > 1 {
            let matches = &mut self.shard_matches.padded_mut()[..shard_count * selection_length];
            dispatch!(simd => scan.selector.merge_shards(simd, matches));
            self.serial_cycles += 10 * shard_count;
        }
        executor.finish_step(cycles)?;
        Ok(order.len().min(T::LANES))
    }

    #[simd]
    fn gather_samples<S: Simd>(&mut self, simd: S, samples: MatrixView<T>, order: &[i64]) {
        for (lane, &row) in order.iter().take(T::LANES).enumerate() {
            let source = samples.row(row as usize);
            let target = self.samples.padded_row_mut(lane);
            for offset in (0..target.len() / T::LANES).map(|vector| vector * T::LANES) {
                let values: Vector<T, S> = load_partial(simd, &source[offset..]);
                store(values, &mut target[offset..]);
            }
            if let Selection::ByClass { sample_classes, .. } = self.selection {
                self.sample_classes[lane] = T::from_f64(sample_classes[row as usize] as f64);
            }
            if let Some(&next_row) = order.get(lane + T::LANES) {
                prefetch(samples.row(next_row as usize));
            }
        }
        transpose(simd, self.samples.view(), &mut self.transposed_samples.as_row_block_mut());
        self.serial_cycles += T::LANES * samples.column_count() / 2;
    }

    /// Returns the selected units for the sample in `lane`, at their current positions.
    #[inline(always)]
    pub(super) fn find_matches<S: Simd>(&mut self, simd: S, lane: usize) -> [Match; 2] {
        let matches = self.shard_matches.padded_row_mut(0);
        let selector = Selector { selection: self.selection, sample_classes: &self.sample_classes };
        if self.has_moved && !selector.is_current(matches, lane) {
            let distances = &self.distances.padded_mut()[..self.unit_count * T::LANES];
            selector.select_units(simd, 0, distances, matches);
            self.has_moved = false;
            self.serial_cycles += 3 * self.unit_count;
        }
        Match::read_pair(matches, lane)
    }

    /// Applies `w += rate·(x − w)` to `unit`, for the sample x in `lane`.
    #[inline(always)]
    pub(super) fn move_unit<S: Simd>(&mut self, simd: S, unit: usize, lane: usize, rate: T) {
        let weights = self.weights.padded_row_mut(unit);
        let sample = &self.samples.padded_row(lane)[..weights.len()];
        for offset in (0..weights.len() / T::LANES).map(|vector| vector * T::LANES) {
            let current = load(simd, &weights[offset..]);
            let updated = (load(simd, &sample[offset..]) - current).mul_add(rate, current);
            store(flush_tiny_to_zero::<T, S>(simd, updated), &mut weights[offset..]);
        }

        if lane + 1 == T::LANES {
            return;
        }
        let mut sums = [splat(simd, T::ZERO); ACCUMULATOR_COUNT];
        let mut vectors = &*self.transposed_samples.padded_mut();
        for values in weights.as_chunks::<ACCUMULATOR_COUNT>().0 {
            let Some((group, rest)) = vectors.split_at_checked(ACCUMULATOR_COUNT * T::LANES) else {
                break;
            };
            for index in 0..ACCUMULATOR_COUNT {
                let difference = load(simd, &group[index * T::LANES..]) - values[index];
                sums[index] = difference.mul_add(difference, sums[index]);
            }
            vectors = rest;
        }
        self.serial_cycles += weights.len() + 20;
        let distances = sum_accumulators(sums);
        store(distances, self.distances.padded_row_mut(unit));
        let selector = Selector { selection: self.selection, sample_classes: &self.sample_classes };
        selector.update_unit(simd, self.shard_matches.padded_row_mut(0), unit, distances);
        self.has_moved = true;
    }
}

/// The inputs that the shards of one scan share.
struct Scan<'a, T> {
    selector: Selector<'a, T>,
    /// Whole tiles, of which the first `unit_count` rows are in use.
    units: MatrixView<'a, T>,
    unit_count: usize,
    transposed_samples: &'a [T],
}

impl<T: Float> Scan<'_, T> {
    /// Fills the rows of `distances`, and writes the best of their units to `matches`.
    #[simd]
    fn run_shard<S: Simd>(&self, simd: S, mut distances: RowBlockMut<T>, matches: &mut [T]) {
        let first_unit = distances.row_range().start;
        let unit_count = distances.row_range().end.min(self.unit_count) - first_unit;
        let distances = distances.data_mut();
        let stride = self.units.stride();
        let mut rows = &self.units.data()[first_unit * stride..];
        let mut outputs = &mut distances[..unit_count.next_multiple_of(UNITS_PER_TILE) * T::LANES];
        while let Some(output) = outputs.split_off_mut(..UNITS_PER_TILE * T::LANES)
            && let Some(tile) = rows.split_off(..UNITS_PER_TILE * stride)
        {
            self.compute_tile(simd, tile, output);
        }
        self.selector.select_units(simd, first_unit, &distances[..unit_count * T::LANES], matches);
    }

    /// Writes the distances of the units in the rows of `tile`.
    #[inline(always)]
    fn compute_tile<S: Simd>(&self, simd: S, tile: &[T], output: &mut [T]) {
        // Separate slices of equal length remove the bounds checks from the loop over features.
        // With an array of slices, a check remains and the accumulators spill.
        let stride = self.units.stride();
        let feature_count = self.units.column_count();
        let row0 = &tile[..feature_count];
        let row1 = &tile[stride..][..feature_count];
        let row2 = &tile[2 * stride..][..feature_count];
        let row3 = &tile[3 * stride..][..feature_count];
        let samples = self.transposed_samples;
        let mut sums: [Vector<T, S>; UNITS_PER_TILE] = [splat(simd, T::ZERO); UNITS_PER_TILE];
        for feature in 0..feature_count {
            let values = load_feature(simd, samples, feature, feature_count);
            let weights: [T; UNITS_PER_TILE] =
                [row0[feature], row1[feature], row2[feature], row3[feature]];
            for index in 0..UNITS_PER_TILE {
                let difference = values - weights[index];
                sums[index] = difference.mul_add(difference, sums[index]);
            }
        }
        for index in 0..UNITS_PER_TILE {
            store(sums[index], &mut output[index * T::LANES..]);
        }
    }
}
