//! The local fields of low-rank weights, from the coordinates `Qᵀy` of the state in the basis.

use fearless_simd::prelude::*;

use super::interface::LocalFields;
use crate::error::Result;
use crate::kernels::blas1::{add_scaled, dot};
use crate::models::associative::hopfield::low_rank::LowRankCouplings;
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::storage::matrix::Matrix;

pub(crate) struct LowRankFields<'a> {
    couplings: &'a LowRankCouplings,
    /// A single row.
    coordinates: Matrix<f64>,
}

impl<'a> LowRankFields<'a> {
    pub(crate) fn new(couplings: &'a LowRankCouplings) -> Result<Self> {
        Ok(Self { couplings, coordinates: Matrix::zeros(1, couplings.basis.column_count())? })
    }
}

impl LocalFields for LowRankFields<'_> {
    #[inline(always)]
    fn load_state<S: Simd>(&mut self, simd: S, units: &UnitStates, _: usize) {
        self.coordinates.padded_mut().fill(0.0);
        for unit in 0..units.unit_count {
            self.apply_flip(simd, unit, units.off_value.get_value(units.signs[unit]));
        }
    }

    #[inline(always)]
    fn make_field_reader<S: Simd>(&mut self, simd: S) -> impl FnMut(usize, i8) -> f64 {
        let coordinates = self.coordinates.padded_row(0);
        let basis = self.couplings.basis.view();
        let diagonal = &self.couplings.diagonal;
        #[inline(always)]
        move |unit, value| {
            dot(simd, coordinates, basis.padded_row(unit)) - diagonal[unit] * f64::from(value)
        }
    }

    #[inline(always)]
    fn apply_flip<S: Simd>(&mut self, simd: S, unit: usize, value_change: i8) {
        let row = self.couplings.basis.padded_row(unit);
        add_scaled(simd, self.coordinates.padded_row_mut(0), value_change.into(), row);
    }

    #[inline(always)]
    fn compute_energy<S: Simd>(&mut self, simd: S, units: &UnitStates) -> f64 {
        let mut diagonal_sum = 0.0;
        for (weight, &sign) in self.couplings.diagonal.iter().zip(&units.signs) {
            diagonal_sum += weight * f64::from(units.off_value.get_value(sign).abs());
        }
        let coordinates = self.coordinates.padded_row(0);
        -0.5 * (dot(simd, coordinates, coordinates) - diagonal_sum)
    }

    fn estimate_visit_cycles(&self) -> usize {
        self.coordinates.column_count() / 4 + 12
    }

    fn estimate_flip_cycles(&self) -> usize {
        self.estimate_visit_cycles()
    }
}
