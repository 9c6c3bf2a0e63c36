"""The minibatch solvers, SGD and Adam, and their learning-rate schedules."""

import math
import weakref
from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

import memistor._memistor as _native
from memistor._feedforward.backend import bind_weights, split_weights_and_biases
from memistor._feedforward.layer_specs import LayerSpec, get_weight_shapes
from memistor._feedforward.state import OptimizerState, TrainingState, Weights
from memistor._feedforward.training_data import TrainingData
from memistor._ffi import AdamConfig, FeedforwardEpochConfig, FeedforwardEpochResult, SGDConfig
from memistor._random import get_epoch_permutation
from memistor._training import DivergenceDetector, make_divergence_error
from memistor._validation import as_contiguous, to_native_matrix

type LearningRateSchedule = Literal["constant", "invscaling", "adaptive"]

STOCHASTIC_SOLVERS = ("sgd", "adam")

_AUTO_BATCH_SIZE = 200
_ADAPTIVE_RATE_DIVISOR = 5
_MIN_ADAPTIVE_RATE = 1e-6
_WEIGHT_SPIKE_RATIO = 10
_DIVERGENCE_HINT = "Set standardize=True, or lower learning_rate_init."


class StochasticParams(Protocol):
    """The estimator's parameters. Each epoch reads them, because a callback may change them."""

    alpha: float
    batch_size: int | Literal["auto"]
    learning_rate: LearningRateSchedule
    learning_rate_init: float
    power_t: float
    shuffle: bool
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float


class EpochResult(NamedTuple):
    weights: Weights
    optimizer: OptimizerState
    loss: float
    """The loss including the penalty, in the convention of `loss_`."""


