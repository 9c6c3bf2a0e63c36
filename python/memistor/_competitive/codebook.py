"""The weight vectors of a Kohonen layer, together with the metric that compares them to samples."""

from typing import Literal, NamedTuple

import memistor._memistor as _native
from memistor._ffi import Standardization
from memistor._typing import FloatArray, IntArray
from memistor._validation import CSRIndices, as_contiguous

type Metric = Literal["euclidean", "cosine", "manhattan"]


class FeatureScaler(NamedTuple):
    """The mean and the scale of each feature. Without them, both transforms are the identity."""

    mean: FloatArray | None = None
    scale: FloatArray | None = None

    def transform(self, X: FloatArray) -> FloatArray:
        if self.mean is None or self.scale is None:
            return X
        return (X - self.mean) / self.scale

    def inverse_transform(self, X: FloatArray) -> FloatArray:
        if self.mean is None or self.scale is None:
            return X
        return X * self.scale + self.mean


IDENTITY_SCALER = FeatureScaler()


class Assignment(NamedTuple):
    """The result of searching for the winner of each sample."""

    winners: IntArray
    """The index of each sample's nearest unit."""
    distances: FloatArray
    """The distance from each sample to that unit."""
    unit_sums: FloatArray | None = None
    """If requested, the sums of `accumulate_unit_sums`, which the batch rule needs."""


class Codebook(NamedTuple):
    """Weights of shape (n_units, n_features) in the units of the data, and their metric."""

    weights: FloatArray
    metric: Metric = "euclidean"
    scaler: FeatureScaler = IDENTITY_SCALER
    """Applied to both the weights and the samples before distances are computed."""

    def build_index(self, n_queries: int) -> _native.NearestNeighbors:
        """Build a nearest-neighbor index. `n_queries` decides how much preprocessing pays off."""
        # Arrays that a Dask worker has deserialized may be unaligned.
        weights = as_contiguous(self.weights, self.weights.dtype)
        mean, scale = self.scaler
        standardization = None
        if mean is not None and scale is not None:
            standardization = Standardization(
                mean=as_contiguous(mean, mean.dtype), scale=as_contiguous(scale, scale.dtype)
            )
        return _native.NearestNeighbors(
            weights,
            metric=self.metric,
            expected_query_count=n_queries,
            standardization=standardization,
        )

    def assign_units(self, X: FloatArray) -> Assignment:
        """Search for the winners of `X`, which must come from `validate_points`."""
        return search_index(self.build_index(len(X)), X, has_missing=False)


def search_index(
    index: _native.NearestNeighbors,
    X: FloatArray,
    csr_indices: CSRIndices | None = None,
    *,
    has_missing: bool,
) -> Assignment:
    """Search for the winners. With `csr_indices`, `X` holds the stored values of a CSR matrix."""
    nearest = index.find_nearest(X, csr_indices, has_missing=has_missing)
    return Assignment(nearest["indices"], nearest["distances"])


def accumulate_unit_sums(
    unit_sums: FloatArray,
    X: FloatArray,
    winners: IntArray,
    sample_weight: FloatArray | None,
    csr_indices: CSRIndices | None = None,
) -> None:
    """Add each weighted sample to its winner's row of `unit_sums`, in place.

    The first `n_features` columns hold the weighted sums of the values. They are followed by the
    sum of the sample weights: one column, or one column per feature if `X` may contain NaN.
    With `csr_indices`, `X` holds the stored values of a CSR matrix without NaN.
    """
    _native.accumulate_som_sums(
        unit_sums, X, csr_indices, winners=winners, sample_weight=sample_weight
    )
