"""The private fitted state of the linear models.

A weight matrix has one row per unit, with the bias in the last column. The learning rule updates
the *working weights*. The *public weights* are `coef_` and `intercept_`. The two differ for the
averaged perceptron, and for an Adaline that trains on standardized features.
"""

import numpy as np

from memistor._preprocessing import ColumnMoments, Standardizer
from memistor._state import State
from memistor._typing import FloatArray
from memistor._validation import get_float_dtype
from memistor._validation.constraints import (
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_INT,
    SEED,
    ArrayOfShape,
    Constraint,
)


class CorrelationEstimate(State):
    """The second moments of the standardized features, from which the whitening is fitted."""

    sum_of_products: FloatArray | None = None
    """The sum of the samples' outer products, of shape (n_features, n_features)."""
    n_samples: int = 0
    """The number of samples in the sum."""
    n_samples_fitted: int = 0
    """The value of `n_samples` when the whitening was last fitted."""


class OnlineScaler(State):
    """The scaling of features, targets and sample weights for training in any units."""

    moments: ColumnMoments
    """The running moments of all samples seen."""
    n_samples_seen: int
    """The number of samples in `moments`."""
    standardizer: Standardizer
    """The standardization in use, which is renewed when `moments` drifts."""
    whitening: FloatArray | None
    """The whitening matrix applied after standardization, of shape (n_features, n_features)."""
    target_scale: float
    """The largest standard deviation of a target column, which is the unit of `tol`."""
    mean_sample_weight: float
    """The mean sample weight of the first call, by which all sample weights are divided."""
    is_sparse: bool = False
    """Whether training uses CSR storage, and does not center the columns with a small mean."""
    correlation: CorrelationEstimate | None = None
    """None if the whitening is final or not applicable."""

    def to_data_units(self, weights: FloatArray) -> FloatArray:
        """Convert weights for the scaled features to weights for the raw features."""
        coef = weights[:, :-1]
        if self.whitening is not None:
            coef = np.einsum("ij,jk", coef, self.whitening)
        coef = (coef * self.standardizer.inverse_scale).astype(weights.dtype)
        intercept = weights[:, -1] - _dot_rows(coef, self.standardizer.center)
        return np.column_stack([coef, intercept]).astype(weights.dtype)

    def to_standardized_units(self, weights: FloatArray) -> FloatArray:
        """Convert weights for the raw features to weights for standardized, unwhitened ones."""
        coef = weights[:, :-1]
        intercept = weights[:, -1] + _dot_rows(coef, self.standardizer.center)
        scaled_coef = coef / self.standardizer.inverse_scale
        return np.column_stack([scaled_coef, intercept]).astype(weights.dtype, order="C")


def _dot_rows(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    return np.einsum("ij,j->i", matrix, vector, dtype=np.float64)


class TrainingState(State):
    """What `partial_fit` needs to resume training."""

    weights: FloatArray
    """The working weights, of shape (n_units, n_features + 1), with the bias last."""
    seed: int
    """The seed of the sample order and of the initial weights."""
    step_count: int = 0
    """The number of samples presented since the learning-rate schedule started."""
    averaging_offsets: FloatArray | None = None
    """For `average=True`: the mean weights are `weights - averaging_offsets / step_count`."""
    initial_weights: FloatArray | None = None
    """For a constant-rate Adaline: the weights whose loss is the baseline for divergence."""
    max_target_magnitude: float = 0.0
    """For a constant-rate Adaline: the largest absolute target seen."""
    scaler: OnlineScaler | None = None
    """For a model that trains on standardized features: the scaling of the data."""

    def compute_public_weights(self) -> FloatArray:
        if self.scaler is not None:
            return self.scaler.to_data_units(self.weights)
        if self.averaging_offsets is not None:
            mean_weights = self.weights - self.averaging_offsets / self.step_count
            return mean_weights.astype(self.weights.dtype)
        return self.weights

    def set_public_weights(self, weights: FloatArray) -> None:
        """Restart from `weights`. This discards the whitening and the running average."""
        if self.scaler is not None:
            weights = self.scaler.to_standardized_units(weights)
            self.scaler.whitening = None
        if self.averaging_offsets is not None:
            self.averaging_offsets = np.zeros_like(self.averaging_offsets)
        if self.initial_weights is not None:
            self.initial_weights = weights
        self.weights = weights

    def get_constraints(self, n_features: int) -> dict[str, Constraint]:
        """Return the constraints on the fields, keyed by dotted path."""
        dtype = get_float_dtype(self.weights)
        shape = (len(self.weights), n_features + 1)
        constraints = {
            "weights": ArrayOfShape(*shape, dtype=dtype),
            "seed": SEED,
            "step_count": POSITIVE_INT,
            "averaging_offsets": NONE | ArrayOfShape(*shape, dtype=np.float64),
            "initial_weights": NONE | ArrayOfShape(*shape, dtype=dtype),
            "max_target_magnitude": NON_NEGATIVE,
        }
        if self.scaler is None:
            return constraints
        if self.scaler.correlation is not None:
            products = NONE | ArrayOfShape(n_features, n_features)
            constraints["scaler.correlation.sum_of_products"] = products
        return constraints | {
            "scaler.moments.mean": ArrayOfShape(n_features),
            "scaler.moments.std": ArrayOfShape(n_features),
            "scaler.n_samples_seen": POSITIVE_INT,
            "scaler.standardizer.center": ArrayOfShape(n_features, dtype=dtype),
            "scaler.standardizer.inverse_scale": ArrayOfShape(n_features, dtype=dtype),
            "scaler.whitening": NONE | ArrayOfShape(n_features, n_features),
            "scaler.target_scale": POSITIVE,
            "scaler.mean_sample_weight": POSITIVE,
        }
