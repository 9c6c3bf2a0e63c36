"""Classification with a linear layer: one unit for two classes, and otherwise one per class."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._accuracy import AccuracyMixin
from memistor._base import transactional_fit
from memistor._linear.base import BaseLinearModel
from memistor._linear.training_data import TrainingData
from memistor._typing import Array, FloatArray, MatrixLike
from memistor._validation import (
    check_first_call_classes,
    encode_labels,
    validate_labels,
    validate_sample_weight,
)
from memistor._validation.constraints import Constraint, Predicate


class BaseLinearClassifier(AccuracyMixin, BaseLinearModel):
    classes_: Array
    """The sorted class labels, of shape (n_classes,)."""

    _decision_operator: ClassVar[np.ufunc] = np.greater_equal
    """With two classes, `classes_[1]` is predicted where `operator(net_input, 0)` is true."""

    @transactional_fit
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from new initial weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. float32 input gives a float32 model.
        y : array-like of shape (n_samples,)
            The class labels, of at least two classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative factors for the samples' updates.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._reset_fitted_state()
        return self._train_classifier(X, y, None, sample_weight, is_partial_fit=False)

    @transactional_fit
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch, from the current `coef_` and `intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class labels.
        classes : array-like of shape (n_classes,), default=None
            All labels that will occur in any call. Required on the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative factors for the samples' updates.

        Returns
        -------
        self : object
            The fitted model.
        """
        check_first_call_classes(getattr(self, "classes_", None), classes)
        return self._train_classifier(X, y, classes, sample_weight, is_partial_fit=True)

    def decision_function(self, X: MatrixLike) -> FloatArray:
        """Compute the net inputs, `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            One column per class. For two classes, a vector that is positive for `classes_[1]`.
        """
        net_input = self._compute_net_input(X)
        return net_input[:, 0] if net_input.shape[1] == 1 else net_input

    def predict(self, X: MatrixLike) -> Array:
        """Predict the class with the largest net input, or for two classes by its sign.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class labels.
        """
        net_input = self.decision_function(X)
        classes = np.asarray(self.classes_)
        if net_input.ndim == 1:
            return classes.take(self._decision_operator(net_input, 0))
        return classes.take(_native.argmax_rows(net_input))

    def _train_classifier(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        is_partial_fit: bool,
    ) -> Self:
        features = self._validate_training_features(X)
        n_samples = features.shape[0]
        labels = validate_labels(y, n_samples, type(self).__name__)
        fitted_classes = getattr(self, "classes_", None)
        self.classes_, class_indices = encode_labels(labels, fitted_classes, classes)
        n_classes = len(self.classes_)
        if n_classes < 2:
            raise ValueError(f"y must have at least two classes; got one class: {self.classes_}.")
        data = TrainingData(
            X=features,
            targets=class_indices,
            sample_weight=validate_sample_weight(sample_weight, n_samples),
            n_units=self._count_units(),
            is_partial_fit=is_partial_fit,
        )
        return self._train(data)

    def _count_outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _count_units(self) -> int:
        return self._count_outputs()

    def _is_valid_unit_count(self, n_units: int) -> bool:
        return n_units == self._count_outputs()

    def _get_state_constraints(self) -> dict[str, Constraint]:
        n_units = len(self._training.weights)
        classes = Predicate(
            f"a vector of classes that suits {n_units} units",
            lambda value: (
                np.ndim(value) == 1 and len(value) > 1 and self._is_valid_unit_count(n_units)
            ),
        )
        return super()._get_state_constraints() | {"classes_": classes}
