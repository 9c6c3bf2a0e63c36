"""The `standardize` parameter: whether to rescale the inputs and targets, and by how much."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from memistor._feedforward.column_summary import merge_summaries, summarize_columns
from memistor._feedforward.state import ColumnScaling, ColumnSummary, ScalingState
from memistor._feedforward.training_data import TrainingData
from memistor._typing import DenseOrCSR, FloatArray

type StandardizeMode = bool | Literal["auto"]

# The range of magnitudes that "auto" leaves unscaled. The manual lists these limits.
_MAX_ROOT_MEAN_SQUARE = 16.0
_MAX_OFFSET = 5.0
_MAX_INPUT_OFFSET_PER_STD = 3.0
_MAX_TARGET_OFFSET_PER_STD = 1.5
_MAX_INPUT_MEAN_NORM_PER_STD_NORM = 4.5
_MIN_INPUT_STD = 0.05
_MIN_TARGET_STD = 0.25
_MIN_TARGET_STD_PER_MEAN = 0.1
_MIN_LARGEST_INPUT = 0.2
# A few samples can be close together by chance, so their lower limits are reduced.
_SMALL_SAMPLE_COUNT = 20
_SMALL_SAMPLE_FACTOR = 0.01

_MAX_PRECHECK_VALUES = 2**13
_MIN_PRECHECK_SAMPLES = 100
_FINAL_SAMPLE_COUNT = 100
"""`partial_fit` updates the scaling until it has seen this many samples."""
_MIN_DENSITY_TO_CENTER_ALL = 0.25
_DENSE_COLUMN_DENSITY = 0.501
"""Just over a half, so that rounding does not decide for a column of exactly half zeros."""


def choose_scaling(
    mode: StandardizeMode,
    data: TrainingData,
    channel_count: int,
    previous: ScalingState | None,
    *,
    is_partial: bool,
) -> ScalingState:
    """Return the scaling for `data`, together with the samples that `previous` has summarized."""
    state = ScalingState(mode=mode)
    if mode is False:
        return state
    # A sample of the rows shows that ordinary data needs no scaling, without a pass over all of it.
    can_precheck = mode == "auto" and previous is None and len(data) >= _FINAL_SAMPLE_COUNT

    def summarize(
        values: DenseOrCSR, column_count: int, is_ordinary: Callable[[ColumnSummary], bool]
    ) -> ColumnSummary:
        weights = data.sample_weight
        if can_precheck:
            value_count = len(data) * values.shape[1]
            step = min(value_count // _MAX_PRECHECK_VALUES, len(data) // _MIN_PRECHECK_SAMPLES)
            # An odd step is less likely to match a period in the order of the rows.
            step = max(1, (step - 1) | 1)
            sampled_weights = None if weights is None else weights[::step]
            summary = summarize_columns(values[::step], sampled_weights, column_count)
            if step == 1 or (summary.sample_count >= _FINAL_SAMPLE_COUNT and is_ordinary(summary)):
                return summary
        return summarize_columns(values, weights, column_count)

    inputs = summarize(data.X, channel_count, _are_inputs_ordinary)
    inputs = merge_summaries(previous.input_summary if previous else None, inputs)
    if mode is True or not _are_inputs_ordinary(inputs):
        state.inputs = _create_input_scaling(inputs, mode)
    targets = None
    if data.output_activation in ("identity", "relu", "exp"):
        targets = summarize(data.targets, data.n_outputs, _are_targets_ordinary)
        targets = merge_summaries(previous.target_summary if previous else None, targets)
        if mode is True or not _are_targets_ordinary(targets):
            state.targets = _create_target_scaling(targets, data.output_activation)
    if is_partial and inputs.sample_count < _FINAL_SAMPLE_COUNT:
        state.input_summary = inputs
        state.target_summary = targets
    return state


def _get_root_mean_square(summary: ColumnSummary) -> FloatArray:
    return np.hypot(summary.moments.mean, summary.moments.std)


def _get_nonzero_magnitude(summary: ColumnSummary) -> FloatArray:
    """Return the root mean square of each column's nonzero values."""
    density = np.where(summary.density > 0, summary.density, 1)
    return _get_root_mean_square(summary) / np.sqrt(density)


