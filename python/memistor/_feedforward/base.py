"""The base class of the feedforward networks: fitted state, prediction and training setup."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from memistor._base import BaseModel
from memistor._feedforward.backend import bind_weights
from memistor._feedforward.hidden_activations import compute_layer_outputs
from memistor._feedforward.initialization import create_legacy_rng, initialize_weights
from memistor._feedforward.layer_specs import (
    DropoutSpec,
    InferenceSpec,
    LayerSpec,
    Shape,
    build_layer_specs,
    get_weight_shapes,
)
from memistor._feedforward.levenberg_marquardt_solver import check_levenberg_marquardt_support
from memistor._feedforward.parameters import FULL_BATCH_SOLVERS, NETWORK_CONSTRAINTS
from memistor._feedforward.prediction import predict_in_blocks
from memistor._feedforward.standardization import StandardizeMode, choose_scaling
from memistor._feedforward.state import (
    OptimizerState,
    ScalingState,
    TrainingState,
    Weights,
)
from memistor._feedforward.training_data import (
    TrainingData,
    as_sample_matrix,
    name_validation_errors,
)
from memistor._feedforward.training_run import FullBatchRun, StochasticRun
from memistor._feedforward.unit_converter import UnitConverter
from memistor._random import draw_seed
from memistor._state import MaybeAbsent
from memistor._typing import Array, DenseOrCSR, FloatArray, MatrixLike, PathLike
from memistor._validation import (
    check_target_names,
    get_column_names,
    validate_features_allow_sparse,
)
from memistor._validation.constraints import (
    FINITE,
    NON_NEGATIVE,
    NON_NEGATIVE_INT,
    POSITIVE,
    SEED,
    ArrayOfShape,
    Constraint,
    IntegerInterval,
    SequenceOf,
    TupleOf,
)
from memistor.layers import Layer


class BaseNetwork(BaseModel):
    """Base class of the feedforward networks.

    A public class combines an architecture (`BaseMLP` or `BaseConvNet`) with a kind of target
    (`BaseNetworkClassifier` or `BaseNetworkRegressor`).
    """

    n_features_in_: int
    """The number of values in one sample."""
    coefs_: list[FloatArray]
    """The weights of each layer: (n_inputs, n_units), or (*kernel_size, channels, filters)."""
    intercepts_: list[FloatArray]
    """The biases of each layer, of shape (n_units,)."""
    n_layers_: int
    """The number of layers with weights, plus 1 for the input."""
    n_outputs_: int
    """The number of output units."""
    out_activation_: str
    """The activation function of the output layer."""
    n_iter_: int
    """The number of epochs or iterations in the last training call."""
    t_: int
    """The number of samples that SGD and Adam have processed."""
    loss_: float
    """The loss of the last epoch or iteration, including the penalty."""
    loss_curve_: list[float]
    """The loss of every epoch or iteration."""
    best_loss_: float | None
    """The lowest loss of SGD or Adam without early stopping."""
    validation_scores_: list[float] | None
    """The validation score of every epoch with early stopping."""
    best_validation_score_: float | None
    """The highest validation score."""
    validation_loss_curve_: list[float] | None
    """The validation loss for each entry of `loss_curve_`; NaN if there was no validation set."""
    best_epoch_: int | None
    """The position in `loss_curve_`, from 1, of the weights that early stopping kept."""
    alpha_: MaybeAbsent[float]
    """The penalty that `alpha="auto"` estimated."""
    effective_parameter_count_: MaybeAbsent[float]
    """With `alpha="auto"`, the number of parameters that the data determine."""
    _training: TrainingState

    _param_constraints: ClassVar[dict[str, Constraint]] = NETWORK_CONSTRAINTS

    # Hooks for the architecture.

    def _get_hidden_layers(self) -> Sequence[Layer]:
        """Return the hidden layers that the parameters specify."""
        raise NotImplementedError

    def _get_inference_specs(self) -> Sequence[InferenceSpec]:
        """Return the layers of the fitted network, without dropout."""
        raise NotImplementedError

    def _get_sample_shape(self) -> Shape:
        return (self.n_features_in_,)

    def _validate_samples(self, X: MatrixLike, *, reset: bool) -> DenseOrCSR:
        """Record the shape of `X` if `reset`, and otherwise check it. The values are not read."""
        return validate_features_allow_sparse(X, self, reset=reset)

    def _infer_architecture(self) -> np.dtype[Any]:
        """Set the attributes that follow from weights set by the user, and return the dtype."""
        raise NotImplementedError

    # Hooks for the kind of target.

    def _infer_output_activation(self) -> str:
        """Return the output activation for weights that the user has set."""
        raise NotImplementedError

    def _score_outputs(self, outputs: FloatArray, data: TrainingData) -> float:
        """Return the validation score of the output layer's activations for `data.X`."""
        raise NotImplementedError

    # Fitted state.

    def _store_params(self, constructor_locals: dict[str, Any]) -> None:
        for name, value in constructor_locals.items():
            if name != "self":
                setattr(self, name, value)

    def _has_weights(self) -> bool:
        return hasattr(self, "coefs_")

    def _get_weights(self) -> Weights:
        return Weights(coefs=self.coefs_, intercepts=self.intercepts_)

    def _set_weights(self, weights: Weights) -> None:
        self.coefs_ = weights.coefs
        self.intercepts_ = weights.intercepts

    def _check_target_names(self, y: MatrixLike) -> None:
        if self._has_weights():
            self._check_fitted()
            check_target_names(y, self._training.target_names)

    def _check_fitted(self) -> None:
        """Raise `NotFittedError` without weights, and complete the state if the user set them."""
        if hasattr(self, "_training"):
            return
        if not (self._has_weights() and hasattr(self, "intercepts_")):
            check_is_fitted(self, ["coefs_", "intercepts_"])
        self._validate_params()
        attributes = self.__dict__
        attributes.setdefault("n_layers_", len(self.coefs_) + 1)
        attributes.setdefault("n_outputs_", len(self.intercepts_[-1]))
        attributes.setdefault("out_activation_", self._infer_output_activation())
        dtype = self._infer_architecture()
        for name, value in _create_empty_history().items():
            attributes.setdefault(name, value)
        seed = draw_seed(self.random_state)
        self._training = _create_training_state(dtype, seed, create_legacy_rng(None, seed), None)

    def save(self, path: PathLike) -> None:
        if self._has_weights():
            self._check_fitted()
        super().save(path)

    save.__doc__ = BaseModel.save.__doc__

    def _get_state_constraints(self) -> dict[str, Constraint]:
        shapes = get_weight_shapes(self._get_inference_specs())
        n_outputs = shapes[-1][-1]
        coefs = TupleOf(*(ArrayOfShape(*shape) for shape in shapes))
        intercepts = TupleOf(*(ArrayOfShape(shape[-1]) for shape in shapes))
        moments = SequenceOf(ArrayOfShape(None, None))
        constraints = {
            "coefs_": coefs,
            "intercepts_": intercepts,
            "n_outputs_": IntegerInterval(n_outputs, n_outputs),
            "t_": NON_NEGATIVE_INT,
            "_training.seed": SEED,
            "_training.mean_sample_weight": POSITIVE,
            "_training.max_target_magnitude": NON_NEGATIVE,
            "_training.no_improvement_count": NON_NEGATIVE_INT,
            "_training.optimizer.step_count": NON_NEGATIVE_INT,
            "_training.optimizer.first_moments": moments,
            "_training.optimizer.second_moments": moments,
            "_training.optimizer.learning_rate_divisor": FINITE,
        }
        scaling = self._training.scaling
        column_counts = {"inputs": self._get_sample_shape()[-1], "targets": n_outputs}
        for name, column_count in column_counts.items():
            if getattr(scaling, name) is not None:
                constraints[f"_training.scaling.{name}.center"] = ArrayOfShape(column_count)
                constraints[f"_training.scaling.{name}.scale"] = ArrayOfShape(column_count)
        early_stopping = self._training.early_stopping
        if early_stopping is not None and early_stopping.best_weights is not None:
            constraints["_training.early_stopping.best_weights.coefs"] = coefs
            constraints["_training.early_stopping.best_weights.intercepts"] = intercepts
        return constraints

    # Prediction.

    def _predict(self, X: MatrixLike, postprocess: Callable[[FloatArray], Array]) -> Array:
        """Return `postprocess` of the output layer's activations."""
        self._check_fitted()
        return self._predict_in_blocks(self._validate_samples(X, reset=False), postprocess)

    def _predict_in_blocks(
        self, X: DenseOrCSR, postprocess: Callable[[FloatArray], Array]
    ) -> Array:
        dtype = np.dtype(self._training.dtype)
        layers = bind_weights(self._get_inference_specs(), self.coefs_, self.intercepts_, dtype)
        return predict_in_blocks(layers, X, dtype, self.n_outputs_, self.coefs_, postprocess)

    def compute_hidden_activations(self, X: MatrixLike) -> list[FloatArray]:
        """Compute the outputs of every hidden layer.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A ConvNet takes images or sequences, as in `predict`.

        Returns
        -------
        activations : list of ndarray
            One array per hidden layer other than dropout: (n_samples, n_units) for a dense layer,
            and (n_samples, height, width, channels) or (n_samples, length, channels) otherwise.
        """
        self._check_fitted()
        samples = as_sample_matrix(self._validate_samples(X, reset=False), self._training.dtype)
        specs = self._get_inference_specs()
        layers = bind_weights(specs, self.coefs_, self.intercepts_, samples.dtype)
        return compute_layer_outputs(specs[:-1], layers[:-1], samples)

    # Training.

    def _validate_training_samples(self, X: MatrixLike, *, resume: bool) -> DenseOrCSR:
        """Return `X` as a matrix of the network's dtype. Reset the model unless it resumes."""
        requested_dtype: DTypeLike | None = getattr(self, "dtype", None)
        if not (resume and self._has_weights()):
            self._reset_fitted_state()
            return as_sample_matrix(self._validate_samples(X, reset=True), requested_dtype)
        self._check_fitted()
        dtype = np.dtype(self._training.dtype)
        if requested_dtype is not None and np.dtype(requested_dtype) != dtype:
            raise ValueError(
                f"Cannot resume training: the model was fitted in {dtype}, "
                f"but dtype is {np.dtype(requested_dtype)}."
            )
        return as_sample_matrix(self._validate_samples(X, reset=False), dtype)

    def _validate_validation_samples(
        self, X_val: MatrixLike | None, y_val: object, sample_weight_val: object, dtype: DTypeLike
    ) -> DenseOrCSR | None:
        """Return `X_val` as a matrix like the training samples, or None if there is none."""
        if X_val is None and y_val is None and sample_weight_val is None:
            return None
        if X_val is None or y_val is None:
            missing_name = "X_val" if X_val is None else "y_val"
            raise ValueError(f"Validation data requires X_val and y_val; {missing_name} is None.")
        with name_validation_errors():
            samples = as_sample_matrix(self._validate_samples(X_val, reset=False), dtype)
        if self.early_stopping and samples.shape[0] < 2:
            raise ValueError("early_stopping requires at least 2 validation samples; X_val has 1.")
        return samples

    def _train(
        self,
        data: TrainingData,
        y: MatrixLike,
        validation_data: TrainingData | None = None,
        *,
        is_partial: bool,
    ) -> Self:
        """Train on `data`. `y` is the user's target argument, which may have column names."""
        specs = build_layer_specs(
            self._get_hidden_layers(),
            self._get_sample_shape(),
            dropout=self.dropout,
            n_outputs=data.n_outputs,
            output_activation=data.output_activation,
        )
        self._check_solver_options(specs, data, is_partial=is_partial)
        is_new = not self._has_weights()
        if is_new:
            self._initialize_state(get_weight_shapes(specs), data.X.dtype, get_column_names(y))
        self._set_architecture(specs)
        self._update_scaling(specs, data, is_new=is_new, is_partial=is_partial)
        self._training.is_one_hot = data.is_one_hot
        self.n_outputs_ = data.n_outputs
        self.out_activation_ = data.output_activation
        run_class = FullBatchRun if self.solver in FULL_BATCH_SOLVERS else StochasticRun
        run_class(self, specs, data, validation_data, is_partial=is_partial).train_model()
        return self

    def _check_solver_options(
        self, specs: list[LayerSpec], data: TrainingData, *, is_partial: bool
    ) -> None:
        if is_partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        if self.alpha == "auto" and self.solver != "lm":
            raise ValueError(f"alpha='auto' requires solver='lm'; got solver={self.solver!r}.")
        # Accepting or rejecting a step requires a deterministic loss.
        if self.solver in FULL_BATCH_SOLVERS and any(type(spec) is DropoutSpec for spec in specs):
            raise ValueError(
                f"solver={self.solver!r} does not support dropout; use 'sgd' or 'adam'."
            )
        if self.solver == "lm":
            check_levenberg_marquardt_support(specs, data)

    def _update_scaling(
        self, specs: list[LayerSpec], data: TrainingData, *, is_new: bool, is_partial: bool
    ) -> None:
        """Choose the scaling for a new model, a new `standardize`, or more of the first samples."""
        state = self._training
        previous = state.scaling
        mode: StandardizeMode = "auto" if self.standardize == "auto" else bool(self.standardize)
        is_provisional = previous.input_summary is not None and mode == previous.mode
        is_output_changed = not is_new and self.out_activation_ != data.output_activation
        if not (is_new or is_provisional or is_output_changed or mode != previous.mode):
            return
        are_weights_drawn = isinstance(self.init, str) and (is_new or is_provisional)
        if mode == "auto" and not are_weights_drawn:
            state.scaling = ScalingState()
        else:
            channel_count = self._get_sample_shape()[-1]
            summarized = previous if is_provisional else None
            is_partial &= is_new or is_provisional
            state.scaling = choose_scaling(
                mode, data, channel_count, summarized, is_partial=is_partial
            )
        if not (
            previous.inputs or previous.targets or state.scaling.inputs or state.scaling.targets
        ):
            return
        # Until the scaling is final, drawn weights belong to the standardized network.
        if are_weights_drawn:
            weights = UnitConverter(previous, specs, data).to_standard_units(self._get_weights())
            self._set_weights(UnitConverter(state.scaling, specs, data).to_data_units(weights))
        else:
            state.optimizer = OptimizerState(solver=self.solver)
        state.max_target_magnitude = 0.0
        self.best_loss_ = None

    def _initialize_state(
        self, weight_shapes: list[Shape], dtype: np.dtype[Any], target_names: list[str] | None
    ) -> None:
        # As in scikit-learn, one generator draws the weights and then the validation split.
        if isinstance(self.random_state, np.random.RandomState):
            weights = self._create_initial_weights(weight_shapes, self.random_state)
            rng = copy.deepcopy(self.random_state)
            seed = draw_seed(self.random_state)
        else:
            seed = draw_seed(self.random_state)
            rng = create_legacy_rng(self.random_state, seed)
            weights = self._create_initial_weights(weight_shapes, rng)
        self.coefs_ = [W.astype(dtype) for W in weights.coefs]
        self.intercepts_ = [b.astype(dtype) for b in weights.intercepts]
        self.__dict__.update(_create_empty_history())
        self._training = _create_training_state(dtype, seed, rng, target_names)

    def _create_initial_weights(self, shapes: list[Shape], rng: np.random.RandomState) -> Weights:
        return initialize_weights(self.init, shapes, getattr(self, "activation", None), rng)

    def _set_architecture(self, specs: list[LayerSpec]) -> None:
        """Check that the weights match `specs`, and discard optimizer state that does not."""
        shapes = get_weight_shapes(specs)
        fitted_shapes = [np.shape(W) for W in self.coefs_]
        if fitted_shapes != shapes:
            raise ValueError(
                f"Cannot resume training: coefs_ has the shapes {fitted_shapes}, "
                f"but the parameters and y require {shapes}."
            )
        self.n_layers_ = len(shapes) + 1
        optimizer = self._training.optimizer
        moment_shapes = [moment.shape for moment in optimizer.first_moments]
        expected_moment_shapes = [(math.prod(shape[:-1]) + 1, shape[-1]) for shape in shapes]
        if optimizer.solver != self.solver or moment_shapes != expected_moment_shapes:
            self._training.optimizer = OptimizerState(solver=self.solver)


def _create_empty_history() -> dict[str, Any]:
    return {
        "n_iter_": 0,
        "t_": 0,
        "loss_": math.nan,
        "loss_curve_": [],
        "best_loss_": None,
        "validation_scores_": None,
        "best_validation_score_": None,
        "validation_loss_curve_": None,
        "best_epoch_": None,
    }


def _create_training_state(
    dtype: np.dtype[Any], seed: int, rng: np.random.RandomState, target_names: list[str] | None
) -> TrainingState:
    return TrainingState(
        dtype="float32" if dtype == np.float32 else "float64",
        seed=seed,
        validation_split_rng=rng,
        target_names=target_names,
    )


def _check_stochastic_solver(model: BaseNetwork) -> bool:
    # This runs before parameter validation, so `solver` may be of any type.
    if isinstance(model.solver, str) and model.solver in FULL_BATCH_SOLVERS:
        raise AttributeError(
            f"partial_fit is only available for solver='sgd' or 'adam'; got {model.solver!r}."
        )
    return True


def require_stochastic_solver[F](method: F) -> F:
    """Make `method` available only if the `solver` parameter is not a full-batch solver."""
    return available_if(_check_stochastic_solver)(method)
