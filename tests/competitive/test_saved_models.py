"""Format-1 files of the competitive family load, predict and resume training as when written."""

import runpy
from functools import partialmethod
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from memistor._competitive.som.analysis import BaseAnalyzableSOM

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data/saved_models/format-1/competitive"
GENERATOR = runpy.run_path(str(FIXTURE_DIRECTORY / "generate_fixtures.py"))
CASES = GENERATOR["CASES"]


ALL_NAN_ROW = 3
VOTE_DEPENDENT_OUTPUTS = {"resumed/votes_", "resumed/predict", "resumed/predict_proba"}


def load_fixture(case_name):
    return mm.load(FIXTURE_DIRECTORY / f"{case_name}.safetensors")


def load_expected_outputs(case_name):
    prefix = f"{case_name}/"
    with np.load(FIXTURE_DIRECTORY / "expected_outputs.npz") as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


@pytest.mark.parametrize("save_again", [False, True], ids=["original", "saved_again"])
@pytest.mark.parametrize("case_name", CASES)
def test_outputs_match_before_and_after_resumed_training(
    case_name, save_again, tmp_path, monkeypatch
):
    model = load_fixture(case_name)
    if save_again:
        model.save(tmp_path / "model.safetensors")
        model = mm.load(tmp_path / "model.safetensors")
    # The fixtures hold the output of Ward's method, which was the default.
    cluster = BaseAnalyzableSOM.cluster
    monkeypatch.setattr(BaseAnalyzableSOM, "cluster", partialmethod(cluster, method="ward"))
    actual_outputs = GENERATOR["compute_outputs"](model, CASES[case_name])
    expected_outputs = load_expected_outputs(case_name)
    assert actual_outputs.keys() == expected_outputs.keys()
    for name, expected in expected_outputs.items():
        actual = actual_outputs[name]
        if case_name.startswith("som_classifier_streamed") and name in VOTE_DEPENDENT_OUTPUTS:
            # The migration drops the stored training samples, so old votes move with their units.
            continue
        if case_name == "som_classifier_streamed" and name.startswith("loaded/predict"):
            # An all-NaN sample now gets the class priors.
            actual, expected = np.delete([actual, expected], ALL_NAN_ROW, axis=1)
        if expected.dtype.kind == "f":
            # The loss of a float32 model is stored as float64, but has float32 precision.
            tolerance = 1e-4 if "float32" in CASES[case_name].make_inputs.__name__ else 1e-10
            assert_allclose(actual, expected, tolerance, tolerance, err_msg=name, strict=True)
        else:
            assert_array_equal(actual, expected, err_msg=name, strict=True)


@pytest.mark.parametrize("case_name", [name for name in CASES if "classifier_streamed" in name])
def test_migrated_classifier_stream_keeps_its_votes(case_name):
    som = load_fixture(case_name)
    class_totals = som.votes_.sum(axis=0)
    X = CASES[case_name].make_inputs(20, seed=2)
    y = np.asarray(CASES[case_name].make_targets(X))
    batch_totals = (y[~np.isnan(X).all(axis=1), np.newaxis] == som.classes_).sum(axis=0)
    assert_allclose(som.partial_fit(X, y).votes_.sum(axis=0), class_totals + batch_totals)


def test_target_names_are_restored():
    model = load_fixture("counterpropagation_full_named_columns")
    y = GENERATOR["make_target_frame"](np.ones((1, 3)))
    with pytest.raises(ValueError, match=r"\['product', 'sine'\]"):
        model.predict_inverse(y[["sine", "product"]])


def test_all_nan_sample_indices_are_restored():
    som = load_fixture("som_streamed_all_nan_sample")
    ax = mm.plot.hits(som)
    assert sum(int(text.get_text()) for text in ax.texts) == len(som.labels_) - 1


@pytest.mark.parametrize("case_name", [name for name in CASES if name.startswith("som")])
def test_analysis_works_on_format_1_som(case_name):
    som = load_fixture(case_name)
    for method in ("auto", "average"):
        assert set(som.cluster(2, method)) == {0, 1}
    assert som.cluster().shape == (len(som.weights_),)
