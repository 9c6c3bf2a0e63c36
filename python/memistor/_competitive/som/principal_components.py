"""The principal components of a sample, which set a SOM's default shape and initial weights."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from memistor._competitive.lattice import Lattice, get_default_unit_count
from memistor._config import limit_blas_threads
from memistor._typing import FloatArray

_N_COMPONENTS = 4
"""A torus needs two components per axis."""
_MAX_FEATURES_FOR_EXACT_PCA = 200
_MAX_DEFAULT_UNIT_COUNT = 2500
_MAX_ASPECT_RATIO = 5
_TAIL_FRACTION = 0.05


@dataclass(frozen=True)
class PrincipalComponents:
    """The weighted mean, the bounding box and the leading principal components of a sample."""

    mean: FloatArray
    feature_minima: FloatArray
    feature_maxima: FloatArray
    components: FloatArray
    """Unit vectors of shape (n_components, n_features), in order of decreasing variance."""
    standard_deviations: FloatArray
    """The standard deviation along each component."""
    scores: FloatArray
    """The coordinates of the samples, of shape (n_components, n_samples), up to a common factor."""
    sample_weight: FloatArray
    """The weights of the samples, which sum to 1."""

    @classmethod
    def fit(cls, X: FloatArray, sample_weight: FloatArray, *, equalize_norms: bool) -> Self:
        """Analyze `X`. `equalize_norms` first scales every sample to the mean norm."""
        if equalize_norms:
            norms = np.sqrt(np.einsum("ij,ij->i", X, X))
            X = X / np.where(norms > 0, norms, 1)[:, np.newaxis]
            X *= np.sum(sample_weight * norms)
        minima = X.min(axis=0)
        maxima = X.max(axis=0)
        mean = np.einsum("i,ij->j", sample_weight, X).clip(minima, maxima)
        centered = X - mean
        centered *= np.sqrt(sample_weight)[:, np.newaxis]
        # Scaling to [-1, 1] keeps the covariance matrix from overflowing or underflowing.
        magnitude = max(centered.max(), -centered.min()) or 1.0
        centered /= magnitude
        with limit_blas_threads():
            singular_values, components = _decompose(centered)
            scores = components @ centered.T / np.sqrt(sample_weight)
        return cls(
            mean=mean,
            feature_minima=minima,
            feature_maxima=maxima,
            components=components,
            standard_deviations=magnitude * singular_values,
            scores=scores,
            sample_weight=sample_weight,
        )

    def choose_shape(self, n_samples: float, *, require_even_rows: bool) -> tuple[int, int]:
        """Return a grid of about 5·√n_samples units, proportioned like the two widest ranges."""
        n_units = min(get_default_unit_count(n_samples), _MAX_DEFAULT_UNIT_COUNT)
        if len(self.mean) == 1:
            return 1, n_units
        ranges = sorted(map(self._compute_interquantile_range, self.scores), reverse=True)
        widest, second_widest = [*ranges, 0.0][:2]
        rows_per_column = max(second_widest / widest, 1 / _MAX_ASPECT_RATIO) if widest else 1
        row_multiple = 2 if require_even_rows else 1
        n_rows = max(row_multiple * round(math.sqrt(n_units * rows_per_column) / row_multiple), 2)
        return n_rows, max(round(n_units / n_rows), 2)

    def create_linear_init(self, lattice: Lattice) -> FloatArray:
        """Return weights on a plane through the mean, one standard deviation in each direction.

        The longer axis of the lattice follows the first component. A periodic axis forms a circle,
        which uses one more component.
        """
        positions = lattice.to_native().compute_positions()
        extents = positions.max(axis=0)
        axis_coordinates = []
        circle_coordinates = []
        for axis in np.argsort(-extents, kind="stable"):
            length = lattice.grid_shape[axis]
            if length == 1:
                continue
            if lattice.wrap[axis]:
                angles = 2 * np.pi * np.indices(lattice.grid_shape)[axis].ravel() / length
                axis_coordinates.append(-np.cos(angles))
                circle_coordinates.append(np.sin(angles))
            else:
                axis_coordinates.append(2 * positions[:, axis] / extents[axis] - 1)
        weights = np.tile(self.mean, (lattice.n_units, 1))
        for coordinates, deviation, component in zip(
            axis_coordinates + circle_coordinates,
            self.standard_deviations,
            self.components,
            strict=False,
        ):
            weights += np.outer(coordinates - coordinates.mean(), deviation * component)
        return weights.clip(self.feature_minima, self.feature_maxima)

    def _compute_interquantile_range(self, scores: FloatArray) -> float:
        """Return the range from the 5th to the 95th weighted percentile, which ignores outliers."""
        order = np.argsort(scores)
        cumulative_weight = self.sample_weight[order].cumsum()
        ranks = cumulative_weight.searchsorted([_TAIL_FRACTION, 1 - _TAIL_FRACTION])
        low, high = scores[order[ranks]]
        return float(high - low)


def _decompose(centered: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the leading singular values and right singular vectors, with deterministic signs."""
    if centered.shape[1] <= _MAX_FEATURES_FOR_EXACT_PCA:
        eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
        singular_values = np.sqrt(eigenvalues.clip(min=0))[::-1]
        vectors = eigenvectors.T[::-1]
    else:
        _, singular_values, vectors = randomized_svd(
            centered, _N_COMPONENTS, n_iter=3, random_state=0
        )
    components = [
        vector * np.sign(vector[np.abs(vector).argmax()]) for vector in vectors[:_N_COMPONENTS]
    ]
    return singular_values[:_N_COMPONENTS], np.array(components)
