"""The conversion of QUBO, Ising and max-cut problems to weights and thresholds."""

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from memistor._associative.couplings import MAX_WEIGHT_MAGNITUDE
from memistor._state import State
from memistor._typing import Array, DenseOrCSR, FloatArray, MatrixLike
from memistor._validation import as_finite_array, validate_features
from memistor._validation.constraints import describe_value
from memistor._validation.dataframes import get_column_labels, is_dataframe, is_pandas_series


@runtime_checkable
class Graph(Protocol):
    """The part of a NetworkX graph that `from_max_cut` reads."""

    @property
    def nodes(self) -> Iterable[Hashable]: ...

    @property
    def edges(self) -> Any: ...


type QuadraticTerms = MatrixLike | Mapping[Any, float]
"""A square matrix, or a mapping from pairs of labels to values."""
type LinearTerms = ArrayLike | Mapping[Any, float] | None


class ProblemMetadata(State):
    """The parts of an optimization problem that weights and thresholds do not hold."""

    unit_labels: list[Any] | None
    """The label of each unit, or None if the problem was given as arrays."""
    energy_offset: float
    """The constant term of the energy."""


@dataclass(frozen=True)
class Problem:
    """The energy `−½·yᵀWy + θᵀy + energy_offset`."""

    weights: DenseOrCSR
    thresholds: FloatArray | float
    metadata: ProblemMetadata


def convert_qubo(Q: QuadraticTerms) -> Problem:
    labels = _collect_labels(_iterate_pair_labels(Q, "Q")) if isinstance(Q, Mapping) else None
    matrix, labels = _read_matrix(Q, "Q", labels)
    metadata = ProblemMetadata(unit_labels=labels, energy_offset=0.0)
    return Problem(_convert_to_weights(matrix), matrix.diagonal().copy(), metadata)


def convert_ising(h: LinearTerms, J: QuadraticTerms) -> Problem:
    linear_terms: Any = dict(h) if is_pandas_series(h) else h  # type: ignore[arg-type]
    labels = None
    if isinstance(J, Mapping):
        if np.ndim(linear_terms) == 1:
            linear_terms = dict(enumerate(_read_values(linear_terms, "h")))
        linear_labels = linear_terms if isinstance(linear_terms, Mapping) else ()
        labels = _collect_labels(itertools.chain(linear_labels, _iterate_pair_labels(J, "J")))
    matrix, labels = _read_matrix(J, "J", labels)
    thresholds = _read_linear_terms(linear_terms, labels or range(matrix.shape[0]))
    metadata = ProblemMetadata(unit_labels=labels, energy_offset=float(matrix.diagonal().sum()))
    return Problem(_convert_to_weights(matrix), thresholds, metadata)


def convert_max_cut(graph: Graph | QuadraticTerms) -> Problem:
    if isinstance(graph, Graph):
        labels: list[Any] | None = list(graph.nodes)
        edges = list(graph.edges(data="weight", default=1))
        pairs, values = [edge[:2] for edge in edges], [edge[2] for edge in edges]
        matrix = _build_sparse_matrix(pairs, values, list(graph.nodes), "graph")
    elif isinstance(graph, Mapping):
        labels = _collect_labels(_iterate_pair_labels(graph, "graph"))
        matrix, labels = _read_matrix(graph, "graph", labels)
    else:
        matrix, labels = _read_matrix(graph, "graph", None)
        if _lists_edges_twice(matrix):
            matrix = matrix / 2
    # An edge of weight w contributes w·(s_i·s_j − 1) / 2.
    weights = _convert_to_weights(matrix) / 2
    metadata = ProblemMetadata(unit_labels=labels, energy_offset=float(weights.sum() / 2))
    return Problem(weights, 0.0, metadata)


def _convert_to_weights(matrix: DenseOrCSR) -> DenseOrCSR:
    """Return the symmetric W for which `−½·yᵀWy` equals `yᵀ·matrix·y` without its diagonal."""
    weights = -matrix - matrix.T
    if isinstance(weights, np.ndarray):
        np.fill_diagonal(weights, 0)
        return weights
    return scipy.sparse.csr_array(weights - scipy.sparse.diags_array(weights.diagonal()))


