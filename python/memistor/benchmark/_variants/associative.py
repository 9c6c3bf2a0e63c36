"""The Hopfield network, the dense memory, the BAM and the retrieval experiment."""

import dataclasses
import functools
from typing import Any

import numpy as np
import scipy.sparse

from memistor._associative import BAM, DenseMemory, Hopfield
from memistor._typing import Array, IntArray
from memistor.benchmark._cases.associative import make_cues, make_hebb_recall_case
from memistor.benchmark._comparisons import are_close
from memistor.benchmark._registry import BenchmarkCase, Job, load_baseline, register_variants
from memistor.benchmark._variants import INPUT_FORMATS, SIZES, convert_input, select_by_size
from memistor.experiments import retrieval
from memistor.patterns import random as make_random_patterns
from memistor.reference import bam, dense_memory, hopfield

_REFERENCE_RULES: dict[str, Any] = {
    "hebb": hopfield.store,
    "storkey": hopfield.storkey,
    "pseudoinverse": hopfield.pseudoinverse,
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "binary": {"units": "binary"},
    "external_input": {"external_input": True},
    "threshold": {"threshold": 2.0, "ties": "on"},
}


def make_data(size: str) -> tuple[IntArray, IntArray]:
    """Return patterns and cues."""
    n_units, n_patterns, n_cues = select_by_size(size, (10, 2, 1), (201, 14, 300), (803, 50, 100))
    patterns = make_random_patterns(n_patterns, n_units, 0)
    return patterns, make_cues(patterns, n_cues, 0.1)


def are_states_similar(actual: Array, expected: Array) -> bool:
    """Compare runs that use different random numbers."""
    return actual.size < 100 or bool(np.mean(actual == expected) > 0.8)


@register_variants("hopfield:weights", size=SIZES, rule=_REFERENCE_RULES)
def create_weights_variant(size: str, rule: Any) -> BenchmarkCase:
    patterns = make_data(size)[0]
    divisor = patterns.shape[1] if rule == "hebb" else 1
    return BenchmarkCase(
        lambda: Hopfield(rule=rule).fit(patterns).weights_,
        {"reference": lambda: _REFERENCE_RULES[rule](patterns) / divisor},
        are_close,
    )


@register_variants("hopfield:overlaps", input_format=["int8", "bool", "int64", *INPUT_FORMATS])
def create_overlaps_variant(input_format: str) -> BenchmarkCase:
    """This method has the least arithmetic, so it shows the cost of input conversion."""
    patterns, cues = make_data("medium")
    is_bool = input_format == "bool"
    model = Hopfield().fit(convert_input(patterns > 0 if is_bool else patterns, input_format))
    queries = convert_input(cues > 0 if is_bool else cues, input_format)
    columns = patterns.T / cues.shape[1]
    return BenchmarkCase(
        lambda: model.overlaps(queries),
        {"reference": lambda: (2.0 * queries - 1 if is_bool else np.asarray(queries)) @ columns},
        are_close,
    )


@register_variants(
    "hopfield:query",
    method=["predict", "permutation", "synchronous", "trace", "is_stable", "energy"],
    size=SIZES,
    rule=["hebb", "storkey"],
)
def create_query_variant(method: str, size: str, rule: Any) -> BenchmarkCase:
    patterns, cues = make_data(size)
    model = Hopfield(rule=rule, normalize=False).fit(patterns)
    weights = model.weights_.astype(float)
    order = np.random.default_rng(0).permutation(len(weights))

    def recall(update_order: Any) -> Any:
        return hopfield.recall(weights, cues, update_order)[0]

    jobs: dict[str, tuple[Job, Job]] = {
        "predict": (lambda: model.predict(cues), lambda: recall(range(len(weights)))),
        "permutation": (lambda: model.recall(cues, order=order).states, lambda: recall(order)),
        "synchronous": (
            lambda: model.recall(cues, order="synchronous").states,
            lambda: recall(None),
        ),
        "trace": (
            lambda: model.recall(cues, order=order, trace=True).states,
            lambda: recall(order),
        ),
        "is_stable": (lambda: model.is_stable(cues), lambda: (cues @ weights * cues >= 0).all(1)),
        "energy": (lambda: model.energy(cues), lambda: hopfield.energy(weights, cues)),
    }
    run_memistor, run_reference = jobs[method]
    return BenchmarkCase(run_memistor, {"reference": run_reference}, are_close)


@register_variants(
    "hopfield:is_stable",
    shape=[(20, 3, 20_000), (2000, 100, 1), (2000, 100, 100)],
    rule=["hebb", "pseudoinverse"],
)
def create_stability_variant(shape: tuple[int, int, int], rule: Any) -> BenchmarkCase:
    n_units, n_patterns, n_states = shape
    patterns = make_random_patterns(n_patterns, n_units, 0)
    states = make_cues(patterns, n_states, 0)
    model = Hopfield(rule=rule).fit(patterns)
    weights = model.weights_
    return BenchmarkCase(
        lambda: model.is_stable(states),
        {"reference": lambda: (states @ weights * states >= 0).all(1)},
    )


