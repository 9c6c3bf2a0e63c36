"""MaxNet, the Hamming network, the SOM and counterpropagation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from memistor._competitive import SOM, Counterpropagation, HammingNet, MaxNet
from memistor._typing import Array, FloatArray, IntArray
from memistor.benchmark._registry import BenchmarkCase, load_baseline, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import counterpropagation, hamming, maxnet, som

type GridShape = tuple[int, int]


def make_maxnet_case(X: Array) -> BenchmarkCase:
    epsilon = 0.8 / X.shape[1]

    def run_numba() -> Any:
        return load_baseline("numba_maxnet").find_winners(np.ascontiguousarray(X, float), epsilon)

    return BenchmarkCase(
        lambda: MaxNet(epsilon=epsilon).run(X).winner,
        {"reference": lambda: maxnet.run(np.asarray(X), epsilon)[0].argmax(1), "numba": run_numba},
        describe_output=lambda winners: (
            f"finds the largest of {X.shape[1]} inputs {len(winners)} times"
        ),
    )


@register_case("maxnet")
def create_maxnet_case(workload: Workload) -> BenchmarkCase:
    X = workload.get_samples(20_000, 30)[0].astype(float)
    # Inputs must be non-negative, and the baselines do not terminate on a tie.
    noise = np.random.default_rng(0).random(X.shape)
    return make_maxnet_case((X - X.min()) / (np.ptp(X) or 1) + 0.01 * noise)


def make_hamming_case(exemplars: IntArray, queries: IntArray) -> BenchmarkCase:
    packed_exemplars = np.packbits(exemplars > 0, axis=1)
    packed_queries = np.packbits(queries > 0, axis=1)

    def count_matching_bits(indices: IntArray) -> IntArray:
        return (exemplars[indices] == queries).sum(axis=1)

    def run_faiss() -> Any:
        index = load_baseline("faiss_search").build_binary_index(packed_exemplars)
        return index.search(packed_queries, 1)[1][:, 0]

    def describe(indices: IntArray) -> str:
        fraction = count_matching_bits(indices).mean() / queries.shape[1]
        return f"finds exemplars that match {fraction:.1%} of a query's bits"

    return BenchmarkCase(
        lambda: HammingNet(packed=True).fit(packed_exemplars).predict(packed_queries),
        {"reference": lambda: hamming.nearest(exemplars, queries), "faiss": run_faiss},
        lambda actual, expected: np.array_equal(
            count_matching_bits(actual), count_matching_bits(expected)
        ),
        describe,
    )


@register_case("hamming")
def create_hamming_case(workload: Workload) -> BenchmarkCase:
    samples = workload.get_bipolar_samples(31_000, 512)[0]
    n_queries = min(len(samples) // 4, 1000)
    return make_hamming_case(samples[n_queries:], samples[:n_queries])


def sample_initial_weights(X: FloatArray, shape: GridShape) -> FloatArray:
    """Noise makes the prototypes distinct, so that rounding does not decide exact ties."""
    rng = np.random.default_rng(0)
    n_units = shape[0] * shape[1]
    rows = rng.choice(X, n_units, replace=n_units > len(X))
    noise_std = 0.01 * np.sqrt(X.var(axis=0).mean())
    return (rows + noise_std * rng.normal(size=rows.shape)).astype(X.dtype)


def compute_quantization_error(weights: FloatArray, shape: GridShape, X: FloatArray) -> float:
    return SOM.from_weights(weights, shape).quantization_error(X)


def make_codebook_comparison(
    X: FloatArray, shape: GridShape, tolerance: float = 0.03
) -> Callable[[Any, Any], bool]:
    """Training amplifies rounding, so two codebooks are compared by their quantization error."""

    def compare(*codebooks: FloatArray) -> bool:
        errors = [compute_quantization_error(weights, shape, X) for weights in codebooks]
        return bool(np.isclose(errors[0], errors[1], rtol=tolerance, atol=1e-3 * X.std()))

    return compare


def _describe_codebook(X: FloatArray, shape: GridShape) -> Callable[[FloatArray], str]:
    return lambda weights: (
        f"quantizes with error {compute_quantization_error(weights, shape, X):.3f} "
        f"on {shape[0]} x {shape[1]} units"
    )


def make_batch_som_case(
    X: FloatArray, shape: GridShape, n_epochs: int, y: IntArray | None = None
) -> BenchmarkCase:
    initial_weights = sample_initial_weights(X, shape)
    arguments = (initial_weights, shape, X, np.geomspace(6, 1, n_epochs))
    model = SOM(shape, init=initial_weights, sigma=6, sigma_end=1, max_iter=n_epochs)
    return BenchmarkCase(
        lambda: model.fit(X).weights_,
        {
            "reference": lambda: som.train_batch(*arguments),
            "faiss": lambda: load_baseline("faiss_search").train_batch_som(*arguments),
        },
        make_codebook_comparison(X, shape),
        _describe_codebook(X, shape),
        plots={
            "u-matrix": lambda plot: plot.u_matrix(model, 10),
            "labels": lambda plot: plot.labels(model, X, y),
        },
    )


@register_case("som")
def create_batch_som_case(workload: Workload) -> BenchmarkCase:
    X, y = workload.get_samples(20_000, 32, 8)
    return make_batch_som_case(X, (16, 20), n_epochs=8, y=y)


def make_online_som_case(X: FloatArray, shape: GridShape) -> BenchmarkCase:
    initial_weights = sample_initial_weights(X, shape)
    sigmas = np.geomspace(5, 1, len(X))
    learning_rates = np.geomspace(0.5, 0.01, len(X))
    arguments = (initial_weights, shape, X, sigmas, learning_rates)
    model = SOM(
        shape,
        algorithm="online",
        init=initial_weights,
        sigma=5,
        sigma_end=1,
        shuffle=False,
        max_iter=1,
    )
    return BenchmarkCase(
        lambda: model.fit(X).weights_,
        {
            "reference": lambda: som.train_online(*arguments),
            "numba": lambda: load_baseline("numba_som").train_online_som(*arguments),
        },
        make_codebook_comparison(X, shape),
        _describe_codebook(X, shape),
    )


@register_case("som_online")
def create_online_som_case(workload: Workload) -> BenchmarkCase:
    return make_online_som_case(workload.get_samples(8000, 32, 8)[0], (16, 20))


@register_case("counterpropagation")
def create_counterpropagation_case(workload: Workload) -> BenchmarkCase:
    X, y = workload.get_samples(2000, 64, 10)
    X = X.astype(float)
    targets = np.eye(y.max() + 1)[y]
    initial_weights = sample_initial_weights(X, (1, min(len(X) // 4, 200)))
    model = Counterpropagation(init=initial_weights, max_iter=8, shuffle=False)

    def run_reference() -> Any:
        learning_rates = np.geomspace(0.6, 0.006, 6)
        prototypes = counterpropagation.train_prototypes(initial_weights, X, learning_rates)
        outputs = counterpropagation.train_outputs(prototypes, X, targets, [1, 0.1, 0.1])
        return counterpropagation.predict(prototypes, outputs, X)

    def compute_accuracy(outputs: FloatArray) -> float:
        return float(np.mean(outputs.argmax(axis=1) == y))

    return BenchmarkCase(
        lambda: model.fit(X, targets).predict(X),
        {"reference": run_reference},
        lambda actual, expected: abs(compute_accuracy(actual) - compute_accuracy(expected)) < 0.02,
        lambda outputs: f"classifies {compute_accuracy(outputs):.1%} of the training samples",
    )
