"""Models with fitted state that is null or absent under default parameters."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import memistor as mm
from helpers import SAVED_MODELS_DIRECTORY
from model_cases import make_bits, make_labels, make_real_targets

X = np.sin(np.arange(320.0) ** 2).reshape(40, 8)
CORRELATED_X = X[:, :1] + 0.01 * X
Y = pd.DataFrame(make_real_targets(40), columns=["width", "height"])
LABELS = make_labels(40)
BITS = make_bits(40, 24)
COUPLINGS = np.round(4 * X[:24] @ X[:24].T) * (1 - np.eye(24))


@dataclass(frozen=True)
class SavedVariant:
    fit_model: Callable
    compute_outputs: Callable
    """Takes the model, resumes its training if it has such state, and returns an array."""


def _fit_until_best_epoch_is_stored():
    """Return a model as a callback would save it."""
    snapshots = []
    model = mm.MLPClassifier(5, early_stopping=True, warm_start=True, max_iter=2, random_state=0)
    model.set_params(callback=lambda model: snapshots.append(copy.deepcopy(model)))
    model.fit(X, LABELS, X_val=X[::2], y_val=LABELS[::2])
    return snapshots[-1].set_params(callback=None)


def _fit_interrupted_som():
    model = mm.SOM((3, 4), max_iter=4, warm_start=True, callback=lambda _: True, random_state=0)
    return model.fit(X).set_params(callback=None)


def _fit_rbm_with_generator():
    model = mm.BernoulliRBM(4, n_iter=1, random_state=0).fit(BITS)
    model.gibbs(BITS)
    return model


def _create_regressor(**params):
    return mm.MLPRegressor(hidden_layer_sizes=3, max_iter=2, random_state=0, **params)


def _compute_energy(model):
    return model.energy(BITS[:, : model.n_features_in_].astype(bool))


_SEQUENCE_LAYERS = [mm.layers.Conv1D(3, 2), mm.layers.MaxPool1D(2), mm.layers.AvgPool1D(2)]

SAVED_VARIANTS = {
    "adaline_constant_rate": SavedVariant(
        lambda: mm.AdalineRegressor(learning_rate=0.01, max_iter=2, random_state=0).fit(X, Y),
        lambda model: model.partial_fit(X, Y).predict(X),
    ),
    "adaline_whitening": SavedVariant(
        lambda: mm.AdalineRegressor(random_state=0).partial_fit(CORRELATED_X, Y),
        lambda model: model.partial_fit(CORRELATED_X, Y).predict(X),
    ),
    "bam_column_names": SavedVariant(
        lambda: mm.BAM().fit(BITS[:2], Y[:2] > 0.5),
        lambda model: model.predict(BITS),
    ),
    "convnet_sequences": SavedVariant(
        lambda: mm.ConvNetRegressor(_SEQUENCE_LAYERS, max_iter=2, random_state=0).fit(X, Y),
        lambda model: model.partial_fit(X, Y).predict(X),
    ),
    "counterpropagation_column_names": SavedVariant(
        lambda: mm.Counterpropagation(max_iter=2, random_state=0).fit(X, Y),
        lambda model: model.predict(X),
    ),
    "hamming_jaccard": SavedVariant(
        lambda: mm.HammingNet(metric="jaccard").fit(BITS[:9], LABELS[:9]),
        lambda model: model.similarity(BITS),
    ),
    "hopfield_labeled_qubo": SavedVariant(
        lambda: mm.Hopfield.from_qubo({("a", "a"): -1, ("a", ("b", 1)): 3, (2, "a"): -2}),
        _compute_energy,
    ),
    "hopfield_pseudoinverse": SavedVariant(
        lambda: mm.Hopfield(rule="pseudoinverse").fit(make_bits(2, 1100)),
        lambda model: model.partial_fit(make_bits(1, 1100, 1)).energy(make_bits(4, 1100, 2)),
    ),
    "hopfield_sparse_couplings": SavedVariant(
        lambda: mm.Hopfield.from_weights(csr_array(COUPLINGS), threshold=0.5),
        _compute_energy,
    ),
    "hopfield_storkey": SavedVariant(
        lambda: mm.Hopfield(rule="storkey").fit(BITS[:3]),
        lambda model: model.partial_fit(BITS[3:5]).energy(BITS),
    ),
    "mlp_after_early_stopping": SavedVariant(
        lambda: _create_regressor(early_stopping=True, warm_start=True).fit(X, Y),
        lambda model: model.fit(X, Y).predict(X),
    ),
    "mlp_during_early_stopping": SavedVariant(
        _fit_until_best_epoch_is_stored,
        lambda model: model.fit(X, LABELS, X_val=X[::2], y_val=LABELS[::2]).predict_proba(X),
    ),
    "mlp_levenberg_marquardt": SavedVariant(
        lambda: _create_regressor(solver="lm", alpha="auto", activation="tanh").fit(X, Y),
        # Another CPU's rounding errors are amplified by the condition number of the step.
        lambda model: model.set_params(warm_start=True).fit(X, Y).predict(X).astype(np.float32),
    ),
    "mlp_provisional_scaling": SavedVariant(
        lambda: _create_regressor(standardize=True).partial_fit(X[:3], Y[:3]),
        lambda model: model.partial_fit(X, Y).predict(X),
    ),
    "rbm_generator": SavedVariant(_fit_rbm_with_generator, lambda model: model.gibbs(BITS)),
    "som_classifier_stream": SavedVariant(
        lambda: mm.SOMClassifier((3, 4), random_state=0).partial_fit(X, LABELS, classes=LABELS[:3]),
        lambda model: model.partial_fit(X, LABELS).predict_proba(X),
    ),
    "som_interrupted": SavedVariant(_fit_interrupted_som, lambda model: model.fit(X).weights_),
    "som_migrated_stream": SavedVariant(
        lambda: mm.load(
            SAVED_MODELS_DIRECTORY / "format-1" / "competitive" / "som_streamed.safetensors"
        ),
        lambda model: model.partial_fit(make_bits(9, model.n_features_in_)).weights_,
    ),
}
