"""The methods that analyze a fitted SOM, which all SOM estimators share."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from memistor._competitive.som import queries
from memistor._competitive.som.anomaly import compute_anomaly_scores
from memistor._competitive.som.base import BaseSOM
from memistor._competitive.som.clustering import METHOD_CONSTRAINT, ClusterMethod, cluster_units
from memistor._competitive.som.density import LastUpdate
from memistor._competitive.som.embedding import compute_embedding
from memistor._typing import FloatArray, IntArray, MatrixLike
from memistor._validation import check_fitted
from memistor._validation.constraints import NONE, POSITIVE_INT, validate_parameter
from memistor._validation.imputation import wrap_imputed_values


class BaseAnalyzableSOM(BaseSOM):
    """Base class of the SOM estimators."""

    def winners(self, X: MatrixLike) -> IntArray:
        """Return the index of each sample's winner, which is its nearest unit.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The unit indices; a lazy Dask array for Dask input.
        """
        return self._run_query(X, queries.find_winners)

    def transform(self, X: MatrixLike) -> FloatArray:
        """Return the distance from each sample to each unit.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
            The distances in the SOM's metric; a lazy Dask array for Dask input.
        """
        return self._run_query(X, queries.compute_all_distances)

    def compute_bmu_distances(self, X: MatrixLike) -> FloatArray:
        """Return each sample's distance to its winner, which is its best-matching unit.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The distances in the SOM's metric; a lazy Dask array for Dask input.
        """
        return self._run_query(X, queries.compute_winner_distances)

    def anomaly_score(self, X: MatrixLike) -> FloatArray:
        """Return each sample's distance to the bulk of the training data.

        The score combines the distance from the sample to its winner with the radius around the
        winner that holds up to 5% of the training samples. It is therefore large for an outlier and
        for a small distant group, even if training has placed a unit there.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The scores in the SOM's metric, with NaN for a sample that has only NaN; a lazy Dask
            array for Dask input.
        """
        check_fitted(self)
        query = functools.partial(
            compute_anomaly_scores, self._training.hit_counts, self._get_training_error()
        )
        return self._run_query(X, query)

    def score_samples(self, X: MatrixLike) -> FloatArray:
        """Return the negative of `anomaly_score`, so that an outlier is low, as in scikit-learn.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The negative scores; a lazy Dask array for Dask input.
        """
        return -self.anomaly_score(X)

    def embed_samples(self, X: MatrixLike) -> FloatArray:
        """Return a continuous position on the lattice for each sample.

        The position is interpolated between those of the sample's nearest units.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The vertical and horizontal coordinates in the frame of `positions_`, with NaN for a
            sample that has only NaN; a lazy Dask array for Dask input.
        """
        check_fitted(self)
        return self._run_query(X, functools.partial(compute_embedding, self._lattice))

    def impute(self, X: MatrixLike) -> MatrixLike:
        """Replace each NaN by the corresponding weight of the sample's winner.

        With the cosine metric, the winner is first scaled to fit the sample's known values.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples, which are not modified.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The imputed copy. A data frame, an AnnData, a sparse matrix or a Dask array keeps its
            kind, and the complete columns of a data frame are unchanged.
        """
        return wrap_imputed_values(self._run_query(X, queries.impute_missing), X)

    def quantization_error(self, X: MatrixLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean distance from a sample to its winner.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples. Those with only NaN are ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample in the mean.

        Returns
        -------
        float
            The quantization error in the SOM's metric.
        """
        codebook, dataset = self._prepare_query(X)
        return dataset.compute_mean(dataset.assign_units(codebook).distances, sample_weight)

    def topographic_error(self, X: MatrixLike) -> float:
        """Return the fraction of samples whose two nearest units are not adjacent.

        Units are adjacent if their cells share an edge or a corner.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples. Those with only NaN are ignored.

        Returns
        -------
        float
            The topographic error, from 0 to 1.
        """
        codebook, dataset = self._prepare_query(X)
        is_adjacent = self._lattice.to_native().are_adjacent(
            dataset.find_two_nearest_units(codebook)
        )
        return dataset.compute_mean(~is_adjacent)

    def hits(self, X: MatrixLike) -> IntArray:
        """Count the samples that each unit wins.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask array of shape (n_samples, n_features)
            The samples. Those with only NaN are ignored.

        Returns
        -------
        ndarray of shape `shape_`
            The hit counts.
        """
        codebook, dataset = self._prepare_query(X)
        winners = dataset.drop_all_nan(dataset.assign_units(codebook).winners)
        return np.bincount(winners, minlength=len(self.weights_)).reshape(self._lattice.shape)

    def u_matrix(self) -> FloatArray:
        """Return each unit's mean distance to the units with which it shares an edge.

        Returns
        -------
        ndarray of shape `shape_`
            The U-matrix in the SOM's metric. High values mark the borders between clusters.
        """
        return queries.compute_u_matrix(self._get_codebook(), self._lattice)

    def cluster(self, n_clusters: int | None = None, method: ClusterMethod = "auto") -> IntArray:
        """Partition the units into clusters, each of which has won training samples.

        `som.cluster()[som.winners(X)]` gives a label per sample.

        Parameters
        ----------
        n_clusters : int or None, default=None
            The number of clusters. None selects it: any number from 1 for "auto", and the number
            up to 20 with the largest silhouette coefficient for the other methods.
        method : {"auto", "ward", "average"}, default="auto"
            "auto" separates clusters of any shape and size where few samples connect them. "ward"
            merges adjacent regions of the lattice into compact clusters by Ward's criterion.
            "average" is average linkage of the units that have won a sample.

        Returns
        -------
        ndarray of shape (n_units,)
            The cluster label of each unit.
        """
        codebook = self._get_codebook()
        validate_parameter("n_clusters", n_clusters, NONE | POSITIVE_INT)
        validate_parameter("method", method, METHOD_CONSTRAINT)
        return cluster_units(
            codebook,
            self._lattice,
            None if n_clusters is None else int(n_clusters),
            method,
            hit_counts=self._training.hit_counts,
            quantization_error=self._get_training_error(),
            last_update=self._describe_last_update(),
        )

    def _describe_last_update(self) -> LastUpdate | None:
        if not self.loss_curve_:
            return None
        is_batch = self.algorithm == "batch" and self._training.schedule_step == 0
        return LastUpdate(self._create_layer(), self._create_sigma_schedule(1).end, is_batch)

    def _get_training_error(self) -> float:
        """Return the last quantization error, which is 0 for a SOM from `from_weights`."""
        return self.loss_curve_[-1] if self.loss_curve_ else 0
