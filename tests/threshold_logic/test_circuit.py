import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import memistor as mm
from helpers import generators, load_textbook_example
from memistor.reference import mcculloch_pitts as reference


@pytest.mark.parametrize("gate", ["and", "or", "and_not"])
def test_textbook_logic_gate(gate):
    example = load_textbook_example(f"mcculloch_pitts_{gate}")
    circuit = mm.Circuit(["a", "b"]).add("y", dict(zip("ab", example.weights, strict=True)), 2)
    # The textbook lists the input combinations from 11 down to 00.
    assert_array_equal(circuit.truth_table("y"), example.expected["y"][::-1])


def test_xor_output_is_delayed_by_two_steps():
    example = load_textbook_example("mcculloch_pitts_xor")
    circuit = mm.Circuit(["a", "b"]).add("y", {"z1": 2, "z2": 2}, threshold=2)
    for name, (a_weight, b_weight) in zip(["z1", "z2"], example.hidden_weights, strict=True):
        circuit.add(name, {"a": a_weight, "b": b_weight}, threshold=2)
    X = np.array(example.x)
    run = circuit.run({"a": X[:, :1], "b": X[:, 1:]}, n_steps=3)
    assert_array_equal(np.c_[run["z1"][:, 1], run["z2"][:, 1]], example.expected["hidden"])
    assert_array_equal(run["y"], np.c_[np.zeros((4, 2)), example.expected["y"]])


@pytest.mark.parametrize("stimulus", ["brief_cold", "long_cold", "heat"])
def test_textbook_heat_perception_circuit(stimulus):
    example = load_textbook_example("mcculloch_pitts_hot_cold")
    expected = example.expected[stimulus]
    circuit = mm.Circuit(["heat_in", "cold_in"])
    for name in expected:
        sources = {
            source: weight for source, target, weight in example.connections if target == name
        }
        circuit.add(name, sources, threshold=2)
    run = circuit.run(getattr(example, stimulus))
    assert {name: run[name].tolist() for name in circuit.units_} == expected


def test_latch_stays_set_until_cleared():
    latch = mm.Circuit(["set", "clear"]).add("on", {"set": 1, "on": 1, "clear": -math.inf}, 1)
    run = latch.run({"set": [1, 0, 0, 1, 0, 0], "clear": [0, 0, 0, 1, 0, 0]})
    assert_array_equal(run["on"], [0, 1, 1, 1, 0, 0])


def test_truth_table_raises_only_if_requested_unit_oscillates():
    circuit = mm.Circuit(["a"]).add("oscillator", {"a": 1, "oscillator": -1}, 1)
    circuit.add("latch", {"oscillator": 1, "latch": 1}, 1)
    assert_array_equal(circuit.truth_table("latch"), [0, 1])
    with pytest.raises(ValueError, match=r"oscillates with the constant inputs \{'a': 1\}"):
        circuit.truth_table("oscillator")


def test_truth_table_propagates_through_long_delay_line():
    circuit = mm.Circuit(["0"])
    for index in range(100):
        circuit.add(str(index + 1), {str(index): 1}, 1)
    assert_array_equal(circuit.truth_table("100"), [0, 1])


@pytest.mark.parametrize(
    ("sources", "threshold", "expected"),
    [
        pytest.param({"a": 0.1, "b": 0.7}, 0.8, [0, 0, 0, 1], id="decimal sum"),
        pytest.param({"a": 1e15, "b": 0.5}, 1, [0, 0, 1, 1], id="large weight"),
        pytest.param({"a": 1, "b": -math.inf}, 1e-16, [0, 0, 1, 0], id="small threshold"),
    ],
)
def test_threshold_tolerance_covers_only_rounding_error(sources, threshold, expected):
    circuit = mm.Circuit(["a", "b"]).add("y", sources, threshold)
    assert_array_equal(circuit.truth_table("y"), expected)


@given(
    rng=generators,
    n_inputs=st.integers(1, 5),
    n_units=st.integers(1, 6),
    n_runs=st.integers(1, 20),
)
def test_run_and_truth_table_match_reference(simd, rng, n_inputs, n_units, n_runs):
    names = [f"node_{index}" for index in range(n_inputs + n_units)]
    weights = rng.integers(-2, 3, (len(names), n_units))
    thresholds = rng.integers(-1, 3, n_units)
    circuit = mm.Circuit(names[:n_inputs])
    for name, column, threshold in zip(names[n_inputs:], weights.T, thresholds, strict=True):
        circuit.add(name, dict(zip(names, column, strict=True)), threshold)
    signals = rng.integers(0, 2, (9, n_runs, n_inputs))
    run = circuit.run(dict(zip(circuit.inputs, signals.T, strict=True)))
    assert_array_equal(list(run.values()), reference.run(weights, thresholds, signals).T)

    # Six units have 64 states, so steps 65 to 129 cover a whole cycle and no transient.
    constant_signals = np.tile(list(itertools.product([0, 1], repeat=n_inputs)), (130, 1, 1))
    steady_outputs = reference.run(weights, thresholds, constant_signals)[65:, :, -1]
    if (steady_outputs == steady_outputs[0]).all():
        assert_array_equal(circuit.truth_table(names[-1]), steady_outputs[0])
    else:
        with pytest.raises(ValueError, match="oscillates"):
            circuit.truth_table(names[-1])


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda circuit: circuit.add("a", {}, 1), "name must differ.*got 'a'"),
        (lambda circuit: circuit.add("z", {"a": math.nan}, 1), r"sources\['a'\]"),
        (lambda circuit: circuit.add("z", {"typo": 1}, 1).truth_table("z"), "undefined.*typo"),
        (lambda circuit: circuit.truth_table("z"), "name must be.*got 'z'"),
        (lambda circuit: circuit.run({"a": [1]}), "keys"),
        (lambda circuit: circuit.run({"a": [1], "b": [1, 0]}), "same shape"),
        (lambda circuit: circuit.run({"a": [1], "b": [-1]}), "'b'.* must contain only 0/1"),
        (lambda circuit: circuit.run({"a": [1, 0], "b": [1, 0]}, n_steps=1), "n_steps"),
    ],
)
def test_invalid_argument_raises_value_error(invalid_call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        invalid_call(mm.Circuit(["a", "b"]).add("y", {"a": 1}, 1))


def test_run_recompiles_after_topology_change():
    circuit = mm.Circuit(["a", "b"]).add("y", {"a": 1}, 1)
    signals = {"a": [1, 0], "b": [0, 0]}
    assert circuit.run(signals)["y"][1] == 1
    sources, _ = circuit.units_["y"]
    sources["a"] = 0.5
    assert circuit.run(signals)["y"][1] == 0
    circuit.add("z", {"a": 1}, 1).set_params(inputs=["b", "a"])
    assert circuit.run(signals)["z"][1] == 1
