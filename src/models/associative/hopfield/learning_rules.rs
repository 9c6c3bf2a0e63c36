//! The learning rules whose update for a pattern `s` depends on its local fields `h = W s`.
//!
//! ```text
//! Storkey         W ← (1 + 2/N)·W + (s·sᵀ − s·hᵀ − h·sᵀ)/N      with a zero diagonal
//! pseudo-inverse  W ← W + r·rᵀ/‖r‖²,  r = s − h                  a projection, with its diagonal
//! ```
//!
//! Both updates are sums of rank-one terms `±a·aᵀ`. The terms are collected for a block of
//! patterns, so nearly all the arithmetic is matrix multiplication and `W` stays exactly symmetric.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::couplings::copy_square_matrix;
use crate::dispatch;
use crate::error::{Error, Result};
use crate::kernels::blas1::{add_scaled, dot, scale_values};
use crate::kernels::gemm::{Accumulate, LhsBlock, MR, OutputBlock, Rhs, matmul};
use crate::kernels::transpose::transpose;
use crate::parallel::{Executor, RowPlan};
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::BitMatrix;
use crate::storage::matrix::{Matrix, MatrixView};

const MAX_PATTERNS_PER_BLOCK: usize = 32;
const ROWS_PER_CHUNK: usize = 4 * MR;
/// A pattern is linearly dependent on the others if its residual has a smaller relative norm.
const MIN_RELATIVE_RESIDUAL: f64 = 1e-8;
/// A weight of smaller magnitude is rounding error, and is set to 0.
const MIN_WEIGHT_MAGNITUDE: f64 = 1e-13;
/// A weight of this magnitude or more is reported as overflow.
const MAX_WEIGHT_MAGNITUDE: f64 = 1e150;

#[derive(Clone, Copy)]
pub(crate) enum LearningRule {
    Storkey,
    PseudoInverse,
}

/// Returns the weights that store `patterns` in addition to what `initial_weights` store.
pub(crate) fn learn_weights(
    executor: &mut Executor,
    rule: LearningRule,
    patterns: &BitMatrix,
    initial_weights: Option<MatrixView<f64>>,
) -> Result<Matrix<f64>> {
    let unit_count = patterns.column_count();
    let mut weights = match initial_weights {
        Some(initial_weights) => copy_square_matrix(executor, initial_weights, unit_count)?,
        None => Matrix::zeros(unit_count, unit_count)?,
    };
    // With N/2 patterns, Storkey's factor 1 + 2/N compounds to less than e. A larger factor would
    // cause catastrophic cancellation between the terms of a block.
    let patterns_per_block = unit_count.div_ceil(2).min(MAX_PATTERNS_PER_BLOCK);
    for first_pattern in (0..patterns.row_count()).step_by(patterns_per_block) {
        let pattern_count = patterns_per_block.min(patterns.row_count() - first_pattern);
        let mut block = Matrix::zeros(pattern_count, unit_count)?;
        for offset in 0..pattern_count {
            for (unit, sign) in block.row_mut(offset).iter_mut().enumerate() {
                *sign = patterns.get_sign(first_pattern + offset, unit).into();
            }
        }
        match rule {
            LearningRule::Storkey => apply_storkey_rule(executor, &mut weights, &block)?,
            LearningRule::PseudoInverse => apply_projection_rule(executor, &mut weights, block)?,
        }
        executor.monitor.add_progress(pattern_count);
        executor.monitor.check_interrupt()?;
    }
    finalize_weights(executor, &mut weights)?;
    Ok(weights)
}

/// Sets negligible weights to 0, and fails if any weight has overflowed.
fn finalize_weights(executor: &mut Executor, weights: &mut Matrix<f64>) -> Result {
    let unit_count = weights.row_count();
    let plan = RowPlan::new(unit_count, unit_count).with_rows_per_chunk(ROWS_PER_CHUNK);
    executor.map_rows(plan, weights.as_row_block_mut(), |mut rows, _| {
        let mut is_in_range = true;
        for weight in rows.data_mut() {
            is_in_range &= weight.abs() < MAX_WEIGHT_MAGNITUDE;
            *weight = if weight.abs() < MIN_WEIGHT_MAGNITUDE { 0.0 } else { *weight };
        }
        if is_in_range {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the weights overflow: expected magnitudes less than {MAX_WEIGHT_MAGNITUDE:e}; the \
             number of patterns far exceeds the capacity of {unit_count} units"
        )))
    })
}

