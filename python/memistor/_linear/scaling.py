"""Fits and updates the `OnlineScaler` of the models that train on standardized features."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from memistor._config import limit_blas_threads
from memistor._linear.state import CorrelationEstimate, OnlineScaler, TrainingState
from memistor._linear.training_data import TrainingData
from memistor._preprocessing import (
    ColumnMoments,
    Standardizer,
    apply_whitening,
    compute_moments,
    fit_whitening,
    iter_row_blocks,
    merge_moments,
)
from memistor._typing import DenseOrCSR, FloatArray

_MAX_SPARSE_DENSITY = 0.05
"""Data with a lower fraction of non-zeros trains as CSR, and other data as a dense array."""
_MAX_UNCENTERED_MEAN = 0.5
"""In standard deviations. A larger mean implies that over a fifth of the column is non-zero."""

_MAX_WHITENED_FEATURES = 512
_MAX_CORRELATION_SAMPLES = 20_000
# The whitening is fitted at the first of these sample counts, and at each doubling up to the last.
_FIRST_WHITENING_SAMPLES_PER_FEATURE = 2
_LAST_WHITENING_SAMPLES_PER_FEATURE = 16


def convert_storage(data: TrainingData, scaler: OnlineScaler | None) -> TrainingData:
    """Select dense or sparse storage by the first call's density, whatever the input's type."""
    X = data.X
    if scaler is not None:
        is_sparse = scaler.is_sparse
    else:
        nonzero_count = np.count_nonzero(X != 0) if isinstance(X, np.ndarray) else X.count_nonzero()
        is_sparse = nonzero_count < _MAX_SPARSE_DENSITY * X.shape[0] * X.shape[1]
    if is_sparse:
        matrix = scipy.sparse.csr_array(X, copy=True)
        matrix.eliminate_zeros()
        return replace(data, X=matrix)
    return data if isinstance(X, np.ndarray) else replace(data, X=X.toarray())


def create_scaler(data: TrainingData) -> OnlineScaler:
    """Return a scaler for the first training call. It has not yet counted `data`."""
    X = data.X
    is_sparse = scipy.sparse.issparse(X)
    moments = compute_moments(X)
    weights = data.sample_weight
    return OnlineScaler(
        moments=moments,
        n_samples_seen=0,
        standardizer=_create_standardizer(moments, X.dtype, is_sparse),
        whitening=None,
        target_scale=1.0,
        mean_sample_weight=1.0 if weights is None else float(weights.mean()),
        is_sparse=is_sparse,
    )


def _create_standardizer(
    moments: ColumnMoments, dtype: np.dtype[np.floating], is_sparse: bool
) -> Standardizer:
    standardizer = Standardizer.from_moments(moments, dtype)
    if is_sparse:
        # A small mean barely slows training, and subtracting it would fill the column.
        standardizer.center *= np.abs(moments.mean) > _MAX_UNCENTERED_MEAN * moments.std
    return standardizer


def update_moments(state: TrainingState, scaler: OnlineScaler, X: DenseOrCSR) -> bool:
    """Add `X` to the running moments, and return whether they drifted from the standardizer.

    After a drift, the weights are rescaled and the learning-rate schedule restarts.
    """
    is_first_call = scaler.n_samples_seen == 0
    scaler.n_samples_seen += X.shape[0]
    if is_first_call:
        # The scaler was created from these samples.
        return False
    fraction = X.shape[0] / scaler.n_samples_seen
    scaler.moments = merge_moments(scaler.moments, compute_moments(X), fraction)
    standardizer = _create_standardizer(scaler.moments, X.dtype, scaler.is_sparse)
    if not standardizer.has_drifted_from(scaler.standardizer):
        return False
    public_weights = state.compute_public_weights()
    scaler.standardizer = standardizer
    state.set_public_weights(public_weights)
    state.step_count = 0
    return True


def can_whiten(scaler: OnlineScaler) -> bool:
    return not scaler.is_sparse and len(scaler.moments.mean) <= _MAX_WHITENED_FEATURES


def add_to_correlation(scaler: OnlineScaler, X: FloatArray) -> None:
    """Add a sample of the rows of `X` to the estimate, if that still needs any."""
    if (estimate := scaler.correlation) is None:
        return
    samples = X[:: X.shape[0] // _MAX_CORRELATION_SAMPLES + 1]
    products = 0.0 if estimate.sum_of_products is None else estimate.sum_of_products
    with limit_blas_threads():
        for rows in iter_row_blocks(samples):
            standardized = scaler.standardizer.transform(samples[rows].astype(float))
            products = products + standardized.T @ standardized
    estimate.sum_of_products = np.asarray(products)
    estimate.n_samples += samples.shape[0]


def renew_whitening(state: TrainingState, scaler: OnlineScaler) -> None:
    """Refit the whitening if the estimate's sample count has doubled since the previous fit."""
    estimate: CorrelationEstimate | None = scaler.correlation
    if estimate is None or estimate.sum_of_products is None:
        return
    n_features = len(estimate.sum_of_products)
    min_samples = _FIRST_WHITENING_SAMPLES_PER_FEATURE * n_features
    if estimate.n_samples < max(min_samples, 2 * estimate.n_samples_fitted):
        return
    estimate.n_samples_fitted = estimate.n_samples
    if estimate.n_samples >= _LAST_WHITENING_SAMPLES_PER_FEATURE * n_features:
        scaler.correlation = None
    whitening = fit_whitening(estimate.sum_of_products / estimate.n_samples, state.weights.dtype)
    if whitening is None:
        return
    coef = state.weights[:, :-1]
    with limit_blas_threads():
        unwhitened_coef = coef if scaler.whitening is None else coef @ scaler.whitening
        whitened_coef = np.linalg.solve(whitening, unwhitened_coef.T).T
    weights = np.column_stack([whitened_coef, state.weights[:, -1]])
    state.weights = weights.astype(coef.dtype, order="C")
    state.step_count = 0
    scaler.whitening = whitening


def scale_samples(scaler: OnlineScaler, X: DenseOrCSR) -> tuple[DenseOrCSR, FloatArray | None]:
    """Return the samples for the extension module, and the scaling that it must still apply."""
    standardizer = scaler.standardizer
    if not isinstance(X, np.ndarray):
        return standardizer.transform_sparse(X), None
    if scaler.whitening is not None:
        return apply_whitening(X, standardizer, scaler.whitening), None
    # The extension module standardizes each sample as it reads it, which avoids a copy.
    return X, np.array([standardizer.center, standardizer.inverse_scale])
