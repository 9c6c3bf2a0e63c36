"""Labels, input layouts, sample weights and incremental training of all linear models."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import memistor as mm
from helpers import float_types, generators
from linear.linear_helpers import CORNERS, get_weights, ignore_convergence, make_dataset


@pytest.mark.parametrize(
    "model", [mm.HebbNet(), mm.Perceptron(random_state=0), mm.Adaline(random_state=0)], ids=repr
)
@pytest.mark.parametrize("classes", [(-1, 1), ("no", "yes"), (False, True)])
def test_label_type_does_not_affect_weights(model, classes):
    expected_weights = get_weights(model.fit(CORNERS, [1, 0, 0, 0]))
    y = np.array(classes)[[1, 0, 0, 0]]
    assert_array_equal(get_weights(model.fit(CORNERS, y)), expected_weights)
    assert_array_equal(model.predict(CORNERS), y, strict=True)


@given(generators, st.integers(1, 700), st.integers(1, 140), st.integers(2, 7), float_types)
def test_c_and_fortran_order_give_identical_net_inputs(
    simd, rng, n_samples, n_features, n_classes, dtype
):
    X_train, y, _ = make_dataset(rng, n_features, n_classes, dtype)
    model = mm.HebbNet().fit(X_train, y)
    X = rng.normal(size=(n_samples, n_features)).astype(dtype)
    net_input = model.decision_function(X)
    assert_array_equal(model.decision_function(np.asfortranarray(X)), net_input)
    expected = X @ model.coef_.T + model.intercept_
    assert_allclose(net_input.reshape(n_samples, -1), expected, atol=1e-3)
    if n_classes > 2:
        # Integer features produce ties, which must resolve as in argmax.
        signs = np.sign(X)
        assert_array_equal(model.predict(signs), model.decision_function(signs).argmax(1))


@given(generators, st.integers(1, 40), st.integers(1, 200), st.integers(1, 37), float_types)
def test_sparse_and_dense_samples_give_identical_net_inputs(
    simd, rng, n_samples, n_features, n_units, dtype
):
    model = mm.Perceptron()
    model.coef_ = rng.normal(size=(n_units, n_features)).astype(dtype)
    model.intercept_ = rng.normal(size=n_units).astype(dtype)
    X = rng.normal(size=(n_samples, n_features)).astype(dtype)
    X[rng.random(X.shape) < 0.6] = 0
    expected = model.decision_function(X)
    assert_array_equal(model.decision_function(scipy.sparse.csr_array(X)), expected, strict=True)
    assert_array_equal(model.decision_function(np.asfortranarray(X)), expected, strict=True)


def make_non_canonical_csr(matrix):
    """Return an equal matrix that stores each value as two halves, in reverse column order."""
    entries = np.c_[matrix.data / 2, matrix.indices]
    rows = [np.concatenate([row[::-1]] * 2) for row in np.split(entries, matrix.indptr[1:-1])]
    values, columns = np.concatenate(rows).T
    return scipy.sparse.csr_array(
        (values.astype(matrix.dtype), columns.astype(int), 2 * matrix.indptr), matrix.shape
    )


@ignore_convergence
@pytest.mark.parametrize(
    "model",
    [
        mm.HebbNet(),
        mm.Perceptron(max_iter=3, average=True, random_state=0),
        mm.AdalineRegressor(learning_rate=0.01, max_iter=3, random_state=0),
        mm.Adaline(max_iter=3, random_state=0),
    ],
    ids=repr,
)
@given(generators, st.integers(1, 300), st.sampled_from([0, 0.03, 0.5]), float_types)
def test_sparse_input_is_bit_identical_to_dense(simd, model, rng, n_features, density, dtype):
    shape = (20, n_features)
    X = (rng.normal(size=shape) * (rng.random(shape) < density)).astype(dtype)
    y = np.arange(20) % 3
    csr = scipy.sparse.csr_array(X)
    non_canonical = make_non_canonical_csr(csr)
    expected_weights = get_weights(model.fit(X, y))
    expected_net_input = model._compute_net_input(X)
    for sparse_X in (csr, csr.tocsc(), non_canonical):
        assert_array_equal(get_weights(model.fit(sparse_X, y)), expected_weights, strict=True)
        assert_array_equal(model._compute_net_input(sparse_X), expected_net_input, strict=True)
    assert non_canonical.nnz == 2 * csr.nnz, "the input was modified"


def test_sparse_input_is_not_densified():
    X = scipy.sparse.eye_array(500_000, format="csr")
    y = np.arange(500_000) % 3
    assert mm.Perceptron(random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("model_class", "expected_label"), [(mm.HebbNet, 1), (mm.Adaline, 1), (mm.Perceptron, 0)]
)
def test_prediction_at_zero_net_input(model_class, expected_label):
    model = model_class().fit(CORNERS, [1, 0, 0, 0])
    model.coef_[:] = 0
    model.intercept_[:] = 0
    assert_array_equal(model.predict(CORNERS), expected_label)


@ignore_convergence
@pytest.mark.parametrize("model", [mm.Perceptron(average=True), mm.Adaline(tol=None)], ids=repr)
def test_partial_fit_calls_equal_epochs_of_fit(model):
    X, y, _ = make_dataset(np.random.default_rng(0), 5, 3, np.float32)
    expected_weights = get_weights(model.set_params(max_iter=4, random_state=0).fit(X, y))
    model = clone(model)
    for _ in range(4):
        model.partial_fit(X, y, classes=[0, 1, 2])
    assert_array_equal(get_weights(model), expected_weights)
    with pytest.raises(ValueError, match=r"labels \[7\]"):
        model.partial_fit(X[:1], [7])


@pytest.mark.parametrize("model", [mm.Perceptron(), mm.Adaline(tol=None, max_iter=20)], ids=repr)
def test_sample_with_zero_weight_is_ignored(model):
    model.set_params(random_state=0)
    model.fit([*CORNERS, [9e9, 9e9]], [1, 0, 0, 0, 0], sample_weight=[1, 1, 1, 1, 0])
    assert_array_equal(model.predict(CORNERS), [1, 0, 0, 0])
