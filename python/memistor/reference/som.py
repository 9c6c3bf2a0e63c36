"""Kohonen's self-organizing map. NaN is a missing value."""

from collections.abc import Iterable

import numpy as np
from scipy.special import rel_entr

from ._types import Array


def gaps(
    shape: tuple[int, ...],
    kind: str = "gaussian",
    hexagonal: bool = False,
    wrap: bool | tuple[bool, bool] = False,
) -> Array:
    """Return the lattice distance between each pair of units, of shape (n_units, n_units).

    It is the Euclidean distance for `kind="gaussian"`, and the number of steps for "bubble".
    """
    grid_shape = (1, *shape)[-2:]
    row, column = np.indices(grid_shape).reshape(2, -1)
    coordinates = np.column_stack([row, column + hexagonal * (row % 2) / 2])
    offsets = np.abs(coordinates[:, np.newaxis] - coordinates)
    wrapped_offsets = np.minimum(offsets, np.subtract(grid_shape, offsets))
    row_offsets, column_offsets = np.where(wrap, wrapped_offsets, offsets).T
    if kind == "bubble":
        return np.maximum(row_offsets, column_offsets + hexagonal * row_offsets / 2)
    row_spacing = np.sqrt(0.75) if hexagonal else 1
    return np.hypot(row_offsets * row_spacing, column_offsets)


def neighborhood(lattice_distances: Array, sigma: float, kind: str) -> Array:
    """Return the neighborhood function h of radius `sigma` at the given lattice distances."""
    if kind == "bubble" or sigma == 0:
        return (lattice_distances <= sigma).astype(lattice_distances.dtype)
    return np.exp(lattice_distances**2 / (-2 * sigma**2))


def distances(weights: Array, X: Array, metric: str = "euclidean") -> Array:
    """Return the distance from each sample to each unit, over the sample's non-NaN features."""
    is_present = ~np.isnan(X)
    x = np.where(is_present, X, 0)[:, np.newaxis]
    w = is_present[:, np.newaxis] * weights
    if metric == "cosine":
        norm_products = np.linalg.norm(x, axis=2) * np.linalg.norm(w, axis=2)
        return 1 - (x * w).sum(axis=2) / np.where(norm_products > 0, norm_products, 1)
    power = 1 if metric == "manhattan" else 2
    present_fraction = is_present.mean(axis=1, keepdims=True)
    return ((np.abs(x - w) ** power).sum(axis=2) / present_fraction) ** (1 / power)


