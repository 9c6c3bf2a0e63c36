"""The clusters of a SOM's units, and `SOMClustering`."""

import numpy as np
import pytest
import scipy.cluster.hierarchy
import scipy.ndimage
import scipy.sparse
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import memistor as mm
from memistor import _memistor as _native

METHODS = ["auto", "ward", "average"]


def make_separated_blobs(n_clusters, n_features=6):
    centers = 12 * np.eye(n_features)[:n_clusters]
    return make_blobs(100 * n_clusters, centers=centers, random_state=0)


def make_spirals():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 1500)
    radii = np.sqrt(rng.uniform(0.04, 1, len(y))) * 2 * np.pi
    angles = radii + np.pi * y
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, np.newaxis]
    return X + rng.normal(0, 0.25, X.shape), y


def make_three_rings():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], 1000)
    angles = rng.uniform(0, 2 * np.pi, len(y))
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * (y[:, np.newaxis] + 1)
    return X + rng.normal(0, 0.08, X.shape), y


def make_parallel_bars():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], 700)
    return np.column_stack([rng.uniform(0, 60, len(y)), rng.normal(8 * y)]), y


def make_rounded_blobs():
    X, y = make_blobs(2000, centers=[[0, 0], [10, 0], [0, 10], [10, 10]], random_state=0)
    return X.round(), y


def make_sparse_documents():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=600)
    frequencies = np.arange(1, 501) ** -0.7 + 0.3 * (rng.random((4, 500)) < 0.06)
    counts = rng.multinomial(40, (frequencies / frequencies.sum(axis=1, keepdims=True))[y])
    return TfidfTransformer().fit_transform(scipy.sparse.csr_array(counts)), y


DATASETS = {
    "moons": lambda: make_moons(1000, noise=0.06, random_state=0),
    "rings": lambda: make_circles(1500, noise=0.05, factor=0.5, random_state=0),
    "small_rings": lambda: make_circles(500, noise=0.05, factor=0.5, random_state=0),
    "three_rings": make_three_rings,
    "parallel_bars": make_parallel_bars,
    "rounded_blobs": make_rounded_blobs,
    "spirals": make_spirals,
    "unequal_sizes": lambda: make_blobs(
        [3000, 300, 50], centers=[[0, 0], [8, 0], [0, 8]], random_state=0
    ),
    "unequal_densities": lambda: make_blobs(
        2100, centers=[[0, 0], [9, 0], [11, 2]], cluster_std=[2, 0.2, 0.5], random_state=0
    ),
    "25_blobs": lambda: make_blobs(
        2500, centers=8 * np.indices((5, 5)).reshape(2, -1).T, random_state=0
    ),
    "noise_features": lambda: make_separated_blobs(4, n_features=50),
    "sparse_documents": make_sparse_documents,
}


@pytest.mark.parametrize("dataset_name", DATASETS)
def test_default_finds_clusters_with_and_without_n_clusters(dataset_name):
    X, y = DATASETS[dataset_name]()
    som = mm.SOM().fit(X)
    assert adjusted_rand_score(som.cluster(y.max() + 1)[som.labels_], y) > 0.95
    assert adjusted_rand_score(som.cluster()[som.labels_], y) > 0.9


@pytest.mark.parametrize("shape", [(200, 2), (3000, 2), (1000, 10), (500, 100)])
@pytest.mark.parametrize("distribution", ["normal", "uniform"])
def test_default_finds_one_cluster_in_noise(shape, distribution):
    X = getattr(np.random.default_rng(0), distribution)(size=shape)
    assert not mm.SOM().fit(X).cluster().any()


@pytest.mark.parametrize("n_samples", [100, 400, 1500])
@pytest.mark.parametrize("distribution", ["normal", "uniform", "exponential"])
def test_default_finds_one_cluster_in_single_feature_noise(n_samples, distribution):
    X = getattr(np.random.default_rng(0), distribution)(size=(n_samples, 1))
    assert not mm.SOM().fit(X).cluster().any()


@pytest.mark.parametrize("width", [0.001, 0.01, 0.03])
def test_default_finds_one_cluster_in_nearly_collinear_noise(width):
    X = np.random.default_rng(0).normal(size=(3000, 2)) @ [[1, 1], [0, width]]
    assert not mm.SOM().fit(X).cluster().any()


@pytest.mark.parametrize("lattice", ["rectangular", "hexagonal"])
def test_default_divides_overlapping_blobs_at_a_shallow_valley(lattice):
    X, y = make_blobs(3000, centers=[[0, 0], [4, 0]], random_state=0)
    som = mm.SOM(lattice=lattice).fit(X)
    assert adjusted_rand_score(som.cluster()[som.labels_], y) > 0.8


def test_default_finds_most_digits():
    X, y = load_digits(return_X_y=True)
    som = mm.SOM().fit(X)
    assert som.cluster().max() + 1 >= 6
    assert adjusted_rand_score(som.cluster(10)[som.labels_], y) > 0.6