@register_variants("hopfield:partial_fit", rule=["hebb", "storkey"])
def create_partial_fit_variant(rule: Any) -> BenchmarkCase:
    patterns = make_data("medium")[0]

    def run_memistor() -> Any:
        model = Hopfield(rule=rule, normalize=False)
        for pattern in patterns:
            model.partial_fit(pattern)
        return model.weights_

    def run_reference() -> Any:
        if rule == "hebb":
            return sum(map(hopfield.store, patterns[:, np.newaxis]))
        return hopfield.storkey(patterns)

    return BenchmarkCase(run_memistor, {"reference": run_reference}, are_close)


@register_variants("hopfield:predict", option=_OPTIONS)
def create_option_variant(option: str) -> BenchmarkCase:
    patterns, cues = make_data("medium")
    off_value = 0 if option == "binary" else -1
    reference_params: dict[str, Any] = {"low": 0} if option == "binary" else _OPTIONS[option]
    queries = cues.clip(off_value)
    model = Hopfield(normalize=False, **_OPTIONS[option]).fit(patterns.clip(off_value))
    weights = hopfield.store(patterns)
    return BenchmarkCase(
        lambda: model.predict(queries),
        {
            "reference": lambda: hopfield.recall(
                weights, queries, range(len(weights)), **reference_params
            )[0]
        },
    )


@register_variants(
    "hopfield:recall",
    shape=[(35, 3, 5000), (201, 14, 2000), (1501, 80, 100), (10_000, 500, 4), (200_000, 50, 2)],
    order=["sequential", "random"],
)
def create_recall_variant(shape: tuple[int, int, int], order: str) -> BenchmarkCase:
    n_units, n_patterns, n_cues = shape
    patterns = make_random_patterns(n_patterns, n_units, 0)
    cues = make_cues(patterns, n_cues, 0.2)
    if order == "sequential":
        case = make_hebb_recall_case(patterns, cues)
        return dataclasses.replace(case, baselines={"numba": case.baselines["numba"]})

    def run_numba() -> Any:
        return load_baseline("numba_hopfield").recall_in_random_order(
            patterns.T.copy(), cues.copy()
        )

    return BenchmarkCase(
        lambda: Hopfield().fit(patterns).recall(cues).states,
        {"numba": run_numba},
        are_states_similar,
    )


@register_variants(
    "hopfield:couplings", method=["from_weights", "predict"], size=SIZES, layout=["dense", "sparse"]
)
def create_couplings_variant(method: str, size: str, layout: str) -> BenchmarkCase:
    """A spin glass with integer couplings, whose descents are long."""
    cues = make_data(size)[1][:50]
    n_units = cues.shape[1]
    rng = np.random.default_rng(0)
    is_connected = rng.random((n_units, n_units)) < (1 if layout == "dense" else 6 / n_units)
    upper = np.triu(rng.integers(-9, 10, is_connected.shape) * is_connected, 1)
    matrix = (upper + upper.T).astype(float)
    couplings = matrix if layout == "dense" else scipy.sparse.csr_array(matrix)
    if method == "from_weights":
        return BenchmarkCase(
            lambda: Hopfield.from_weights(couplings).energy(cues),
            {"reference": lambda: hopfield.energy((couplings + couplings.T) / 2, cues)},
        )
    model = Hopfield.from_weights(couplings)
    weights = matrix.astype(np.float32)

    def run_numba() -> Any:
        return load_baseline("numba_hopfield").recall_from_matrix(
            weights, cues.copy(), cues @ weights
        )

    return BenchmarkCase(
        lambda: model.predict(cues),
        {"reference": lambda: hopfield.recall(matrix, cues, range(n_units))[0], "numba": run_numba},
    )


@register_variants("hopfield:simulate", size=SIZES, layout=["hebb", "dense", "sparse"])
def create_simulate_variant(size: str, layout: str) -> BenchmarkCase:
    patterns, cues = make_data(size)
    states = cues[:16]
    n_units = states.shape[1]
    temperatures = np.full(20, 0.3)
    arguments: list[Array]
    if layout == "hebb":
        model = Hopfield().fit(patterns)
        arguments = [patterns.T.copy()]
    elif layout == "dense":
        matrix = hopfield.store(patterns) / n_units
        model = Hopfield.from_weights(matrix)
        arguments = [matrix.astype(np.float32)]
    else:
        shift = np.roll(np.eye(n_units), 1, axis=0)
        ring = scipy.sparse.csr_array(shift + shift.T)
        model = Hopfield.from_weights(ring)
        states = np.ones_like(states)
        arguments = [ring.indptr, ring.indices, ring.data]

    def run_numba() -> Any:
        simulate = getattr(load_baseline("numba_hopfield"), f"run_{layout}_glauber")
        return simulate(*arguments, states.copy(), temperatures)

    return BenchmarkCase(
        lambda: model.simulate(states, temperature=temperatures).states,
        {"numba": run_numba},
        are_states_similar,
    )


