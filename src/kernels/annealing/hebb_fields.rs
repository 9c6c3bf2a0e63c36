//! The local fields of Hebb weights, computed from the patterns without a weight matrix.

use fearless_simd::prelude::*;

use super::field_integer::{FieldInteger, IntVector, load_vector, multiply_by_spins};
use super::lane_sweep::LaneFields;
use crate::error::Result;
use crate::simd::load_store::store;
use crate::storage::matrix::{Matrix, MatrixView};

pub(crate) struct HebbFields<'a, T> {
    /// One row per unit, with its spin in each pattern as a lane mask.
    pattern_spins: MatrixView<'a, i8>,
    /// The change in a local field, `−2·w` in integer form, when a spin coupled by `w = 1` flips
    /// from +1 to −1.
    step: T,
    /// One vector per pattern. Each lane sums the pattern over the units whose spin is −1.
    sums: Matrix<T>,
}

impl<'a, T: FieldInteger> HebbFields<'a, T> {
    pub(crate) fn new(pattern_spins: MatrixView<'a, i8>, step: T) -> Result<Self> {
        let sums = Matrix::zeros(pattern_spins.column_count(), T::LANES)?;
        Ok(Self { pattern_spins, step, sums })
    }
}

#[inline(always)]
fn splat_spin<T: FieldInteger, S: Simd>(simd: S, spin: i8) -> IntVector<T, S> {
    IntVector::<T, S>::splat(simd, T::wrapping_from_i64(spin.into()))
}

impl<T: FieldInteger> LaneFields<T> for HebbFields<'_, T> {
    #[inline(always)]
    fn sum_steps<S: Simd>(&self, simd: S, unit: usize, spins: &[T]) -> IntVector<T, S> {
        let pattern_spins = self.pattern_spins.row(unit);
        let sums = self.sums.view().data();
        // The unit itself contributes 1 per pattern if its spin is −1, which this cancels.
        let self_term = T::wrapping_from_i64(-(pattern_spins.len() as i64));
        let mut total = load_vector(simd, &spins[unit * T::LANES..]) & self_term;
        for (pattern, &spin) in pattern_spins.iter().enumerate() {
            let sum = load_vector(simd, &sums[pattern * T::LANES..]);
            total += multiply_by_spins(sum, splat_spin::<T, S>(simd, spin));
        }
        total * self.step
    }

    #[inline(always)]
    fn record_visit<S: Simd>(&mut self, simd: S, unit: usize, spins: [IntVector<T, S>; 2]) {
        let changes = spins[0] - spins[1];
        if changes.simd_eq(T::default()).all_true() {
            return;
        }
        let sums = self.sums.padded_mut();
        for (pattern, &spin) in self.pattern_spins.row(unit).iter().enumerate() {
            let sum = &mut sums[pattern * T::LANES..];
            let terms = multiply_by_spins(changes, splat_spin::<T, S>(simd, spin));
            store(load_vector(simd, sum) + terms, sum);
        }
    }
}
