//! A range of visible units with their weights, which stay in the cache of one core.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::sampling::{compute_probabilities, sample_states};
use crate::error::Result;
use crate::kernels::blas1::{add_scaled, copy};
use crate::kernels::gemm::{Accumulate, LhsBlock, OutputBlock, Rhs, SkipZeros, StridedLhs, matmul};
use crate::kernels::transpose::transpose;
use crate::kernels::variates::VariateKey;
use crate::simd::float::Float;
use crate::storage::allocation::try_collect_vec;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

/// The number of visible units whose weights are transposed at a time. It is whole vectors.
pub(super) const UNITS_PER_PANEL: usize = 112;

/// The factors of one row's terms in an update.
#[derive(Clone, Copy)]
pub(super) struct StepSizes<T> {
    pub(super) sample: T,
    /// It is negative.
    pub(super) chain: T,
}

pub(super) struct Shard<T> {
    units: Range<usize>,
    chain_count: usize,
    /// One row per visible unit.
    pub(super) weights: Matrix<T>,
    pub(super) biases: Vec<T>,
    /// The visible state of each chain, and then the loaded samples.
    visible: Matrix<T>,
    /// This shard's terms of the hidden net inputs, for each row of `visible`.
    pub(super) partial_sums: Matrix<T>,
}

impl<T: Float> Shard<T> {
    pub(super) fn new(
        units: Range<usize>,
        weights: MatrixView<T>,
        biases: &[T],
        chain_count: usize,
        max_sample_count: usize,
    ) -> Result<Self> {
        let row_count = chain_count + max_sample_count;
        Ok(Self {
            chain_count,
            weights: Matrix::from_view(weights.slice_rows(units.clone()))?,
            biases: try_collect_vec(biases[units.clone()].iter().copied())?,
            visible: Matrix::zeros(row_count, units.len())?,
            partial_sums: Matrix::zeros(row_count, weights.column_count())?,
            units,
        })
    }

    /// Samples the visible state of each chain from its `hidden_states`.
    ///
    /// Transposing the weights into `panel` costs less than it saves, because the product can then
    /// skip the inactive hidden units.
    #[simd]
    pub(super) fn sample_chains<S: Simd>(
        &mut self,
        simd: S,
        hidden_states: MatrixView<T>,
        key: VariateKey,
        panel: &mut Matrix<T>,
    ) {
        let lhs = LhsBlock::from(hidden_states);
        let lhs = lhs.with_operand(SkipZeros(StridedLhs::row_major(hidden_states)));
        let mut visible = OutputBlock::from(&mut self.visible);
        for (index, weights) in self.weights.view().row_chunks(UNITS_PER_PANEL).enumerate() {
            transpose(simd, weights, &mut panel.as_row_block_mut());
            let rhs = Rhs { column_count: weights.row_count(), ..Rhs::from(panel.view()) };
            let dst = visible.submatrix_mut(0, index * UNITS_PER_PANEL);
            matmul(simd, dst, Accumulate::Replace, lhs.clone(), rhs);
        }
        for chain in 0..self.chain_count {
            let states = self.visible.row_mut(chain);
            compute_probabilities(simd, states, &self.biases);
            let first_index = self.units.start * self.chain_count + chain * self.units.len();
            sample_states(simd, key, first_index, states);
        }
    }

    /// Copies this shard's columns of `samples`, whose sparse columns must be sorted.
    #[simd]
    pub(super) fn load_samples<S: Simd>(&mut self, simd: S, samples: InputMatrix<T>) {
        for sample in 0..samples.row_count() {
            let row = self.visible.row_mut(self.chain_count + sample);
            match samples {
                InputMatrix::Dense(view) => copy(simd, row, &view.row(sample)[self.units.clone()]),
                InputMatrix::Csr(csr, _) => {
                    row.fill(T::ZERO);
                    let (columns, values) = csr.get_row_entries(sample);
                    let start = columns.partition_point(|&index| index < self.units.start as i64);
                    for (&column, &value) in columns[start..].iter().zip(&values[start..]) {
                        let offset = (column as usize).wrapping_sub(self.units.start);
                        let Some(element) = row.get_mut(offset) else { break };
                        *element = value;
                    }
                }
            }
        }
    }

    #[simd]
    pub(super) fn compute_partial_sums<S: Simd>(&mut self, simd: S, rows: Range<usize>) {
        let mut sums = OutputBlock::from(&mut self.partial_sums);
        let dst = sums.submatrix_mut(rows.start, 0);
        let visible = SkipZeros(StridedLhs::row_major(self.visible.view()));
        let lhs = LhsBlock::new(visible, rows, 0..self.units.len());
        matmul(simd, dst, Accumulate::Replace, lhs, Rhs::from(self.weights.view()));
    }

    /// Adds the terms of `rows` to the parameters. `scaled_hidden` has their hidden probabilities,
    /// times their step sizes.
    #[simd]
    pub(super) fn update_parameters<S: Simd>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        scaled_hidden: MatrixView<T>,
        step_sizes: StepSizes<T>,
    ) {
        let visible = SkipZeros(StridedLhs::transposed(self.visible.view()));
        let lhs = LhsBlock::new(visible, 0..self.units.len(), rows.clone());
        let dst = OutputBlock::from(&mut self.weights);
        matmul(simd, dst, Accumulate::Add, lhs, Rhs::from(scaled_hidden));
        for row in rows {
            let factor = if row < self.chain_count { step_sizes.chain } else { step_sizes.sample };
            add_scaled(simd, &mut self.biases, factor, self.visible.row(row));
        }
    }
}
