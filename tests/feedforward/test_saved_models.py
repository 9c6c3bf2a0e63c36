"""Format-1 files predict, and resume training, as they did in the release that wrote them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data/saved_models/format-1/feedforward"
CASE_NAMES = sorted(path.stem for path in FIXTURE_DIRECTORY.glob("*.safetensors"))


def load_model(case_name):
    return mm.load(FIXTURE_DIRECTORY / f"{case_name}.safetensors")


def load_arrays(prefix):
    """Return the recorded arrays whose keys start with `prefix`, with the prefix removed."""
    with np.load(FIXTURE_DIRECTORY / "expected_outputs.npz") as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def load_input(case_name, name):
    arrays = load_arrays(f"{case_name}/{name}")
    if "_columns" in arrays:
        return pd.DataFrame(arrays[""], columns=arrays["_columns"].tolist())
    return arrays.get("")


def assert_results_match(model, X, expected_results):
    # Other CPUs round differently.
    tolerance = 1e-4 if expected_results["weights"].dtype == np.float32 else 1e-9
    computed_results = {
        "weights": np.concatenate([*model.coefs_, *model.intercepts_], axis=None),
        "outputs": getattr(model, "predict_proba", model.predict)(X),
    }
    for name, expected in expected_results.items():
        actual = np.array(getattr(model, name) if name.endswith("_") else computed_results[name])
        if expected.dtype.kind == "f":
            assert_allclose(actual, expected, tolerance, tolerance, err_msg=name, strict=True)
        else:
            assert_array_equal(actual, expected, err_msg=name, strict=True)


def test_every_recorded_case_has_a_model_file():
    assert sorted({key.partition("/")[0] for key in load_arrays("")}) == CASE_NAMES


@pytest.mark.parametrize("is_resaved", [False, True], ids=["format-1", "resaved"])
@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_saved_model_predicts_and_resumes_training(case_name, is_resaved, tmp_path):
    model = load_model(case_name)
    if is_resaved:
        model.save(tmp_path / "model")
        model = mm.load(tmp_path / "model")
    X = load_input(case_name, "X")
    assert_results_match(model, X, load_arrays(f"{case_name}/saved/"))

    resume_training = getattr(model, load_input(case_name, "method").item())
    resume_training(X, load_input(case_name, "y"), load_input(case_name, "sample_weight"))
    assert_results_match(model, X, load_arrays(f"{case_name}/resumed/"))


@pytest.mark.parametrize("case_name", ["named_columns", "numbered_columns"])
def test_saved_model_rejects_reordered_feature_columns(case_name):
    with pytest.raises(ValueError, match="order"):
        load_model(case_name).predict(load_input(case_name, "X").iloc[:, ::-1])


def test_saved_model_rejects_reordered_target_columns():
    X = load_input("named_columns", "X")
    y = load_input("named_columns", "y")
    with pytest.raises(ValueError, match="columns"):
        load_model("named_columns").partial_fit(X, y.iloc[:, ::-1])
