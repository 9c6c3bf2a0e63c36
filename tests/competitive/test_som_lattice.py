"""Lines, rings, rectangular and hexagonal grids, cylinders and tori."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import memistor as mm
from memistor._competitive.lattice import Lattice
from memistor.reference import som as reference


@pytest.mark.parametrize("is_hexagonal", [False, True])
@pytest.mark.parametrize("wrap", list(itertools.product([False, True], repeat=2)))
def test_edges_and_adjacency_match_reference(is_hexagonal, wrap):
    for shape in itertools.product([1, 2, 4], [1, 2, 3, 5]):
        lattice = Lattice(shape=shape, is_hexagonal=is_hexagonal, wrap=wrap).to_native()
        shares_edge = np.isclose(reference.gaps(shape, "gaussian", is_hexagonal, wrap), 1)
        assert sorted(lattice.list_edges().tolist()) == np.argwhere(np.triu(shares_edge)).tolist()
        is_adjacent = reference.gaps(shape, "bubble", is_hexagonal, wrap) <= 1
        unit_pairs = np.array(list(np.ndindex(is_adjacent.shape)))
        assert_array_equal(lattice.are_adjacent(unit_pairs), is_adjacent.ravel())


@pytest.mark.parametrize("n_rows", range(3, 7))
def test_hexagonal_unit_has_six_neighbors_at_distance_one(n_rows):
    shape = (n_rows, 5)
    positions = mm.SOM.from_weights(np.zeros((*shape, 1)), lattice="hexagonal").positions_
    som = mm.SOM.from_weights(positions, shape, lattice="hexagonal")
    assert_allclose(som.u_matrix(), np.ones(shape))
    assert np.isclose(som.transform(som.positions_[[7]]), 1).sum() == 6


@pytest.mark.parametrize("algorithm", ["batch", "online"])
@pytest.mark.parametrize(
    ("shape", "lattice", "n_updated_units"),
    [((25,), "rectangular", 3), ((5, 5), "rectangular", 9), ((5, 5), "hexagonal", 7)],
)
def test_bubble_of_radius_one_updates_adjacent_units(algorithm, shape, lattice, n_updated_units):
    init = np.arange(25.0)[:, np.newaxis]
    params = {"neighborhood": "bubble", "sigma": 1, "max_iter": 1, "algorithm": algorithm}
    som = mm.SOM(shape, lattice=lattice, init=init, **params).fit([[12.25]])
    assert (som.weights_ != init).sum() == n_updated_units


@pytest.mark.parametrize("lattice", ["rectangular", "hexagonal"])
def test_torus_is_translation_invariant(lattice):
    def shift_grid(grid):
        return np.roll(grid, (-2, -3), axis=(0, 1))

    def compute_u_matrix(weights):
        return mm.SOM.from_weights(weights, (4, 6), lattice=lattice, wrap=True).u_matrix()

    weights = np.zeros((4, 6, 1))
    weights[2, 3] = 1
    assert_array_equal(compute_u_matrix(shift_grid(weights)), shift_grid(compute_u_matrix(weights)))


def test_hexagonal_torus_requires_even_row_count():
    X = np.random.default_rng(0).random((100, 2))
    with pytest.raises(ValueError, match="even number of rows"):
        mm.SOM((5, 6), lattice="hexagonal", wrap=True).fit(X)
    assert mm.SOM((5, 6), lattice="hexagonal", wrap=(False, True)).fit(X).shape_ == (5, 6)
    assert mm.SOM(lattice="hexagonal", wrap=True).fit(X).shape_[0] % 2 == 0


def test_diagonal_units_are_adjacent_but_share_no_edge():
    som = mm.SOM.from_weights([[0], [10], [20], [1], [30], [40]], (3, 2))
    assert som.topographic_error([[0.4], [26], [36], [6]]) == 0
    assert som.u_matrix()[0, 0] == 15
    assert mm.SOM.from_weights([[0], [10], [1]], (3,)).topographic_error([[0.4], [9]]) == 0.5


def test_ring_covers_circle_evenly():
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    som = mm.SOM((24,), wrap=True).fit(X)
    assert som.topographic_error(X) == 0
    assert_allclose(som.u_matrix(), 2 * np.pi / 24, rtol=0.1)
