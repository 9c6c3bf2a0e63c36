"""Data and accessors that the tests of the feedforward networks share."""

import numpy as np
import pytest

import memistor as mm

X = np.random.default_rng(0).normal(size=(200, 6))
LABELS = X[:, :3].argmax(axis=1)

ignore_convergence = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def create_classifier(**params):
    defaults = {"hidden_layer_sizes": (9, 5), "batch_size": 32, "max_iter": 3, "random_state": 0}
    return mm.MLPClassifier(**defaults | params)


def get_param_arrays(model):
    """Return [W₁, b₁, W₂, b₂, ...], the layout of `mm.reference`."""
    return [array for pair in zip(model.coefs_, model.intercepts_, strict=True) for array in pair]


def to_init_pairs(param_arrays):
    """Convert [W₁, b₁, W₂, b₂, ...] to a value of the `init` parameter."""
    return list(zip(param_arrays[::2], param_arrays[1::2], strict=True))


def get_weight_bytes(model):
    return [array.tobytes() for array in get_param_arrays(model)]
