"""The default shape and the initial weights of a SOM, derived from its training data."""

import numpy as np

from memistor._competitive.codebook import FeatureScaler, Metric
from memistor._competitive.kohonen_layer import draw_distinct_samples
from memistor._competitive.lattice import Lattice
from memistor._competitive.som.dataset import BlockDataset, get_rows_per_block
from memistor._competitive.som.principal_components import PrincipalComponents
from memistor._random import create_rng
from memistor._typing import FloatArray

_MAX_PCA_SAMPLE_COUNT = 10_000


def create_sampled_weights(
    dataset: BlockDataset,
    sample_weight: FloatArray,
    fill_values: FloatArray | float,
    n_units: int,
    seed: int,
) -> FloatArray:
    """Draw distinct samples with nonzero weight, repeated if there are fewer than `n_units`."""
    candidate_indices = np.flatnonzero(sample_weight / sample_weight.max())
    indices = draw_distinct_samples(dataset, candidate_indices, n_units, seed)
    weights = dataset[np.resize(indices, n_units)]
    return np.where(np.isnan(weights), fill_values, weights)


class PCAInitializer:
    """Derives a shape and weights from the principal components of at most one block of samples.

    `fill_values` replaces the missing values of each feature.
    """

    def __init__(
        self,
        dataset: BlockDataset,
        sample_weight: FloatArray,
        fill_values: FloatArray | float,
        scaler: FeatureScaler,
        metric: Metric,
    ) -> None:
        scaled_weight = sample_weight / sample_weight.max()
        indices = np.flatnonzero(scaled_weight)
        self._effective_sample_count = _count_effective_samples(sample_weight)
        max_count = min(_MAX_PCA_SAMPLE_COUNT, get_rows_per_block(dataset.n_features))
        if len(indices) > max_count:
            indices = np.sort(create_rng(0).choice(indices, max_count, replace=False))
        samples = dataset[indices].astype(np.float64)
        np.copyto(samples, fill_values, where=np.isnan(samples))
        self._scaler = scaler
        self._pca = PrincipalComponents.fit(
            scaler.transform(samples),
            scaled_weight[indices] / scaled_weight[indices].sum(),
            equalize_norms=metric == "cosine",
        )

    def choose_shape(self, *, require_even_rows: bool) -> tuple[int, int]:
        return self._pca.choose_shape(
            self._effective_sample_count, require_even_rows=require_even_rows
        )

    def create_weights(self, lattice: Lattice) -> FloatArray:
        return self._scaler.inverse_transform(self._pca.create_linear_init(lattice))


def _count_effective_samples(sample_weight: FloatArray) -> float:
    """Count integer weights as repeated samples, and any other nonzero weight as one sample."""
    if (sample_weight % 1).any():
        return float(np.count_nonzero(sample_weight))
    return float(sample_weight.clip(max=2**53).sum())
