"""Sparse input, and the batch and block sizes that bound memory use."""

import math
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.base import clone

import memistor as mm
from feedforward.feedforward_helpers import (
    LABELS,
    X,
    create_classifier,
    get_weight_bytes,
    ignore_convergence,
)
from memistor._feedforward.layer_specs import build_layer_specs
from memistor._feedforward.objective import choose_batch_size
from memistor.layers import AvgPool2D, Conv2D, Dense, Dropout

pytestmark = ignore_convergence


@pytest.mark.parametrize("batch_size", [1, 32, 130])
@pytest.mark.parametrize("sparse_type", ["csr_matrix", "csc_array", "coo_array", "lil_matrix"])
def test_sparse_input_is_bit_identical_to_dense(simd, sparse_type, batch_size):
    dense_X = (X * (X > 0.8)).astype(np.float32)
    sparse_X = getattr(scipy.sparse, sparse_type)(dense_X)
    model = create_classifier(batch_size=batch_size).fit(dense_X, LABELS)
    assert get_weight_bytes(clone(model).fit(sparse_X, LABELS)) == get_weight_bytes(model)
    assert_array_equal(model.predict_proba(sparse_X), model.predict_proba(dense_X))
    assert_array_equal(model.predict(sparse_X * 0), model.predict(dense_X * 0))


@pytest.mark.parametrize("shape", [(1500, 10), (1100, 4200)])
def test_lbfgs_sparse_input_is_bit_identical_to_dense(shape):
    dense_X = np.maximum(np.random.default_rng(0).random(shape) - 0.9, 0)
    y = np.sin(dense_X).sum(axis=1)
    model = mm.MLPRegressor(hidden_layer_sizes=3, solver="lbfgs", max_iter=3, random_state=0)
    sparse_model = clone(model).fit(scipy.sparse.csr_array(dense_X), y)
    assert get_weight_bytes(sparse_model) == get_weight_bytes(model.fit(dense_X, y))


def test_sparse_input_is_never_densified():
    # The dense matrix would take 160 GB.
    n_samples = 100_000
    n_features = 200_000
    y = np.arange(n_samples) % 2
    column_indices = y * (n_features - 1)
    sparse_X = scipy.sparse.csr_array(
        (np.ones(n_samples), column_indices, np.arange(n_samples + 1))
    )
    model = create_classifier(
        hidden_layer_sizes=4, batch_size=10_000, learning_rate_init=0.2, max_iter=2
    )
    assert model.fit(sparse_X, y).score(sparse_X, y) == 1


def test_invalid_sparse_matrix_raises():
    model = create_classifier().fit(X, LABELS)
    sparse_X = scipy.sparse.csr_array(X)
    sparse_X.indices[5] = 6
    with pytest.raises(ValueError, match=r"indices.*6"):
        model.predict(sparse_X)
    sparse_X.data[0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.fit(sparse_X, LABELS)


def test_predict_bounds_memory_by_processing_blocks():
    samples = np.random.default_rng(0).integers(0, 9, (100_000, 100), np.uint8)
    model = create_classifier(max_iter=1).fit(samples[:500], np.arange(500) % 100)
    tracemalloc.start()
    predictions = model.predict(samples)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 3 * samples.nbytes
    assert_array_equal(predictions[::97], model.predict(samples[::97]))


@pytest.mark.parametrize(
    ("n_samples", "n_features", "unit_count", "expected_batch_size"),
    [
        (50, 10, 100, 50),
        (10**5, 784, 100, 1024),
        (10**5, 10**6, 100, 4096),
        (8000, 10**6, 100, 1000),
        (800, 2**13, 100, 512),
        (10**5, 10, 2**16 - 1, 64),
        (10**5, 10, 2**23, 1),
    ],
)
def test_lbfgs_batch_size_depends_on_shapes(n_samples, n_features, unit_count, expected_batch_size):
    specs = build_layer_specs(
        [Dense(unit_count)], (n_features,), dropout=0, n_outputs=1, output_activation="identity"
    )
    assert choose_batch_size(specs, n_samples, n_features) == expected_batch_size


def test_lbfgs_batch_size_is_bounded_by_layer_outputs():
    layers = [Conv2D(64, 3), AvgPool2D(4), Dropout(0.5)]
    specs = build_layer_specs(
        layers, (28, 28, 1), dropout=0, n_outputs=10, output_activation="softmax"
    )
    output_sizes = [26 * 26 * 64, 6 * 6 * 64, 6 * 6 * 64, 10]
    assert [math.prod(spec.output_shape) for spec in specs] == output_sizes
    assert choose_batch_size(specs, 1024, 28 * 28) == 2**22 // sum(output_sizes)
