"""Activation, loss and pattern functions."""

from typing import Any

import numpy as np
import scipy.special

import memistor.activations as activations
import memistor.losses as losses
import memistor.patterns as patterns
from memistor.benchmark._comparisons import are_close
from memistor.benchmark._registry import BenchmarkCase, Job, register_variants
from memistor.benchmark._variants import SIZES, convert_input, select_by_size
from memistor.reference import activations as reference_activations
from memistor.reference import losses as reference_losses

_DTYPES = ("float32", "float64")
_NONLINEAR_NAMES = [name for name in reference_activations.ACTIVATIONS if name != "identity"]


def make_logits(size: str, input_format: str) -> Any:
    shape = select_by_size(size, (1, 10), (1000, 37), (10_000, 101))
    return convert_input(np.random.default_rng(0).normal(size=shape), input_format)


@register_variants(
    "activations:call", name=[*_NONLINEAR_NAMES, "softmax"], size=SIZES, input_format=_DTYPES
)
@register_variants(
    "activations:call", name=["relu", "softmax"], size=["medium"], input_format=["frame"]
)
def create_activation_variant(name: str, size: str, input_format: str) -> BenchmarkCase:
    x = make_logits(size, input_format)
    baselines: dict[str, Job] = {
        "reference": lambda: reference_activations.activate(name, np.asarray(x))
    }
    if name == "sigmoid":
        baselines["scipy"] = lambda: scipy.special.expit(x)
    return BenchmarkCase(lambda: getattr(activations, name)(x), baselines, are_close)


@register_variants("activations:derivative", name=_NONLINEAR_NAMES, dtype=_DTYPES)
def create_derivative_variant(name: str, dtype: str) -> BenchmarkCase:
    x = make_logits("medium", dtype)
    activate, compute_derivative = reference_activations.ACTIVATIONS[name]
    return BenchmarkCase(
        lambda: getattr(activations, name).derivative(x),
        {"reference": lambda: compute_derivative(activate(x))},
        are_close,
    )


@register_variants("losses:call", name=losses.__all__, size=SIZES, dtype=_DTYPES)
def create_loss_variant(name: str, size: str, dtype: str) -> BenchmarkCase:
    outputs = scipy.special.expit(make_logits(size, dtype))
    targets = outputs[:, ::-1].copy()
    return BenchmarkCase(
        lambda: getattr(losses, name)(targets, outputs),
        {"reference": lambda: getattr(reference_losses, name)(targets, outputs)},
        are_close,
    )


@register_variants("patterns:call", function=["random", "corrupt"], size=SIZES)
def create_pattern_variant(function: str, size: str) -> BenchmarkCase:
    n_patterns, n_units = shape = select_by_size(size, (1, 10), (300, 201), (1000, 803))
    if function == "random":
        return BenchmarkCase(
            lambda: patterns.random(n_patterns, n_units, 0),
            {"reference": lambda: 2 * np.random.default_rng(0).integers(0, 2, shape, np.int8) - 1},
            lambda actual, expected: np.array_equal(abs(actual), abs(expected)),
        )
    clean = patterns.random(n_patterns, n_units, 0)
    sign_row = np.where(np.arange(n_units) < round(0.1 * n_units), -1, 1).astype(np.int8)
    signs = np.broadcast_to(sign_row, shape)
    return BenchmarkCase(
        lambda: patterns.corrupt(clean, random_state=0),
        {"reference": lambda: clean * np.random.default_rng(0).permuted(signs, axis=1)},
        lambda *outputs: np.array_equal(*((cues != clean).sum(axis=1) for cues in outputs)),
    )
