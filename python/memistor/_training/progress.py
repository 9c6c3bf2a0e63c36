"""Progress bars for `verbose=True`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sklearn.base import BaseEstimator
from tqdm.std import TqdmDefaultWriteLock, tqdm  # type: ignore[attr-defined]

type ProgressCallback = Callable[[int], object]
"""Receives the number of items completed so far."""

_NO_PROGRESS_BAR = nullcontext()


class _ProgressBar(tqdm):  # type: ignore[type-arg]
    """A bar that leaves the process unchanged.

    By default, tqdm starts a monitor thread, and creates a multiprocessing lock, after which
    `multiprocessing.set_start_method` raises.
    """

    monitor_interval = 0
    _lock = TqdmDefaultWriteLock.th_lock


def open_progress_bar(
    model: BaseEstimator, total: int | None, unit: str
) -> AbstractContextManager[ProgressCallback | None]:
    """Return a context that yields a progress callback if `model.verbose`, and otherwise None."""
    if model.verbose:
        return open_tqdm_bar(type(model).__name__, total, unit, model if unit == "epoch" else None)
    return _NO_PROGRESS_BAR


@contextmanager
def open_tqdm_bar(
    description: str, total: int | None, unit: str, trained_model: BaseEstimator | None = None
) -> Iterator[ProgressCallback]:
    """Show a bar, and beside it the latest losses of `trained_model`."""

    def update_bar(completed_count: int) -> None:
        bar.set_postfix_str(_format_losses(trained_model), refresh=False)
        bar.update(completed_count - bar.n)

    # Without the monitor thread, only miniters=1 keeps the bar current when the rate drops.
    with _ProgressBar(
        total=total, desc=description, unit=unit, miniters=1, disable=sys.stderr is None
    ) as bar:
        yield update_bar
        # Training may stop before `total` epochs; any other job has processed every item.
        if unit != "epoch" and total is not None:
            bar.update(total - bar.n)


def _format_losses(model: BaseEstimator | None) -> str:
    names = {"loss": "loss_curve_", "val_loss": "validation_loss_curve_"}
    curves = {label: getattr(model, name, None) for label, name in names.items()}
    return ", ".join(f"{label}={curve[-1]:.4g}" for label, curve in curves.items() if curve)
