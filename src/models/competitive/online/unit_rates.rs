//! The rate `α·h(j, J)` at which one online step moves each unit j toward the sample.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::models::competitive::som::lattice::{Axis, Lattice};
use crate::models::competitive::som::neighborhood::{Neighborhood, NeighborhoodKind};
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{get_lane_indices, load, splat, store};
use crate::simd::math::exp;
use crate::storage::matrix::Matrix;

/// Aligned to prevent false sharing.
#[repr(align(128))]
pub(super) struct UnitRates<T> {
    /// One rate per unit, followed by one vector of padding.
    values: Matrix<T>,
    /// The range of units outside which every rate is 0.
    pub(super) support: Range<usize>,
    lattice: Lattice,
    /// The lattice rows for which rates are computed.
    active_rows: Range<usize>,
    row_factors: Matrix<T>,
    /// The factors for even lattice rows, followed by those for odd rows if these are shifted.
    column_factors: Matrix<T>,
}

impl<T: Float> UnitRates<T> {
    /// A smaller rate changes a weight by less than its rounding error, and is treated as 0.
    pub(super) const MIN_RATE: f64 = T::EPSILON / 128.0;

    #[inline(always)]
    pub(super) fn flush_negligible<S: Simd>(simd: S, rates: Vector<T, S>) -> Vector<T, S> {
        rates.simd_lt(T::from_f64(Self::MIN_RATE)).select(splat(simd, T::ZERO), rates)
    }

    pub(super) fn new(lattice: Lattice) -> Result<Self> {
        Ok(Self {
            values: Matrix::zeros(1, lattice.unit_count() + T::LANES)?,
            support: 0..0,
            lattice,
            active_rows: 0..lattice.rows.length,
            row_factors: Matrix::zeros(1, lattice.rows.length)?,
            column_factors: Matrix::zeros(2, lattice.columns.length)?,
        })
    }

    #[inline(always)]
    pub(super) fn get_values(&self) -> &[T] {
        self.values.row(0)
    }

    /// Clears the rates. After this call, only the rates of `units` are computed correctly.
    pub(super) fn restrict_to_units(&mut self, units: Range<usize>) {
        let width = self.lattice.columns.length;
        self.active_rows = units.start / width..units.end.div_ceil(width);
        self.clear();
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.values.row_mut(0)[std::mem::take(&mut self.support)].fill(T::ZERO);
    }

    /// Computes the rates for a step that `winner` has won. The rates must have been cleared.
    #[inline(always)]
    pub(super) fn center_on_winner<S: Simd>(
        &mut self,
        simd: S,
        winner: usize,
        learning_rate: T,
        neighborhood: Neighborhood,
    ) {
        let Neighborhood { kind, exponent_scale, radius } = neighborhood;
        let lattice = self.lattice;
        let width = lattice.columns.length;
        let (winner_row, winner_column) = lattice.get_row_and_column(winner);
        let columns = lattice.columns.get_covering_range(winner_column, radius);
        let rows = lattice.rows.get_covering_range(winner_row, radius);
        let rows = rows.start.max(self.active_rows.start)..rows.end.min(self.active_rows.end);
        if rows.is_empty() {
            return;
        }
        self.support = rows.start * width + columns.start..(rows.end - 1) * width + columns.end;

        let row_profile = AxisProfile {
            axis: lattice.rows,
            indices: &rows,
            center: winner_row as f64,
            exponent_scale: exponent_scale * lattice.row_spacing().powi(2),
            radius: radius as f64,
        };
        row_profile.write_factors(simd, self.row_factors.padded_row_mut(0));
        let row_factors = &self.row_factors.row(0)[..rows.len()];

        // A separable neighborhood needs the column factors once per row shift. A hexagonal bubble
        // narrows with the row distance, and needs them for every row.
        let is_separable = !(lattice.is_hexagonal && kind == NeighborhoodKind::Bubble);
        let first_reused_row =
            if is_separable { rows.start + lattice.shift_period() } else { rows.end };
        let padded_width = columns.len().next_multiple_of(T::LANES);
        let (even_factors, odd_factors) =
            self.column_factors.padded_mut()[..2 * padded_width].split_at_mut(padded_width);
        let values = self.values.row_mut(0);
        for (row, &row_factor) in rows.zip(row_factors) {
            let is_shifted = row & (lattice.shift_period() - 1) != 0;
            let column_factors = if is_shifted { &mut *odd_factors } else { &mut *even_factors };
            if row < first_reused_row {
                let row_distance = if is_separable {
                    0.0
                } else {
                    lattice.rows.compute_distance(row as f64 - winner_row as f64)
                };
                let winner_position = winner_column as f64 + lattice.get_row_shift(winner_row);
                let column_profile = AxisProfile {
                    axis: lattice.columns,
                    indices: &columns,
                    center: winner_position - lattice.get_row_shift(row),
                    exponent_scale,
                    radius: lattice.get_column_radius(radius, row_distance),
                };
                column_profile.write_factors(simd, column_factors);
            }
            // The zeros that pad a row may extend into the next row, which is written afterward.
            let row_values = &mut values[row * width + columns.start..][..padded_width];
            let outputs = row_values.chunks_exact_mut(T::LANES);
            for (output, factors) in outputs.zip(column_factors.chunks_exact(T::LANES)) {
                let rates = load(simd, factors) * (row_factor * learning_rate);
                store(Self::flush_negligible(simd, rates), output);
            }
        }
    }
}

/// The factors `exp(exponent_scale·d²)` along one axis, for distances d up to `radius`.
struct AxisProfile<'a> {
    axis: Axis,
    indices: &'a Range<usize>,
    center: f64,
    exponent_scale: f64,
    radius: f64,
}

impl AxisProfile<'_> {
    /// Writes the factor of each of `indices` to `output`, padded with zeros to a whole vector.
    #[inline(always)]
    fn write_factors<T: Float, S: Simd>(&self, simd: S, output: &mut [T]) {
        let period =
            if self.axis.wraps { T::from_f64(self.axis.length as f64) } else { T::INFINITY };
        let period = splat(simd, period);
        let exponent_scale = splat(simd, T::from_f64(self.exponent_scale));
        let radius = splat(simd, T::from_f64(self.radius));
        let first_offset = T::from_f64(self.indices.start as f64 - self.center);
        let end_offset = T::from_f64(self.indices.end as f64 - self.center);
        let mut offsets = get_lane_indices::<T, S>(simd) + first_offset;
        let padded_length = self.indices.len().next_multiple_of(T::LANES);
        for output in output[..padded_length].chunks_exact_mut(T::LANES) {
            let distances = offsets.abs().min(period - offsets.abs());
            let factors = compute_factors::<T, S>(simd, distances, exponent_scale, radius);
            store(offsets.simd_lt(end_offset).select(factors, splat(simd, T::ZERO)), output);
            offsets += T::from_f64(T::LANES as f64);
        }
    }
}

/// Returns `exp(exponent_scale·d²)` for each distance d up to its radius, and 0 beyond.
#[inline(always)]
pub(super) fn compute_factors<T: Float, S: Simd>(
    simd: S,
    distances: Vector<T, S>,
    exponent_scales: Vector<T, S>,
    radii: Vector<T, S>,
) -> Vector<T, S> {
    let factors = exp::<T, S>(simd, distances * distances * exponent_scales);
    distances.simd_le(radii).select(factors, splat(simd, T::ZERO))
}
