//! A copy of a narrow dense layer with one row per unit, for online training.
//!
//! The weights of a layer with few units are mostly padding, and the update spends as much time on
//! that as on a weight. Transposed, they fill their vectors.

use crate::error::Result;
use crate::kernels::nn::parameter_update::Moments;
use crate::simd::float::Float;
use crate::storage::matrix::Matrix;

/// Each matrix has one row per unit, followed by a row that starts with the biases.
pub(super) struct TransposedLayer<T> {
    pub(super) weights: Matrix<T>,
    pub(super) moments: Moments<T>,
}

impl<T: Float> TransposedLayer<T> {
    /// Returns `None` unless the transposed weights have fewer vectors.
    pub(super) fn new(weights: &Matrix<T>, moments: &Moments<T>) -> Result<Option<Self>> {
        let unit_count = weights.column_count();
        let input_size = weights.row_count() - 1;
        let vector_count = (unit_count + 1) * input_size.div_ceil(T::LANES);
        if unit_count > T::LANES || vector_count > input_size {
            return Ok(None);
        }
        let copy_transposed = |original: &Matrix<T>| -> Result<Matrix<T>> {
            // A moment that the update rule does not use has no columns.
            let column_count = if original.column_count() == 0 { 0 } else { input_size };
            let mut transposed = Matrix::zeros(unit_count + 1, column_count)?;
            for unit in 0..original.column_count() {
                for input in 0..input_size {
                    transposed.row_mut(unit)[input] = original.row(input)[unit];
                }
                transposed.row_mut(unit_count)[unit] = original.row(input_size)[unit];
            }
            Ok(transposed)
        };
        let first = copy_transposed(&moments.first)?;
        let second = copy_transposed(&moments.second)?;
        Ok(Some(Self { weights: copy_transposed(weights)?, moments: Moments { first, second } }))
    }

    /// Writes the weights and moments back to the matrices that they were copied from.
    pub(super) fn write_back(&self, weights: &mut Matrix<T>, moments: &mut Moments<T>) {
        let pairs = [
            (&self.weights, weights),
            (&self.moments.first, &mut moments.first),
            (&self.moments.second, &mut moments.second),
        ];
        for (transposed, original) in pairs {
            let input_size = original.row_count() - 1;
            let unit_count = original.column_count();
            for unit in 0..unit_count {
                for input in 0..input_size {
                    original.row_mut(input)[unit] = transposed.row(unit)[input];
                }
                original.row_mut(input_size)[unit] = transposed.row(unit_count)[unit];
            }
        }
    }
}
