"""Define the format-1 files of the competitive family, and write them with their expected outputs.

The files were written by running this script with commit e0b3d86. Never rewrite them. The tests
import `CASES` and `compute_outputs` to repeat the same calls on the loaded models.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import memistor as mm

SCALES = np.array([1.0, 5.0, 0.2])
CLASS_NAMES = np.array(["low", "middle", "high"])


def make_samples(n_samples, seed):
    # RandomState's stream is the same in every NumPy release.
    return np.random.RandomState(seed).standard_normal((n_samples, 3)) * SCALES + 1


def make_float32_samples(n_samples, seed):
    return make_samples(n_samples, seed).astype(np.float32)


def make_samples_with_nan(n_samples, seed):
    X = make_samples(n_samples, seed)
    X[1::5, 1] = np.nan
    X[3] = np.nan
    return X


def make_named_frame(n_samples, seed):
    return pd.DataFrame(make_samples(n_samples, seed), columns=["width", "height", "depth"])


def make_numbered_frame(n_samples, seed):
    return pd.DataFrame(make_samples(n_samples, seed), columns=[2020, 0, 7])


def make_bits(n_samples, seed):
    return np.random.RandomState(seed).random_sample((n_samples, 21)) < 0.5


def make_bit_frame(n_samples, seed):
    return pd.DataFrame(make_bits(n_samples, seed)).add_prefix("bit")


def make_packed_codes(n_samples, seed):
    return np.packbits(make_bits(n_samples, seed), axis=1)


def make_class_indices(X):
    return np.digitize(np.nan_to_num(np.asarray(X)[:, 1]), [-1, 3])


def make_class_names(X):
    return CLASS_NAMES[make_class_indices(X)]


def make_target_frame(X):
    X = np.asarray(X)
    return pd.DataFrame({"product": X[:, 0] * X[:, 1], "sine": np.sin(X[:, 2])})


def make_sample_weight(n_samples):
    return np.linspace(0.5, 4, n_samples)


@dataclass(frozen=True)
class Case:
    """How one saved model was trained, and what input it takes."""

    train_model: Callable
    make_inputs: Callable = make_samples
    make_targets: Callable = lambda X: None


def define_som_fit(make_inputs=make_samples, **params):
    model = mm.SOM(max_iter=3, random_state=1, **params)
    return Case(lambda X, y: model.fit(X), make_inputs)


def train_som_stream(X, y):
    som = mm.SOM((3, 4), partial_fit_steps=200, random_state=2**63 + 5)
    som.partial_fit(X[:25], sample_weight=make_sample_weight(25))
    return som.partial_fit(X[25:])


def train_som_with_pending_scale(X, y):
    X[:, 2] = 1.5
    return mm.SOM((2, 3), standardize=True, random_state=3).partial_fit(X)


def train_classifier_stream(X, y):
    som = mm.SOMClassifier((3, 3), standardize=True, partial_fit_steps=200, random_state=4)
    som.partial_fit(X[:25], y[:25], classes=CLASS_NAMES, sample_weight=make_sample_weight(25))
    return som.partial_fit(X[25:], y[25:])


def train_classifier_past_sample_capacity(X, y):
    X = make_float32_samples(1200, seed=9)
    som = mm.SOMClassifier((2, 3), random_state=5)
    for batch in np.split(X, 3):
        som.partial_fit(batch, make_class_indices(batch), classes=[0, 1, 2])
    return som


CASES = {
    "som_streamed": Case(train_som_stream, make_samples_with_nan),
    "som_streamed_pending_scale": Case(train_som_with_pending_scale),
    "som_streamed_all_nan_sample": Case(
        mm.SOM((2, 3), init="sample", random_state=0).partial_fit, make_samples_with_nan
    ),
    "som_fitted_then_streamed": Case(
        lambda X, y: mm.SOM((3, 3), max_iter=2, random_state=0).fit(X).partial_fit(X[:10])
    ),
    "som_hexagonal_torus": define_som_fit(shape=(4, 3), lattice="hexagonal", wrap=True),
    "som_cylinder_manhattan": define_som_fit(shape=(3, 4), wrap=(False, True), metric="manhattan"),
    "som_ring_cosine_float32": define_som_fit(
        make_float32_samples, shape=7, wrap=True, metric="cosine", algorithm="online"
    ),
    "som_standardized_named_columns": define_som_fit(make_named_frame, standardize=True),
    "som_numbered_columns": define_som_fit(
        make_numbered_frame, shape=(2, 3), init=make_samples(6, seed=7), neighborhood="bubble"
    ),
    "som_from_weights": Case(
        lambda X, y: mm.SOM.from_weights(X[:12].reshape(3, 4, 3), standardize=True, random_state=6)
    ),
    "som_classifier_fitted": Case(
        mm.SOMClassifier((5, 6), lattice="hexagonal", max_iter=3, random_state=7).fit,
        make_targets=make_class_names,
    ),
    "som_classifier_streamed": Case(
        train_classifier_stream, make_samples_with_nan, make_class_names
    ),
    "som_classifier_streamed_full_sample": Case(
        train_classifier_past_sample_capacity, make_float32_samples, make_class_indices
    ),
    "counterpropagation_forward": Case(
        mm.Counterpropagation((2, 4), max_iter=4, random_state=8).fit,
        make_float32_samples,
        lambda X: X[:, 0] ** 2,
    ),
    "counterpropagation_autoencoder": Case(
        mm.Counterpropagation(init=make_samples(5, seed=7), max_iter=4, shuffle=False).fit,
        make_numbered_frame,
    ),
    "counterpropagation_full_named_columns": Case(
        mm.Counterpropagation(9, mode="full", learning_rate=(0.5, 0.3), random_state=9).fit,
        make_named_frame,
        make_target_frame,
    ),
    "hamming_unlabeled_named_columns": Case(mm.HammingNet().fit, make_bit_frame),
    "hamming_packed": Case(
        mm.HammingNet(packed=True).fit,
        make_packed_codes,
        lambda X: X[:, 0].astype(np.int64) + 2**40,
    ),
    "maxnet": Case(
        lambda X, y: mm.MaxNet(epsilon=0.25, max_iter=3),
        lambda n_samples, seed: np.abs(make_samples(n_samples, seed)),
    ),
}

ATTRIBUTE_NAMES = [
    "weights_",
    "shape_",
    "positions_",
    "mean_",
    "scale_",
    "labels_",
    "loss_curve_",
    "n_iter_",
    "classes_",
    "votes_",
    "outputs_",
    "inverse_weights_",
    "inverse_outputs_",
    "n_bits_",
    "n_features_in_",
    "feature_names_in_",
    "column_labels_",
]
QUERY_METHOD_NAMES = ["predict", "predict_proba", "transform", "encode", "similarity"]


def collect_outputs(model, case):
    """Return the public fitted attributes and the results of the query methods, by name."""
    X = case.make_inputs(8, seed=1)
    outputs = {name: getattr(model, name, None) for name in ATTRIBUTE_NAMES}
    for name in QUERY_METHOD_NAMES:
        if hasattr(model, name):
            outputs[name] = getattr(model, name)(X)
    if hasattr(model, "u_matrix"):
        outputs["u_matrix"] = model.u_matrix()
        outputs["cluster"] = model.cluster(3)
    if hasattr(model, "inverse_weights_"):
        outputs["predict_inverse"] = model.predict_inverse(case.make_targets(X))
    if hasattr(model, "run"):
        outputs["run"] = model.run(X).activations
    arrays = {name: np.array(value) for name, value in outputs.items() if value is not None}
    return {name: a.astype(str) if a.dtype == object else a for name, a in arrays.items()}


def compute_outputs(model, case):
    """Return the outputs of `model` as loaded and, if it has `partial_fit`, after one more call."""
    outputs = {f"loaded/{name}": value for name, value in collect_outputs(model, case).items()}
    if hasattr(model, "partial_fit"):
        X = case.make_inputs(20, seed=2)
        options = {"sample_weight": make_sample_weight(20)} if hasattr(model, "u_matrix") else {}
        model.partial_fit(X, case.make_targets(X), **options)
        for name, value in collect_outputs(model, case).items():
            outputs[f"resumed/{name}"] = value
    return outputs


def write_fixtures(output_directory):
    expected_outputs = {}
    for case_name, case in CASES.items():
        X = case.make_inputs(40, seed=0)
        model = case.train_model(X, case.make_targets(X))
        model.save(output_directory / f"{case_name}.safetensors")
        for name, value in compute_outputs(model, case).items():
            expected_outputs[f"{case_name}/{name}"] = value
    np.savez_compressed(output_directory / "expected_outputs.npz", **expected_outputs)


if __name__ == "__main__":
    write_fixtures(Path(__file__).parent)