@pytest.mark.parametrize("sizes", [[100, 100, 100], [1000, 30], [60] * 25])
def test_default_finds_the_modes_of_a_single_feature(sizes):
    X, y = make_blobs(sizes, centers=10 * np.arange(len(sizes))[:, np.newaxis], random_state=0)
    som = mm.SOM().fit(X)
    assert adjusted_rand_score(som.cluster()[som.labels_], y) == 1


def test_fewer_clusters_than_found_merges_the_nearest():
    X, y = make_blobs(900, centers=[[0, 0], [10, 0], [60, 0]], random_state=0)
    som = mm.SOM().fit(X)
    assert adjusted_rand_score(som.cluster(2)[som.labels_], y == 2) == 1


def test_more_clusters_than_found_divides_overlapping_blobs():
    X, y = make_blobs(2000, centers=[[0, 0], [3.5, 0]], random_state=0)
    som = mm.SOM().fit(X)
    assert adjusted_rand_score(som.cluster(2)[som.labels_], y) > 0.7


@pytest.mark.parametrize("factor", [300, 2**31])
def test_outlier_does_not_merge_clusters(factor):
    X, y = make_blobs(1000, centers=[[5, 5], [15, 5], [5, 15], [15, 15]], random_state=0)
    X[0] *= factor
    som = mm.SOM().fit(X)
    for n_clusters in (4, None):
        assert adjusted_rand_score(som.cluster(n_clusters)[som.labels_], y) > 0.98


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_clusters", [2, 5])
@pytest.mark.parametrize(
    "params",
    [{}, {"lattice": "hexagonal", "wrap": True}, {"metric": "cosine"}, {"metric": "manhattan"}],
)
def test_every_method_recovers_blobs(method, n_clusters, params):
    X, y = make_separated_blobs(n_clusters)
    som = mm.SOM(**params).fit(X)
    assert adjusted_rand_score(som.cluster(n_clusters, method)[som.labels_], y) > 0.98
    assert_array_equal(som.cluster(method=method), som.cluster(n_clusters, method))


@pytest.mark.parametrize("method", METHODS)
def test_som_from_weights_recovers_blobs(method):
    X, y = make_separated_blobs(3)
    som = mm.SOM.from_weights(mm.SOM((9, 9)).fit(X).weights_, (9, 9))
    assert adjusted_rand_score(som.cluster(3, method)[som.predict(X)], y) == 1


def test_som_from_weights_finds_the_number_of_blobs():
    X, y = make_blobs(1000, centers=[[0, 0], [10, 0], [0, 10], [10, 10]], random_state=0)
    som = mm.SOM.from_weights(mm.SOM((12, 12)).fit(X).weights_, (12, 12))
    assert adjusted_rand_score(som.cluster()[som.predict(X)], y) > 0.98


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_clusters_do_not_depend_on_scale(scale):
    X, _ = make_separated_blobs(3)
    assert_array_equal(mm.SOM().fit(X * scale).cluster(), mm.SOM().fit(X).cluster())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_clusters", [None, 1, 2, 6])
def test_identical_units_give_the_requested_count(method, n_clusters):
    labels = mm.SOM.from_weights(np.ones((6, 2)), (2, 3)).cluster(n_clusters, method)
    assert set(labels) == set(range(n_clusters or 1))


@pytest.mark.parametrize("method", METHODS)
def test_every_cluster_has_a_training_sample(method):
    X, _ = make_separated_blobs(3)
    X[0, 0] = 2**31
    som = mm.SOM((12, 12)).fit(X)
    n_nonempty_units = len(set(som.labels_))
    for n_clusters in (4, 10, n_nonempty_units):
        assert set(som.cluster(n_clusters, method)[som.labels_]) == set(range(n_clusters))
    with pytest.raises(ValueError, match=f"n_clusters must be at most {n_nonempty_units}"):
        som.cluster(n_nonempty_units + 1, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_clusters", [2, 3])
def test_cluster_may_consist_of_one_nonempty_unit(n_clusters, method):
    y = np.repeat(np.arange(n_clusters), 100)
    som = mm.SOM().fit(10 * np.eye(n_clusters)[y])
    assert adjusted_rand_score(som.cluster(method=method)[som.labels_], y) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("shape", "stride"), [((4, 4), 1), ((8, 8), 25)])
def test_cluster_merges_units_when_few_are_nonempty(shape, stride, method):
    X, y = make_separated_blobs(3)
    som = mm.SOM(shape).fit(X[::stride])
    assert adjusted_rand_score(som.cluster(method=method)[som.labels_], y[::stride]) == 1


