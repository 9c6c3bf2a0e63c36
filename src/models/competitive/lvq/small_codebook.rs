//! Trains a codebook of a few units one sample at a time, with features in the SIMD lanes.
//!
//! [`MovingPrototypes`](super::MovingPrototypes) recomputes a whole block of distances per move,
//! which costs more than all the distances of such a codebook. Each step here depends on the
//! previous one, so it has no data-dependent branch, and its latency is the limit.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::rule::{EpochInputs, EpochResult};
use crate::error::Result;
use crate::kernels::gemm::gemv::sum_each_vector;
use crate::models::competitive::unit_selection::{Match, Selection};
use crate::neighbors::load_feature;
use crate::parallel::InterruptPoller;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{get_lane_indices, load, load_partial, splat, store};
use crate::simd::math::{STEPS_PER_FLUSH, flush_tiny_values};
use crate::simd::prefetch::prefetch;
use crate::storage::matrix::{Matrix, MatrixView};

/// Each unit has one bit of a mask.
pub(super) const MAX_UNITS: usize = u64::BITS as usize;
/// The number of units whose distances are computed together, to hide the latency of additions.
const UNITS_PER_TILE: usize = 4;
/// A shuffled sample is prefetched this many steps before it is read.
const PREFETCH_STEPS: usize = 8;

/// One value per unit.
#[repr(align(64))]
struct UnitValues<T>([T; MAX_UNITS]);

#[simd]
pub(super) fn train_epoch<T: Float, S: Simd>(
    simd: S,
    units: MatrixView<T>,
    inputs: &EpochInputs<T>,
    poller: &mut InterruptPoller,
) -> Result<EpochResult<T>> {
    let EpochInputs { samples, order, .. } = *inputs;
    let unit_count = units.row_count();
    let mut matrix =
        Matrix::zeros(unit_count.next_multiple_of(UNITS_PER_TILE), units.column_count())?;
    let mut classes = UnitValues([T::ZERO; MAX_UNITS]);
    for unit in 0..matrix.row_count() {
        if unit < unit_count {
            matrix.row_mut(unit).copy_from_slice(units.row(unit));
            classes.0[unit] = T::from_f64(inputs.unit_classes[unit] as f64);
        } else {
            // The padding units are never the nearest.
            matrix.row_mut(unit).fill(T::INFINITY);
        }
    }
    let stride = matrix.view().stride();
    let weights = matrix.padded_mut();
    let mut distances = UnitValues([T::INFINITY; MAX_UNITS]);
    let distances = &mut distances.0[..unit_count.next_multiple_of(T::LANES)];
    let mut sample_buffer = Matrix::zeros(1, units.column_count())?;
    let sample = sample_buffer.padded_mut();

    let mut error_count = 0;
    for (step, &row) in order.iter().enumerate() {
        let row = row as usize;
        copy_padded(simd, samples.row(row), sample);
        compute_distances(simd, weights, sample, distances);
        let matches = select_units(simd, inputs.get_selection(), row, &classes.0, distances);
        if let Some(&later_row) = order.get(step + PREFETCH_STEPS) {
            prefetch(samples.row(later_row as usize));
        }
        let update = inputs.compute_update(row, matches);
        error_count += usize::from(update.is_misclassified);
        for index in 0..2 {
            if index < update.move_count {
                let rate = T::from_f64(update.rates[index]);
                move_unit(
                    simd,
                    &mut weights[matches[index].unit * stride..][..stride],
                    sample,
                    rate,
                );
            }
        }
        if step % STEPS_PER_FLUSH == 0 {
            flush_tiny_values(simd, weights);
            poller.record_cycles(STEPS_PER_FLUSH * (weights.len() / 8 + 100))?;
        }
    }
    flush_tiny_values(simd, weights);
    let mut weights = matrix.into_vec();
    weights.truncate(unit_count * units.column_count());
    Ok(EpochResult { weights, error_count })
}

#[inline(always)]
fn move_unit<T: Float, S: Simd>(simd: S, weights: &mut [T], sample: &[T], rate: T) {
    let vector_count = weights.len() / T::LANES;
    for (vector, values) in (0..vector_count).zip(weights.chunks_exact_mut(T::LANES)) {
        let current = load(simd, values);
        store(
            (load_feature(simd, sample, vector, vector_count) - current).mul_add(rate, current),
            values,
        );
    }
}

#[inline(always)]
fn copy_padded<T: Float, S: Simd>(simd: S, mut source: &[T], mut target: &mut [T]) {
    while source.len() > T::LANES {
        store(load(simd, source), target);
        source = &source[T::LANES..];
        target = &mut target[T::LANES..];
    }
    store(load_partial::<S, Vector<T, S>>(simd, source), target);
}

