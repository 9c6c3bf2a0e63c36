"""The private fitted state of a feedforward network. Field names are part of the file format."""

from dataclasses import field
from typing import Literal

import numpy as np

from memistor._feedforward.layer_specs import InferenceSpec
from memistor._preprocessing import ColumnMoments
from memistor._state import State
from memistor._typing import FloatArray


class Weights(State):
    """The weights and biases of all layers."""

    coefs: list[FloatArray]
    """One array per layer with weights, in the layout of `coefs_`."""
    intercepts: list[FloatArray]
    """One array of shape (n_units,) per layer with weights."""


class OptimizerState(State):
    """The state of SGD or Adam.

    A moment has one matrix of shape (n_inputs + 1, n_units) per layer with weights. Its last row
    belongs to the biases.
    """

    solver: str | None = None
    """The solver of the last training call, or None if there has been none."""
    step_count: int = 0
    """The number of weight updates by this solver."""
    first_moments: list[FloatArray] = field(default_factory=list)
    """SGD's velocities or Adam's first moments, each of shape (n_inputs + 1, n_units)."""
    second_moments: list[FloatArray] = field(default_factory=list)
    """Adam's second moments, each of shape (n_inputs + 1, n_units). Empty for SGD."""
    learning_rate_divisor: float = 1.0
    """The divisor that `learning_rate="adaptive"` applies to `learning_rate_init`."""


class EarlyStoppingState(State):
    """The weights that are not in `coefs_` and `intercepts_`.

    During a fit, those attributes hold the last epoch's weights. After it, they hold the best ones.
    """

    best_weights: Weights | None = None
    """During a fit, the weights with the best validation score."""
    last_weights: Weights | None = None
    """After a fit, the weights of its last epoch, from which a warm start resumes."""
    best_weights_checksums: list[int] = field(default_factory=list)
    """After a fit, the CRC-32 of each array of the best weights, which reveals a user's edits."""


class LevenbergMarquardtState(State):
    """The state of the Levenberg-Marquardt solver."""

    damping: float
    """The damping with which the next step is first tried."""
    estimated_alpha: float | None = None
    """With `alpha="auto"`, the estimate for sample weights with a mean of 1."""
    effective_parameter_count: float | None = None
    """With `alpha="auto"`, the number of parameters that the data determine."""


class ColumnScaling(State):
    """The transformation `(x - center) / scale` of each feature, image channel or target."""

    center: FloatArray
    """The value subtracted from each column, of shape (n_columns,)."""
    scale: FloatArray
    """The divisor of each centered column, of shape (n_columns,)."""


class ColumnSummary(State):
    """Weighted statistics of each feature, image channel or target."""

    sample_count: int
    """The number of samples with a nonzero weight."""
    total_weight: float
    """The sum of the sample weights."""
    moments: ColumnMoments
    """The means and the standard deviations."""
    density: FloatArray
    """The fraction of nonzero values, of shape (n_columns,)."""


class ScalingState(State):
    """The units in which the solver works. Prediction does not use them."""

    mode: bool | Literal["auto"] = "auto"
    """The `standardize` parameter for which the scaling was chosen."""
    inputs: ColumnScaling | None = None
    """The scaling of `X`, if there is one."""
    targets: ColumnScaling | None = None
    """The scaling of `y`, if there is one."""
    input_summary: ColumnSummary | None = None
    """The statistics of `X`, while `partial_fit` has seen too few samples to fix the scaling."""
    target_summary: ColumnSummary | None = None
    """The statistics of `y` during the same calls."""


class TrainingState(State):
    """The state from which `partial_fit` and `warm_start` resume."""

    dtype: Literal["float32", "float64"]
    """The type in which the network computes."""
    seed: int
    """The seed of the sample orders and the dropout masks."""
    validation_split_rng: np.random.RandomState
    """The generator of the validation split. Each fit uses a copy, and so gets the same split."""
    target_names: list[str] | None
    """The column names of `y`, if it was a data frame."""
    mean_sample_weight: float = 1.0
    """The mean sample weight in the last `fit`, or in the first `partial_fit`."""
    max_target_magnitude: float = 0.0
    """The largest absolute standardized target seen, which scales the divergence threshold."""
    no_improvement_count: int = 0
    """The number of consecutive epochs that did not improve the loss or score by `tol`."""
    optimizer: OptimizerState = field(default_factory=OptimizerState)
    """The state of SGD or Adam."""
    early_stopping: EarlyStoppingState | None = None
    """The state of early stopping, if the last fit used it."""
    levenberg_marquardt: LevenbergMarquardtState | None = None
    """The state of that solver, if the last fit used it."""
    scaling: ScalingState = field(default_factory=ScalingState)
    """The standardization of the inputs and the targets."""
    is_one_hot: bool = False
    """Whether a classifier with a softmax takes and returns its labels as one-hot rows."""


class Architecture(State):
    """A ConvNet's layers as fitted, which stay in use if its `layers` parameter changes."""

    layers: list[InferenceSpec]
    """The hidden layers without dropout, followed by the output layer."""
