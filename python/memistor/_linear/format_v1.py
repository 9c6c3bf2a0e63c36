"""Migration of the linear models' fitted state from file format 1."""

from typing import Any

from memistor._linear.state import OnlineScaler, TrainingState
from memistor._preprocessing import ColumnMoments, Standardizer
from memistor._serialization.format_v1 import get_public_attributes
from memistor._validation import TargetSchema


def migrate_linear_model(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    """Migrate a `HebbNet`, a `Perceptron` or an `Adaline`."""
    training = TrainingState(
        weights=state["_weights"],
        seed=state["_seed"],
        step_count=state["_steps"],
        averaging_offsets=state["_lags"],
    )
    # Only the Adalines have "_scaling", which is None for a constant learning rate.
    if state.get("_scaling") is not None:
        training.scaler = _migrate_scaler(state)
    elif "_scaling" in state:
        training.initial_weights = state["_origin"]
        training.max_target_magnitude = state["_largest_target"]
    return get_public_attributes(state) | {"_training": training}


def migrate_adaline_regressor(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    target = TargetSchema(is_vector=state["_is_vector"], column_names=state["_y_names"])
    return migrate_linear_model(params, state) | {"_target": target}


def _migrate_scaler(state: dict[str, Any]) -> OnlineScaler:
    mean, std = state["_moments"]
    center, inverse_scale = state["_scaling"]
    target_scale, mean_sample_weight = state["_scales"]
    return OnlineScaler(
        moments=ColumnMoments(mean=mean, std=std),
        n_samples_seen=state["_count"],
        standardizer=Standardizer(center=center, inverse_scale=inverse_scale),
        whitening=state["_whitening"],
        target_scale=target_scale,
        mean_sample_weight=mean_sample_weight,
    )
