"""The forward-only and the full counterpropagation network."""

import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs

import memistor as mm
from helpers import generators, load_textbook_example
from memistor.reference import counterpropagation as reference


def test_textbook_single_step_of_full_network():
    example = load_textbook_example("counterprop_full_one_step")
    network = mm.Counterpropagation(
        mode="full",
        init=np.hstack([example.x_weights, example.y_weights]),
        learning_rate=(example.alpha, example.beta),
        max_iter=1,
    )
    network.fit([example.x], [example.y])
    assert_allclose(network.weights_, [example.expected["new_x_weights"], example.x_weights[1]])
    assert_allclose(network.inverse_weights_[0], example.expected["new_y_weights"])


@pytest.mark.parametrize("seed", range(3))
def test_textbook_reciprocal_with_forward_network(seed):
    expected = load_textbook_example("counterprop_forward_reciprocal").expected
    x = np.linspace(0.1, 10, 1000)
    network = mm.Counterpropagation((10,), max_iter=200, random_state=seed).fit(x[:, None], 1 / x)
    assert_allclose(np.sort(network.weights_[:, 0]), expected["prototypes_x"], atol=0.1)
    assert_allclose(
        network.predict(np.c_[expected["prototypes_x"]]), expected["outputs_y"], rtol=0.1
    )


def test_textbook_reciprocal_with_full_network():
    expected = load_textbook_example("counterprop_full_reciprocal").expected
    # The samples are evenly spaced in arc length along y = 1/x.
    grid = np.geomspace(0.1, 10, 10**5)
    arc_lengths = np.r_[0, np.hypot(np.diff(grid), np.diff(1 / grid)).cumsum()]
    x = np.interp(np.linspace(0, arc_lengths[-1], 1000), arc_lengths, grid)
    init = np.c_[x, 1 / x][50::100]
    network = mm.Counterpropagation(mode="full", init=init, learning_rate=0.1, random_state=0)
    network.fit(x[:, None], 1 / x)
    assert_allclose(network.weights_[:, 0], expected["prototypes_x"], atol=0.5)
    assert_allclose(network.inverse_weights_[:, 0], expected["prototypes_y"], atol=0.5)
    assert_allclose(
        [network.predict([[0.12]])[0], network.predict_inverse([0.12])[0, 0]], 9, atol=0.5
    )


@given(generators, st.integers(1, 40), st.integers(1, 40), st.sampled_from(["forward", "full"]))
def test_fit_matches_reference(simd, rng, n_features, n_outputs, mode):
    X = rng.normal(size=(60, n_features))
    Y = rng.normal(size=(60, n_outputs))
    inputs = np.c_[X, Y] if mode == "full" else X
    targets = np.c_[X, Y] if mode == "full" else Y
    network = mm.Counterpropagation(mode=mode, init=inputs[:5], max_iter=8, shuffle=False).fit(X, Y)
    prototypes = reference.train_prototypes(inputs[:5], inputs, np.geomspace(0.6, 0.006, 6))
    outputs = reference.train_outputs(prototypes, inputs, targets, [1, 0.1, 0.1])
    winning_units = np.unique(mm.reference.som.nearest(prototypes, inputs))
    assert_allclose(network.weights_, prototypes[:, :n_features], atol=1e-12)
    assert_allclose(
        network.outputs_[winning_units], outputs[winning_units, -n_outputs:], atol=1e-12
    )
    assert_array_equal(network.predict(X), reference.predict(network.weights_, network.outputs_, X))


def test_defaults_approximate_sine():
    x = np.random.default_rng(0).uniform(0, 6, (2000, 1))
    network = mm.Counterpropagation(random_state=0).fit(x, np.sin(x[:, 0]))
    assert network.score(x + 0.001, np.sin(x[:, 0])) > 0.999


@pytest.mark.parametrize("shape", [None, (26,), (6, 6)])
def test_defaults_associate_in_both_directions(shape):
    letters = mm.patterns.letters(string.ascii_uppercase)
    codes = np.eye(26)
    network = mm.Counterpropagation(shape, mode="full", random_state=0).fit(letters, codes)
    assert_array_equal(network.predict(letters), codes)
    assert_array_equal(network.predict_inverse(codes), letters)


