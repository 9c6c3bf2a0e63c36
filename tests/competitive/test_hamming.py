"""The Hamming network."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import memistor as mm
import memistor._memistor as _native
from helpers import generators, load_textbook_example
from memistor.reference import hamming as reference


def make_bits(rng, n_rows, n_bits):
    """Give each row its own density, so that rows of all zeros and of all ones occur."""
    return rng.random((n_rows, n_bits)) < rng.uniform(-0.1, 1.1, (n_rows, 1))


def test_textbook_example():
    example = load_textbook_example("hamming_two_exemplars")
    network = mm.HammingNet().fit(example.exemplars)
    assert_array_equal(network.weights_, example.expected["weights"])
    assert_array_equal(network.intercept_, example.expected["bias"])
    assert_array_equal(network.similarity(example.x), example.expected["scores"])
    assert_array_equal(network.predict(example.x), example.expected["winners"])
    assert_array_equal(network.compete(example.x, epsilon=0.2).winner, example.expected["winners"])


@given(
    generators,
    st.integers(1, 40) | st.integers(740, 790) | st.integers(500, 1600),
    st.integers(1, 20) | st.integers(250, 260) | st.integers(1, 1100),
    st.floats(0, 1),
)
def test_queries_match_reference(simd, rng, n_exemplars, n_bits, neighbor_exponent):
    exemplars = make_bits(rng, n_exemplars, n_bits)
    X = make_bits(rng, 40, n_bits)
    network = mm.HammingNet().fit(exemplars)
    scores = reference.similarity(2 * exemplars - 1, 2 * X - 1)
    assert_array_equal(network.similarity(X), scores)
    assert_array_equal(network.predict(X), scores.argmax(axis=1))
    n_neighbors = round(n_exemplars**neighbor_exponent)
    distances, indices = network.kneighbors(X, n_neighbors)
    assert_array_equal(indices, np.argsort(-scores, axis=1, kind="stable")[:, :n_neighbors])
    assert_array_equal(distances, n_bits - np.take_along_axis(scores, indices, axis=1))


def test_noisy_letters_are_classified_after_partial_fit():
    letters = mm.patterns.letters("AXOT")
    network = mm.HammingNet().fit(letters[:2], list("AX"))
    network.predict(letters)  # Builds the search index, which partial_fit must invalidate.
    network.partial_fit(letters[2:], list("OT"))
    cues = mm.patterns.corrupt(letters, 0.15, random_state=0)
    assert network.predict(cues).tolist() == network.predict(cues > 0).tolist() == list("AXOT")
    assert network.predict(cues[1]) == "X"


def test_packed_input_matches_unpacked_input():
    exemplars = mm.patterns.random(700, 72, 0) > 0
    X = mm.patterns.random(9, 72, 1) > 0
    packed_net = mm.HammingNet(packed=True).fit(np.packbits(exemplars, axis=1))
    network = mm.HammingNet().fit(exemplars)
    assert_array_equal(
        packed_net.kneighbors(np.packbits(X, axis=1).tolist()), network.kneighbors(X)
    )
    assert_array_equal(packed_net.weights_, network.weights_)


def test_tie_selects_lowest_index_and_is_reported_by_compete():
    network = mm.HammingNet().fit([[0, 0, 0], [1, 1, 0], [0, 1, 1]])
    result = network.compete([1, 1, 1])
    assert (network.predict([1, 1, 1]), result.winner, result.tied) == (1, 1, True)


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda: mm.HammingNet().fit([[-1, 0, 1]]), "mix"),
        (lambda: mm.HammingNet(packed=True).fit([[256]]), "bytes from 0 to 255.*got 256"),
        (lambda: mm.HammingNet(packed=True).fit([[True]]), "bytes from 0 to 255.*got dtype bool"),
        (lambda: mm.HammingNet().fit([[1, 0]]).kneighbors([1, 0], 2), "n_neighbors.*1.*got 2"),
        (lambda: mm.HammingNet().fit([[1]], ["a"]).partial_fit([[0]]), "y is required"),
        (lambda: mm.HammingNet().fit([[1]]).partial_fit([[0]], ["a"]), "y must be None"),
        (lambda: mm.HammingNet().fit([[1]], ["a"]).partial_fit([[0]], [3]), "strings or.*numbers"),
    ],
)
def test_invalid_argument_raises_value_error(invalid_call, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        invalid_call()


def test_compete_with_tied_scores_is_identical_at_every_simd_level(simd):
    exemplars = mm.patterns.random(12, 16, random_state=0)[[0, 0, *range(12)]]
    network = mm.HammingNet().fit(exemplars)
    queries = mm.patterns.random(500, 16, random_state=1)
    actual = network.compete(queries).activations
    _native.set_max_simd_level("baseline")
    assert_array_equal(actual, network.compete(queries).activations)
