"""Worker startup, traces of parallelism, and overrides of the tuning thresholds."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import memistor as mm
import memistor._memistor as _native
from helpers import estimate_speedup, override_thresholds, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="counts threads through /proc")

COUNT_NEW_THREADS = """
    import os
    import numpy as np
    import memistor as mm

    mm.set_num_threads(3)
    initial_count = len(os.listdir("/proc/self/task"))
    for size in [3, 1_000_000]:
        assert mm.activations.relu(np.ones(size)).sum() == size
        print(len(os.listdir("/proc/self/task")) - initial_count, end=" ")
"""


@linux_only
def test_workers_start_only_for_large_job():
    assert run_python(COUNT_NEW_THREADS) == "0 2"


@linux_only
def test_job_runs_serially_if_workers_cannot_start():
    # No address space holds a stack of this size.
    assert run_python(COUNT_NEW_THREADS, RUST_MIN_STACK=str(2**60)) == "0 0"


def test_large_elementwise_call_scales_to_16_threads():
    values = np.ones(4_000_000, np.float32)
    assert 15 < estimate_speedup(lambda: mm.activations.relu(values), n_threads=16) <= 16


def test_small_call_is_serial():
    assert estimate_speedup(lambda: mm.activations.relu(np.ones(100)), n_threads=16) == 1


def test_threshold_override_takes_effect_and_is_restored():
    defaults = _native.get_thresholds()
    values = np.ones(4_000_000, np.float32)
    with override_thresholds(MIN_CYCLES_PER_THREAD=2**40):
        assert estimate_speedup(lambda: mm.activations.relu(values), n_threads=16) == 1
    assert _native.get_thresholds() == defaults


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "thresholds",
    [
        {"GEMM_KC": 7, "GEMM_MAX_CACHED_BYTES": 0},
        {"GEMM_MIN_ROWS_TO_PACK": 1, "GEMM_MC": 5},
        {"ZERO_SKIP_MIN_VECTORS": 2**40},
        {"ZERO_SKIP_MIN_VECTORS": 1, "ZERO_SKIP_BLOCK_VECTORS": 9, "ZERO_SKIP_BLOCK_CYCLES": 0},
        {"CYCLES_PER_CHUNK": 1, "MIN_CYCLES_PER_THREAD": 1, "BACKOFF_SPIN_COUNT": 0},
    ],
)
def test_thresholds_do_not_change_results(thresholds):
    X = np.random.default_rng(0).normal(size=(90, 40)).clip(min=0)

    def fit_and_predict():
        model = mm.MLPRegressor(hidden_layer_sizes=(50, 30), max_iter=3, random_state=0)
        return model.fit(X, X[:, 0]).predict(X)

    expected = fit_and_predict()
    with override_thresholds(**thresholds):
        assert_array_equal(fit_and_predict(), expected)


def test_unknown_threshold_raises_value_error():
    with pytest.raises(ValueError, match="NO_SUCH_THRESHOLD"):
        _native.set_threshold("NO_SUCH_THRESHOLD", 1)
