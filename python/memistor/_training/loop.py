"""The loop over epochs, and the warning for training that reaches `max_iter`."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from memistor._training.progress import open_progress_bar

_PACKAGE_PREFIX = f"{Path(__file__).parent.parent}{os.sep}"


def run_epochs(model: BaseEstimator, max_epochs: int, run_epoch: Callable[[], bool | None]) -> bool:
    """Call `run_epoch` and `model.callback` until either returns True, at most `max_epochs` times.

    Keeps `model.n_iter_` current for the callback. Returns whether either one stopped training.
    """
    model.n_iter_ = 0
    with open_progress_bar(model, max_epochs, "epoch") as report_progress:
        while model.n_iter_ < max_epochs:
            has_converged = run_epoch()
            model.n_iter_ += 1
            if report_progress:
                report_progress(model.n_iter_)
            if run_callback(model) or has_converged:
                return True
    return False


def run_callback(model: BaseEstimator) -> bool:
    """Call `model.callback`, if there is one, and return whether it requests a stop.

    Only the bool True does, so that a callback that returns a score trains on.
    """
    if model.callback is None:
        return False
    result = model.callback(model)
    return result is True or result is np.True_


def warn_not_converged(model: BaseEstimator, hint: str) -> None:
    """Warn that training has reached `model.max_iter`."""
    message = f"{type(model).__name__} has not converged after max_iter={model.max_iter} epochs."
    emit_convergence_warning(f"{message} {hint}")


def emit_convergence_warning(message: str) -> None:
    """Emit a `ConvergenceWarning` that is attributed to the first caller outside the package."""
    warnings.warn(message, ConvergenceWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))
