"""The dynamics, orders and observables of `simulate`, and parallel tempering."""

import itertools
import signal
import threading

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import estimate_speedup, make_bipolar
from memistor.reference import sampling as reference

DYNAMICS = ["glauber", "metropolis"]
ORDERS = ["random", "sequential", "colored"]
ALL_STATES = np.array(list(itertools.product([-1, 1], repeat=5)))
# Half of the flips of a ring cost no energy, which traps Metropolis sweeps that always accept them.
RING = np.roll(np.eye(5), 1, axis=1) + np.roll(np.eye(5), -1, axis=1)
GLASS = RING * np.add.outer(np.arange(5), np.arange(5)) / 7 - 0.4 * np.fliplr(
    np.diag([1, 1, 0, 1, 1])
)
THRESHOLDS = np.array([0.3, -0.2, 0.0, 0.45, 0.1])
MODEL_FACTORIES = {
    "hebb": lambda **params: mm.Hopfield(threshold=THRESHOLDS, **params).fit(ALL_STATES[[3, 21]]),
    "dense": lambda **params: mm.Hopfield.from_weights(GLASS, THRESHOLDS, **params),
    "sparse": lambda **params: mm.Hopfield.from_weights(scipy.sparse.csr_array(RING), **params),
}


def make_lattice(side, couplings=1.0):
    """Return a periodic square lattice. `couplings` is a scalar or has one value per edge."""
    sites = np.arange(side**2).reshape(side, side)
    targets = np.concatenate([np.roll(sites, 1, axis).ravel() for axis in (0, 1)])
    values = np.broadcast_to(couplings, targets.shape)
    half = scipy.sparse.csr_array((values, (np.tile(sites.ravel(), 2), targets)))
    return half + half.T


def compute_onsager_energy(temperature):
    coupling = 2 / temperature
    modulus = 2 * np.sinh(coupling) / np.cosh(coupling) ** 2
    elliptic_term = (2 * np.tanh(coupling) ** 2 - 1) * scipy.special.ellipk(modulus**2)
    return -(1 + 2 / np.pi * elliptic_term) / np.tanh(coupling)


def assert_boltzmann_distributed(samples, model, temperature):
    factors = np.exp(-model.energy(ALL_STATES) / temperature)
    counts = np.bincount((samples > 0) @ [16, 8, 4, 2, 1], minlength=32)
    assert scipy.stats.chisquare(counts, factors / factors.sum() * len(samples)).pvalue > 1e-4


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
@pytest.mark.parametrize("units", ["bipolar", "binary"])
@pytest.mark.parametrize("dynamics", DYNAMICS)
@pytest.mark.parametrize("order", ORDERS)
def test_snapshots_follow_boltzmann_distribution(model_name, units, dynamics, order):
    model = MODEL_FACTORIES[model_name](units=units, coding="bipolar", random_state=0)
    options = {"dynamics": dynamics, "order": order, "snapshot_interval": 20}
    result = model.simulate(ALL_STATES[5], temperature=[[2], [3]], n_sweeps=200_000, **options)
    assert_boltzmann_distributed(result.snapshots[0], model, 2)
    assert_boltzmann_distributed(result.snapshots[1], model, 3)


@pytest.mark.parametrize(("weights", "thresholds"), [(RING, np.zeros(5)), (GLASS, THRESHOLDS)])
@pytest.mark.parametrize("units", ["bipolar", "binary"])
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_vectorized_sweeps_follow_boltzmann_distribution(
    simd, weights, thresholds, units, dynamics
):
    n_copies = 20_000
    params = {"units": units, "coding": "bipolar", "random_state": 0}
    copies = scipy.sparse.kron(weights, scipy.sparse.eye_array(n_copies), "csr")
    model = mm.Hopfield.from_weights(copies, thresholds.repeat(n_copies), **params)
    result = model.simulate(
        np.ones(5 * n_copies), temperature=2, n_sweeps=40, dynamics=dynamics, order="colored"
    )
    single_copy = mm.Hopfield.from_weights(weights, thresholds, **params)
    assert_boltzmann_distributed(result.states.reshape(5, n_copies).T, single_copy, 2)


