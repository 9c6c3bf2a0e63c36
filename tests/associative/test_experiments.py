"""Retrieval experiments, and the published results that they reproduce."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

import memistor as mm
from helpers import load_textbook_example
from memistor.experiments import retrieval, theory

GRID = {
    "n_units": [50, 130],
    "loads": [0.1, 0.3],
    "flips": [0.0, 0.2],
    "temperatures": [0.0, 0.5],
    "n_trials": 20,
    "n_sweeps": 5,
}


def test_theory_matches_published_overlaps():
    expected = load_textbook_example("hopfield_capacity_ags").expected
    for load, overlap in expected["m_by_load"].items():
        assert theory(float(load)) == pytest.approx(overlap, abs=1e-6)
    loads_around_capacity = expected["alpha_c"] + np.array([-1e-9, 1e-6])
    assert theory(loads_around_capacity) == pytest.approx([expected["m_c"], 0], abs=1e-3)


def test_theory_at_zero_load_matches_curie_weiss_magnetization():
    example = load_textbook_example("curie_weiss")
    for temperature, overlap in zip(example.temperature, example.expected["m"], strict=True):
        assert theory(0, temperature) == pytest.approx(overlap, abs=1e-6)


def test_retrieval_matches_theory_and_fails_above_capacity():
    low_loads = [0.05, 0.1, 0.12]
    table = pd.DataFrame(retrieval(n_units=2000, loads=[*low_loads, 0.2], n_trials=30))
    median_overlaps = table.groupby("load").overlap.median()
    assert median_overlaps[low_loads].tolist() == pytest.approx(theory(low_loads), abs=0.003)
    assert median_overlaps[0.2] < 0.55
    assert table.converged.all()


@pytest.mark.parametrize(("load", "temperature"), [(0.08, 0.2), (0.04, 0.45), (0.01, 0.7)])
def test_retrieval_at_positive_temperature_matches_theory(load, temperature):
    table = retrieval(4000, load, temperatures=temperature, n_trials=15, n_sweeps=20)
    assert np.median(table["overlap"]) == pytest.approx(theory(load, temperature), abs=0.015)
    assert (table["n_sweeps"] == 20).all()
    assert not table["converged"].any()


def test_one_step_error_rate_matches_published_table():
    example = load_textbook_example("hopfield_one_step_error")
    for load, error_rate in zip(example.expected["load"], example.p_error, strict=True):
        patterns = mm.patterns.random(round(2000 * load), 2000, random_state=0)
        result = mm.Hopfield().fit(patterns).recall(patterns, order="synchronous", max_sweeps=1)
        assert (result.states != patterns).mean() == pytest.approx(error_rate, rel=0.2)


@pytest.mark.parametrize(("rule", "load"), [("storkey", 0.25), ("pseudoinverse", 0.4)])
def test_rule_retrieves_above_hebb_capacity(rule, load):
    settings = {"n_units": 200, "loads": load, "flips": 0.05, "n_trials": 5, "n_sweeps": 20}
    table = pd.DataFrame(retrieval(rule=rule, temperatures=[0, 0.05, 2], **settings))
    mean_overlaps = table.groupby("temperature").overlap.mean()
    assert mean_overlaps[[0, 0.05]].min() > 0.99
    assert abs(mean_overlaps[2]) < 0.2
    assert retrieval(rule="hebb", **settings)["overlap"].mean() < 0.7


def test_table_has_one_row_per_trial():
    table = pd.DataFrame(retrieval(**GRID))
    grid_columns = ["n_units", "load", "flip", "temperature"]
    assert list(table) == [*grid_columns, "trial", "overlap", "n_sweeps", "converged"]
    assert len(table) == len(table.drop_duplicates([*grid_columns, "trial"])) == 16 * 20
    assert "".join(dtype.kind for dtype in table.dtypes) == "ifffifib"
    assert table.query("load == 0.3").groupby(grid_columns).overlap.nunique().min() > 3


def test_fully_flipped_cue_retrieves_inverted_pattern():
    assert (retrieval(100, 0.001, flips=1, n_trials=3)["overlap"] == -1).all()


def test_trial_depends_only_on_seed_and_own_settings():
    table = pd.DataFrame(retrieval(**GRID))
    overlapping_table = retrieval([130, 77], 0.3, 0.2, [0.5, -0.0], n_trials=3, n_sweeps=5)
    assert len(table.merge(pd.DataFrame(overlapping_table))) == 6
    assert not np.array_equal(retrieval(**GRID, random_state=1)["overlap"], table.overlap)


@pytest.mark.parametrize("rule", ["hebb", "storkey"])
def test_table_is_independent_of_thread_count_and_executor(rule, capsys):
    mm.set_num_threads(1)
    expected = retrieval(**GRID, rule=rule)
    assert not capsys.readouterr().err
    mm.set_num_threads(7)
    with ThreadPoolExecutor(3) as thread_pool:
        for executor in (None, thread_pool):
            assert_equal(retrieval(**GRID, rule=rule, executor=executor, verbose=True), expected)
            assert "320/320" in capsys.readouterr().err


def test_process_pool_gives_same_table():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process_pool:
        assert_equal(retrieval(**GRID, executor=process_pool), retrieval(**GRID))


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("n_units", [100, 0]),
        ("n_units", 10.5),
        ("loads", []),
        ("loads", [0.1, np.nan]),
        ("loads", 1e300),
        ("flips", [1.5]),
        ("temperatures", [-1]),
        ("n_trials", 0),
        ("rule", "oja"),
        ("executor", 4),
    ],
)
def test_invalid_argument_error_names_parameter(parameter, value):
    with pytest.raises(ValueError, match=parameter):
        retrieval(**{parameter: value})


def test_integer_valued_float_n_units_and_zero_load_are_accepted():
    table = retrieval(np.array([1e2]), np.linspace(0, 0.2, 3), n_trials=2)
    assert_array_equal(table["overlap"], retrieval(100, [0.01, 0.1, 0.2], n_trials=2)["overlap"])
