"""The Hamming network: exact nearest-neighbor search among binary codes."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

import memistor._memistor as _native
from memistor._accuracy import AccuracyMixin
from memistor._base import BaseModel, register_model, transactional_fit
from memistor._competitive.exemplars import (
    MAX_BITS,
    PACKED_DTYPES,
    ExemplarState,
    convert_to_bytes,
    promote_labels,
)
from memistor._competitive.maxnet import Competition, MaxNet
from memistor._ffi import HammingSearch
from memistor._pattern_store import PatternStore, append_rows
from memistor._serialization.format_v1 import get_public_attributes
from memistor._training import open_progress_bar
from memistor._typing import Array, FloatArray, IntArray, MatrixLike
from memistor._validation import (
    add_batch_axis,
    check_fitted,
    validate_features,
    validate_labels,
)
from memistor._validation.constraints import (
    BOOLEAN,
    ArrayOfShape,
    Constraint,
    IntegerInterval,
    OneOf,
    Predicate,
    RealInterval,
    validate_parameter,
)
from memistor._validation.encoding import PackedArray, pack_patterns, set_read_only

_RADIUS = RealInterval("[0, inf]")


@register_model
class HammingNet(AccuracyMixin, BaseModel):
    """A network that finds the stored exemplar with the most bits in common with a query.

    Exemplars and queries are vectors of −1/+1, 0/1 or bool, of any length. On a tie, the exemplar
    with the lowest index wins. For a single query vector, results have no `n_samples` axis.

    Parameters
    ----------
    metric : {"hamming", "jaccard"}, default="hamming"
        The distance. "hamming" is the number of differing bits. "jaccard" divides that by the
        number of bits that are set in either vector, and is 1 minus the Tanimoto similarity.
    packed : bool, default=False
        Whether exemplars and queries are bytes from `np.packbits`, with eight bits per column.
        An int8 or uint64 array is read as a view of such bytes.
    verbose : bool, default=False
        Whether searches show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_exemplars,)
        The label of each exemplar, or its index if `fit` received no labels.
    classes_ : ndarray of shape (n_classes,)
        The distinct labels.
    n_bits_ : int
        The number of bits per exemplar.
    weights_ : ndarray of shape (n_exemplars, n_bits)
        The read-only weights of the first layer: half of each exemplar in −1/+1 coding.
    intercept_ : ndarray of shape (n_exemplars,)
        The read-only biases of the first layer: `n_bits_ / 2`.
    n_features_in_ : int
        The number of columns of the exemplars.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of the exemplars, if they had string column names.

    References
    ----------
    R. P. Lippmann, "An introduction to computing with neural nets", IEEE ASSP Magazine 4(2), 1987.

    Examples
    --------
    >>> net = HammingNet().fit([[1, -1, -1, -1], [-1, -1, -1, 1]], ["left", "right"])
    >>> print(net.predict([1, 1, -1, -1]), net.similarity([1, 1, -1, -1]))
    left [3 1]
    """

    n_features_in_: int
    n_bits_: int
    labels_: Array
    _exemplars: ExemplarState

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "metric": OneOf("hamming", "jaccard"),
        "packed": BOOLEAN,
    }
    _computed_properties = ("weights_",)

    def __init__(
        self,
        *,
        metric: Literal["hamming", "jaccard"] = "hamming",
        packed: bool = False,
        verbose: bool = False,
    ) -> None:
        self.metric = metric
        self.packed = packed
        self.verbose = verbose

    @transactional_fit
    def fit(self, X: MatrixLike, y: ArrayLike | None = None) -> Self:
        """Store the exemplars, replacing any earlier ones.

        Parameters
        ----------
        X : array-like of shape (n_exemplars, n_features) or (n_features,)
            The exemplars.
        y : array-like of shape (n_exemplars,), default=None
            The labels. With None, each exemplar is labeled by its index.

        Returns
        -------
        self
            The fitted network.
        """
        self._reset_fitted_state()
        self._store_exemplars(X, y)
        return self

    @transactional_fit
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """Append exemplars to the stored ones.

        Parameters
        ----------
        X : array-like of shape (n_exemplars, n_features) or (n_features,)
            The additional exemplars.
        y : array-like of shape (n_exemplars,), default=None
            The labels, which must be given either in every call or in none.
        classes : array-like, default=None
            Ignored. It exists for compatibility with scikit-learn's classifiers.

        Returns
        -------
        self
            The updated network.
        """
        self._store_exemplars(X, y)
        return self

    @transactional_fit
    def remove_exemplars(self, indices: ArrayLike) -> Self:
        """Remove exemplars and their labels. The others keep their order and are renumbered.

        Parameters
        ----------
        indices : int or array-like of shape (n_removed,)
            The indices of the exemplars to remove, or a boolean mask of shape (n_exemplars,). At
            least one exemplar must remain.

        Returns
        -------
        self
            The updated network.
        """
        check_fitted(self)
        is_labeled = self._exemplars.is_labeled
        is_kept = np.ones(len(self.labels_), bool)
        selection = np.asarray(list(indices) if isinstance(indices, set | frozenset) else indices)
        try:
            is_kept[selection if selection.size else []] = False
        except IndexError as error:
            raise ValueError(
                f"indices must be integers below n_exemplars={len(is_kept)}, or a mask: {error}."
            ) from None
        if not is_kept.any():
            raise ValueError(f"indices selects all {len(is_kept)} exemplars; one must remain.")
        packed = self._exemplars.patterns.packed.compress(is_kept, axis=0)
        patterns = PatternStore(packed=packed, n_bits=self.n_bits_)
        self._exemplars = ExemplarState(patterns=patterns, is_labeled=is_labeled)
        self.labels_ = self.labels_[is_kept] if is_labeled else np.arange(len(packed))
        return self

    @property
    def classes_(self) -> Array:
        """The distinct labels, of shape (n_classes,)."""
        check_fitted(self)
        return np.unique(self.labels_)

    @property
    def weights_(self) -> FloatArray:
        """The read-only weights of the first layer, of shape (n_exemplars, n_bits)."""
        check_fitted(self)
        return set_read_only(self._exemplars.patterns.unpack("bipolar") / 2)

    @property
    def intercept_(self) -> FloatArray:
        """The read-only biases of the first layer, of shape (n_exemplars,)."""
        check_fitted(self)
        return set_read_only(np.full(len(self._exemplars.patterns), self.n_bits_ / 2))

    def predict(self, X: MatrixLike) -> Array:
        """Return the label of each query's nearest exemplar.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features,)
            The queries.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels, or the exemplar indices if `fit` received no labels.
        """
        queries, is_single = self._validate_queries(X)
        _, indices = self._find_neighbors(queries, 1)
        labels = self.labels_[indices.ravel()]
        return labels[0] if is_single else labels

    def kneighbors(self, X: MatrixLike, n_neighbors: int = 5) -> tuple[Array, IntArray]:
        """Find each query's nearest exemplars, in order of increasing distance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features,)
            The queries.
        n_neighbors : int, default=5
            The number of exemplars per query, at most the number stored.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Hamming distances as integers, or Jaccard distances as floats.
        indices : ndarray of shape (n_samples, n_neighbors)
            The indices of the exemplars.
        """
        queries, is_single = self._validate_queries(X)
        n_exemplars = len(self._exemplars.patterns)
        validate_parameter("n_neighbors", n_neighbors, IntegerInterval(1, n_exemplars))
        distances, indices = self._find_neighbors(queries, n_neighbors)
        return (distances[0], indices[0]) if is_single else (distances, indices)

    def radius_neighbors(self, X: MatrixLike, radius: float) -> tuple[Array, Array]:
        """Find the exemplars within a distance of each query, in order of increasing distance.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features,)
            The queries.
        radius : float
            The largest distance to include, in the unit of `metric`.

        Returns
        -------
        distances : ndarray of shape (n_samples,) and dtype object
            One array of distances per query.
        indices : ndarray of shape (n_samples,) and dtype object
            One array of exemplar indices per query.
        """
        queries, is_single = self._validate_queries(X)
        validate_parameter("radius", radius, _RADIUS)
        search = self._prepare_search(len(queries))
        with open_progress_bar(self, len(queries), "sample") as report_progress:
            neighbors = _native.find_exemplars_within_radius(
                search, queries, radius, report_progress
            )
        if is_single:
            return neighbors["distances"], neighbors["indices"]
        ends = neighbors["counts"].cumsum().tolist()
        slices = list(map(slice, [0, *ends[:-1]], ends, strict=True))
        distances = np.fromiter(
            map(neighbors["distances"].__getitem__, slices), object, len(slices)
        )
        indices = np.fromiter(map(neighbors["indices"].__getitem__, slices), object, len(slices))
        return distances, indices

    def similarity(self, X: MatrixLike) -> Array:
        """Return the scores of the first layer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features,)
            The queries.

        Returns
        -------
        ndarray of shape (n_samples, n_exemplars)
            The number of bits in which each query matches each exemplar. With
            `metric="jaccard"`, the Tanimoto similarity.
        """
        queries, is_single = self._validate_queries(X)
        scores = _native.count_matching_bits(self._exemplars.patterns.native, queries)
        if self._is_jaccard():
            query_ones = np.bitwise_count(queries).sum(axis=1, dtype=np.int64, keepdims=True)
            exemplar_ones = np.bitwise_count(self._exemplars.patterns.packed).sum(1, np.int64)
            differences = self.n_bits_ - scores
            unions = np.maximum((query_ones + exemplar_ones + differences) // 2, 1)
            scores = (unions - differences) / unions
        return scores[0] if is_single else scores

    def compete(
        self, X: MatrixLike, *, epsilon: float | None = None, trace: bool = False
    ) -> Competition:
        """Run a MaxNet on the scores. Its winner is the exemplar that `predict` finds directly.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_features,)
            The queries.
        epsilon : float or None, default=None
            The inhibition strength, as in `MaxNet`.
        trace : bool, default=False
            Whether to record the activations after every step.

        Returns
        -------
        Competition
            The result of `MaxNet.run`, with one unit per exemplar.
        """
        return MaxNet(epsilon=epsilon, verbose=self.verbose).run(self.similarity(X), trace=trace)

    def _is_jaccard(self) -> bool:
        validate_parameter("metric", self.metric, self._param_constraints["metric"])
        return self.metric == "jaccard"

    def _prepare_search(self, n_queries: int) -> HammingSearch:
        return self._exemplars.prepare_search(n_queries, self._is_jaccard())

    def _find_neighbors(self, queries: PackedArray, n_neighbors: int) -> tuple[Array, IntArray]:
        search = self._prepare_search(len(queries))
        with open_progress_bar(self, len(queries), "sample") as report_progress:
            neighbors = _native.find_nearest_exemplars(
                search, queries, n_neighbors, report_progress
            )
        return neighbors["distances"], neighbors["indices"]

    def _store_exemplars(self, X: MatrixLike, y: ArrayLike | None) -> None:
        batch, _ = add_batch_axis(X, "exemplars")
        if not hasattr(self, "_exemplars"):
            self._store_first_exemplars(batch, y)
            return
        state = self._exemplars
        _check_label_presence(y, is_labeled=state.is_labeled)
        packed_rows = self._pack_rows(batch, "exemplars")
        labels = promote_labels(
            self._create_labels(y, len(state.patterns), len(packed_rows)), self.labels_
        )
        state.patterns = state.patterns.with_rows(packed_rows)
        self.labels_, state.label_buffer = append_rows(self.labels_, labels, state.label_buffer)

    def _store_first_exemplars(self, batch: MatrixLike, y: ArrayLike | None) -> None:
        rows = validate_features(batch, self, reset=True, name="exemplars")
        bits_per_column = (64 if rows.dtype == np.uint64 else 8) if self.packed else 1
        self.n_bits_ = rows.shape[1] * bits_per_column
        if self.n_bits_ > MAX_BITS:
            raise ValueError(
                f"exemplars have {self.n_bits_} bits each; expected at most {MAX_BITS}."
            )
        packed_rows = self._convert_rows(rows, "exemplars", batch)
        if self.packed:
            # The model must not share memory with its input.
            packed_rows = _native.copy_byte_matrix(packed_rows)
        patterns = PatternStore(packed=packed_rows, n_bits=self.n_bits_)
        self._exemplars = ExemplarState(patterns=patterns, is_labeled=y is not None)
        self.labels_ = self._create_labels(y, 0, len(rows))

    def _create_labels(self, y: ArrayLike | None, first_index: int, n_rows: int) -> Array:
        if y is None:
            return np.arange(first_index, first_index + n_rows)
        raw_labels: Any = [y] if np.isscalar(y) else y
        return validate_labels(raw_labels, n_rows, type(self).__name__).copy()

    def _validate_queries(self, X: MatrixLike) -> tuple[PackedArray, bool]:
        """Return the packed queries, and whether `X` was a single vector."""
        check_fitted(self)
        batch, is_single = add_batch_axis(X, "X")
        return self._pack_rows(batch, "X"), is_single

    def _pack_rows(self, batch: MatrixLike, name: str) -> PackedArray:
        # A network that was fitted on bytes accepts a uint64 view of the codes, and the reverse.
        if (
            self.n_bits_ != self.n_features_in_
            and type(batch) is np.ndarray
            and batch.dtype in PACKED_DTYPES
            and batch.shape[1:] == (self.n_bits_ / (8 * batch.itemsize),)
        ):
            return convert_to_bytes(validate_features(batch, name=name), batch.itemsize, name)
        return self._convert_rows(validate_features(batch, self, name=name), name, batch)

    def _convert_rows(self, rows: Array, name: str, raw_input: MatrixLike) -> PackedArray:
        # The fitted widths decide, because `packed` may have been changed since `fit`.
        bits_per_column = self.n_bits_ // self.n_features_in_
        if bits_per_column == 1:
            return pack_patterns(rows, "auto", name, raw_input)[0]
        return convert_to_bytes(rows, bits_per_column // 8, name)

    def _get_state_constraints(self) -> dict[str, Constraint]:
        valid_widths = (self.n_features_in_, 8 * self.n_features_in_, 64 * self.n_features_in_)
        patterns = self._exemplars.patterns
        return {
            "n_bits_": Predicate(f"one of {valid_widths}", lambda value: value in valid_widths),
            **patterns.get_constraints("_exemplars.patterns", self.n_bits_),
            "labels_": ArrayOfShape(len(patterns), finite=False),
        }

    @staticmethod
    def _migrate_format_v1(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
        patterns = PatternStore(packed=state["_packed"], n_bits=state["n_bits_"])
        exemplars = ExemplarState(patterns=patterns, is_labeled=state["_is_labelled"])
        return get_public_attributes(state) | {"_exemplars": exemplars}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _check_label_presence(y: ArrayLike | None, *, is_labeled: bool) -> None:
    if is_labeled and y is None:
        raise ValueError("y is required, because the stored exemplars have labels; got y=None.")
    if not is_labeled and y is not None:
        raise ValueError("y must be None, because the stored exemplars have no labels.")
