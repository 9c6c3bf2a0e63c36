"""The activation functions as ONNX nodes."""

import numpy as np

from memistor._onnx.graph import GraphBuilder

_OPERATORS = {
    "elu": "Elu",
    "exp": "Exp",
    "logistic": "Sigmoid",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "softmax": "Softmax",
    "softplus": "Softplus",
    "softsign": "Softsign",
    "tanh": "Tanh",
}


def add_activation(graph: GraphBuilder, x: str, name: str) -> str:
    if name == "identity":
        return x
    if name == "bipolar_sigmoid":
        return graph.add_node("Tanh", graph.add_node("Mul", x, graph.add_constant(0.5)))
    if graph.dtype == np.float64 and name in ("elu", "softplus", "softsign"):
        return _add_composite_activation(graph, x, name)
    return graph.add_node(_OPERATORS[name], x)


def _add_composite_activation(graph: GraphBuilder, x: str, name: str) -> str:
    """Build an activation whose operator ONNX Runtime implements only for float32."""
    add_node = graph.add_node
    one = graph.add_constant(1)
    if name == "softsign":
        return add_node("Div", x, add_node("Add", add_node("Abs", x), one))
    if name == "elu":
        exponential = add_node("Exp", add_node("Min", x, graph.add_constant(0)))
        remainder = add_node("Sub", exponential, one)
    else:
        exponential = add_node("Exp", add_node("Neg", add_node("Abs", x)))
        remainder = add_node("Log", add_node("Add", exponential, one))
    return add_node("Add", add_node("Relu", x), remainder)
