"""Conversion between the units of the data and the standardized units in which a solver works."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from memistor._feedforward.layer_specs import ConvolutionSpec, DenseSpec, LayerSpec
from memistor._feedforward.state import ColumnScaling, ScalingState, Weights
from memistor._feedforward.training_data import TrainingData
from memistor._typing import DenseOrCSR, FloatArray


class UnitConverter:
    """Folds the scaling of the inputs into the first layer, and that of the targets into the last.

    The public weights are the only stored copy, so a user's edits always take effect.
    """

    def __init__(self, scaling: ScalingState, specs: list[LayerSpec], data: TrainingData) -> None:
        self._inputs = scaling.inputs
        self._targets = scaling.targets
        self._dtype = data.X.dtype
        self._has_exponential_output = data.output_activation == "exp"
        first_layer = next(spec for spec in specs if isinstance(spec, DenseSpec | ConvolutionSpec))
        # Zero padding is not shifted with the image, so a bias cannot replace the centering.
        is_padded = isinstance(first_layer, ConvolutionSpec) and np.any(first_layer.padding)
        if self._inputs and is_padded:
            magnitude = np.hypot(self._inputs.center, self._inputs.scale)
            self._inputs = ColumnScaling(center=np.zeros_like(magnitude), scale=magnitude)
        self.loss_factor = 1.0
        """Converts a standardized loss to the units of the data."""
        if self._targets:
            exponent = 2 if data.loss == "squared_error" else 1
            self.loss_factor = float(np.mean(self._targets.scale**exponent))

    def standardize_data(self, data: TrainingData) -> TrainingData:
        if self._inputs:
            data = replace(data, X=_standardize_columns(data.X, self._inputs))
        if self._targets:
            data = replace(data, targets=_standardize_columns(data.targets, self._targets))
        return data

    def to_standard_units(self, weights: Weights) -> Weights:
        if not (self._inputs or self._targets):
            return weights
        coefs, intercepts = list(weights.coefs), list(weights.intercepts)
        if self._inputs:
            intercepts[0] = intercepts[0] + _sum_over_inputs(coefs[0], self._inputs.center)
            coefs[0] = _scale_inputs(coefs[0], self._inputs.scale)
        if self._targets and self._has_exponential_output:
            intercepts[-1] = intercepts[-1] - np.log(self._targets.scale)
        elif self._targets:
            coefs[-1] = coefs[-1] / self._targets.scale
            intercepts[-1] = (intercepts[-1] - self._targets.center) / self._targets.scale
        return Weights(coefs=coefs, intercepts=intercepts)

    def to_data_units(self, weights: Weights) -> Weights:
        """Invert `to_standard_units`, and round to the type of the model."""
        coefs, intercepts = list(weights.coefs), list(weights.intercepts)
        if self._targets and self._has_exponential_output:
            intercepts[-1] = intercepts[-1] + np.log(self._targets.scale)
        elif self._targets:
            coefs[-1] = coefs[-1] * self._targets.scale
            intercepts[-1] = intercepts[-1] * self._targets.scale + self._targets.center
        if self._inputs:
            # The biases must cancel the rounded weights, or a large center amplifies their error.
            coefs[0] = _scale_inputs(coefs[0], 1 / self._inputs.scale).astype(self._dtype)
            intercepts[0] = intercepts[0] - _sum_over_inputs(coefs[0], self._inputs.center)
        return Weights(
            coefs=[W.astype(self._dtype, copy=False) for W in coefs],
            intercepts=[b.astype(self._dtype, copy=False) for b in intercepts],
        )


def _group_by_channel(W: FloatArray, channel_count: int) -> FloatArray:
    """Return a view of shape (n_positions, n_channels, n_units). A table has one position."""
    return np.reshape(W, (-1, channel_count, np.shape(W)[-1]))


def _scale_inputs(W: FloatArray, factors: FloatArray) -> FloatArray:
    return (_group_by_channel(W, len(factors)) * factors[:, np.newaxis]).reshape(np.shape(W))


def _sum_over_inputs(W: FloatArray, values: FloatArray) -> FloatArray:
    return np.einsum("pcu,c->u", _group_by_channel(W, len(values)), values)


def _standardize_columns(X: DenseOrCSR, scaling: ColumnScaling) -> DenseOrCSR:
    position_count = X.shape[1] // len(scaling.scale)
    center = np.tile(scaling.center, position_count)
    scale = np.tile(scaling.scale, position_count)
    if isinstance(X, np.ndarray):
        standardized = np.subtract(X, center, out=np.empty(X.shape, X.dtype))
        return np.divide(standardized, scale, out=standardized)
    ones = scipy.sparse.csr_array(np.ones((X.shape[0], 1)))
    centered = scipy.sparse.csr_array(X) - ones @ scipy.sparse.csr_array(center[np.newaxis])
    centered.sort_indices()
    centered.data = (centered.data.astype(X.dtype) / scale[centered.indices]).astype(X.dtype)
    return centered
