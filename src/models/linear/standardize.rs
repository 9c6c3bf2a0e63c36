//! Standardizes one sample at a time, so that the data set is never copied.

use fearless_simd::prelude::*;

use crate::error::{Result, check_size};
use crate::kernels::blas1::copy;
use crate::simd::float::Float;
use crate::simd::load_store::{load, load_partial, store};
use crate::storage::matrix::{Matrix, MatrixView};

const MEAN_ROW: usize = 0;
const FACTOR_ROW: usize = 1;

/// Computes `(x − mean) · factor` for each feature.
pub(crate) struct Standardizer<T> {
    /// The column after the last feature maps the padding value 0 to the bias input of 1.
    parameters: Matrix<T>,
    /// The number of leading features that are copied unchanged. It is a multiple of `T::LANES`.
    copied_count: usize,
}

impl<T: Float> Standardizer<T> {
    /// `scaling` has a row of means and a row of factors. `None` gives the identity.
    pub(crate) fn new(feature_count: usize, scaling: Option<MatrixView<T>>) -> Result<Self> {
        let mut parameters = Matrix::zeros(2, feature_count + 1)?;
        parameters.row_mut(MEAN_ROW)[feature_count] = -T::ONE;
        parameters.row_mut(FACTOR_ROW).fill(T::ONE);
        let Some(scaling) = scaling else {
            let copied_count = feature_count - feature_count % T::LANES;
            return Ok(Self { parameters, copied_count });
        };
        check_size("the row count of scaling", scaling.row_count(), 2)?;
        check_size("the column count of scaling", scaling.column_count(), feature_count)?;
        for row in [MEAN_ROW, FACTOR_ROW] {
            parameters.row_mut(row)[..feature_count].copy_from_slice(scaling.row(row));
        }
        Ok(Self { parameters, copied_count: 0 })
    }

    /// Writes the standardized `sample` and the bias input to `output`, which has whole vectors.
    #[inline(always)]
    pub(super) fn transform_sample<S: Simd>(&self, simd: S, sample: &[T], output: &mut [T]) {
        let means = self.parameters.padded_row(MEAN_ROW);
        let factors = self.parameters.padded_row(FACTOR_ROW);
        copy(simd, output, &sample[..self.copied_count]);
        for vector_index in self.copied_count / T::LANES..output.len() / T::LANES {
            let offset = vector_index * T::LANES;
            let values: T::Vector<S> = load_partial(simd, &sample[offset..]);
            let centered = values - load(simd, &means[offset..]);
            store(centered * load(simd, &factors[offset..]), &mut output[offset..]);
        }
    }
}