@pytest.mark.parametrize("dynamics", DYNAMICS)
@pytest.mark.parametrize(("order", "side"), [*((order, 64) for order in ORDERS), ("colored", 63)])
def test_lattice_matches_onsager_energy_and_magnetization(dynamics, order, side):
    model = mm.Hopfield.from_weights(make_lattice(side), random_state=0)
    temperatures = np.array([[2.0], [3.0]])
    result = model.simulate(
        np.ones(side**2), temperature=temperatures, n_sweeps=800, dynamics=dynamics, order=order
    )
    expected = compute_onsager_energy(temperatures[:, 0])
    assert_allclose(result.energy[:, 100:].mean(axis=1) / side**2, expected, atol=0.008)
    spontaneous_magnetization = (1 - np.sinh(2 / 2.0) ** -4) ** (1 / 8)
    assert_allclose(result.magnetization[0, 100:].mean(), spontaneous_magnetization, atol=0.008)


@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_colored_relaxation_matches_reference(dynamics):
    weights = make_lattice(8)
    states = np.ones((2000, 64))
    model = mm.Hopfield.from_weights(weights, random_state=0)
    result = model.simulate(states, temperature=[4, 3], dynamics=dynamics, order="colored")
    rng = np.random.default_rng(0)
    expected = reference.simulate(weights.toarray(), states, [4, 3], rng, dynamics=dynamics)
    assert result.states.mean() == pytest.approx(expected.mean(), abs=0.025)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("units", ["bipolar", "binary"])
@pytest.mark.parametrize("coding", ["bipolar", "binary"])
@pytest.mark.parametrize("decimals", [0, 12], ids=["integer", "real"])
def test_observables_match_snapshots(simd, order, units, coding, decimals):
    rng = np.random.default_rng(0)
    side = 71
    weights = make_lattice(side, rng.normal(0, 2, 2 * side**2).round(decimals))
    thresholds = rng.normal(size=side**2).round(decimals)
    model = mm.Hopfield.from_weights(
        weights, thresholds, units=units, coding=coding, external_input=True, random_state=0
    )
    off_value = -1 if coding == "bipolar" else 0
    cue = rng.choice([off_value, 0, 1], side**2)
    references = make_bipolar(rng, 3, side**2)
    options = {"order": order, "track": references > 0, "snapshot_interval": 1}
    result = model.simulate(cue, temperature=[0, 2, 0.5, 0], dynamics="metropolis", **options)
    signs = result.snapshots if coding == "bipolar" else 2 * result.snapshots - 1
    outputs = signs if units == "bipolar" else np.maximum(signs, 0)
    assert_array_equal(result.snapshots[-1], result.states)
    assert_allclose(result.energy, model.energy(result.snapshots, cues=cue), rtol=0, atol=1e-8)
    assert_allclose(result.magnetization, outputs.mean(axis=1))
    assert_allclose(result.overlaps, signs.astype(int) @ references.T / side**2)
    assert_allclose(result.overlap, signs @ np.where(cue > 0, 1, -1) / side**2)


@pytest.mark.parametrize("ties", ["keep", "on", "off"])
@pytest.mark.parametrize("density", [0.02, 0.5], ids=["vectorized", "serial"])
def test_colored_sweep_at_zero_temperature_matches_recall(ties, density):
    rng = np.random.default_rng(0)
    upper = np.triu(make_bipolar(rng, 200, 200) * (rng.random((200, 200)) < density), 1)
    model = mm.Hopfield.from_weights(0.1 * (upper + upper.T), ties=ties)
    cues = rng.integers(-1, 2, (3, 200))
    order = np.concatenate(reference.color_units(upper + upper.T))
    expected = model.recall(cues, order=order, max_sweeps=2).states
    assert_array_equal(model.simulate(cues, temperature=[0, 0], order="colored").states, expected)


