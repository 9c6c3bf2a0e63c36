"""Clustering with a SOM."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from memistor._competitive import SOMClustering
from memistor._typing import IntArray
from memistor.benchmark._cases.competitive import sample_initial_weights
from memistor.benchmark._registry import BenchmarkCase, register_case
from memistor.benchmark._workload import Workload
from memistor.reference import som

_SHAPE = (10, 10)
_CLUSTER_COUNT = 8
_EPOCH_COUNT = 8


@register_case("som_clustering")
def create_som_clustering_case(workload: Workload) -> BenchmarkCase:
    X, _ = workload.get_samples(20_000, 32, _CLUSTER_COUNT)
    initial_weights = sample_initial_weights(X, _SHAPE)
    model = SOMClustering(
        _CLUSTER_COUNT,
        "average",
        shape=_SHAPE,
        init=initial_weights,
        sigma=3,
        sigma_end=0.75,
        max_iter=_EPOCH_COUNT,
    )

    def run_reference() -> IntArray:
        sigmas = np.geomspace(3, 0.75, _EPOCH_COUNT)
        weights = som.train_batch(initial_weights, _SHAPE, X, sigmas)
        nonempty_units, winners = np.unique(som.nearest(weights, X), return_inverse=True)
        tree = linkage(weights[nonempty_units], "average")
        labels: IntArray = fcluster(tree, _CLUSTER_COUNT, "maxclust")[winners]
        return labels

    return BenchmarkCase(
        lambda: model.fit_predict(X),
        {"reference": run_reference},
        lambda actual, expected: bool(adjusted_rand_score(expected, actual) > 0.9),
        lambda labels: f"divides {len(labels)} samples into {len(np.unique(labels))} clusters",
        plots={"heatmap": lambda plot: plot.cluster_heatmap(model, X)},
    )