/// Writes the squared distance from `sample` to each row of `weights`.
#[inline(always)]
fn compute_distances<T: Float, S: Simd>(
    simd: S,
    mut weights: &[T],
    sample: &[T],
    distances: &mut [T],
) {
    let stride = sample.len() / T::LANES * T::LANES;
    let block_lanes = T::LANES / 4;
    for output in distances.chunks_exact_mut(T::LANES) {
        // A load would stall if it spanned several recent stores.
        let mut results = splat(simd, T::INFINITY);
        for tile in 0..T::LANES / UNITS_PER_TILE {
            let Some(rows) = weights.split_off(..UNITS_PER_TILE * stride) else { break };
            let sums = sum_squared_differences(simd, rows, sample);
            let outputs = &mut results.as_mut_slice()[tile * UNITS_PER_TILE..];
            for block in 0..UNITS_PER_TILE / block_lanes {
                let offset = block * block_lanes;
                store(sum_each_vector::<T, S>(simd, &sums[offset..]), &mut outputs[offset..]);
            }
        }
        store(results, output);
    }
}

/// Returns the squared distance from `sample` to each of `rows`, before the sum over lanes.
#[inline(always)]
fn sum_squared_differences<T: Float, S: Simd>(
    simd: S,
    rows: &[T],
    sample: &[T],
) -> [Vector<T, S>; UNITS_PER_TILE] {
    let vector_count = sample.len() / T::LANES;
    let stride = vector_count * T::LANES;
    let rows = [rows, &rows[stride..], &rows[2 * stride..], &rows[3 * stride..]];
    let mut sums = [splat(simd, T::ZERO); UNITS_PER_TILE];
    for vector in 0..vector_count {
        let values = load_feature(simd, sample, vector, vector_count);
        for index in 0..UNITS_PER_TILE {
            let difference = values - load_feature(simd, rows[index], vector, vector_count);
            sums[index] = difference.mul_add(difference, sums[index]);
        }
    }
    sums
}

/// Returns the two matches of the sample `row`.
#[inline(always)]
fn select_units<T: Float, S: Simd>(
    simd: S,
    selection: Selection,
    row: usize,
    classes: &[T],
    distances: &[T],
) -> [Match; 2] {
    let infinity = splat(simd, T::INFINITY);
    match selection {
        Selection::Nearest => [
            find_nearest(
                simd,
                distances,
                #[inline(always)]
                |_, values| values,
            ),
            Match::NOT_FOUND,
        ],
        Selection::NearestTwo => {
            let first = find_nearest(
                simd,
                distances,
                #[inline(always)]
                |_, values| values,
            );
            let second = find_nearest(
                simd,
                distances,
                #[inline(always)]
                |offset, values| {
                    let lane = T::from_f64(f64::from(first.unit as i32 - offset as i32));
                    get_lane_indices::<T, S>(simd).simd_eq(lane).select(infinity, values)
                },
            );
            [first, second]
        }
        Selection::ByClass { sample_classes, .. } => {
            let class = T::from_f64(sample_classes[row] as f64);
            let same = find_nearest(
                simd,
                distances,
                #[inline(always)]
                |offset, values| {
                    load(simd, &classes[offset..]).simd_eq(class).select(values, infinity)
                },
            );
            let other = find_nearest(
                simd,
                distances,
                #[inline(always)]
                |offset, values| {
                    load(simd, &classes[offset..]).simd_eq(class).select(infinity, values)
                },
            );
            [same, other]
        }
    }
}

/// Returns the first minimum of `filter(offset, vector)` over the vectors of `distances`.
#[inline(always)]
fn find_nearest<T: Float, S: Simd>(
    simd: S,
    distances: &[T],
    filter: impl Fn(usize, Vector<T, S>) -> Vector<T, S>,
) -> Match {
    let offsets = (0..distances.len() / T::LANES).map(|vector| vector * T::LANES);
    let mut minima = filter(0, load(simd, distances));
    for offset in offsets.clone().skip(1) {
        minima = minima.min(filter(offset, load(simd, &distances[offset..])));
    }
    let minimum = minima.reduce_min();
    let mut mask = 0;
    for offset in offsets {
        mask |= filter(offset, load(simd, &distances[offset..])).simd_eq(minimum).to_bitmask()
            << offset;
    }
    let nearest = Match { distance: minimum.to_f64(), unit: mask.trailing_zeros() as usize };
    if nearest.is_found() { nearest } else { Match::NOT_FOUND }
}
