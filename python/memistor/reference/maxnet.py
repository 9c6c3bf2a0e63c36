"""The MaxNet."""

import numpy as np

from ._types import Array


def run(activations: Array, epsilon: float, max_iter: int = 10**9) -> tuple[Array, Array]:
    """Return the final activations and the number of steps for each row of `activations`.

    A row has converged when only the units with its largest activation are still positive.
    """
    final_activations = activations.astype(float)
    n_iter = np.zeros(len(activations), int)
    running_rows = np.arange(len(activations))
    a = final_activations.copy()
    for step in range(max_iter + 1):
        has_active_loser = ((a > 0) & (a < a.max(axis=1, keepdims=True))).any(axis=1)
        is_running = has_active_loser & (step < max_iter)
        if not is_running.all():
            finished_rows = running_rows[~is_running]
            final_activations[finished_rows] = a[~is_running]
            n_iter[finished_rows] = step
            running_rows = running_rows[is_running]
            a = a[is_running]
        if len(running_rows) == 0:
            break
        a = np.maximum(0, a - epsilon * (a.sum(axis=1, keepdims=True) - a))
    return final_activations, n_iter
