"""ART1, which clusters binary patterns by adaptive resonance."""

from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin

import memistor._memistor as _native
from memistor._base import BaseModel, register_model, transactional_fit
from memistor._training import open_progress_bar, warn_not_converged
from memistor._typing import IntArray, MatrixLike
from memistor._validation import check_fitted, validate_features
from memistor._validation.constraints import (
    NONE,
    POSITIVE_INT,
    ArrayOfShape,
    Constraint,
    RealInterval,
    validate_parameter,
)
from memistor._validation.encoding import PackedArray, StateArray, pack_patterns, unpack_patterns


@register_model
class ART1(ClusterMixin, BaseModel):
    """Adaptive resonance for binary patterns: a pattern that matches no cluster starts a new one.

    A cluster's template is the set of bits that all patterns it has learned have in common.
    Patterns may be 0/1, −1/+1 or bool.

    Parameters
    ----------
    vigilance : float, default=0.5
        The fraction of a pattern's active bits that a template must contain to accept the pattern.
        A higher value gives more and tighter clusters.
    max_clusters : int or None, default=None
        The maximum number of clusters. Beyond it, a pattern that matches none gets the label −1.
    max_iter : int, default=100
        The maximum number of epochs of `fit`, which stops when an epoch changes no template.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    templates_ : ndarray of shape (n_clusters, n_features)
        The 0/1 template of each cluster, in the order of creation.
    labels_ : ndarray of shape (n_samples,)
        The cluster of each sample in the last epoch, or −1 if it has none. A sample without active
        bits never has one.
    n_iter_ : int
        The number of epochs of the last training call.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of `X`, if it had string column names.

    References
    ----------
    G. A. Carpenter and S. Grossberg, "A massively parallel architecture for a self-organizing
    neural pattern recognition machine", Computer Vision, Graphics, and Image Processing 37, 1987.

    Examples
    --------
    >>> net = ART1(vigilance=0.4).fit([[1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1]])
    >>> net.labels_.tolist(), net.templates_.tolist()
    ([0, 1, 0, 1], [[1, 0, 0, 0], [0, 0, 0, 1]])
    """

    n_features_in_: int
    templates_: StateArray
    labels_: IntArray
    n_iter_: int

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "vigilance": RealInterval("[0, 1]"),
        "max_clusters": NONE | POSITIVE_INT,
    }

    def __init__(
        self,
        vigilance: float = 0.5,
        *,
        max_clusters: int | None = None,
        max_iter: int = 100,
        verbose: bool = False,
    ) -> None:
        self.vigilance = vigilance
        self.max_clusters = max_clusters
        self.max_iter = max_iter
        self.verbose = verbose

    @transactional_fit
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Present the patterns in order, and repeat that until the templates are stable.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The binary patterns.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted network.
        """
        self._reset_fitted_state()
        if not self._train(X, self.max_iter):
            warn_not_converged(self, "Increase max_iter, or use partial_fit for a single epoch.")
        return self

    @transactional_fit
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Present each pattern once, in order, and keep the existing clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The binary patterns.
        y : None
            Ignored.

        Returns
        -------
        self
            The updated network.
        """
        self._train(X, max_epochs=1)
        return self

    def predict(self, X: MatrixLike) -> IntArray:
        """Return the cluster that accepts each pattern, without learning.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The binary patterns.

        Returns
        -------
        ndarray of shape (n_samples,)
            The cluster indices, with −1 where no template passes the vigilance test.
        """
        check_fitted(self)
        self._validate_params()
        samples = pack_patterns(validate_features(X, self), "auto", "X", X)[0]
        return _native.predict_art1(
            self._pack_templates(), samples, bit_count=self.n_features_in_, vigilance=self.vigilance
        )

    def _train(self, X: MatrixLike, max_epochs: int) -> bool:
        """Return whether the last epoch left all templates unchanged."""
        is_fitted = hasattr(self, "templates_")
        matrix = validate_features(X, self, reset=not is_fitted)
        samples = pack_patterns(matrix, "auto", "X", X)[0]
        templates = self._pack_templates() if is_fitted else samples[:0]
        self.n_iter_ = 0
        is_stable = False
        with open_progress_bar(self, max_epochs, "epoch") as report_progress:
            while self.n_iter_ < max_epochs and not is_stable:
                result = _native.train_art1_epoch(
                    templates,
                    samples,
                    bit_count=self.n_features_in_,
                    vigilance=self.vigilance,
                    max_clusters=self.max_clusters,
                )
                is_stable = np.array_equal(result["templates"], templates)
                templates = result["templates"]
                self.labels_ = result["labels"]
                self.n_iter_ += 1
                if report_progress:
                    report_progress(self.n_iter_)
        self.templates_ = unpack_patterns(templates, self.n_features_in_, "binary")
        return is_stable

    def _pack_templates(self) -> PackedArray:
        """Validate `templates_`, which the user may have modified, and pack its rows."""
        templates = np.asarray(self.templates_)
        validate_parameter("templates_", templates, ArrayOfShape(None, self.n_features_in_))
        if len(templates) == 0:
            return np.packbits(templates > 0, axis=1)
        return pack_patterns(templates, "binary", "templates_")[0]

    def _get_state_constraints(self) -> dict[str, Constraint]:
        return {
            "templates_": ArrayOfShape(None, self.n_features_in_),
            "labels_": ArrayOfShape(None, dtype=np.int64),
        }
