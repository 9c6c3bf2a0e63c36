"""The SOM as a classifier, in which each unit predicts the majority class of its samples."""

import functools
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from memistor._accuracy import AccuracyMixin, compute_accuracy
from memistor._base import register_model, transactional_fit
from memistor._competitive.codebook import Codebook, Metric
from memistor._competitive.kohonen_layer import Neighborhood
from memistor._competitive.lattice import ShapeLike
from memistor._competitive.schedules import Decay
from memistor._competitive.som.analysis import BaseAnalyzableSOM
from memistor._competitive.som.dataset import BlockDataset
from memistor._competitive.som.format_v1 import migrate_som_classifier
from memistor._competitive.som.queries import find_winners
from memistor._competitive.som.votes import VoteSummary
from memistor._typing import (
    Array,
    BoolArray,
    Callback,
    FloatArray,
    IntArray,
    MatrixLike,
    RandomStateLike,
)
from memistor._validation import (
    check_first_call_classes,
    check_fitted,
    check_sample_count,
    encode_labels,
    validate_labels,
    validate_sample_weight,
)
from memistor._validation.constraints import (
    NONE,
    POSITIVE,
    ArrayOfShape,
    Constraint,
    IntegerInterval,
    Predicate,
    SequenceOf,
)
from memistor._validation.labels import is_label_present

_NO_CLASS = -1
"""The class index of an unlabeled sample."""


