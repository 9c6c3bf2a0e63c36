"""The delta rule of the Adalines, with a constant or an automatic learning rate."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from memistor._ffi import LinearTrainingConfig, RateDecay
from memistor._linear.conjugate_gradient import ConjugateGradientSolver, LeastSquaresProblem
from memistor._linear.scaling import (
    add_to_correlation,
    can_whiten,
    create_scaler,
    renew_whitening,
    scale_samples,
    update_moments,
)
from memistor._linear.state import CorrelationEstimate, OnlineScaler, TrainingState
from memistor._linear.training import LearningRule, Trainer, draw_small_weights
from memistor._linear.training_data import TrainingData
from memistor._preprocessing import compute_moments
from memistor._validation import to_native_matrix

# The automatic rate at step t is α₀·2^(−t/H) + min(α₀, _TAIL_COEFFICIENT / t). The number of
# inputs includes the bias. Fausett recommends α₀ × inputs between 0.1 and 1.
_INITIAL_RATE_TIMES_INPUTS = 0.2
_TAIL_COEFFICIENT = 2.0
# The half-life H, and its limits.
_HALF_LIFE_EPOCHS = 30
_MIN_HALF_LIFE_STEPS_PER_INPUT = 20
_MAX_HALF_LIFE_STEPS_PER_INPUT = 500
_MIN_HALF_LIVES_PER_FIT = 5

_MAX_ONLINE_EPOCHS = 200
"""After this many online epochs, or once they stall, `fit` continues with batch steps."""


@dataclass(kw_only=True)
class DeltaRule(LearningRule):
    learning_rate: float | Literal["auto"]
    max_iter: int
    tol: float | None
    has_random_init: bool

    divergence_hint = 'Lower learning_rate, or use "auto", which is stable on any data.'

    def uses_scaler(self) -> bool:
        return self.learning_rate == "auto"

    def initialize_state(self, state: TrainingState, data: TrainingData) -> None:
        if self.has_random_init:
            state.weights += draw_small_weights(state)
        if self.uses_scaler():
            self._initialize_scaler(state, data.drop_zero_weight_samples())
        else:
            state.initial_weights = state.weights

    def prepare_training(self, state: TrainingState, data: TrainingData) -> LinearTrainingConfig:
        if self.uses_scaler() != (state.scaler is not None):
            raise ValueError(
                'learning_rate cannot change from or to "auto" between calls to partial_fit; '
                f"got {self.learning_rate!r}. Call fit to start again."
            )
        if state.scaler is not None:
            self._update_scaler(state, state.scaler, data.drop_zero_weight_samples())
            return self._build_automatic_config(state.scaler, data)
        return LinearTrainingConfig(
            rule="delta",
            samples=to_native_matrix(data.X),
            targets=data.targets,
            sample_weight=data.sample_weight,
            learning_rate=float(self.learning_rate),
            tolerance=self.tol or 0.0,
        )

    def create_trainer(self, state: TrainingState, data: TrainingData) -> Trainer:
        if self.uses_scaler() and self.tol and not data.is_partial_fit:
            return LeastSquaresTrainer(self, state, data, self.tol)
        return Trainer(self, state, data)

    def get_convergence_hint(self) -> str | None:
        if self.tol is None:
            return None
        if self.learning_rate == "auto":
            return "Increase max_iter or tol."
        return (
            "With a constant learning_rate the weights keep fluctuating: lower it, increase tol, "
            'or use "auto".'
        )

    def _initialize_scaler(self, state: TrainingState, data: TrainingData) -> None:
        """Fit the scaler to the first data, and bring the initial weights to the targets' scale."""
        scaler = state.scaler = create_scaler(data)
        self._restart_correlation(scaler)
        add_to_correlation(scaler, data.X)
        renew_whitening(state, scaler)
        # A constant feature gets no update, so its weight must start at zero. After whitening,
        # such directions do not coincide with features, so all weights start at zero.
        state.weights[:, :-1] *= (scaler.moments.std > 0) & (scaler.whitening is None)
        if data.targets.ndim == 2:
            moments = compute_moments(data.targets)
            state.weights *= moments.std[:, np.newaxis]
            state.weights[:, -1] += moments.mean
            scaler.target_scale = float(moments.std.max() or np.abs(moments.mean).max() or 1)

    def _restart_correlation(self, scaler: OnlineScaler) -> None:
        # Whitening costs about one epoch per feature.
        if can_whiten(scaler) and len(scaler.moments.mean) <= self.max_iter:
            scaler.correlation = CorrelationEstimate()

    def _update_scaler(
        self, state: TrainingState, scaler: OnlineScaler, data: TrainingData
    ) -> None:
        is_first_call = scaler.n_samples_seen == 0
        if update_moments(state, scaler, data.X):
            self._restart_correlation(scaler)
        if not is_first_call:
            renew_whitening(state, scaler)
            add_to_correlation(scaler, data.X)

    def _build_automatic_config(
        self, scaler: OnlineScaler, data: TrainingData
    ) -> LinearTrainingConfig:
        n_samples, n_features = data.X.shape
        n_inputs = n_features + 1
        half_life: float = _HALF_LIFE_EPOCHS * n_samples
        half_life = min(half_life, _MAX_HALF_LIFE_STEPS_PER_INPUT * n_inputs)
        half_life = max(half_life, _MIN_HALF_LIFE_STEPS_PER_INPUT * n_inputs, n_samples)
        half_life = min(half_life, int(self.max_iter) * n_samples / _MIN_HALF_LIVES_PER_FIT)
        X, scaling = scale_samples(scaler, data.X)
        weights = data.sample_weight
        return LinearTrainingConfig(
            rule="delta",
            samples=to_native_matrix(X),
            targets=data.targets,
            sample_weight=None if weights is None else weights / scaler.mean_sample_weight,
            learning_rate=_INITIAL_RATE_TIMES_INPUTS / n_inputs,
            tolerance=(self.tol or 0.0) * scaler.target_scale,
            decay=RateDecay(half_life=half_life, tail_scale=_TAIL_COEFFICIENT),
            scaling=scaling,
        )


