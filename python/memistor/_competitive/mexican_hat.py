"""The Mexican hat, a line of units with on-center, off-surround feedback."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import memistor._memistor as _native
from memistor._base import BaseModel, register_model, set_public_module
from memistor._ffi import MexicanHatConfig
from memistor._training import open_progress_bar
from memistor._typing import FloatArray, MatrixLike
from memistor._validation import (
    add_batch_axis,
    as_contiguous,
    build_result,
    make_range_error,
    validate_features,
)
from memistor._validation.constraints import (
    NON_NEGATIVE,
    NON_NEGATIVE_INT,
    POSITIVE,
    Constraint,
    RealInterval,
)


@set_public_module
@dataclass(frozen=True, eq=False)
class MexicanHatRun:
    """The result of `MexicanHat.run`. For a single input vector, the `n_samples` axis is omitted.

    Attributes
    ----------
    activations : ndarray of shape (n_samples, n_units)
        The final activations.
    trace : ndarray of shape (n_samples, max_iter, n_units) or None
        With `trace=True`, the activations after each step.
    """

    activations: FloatArray
    trace: FloatArray | None


@register_model
class MexicanHat(BaseModel):
    """A line of units that excite near neighbors and inhibit more distant ones.

    Each step replaces a unit's activation by the weighted sum over its neighborhood, clipped to
    [0, `max_activation`], in float64. This enhances contrast around the peaks of the input.

    Parameters
    ----------
    excitatory_radius : int, default=1
        Units up to this distance, including the unit itself, have the weight `excitation`.
    inhibitory_radius : int, default=2
        The other units up to this distance have the weight `inhibition`. It must be at least
        `excitatory_radius`.
    excitation : float, default=0.6
        The non-negative weight of the near units.
    inhibition : float, default=-0.4
        The non-positive weight of the more distant units.
    max_activation : float, default=2.0
        The activation at which a unit saturates, in the units of the input.
    max_iter : int, default=10
        The number of steps.
    verbose : bool, default=False
        Whether to show a progress bar.

    References
    ----------
    L. Fausett, "Fundamentals of Neural Networks", Prentice Hall, 1994, chapter 4.

    Examples
    --------
    >>> result = MexicanHat(max_iter=2).run([0, 0.5, 0.8, 1, 0.8, 0.5, 0])
    >>> print(result.activations.round(2))
    [0.   0.4  1.14 1.66 1.14 0.4  0.  ]
    """

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "excitatory_radius": NON_NEGATIVE_INT,
        "inhibitory_radius": NON_NEGATIVE_INT,
        "excitation": NON_NEGATIVE,
        "inhibition": RealInterval("(-inf, 0]"),
        "max_activation": POSITIVE,
    }

    def __init__(
        self,
        excitatory_radius: int = 1,
        inhibitory_radius: int = 2,
        *,
        excitation: float = 0.6,
        inhibition: float = -0.4,
        max_activation: float = 2.0,
        max_iter: int = 10,
        verbose: bool = False,
    ) -> None:
        self.excitatory_radius = excitatory_radius
        self.inhibitory_radius = inhibitory_radius
        self.excitation = excitation
        self.inhibition = inhibition
        self.max_activation = max_activation
        self.max_iter = max_iter
        self.verbose = verbose

    def run(self, activations: MatrixLike, *, trace: bool = False) -> MexicanHatRun:
        """Iterate the network from one vector of activations, or from each row of a batch.

        Parameters
        ----------
        activations : array-like of shape (n_units,) or (n_samples, n_units)
            The initial activations.
        trace : bool, default=False
            Whether to record the activations after every step.

        Returns
        -------
        MexicanHatRun
            The final activations, and the trace if it was requested.
        """
        self._validate_params()
        if self.inhibitory_radius < self.excitatory_radius:
            raise ValueError(
                f"inhibitory_radius must be at least excitatory_radius={self.excitatory_radius}; "
                f"got {self.inhibitory_radius}."
            )
        batch, is_single = add_batch_axis(activations, "activations")
        inputs = validate_features(batch, name="activations")
        inputs = as_contiguous(inputs, np.float64, "activations")
        self._check_range(inputs)
        config = MexicanHatConfig(
            excitatory_radius=self.excitatory_radius,
            inhibitory_radius=self.inhibitory_radius,
            excitation=self.excitation,
            inhibition=self.inhibition,
            max_activation=self.max_activation,
            step_count=self.max_iter,
            trace=bool(trace),
        )
        with open_progress_bar(self, len(inputs), "sample") as report_progress:
            snapshots = _native.run_mexican_hat(inputs, config, report_progress)
        return build_result(
            MexicanHatRun,
            is_single,
            activations=snapshots[:, -1].copy() if trace else snapshots[:, -1],
            trace=snapshots if trace else None,
        )

    def _check_range(self, inputs: FloatArray) -> None:
        """Reject non-finite inputs, and magnitudes for which a weighted sum could overflow."""
        max_input = _native.compute_max_abs(inputs)
        if not math.isfinite(max_input):
            raise make_range_error(inputs, "activations")
        max_weight = float(max(self.excitation, -self.inhibition, 1))
        if math.isinf(max(max_input, float(self.max_activation)) * max_weight * inputs.shape[1]):
            raise ValueError(
                f"The weighted sums would overflow: activations reach {max_input:.3g}, "
                f"max_activation={self.max_activation}, excitation={self.excitation} and "
                f"inhibition={self.inhibition}. Rescale them."
            )