def test_colored_chain_is_independent_of_storage_batch_size_and_thread_count():
    weights = make_lattice(12, np.random.default_rng(0).normal(size=288))
    large_weights = make_lattice(200)
    for variants in ([weights, weights.toarray()], [large_weights]):
        distinct_results = set()
        for matrix, n_chains, thread_count in itertools.product(variants, [1, 5], [1, 7]):
            mm.set_num_threads(thread_count)
            model = mm.Hopfield.from_weights(matrix, random_state=0)
            states = np.ones((n_chains, matrix.shape[0]))
            result = model.simulate(states, temperature=2.5, n_sweeps=10, order="colored")
            distinct_results.add((result.states[0].tobytes(), result.energy[0].tobytes()))
        assert len(distinct_results) == 1
        assert len(np.unique(result.states, axis=0)) == 5


def test_large_lattice_scales_to_16_threads():
    model = mm.Hopfield.from_weights(make_lattice(512))

    def simulate():
        return model.simulate(np.ones(512**2), n_sweeps=200, order="colored")

    simulate()  # The first call colors the graph.
    assert estimate_speedup(simulate, n_threads=16) > 12
    temperatures = np.linspace(2, 3, 16)
    model = mm.Hopfield.from_weights(make_lattice(64))
    assert estimate_speedup(lambda: model.run_parallel_tempering(temperatures, 200), 16) > 12


def test_each_chain_follows_its_own_schedule():
    model = MODEL_FACTORIES["hebb"](random_state=0)
    schedules = np.asfortranarray([[0.5, 2.0, 1.0], [3.0, 0.0, 0.7]])
    result = model.simulate(ALL_STATES[:2], temperature=schedules)
    for chain, schedule in enumerate(schedules):
        expected = model.simulate(ALL_STATES[:2], temperature=schedule).energy[chain]
        assert_array_equal(result.energy[chain], expected)


def test_reference_states_give_same_overlaps_as_pattern_indices():
    patterns = mm.patterns.random(4, 50, 0)
    model = mm.Hopfield(random_state=0).fit(patterns)
    expected = model.simulate(patterns[[3, 1]], track=[2])
    for track in (patterns[2], patterns[[2]], patterns[2] > 0, patterns[2].tolist()):
        result = model.simulate(patterns[[3, 1]], track=track)
        assert_array_equal(result.overlaps, expected.overlaps)
        assert_array_equal(result.overlap, expected.overlap)


def test_snapshot_interval_selects_sweeps():
    model = MODEL_FACTORIES["dense"](random_state=0)
    options = {"temperature": 3, "n_sweeps": 10}
    every_sweep = model.simulate(ALL_STATES, snapshot_interval=1, **options).snapshots
    snapshots = model.simulate(ALL_STATES, snapshot_interval=4, **options).snapshots
    assert_array_equal(snapshots, every_sweep[:, [3, 7]])
    assert model.simulate(ALL_STATES, **options).snapshots is None


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
@pytest.mark.parametrize("units", ["bipolar", "binary"])
@pytest.mark.parametrize("dynamics", DYNAMICS)
def test_tempering_follows_boltzmann_distribution(model_name, units, dynamics):
    model = MODEL_FACTORIES[model_name](units=units, coding="bipolar", external_input=True)
    temperatures = [1.8, 3.0, 6.0]
    result = model.run_parallel_tempering(
        temperatures, n_sweeps=25, n_replicas=6000, random_state=0, dynamics=dynamics
    )
    for states, temperature in zip(result.states, temperatures, strict=True):
        assert_boltzmann_distributed(states, model, temperature)
    assert result.best_energy == pytest.approx(model.energy(ALL_STATES).min())


@pytest.mark.parametrize("side", [3, 10], ids=["serial", "vectorized"])
def test_tempering_observables_match_final_states(side):
    rng = np.random.default_rng(0)
    weights = make_lattice(side, rng.normal(size=2 * side**2))
    model = mm.Hopfield.from_weights(weights, rng.normal(size=side**2), random_state=0)
    result = model.run_parallel_tempering([2.0, 1.7, 1.4], n_sweeps=50, n_replicas=3)
    assert_allclose(result.energy[..., -1].ravel(), model.energy(result.states.reshape(9, -1)))
    assert_allclose(result.magnetization[..., -1], result.states.mean(axis=2))
    expected_overlaps = (result.states[:, 0] * result.states[:, 1]).mean(axis=1)
    assert_allclose(result.replica_overlap[:, -1], expected_overlaps)
    assert result.best_energy == model.energy(result.best_state)
    assert result.best_energy == pytest.approx(result.energy.min())
    mm.set_num_threads(1)
    serial_result = model.run_parallel_tempering([2.0, 1.7, 1.4], n_sweeps=50, n_replicas=3)
    assert_array_equal(serial_result.energy, result.energy)