@pytest.mark.parametrize("n_clusters", [1, 2, 7, 42])
def test_ward_clusters_are_connected_on_the_lattice(n_clusters):
    som = mm.SOM.from_weights(np.random.default_rng(0).random((42, 3)), (6, 7))
    labels = som.cluster(n_clusters, "ward").reshape(6, 7)
    assert set(labels.ravel()) == set(range(n_clusters))
    for label in range(n_clusters):
        _, n_regions = scipy.ndimage.label(labels == label)
        assert n_regions == 1


@pytest.mark.parametrize("method", METHODS)
def test_cluster_crosses_periodic_boundary(method):
    ring = mm.SOM.from_weights([[0], [0], [9], [9], [0]], (5,), wrap=True)
    assert_array_equal(ring.cluster(2, method), [0, 0, 1, 1, 0])


@pytest.mark.parametrize(
    ("metric", "scipy_metric"),
    [("euclidean", "euclidean"), ("manhattan", "cityblock"), ("cosine", "cosine")],
)
def test_average_linkage_matches_scipy(metric, scipy_metric):
    weights = np.random.default_rng(0).normal(size=(60, 4))
    som = mm.SOM.from_weights(weights, (6, 10), metric=metric)
    tree = scipy.cluster.hierarchy.linkage(weights, "average", scipy_metric)
    for n_clusters in (2, 9, 30):
        expected = scipy.cluster.hierarchy.fcluster(tree, n_clusters, "maxclust")
        assert adjusted_rand_score(som.cluster(n_clusters, "average"), expected) == 1


@pytest.mark.parametrize("seed", range(3))
def test_bottleneck_tree_matches_reference(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(1, 30, 25)
    is_edge = np.triu(rng.random((25, 25)) < 0.15, 1) | np.eye(25, k=1, dtype=bool)
    weights = is_edge * rng.exponential(3, (25, 25))
    densities = is_edge[..., np.newaxis] * rng.uniform(0, 12, (25, 25, 3))
    densities += densities.transpose(1, 0, 2)
    nodes = np.arange(25)
    densities[nodes, nodes] = rng.uniform(1, 12, (25, 3)).cumsum(axis=1)
    tree = _native.compute_bottleneck_tree(
        sizes,
        edges=np.argwhere(is_edge).copy(),
        edge_weights=weights[is_edge],
        node_densities=densities[nodes, nodes],
        edge_densities=densities[is_edge],
    )
    expected = mm.reference.som.merge_at_bottlenecks(weights + weights.T, sizes, densities)
    assert 0 < np.count_nonzero(tree["evidence"]) < 24
    np.testing.assert_allclose(np.column_stack([tree["cuts"], tree["evidence"]]), expected)


@pytest.mark.parametrize(("name", "value"), [("n_clusters", 6), ("method", "single")])
def test_invalid_argument_raises(name, value):
    with pytest.raises(ValueError, match=name):
        mm.SOM.from_weights(np.eye(5), (5,)).cluster(**{name: value})


def test_som_clustering_equals_som_followed_by_cluster():
    X, y = make_separated_blobs(4)
    pipeline = make_pipeline(StandardScaler(), mm.SOMClustering(4, "ward", shape=(7, 8)))
    labels = pipeline.fit_predict(X)
    model = pipeline[-1]
    som = mm.SOM((7, 8)).fit(StandardScaler().fit_transform(X))
    assert_array_equal(model.unit_clusters_, som.cluster(4, "ward"))
    assert_array_equal(model.winners_, som.labels_)
    assert_array_equal(pipeline.predict(X), labels)
    assert model.n_clusters_ == 4
    assert adjusted_rand_score(labels, y) > 0.98


def test_all_nan_sample_gets_the_largest_cluster():
    X, y = make_blobs([300, 100, 200], centers=[[-20, 0], [0, 0], [30, 0]], random_state=0)
    X = np.vstack([X, [np.nan, np.nan]])
    model = mm.SOMClustering(3).fit(X)
    assert adjusted_rand_score(model.labels_, [*y, 0]) == 1
    assert_array_equal(model.predict(X), model.labels_)


def test_som_clustering_predicts_in_callback():
    X, _ = make_separated_blobs(3)
    matches = []

    def record_match(model):
        matches.append(np.array_equal(model.predict(X), model.labels_))

    mm.SOMClustering(3, max_iter=3, callback=record_match).fit(X)
    assert matches == [True] * 3


def test_som_clustering_partial_fit_starts_with_fewer_clusters():
    X, y = make_separated_blobs(3)
    model = mm.SOMClustering(3, shape=(6, 6), partial_fit_steps=900, random_state=0)
    assert model.partial_fit(X[:2]).n_clusters_ <= 2
    for _ in range(6):
        model.partial_fit(X)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(model.labels_, y) > 0.98


@pytest.mark.parametrize("method", METHODS)
def test_n_clusters_may_be_a_narrow_numpy_integer(method):
    som = mm.SOM((20, 20), max_iter=3).fit(make_separated_blobs(6)[0])
    assert_array_equal(som.cluster(np.uint8(8), method), som.cluster(8, method))
