"""Animations of the states that a model recorded."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from memistor._associative import BAMRecall, HopfieldSimulation
from memistor._typing import Array
from memistor._validation.constraints import NONE, POSITIVE, validate_parameter
from memistor.plot._associative import get_image_shape, reshape_to_image

type ImageShape = tuple[int, int]
type StepRenderer = Callable[[int], object]

_MAX_SAMPLES = 32
_MAX_PANELS_PER_ROW = 4
_DEFAULT_DURATION_MS = 8000
_MIN_INTERVAL_MS = 20
_MAX_INTERVAL_MS = 500


def animate_trace(
    result: Any,
    shape: ImageShape | Sequence[ImageShape | None] | None = None,
    *,
    interval: float | None = None,
) -> FuncAnimation:
    """Animate a trace, with one frame per step and one panel per sample and layer.

    Binary states are drawn as images, in which unknown units are gray. Real activations are drawn
    as bars, or as images if `shape` is given.

    Parameters
    ----------
    result : object
        The result of a call with `trace=True` or `trace="update"`, the result of
        `Hopfield.simulate` with `snapshot_interval`, or an array of shape (n_steps, n_units) or
        (n_samples, n_steps, n_units). It can have at most 32 samples.
    shape : tuple of (int, int), default=None
        The height and width of an image, with the default of `recall`. For a BAM, it is the shape
        of the x layer, or a pair with one shape per layer.
    interval : float, default=None
        The milliseconds per frame. None aims for a total of 8 seconds.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        The animation. Keep a reference to it while it plays, or call its `save` or `to_jshtml`.
    """
    validate_parameter("interval", interval, NONE | POSITIVE)
    layers = _get_layer_traces(result)
    shapes = _get_layer_shapes(shape, len(layers))
    n_samples, n_steps, _ = next(iter(layers.values())).shape
    image_shapes = [
        None
        if shape is None and trace.dtype.kind == "f"
        else get_image_shape(shape, trace.shape[2])
        for shape, trace in zip(shapes, layers.values(), strict=True)
    ]
    n_panels = n_samples * len(layers)
    n_columns = min(n_panels, _MAX_PANELS_PER_ROW)
    n_rows = math.ceil(n_panels / n_columns)
    panel_size = 4.0 if n_panels == 1 else 2.6
    figure = plt.figure(
        figsize=(panel_size * n_columns, 0.9 * panel_size * n_rows + 0.3), layout="constrained"
    )
    renderers: list[StepRenderer] = []
    for sample in range(n_samples):
        for (name, trace), image_shape in zip(layers.items(), image_shapes, strict=True):
            ax = figure.add_subplot(n_rows, n_columns, len(renderers) + 1, title=name)
            if image_shape is None:
                renderers.append(_create_bar_renderer(ax, trace[sample]))
            else:
                renderers.append(_create_image_renderer(ax, trace[sample], image_shape))

    def draw_step(step: int) -> list[Any]:
        for render in renderers:
            render(step)
        return [figure.suptitle(f"step {step + 1} of {n_steps}")]

    draw_step(0)
    if interval is None:
        interval = min(max(_DEFAULT_DURATION_MS / n_steps, _MIN_INTERVAL_MS), _MAX_INTERVAL_MS)
    return FuncAnimation(figure, draw_step, frames=n_steps, interval=interval)


def _get_layer_traces(result: Any) -> dict[str, Array]:
    """Return an array of shape (n_samples, n_steps, n_units) for each panel title."""
    if isinstance(result, BAMRecall):
        traces = {"x": result.x_trace, "y": result.y_trace}
    elif isinstance(result, np.ndarray):
        traces = {"": result}
    elif isinstance(result, HopfieldSimulation):
        traces = {"": result.snapshots}
    else:
        traces = {"": getattr(result, "trace", result)}
    layers = {}
    for name, trace in traces.items():
        if trace is None:
            raise ValueError(
                f"result must have a trace; got a {type(result).__name__} without one. "
                "Pass trace=True, or snapshot_interval to simulate."
            )
        array = np.asarray(trace)
        if array.dtype.kind not in "biuf" or array.ndim not in (2, 3) or array.size == 0:
            raise ValueError(
                "result must be or have a non-empty numeric trace with 2 or 3 dimensions; "
                f"got a {type(result).__name__} with shape {array.shape} and dtype {array.dtype}."
            )
        layers[name] = array.reshape(-1, *array.shape[-2:])
        if len(layers[name]) > _MAX_SAMPLES:
            raise ValueError(
                f"result must have at most {_MAX_SAMPLES} samples; got {len(array)}. "
                "Pass a slice of its trace."
            )
    return layers


def _get_layer_shapes(shape: Any, n_layers: int) -> list[Any]:
    is_pair = isinstance(shape, tuple | list) and len(shape) == 2
    if n_layers == 2 and is_pair and any(isinstance(item, tuple | list) for item in shape):
        return list(shape)
    return [shape] + [None] * (n_layers - 1)


def _create_image_renderer(ax: Axes, trace: Array, image_shape: ImageShape) -> StepRenderer:
    max_value = float(trace.max()) if trace.dtype.kind == "f" else max(int(trace.max()), 1)
    image = ax.imshow(
        reshape_to_image(trace[0], image_shape),
        cmap="binary",
        vmin=min(float(trace.min()), 0),
        vmax=max_value,
    )
    ax.set(xticks=[], yticks=[])
    return lambda step: image.set_data(reshape_to_image(trace[step], image_shape))


def _create_bar_renderer(ax: Axes, trace: Array) -> StepRenderer:
    bars = ax.bar(np.arange(trace.shape[1]), trace[0])
    ax.update_datalim([(0, trace.min()), (0, trace.max())])
    ax.autoscale_view()
    ax.set(xlabel="unit", ylabel="activation")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))

    def render(step: int) -> None:
        for bar, activation in zip(bars, trace[step], strict=True):
            bar.set_height(activation)

    return render
