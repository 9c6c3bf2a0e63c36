"""Early stopping: scoring on a validation set, and the weights kept between fits."""

import zlib
from collections.abc import Callable

import numpy as np
import scipy.special

from memistor._feedforward.backend import bind_weights, compute_outputs
from memistor._feedforward.layer_specs import LayerSpec, remove_dropout
from memistor._feedforward.state import EarlyStoppingState, Weights
from memistor._feedforward.training_data import TrainingData
from memistor._typing import Array, FloatArray


class ValidationScorer:
    """Scores weights on a validation set. It does not depend on the solver."""

    def __init__(
        self,
        specs: list[LayerSpec],
        data: TrainingData,
        score_outputs: Callable[[FloatArray, TrainingData], float],
    ) -> None:
        self._specs = remove_dropout(specs)
        self._data = data
        self._score_outputs = score_outputs

    def compute_outputs(self, weights: Weights) -> FloatArray:
        layers = bind_weights(self._specs, weights.coefs, weights.intercepts, self._data.X.dtype)
        return compute_outputs(layers, self._data.X)

    def compute_score(self, outputs: FloatArray) -> float:
        return self._score_outputs(outputs, self._data)

    def compute_loss(self, outputs: FloatArray) -> float:
        """Return the loss without the penalty, in the convention of `loss_`."""
        data = self._data
        losses = _compute_sample_losses(data.loss, data.targets, outputs)
        return data.to_reported_loss(float(np.average(losses, weights=data.sample_weight)))


def _compute_sample_losses(loss: str, targets: Array, outputs: FloatArray) -> FloatArray:
    y = outputs.astype(np.float64)
    min_probability = np.finfo(outputs.dtype).eps
    if targets.ndim == 1:
        return -np.log(np.maximum(y[np.arange(len(y)), targets], min_probability))
    match loss:
        case "squared_error":
            terms = (y - targets) ** 2 / 2
        case "absolute_error":
            terms = np.abs(y - targets)
        case "poisson":
            terms = scipy.special.kl_div(targets, y)
        case _:
            terms = -targets * np.log(np.maximum(y, min_probability))
            if loss == "binary_cross_entropy":
                terms -= (1 - targets) * np.log(np.maximum(1 - y, min_probability))
    return terms.sum(axis=1)


def get_best_weights(state: EarlyStoppingState | None, public_weights: Weights) -> Weights:
    """Return the weights with the best validation score so far."""
    if state is None or state.best_weights is None:
        return public_weights
    return state.best_weights


def get_resume_weights(state: EarlyStoppingState | None, public_weights: Weights) -> Weights:
    """Return the last epoch's weights, or `public_weights` if the user has edited those."""
    if state is None or state.last_weights is None:
        return public_weights
    is_edited = compute_checksums(public_weights) != state.best_weights_checksums
    return public_weights if is_edited else state.last_weights


def compute_checksums(weights: Weights) -> list[int]:
    arrays = [*weights.coefs, *weights.intercepts]
    return [zlib.crc32(np.ascontiguousarray(array, "<f8").data) for array in arrays]
