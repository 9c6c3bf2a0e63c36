"""The base class of the linear models: the training loop and the net input."""

import functools
import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._base import BaseModel
from memistor._linear.format_v1 import migrate_linear_model
from memistor._linear.scaling import convert_storage
from memistor._linear.state import TrainingState
from memistor._linear.training import LearningRule, Trainer
from memistor._linear.training_data import TrainingData
from memistor._random import draw_seed
from memistor._training import run_epochs, warn_not_converged
from memistor._typing import DenseOrCSR, FloatArray, MatrixLike
from memistor._validation import (
    as_c_or_fortran_contiguous,
    as_contiguous,
    as_finite_array,
    as_finite_matrix,
    check_fitted,
    get_float_dtype,
    to_native_matrix,
    validate_features_allow_sparse,
)
from memistor._validation.constraints import ArrayOfShape, Constraint, Predicate

type InitialWeights = tuple[ArrayLike, ArrayLike]

INITIAL_WEIGHTS = Predicate(
    "a pair (coef, intercept)", lambda value: isinstance(value, tuple | list) and len(value) == 2
)

# The weights grow to many times the magnitude of a sample, and their product must not overflow.
_OVERFLOW_HEADROOM = 1e4


@functools.lru_cache
def _compute_max_magnitude(dtype: np.dtype[Any], n_features: int) -> float:
    """Return the limit on the absolute values of training samples."""
    return math.sqrt(np.finfo(dtype).max / n_features) / _OVERFLOW_HEADROOM


def _validate_weights(
    coef: ArrayLike, intercept: ArrayLike, shape: tuple[int, ...], dtype: np.dtype[Any], name: str
) -> tuple[FloatArray, FloatArray]:
    """Return the contiguous parts of a weight matrix of `shape`, whose last column is the bias."""
    coef_matrix = np.array(coef, copy=None, ndmin=2)
    intercepts = np.asarray(intercept)
    expected_shape = (shape[0], shape[1] - 1)
    if coef_matrix.shape != expected_shape or intercepts.size != shape[0]:
        raise ValueError(
            f"{name} must have shapes {expected_shape} and {shape[:1]}; "
            f"got {coef_matrix.shape} and {intercepts.shape}."
        )
    return as_contiguous(coef_matrix, dtype, name), as_contiguous(intercepts.ravel(), dtype, name)


def _join_weights(coef: FloatArray, intercept: FloatArray) -> FloatArray:
    """Return one matrix with `intercept` as its last column."""
    return np.concatenate([coef, intercept[:, np.newaxis]], axis=1)


