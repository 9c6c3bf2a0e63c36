"""The classification methods of the feedforward networks."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import memistor._memistor as _native
from memistor._accuracy import AccuracyMixin
from memistor._base import transactional_fit
from memistor._feedforward.base import BaseNetwork, require_stochastic_solver
from memistor._feedforward.class_targets import (
    apply_class_weight,
    build_multilabel_data,
    build_single_label_data,
    check_warm_start_classes,
    convert_to_one_hot_data,
)
from memistor._feedforward.training_data import TrainingData, name_validation_errors
from memistor._typing import Array, DenseOrCSR, FloatArray, IntArray, MatrixLike
from memistor._validation import (
    check_first_call_classes,
    check_target_names,
    encode_labels,
    get_column_names,
    validate_labels,
    validate_sample_weight,
)
from memistor._validation.constraints import (
    NON_NEGATIVE,
    NONE,
    ArrayOfShape,
    Constraint,
    OneOf,
    Predicate,
    describe_value,
)

_CLASS_WEIGHT_DICT = Predicate(
    "a dict from labels to non-negative weights",
    lambda value: (
        isinstance(value, dict) and all(map(NON_NEGATIVE.is_satisfied_by, value.values()))
    ),
)


class BaseNetworkClassifier(AccuracyMixin, BaseNetwork):
    """A network with one logistic output for two classes or per label, and otherwise a softmax."""

    classes_: Array
    """The sorted class labels, of shape (n_classes,)."""

    _param_constraints: ClassVar[dict[str, Constraint]] = BaseNetwork._param_constraints | {
        "class_weight": NONE | OneOf("balanced") | _CLASS_WEIGHT_DICT
    }
    _reads_one_hot: ClassVar[bool] = False
    """Whether a matrix with exactly one label per row holds classes, and is not multilabel."""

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
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or a matrix of 0/1 or −1/+1 indicators with one column per label.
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
        data = self._build_training_data(samples, y, sample_weight, None, is_partial=False)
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
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch. This method exists only for `solver="sgd"` and `"adam"`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or a matrix of 0/1 or −1/+1 indicators with one column per label.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative sample weights. None weights all samples equally.
        classes : array-like of shape (n_classes,), default=None
            Every label that this or a later call may contain. Required in the first call.

        Returns
        -------
        self : estimator
            The updated model.
        """
        check_first_call_classes(getattr(self, "classes_", None), classes)
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit does not support class_weight='balanced', which depends on all "
                "samples; pass a dict of weights."
            )
        samples = self._validate_training_samples(X, resume=True)
        data = self._build_training_data(samples, y, sample_weight, classes, is_partial=True)
        return self._train(data, y, is_partial=True)

    def predict(self, X: MatrixLike) -> Array:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            Labels from `classes_`, or 0/1 indicators if `y` was a matrix in `fit`.
        """
        predictions = self._predict(X, self._decode_outputs)
        if self._training.is_one_hot:
            return (predictions[:, np.newaxis] == self.classes_).astype(np.int64)
        return predictions if predictions.ndim == 2 else self.classes_[predictions]

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._predict(X, self._to_probabilities)

    def predict_log_proba(self, X: MatrixLike) -> FloatArray:
        """Predict the natural logarithm of the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The logarithm of `predict_proba(X)`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict(X)`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images of shape (n_samples, height, width[, channels]).
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Class labels, or a matrix of 0/1 or −1/+1 indicators with one column per label.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative sample weights. None weights all samples equally.

        Returns
        -------
        score : float
            The weighted fraction of samples whose labels are all predicted correctly.
        """
        self._check_target_names(y)
        return super().score(X, y, sample_weight)

    def _get_state_constraints(self) -> dict[str, Constraint]:
        is_binary = self.n_outputs_ == 1 and self.out_activation_ == "logistic"
        n_classes = 2 if is_binary else self.n_outputs_
        constraints = super()._get_state_constraints()
        return constraints | {"classes_": ArrayOfShape(n_classes, finite=False)}

    def _to_probabilities(self, outputs: FloatArray) -> FloatArray:
        is_binary = len(self.classes_) > self.n_outputs_
        return np.hstack([1 - outputs, outputs]) if is_binary else outputs

    def _decode_outputs(self, outputs: FloatArray) -> IntArray:
        """Return class indices, or a 0/1 matrix for a multilabel model."""
        if self.out_activation_ != "logistic" and len(self.classes_) == self.n_outputs_:
            return _native.argmax_rows(outputs)
        probabilities = outputs[:, 0] if self.n_outputs_ == 1 else outputs
        return (probabilities > 0.5).astype(np.int64)

    def _score_outputs(self, outputs: FloatArray, data: TrainingData) -> float:
        predictions = self._decode_outputs(outputs)
        return float(accuracy_score(data.targets, predictions, sample_weight=data.sample_weight))

    def _build_training_data(
        self,
        X: DenseOrCSR,
        y: MatrixLike,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None,
        *,
        is_partial: bool,
    ) -> TrainingData:
        """Validate and encode the labels, and set `classes_`."""
        weights = validate_sample_weight(sample_weight, X.shape[0])
        self._check_target_names(y)
        y_shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        is_matrix = len(y_shape) == 2 and y_shape[1] > 1
        is_one_hot = None
        if self._has_weights():
            is_one_hot = self._training.is_one_hot
            was_multilabel = self.out_activation_ == "logistic" and self.n_outputs_ > 1
            if is_matrix != (was_multilabel or is_one_hot):
                target_type = "multilabel" if was_multilabel else "single-label"
                raise ValueError(
                    "Cannot resume training: the model was fitted on "
                    f"{'one-hot' if is_one_hot else target_type} targets, "
                    f"but y has shape {y_shape}."
                )
        if is_matrix:
            data = build_multilabel_data(X, y, weights, classes)
            self.classes_ = np.arange(data.n_outputs)
            if is_one_hot is None:
                is_one_hot = self._reads_one_hot and bool((data.targets.sum(axis=1) == 1).all())
            if not is_one_hot:
                if self.class_weight is not None:
                    raise ValueError(
                        f"class_weight requires one label per sample, but y has shape {y_shape}; "
                        "use sample_weight."
                    )
                return data
            data = convert_to_one_hot_data(data)
            class_indices = data.targets
        else:
            labels = validate_labels(y, X.shape[0], type(self).__name__)
            fitted_classes = getattr(self, "classes_", None)
            if fitted_classes is not None and not is_partial:
                check_warm_start_classes(labels, fitted_classes)
            self.classes_, class_indices = encode_labels(labels, fitted_classes, classes)
            data = build_single_label_data(X, class_indices, weights, len(self.classes_))

        data.sample_weight = self._weight_classes(class_indices, weights)
        if not is_partial and data.sample_weight is not None and not data.sample_weight.any():
            raise ValueError(
                f"class_weight={describe_value(self.class_weight)} gives every sample a weight "
                "of zero; at least one weight must be positive."
            )
        return data

    def _build_validation_data(
        self, X: DenseOrCSR, y: MatrixLike, sample_weight: ArrayLike | None, training: TrainingData
    ) -> TrainingData:
        weights = validate_sample_weight(sample_weight, X.shape[0])
        is_multilabel = training.targets.ndim == 2 and training.n_outputs > 1
        if is_multilabel or training.is_one_hot:
            data = build_multilabel_data(X, y, weights, None)
            if data.n_outputs != training.n_outputs:
                raise ValueError(f"y has {data.n_outputs} columns; expected {training.n_outputs}.")
            if is_multilabel:
                return data
            data = convert_to_one_hot_data(data)
            class_indices = data.targets
        else:
            labels = validate_labels(y, X.shape[0], type(self).__name__)
            _, class_indices = encode_labels(labels, self.classes_)
            data = build_single_label_data(X, class_indices, weights, len(self.classes_))
        data.sample_weight = self._weight_classes(class_indices, weights)
        validate_sample_weight(data.sample_weight, X.shape[0])
        return data

    def _weight_classes(
        self, class_indices: IntArray, sample_weight: FloatArray | None
    ) -> FloatArray | None:
        if self.class_weight is None:
            return sample_weight
        return apply_class_weight(self.class_weight, self.classes_, class_indices, sample_weight)

    def _infer_output_activation(self) -> str:
        check_is_fitted(self, "classes_", msg="%(name)s has coefs_, so classes_ must also be set.")
        self.classes_ = np.asarray(self.classes_)
        return "logistic" if self.n_outputs_ == 1 else "softmax"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
