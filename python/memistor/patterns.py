"""Patterns to store in an associative memory, and noisy cues for recalling them."""

import numpy as np
from numpy.typing import NDArray

import memistor._memistor as _native
from memistor._font import GLYPHS
from memistor._random import create_rng, draw_seed
from memistor._typing import MatrixLike, RandomStateLike
from memistor._validation import add_batch_axis, validate_features
from memistor._validation.constraints import POSITIVE_INT, RealInterval, validate_parameter
from memistor._validation.encoding import (
    CODING_OR_AUTO,
    CodingOrAuto,
    StateArray,
    pack_patterns,
    unpack_patterns,
)

__all__ = ["LETTER_SHAPE", "corrupt", "letters", "random"]

LETTER_SHAPE = (7, 5)
"""The height and width, in pixels, of a pattern from `letters`."""

_FLIP_FRACTION = RealInterval("[0, 1]")


def random(n_patterns: int, n_units: int, random_state: RandomStateLike = None) -> StateArray:
    """Generate patterns whose units are independently −1 or +1, with equal probability.

    Parameters
    ----------
    n_patterns : int
        The number of patterns.
    n_units : int
        The number of units per pattern.
    random_state : int, Generator, RandomState or None, default=None
        The seed.

    Returns
    -------
    ndarray of shape (n_patterns, n_units)
        The patterns as int8.

    Examples
    --------
    >>> random(3, 100, random_state=0).shape
    (3, 100)
    """
    validate_parameter("n_patterns", n_patterns, POSITIVE_INT)
    validate_parameter("n_units", n_units, POSITIVE_INT)
    n_bits = int(n_units)
    rng = create_rng(draw_seed(random_state))
    packed = rng.integers(0, 256, (n_patterns, (n_bits + 7) // 8), np.uint8)
    return unpack_patterns(packed, n_bits, "bipolar")


def corrupt(
    patterns: MatrixLike,
    flip: float = 0.1,
    random_state: RandomStateLike = None,
    *,
    coding: CodingOrAuto = "auto",
) -> NDArray[np.int8 | np.bool_]:
    """Return a copy of each pattern with a fixed fraction of its units flipped.

    Parameters
    ----------
    patterns : array-like of shape (n_patterns, n_units) or (n_units,)
        The patterns, as −1/+1, 0/1 or bool.
    flip : float, default=0.1
        Exactly `round(flip * n_units)` units of each pattern are flipped, chosen uniformly.
    random_state : int, Generator, RandomState or None, default=None
        The seed.
    coding : {"auto", "binary", "bipolar"}, default="auto"
        Whether the patterns are 0/1 or −1/+1. "auto" reads numbers that are all 1 as −1/+1.

    Returns
    -------
    ndarray with the shape of `patterns`
        The noisy patterns: bool if `patterns` is bool, and otherwise int8 in the same coding.

    Examples
    --------
    >>> int(corrupt([1] * 10, flip=0.3).sum())
    4
    """
    validate_parameter("flip", flip, _FLIP_FRACTION)
    validate_parameter("coding", coding, CODING_OR_AUTO)
    batch, is_single = add_batch_axis(patterns, "patterns")
    X = validate_features(batch, name="patterns")
    n_patterns, n_units = X.shape
    packed, detected_coding = pack_patterns(X, coding, "patterns", patterns)
    n_flips = round(flip * n_units)
    packed ^= _native.sample_packed_bits(n_patterns, n_units, n_flips, draw_seed(random_state))
    states = unpack_patterns(packed, n_units, detected_coding)
    cues = states > 0 if X.dtype == bool else states
    return cues[0] if is_single else cues


def letters(text: str) -> StateArray:
    """Render each character as a pattern of 7 rows of 5 pixels.

    Parameters
    ----------
    text : str
        Letters A to Z and digits. Lowercase letters are rendered as capitals.

    Returns
    -------
    ndarray of shape (len(text), 35)
        The pixels in row-major order as int8: +1 for the foreground, and −1 for the background.

    Examples
    --------
    >>> letters("T").reshape(LETTER_SHAPE)[:2]
    array([[ 1,  1,  1,  1,  1],
           [-1, -1,  1, -1, -1]], dtype=int8)
    """
    if not (isinstance(text, str) and text and set(text.upper()) <= GLYPHS.keys()):
        raise ValueError(
            f"text must be a non-empty string of letters A to Z and digits; got {text!r}."
        )
    is_foreground = [[pixel == "#" for pixel in GLYPHS[character]] for character in text.upper()]
    return np.where(is_foreground, 1, -1).astype(np.int8)