/// Stores each row `s` of `patterns` by Storkey's rule.
///
/// With `v = s/2 − h`, a pattern adds `((s + v)·(s + v)ᵀ − (s − v)·(s − v)ᵀ)/2N`. Until the end of
/// the block, the current weights are `scale·W + Σ coefficient·term·termᵀ − diag(diagonal)`.
fn apply_storkey_rule(
    executor: &mut Executor,
    weights: &mut Matrix<f64>,
    patterns: &Matrix<f64>,
) -> Result {
    let unit_count = patterns.column_count();
    let growth_factor = 1.0 + 2.0 / unit_count as f64;
    let mut block_fields = compute_local_fields(executor, weights, patterns)?;
    let mut terms = Matrix::zeros(2 * patterns.row_count(), unit_count)?;
    let mut coefficients = Vec::new();
    let mut diagonal = allocate_zeros::<f64>(unit_count, 1)?;
    let mut scale = 1.0;
    for (index, pattern) in patterns.view().iter_rows().enumerate() {
        let local_fields = block_fields.row_mut(index);
        for unit in 0..unit_count {
            local_fields[unit] = scale * local_fields[unit] - diagonal[unit] * pattern[unit];
        }
        for (term, &coefficient) in terms.view().iter_rows().zip(&coefficients) {
            dispatch!(simd => add_rank_one_product(simd, local_fields, coefficient, term, pattern));
        }
        for unit in 0..unit_count {
            let s = pattern[unit];
            let v = s / 2.0 - local_fields[unit];
            terms.row_mut(2 * index)[unit] = s + v;
            terms.row_mut(2 * index + 1)[unit] = s - v;
            diagonal[unit] = growth_factor * diagonal[unit] + 2.0 * s * v / unit_count as f64;
        }
        scale *= growth_factor;
        for coefficient in &mut coefficients {
            *coefficient *= growth_factor;
        }
        coefficients.extend([0.5 / unit_count as f64, -0.5 / unit_count as f64]);
    }
    add_rank_one_terms(executor, weights, scale, terms, &coefficients)?;
    for unit in 0..unit_count {
        weights.row_mut(unit)[unit] = 0.0;
    }
    Ok(())
}

/// Extends the projection `weights` to the span of the rows of `basis`, which Gram-Schmidt
/// orthonormalizes in place. If a residual has lost much of its norm to cancellation, a second pass
/// reorthogonalizes the block.
fn apply_projection_rule(
    executor: &mut Executor,
    weights: &mut Matrix<f64>,
    mut basis: Matrix<f64>,
) -> Result {
    let mut residual = allocate_zeros::<f64>(basis.column_count(), 1)?;
    for _ in 0..2 {
        let projections = compute_local_fields(executor, weights, &basis)?;
        let mut min_relative_norm = 1.0_f64;
        for index in 0..basis.row_count() {
            let row = basis.row(index);
            let inputs = row.iter().zip(projections.row(index));
            for (difference, (value, projection)) in residual.iter_mut().zip(inputs) {
                *difference = value - projection;
            }
            for direction in basis.view().iter_rows().take(index) {
                dispatch!(simd => subtract_projection(simd, &mut residual, direction));
            }
            let row_norm = dispatch!(simd => compute_norm(simd, row));
            let residual_norm = dispatch!(simd => compute_norm(simd, &residual));
            let mut scale = 0.0;
            if residual_norm > MIN_RELATIVE_RESIDUAL * row_norm {
                scale = residual_norm.recip();
                min_relative_norm = min_relative_norm.min(residual_norm / row_norm);
            }
            for (value, difference) in basis.row_mut(index).iter_mut().zip(&residual) {
                *value = scale * difference;
            }
        }
        if min_relative_norm > FRAC_1_SQRT_2 {
            break;
        }
    }
    let coefficients = &[1.0; MAX_PATTERNS_PER_BLOCK][..basis.row_count()];
    add_rank_one_terms(executor, weights, 1.0, basis, coefficients)
}

#[simd]
fn compute_norm<S: Simd>(simd: S, values: &[f64]) -> f64 {
    dot(simd, values, values).sqrt()
}

/// `output += coefficient·term·(term·input)`.
#[simd]
fn add_rank_one_product<S: Simd>(
    simd: S,
    output: &mut [f64],
    coefficient: f64,
    term: &[f64],
    input: &[f64],
) {
    add_scaled(simd, output, coefficient * dot(simd, term, input), term);
}

/// Removes the component of `values` along the unit vector `direction`.
#[simd]
fn subtract_projection<S: Simd>(simd: S, values: &mut [f64], direction: &[f64]) {
    let component = dot(simd, direction, values);
    add_scaled(simd, values, -component, direction);
}

