"""The votes of `SOMClassifier`, after `fit` and after successive calls to `partial_fit`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs

import memistor as mm


@pytest.mark.parametrize("classes", [[30, 10, 20], ["fir", "ash", "elm"]])
def test_predict_returns_original_labels(classes):
    X, class_indices = make_blobs(300, centers=12 * np.eye(6)[:3], random_state=0)
    y = np.array(classes)[class_indices]
    assert_array_equal(mm.SOMClassifier().fit(X, y).predict(X), y, strict=True)


def test_votes_are_weighted_and_empty_unit_uses_nearest_labeled_unit():
    som = mm.SOMClassifier((3,), init=[[0], [7], [10]], sigma=0)
    som.fit([[0], [0], [10], [7]], ["a", "b", "c", "a"], sample_weight=[1, 3, 1, 0])
    assert_allclose(som.predict_proba([[1], [4]]), [[0.25, 0.75, 0], [0, 0, 1]])
    assert som.predict([[1], [4]]).tolist() == ["b", "c"]


@pytest.mark.parametrize(
    ("unlabeled", "y"),
    [
        (np.nan, ["a", None, "b", np.nan]),
        (np.nan, pd.Series(["a", None, "b", None], dtype="string")),
        (-1, np.array(["a", -1, "b", -1])),
    ],
)
def test_unlabeled_matches_every_form_of_the_label(unlabeled, y):
    X = [[0], [0.1], [5], [5.1]]
    som = mm.SOMClassifier((4,), unlabeled=unlabeled).fit(X, y)
    assert som.predict(X).tolist() == ["a", "a", "b", "b"]
    assert som.votes_.sum() == 2


def test_missing_label_raises_unless_unlabeled_is_nan():
    y = pd.Series(["a", None, "?"], dtype="string")
    with pytest.raises(ValueError, match="missing labels"):
        mm.SOMClassifier(unlabeled="?").fit([[0], [1], [2]], y)


def test_digits_accuracy_with_fit():
    X, y = load_digits(return_X_y=True)
    assert mm.SOMClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_digits_accuracy_with_partial_fit():
    X, y = load_digits(return_X_y=True)
    som = mm.SOMClassifier((12, 12), partial_fit_steps=4000, random_state=0)
    for start in [*range(0, 900, 50)] * 8:
        batch = slice(start, start + 50)
        som.partial_fit(X[::2][batch], y[::2][batch], classes=range(10))
    assert som.score(X[1::2], y[1::2]) > 0.88


def test_votes_from_small_batches_approximate_exact_recount():
    X, y = load_digits(return_X_y=True)
    som = mm.SOMClassifier((6, 6), random_state=0)
    for batch in np.split(np.arange(len(X)), [*range(1, 300), *range(300, len(X), 20)]):
        som.partial_fit(X[batch], y[batch], classes=range(10))
    exact_votes = np.zeros((36, 10))
    np.add.at(exact_votes, (som.winners(X), y), 1)
    assert som.score(X, y) > exact_votes.max(axis=1).sum() / len(X) - 0.03
    assert som.votes_.sum() == pytest.approx(len(X), rel=0.05)
    assert len(som._vote_summary.positions) == np.count_nonzero(som.votes_)


def test_partial_fit_keeps_votes_of_fit_and_resumes_after_load(tmp_path):
    som = mm.SOMClassifier((2,), init=[[0, 0], [9, 9]], sigma=0).fit([[0, 0], [9, 9]], ["a", "b"])
    som.partial_fit([[1, np.nan]], ["b"], sample_weight=[3]).save(tmp_path / "som")
    for model in (som, mm.load(tmp_path / "som")):
        assert_array_equal(model.partial_fit([[8, 8]], ["a"]).votes_, [[1, 3], [1, 1]])
