"""Migration of the associative memories' fitted state from file format 1."""

from typing import Any

from memistor._associative.couplings import DenseCouplings, SparseCouplings
from memistor._pattern_store import PatternStore
from memistor._serialization.format_v1 import get_public_attributes
from memistor._serialization.values import Record


def migrate_dense_memory(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    patterns = PatternStore(packed=state["_packed"], n_bits=state["n_features_in_"])
    return get_public_attributes(state) | {"_patterns": patterns}


def migrate_hopfield(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    # `_learned_by` is None for a network from `from_weights`, which has no patterns.
    learning_rule = state["_learned_by"]
    patterns = None
    if learning_rule is not None:
        patterns = PatternStore(packed=state["_packed"], n_bits=state["n_features_in_"])
    couplings: DenseCouplings | SparseCouplings | None
    if learning_rule == "hebb":
        couplings = None
    elif isinstance(state["_weights"], tuple):
        data, indices, indptr = state["_weights"]
        couplings = SparseCouplings(data=data, indices=indices, indptr=indptr)
    else:
        couplings = DenseCouplings(matrix=state["_weights"], learning_rule=learning_rule)
    return get_public_attributes(state) | {"_patterns": patterns, "_couplings": couplings}


def migrate_bam(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    x_packed, y_packed = state["_packed"]
    pairs = Record(
        x=PatternStore(packed=x_packed, n_bits=state["n_features_in_"]),
        y=PatternStore(packed=y_packed, n_bits=state["n_outputs_"]),
        y_column_names=state["_y_names"],
    )
    return get_public_attributes(state) | {"_pairs": pairs}