def nearest(weights: Array, X: Array, metric: str = "euclidean") -> Array:
    """Return the index of each sample's nearest unit.

    The Euclidean search is a matrix product per block, from ‖x − w‖² = ‖x‖² − 2x·w + ‖w‖².
    """
    if metric == "manhattan":
        blocks = np.array_split(X, len(X) // 16 + 1)
        return np.concatenate([distances(weights, x, metric).argmin(axis=1) for x in blocks])
    center = weights.mean(axis=0) if metric == "euclidean" else 0
    w = (weights - center).T
    w_squared = w**2
    full_squared_norms = w_squared.sum(axis=0)
    winners = []
    for block in np.array_split(X, len(X) // 1000 + 1):
        x = block - center
        squared_norms = full_squared_norms
        if (is_missing := np.isnan(x)).any():
            x = np.where(is_missing, 0, x)
            squared_norms = (~is_missing).astype(x.dtype) @ w_squared
        if metric == "euclidean":
            winners.append((squared_norms / 2 - x @ w).argmin(axis=1))
        else:
            norms = np.sqrt(np.where(squared_norms > 0, squared_norms, 1))
            winners.append((x @ w / norms).argmax(axis=1))
    return np.concatenate(winners)


def train_online(
    weights: Array,
    shape: tuple[int, ...],
    samples: Array,
    sigmas: Iterable[float],
    rates: Iterable[float | Array],
    kind: str = "gaussian",
    *,
    hexagonal: bool = False,
    wrap: bool | tuple[bool, bool] = False,
    metric: str = "euclidean",
) -> Array:
    """Return the weights after one update per sample, each with its radius and learning rate."""
    weights = weights.copy()
    lattice_distances = gaps(shape, kind, hexagonal, wrap).astype(weights.dtype)
    has_missing = np.isnan(samples).any()
    for x, sigma, rate in zip(samples, sigmas, rates, strict=True):
        differences = np.nan_to_num(x - weights) if has_missing else x - weights
        if metric == "euclidean":
            winner = np.einsum("ij,ij->i", differences, differences).argmin()
        else:
            winner = distances(weights, x[np.newaxis], metric).argmin()
        h = neighborhood(lattice_distances[winner], float(sigma), kind)
        weights += h[:, np.newaxis] * rate * differences
    return weights


def train_batch(
    weights: Array,
    shape: tuple[int, ...],
    X: Array,
    sigmas: Iterable[float],
    kind: str = "gaussian",
    sample_weight: Array | float = 1.0,
    *,
    hexagonal: bool = False,
    wrap: bool | tuple[bool, bool] = False,
    metric: str = "euclidean",
) -> Array:
    """Return the weights after one batch epoch per radius in `sigmas`."""
    weights = weights.copy()
    lattice_distances = gaps(shape, kind, hexagonal, wrap)
    sample_weight = np.asarray(sample_weight, np.float64)
    is_present = ~np.isnan(X.T)
    weighted_values = np.where(is_present, X.T, 0) * sample_weight
    # Without missing values, all features have the same denominator.
    value_weights = (is_present[:1] if is_present.all() else is_present) * sample_weight
    for sigma in sigmas:
        winners = nearest(weights, X, metric)
        h = neighborhood(lattice_distances, sigma, kind)
        numerators = h @ _sum_per_unit(weighted_values, winners, len(weights))
        denominators = h @ _sum_per_unit(value_weights, winners, len(weights))
        np.divide(numerators, denominators, out=weights, where=denominators > 1e-250)
    return weights


def _sum_per_unit(columns: Array, winners: Array, n_units: int) -> Array:
    return np.column_stack([np.bincount(winners, column, n_units) for column in columns])


def merge_at_bottlenecks(edge_weights: Array, sizes: Array, densities: Array) -> Array:
    """Merge the nodes of a connected graph, and return each merge's cut and evidence.

    `edge_weights` is a symmetric matrix. `densities[i, j]` holds the density at each scale: at node
    `i` if `i == j`, and otherwise on the edge, or 0. The evidence is 0 except at a bottleneck.
    """
    cuts, sizes, densities = edge_weights.copy(), sizes.copy(), densities.copy()
    widths = 0.75 * sizes
    merges = []
    while cuts.any():
        first, second = np.nonzero(np.triu(cuts))
        cut, width = cuts[first, second], np.minimum(widths[first], widths[second])
        peaks = np.minimum(densities[first, first], densities[second, second])
        precision = (peaks[:, 1:] / peaks[:, :-1]).clip(max=4)
        valleys = precision * _compute_log_ratio(densities[first, second], peaks, 0.94)[:, 1:]
        evidence = 1.45 * _compute_log_ratio(cut + 0.3, width, 0.6) + valleys.max(axis=1)
        evidence -= _compute_log_ratio(width, cut, 1 / 1.5)
        evidence *= evidence > 2.6
        size = sizes[first] + sizes[second]
        affinity = cut * size ** (2 / 3) / (sizes[first] * sizes[second])
        affinity *= np.sqrt(densities[first, second, densities.shape[2] * 2 // 3] + 1)
        best = np.lexsort((-affinity, evidence))[0]
        merges.append((cut[best], evidence[best]))
        pair = kept, removed = [first[best], second[best]]
        widths[kept] = max(cut[best], widths[pair] @ sizes[pair] / size[best])
        sizes[kept] = size[best]
        cuts[kept] = cuts[:, kept] = cuts[kept] + cuts[removed]
        cuts[removed] = cuts[:, removed] = cuts[kept, kept] = 0
        densities[kept] = densities[pair].max(axis=0)
        densities[:, kept] = densities[:, pair].max(axis=1)
    return np.array(merges)


def _compute_log_ratio(low: Array, high: Array, null_ratio: float) -> Array:
    """Return the log-likelihood ratio that the Poisson count `low` is below `null_ratio * high`."""
    expected_high = (low + high) / (1 + null_ratio)
    log_ratio = rel_entr(low, null_ratio * expected_high) + rel_entr(high, expected_high)
    return np.where(low < null_ratio * high, log_ratio, 0)
