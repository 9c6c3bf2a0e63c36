"""Generate the format-1 files of the feedforward networks, and their expected outputs.

Run it only with the release that writes format 1 (commit e0b3d86), and never regenerate the files.
`expected_outputs.npz` holds each case's data, and the model's results as saved and after one more
training call. `tests/feedforward/test_saved_models.py` repeats that call.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import neural_network

import memistor as mm
from memistor.layers import AvgPool2D, Conv2D, Dense, Dropout, MaxPool2D

OUTPUT_DIRECTORY = Path(__file__).parent
RECORDED_ATTRIBUTES = (
    "loss_",
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "best_validation_score_",
    "n_iter_",
    "t_",
    "n_layers_",
    "n_outputs_",
    "out_activation_",
    "classes_",
    "input_shape_",
)
COMMON_PARAMS = {"batch_size": 16, "max_iter": 5, "warm_start": True, "random_state": 0}
SGD_PARAMS = {"solver": "sgd", "learning_rate_init": 0.02}
EARLY_STOPPING_PARAMS = {
    "early_stopping": True,
    "validation_fraction": 0.3,
    "learning_rate_init": 0.2,
    "max_iter": 8,
    "n_iter_no_change": 100,
}
ALL_LAYER_KINDS = [
    Conv2D(3, (2, 3), stride=(1, 2), padding="same", activation="tanh"),
    MaxPool2D((2, 1)),
    Dropout(0.25),
    Conv2D(2, 2, padding=(1, 0), activation="elu"),
    AvgPool2D((1, 2)),
    Dense(4, "softsign"),
]

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 4))
TARGETS = X @ rng.normal(size=(4, 3)) / 2 + rng.normal(size=(40, 3)) / 2
LABELS = np.array(["ant", "bee", "cat"])[TARGETS.argmax(1)]
IMAGES = rng.integers(-2, 3, (40, 6, 6, 2), np.int8)
SAMPLE_WEIGHT = rng.uniform(1, 5, 40)

expected_outputs = {}


def create_mlp(model_class, **params):
    return model_class(hidden_layer_sizes=(5, 3), activation="tanh", **COMMON_PARAMS | params)


def record_results(prefix, model, X):
    results = {name: getattr(model, name, None) for name in RECORDED_ATTRIBUTES}
    results["weights"] = np.concatenate([*model.coefs_, *model.intercepts_], axis=None)
    results["outputs"] = getattr(model, "predict_proba", model.predict)(X)
    for name, value in results.items():
        if value is not None:
            expected_outputs[f"{prefix}/{name}"] = np.array(value)


def save_case(name, model, X, y, sample_weight=None, method="fit"):
    """Save a fitted model, and record its results before and after a call of `method`."""
    path = OUTPUT_DIRECTORY / f"{name}.safetensors"
    model.save(path)
    inputs = {"X": X, "y": y, "sample_weight": sample_weight, "method": method}
    for key, value in inputs.items():
        if value is not None:
            expected_outputs[f"{name}/{key}"] = np.array(value)
        if isinstance(value, pd.DataFrame):
            expected_outputs[f"{name}/{key}_columns"] = np.array(value.columns.tolist())
    loaded = mm.load(path)
    record_results(f"{name}/saved", loaded, X)
    getattr(loaded, method)(X, y, sample_weight)
    record_results(f"{name}/resumed", loaded, X)


def fit_and_save_case(name, model, X, y):
    save_case(name, model.fit(X, y), X, y)


def save_solver_cases():
    model = create_mlp(mm.MLPClassifier, nesterovs_momentum=False, momentum=0.5, **SGD_PARAMS)
    fit_and_save_case("sgd_momentum", model, X, LABELS)

    model = create_mlp(mm.MLPRegressor, learning_rate="invscaling", power_t=0.2, **SGD_PARAMS)
    fit_and_save_case("sgd_invscaling", model, X, TARGETS)

    # The rate has been divided once, and the next division is one epoch away.
    model = create_mlp(mm.MLPRegressor, learning_rate="adaptive", tol=1, **SGD_PARAMS)
    fit_and_save_case("sgd_adaptive", model.set_params(n_iter_no_change=2, max_iter=6), X, TARGETS)

    model = create_mlp(mm.MLPRegressor, tol=1, n_iter_no_change=1)
    fit_and_save_case("adam_converged", model, X, TARGETS[:, 0])

    fit_and_save_case("lbfgs", create_mlp(mm.MLPClassifier, solver="lbfgs"), X, LABELS == "bee")

    estimator = neural_network.MLPClassifier(5, **COMMON_PARAMS).fit(X, LABELS)
    save_case("from_sklearn", mm.MLPClassifier.from_sklearn(estimator), X, LABELS)


def save_early_stopping_cases():
    model = create_mlp(mm.MLPRegressor, **EARLY_STOPPING_PARAMS)
    fit_and_save_case("early_stopping", model, X, TARGETS)
    assert model.validation_scores_[-1] < model.best_validation_score_

    model.coefs_[0][0] = 0.25
    save_case("early_stopping_edited", model, X, TARGETS)

    def save_checkpoint(model):
        if model.validation_scores_[-1] < model.best_validation_score_:
            save_case("early_stopping_checkpoint", model, X, TARGETS)
            return True
        return False

    create_mlp(mm.MLPRegressor, callback=save_checkpoint, **EARLY_STOPPING_PARAMS).fit(X, TARGETS)

    random_state = np.random.RandomState(1)
    model = create_mlp(mm.MLPClassifier, random_state=random_state, **EARLY_STOPPING_PARAMS)
    fit_and_save_case("early_stopping_stratified", model, X, LABELS == "bee")


def save_data_cases():
    fit_and_save_case("multilabel", create_mlp(mm.MLPClassifier), X, (TARGETS > 0).astype(int))

    named_X = pd.DataFrame(X, columns=["a", "b", "c", "d"])
    named_y = pd.DataFrame(TARGETS, columns=["u", "v", "w"])
    fit_and_save_case("named_columns", create_mlp(mm.MLPRegressor), named_X, named_y)

    numbered_X = pd.DataFrame(X, columns=[7, 5, 3, 1])
    model = create_mlp(mm.MLPRegressor, loss="poisson")
    fit_and_save_case("numbered_columns", model, numbered_X, np.exp(TARGETS[:, 0]))

    model = create_mlp(mm.MLPClassifier, dropout=0.2, init="he")
    fit_and_save_case("float32_dropout", model, X.astype(np.float32), LABELS)

    model = create_mlp(mm.MLPClassifier, class_weight={"ant": 3.0}, **SGD_PARAMS)
    model.partial_fit(X[:10], LABELS[:10], 10 * SAMPLE_WEIGHT[:10], classes=np.unique(LABELS))
    save_case("weighted_partial_fit", model, X, LABELS, SAMPLE_WEIGHT, method="partial_fit")


def save_convnet_cases():
    model = mm.ConvNetClassifier(ALL_LAYER_KINDS, dropout=0.1, **COMMON_PARAMS)
    fit_and_save_case("convnet_float32", model, IMAGES, LABELS)

    model = mm.ConvNetRegressor(ALL_LAYER_KINDS, dtype="float64", **COMMON_PARAMS)
    model.set_params(early_stopping=True, learning_rate_init=0.02)
    fit_and_save_case("convnet_float64", model, IMAGES, TARGETS)

    # The fitted layers differ from the `layers` parameter, and must be the ones that predict.
    model = mm.ConvNetRegressor([Conv2D(2, 3), MaxPool2D(2)], **COMMON_PARAMS).fit(IMAGES, TARGETS)
    model.set_params(layers=[Conv2D(2, 3, activation="tanh"), AvgPool2D(2)])
    save_case("convnet_changed_layers", model, IMAGES, TARGETS)

    model = mm.ConvNetClassifier([Dense(3, "tanh")], solver="lbfgs", **COMMON_PARAMS)
    fit_and_save_case("convnet_on_matrix", model, X, LABELS)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    save_solver_cases()
    save_early_stopping_cases()
    save_data_cases()
    save_convnet_cases()
    np.savez_compressed(OUTPUT_DIRECTORY / "expected_outputs.npz", **expected_outputs)
