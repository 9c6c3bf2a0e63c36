"""How to construct, train and query each public model, for the tests in `common/`.

All samples are 0/1, which every model and every dtype can represent.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

import memistor as mm

N_FEATURES = 64
HUGE_MAX_ITER = 10**15


def make_bits(n_samples, n_features=N_FEATURES, seed=0):
    return np.random.default_rng(seed).integers(0, 2, (n_samples, n_features)).astype(float)


def make_labels(n_samples):
    return np.array(["ant", "bee", "cat"])[np.arange(n_samples) % 3]


def make_real_targets(n_samples):
    return np.sin(np.arange(2 * n_samples)).reshape(n_samples, 2)


def make_no_targets(n_samples):
    return None


@dataclass(frozen=True)
class ModelCase:
    create_model: Callable
    predict: Callable = lambda model, X: model.predict(X)
    make_targets: Callable = make_no_targets
    run_until_interrupted: Callable | None = None
    """Takes a fitted model, and starts a call that would run for hours."""
    accepts_any_width: bool = False
    """Whether a query may have any number of columns."""
    image_shape: tuple[int, ...] | None = None
    """The shape of a sample, if it is not a vector."""
    expected_failed_checks: dict[str, str] | None = field(default_factory=dict)
    """scikit-learn's estimator checks that fail, with reasons. None if the checks do not apply."""

    def make_samples(self, n_samples=30, seed=0):
        sample_shape = self.image_shape or (N_FEATURES,)
        return make_bits(n_samples, seed=seed).reshape(n_samples, *sample_shape)

    def fit_model(self, X=None):
        """Return a new model, fitted on `X` or on the default samples if it has `fit`."""
        model = self.create_model()
        if not hasattr(model, "fit"):
            return model
        if X is None:
            X = self.make_samples()
        return model.fit(X, self.make_targets(np.shape(X)[0]))


def _make_endless_fit(make_targets=make_no_targets, sample_shape=(N_FEATURES,), **params):
    def fit_endlessly(model):
        model.set_params(max_iter=HUGE_MAX_ITER, **params)
        model.fit(make_bits(2000).reshape(-1, *sample_shape), make_targets(2000))

    return fit_endlessly


def _create_circuit():
    return mm.Circuit(["a"]).add("echo", {"a": 1}, 1).add("twice", {"a": 1, "echo": 1}, 2)


def _run_long_period_circuit(_model):
    """Run ring oscillators of prime lengths, whose joint period is 10¹⁴ steps."""
    circuit = mm.Circuit()
    ring_lengths = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41]
    for length in ring_lengths:
        circuit.add(f"{length}.0", {f"{length}.{length - 1}": -1}, 0)
        for index in range(1, length):
            circuit.add(f"{length}.{index}", {f"{length}.{index - 1}": 1}, 1)
    circuit.add("all", {f"{length}.0": 1 for length in ring_lengths}, 1).truth_table("all")


def _run_huge_recall(model):
    memory = type(model)().fit(mm.patterns.random(20_000, 5000, 0))
    memory.recall(mm.patterns.random(5000, 5000, 1))


def _run_huge_bam_recall(_model):
    patterns = mm.patterns.random(20_000, 2000, 0)
    mm.BAM().fit(patterns, patterns[::-1]).recall(mm.patterns.random(20_000, 2000, 1))


def _run_huge_softmax_recall(_model):
    patterns = make_bits(500_000, 4)
    mm.ModernHopfield(1.0).fit(patterns).recall(patterns)


def _run_huge_hamming_search(_model):
    codes = np.random.default_rng(0).integers(0, 256, (2_000_000, 16), np.uint8)
    mm.HammingNet(packed=True).fit(codes).predict(codes)


def _run_huge_art1_fit(model):
    model.fit(np.random.default_rng(0).integers(0, 8, (100_000, 2048), np.int8) == 0)


_ONLINE_LEARNING_FAILURES = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "In online learning, one update of twice the size differs from two updates",
)
_NO_EARLY_STOP = {"n_iter_no_change": np.inf}
_LAYERS = [mm.layers.Conv2D(3, 3, padding=1), mm.layers.AvgPool2D(2), mm.layers.Dropout(0.1)]

