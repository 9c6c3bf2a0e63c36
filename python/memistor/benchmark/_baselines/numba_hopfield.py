"""Hopfield dynamics in parallel Numba. Every function updates `states` in place and returns it.

`patterns_by_unit` has shape (n_units, n_patterns). The functions that take it compute Hebb local
fields from the overlaps, without a weight matrix.
"""

# Numba does not support a Generator inside a parallel loop.
# ruff: noqa: NPY002

import numba
import numpy as np

from memistor._typing import Array, FloatArray, IntArray

_compile_parallel = numba.njit(parallel=True, fastmath=True)
_compile_inline = numba.njit(inline="always", fastmath=True)


@_compile_inline
def _add_scaled(sums: FloatArray, row: Array, factor: int) -> None:
    for index in range(len(row)):
        sums[index] += np.float32(factor) * row[index]


@_compile_inline
def _combine_rows(rows: Array, state: IntArray) -> FloatArray:
    sums = np.zeros(rows.shape[1], np.float32)
    for unit in range(len(state)):
        _add_scaled(sums, rows[unit], state[unit])
    return sums


@_compile_inline
def _compute_aligned_field(overlaps: FloatArray, signs: IntArray, value: int) -> float:
    """Return the unit's value times its local field, without the self-coupling."""
    local_field = np.float32(0)
    for pattern in range(len(signs)):
        local_field += overlaps[pattern] * np.float32(signs[pattern])
    return float(local_field * value - len(signs))


@_compile_inline
def _should_flip(energy_change: float, temperature: float) -> bool:
    return bool(np.random.random() * (1 + np.exp(energy_change / temperature)) < 1)


@_compile_parallel
def recall_from_matrix(weights: Array, states: IntArray, initial_fields: Array) -> IntArray:
    for cue in numba.prange(len(states)):
        state = states[cue]
        local_fields = initial_fields[cue]
        unit = 0
        stable_count = 0
        while stable_count < len(state):
            stable_count += 1
            if local_fields[unit] * state[unit] < 0:
                state[unit] = -state[unit]
                stable_count = 0
                row = weights[unit]
                change = initial_fields.dtype.type(2 * state[unit])
                for other in range(len(state)):
                    local_fields[other] += change * row[other]
            unit = unit + 1 if unit + 1 < len(state) else 0
    return states


@_compile_parallel
def recall_from_overlaps(patterns_by_unit: IntArray, states: IntArray) -> IntArray:
    for cue in numba.prange(len(states)):
        state = states[cue]
        overlaps = _combine_rows(patterns_by_unit, state)
        unit = 0
        stable_count = 0
        while stable_count < len(state):
            stable_count += 1
            if _compute_aligned_field(overlaps, patterns_by_unit[unit], state[unit]) < 0:
                state[unit] = -state[unit]
                stable_count = 0
                _add_scaled(overlaps, patterns_by_unit[unit], 2 * state[unit])
            unit = unit + 1 if unit + 1 < len(state) else 0
    return states


@_compile_parallel
def recall_in_random_order(patterns_by_unit: IntArray, states: IntArray) -> IntArray:
    n_units = len(patterns_by_unit)
    for cue in numba.prange(len(states)):
        state = states[cue]
        overlaps = _combine_rows(patterns_by_unit, state)
        order = np.arange(n_units)
        has_changed = True
        while has_changed:
            has_changed = False
            for index in range(n_units):
                swap_index = index + int(np.random.random() * (n_units - index))
                unit = order[swap_index]
                order[swap_index] = order[index]
                order[index] = unit
                if _compute_aligned_field(overlaps, patterns_by_unit[unit], state[unit]) < 0:
                    state[unit] = -state[unit]
                    has_changed = True
                    _add_scaled(overlaps, patterns_by_unit[unit], 2 * state[unit])
    return states


@_compile_parallel
def run_hebb_glauber(
    patterns_by_unit: IntArray, states: IntArray, temperatures: FloatArray
) -> IntArray:
    n_units = len(patterns_by_unit)
    for chain in numba.prange(len(states)):
        state = states[chain]
        overlaps = _combine_rows(patterns_by_unit, state)
        for temperature in temperatures:
            for _ in range(n_units):
                unit = int(np.random.random() * n_units)
                aligned_field = _compute_aligned_field(
                    overlaps, patterns_by_unit[unit], state[unit]
                )
                if _should_flip(2 * aligned_field / n_units, temperature):
                    state[unit] = -state[unit]
                    _add_scaled(overlaps, patterns_by_unit[unit], 2 * state[unit])
    return states


@_compile_parallel
def run_dense_glauber(weights: FloatArray, states: IntArray, temperatures: FloatArray) -> IntArray:
    n_units = len(weights)
    for chain in numba.prange(len(states)):
        state = states[chain]
        local_fields = _combine_rows(weights, state)
        for temperature in temperatures:
            for _ in range(n_units):
                unit = int(np.random.random() * n_units)
                if _should_flip(2 * local_fields[unit] * state[unit], temperature):
                    state[unit] = -state[unit]
                    _add_scaled(local_fields, weights[unit], 2 * state[unit])
    return states


@_compile_parallel
def run_sparse_glauber(
    row_starts: IntArray,
    columns: IntArray,
    weights: FloatArray,
    states: IntArray,
    temperatures: FloatArray,
) -> IntArray:
    n_units = states.shape[1]
    for chain in numba.prange(len(states)):
        state = states[chain]
        for temperature in temperatures:
            for _ in range(n_units):
                unit = int(np.random.random() * n_units)
                local_field = 0.0
                for entry in range(row_starts[unit], row_starts[unit + 1]):
                    local_field += weights[entry] * state[columns[entry]]
                if _should_flip(2 * local_field * state[unit], temperature):
                    state[unit] = -state[unit]
    return states
