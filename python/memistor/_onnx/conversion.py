"""Selects the converter for a model, and wraps its graph in an ONNX model."""

import json

import onnx
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from memistor._competitive.som.base import BaseSOM
from memistor._config import __version__
from memistor._feedforward.base import BaseNetwork
from memistor._linear.base import BaseLinearModel
from memistor._onnx.feedforward import convert_network
from memistor._onnx.linear import convert_linear_model
from memistor._onnx.som import convert_som

_OPSET_VERSION = 18
"""The oldest version with the operator signatures used here, so that older runtimes load it."""


def convert_model(model: BaseEstimator, dtype: DTypeLike | None) -> onnx.ModelProto:
    match model:
        case BaseNetwork():
            graph = convert_network(model, dtype)
        case BaseLinearModel():
            graph = convert_linear_model(model, dtype)
        case BaseSOM():
            graph = convert_som(model, dtype)
        case Pipeline():
            raise ValueError(
                "export_onnx cannot export a Pipeline, because it has no converters for "
                "scikit-learn's steps. Replace an MLP step by its to_sklearn(), and use skl2onnx."
            )
        case _:
            raise ValueError(
                f"export_onnx has no converter for {type(model).__module__}."
                f"{type(model).__name__}; it supports memistor's MLPs, ConvNets, linear models "
                "and SOMs."
            )
    onnx_model = onnx.helper.make_model_gen_version(
        graph.build_graph(type(model).__name__),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET_VERSION)],
        producer_name="memistor",
        producer_version=__version__,
    )
    if hasattr(model, "feature_names_in_"):
        feature_names = json.dumps(list(model.feature_names_in_))
        onnx.helper.set_model_props(onnx_model, {"feature_names": feature_names})
    onnx.checker.check_model(onnx_model, full_check=True)
    return onnx_model