@register_model
class SOMClassifier(AccuracyMixin, BaseAnalyzableSOM):
    """A self-organizing map in which the training samples that a unit wins vote for its class.

    The labels do not affect the weights. A unit without votes uses those of the nearest unit that
    has some. The parameters and the analysis methods are those of `SOM`.

    Parameters
    ----------
    shape : int, tuple of int or None, default=None
        `(n_rows, n_columns)`, or `(n_units,)` or `n_units` for a line. None selects about
        `5·√n_samples` units, at most 2,500, with an aspect ratio that follows the data.
    unlabeled : int, float, str or None, default=None
        The label, such as -1, of samples that train the SOM but cast no vote. NaN stands for every
        missing label, including None and `pandas.NA`. `score` ignores these samples.
    lattice, wrap, algorithm, neighborhood, metric, standardize, init : optional
        The lattice, the learning rule, the distance and the initial weights, as in `SOM`.
    sigma, sigma_end, learning_rate, learning_rate_end, decay, decay_every : optional
        The schedules of the radius and the learning rate, as in `SOM`.
    max_iter, shuffle, partial_fit_steps, warm_start, random_state, verbose, callback : optional
        The control of training, as in `SOM`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    votes_ : ndarray of shape (n_units, n_classes)
        The total weight of the samples of each class that each unit has won. It is an estimate
        after more than one call to `partial_fit`.
    labels_ : ndarray of shape (n_samples,)
        The winner of each sample in the last call to `fit` or `partial_fit`.
    weights_ : ndarray of shape (n_units, n_features)
        The codebook. The other attributes of `SOM`, such as `shape_` and `positions_`, exist too.

    See Also
    --------
    SOM : The unsupervised model.

    References
    ----------
    T. Kohonen, "Self-Organizing Maps", 3rd edition, Springer, 2001.

    Examples
    --------
    >>> X, y = [[0.0], [0.1], [5.0], [5.1]], ["low", "low", "high", "high"]
    >>> SOMClassifier((4,)).fit(X, y).predict([[1.0], [4.0]])
    array(['low', 'high'], dtype='<U4')
    """

    classes_: Array
    votes_: FloatArray
    _vote_summary: VoteSummary | None
    """What `partial_fit` keeps of earlier batches. None after `fit`."""

    _param_constraints: ClassVar[dict[str, Constraint]] = BaseAnalyzableSOM._param_constraints | {
        "unlabeled": NONE | Predicate("a number or a string", np.isscalar)
    }
    _migrate_format_v1 = staticmethod(migrate_som_classifier)

    def __init__(
        self,
        shape: ShapeLike | None = None,
        *,
        lattice: Literal["rectangular", "hexagonal"] = "rectangular",
        wrap: bool | tuple[bool, bool] = False,
        algorithm: Literal["batch", "online"] = "batch",
        neighborhood: Neighborhood = "gaussian",
        sigma: float | None = None,
        sigma_end: float | None = None,
        learning_rate: float = 0.5,
        learning_rate_end: float = 0.01,
        decay: Decay = "exponential",
        decay_every: int = 1,
        metric: Metric = "euclidean",
        standardize: bool = False,
        init: Literal["pca", "sample"] | MatrixLike = "pca",
        max_iter: int = 20,
        shuffle: bool = True,
        partial_fit_steps: int | None = None,
        warm_start: bool = False,
        unlabeled: float | str | None = None,
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        # scikit-learn reads the parameters from this signature, so it repeats the base class's.
        params = {name: value for name, value in locals().items() if name != "self"}
        self.__dict__.update(params)

    @transactional_fit
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train the SOM for `max_iter` epochs, and count the votes.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The training samples. A Dask array requires `algorithm="batch"`.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample. Under the online rule, a weight of k times the mean has the
            effect of k consecutive updates.

        Returns
        -------
        self
            The fitted classifier.
        """
        self._reset_unless_warm_start()
        dataset = self._create_training_dataset(X)
        class_indices = self._encode_labels(y, dataset.n_samples)
        self._vote_summary = None

        def update_votes(resolved_weight: FloatArray) -> None:
            self.votes_ = self._count_votes(self.labels_, class_indices, resolved_weight)

        self._fit(dataset, sample_weight, update_votes)
        return self

    @transactional_fit
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Apply the online rule once per sample, as `SOM.partial_fit` does, and update the votes.

        The model keeps one summary per unit and class, from which it recounts the earlier votes as
        the weights change. It keeps no samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The next batch of training samples.
        y : array-like of shape (n_samples,)
            The class labels.
        classes : array-like of shape (n_classes,), default=None
            All class labels that can occur. Required in the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample, taken relative to the mean of all weights seen so far.

        Returns
        -------
        self
            The updated classifier.
        """
        check_first_call_classes(getattr(self, "classes_", None), classes)
        dataset = self._create_training_dataset(X)
        class_indices = self._encode_labels(y, dataset.n_samples, classes)
        previous_summary = self._get_vote_summary() if hasattr(self, "votes_") else None

        def update_votes(resolved_weight: FloatArray) -> None:
            codebook = self._get_codebook()
            self.votes_ = self._count_votes(self.labels_, class_indices, resolved_weight)
            if previous_summary is None or len(previous_summary.positions) == 0:
                self._vote_summary = VoteSummary.from_votes(self.votes_, codebook.weights)
                return
            units = _find_nearest_units(codebook, previous_summary.positions)
            self._vote_summary = previous_summary.merge_votes(units, self.votes_, codebook.weights)
            self.votes_ += self._count_votes(
                units, previous_summary.class_indices, previous_summary.vote_counts
            )

        self._partial_fit(dataset, sample_weight, update_votes)
        return self

    def predict(self, X: MatrixLike) -> Array:
        """Return the class with the most votes in each sample's winner.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class labels; a lazy Dask array for Dask input.
        """
        check_fitted(self)
        return self._run_query(X, functools.partial(_predict_classes, self.classes_, self.votes_))

    def predict_proba(self, X: MatrixLike) -> FloatArray:
        """Return each class's fraction of the votes in each sample's winner.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The fractions in the order of `classes_`; a lazy Dask array for Dask input.
        """
        check_fitted(self)
        return self._run_query(X, functools.partial(_predict_vote_fractions, self.votes_))

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the labeled samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,)
            The true labels. Samples with the label `unlabeled` are ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the samples.

        Returns
        -------
        float
            The weighted fraction of correct predictions.
        """
        if self.unlabeled is None:
            return super().score(X, y, sample_weight)
        predictions = np.asarray(self.predict(X))
        labels, is_labeled = self._drop_unlabeled(y, len(predictions))
        weights = validate_sample_weight(sample_weight, len(predictions))
        labeled_weights = None if weights is None else weights[is_labeled]
        return compute_accuracy(labels, predictions[is_labeled], labeled_weights)

    def _drop_unlabeled(self, y: ArrayLike, n_samples: int) -> tuple[Array, BoolArray]:
        """Return the labels other than `unlabeled`, and the mask of their samples."""
        if self.unlabeled is None or y is None:
            return validate_labels(y, n_samples, type(self).__name__), np.ones(n_samples, bool)
        # Converting a list would turn a numeric marker among strings into a string.
        values = column_or_1d(np.array(y, object if isinstance(y, list | tuple) else None))
        check_sample_count(values, n_samples, "y")
        is_labeled = ~_match_label(values, self.unlabeled)
        labels = values[is_labeled]
        if len(labels):
            labels = validate_labels(labels, len(labels), type(self).__name__)
        return labels, is_labeled

    def _encode_labels(
        self, y: ArrayLike, n_samples: int, classes: ArrayLike | None = None
    ) -> IntArray:
        """Return each label's index into `classes_`, which the first call sets."""
        labels, is_labeled = self._drop_unlabeled(y, n_samples)
        fitted_classes = getattr(self, "classes_", None)
        if classes is not None and self.unlabeled is not None:
            classes = self._drop_unlabeled(classes, np.size(classes))[0]
        if len(labels) == 0:
            if fitted_classes is None and classes is None:
                raise ValueError(
                    f"Every label of y is unlabeled={self.unlabeled!r}; expected a class."
                )
            labels = np.asarray(classes if fitted_classes is None else fitted_classes)[:0]
        class_indices = np.full(n_samples, _NO_CLASS)
        self.classes_, class_indices[is_labeled] = encode_labels(labels, fitted_classes, classes)
        return class_indices

    def _get_vote_summary(self) -> VoteSummary:
        """After `fit`, each unit represents the samples that it won."""
        return self._vote_summary or VoteSummary.from_votes(
            self.votes_, self._get_codebook().weights
        )

    def _count_votes(
        self, winners: IntArray, class_indices: IntArray, sample_weight: FloatArray
    ) -> FloatArray:
        n_units = len(self.weights_)
        n_classes = len(self.classes_)
        is_labeled = class_indices != _NO_CLASS
        cells = (winners * n_classes + class_indices)[is_labeled]
        votes = np.bincount(cells, sample_weight[is_labeled], n_units * n_classes)
        return votes.reshape(n_units, n_classes).astype(np.float64)

    def _get_state_constraints(self) -> dict[str, Constraint]:
        n_classes = len(self.classes_)
        constraints = super()._get_state_constraints()
        constraints["votes_"] = ArrayOfShape(len(self.weights_), n_classes)
        if self._vote_summary is not None:
            size = len(self._vote_summary.vote_counts)
            class_index = IntegerInterval(0, n_classes - 1)
            constraints |= {
                "_vote_summary.positions": ArrayOfShape(size, self.n_features_in_),
                "_vote_summary.class_indices": SequenceOf(class_index, size, size),
                "_vote_summary.vote_counts": SequenceOf(POSITIVE, size, size),
            }
        return constraints


