"""Plots of recall in an associative memory."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from memistor._associative import DenseMemory, Hopfield
from memistor._typing import Array, FloatArray, MatrixLike
from memistor._validation import check_fitted
from memistor._validation.constraints import NONE, POSITIVE_INT, SequenceOf, validate_parameter
from memistor._validation.encoding import Coding, StateArray, get_inactive_value, validate_states
from memistor.patterns import LETTER_SHAPE

_MAX_SWEEP_IMAGES = 5
_FINAL_TITLE_BY_PERIOD = {0: "stopped", 1: "result", 2: "cycle"}


def recall(
    model: Hopfield | DenseMemory,
    cue: MatrixLike,
    shape: tuple[int, int] | None = None,
    **options: Any,
) -> Figure:
    """Plot a cue, the states after up to five sweeps including the last, and the energy.

    Unknown units are gray.

    Parameters
    ----------
    model : Hopfield or DenseMemory
        A fitted model.
    cue : array-like of shape (n_cues, n_units) or (n_units,)
        The cues. Each gets one row of the figure.
    shape : tuple of (int, int), default=None
        The height and width of a pattern's image. None selects `patterns.LETTER_SHAPE` for 35
        units, and otherwise a nearly square shape.
    **options : dict
        Keyword arguments for `model.recall`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure.
    """
    if not isinstance(model, Hopfield | DenseMemory):
        raise ValueError(f"model must be a Hopfield or a DenseMemory; got {type(model).__name__}.")
    check_fitted(model)
    cues, is_single = validate_states(cue, model.coding_, "cue", model)
    n_cues, n_units = cues.shape
    image_shape = get_image_shape(shape, n_units)
    result = model.recall(cue, **options | {"trace": True})
    traces = np.reshape(np.asarray(result.trace), (n_cues, -1, n_units))
    periods = np.atleast_1d(result.period)
    # The last sweep of a converged recall changes nothing, so it is not shown.
    last_sweeps = np.maximum(np.atleast_1d(result.n_sweeps) - (periods == 1), 1)
    n_images = min(int(last_sweeps.max()), _MAX_SWEEP_IMAGES) + 1
    figure, axes_grid = plt.subplots(
        n_cues,
        n_images + 1,
        figsize=(1.4 * n_images + 3.2, 2.3 if is_single else 1.9 * n_cues),
        width_ratios=[1] * n_images + [2],
        squeeze=False,
        layout="constrained",
    )
    for row, (*image_axes, energy_ax) in enumerate(axes_grid):
        states = np.vstack([cues[row], traces[row, : last_sweeps[row]]])
        final_title = _FINAL_TITLE_BY_PERIOD[periods[row]]
        _draw_states(image_axes, states, image_shape, model.coding_, final_title)
        energy_ax.plot(model._compute_energy(states, cues=states[:1]), marker="o")
        energy_ax.set(xlabel="sweep", ylabel="energy")
        energy_ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return figure


def get_image_shape(shape: tuple[int, int] | None, n_units: int) -> tuple[int, int]:
    validate_parameter("shape", shape, NONE | SequenceOf(POSITIVE_INT, 2, 2))
    if shape is not None:
        height, width = shape
        if height * width != n_units:
            raise ValueError(
                f"shape must have one pixel for each of the {n_units} units; got {tuple(shape)}."
            )
        return height, width
    if n_units == math.prod(LETTER_SHAPE):
        return LETTER_SHAPE
    height = math.isqrt(n_units)
    return height, math.ceil(n_units / height)


def reshape_to_image(values: Array, image_shape: tuple[int, int]) -> FloatArray:
    """Return the vector `values` as an image, padded with NaN."""
    pixels = np.full(image_shape, np.nan)
    pixels.flat[: len(values)] = values
    return pixels


def _draw_states(
    axes: Sequence[Axes],
    states: StateArray,
    image_shape: tuple[int, int],
    coding: Coding,
    final_title: str,
) -> None:
    """Draw evenly spaced rows of `states`, including the first and the last."""
    last_sweep = len(states) - 1
    sweeps = np.unique(np.linspace(0, last_sweep, len(axes)).round().astype(int))
    titles = {0: "cue", last_sweep: final_title}
    for ax, sweep in zip(axes, sweeps, strict=False):
        pixels = reshape_to_image(states[sweep], image_shape)
        ax.imshow(pixels, cmap="binary", vmin=get_inactive_value(coding), vmax=1)
        ax.set(xticks=[], yticks=[], title=titles.get(sweep, f"sweep {sweep}"))
    for ax in axes[len(sweeps) :]:
        ax.set_axis_off()
