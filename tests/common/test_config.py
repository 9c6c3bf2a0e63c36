"""The thread count and the SIMD level, set through the environment and from code."""

import os

import pytest
import threadpoolctl

import memistor as mm
import memistor._memistor as _native
from helpers import ROOT, run_python
from memistor._config import limit_blas_threads

EMPTY_ENVIRONMENT = {"MEMISTOR_NUM_THREADS": "", "OMP_NUM_THREADS": "", "MEMISTOR_SIMD": ""}
PRINT_SETTINGS = "import memistor as mm; print(mm.get_num_threads(), mm.info()['simd'])"


def test_info_reports_version_and_configuration():
    assert mm.info().keys() == {"version", "simd", "threads", "build"}
    assert mm.info()["version"] == mm.__version__


def test_memistor_variables_take_precedence():
    output = run_python(
        PRINT_SETTINGS, MEMISTOR_NUM_THREADS="3", OMP_NUM_THREADS="5", MEMISTOR_SIMD="baseline"
    )
    assert output == "3 baseline"


def test_openmp_variable_is_fallback_and_simd_variable_is_upper_limit():
    environment = EMPTY_ENVIRONMENT | {"OMP_NUM_THREADS": "5,2", "MEMISTOR_SIMD": "AVX512"}
    assert run_python(PRINT_SETTINGS, **environment) == f"5 {_native.get_simd_levels()[-1]}"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="requires affinity masks")
def test_default_thread_count_respects_cpu_affinity():
    pin_to_one_cpu = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(pin_to_one_cpu + PRINT_SETTINGS, **EMPTY_ENVIRONMENT).split()[0] == "1"


@pytest.mark.parametrize("name", ["MEMISTOR_NUM_THREADS", "MEMISTOR_SIMD"])
def test_invalid_variable_error_names_the_variable(name):
    code = "try: import memistor\nexcept ValueError as error: print(error)"
    assert run_python(code, **{name: "many"}).startswith(f"{name} must be")


def test_threadpoolctl_reads_and_limits_thread_count():
    mm.set_num_threads(3)
    pools = {pool["user_api"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    assert pools["memistor"] == 3
    with threadpoolctl.threadpool_limits(1):
        assert mm.get_num_threads() == 1
    assert mm.get_num_threads() == 3


@pytest.mark.parametrize("thread_count", [0, -1, 1.5, "2", 10**9])
def test_invalid_thread_count_raises(thread_count):
    with pytest.raises(ValueError, match="number of threads"):
        mm.set_num_threads(thread_count)


def test_matplotlib_is_imported_lazily():
    code = """
        import sys, memistor as mm
        print("matplotlib" in sys.modules, mm.plot.weights.__name__, "matplotlib" in sys.modules)
    """
    assert run_python(code) == "False weights True"


def test_plot_without_matplotlib_error_names_the_extra():
    code = """
        import sys, memistor as mm
        sys.modules["matplotlib"] = None
        try: mm.plot
        except ImportError as error: print(error)
    """
    assert "memistor[plot]" in run_python(code)


@pytest.mark.parametrize(("limit", "expected"), [(-1, 3), (0, 3), (10**5, 4096)])
def test_threadpoolctl_may_pass_any_limit(limit, expected):
    mm.set_num_threads(3)
    with threadpoolctl.ThreadpoolController().select(user_api="memistor").limit(limits=limit):
        assert mm.get_num_threads() == expected
    assert mm.get_num_threads() == 3


def test_overlapping_blas_limits_last_until_the_final_exit():
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    first_limit = limit_blas_threads()
    with blas.limit(limits=2):
        first_limit.__enter__()
        with limit_blas_threads():
            first_limit.__exit__(None, None, None)
            assert all(pool["num_threads"] == 1 for pool in blas.info())
        assert all(pool["num_threads"] == 2 for pool in blas.info())


def test_small_verbose_calls_leave_process_unchanged():
    output = run_python(f"""
        import multiprocessing, sys, threading, warnings
        import psutil, threadpoolctl
        sys.path.insert(0, {str(ROOT / "tests")!r})
        warnings.simplefilter("ignore")
        from model_cases import MODEL_CASES

        def get_process_state():
            return psutil.Process().num_threads(), threadpoolctl.threadpool_info()

        original_state = get_process_state()
        for sys.stderr in (sys.stderr, None):
            for case in MODEL_CASES.values():
                model = case.create_model()
                X = case.make_samples(6)
                if hasattr(model, "verbose"):
                    model.set_params(verbose=True)
                if hasattr(model, "fit"):
                    model.fit(X, case.make_targets(6))
                case.predict(model, X)
        sys.stderr = sys.__stderr__
        multiprocessing.set_start_method("spawn")
        assert get_process_state() == original_state, (get_process_state(), original_state)
        print(threading.active_count())
    """)
    assert output == "1"
