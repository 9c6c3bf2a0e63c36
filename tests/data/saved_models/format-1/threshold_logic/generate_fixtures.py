"""Write the format-1 files of the threshold logic family, and their expected outputs.

The files in this directory were written with memistor at commit e0b3d86. Never regenerate them.
The tests import `compute_outputs` and `extend_circuit` to repeat the queries on the loaded models.
"""

import itertools
import math
from pathlib import Path

import numpy as np

import memistor as mm

DIRECTORY = Path(__file__).parent


def create_models():
    latch = mm.Circuit(["set", "clear"])
    latch.add("on", {"set": 1, "on": 1, "clear": -math.inf}, threshold=1)
    fractional = mm.Circuit(("a", "β"))
    fractional.add("delayed", {"sum": 1}, threshold=0.5)
    fractional.add("sum", {"β": 0.7, "a": 0.1}, threshold=0.8)
    fractional.add("constant", {}, threshold=0)
    return {
        "unit": mm.McCullochPitts(threshold=2.1, n_excitatory=4, n_inhibitory=1, weight=0.7),
        "circuit_latch": latch,
        "circuit_fractional_weights": fractional,
        "circuit_without_units": mm.Circuit(["a", "b"]),
    }


def compute_outputs(model):
    """Return the results of every query by name."""
    if isinstance(model, mm.McCullochPitts):
        return {"call": model(list(itertools.product([0, 1], repeat=5)))}
    if not model.units_:
        return {}
    signals = [[1, 0, 1, 1, 0, 0], [0, 0, 1, 0, 1, 0]]
    run = model.run(dict(zip(model.inputs, signals, strict=True)), n_steps=8)
    return {
        "names": np.array(list(run)),
        "run": np.array(list(run.values())),
        "truth_tables": np.array([model.truth_table(name) for name in model.units_]),
        "weights": np.array([w for sources, _ in model.units_.values() for w in sources.values()]),
    }


def extend_circuit(model):
    if isinstance(model, mm.Circuit):
        model.add("extra", dict.fromkeys([*model.inputs, *model.units_], 1), threshold=2)


def main():
    expected = {}
    for name, model in create_models().items():
        model.save(DIRECTORY / f"{name}.safetensors")
        for key, value in compute_outputs(model).items():
            expected[f"{name}.loaded.{key}"] = value
        extend_circuit(model)
        for key, value in compute_outputs(model).items():
            expected[f"{name}.resumed.{key}"] = value
    np.savez_compressed(DIRECTORY / "expected_outputs.npz", **expected)


if __name__ == "__main__":
    main()
