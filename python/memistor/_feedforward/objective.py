"""The full-batch training objective, as a function of all weights in one vector."""

import math

import numpy as np

import memistor._memistor as _native
from memistor._feedforward.backend import bind_weights, split_weights_and_biases
from memistor._feedforward.layer_specs import LayerSpec, get_weight_shapes
from memistor._feedforward.state import Weights
from memistor._feedforward.training_data import TrainingData, as_sample_matrix
from memistor._ffi import FeedforwardEpochConfig
from memistor._typing import FloatArray
from memistor._validation import to_native_matrix

_DEFAULT_BATCH_SIZE = 1024
_MAX_VALUES_PER_BATCH = 2**22
_WIDE_INPUT_BATCH_COUNT = 8
_WIDE_INPUT_MAX_BATCH_SIZE = 4096


def choose_batch_size(specs: list[LayerSpec], n_samples: int, n_features: int) -> int:
    """Return the batch size for gradient accumulation.

    It depends only on the shapes, so sparse and dense input give bit-identical sums.
    """
    batch_size = _DEFAULT_BATCH_SIZE
    if batch_size * n_features > _MAX_VALUES_PER_BATCH:
        # Dense samples are copied, which favors small batches. But every batch reads all weights,
        # which sparse samples amortize only in large batches.
        sparse_batch_size = math.ceil(n_samples / _WIDE_INPUT_BATCH_COUNT)
        sparse_batch_size = min(sparse_batch_size, _WIDE_INPUT_MAX_BATCH_SIZE)
        batch_size = max(sparse_batch_size, _MAX_VALUES_PER_BATCH // n_features)
    outputs_per_sample = sum(math.prod(spec.output_shape) for spec in specs)
    return max(1, min(n_samples, batch_size, _MAX_VALUES_PER_BATCH // outputs_per_sample))


def pack_weights(weights: Weights) -> FloatArray:
    """Return one float64 vector with each layer's weights, followed by its biases."""
    pairs = zip(weights.coefs, weights.intercepts, strict=True)
    return np.concatenate([np.ravel(array) for pair in pairs for array in pair], dtype=float)


def unpack_weights(vector: FloatArray, specs: list[LayerSpec]) -> Weights:
    """Invert `pack_weights`. The arrays are views of `vector`."""
    weight_shapes = get_weight_shapes(specs)
    matrices = []
    start = 0
    for shape in weight_shapes:
        unit_count = shape[-1]
        end = start + math.prod(shape) + unit_count
        matrices.append(vector[start:end].reshape(-1, unit_count))
        start = end
    return split_weights_and_biases(matrices, weight_shapes)


class FullBatchObjective:
    """The weighted mean loss over all samples, plus the L2 penalty.

    It is computed in float64, because a line search needs more precision than float32 has.
    """

    def __init__(self, specs: list[LayerSpec], data: TrainingData, alpha: float) -> None:
        n_samples, n_features = data.X.shape
        mean_sample_weight = data.compute_mean_sample_weight()
        has_class_indices = data.targets.ndim == 1
        self._specs = specs
        self._n_samples = n_samples
        self._weight_decay = alpha / (mean_sample_weight * n_samples)
        sample_weight = data.sample_weight
        self._config = FeedforwardEpochConfig(
            samples=to_native_matrix(as_sample_matrix(data.X, np.float64)),
            targets=data.targets if has_class_indices else data.targets.astype(np.float64),
            sample_weight=None if sample_weight is None else sample_weight / mean_sample_weight,
            order=np.arange(n_samples),
            batch_size=choose_batch_size(specs, n_samples, n_features),
            loss=data.loss,
        )

    def compute_penalty(self, weights: Weights) -> float:
        return self._weight_decay / 2 * sum(float(np.vdot(W, W)) for W in weights.coefs)

    def compute_value_and_gradient(self, vector: FloatArray) -> tuple[float, FloatArray]:
        weights = unpack_weights(vector, self._specs)
        layers = bind_weights(self._specs, weights.coefs, weights.intercepts, np.float64)
        # Without an optimizer, the first moments are the gradient summed over all samples.
        output = _native.train_feedforward_epoch(layers, self._config)
        gradient_sums = [matrix.ravel() for matrix in output["first_moments"]]
        gradient = np.concatenate(gradient_sums) / self._n_samples
        weight_gradients = unpack_weights(gradient, self._specs).coefs
        for W, W_gradient in zip(weights.coefs, weight_gradients, strict=True):
            W_gradient += self._weight_decay * W
        return output["loss"] + self.compute_penalty(weights), gradient