/// Returns `W s` for each row `s` of `states`.
fn compute_local_fields(
    executor: &mut Executor,
    weights: &Matrix<f64>,
    states: &Matrix<f64>,
) -> Result<Matrix<f64>> {
    let state_columns = create_transpose(states)?;
    let mut field_columns = Matrix::zeros(weights.row_count(), states.row_count())?;
    add_matrix_product(executor, &mut field_columns, 1.0, weights, &state_columns)?;
    create_transpose(&field_columns)
}

/// `W ← scale·W + Σ coefficient·a·aᵀ` over the rows `a` of `terms`.
fn add_rank_one_terms(
    executor: &mut Executor,
    weights: &mut Matrix<f64>,
    scale: f64,
    mut terms: Matrix<f64>,
    coefficients: &[f64],
) -> Result {
    // Both factors get the square root of the coefficient, so that `w_ij` and `w_ji` round equally.
    let mut signed_terms = Matrix::zeros(terms.row_count(), terms.column_count())?;
    for (row, coefficient) in coefficients.iter().enumerate() {
        let square_root = coefficient.abs().sqrt();
        let sign = coefficient.signum();
        for (value, signed_value) in terms.row_mut(row).iter_mut().zip(signed_terms.row_mut(row)) {
            *value *= square_root;
            *signed_value = sign * *value;
        }
    }
    add_matrix_product(executor, weights, scale, &create_transpose(&signed_terms)?, &terms)
}

/// `output ← scale·output + lhs·rhs`.
fn add_matrix_product(
    executor: &mut Executor,
    output: &mut Matrix<f64>,
    scale: f64,
    lhs: &Matrix<f64>,
    rhs: &Matrix<f64>,
) -> Result {
    let cycles_per_row = rhs.row_count() * rhs.column_count() / 4;
    let plan = RowPlan::new(lhs.row_count(), cycles_per_row).with_rows_per_chunk(ROWS_PER_CHUNK);
    executor.map_rows(plan, (output.as_row_block_mut(), lhs.view()), |(mut output, lhs), _| {
        dispatch!(simd => simd.vectorize(
            #[inline(always)]
            || {
                if scale != 1.0 {
                    scale_values(simd, output.data_mut(), scale);
                }
                let output = OutputBlock::from(&mut output);
                matmul(simd, output, Accumulate::Add, LhsBlock::from(lhs), Rhs::from(rhs.view()));
            }
        ));
        Ok(())
    })
}

fn create_transpose(matrix: &Matrix<f64>) -> Result<Matrix<f64>> {
    let mut output = Matrix::zeros(matrix.column_count(), matrix.row_count())?;
    dispatch!(simd => transpose(simd, matrix.view(), &mut output.as_row_block_mut()));
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::associative::patterns::Patterns;

    const UNIT_COUNT: usize = 70;

    /// Returns the signs of 40 random patterns, and the weights that store them.
    fn learn_random_patterns(rule: LearningRule) -> (Vec<f64>, Vec<f64>) {
        let patterns = Patterns::generate_random(40, UNIT_COUNT, 0);
        let weights = Executor::run_uninterrupted(2, |executor| {
            learn_weights(executor, rule, &patterns.bits, None).unwrap()
        });
        (patterns.to_signs().into_iter().map(f64::from).collect(), weights.into_vec())
    }

    fn multiply_vector(weights: &[f64], state: &[f64]) -> Vec<f64> {
        let compute_dot = |row: &[f64]| row.iter().zip(state).map(|(w, s)| w * s).sum();
        weights.chunks(UNIT_COUNT).map(compute_dot).collect()
    }

    fn assert_close(actual: &[f64], expected: &[f64]) {
        for (actual, expected) in actual.iter().zip(expected) {
            assert!((actual - expected).abs() < 1e-10, "{actual} != {expected}");
        }
    }

    #[test]
    fn pseudo_inverse_weights_map_each_pattern_to_itself() {
        let (patterns, weights) = learn_random_patterns(LearningRule::PseudoInverse);
        for pattern in patterns.chunks(UNIT_COUNT) {
            assert_close(&multiply_vector(&weights, pattern), pattern);
        }
    }

    #[test]
    fn blocked_storkey_rule_matches_sequential_updates() {
        let (patterns, weights) = learn_random_patterns(LearningRule::Storkey);
        let mut expected = vec![0.0; UNIT_COUNT * UNIT_COUNT];
        for s in patterns.chunks(UNIT_COUNT) {
            let h = multiply_vector(&expected, s);
            for (i, row) in expected.chunks_mut(UNIT_COUNT).enumerate() {
                for j in (0..UNIT_COUNT).filter(|&j| j != i) {
                    let update = 2.0 * row[j] + s[i] * s[j] - s[i] * h[j] - h[i] * s[j];
                    row[j] += update / UNIT_COUNT as f64;
                }
            }
        }
        assert_close(&weights, &expected);
    }
}
