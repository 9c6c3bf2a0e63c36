"""Classifiers score every label that they accept, and regressors resolve their targets."""

import datetime
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import memistor as mm
from common.common_helpers import ignore_convergence
from model_cases import MODEL_CASES

pytestmark = ignore_convergence

CLASSIFIER_CASES = {
    name: case for name, case in MODEL_CASES.items() if is_classifier(case.create_model())
}
X = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)
TARGETS = X @ np.arange(1.0, 5.0)


@pytest.mark.parametrize("case", CLASSIFIER_CASES.values(), ids=CLASSIFIER_CASES)
@pytest.mark.parametrize(
    "classes",
    [
        [2**62 + 1, 2**62 + 5, 2**63 + 3],
        [-1, 2**70, 2**70 + 1],
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        [Path(name) for name in "abc"],
    ],
    ids=["uint64", "object", "date", "path"],
)
def test_score_is_independent_of_label_type(case, classes):
    samples = case.make_samples()
    indices = np.arange(len(samples)) % 3
    weights = np.arange(len(samples))
    labels = [classes[index] for index in indices]
    model = case.create_model().fit(samples, labels)
    is_correct = [classes.index(label) for label in model.predict(samples).tolist()] == indices
    assert model.score(samples, labels, weights) == np.average(is_correct, weights=weights)
    with pytest.raises(ValueError, match="strings"):
        model.score(samples, indices.astype(str))


@pytest.mark.parametrize("case", CLASSIFIER_CASES.values(), ids=CLASSIFIER_CASES)
@pytest.mark.parametrize("classes", [["a", "a\0"], [b"a", b"a\0"]], ids=["str", "bytes"])
def test_labels_keep_trailing_nul_characters(case, classes, tmp_path):
    samples = case.make_samples()
    case.create_model().fit(samples, classes * (len(samples) // 2)).save(tmp_path / "model")
    assert mm.load(tmp_path / "model").classes_.tolist() == classes


@pytest.mark.parametrize(
    "model", [mm.AdalineRegressor(random_state=0), mm.MLPRegressor(random_state=0)], ids=repr
)
@pytest.mark.parametrize(
    "y",
    [TARGETS + 1e9, TARGETS.round().astype(np.int64) + 20240101, 1e-50 * TARGETS],
    ids=["offset", "integer", "tiny"],
)
def test_float32_samples_do_not_round_targets(model, y):
    assert clone(model).fit(X, y).score(X, y) > 0.99
    assert clone(model).fit(X, 1e8 * TARGETS).predict(X).dtype == np.float32


def test_float32_convnet_rejects_targets_that_it_cannot_resolve():
    with pytest.raises(ValueError, match=r"dtype=np\.float64"):
        mm.ConvNetRegressor().fit(X.reshape(-1, 2, 2), TARGETS + 1e9)
