"""Weighted per-feature statistics of a dataset, computed block by block and ignoring NaN."""

import functools
import math
from typing import NamedTuple

import numpy as np

from memistor._competitive.codebook import accumulate_unit_sums
from memistor._competitive.som.dataset import BlockDataset
from memistor._preprocessing import get_rounding_error
from memistor._typing import Array, DenseOrCSR, FloatArray, IntArray, SparseMatrix
from memistor._validation import as_contiguous, to_dense
from memistor._validation.constraints import describe_items

_PRECHECK_SAMPLE_COUNT = 128


class ConstantFeatures(NamedTuple):
    indices: IntArray
    values: FloatArray


def compute_mean_and_scale(
    dataset: BlockDataset, sample_weight: FloatArray, feature_names: Array | None
) -> tuple[FloatArray, FloatArray]:
    """Return each feature's mean and standard deviation, which is 0 for a constant feature."""
    sample_weight = _rescale_weights(sample_weight)
    value_sums, weight_sums = dataset.sum_over_blocks(_sum_values_and_weights, sample_weight)
    if not weight_sums.all():
        names = np.arange(dataset.n_features) if feature_names is None else feature_names
        raise ValueError(
            f"X has only NaN in the columns {describe_items(names[weight_sums == 0])}; "
            "expected at least "
            "one value per column. Drop these columns."
        )
    # The corrected two-pass algorithm: moments about a first estimate avoid cancellation.
    estimated_mean = value_sums / weight_sums
    sum_moments = functools.partial(_sum_moments, estimated_mean)
    correction, mean_square = dataset.sum_over_blocks(sum_moments, sample_weight) / weight_sums
    mean = estimated_mean + correction
    scale = np.sqrt(np.maximum(mean_square - correction**2, 0))
    return mean, _zero_negligible_scales(scale, mean, dataset.dtype)


def compute_rms_deviation(
    dataset: BlockDataset, sample_weight: FloatArray, mean: FloatArray
) -> FloatArray:
    """Return each feature's root mean square deviation from `mean`, or 0 if it is all NaN."""
    sample_weight = _rescale_weights(sample_weight)
    _, weight_sums = dataset.sum_over_blocks(_sum_values_and_weights, sample_weight)
    _, square_sums = dataset.sum_over_blocks(functools.partial(_sum_moments, mean), sample_weight)
    scale = np.sqrt(square_sums / np.where(weight_sums > 0, weight_sums, 1))
    return _zero_negligible_scales(scale, mean, dataset.dtype)


def find_constant_features(dataset: BlockDataset, sample_weight: FloatArray) -> ConstantFeatures:
    """Find the features that have one nonzero value in all samples with nonzero weight."""
    # A few samples nearly always rule out every feature, which saves a pass over the data.
    weighted_indices = np.flatnonzero(sample_weight > 0)
    stride = math.ceil(len(weighted_indices) / _PRECHECK_SAMPLE_COUNT)
    precheck_samples = dataset[weighted_indices[::stride]]
    maxima = np.fmax.reduce(precheck_samples)
    indices = np.flatnonzero((maxima == np.fmin.reduce(precheck_samples)) & (maxima != 0))
    if len(indices):
        candidates = ConstantFeatures(indices, maxima[indices])
        count_mismatches = functools.partial(_count_mismatches, candidates)
        indices = indices[dataset.sum_over_blocks(count_mismatches, sample_weight) == 0]
    return ConstantFeatures(indices, maxima[indices])


def _rescale_weights(sample_weight: FloatArray) -> FloatArray:
    """Scale the weights to a sum of at most 1, so that weighted sums of squares cannot overflow."""
    return sample_weight / sample_weight.max() / len(sample_weight)


def _zero_negligible_scales(
    scale: FloatArray, mean: FloatArray, dtype: np.dtype[np.floating]
) -> FloatArray:
    """Replace by 0 the scales that are within the rounding error of the mean."""
    threshold = np.maximum(get_rounding_error(mean, dtype), np.finfo(dtype).tiny)
    return np.where(scale > threshold, scale, 0.0)


def _count_mismatches(
    candidates: ConstantFeatures, block: DenseOrCSR, sample_weight: FloatArray
) -> IntArray:
    values = to_dense(block[:, candidates.indices], "X")[sample_weight > 0]
    # Unlike `!=`, this comparison is false for NaN.
    return (np.abs(values - candidates.values) > 0).sum(axis=0)


def _sum_values_and_weights(block: DenseOrCSR, sample_weight: FloatArray) -> FloatArray:
    """Return two rows: each feature's weighted sum, and the total weight of its non-NaN values."""
    if not isinstance(block, np.ndarray):
        return np.array([sample_weight @ block, np.full(block.shape[1], sample_weight.sum())])
    # These are the unit sums of a SOM with a single unit.
    unit_sums = np.zeros((1, 2 * block.shape[1]))
    winners = np.zeros(len(block), np.int64)
    accumulate_unit_sums(unit_sums, block, winners, as_contiguous(sample_weight, np.float64))
    return unit_sums.reshape(2, -1)


def _sum_moments(center: FloatArray, block: DenseOrCSR, sample_weight: FloatArray) -> FloatArray:
    """Return two rows: the weighted sums of the deviations from `center`, and of their squares."""
    if not isinstance(block, np.ndarray):
        return _sum_sparse_moments(center, block, sample_weight)
    deviations = block - center
    deviation_sums, _ = _sum_values_and_weights(deviations, sample_weight)
    square_sums, _ = _sum_values_and_weights(np.square(deviations, out=deviations), sample_weight)
    return np.array([deviation_sums, square_sums])


def _sum_sparse_moments(
    center: FloatArray, block: SparseMatrix, sample_weight: FloatArray
) -> FloatArray:
    """Return the result of `_sum_moments` from the stored values of a CSR matrix without NaN."""
    sum_by_feature = functools.partial(np.bincount, block.indices, minlength=len(center))
    weights = sample_weight.repeat(np.diff(block.indptr))
    deviations = block.data - center[block.indices]
    # The total weight of each feature's implicit zeros, which must be exactly 0 if it has none.
    has_zeros = sum_by_feature(weights > 0) < np.count_nonzero(sample_weight)
    zero_weights = has_zeros * (sample_weight.sum() - sum_by_feature(weights))
    deviation_sums = sum_by_feature(weights * deviations) - zero_weights * center
    square_sums = sum_by_feature(weights * deviations**2) + zero_weights * center**2
    return np.array([deviation_sums, square_sums])
