"""Counterpropagation."""

from typing import Any

import numpy as np

from memistor._competitive import Counterpropagation
from memistor._typing import FloatArray
from memistor.benchmark._comparisons import are_close, are_mostly_equal
from memistor.benchmark._registry import BenchmarkCase, Job, register_variants
from memistor.benchmark._variants import INPUT_FORMATS, SIZES, convert_input, select_by_size
from memistor.reference import counterpropagation, som


def make_pairs(size: str, input_format: str = "float64") -> tuple[Any, FloatArray]:
    n_samples, n_features = select_by_size(size, (10, 3), (1000, 13), (3000, 29))
    values = np.random.default_rng(0).normal(size=(n_samples, n_features + 2))
    return convert_input(values[:, 2:], input_format), values[:, :2]


def get_unit_count(size: str) -> int:
    return select_by_size(size, 5, 70, 210)


@register_variants("counterpropagation:fit", size=SIZES, mode=["forward", "full"])
def create_fit_variant(size: str, mode: Any) -> BenchmarkCase:
    X, Y = make_pairs(size)
    inputs = np.hstack([X, Y]) if mode == "full" else X
    targets = inputs if mode == "full" else Y
    initial_weights = inputs[: get_unit_count(size)]
    model = Counterpropagation(mode=mode, init=initial_weights, max_iter=4, shuffle=False)

    def run_reference() -> Any:
        prototypes = counterpropagation.train_prototypes(
            initial_weights, inputs, [0.6, 0.06, 0.006]
        )
        counterpropagation.train_outputs(prototypes, inputs, targets, [1, 0.1])
        return prototypes[:, : X.shape[1]]

    return BenchmarkCase(lambda: model.fit(X, Y).weights_, {"reference": run_reference}, are_close)


@register_variants("counterpropagation:predict", size=SIZES, input_format=INPUT_FORMATS)
def create_predict_variant(size: str, input_format: str) -> BenchmarkCase:
    X, Y = make_pairs(size, input_format)
    model = Counterpropagation(get_unit_count(size), max_iter=4, random_state=0).fit(X, Y)
    return BenchmarkCase(
        lambda: model.predict(X),
        {
            "reference": lambda: counterpropagation.predict(
                model.weights_, model.outputs_, np.asarray(X)
            )
        },
        are_mostly_equal,
    )


@register_variants(
    "counterpropagation:query",
    method=["encode", "decode", "predict_inverse"],
    size=["tiny", "large"],
)
def create_query_variant(method: str, size: str) -> BenchmarkCase:
    X, Y = make_pairs(size)
    model = Counterpropagation(get_unit_count(size), mode="full", max_iter=4, random_state=0).fit(
        X, Y
    )
    codes = model.encode(X)
    jobs: dict[str, tuple[Job, Job]] = {
        "encode": (lambda: model.encode(X), lambda: som.nearest(model.weights_, X)),
        "decode": (lambda: model.decode(codes), lambda: model.inverse_outputs_[codes]),
        "predict_inverse": (
            lambda: model.predict_inverse(Y),
            lambda: counterpropagation.predict(model.inverse_weights_, model.inverse_outputs_, Y),
        ),
    }
    run_memistor, run_reference = jobs[method]
    return BenchmarkCase(run_memistor, {"reference": run_reference})
