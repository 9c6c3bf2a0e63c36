"""`Hopfield.minimize_energy` against enumeration and the reference."""

import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import estimate_speedup, make_bipolar, override_thresholds
from memistor._associative import spin_model

KERNELS = {
    "lanes": {"ANNEALING_MAX_DENSE_PADDING": 0, "ANNEALING_CYCLES_PER_FLIP": 10**6},
    "cached_sparse": {"ANNEALING_MAX_DENSE_PADDING": 0, "ANNEALING_CYCLES_PER_LANE_VISIT": 10**6},
    "automatic": {},
}


def make_network(n_units, density, max_weight, seed=0):
    """Return a network with integer terms, or with Gaussian terms if `max_weight` is None."""
    rng = np.random.default_rng(seed)
    shape = (n_units + 1, n_units)
    if max_weight is None:
        values = rng.normal(size=shape)
    else:
        values = rng.integers(-max_weight, max_weight + 1, shape)
    upper = np.triu(values[1:] * (rng.random((n_units, n_units)) < density), 1)
    return mm.Hopfield.from_weights(upper + upper.T, values[0])


def enumerate_energies(network):
    return network.energy(
        np.array(list(itertools.product([False, True], repeat=network.n_features_in_)))
    )


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("max_weight", [1, 200, 10**6, 10**11])
@pytest.mark.parametrize(("density", "n_reads"), [(0.05, 70), (1, 3)])
def test_every_kernel_matches_reference_at_zero_temperature(max_weight, density, n_reads):
    network = make_network(130, density, max_weight)
    rng = np.random.default_rng(1)
    initial_states = make_bipolar(rng, n_reads, 130)
    expected = mm.reference.annealing.minimize_energy(
        network.weights_, network.threshold, initial_states, [0, 0], rng
    )
    for thresholds in KERNELS.values():
        with override_thresholds(**thresholds):
            result = network.minimize_energy(temperature=[0, 0], initial_states=initial_states)
        assert_array_equal(result.states, expected)
        assert_array_equal(result.energy, network.energy(expected))


@pytest.mark.parametrize("max_weight", [1, 200, 10**11, None])
@pytest.mark.parametrize("target_fraction", [None, 0.9])
def test_result_is_independent_of_kernel_and_thread_count(max_weight, target_fraction):
    network = make_network(150, 0.5, max_weight)
    target = (
        target_fraction and target_fraction * network.minimize_energy(1, random_state=0).best_energy
    )
    options = {"n_reads": 70, "n_sweeps": 100, "target_energy": target, "random_state": 0}
    expected = network.minimize_energy(**options)
    for n_threads, thresholds in enumerate(KERNELS.values(), 1):
        mm.set_num_threads(n_threads)
        with override_thresholds(**thresholds):
            result = network.minimize_energy(**options)
        assert_array_equal(result.states, expected.states)
        assert_array_equal(result.mean_energy_curve, expected.mean_energy_curve)


@pytest.mark.parametrize("max_weight", [2, None])
def test_constant_temperature_gives_boltzmann_mean_energy(max_weight):
    network = make_network(8, 1, max_weight)
    energies = enumerate_energies(network)
    expected = np.average(energies, weights=np.exp(-energies / 3))
    result = network.minimize_energy(256, 1000, temperature=3, random_state=0)
    assert result.mean_energy_curve[50:].mean() == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("scale", [1e-100, 1e-6, 0.1, 1, 1e9, 1e100])
def test_automatic_schedule_finds_ground_state_at_any_scale(scale):
    rng = np.random.default_rng(0)
    for Q in rng.normal(size=(12, 12)), rng.integers(-5, 6, (12, 12)):
        network = mm.Hopfield.from_qubo(scale * Q)
        result = network.minimize_energy(n_sweeps=100, random_state=0)
        assert result.best_energy == enumerate_energies(network).min()
        assert_array_equal(result.energy, network.energy(result.states))
        assert network.energy(result.best_state) == result.best_energy
        assert np.mean(result.energy == result.best_energy) > 0.5


def test_small_terms_count_beside_large_terms():
    glass = make_network(60, 0.2, None)
    expected = glass.minimize_energy(random_state=0).best_energy
    weights = scipy.sparse.block_diag(
        [scipy.sparse.coo_array(glass.weights_), [[0, 1e10], [1e10, 0]]]
    )
    network = mm.Hopfield.from_weights(weights, np.append(glass.threshold, [0, 0]))
    assert glass.energy(network.minimize_energy(random_state=0).best_state[:60]) == expected


@pytest.mark.parametrize("degree", [127, 128, 32767, 32768])
def test_local_field_at_limit_of_integer_type(degree):
    star = scipy.sparse.coo_array(
        (np.ones(degree), (np.zeros(degree), np.arange(degree) + 1)), (degree + 1,) * 2
    )
    result = mm.Hopfield.from_max_cut(star).minimize_energy(
        n_sweeps=2, temperature=0, random_state=0
    )
    assert_array_equal(result.energy, -degree)