class StochasticSolver:
    """Runs the epochs of one training call, and checks them for divergence."""

    def __init__(
        self,
        specs: list[LayerSpec],
        data: TrainingData,
        params: StochasticParams,
        state: TrainingState,
        *,
        has_class_weight: bool,
        create_initial_weights: Callable[[], Weights],
    ) -> None:
        self._specs = specs
        self._weight_shapes = get_weight_shapes(specs)
        self._data = data
        self._native_X = to_native_matrix(data.X)
        self._params = params
        self._seed = state.seed
        self._has_class_weight = has_class_weight
        if data.sample_weight is None:
            self._mean_sample_weight = 1.0
            self._relative_sample_weight = None
        else:
            self._mean_sample_weight = state.mean_sample_weight
            self._relative_sample_weight = data.sample_weight / state.mean_sample_weight
        # A reference cycle would keep the data and the previous weights in memory after the call.
        solver = weakref.proxy(self)
        self._divergence_detector = DivergenceDetector(
            state.max_target_magnitude,
            lambda: solver._compute_loss(create_initial_weights()),
            _DIVERGENCE_HINT,
        )
        self._weights_before_epoch = Weights(coefs=[], intercepts=[])
        self._max_weight_after_epoch = 0.0

    def run_epoch(
        self, weights: Weights, optimizer: OptimizerState, epoch_index: int, n_samples_seen: int
    ) -> EpochResult:
        layers = bind_weights(self._specs, weights.coefs, weights.intercepts, self._data.X.dtype)
        output = _native.train_feedforward_epoch(
            layers,
            self._build_epoch_config(epoch_index),
            optimizer=self._build_optimizer_config(optimizer, n_samples_seen),
            step_count=optimizer.step_count,
            first_moments=optimizer.first_moments,
            second_moments=optimizer.second_moments,
        )

        self._weights_before_epoch = weights
        self._check_epoch(epoch_index + 1, output)
        updated_optimizer = OptimizerState(
            solver=optimizer.solver,
            step_count=output["step_count"],
            first_moments=output["first_moments"],
            second_moments=output["second_moments"],
            learning_rate_divisor=optimizer.learning_rate_divisor,
        )
        updated_weights = split_weights_and_biases(output["weight_matrices"], self._weight_shapes)
        loss = self._data.to_reported_loss(output["loss"]) + output["penalty"]
        return EpochResult(updated_weights, updated_optimizer, loss)

    def reduce_learning_rate(self, optimizer: OptimizerState) -> OptimizerState | None:
        """Return the state with a lower adaptive rate, or None if the schedule allows none."""
        if optimizer.solver != "sgd" or self._params.learning_rate != "adaptive":
            return None
        if self._params.learning_rate_init / optimizer.learning_rate_divisor <= _MIN_ADAPTIVE_RATE:
            return None
        reduced = optimizer.copy()
        reduced.learning_rate_divisor *= _ADAPTIVE_RATE_DIVISOR
        return reduced

    def check_final_state(self, weights: Weights, epoch: int, last_loss: float) -> None:
        """Raise `DivergenceError` if training ended on a spike of the loss or the weights."""
        self._divergence_detector.check_final_state(
            epoch, self._has_weight_spike(), last_loss, lambda: self._compute_loss(weights)
        )

    def _build_epoch_config(self, epoch_index: int) -> FeedforwardEpochConfig:
        params = self._params
        n_samples = len(self._data)
        max_batch_size = _AUTO_BATCH_SIZE if params.batch_size == "auto" else params.batch_size
        batch_size = int(min(n_samples, max_batch_size))
        return FeedforwardEpochConfig(
            samples=self._native_X,
            targets=self._data.targets,
            sample_weight=self._relative_sample_weight,
            order=get_epoch_permutation(n_samples, params.shuffle, self._seed, epoch_index),
            batch_size=batch_size,
            loss=self._data.loss,
            alpha=params.alpha / self._mean_sample_weight,
            # Dividing by a batch's total weight would cancel the weight of a single sample, and
            # most of the weight of a class.
            normalize_per_batch=batch_size > 1 and not self._has_class_weight,
            seed=self._seed,
            epoch_index=epoch_index,
        )

    def _build_optimizer_config(
        self, optimizer: OptimizerState, n_samples_seen: int
    ) -> SGDConfig | AdamConfig:
        params = self._params
        learning_rate = self._compute_learning_rate(optimizer, n_samples_seen)
        if optimizer.solver == "adam":
            return AdamConfig(
                learning_rate=learning_rate,
                beta_1=params.beta_1,
                beta_2=params.beta_2,
                epsilon=params.epsilon,
            )
        nesterov = bool(params.nesterovs_momentum)
        return SGDConfig(learning_rate=learning_rate, momentum=params.momentum, nesterov=nesterov)

    def _compute_learning_rate(self, optimizer: OptimizerState, n_samples_seen: int) -> float:
        params = self._params
        if optimizer.solver == "sgd" and params.learning_rate == "invscaling":
            return params.learning_rate_init * (n_samples_seen + 1.0) ** -params.power_t
        if optimizer.solver == "sgd" and params.learning_rate == "adaptive":
            return params.learning_rate_init / optimizer.learning_rate_divisor
        return params.learning_rate_init

    def _compute_loss(self, weights: Weights) -> float:
        """Return the loss plus the penalty, from an epoch of SGD with a learning rate of zero."""
        config = self._build_epoch_config(epoch_index=0)
        layers = bind_weights(self._specs, weights.coefs, weights.intercepts, self._data.X.dtype)
        output = _native.train_feedforward_epoch(
            layers, config, optimizer=SGDConfig(learning_rate=0.0)
        )
        return output["loss"] + output["penalty"]

    def _check_epoch(self, epoch: int, output: FeedforwardEpochResult) -> None:
        magnitudes = [_native.compute_max_abs(matrix) for matrix in output["weight_matrices"]]
        if not all(map(math.isfinite, magnitudes)):
            raise make_divergence_error(epoch, _DIVERGENCE_HINT)
        self._divergence_detector.check_epoch(epoch, output["loss"] + output["penalty"])
        self._max_weight_after_epoch = max(magnitudes)
        # Any other overflow propagates to the weights, but an infinite second moment only makes
        # Adam's updates zero.
        for moment in output["second_moments"]:
            if not math.isfinite(_native.compute_max_abs(moment)):
                hint = f"The gradients are too large for {moment.dtype}."
                raise make_divergence_error(epoch, f"{hint} Set standardize=True.")

    def _has_weight_spike(self) -> bool:
        """Return whether the last epoch increased the largest weight by `_WEIGHT_SPIKE_RATIO`.

        Each batch's loss is computed before its update, so the loss misses the last update.
        """
        for array in (*self._weights_before_epoch.coefs, *self._weights_before_epoch.intercepts):
            magnitude = _native.compute_max_abs(as_contiguous(array, self._data.X.dtype))
            if self._max_weight_after_epoch <= _WEIGHT_SPIKE_RATIO * magnitude:
                return False
        return True
