"""Widrow and Hoff's Adaline, as a classifier and as a regressor."""

import math
import sys
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from memistor._base import register_model, transactional_fit
from memistor._linear.base import INITIAL_WEIGHTS, BaseLinearModel, InitialWeights
from memistor._linear.classifier import BaseLinearClassifier
from memistor._linear.delta_rule import DeltaRule
from memistor._linear.format_v1 import migrate_adaline_regressor
from memistor._linear.training_data import TrainingData
from memistor._typing import Callback, FloatArray, MatrixLike, RandomStateLike
from memistor._validation import (
    TargetSchema,
    as_finite_array,
    check_target_names,
    get_column_names,
    promote_features_for_targets,
    validate_regression_targets,
    validate_sample_weight,
)
from memistor._validation.constraints import NON_NEGATIVE, NONE, POSITIVE, Constraint, OneOf


class BaseAdaline(BaseLinearModel):
    """The parameters that `Adaline` and `AdalineRegressor` share."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "learning_rate": OneOf("auto") | POSITIVE,
        "tol": NONE | NON_NEGATIVE,
        "init": OneOf("random", "zeros") | INITIAL_WEIGHTS,
    }
    _loss_name = "mean squared error"

    def __init__(
        self,
        *,
        learning_rate: float | Literal["auto"] = "auto",
        max_iter: int = 1000,
        tol: float | None = 1e-4,
        shuffle: bool = True,
        init: Literal["random", "zeros"] | InitialWeights = "random",
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.init = init
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    def _create_rule(self) -> DeltaRule:
        return DeltaRule(
            learning_rate=self.learning_rate,
            max_iter=self.max_iter,
            tol=self.tol,
            has_random_init=isinstance(self.init, str) and self.init == "random",
        )


@register_model
class Adaline(BaseAdaline, BaseLinearClassifier):
    """Adaptive linear neuron: a classifier trained with the delta (least mean squares) rule.

    It minimizes the squared error between the net inputs and targets of −1 and +1, so it learns
    from correctly classified samples too, and converges toward the least-squares weights. Those
    can misclassify linearly separable data.

    Parameters
    ----------
    learning_rate : "auto" or float, default="auto"
        A positive number gives the textbook rule on the raw features. "auto" trains on
        standardized features, whitened if they are strongly correlated, with a stable and
        decaying rate. `coef_` is always in the units of the data.
    max_iter : int, default=1000
        The maximum number of epochs.
    tol : float or None, default=1e-4
        With a constant rate, training stops after an epoch in which no weight changes by this
        much. With "auto", batch steps then continue until the gradient is below `tol**2` or the
        residual is below `tol`, in standard deviations. None runs `max_iter` online epochs.
    shuffle : bool, default=True
        Whether each epoch presents the samples in a new random order.
    init : {"random", "zeros"} or tuple of (coef, intercept), default="random"
        The initial weights: uniform within ±0.1 / sqrt(n_features), zero, or arrays with the
        shapes of `coef_` and `intercept_`.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the initial weights and of the sample order.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, default=None
        Called with the model after each epoch. Training stops if it returns True.

    Attributes
    ----------
    coef_ : ndarray of shape (n_units, n_features)
        The weights. `n_units` is 1 for two classes, and otherwise `n_classes`.
    intercept_ : ndarray of shape (n_units,)
        The biases.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    loss_curve_ : list of float
        The mean squared error of each epoch, measured for each sample just before its update.
    n_iter_ : int
        The number of epochs in the last call to `fit` or `partial_fit`.
    n_features_in_ : int
        The number of features seen during fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names, if `X` had string column names.

    See Also
    --------
    AdalineRegressor : The same rule with real targets.
    Perceptron : Learns only from misclassified samples.

    References
    ----------
    B. Widrow and M. E. Hoff, "Adaptive switching circuits", IRE WESCON Convention Record,
    part 4, pp. 96-104, 1960.

    Examples
    --------
    >>> X = [[100], [300], [700], [900]]
    >>> Adaline(random_state=0).fit(X, ["low", "low", "high", "high"]).predict([[450], [550]])
    array(['low', 'high'], dtype='<U4')
    """


@register_model
class AdalineRegressor(RegressorMixin, BaseAdaline):
    """Linear regression of one or more targets, trained with the delta (least mean squares) rule.

    Parameters
    ----------
    learning_rate : "auto" or float, default="auto"
        A positive number gives the textbook rule on the raw features. "auto" trains on
        standardized features, whitened if they are strongly correlated, with a stable and
        decaying rate. `coef_` is always in the units of the data.
    max_iter : int, default=1000
        The maximum number of epochs.
    tol : float or None, default=1e-4
        With a constant rate, training stops after an epoch in which no weight changes by this
        much. With "auto", batch steps then continue until the gradient is below `tol**2` or the
        residual is below `tol`, in standard deviations. None runs `max_iter` online epochs.
    shuffle : bool, default=True
        Whether each epoch presents the samples in a new random order.
    init : {"random", "zeros"} or tuple of (coef, intercept), default="random"
        The initial weights: uniform within ±0.1 / sqrt(n_features), zero, or arrays with the
        shapes of `coef_` and `intercept_`.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the initial weights and of the sample order.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, default=None
        Called with the model after each epoch. Training stops if it returns True.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features) or (n_features,)
        The weights; a vector if `y` was 1-D.
    intercept_ : ndarray of shape (n_outputs,)
        The biases.
    loss_curve_ : list of float
        The mean squared error of each epoch, measured for each sample just before its update.
    n_iter_ : int
        The number of epochs in the last call to `fit` or `partial_fit`.
    n_features_in_ : int
        The number of features seen during fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names, if `X` had string column names.

    See Also
    --------
    Adaline : The same rule as a classifier.

    References
    ----------
    B. Widrow and M. E. Hoff, "Adaptive switching circuits", IRE WESCON Convention Record,
    part 4, pp. 96-104, 1960.

    Examples
    --------
    >>> model = AdalineRegressor(random_state=0).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([2.]), array([1.]))
    """

    _target: TargetSchema

    _migrate_format_v1 = staticmethod(migrate_adaline_regressor)

    @transactional_fit
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from new initial weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. float32 input gives a float32 model, if that can resolve `y`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative factors for the samples' updates.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._reset_fitted_state()
        return self._train_regressor(X, y, sample_weight, is_partial_fit=False)

    @transactional_fit
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch, from the current `coef_` and `intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative factors for the samples' updates.

        Returns
        -------
        self : object
            The fitted model.
        """
        return self._train_regressor(X, y, sample_weight, is_partial_fit=True)

    def predict(self, X: MatrixLike) -> FloatArray:
        """Predict the targets as `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions; a vector if `y` was 1-D.
        """
        net_input = self._compute_net_input(X)
        return net_input[:, 0] if np.ndim(self.coef_) == 1 else net_input

    def _train_regressor(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None, is_partial_fit: bool
    ) -> Self:
        features = self._validate_training_features(X)
        n_samples = features.shape[0]
        model_name = type(self).__name__
        if not hasattr(self, "_training"):
            features = promote_features_for_targets(features, y, model_name)
        targets, is_vector = validate_regression_targets(y, n_samples, features.dtype, model_name)
        # The sum of the squared errors must not overflow.
        max_magnitude = math.sqrt(sys.float_info.max / targets.size) / 4
        as_finite_array(targets, "y", max_magnitude=max_magnitude)
        if hasattr(self, "_target"):
            check_target_names(y, self._target.column_names)
        else:
            self._target = TargetSchema(is_vector=is_vector, column_names=get_column_names(y))
        data = TrainingData(
            X=features,
            targets=targets,
            sample_weight=validate_sample_weight(sample_weight, n_samples),
            n_units=targets.shape[1],
            is_partial_fit=is_partial_fit,
        )
        return self._train(data)

    def _update_fitted_attributes(self, has_converged: bool) -> None:
        super()._update_fitted_attributes(has_converged)
        if self._target.is_vector:
            self.coef_ = self.coef_[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
