"""The convolutional networks."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from memistor._base import register_model
from memistor._feedforward.base import BaseNetwork
from memistor._feedforward.class_targets import ClassWeight
from memistor._feedforward.classifier import BaseNetworkClassifier
from memistor._feedforward.format_v1 import migrate_convnet
from memistor._feedforward.initialization import WeightInit
from memistor._feedforward.layer_specs import (
    SEQUENCE_LAYERS,
    InferenceSpec,
    LayerSpec,
    Shape,
    build_layer_specs,
    remove_dropout,
)
from memistor._feedforward.parameters import SolverName
from memistor._feedforward.regressor import BaseNetworkRegressor, RegressionLoss
from memistor._feedforward.standardization import StandardizeMode
from memistor._feedforward.state import Architecture
from memistor._feedforward.stochastic_solver import LearningRateSchedule
from memistor._state import MaybeAbsent
from memistor._typing import Callback, DenseOrCSR, MatrixLike, RandomStateLike
from memistor._validation import (
    add_batch_axis,
    is_float32_too_coarse,
    to_base_ndarray,
    to_dense,
    validate_regression_targets,
)
from memistor._validation.constraints import NONE, Constraint, OneOf, Predicate
from memistor._validation.dataframes import replace_pandas_na
from memistor.layers import ActivationName, Conv2D, Dense, Layer, MaxPool2D

type DataFormat = Literal["auto", "channels_last", "channels_first"]

_DEFAULT_LAYERS = (Conv2D(16, 3, padding="same"), MaxPool2D(2), Dense(64))
_FLOAT_TYPES = (np.float32, np.float64, "float32", "float64", "f4", "f8", "single", "double", float)

_LAYER_SEQUENCE = Predicate(
    "a list of objects from memistor.layers",
    lambda value: isinstance(value, list | tuple) and all(isinstance(x, Layer) for x in value),
)
_FLOAT_DTYPE = Predicate(
    "float32 or float64",
    lambda value: isinstance(value, str | type | np.dtype) and value in _FLOAT_TYPES,
)


class BaseConvNet(BaseNetwork):
    """A network of any layers from `memistor.layers`, for images, sequences or tables."""

    input_shape_: Shape
    """The shape of one sample: (height, width, channels), (length, channels) or (n_features,)."""
    has_channel_axis_: MaybeAbsent[bool]
    """Whether `X` had an axis for the channels in `fit`."""
    _architecture: Architecture

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "layers": NONE | _LAYER_SEQUENCE,
        "dtype": _FLOAT_DTYPE,
        "data_format": OneOf("auto", "channels_last", "channels_first"),
    }
    _migrate_format_v1 = staticmethod(migrate_convnet)

    def _get_hidden_layers(self) -> Sequence[Layer]:
        return _DEFAULT_LAYERS if self.layers is None else self.layers

    def _get_inference_specs(self) -> list[InferenceSpec]:
        return self._architecture.layers

    def _get_sample_shape(self) -> Shape:
        return self.input_shape_

    def _set_architecture(self, specs: list[LayerSpec]) -> None:
        super()._set_architecture(specs)
        self._architecture = Architecture(layers=remove_dropout(specs))

    def _infer_architecture(self) -> np.dtype[Any]:
        message = "%(name)s has coefs_, so input_shape_ must also be set."
        check_is_fitted(self, "input_shape_", msg=message)
        self.input_shape_ = tuple(self.input_shape_)
        self.n_features_in_ = math.prod(self.input_shape_)
        specs = build_layer_specs(
            self._get_hidden_layers(),
            self.input_shape_,
            dropout=0.0,
            n_outputs=self.n_outputs_,
            output_activation=self.out_activation_,
        )
        self._architecture = Architecture(layers=remove_dropout(specs))
        return np.dtype(self.dtype)

    def _validate_samples(self, X: MatrixLike, *, reset: bool) -> DenseOrCSR:
        X = to_base_ndarray(X, "X")
        if not hasattr(X, "shape"):
            X = np.asarray(X)
        images, _ = add_batch_axis(X, "X")
        if reset:
            has_sequences = any(isinstance(x, SEQUENCE_LAYERS) for x in self._get_hidden_layers())
        else:
            has_sequences = len(self.input_shape_) == 2
        spatial_axis_count = 1 if has_sequences else 2
        has_channel_axis = len(images.shape) == spatial_axis_count + 2
        if reset:
            self.has_channel_axis_ = has_channel_axis

        is_matrix = len(images.shape) <= 2
        if is_matrix and (reset or self.input_shape_[1:] in ((), (1,))):
            matrix = super()._validate_samples(X, reset=reset)
            if reset:
                self.input_shape_ = (matrix.shape[1], 1) if has_sequences else matrix.shape[1:]
            # Only a dense layer can read a sparse matrix.
            return to_dense(matrix, "X") if has_sequences else matrix

        if has_channel_axis:
            images = _move_channels_last(images, self.data_format, is_new_model=reset)
        image_shape = _get_sample_shape(images.shape, spatial_axis_count)
        if reset:
            self.input_shape_ = image_shape
            self.n_features_in_ = math.prod(image_shape)
        elif image_shape != self.input_shape_:
            expected_shape = self.input_shape_
            if self.data_format == "channels_first":
                expected_shape = (expected_shape[-1], *expected_shape[:-1])
            expected_lengths = ", ".join(map(str, expected_shape))
            raise ValueError(
                f"X has shape {np.shape(X)}; expected (n_samples, {expected_lengths}), as in fit."
            )
        if type(images) is np.ndarray and images.dtype.kind in "fiub":
            return images
        images = replace_pandas_na(images)
        return check_array(images, allow_nd=True, ensure_all_finite=False, input_name="X")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def _move_channels_last(images: Any, data_format: DataFormat, *, is_new_model: bool) -> Any:
    if data_format == "channels_first":
        return np.moveaxis(np.asarray(images), 1, -1)
    if (
        data_format == "auto"
        and is_new_model
        and images.shape[1] in (1, 3)
        and images.shape[-1] > 4
    ):
        raise ValueError(
            f"X has shape {tuple(images.shape)}, in which axis 1 or the last axis may hold the "
            "channels; set data_format='channels_first' or 'channels_last'."
        )
    return images


def _get_sample_shape(batch_shape: Shape, spatial_axis_count: int) -> Shape:
    """Return the shape of one sample. A batch without a channel axis has one channel."""
    if batch_shape[:1] == (0,):
        raise ValueError(f"X has 0 samples (shape {batch_shape}); expected at least 1.")
    sample_shape = tuple(batch_shape[1:])
    if len(sample_shape) > spatial_axis_count + 1 or 0 in sample_shape:
        kind = "sequences" if spatial_axis_count == 1 else "images"
        axis_names = "length" if spatial_axis_count == 1 else "height, width"
        raise ValueError(
            f"X must hold non-empty {kind}, with shape (n_samples, {axis_names}) or "
            f"(n_samples, {axis_names}, channels); got shape {batch_shape}."
        )
    return (*sample_shape, 1) if len(sample_shape) == spatial_axis_count else sample_shape


@register_model
class ConvNetClassifier(BaseNetworkClassifier, BaseConvNet):
    """A convolutional network that classifies images.

    `X` has shape (n_samples, height, width) or (n_samples, height, width, channels). With 1-D
    layers, it has shape (n_samples, length) or (n_samples, length, channels). The output
    layer is that of `MLPClassifier`, except that a one-hot `y` uses a softmax.

    Parameters
    ----------
    layers : sequence of memistor.layers.Layer, default=None
        The hidden layers; the model adds the output layer. None is
        `[Conv2D(16, 3, padding="same"), MaxPool2D(2), Dense(64)]`.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        Adam and SGD update the weights after each batch. L-BFGS uses all samples in each iteration.
    alpha : float, default=0.0001
        The strength of the L2 penalty, which is divided by the number of samples in a batch.
    batch_size : int or "auto", default="auto"
        The number of samples per update of SGD or Adam, at most `n_samples`. "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        SGD's schedule. "invscaling" uses `learning_rate_init / (t_ + 1) ** power_t`. "adaptive"
        divides the rate by 5 whenever training would stop, until the rate is at most 1e-6.
    learning_rate_init : float, default=0.001
        The initial learning rate of SGD or Adam.
    power_t : float, default=0.5
        The exponent of `learning_rate="invscaling"`.
    max_iter : int, default=200
        The maximum number of epochs, or L-BFGS iterations, in one call of `fit`.
    shuffle : bool, default=True
        Whether SGD and Adam use a new random sample order in each epoch.
    random_state : int, numpy.random.RandomState or numpy.random.Generator, default=None
        Seeds the initial weights, the validation split, the sample order and dropout.
    tol : float, default=1e-4
        For SGD and Adam, the smallest change of the loss or validation score that counts as an
        improvement. For L-BFGS, the largest absolute gradient component at convergence.
    verbose : bool, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` resumes from the current weights and optimizer state.
    momentum : float, default=0.9
        SGD's momentum, from 0 to 1.
    nesterovs_momentum : bool, default=True
        Whether SGD uses Nesterov momentum rather than classical momentum.
    early_stopping : bool, default=False
        Whether training stops when the score on a validation set no longer improves. The fitted
        weights are then those with the best score.
    validation_fraction : float, default=0.1
        The fraction of the samples that `early_stopping` holds out, unless `fit` receives `X_val`.
    beta_1 : float, default=0.9
        The decay rate of Adam's first moments, in [0, 1).
    beta_2 : float, default=0.999
        The decay rate of Adam's second moments, in [0, 1).
    epsilon : float, default=1e-8
        The constant in the denominator of Adam's update.
    n_iter_no_change : int or inf, default=10
        SGD, Adam and early stopping end after more than this many epochs without improvement.
    max_fun : int, default=15000
        The maximum number of loss evaluations by L-BFGS.
    init : {"glorot", "he", "nguyen_widrow"} or list of (W, b), default="glorot"
        The initialization scheme, or each layer's initial weights in the layout of `coefs_` and
        `intercepts_`.
    dropout : float, default=0.0
        The probability that a unit of a dense hidden layer is set to zero during training. L-BFGS
        does not support dropout.
    class_weight : dict or "balanced", default=None
        A weight per class label, which multiplies `sample_weight`. "balanced" gives every class the
        same total weight.
    dtype : {float32, float64}, default=float32
        The type in which the model computes, regardless of the type of `X`.
    callback : callable, default=None
        Called as `callback(model)` after each epoch. Training stops if it returns True.
    standardize : bool or "auto", default="auto"
        Whether the solver works on standardized data. "auto" rescales only data of unusual
        magnitude, and never with given initial weights. `coefs_`, `intercepts_` and the predictions
        are always in the units of the data.
    data_format : {"auto", "channels_last", "channels_first"}, default="auto"
        The position of the channel axis in `X`. "auto" is "channels_last", but `fit` raises an
        error if `X` has a channel axis, axis 1 has length 1 or 3, and the last is longer than 4.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels, or the column indices of a multilabel `y`.
    coefs_ : list of ndarray
        The weights of each convolution, of shape (*kernel_size, channels, filters), and of each
        `Dense` layer and the output layer, of shape (n_inputs, n_units), in layer order.
    intercepts_ : list of ndarray of shape (n_units,)
        The biases of the same layers.
    input_shape_ : tuple of int
        The shape of one sample: (height, width, channels), (length, channels) with 1-D layers, or
        (n_features,) for a table.
    has_channel_axis_ : bool
        Whether `X` had an axis for the channels in `fit`.
    n_features_in_ : int
        The number of values in one sample.
    n_layers_ : int
        The number of layers with weights, plus 1 for the input.
    n_outputs_ : int
        The number of output units.
    out_activation_ : str
        The activation function of the output layer.
    loss_ : float
        The loss of the last epoch or iteration, including the penalty.
    loss_curve_ : list of float
        The loss of every epoch or iteration, including those of earlier calls that were resumed.
    best_loss_ : float or None
        The lowest loss of SGD or Adam without early stopping.
    validation_scores_ : list of float or None
        The validation score of every epoch with early stopping.
    best_validation_score_ : float or None
        The validation score of the fitted weights, with early stopping.
    validation_loss_curve_ : list of float or None
        The validation loss, without the penalty, for each entry of `loss_curve_`.
    best_epoch_ : int or None
        The position in `loss_curve_`, counted from 1, of the weights that early stopping kept.
    n_iter_ : int
        The number of epochs or iterations in the last training call.
    t_ : int
        The number of samples that SGD and Adam have processed.

    See Also
    --------
    ConvNetRegressor : The same network for real-valued targets.
    MLPClassifier : A classifier for tabular data.

    References
    ----------
    LeCun, Y., Bottou, L., Bengio, Y. and Haffner, P. (1998). Gradient-based learning applied to
    document recognition. Proceedings of the IEEE 86(11), 2278-2324.

    Examples
    --------
    >>> stripes = np.indices((6, 6)) % 2
    >>> model = ConvNetClassifier([Conv2D(4, 2), MaxPool2D(5)], solver="lbfgs", random_state=0)
    >>> model.fit(stripes, ["horizontal", "vertical"]).predict(1 - stripes)
    array(['horizontal', 'vertical'], dtype='<U10')
    """

    _param_constraints: ClassVar[dict[str, Constraint]] = (
        BaseNetworkClassifier._param_constraints | BaseConvNet._param_constraints
    )
    _reads_one_hot = True

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        solver: SolverName = "adam",
        alpha: float = 0.0001,
        batch_size: int | Literal["auto"] = "auto",
        learning_rate: LearningRateSchedule = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        init: WeightInit = "glorot",
        dropout: float = 0.0,
        class_weight: ClassWeight | None = None,
        dtype: DTypeLike = np.float32,
        callback: Callback = None,
        standardize: StandardizeMode = "auto",
        data_format: DataFormat = "auto",
    ) -> None:
        self._store_params(locals())


@register_model
class ConvNetRegressor(BaseNetworkRegressor, BaseConvNet):
    """A convolutional network that predicts one or several real values from an image.

    `X` has shape (n_samples, height, width) or (n_samples, height, width, channels). The output
    layer and loss are those of `MLPRegressor`.

    Parameters
    ----------
    layers : sequence of memistor.layers.Layer, default=None
        The hidden layers; the model adds the output layer. None is
        `[Conv2D(16, 3, padding="same"), MaxPool2D(2), Dense(64)]`.
    loss : {"squared_error", "poisson", "absolute_error", "cross_entropy"}, default="squared_error"
        "poisson" uses an exponential output, and requires non-negative targets. "cross_entropy"
        requires a sigmoid or softmax `output_activation`, and targets between 0 and 1.
    solver : {"adam", "sgd", "lbfgs", "lm"}, default="adam"
        Adam and SGD update the weights after each batch. L-BFGS uses all samples in each iteration.
        So does "lm" (Levenberg-Marquardt), for squared error and dense layers with at most 5,000
        weights and biases.
    alpha : float or "auto", default=0.0001
        The strength of the L2 penalty, which is divided by the number of samples in a batch.
        With `solver="lm"`, "auto" estimates it from the data (Bayesian regularization).
    batch_size : int or "auto", default="auto"
        The number of samples per update of SGD or Adam, at most `n_samples`. "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        SGD's schedule. "invscaling" uses `learning_rate_init / (t_ + 1) ** power_t`. "adaptive"
        divides the rate by 5 whenever training would stop, until the rate is at most 1e-6.
    learning_rate_init : float, default=0.001
        The initial learning rate of SGD or Adam.
    power_t : float, default=0.5
        The exponent of `learning_rate="invscaling"`.
    max_iter : int, default=200
        The maximum number of epochs, or full-batch iterations, in one call of `fit`.
    shuffle : bool, default=True
        Whether SGD and Adam use a new random sample order in each epoch.
    random_state : int, numpy.random.RandomState or numpy.random.Generator, default=None
        Seeds the initial weights, the validation split, the sample order and dropout.
    tol : float, default=1e-4
        For SGD and Adam, the smallest change of the loss or validation score that counts as an
        improvement. For L-BFGS, the largest absolute gradient component at convergence. For
        "lm", the largest cosine between the residuals and a column of their Jacobian.
    verbose : bool, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether `fit` resumes from the current weights and optimizer state.
    momentum : float, default=0.9
        SGD's momentum, from 0 to 1.
    nesterovs_momentum : bool, default=True
        Whether SGD uses Nesterov momentum rather than classical momentum.
    early_stopping : bool, default=False
        Whether training stops when the score on a validation set no longer improves. The fitted
        weights are then those with the best score.
    validation_fraction : float, default=0.1
        The fraction of the samples that `early_stopping` holds out, unless `fit` receives `X_val`.
    beta_1 : float, default=0.9
        The decay rate of Adam's first moments, in [0, 1).
    beta_2 : float, default=0.999
        The decay rate of Adam's second moments, in [0, 1).
    epsilon : float, default=1e-8
        The constant in the denominator of Adam's update.
    n_iter_no_change : int or inf, default=10
        SGD, Adam and early stopping end after more than this many epochs without improvement.
    max_fun : int, default=15000
        The maximum number of loss evaluations by L-BFGS.
    init : {"glorot", "he", "nguyen_widrow"} or list of (W, b), default="glorot"
        The initialization scheme, or each layer's initial weights in the layout of `coefs_` and
        `intercepts_`.
    dropout : float, default=0.0
        The probability that a unit of a dense hidden layer is set to zero during training. Only
        SGD and Adam support dropout.
    output_activation : str, default="identity"
        Any activation function of a hidden layer, or "softmax" with `loss="cross_entropy"`.
    dtype : {float32, float64}, default=float32
        The type in which the model computes, regardless of the type of `X`.
    callback : callable, default=None
        Called as `callback(model)` after each epoch. Training stops if it returns True.
    standardize : bool or "auto", default="auto"
        Whether the solver works on standardized data. "auto" rescales only data of unusual
        magnitude, and never with given initial weights. `coefs_`, `intercepts_` and the predictions
        are always in the units of the data.
    data_format : {"auto", "channels_last", "channels_first"}, default="auto"
        The position of the channel axis in `X`. "auto" is "channels_last", but `fit` raises an
        error if `X` has a channel axis, axis 1 has length 1 or 3, and the last is longer than 4.

    Attributes
    ----------
    coefs_ : list of ndarray
        The weights of each convolution, of shape (*kernel_size, channels, filters), and of each
        `Dense` layer and the output layer, of shape (n_inputs, n_units), in layer order.
    intercepts_ : list of ndarray of shape (n_units,)
        The biases of the same layers.
    input_shape_ : tuple of int
        The shape of one sample: (height, width, channels), (length, channels) with 1-D layers, or
        (n_features,) for a table.
    has_channel_axis_ : bool
        Whether `X` had an axis for the channels in `fit`.
    n_features_in_ : int
        The number of values in one sample.
    n_layers_ : int
        The number of layers with weights, plus 1 for the input.
    n_outputs_ : int
        The number of output units.
    out_activation_ : str
        The activation function of the output layer.
    loss_ : float
        The loss of the last epoch or iteration, including the penalty.
    loss_curve_ : list of float
        The loss of every epoch or iteration, including those of earlier calls that were resumed.
    best_loss_ : float or None
        The lowest loss of SGD or Adam without early stopping.
    validation_scores_ : list of float or None
        The validation score of every epoch with early stopping.
    best_validation_score_ : float or None
        The validation score of the fitted weights, with early stopping.
    validation_loss_curve_ : list of float or None
        The validation loss, without the penalty, for each entry of `loss_curve_`.
    best_epoch_ : int or None
        The position in `loss_curve_`, counted from 1, of the weights that early stopping kept.
    alpha_ : float
        The estimated strength of the penalty. It exists only with `alpha="auto"`.
    effective_parameter_count_ : float
        The number of parameters that the data determine. It exists only with `alpha="auto"`.
    n_iter_ : int
        The number of epochs or iterations in the last training call.
    t_ : int
        The number of samples that SGD and Adam have processed.

    See Also
    --------
    ConvNetClassifier : The same network for class labels.
    MLPRegressor : A regressor for tabular data.

    References
    ----------
    LeCun, Y., Bottou, L., Bengio, Y. and Haffner, P. (1998). Gradient-based learning applied to
    document recognition. Proceedings of the IEEE 86(11), 2278-2324.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((50, 4, 4))
    >>> brightness = images.mean(axis=(1, 2))
    >>> layers = [Conv2D(2, 2, activation="identity")]
    >>> model = ConvNetRegressor(layers, solver="lbfgs", random_state=0)
    >>> model.fit(images, brightness).score(images, brightness) > 0.99
    True
    """

    _param_constraints: ClassVar[dict[str, Constraint]] = (
        BaseNetworkRegressor._param_constraints | BaseConvNet._param_constraints
    )

    def __init__(
        self,
        layers: Sequence[Layer] | None = None,
        *,
        loss: RegressionLoss = "squared_error",
        solver: SolverName = "adam",
        alpha: float | Literal["auto"] = 0.0001,
        batch_size: int | Literal["auto"] = "auto",
        learning_rate: LearningRateSchedule = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
        init: WeightInit = "glorot",
        dropout: float = 0.0,
        output_activation: ActivationName | Literal["softmax"] = "identity",
        dtype: DTypeLike = np.float32,
        callback: Callback = None,
        standardize: StandardizeMode = "auto",
        data_format: DataFormat = "auto",
    ) -> None:
        self._store_params(locals())

    def _match_target_precision(self, X: DenseOrCSR, y: MatrixLike) -> DenseOrCSR:
        """Raise instead of promoting `X`, because the `dtype` parameter fixes the precision."""
        if X.dtype == np.float32 and not hasattr(self, "_training"):
            targets, _ = validate_regression_targets(y, X.shape[0], np.float64, type(self).__name__)
            if is_float32_too_coarse(targets, default_range=np.inf):
                raise ValueError(
                    "y varies too little relative to its magnitude for dtype=float32; "
                    "pass dtype=np.float64, or subtract the mean of y."
                )
        return X
