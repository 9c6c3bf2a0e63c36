//! The stored patterns of an associative memory, in each layout that the kernels read.

use std::sync::OnceLock;

use bytemuck::Zeroable;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::coding::Coding;
use super::layer_state::LayerState;
use crate::dispatch;
use crate::error::{Result, check_size};
use crate::kernels::binary::nibbles::NibbleMatrix;
use crate::kernels::binary::pack::slice_from_row;
use crate::kernels::binary::panels::BitPanels;
use crate::kernels::binary::popcount::compute_dot_products;
use crate::kernels::binary::transpose::transpose_bit_matrix;
use crate::parallel::{Executor, RowPlan};
use crate::storage::allocation::{allocate_zeros, get_or_try_init};
use crate::storage::bit_matrix::{BitMatrix, make_all_ones_row};
use crate::storage::matrix::MatrixView;

pub(crate) struct Patterns {
    /// One row per pattern and one column per unit.
    pub(crate) bits: BitMatrix,
    pub(crate) panels: BitPanels,
    transposed: OnceLock<BitMatrix>,
    nibbles: OnceLock<NibbleMatrix>,
}

impl Patterns {
    pub(crate) fn new(executor: &mut Executor, bits: BitMatrix) -> Result<Self> {
        let panels = BitPanels::new(executor, &bits)?;
        Ok(Self { bits, panels, transposed: OnceLock::new(), nibbles: OnceLock::new() })
    }

    pub(crate) fn pattern_count(&self) -> usize {
        self.bits.row_count()
    }

    pub(crate) fn unit_count(&self) -> usize {
        self.bits.column_count()
    }

    /// Returns the layout with one row per unit, which is built on first use.
    pub(super) fn get_transposed(&self, executor: &mut Executor) -> Result<&BitMatrix> {
        get_or_try_init(&self.transposed, || transpose_bit_matrix(executor, &self.bits))
    }

    /// Returns the layout for weighted sums of the patterns, which is built on first use.
    pub(super) fn get_nibbles(&self, executor: &mut Executor) -> Result<&NibbleMatrix> {
        get_or_try_init(&self.nibbles, || NibbleMatrix::new(executor, &self.bits))
    }

    /// Returns the Hebb weights from each unit of `self` (rows) to each unit of `targets`
    /// (columns), with `convert` applied to each.
    pub(crate) fn compute_hebb_weights<T: Zeroable + Send>(
        &self,
        executor: &mut Executor,
        targets: &Self,
        convert: impl Fn(i32) -> T + Sync,
    ) -> Result<Vec<T>> {
        check_size("the pattern count of targets", targets.pattern_count(), self.pattern_count())?;
        let target_unit_count = targets.unit_count();
        let mut weights = allocate_zeros(self.unit_count(), target_unit_count)?;
        let source_units = self.get_transposed(executor)?.view();
        let target_units = targets.get_transposed(executor)?;
        let panels = BitPanels::new(executor, target_units)?;
        let pattern_mask = make_all_ones_row(self.pattern_count())?;
        let cycles_per_row = target_unit_count * (source_units.column_count() / 8 + 2);
        executor.map_rows_init(
            RowPlan::new(self.unit_count(), cycles_per_row),
            (source_units, &mut weights[..]),
            || panels.allocate_dot_products(),
            |sums, (source_units, weights), _| {
                let rows = weights.chunks_exact_mut(target_unit_count);
                for (unit_bits, row) in source_units.iter_rows().zip(rows) {
                    dispatch!(simd => {
                        compute_dot_products(simd, &panels, 0, unit_bits, &pattern_mask, sums);
                        convert_row(simd, sums, row, &convert);
                    });
                }
                Ok(())
            },
        )?;
        Ok(weights)
    }

    /// Returns the dot product of each state (rows) with each pattern (columns).
    pub(crate) fn compute_overlaps(
        &self,
        executor: &mut Executor,
        states: MatrixView<i8>,
        coding: Coding,
    ) -> Result<Vec<i32>> {
        check_size("the column count of states", states.column_count(), self.unit_count())?;
        let mut overlaps = allocate_zeros(states.row_count(), self.pattern_count())?;
        executor.map_rows_init(
            RowPlan::new(states.row_count(), self.panels.estimate_dot_cycles()),
            (states, &mut overlaps[..]),
            || LayerState::new(&self.panels, coding),
            |layer, (states, overlaps), _| {
                for (row, overlaps) in overlaps.chunks_exact_mut(self.pattern_count()).enumerate() {
                    dispatch!(simd => layer.load(simd, slice_from_row(states, row)));
                    overlaps.copy_from_slice(layer.overlaps());
                }
                Ok(())
            },
        )?;
        Ok(overlaps)
    }
}

#[simd]
fn convert_row<T, S: Simd>(_: S, sums: &[i32], output: &mut [T], convert: &impl Fn(i32) -> T) {
    for (weight, &sum) in output.iter_mut().zip(sums) {
        *weight = convert(sum);
    }
}

#[cfg(test)]
impl Patterns {
    pub(super) fn generate_random(pattern_count: usize, unit_count: usize, seed: u64) -> Self {
        use crate::kernels::binary::random::generate_random_bits;

        Executor::run_uninterrupted(1, |executor| {
            let bits = generate_random_bits(executor, pattern_count, unit_count, seed).unwrap();
            Self::new(executor, bits).unwrap()
        })
    }

    /// Returns the signs of all patterns in row-major order.
    pub(super) fn to_signs(&self) -> Vec<i8> {
        let unit_count = self.unit_count();
        (0..self.pattern_count() * unit_count)
            .map(|index| self.bits.get_sign(index / unit_count, index % unit_count))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::coding::OffValue;
    use super::*;

    #[test]
    fn hebb_weights_match_sum_of_outer_products() {
        let sources = Patterns::generate_random(37, 20, 0);
        let targets = Patterns::generate_random(37, 50, 1);
        let weights = Executor::run_uninterrupted(2, |executor| {
            sources.compute_hebb_weights(executor, &targets, |sum| sum).unwrap()
        });
        for (index, &weight) in weights.iter().enumerate() {
            let compute_product = |pattern| {
                let source = sources.bits.get_sign(pattern, index / 50);
                i32::from(source * targets.bits.get_sign(pattern, index % 50))
            };
            assert_eq!(weight, (0..37).map(compute_product).sum::<i32>());
        }
    }

    #[test]
    fn overlaps_match_scalar_dot_products() {
        let patterns = Patterns::generate_random(19, 1100, 0);
        let state: Vec<i8> = (0..1100).map(|unit| (unit % 3 - 1) as i8).collect();
        for off_value in [OffValue::MinusOne, OffValue::Zero] {
            let coding = Coding::for_sign_arrays(off_value);
            let overlaps = Executor::run_uninterrupted(1, |executor| {
                patterns.compute_overlaps(executor, MatrixView::new(&state, 1, 1100), coding)
            });
            for (signs, overlap) in patterns.to_signs().chunks(1100).zip(overlaps.unwrap()) {
                let products = signs.iter().zip(&state).map(|(a, &b)| a * off_value.get_value(b));
                assert_eq!(overlap, products.map(i32::from).sum::<i32>());
            }
        }
    }
}