MODEL_CASES = {
    "ART1": ModelCase(
        create_model=mm.ART1, run_until_interrupted=_run_huge_art1_fit, expected_failed_checks=None
    ),
    "Adaline": ModelCase(
        create_model=lambda: mm.Adaline(random_state=0, max_iter=20),
        predict=lambda model, X: model.decision_function(X),
        make_targets=make_labels,
        run_until_interrupted=_make_endless_fit(make_labels, tol=None),
        expected_failed_checks=_ONLINE_LEARNING_FAILURES,
    ),
    "AdalineRegressor": ModelCase(
        create_model=lambda: mm.AdalineRegressor(random_state=0, max_iter=20),
        make_targets=make_real_targets,
        run_until_interrupted=_make_endless_fit(make_real_targets, tol=None),
        expected_failed_checks=_ONLINE_LEARNING_FAILURES,
    ),
    "BAM": ModelCase(
        create_model=mm.BAM,
        make_targets=lambda n_samples: make_bits(n_samples, 9, seed=1),
        run_until_interrupted=_run_huge_bam_recall,
        expected_failed_checks=None,
    ),
    "BernoulliRBM": ModelCase(
        create_model=lambda: mm.BernoulliRBM(12, n_iter=3, random_state=0),
        predict=lambda model, X: model.transform(X),
        run_until_interrupted=lambda model: model.set_params(n_iter=HUGE_MAX_ITER).fit(
            make_bits(2000)
        ),
        expected_failed_checks=dict.fromkeys(
            ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
            "As in scikit-learn, score_samples draws a random feature for each row",
        ),
    ),
    "Circuit": ModelCase(
        create_model=_create_circuit,
        predict=lambda model, X: model.run({"a": X})["twice"],
        run_until_interrupted=_run_long_period_circuit,
        accepts_any_width=True,
        expected_failed_checks=None,
    ),
    "ConvNetClassifier": ModelCase(
        create_model=lambda: mm.ConvNetClassifier(_LAYERS, max_iter=3, random_state=0),
        predict=lambda model, X: model.predict_proba(X),
        make_targets=make_labels,
        run_until_interrupted=_make_endless_fit(make_labels, (8, 8), **_NO_EARLY_STOP),
        image_shape=(8, 8),
    ),
    "ConvNetRegressor": ModelCase(
        create_model=lambda: mm.ConvNetRegressor(max_iter=3, random_state=0),
        make_targets=make_real_targets,
        run_until_interrupted=_make_endless_fit(make_real_targets, (2, 4, 8), **_NO_EARLY_STOP),
        image_shape=(2, 4, 8),
    ),
    "Counterpropagation": ModelCase(
        create_model=lambda: mm.Counterpropagation(mode="full", max_iter=4, random_state=0),
        make_targets=make_real_targets,
        run_until_interrupted=_make_endless_fit(make_real_targets),
    ),
    "DenseMemory": ModelCase(
        create_model=lambda: mm.DenseMemory(random_state=0),
        predict=lambda model, X: model.recall(X).states,
        run_until_interrupted=_run_huge_recall,
        expected_failed_checks=None,
    ),
    "GrowingNeuralGas": ModelCase(
        create_model=lambda: mm.GrowingNeuralGas(20, insertion_interval=20, random_state=0),
        predict=lambda model, X: model.transform(X),
        run_until_interrupted=_make_endless_fit(),
    ),
    "HammingNet": ModelCase(
        create_model=mm.HammingNet,
        make_targets=make_labels,
        run_until_interrupted=_run_huge_hamming_search,
        expected_failed_checks=None,
    ),
    "HebbNet": ModelCase(
        create_model=mm.HebbNet,
        predict=lambda model, X: model.decision_function(X),
        make_targets=make_labels,
    ),
    "Hopfield": ModelCase(
        create_model=lambda: mm.Hopfield(random_state=0),
        predict=lambda model, X: model.recall(X).states,
        run_until_interrupted=_run_huge_recall,
        expected_failed_checks=None,
    ),
    "LVQ": ModelCase(
        create_model=lambda: mm.LVQ(2, max_iter=10, random_state=0),
        predict=lambda model, X: model.decision_function(X),
        make_targets=make_labels,
        run_until_interrupted=_make_endless_fit(make_labels),
        expected_failed_checks=_ONLINE_LEARNING_FAILURES,
    ),
    "MLPClassifier": ModelCase(
        create_model=lambda: mm.MLPClassifier(
            (40, 20), max_iter=30, learning_rate_init=0.02, random_state=0
        ),
        predict=lambda model, X: model.predict_proba(X),
        make_targets=make_labels,
        run_until_interrupted=_make_endless_fit(make_labels, **_NO_EARLY_STOP),
    ),
    "MLPRegressor": ModelCase(
        create_model=lambda: mm.MLPRegressor(max_iter=30, learning_rate_init=0.02, random_state=0),
        make_targets=make_real_targets,
        run_until_interrupted=_make_endless_fit(make_real_targets, **_NO_EARLY_STOP),
    ),
    "Madaline": ModelCase(
        create_model=lambda: mm.Madaline(max_iter=20, random_state=0),
        predict=lambda model, X: model.decision_function(X),
        make_targets=make_labels,
        run_until_interrupted=_make_endless_fit(make_labels),
        expected_failed_checks=_ONLINE_LEARNING_FAILURES,
    ),
    "MaxNet": ModelCase(
        create_model=mm.MaxNet,
        predict=lambda model, X: model.run(X).activations,
        run_until_interrupted=lambda _model: mm.MaxNet(epsilon=1e-15).run([1, 0.5]),
        accepts_any_width=True,
        expected_failed_checks=None,
    ),
    "McCullochPitts": ModelCase(
        create_model=lambda: mm.McCullochPitts(
            threshold=30, n_excitatory=N_FEATURES - 1, n_inhibitory=1
        ),
        predict=lambda model, X: model(X),
        expected_failed_checks=None,
    ),
    "MexicanHat": ModelCase(
        create_model=mm.MexicanHat,
        predict=lambda model, X: model.run(X).activations,
        run_until_interrupted=lambda _model: mm.MexicanHat(max_iter=HUGE_MAX_ITER).run([1, 0.5]),
        accepts_any_width=True,
        expected_failed_checks=None,
    ),
    "ModernHopfield": ModelCase(
        create_model=mm.ModernHopfield,
        run_until_interrupted=_run_huge_softmax_recall,
        expected_failed_checks=None,
    ),
    "Perceptron": ModelCase(
        create_model=lambda: mm.Perceptron(average=True, max_iter=20, random_state=0),
        predict=lambda model, X: model.decision_function(X),
        make_targets=make_labels,
        run_until_interrupted=_make_endless_fit(make_labels),
        expected_failed_checks=_ONLINE_LEARNING_FAILURES,
    ),
    "SOM": ModelCase(
        create_model=lambda: mm.SOM((4, 5), max_iter=4, random_state=0),
        predict=lambda model, X: model.transform(X),
        run_until_interrupted=_make_endless_fit(),
    ),
    "SOMClustering": ModelCase(
        create_model=lambda: mm.SOMClustering(2, shape=(4, 5), max_iter=4, random_state=0),
        predict=lambda model, X: model.transform(X) * (model.predict(X) == 0)[:, np.newaxis],
        run_until_interrupted=_make_endless_fit(),
    ),
    "SOMClassifier": ModelCase(
        create_model=lambda: mm.SOMClassifier((5, 6), standardize=True, max_iter=4, random_state=0),
        predict=lambda model, X: model.predict_proba(X),
        make_targets=make_labels,
        run_until_interrupted=_make_endless_fit(make_labels),
    ),
}


