"""The parts of training that all families share: the epoch loop, progress and divergence."""

from memistor._training.divergence import (
    DivergenceDetector,
    DivergenceError,
    compute_target_magnitude,
    make_divergence_error,
)
from memistor._training.locks import get_training_lock
from memistor._training.loop import (
    emit_convergence_warning,
    run_callback,
    run_epochs,
    warn_not_converged,
)
from memistor._training.progress import ProgressCallback, open_progress_bar

__all__ = [
    "DivergenceDetector",
    "DivergenceError",
    "ProgressCallback",
    "compute_target_magnitude",
    "emit_convergence_warning",
    "get_training_lock",
    "make_divergence_error",
    "open_progress_bar",
    "run_callback",
    "run_epochs",
    "warn_not_converged",
]
