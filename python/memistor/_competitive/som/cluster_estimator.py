"""A clusterer that trains a SOM and then clusters its units."""

import functools
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from memistor._base import register_model, transactional_fit
from memistor._competitive.codebook import Codebook, Metric
from memistor._competitive.kohonen_layer import Neighborhood
from memistor._competitive.lattice import ShapeLike
from memistor._competitive.schedules import Decay
from memistor._competitive.som import queries
from memistor._competitive.som.analysis import BaseAnalyzableSOM
from memistor._competitive.som.clustering import METHOD_CONSTRAINT, ClusterMethod
from memistor._competitive.som.dataset import BlockDataset
from memistor._typing import Callback, FloatArray, IntArray, MatrixLike, RandomStateLike
from memistor._validation import check_fitted
from memistor._validation.constraints import (
    NONE,
    POSITIVE_INT,
    ArrayOfShape,
    Constraint,
    IntegerInterval,
)


@register_model
class SOMClustering(ClusterMixin, BaseAnalyzableSOM):
    """Clustering in two stages: a SOM quantizes the samples, and `cluster` partitions its units.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters, at most the number of units that win a sample. None selects it.
    method : {"auto", "ward", "average"}, default="auto"
        The method of `cluster`. "auto" finds clusters of any shape and size.
    shape : int, tuple of int or None, default=None
        `(n_rows, n_columns)`, or `(n_units,)` or `n_units` for a line. None selects about
        `5·√n_samples` units, at most 2,500, with an aspect ratio that follows the data.
    lattice, wrap, algorithm, neighborhood, metric, standardize, init : optional
        The lattice, the learning rule, the distance and the initial weights, as in `SOM`.
    sigma, sigma_end, learning_rate, learning_rate_end, decay, decay_every : optional
        The schedules of the radius and the learning rate, as in `SOM`.
    max_iter, shuffle, partial_fit_steps, warm_start, random_state, verbose, callback : optional
        The control of training, as in `SOM`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each sample in the last call to `fit` or `partial_fit`.
    unit_clusters_ : ndarray of shape (n_units,)
        The cluster of each unit.
    n_clusters_ : int
        The number of clusters.
    winners_ : ndarray of shape (n_samples,)
        The winner of each sample in the last call to `fit` or `partial_fit`.
    weights_ : ndarray of shape (n_units, n_features)
        The codebook. The other attributes of `SOM`, such as `shape_` and `positions_`, exist too.

    See Also
    --------
    SOM : The model whose `predict` returns units.

    References
    ----------
    J. Vesanto and E. Alhoniemi, "Clustering of the self-organizing map", IEEE Transactions on
    Neural Networks 11(3), 2000.

    Examples
    --------
    >>> SOMClustering(2).fit_predict([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    array([0, 0, 0, 1, 1, 1])
    """

    winners_: IntArray
    unit_clusters_: IntArray
    n_clusters_: int

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        **BaseAnalyzableSOM._param_constraints,
        "n_clusters": NONE | POSITIVE_INT,
        "method": METHOD_CONSTRAINT,
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        method: ClusterMethod = "auto",
        *,
        shape: ShapeLike | None = None,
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
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        super().__init__(
            shape=shape,
            lattice=lattice,
            wrap=wrap,
            algorithm=algorithm,
            neighborhood=neighborhood,
            sigma=sigma,
            sigma_end=sigma_end,
            learning_rate=learning_rate,
            learning_rate_end=learning_rate_end,
            decay=decay,
            decay_every=decay_every,
            metric=metric,
            standardize=standardize,
            init=init,
            max_iter=max_iter,
            shuffle=shuffle,
            partial_fit_steps=partial_fit_steps,
            warm_start=warm_start,
            random_state=random_state,
            verbose=verbose,
            callback=callback,
        )
        self.n_clusters = n_clusters
        self.method = method

    @transactional_fit
    def fit(self, X: MatrixLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the SOM for `max_iter` epochs, and cluster its units.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The training samples. A Dask array requires `algorithm="batch"`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample, as in `SOM.fit`.

        Returns
        -------
        self
            The fitted clusterer.
        """
        self._reset_unless_warm_start()
        self._fit(self._create_training_dataset(X), sample_weight, self._finish_epoch)
        self._update_clusters(self.n_clusters)
        return self

    @transactional_fit
    def partial_fit(
        self, X: MatrixLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Apply the online rule as `SOM.partial_fit` does, and cluster the units again.

        The labels may change in each call. There are fewer than `n_clusters` clusters until that
        many units have won a sample.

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
            The updated clusterer.
        """
        self._partial_fit(self._create_training_dataset(X), sample_weight, self._finish_epoch)
        self._update_clusters(self._get_attainable_cluster_count())
        return self

    def predict(self, X: MatrixLike) -> IntArray:
        """Return the cluster of each sample's winner, or the largest cluster if it has only NaN.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The cluster labels; a lazy Dask array for Dask input.
        """
        check_fitted(self)
        query = functools.partial(
            _predict_clusters, self.unit_clusters_, self._find_largest_cluster()
        )
        return self._run_query(X, query)

    def _finish_epoch(self, _sample_weight: FloatArray) -> None:
        # Training has just written the winners to `labels_`.
        self.winners_ = self.labels_
        if self.callback:
            self._update_clusters(self._get_attainable_cluster_count())

    def _get_attainable_cluster_count(self) -> int | None:
        n_nonempty_units = int(np.count_nonzero(self._training.hit_counts))
        return None if self.n_clusters is None else min(self.n_clusters, n_nonempty_units)

    def _update_clusters(self, n_clusters: int | None) -> None:
        self.unit_clusters_ = self.cluster(n_clusters, self.method)
        self.n_clusters_ = int(self.unit_clusters_.max()) + 1
        self.labels_ = self.unit_clusters_[self.winners_]
        self.labels_[self._training.all_nan_indices] = self._find_largest_cluster()

    def _find_largest_cluster(self) -> int:
        return int(np.bincount(self.unit_clusters_, self._training.hit_counts).argmax())

    def _get_state_constraints(self) -> dict[str, Constraint]:
        n_units = self._lattice.n_units
        return super()._get_state_constraints() | {
            "winners_": ArrayOfShape(np.size(getattr(self, "labels_", []))),
            "unit_clusters_": ArrayOfShape(n_units),
            "n_clusters_": IntegerInterval(1, n_units),
        }


def _predict_clusters(
    unit_clusters: IntArray, largest_cluster: int, codebook: Codebook, dataset: BlockDataset
) -> IntArray:
    labels = unit_clusters[queries.find_winners(codebook, dataset)]
    labels[dataset.all_nan_indices] = largest_cluster
    return labels
