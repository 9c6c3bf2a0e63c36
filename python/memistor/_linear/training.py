"""The interface of a learning rule, and the execution of its epochs in the extension module."""

import functools
import math
from dataclasses import replace
from typing import ClassVar

import memistor._memistor as _native
from memistor._ffi import LinearTrainingConfig
from memistor._linear.state import TrainingState
from memistor._linear.training_data import TrainingData
from memistor._random import create_rng
from memistor._training import DivergenceDetector, compute_target_magnitude, make_divergence_error
from memistor._typing import FloatArray

_INITIAL_WEIGHT_SCALE = 0.1


def draw_small_weights(state: TrainingState) -> FloatArray:
    limit = _INITIAL_WEIGHT_SCALE / math.sqrt(state.weights.shape[1] - 1)
    return create_rng(state.seed).uniform(-limit, limit, state.weights.shape)


class LearningRule:
    """A learning rule with its parameters. It is the only part in which the models differ."""

    divergence_hint: ClassVar[str] = "Scale X and sample_weight down."

    def uses_scaler(self) -> bool:
        """Return whether `initialize_state` creates an `OnlineScaler`."""
        return False

    def initialize_state(self, state: TrainingState, data: TrainingData) -> None:
        """Prepare a new state, whose weights are zero, for this rule."""

    def prepare_training(self, state: TrainingState, data: TrainingData) -> LinearTrainingConfig:
        """Update `state` for new data, and return the configuration of the epochs."""
        raise NotImplementedError

    def create_trainer(self, state: TrainingState, data: TrainingData) -> Trainer:
        return Trainer(self, state, data)

    def get_convergence_hint(self) -> str | None:
        """Return the advice for reaching `max_iter`, or None if the rule has no stop criterion."""
        return None


class Trainer:
    """Runs the epochs of one call to `fit` or `partial_fit`, and updates `state`."""

    def __init__(self, rule: LearningRule, state: TrainingState, data: TrainingData) -> None:
        self.state = state
        self.data = data
        self.config = rule.prepare_training(state, data)
        self.divergence_hint = rule.divergence_hint
        self.loss_divisor = 1.0
        if self.config.rule == "delta":
            # The delta rule reports a mean squared error, and the other rules an error count.
            weights = self.config.sample_weight
            total_weight = len(data.targets) if weights is None else float(weights.sum())
            self.loss_divisor = data.n_units * total_weight
        self.divergence_detector = None
        if state.initial_weights is not None:
            target_magnitude = compute_target_magnitude(data.targets)
            state.max_target_magnitude = max(state.max_target_magnitude, target_magnitude)
            self.divergence_detector = DivergenceDetector(
                state.max_target_magnitude,
                # A bound method would make a reference cycle that keeps the data in memory.
                functools.partial(
                    compute_loss, state.initial_weights, self.config, self.loss_divisor
                ),
                rule.divergence_hint,
            )

    def run_epochs(
        self, first_epoch: int, max_epochs: int, shuffle: bool
    ) -> tuple[list[float], bool]:
        """Return the loss of each epoch, and whether the rule's stop criterion was met."""
        state = self.state
        result = _native.train_linear_model(
            state.weights,
            self.config,
            averaging_offsets=state.averaging_offsets,
            step_count=state.step_count,
            shuffle_seed=state.seed if shuffle else None,
            first_epoch=first_epoch,
            epoch_count=max_epochs,
        )
        state.weights = result["weights"]
        state.averaging_offsets = result["averaging_offsets"]
        loss_sums = result["losses"]
        state.step_count += len(loss_sums) * len(self.config.targets)
        losses = [loss_sum / self.loss_divisor for loss_sum in loss_sums]
        if self.divergence_detector:
            for epoch, loss in enumerate(losses, first_epoch + 1):
                self.divergence_detector.check_epoch(epoch, loss)
        if not math.isfinite(loss_sums[-1] + _native.compute_max_abs(state.weights)):
            raise make_divergence_error(first_epoch + len(losses), self.divergence_hint)
        return losses, result["has_converged"]


def compute_loss(weights: FloatArray, config: LinearTrainingConfig, loss_divisor: float) -> float:
    """Return the loss of `weights`, from an epoch with a learning rate of 0."""
    result = _native.train_linear_model(weights, replace(config, learning_rate=0), epoch_count=1)
    return result["losses"][0] / loss_divisor
