"""The multilayer perceptrons."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

import memistor._memistor as _native
from memistor._base import register_model
from memistor._feedforward.base import BaseNetwork
from memistor._feedforward.class_targets import ClassWeight
from memistor._feedforward.classifier import BaseNetworkClassifier
from memistor._feedforward.format_v1 import migrate_mlp
from memistor._feedforward.initialization import WeightInit
from memistor._feedforward.layer_specs import DenseSpec, InferenceSpec
from memistor._feedforward.parameters import SolverName
from memistor._feedforward.prediction import VALUES_PER_BLOCK
from memistor._feedforward.regressor import BaseNetworkRegressor, RegressionLoss
from memistor._feedforward.sklearn_conversion import convert_to_sklearn
from memistor._feedforward.standardization import StandardizeMode
from memistor._feedforward.stochastic_solver import LearningRateSchedule
from memistor._typing import Array, Callback, FloatArray, MatrixLike, RandomStateLike
from memistor._validation import as_contiguous
from memistor._validation.constraints import POSITIVE_INT, Constraint, OneOf, SequenceOf
from memistor.layers import ACTIVATIONS, ActivationName, Dense, Layer

_DTYPES = {name: np.dtype(name) for name in ("float32", "float64")}
"""Parsing the name would take a twentieth of a prediction for one sample."""


class BaseMLP(BaseNetwork):
    """A network of dense hidden layers that share one activation function."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "hidden_layer_sizes": POSITIVE_INT | SequenceOf(POSITIVE_INT),
        "activation": OneOf(*ACTIVATIONS),
    }
    _migrate_format_v1 = staticmethod(migrate_mlp)

    @classmethod
    def from_sklearn(cls, fitted: BaseEstimator) -> Self:
        """Create a model with the parameters and a copy of the weights of a scikit-learn MLP.

        Parameters
        ----------
        fitted : sklearn.neural_network.MLPClassifier or MLPRegressor
            A fitted estimator with the same class name as this class.

        Returns
        -------
        model : estimator
            A fitted model. Further training starts with a new optimizer state.
        """
        check_is_fitted(fitted)
        if is_classifier(fitted) != is_classifier(cls()):
            raise ValueError(
                f"fitted must be a scikit-learn {cls.__name__}; got {type(fitted).__name__}."
            )
        model = cls(**fitted.get_params())
        weight_shapes = [W.shape for W in fitted.coefs_]
        model._initialize_state(weight_shapes, fitted.coefs_[0].dtype, target_names=None)
        for name in cls._get_schema().annotations:
            if name.endswith("_") and name in vars(fitted):
                setattr(model, name, copy.deepcopy(getattr(fitted, name)))
        return model

    def to_sklearn(self) -> BaseEstimator:
        """Create a fitted scikit-learn MLP that makes the same predictions.

        It has a copy of the weights. Training options that scikit-learn lacks are omitted.

        Returns
        -------
        model : sklearn.neural_network.MLPClassifier or MLPRegressor
            The estimator with the same class name as this model.

        Raises
        ------
        ValueError
            If scikit-learn cannot represent `activation` or `output_activation`.
        """
        return convert_to_sklearn(self)

    def _get_hidden_layers(self) -> Sequence[Layer]:
        return [
            Dense(units, self.activation) for units in np.ravel(self.hidden_layer_sizes).tolist()
        ]

    def _infer_architecture(self) -> np.dtype[Any]:
        self.__dict__.setdefault("n_features_in_", len(self.coefs_[0]))
        return np.asarray(self.coefs_[0]).dtype

    def _get_inference_specs(self) -> Sequence[InferenceSpec]:
        # As in scikit-learn, the layers follow the public attributes, which the user may edit.
        layer_sizes = (self.n_features_in_, *map(len, self.intercepts_))
        specs = [
            DenseSpec(input_size=input_size, unit_count=unit_count, activation=self.activation)
            for input_size, unit_count in pairwise(layer_sizes)
        ]
        specs[-1].activation = self.out_activation_
        return specs

    def _predict(self, X: MatrixLike, postprocess: Callable[[FloatArray], Array]) -> Array:
        """Pass one dense block to the extension directly, without building the layers in Python."""
        self._check_fitted()
        dtype = _DTYPES[self._training.dtype]
        # Validation and conversion would return such an array unchanged.
        is_canonical = (
            type(X) is np.ndarray
            and X.dtype is dtype
            and X.shape[1:] == (self.n_features_in_,)
            and X.size > 0
            and X.flags.c_contiguous
            and not hasattr(self, "feature_names_in_")
        )
        samples: Any = X if is_canonical else self._validate_samples(X, reset=False)
        n_outputs = self.n_outputs_
        if (
            type(samples) is np.ndarray
            and samples.size + len(samples) * n_outputs <= VALUES_PER_BLOCK
        ):
            if not is_canonical:
                samples = as_contiguous(samples, dtype, "X")
            try:
                outputs = _native.compute_mlp_outputs(
                    self.coefs_, self.intercepts_, self.activation, self.out_activation_, samples
                )
            except TypeError, ValueError:
                pass  # The general path converts edited weights, and reports every error.
            else:
                if outputs.shape[1] == n_outputs:
                    return postprocess(outputs)
        return self._predict_in_blocks(samples, postprocess)


