"""Input validation for the models whose `weights_` are Euclidean prototypes without a lattice."""

import numpy as np

import memistor._memistor as _native
from memistor._base import BaseModel
from memistor._competitive.value_range import check_no_underflow, validate_points
from memistor._typing import FloatArray, MatrixLike
from memistor._validation import check_fitted, get_float_dtype, validate_features


def validate_first_samples(model: BaseModel, X: MatrixLike) -> FloatArray:
    """Return the samples of the first training call, which fix the columns and the dtype."""
    features = validate_features(X, model, reset=True)
    samples = validate_points(features, "X", get_float_dtype(features))
    check_no_underflow(_native.compute_max_abs(samples), "X", samples.dtype)
    return samples


def validate_weights_and_samples(model: BaseModel, X: MatrixLike) -> tuple[FloatArray, FloatArray]:
    """Return `model.weights_`, which the user may have modified, and `X` in the same dtype."""
    check_fitted(model)
    features = validate_features(X, model)
    weights = np.asarray(model.weights_)
    if weights.shape[1:] != features.shape[1:] or len(weights) == 0:
        raise ValueError(
            f"weights_ has shape {weights.shape}; expected (n_units, {features.shape[1]})."
        )
    weights = validate_points(weights, "weights_", get_float_dtype(weights))
    return weights, validate_points(features, "X", weights.dtype)
