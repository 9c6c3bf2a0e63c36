"""The ONNX graph of a linear model or a Madaline."""

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted

from memistor._linear.base import BaseLinearModel
from memistor._linear.classifier import BaseLinearClassifier
from memistor._onnx.graph import BATCH_AXIS, GraphBuilder

_COMPARISON_OPERATORS: dict[np.ufunc, str] = {
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
}


def convert_linear_model(model: BaseLinearModel, dtype: DTypeLike | None) -> GraphBuilder:
    is_classifier = isinstance(model, BaseLinearClassifier)
    check_is_fitted(model, ["coef_", "classes_"] if is_classifier else ["coef_"])
    coef, intercept = model._read_public_weights()
    graph = GraphBuilder(coef.dtype if dtype is None else dtype)
    X = graph.add_input("X", (BATCH_AXIS, coef.shape[1]))
    product = graph.add_node("MatMul", X, graph.add_weights(coef.T, "coef_"))
    net_input = graph.add_node("Add", product, graph.add_weights(intercept, "intercept_"))
    if isinstance(model, BaseLinearClassifier):
        _set_classifier_outputs(graph, model, net_input, len(coef))
    else:
        graph.set_output("variable", net_input, (BATCH_AXIS, len(coef)))
    return graph


def _set_classifier_outputs(
    graph: GraphBuilder, model: BaseLinearClassifier, scores: str, n_units: int
) -> None:
    n_outputs = model._count_outputs()
    if n_units > n_outputs:
        # A Madaline's score is the largest net input of its hidden units.
        grouped = graph.add_reshape(scores, (n_outputs, n_units // n_outputs))
        scores = graph.add_reduction("ReduceMax", grouped, axis=2)
    if n_outputs == 1:
        operator = _COMPARISON_OPERATORS[model._decision_operator]
        is_positive = graph.add_node(operator, scores, graph.add_constant(0))
        indices = graph.add_reshape(graph.add_cast(is_positive, np.int64), ())
        scores = graph.add_node("Concat", graph.add_node("Neg", scores), scores, axis=1)
    else:
        indices = graph.add_node("ArgMax", scores, axis=1, keepdims=0)
    graph.set_label_output(indices, model.classes_)
    graph.set_output("probabilities", scores, (BATCH_AXIS, len(model.classes_)))
