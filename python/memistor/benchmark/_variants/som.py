"""The SOM. Each group of variants changes one property of a typical job."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.cluster import AgglomerativeClustering

from memistor._competitive import SOM, SOMClassifier
from memistor._typing import FloatArray, IntArray
from memistor.benchmark._cases.competitive import (
    GridShape,
    make_batch_som_case,
    make_codebook_comparison,
    make_online_som_case,
    sample_initial_weights,
)
from memistor.benchmark._comparisons import are_close, are_mostly_equal
from memistor.benchmark._registry import BenchmarkCase, Job, load_baseline, register_variants
from memistor.benchmark._variants import INPUT_FORMATS, SIZES, convert_input, select_by_size
from memistor.reference import som

_FEATURE_COUNTS = [3, 20, 130]
_SHAPE = (21, 26)
_OPTIONS: dict[str, dict[str, Any]] = {
    "hexagonal": {"lattice": "hexagonal"},
    "wrap": {"wrap": True},
    "bubble": {"neighborhood": "bubble"},
    "cosine": {"metric": "cosine"},
    "manhattan": {"metric": "manhattan"},
    "standardize": {"standardize": True},
}


def make_clusters(n_samples: int, n_features: int = 20) -> FloatArray:
    """Return clusters whose variance decays over the principal axes, as in most real tables."""
    rng = np.random.default_rng(0)
    centers = 2 * rng.normal(size=(8, n_features))[rng.integers(8, size=n_samples)]
    samples = (centers + rng.normal(size=centers.shape)) / np.arange(1, n_features + 1) ** 0.5
    rotation = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
    return (samples @ rotation).astype(np.float32)


def make_option_data(option: str, n_samples: int, n_features: int = 20) -> Any:
    """Return samples on which a SOM with `option` gives about the result of the default SOM."""
    X = make_clusters(n_samples, n_features)
    if option == "missing":
        return np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    if option == "cosine":
        return X / np.linalg.norm(X, axis=1, keepdims=True)
    return convert_input(X / X.std(axis=0), option if option in INPUT_FORMATS else "float32")


def get_grid_shape(size: str) -> GridShape:
    return select_by_size(size, (3, 4), (12, 15), (35, 41))


def make_search_case(weights: FloatArray, shape: GridShape, X: FloatArray) -> BenchmarkCase:
    def compute_squared_distances(units: IntArray) -> FloatArray:
        return np.square(X - weights[units], dtype=float).sum(axis=1)

    model = SOM.from_weights(weights, shape)
    return BenchmarkCase(
        lambda: model.predict(X),
        {
            "reference": lambda: som.nearest(weights, X),
            "faiss": lambda: load_baseline("faiss_search").find_nearest(weights, X),
        },
        lambda *outputs: are_close(*map(compute_squared_distances, outputs)),
    )


@register_variants("som:predict", size=SIZES, n_features=_FEATURE_COUNTS)
def create_predict_variant(size: str, n_features: int) -> BenchmarkCase:
    X = make_clusters(20_000, n_features)
    shape = get_grid_shape(size)
    weights = SOM(shape, max_iter=8).fit(X[:5000]).weights_
    return make_search_case(weights, shape, X[: select_by_size(size, 1, 5000, 20_000)])


@register_variants("som:predict_untrained", n_units=[7, 100, 1000], n_features=[2, 13, 70, 601])
def create_untrained_variant(n_units: int, n_features: int) -> BenchmarkCase:
    rng = np.random.default_rng(0)
    n_samples = 4 * 10**8 // (n_units + 100) // (n_features + 20)
    weights = rng.standard_normal((n_units, n_features), np.float32)
    return make_search_case(
        weights, (1, n_units), rng.standard_normal((n_samples, n_features), np.float32)
    )


@register_variants(
    "som:predict",
    option=["float64", "frame", "cosine", "manhattan", "missing"],
    n_features=[20, 130],
)
def create_predict_option_variant(option: str, n_features: int) -> BenchmarkCase:
    X = make_option_data(option, 4000, n_features)
    model = SOM(_SHAPE, max_iter=5, **_OPTIONS.get(option, {})).fit(X)
    weights = model.weights_
    baselines: dict[str, Job] = {
        "reference": lambda: som.nearest(weights, np.asarray(X), model.metric)
    }
    if option == "manhattan":
        baselines = {
            "faiss": lambda: load_baseline("faiss_search").find_nearest(weights, X, "METRIC_L1")
        }
    return BenchmarkCase(lambda: model.predict(X), baselines, are_mostly_equal)


@register_variants("som:predict_sparse", density=[0.005, 0.1])
def create_sparse_variant(density: float) -> BenchmarkCase:
    X = scipy.sparse.random_array((3000, 2000), density=density, format="csr", rng=0)
    model = SOM((12, 15), init="sample", max_iter=2, random_state=0).fit(X)
    weights = model.weights_
    return BenchmarkCase(
        lambda: model.predict(X),
        {"scipy": lambda: ((weights**2).sum(axis=1) / 2 - X @ weights.T).argmin(axis=1)},
        are_mostly_equal,
    )


@register_variants(
    "som:query", method=["transform", "topographic_error", "hits", "score"], size=SIZES[:2]
)
def create_query_variant(method: str, size: str) -> BenchmarkCase:
    shape = select_by_size(size, (3, 4), _SHAPE)
    training_data = make_clusters(5000)
    model = SOM(shape, max_iter=5).fit(training_data)
    X = training_data[: select_by_size(size, 1, 5000)]
    weights = model.weights_
    is_adjacent = som.gaps(shape, "bubble") <= 1

    def compute_squared_distances() -> Any:
        return (X**2).sum(axis=1, keepdims=True) - 2 * X @ weights.T + (weights**2).sum(axis=1)

    def compute_topographic_error() -> Any:
        first, second = np.argpartition(compute_squared_distances(), 1)[:, :2].T
        return 1 - is_adjacent[first, second].mean()

    reference_jobs: dict[str, Job] = {
        "transform": lambda: np.sqrt(compute_squared_distances().clip(min=0)),
        "topographic_error": compute_topographic_error,
        "hits": lambda: np.bincount(som.nearest(weights, X), minlength=len(weights)).reshape(shape),
        "score": lambda: -np.linalg.norm(X - weights[som.nearest(weights, X)], axis=1).mean(),
    }
    return BenchmarkCase(
        lambda: getattr(model, method)(X), {"reference": reference_jobs[method]}, are_close
    )


@register_variants("som:impute", n_features=[20, 130])
def create_impute_variant(n_features: int) -> BenchmarkCase:
    X = make_option_data("missing", 4000, n_features)
    model = SOM(_SHAPE, max_iter=5).fit(X)
    weights = model.weights_
    return BenchmarkCase(
        lambda: model.impute(X),
        {"reference": lambda: np.where(np.isnan(X), weights[som.nearest(weights, X)], X)},
        are_mostly_equal,
    )


@register_variants("som:u_matrix", size=SIZES)
def create_u_matrix_variant(size: str) -> BenchmarkCase:
    shape = get_grid_shape(size)
    model = SOM(shape, max_iter=2).fit(make_clusters(2000))

    def run_reference() -> Any:
        grid = model.weights_.reshape(*shape, -1)
        distances = np.full((4, *shape), np.nan)
        distances[0, 1:] = distances[1, :-1] = np.linalg.norm(np.diff(grid, axis=0), axis=2)
        distances[2, :, 1:] = distances[3, :, :-1] = np.linalg.norm(np.diff(grid, axis=1), axis=2)
        return np.nanmean(distances, axis=0)

    return BenchmarkCase(model.u_matrix, {"reference": run_reference}, are_close)


@register_variants("som:cluster", size=SIZES)
def create_cluster_variant(size: str) -> BenchmarkCase:
    shape = get_grid_shape(size)
    model = SOM(shape, max_iter=2).fit(make_clusters(2000))
    baseline = AgglomerativeClustering(8, connectivity=scipy.sparse.csr_array(som.gaps(shape) == 1))
    return BenchmarkCase(
        lambda: model.cluster(8, "ward"),
        {"scikit-learn": lambda: baseline.fit(model.weights_).labels_},
        # The baseline cannot weight units by their sample counts, so its clusters differ.
        lambda actual, expected: len(np.unique(actual)) == len(np.unique(expected)),
    )


@register_variants("som:fit", size=SIZES, n_features=_FEATURE_COUNTS)
def create_batch_variant(size: str, n_features: int) -> BenchmarkCase:
    X = make_clusters(select_by_size(size, 100, 3000, 8000), n_features)
    return make_batch_som_case(X, get_grid_shape(size), n_epochs=5)


@register_variants("som:fit", option=[*_OPTIONS, "missing", "float64", "frame", "pca"])
def create_batch_option_variant(option: str) -> BenchmarkCase:
    """The baseline trains the default SOM, on samples that were converted beforehand."""
    X = make_option_data(option, 8000)
    converted = np.ascontiguousarray(np.nan_to_num(X), np.float32)
    init: Any = "pca" if option == "pca" else sample_initial_weights(converted, _SHAPE)
    model = SOM(_SHAPE, init=init, sigma=6, sigma_end=1, max_iter=5, **_OPTIONS.get(option, {}))
    return BenchmarkCase(
        lambda: model.fit(X).weights_,
        {"faiss": make_batch_som_case(converted, _SHAPE, n_epochs=5).baselines["faiss"]},
        make_codebook_comparison(converted, _SHAPE, tolerance=0.15),
    )


@register_variants("som_online:fit", size=SIZES, n_features=_FEATURE_COUNTS)
def create_online_variant(size: str, n_features: int) -> BenchmarkCase:
    X = make_clusters(select_by_size(size, 3000, 3000, 1500), n_features)
    return make_online_som_case(X, get_grid_shape(size))


@register_variants("som_online:fit", option=[*_OPTIONS, "missing", "float64", "shuffle"])
def create_online_option_variant(option: str) -> BenchmarkCase:
    """The baseline trains the default SOM."""
    X = make_option_data(option, 4000)
    converted = np.nan_to_num(X)
    init = sample_initial_weights(converted, _SHAPE)
    model = SOM(_SHAPE, algorithm="online", init=init, sigma=5, sigma_end=1, max_iter=1)
    model.set_params(shuffle=option == "shuffle", **_OPTIONS.get(option, {}))
    return BenchmarkCase(
        lambda: model.fit(X).weights_,
        {"numba": make_online_som_case(converted, _SHAPE).baselines["numba"]},
        make_codebook_comparison(converted, _SHAPE, tolerance=0.15),
    )


@register_variants("som_online:partial_fit", n_samples=[1, 100])
def create_partial_fit_variant(n_samples: int) -> BenchmarkCase:
    X = make_clusters(2000)
    shape = get_grid_shape("medium")
    model = SOM(shape, sigma_end=1, learning_rate=1e-6, learning_rate_end=1e-6).fit(X)
    batch = X[:n_samples]
    arguments = (model.weights_, shape, batch, np.ones(n_samples), np.full(n_samples, 1e-6))
    return BenchmarkCase(
        lambda: model.partial_fit(batch).weights_,
        {"reference": lambda: som.train_online(*arguments)},
        are_close,
    )


@register_variants("som:classifier", method=["fit", "predict", "predict_proba"], size=SIZES[:2])
def create_classifier_variant(method: str, size: str) -> BenchmarkCase:
    X = make_clusters(select_by_size(size, 100, 5000))
    n_classes = 4
    y = X[:, :n_classes].argmax(axis=1)
    shape = get_grid_shape(size)
    initial_weights = sample_initial_weights(X, shape)
    model = SOMClassifier(shape, init=initial_weights, sigma=3, sigma_end=1, max_iter=5).fit(X, y)
    queries = X[: select_by_size(size, 1, 5000)]

    def count_votes() -> Any:
        weights = som.train_batch(initial_weights, shape, X, np.geomspace(3, 1, 5))
        cells = n_classes * som.nearest(weights, X) + y
        return np.bincount(cells, minlength=n_classes * len(weights)).reshape(-1, n_classes)

    def predict_probabilities() -> Any:
        votes = model.votes_[som.nearest(model.weights_, queries)]
        return votes / votes.sum(axis=1, keepdims=True)

    jobs: dict[str, tuple[Job, Job]] = {
        "fit": (lambda: model.fit(X, y).votes_, count_votes),
        "predict": (lambda: model.predict(queries), lambda: predict_probabilities().argmax(axis=1)),
        "predict_proba": (lambda: model.predict_proba(queries), predict_probabilities),
    }
    run_memistor, run_reference = jobs[method]
    return BenchmarkCase(run_memistor, {"reference": run_reference}, are_mostly_equal)
