"""ONNX Runtime's inference on an exported model."""

import tempfile
from pathlib import Path
from typing import Any

import onnxruntime
from sklearn.base import BaseEstimator

from memistor._onnx import export_onnx


def create_session(model: BaseEstimator, thread_count: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        export_onnx(model, path)
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
