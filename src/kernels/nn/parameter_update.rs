//! The element-wise loop that updates a layer's weights together with their optimizer moments.
#![allow(unsafe_code)]

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::kernels::bounds::compute_strided_extent;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat, store};
use crate::simd::math::flush_tiny_values;
use crate::storage::matrix::{Matrix, RowBlockMut};

/// Rows with fewer vectors than this are traversed column by column, because the inner loop over
/// such a row would cost more than its body.
const MIN_VECTORS_FOR_ROW_ORDER: usize = 4;

/// The optimizer's running sums for one layer. Each has the shape of the layer's weights, or no
/// columns if the update rule does not use it.
pub(crate) struct Moments<T> {
    pub(crate) first: Matrix<T>,
    pub(crate) second: Matrix<T>,
}

/// A range of rows of a layer's weights, and the same rows of their moments.
pub(crate) struct ParameterBlock<'a, T> {
    pub(crate) weights: RowBlockMut<'a, T>,
    moments: [RowBlockMut<'a, T>; 2],
    /// The index of the layer's last row, which holds the biases. It may be outside this block.
    pub(crate) bias_row: usize,
    vectors_per_row: usize,
}

/// The gradient of `row_factors.len()` rows of weights.
///
/// Row `first_row + i` has the gradient `row_factors[i] · values[i · stride..]`. The gradient of
/// one sample is an outer product and needs no matrix: `values` holds the deltas, `stride` is 0,
/// and `row_factors` holds the inputs.
#[derive(Clone, Copy)]
pub(crate) struct GradientBlock<'a, T> {
    pub(crate) first_row: usize,
    pub(crate) values: &'a [T],
    pub(crate) stride: usize,
    pub(crate) row_factors: &'a [T],
}

impl<'a, T: Float> ParameterBlock<'a, T> {
    /// Returns the block of all rows of a layer.
    #[inline(always)]
    pub(crate) fn new(weights: &'a mut Matrix<T>, moments: &'a mut Moments<T>) -> Self {
        Self {
            bias_row: weights.row_count() - 1,
            vectors_per_row: weights.column_count().div_ceil(T::LANES),
            weights: weights.as_row_block_mut(),
            moments: [moments.first.as_row_block_mut(), moments.second.as_row_block_mut()],
        }
    }

    /// Removes the first `row_count` rows from this block, and returns them.
    #[inline(always)]
    pub(crate) fn split_off_rows(&mut self, row_count: usize) -> Self {
        Self {
            weights: self.weights.split_off_rows(row_count),
            moments: self.moments.each_mut().map(|moment| moment.split_off_rows(row_count)),
            ..*self
        }
    }

    /// Returns the weights in `rows`, with their padding. `rows` counts from the layer's first row.
    #[inline(always)]
    pub(crate) fn get_weight_rows(&mut self, rows: Range<usize>) -> &[T] {
        let first_row = self.weights.row_range().start;
        let stride = self.weights.stride();
        &self.weights.data_mut()[(rows.start - first_row) * stride..(rows.end - first_row) * stride]
    }

    /// Zeroes the weights and first moments that are decaying toward subnormal numbers.
    #[inline(always)]
    pub(crate) fn flush_tiny_values<S: Simd>(&mut self, simd: S) {
        flush_tiny_values(simd, self.weights.data_mut());
        flush_tiny_values(simd, self.moments[0].data_mut());
    }

    /// Replaces each vector of weights and of the first `N` moments by the result of
    /// `update_rule(weights, gradient, moments)`, in the rows that `gradient` covers.
    ///
    /// # Panics
    ///
    /// If those rows are not all in this block, or if `gradient.values` is too short for them.
    #[inline(always)]
    pub(crate) fn update<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        gradient: GradientBlock<T>,
        update_rule: impl Fn(
            Vector<T, S>,
            Vector<T, S>,
            [Vector<T, S>; N],
        ) -> (Vector<T, S>, [Vector<T, S>; N]),
    ) {
        const { assert!(N <= 2, "a layer has two moments") };
        let row_count = gradient.row_factors.len();
        if row_count == 0 {
            return;
        }
        let stride = self.weights.stride();
        let padded_width = self.vectors_per_row.strict_mul(T::LANES);
        let extent = compute_strided_extent(row_count, stride, padded_width);
        let gradient_extent = compute_strided_extent(row_count, gradient.stride, padded_width);
        let start = (gradient.first_row - self.weights.row_range().start) * stride;

        let gradient_values = &gradient.values[..gradient_extent];
        let weights = &mut self.weights.data_mut()[start..][..extent];
        let mut moments = [(); N].map(|()| -> &mut [T] { &mut [] });
        for (moment, block) in moments.iter_mut().zip(&mut self.moments) {
            *moment = &mut block.data_mut()[start..][..extent];
        }

        let get_vector_range = |row: usize, stride: usize, column: usize| {
            row * stride + column..row * stride + column + T::LANES
        };
        for_each_vector::<T>(
            gradient.row_factors,
            self.vectors_per_row,
            #[inline(always)]
            // SAFETY: `row < row_count` and `column + T::LANES <= padded_width`, so every range
            // ends within the extent to which the slice that it indexes was cut.
            |row, row_factor, column| unsafe {
                let range = get_vector_range(row, stride, column);
                let mut old_moments = [splat(simd, T::ZERO); N];
                for n in 0..N {
                    old_moments[n] = load(simd, moments[n].get_unchecked(range.clone()));
                }
                let gradient_range = get_vector_range(row, gradient.stride, column);
                let gradient_vector =
                    load(simd, gradient_values.get_unchecked(gradient_range)) * row_factor;
                let weights = weights.get_unchecked_mut(range.clone());
                let (new_weights, new_moments) =
                    update_rule(load(simd, weights), gradient_vector, old_moments);
                store(new_weights, weights);
                for n in 0..N {
                    store(new_moments[n], moments[n].get_unchecked_mut(range.clone()));
                }
            },
        );
    }
}

/// Calls `visit(row, row_factors[row], column)` for the first column of each vector of each row.
#[inline(always)]
fn for_each_vector<T: Float>(
    row_factors: &[T],
    vectors_per_row: usize,
    mut visit: impl FnMut(usize, T, usize),
) {
    if vectors_per_row < MIN_VECTORS_FOR_ROW_ORDER {
        for vector_index in 0..vectors_per_row {
            for (row, &row_factor) in row_factors.iter().enumerate() {
                visit(row, row_factor, vector_index * T::LANES);
            }
        }
    } else {
        for (row, &row_factor) in row_factors.iter().enumerate() {
            for vector_index in 0..vectors_per_row {
                visit(row, row_factor, vector_index * T::LANES);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "overflow")]
    fn update_panics_if_gradient_length_overflows() {
        let create_matrix = || Matrix::<f32>::zeros(3, 1).unwrap();
        let mut weights = create_matrix();
        let mut moments = Moments { first: create_matrix(), second: create_matrix() };
        let mut block = ParameterBlock::new(&mut weights, &mut moments);
        // With wrapping arithmetic, `2 · stride` would be 0 and pass the length check.
        let stride = usize::MAX / 2 + 1;
        let gradient =
            GradientBlock { first_row: 0, values: &[0.0; 16], stride, row_factors: &[1.0; 3] };
        crate::dispatch!(simd => block.update(simd, gradient, |weights, _, []| (weights, [])));
    }
}
