//! The cached local fields of a network with real weights. Each flip adds a row of weights.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::interface::LocalFields;
use crate::dispatch;
use crate::error::Result;
use crate::kernels::binary::four_russians::{
    MAX_OUTPUT_ROWS, ROWS_PER_SELECTOR, sum_selected_rows,
};
use crate::kernels::binary::pack::slice_from_row;
use crate::kernels::blas1::add_scaled;
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::hopfield::coupling_matrix::CouplingMatrix;
use crate::models::associative::hopfield::couplings::Couplings;
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::models::associative::layer_state::PackedState;
use crate::parallel::InterruptPoller;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::{Matrix, MatrixView};
use crate::tuning;

const ENERGY_LANES: usize = 8;

pub(crate) struct RealCouplingFields<'a> {
    matrix: &'a CouplingMatrix,
    /// One row per prepared cue for dense weights, and a single row for sparse weights.
    local_fields: Matrix<f64>,
    /// The row of `local_fields` for the current state.
    current_row: usize,
}

impl<'a> RealCouplingFields<'a> {
    pub(crate) fn new(couplings: &'a Couplings) -> Result<Self> {
        let local_fields = Matrix::zeros(1, couplings.unit_count())?;
        Ok(Self { matrix: &couplings.matrix, local_fields, current_row: 0 })
    }

    /// For each cue, adds `factor` times the weights of each unit whose entry equals `cue_value`.
    #[simd]
    fn add_matching_rows<S: Simd>(
        &mut self,
        simd: S,
        weights: &Matrix<f64>,
        cues: MatrixView<i8>,
        cue_value: i8,
        factor: f64,
        poller: &mut InterruptPoller,
    ) -> Result {
        for unit in 0..cues.column_count() {
            for row in 0..cues.row_count() {
                if cues.row(row)[unit] == cue_value {
                    let local_fields = self.local_fields.padded_row_mut(row);
                    add_scaled(simd, local_fields, factor, weights.padded_row(unit));
                }
            }
            poller.record_cycles(cues.data().len() / 4)?;
        }
        Ok(())
    }
}

/// Packs the on units of each cue into the selectors of [`sum_selected_rows`].
#[simd]
fn pack_selectors<S: Simd>(simd: S, cues: MatrixView<i8>) -> Result<Vec<u16>> {
    let cue_count = cues.row_count();
    let mut selectors = allocate_zeros(cues.column_count().div_ceil(ROWS_PER_SELECTOR), cue_count)?;
    let mut state = PackedState::new(cues.column_count())?;
    for cue in 0..cue_count {
        state.load(simd, slice_from_row(cues, cue), OffValue::MinusOne);
        for (half_word, selectors) in selectors.chunks_exact_mut(cue_count).enumerate() {
            let shift = half_word % 2 * ROWS_PER_SELECTOR;
            selectors[cue] = (state.on_bits[half_word / 2] >> shift) as u16;
        }
    }
    Ok(selectors)
}

impl LocalFields for RealCouplingFields<'_> {
    fn max_batch_size(&self) -> Option<usize> {
        matches!(self.matrix, CouplingMatrix::Dense { .. }).then_some(MAX_OUTPUT_ROWS)
    }

    /// Computes the initial local fields for dense weights. Sums of couplings are exact, so both
    /// paths give the same result. Both treat unknown units as off, which the last step corrects.
    fn prepare_cues(
        &mut self,
        cues: MatrixView<i8>,
        coding: Coding,
        poller: &mut InterruptPoller,
    ) -> Result {
        let CouplingMatrix::Dense { weights, column_sums } = self.matrix else { return Ok(()) };
        let cue_count = cues.row_count();
        if self.local_fields.row_count() < cue_count {
            self.local_fields = Matrix::zeros(cue_count, cues.column_count())?;
        }
        let off_value = f64::from(coding.units as i8);
        if cue_count < tuning::FOUR_RUSSIANS_MIN_CUES.get() {
            // Start from the state with every unit off, and then turn units on.
            for row in 0..cue_count {
                for (field, column_sum) in
                    self.local_fields.row_mut(row).iter_mut().zip(column_sums)
                {
                    *field = off_value * column_sum;
                }
            }
            let factor = 1.0 - off_value;
            dispatch!(simd => self.add_matching_rows(simd, weights, cues, 1, factor, poller))?;
        } else {
            let selectors = dispatch!(simd => pack_selectors(simd, cues))?;
            let selectors = MatrixView::new(&selectors, selectors.len() / cue_count, cue_count);
            let weights = weights.view();
            let output = &mut self.local_fields;
            dispatch!(simd => {
                sum_selected_rows(simd, weights, off_value, selectors, output, poller)
            })?;
        }
        let is_bipolar = coding.arrays == OffValue::MinusOne && coding.units == OffValue::MinusOne;
        if is_bipolar && cues.data().contains(&0) {
            dispatch!(simd => self.add_matching_rows(simd, weights, cues, 0, 1.0, poller))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn load_state<S: Simd>(&mut self, _: S, units: &UnitStates, batch_index: usize) {
        match self.matrix {
            CouplingMatrix::Dense { .. } => self.current_row = batch_index,
            CouplingMatrix::Sparse { edges, .. } => {
                let local_fields = self.local_fields.row_mut(0);
                local_fields.fill(0.0);
                for edge in edges {
                    let value = units.off_value.get_value(units.signs[edge.source as usize]);
                    local_fields[edge.target as usize] += f64::from(value) * edge.weight;
                }
            }
        }
    }

    #[inline(always)]
    fn make_field_reader<S: Simd>(&mut self, _: S) -> impl FnMut(usize, i8) -> f64 {
        let local_fields = self.local_fields.row(self.current_row);
        |unit, _| local_fields[unit]
    }

    #[inline(always)]
    fn apply_flip<S: Simd>(&mut self, simd: S, unit: usize, value_change: i8) {
        let local_fields = self.local_fields.padded_row_mut(self.current_row);
        let value_change = f64::from(value_change);
        match self.matrix {
            CouplingMatrix::Dense { weights, .. } => {
                add_scaled(simd, local_fields, value_change, weights.padded_row(unit));
            }
            CouplingMatrix::Sparse { row_starts, edges } => {
                for edge in &edges[row_starts[unit]..row_starts[unit + 1]] {
                    local_fields[edge.target as usize] += value_change * edge.weight;
                }
            }
        }
    }

    #[inline(always)]
    fn compute_energy<S: Simd>(&mut self, _: S, units: &UnitStates) -> f64 {
        let field_chunks =
            self.local_fields.padded_row(self.current_row).as_chunks::<ENERGY_LANES>().0;
        let sign_chunks = units.signs.as_chunks::<ENERGY_LANES>().0;
        let mut sums = [0.0; ENERGY_LANES];
        for (fields, signs) in field_chunks.iter().zip(sign_chunks) {
            for lane in 0..ENERGY_LANES {
                sums[lane] += fields[lane] * f64::from(units.off_value.get_value(signs[lane]));
            }
        }
        -0.5 * sums.iter().sum::<f64>()
    }

    fn estimate_visit_cycles(&self) -> usize {
        4
    }

    fn estimate_flip_cycles(&self) -> usize {
        match self.matrix {
            CouplingMatrix::Dense { weights, .. } => weights.column_count() / 2 + 20,
            CouplingMatrix::Sparse { row_starts, edges } => 2 * edges.len() / row_starts.len() + 20,
        }
    }
}
