"""McCulloch-Pitts units and circuits."""

import numpy as np

from memistor.benchmark._cases.threshold_logic import (
    build_circuit,
    make_circuit_case,
    make_unit_case,
)
from memistor.benchmark._registry import BenchmarkCase, register_variants
from memistor.benchmark._variants import SIZES, convert_input, select_by_size
from memistor.reference import mcculloch_pitts


@register_variants("mcculloch_pitts:call", size=SIZES, input_format=["bool", "int64", "frame"])
def create_unit_variant(size: str, input_format: str) -> BenchmarkCase:
    shape = select_by_size(size, (1, 3), (10_000, 13), (10_000, 131))
    return make_unit_case(convert_input(np.random.default_rng(0).random(shape) < 0.5, input_format))


@register_variants("circuit:run", size=SIZES, n_runs=[1, 50])
def create_run_variant(size: str, n_runs: int) -> BenchmarkCase:
    n_units, n_steps = select_by_size(size, (3, 6), (30, 300), (300, 300))
    return make_circuit_case(np.random.default_rng(0).integers(0, 2, (n_steps, n_runs, 2)), n_units)


@register_variants("circuit:truth_table", n_inputs=[2, 9, 15])
def create_truth_table_variant(n_inputs: int) -> BenchmarkCase:
    """Each unit of a chain reads every input and the previous unit."""
    n_units = 7
    input_weights = np.random.default_rng(0).integers(-2, 3, (n_inputs, n_units))
    weights = np.vstack([input_weights, np.eye(n_units, k=1)])
    circuit, names = build_circuit(weights)
    inputs = np.indices([2] * n_inputs).reshape(n_inputs, -1).T
    signals = np.broadcast_to(inputs, (n_units + 1, *inputs.shape))
    return BenchmarkCase(
        lambda: circuit.truth_table(names[-1]),
        {"reference": lambda: mcculloch_pitts.run(weights, np.ones(n_units), signals)[-1, :, -1]},
    )
