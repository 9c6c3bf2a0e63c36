"""The counterpropagation estimator."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

import memistor._memistor as _native
from memistor._base import BaseModel, register_model, transactional_fit
from memistor._competitive.codebook import Codebook
from memistor._competitive.counterpropagation.training import (
    CounterpropagationTrainer,
    compute_balancing_factors,
    copy_prototypes,
    sample_prototypes,
)
from memistor._competitive.lattice import FITTED_SHAPE_CONSTRAINT, SHAPE_CONSTRAINT, ShapeLike
from memistor._competitive.value_range import check_no_underflow, validate_points
from memistor._ffi import FeatureGroup
from memistor._random import draw_seed, get_epoch_permutation
from memistor._serialization.format_v1 import get_public_attributes
from memistor._state import MaybeAbsent
from memistor._training import run_epochs
from memistor._typing import Array, Callback, FloatArray, IntArray, MatrixLike, RandomStateLike
from memistor._validation import (
    TargetSchema,
    check_fitted,
    check_target_names,
    get_column_names,
    get_float_dtype,
    validate_features,
    validate_target_matrix,
)
from memistor._validation.constraints import (
    ARRAY_LIKE,
    NON_NEGATIVE,
    NONE,
    UNIT_INTERVAL,
    ArrayOfShape,
    Constraint,
    OneOf,
    SequenceOf,
)

_MAX_RELATIVE_TARGET_ERROR = 1e-4
_PROTOTYPE_PHASE_FRACTION = 3 / 4


def _needs_float64(targets: FloatArray) -> bool:
    """Return whether float32 would change integer targets, or blur the differences of others."""
    if np.abs(targets).max() > np.finfo(np.float32).max:
        return True
    errors = np.abs(targets.astype(np.float32) - targets).max(axis=0)
    is_integral = (targets % 1 == 0).all(axis=0)
    tolerances = np.where(is_integral, 0, _MAX_RELATIVE_TARGET_ERROR * np.ptp(targets, axis=0))
    return bool((errors > tolerances).any())


@register_model
class Counterpropagation(RegressorMixin, BaseModel):
    """A learned lookup table: a Kohonen layer selects a unit, whose outputs are the prediction.

    The first three quarters of the epochs train the prototypes. In the remaining epochs the
    prototypes are fixed, and each unit's outputs stay near the mean of its targets.

    Parameters
    ----------
    shape : int, tuple of int or None, default=None
        `(n_rows, n_columns)`, or `(n_units,)` or `n_units` for a line. None selects a line of
        `max(5·√n_samples, 256)` units, but no more than one unit per distinct sample. Up to
        20,000 binary or mutually distant samples with targets get one unit each.
    mode : {"forward", "full"}, default="forward"
        The full network computes distances on x and y together, and can also predict x from y.
    sigma : float or None, default=None
        The initial radius of a Gaussian neighborhood, which applies to the first half of the first
        phase. With 0, only the winner is updated, as in the textbook network. None means a sixth
        of the longer side, or 0 if each distinct sample has its own unit or `init` is an array.
    learning_rate : float or (float, float), default=0.6
        The initial learning rate of the prototypes, which decays to a hundredth over the first
        phase. The full network also accepts separate rates for x and y.
    output_learning_rate : float, default=0.1
        The maximum learning rate of the outputs in the second phase.
    max_iter : int, default=20
        The number of epochs.
    init : "sample" or array-like of shape (n_units, n_features), default="sample"
        The initial prototypes. "sample" draws distinct training samples. For the full network, an
        array has `n_features + n_outputs` columns: x, then y.
    shuffle : bool, default=True
        Whether each epoch visits the samples in a new random order.
    random_state : int, RandomState, Generator or None, default=None
        The seed for the initial prototypes and the sample order.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable or None, default=None
        Called with the model after each epoch. Training stops if it returns True.

    Attributes
    ----------
    weights_ : ndarray of shape (n_units, n_features)
        The prototypes of x.
    outputs_ : ndarray of shape (n_units, n_outputs)
        The y that each unit predicts.
    inverse_weights_ : ndarray of shape (n_units, n_outputs)
        The prototypes of y. Only the full network has them.
    inverse_outputs_ : ndarray of shape (n_units, n_features)
        The x that each unit predicts. Only the full network has them.
    shape_ : tuple of int
        The shape of the lattice.
    loss_curve_ : list of float
        The mean squared error of the outputs after each epoch.
    n_iter_ : int
        The number of epochs run.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of `X`, if it had string column names.

    References
    ----------
    R. Hecht-Nielsen, "Counterpropagation networks", Applied Optics 26(23), 1987.

    Examples
    --------
    >>> network = Counterpropagation(mode="full").fit([[0, 0], [0, 1], [1, 1]], [10, 20, 30])
    >>> network.predict([[0.1, 0.9]]), network.predict_inverse([28])
    (array([20.]), array([[1., 1.]]))
    """

    n_features_in_: int
    shape_: tuple[int, ...]
    weights_: FloatArray
    outputs_: FloatArray
    inverse_weights_: MaybeAbsent[FloatArray]
    inverse_outputs_: MaybeAbsent[FloatArray]
    loss_curve_: list[float]
    n_iter_: int
    _target: TargetSchema

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "shape": SHAPE_CONSTRAINT,
        "mode": OneOf("forward", "full"),
        "sigma": NONE | NON_NEGATIVE,
        "learning_rate": UNIT_INTERVAL | SequenceOf(UNIT_INTERVAL, 2, 2),
        "output_learning_rate": UNIT_INTERVAL,
        "init": OneOf("sample") | ARRAY_LIKE,
    }
    _loss_name = "mean squared error"

    def __init__(
        self,
        shape: ShapeLike | None = None,
        *,
        mode: Literal["forward", "full"] = "forward",
        sigma: float | None = None,
        learning_rate: float | tuple[float, float] = 0.6,
        output_learning_rate: float = 0.1,
        max_iter: int = 20,
        init: Literal["sample"] | MatrixLike = "sample",
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        self.shape = shape
        self.mode = mode
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.output_learning_rate = output_learning_rate
        self.max_iter = max_iter
        self.init = init
        self.shuffle = shuffle
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    @transactional_fit
    def fit(self, X: MatrixLike, y: MatrixLike | None = None) -> Self:
        """Train the network for `max_iter` epochs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The targets. With None, the network learns to reproduce `X`.

        Returns
        -------
        self
            The fitted network.
        """
        self._reset_fitted_state()
        inputs, targets = self._validate_training_data(X, y)
        seed = draw_seed(self.random_state)
        scale_factors: FloatArray | float = 1.0
        if isinstance(self.init, str):
            # Balancing lets both x and y influence the winner. User-supplied prototypes keep the
            # textbook's unweighted distance.
            if self.mode == "full":
                scale_factors = compute_balancing_factors(inputs, self.n_features_in_)
                inputs = inputs * scale_factors
            initial = sample_prototypes(
                seed, inputs, self.shape, self.sigma, has_targets=y is not None
            )
        else:
            initial = copy_prototypes(self.init, inputs, self.shape, self.sigma)
        n_prototype_epochs = math.ceil(_PROTOTYPE_PHASE_FRACTION * self.max_iter)
        learning_rate, feature_groups = self._resolve_learning_rates(inputs.shape[1])
        trainer = CounterpropagationTrainer(
            initial,
            inputs,
            targets,
            n_prototype_epochs=n_prototype_epochs,
            learning_rate=learning_rate,
            feature_groups=feature_groups,
        )
        self.shape_ = initial.lattice.shape
        self.loss_curve_ = []

        def run_epoch() -> None:
            epoch = self.n_iter_
            sample_order = get_epoch_permutation(len(inputs), self.shuffle, seed, epoch)
            if epoch < n_prototype_epochs:
                trainer.run_prototype_epoch(epoch, sample_order)
            else:
                trainer.run_output_epoch(sample_order, self.output_learning_rate)
            prototypes = trainer.prototypes / scale_factors
            self._set_weights(prototypes, trainer.compute_outputs(prototypes))
            n_outputs = self.outputs_.shape[1]
            errors = self.outputs_.take(trainer.winners, axis=0) - targets[:, -n_outputs:]
            self.loss_curve_.append(float(np.square(errors, dtype=np.float64).mean()))

        run_epochs(self, self.max_iter, run_epoch)
        return self

    def score(
        self, X: MatrixLike, y: MatrixLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the coefficient of determination, R², of the predictions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The true targets. None scores the network's reproduction of `X`.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample.

        Returns
        -------
        float
            R², averaged over the outputs.
        """
        return super().score(X, validate_features(X, self) if y is None else y, sample_weight)

    def predict(self, X: MatrixLike) -> FloatArray:
        """Return the outputs of the unit nearest to each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, one-dimensional if `y` was in `fit`.
        """
        winners = self.encode(X)
        outputs = np.take(self.outputs_, winners, axis=0)
        return outputs[:, 0] if self._target.is_vector else outputs

    def predict_inverse(self, y: MatrixLike) -> FloatArray:
        """Predict x from y. The network must have been fitted with `mode="full"`.

        Parameters
        ----------
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target values.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The x of the unit whose prototype of y is nearest to each row of `y`.
        """
        check_fitted(self)
        if not hasattr(self, "inverse_weights_"):
            raise ValueError(
                'predict_inverse requires mode="full"; the model was fitted with mode="forward".'
            )
        check_target_names(y, self._target.column_names)
        targets, _ = validate_target_matrix(y, None, "y")
        winners = _find_winners(self.inverse_weights_, "inverse_weights_", targets, "y")
        return np.take(self.inverse_outputs_, winners, axis=0)

    def encode(self, X: MatrixLike) -> IntArray:
        """Return the index of the unit nearest to each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The unit indices, which `decode` converts back to samples.
        """
        check_fitted(self)
        if len(self.weights_) != len(self.outputs_):
            raise ValueError(
                f"weights_ has {len(self.weights_)} rows and outputs_ has {len(self.outputs_)}; "
                "expected one row per unit in both."
            )
        return _find_winners(self.weights_, "weights_", validate_features(X, self), "X")

    def decode(self, codes: ArrayLike) -> FloatArray:
        """Return the x that each unit index represents.

        Parameters
        ----------
        codes : array-like of int, of any shape
            Unit indices, as `encode` returns them.

        Returns
        -------
        ndarray of shape (*codes.shape, n_features)
            The rows of `inverse_outputs_` for the full network, and of `weights_` otherwise.
        """
        check_fitted(self)
        unit_inputs = getattr(self, "inverse_outputs_", self.weights_)
        return np.take(unit_inputs, _validate_codes(codes, len(unit_inputs)), axis=0)

    def _validate_training_data(
        self, X: MatrixLike, y: MatrixLike | None
    ) -> tuple[FloatArray, FloatArray]:
        """Return the inputs of the Kohonen layer and the targets of the output layer."""
        target_names = get_column_names(X if y is None else y)
        inputs = validate_features(X, self, reset=True)
        inputs = validate_points(inputs, "X", get_float_dtype(inputs))
        targets, is_vector = validate_target_matrix(inputs if y is None else y, len(inputs), "y")
        if inputs.dtype == np.float32 and _needs_float64(
            validate_points(targets, "y", np.dtype(np.float64))
        ):
            inputs = inputs.astype(np.float64)
        targets = validate_points(targets, "y", inputs.dtype)
        self._target = TargetSchema(is_vector=is_vector, column_names=target_names)
        check_no_underflow(_native.compute_max_abs(inputs), "X", inputs.dtype)
        if self.mode == "forward":
            return inputs, targets
        check_no_underflow(_native.compute_max_abs(targets), "y", inputs.dtype)
        joint_samples = np.hstack([inputs, targets])
        return joint_samples, joint_samples

    def _resolve_learning_rates(self, n_columns: int) -> tuple[float, list[FeatureGroup]]:
        """Return the initial rate for x, and feature groups if y has a different rate."""
        if ARRAY_LIKE.is_satisfied_by(self.learning_rate) and self.mode != "full":
            raise ValueError(
                f'learning_rate={self.learning_rate} is a pair, which requires mode="full"; '
                f'got mode="{self.mode}".'
            )
        x_rate, y_rate = np.full(2, self.learning_rate, np.float64).tolist()
        if x_rate == y_rate:
            return x_rate, []
        x_group = FeatureGroup(0, self.n_features_in_, 1.0)
        y_group = FeatureGroup(self.n_features_in_, n_columns, y_rate / x_rate)
        return x_rate, [x_group, y_group]

    def _set_weights(self, prototypes: FloatArray, outputs: FloatArray) -> None:
        """Set the fitted arrays. For the full network, both arguments have x and y columns."""
        if self.mode == "forward":
            self.weights_ = prototypes
            self.outputs_ = outputs
            return
        n_features = self.n_features_in_
        self.weights_ = prototypes[:, :n_features].copy()
        self.inverse_weights_ = prototypes[:, n_features:].copy()
        self.inverse_outputs_ = outputs[:, :n_features].copy()
        self.outputs_ = outputs[:, n_features:].copy()

    def _get_state_constraints(self) -> dict[str, Constraint]:
        n_units = math.prod(self.shape_)
        n_outputs = np.shape(self.outputs_)[-1]
        x_per_unit = ArrayOfShape(n_units, self.n_features_in_)
        y_per_unit = ArrayOfShape(n_units, n_outputs)
        constraints = {
            "shape_": FITTED_SHAPE_CONSTRAINT,
            "weights_": x_per_unit,
            "outputs_": y_per_unit,
            "_target.column_names": NONE | ArrayOfShape(n_outputs, finite=False),
        }
        if hasattr(self, "inverse_weights_") or hasattr(self, "inverse_outputs_"):
            constraints |= {"inverse_weights_": y_per_unit, "inverse_outputs_": x_per_unit}
        return constraints

    @staticmethod
    def _migrate_format_v1(params: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
        target = TargetSchema(is_vector=state["_is_vector"], column_names=state["_y_names"])
        return get_public_attributes(state) | {"_target": target}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.required = False
        return tags


def _find_winners(
    prototypes: ArrayLike, prototypes_name: str, queries: Array, queries_name: str
) -> IntArray:
    """Validate `prototypes`, which the user may have modified, and search them."""
    weights = np.asarray(prototypes)
    weights = validate_points(weights, prototypes_name, get_float_dtype(weights))
    if queries.shape[1] != weights.shape[1]:
        raise ValueError(
            f"{queries_name} has {queries.shape[1]} columns; expected {weights.shape[1]}, "
            f"as in {prototypes_name}."
        )
    queries = validate_points(queries, queries_name, weights.dtype)
    return Codebook(weights).assign_units(queries).winners


def _validate_codes(codes: ArrayLike, n_units: int) -> IntArray:
    values = np.asarray(codes)
    expectation = f"codes must be unit indices from 0 to {n_units - 1}"
    if values.dtype.kind not in "iuf":
        raise ValueError(f"{expectation}; got dtype {values.dtype}.")
    is_valid = (values >= 0) & (values < n_units)
    if values.dtype.kind == "f":
        is_valid &= values == np.floor(values)
    if not is_valid.all():
        raise ValueError(f"{expectation}; got {values[~is_valid][0]}.")
    return values.astype(np.intp)
