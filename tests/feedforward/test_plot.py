"""The plots that apply to any fitted model."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm

CORNERS = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def get_image_values(ax):
    return ax.images[0].get_array()


def test_decision_regions_show_predictions_and_names():
    X = pd.DataFrame(CORNERS, columns=["left", "right"])
    y = ["yes", "no", "no", "no"]
    ax = mm.plot.decision_regions(mm.HebbNet().fit(X, y), X, y)
    corner_classes = ax.collections[0].get_array()[[0, 0, -1, -1], [0, -1, 0, -1]]
    assert_array_equal(corner_classes, [0, 0, 0, 1])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("left", "right")
    assert ax.get_legend_handles_labels()[1] == ["no", "yes"]


def test_decision_regions_draw_regressor_on_given_axes():
    model = mm.AdalineRegressor(random_state=0).fit(CORNERS, CORNERS[:, 0])
    _, ax = plt.subplots()
    assert mm.plot.decision_regions(model, CORNERS, ax=ax) is ax
    assert len(np.unique(ax.collections[0].get_array())) >= 1000


def test_decision_regions_draw_function_on_given_axes():
    _, ax = plt.subplots()
    assert mm.plot.decision_regions(lambda X: X[:, 0] > 0, CORNERS, ax=ax) is ax
    assert len(np.unique(ax.collections[0].get_array())) == 2


def test_loss_curve_numbers_epochs_from_one():
    ax = mm.plot.loss_curve(mm.Perceptron(shuffle=False).fit(CORNERS, [1, 0, 0, 0]))
    assert ax.lines[0].get_xydata().tolist() == [[1, 3], [2, 0]]
    assert ax.get_ylabel() == "errors"


def test_loss_curve_axis_is_logarithmic_only_for_wide_range_of_positive_losses():
    model = mm.Adaline(random_state=0).fit(CORNERS, [1, 0, 0, 0])
    _, ax = plt.subplots()
    steps = [([3.0, 0.5], "linear"), ([1.0, 1e-6], "log"), ([0.5], "log"), ([0.5, 0.0], "linear")]
    for model.loss_curve_, expected_scale in steps:
        assert mm.plot.loss_curve(model, ax=ax).get_yscale() == expected_scale


def test_weight_matrix_has_one_row_per_receiving_unit():
    X = mm.patterns.random(3, 6, 0)
    Y = mm.patterns.random(3, 4, 1)
    bam = mm.BAM().fit(X, Y)
    mlp = mm.MLPRegressor(hidden_layer_sizes=5).partial_fit(X, Y)
    assert_array_equal(get_image_values(mm.plot.weights(bam)), bam.weights_.T)
    assert_array_equal(get_image_values(mm.plot.weights(mlp, layer=1)), mlp.coefs_[1].T)


def test_weight_images_are_tiled_in_grid():
    model = mm.HammingNet().fit(mm.patterns.letters("ABC"))
    grid = get_image_values(mm.plot.weights(model, mm.patterns.LETTER_SHAPE))
    assert_array_equal(grid[8:, :5].ravel(), model.weights_[2])
    assert grid[8:, 5:].mask.all()


def test_convolution_weights_have_one_image_per_filter_channel():
    model = mm.ConvNetRegressor([mm.layers.Conv2D(3, 2)])
    model.partial_fit(np.ones((2, 4, 4, 3)), [0, 1])
    grid = get_image_values(mm.plot.weights(model))
    assert_allclose(grid[3:5, :2], model.coefs_[0][..., 0, 1])


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda model: mm.plot.decision_regions(model, [[1, 1, 1]]), "2 features; got 3"),
        (lambda model: mm.plot.loss_curve(model), "loss_curve_"),
        (lambda model: mm.plot.weights(model, (2, 2)), "has 4 pixels; expected 3"),
        (lambda model: mm.plot.weights(mm.Perceptron()), "not fitted"),
    ],
)
def test_invalid_argument_raises_value_error(invalid_call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        invalid_call(mm.Hopfield().fit([[1, -1, 1]]))
