"""Runs the registered model cases under pytest-benchmark, one test per implementation."""

import functools
import time

import pytest

import memistor as mm
from memistor.benchmark._measure import THREAD_SPIN_SECONDS
from memistor.benchmark._registry import create_case, is_baseline_installed, list_cases
from memistor.benchmark._workload import Workload

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::DeprecationWarning"
)


@functools.cache
def get_case(name):
    return create_case(name, Workload())


def iter_implementations():
    for name in list_cases():
        baselines = filter(is_baseline_installed, get_case(name).baselines)
        for implementation in ["memistor", *baselines]:
            yield name, implementation


@pytest.mark.parametrize(("name", "implementation"), list(iter_implementations()))
def test_case(benchmark, name, implementation):
    assert mm.info()["build"] == "release", "Benchmarks require a release build."
    case = get_case(name)
    job = case.baselines.get(implementation, case.run_memistor)
    time.sleep(THREAD_SPIN_SECONDS)
    benchmark.group = name
    output = benchmark.pedantic(job, rounds=5, warmup_rounds=1)
    assert case.outputs_match(case.run_memistor(), output)
