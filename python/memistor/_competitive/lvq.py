"""Learning vector quantization, a nearest-prototype classifier."""

from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

import memistor._memistor as _native
from memistor._accuracy import AccuracyMixin
from memistor._base import BaseModel, register_model, transactional_fit
from memistor._competitive.codebook import Codebook, accumulate_unit_sums
from memistor._competitive.kohonen_layer import draw_distinct_samples
from memistor._competitive.prototype_inputs import (
    validate_first_samples,
    validate_weights_and_samples,
)
from memistor._competitive.schedules import Schedule
from memistor._competitive.value_range import get_magnitude_limit, validate_points
from memistor._ffi import LVQEpochConfig
from memistor._preprocessing import compute_moments
from memistor._random import draw_seed, get_epoch_permutation
from memistor._state import State
from memistor._training import make_divergence_error, run_epochs
from memistor._typing import Array, Callback, FloatArray, IntArray, MatrixLike, RandomStateLike
from memistor._validation import (
    check_first_call_classes,
    encode_labels,
    validate_features,
    validate_labels,
    validate_sample_weight,
)
from memistor._validation.constraints import (
    ARRAY_LIKE,
    NON_NEGATIVE,
    NON_NEGATIVE_INT,
    POSITIVE,
    POSITIVE_INT,
    SEED,
    UNIT_INTERVAL,
    ArrayOfShape,
    Constraint,
    OneOf,
    RealInterval,
    TupleOf,
)

_K_MEANS_ITERATIONS = 5
# Twice the expected sum of two squared distances, so that ordinary GLVQ steps are not damped.
_DISTANCE_SUM_FACTOR = 4
# Training has diverged when a weight exceeds all samples and initial weights by this factor.
_MAX_WEIGHT_RATIO = 1000
_DIVERGENCE_HINT = (
    "The prototypes were repelled far from the data. Raise n_prototypes, lower learning_rate or "
    'window, or use rule="glvq".'
)


class LVQTrainingState(State):
    seed: int
    """The seed of the initial prototypes and of the sample order."""
    epoch_count: int = 0
    """The number of epochs in all training calls, which determines the learning rate."""
    max_magnitude: float = 0.0
    """The largest magnitude in all training samples and in the initial prototypes."""
    max_distance_sum: float = 0.0
    """The sum of squared distances above which GLVQ damps its step."""
    mean_sample_weight: float = 1.0
    """The mean nonzero sample weight of the first call, by which all sample weights are divided."""