@register_model
class MLPClassifier(BaseNetworkClassifier, BaseMLP):
    """A multilayer perceptron trained on cross-entropy, compatible with scikit-learn's.

    Two classes use one sigmoid output, and more use a softmax. A 0/1 matrix of labels uses one
    sigmoid output per column. The model computes in float32 if `X` is float32, else in float64.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer.
    activation : str, default="relu"
        The activation function of the hidden layers: "relu", "tanh", "logistic" (or "sigmoid"),
        "bipolar_sigmoid", "elu", "softplus", "softsign" or "identity".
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
        `intercepts_`. "glorot" draws the same weights as scikit-learn for the same seed.
    dropout : float, default=0.0
        The probability that a unit of a dense hidden layer is set to zero during training. L-BFGS
        does not support dropout.
    class_weight : dict or "balanced", default=None
        A weight per class label, which multiplies `sample_weight`. "balanced" gives every class the
        same total weight.
    callback : callable, default=None
        Called as `callback(model)` after each epoch. Training stops if it returns True.
    standardize : bool or "auto", default="auto"
        Whether the solver works on standardized data. "auto" rescales only data of unusual
        magnitude, and never with given initial weights. `coefs_`, `intercepts_` and the predictions
        are always in the units of the data.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels, or the column indices of a multilabel `y`.
    coefs_ : list of ndarray of shape (n_inputs, n_units)
        The weights of each hidden layer and of the output layer.
    intercepts_ : list of ndarray of shape (n_units,)
        The biases of the same layers.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if `X` was a data frame whose column names are all strings.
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
    MLPRegressor : The same network for real-valued targets.
    ConvNetClassifier : A classifier for images.

    References
    ----------
    Rumelhart, D. E., Hinton, G. E. and Williams, R. J. (1986). Learning representations by
    back-propagating errors. Nature 323, 533-536.

    Kingma, D. P. and Ba, J. (2015). Adam: a method for stochastic optimization. ICLR.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> y = ["same", "differ", "differ", "same"]
    >>> MLPClassifier(16, learning_rate_init=0.05, random_state=0).fit(X, y).predict([[0, 1]])
    array(['differ'], dtype='<U6')
    """

    _param_constraints: ClassVar[dict[str, Constraint]] = (
        BaseNetworkClassifier._param_constraints | BaseMLP._param_constraints
    )
    loss = "log_loss"

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: ActivationName = "relu",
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
        callback: Callback = None,
        standardize: StandardizeMode = "auto",
    ) -> None:
        self._store_params(locals())


@register_model
class MLPRegressor(BaseNetworkRegressor, BaseMLP):
    """A multilayer perceptron for one or several real targets, compatible with scikit-learn's.

    Each update follows the loss summed over the outputs and averaged over the batch, with the
    squared error halved. `loss_` also averages the squared or absolute error over the outputs. The
    model computes in float32 if `X` is float32 and that type can resolve `y`, else in float64.

    Parameters
    ----------
    loss : {"squared_error", "poisson", "absolute_error", "cross_entropy"}, default="squared_error"
        "poisson" uses an exponential output, and requires non-negative targets. "cross_entropy"
        requires a sigmoid or softmax `output_activation`, and targets between 0 and 1.
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The number of units in each hidden layer.
    activation : str, default="relu"
        The activation function of the hidden layers: "relu", "tanh", "logistic" (or "sigmoid"),
        "bipolar_sigmoid", "elu", "softplus", "softsign" or "identity".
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
        `intercepts_`. "glorot" draws the same weights as scikit-learn for the same seed.
    dropout : float, default=0.0
        The probability that a unit of a dense hidden layer is set to zero during training. Only
        SGD and Adam support dropout.
    output_activation : str, default="identity"
        Any activation function of a hidden layer, or "softmax" with `loss="cross_entropy"`.
    callback : callable, default=None
        Called as `callback(model)` after each epoch. Training stops if it returns True.
    standardize : bool or "auto", default="auto"
        Whether the solver works on standardized data. "auto" rescales only data of unusual
        magnitude, and never with given initial weights. `coefs_`, `intercepts_` and the predictions
        are always in the units of the data.

    Attributes
    ----------
    coefs_ : list of ndarray of shape (n_inputs, n_units)
        The weights of each hidden layer and of the output layer.
    intercepts_ : list of ndarray of shape (n_units,)
        The biases of the same layers.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, if `X` was a data frame whose column names are all strings.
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
    MLPClassifier : The same network for class labels.
    ConvNetRegressor : A regressor for images.

    References
    ----------
    Rumelhart, D. E., Hinton, G. E. and Williams, R. J. (1986). Learning representations by
    back-propagating errors. Nature 323, 533-536.

    Kingma, D. P. and Ba, J. (2015). Adam: a method for stochastic optimization. ICLR.

    Examples
    --------
    The textbook network, which learns XOR with an update after each sample:

    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> y = [0, 1, 1, 0]
    >>> model = MLPRegressor(
    ...     hidden_layer_sizes=4, activation="sigmoid", output_activation="sigmoid", solver="sgd",
    ...     batch_size=1, alpha=0, learning_rate_init=0.5, nesterovs_momentum=False,
    ...     max_iter=5000, tol=1e-6, n_iter_no_change=500, random_state=0,
    ... )
    >>> model.fit(X, y).predict(X).round()
    array([0., 1., 1., 0.])
    """

    _param_constraints: ClassVar[dict[str, Constraint]] = (
        BaseNetworkRegressor._param_constraints | BaseMLP._param_constraints
    )

    def __init__(
        self,
        loss: RegressionLoss = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: ActivationName = "relu",
        *,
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
        callback: Callback = None,
        standardize: StandardizeMode = "auto",
    ) -> None:
        self._store_params(locals())