def _lists_edges_twice(adjacency: DenseOrCSR) -> bool:
    """Return True for a symmetric matrix and False for a triangular one, and raise otherwise."""
    asymmetry = abs(adjacency - adjacency.T)
    if asymmetry.max() <= np.finfo(np.float32).eps * abs(adjacency).max():
        return True
    rows, columns = adjacency.nonzero()
    if (rows <= columns).all() or (rows >= columns).all():
        return False
    row, column = divmod(int(asymmetry.argmax()), asymmetry.shape[1])
    raise ValueError(
        f"graph must be a symmetric or triangular matrix; got graph[{row}, {column}] = "
        f"{adjacency[row, column]} and graph[{column}, {row}] = {adjacency[column, row]}."
    )


def _iterate_pair_labels(terms: Mapping[Any, float], name: str) -> Iterable[Any]:
    for key in terms:
        if not isinstance(key, tuple) or len(key) != 2:
            raise ValueError(
                f"The keys of {name} must be pairs of labels; got {describe_value(key)}."
            )
        yield from key


def _collect_labels(occurrences: Iterable[Any]) -> list[Any]:
    """Return the distinct labels, sorted if they are comparable and otherwise in their order."""
    labels = list(dict.fromkeys(occurrences))
    with contextlib.suppress(TypeError):
        return sorted(labels)
    return labels


def _read_values(values: Any, name: str) -> FloatArray:
    # Two terms are added to form a weight.
    return as_finite_array(values, name, np.float64, max_magnitude=MAX_WEIGHT_MAGNITUDE / 2)


def _read_matrix(
    terms: QuadraticTerms, name: str, labels: list[Any] | None
) -> tuple[DenseOrCSR, list[Any] | None]:
    """Return a square float64 matrix, and the labels of its columns. A mapping needs `labels`."""
    if isinstance(terms, Mapping):
        return _build_sparse_matrix(terms, list(terms.values()), labels or [], name), labels
    matrix: Any = terms if scipy.sparse.issparse(terms) else validate_features(terms, name=name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError(f"{name} must be a non-empty square matrix; got shape {matrix.shape}.")
    if scipy.sparse.issparse(matrix):
        matrix = scipy.sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.data = _read_values(matrix.data, name)
        return matrix, None
    if not is_dataframe(terms):
        return _read_values(matrix, name), None
    column_labels = get_column_labels(terms)
    return _read_values(_align_rows(matrix, terms, column_labels), name), column_labels


def _align_rows(matrix: Array, frame: Any, column_labels: list[Any] | None) -> Array:
    """Return the rows in the order of the columns, if the frame's index has the same labels."""
    row_indices = {label: index for index, label in enumerate(getattr(frame, "index", ()))}
    if len(row_indices) != len(matrix) or row_indices.keys() != set(column_labels or ()):
        return matrix
    return matrix[[row_indices[label] for label in column_labels or ()]]


def _build_sparse_matrix(
    pairs: Iterable[tuple[Any, Any]], values: list[Any], labels: list[Any], name: str
) -> scipy.sparse.csr_array:
    if not labels:
        raise ValueError(f"{name} is empty; a problem must have at least one variable.")
    indices = {label: index for index, label in enumerate(labels)}
    flat_indices = map(indices.__getitem__, itertools.chain.from_iterable(pairs))
    rows, columns = np.fromiter(flat_indices, np.int64).reshape(-1, 2).T
    data = _read_values(values, name)
    if data.ndim != 1:
        raise ValueError(f"The values of {name} must be numbers; got {describe_value(values[0])}.")
    return scipy.sparse.csr_array((data, (rows, columns)), (len(labels), len(labels)))


def _read_linear_terms(h: LinearTerms, labels: list[Any] | range) -> FloatArray:
    if isinstance(h, Mapping):
        if unknown_labels := h.keys() - labels:
            raise ValueError(
                f"The keys of h must be columns of J; got {describe_value(unknown_labels.pop())}."
            )
        h = [h.get(label, 0.0) for label in labels]
    values = _read_values(0.0 if h is None else h, "h")
    if values.shape not in ((), (len(labels),)):
        raise ValueError(
            f"h must be a scalar or have shape ({len(labels)},), with one value per row of J; "
            f"got shape {values.shape}."
        )
    return np.broadcast_to(values, len(labels)).copy()
