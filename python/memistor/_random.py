"""Seeds and the random streams derived from them. NumPy's global generator is never used."""

import secrets
from typing import Any

import numpy as np

import memistor._memistor as _native
from memistor._typing import FloatArray, IntArray, RandomStateLike
from memistor._validation.constraints import GENERATOR_TYPES, RANDOM_STATE, validate_parameter

_MIN_NATIVE_VARIATE_COUNT = 15_000
"""Fewer variates do not amortize reading and writing the state of a `RandomState`."""


def draw_seed(random_state: RandomStateLike) -> int:
    """Return a 64-bit seed. A generator is advanced, and None uses the system's entropy."""
    if random_state is None:
        return secrets.randbits(64)
    validate_parameter("random_state", random_state, RANDOM_STATE)
    if isinstance(random_state, GENERATOR_TYPES):
        return int.from_bytes(random_state.bytes(8), "little")
    return int(random_state)


def get_epoch_permutation(n_samples: int, shuffle: bool, seed: int, epoch: int) -> IntArray:
    """Return an epoch's sample order. It depends on no earlier epoch, so training can resume."""
    if shuffle:
        return _native.sample_permutation(n_samples, seed, epoch)
    return np.arange(n_samples, dtype=np.int64)


def create_rng(seed: int) -> np.random.Generator:
    """Create the generator for initial weights and random patterns."""
    return np.random.Generator(np.random.PCG64(seed))


def draw_uniform(generator: np.random.RandomState | np.random.Generator, count: int) -> FloatArray:
    """Return `generator.random(count)`. No other thread may use `generator` meanwhile."""
    if count < _MIN_NATIVE_VARIATE_COUNT or type(generator) is not np.random.RandomState:
        return generator.random(count)
    state: Any = generator.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        return generator.random(count)
    draw = _native.sample_mersenne_twister(state["state"]["key"], state["state"]["pos"], count)
    state["state"] = {"key": draw["words"], "pos": draw["position"]}
    generator.set_state(state)
    return draw["variates"]
