"""NumPy's random generators, restored from their state dictionaries."""

from typing import Any

import numpy as np

_BIT_GENERATOR_NAMES = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def restore_generator(state: dict[str, Any]) -> np.random.Generator:
    return np.random.Generator(_restore_bit_generator(state))


def restore_random_state(state: dict[str, Any]) -> np.random.RandomState:
    random_state = np.random.RandomState(_restore_bit_generator(state))
    random_state.set_state(state)
    return random_state


def _restore_bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    name = state["bit_generator"]
    if name not in _BIT_GENERATOR_NAMES:
        raise ValueError(f"bit_generator must be one of {_BIT_GENERATOR_NAMES}; got {name!r}")
    bit_generator = getattr(np.random, name)()
    bit_generator.state = state
    return bit_generator