class BaseLinearModel(BaseModel):
    """A layer of linear units. A subclass supplies its `LearningRule`."""

    n_features_in_: int
    coef_: FloatArray
    """The weights, of shape (n_units, n_features), or (n_features,) for 1-D real targets."""
    intercept_: FloatArray
    """The biases, of shape (n_units,)."""
    loss_curve_: list[float]
    """The loss of each epoch."""
    n_iter_: int
    """The number of epochs in the last training call."""
    _training: TrainingState

    _loss_name = "errors"
    _migrate_format_v1 = staticmethod(migrate_linear_model)

    def _create_rule(self) -> LearningRule:
        raise NotImplementedError

    def _validate_training_features(self, X: MatrixLike) -> DenseOrCSR:
        is_first_call = not hasattr(self, "_training")
        features = validate_features_allow_sparse(X, self, reset=is_first_call)
        dtype = get_float_dtype(features) if is_first_call else self._training.weights.dtype
        max_magnitude = _compute_max_magnitude(dtype, features.shape[1])
        return as_finite_matrix(features, dtype, max_magnitude=max_magnitude)

    def _train(self, data: TrainingData) -> Self:
        rule = self._create_rule()
        if hasattr(self, "_training"):
            n_units = len(self._training.weights)
            if data.n_units != n_units:
                raise ValueError(
                    f"y and the parameters require {data.n_units} units; the model has {n_units}."
                )
            self._sync_user_weights()
            if self._training.scaler is not None:
                data = convert_storage(data, self._training.scaler)
        else:
            if rule.uses_scaler():
                data = convert_storage(data, None)
            self._initialize_state(rule, data)
        trainer = rule.create_trainer(self._training, data)
        max_epochs = 1 if data.is_partial_fit else getattr(self, "max_iter", 1)
        if self.callback or self.verbose:
            has_stopped = self._train_epoch_by_epoch(trainer, data, max_epochs)
        else:
            previous_epoch_count = len(self.loss_curve_)
            has_stopped = self._run_epochs(trainer, max_epochs)
            self.n_iter_ = len(self.loss_curve_) - previous_epoch_count
        if not (has_stopped or data.is_partial_fit) and (hint := rule.get_convergence_hint()):
            warn_not_converged(self, hint)
        return self

    def _initialize_state(self, rule: LearningRule, data: TrainingData) -> None:
        self._training = TrainingState(
            weights=np.zeros((data.n_units, self.n_features_in_ + 1), data.X.dtype),
            seed=draw_seed(getattr(self, "random_state", 0)),
        )
        rule.initialize_state(self._training, data)
        self.loss_curve_ = []
        shape = self._training.weights.shape
        init: Any = getattr(self, "init", "zeros")
        if hasattr(self, "coef_"):
            # The user has assigned the weights of a new model.
            weights = _join_weights(*self._read_public_weights())
            self._training.set_public_weights(as_finite_array(weights, "coef_"))
        elif not isinstance(init, str):
            weights = _join_weights(
                *_validate_weights(init[0], init[1], shape, data.X.dtype, "init")
            )
            self._training.set_public_weights(as_finite_array(weights, "init"))

    def _train_epoch_by_epoch(self, trainer: Trainer, data: TrainingData, max_epochs: int) -> bool:
        """Return to Python after each epoch, for the callback and the progress bar."""

        def run_epoch() -> bool:
            nonlocal trainer
            # The callback may have edited the weights, or replaced the state through partial_fit.
            trainer.state = self._training
            if self.n_iter_ > 0 and self._sync_user_weights():
                trainer = self._create_rule().create_trainer(self._training, data)
            return self._run_epochs(trainer, 1)

        return run_epochs(self, max_epochs, run_epoch)

    def _run_epochs(self, trainer: Trainer, max_epochs: int) -> bool:
        shuffle = getattr(self, "shuffle", False)
        losses, has_converged = trainer.run_epochs(len(self.loss_curve_), max_epochs, shuffle)
        self.loss_curve_ += losses
        self._update_fitted_attributes(has_converged)
        return has_converged

    def _update_fitted_attributes(self, has_converged: bool) -> None:
        weights = self._training.compute_public_weights()
        self.coef_ = weights[:, :-1].copy()
        self.intercept_ = weights[:, -1].copy()

    def _sync_user_weights(self) -> bool:
        """Resume from `coef_` and `intercept_` if the user changed them, and return whether so."""
        weights = _join_weights(*self._read_public_weights())
        if np.count_nonzero(weights != self._training.compute_public_weights()) == 0:
            return False
        self._training.set_public_weights(as_finite_array(weights, "coef_ or intercept_"))
        return True

    def _read_public_weights(self) -> tuple[FloatArray, FloatArray]:
        """Return the current `coef_` as a matrix and `intercept_` as a vector."""
        if hasattr(self, "_training"):
            shape = self._training.weights.shape
            dtype = self._training.weights.dtype
        else:
            coef = np.array(self.coef_, copy=None, ndmin=2)
            shape = (len(coef), coef.shape[1] + 1)
            dtype = get_float_dtype(coef)
        intercept = getattr(self, "intercept_", [0] * shape[0])
        return _validate_weights(self.coef_, intercept, shape, dtype, "coef_ and intercept_")

    def _compute_net_input(self, X: MatrixLike) -> FloatArray:
        """Return `X @ coef_.T + intercept_`, of shape (n_samples, n_units)."""
        if hasattr(self, "coef_") and not hasattr(self, "n_features_in_"):
            self.n_features_in_ = np.shape(self.coef_)[-1]
        check_fitted(self)
        coef, intercept = self._read_public_weights()
        features = validate_features_allow_sparse(X, self)
        if isinstance(features, np.ndarray):
            values, is_transposed = as_c_or_fortran_contiguous(features, coef.dtype)
            csr_indices = None
        else:
            values, csr_indices = to_native_matrix(features)
            values = as_contiguous(values, coef.dtype, "X")
            is_transposed = False
        if is_transposed:
            net_input = _native.compute_column_major_net_inputs(coef, intercept, values)
        else:
            net_input = _native.compute_net_inputs(coef, intercept, values, csr_indices)
        # NaN and infinity in X propagate to the result, so X is scanned only to report the cause.
        if not math.isfinite(_native.compute_max_abs(net_input)):
            as_finite_matrix(features, coef.dtype)
            raise ValueError("The outputs are not finite: X is too large, or coef_ is not finite.")
        return net_input

    def _get_state_constraints(self) -> dict[str, Constraint]:
        n_units = len(self._training.weights)
        coef: Constraint = ArrayOfShape(n_units, self.n_features_in_)
        intercept: Constraint = ArrayOfShape(n_units)
        if n_units == 1:
            coef |= ArrayOfShape(self.n_features_in_)
            intercept |= ArrayOfShape()
        constraints = {"coef_": coef, "intercept_": intercept}
        for path, constraint in self._training.get_constraints(self.n_features_in_).items():
            constraints[f"_training.{path}"] = constraint
        return constraints
