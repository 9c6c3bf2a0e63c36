"""`mm.benchmark` and its plots. No test asserts a time."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris

import memistor as mm
from memistor.benchmark import _registry
from memistor.benchmark._measure import measure_peak_bytes
from memistor.benchmark._workload import Workload

QUICK = {"baselines": "reference", "n_repeats": 1}
CASE_NAMES = mm.benchmark.list_cases()
TINY_VARIANT_NAMES = [name for name in mm.benchmark.list_cases(variants=True) if "tiny" in name]
DATA_SETS = {
    "synthetic": lambda: (None, None),
    "iris": lambda: load_iris(return_X_y=True, as_frame=True),
    "unscaled_binary": lambda: load_breast_cancer(return_X_y=True),
    "rare_features": lambda: (load_digits().data[:200], load_digits().target[:200]),
    "regression": lambda: (load_diabetes().data, load_diabetes().target + 0.5),
    "sparse_unlabeled": lambda: (scipy.sparse.random_array((90, 30), density=0.3, rng=0), None),
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def table():
    return mm.benchmark.run_benchmarks(
        ["hamming", "bam"], scales=[0.01, 0.02], thread_counts=[1, 2], **QUICK
    )


@pytest.mark.parametrize("data_set", DATA_SETS)
@pytest.mark.parametrize("name", CASE_NAMES)
def test_case_matches_reference(name, data_set):
    X, y = DATA_SETS[data_set]()
    workload = Workload(scale=0.05) if X is None else Workload.from_data(X, y)
    case = _registry.create_case(name, workload)
    assert set(case.baselines) <= set(_registry.BASELINE_MODULES)
    output = case.run_memistor()
    assert case.outputs_match(output, case.baselines["reference"]())
    assert case.describe_output(output)


@pytest.mark.parametrize("name", TINY_VARIANT_NAMES)
def test_tiny_variant_matches_baselines_without_optional_libraries(name):
    case = _registry.create_case(name, Workload())
    output = case.run_memistor()
    assert output is not None
    for baseline in case.baselines.keys() & {"reference", "scikit-learn", "scipy", "onnxruntime"}:
        assert case.outputs_match(output, case.baselines[baseline]())


def test_som_case_matches_reference_on_column_with_large_offset():
    X = np.random.default_rng(0).normal(size=(300, 4)) * [1e6, 1, 1, 1] + [1.7e9, 0, 0, 0]
    case = _registry.create_case("som_clustering", Workload.from_data(X, None))
    assert case.outputs_match(case.run_memistor(), case.baselines["reference"]())


@pytest.mark.parametrize(
    ("y", "expected_class_count"),
    [(np.arange(400), 4), (np.arange(400) % 3 / 2, 4), (np.arange(400.0) % 40, 40)],
)
def test_only_regression_targets_are_binned(y, expected_class_count):
    assert Workload.from_data(np.eye(400), y).class_indices.max() + 1 == expected_class_count


def test_repeated_settings_run_once():
    table = mm.benchmark.run_benchmarks(
        "hebb", scales=[0.01] * 2, thread_counts=[1, 1], baselines=["all", "reference"], n_repeats=1
    )
    assert table["implementation"].tolist() == ["memistor", "reference"]


def test_table_has_one_row_per_combination(table):
    frame = pd.DataFrame(table)
    assert list(frame) == [
        *("case", "scale", "thread_count", "implementation"),
        *("seconds", "peak_bytes", "speedup", "outputs_match"),
    ]
    assert len(frame) == len(frame.iloc[:, :4].drop_duplicates()) == 16
    assert frame["outputs_match"].all()
    assert (frame["peak_bytes"] > 0).all()
    by_implementation = frame.pivot(
        index=["case", "scale", "thread_count"], columns="implementation"
    )
    seconds = by_implementation["seconds"]
    expected = seconds["reference"] / seconds["memistor"]
    np.testing.assert_allclose(by_implementation["speedup", "reference"], expected)


def test_thread_count_is_restored():
    mm.set_num_threads(3)
    mm.benchmark.run_benchmarks("hamming", scales=0.01, thread_counts=1, **QUICK)
    assert mm.get_num_threads() == 3


def test_settings_may_be_numpy_arrays():
    table = mm.benchmark.run_benchmarks(
        np.array(["hamming"]), scales=np.array([0.01]), thread_counts=np.arange(1, 3), **QUICK
    )
    assert table["thread_count"].tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("plot_name", ["speedup", "scaling"])
def test_plot_error_names_missing_column(table, plot_name):
    with pytest.raises(ValueError, match=r"lacks the columns \['seconds'\]"):
        getattr(mm.plot, plot_name)(pd.DataFrame(table).drop(columns="seconds"))


def test_different_output_is_reported(monkeypatch):
    case = _registry.BenchmarkCase(lambda: 1, {"reference": lambda: 2})
    monkeypatch.setitem(_registry._MODEL_CASES, "mismatch", lambda _: case)
    table = mm.benchmark.run_benchmarks("mismatch", **QUICK)
    assert table["outputs_match"].tolist() == [True, False]


def test_peak_bytes_includes_extension_allocations():
    model = mm.HammingNet(packed=True).fit(np.zeros((1000, 1), np.uint8))
    queries = np.zeros((100, 1), np.uint8)
    output_bytes = 2 * 100 * 1000 * 8
    model.kneighbors(queries, 1000)
    assert output_bytes <= measure_peak_bytes(lambda: model.kneighbors(queries, 1000))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"cases": ["sum"]}, "Unknown case 'sum'"),
        ({"cases": []}, "cases is empty"),
        ({"cases": mm.SOM}, "Unknown case"),
        ({"baselines": None}, "baselines"),
        ({"X": np.eye(9), "y": ["a", "b", None] * 3}, "y (has|contains)"),
        ({"scales": [0]}, "scales"),
        ({"thread_counts": [0]}, "thread_counts"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"baselines": "keras"}, "baselines"),
        ({"y": [0, 1]}, "without X"),
        ({"X": np.eye(3)}, "3 samples"),
        ({"X": np.full((9, 2), np.nan)}, "NaN"),
        ({"X": np.eye(9), "y": [0, 1]}, "y has shape"),
        ({"cases": "som:*", "X": np.eye(9)}, "variant"),
    ],
)
def test_invalid_argument_raises_value_error(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        mm.benchmark.run_benchmarks(**arguments)


def test_saved_results_load_and_compare(table, tmp_path):
    mm.benchmark.save_results({key: column[1:] for key, column in table.items()}, tmp_path / "a")
    comparison = mm.benchmark.compare_results(table, mm.benchmark.load_results(tmp_path / "a"))
    np.testing.assert_array_equal(comparison["time_ratio"], [np.nan] + [1] * 15)


def test_compare_results_accepts_data_frames(table):
    frame = pd.DataFrame(table)
    comparison = mm.benchmark.compare_results(frame, frame[::-1].assign(seconds=2 * frame.seconds))
    np.testing.assert_array_equal(comparison["time_ratio"], [0.5] * 16)


def test_legend_of_every_case_fits_in_figure(table):
    frames = [pd.DataFrame(table)[:8].assign(case=name) for name in CASE_NAMES]
    ax = mm.plot.scaling(pd.concat(frames))
    ax.figure.draw_without_rendering()
    assert ax.figure.bbox.count_contains(ax.get_legend().get_window_extent().corners()) == 4
    plt.close("all")


def test_plots_show_every_measurement(table):
    assert len(mm.plot.speedup(pd.DataFrame(table)).patches) == 8
    lines = mm.plot.scaling(table).lines
    assert sorted(np.concatenate([line.get_ydata() for line in lines])) == sorted(table["seconds"])
    plt.close("all")
