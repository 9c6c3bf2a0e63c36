"""`HammingNet` as a persistent index: radius search, Jaccard distance, appends and removal."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import memistor as mm
from helpers import estimate_speedup, generators, override_thresholds
from memistor.reference import hamming as reference

METRICS = ["hamming", "jaccard"]


def make_bits(rng, n_rows, n_bits):
    """Give each row its own density, so that rows of all zeros and of all ones occur."""
    return rng.random((n_rows, n_bits)) < rng.uniform(-0.1, 1.1, (n_rows, 1))


def make_codes(n_rows, n_bytes=16, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (n_rows, n_bytes), np.uint8)


@given(
    rng=generators,
    metric=st.sampled_from(METRICS),
    n_exemplars=st.integers(2, 40) | st.integers(300, 1700) | st.integers(2000, 3000),
    n_bits=st.integers(1, 20) | st.integers(60, 300),
    n_queries=st.sampled_from([1, 20, 70]),
)
def test_searches_match_reference_after_append(simd, rng, metric, n_exemplars, n_bits, n_queries):
    exemplars = make_bits(rng, n_exemplars, n_bits)
    X = make_bits(rng, n_queries, n_bits)
    n_indexed = rng.integers(n_exemplars // 2, n_exemplars)
    network = mm.HammingNet(metric=metric).fit(exemplars[:n_indexed])
    network.predict(exemplars[:1].repeat(100, axis=0))
    network.partial_fit(exemplars[n_indexed:])

    if metric == "jaccard":
        expected = reference.compute_jaccard_distances(exemplars, X)
    else:
        expected = n_bits - reference.similarity(2 * exemplars - 1, 2 * X - 1)
    order = np.argsort(expected, axis=1, kind="stable")
    sorted_distances = np.take_along_axis(expected, order, axis=1)
    k = round(n_exemplars ** rng.random())
    distances, indices = network.kneighbors(X, k)
    assert_array_equal(indices, order[:, :k])
    assert_array_equal(distances, sorted_distances[:, :k])

    radius = sorted_distances[0, k - 1]
    distances, indices = network.radius_neighbors(X, radius)
    assert distances.shape == indices.shape == (n_queries,)
    for row, is_within in enumerate(sorted_distances <= radius):
        assert_array_equal(indices[row], order[row, is_within])
        assert_array_equal(distances[row], sorted_distances[row, is_within])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_bits", [40, 250, 1030])
def test_shared_sums_and_shards_match_linear_scan(simd, metric, n_bits):
    rng = np.random.default_rng(0)
    exemplars = make_bits(rng, 5000, n_bits)
    X = make_bits(rng, 21, n_bits)

    def run_searches():
        network = mm.HammingNet(metric=metric).fit(exemplars)
        distances, indices = network.kneighbors(X, 2)
        within_radius = network.radius_neighbors(X, np.median(distances) * 1.5)
        return distances, indices, *map(np.concatenate, within_radius)

    with override_thresholds(
        HAMMING_MAX_LINEAR_SCAN_EXEMPLARS=10**9, HAMMING_MIN_QUERIES_TO_CONVERT=10**9
    ):
        expected = run_searches()
    with override_thresholds(HAMMING_MIN_EXEMPLARS_TO_SHARE_SUMS=1, HAMMING_ROWS_PER_EXTRA_SHARD=1):
        for actual_array, expected_array in zip(run_searches(), expected, strict=True):
            assert_array_equal(actual_array, expected_array)


def test_jaccard_matches_scipy_and_maxnet():
    rng = np.random.default_rng(0)
    exemplars = make_bits(rng, 30, 50)
    X = make_bits(rng, 40, 50)
    network = mm.HammingNet(metric="jaccard").fit(exemplars)
    expected = cdist(X, exemplars, "jaccard")
    assert_allclose(reference.compute_jaccard_distances(exemplars, X), expected)
    assert_allclose(network.similarity(X), 1 - expected, atol=1e-15)
    assert_array_equal(network.compete(X).winner, network.predict(X))


def test_radius_search_of_single_query_returns_plain_arrays():
    network = mm.HammingNet().fit([[0, 0, 0], [1, 1, 1], [1, 0, 0]])
    distances, indices = network.radius_neighbors([1, 0, 0], 1.9)
    assert (distances.tolist(), indices.tolist()) == ([0, 1], [2, 0])
    assert network.radius_neighbors([0, 1, 0], 0)[1].shape == (0,)
    assert network.radius_neighbors([0, 1, 0], np.inf)[1].tolist() == [0, 1, 2]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("query_dtype", [np.uint8, np.int8, np.uint64])
@pytest.mark.parametrize("exemplar_dtype", [np.uint8, np.int8, np.uint64])
def test_views_of_packed_codes_give_equal_results(exemplar_dtype, query_dtype, metric, tmp_path):
    exemplars = make_codes(50)
    queries = make_codes(9, seed=1)
    expected = mm.HammingNet(metric=metric).fit(np.unpackbits(exemplars, axis=1))
    mm.HammingNet(metric=metric, packed=True).fit(exemplars.view(exemplar_dtype)).save(
        tmp_path / "a"
    )
    network = mm.load(tmp_path / "a")
    assert_array_equal(network.weights_, expected.weights_)
    assert_array_equal(
        network.kneighbors(queries.view(query_dtype)),
        expected.kneighbors(np.unpackbits(queries, axis=1)),
    )


@pytest.mark.parametrize("indices", [[3, 0, 3], [0, -2], {0, 3}, [True, False, False, True, False]])
def test_removal_keeps_labels_and_renumbers_indices(indices):
    codes = make_codes(5)
    labeled = mm.HammingNet(packed=True).fit(codes, list("abcde"))
    labeled.predict(codes.repeat(10, axis=0))
    assert labeled.remove_exemplars(indices).predict(codes[[1, 2, 4]]).tolist() == list("bce")
    assert labeled.radius_neighbors(codes[0], 0)[1].size == 0
    unlabeled = (
        mm.HammingNet(packed=True).fit(codes).remove_exemplars(indices).partial_fit(codes[0])
    )
    assert unlabeled.remove_exemplars([]).predict(codes[[1, 2, 4, 0]]).tolist() == [0, 1, 2, 3]


def test_alternating_appends_and_queries_rarely_copy():
    codes = make_codes(3000)
    network = mm.HammingNet(packed=True).fit(codes[:1000], np.arange(1000))
    versions = {"index": [], "exemplars": [], "labels": []}
    for label in range(1000, 3000):
        assert network.partial_fit(codes[label], label).predict(codes[label]) == label
        versions["index"].append(network._exemplars.index)
        versions["exemplars"].append(network._exemplars.patterns.packed.base)
        versions["labels"].append(network.labels_.base)
    copy_counts = {name: len(set(map(id, objects))) for name, objects in versions.items()}
    assert copy_counts["index"] < 20
    assert copy_counts["exemplars"] == copy_counts["labels"] == 2


@pytest.mark.parametrize(
    "labels",
    [
        [2**62 + 1, 2**63 + 3, 2**62 + 5],
        [-1, 2**63 + 3, 2**63 + 5],
        [2**62 + 1, 2.0, 2**62 + 2],
        ["a", "longer", "b"],
    ],
)
def test_appended_labels_are_exact(labels):
    codes = make_codes(3)
    network = mm.HammingNet(packed=True)
    for code, label in zip(codes, labels, strict=True):
        network.partial_fit(code, [label])
    assert network.predict(codes).tolist() == labels


@pytest.mark.parametrize("n_queries", [1, 1000])
def test_search_scales_to_16_threads(n_queries):
    network = mm.HammingNet(packed=True).fit(make_codes(500_000, 32))
    queries = make_codes(n_queries, 32, seed=1)
    assert estimate_speedup(lambda: network.predict(queries), 16) > 12


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda network: network.radius_neighbors(make_codes(1), -1), "radius"),
        (lambda network: network.radius_neighbors(make_codes(1), np.nan), "radius"),
        (lambda network: network.remove_exemplars([5]), "n_exemplars=5"),
        (lambda network: network.remove_exemplars([0.5]), "integers"),
        (lambda network: network.remove_exemplars(range(5)), "one must remain"),
        (lambda network: network.set_params(metric="cosine").predict(make_codes(1)), "metric"),
        (
            lambda network: network.fit(np.ones((2, 2), np.uint64)).predict([[1.0, 2.0]]),
            "uint64 words",
        ),
        (lambda network: network.fit(np.zeros((1, 2**25), np.uint8)), "268435456 bits"),
    ],
)
def test_invalid_argument_raises_value_error(invalid_call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        invalid_call(mm.HammingNet(packed=True).fit(make_codes(5)))


def test_oversized_exemplar_raises_in_fit():
    with pytest.raises(ValueError, match="268435456 bits each; expected at most"):
        mm.HammingNet(packed=True).fit(np.zeros((1, 2**25), np.uint8))