def _match_label(labels: Array, expected: float | str) -> BoolArray:
    """Return a mask of the labels that equal `expected`, or that are missing if it is NaN."""
    is_present = labels == labels if labels.dtype != object else list(map(is_label_present, labels))
    is_missing = np.logical_not(is_present)
    if expected != expected:
        return is_missing
    is_match = np.zeros(len(labels), bool)
    # NumPy converts a number in an array of strings to a string.
    is_match[~is_missing] = labels[~is_missing] == (
        str(expected) if labels.dtype.kind == "U" else expected
    )
    return is_match


def _predict_classes(
    classes: Array, votes: FloatArray, codebook: Codebook, dataset: BlockDataset
) -> Array:
    class_indices = votes.argmax(axis=1)[_find_labeled_units(votes, codebook, dataset)]
    if len(dataset.all_nan_indices):
        class_indices[dataset.all_nan_indices] = votes.sum(axis=0).argmax()
    return classes[class_indices]


def _predict_vote_fractions(
    votes: FloatArray, codebook: Codebook, dataset: BlockDataset
) -> FloatArray:
    totals = votes.sum(axis=1, keepdims=True)
    fractions = (votes / np.where(totals > 0, totals, 1)).astype(dataset.dtype)
    probabilities = fractions.take(_find_labeled_units(votes, codebook, dataset), axis=0)
    if len(dataset.all_nan_indices):
        # A sample without any value gets the class priors.
        probabilities[dataset.all_nan_indices] = votes.sum(axis=0) / totals.sum()
    return probabilities


def _find_labeled_units(votes: FloatArray, codebook: Codebook, dataset: BlockDataset) -> IntArray:
    """Return each sample's winner or, if that has no votes, the nearest unit to it that has."""
    return replace_unlabeled_units(votes, codebook, find_winners(codebook, dataset))


def replace_unlabeled_units(votes: FloatArray, codebook: Codebook, winners: IntArray) -> IntArray:
    """Replace each unit in `winners` that has no votes by the nearest unit that has."""
    has_votes = np.asarray(votes.any(axis=1))
    winner_has_votes = has_votes[winners]
    if winner_has_votes.all():
        return winners
    if not has_votes.any():
        raise ValueError("The SOM has no votes; expected training on at least one labeled sample.")
    unlabeled_units = np.unique(winners[~winner_has_votes])
    labeled_codebook = codebook._replace(weights=codebook.weights[has_votes])
    nearest = _find_nearest_units(labeled_codebook, codebook.weights[unlabeled_units])
    fallback_units = np.arange(len(votes))
    fallback_units[unlabeled_units] = np.flatnonzero(has_votes)[nearest]
    return fallback_units[winners]


def _find_nearest_units(codebook: Codebook, X: FloatArray) -> IntArray:
    return find_winners(codebook, BlockDataset(X, codebook.weights.dtype))
