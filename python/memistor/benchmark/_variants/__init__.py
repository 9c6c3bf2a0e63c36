"""Variants time every public method on many shapes, input types and options."""

from typing import Any

from memistor._typing import Array

SIZES = ("tiny", "medium", "large")
"""One sample or ten units; a typical job; and about ten times that."""
INPUT_FORMATS = ("float32", "float64", "frame")


def select_by_size(size: str, *values: Any) -> Any:
    return values[SIZES.index(size)]


def convert_input(X: Array, input_format: str) -> Any:
    """Return an array of that dtype, or a DataFrame of float64, which each job must convert."""
    if input_format != "frame":
        return X.astype(input_format)
    import pandas as pd

    return pd.DataFrame(X.astype(float)).add_prefix("x")
