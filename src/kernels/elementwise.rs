//! Single passes over unpadded arrays: activations, losses, row argmax and conversion to `i8`.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::blas1::{copy, update};
use super::nn::activation::{Activation, softmax};
use super::nn::loss::Loss;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load_partial, splat, store};
use crate::storage::matrix::MatrixView;

/// Writes f(x) for each x in `values`, or f′(x) if `is_derivative`.
#[simd]
pub(crate) fn apply_activation<T: Float, S: Simd>(
    simd: S,
    activation: Activation,
    is_derivative: bool,
    values: &[T],
    outputs: &mut [T],
) {
    update(
        simd,
        outputs,
        values,
        #[inline(always)]
        |_, x| {
            if is_derivative {
                activation.compute_derivative::<T, S>(simd, x)
            } else {
                activation.apply::<T, S>(simd, x)
            }
        },
    );
}

/// Writes the softmax of each row of `row_length` values. `padded_row` is a workspace of one row.
#[simd]
pub(crate) fn apply_softmax<T: Float, S: Simd>(
    simd: S,
    values: &[T],
    row_length: usize,
    padded_row: &mut [T],
    outputs: &mut [T],
) {
    for start in (0..values.len()).step_by(row_length) {
        let sources = values[start..].chunks(T::LANES);
        for (target, source) in padded_row.chunks_exact_mut(T::LANES).zip(sources) {
            store(load_partial::<S, Vector<T, S>>(simd, source), target);
        }
        softmax(simd, padded_row, row_length);
        // Whole vectors are faster to store, and the next row overwrites the overrun.
        let copy_length = padded_row.len().min(outputs.len() - start);
        copy(simd, &mut outputs[start..], &padded_row[..copy_length]);
    }
}

/// Returns the sum of `loss` over all elements. It is not finite if one is outside the domain.
#[simd]
pub(crate) fn sum_loss<T: Float, S: Simd>(
    simd: S,
    loss: Loss,
    targets: &[T],
    outputs: &[T],
) -> f64 {
    // Longer partial sums would lose precision in `f32`.
    const BLOCK_LENGTH: usize = 256;
    let mut total = 0.0;
    for (targets, outputs) in targets.chunks(BLOCK_LENGTH).zip(outputs.chunks(BLOCK_LENGTH)) {
        let mut sums = splat(simd, T::ZERO);
        for offset in (0..targets.len()).step_by(T::LANES) {
            // Lanes past the end are 0 in both vectors, where every loss is 0.
            let target: Vector<T, S> = load_partial(simd, &targets[offset..]);
            let output: Vector<T, S> = load_partial(simd, &outputs[offset..]);
            sums += loss.compute_value::<T, S>(simd, output, target, T::MIN_POSITIVE);
            if matches!(loss, Loss::CrossEntropy | Loss::BinaryCrossEntropy) {
                let are_probabilities = target.simd_ge(T::ZERO)
                    & output.simd_ge(T::ZERO)
                    & target.max(output).simd_le(T::ONE);
                sums = are_probabilities.select(sums, splat(simd, T::INFINITY));
            }
        }
        total += sums.reduce_sum().to_f64();
    }
    total
}

/// Writes the column of the first maximum of each row. NumPy's `argmax` takes 20 ns per row.
pub(crate) fn argmax_rows<T: Float>(scores: MatrixView<T>, indices: &mut [i64]) {
    for (row, index) in scores.iter_rows().zip(indices) {
        let mut max_column = 0;
        let mut max_score = row[0];
        for (column, &score) in (0..).zip(row).skip(1) {
            max_column = select_unpredictable(score > max_score, column, max_column);
            max_score = if score > max_score { score } else { max_score };
        }
        *index = max_column;
    }
}

/// Converts values of −1, 0 and 1 to `i8`, and returns whether all values are among those.
#[simd]
pub(crate) fn convert_ternary<T, S: Simd>(_: S, values: &[T], outputs: &mut [i8]) -> bool
where
    T: Copy + PartialEq + From<i8>,
{
    let mut are_all_ternary = true;
    for (&value, output) in values.iter().zip(outputs) {
        let is_minus_one = value == T::from(-1);
        let is_zero = value == T::from(0);
        let is_one = value == T::from(1);
        *output = i8::from(is_one) - i8::from(is_minus_one);
        are_all_ternary &= is_minus_one | is_zero | is_one;
    }
    are_all_ternary
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn argmax_returns_first_maximum() {
        let mut indices = [9; 2];
        argmax_rows(MatrixView::new(&[1.0, 3.0, 3.0, 2.0, 0.0, 2.0], 2, 3), &mut indices);
        assert_eq!(indices, [1, 0]);
    }

    #[test]
    fn ternary_conversion_detects_other_values() {
        crate::on_every_level!(simd => {
            let mut outputs = [9; 3];
            assert!(convert_ternary(simd, &[1.0, -1.0, 0.0], &mut outputs));
            assert_eq!(outputs, [1, -1, 0]);
            assert!(!convert_ternary(simd, &[1.0, 0.5, 0.0], &mut outputs));
        });
    }
}
