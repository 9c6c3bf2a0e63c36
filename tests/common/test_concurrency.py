"""Every model with several threads, in a forked process, and under Ctrl-C."""

import copy
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import memistor as mm
from common.common_helpers import (
    ignore_convergence,
    parametrize_models,
    parametrize_models_with,
    save_and_load,
)
from helpers import ROOT, run_python

pytestmark = ignore_convergence


@parametrize_models()
def test_seeded_result_is_independent_of_thread_count_and_global_generator(case):
    # The models without estimator checks are memories, which can store only a few patterns.
    X = case.make_samples(40 if case.expected_failed_checks is None else 1500)
    queries = case.make_samples(4000, seed=1)
    results = set()
    for thread_count in (1, 2, 7):
        mm.set_num_threads(thread_count)
        np.random.seed(9 + thread_count)  # noqa: NPY002
        global_state = pickle.dumps(np.random.get_state())  # noqa: NPY002
        results.add(case.predict(case.fit_model(X), queries).tobytes())
        assert pickle.dumps(np.random.get_state()) == global_state  # noqa: NPY002
    assert len(results) == 1


@parametrize_models()
def test_concurrent_predictions_match_serial_ones(case):
    model = case.fit_model()
    batches = [case.make_samples(2000, seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(lambda X: case.predict(model, X), batches))
    assert_array_equal(results, [case.predict(model, X) for X in batches])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_every_model_works_in_forked_process():
    output = run_python(f"""
        import multiprocessing, sys, warnings
        sys.path.insert(0, {str(ROOT / "tests")!r})
        warnings.simplefilter("ignore")
        import memistor
        from model_cases import MODEL_CASES

        def fit_and_predict(name):
            case = MODEL_CASES[name]
            model = case.fit_model(case.make_samples(300))
            return case.predict(model, case.make_samples(3000)).tobytes()

        memistor.set_num_threads(3)
        expected = list(map(fit_and_predict, MODEL_CASES))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(fit_and_predict, MODEL_CASES) == expected)
    """)
    assert output == "True"


@parametrize_models_with("partial_fit")
def test_concurrent_partial_fit_calls_equal_serial_ones(case):
    X = case.make_samples()
    y = case.make_targets(len(X))
    model = case.fit_model()
    serial_model = case.fit_model()
    for _ in range(24):
        serial_model.partial_fit(X, y)
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as executor:
            list(executor.map(lambda _: model.partial_fit(X, y), range(24)))
    finally:
        sys.setswitchinterval(switch_interval)
    assert_array_equal(case.predict(model, X), case.predict(serial_model, X))
    assert len(pickle.dumps(model)) == len(pickle.dumps(serial_model))


@parametrize_models_with("callback")
def test_callback_can_save_copy_and_train_a_clone(case, tmp_path):
    X = case.make_samples()
    y = case.make_targets(len(X))
    copies = []

    def copy_model(model):
        copies.append(save_and_load(model, tmp_path))
        copies.append(copy.deepcopy(model))
        with ThreadPoolExecutor(1) as executor:
            executor.submit(clone(model).set_params(callback=None).fit, X, y).result()
        return True

    model = case.create_model().set_params(callback=copy_model).fit(X, y)
    for model_copy in copies:
        assert_array_equal(case.predict(model_copy, X), case.predict(model, X))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_forked_child_inherits_no_lock_or_blas_limit_of_another_thread():
    output = run_python("""
        import os, signal, threading, warnings, threadpoolctl
        import memistor as mm
        from memistor._config import limit_blas_threads
        from memistor._training import get_training_lock

        warnings.simplefilter("ignore")
        threadpoolctl.threadpool_limits(2, "blas")
        model = mm.HebbNet()
        barrier = threading.Barrier(2)

        def hold_lock_and_limit():
            with get_training_lock(model), limit_blas_threads():
                barrier.wait()
                barrier.wait()

        threading.Thread(target=hold_lock_and_limit).start()
        barrier.wait()
        if os.fork() == 0:
            signal.alarm(60)
            pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
            model.fit([[1], [-1]], [0, 1])
            print(all(pool["num_threads"] == 2 for pool in pools), flush=True)
            os._exit(0)
        barrier.wait()
        os.wait()
    """)
    assert output == "True"


@parametrize_models(lambda case: case.run_until_interrupted)
def test_keyboard_interrupt_stops_call_and_leaves_model_unchanged(case):
    model = case.fit_model()
    X = case.make_samples()
    expected = case.predict(model, X)
    timer = threading.Timer(0.4, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            case.run_until_interrupted(model)
    finally:
        timer.cancel()
    assert_array_equal(case.predict(model, X), expected)
