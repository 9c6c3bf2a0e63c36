"""The regression methods of the feedforward networks."""

from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from memistor._base import transactional_fit
from memistor._feedforward.base import BaseNetwork, require_stochastic_solver
from memistor._feedforward.training_data import TrainingData, name_validation_errors
from memistor._typing import DenseOrCSR, FloatArray, MatrixLike
from memistor._validation import (
    check_target_names,
    get_column_names,
    promote_features_for_targets,
    validate_regression_targets,
    validate_sample_weight,
)
from memistor._validation.constraints import Constraint, OneOf
from memistor.layers import ACTIVATIONS

type RegressionLoss = Literal["squared_error", "poisson", "absolute_error", "cross_entropy"]


class BaseNetworkRegressor(RegressorMixin, BaseNetwork):
    """A network with one output unit per target column."""

    _param_constraints: ClassVar[dict[str, Constraint]] = BaseNetwork._param_constraints | {
        "loss": OneOf("squared_error", "poisson", "absolute_error", "cross_entropy"),
        "output_activation": OneOf(*ACTIVATIONS, "softmax"),
    }

    @transactional_fit
    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: MatrixLike | None = None,
        y_val: MatrixLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train until convergence, for at most `max_iter` epochs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative sample weights. None weights all samples equally.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            Validation samples, for `validation_loss_curve_`. With `early_stopping=True` they
            replace `validation_fraction`, and all of `X` is used for training.
        y_val : array-like of shape (n_val, ...), default=None
            The targets of `X_val`, in the form of `y`.
        sample_weight_val : array-like of shape (n_val,), default=None
            Non-negative weights of the validation samples.

        Returns
        -------
        self : estimator
            The fitted model.
        """
        samples = self._validate_training_samples(X, resume=self.warm_start)
        samples = self._match_target_precision(samples, y)
        data = self._build_training_data(samples, y, sample_weight)
        validation_data = None
        X_val = self._validate_validation_samples(X_val, y_val, sample_weight_val, samples.dtype)
        if X_val is not None:
            with name_validation_errors():
                check_target_names(y_val, get_column_names(y))
                validation_data = self._build_validation_data(X_val, y_val, sample_weight_val, data)
        return self._train(data, y, validation_data, is_partial=False)

    @require_stochastic_solver
    @transactional_fit
    def partial_fit(
        self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch. This method exists only for `solver="sgd"` and `"adam"`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative sample weights. None weights all samples equally.

        Returns
        -------
        self : estimator
            The updated model.
        """
        samples = self._validate_training_samples(X, resume=True)
        samples = self._match_target_precision(samples, y)
        data = self._build_training_data(samples, y, sample_weight)
        return self._train(data, y, is_partial=True)

    def predict(self, X: MatrixLike) -> FloatArray:
        """Predict the targets of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The activations of the output layer. They are 1-D if it has one unit.
        """
        outputs = self._predict(X, np.asarray)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the coefficient of determination of `predict(X)`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative sample weights. None weights all samples equally.

        Returns
        -------
        score : float
            R², averaged over the outputs.
        """
        self._check_target_names(y)
        return super().score(X, y, sample_weight)

    def _score_outputs(self, outputs: FloatArray, data: TrainingData) -> float:
        return float(r2_score(data.targets, outputs, sample_weight=data.sample_weight))

    def _match_target_precision(self, X: DenseOrCSR, y: MatrixLike) -> DenseOrCSR:
        """Return `X` in float64 if a new float32 network could not resolve the targets."""
        if hasattr(self, "_training"):
            return X
        return promote_features_for_targets(X, y, type(self).__name__)

    def _build_training_data(
        self, X: DenseOrCSR, y: MatrixLike, sample_weight: ArrayLike | None
    ) -> TrainingData:
        self._check_target_names(y)
        targets, _ = validate_regression_targets(y, X.shape[0], X.dtype, type(self).__name__)
        return TrainingData(
            X=X,
            targets=targets,
            sample_weight=validate_sample_weight(sample_weight, X.shape[0]),
            n_outputs=targets.shape[1],
            output_activation=self._infer_output_activation(),
            loss=_resolve_loss(self.loss, self.output_activation, targets),
        )

    def _build_validation_data(
        self, X: DenseOrCSR, y: MatrixLike, sample_weight: ArrayLike | None, training: TrainingData
    ) -> TrainingData:
        data = self._build_training_data(X, y, sample_weight)
        if data.n_outputs != training.n_outputs:
            raise ValueError(f"y has {data.n_outputs} columns; expected {training.n_outputs}.")
        return data

    def _infer_output_activation(self) -> str:
        return "exp" if self.loss == "poisson" else self.output_activation

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _resolve_loss(loss: RegressionLoss, output_activation: str, targets: FloatArray) -> str:
    """Check `loss` against the activation and the targets, and return its name in the extension."""
    if loss == "cross_entropy":
        _check_cross_entropy(output_activation, targets)
        return "cross_entropy" if output_activation == "softmax" else "binary_cross_entropy"
    if loss == "poisson":
        _check_poisson(output_activation, targets)
    elif output_activation == "softmax":
        raise ValueError(
            f"output_activation='softmax' requires loss='cross_entropy'; got {loss!r}."
        )
    return loss


def _check_poisson(output_activation: str, targets: FloatArray) -> None:
    if output_activation != "identity":
        raise ValueError(
            "loss='poisson' uses an exponential output, so output_activation must be the default "
            f"'identity'; got {output_activation!r}."
        )
    if targets.min() < 0:
        raise ValueError(f"loss='poisson' requires non-negative y; its minimum is {targets.min()}.")


def _check_cross_entropy(output_activation: str, targets: FloatArray) -> None:
    if output_activation not in ("sigmoid", "logistic", "softmax"):
        raise ValueError(
            "loss='cross_entropy' requires output_activation='sigmoid' or 'softmax'; "
            f"got {output_activation!r}."
        )
    if targets.min() < 0 or targets.max() > 1:
        raise ValueError(
            "loss='cross_entropy' requires y between 0 and 1; "
            f"got values from {targets.min()} to {targets.max()}."
        )
    if output_activation == "softmax":
        row_sums = targets.sum(axis=1)
        if not np.allclose(row_sums, 1, atol=1e-4):
            raise ValueError(
                "output_activation='softmax' requires each row of y to sum to 1; "
                f"got sums from {row_sums.min()} to {row_sums.max()}."
            )
