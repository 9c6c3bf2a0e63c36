"""Migration of the fitted state in format-1 files. The key names are frozen by that format."""

from typing import Any

from memistor._feedforward.layer_specs import ConvolutionSpec, DenseSpec, InferenceSpec, PoolingSpec
from memistor._feedforward.state import (
    Architecture,
    EarlyStoppingState,
    OptimizerState,
    TrainingState,
    Weights,
)
from memistor._serialization.format_v1 import get_public_attributes


def migrate_mlp(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    training = TrainingState(
        dtype=state["_dtype"],
        seed=state["_seed"],
        validation_split_rng=state["_splitter"],
        target_names=state["_y_names"],
        mean_sample_weight=state["_mean_weight"],
        # A model from `from_sklearn` has seen no targets.
        max_target_magnitude=state.get("_largest_target", 0.0),
        no_improvement_count=state["_stalled"],
        optimizer=_migrate_optimizer(state),
        early_stopping=_migrate_early_stopping(state),
    )
    new_attributes = {"validation_loss_curve_": None, "best_epoch_": None, "_training": training}
    return get_public_attributes(state) | new_attributes


def migrate_convnet(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    # `params["layers"]` may have changed since the fit, so the layers come from `_plan`.
    layers = [_migrate_layer(weight_shape, fields) for weight_shape, fields in state["_plan"]]
    return migrate_mlp(params, state) | {"_architecture": Architecture(layers=layers)}


def _migrate_optimizer(state: dict[str, Any]) -> OptimizerState:
    # For Adam, `_moments` alternates between each layer's first and second moment.
    moments = state["_moments"]
    is_adam = state["_solver"] == "adam"
    return OptimizerState(
        solver=state["_solver"] or None,
        step_count=state["_steps"],
        first_moments=moments[::2] if is_adam else moments,
        second_moments=moments[1::2] if is_adam else [],
        learning_rate_divisor=state["_slowdown"],
    )


def _migrate_early_stopping(state: dict[str, Any]) -> EarlyStoppingState | None:
    if state["_best"] is not None:
        coefs, intercepts = state["_best"]
        return EarlyStoppingState(best_weights=Weights(coefs=coefs, intercepts=intercepts))
    if state["_last"] is not None:
        checksums, coefs, intercepts = state["_last"]
        last_weights = Weights(coefs=coefs, intercepts=intercepts)
        return EarlyStoppingState(last_weights=last_weights, best_weights_checksums=checksums)
    return None


def _migrate_layer(weight_shape: Any, fields: Any) -> InferenceSpec:
    match weight_shape, fields:
        case (input_size, unit_count), (activation,):
            return DenseSpec(input_size=input_size, unit_count=unit_count, activation=activation)
        case (_, _, _, filter_count), (activation, (input_shape, kernel_size, stride, padding)):
            return ConvolutionSpec(
                input_shape=input_shape,
                kernel_size=kernel_size,
                stride=stride,
                padding=padding,
                filter_count=filter_count,
                activation=activation,
            )
        case (), ((input_shape, window_size, is_max),):
            return PoolingSpec(
                input_shape=input_shape,
                window_size=window_size,
                mode="max" if is_max else "average",
            )
    raise ValueError(f"_plan has the unknown layer {(weight_shape, fields)}")
