"""Detection of divergent training, as distinct from training with a high initial loss."""

import math
from collections.abc import Callable, Iterable

import numpy as np

import memistor._memistor as _native
from memistor._typing import Array

# Both ratios are relative to the baseline loss of DivergenceDetector.
_MAX_LOSS_RATIO = 1e6
_MAX_FINAL_LOSS_RATIO = 1e3


class DivergenceError(ValueError):
    """Training diverged. The message names the epoch and the parameters to change."""


DivergenceError.__module__ = "memistor"


def make_divergence_error(epoch: int, hint: str) -> DivergenceError:
    return DivergenceError(f"Training diverged in epoch {epoch}. {hint}")


def compute_target_magnitude(targets: Array) -> float:
    """Return the largest absolute target value, or 1 for class indices."""
    return _native.compute_max_abs(targets) if targets.dtype.kind == "f" else 1.0


class DivergenceDetector:
    """Raises `DivergenceError` if the weights overflow or the loss far exceeds its baseline.

    Overflow alone would miss a run that reaches `max_iter` with huge but finite weights. The
    baseline is the larger of the initial loss and 1 + `max_target_magnitude`². Both refer to the
    model's whole history, because divergence can build up over many `partial_fit` calls.
    """

    def __init__(
        self, max_target_magnitude: float, compute_initial_loss: Callable[[], float], hint: str
    ) -> None:
        self._baseline_loss = 1 + max_target_magnitude * max_target_magnitude
        self._compute_initial_loss: Callable[[], float] | None = compute_initial_loss
        self._hint = hint

    def check_epoch(self, epoch: int, loss: float, weights: Iterable[Array] = ()) -> None:
        """Check the loss of an epoch, and the weights that it produced."""
        are_weights_finite = all(math.isfinite(_native.compute_max_abs(array)) for array in weights)
        is_finite = are_weights_finite and math.isfinite(loss)
        if not is_finite or self._exceeds_baseline(loss, _MAX_LOSS_RATIO):
            raise make_divergence_error(epoch, self._hint)

    def check_final_state(
        self,
        epoch: int,
        has_weight_spike: bool,
        last_loss: float,
        compute_current_loss: Callable[[], float],
    ) -> None:
        """Check that training does not end on a loss spike, from which it could have recovered.

        An overshoot in the last step alone is not yet a trend, so it has a far higher limit.
        """
        is_last_loss_high = self._exceeds_baseline(last_loss, _MAX_FINAL_LOSS_RATIO)
        if not (is_last_loss_high or has_weight_spike):
            return
        max_ratio = _MAX_FINAL_LOSS_RATIO if is_last_loss_high else _MAX_LOSS_RATIO**2
        if self._exceeds_baseline(compute_current_loss(), max_ratio):
            raise make_divergence_error(epoch, self._hint)

    def _exceeds_baseline(self, loss: float, max_ratio: float) -> bool:
        # The initial loss costs a pass over the data, so it is computed only when it matters.
        if self._compute_initial_loss and loss > max_ratio * self._baseline_loss:
            self._baseline_loss = float(np.fmax(self._baseline_loss, self._compute_initial_loss()))
            self._compute_initial_loss = None
        return math.isnan(loss) or loss > max_ratio * self._baseline_loss
