"""Measures one job's time and memory."""

import contextlib
import math
import sys
import threading
import time
import tracemalloc
from collections.abc import Iterator

import psutil
import threadpoolctl

import memistor._memistor as _native
from memistor.benchmark._registry import Job

THREAD_SPIN_SECONDS = 0.15
"""How long the worker threads of BLAS or OpenMP may keep spinning after a call."""

_MIN_SECONDS_PER_TIMING = 1e-3
_MEMORY_SAMPLING_SECONDS = 1e-3


def measure_min_time(job: Job, n_repeats: int) -> float:
    """Return the shortest of `n_repeats` timings. A timing averages calls under a millisecond."""
    min_seconds = math.inf
    for _ in range(n_repeats):
        call_count = 0
        elapsed = 0.0
        start = time.perf_counter()
        while elapsed < _MIN_SECONDS_PER_TIMING:
            job()
            call_count += 1
            elapsed = time.perf_counter() - start
        min_seconds = min(min_seconds, elapsed / call_count)
    return min_seconds


def measure_peak_bytes(job: Job) -> int:
    """Return the peak of the memory that one call allocates.

    Allocations by Python, NumPy and the extension are counted. Those of other native libraries
    appear only as growth of the resident set, which misses memory that their allocator reuses.
    """
    process = psutil.Process()
    initial_rss = peak_rss = process.memory_info().rss
    is_finished = threading.Event()

    def sample_rss() -> None:
        nonlocal peak_rss
        while not is_finished.wait(_MEMORY_SAMPLING_SECONDS):
            peak_rss = max(peak_rss, process.memory_info().rss)

    sampler = threading.Thread(target=sample_rss)
    was_tracing = tracemalloc.is_tracing()
    sampler.start()
    try:
        tracemalloc.start()
        tracemalloc.reset_peak()
        initial_python_bytes = tracemalloc.get_traced_memory()[0]
        _native.start_allocation_tracking()
        job()
        python_bytes = tracemalloc.get_traced_memory()[1] - initial_python_bytes
    finally:
        extension_bytes = _native.stop_allocation_tracking()
        if not was_tracing:
            tracemalloc.stop()
        is_finished.set()
        sampler.join()
    return max(python_bytes + extension_bytes, int(peak_rss - initial_rss))


@contextlib.contextmanager
def limit_threads(thread_count: int) -> Iterator[None]:
    """Limit memistor, BLAS, OpenMP and Numba. JAX has no such setting."""
    with contextlib.ExitStack() as stack:
        if numba := sys.modules.get("numba"):
            stack.callback(numba.set_num_threads, numba.get_num_threads())
            numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))
        stack.enter_context(threadpoolctl.threadpool_limits(thread_count))
        yield
