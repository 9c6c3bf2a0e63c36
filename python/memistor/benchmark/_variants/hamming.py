"""MaxNet and the Hamming network."""

from functools import cache
from typing import Any

import numpy as np

from memistor._competitive import HammingNet
from memistor.benchmark._cases.competitive import make_hamming_case, make_maxnet_case
from memistor.benchmark._registry import BenchmarkCase, load_baseline, register_variants
from memistor.benchmark._variants import INPUT_FORMATS, SIZES, convert_input, select_by_size
from memistor.patterns import letters
from memistor.patterns import random as make_random_patterns
from memistor.reference import hamming, maxnet


@register_variants("maxnet:run", shape=[(1, 10), (5000, 3), (1000, 37), (100, 370), (1, 3001)])
@register_variants("maxnet:run", shape=[(5000, 3)], input_format=["float32", "frame"])
def create_maxnet_variant(shape: tuple[int, int], input_format: str = "float64") -> BenchmarkCase:
    return make_maxnet_case(convert_input(np.random.default_rng(0).random(shape), input_format))


@register_variants("hamming:fit_predict", n_exemplars=[10, 90, 300, 10_000], n_bits=[40, 200, 2008])
def create_search_variant(n_exemplars: int, n_bits: int) -> BenchmarkCase:
    exemplars = make_random_patterns(n_exemplars, n_bits, 0)
    return make_hamming_case(exemplars, make_random_patterns(1000, n_bits, 1))


@register_variants("hamming:kneighbors", size=SIZES, k=[5, 100])
def create_kneighbors_variant(size: str, k: int) -> BenchmarkCase:
    n_exemplars, n_queries = select_by_size(size, (100, 1), (10_000, 300), (100_000, 100))
    n_bits = 168
    exemplars = make_random_patterns(n_exemplars, n_bits, 0)
    queries = make_random_patterns(n_queries, n_bits, 1)
    packed_exemplars = np.packbits(exemplars > 0, axis=1)
    packed_queries = np.packbits(queries > 0, axis=1)
    model = HammingNet(packed=True).fit(packed_exemplars)

    @cache
    def get_faiss_index() -> Any:
        return load_baseline("faiss_search").build_binary_index(packed_exemplars)

    def run_reference() -> Any:
        distances = n_bits - hamming.similarity(exemplars, queries)
        return np.sort(np.partition(distances, k - 1)[:, :k])

    return BenchmarkCase(
        lambda: model.kneighbors(packed_queries, k)[0],
        {
            "reference": run_reference,
            "faiss": lambda: get_faiss_index().search(packed_queries, k)[0],
        },
    )


@register_variants("hamming:query", method=["predict", "similarity"], size=SIZES)
@register_variants("hamming:query", method=["predict", "similarity"], input_format=INPUT_FORMATS)
def create_query_variant(
    method: str, size: str = "medium", input_format: str = "int8"
) -> BenchmarkCase:
    n_exemplars, n_queries, n_bits = select_by_size(
        size, (10, 1, 35), (26, 5000, 35), (1000, 1000, 777)
    )
    exemplars = convert_input(make_random_patterns(n_exemplars, n_bits, 0), input_format)
    queries = convert_input(make_random_patterns(n_queries, n_bits, 1), input_format)
    model = HammingNet().fit(exemplars)
    run_reference: Any = hamming.nearest if method == "predict" else hamming.similarity
    return BenchmarkCase(
        lambda: getattr(model, method)(queries),
        {"reference": lambda: run_reference(np.asarray(exemplars), np.asarray(queries))},
    )


@register_variants("hamming:compete", n_queries=[1, 1000])
def create_compete_variant(n_queries: int) -> BenchmarkCase:
    exemplars = letters("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    queries = make_random_patterns(n_queries, exemplars.shape[1], 0)
    model = HammingNet().fit(exemplars)
    epsilon = 1 / (len(exemplars) + 1)
    return BenchmarkCase(
        lambda: model.compete(queries).n_iter,
        {"reference": lambda: maxnet.run(hamming.similarity(exemplars, queries), epsilon)[1]},
    )


@register_variants("hamming:radius_neighbors", n_queries=[1, 200], radius=[60, 110])
def create_radius_variant(n_queries: int, radius: int) -> BenchmarkCase:
    codes = np.random.default_rng(0).integers(0, 256, (100_000 + n_queries, 32), np.uint8)
    exemplars, queries = np.split(codes, [100_000])
    model = HammingNet(packed=True).fit(exemplars)

    @cache
    def get_faiss_index() -> Any:
        return load_baseline("faiss_search").build_binary_index(exemplars)

    # faiss excludes the radius, and does not sort its results.
    return BenchmarkCase(
        lambda: list(map(len, model.radius_neighbors(queries, radius)[1])),
        {"faiss": lambda: np.diff(get_faiss_index().range_search(queries, radius + 1)[0])},
    )


@register_variants("hamming:jaccard", density=[0.03, 0.5], k=[1, 50])
def create_jaccard_variant(density: float, k: int) -> BenchmarkCase:
    bits = np.random.default_rng(0).random((20_200, 1024), np.float32) < density
    exemplars, queries = np.split(bits, [20_000])
    model = HammingNet(metric="jaccard").fit(exemplars)

    def run_reference() -> Any:
        distances = hamming.compute_jaccard_distances(exemplars, queries)
        return np.sort(np.partition(distances, k - 1)[:, :k])

    return BenchmarkCase(lambda: model.kneighbors(queries, k)[0], {"reference": run_reference})
