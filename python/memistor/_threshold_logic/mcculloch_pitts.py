"""The McCulloch-Pitts unit."""

import math
import sys
from typing import ClassVar

import memistor._memistor as _native
from memistor._base import BaseModel, register_model
from memistor._typing import MatrixLike
from memistor._validation.constraints import FINITE, NON_NEGATIVE_INT, POSITIVE, Constraint
from memistor._validation.encoding import StateArray, validate_states

RELATIVE_TOLERANCE = 2 * sys.float_info.epsilon
"""The rounding error allowed per term when a sum is compared: 0.1 + 0.7 must reach 0.8."""


@register_model
class McCullochPitts(BaseModel):
    """A unit that fires if enough excitatory inputs and no inhibitory inputs are active.

    It has no training: call it on rows of 0/1.

    Parameters
    ----------
    threshold : float, default=2
        The unit fires if `weight` times the number of active excitatory inputs is at least this.
    n_excitatory : int, default=2
        The number of excitatory inputs, which are the first columns.
    n_inhibitory : int, default=0
        The number of inhibitory inputs, which are the last columns.
    weight : float, default=1
        The positive weight of each excitatory input.

    See Also
    --------
    Circuit : A network of such units, with time delays.

    References
    ----------
    W. S. McCulloch and W. Pitts (1943). A logical calculus of the ideas immanent in nervous
    activity. Bulletin of Mathematical Biophysics 5.

    Examples
    --------
    >>> and_not = McCullochPitts(threshold=1, n_excitatory=1, n_inhibitory=1)
    >>> and_not([[0, 0], [0, 1], [1, 0], [1, 1]])
    array([0, 0, 1, 0], dtype=int8)
    """

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "threshold": FINITE,
        "n_excitatory": NON_NEGATIVE_INT,
        "n_inhibitory": NON_NEGATIVE_INT,
        "weight": POSITIVE,
    }

    def __init__(
        self,
        *,
        threshold: float = 2,
        n_excitatory: int = 2,
        n_inhibitory: int = 0,
        weight: float = 1,
    ) -> None:
        self.threshold = threshold
        self.n_excitatory = n_excitatory
        self.n_inhibitory = n_inhibitory
        self.weight = weight

    def __call__(self, X: MatrixLike) -> StateArray:
        """Compute the unit's output for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_inputs) or (n_inputs,)
            The inputs as 0/1 or bool, where `n_inputs` is `n_excitatory + n_inhibitory`.

        Returns
        -------
        ndarray of shape (n_samples,) or int8
            1 where the unit fires, and otherwise 0.
        """
        self._validate_params()
        inputs, is_single = validate_states(X, "binary", "X")
        n_inputs = self.n_excitatory + self.n_inhibitory
        if inputs.shape[1] != n_inputs:
            raise ValueError(
                f"X must have n_excitatory + n_inhibitory = {n_inputs} columns; "
                f"got {inputs.shape[1]} features."
            )
        count_threshold = float(self.threshold) / float(self.weight) * (1 - RELATIVE_TOLERANCE)
        min_active_count = math.ceil(min(max(count_threshold, 0), self.n_excitatory + 1))
        outputs = _native.evaluate_unit(inputs, self.n_excitatory, min_active_count)
        return outputs[0] if is_single else outputs
