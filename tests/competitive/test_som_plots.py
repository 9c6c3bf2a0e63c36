"""The plots of a SOM."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import memistor as mm

X, y = load_iris(return_X_y=True, as_frame=True)


@pytest.fixture(autouse=True)
def _render_and_close_figures():
    yield
    for figure_number in plt.get_fignums():
        plt.figure(figure_number).draw_without_rendering()
    plt.close("all")


def get_annotations(ax):
    return [text.get_text() for text in ax.texts]


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def to_point_set(vertices):
    return set(map(tuple, vertices.round(9)))


@pytest.mark.parametrize(("lattice", "n_corners"), [("rectangular", 4), ("hexagonal", 6)])
def test_cells_tile_plane_and_borders_follow_cell_edges(lattice, n_corners):
    som = mm.SOM((4, 5), lattice=lattice, wrap=True).fit(X)
    cells, borders = mm.plot.u_matrix(som, np.arange(20) == 7).collections
    assert_array_equal(cells.get_array(), som.u_matrix().ravel())
    corners = to_point_set(cells.get_paths()[7].vertices)
    neighbor_corners = to_point_set(cells.get_paths()[8].vertices)
    assert len(corners) == len(borders.get_segments()) == n_corners
    assert len(corners & neighbor_corners) == 2
    assert to_point_set(np.vstack(borders.get_segments())) == corners


def test_components_show_feature_names_and_unscaled_weights():
    som = mm.SOM(standardize=True).fit(X)
    assert [ax.get_title() for ax in mm.plot.components(som).axes] == list(X.columns)
    first_ax, second_ax = mm.plot.components(som, [X.columns[2], 0]).axes
    assert_array_equal(first_ax.collections[0].get_array(), som.weights_[:, 2])
    assert second_ax.get_title() == X.columns[0]
    with pytest.raises(ValueError, match=r"unknown entries \['weight'\]"):
        mm.plot.components(som, ["weight"])


def test_components_prefer_integer_column_labels_to_indices():
    som = mm.SOM((3, 4)).fit(X.set_axis([2020, 0, 1, 2], axis=1))
    assert [ax.get_title() for ax in mm.plot.components(som).axes] == ["2020", "0", "1", "2"]
    for ax, column in zip(mm.plot.components(som, [2020, 0]).axes, (0, 1), strict=True):
        assert_array_equal(ax.collections[0].get_array(), som.weights_[:, column])


def test_hits_count_given_samples_or_training_samples():
    som = mm.SOM((3, 4)).fit(X)
    _, ax = plt.subplots()
    assert mm.plot.hits(som, X[:20], ax=ax) is ax
    assert_array_equal(ax.collections[1].get_array().filled(0), som.hits(X[:20]).ravel())
    assert sum(map(int, get_annotations(mm.plot.hits(som)))) == len(X)


def test_labels_show_majority_class():
    species = load_iris().target_names[y]
    classifier = mm.SOMClassifier((3, 4)).fit(X, species)
    for ax in (mm.plot.labels(classifier), mm.plot.labels(mm.SOM((3, 4)).fit(X), X, species)):
        assert get_legend_labels(ax) == list(classifier.classes_)
        colors = np.array([patch.get_facecolor() for patch in ax.get_legend().get_patches()])
        assert_allclose(ax.collections[1].get_facecolor(), colors[classifier.votes_.argmax(axis=1)])


def test_many_classes_are_annotated_in_cells():
    som = mm.SOM.from_weights(np.arange(30.0)[:, np.newaxis], (5, 6))
    ax = mm.plot.labels(som, som.weights_, 100 + np.arange(30))
    assert get_annotations(ax) == [str(label) for label in range(100, 130)]


@pytest.mark.parametrize("shape", [(1,), (12,), (7, 1)])
def test_single_row_or_column_has_one_cell_per_unit(shape):
    som = mm.SOM(shape).fit(X)
    for ax in (mm.plot.u_matrix(som), mm.plot.components(som, [0]).axes[0], mm.plot.hits(som)):
        assert len(ax.collections[0].get_paths()) == len(som.weights_)


def test_missing_labels_in_series_are_ignored():
    ax = mm.plot.labels(mm.SOM((3, 4)).fit(X), y=y.map({0: "setosa", 2: "virginica"}))
    assert get_legend_labels(ax) == ["setosa", "virginica"]


@pytest.mark.parametrize("missing_value", [None, np.nan, pd.NA])
def test_missing_labels_in_lists_and_arrays_are_ignored(missing_value):
    som = mm.SOM((3,)).fit([[0], [1], [2]])
    label_list = ["a", missing_value, "b"]
    masked_labels = np.ma.masked_equal(["a", "?", "b"], "?")
    for labels in (label_list, np.array(label_list, object), masked_labels):
        assert get_legend_labels(mm.plot.labels(som, y=labels)) == ["a", "b"]


def test_all_nan_samples_are_not_counted():
    samples = [[0], [np.nan], [1], [np.nan]]
    som = mm.SOM((2,)).fit(samples)
    assert_array_equal(som.hits(samples), [1, 1])
    for X_argument in (None, samples):
        assert get_annotations(mm.plot.hits(som, X_argument)) == ["1", "1"]
        assert get_legend_labels(mm.plot.labels(som, X_argument, list("azbz"))) == ["a", "b"]


@pytest.mark.parametrize("n_classes", [2, 30])
def test_user_text_is_not_parsed_as_mathtext(n_classes):
    frame = pd.DataFrame({"cost $_$": np.arange(n_classes)})
    som = mm.SOM((n_classes,)).fit(frame)
    ax = mm.plot.labels(som, frame, [f"{index} $_$" for index in range(n_classes)])
    texts = [mm.plot.components(som).axes[0].title, *(ax.texts or ax.get_legend().get_texts())]
    assert not any(text.get_parse_math() for text in texts)


def test_colorbar_thickness_is_equal_for_tall_and_square_lattices():
    relative_widths = []
    for shape in (30, 3), (9, 9):
        ax = mm.plot.u_matrix(mm.SOM(shape).fit(X))
        ax.figure.draw_without_rendering()
        relative_widths.append(ax.child_axes[0].bbox.width / ax.bbox.height)
    assert relative_widths[0] == pytest.approx(relative_widths[1])


def test_u_matrix_numbers_each_cluster_on_one_of_its_units():
    model = mm.SOMClustering(3, shape=(5, 6)).fit(X)
    ax = mm.plot.u_matrix(model)
    assert get_annotations(ax) == ["0", "1", "2"]
    for label, text in enumerate(ax.texts):
        column, row = map(int, text.get_position())
        assert model.unit_clusters_.reshape(5, 6)[row, column] == label


def test_unit_values_are_means_without_missing_values():
    som = mm.SOM.from_weights([[0], [5], [9]], (3,))
    ax = mm.plot.unit_values(som, [[0], [1], [1], [9], [np.nan]], [1, 4, None, 7, 100])
    assert ax.collections[0].get_array().tolist() == [2.5, None, 7]
    with pytest.raises(ValueError, match="values must be numeric"):
        mm.plot.unit_values(som, [[0]], ["high"])
    with pytest.raises(ValueError, match="values"):
        mm.plot.unit_values(som, [[0]], [1, 2])


def test_cluster_heatmap_shows_medians():
    model = mm.SOMClustering(3).fit(X)
    ax = mm.plot.cluster_heatmap(model, X)
    assert_allclose(ax.images[0].get_array(), X.groupby(model.labels_).median())
    assert [label.get_text() for label in ax.get_xticklabels()] == list(X.columns)


@pytest.mark.parametrize("shape", [(1,), (2,), (4, 5)])
def test_spanning_tree_has_one_edge_less_than_units(shape):
    ax = mm.plot.spanning_tree(mm.SOM(shape).fit(X), X)
    assert len(ax.collections[0].get_segments()) == np.prod(shape) - 1
    assert get_legend_labels(ax) == list(X.columns)


def test_codebook_draws_samples_edges_and_prototypes():
    som = mm.SOM((3, 4)).fit(X)
    samples, edges, prototypes = mm.plot.codebook(som, X, features=[2, 0]).collections
    assert_array_equal(samples.get_offsets(), X.iloc[:, [2, 0]])
    assert_array_equal(prototypes.get_offsets(), som.weights_[:, [2, 0]])
    assert len(edges.get_segments()) == 3 * 3 + 2 * 4


@pytest.mark.parametrize("n_features", [1, 2, 4])
@pytest.mark.parametrize("shape", [(1,), (3, 4)])
def test_codebook_accepts_any_feature_count(shape, n_features):
    samples = X.iloc[:, :n_features]
    ax = mm.plot.codebook(mm.SOM(shape).fit(samples), samples)
    assert ax.collections[0].get_offsets().shape == (len(X), 2)


def test_plots_apply_pipeline_steps():
    pipeline = make_pipeline(StandardScaler(), mm.SOMClustering(3, shape=(4, 5))).fit(X)
    expected_hits = pipeline[-1].hits(pipeline[0].transform(X)).ravel()
    for ax in (mm.plot.hits(pipeline, X), mm.plot.hits(pipeline)):
        assert_array_equal(ax.collections[1].get_array().filled(0), expected_hits)
    assert [ax.get_title() for ax in mm.plot.components(pipeline).axes] == list(X.columns)
    mm.plot.u_matrix(pipeline)
    for plot in (mm.plot.labels, mm.plot.unit_values):
        plot(pipeline, X, y)
    for plot in (mm.plot.cluster_heatmap, mm.plot.spanning_tree, mm.plot.codebook):
        plot(pipeline, X)


def test_labels_and_feature_names_are_drawn_verbatim():
    names = ["$5_$10", "_other"]
    frame = X.iloc[:, :2].set_axis(names, axis=1)
    som = mm.SOM((3, 4)).fit(frame)
    clusters = np.resize(names, 12)
    assert get_annotations(mm.plot.u_matrix(som, clusters)) == names
    assert get_legend_labels(mm.plot.labels(som, frame, np.resize(names, len(X)))) == names
    assert get_legend_labels(mm.plot.spanning_tree(som, frame, clusters)) == names
    assert mm.plot.codebook(som, frame).get_xlabel() == names[0]
    mm.plot.cluster_heatmap(som, frame, clusters)
    mm.plot.unit_values(som, frame, frame[names[0]])


@pytest.mark.parametrize("value", [3000, 2**31])
def test_outlier_does_not_set_the_scale(value):
    samples = np.random.default_rng(0).normal(size=(1000, 2))
    samples[0, 0] = value
    som = mm.SOM().fit(samples)
    for ax in (mm.plot.u_matrix(som), mm.plot.components(som).axes[0]):
        cells = ax.collections[0]
        assert cells.get_clim()[1] < 40
        assert cells.colorbar.extend == "max"
    wedges = mm.plot.spanning_tree(som, samples, features=[0]).collections[-1].get_paths()
    assert np.median([np.ptp(wedge.vertices[:, 0]) for wedge in wedges]) > 0.05


@pytest.mark.parametrize(("shape", "expected_aspect"), [((120,), 1 / 12), ((120, 1), 12)])
def test_long_lattice_is_stretched_across(shape, expected_aspect):
    ax = mm.plot.u_matrix(mm.SOM(shape).fit(X))
    ax.figure.draw_without_rendering()
    assert ax.bbox.height / ax.bbox.width == pytest.approx(expected_aspect)
