//! Bounds on how much the squared distances to the units have changed between two searches.
//!
//! If a unit moves from w to w′, and the query x is within the radius R of a center c, then
//!
//! ```text
//! ‖x − w′‖² − ‖x − w‖² ≥ ‖c − w′‖² − ‖c − w‖² − 2·R·‖w′ − w‖
//! ```
//!
//! The centers are the previous units, so the terms without R are tabulated.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::packed::{BLOCK_SIZE, MAX_DISTANCE};
use crate::dispatch;
use crate::error::Result;
use crate::neighbors::refine::compute_squared_distance;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::allocation::{allocate_filled, allocate_zeros};
use crate::storage::matrix::MatrixView;

/// A larger change of scale would magnify the rounding errors of the stored bounds.
const MAX_SCALE_RATIO: f64 = 2.0;
/// Exceeds the rounding errors that one search adds to a bound.
const UPDATE_ERROR: f64 = 32.0 * f32::EPSILON as f64 * (MAX_DISTANCE * MAX_DISTANCE) as f64;

/// One value for each query of a block, or for each of `BLOCK_SIZE` consecutive units.
pub(crate) type Lengths = [f32; BLOCK_SIZE];

/// Returns the number of [`Lengths`] for the units and at least one unit of padding.
pub(super) fn count_unit_vectors(unit_count: usize) -> usize {
    unit_count / BLOCK_SIZE + 1
}

/// Returns the estimated cycles of [`Drifts::measure`] per unit.
pub(crate) fn estimate_cycles_per_unit<T: Float>(units: MatrixView<T>) -> usize {
    units.row_count() * (30 + 8 * units.column_count() / T::LANES)
}

/// Units with the scale of their quantized index.
#[derive(Clone, Copy)]
pub(crate) struct ScaledUnits<'a, T> {
    pub(crate) units: MatrixView<'a, T>,
    pub(crate) scale: f64,
}

/// All lengths are in the current scale.
pub(crate) struct Drifts {
    /// False if the bounds of the previous search are discarded.
    pub(crate) is_bounded: bool,
    /// The current scale divided by the previous one.
    pub(super) scale_ratio: f32,
    /// `‖w′ − w‖` for each unit.
    distances: Vec<Lengths>,
    /// `‖c − w′‖² − ‖c − w‖²` with one row per center, and ∞ for the padding.
    center_changes: Vec<Lengths>,
}

impl Drifts {
    /// Returns drifts that discard all bounds. They have a single center.
    pub(crate) fn create_unbounded(unit_count: usize) -> Result<Self> {
        let vector_count = count_unit_vectors(unit_count);
        let mut center_changes = allocate_filled(vector_count, [f32::INFINITY; _])?;
        center_changes.as_flattened_mut()[..unit_count].fill(f32::NEG_INFINITY);
        let distances = allocate_zeros(vector_count, 1)?;
        Ok(Self { is_bounded: false, scale_ratio: 1.0, distances, center_changes })
    }

    pub(crate) fn measure<T: Float>(
        executor: &mut Executor,
        previous: ScaledUnits<T>,
        current: ScaledUnits<T>,
    ) -> Result<Self> {
        let unit_count = current.units.row_count();
        let scale_ratio = current.scale / previous.scale;
        if !(MAX_SCALE_RATIO.recip()..MAX_SCALE_RATIO).contains(&scale_ratio) {
            return Self::create_unbounded(unit_count);
        }
        let vector_count = count_unit_vectors(unit_count);
        let mut distances = allocate_zeros::<Lengths>(vector_count, 1)?;
        let mut center_changes = allocate_zeros::<Lengths>(unit_count, vector_count)?;
        executor.map_rows(
            RowPlan::new(unit_count, estimate_cycles_per_unit(current.units)),
            (&mut distances.as_flattened_mut()[..unit_count], &mut center_changes[..]),
            |(distances, changes), chunk| {
                let outputs = distances.iter_mut().zip(changes.chunks_exact_mut(vector_count));
                for (unit, (distance, changes)) in chunk.rows.zip(outputs) {
                    let changes = changes.as_flattened_mut();
                    *distance = dispatch!(simd => measure_unit(simd, previous.units, current, unit, changes));
                }
                Ok(())
            },
        )?;
        Ok(Self { is_bounded: true, scale_ratio: scale_ratio as f32, distances, center_changes })
    }

    /// Updates the `slacks` of queries within `radius` of the previous unit `center`. Both are in the
    /// previous scale. Returns the smallest positive slack in each lane.
    #[inline(always)]
    pub(super) fn lower_slacks<S: Simd>(
        &self,
        simd: S,
        slacks: &mut [Lengths],
        center: usize,
        radius: f32,
    ) -> f32x16<S> {
        let changes = &self.center_changes[usize::from(self.is_bounded) * center * slacks.len()..];
        let factor = -2.0 * radius * self.scale_ratio;
        let mut minima = f32x16::splat(simd, f32::INFINITY);
        for ((output, changes), distances) in slacks.iter_mut().zip(changes).zip(&self.distances) {
            let changes = f32x16::load_array(simd, *distances)
                .mul_add(factor, f32x16::load_array(simd, *changes));
            let slacks =
                f32x16::load_array(simd, *output).mul_add(self.scale_ratio.powi(2), changes);
            slacks.store_array(output);
            minima = slacks.simd_gt(0.0).select(minima.min(slacks), minima);
        }
        minima
    }
}

/// Fills the row of `changes` whose center is `unit`, and returns how far that unit has moved.
#[simd]
fn measure_unit<T: Float, S: Simd>(
    simd: S,
    previous_units: MatrixView<T>,
    current: ScaledUnits<T>,
    unit: usize,
    changes: &mut [f32],
) -> f32 {
    let ScaledUnits { units, scale } = current;
    let relative_error = (units.column_count() + 32) as f64 * T::EPSILON;
    let center = previous_units.row(unit);
    changes.fill(f32::INFINITY);
    for (other, change) in changes[..units.row_count()].iter_mut().enumerate() {
        let before = compute_squared_distance(simd, center, previous_units.row(other)).to_f64();
        let after = compute_squared_distance(simd, center, units.row(other)).to_f64();
        let difference = after - before - relative_error * (after + before);
        // A smaller change is always valid, and this limit keeps its rounding error small.
        *change =
            ((difference * scale * scale).min(MAX_DISTANCE.powi(2).into()) - UPDATE_ERROR) as f32;
    }
    // The center is always scored, so that each query has a first upper bound.
    changes[unit] = f32::NEG_INFINITY;
    let distance = compute_squared_distance(simd, center, units.row(unit)).to_f64().sqrt();
    (distance * scale * (1.0 + relative_error) + 0.01) as f32
}
