"""Data and accessors that the tests of the linear models share."""

import numpy as np
import pytest
from hypothesis import strategies as st

from helpers import float_types, generators

CORNERS = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])

ignore_convergence = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def get_weights(model):
    """Return `coef_` with `intercept_` as its last column."""
    return np.column_stack([np.atleast_2d(model.coef_), model.intercept_])


def make_dataset(rng, n_features, n_classes, dtype):
    """Return small integer samples, on which all sums are exact, labels and bipolar targets."""
    X = rng.integers(-3, 4, (40, n_features)).astype(dtype)
    y = np.arange(40) % n_classes
    T = np.where(y[:, np.newaxis] == np.arange(n_classes), 1, -1).astype(dtype)
    return X, y, T[:, 1:] if n_classes == 2 else T


datasets = st.builds(make_dataset, generators, st.integers(1, 140), st.integers(2, 7), float_types)