def _get_lower_limit_factor(summary: ColumnSummary) -> float:
    return _SMALL_SAMPLE_FACTOR if summary.sample_count < _SMALL_SAMPLE_COUNT else 1.0


def _has_large_column(summary: ColumnSummary, max_offset_per_std: float) -> bool:
    std = summary.moments.std
    max_offset = (_MAX_OFFSET + max_offset_per_std * std) / _get_lower_limit_factor(summary)
    has_offset = np.abs(summary.moments.mean) > max_offset
    return bool((has_offset | (_get_root_mean_square(summary) > _MAX_ROOT_MEAN_SQUARE)).any())


def _are_inputs_ordinary(summary: ColumnSummary) -> bool:
    std = summary.moments.std
    factor = _get_lower_limit_factor(summary)
    min_std = factor * _MIN_INPUT_STD * np.maximum(np.abs(summary.moments.mean), 1)
    # A column of mostly zeros, such as a rare word, has a small deviation in any units.
    is_narrow = (std > 0) & (std < min_std) & (summary.density >= _DENSE_COLUMN_DENSITY)
    are_all_small = 0 < _get_nonzero_magnitude(summary).max() < factor * _MIN_LARGEST_INPUT
    is_large = _has_large_column(summary, _MAX_INPUT_OFFSET_PER_STD)
    # The offsets of all columns add up to one direction, whose curvature limits the step size.
    mean_norm = np.hypot.reduce(summary.moments.mean[std > 0], initial=0)
    is_off_center = factor * mean_norm > _MAX_INPUT_MEAN_NORM_PER_STD_NORM * np.hypot.reduce(std)
    return not (are_all_small or is_narrow.any() or is_large or is_off_center)


def _are_targets_ordinary(summary: ColumnSummary) -> bool:
    std = summary.moments.std
    min_std = np.maximum(_MIN_TARGET_STD_PER_MEAN * np.abs(summary.moments.mean), _MIN_TARGET_STD)
    is_narrow = (std > 0) & (std < _get_lower_limit_factor(summary) * min_std)
    return not (is_narrow.any() or _has_large_column(summary, _MAX_TARGET_OFFSET_PER_STD))


def _create_input_scaling(summary: ColumnSummary, mode: StandardizeMode) -> ColumnScaling:
    mean = summary.moments.mean
    is_variable = summary.moments.std > 0
    is_dense = summary.density >= _DENSE_COLUMN_DENSITY
    scale = summary.moments.std
    default_scale = 1.0
    if mode == "auto" and is_variable.any():
        # Dividing by the deviation would make the values of a rarely used column large.
        scale = np.where(is_dense, scale, _get_nonzero_magnitude(summary))
        default_scale = float(np.median(scale[is_variable]))
    # A constant column is divided by its value, so that it cannot swamp the biases in rounding.
    scale = np.where(is_variable, scale, np.maximum(np.abs(mean), default_scale))
    # Centering depends on the values and not on their format, and keeps sparse data sparse.
    is_centered = is_dense | (summary.density.mean() > _MIN_DENSITY_TO_CENTER_ALL)
    return ColumnScaling(center=np.where(is_centered, mean, 0.0), scale=scale)


def _create_target_scaling(summary: ColumnSummary, output_activation: str) -> ColumnScaling:
    mean = summary.moments.mean
    magnitude = _get_root_mean_square(summary)
    magnitude = np.where(magnitude > 0, magnitude, 1.0)
    if output_activation != "identity":
        return ColumnScaling(center=np.zeros_like(mean), scale=magnitude)
    std = summary.moments.std
    return ColumnScaling(center=mean, scale=np.where(std > 0, std, magnitude))
