"""Prediction in blocks of samples, which bounds the memory for converted inputs and outputs."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from memistor._feedforward.backend import compute_outputs
from memistor._feedforward.training_data import as_sample_matrix
from memistor._ffi import NativeLayer
from memistor._typing import Array, DenseOrCSR, FloatArray
from memistor._validation import as_contiguous

VALUES_PER_BLOCK = 2**21
"""The number of input and output values in one block."""


def predict_in_blocks(
    layers: list[NativeLayer],
    X: DenseOrCSR,
    dtype: DTypeLike,
    n_outputs: int,
    coefs: list[FloatArray],
    postprocess: Callable[[FloatArray], Array],
) -> Array:
    """Return `postprocess` of the outputs for `X`. It must treat each sample independently."""
    n_samples = X.shape[0]
    value_count = X.size + n_samples * n_outputs
    if value_count <= VALUES_PER_BLOCK:
        return postprocess(_predict_block(layers, X, dtype, n_outputs))

    # Each block copies the weights, so it is at least as large as the largest weight array.
    values_per_block = max(VALUES_PER_BLOCK, *map(np.size, coefs))
    block_size = math.ceil(values_per_block * n_samples / value_count)
    for start in range(0, n_samples, block_size):
        block = slice(start, start + block_size)
        block_result = postprocess(_predict_block(layers, X[block], dtype, n_outputs))
        if start == 0:
            result = np.empty((n_samples, *block_result.shape[1:]), block_result.dtype)
        result[block] = block_result
    return result


def _predict_block(
    layers: list[NativeLayer], X: DenseOrCSR, dtype: DTypeLike, n_outputs: int
) -> FloatArray:
    if isinstance(X, np.ndarray):
        samples = as_contiguous(X, dtype, "X").reshape(len(X), -1)
    else:
        samples = as_sample_matrix(X, dtype)
    try:
        outputs = compute_outputs(layers, samples)
    except ValueError:
        # The extension rejects dense samples that are not finite. This error names the value.
        as_sample_matrix(samples, dtype)
        raise
    if outputs.shape[1] != n_outputs:
        raise ValueError(
            f"coefs_[-1] has {outputs.shape[1]} columns; expected n_outputs_ = {n_outputs}."
        )
    return outputs
