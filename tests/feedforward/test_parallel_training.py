"""The division of a training step among more threads than the machine has."""

import numpy as np
import pytest
import scipy.sparse

import memistor as mm
from helpers import estimate_speedup, override_thresholds
from memistor.layers import Conv2D, Dense, MaxPool2D

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def make_data(n_samples, *sample_shape):
    rng = np.random.default_rng(0)
    return rng.random((n_samples, *sample_shape), np.float32), np.arange(n_samples) % 10


def estimate_long_fit_speedup(model, X, y, n_threads):
    """Fit `model` with the grain size of a long epoch."""
    with override_thresholds(FEEDFORWARD_SHORT_EPOCH_CYCLES=0):
        return estimate_speedup(lambda: model.fit(X, y), n_threads)


@pytest.mark.parametrize(
    ("n_features", "hidden_layer_sizes", "batch_size"),
    [(784, (100,), 200), (784, (512, 256), 128), (100, (128, 128), 200), (45, (100,), 2000)],
)
def test_mlp_work_allows_12x_on_16_threads(n_features, hidden_layer_sizes, batch_size):
    model = mm.MLPClassifier(hidden_layer_sizes, batch_size=batch_size, max_iter=3, random_state=0)
    assert estimate_long_fit_speedup(model, *make_data(10 * batch_size, n_features), 16) > 12


def test_convnet_work_allows_12x_on_16_threads():
    layers = [Conv2D(6, 5), MaxPool2D(2), Conv2D(16, 5), MaxPool2D(2), Dense(120)]
    model = mm.ConvNetClassifier(layers, batch_size=64, max_iter=1, random_state=0)
    assert estimate_long_fit_speedup(model, *make_data(640, 28, 28), 16) > 12


@pytest.mark.parametrize("convert_input", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("n_features", "batch_size"), [(60, 200), (60, 333), (300, 40)])
def test_results_are_bit_identical_for_many_threads(convert_input, n_features, batch_size):
    X, y = make_data(2 * batch_size + 117, n_features)
    results = []
    for n_threads in (1, 3, 5, 16, 64):
        model = mm.MLPClassifier(
            (100, 70), batch_size=batch_size, dropout=0.1, max_iter=2, random_state=0
        )
        estimate_long_fit_speedup(model, convert_input(X), y, n_threads)
        results.append([*model.coefs_, *model.intercepts_, model.loss_curve_])
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])


@pytest.mark.parametrize("nonzero_features", [slice(0, 7), slice(0, 150), slice(293, 300)])
def test_results_for_uneven_density_are_independent_of_threads_and_format(nonzero_features):
    values, y = make_data(100, 300)
    X = np.zeros_like(values)
    X[:, nonzero_features] = values[:, nonzero_features]
    results = []
    for n_threads, samples in [(1, X), (2, X), (5, X), (16, scipy.sparse.csr_array(X))]:
        model = mm.MLPClassifier(50, batch_size=40, max_iter=2, standardize=False, random_state=0)
        estimate_long_fit_speedup(model, samples, y, n_threads)
        results.append([*model.coefs_, *model.intercepts_])
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])
