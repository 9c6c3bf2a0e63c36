"""`compute_hidden_activations`, compared with the NumPy reference."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

import memistor as mm
from feedforward.feedforward_helpers import LABELS, X, create_classifier, ignore_convergence
from memistor.layers import ACTIVATIONS, AvgPool2D, Conv2D, Dense, Dropout, MaxPool2D
from memistor.reference.activations import activate
from memistor.reference.convolution import convolve, dense, pool

pytestmark = ignore_convergence


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("convert_input", [np.asarray, scipy.sparse.csr_array])
def test_mlp_matches_reference(activation, convert_input):
    model = create_classifier(activation=activation, dropout=0.2, standardize=True).fit(X, LABELS)
    activations = model.compute_hidden_activations(convert_input(X))
    expected = X
    for actual, W, b in zip(activations, model.coefs_[:-1], model.intercepts_[:-1], strict=True):
        expected = activate(activation.replace("logistic", "sigmoid"), expected @ W + b)
        assert_allclose(actual, expected, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_convnet_matches_reference(dtype):
    images = np.random.default_rng(0).normal(size=(200, 25, 19, 3))
    convolution = Conv2D(4, (3, 4), stride=(2, 1), padding=(1, 2))
    layers = [convolution, MaxPool2D((2, 3)), Dropout(0.1), AvgPool2D(2), Dense(5, "tanh")]
    model = mm.ConvNetClassifier(layers, max_iter=1, dtype=dtype, random_state=0)
    activations = model.fit(images, LABELS).compute_hidden_activations(images)
    features = np.maximum(
        convolve(images, model.coefs_[0], model.intercepts_[0], (2, 1), (1, 2))[0], 0
    )
    maxima, _ = pool(features, (2, 3))
    means, _ = pool(maxima, (2, 2), maximum=False)
    hidden = np.tanh(dense(means, model.coefs_[1], model.intercepts_[1])[0])
    for actual, expected in zip(activations, [features, maxima, means, hidden], strict=True):
        assert actual.dtype == dtype
        assert_allclose(actual, expected, atol=100 * np.finfo(dtype).eps)


def test_input_is_validated_without_hidden_layers():
    model = create_classifier(hidden_layer_sizes=())
    with pytest.raises(NotFittedError):
        model.compute_hidden_activations(X)
    assert model.fit(X, LABELS).compute_hidden_activations(X) == []
    with pytest.raises(ValueError, match="NaN"):
        model.compute_hidden_activations(X * np.nan)
    with pytest.raises(ValueError, match="features"):
        model.compute_hidden_activations(X[:, 1:])
