"""The SOM as an unsupervised transformer, whose `predict` returns unit indices."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from memistor._base import register_model, transactional_fit
from memistor._competitive.kohonen_layer import validate_initial_weights
from memistor._competitive.lattice import ShapeLike
from memistor._competitive.som.analysis import BaseAnalyzableSOM
from memistor._competitive.som.dataset import BlockDataset
from memistor._competitive.som.format_v1 import migrate_som
from memistor._competitive.value_range import validate_points
from memistor._typing import IntArray, MatrixLike
from memistor._validation import get_float_dtype, validate_features


@register_model
class SOM(BaseAnalyzableSOM):
    """A self-organizing map: a lattice of prototypes in which adjacent units have similar weights.

    The winner of a sample is the unit nearest by direct subtraction, with the lowest index on a
    tie. NaN is a missing value. Sparse, memory-mapped and Dask input is read block by block.

    Parameters
    ----------
    shape : int, tuple of int or None, default=None
        `(n_rows, n_columns)`, or `(n_units,)` or `n_units` for a line. None selects about
        `5·√n_samples` units, at most 2,500, with an aspect ratio that follows the data.
    lattice : {"rectangular", "hexagonal"}, default="rectangular"
        The shape of the cells.
    wrap : bool or (bool, bool), default=False
        Whether the lattice is periodic: a ring or a torus. A pair sets the row axis and the column
        axis separately.
    algorithm : {"batch", "online"}, default="batch"
        "batch" moves every unit to a weighted mean once per epoch. "online" updates the units
        after each sample.
    neighborhood : {"gaussian", "bubble"}, default="gaussian"
        The neighborhood function. "bubble" updates all units within `sigma` steps of the winner
        equally, where a diagonal is one step.
    sigma : float or None, default=None
        The neighborhood radius in the first update. With 0, only the winner is updated. None means
        a third of the longer side.
    sigma_end : float or None, default=None
        The radius in the last update. None means 0.75, or 1 for "bubble", and proportionally less
        if the longer side has fewer than 6 units.
    learning_rate : float, default=0.5
        The online rule's learning rate in the first update.
    learning_rate_end : float, default=0.01
        The online rule's learning rate in the last update.
    decay : {"exponential", "linear"}, default="exponential"
        The schedule of the radius and the learning rate. It is linear if either end is 0.
    decay_every : int, default=1
        The number of samples between the online rule's decay steps.
    metric : {"euclidean", "cosine", "manhattan"}, default="euclidean"
        The distance that selects the winner. With every metric, units move toward means.
    standardize : bool, default=False
        Whether to compute distances on standardized features. `weights_` keeps the data's units.
    init : {"pca", "sample"} or array-like of shape (n_units, n_features), default="pca"
        The initial weights: a plane along the principal components, distinct training samples, or
        the given array, which may also have the shape `(*shape, n_features)`.
    max_iter : int, default=20
        The number of epochs.
    shuffle : bool, default=True
        Whether each online epoch visits the samples in a new random order.
    partial_fit_steps : int or None, default=None
        The number of samples over which the schedules of `partial_fit` decay. None selects
        schedules that need no length: the radius decays over 5 samples per unit, and the learning
        rate like 1/t.
    warm_start : bool, default=False
        Whether `fit` continues from the current weights. It resumes a schedule that `callback`
        stopped, and otherwise runs `max_iter` epochs with the final radius and learning rate.
    random_state : int, RandomState, Generator or None, default=None
        The seed for the sample order and for `init="sample"`.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable or None, default=None
        Called with the model after each epoch. Training stops if it returns True.

    Attributes
    ----------
    weights_ : ndarray of shape (n_units, n_features)
        The codebook. Unit `row * n_columns + column` is at that row and column of the lattice.
    shape_ : tuple of int
        The shape of the lattice.
    positions_ : ndarray of shape (n_units, 2)
        The vertical and horizontal coordinates of the units, with nearest neighbors 1 apart.
    mean_ : ndarray of shape (n_features,) or None
        The feature means, if `standardize` is true.
    scale_ : ndarray of shape (n_features,) or None
        The feature scales, if `standardize` is true.
    labels_ : ndarray of shape (n_samples,)
        The winner of each sample in the last call to `fit` or `partial_fit`.
    loss_curve_ : list of float
        The quantization error after each epoch.
    n_iter_ : int
        The number of epochs in the last call to `fit` or `partial_fit`.
    n_features_in_ : int
        The number of features seen in training.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of `X`, if it had string column names.

    See Also
    --------
    SOMClassifier : A SOM whose units predict class labels.

    References
    ----------
    T. Kohonen, "Self-Organizing Maps", 3rd edition, Springer, 2001.

    Examples
    --------
    >>> som = SOM((3,)).fit([[0.0], [0.1], [5.0], [5.1], [10.0], [10.1]])
    >>> som.predict([[9.0], [1.0]])
    array([2, 0])
    """

    _migrate_format_v1 = staticmethod(migrate_som)

    @classmethod
    def from_weights(
        cls, weights: MatrixLike, shape: ShapeLike | None = None, **params: Any
    ) -> Self:
        """Create a fitted SOM from a copy of `weights`.

        Each unit counts as one training sample of weight 1. With `standardize=True`, the means and
        the scales are those of `weights`.

        Parameters
        ----------
        weights : array-like of shape (n_units, n_features) or (n_rows, n_columns, n_features)
            The codebook.
        shape : int, tuple of int or None, default=None
            The shape of the lattice. It may be None if `weights` has three dimensions.
        **params
            Other parameters of `SOM`.

        Returns
        -------
        SOM
            The fitted SOM.
        """
        is_grid = np.ndim(weights) == 3
        if shape is None:
            if not is_grid:
                raise ValueError(
                    "from_weights requires shape unless weights has 3 dimensions; got shape=None "
                    f"and weights of shape {np.shape(weights)}."
                )
            shape = np.shape(weights)[:2]
        som = cls(shape, **params)
        som._validate_params()
        if is_grid:
            som.n_features_in_ = np.shape(weights)[-1]
        else:
            weights = validate_features(weights, som, reset=True, name="weights")
        dtype = get_float_dtype(weights)
        weights = validate_points(np.asanyarray(weights), "weights", dtype)
        som._set_lattice(shape)
        som.weights_ = validate_initial_weights(
            weights, "weights", som._lattice.shape, som.n_features_in_, dtype
        )
        sample_weight = np.ones(len(som.weights_))
        _, scale_pending_mask = som._fit_scales(BlockDataset(som.weights_, dtype), sample_weight)
        som._reset_training_state(scale_pending_mask)
        som._training.hit_counts = sample_weight
        som._training.mean_sample_weight = 1.0
        som.n_iter_ = 0
        return som

    @transactional_fit
    def fit(self, X: MatrixLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the SOM for `max_iter` epochs.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The training samples. A Dask array requires `algorithm="batch"`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample. Under the online rule, a weight of k times the mean has the
            effect of k consecutive updates.

        Returns
        -------
        self
            The fitted SOM.
        """
        self._reset_unless_warm_start()
        self._fit(self._create_training_dataset(X), sample_weight)
        return self

    @transactional_fit
    def partial_fit(
        self, X: MatrixLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Apply the online rule once per sample.

        The schedules decay over `partial_fit_steps` samples and then hold their final values, as
        they do after `fit`. The first call sets the initial weights, the scales for `standardize`,
        and the size if `shape` is None.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The next batch of training samples.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample, taken relative to the mean of all weights seen so far.

        Returns
        -------
        self
            The updated SOM.
        """
        self._partial_fit(self._create_training_dataset(X), sample_weight)
        return self

    def fit_predict(
        self, X: MatrixLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> IntArray:
        """Train the SOM, and return the winner of each training sample.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The training samples. A Dask array requires `algorithm="batch"`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The unit indices, `labels_`.
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: MatrixLike) -> IntArray:
        """Return the index of each sample's winner, as `winners` does.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The unit indices; a lazy Dask array for Dask input.
        """
        return self.winners(X)

    def score(self, X: MatrixLike, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the negative quantization error, so that higher is better.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample in the mean.

        Returns
        -------
        float
            The negative of the mean distance from a sample to its winner.
        """
        return -self.quantization_error(X, sample_weight)
