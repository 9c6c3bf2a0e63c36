"""Write the format-1 files of the linear family, and their expected outputs.

The files in this directory were written with memistor at commit e0b3d86. Never regenerate them.
The tests import `compute_outputs` and `resume_training` to repeat the calls on the loaded models.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import memistor as mm

DIRECTORY = Path(__file__).parent


def make_dataset(name, start):
    """Return 24 deterministic samples, in the form that the model `name` is trained on."""
    steps = np.arange(start, start + 24)
    X = np.sin(np.outer(steps, [1.0, 2.3, 0.7])) * [1, 5, 2] + [0, 3, -1]
    if "whitening" in name:
        X[:, 2] = X[:, 0] + 0.02 * X[:, 2]
    if "float32" in name:
        X = X.astype(np.float32)
    if "regressor" not in name:
        y = np.array(["a", "b", "c"])[steps % (2 if "binary" in name else 3)]
    elif "vector" in name:
        y = X @ [30, -10, 20] + 100
    else:
        y = np.column_stack([X @ [3, -1, 2], np.cos(steps)])
    if "column_names" in name:
        X = pd.DataFrame(X, columns=["u", "v", "w"])
        y = pd.DataFrame(y, columns=["first", "second"])
    if "column_labels" in name:
        X = pd.DataFrame(X, columns=[7, 3, 5])
    sample_weight = steps % 4 * 2.5 if "weighted" in name else None
    return X, y, sample_weight


def create_models():
    common = {"max_iter": 5, "random_state": 3}
    models = {
        "hebb_binary_column_labels": mm.HebbNet(targets="binary"),
        "perceptron_binary": mm.Perceptron(threshold=0.5, learning_rate=0.5, **common),
        "perceptron_averaged_float32": mm.Perceptron(average=True, **common),
        "perceptron_averaged_edited": mm.Perceptron(average=True, **common),
        "adaline_whitening": mm.Adaline(**common),
        "adaline_whitening_edited": mm.Adaline(**common),
        "adaline_constant_rate": mm.Adaline(learning_rate=0.005, **common),
        "adaline_weighted_float32": mm.Adaline(**common),
        "regressor_vector_whitening_weighted": mm.AdalineRegressor(**common),
        "regressor_vector_constant_rate": mm.AdalineRegressor(learning_rate=0.005, **common),
        "regressor_column_names": mm.AdalineRegressor(**common),
    }
    for name, model in models.items():
        X, y, sample_weight = make_dataset(name, 0)
        model.fit(X, y, sample_weight=sample_weight)
        if "edited" in name:
            model.coef_ = (model.coef_ * 0.5).tolist()
    streamed = mm.AdalineRegressor(**common)
    for start in (0, 24, 48):
        streamed.partial_fit(*make_dataset("regressor_streamed", start))
    return models | {"regressor_streamed": streamed}


def compute_outputs(name, model):
    """Return the fitted attributes and the outputs on new samples, by name."""
    X = make_dataset(name, 200)[0]
    outputs = {key: np.array(value) for key, value in vars(model).items() if key.endswith("_")}
    outputs["outputs"] = getattr(model, "decision_function", model.predict)(X)
    return {
        key: value.astype(str) if value.dtype == object else value for key, value in outputs.items()
    }


def resume_training(name, model):
    """Train on similar data, and then on data that has drifted enough to renew the scaler."""
    for scale in (1, 1 if "constant_rate" in name else 4):
        X, y, sample_weight = make_dataset(name, 100)
        model.partial_fit(X * scale, y, sample_weight=sample_weight)


def main():
    warnings.simplefilter("ignore")
    expected = {}
    for name, model in create_models().items():
        model.save(DIRECTORY / f"{name}.safetensors")
        for key, value in compute_outputs(name, model).items():
            expected[f"{name}.loaded.{key}"] = value
        resume_training(name, model)
        for key, value in compute_outputs(name, model).items():
            expected[f"{name}.resumed.{key}"] = value
    np.savez_compressed(DIRECTORY / "expected_outputs.npz", **expected)


if __name__ == "__main__":
    main()
