"""Sparse, memory-mapped, large and non-numeric input to a SOM."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from helpers import run_python
from memistor._competitive.som import dataset

parametrize_algorithms = pytest.mark.parametrize("algorithm", ["batch", "online"])


def test_sparse_matrix_without_stored_values():
    assert not mm.SOM().fit(scipy.sparse.csr_array((20, 300))).weights_.any()


@parametrize_algorithms
@pytest.mark.parametrize("params", [{}, {"standardize": True, "init": "sample"}])
def test_blockwise_input_is_bit_identical_to_dense_input(algorithm, params, monkeypatch, tmp_path):
    monkeypatch.setattr(dataset, "_VALUES_PER_BLOCK", 1)
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (300, 12)) * (rng.random((300, 12)) < 0.4) / 2
    X[200:210, 3] = np.nan
    X[250] = np.nan
    np.save(tmp_path / "float16.npy", X.astype(np.float16))
    memory_map = np.load(tmp_path / "float16.npy", mmap_mode="r")

    def compute_results(X):
        som = mm.SOM(algorithm=algorithm, max_iter=3, random_state=0, **params)
        som.fit(X, sample_weight=np.linspace(1, 2, 300))
        return som.weights_, som.loss_curve_, som.transform(X), som.topographic_error(X)

    for X_blockwise in (scipy.sparse.coo_matrix(X), memory_map):
        for actual, expected in zip(compute_results(X_blockwise), compute_results(X), strict=True):
            assert_array_equal(actual, expected)


@parametrize_algorithms
@pytest.mark.parametrize("storage", ["sparse", "memory_map"])
def test_input_is_never_copied_as_a_whole(algorithm, storage, monkeypatch, tmp_path):
    monkeypatch.setattr(dataset, "_VALUES_PER_BLOCK", 2**15)
    X = scipy.sparse.random_array((10_000, 250), density=0.01, format="csr", random_state=0)
    if storage == "memory_map":
        np.save(tmp_path / "uint8.npy", (255 * X).astype(np.uint8).toarray())
        X = np.load(tmp_path / "uint8.npy", mmap_mode="r")
    som = mm.SOM((3, 3), algorithm=algorithm, standardize=True, max_iter=1)
    tracemalloc.start()
    som.fit(X).topographic_error(X)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    dense_bytes = 10_000 * 250 * 8
    assert peak_bytes < dense_bytes / 4


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux")
def test_queries_allocate_no_distance_matrix():
    growth_kib = run_python("""
        import resource, numpy as np, memistor as mm
        rng = np.random.default_rng(0)
        X = rng.random((200_000, 3))
        som = mm.SOM.from_weights(rng.random((1600, 3)), (40, 40))
        initial_kib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        som.predict(X), som.quantization_error(X), som.topographic_error(X)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_kib)
    """)
    assert int(growth_kib) < 50_000


@pytest.mark.parametrize(
    "column",
    [
        ["x", "y"],
        pd.Categorical(["x", "y"]),
        pd.date_range("2020", periods=2),
        pd.date_range("2020", periods=2, tz="UTC"),
        pd.to_timedelta([1, 2], "s"),
    ],
)
def test_error_names_non_numeric_column(column):
    frame = pd.DataFrame({"a": [1.0, 2], "b": column, "c": pd.Categorical([3, 4])})
    with pytest.raises(ValueError, match=r"columns \['b'\]"):
        mm.SOM().fit(frame)
    assert_allclose(mm.SOM((1,)).fit(frame[["a", "c"]]).weights_, [[1.5, 3.5]])
