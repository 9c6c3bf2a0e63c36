"""Migration of the SOM estimators from file format 1."""

from typing import Any

import numpy as np

from memistor._competitive.lattice import Lattice
from memistor._competitive.som.state import TrainingState
from memistor._serialization.format_v1 import get_public_attributes

_SCHEDULE_FINISHED_OFFSET = 2**62
"""Format 1 marked a SOM that `fit` had trained by adding this number to its step count."""
_DEFAULT_STEPS_PER_UNIT = 500
"""The default length of the `partial_fit` schedules of the release that wrote format 1."""


def migrate_som(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    attributes = get_public_attributes(state)
    attributes["_lattice"] = Lattice(
        shape=attributes.pop("shape_"), is_hexagonal=state["_hexagonal"], wrap=state["_wrap"]
    )
    is_schedule_finished = state["_streamed"] >= _SCHEDULE_FINISHED_OFFSET
    attributes["_training"] = TrainingState(
        seed=state["_seed"],
        hit_counts=state["_wins"],
        scale_pending_mask=state["_unscaled"],
        mean_sample_weight=state["_mean_weight"],
        schedule_step=state["_streamed"] - is_schedule_finished * _SCHEDULE_FINISHED_OFFSET,
        is_schedule_finished=is_schedule_finished,
        schedule_length=_DEFAULT_STEPS_PER_UNIT * len(state["weights_"]),
        # A SOM from `from_weights` has neither labels nor these indices.
        all_nan_indices=state["_empty_rows"] if "labels_" in state else np.empty(0, np.intp),
    )
    return attributes


def migrate_som_classifier(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    # The training samples in "_ballots" are dropped. `votes_` already counts them.
    return migrate_som(params, state) | {"_vote_summary": None}
