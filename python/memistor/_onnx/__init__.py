"""Export of fitted models to ONNX. The `onnx` package is imported only by the first export."""

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from memistor._serialization.atomic_write import open_atomically
from memistor._typing import PathLike

__all__ = ["export_onnx"]


def export_onnx(model: BaseEstimator, path: PathLike, *, dtype: DTypeLike | None = None) -> None:
    """Write the prediction of a fitted model as an ONNX file. This requires the extra `onnx`.

    The graph has one input, "X", with any number of samples. A classifier has the outputs "label"
    and "probabilities"; those of a linear classifier are its scores. A regressor has "variable",
    of shape (n_samples, n_outputs), and a SOM has "label".

    Parameters
    ----------
    model : estimator
        A fitted MLP, ConvNet, linear model or SOM.
    path : str or path-like
        The file to write. An existing file is replaced only if the export succeeds.
    dtype : {float32, float64}, default=None
        The type of the input and of the real-valued outputs. None is the type in which the model
        computes.

    Raises
    ------
    ValueError
        If ONNX export does not support the model or its class labels.
    """
    if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be None, float32 or float64; got {np.dtype(dtype)}.")
    try:
        from memistor._onnx.conversion import convert_model
    except ModuleNotFoundError as error:
        error.add_note("export_onnx requires the onnx package: pip install 'memistor[onnx]'")
        raise
    content = convert_model(model, dtype).SerializeToString()
    with open_atomically(path) as write_chunk:
        write_chunk(content)
