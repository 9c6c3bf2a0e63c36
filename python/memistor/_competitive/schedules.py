"""Decay schedules for the neighborhood radius and the learning rate."""

import math
from typing import Literal, NamedTuple, Self

import numpy as np

from memistor._typing import FloatArray

type Decay = Literal["exponential", "linear"]

_STAGES_PER_ROW = 128


class Schedule(NamedTuple):
    """A value that decays from `start` at step 0 to `end` at the last step, and then stays there.

    The value is constant within each stage of `steps_per_stage` steps. The decay is linear if
    `start` or `end` is 0, whatever `decay` is.
    """

    start: float
    end: float
    n_steps: int
    decay: Decay = "exponential"
    steps_per_stage: int = 1

    def get_value(self, step: int) -> float:
        progress = step // int(self.steps_per_stage) / self._last_stage
        return float(self._interpolate(progress) if progress < 1 else self.end)

    def get_values(self, first_step: int, step_count: int) -> FloatArray:
        """Return the values of `step_count` consecutive steps."""
        decay_end_step = self._last_stage * int(self.steps_per_stage)
        decaying_count = min(max(decay_end_step - first_step, 0), step_count)
        values = np.empty(step_count)
        if decaying_count:
            steps_per_stage = int(self.steps_per_stage)
            first_stage, offset = divmod(first_step, steps_per_stage)
            stage_count = (offset + decaying_count - 1) // steps_per_stage + 1
            stage_values = self._compute_stage_values(first_stage, stage_count)
            if steps_per_stage > 1:
                stage_values = stage_values[(offset + np.arange(decaying_count)) // steps_per_stage]
            values[:decaying_count] = stage_values
        values[decaying_count:] = self.end
        return values

    def skip_to_end(self) -> Self:
        """Return a schedule that has the value `end` at every step."""
        return self._replace(start=self.end, n_steps=1)

    @property
    def _last_stage(self) -> int:
        return max((int(self.n_steps) - 1) // int(self.steps_per_stage), 1)

    @property
    def _is_linear(self) -> bool:
        return self.decay == "linear" or self.start == 0 or self.end == 0

    def _interpolate[V: (float, FloatArray)](self, progress: V) -> V:
        start = float(self.start)
        end = float(self.end)
        if self._is_linear:
            return start + (end - start) * progress
        return start * np.exp(math.log(end / start) * progress)

    def _compute_stage_values(self, first_stage: int, stage_count: int) -> FloatArray:
        end_stage = first_stage + stage_count
        if self._is_linear or self._last_stage < _STAGES_PER_ROW**2:
            return self._interpolate(np.arange(first_stage, end_stage) / self._last_stage)
        # An outer product needs few exponentials. Its rows are aligned, so that no value depends on
        # how the steps are divided into calls.
        offset = first_stage % _STAGES_PER_ROW
        row_starts = np.arange(first_stage - offset, end_stage, _STAGES_PER_ROW)
        row_values = self._interpolate(row_starts / self._last_stage)
        ratios = self._interpolate(np.arange(_STAGES_PER_ROW) / self._last_stage) / self.start
        return np.outer(row_values, ratios).ravel()[offset : offset + stage_count]


class OpenEndedSchedule(NamedTuple):
    """A value that approaches `end` like 1/t, for a stream of unknown length."""

    start: float
    end: float
    half_life: float
    """The step at which the value is halfway between `start` and `end`."""

    def get_values(self, first_step: int, step_count: int) -> FloatArray:
        steps = np.arange(first_step, first_step + step_count)
        return self.end + (self.start - self.end) / (1 + steps / self.half_life)
