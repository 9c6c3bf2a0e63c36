"""The `score` method of the classifiers."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from memistor._typing import Array, FloatArray, MatrixLike
from memistor._validation import validate_labels, validate_sample_weight


class AccuracyMixin(ClassifierMixin):
    """Reads `y` as `fit` does. scikit-learn rejects dates, paths and integers beyond int64."""

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict(X)`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative sample weights. None weights all samples equally.

        Returns
        -------
        score : float
            The weighted fraction of correct predictions.
        """
        predictions = self.predict(X)
        if predictions.ndim == 2:
            return float(accuracy_score(y, predictions, sample_weight=sample_weight))
        predictions = np.asarray(predictions)
        labels = validate_labels(y, len(predictions), type(self).__name__)
        weights = validate_sample_weight(sample_weight, len(predictions))
        return compute_accuracy(labels, predictions, weights)


def compute_accuracy(labels: Array, predictions: Array, weights: FloatArray | None) -> float:
    """Return the weighted fraction of validated `labels` that equal `predictions`."""
    if isinstance(labels[0], str) != isinstance(predictions[0], str):
        raise ValueError(
            "y and classes_ must both hold strings, or neither; "
            f"got the label {labels[0]!r} and the class {predictions[0]!r}."
        )
    return float(np.average(labels == predictions, weights=weights))
