"""The ONNX graph of a SOM's search for the best-matching unit."""

import numpy as np
from numpy.typing import DTypeLike

from memistor._competitive.codebook import Codebook
from memistor._competitive.som.base import BaseSOM
from memistor._competitive.som.classifier import SOMClassifier, replace_unlabeled_units
from memistor._competitive.som.dataset import BlockDataset
from memistor._competitive.som.queries import find_winners
from memistor._onnx.graph import BATCH_AXIS, GraphBuilder


def convert_som(model: BaseSOM, dtype: DTypeLike | None) -> GraphBuilder:
    """Return a graph that finds each sample's winner, and looks up that unit's prediction."""
    model._validate_params()
    codebook = model._get_codebook()
    n_units, n_features = codebook.weights.shape
    graph = GraphBuilder(codebook.weights.dtype if dtype is None else dtype)
    X = graph.add_input("X", (BATCH_AXIS, n_features))
    mean, scale = codebook.scaler
    if mean is not None and scale is not None:
        centered = graph.add_node("Sub", X, graph.add_weights(mean, "mean_"))
        X = graph.add_node("Div", centered, graph.add_weights(scale, "scale_"))
    # One sample per iteration needs n_units * n_features values, whatever the size of the batch.
    body = _build_search(codebook).build_graph("find_winner")
    winners = graph.add_node("Scan", graph.add_cast(X, np.float64), body=body, num_scan_inputs=1)

    # In each table, row n_units is the prediction for a sample that has only missing values.
    if isinstance(model, SOMClassifier):
        voting_units = replace_unlabeled_units(model.votes_, codebook, np.arange(n_units))
        votes = np.vstack([model.votes_[voting_units], model.votes_.sum(axis=0)])
        graph.set_label_output(winners, model.classes_[votes.argmax(axis=1)])
        fractions = graph.add_weights(votes / votes.sum(axis=1, keepdims=True), "votes_")
        probabilities = graph.add_node("Gather", fractions, winners)
        graph.set_output("probabilities", probabilities, (BATCH_AXIS, len(model.classes_)))
    else:
        all_nan = BlockDataset(np.full((1, n_features), np.nan), codebook.weights.dtype)
        units = np.append(np.arange(n_units), find_winners(codebook, all_nan))
        labels = model.unit_clusters_[units] if hasattr(model, "unit_clusters_") else units
        graph.set_label_output(winners, labels)
    return graph


def _build_search(codebook: Codebook) -> GraphBuilder:
    """Return a graph from one standardized sample to its winner, or to n_units if it is all NaN.

    Like `predict`, it subtracts directly, skips missing values, and decides in float64.
    """
    n_units, n_features = codebook.weights.shape
    graph = GraphBuilder(np.float64, name_prefix="search_")
    sample = graph.add_input("sample", (n_features,))
    is_missing = graph.add_node("IsNaN", sample)
    mask = graph.add_cast(graph.add_node("Not", is_missing), np.float64)
    sample = graph.add_node("Where", is_missing, graph.add_constant(0), sample)
    standardized_weights = graph.add_weights(
        codebook.scaler.transform(codebook.weights), "weights_"
    )
    weights = graph.add_node("Mul", standardized_weights, mask)

    if codebook.metric == "cosine":
        distances = graph.add_node("Neg", _add_projections(graph, sample, weights))
    else:
        operator = "ReduceL1" if codebook.metric == "manhattan" else "ReduceSumSquare"
        distances = graph.add_reduction(operator, graph.add_node("Sub", weights, sample), axis=1)
    winner = graph.add_node("ArgMin", distances, axis=0, keepdims=0)
    has_values = graph.add_cast(graph.add_reduction("ReduceMax", mask, axis=0), np.bool_)
    winner = graph.add_node("Where", has_values, winner, graph.add_integers(n_units))
    graph.set_output("winner", winner, (), np.int64)
    return graph


def _add_projections(graph: GraphBuilder, sample: str, weights: str) -> str:
    """Add each unit's cosine times the norm of `sample`. A zero vector has a cosine of 0."""
    squared_norms = graph.add_reduction("ReduceSumSquare", weights, axis=1, keepdims=True)
    min_norm = graph.add_constant(np.finfo(np.float64).tiny)
    norms = graph.add_node("Max", graph.add_node("Sqrt", squared_norms), min_norm)
    products = graph.add_node("Mul", graph.add_node("Div", weights, norms), sample)
    return graph.add_reduction("ReduceSum", products, axis=1)
