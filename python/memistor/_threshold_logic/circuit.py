"""Networks of McCulloch-Pitts units in discrete time."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from memistor._base import BaseModel, register_model, set_public_module
from memistor._threshold_logic.compiler import (
    CompiledCircuit,
    UnitDefinition,
    compile_circuit,
    select_upstream_units,
)
from memistor._training import open_progress_bar
from memistor._validation.constraints import (
    FINITE,
    NONE,
    POSITIVE_INT,
    Constraint,
    Predicate,
    RealInterval,
    SequenceOf,
    describe_items,
    validate_parameter,
)
from memistor._validation.encoding import StateArray, validate_states

_NAME = Predicate("a string", lambda value: isinstance(value, str))
_SOURCES = Predicate("a dict of weights", lambda value: isinstance(value, Mapping))
_WEIGHT = RealInterval("[-inf, inf)")
_OPTIONAL_STEP_COUNT = NONE | POSITIVE_INT


@set_public_module
@dataclass(frozen=True, eq=False)
class CircuitRun(Mapping[str, StateArray]):
    """The result of `Circuit.run`: a read-only mapping from each input and unit to its signal.

    Attributes
    ----------
    signals : dict of ndarray of shape (n_runs, n_steps) or (n_steps,)
        The value, 0 or 1 as int8, of each input and unit at each time step.
    """

    signals: dict[str, StateArray]

    def __getitem__(self, name: str) -> StateArray:
        return self.signals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.signals)

    def __len__(self) -> int:
        return len(self.signals)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping) or self.keys() != other.keys():
            return False
        return all(np.array_equal(signal, other[name]) for name, signal in self.items())


@register_model
class Circuit(BaseModel):
    """A network of McCulloch-Pitts units that update synchronously.

    Each connection delays its signal by one time step.

    Parameters
    ----------
    inputs : sequence of str, default=()
        The names of the external input signals.
    verbose : bool, default=False
        Whether `run` shows a progress bar.

    Attributes
    ----------
    units_ : dict
        Maps each unit's name to a pair of its weights by source name and its threshold.

    See Also
    --------
    McCullochPitts : A single unit.

    References
    ----------
    W. S. McCulloch and W. Pitts (1943). A logical calculus of the ideas immanent in nervous
    activity. Bulletin of Mathematical Biophysics 5.

    Examples
    --------
    >>> xor = Circuit(inputs=["a", "b"])
    >>> xor = xor.add("a_only", {"a": 2, "b": -1}, threshold=2)
    >>> xor = xor.add("b_only", {"a": -1, "b": 2}, threshold=2)
    >>> xor.add("either", {"a_only": 2, "b_only": 2}, threshold=2).truth_table("either")
    array([0, 1, 1, 0], dtype=int8)
    """

    units_: dict[str, UnitDefinition]
    """Each unit's weights by source name and its threshold, by unit name."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {"inputs": SequenceOf(_NAME)}

    def __init__(self, inputs: Sequence[str] = (), *, verbose: bool = False) -> None:
        self.inputs = inputs
        self.verbose = verbose
        self.units_ = {}

    def add(self, name: str, sources: Mapping[str, float], threshold: float) -> Self:
        """Add a unit that fires if the weights of its active sources sum to at least `threshold`.

        Parameters
        ----------
        name : str
            A name that no input or unit has yet.
        sources : mapping from str to float
            The weight of each source: an input, a unit that may be added later, or the new unit
            itself. A weight of `-math.inf` is absolute inhibition.
        threshold : float
            The threshold. With fractional values, a sum within rounding error of it reaches it.

        Returns
        -------
        self : Circuit
            The circuit, modified in place.
        """
        self._validate_params()
        validate_parameter("name", name, _NAME)
        validate_parameter("sources", sources, _SOURCES)
        validate_parameter("threshold", threshold, FINITE)
        if name in self.units_ or name in self.inputs:
            raise ValueError(f"name must differ from the existing inputs and units; got {name!r}.")
        for source, weight in sources.items():
            validate_parameter(f"sources[{source!r}]", weight, _WEIGHT)
        weights = {source: float(weight) for source, weight in sources.items()}
        self.units_[name] = weights, float(threshold)
        return self

    def run(self, signals: Mapping[str, ArrayLike], *, n_steps: int | None = None) -> CircuitRun:
        """Simulate the circuit on input signals. All units are 0 at step 0.

        Parameters
        ----------
        signals : mapping from str to array-like of shape (n_runs, length) or (length,)
            The value, 0/1 or bool, of each input at each time step.
        n_steps : int, default=None
            The number of time steps, at least `length`, which None selects. The inputs are 0 after
            their signals end.

        Returns
        -------
        CircuitRun
            The signal of each input and unit.
        """
        validate_parameter("n_steps", n_steps, _OPTIONAL_STEP_COUNT)
        self._validate_params()
        compiled = self._get_compiled_circuit()
        input_values, is_single = _stack_signals(signals, compiled.inputs)
        n_runs, _, signal_length = input_values.shape
        n_steps = n_steps or signal_length
        if n_steps == 0:
            raise ValueError("n_steps must be given for a circuit without inputs; got None.")
        if n_steps < signal_length:
            raise ValueError(
                f"n_steps must be at least the length of the signals, {signal_length}; "
                f"got {n_steps}."
            )
        if n_steps > signal_length:
            input_values = np.pad(input_values, [(0, 0), (0, 0), (0, n_steps - signal_length)])
        with open_progress_bar(self, n_runs * n_steps, "step") as report_progress:
            history = compiled.native.run(input_values, n_runs, n_steps, report_progress)
        node_signals = history[0].T if is_single else history.transpose(2, 0, 1)
        return CircuitRun(dict(zip(compiled.node_names, node_signals, strict=True)))

    def truth_table(self, name: str) -> StateArray:
        """Compute the steady-state output of a unit for every combination of constant inputs.

        Parameters
        ----------
        name : str
            The name of the unit.

        Returns
        -------
        ndarray of shape (2**n_inputs,)
            The output as int8, for the inputs 00, 01, 10, 11 and so on. The first input is the
            most significant bit.

        Raises
        ------
        ValueError
            If the unit oscillates for some combination of inputs.
        """
        self._validate_params()
        if name not in self.units_:
            raise ValueError(f"name must be the name of a unit of the circuit; got {name!r}.")
        # The other units are left out, because their state could have a very long period.
        compiled = compile_circuit(self.inputs, select_upstream_units(self.units_, name))
        outputs = compiled.native.compute_truth_table(compiled.node_names.index(name))
        # A negative output marks an oscillation.
        if outputs.min() < 0:
            bits = np.unravel_index(outputs.argmin(), [2] * len(self.inputs))
            input_values = dict(zip(self.inputs, map(int, bits), strict=True))
            raise ValueError(
                f"The unit {name!r} has no truth table, "
                f"because it oscillates with the constant inputs {input_values}."
            )
        return outputs

    def __sklearn_clone__(self) -> Self:
        """Return a copy with the units, because they are specified by the user and not learned."""
        return copy.deepcopy(self)

    @cached_property
    def _compiled(self) -> CompiledCircuit:
        # Compile a copy, so that a later modification of `units_` is detected by comparison.
        return compile_circuit(self.inputs, copy.deepcopy(self.units_))

    def _get_compiled_circuit(self) -> CompiledCircuit:
        """Return the cached circuit, recompiled if `inputs` or `units_` was modified."""
        if self._compiled.inputs != list(self.inputs) or self._compiled.units != self.units_:
            self._clear_caches()
        return self._compiled

    def _validate_state(self) -> None:
        # The units are valid if `add` accepts them.
        circuit = Circuit(self.inputs)
        for name, (sources, threshold) in self.units_.items():
            circuit.add(name, sources, threshold)


def _stack_signals(
    signals: Mapping[str, ArrayLike], input_names: list[str]
) -> tuple[StateArray, bool]:
    """Return an array of shape (n_runs, n_inputs, length), and whether all signals were 1-D."""
    # A data frame has `keys`, but is not a `Mapping`.
    if not hasattr(signals, "keys"):
        raise ValueError(
            f"signals must be a dict with the keys {describe_items(input_names)}; "
            f"got {type(signals).__name__}."
        )
    if set(signals.keys()) != set(input_names):
        raise ValueError(
            f"signals must have the keys {describe_items(input_names)}; "
            f"got {describe_items(list(signals.keys()))}."
        )
    if not input_names:
        return np.zeros((1, 0, 0), np.int8), True
    batches = []
    is_single = True
    for name in input_names:
        batch, is_signal_1d = validate_states(signals[name], "binary", f"signals[{name!r}]")
        batches.append(batch)
        is_single &= is_signal_1d
    if len({batch.shape for batch in batches}) > 1:
        shapes = {name: np.shape(signals[name]) for name in input_names}
        raise ValueError(f"All signals must have the same shape; got {shapes}.")
    n_runs, length = batches[0].shape
    return np.concatenate(batches, axis=1).reshape(n_runs, len(batches), length), is_single
