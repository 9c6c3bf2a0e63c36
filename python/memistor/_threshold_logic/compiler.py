"""Translation of a circuit's named units to the indexed form that the extension module runs."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import memistor._memistor as _native
from memistor._ffi import CircuitUnit
from memistor._threshold_logic.mcculloch_pitts import RELATIVE_TOLERANCE
from memistor._validation.constraints import describe_items

type UnitDefinition = tuple[dict[str, float], float]
"""A unit's weights by source name, and its threshold."""


@dataclass
class CompiledCircuit:
    """A circuit in the extension module, with the definition that it was built from."""

    inputs: list[str]
    units: Mapping[str, UnitDefinition]
    node_names: list[str]
    """The inputs followed by the units, in the order of the node indices."""
    native: _native.Circuit


def compile_circuit(inputs: Iterable[str], units: Mapping[str, UnitDefinition]) -> CompiledCircuit:
    input_names = list(inputs)
    node_names = [*input_names, *units]
    node_indices = {name: index for index, name in enumerate(node_names)}
    if len(node_indices) < len(node_names):
        duplicates = [name for name, count in Counter(node_names).items() if count > 1]
        raise ValueError(
            "The names of the inputs and units must be unique; "
            f"got {describe_items(duplicates)} more than once."
        )
    if not units:
        raise ValueError("The circuit has no units. Call add before run.")
    compiled_units = [
        _compile_unit(name, sources, threshold, node_indices)
        for name, (sources, threshold) in units.items()
    ]
    return CompiledCircuit(
        inputs=input_names,
        units=units,
        node_names=node_names,
        native=_native.Circuit(len(input_names), compiled_units),
    )


def select_upstream_units(
    units: Mapping[str, UnitDefinition], output_name: str
) -> dict[str, UnitDefinition]:
    """Return the unit `output_name` and all units that can affect it, in breadth-first order."""
    queue = [output_name]
    visited = {output_name}
    for name in queue:
        sources, _ = units[name]
        queue += [source for source in sources if source in units and source not in visited]
        visited.update(sources)
    return {name: units[name] for name in queue}


def _compile_unit(
    name: str, sources: dict[str, float], threshold: float, node_indices: dict[str, int]
) -> CircuitUnit:
    """Return the unit with finite weights, and its threshold less a rounding tolerance."""
    if undefined_sources := [source for source in sources if source not in node_indices]:
        raise ValueError(f"The unit {name!r} has the undefined sources {undefined_sources}.")
    finite_weights = [weight for weight in sources.values() if weight > -math.inf]
    # An active weight below `-max_excitation` keeps the unit off whatever the other inputs are.
    max_excitation = sum(weight for weight in finite_weights if weight > 0) + abs(threshold)
    inhibitory_weight = -2 * max_excitation - 1
    if not math.isfinite(inhibitory_weight * len(sources)):
        raise ValueError(
            f"The weights and threshold of the unit {name!r} are too large to sum in float64; "
            f"got a total magnitude of {max_excitation:.3g}."
        )
    if any(weight % 1 != 0 for weight in finite_weights) or threshold % 1 != 0:
        # If a sum is near the threshold, the magnitudes of its terms add up to at most this bound.
        inhibition = sum(weight for weight in finite_weights if -max_excitation <= weight < 0)
        magnitude_bound = abs(threshold) - 2 * inhibition
        threshold -= RELATIVE_TOLERANCE * len(sources) * magnitude_bound
    return CircuitUnit(
        source_nodes=[node_indices[source] for source in sources],
        weights=[max(weight, inhibitory_weight) for weight in sources.values()],
        threshold=threshold,
    )
