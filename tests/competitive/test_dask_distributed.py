"""On two worker processes, one of which restarts midway, results equal the local results.

The retrieval experiment is tested here too, so that the cluster is started only once.
"""

from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_equal

import memistor as mm

# Dask leaves some sockets of a restarted worker to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


def restart_one_worker(client):
    addresses = set(client.nthreads())
    client.restart_workers([min(addresses)])
    assert set(client.nthreads()) != addresses


def test_retrieval_experiment_matches_local_run(client):
    executor = client.get_executor()
    futures = []

    def submit_task(*task):
        futures.append(executor.submit(*task))
        if len(futures) == 20:
            restart_one_worker(client)
        return futures[-1]

    params = {"n_units": [300, 900], "loads": [0.1, 0.2], "temperatures": [0, 0.4], "n_trials": 5}
    table = mm.experiments.retrieval(executor=SimpleNamespace(submit=submit_task), **params)
    assert len(futures) == 40
    assert_equal(table, mm.experiments.retrieval(**params))


def test_batch_som_matches_local_fit(client):
    def restart_after_second_epoch(som):
        if som.n_iter_ == 2:
            restart_one_worker(client)

    X = np.random.default_rng(0).normal(size=(600, 5)) * [1, 2, 3, 4, 50]
    X[400::9, 1] = np.nan
    X_dask = da.from_array(X, chunks=(100, 5))
    sample_weight = np.arange(600) / 7
    params = {"standardize": True, "max_iter": 4}
    som = mm.SOM(callback=restart_after_second_epoch, **params)
    som.fit(X_dask, sample_weight=sample_weight)
    local_som = mm.SOM(**params).fit(X, sample_weight=sample_weight)
    assert_allclose(som.weights_, local_som.weights_)
    assert_equal(som.predict(X_dask).compute(), local_som.labels_)
    assert som.topographic_error(X_dask) == local_som.topographic_error(X)
