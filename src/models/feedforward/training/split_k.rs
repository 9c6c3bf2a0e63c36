//! Split-K for a dense first layer that has many more inputs than a batch has rows.
//!
//! Splitting a batch by row makes every thread read all weights in the forward pass and all inputs
//! in the update, mostly from another core's cache. Splitting the input dimension keeps each part
//! of both on the thread that updates those weights, and only the partial sums move between cores.
//! The split depends only on the data, so no sum depends on the thread count.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::gemm::{Accumulate, LhsBlock, OutputBlock, SkipZeros, StridedLhs, matmul};
use crate::models::feedforward::layers::dense::{Dense, GradientOperands};
use crate::models::feedforward::training::epoch::EpochInputs;
use crate::models::feedforward::training::gather::gather_dense_rows;
use crate::models::feedforward::training::weight_partition::round_to_block;
use crate::simd::float::Float;
use crate::simd::load_store::{load, store};
use crate::storage::allocation::allocate_zeros;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

// Changing one of these constants changes the rounding of the results.

/// Smaller layers are not split.
const MIN_INPUT_SIZE: usize = 256;
/// The number of samples from which the density of each feature is estimated.
const DENSITY_SAMPLE_COUNT: usize = 128;
/// The cost of a feature's nonzero value, relative to a fixed cost per value of 1.
const NONZERO_COST: usize = 4;

/// Returns the first feature of the second part, or `None` if `layer` has too few inputs to gain
/// from the split. Zeros are skipped, so parts of equal cost can differ in size.
pub(super) fn choose_split<T: Float>(
    layer: &Dense<T>,
    epoch: &EpochInputs<T>,
) -> Result<Option<usize>> {
    let input_size = layer.input_size();
    if input_size < MIN_INPUT_SIZE.max(2 * epoch.batch_size) {
        return Ok(None);
    }
    let samples = &epoch.order[..epoch.order.len().min(DENSITY_SAMPLE_COUNT)];
    let mut nonzero_counts = allocate_zeros::<u32>(1, input_size)?;
    for &sample in samples {
        match epoch.inputs {
            InputMatrix::Dense(inputs) => {
                for (count, &value) in nonzero_counts.iter_mut().zip(inputs.row(sample as usize)) {
                    *count += u32::from(value != T::ZERO);
                }
            }
            InputMatrix::Csr(csr, _) => {
                for (column, value) in csr.row(sample as usize) {
                    nonzero_counts[column] += u32::from(value != T::ZERO);
                }
            }
        }
    }
    let costs = nonzero_counts.iter().map(|&count| samples.len() + NONZERO_COST * count as usize);
    let total_cost: usize = costs.clone().sum();
    let cumulative_costs = costs.scan(0, |sum, cost| {
        *sum += cost;
        Some(*sum)
    });
    Ok(Some(round_to_block(cumulative_costs.take_while(|&sum| 2 * sum < total_cost).count())))
}

/// The first layer's buffers for one shard.
pub(super) struct SplitK<T> {
    pub(super) parts: [SplitKPart<T>; 2],
}

/// One part of the features of a shard's rows. The alignment prevents false sharing.
#[repr(align(128))]
pub(super) struct SplitKPart<T> {
    features: Range<usize>,
    /// Has no columns if the inputs are sparse.
    inputs: Matrix<T>,
    sums: Matrix<T>,
}

impl<T: Float> SplitK<T> {
    pub(super) fn new(
        layer: &Dense<T>,
        epoch: &EpochInputs<T>,
        row_capacity: usize,
        split: usize,
    ) -> Result<Self> {
        let input_size = layer.input_size();
        let create_part = |features: Range<usize>| -> Result<SplitKPart<T>> {
            let column_count = match epoch.inputs {
                InputMatrix::Dense(_) => features.len(),
                InputMatrix::Csr(..) => 0,
            };
            Ok(SplitKPart {
                features,
                inputs: Matrix::zeros(row_capacity, column_count)?,
                sums: Matrix::zeros(row_capacity, layer.output_size())?,
            })
        };
        Ok(Self { parts: [create_part(0..split)?, create_part(split..input_size)?] })
    }

    /// Computes the outputs of `layer` from the sums of both parts. For dense `inputs`,
    /// [`SplitKPart::compute_dense_sums`] must have computed those sums.
    #[inline(always)]
    pub(super) fn forward<S: Simd>(
        &mut self,
        simd: S,
        layer: &Dense<T>,
        inputs: InputMatrix<T>,
        outputs: &mut Matrix<T>,
    ) {
        let row_count = inputs.row_count();
        if let InputMatrix::Csr(csr, _) = inputs {
            for part in &mut self.parts {
                let lhs = LhsBlock::new(csr, 0..row_count, part.features.clone());
                let weights = layer.get_weight_rows(part.features.clone());
                let dst = OutputBlock::from(&mut part.sums);
                matmul(simd, dst, Accumulate::Replace, lhs, weights.into());
            }
        }
        let [first_sums, second_sums] =
            self.parts.each_ref().map(|part| part.sums.view().slice_rows(0..row_count).data());
        let addends = first_sums.chunks_exact(T::LANES).zip(second_sums.chunks_exact(T::LANES));
        for (sum, (first, second)) in outputs.padded_mut().chunks_exact_mut(T::LANES).zip(addends) {
            store(load(simd, first) + load(simd, second), sum);
        }
        layer.activate_sums(simd, outputs, row_count);
    }

    /// Computes the gradient of `weight_rows` into `dst`, from the dense inputs of both parts.
    #[inline(always)]
    pub(super) fn compute_gradient<S: Simd>(
        &self,
        simd: S,
        mut dst: OutputBlock<T>,
        accumulate: Accumulate,
        deltas: MatrixView<T>,
        weight_rows: Range<usize>,
    ) {
        // The row of biases belongs to the second part.
        let split = self.parts[0].features.end.clamp(weight_rows.start, weight_rows.end);
        let part_rows = [weight_rows.start..split, split..weight_rows.end];
        for (part, rows) in self.parts.iter().zip(part_rows) {
            if rows.is_empty() {
                continue;
            }
            let operands = GradientOperands {
                inputs: InputMatrix::Dense(part.inputs.view()),
                input_size: part.features.len(),
                deltas,
                samples: 0..deltas.row_count(),
            };
            let local_rows = rows.start - part.features.start..rows.end - part.features.start;
            let dst = dst.submatrix_mut(rows.start - weight_rows.start, 0);
            operands.compute_gradient(simd, dst, accumulate, local_rows);
        }
    }
}

impl<T: Float> SplitKPart<T> {
    /// Gathers this part's features of the rows `order[positions]` of `inputs`, and multiplies them
    /// by their weights.
    #[simd]
    pub(super) fn compute_dense_sums<S: Simd>(
        &mut self,
        simd: S,
        layer: &Dense<T>,
        inputs: MatrixView<T>,
        order: &[i64],
        positions: Range<usize>,
    ) {
        let row_count = positions.len();
        gather_dense_rows(simd, inputs, order, positions, self.features.clone(), &mut self.inputs);
        let operand = SkipZeros(StridedLhs::row_major(self.inputs.view()));
        let lhs = LhsBlock::new(operand, 0..row_count, 0..self.features.len());
        let weights = layer.get_weight_rows(self.features.clone());
        matmul(simd, OutputBlock::from(&mut self.sums), Accumulate::Replace, lhs, weights.into());
    }
}
