"""The ONNX graph of an MLP or a ConvNet."""

import numpy as np
from numpy.typing import DTypeLike

from memistor._feedforward.backend import bind_weights, compute_outputs
from memistor._feedforward.base import BaseNetwork
from memistor._feedforward.classifier import BaseNetworkClassifier
from memistor._feedforward.layer_specs import ConvolutionSpec, PoolingSpec, Shape
from memistor._onnx.activations import add_activation
from memistor._onnx.convolution import add_convolution, add_pooling, move_channels_first
from memistor._onnx.graph import BATCH_AXIS, GraphBuilder


def convert_network(model: BaseNetwork, dtype: DTypeLike | None) -> GraphBuilder:
    model._check_fitted()
    specs = model._get_inference_specs()
    # A forward pass reports edited weights of the wrong shape as `predict` does.
    layers = bind_weights(specs, model.coefs_, model.intercepts_, model._training.dtype)
    compute_outputs(layers, np.zeros((1, model.n_features_in_), model._training.dtype))

    graph = GraphBuilder(model._training.dtype if dtype is None else dtype)
    shape = model._get_sample_shape()
    x = _add_input(graph, model, shape)
    weights = zip(map(np.asarray, model.coefs_), map(np.asarray, model.intercepts_), strict=True)
    for spec in specs:
        if isinstance(spec, PoolingSpec):
            x = add_pooling(graph, x, spec)
        elif isinstance(spec, ConvolutionSpec):
            x = add_convolution(graph, x, spec, *next(weights))
            x = add_activation(graph, x, spec.activation)
        else:
            W, b = next(weights)
            if len(shape) > 1:
                # Reordering the weights saves transposing every sample back to channels-last.
                W = np.moveaxis(W.reshape(*shape, -1), -2, 0).reshape(W.shape)
                x = graph.add_node("Flatten", x)
            operands = (graph.add_weights(W, "coefs_"), graph.add_weights(b, "intercepts_"))
            x = add_activation(graph, graph.add_node("Gemm", x, *operands), spec.activation)
        shape = spec.output_shape

    if isinstance(model, BaseNetworkClassifier):
        _set_classifier_outputs(graph, model, x)
    else:
        graph.set_output("variable", x, (BATCH_AXIS, *shape))
    return graph


def _add_input(graph: GraphBuilder, model: BaseNetwork, shape: Shape) -> str:
    """Add an input in the layout that `fit` received, and return it with the channels first."""
    if len(shape) == 1:
        return graph.add_input("X", (BATCH_AXIS, *shape))
    if not getattr(model, "has_channel_axis_", True):
        x = graph.add_input("X", (BATCH_AXIS, *shape[:-1]))
        return graph.add_reshape(x, move_channels_first(shape))
    if model.data_format == "channels_first":
        return graph.add_input("X", (BATCH_AXIS, *move_channels_first(shape)))
    x = graph.add_input("X", (BATCH_AXIS, *shape))
    return graph.add_node("Transpose", x, perm=[0, len(shape), *range(1, len(shape))])


def _set_classifier_outputs(
    graph: GraphBuilder, model: BaseNetworkClassifier, outputs: str
) -> None:
    n_classes = len(model.classes_)
    if model._training.is_one_hot:
        indices = graph.add_node("ArgMax", outputs, axis=1, keepdims=1)
        is_winner = graph.add_node("Equal", indices, graph.add_integers(np.arange(n_classes)))
        indicators = graph.add_cast(is_winner, np.int64)
        graph.set_output("label", indicators, (BATCH_AXIS, n_classes), np.int64)
    elif model.out_activation_ == "logistic":
        is_positive = graph.add_node("Greater", outputs, graph.add_constant(0.5))
        indicators = graph.add_cast(is_positive, np.int64)
        if model.n_outputs_ > 1:
            graph.set_output("label", indicators, (BATCH_AXIS, n_classes), np.int64)
        else:
            graph.set_label_output(graph.add_reshape(indicators, ()), model.classes_)
    else:
        indices = graph.add_node("ArgMax", outputs, axis=1, keepdims=0)
        graph.set_label_output(indices, model.classes_)

    if n_classes > model.n_outputs_:
        complement = graph.add_node("Sub", graph.add_constant(1), outputs)
        outputs = graph.add_node("Concat", complement, outputs, axis=1)
    graph.set_output("probabilities", outputs, (BATCH_AXIS, n_classes))
