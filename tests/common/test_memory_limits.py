"""An allocation that is too large raises an error that states its size, and does not abort."""

import sys

import pytest

from helpers import run_python

OVERSIZED_CALLS = [
    "mm.SOM((10**6, 10**6)).fit(X)",
    "mm.SOM((4000, 4000)).fit(np.eye(300))",
    "mm.SOM.from_weights(np.zeros((10**6, 1)), 10**6).transform(np.zeros((10**6, 1)))",
    "mm.SOMClassifier((10**6, 10**6)).fit(X, y)",
    "mm.Counterpropagation(10**7).fit(np.eye(300))",
    "mm.Hopfield().fit(wide).weights_",
    "mm.Hopfield(rule='storkey').fit(wide)",
    "mm.Hopfield(rule='pseudoinverse').fit(wide).weights_",
    "mm.Hopfield().fit(X).simulate(X, temperature=1, n_sweeps=10**13)",
    "mm.DenseMemory().fit(tall).overlaps(tall)",
    "mm.experiments.retrieval(10**6, 0.5, n_trials=1)",
    "mm.BAM().fit(wide, wide).weights_",
    "mm.HammingNet().fit(tall).similarity(tall)",
    "mm.HammingNet().fit(tall).kneighbors(tall, 10**6)",
    "mm.MaxNet().run(np.linspace(0, 1, 10**5), trace=True)",
    "mm.Circuit(['a']).add('b', {'a': 1}, 1).run({'a': [1]}, n_steps=10**13)",
    "mm.Perceptron().partial_fit(wide, [0], classes=range(10**5))",
    "mm.MLPClassifier((10**6, 10**6)).fit(X, y)",
    "mm.MLPRegressor(hidden_layer_sizes=10**13).fit(X, y)",
    "mm.ConvNetClassifier([mm.layers.Conv2D(8, 1, padding=10**5)]).fit(X[..., None], y)",
    "mm.patterns.random(10**7, 10**7)",
]


@pytest.mark.skipif(sys.platform != "linux", reason="requires an enforced RLIMIT_AS")
def test_oversized_calls_raise_under_address_space_limit():
    output = run_python(f"""
        import re, resource
        import numpy as np, memistor as mm

        X = np.eye(4)
        y = [0, 1, 0, 1]
        wide = np.ones((1, 10**6), np.int8)
        tall = wide.T.copy()
        used_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        limit = used_bytes + 2**31
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        mm.set_num_threads(2)
        for call in {OVERSIZED_CALLS!r}:
            try:
                eval(call)
            except (MemoryError, ValueError) as error:
                print(call if re.search(r"\\d{{5}}", str(error)) else error)
    """)
    assert output.splitlines() == OVERSIZED_CALLS