@register_model
class LVQ(AccuracyMixin, BaseModel):
    """Learning vector quantization: a sample gets the class of its nearest prototype.

    Training attracts prototypes to samples of their own class and repels them from other samples.

    Parameters
    ----------
    n_prototypes : int, default=1
        The number of prototypes per class, but at most one per distinct sample. It is ignored if
        `init` gives the prototypes.
    rule : {"glvq", "lvq1", "lvq2.1"}, default="glvq"
        "lvq1" moves the nearest prototype. "lvq2.1" moves the nearest two, for samples close to the
        boundary between them. "glvq" moves the nearest correct and the nearest wrong prototype so
        as to reduce a smooth approximation of the error rate.
    init : "auto" or (prototypes, labels), default="auto"
        "auto" starts from the k-means centers of each class. Otherwise, an array of shape
        (n_units, n_features) and the class of each row. These labels then define `classes_`.
    learning_rate : float, default=0.1
        The learning rate of the first epoch.
    learning_rate_end : float, default=0.001
        The learning rate from epoch `max_iter` on. The decay in between is exponential.
    window : float, default=0.02
        The relative width of the window of "lvq2.1". A sample is inside if the ratio of its two
        distances exceeds `(1 - window) / (1 + window)`.
    beta : float, default=10.0
        The steepness of the sigmoid of "glvq". A larger value concentrates training on the class
        boundaries, and 0 weights all samples equally.
    max_iter : int, default=50
        The number of epochs of `fit`.
    shuffle : bool, default=True
        Whether each epoch visits the samples in a new random order.
    random_state : int, RandomState, Generator or None, default=None
        The seed for the initial prototypes and the sample order.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable or None, default=None
        Called with the model after each epoch. Training stops if it returns True.

    Attributes
    ----------
    weights_ : ndarray of shape (n_units, n_features)
        The prototypes.
    prototype_labels_ : ndarray of shape (n_units,)
        The class of each prototype.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    loss_curve_ : list of float
        For each epoch, the fraction of samples that were misclassified before their update.
    n_iter_ : int
        The number of epochs of the last training call.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of `X`, if it had string column names.

    References
    ----------
    T. Kohonen, "The self-organizing map", Proceedings of the IEEE 78(9), 1990.

    A. Sato and K. Yamada, "Generalized learning vector quantization", NIPS 8, 1995.

    Examples
    --------
    >>> net = LVQ(random_state=0).fit([[0], [1], [8], [9]], ["low", "low", "high", "high"])
    >>> net.predict([[2], [7]]).tolist()
    ['low', 'high']
    """

    n_features_in_: int
    weights_: FloatArray
    prototype_labels_: Array
    classes_: Array
    loss_curve_: list[float]
    n_iter_: int
    _training: LVQTrainingState

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "n_prototypes": POSITIVE_INT,
        "rule": OneOf("glvq", "lvq1", "lvq2.1"),
        "init": OneOf("auto") | TupleOf(ARRAY_LIKE, ARRAY_LIKE),
        "learning_rate": UNIT_INTERVAL,
        "learning_rate_end": RealInterval("[0, 1]"),
        "window": UNIT_INTERVAL,
        "beta": NON_NEGATIVE,
    }
    _loss_name = "error rate"

    def __init__(
        self,
        n_prototypes: int = 1,
        *,
        rule: Literal["glvq", "lvq1", "lvq2.1"] = "glvq",
        init: Literal["auto"] | tuple[MatrixLike, ArrayLike] = "auto",
        learning_rate: float = 0.1,
        learning_rate_end: float = 0.001,
        window: float = 0.02,
        beta: float = 10.0,
        max_iter: int = 50,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        self.n_prototypes = n_prototypes
        self.rule = rule
        self.init = init
        self.learning_rate = learning_rate
        self.learning_rate_end = learning_rate_end
        self.window = window
        self.beta = beta
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    @transactional_fit
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train new prototypes for `max_iter` epochs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The sample weights. A weight of k times the mean turns a learning rate α into
            `1 - (1 - α)**k`, and a sample of weight 0 is ignored.

        Returns
        -------
        self
            The fitted classifier.
        """
        self._reset_fitted_state()
        return self._train(X, y, None, sample_weight, self.max_iter)

    @transactional_fit
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run the next epoch of the schedule. A class gets its prototypes when it first occurs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class labels.
        classes : array-like of shape (n_classes,), default=None
            All class labels. The first call requires them unless `init` gives the prototypes.
        sample_weight : array-like of shape (n_samples,), default=None
            The sample weights, as in `fit`, relative to their mean in the first training call.

        Returns
        -------
        self
            The updated classifier.
        """
        if isinstance(self.init, str):
            check_first_call_classes(getattr(self, "classes_", None), classes)
        return self._train(X, y, classes, sample_weight, n_epochs=1)

    def predict(self, X: MatrixLike) -> Array:
        """Return the class of the nearest prototype. The lowest prototype index wins a tie.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class labels.
        """
        weights, samples = validate_weights_and_samples(self, X)
        winners = Codebook(weights).assign_units(samples).winners
        return self._validate_prototype_labels()[winners]

    def decision_function(self, X: MatrixLike) -> FloatArray:
        """Return the relative margin `(d_other - d_class) / (d_other + d_class)` of each class.

        These are the squared distances to the nearest prototype of that class and of any other.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Margins in [-1, 1]. With two classes, only the margin of `classes_[1]`.
        """
        weights, samples = validate_weights_and_samples(self, X)
        unit_classes = encode_labels(self._validate_prototype_labels(), self.classes_)[1]
        # The additional column provides a competing class if there is only one.
        distances = np.full((len(samples), len(self.classes_) + 1), np.inf, weights.dtype)
        for class_index in np.unique(unit_classes):
            codebook = Codebook(weights[unit_classes == class_index])
            distances[:, class_index] = codebook.assign_units(samples).distances
        smallest = np.partition(distances, 1, axis=1)
        own = distances[:, :-1]
        other = np.where(own == smallest[:, :1], smallest[:, 1:2], smallest[:, :1])
        # The ratio is defined for distances of 0 and infinity, unlike the formula above.
        ratios = np.divide(
            np.minimum(own, other), np.maximum(own, other), np.ones_like(own), where=own != other
        )
        margins: FloatArray = np.sign(other - own) * (1 - ratios**2) / (1 + ratios**2)
        return margins[:, 1] if len(self.classes_) == 2 else margins

    def _train(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None,
        sample_weight: ArrayLike | None,
        n_epochs: int,
    ) -> Self:
        if hasattr(self, "weights_"):
            self.weights_, samples = validate_weights_and_samples(self, X)
        else:
            samples = validate_first_samples(self, X)
            self._initialize_state(samples, classes)
        labels = validate_labels(y, len(samples), "LVQ")
        fitted_classes = getattr(self, "classes_", None)
        self.classes_, sample_classes = encode_labels(labels, fitted_classes, classes)
        relative_weights = self._normalize_sample_weight(sample_weight, len(samples))
        if relative_weights is not None and not relative_weights.all():
            rows = np.flatnonzero(relative_weights)
            samples, sample_classes = samples[rows], sample_classes[rows]
            relative_weights = relative_weights[rows]
        if relative_weights is not None and (relative_weights == 1).all():
            relative_weights = None
        n_trained_units = len(self.weights_) if self._training.epoch_count else 0
        unit_classes = self._add_missing_prototypes(samples, sample_classes, relative_weights)
        has_new_units = len(unit_classes) > n_trained_units
        if self.rule == "glvq" and (has_new_units or not self._training.max_distance_sum):
            mean_distance = _compute_mean_squared_distance(samples, self.weights_)
            self._training.max_distance_sum = max(
                self._training.max_distance_sum, _DISTANCE_SUM_FACTOR * mean_distance
            )
        schedule = Schedule(self.learning_rate, self.learning_rate_end, self.max_iter)
        training = self._training
        training.max_magnitude = max(training.max_magnitude, _native.compute_max_abs(samples))
        max_weight = min(
            _MAX_WEIGHT_RATIO * training.max_magnitude,
            get_magnitude_limit(samples.shape[1], samples.dtype),
        )

        def run_epoch() -> None:
            epoch = training.epoch_count
            learning_rates = np.array([schedule.get_value(epoch)], np.float64)
            if relative_weights is not None:
                learning_rates = 1 - (1 - learning_rates) ** relative_weights
            config = LVQEpochConfig(
                sample_classes=sample_classes,
                unit_classes=unit_classes,
                order=get_epoch_permutation(len(samples), self.shuffle, training.seed, epoch),
                rule=self.rule,
                learning_rates=learning_rates,
                window=self.window,
                beta=self.beta,
                max_distance_sum=training.max_distance_sum,
            )
            result = _native.train_lvq_epoch(self.weights_, samples, config)
            if not _native.compute_max_abs(result["weights"]) <= max_weight:
                raise make_divergence_error(epoch + 1, _DIVERGENCE_HINT)
            self.weights_ = result["weights"]
            self.loss_curve_.append(result["error_count"] / len(samples))
            training.epoch_count += 1

        run_epochs(self, n_epochs, run_epoch)
        return self

    def _initialize_state(self, samples: FloatArray, classes: ArrayLike | None) -> None:
        self._training = LVQTrainingState(seed=draw_seed(self.random_state))
        self.loss_curve_ = []
        if isinstance(self.init, str):
            self.weights_ = samples[:0]
            self.prototype_labels_ = np.empty(0)
            return
        weights = validate_features(self.init[0], name="init[0]")
        expected_shape = (len(self.init[1]), samples.shape[1])  # type: ignore[arg-type]
        if weights.shape != expected_shape:
            raise ValueError(
                f"init[0] has shape {weights.shape}; expected one row per label in init[1] and "
                f"one column per feature: {expected_shape}."
            )
        self.weights_ = validate_points(weights, "init[0]", samples.dtype)
        self._training.max_magnitude = _native.compute_max_abs(self.weights_)
        self.prototype_labels_ = validate_labels(self.init[1], len(weights), "LVQ")
        self.classes_ = encode_labels(self.prototype_labels_, None, classes)[0]

    def _normalize_sample_weight(
        self, sample_weight: ArrayLike | None, n_samples: int
    ) -> FloatArray | None:
        """Return the weights relative to the first call's mean, or None if there are none."""
        weights = validate_sample_weight(sample_weight, n_samples)
        if weights is None:
            return None
        if not self._training.epoch_count:
            # The sum of the weights may overflow.
            fractions = weights[weights > 0] / weights.max()
            self._training.mean_sample_weight = float(fractions.mean() * weights.max())
        return weights / self._training.mean_sample_weight

    def _add_missing_prototypes(
        self, samples: FloatArray, sample_classes: IntArray, sample_weight: FloatArray | None
    ) -> IntArray:
        """Give prototypes to each class of the samples that has none. Return all class indices."""
        weights = [self.weights_]
        unit_classes: IntArray = np.empty(0, np.int64)
        if len(self.weights_):
            unit_classes = encode_labels(self._validate_prototype_labels(), self.classes_)[1]
        for class_index in np.setdiff1d(np.flatnonzero(np.bincount(sample_classes)), unit_classes):
            rows = np.flatnonzero(sample_classes == class_index)
            class_weights = None if sample_weight is None else sample_weight[rows]
            weights.append(
                _compute_centers(
                    samples[rows], class_weights, self.n_prototypes, self._training.seed
                )
            )
            unit_classes = np.append(unit_classes, np.full(len(weights[-1]), class_index))
        self.weights_ = np.concatenate(weights)
        self.prototype_labels_ = self.classes_[unit_classes]
        return unit_classes

    def _validate_prototype_labels(self) -> Array:
        labels = np.asarray(self.prototype_labels_)
        if labels.shape != (len(self.weights_),):
            raise ValueError(
                f"prototype_labels_ has shape {labels.shape}; expected one label per row of "
                f"weights_: ({len(self.weights_)},)."
            )
        return labels

    def _get_state_constraints(self) -> dict[str, Constraint]:
        return {
            "weights_": ArrayOfShape(None, self.n_features_in_),
            "prototype_labels_": ArrayOfShape(len(self.weights_), finite=False),
            "_training.seed": SEED,
            "_training.max_distance_sum": NON_NEGATIVE,
            "_training.max_magnitude": NON_NEGATIVE,
            "_training.mean_sample_weight": POSITIVE,
            "_training.epoch_count": NON_NEGATIVE_INT,
        }


def _compute_mean_squared_distance(samples: FloatArray, weights: FloatArray) -> float:
    """Return the mean over all pairs of a sample and a prototype."""
    first = compute_moments(samples)
    second = compute_moments(weights)
    return float(np.sum(first.std**2 + second.std**2 + (first.mean - second.mean) ** 2))


def _compute_centers(
    samples: FloatArray, sample_weight: FloatArray | None, max_count: int, seed: int
) -> FloatArray:
    """Return at most `max_count` k-means centers, starting from distinct samples."""
    centers = samples[:1].copy()
    if max_count > 1:
        centers = samples[draw_distinct_samples(samples, np.arange(len(samples)), max_count, seed)]
    winners: IntArray = np.zeros(len(samples), np.int64)
    for _ in range(_K_MEANS_ITERATIONS if len(centers) > 1 else 1):
        if len(centers) > 1:
            winners = Codebook(centers).assign_units(samples).winners
        sums = np.zeros((len(centers), samples.shape[1] + 1))
        accumulate_unit_sums(sums, samples, winners, sample_weight)
        has_samples = sums[:, -1] > 0
        centers[has_samples] = sums[has_samples, :-1] / sums[has_samples, -1:]
    return centers
