//! The probabilities and the random states of binary units.

use fearless_simd::prelude::*;

use crate::kernels::blas1::update;
use crate::kernels::nn::activation::Activation;
use crate::kernels::variates::VariateKey;
use crate::simd::float::Float;

const VARIATES_PER_VECTOR: usize = 16;

/// Replaces each sum by `σ(sum + bias)`.
#[inline(always)]
pub(super) fn compute_probabilities<T: Float, S: Simd>(simd: S, sums: &mut [T], biases: &[T]) {
    update(
        simd,
        sums,
        biases,
        #[inline(always)]
        |sum, bias| Activation::Sigmoid.apply::<T, S>(simd, sum + bias),
    );
}

/// Replaces each probability by a sample of 0 or 1, using the variates from `first_index` on.
#[inline(always)]
pub(super) fn sample_states<T: Float, S: Simd>(
    simd: S,
    key: VariateKey,
    first_index: usize,
    probabilities: &mut [T],
) {
    let mut index = first_index as u32;
    let (chunks, remainder) = probabilities.as_chunks_mut::<VARIATES_PER_VECTOR>();
    for chunk in chunks {
        compare_with_variates(key.compute_uniform(simd, index).as_slice(), chunk);
        index = index.wrapping_add(VARIATES_PER_VECTOR as u32);
    }
    if !remainder.is_empty() {
        compare_with_variates(key.compute_uniform(simd, index).as_slice(), remainder);
    }
}

#[inline(always)]
fn compare_with_variates<T: Float>(variates: &[f32], probabilities: &mut [T]) {
    for (value, &variate) in probabilities.iter_mut().zip(variates) {
        *value = if T::from_f64(variate.into()) <= *value { T::ONE } else { T::ZERO };
    }
}
