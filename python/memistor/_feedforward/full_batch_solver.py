"""The interface of the solvers that use all samples in each iteration."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from memistor._feedforward.layer_specs import LayerSpec
from memistor._feedforward.state import LevenbergMarquardtState, Weights
from memistor._feedforward.training_data import TrainingData

DIVERGENCE_HINT = "Set standardize=True, or scale X and y to about unit size."


class Iterate(NamedTuple):
    weights: Weights
    losses: Sequence[float]
    """The loss of each iteration since the previous iterate, in the convention of `loss_`."""
    solver_state: LevenbergMarquardtState | None = None


@dataclass(kw_only=True)
class FullBatchSolver(ABC):
    """One training call. A subclass becomes a `solver` option through `FULL_BATCH_SOLVERS`."""

    specs: list[LayerSpec]
    data: TrainingData
    alpha: float | Literal["auto"]
    max_fun: int
    tol: float
    max_target_magnitude: float
    solver_state: LevenbergMarquardtState | None
    is_monitored: bool
    """If false, one iterate may stand for many iterations."""

    @abstractmethod
    def minimize_loss(
        self, initial_weights: Weights, max_iter: int, on_iterate: Callable[[Iterate], bool]
    ) -> str | None:
        """Iterate until convergence, a limit, or a call of `on_iterate` that returns true.

        Returns the reason if the solver reached a limit or failed.
        """

    @abstractmethod
    def compute_loss(self, weights: Weights) -> float:
        """Return the loss including the penalty, in the convention of `loss_`."""
