//! The softmax-weighted sum of the patterns. It is accumulated over blocks of patterns, relative to
//! the largest score so far, so there is no matrix of all scores.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::blas1::{dot, scale_values};
use crate::kernels::gemm::{
    Accumulate, LhsBlock, MR, OutputBlock, Rhs, SkipZeros, StridedLhs, matmul,
};
use crate::kernels::transpose::transpose;
use crate::simd::float::Float;
use crate::simd::load_store::{load, splat, store};
use crate::simd::math::exp;
use crate::storage::matrix::{Matrix, MatrixView};

pub(super) const PATTERNS_PER_BLOCK: usize = 192;
pub(super) const STATES_PER_CHUNK: usize = 16 * MR;

/// Scores are computed from `(y − center)/scale`, which avoids overflow and most cancellation.
pub(super) struct Normalization<T> {
    pub(super) center: Vec<T>,
    pub(super) scale: f64,
}

impl<T: Float> Normalization<T> {
    #[inline(always)]
    pub(super) fn apply(&self, values: &[T], normalized: &mut [T]) {
        let factor = T::from_f64(self.scale.recip());
        for ((output, &value), &center) in normalized.iter_mut().zip(values).zip(&self.center) {
            *output = (value - center) * factor;
        }
    }
}

pub(super) struct PatternBlock<T> {
    pub(super) patterns: Matrix<T>,
    /// One normalized pattern per column.
    keys: Matrix<T>,
    /// One row of `−½·‖key‖²`, padded with −∞.
    biases: Matrix<T>,
}

impl<T: Float> PatternBlock<T> {
    #[simd]
    pub(super) fn new<S: Simd>(
        simd: S,
        patterns: MatrixView<T>,
        normalization: &Normalization<T>,
    ) -> Result<Self> {
        let mut normalized = Matrix::zeros(patterns.row_count(), patterns.column_count())?;
        let mut biases = Matrix::zeros(1, patterns.row_count())?;
        biases.padded_row_mut(0).fill(-T::INFINITY);
        for row in 0..patterns.row_count() {
            let key = normalized.row_mut(row);
            normalization.apply(patterns.row(row), key);
            biases.row_mut(0)[row] = dot(simd, key, key) * T::from_f64(-0.5);
        }
        let mut keys = Matrix::zeros(patterns.column_count(), patterns.row_count())?;
        transpose(simd, normalized.view(), &mut keys.as_row_block_mut());
        Ok(Self { patterns: Matrix::from_view(patterns)?, keys, biases })
    }
}

/// The part of one state's softmax that the blocks so far determine.
#[derive(Clone, Copy)]
pub(super) struct RunningSoftmax<T> {
    pub(super) max_score: T,
    /// A pattern that has `max_score`.
    nearest_pattern: usize,
    /// `Σ exp(β·(score − max_score))`.
    pub(super) weight_sum: f64,
}

impl<T: Float> RunningSoftmax<T> {
    pub(super) fn new() -> Self {
        Self { max_score: -T::INFINITY, nearest_pattern: 0, weight_sum: 0.0 }
    }

    /// Returns the nearest pattern if the weight of all others is below rounding error.
    #[inline(always)]
    pub(super) fn get_sole_pattern(self) -> Option<usize> {
        (self.weight_sum <= 1.0 + T::EPSILON).then_some(self.nearest_pattern)
    }
}

pub(super) struct Workspace<T> {
    pub(super) queries: Matrix<T>,
    weights: Matrix<T>,
    pub(super) weighted_sums: Matrix<T>,
    pub(super) softmaxes: [RunningSoftmax<T>; STATES_PER_CHUNK],
}

impl<T: Float> Workspace<T> {
    pub(super) fn new(row_count: usize, unit_count: usize) -> Result<Self> {
        Ok(Self {
            queries: Matrix::zeros(row_count, unit_count)?,
            weights: Matrix::zeros(row_count, PATTERNS_PER_BLOCK)?,
            weighted_sums: Matrix::zeros(row_count, unit_count)?,
            softmaxes: [RunningSoftmax::new(); STATES_PER_CHUNK],
        })
    }

    /// Adds the patterns of `block` to the first `row_count` rows. Exponents below `min_exponent`
    /// give a weight of zero.
    #[simd]
    pub(super) fn add_block<S: Simd>(
        &mut self,
        simd: S,
        block: &PatternBlock<T>,
        block_index: usize,
        row_count: usize,
        beta: f64,
        min_exponent: T,
    ) {
        let queries = LhsBlock::from(self.queries.view().slice_rows(0..row_count));
        let scores = OutputBlock::from(&mut self.weights);
        matmul(simd, scores, Accumulate::Replace, queries, Rhs::from(block.keys.view()));

        let biases = block.biases.padded_row(0);
        let zero = splat(simd, T::ZERO);
        for row in 0..row_count {
            let softmax = &mut self.softmaxes[row];
            let scores = &mut self.weights.padded_row_mut(row)[..biases.len()];
            let mut maxima = splat(simd, -T::INFINITY);
            for offset in (0..biases.len()).step_by(T::LANES) {
                let vector = load(simd, &scores[offset..]) + load(simd, &biases[offset..]);
                maxima = maxima.max(vector);
                store(vector, &mut scores[offset..]);
            }
            let block_max: T = maxima.reduce_max();
            let exponent = (block_max - softmax.max_score) * T::from_f64(beta);
            if exponent < min_exponent {
                scores.fill(T::ZERO);
                continue;
            }
            if exponent > T::ZERO {
                let factor =
                    if -exponent < min_exponent { 0.0 } else { (-exponent.to_f64()).exp() };
                if block_index > 0 {
                    scale_values(simd, self.weighted_sums.padded_row_mut(row), T::from_f64(factor));
                }
                let mut offset = 0;
                for (index, vector) in scores.chunks_exact(T::LANES).enumerate() {
                    let lanes = load(simd, vector).simd_eq(block_max).to_bitmask();
                    if lanes != 0 {
                        offset = index * T::LANES + lanes.trailing_zeros() as usize;
                    }
                }
                softmax.nearest_pattern = block_index * PATTERNS_PER_BLOCK + offset;
                softmax.weight_sum *= factor;
                softmax.max_score = block_max;
            }
            let mut sums = zero;
            for vector in scores.chunks_exact_mut(T::LANES) {
                let exponents = (load(simd, vector) - softmax.max_score) * T::from_f64(beta);
                let is_negligible = exponents.simd_lt(min_exponent);
                if is_negligible.all_true() {
                    store(zero, vector);
                    continue;
                }
                let weights = is_negligible.select(zero, exp::<T, S>(simd, exponents));
                sums += weights;
                store(weights, vector);
            }
            softmax.weight_sum += sums.reduce_sum().to_f64();
        }

        let weights = SkipZeros(StridedLhs::row_major(self.weights.view()));
        let lhs = LhsBlock::new(weights, 0..row_count, 0..block.patterns.row_count());
        let sums = OutputBlock::from(&mut self.weighted_sums);
        matmul(
            simd,
            sums,
            Accumulate::replace_if(block_index == 0),
            lhs,
            Rhs::from(block.patterns.view()),
        );
    }
}