def test_default_reconstruction_error_is_near_k_means():
    X = load_digits().data
    network = mm.Counterpropagation((64,), random_state=0).fit(X)
    squared_error = ((network.decode(network.encode(X)) - X) ** 2).sum()
    assert squared_error < 1.05 * KMeans(64, random_state=0).fit(X).inertia_
    assert_allclose(network.loss_curve_[-1], ((network.predict(X) - X) ** 2).mean())


def test_dead_unit_uses_outputs_of_nearest_winning_unit():
    network = mm.Counterpropagation(init=[[0], [1], [50]]).fit([[0], [1]], [5, 7])
    assert network.predict([[49]]) == 7


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda network: network.predict_inverse([1]), 'mode="full"'),
        (lambda network: network.decode([-1]), "from 0 to 1; got -1"),
        (lambda network: network.decode([0.5]), r"from 0 to 1; got 0\.5"),
        (lambda network: network.decode(2), "from 0 to 1; got 2"),
        (lambda network: network.decode(["0"]), "from 0 to 1; got dtype"),
        (
            lambda network: network.set_params(learning_rate=(0.1, 0.2)).fit([[1]], [1]),
            'mode="full"',
        ),
        (
            lambda network: network.set_params(shape=(10**6, 10**6)).fit([[1]], [1]),
            "1000000, 1000000",
        ),
        (
            lambda network: (
                network.set_params(mode="full").fit([[1]], [1]).predict_inverse([[1, 2]])
            ),
            "y has 2 columns; expected 1",
        ),
    ],
)
def test_invalid_argument_raises_value_error(invalid_call, expected_message):
    network = mm.Counterpropagation().fit([[0], [1]], [5, 7])
    with pytest.raises(ValueError, match=expected_message):
        invalid_call(network)


@pytest.mark.parametrize("n_pairs", [27, 200])
def test_defaults_recall_all_pairs(n_pairs):
    X = mm.patterns.random(n_pairs, 64, 0)
    Y = mm.patterns.random(n_pairs, 32, 1)
    assert_array_equal(mm.Counterpropagation(random_state=0).fit(X, Y).predict(X), Y)


def test_dead_units_between_clusters_are_reinitialized():
    X, y = make_blobs(600, 5, centers=12, cluster_std=0.1, random_state=0)
    network = mm.Counterpropagation(24, random_state=0).fit(X, y)
    assert len(np.unique(network.encode(X))) == 24
    assert network.score(X, y) == 1


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_full_network_is_accurate_at_any_target_scale(scale):
    x = np.linspace(0, 6, 1000)[:, None]
    network = mm.Counterpropagation(mode="full", random_state=0).fit(x, scale * np.sin(x))
    assert network.score(x, scale * np.sin(x)) > 0.999


@pytest.mark.parametrize("max_iter", [1, 20])
def test_output_is_mean_of_sorted_targets(max_iter):
    network = mm.Counterpropagation(shuffle=False, max_iter=max_iter)
    network.fit(np.zeros((2000, 1)), np.repeat([0, 1], 1000))
    assert_allclose(network.predict([[0]]), 0.5)


@pytest.mark.parametrize(("n_levels", "n_features"), [(2, 16), (2, 64), (5, 64)])
def test_default_size_recalls_every_distinct_pattern(n_levels, n_features):
    rng = np.random.default_rng(0)
    X = np.unique(rng.integers(0, n_levels, (400, n_features)), axis=0)
    Y = rng.integers(0, 2, (len(X), 20))
    assert np.array_equal(mm.Counterpropagation(random_state=0).fit(X, Y).predict(X), Y)


@pytest.mark.parametrize("mode", ["forward", "full"])
@pytest.mark.parametrize("y", [[20240101, 20240102, 3], [1e9 + 0.25, 1e9 + 0.5, 1e9]])
def test_targets_keep_their_precision_with_float32_samples(y, mode):
    X = np.eye(3, dtype=np.float32)
    assert mm.Counterpropagation(mode=mode).fit(X, y).predict(X).tolist() == y