def _fit_and_predict_sparse(model_name):
    X = csr_array(make_bits(5))
    return MODEL_CASES[model_name].fit_model(X).predict(X)


EXTRA_CALLS = [
    lambda: mm.Hopfield(rule="pseudoinverse").fit(make_bits(2, 1100)).energy(make_bits(1, 1100)),
    lambda: mm.Hopfield.from_max_cut(1 - np.eye(4)).minimize_energy(n_reads=2, n_sweeps=3),
    lambda: mm.Hopfield.from_qubo(csr_array(np.eye(30, k=1))).minimize_energy(2, n_sweeps=3),
    lambda: mm.Hopfield().fit(np.eye(4)).minimize_energy(n_reads=2, n_sweeps=3),
    lambda: mm.Hopfield().fit(make_bits(2, 2100)).minimize_energy(n_reads=2, n_sweeps=3),
    lambda: mm.Hopfield().fit(np.eye(4)).run_parallel_tempering([1, 2], n_sweeps=3),
    lambda: mm.HammingNet(packed=True).fit(np.eye(3)).radius_neighbors(np.eye(3), 1),
    lambda: mm.MLPRegressor(hidden_layer_sizes=2, solver="lm", max_iter=2).fit(
        np.eye(3), [0.0, 1.0, 2.0]
    ),
    lambda: _fit_and_predict_sparse("MLPRegressor"),
    lambda: _fit_and_predict_sparse("HebbNet"),
    lambda: mm.BernoulliRBM(2, n_iter=0, random_state=0).fit(np.eye(3)).gibbs(np.ones((3000, 3))),
    lambda: mm.activations.softmax(make_real_targets(5)),
    lambda: MODEL_CASES["HebbNet"].fit_model(np.asfortranarray(make_bits(5))),
    lambda: mm.HebbNet().fit(np.eye(3), [0, 1, 2]).predict(np.asfortranarray(np.eye(3))),
    lambda: mm.losses.l1(make_real_targets(5), make_real_targets(5)),
    lambda: MODEL_CASES["BAM"].fit_model().recall(make_bits(5), make_bits(5, 9)),
    lambda: MODEL_CASES["HammingNet"].fit_model().similarity(make_bits(5)),
    lambda: MODEL_CASES["Hopfield"].fit_model().simulate(make_bits(5), n_sweeps=3, track=[1]),
    lambda: (
        mm.Hopfield(rule="storkey")
        .fit(make_bits(5))
        .partial_fit(make_bits(2))
        .simulate(make_bits(5))
    ),
    lambda: mm.Hopfield.from_weights(csr_array(1 - np.eye(3))).recall([1, 1, 1], order=[2, 0, 1]),
    lambda: MODEL_CASES["SOM"].fit_model().topographic_error(make_bits(5)),
    lambda: mm.SOM((2, 2), standardize=True, max_iter=1).fit(csr_array(np.eye(9))),
    lambda: mm.SOM((2, 2), algorithm="online", standardize=True, max_iter=1).fit(np.eye(5)),
    lambda: MODEL_CASES["SOM"].fit_model().u_matrix(),
    lambda: MODEL_CASES["SOM"].fit_model().cluster(),
    lambda: MODEL_CASES["SOM"].fit_model().cluster(method="ward"),
]
"""Small calls that reach the extension module's functions that `MODEL_CASES` does not."""