@register_variants("hopfield:retrieval", size=SIZES)
def create_retrieval_variant(size: str) -> BenchmarkCase:
    n_units, n_trials = select_by_size(size, (20, 1), (201, 50), (2003, 8))
    load = 0.1

    def run_numba() -> Array:
        rng = np.random.default_rng(0)
        overlaps = []
        for _ in range(n_trials):
            columns = 2 * rng.integers(0, 2, (n_units, round(load * n_units)), np.int8) - 1
            state = load_baseline("numba_hopfield").recall_in_random_order(
                columns, columns.T[:1].copy()
            )
            overlaps.append(np.mean(state * columns[:, 0]))
        return np.array(overlaps)

    return BenchmarkCase(
        lambda: retrieval(n_units, load, n_trials=n_trials)["overlap"],
        {"numba": run_numba},
        lambda actual, expected: abs(actual.mean() - expected.mean()) < 0.05,
    )


@register_variants(
    "dense_memory:query", method=["predict", "recall", "is_stable", "energy"], size=SIZES
)
def create_dense_memory_variant(method: str, size: str) -> BenchmarkCase:
    n_units, n_patterns, n_cues = select_by_size(size, (10, 2, 1), (101, 150, 30), (203, 700, 30))
    patterns = make_random_patterns(n_patterns, n_units, 0)
    cues = make_cues(patterns, n_cues, 0 if method == "is_stable" else 0.1)
    model = DenseMemory().fit(patterns)
    float_patterns = patterns.astype(float)
    recall = functools.partial(dense_memory.recall, float_patterns, cues, range(n_units), 3)
    jobs: dict[str, tuple[Job, Job]] = {
        "predict": (lambda: model.predict(cues), recall),
        "recall": (lambda: model.recall(cues).states, recall),
        "is_stable": (lambda: model.is_stable(cues), lambda: (recall() == cues).all(1)),
        "energy": (
            lambda: model.energy(cues),
            lambda: dense_memory.energy(float_patterns, cues, 3),
        ),
    }
    run_memistor, run_reference = jobs[method]
    outputs_match = are_states_similar if method == "recall" else are_close
    return BenchmarkCase(run_memistor, {"reference": run_reference}, outputs_match)


@register_variants("bam:query", method=["predict", "backward", "energy", "weights"], size=SIZES)
@register_variants("bam:query", method=["energy"], input_format=INPUT_FORMATS)
@register_variants("bam:query", method=["binary_units"])
def create_bam_variant(
    method: str, size: str = "medium", input_format: str = "int8"
) -> BenchmarkCase:
    n_x, n_y, n_pairs, n_cues = select_by_size(
        size, (10, 7, 2, 1), (201, 77, 9, 500), (1203, 801, 90, 200)
    )
    x_patterns = make_random_patterns(n_pairs, n_x, 0)
    y_patterns = make_random_patterns(n_pairs, n_y, 1)
    weights = bam.store(x_patterns, y_patterns)
    x = convert_input(make_cues(x_patterns, n_cues, 0.1), input_format)
    y = convert_input(make_cues(y_patterns, n_cues, 0.1), input_format)
    if method == "binary_units":
        binary_model = BAM(threshold=2.0, units="binary").fit(
            x_patterns.clip(0), y_patterns.clip(0)
        )
        x = x.clip(0)
        return BenchmarkCase(
            lambda: binary_model.predict(x),
            {"reference": lambda: bam.recall(weights, x, 0 * y, (2, 2), 0)[1]},
        )
    pairs = (convert_input(x_patterns, input_format), convert_input(y_patterns, input_format))
    model = BAM().fit(*pairs)
    jobs: dict[str, tuple[Job, Job]] = {
        "predict": (lambda: model.predict(x), lambda: bam.recall(weights, x, 0 * y)[1]),
        "backward": (lambda: model.recall(y=y).x, lambda: bam.recall(weights.T, y, 0 * x)[1]),
        "energy": (
            lambda: model.energy(x, y),
            lambda: bam.energy(weights, np.asarray(x), np.asarray(y)),
        ),
        "weights": (lambda: model.fit(*pairs).weights_, lambda: bam.store(*pairs)),
    }
    run_memistor, run_reference = jobs[method]
    return BenchmarkCase(run_memistor, {"reference": run_reference})
