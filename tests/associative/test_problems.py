"""QUBO, Ising and max-cut problems have the energy and the labels that the user gave them."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import memistor as mm

BITS = np.array(list(itertools.product([0, 1], repeat=5)))
SPINS = 2 * BITS - 1
MATRIX = np.random.default_rng(0).integers(-9, 10, (5, 5))
FORMATS = {
    "array": np.array,
    "list": np.ndarray.tolist,
    "float32": lambda matrix: np.asfortranarray(matrix, np.float32),
    "coo": scipy.sparse.coo_array,
    "csc_matrix": scipy.sparse.csc_matrix,
    "frame": pd.DataFrame,
    "dict": lambda matrix: dict(reversed(list(np.ndenumerate(matrix)))),
}
matrix_formats = pytest.mark.parametrize("convert", FORMATS.values(), ids=FORMATS)


def compute_quadratic_form(matrix, states):
    return ((states @ matrix) * states).sum(axis=1)


@matrix_formats
def test_qubo_energy(convert):
    network = mm.Hopfield.from_qubo(convert(MATRIX))
    assert_array_equal(network.energy(BITS), compute_quadratic_form(MATRIX, BITS))
    assert network.unit_labels_ == list(range(5))


@matrix_formats
@pytest.mark.parametrize("h", [[1, 0, 0, -2, 0], {3: -2, 0: 1}, pd.Series({3: -2, 0: 1})])
def test_ising_energy_includes_diagonal(convert, h):
    expected = SPINS @ [1, 0, 0, -2, 0] + compute_quadratic_form(MATRIX, SPINS)
    assert_array_equal(mm.Hopfield.from_ising(h, convert(MATRIX)).energy(SPINS), expected)


@matrix_formats
def test_max_cut_energy_is_minus_cut_weight(convert):
    upper = np.triu(MATRIX)
    expected = [-(upper * np.not_equal.outer(state, state)).sum() for state in SPINS]
    assert_array_equal(mm.Hopfield.from_max_cut(convert(upper)).energy(SPINS), expected)
    if convert is not FORMATS["dict"]:
        symmetric = convert(upper + upper.T)
        assert_array_equal(mm.Hopfield.from_max_cut(symmetric).energy(SPINS), expected)


@pytest.mark.parametrize("graph_type", [nx.Graph, nx.MultiGraph])
def test_graph_keeps_node_order(graph_type):
    graph = graph_type([("z", (0, 1)), ((0, 1), 3, {"weight": 2.5}), (3, 3), (3, "a"), ("a", 3)])
    graph.add_node("isolated")
    network = mm.Hopfield.from_max_cut(graph)
    assert network.unit_labels_ == list(graph)
    sides = [itertools.compress(graph, bits) for bits in BITS]
    expected = [-nx.cut_size(graph, set(side), weight="weight") for side in sides]
    assert_array_equal(network.energy(SPINS), expected)


def test_every_method_reports_constant_term():
    network = mm.Hopfield.from_ising(None, MATRIX)
    recall = network.recall(SPINS, random_state=0)
    assert_array_equal(recall.energy, compute_quadratic_form(MATRIX, recall.states))
    simulation = network.simulate(SPINS, n_sweeps=3, random_state=0)
    assert_array_equal(simulation.energy[:, -1], compute_quadratic_form(MATRIX, simulation.states))
    tempering = network.run_parallel_tempering([1, 2], n_sweeps=3, n_replicas=1, random_state=0)
    expected = compute_quadratic_form(MATRIX, tempering.states[:, 0])
    assert_array_equal(tempering.energy[:, 0, -1], expected)


def test_labels_and_constant_are_saved_and_refit_discards_them(tmp_path):
    network = mm.Hopfield.from_ising({"b": 1, 7: 2}, {("b", (1, "x")): -3, (7, 7): 0.5})
    network.save(tmp_path / "network.safetensors")
    loaded = mm.load(tmp_path / "network.safetensors")
    assert loaded.unit_labels_ == ["b", 7, (1, "x")]
    assert loaded.energy([1, 1, 1]) == 0.5
    assert loaded.set_params(threshold=0).fit([1, -1]).unit_labels_ == [0, 1]
    assert loaded.energy([1, -1]) == -1


def test_narrow_input_types_do_not_overflow():
    assert mm.Hopfield.from_qubo(np.full((2, 2), 200, np.uint8)).energy([1, 1]) == 800


@pytest.mark.parametrize(
    ("constructor", "arguments", "message"),
    [
        (
            "from_qubo",
            [np.ones((2, 3))],
            r"Q must be a non-empty square matrix; got shape \(2, 3\)",
        ),
        ("from_qubo", [[[np.nan]]], "Q contains NaN"),
        ("from_qubo", [scipy.sparse.csr_array([[np.inf]])], "Q contains infinity"),
        ("from_qubo", [{}], "Q is empty"),
        ("from_qubo", [{"ab": 1}], "keys of Q must be pairs"),
        ("from_qubo", [{(0, 1): np.nan}], "Q contains NaN"),
        ("from_ising", [[1, 2, 3], np.eye(2)], r"h must be a scalar or have shape \(2,\)"),
        ("from_ising", [{"a": 1}, np.eye(2)], "keys of h must be columns of J; got 'a'"),
        ("from_ising", [[np.nan], {}], "h contains NaN"),
        ("from_max_cut", [[[0, 1], [2, 0]]], r"symmetric or triangular matrix; got graph\[0, 1\]"),
        ("from_max_cut", [nx.Graph()], "graph is empty"),
    ],
)
def test_invalid_problem_names_cause(constructor, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(mm.Hopfield, constructor)(*arguments)


def test_frame_rows_are_matched_to_columns_by_label():
    frame = pd.DataFrame(MATRIX, index=list("abcde"), columns=list("abcde"))
    network = mm.Hopfield.from_qubo(frame.loc[list("caebd")])
    assert_array_equal(network.energy(BITS), mm.Hopfield.from_qubo(MATRIX).energy(BITS))