class LeastSquaresTrainer(Trainer):
    """Runs online epochs, and then batch steps until the gradient or the residual vanishes."""

    def __init__(
        self, rule: DeltaRule, state: TrainingState, data: TrainingData, tol: float
    ) -> None:
        super().__init__(rule, state, data)
        self.tol = tol
        self.has_stalled = False
        self.solver: ConjugateGradientSolver | None = None

    def run_epochs(
        self, first_epoch: int, max_epochs: int, shuffle: bool
    ) -> tuple[list[float], bool]:
        losses: list[float] = []
        online_epochs = min(max_epochs, _MAX_ONLINE_EPOCHS - first_epoch)
        if online_epochs > 0 and not self.has_stalled:
            losses, self.has_stalled = super().run_epochs(first_epoch, online_epochs, shuffle)
        has_converged = False
        while len(losses) < max_epochs and not has_converged:
            solver = self.solver = self.solver or self._create_solver()
            solver.run_step()
            losses.append(solver.get_loss())
            has_converged = not solver.find_active_units().any()
            self.state.weights = solver.get_weights().astype(self.state.weights.dtype, order="C")
        return losses, has_converged

    def _create_solver(self) -> ConjugateGradientSolver:
        data = self.data
        targets = data.targets
        if targets.ndim == 1:
            classes = np.arange(data.n_units) if data.n_units > 1 else [1]
            targets = np.where(targets[:, np.newaxis] == classes, 1.0, -1.0)
        weights = np.ones(len(targets)) if data.sample_weight is None else data.sample_weight
        assert self.state.scaler is not None
        X, scaling = scale_samples(self.state.scaler, data.X)
        problem = LeastSquaresProblem(
            X=X,
            scaling=scaling,
            targets=targets,
            sample_fractions=(weights / weights.sum())[:, np.newaxis],
        )
        return ConjugateGradientSolver(problem, self.state.weights, self.tol)
