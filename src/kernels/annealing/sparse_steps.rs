//! Sparse couplings, for reads in SIMD lanes and for cached local fields.
#![allow(unsafe_code)]

use fearless_simd::prelude::*;

use super::field_integer::{FieldInteger, IntVector, load_vector};
use super::lane_sweep::LaneFields;
use crate::error::Result;
use crate::storage::allocation::allocate_with_capacity;

/// A CSR matrix of steps, in pairs. A row of odd length ends with a zero step in the column
/// `unit_count`, so arrays that are indexed by column have one extra element.
pub(crate) struct SparseSteps<T> {
    unit_count: usize,
    /// Increases from 0 to `columns.len()`.
    row_starts: Vec<usize>,
    /// No column exceeds `unit_count`.
    columns: Vec<[u32; 2]>,
    steps: Vec<[T; 2]>,
    /// The value of all steps, if they are equal, as in an unweighted graph.
    common_step: Option<T>,
}

impl<T: FieldInteger> SparseSteps<T> {
    /// Creates a matrix without rows, with capacity for `step_count` steps.
    pub(crate) fn with_capacity(unit_count: usize, step_count: usize) -> Result<Self> {
        let pair_count = usize::midpoint(step_count, unit_count);
        let mut row_starts = allocate_with_capacity(unit_count + 1)?;
        row_starts.push(0);
        let columns = allocate_with_capacity(pair_count)?;
        let steps = allocate_with_capacity(pair_count)?;
        Ok(Self { unit_count, row_starts, columns, steps, common_step: None })
    }

    /// Appends a row of (column, step) entries.
    pub(crate) fn push_row(&mut self, entries: &[(u32, T)]) {
        if self.columns.is_empty() {
            self.common_step = entries.first().map(|&(_, step)| step);
        }
        for &(column, step) in entries {
            assert!((column as usize) < self.unit_count);
            self.common_step = self.common_step.filter(|&common_step| common_step == step);
        }
        for pair in entries.chunks(2) {
            let second = pair.get(1).copied().unwrap_or((self.unit_count as u32, T::default()));
            self.columns.push([pair[0].0, second.0]);
            self.steps.push([pair[0].1, second.1]);
        }
        self.row_starts.push(self.columns.len());
    }

    /// Updates the local fields of one read for a flip of `unit` from the spin `old_spin`.
    #[inline(always)]
    pub(crate) fn scatter_flip(&self, unit: usize, old_spin: T, fields: &mut [T]) {
        let (columns, steps) = self.get_row(unit);
        let increment = old_spin & T::from(true);
        for pair in 0..columns.len() {
            for entry in 0..2 {
                let field = &mut fields[columns[pair][entry] as usize];
                *field =
                    field.add_wrapping((steps[pair][entry] ^ old_spin).add_wrapping(increment));
            }
        }
    }

    #[inline(always)]
    fn get_row(&self, unit: usize) -> (&[[u32; 2]], &[[T; 2]]) {
        let end = self.row_starts[unit + 1];
        let start = self.row_starts[unit];
        // SAFETY: `push_row` keeps the range of each row within both arrays.
        unsafe { (self.columns.get_unchecked(start..end), self.steps.get_unchecked(start..end)) }
    }
}

impl<T: FieldInteger> LaneFields<T> for &SparseSteps<T> {
    #[inline(always)]
    fn sum_steps<S: Simd>(&self, simd: S, unit: usize, spins: &[T]) -> IntVector<T, S> {
        assert!(spins.len() / T::LANES > self.unit_count);
        let (columns, steps) = self.get_row(unit);
        let get_spins = |column: u32| {
            let start = column as usize * T::LANES;
            // SAFETY: no column exceeds `unit_count`, and `spins` has more vectors than that.
            unsafe { spins.get_unchecked(start..start + T::LANES) }
        };
        let mut sums = IntVector::<T, S>::splat(simd, T::default());
        if let Some(step) = self.common_step {
            for &[first, second] in columns {
                sums -= load_vector(simd, get_spins(first)) + load_vector(simd, get_spins(second));
            }
            return sums * step;
        }
        for pair in 0..columns.len() {
            let [first, second] = columns[pair];
            let first_terms = load_vector(simd, get_spins(first)) & steps[pair][0];
            sums += first_terms + (load_vector(simd, get_spins(second)) & steps[pair][1]);
        }
        sums
    }
}
