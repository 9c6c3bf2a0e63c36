"""The linear models."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn import linear_model

from memistor._linear import Adaline, AdalineRegressor, HebbNet, Perceptron
from memistor._typing import IntArray
from memistor.benchmark._cases.linear import EPOCH_COUNT, encode_bipolar_targets
from memistor.benchmark._registry import BenchmarkCase, register_variants
from memistor.benchmark._variants import INPUT_FORMATS, SIZES, convert_input, select_by_size
from memistor.reference import linear


def make_integer_data(size: str, input_format: str, n_classes: int) -> tuple[Any, IntArray]:
    """Sums of these small integers are exact in any order."""
    n_samples, n_features = select_by_size(size, (10, 3), (3000, 45), (10_000, 135))
    rng = np.random.default_rng(0)
    y = rng.permutation(n_samples) % n_classes
    X = rng.integers(-1, 2, (n_classes, n_features))[y] + rng.integers(-8, 9, (len(y), n_features))
    return convert_input(X, input_format), y


def make_fit_case(model: Any, baseline: Any, X: Any, y: Any, tolerance: float) -> BenchmarkCase:
    return BenchmarkCase(
        lambda: model.fit(X, y),
        {"scikit-learn": lambda: baseline.fit(X, y)},
        lambda actual, expected: actual.score(X, y) > expected.score(X, y) - tolerance,
    )


@register_variants("hebb:fit", size=SIZES, input_format=INPUT_FORMATS, n_classes=[2, 7])
def create_hebb_variant(size: str, input_format: str, n_classes: int) -> BenchmarkCase:
    X, y = make_integer_data(size, input_format, n_classes)
    targets = encode_bipolar_targets(y, np.asarray(X).dtype)
    return BenchmarkCase(
        lambda: HebbNet().fit(X, y).coef_,
        {"reference": lambda: linear.hebb(np.asarray(X), targets)[:, :-1]},
    )


@register_variants("perceptron:fit", size=SIZES, input_format=INPUT_FORMATS, n_classes=[2, 7])
@register_variants("perceptron:fit", option=["average", "shuffle"], n_classes=[2, 7])
def create_perceptron_variant(
    n_classes: int, size: str = "medium", input_format: str = "float64", option: str = ""
) -> BenchmarkCase:
    params: dict[str, Any] = {"max_iter": EPOCH_COUNT, "random_state": 0}
    params |= {"shuffle": option == "shuffle", "average": option == "average"}
    baseline = linear_model.SGDClassifier(
        "perceptron", learning_rate="constant", eta0=1, penalty=None, tol=None, **params
    )
    X, y = make_integer_data(size, input_format, n_classes)
    return make_fit_case(Perceptron(**params), baseline, X, y, tolerance=0.21)


@register_variants(
    "perceptron:text", method=["fit", "predict"], n_classes=[2, 20], n_terms=[10, 150]
)
def create_text_variant(method: str, n_classes: int, n_terms: int) -> BenchmarkCase:
    """Sparse word counts, in which each class has its own frequent words."""
    rng = np.random.default_rng(0)
    n_samples = 5000
    n_words = 50_000
    y = rng.integers(0, n_classes, n_samples)
    ranks = n_words ** rng.random((n_samples, n_terms))
    words = (ranks + y[:, np.newaxis] * 31).astype(np.int32).ravel() % n_words
    rows = np.arange(n_samples, dtype=np.int32).repeat(n_terms)
    X = scipy.sparse.csr_array((np.ones(len(words)), (rows, words)), (n_samples, n_words))
    model = Perceptron(max_iter=EPOCH_COUNT, random_state=0).fit(X, y)
    baseline = linear_model.Perceptron(max_iter=EPOCH_COUNT, tol=None, random_state=0).fit(X, y)
    if method == "fit":
        return make_fit_case(model, baseline, X, y, tolerance=0.05)
    return BenchmarkCase(
        lambda: model.predict(X),
        {"scikit-learn": lambda: baseline.predict(X)},
        lambda actual, expected: np.mean(actual == y) > np.mean(expected == y) - 0.05,
    )


@register_variants(
    "adaline:fit", size=SIZES, input_format=INPUT_FORMATS, learning_rate=["auto", 1e-5]
)
def create_adaline_variant(size: str, input_format: str, learning_rate: Any) -> BenchmarkCase:
    X, y = make_integer_data(size, input_format, n_classes=2)
    params: dict[str, Any] = {"max_iter": EPOCH_COUNT, "tol": None, "random_state": 0}
    model = AdalineRegressor(learning_rate=learning_rate, init="zeros", **params)
    baseline = linear_model.SGDRegressor(
        penalty=None, learning_rate="constant", eta0=1e-5, **params
    )
    return make_fit_case(model, baseline, X, 2.0 * y - 1, tolerance=0.05)


def make_partial_fit_case(model: Any, baseline: Any, n_samples: int) -> BenchmarkCase:
    X, y = make_integer_data("medium", "float64", n_classes=7)
    model.partial_fit(X, y, classes=range(7))
    baseline.partial_fit(X, y, classes=range(7))
    batch = (X[:n_samples], y[:n_samples])
    return BenchmarkCase(
        lambda: model.partial_fit(*batch).coef_.shape,
        {"scikit-learn": lambda: baseline.partial_fit(*batch).coef_.shape},
    )


@register_variants("perceptron:partial_fit", n_samples=[1, 3000])
def create_perceptron_partial_fit_variant(n_samples: int) -> BenchmarkCase:
    return make_partial_fit_case(Perceptron(), linear_model.Perceptron(), n_samples)


@register_variants("adaline:partial_fit", n_samples=[1, 3000])
def create_adaline_partial_fit_variant(n_samples: int) -> BenchmarkCase:
    baseline = linear_model.SGDClassifier("squared_error", penalty=None)
    return make_partial_fit_case(Adaline(), baseline, n_samples)


@register_variants("perceptron:predict", size=SIZES, input_format=INPUT_FORMATS, n_classes=[2, 7])
@register_variants("perceptron:predict", size=["large"], input_format=["float32"], n_classes=[60])
def create_predict_variant(size: str, input_format: str, n_classes: int) -> BenchmarkCase:
    X, y = make_integer_data(size, input_format, n_classes)
    model = Perceptron(max_iter=1, random_state=0).fit(X, y)
    baseline = linear_model.Perceptron(max_iter=1).fit(X, y)
    # No net input is then exactly 0, where the two libraries decide differently.
    baseline.intercept_ = model.intercept_ = model.intercept_ + 0.5
    baseline.coef_ = model.coef_
    queries = X[:1] if size == "tiny" else X

    def run_reference() -> Any:
        net_inputs = np.asarray(queries) @ model.coef_.T + model.intercept_
        return model.classes_.take(net_inputs[:, 0] > 0 if n_classes == 2 else net_inputs.argmax(1))

    return BenchmarkCase(
        lambda: model.predict(queries),
        {"reference": run_reference, "scikit-learn": lambda: baseline.predict(queries)},
    )