def test_tempering_energy_and_swap_rates_match_reference():
    weights = make_lattice(6)
    temperatures = np.array([1.8, 2.2, 2.8, 3.6])
    model = mm.Hopfield.from_weights(weights, random_state=0)
    result = model.run_parallel_tempering(temperatures, n_sweeps=10_000, swap_interval=2)
    rng = np.random.default_rng(0)
    energy, swap_rate = reference.run_parallel_tempering(weights.toarray(), temperatures, 2000, rng)
    assert_allclose(result.swap_rate, swap_rate, atol=0.05)
    assert_allclose(result.energy.mean(axis=(1, 2)), energy.mean(axis=1), atol=1.5)


def test_tempering_starts_from_initial_states():
    model = mm.Hopfield.from_weights(make_lattice(8))
    initial_states = np.array([[np.ones(64)], [-np.ones(64)]])
    result = model.run_parallel_tempering([0.01, 0.02], 3, 1, 4, initial_states=initial_states)
    assert_array_equal(result.states, initial_states)
    assert result.replica_overlap is None
    assert np.isnan(result.swap_rate).all()


@pytest.mark.parametrize(
    "long_running_call",
    [
        lambda model: model.simulate(np.ones(256**2), n_sweeps=10**6, order="colored"),
        lambda model: model.simulate(np.ones((20, 256**2)), n_sweeps=10**5, order="colored"),
        lambda model: model.run_parallel_tempering([1, 2], n_sweeps=10**6),
    ],
    ids=["one chain", "many chains", "tempering"],
)
def test_sigint_interrupts_sampling(long_running_call):
    model = mm.Hopfield.from_weights(make_lattice(256))
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            long_running_call(model)
    finally:
        timer.cancel()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"dynamics": "gibbs"}, "dynamics must be"),
        ({"order": "synchronous"}, "order must be"),
        ({"snapshot_interval": 0}, "snapshot_interval"),
        ({"temperature": np.ones((3, 1))}, r"one row per chain \(2\)"),
        ({"temperature": np.ones((2, 0))}, r"shape \(2, 0\)"),
        ({"temperature": np.ones((2, 1, 1))}, r"shape \(2, 1, 1\)"),
        ({"temperature": np.ones((2, 3)), "n_sweeps": 4}, "n_sweeps=4"),
        ({"temperature": [[1], [-1]]}, "non-negative"),
        ({"track": np.ones((1, 4))}, "4 features"),
        ({"track": np.full((1, 5), 2)}, "track must contain only"),
        ({"track": [0]}, "stored patterns"),
    ],
)
def test_invalid_simulate_argument_raises_value_error(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        MODEL_FACTORIES["dense"]().simulate(ALL_STATES[:2], **options)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"temperatures": 1.0}, "temperatures must be an array"),
        ({"temperatures": []}, "non-empty vector"),
        ({"temperatures": [0, 1]}, "positive"),
        ({"temperatures": [1, np.nan]}, "NaN"),
        ({"temperatures": [1, 3, 2]}, "increasing or decreasing"),
        ({"n_sweeps": 0}, "n_sweeps"),
        ({"n_replicas": 0}, "n_replicas"),
        ({"swap_interval": 1.5}, "swap_interval"),
        ({"initial_states": np.ones((2, 5))}, r"\(2, 2, 5\)"),
    ],
)
def test_invalid_tempering_argument_raises_value_error(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        MODEL_FACTORIES["dense"]().run_parallel_tempering(**{"temperatures": [1, 2]} | options)
