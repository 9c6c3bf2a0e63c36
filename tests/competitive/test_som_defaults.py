"""The defaults of a SOM on difficult data, warm starts, and partly labeled data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris

import memistor as mm


@pytest.mark.parametrize("params", [{}, {"algorithm": "online"}, {"neighborhood": "bubble"}])
@pytest.mark.parametrize(("n_classes", "noise_scale"), [(30, 0.1), (60, 0.4)])
def test_one_hot_groups_beside_numeric_column_are_separated(n_classes, noise_scale, params):
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, 2000)
    X = np.column_stack([np.eye(n_classes)[y], noise_scale * rng.random(2000)])
    assert mm.SOMClassifier(random_state=0, **params).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("n_samples", [500, 1797])
def test_default_stream_is_as_accurate_as_one_of_known_length(n_samples):
    X = np.random.default_rng(0).permutation(load_digits().data)[:n_samples]
    errors = []
    for n_steps in (None, n_samples):
        som = mm.SOM((10, 10), partial_fit_steps=n_steps, random_state=0)
        for batch in np.array_split(X, 10):
            som.partial_fit(batch)
        errors.append(som.quantization_error(X))
        assert som.topographic_error(X) < 0.1
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_warm_start_resumes_stopped_schedule_after_load(algorithm, tmp_path):
    X = load_iris().data
    expected = mm.SOM(algorithm=algorithm, random_state=0).fit(X)
    som = mm.SOM(algorithm=algorithm, random_state=0, warm_start=True)
    som.set_params(callback=lambda som: som.n_iter_ == 7).fit(X).save(tmp_path / "som")
    resumed = mm.load(tmp_path / "som").fit(X)
    assert_array_equal(resumed.weights_, expected.weights_)
    assert resumed.loss_curve_ == expected.loss_curve_
    assert resumed.n_iter_ == 13
    assert resumed.fit(X).n_iter_ == 20
    assert max(resumed.loss_curve_[20:]) < 1.1 * expected.loss_curve_[-1]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "params", [{"shape": (4, 4)}, {"lattice": "hexagonal"}, {"wrap": True}, {"standardize": True}]
)
def test_changed_structure_raises_value_error(params, method):
    X = load_iris().data
    som = mm.SOM((3, 3), warm_start=True).fit(X).set_params(**params)
    with pytest.raises(ValueError, match=next(iter(params))):
        getattr(som, method)(X)


@pytest.mark.parametrize(
    ("classes", "marker"),
    [([0, 1, 2], -1), (list("abc"), -1), (list("abc"), ""), ([0, 1, 2], np.nan)],
)
def test_unlabeled_samples_train_the_som_and_cast_no_vote(classes, marker):
    X, class_indices = load_iris(return_X_y=True)
    y = [classes[index] if row % 5 == 0 else marker for row, index in enumerate(class_indices)]
    som = mm.SOMClassifier(unlabeled=marker).fit(X, y)
    assert_array_equal(som.weights_, mm.SOM().fit(X).weights_)
    assert som.classes_.tolist() == classes
    assert som.votes_.sum() == 30
    assert som.score(X, y) == np.mean(som.predict(X[::5]) == y[::5]) > 0.9
    assert som.partial_fit(X[1:4], y[1:4]).votes_.sum() == 30
    with pytest.raises(ValueError, match="unlabeled"):
        som.fit(X[1:4], y[1:4])


def test_all_nan_sample_gets_class_priors():
    X, y = load_iris(return_X_y=True)
    som = mm.SOMClassifier().fit(X[25:125], y[25:125])
    assert_allclose(som.predict_proba(np.full((1, 4), np.nan)), [[0.25, 0.5, 0.25]])
    assert som.predict(np.full((1, 4), np.nan)) == [1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_feature_that_is_constant_up_to_rounding_has_scale_one(dtype):
    values = np.random.default_rng(0).random((200, 50)).astype(dtype)
    sums = (values / values.sum(axis=1, keepdims=True)).cumsum(axis=1)[:, -1]
    assert np.ptp(sums) > 0
    assert mm.SOM(standardize=True).fit(np.column_stack([values[:, 0], sums])).scale_[1] == 1


def test_saved_classifier_stream_holds_no_sample(tmp_path):
    X = np.random.default_rng(0).normal(size=(300, 4))
    som = mm.SOMClassifier((5, 5), random_state=0)
    for batch in np.split(X, 30):
        som.partial_fit(batch, batch[:, 0] > 0, classes=[False, True])
    som.save(tmp_path / "som")
    content = (tmp_path / "som").read_bytes()
    assert not any(sample.tobytes() in content for sample in X)