@pytest.mark.parametrize("rule", ["hebb", "storkey", "pseudoinverse"])
@pytest.mark.parametrize(
    "params",
    [{}, {"units": "binary", "threshold": 0.03}, {"external_input": True, "ties": "on"}],
    ids=str,
)
@pytest.mark.parametrize("coding", ["binary", "bipolar"])
def test_fitted_network_reaches_ground_state(rule, params, coding):
    patterns = make_bipolar(np.random.default_rng(0), 3, 11) > 0
    network = mm.Hopfield(rule=rule, coding=coding, **params).fit(patterns)
    result = network.minimize_energy(n_sweeps=50, random_state=0)
    assert result.best_energy == pytest.approx(enumerate_energies(network).min())
    assert_array_equal(result.energy, network.energy(result.states))
    assert result.best_energy_curve[-1] == pytest.approx(result.best_energy, abs=1e-6)


@pytest.mark.usefixtures("simd")
@pytest.mark.parametrize("params", [{}, {"units": "binary"}, {"threshold": 0.0123}], ids=str)
def test_hebb_patterns_match_hebb_matrix(params, monkeypatch):
    rng = np.random.default_rng(0)
    network = mm.Hopfield(**params).fit(make_bipolar(rng, 7, 200))
    options = {"temperature": [0, 0, 0], "initial_states": make_bipolar(rng, 20, 200)}
    expected = network.minimize_energy(**options)
    expected_temperatures = network.minimize_energy(1, 2).temperatures
    monkeypatch.setattr(spin_model, "_MAX_UNITS_FOR_HEBB_MATRIX", 0)
    result = network.minimize_energy(**options)
    assert_array_equal(result.states, expected.states)
    assert_allclose(result.mean_energy_curve, expected.mean_energy_curve, rtol=1e-6)
    assert_allclose(network.minimize_energy(1, 2).temperatures, expected_temperatures)


def test_reads_on_uniform_lattice_differ():
    network = mm.Hopfield.from_max_cut(nx.grid_graph((15, 15), periodic=True))
    result = network.minimize_energy(n_sweeps=20, random_state=0)
    assert len(np.unique(result.states * result.states[:, :1], axis=0)) == 64


@pytest.mark.parametrize("max_weight", [1, None])
@pytest.mark.parametrize("timeout", [None, 600])
def test_target_stops_early(max_weight, timeout):
    network = make_network(30, 0.3, max_weight)
    target = network.minimize_energy(random_state=0).best_energy
    result = network.minimize_energy(target_energy=target, timeout=timeout, random_state=1)
    assert result.best_energy == target
    assert result.n_sweeps == len(result.temperatures) < 1000


def test_timeout_repeats_rounds_and_keeps_lowest_states():
    network = make_network(60, 0.5, 1)
    target = network.minimize_energy(random_state=0).best_energy
    result = network.minimize_energy(2, 2, target_energy=target, timeout=600, random_state=0)
    assert result.best_energy == target
    assert result.n_sweeps > 2
    assert_array_equal(result.energy, network.energy(result.states))


def test_expired_timeout_returns_local_minima():
    network = make_network(60, 0.5, 1)
    result = network.minimize_energy(n_sweeps=100_000, timeout=1e-9, random_state=0)
    assert result.n_sweeps < 100
    assert network.is_stable(result.states).all()


def test_result_is_never_above_initial_state():
    network = make_network(60, 0.5, None)
    best_state = network.minimize_energy(random_state=0).best_state
    result = network.minimize_energy(temperature=[1e300], initial_states=best_state, random_state=0)
    assert_array_equal(result.states, np.tile(best_state, (64, 1)))


def test_problems_without_couplings():
    assert mm.Hopfield.from_qubo(np.zeros((3, 3))).minimize_energy().best_energy == 0
    assert_array_equal(mm.Hopfield.from_ising([2], {}).minimize_energy(3).states, [[-1]] * 3)


def test_progress_bar_counts_sweeps(capsys):
    mm.Hopfield.from_qubo([[1]], verbose=True).minimize_energy(n_sweeps=70)
    assert "70/70" in capsys.readouterr().err


def test_many_reads_scale_to_16_threads():
    network = mm.Hopfield.from_max_cut(nx.random_regular_graph(6, 1000, seed=0))
    assert estimate_speedup(lambda: network.minimize_energy(1024, 300), 16) >= 12


def test_energy_plot_draws_curves():
    network = make_network(20, 0.5, 1)
    result = network.minimize_energy(n_sweeps=30, random_state=0)
    assert_array_equal(mm.plot.energy(result).lines[1].get_ydata(), result.best_energy_curve)
    simulation = network.simulate(result.states, n_sweeps=5)
    assert_allclose(mm.plot.energy(simulation).lines[0].get_ydata(), simulation.energy.mean(axis=0))
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_reads": 0}, "n_reads must be"),
        ({"n_sweeps": 1.5}, "n_sweeps must be"),
        ({"temperature": "hot"}, "temperature must be"),
        ({"temperature": []}, r"got shape \(0,\)"),
        ({"temperature": [1, np.nan]}, "temperature contains NaN"),
        ({"temperature": [1, -1]}, "temperature must be non-negative"),
        ({"temperature": [2, 1], "n_sweeps": 3}, r"got shape \(2,\) with n_sweeps=3"),
        ({"target_energy": np.nan}, "target_energy must be"),
        ({"timeout": -1}, "timeout must be"),
        ({"initial_states": [1, 2]}, "initial_states must contain only"),
        ({"initial_states": [[1, 1]] * 2, "n_reads": 3}, "one row per read"),
    ],
)
def test_invalid_option_names_cause(options, message):
    with pytest.raises(ValueError, match=message):
        mm.Hopfield.from_qubo(np.eye(2)).minimize_energy(**options)
