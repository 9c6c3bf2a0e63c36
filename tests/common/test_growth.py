"""The work of a sequence of `partial_fit` calls is proportional to its length."""

import tracemalloc

from common.common_helpers import ignore_convergence, parametrize_models_with

pytestmark = ignore_convergence


def count_allocated_bytes(case, call_count):
    """Add up the peak allocation of each call, which includes any copy of the stored state."""
    X = case.make_samples().astype(bool)
    y = case.make_targets(len(X))
    model = case.fit_model(X)
    # A buffer of bounded size fills up before the measurement.
    for _ in range(40):
        model.partial_fit(X, y)
    total = 0
    tracemalloc.start()
    try:
        for _ in range(call_count):
            tracemalloc.clear_traces()
            model.partial_fit(X, y)
            total += tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return total


@parametrize_models_with("partial_fit")
def test_ten_times_as_many_calls_allocate_ten_times_as_much(case):
    assert count_allocated_bytes(case, 300) < 15 * count_allocated_bytes(case, 30)
