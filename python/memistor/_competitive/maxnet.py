"""The MaxNet, a winner-take-all network with lateral inhibition."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import memistor._memistor as _native
from memistor._base import BaseModel, register_model, set_public_module
from memistor._training import open_progress_bar
from memistor._typing import BoolArray, FloatArray, IntArray, MatrixLike
from memistor._validation import add_batch_axis, as_finite_array, build_result, validate_features
from memistor._validation.arrays import as_contiguous, to_dense
from memistor._validation.constraints import NONE, POSITIVE_INT, Constraint, RealInterval

# Each step multiplies the difference between two active units by 1 + ε, and distinct floats differ
# by at least e⁻³⁷ of their magnitude. So 100/ε steps separate any two distinct inputs.
_MAX_ITER_FACTOR = 100


@set_public_module
@dataclass(frozen=True, eq=False)
class Competition:
    """The result of `MaxNet.run`. For a single input vector, the `n_samples` axis is omitted.

    Attributes
    ----------
    winner : ndarray of shape (n_samples,)
        The index of the unit with the largest input; on a tie, the lowest index.
    activations : ndarray of shape (n_samples, n_units)
        The final activations.
    n_iter : ndarray of shape (n_samples,)
        The number of steps taken.
    converged : ndarray of shape (n_samples,)
        Whether only the units with the largest input were still active within `max_iter` steps.
    tied : ndarray of shape (n_samples,)
        Whether several units share the largest input, or all inputs are zero.
    trace : ndarray of shape (n_samples, n_steps, n_units) or None
        With `trace=True`, the activations after each step. A sample that converges before
        `n_steps = n_iter.max()` repeats its final activations.
    """

    winner: IntArray
    activations: FloatArray
    n_iter: IntArray
    converged: BoolArray
    tied: BoolArray
    trace: FloatArray | None


@register_model
class MaxNet(BaseModel):
    """A layer whose units inhibit each other until only the largest remains active.

    Each step computes `a_j ← max(0, a_j − ε·Σ_(k≠j) a_k)` in float64.

    Parameters
    ----------
    epsilon : float or None, default=None
        The inhibition strength ε, at most `1 / (n_units - 1)`. None means `1 / (n_units + 1)`.
    max_iter : int or None, default=None
        The maximum number of steps. None allows enough steps to separate any two distinct floats.
    verbose : bool, default=False
        Whether to show a progress bar.

    References
    ----------
    R. P. Lippmann, "An introduction to computing with neural nets", IEEE ASSP Magazine 4(2), 1987.

    Examples
    --------
    >>> result = MaxNet(epsilon=0.2).run([0.2, 0.4, 0.6, 0.8])
    >>> print(result.winner, result.n_iter, result.activations)
    3 5 [0.       0.       0.       0.420864]
    """

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        # A smaller inhibition would be lost to rounding.
        "epsilon": NONE | RealInterval("[1e-15, 1]"),
        "max_iter": NONE | POSITIVE_INT,
    }

    def __init__(
        self, *, epsilon: float | None = None, max_iter: int | None = None, verbose: bool = False
    ) -> None:
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.verbose = verbose

    def run(self, activations: MatrixLike, *, trace: bool = False) -> Competition:
        """Run the competition on one vector of activations, or on each row of a batch.

        Parameters
        ----------
        activations : array-like of shape (n_units,) or (n_samples, n_units)
            The non-negative initial activations.
        trace : bool, default=False
            Whether to record the activations after every step.

        Returns
        -------
        Competition
            The winners, the final activations and the step counts.
        """
        self._validate_params()
        batch, is_single = add_batch_axis(activations, "activations")
        inputs = validate_features(batch, name="activations")
        inputs = as_contiguous(to_dense(inputs, "activations"), np.float64, "activations")
        epsilon = self._resolve_epsilon(n_units=inputs.shape[1])
        max_iter = self.max_iter or math.ceil(_MAX_ITER_FACTOR / epsilon)
        with open_progress_bar(self, len(inputs), "sample") as report_progress:
            result = _native.run_maxnet(inputs, epsilon, max_iter, 1, report_progress)
        if result is None:
            as_finite_array(inputs, "activations")  # Raises the usual error for NaN and infinity.
            raise ValueError(f"activations must be non-negative; got {inputs.min()}.")
        history = None
        if trace:
            # The size of the trace is known only after a first run has counted the steps.
            n_steps = int(result["n_iter"].max())
            traced_result = _native.run_maxnet(inputs, epsilon, max_iter, max(n_steps, 1), None)
            assert traced_result is not None
            history = traced_result["snapshots"][:, :n_steps]
        return build_result(
            Competition,
            is_single,
            winner=result["winner"],
            activations=result["snapshots"][:, 0],
            n_iter=result["n_iter"],
            converged=result["converged"],
            tied=result["tied"],
            trace=history,
        )

    def _resolve_epsilon(self, n_units: int) -> float:
        epsilon = float(self.epsilon or 1 / (n_units + 1))
        # A stronger inhibition could drive the winner to zero as well.
        if n_units > 1 and epsilon > 1 / (n_units - 1):
            raise ValueError(
                f"epsilon must be <= 1 / (n_units - 1) = {1 / (n_units - 1)} for "
                f"n_units={n_units}; got {epsilon}."
            )
        return epsilon
