//! The element-wise passes between a batch's matrix products: biases and activations, in the
//! forward and the backward direction.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::kernels::blas1::accumulate_rows;
use crate::kernels::gemm::{Accumulate, OutputBlock, OutputTile, Panel, Rhs};
use crate::kernels::nn::activation::{Activation, softmax_rows};
use crate::simd::float::Float;
use crate::simd::load_store::{load, store};
use crate::storage::matrix::Matrix;

/// Replaces each sum in the first `row_count` rows of `sums` by `activation(sum + bias)`.
#[simd]
pub(crate) fn add_bias_and_activate<T: Float, S: Simd>(
    simd: S,
    activation: Activation,
    padded_biases: &[T],
    sums: &mut Matrix<T>,
    row_count: usize,
) {
    let unit_count = sums.column_count();
    let stride = sums.view().stride();
    let rows = &mut sums.padded_mut()[..row_count * stride];
    // ReLU gets its own loop, because selecting the function per vector costs more than ReLU does.
    match activation {
        Activation::Relu => activate_rows(simd, Activation::Relu, padded_biases, rows, stride),
        Activation::Softmax => {
            activate_rows(simd, Activation::Identity, padded_biases, rows, stride);
            softmax_rows(simd, rows, stride, unit_count);
        }
        _ => activate_rows(simd, activation, padded_biases, rows, stride),
    }
}

#[inline(always)]
fn activate_rows<T: Float, S: Simd>(
    simd: S,
    activation: Activation,
    padded_biases: &[T],
    rows: &mut [T],
    stride: usize,
) {
    for row in rows.chunks_mut(stride) {
        let bias_vectors = padded_biases.chunks_exact(T::LANES);
        for (sums, biases) in row.chunks_exact_mut(T::LANES).zip(bias_vectors) {
            let net_inputs = load(simd, sums) + load(simd, biases);
            store(activation.apply::<T, S>(simd, net_inputs), sums);
        }
    }
}

/// Computes `deltas ← deltas ⊙ f′` from the `outputs` of f. Both slices hold whole vectors.
#[simd]
pub(crate) fn scale_by_derivative<T: Float, S: Simd>(
    simd: S,
    activation: Activation,
    outputs: &[T],
    deltas: &mut [T],
) {
    match activation {
        Activation::Identity => {}
        Activation::Relu => scale_vectors(simd, Activation::Relu, outputs, deltas),
        _ => scale_vectors(simd, activation, outputs, deltas),
    }
}

#[inline(always)]
fn scale_vectors<T: Float, S: Simd>(
    simd: S,
    activation: Activation,
    outputs: &[T],
    deltas: &mut [T],
) {
    for (deltas, outputs) in deltas.chunks_exact_mut(T::LANES).zip(outputs.chunks_exact(T::LANES)) {
        let outputs = load(simd, outputs);
        let derivative = activation.compute_derivative_from_output::<T, S>(simd, outputs);
        store(load(simd, deltas) * derivative, deltas);
    }
}

/// Sums the first `row_count` rows of `deltas` into the first row of `dst`.
#[inline(always)]
pub(crate) fn compute_bias_gradient<T: Float, S: Simd>(
    simd: S,
    mut dst: OutputBlock<T>,
    accumulate: Accumulate,
    deltas: Rhs<T>,
    row_count: usize,
) {
    let mut column = 0;
    while column < deltas.column_count {
        let panel = deltas.get_panel(column);
        let dst = dst.submatrix_mut(0, column);
        // Four independent vectors hide the latency of an addition.
        if column + 3 * T::LANES < deltas.column_count {
            sum_panel_rows::<T, S, 4>(simd, dst, accumulate, panel, row_count);
            column += 4 * T::LANES;
        } else {
            sum_panel_rows::<T, S, 1>(simd, dst, accumulate, panel, row_count);
            column += T::LANES;
        }
    }
}

/// Sums the rows of a panel that is `N` vectors wide.
#[inline(always)]
fn sum_panel_rows<T: Float, S: Simd, const N: usize>(
    simd: S,
    dst: OutputBlock<T>,
    accumulate: Accumulate,
    panel: Panel<T>,
    row_count: usize,
) {
    let mut tile = OutputTile::<T, 1, N>::new(dst.data, dst.stride);
    let [initial_sums] = tile.load_initial(simd, accumulate);
    let terms = (0..row_count).map(|row| (T::ONE, &panel.data[row * panel.stride..]));
    tile.store([accumulate_rows::<T, S, N>(simd, initial_sums, terms)]);
}
