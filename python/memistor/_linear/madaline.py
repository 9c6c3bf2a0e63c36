"""Widrow and Hoff's Madaline, with the original learning rule MRI."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from memistor._base import register_model
from memistor._ffi import LinearTrainingConfig
from memistor._linear.base import INITIAL_WEIGHTS, InitialWeights
from memistor._linear.classifier import BaseLinearClassifier
from memistor._linear.scaling import create_scaler, scale_samples, update_moments
from memistor._linear.state import TrainingState
from memistor._linear.training import LearningRule, draw_small_weights
from memistor._linear.training_data import TrainingData
from memistor._typing import Callback, FloatArray, MatrixLike, RandomStateLike
from memistor._validation import to_native_matrix
from memistor._validation.constraints import POSITIVE, POSITIVE_INT, Constraint, OneOf


@dataclass(kw_only=True)
class MadalineRule(LearningRule):
    n_hidden: int
    learning_rate: float
    has_random_init: bool

    def uses_scaler(self) -> bool:
        return self.has_random_init

    def initialize_state(self, state: TrainingState, data: TrainingData) -> None:
        if self.has_random_init:
            state.scaler = create_scaler(data.drop_zero_weight_samples())
            state.weights += draw_small_weights(state)
            # A constant feature gets no update, so its weight must start at zero.
            state.weights[:, :-1] *= state.scaler.moments.std > 0

    def prepare_training(self, state: TrainingState, data: TrainingData) -> LinearTrainingConfig:
        X = data.X
        scaling = None
        if state.scaler is not None:
            update_moments(state, state.scaler, data.drop_zero_weight_samples().X)
            X, scaling = scale_samples(state.scaler, X)
        return LinearTrainingConfig(
            rule="madaline",
            samples=to_native_matrix(X),
            targets=data.targets,
            sample_weight=data.sample_weight,
            learning_rate=self.learning_rate,
            hidden_count=self.n_hidden,
            scaling=scaling,
        )

    def get_convergence_hint(self) -> str:
        return "The rule MRI need not converge. Increase n_hidden, or change random_state."


@register_model
class Madaline(BaseLinearClassifier):
    """A layer of Adalines whose outputs are combined by a fixed OR, trained with the rule MRI.

    Only a misclassified sample causes an update. If its target is +1, the hidden unit whose net
    input is nearest to 0 moves toward +1. Otherwise, every active hidden unit moves toward −1. More
    than two classes get one such network each, and the largest net input wins.

    Parameters
    ----------
    n_hidden : int, default=2
        The number of hidden units per network.
    learning_rate : float, default=0.5
        The rate α of the delta rule. Where `α * (‖x‖² + 1)` is 2 or more, that step would
        increase the unit's error, so the rate `1 / (‖x‖² + 1)` replaces it.
    init : "random" or tuple of (coef, intercept), default="random"
        With "random", the weights start small and train on standardized features. Given weights
        have the shapes of `coef_` and `intercept_`, and train on the raw features.
    max_iter : int, default=1000
        The maximum number of epochs. Training stops after an epoch without an update.
    shuffle : bool, default=True
        Whether each epoch presents the samples in a new random order.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the initial weights and of the sample order.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, default=None
        Called with the model after each epoch. Training stops if it returns True.

    Attributes
    ----------
    coef_ : ndarray of shape (n_networks * n_hidden, n_features)
        The weights of the hidden units, in the units of the data. `n_networks` is 1 for two
        classes, and otherwise `n_classes`.
    intercept_ : ndarray of shape (n_networks * n_hidden,)
        The biases of the hidden units.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    converged_ : bool
        Whether the last epoch made no update.
    loss_curve_ : list of float
        The number of errors in each epoch, summed over the networks.
    n_iter_ : int
        The number of epochs in the last training call.
    n_features_in_ : int
        The number of features.

    References
    ----------
    L. Fausett, Fundamentals of Neural Networks, Prentice Hall, 1994, chapter 2.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [-1, 1, 1, -1]
    >>> init = ([[0.05, 0.2], [0.1, 0.2]], [0.3, 0.15])
    >>> Madaline(init=init, shuffle=False).fit(X, y).predict(X)
    array([-1,  1,  1, -1])
    """

    converged_: bool
    """Whether the last epoch made no update."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "n_hidden": POSITIVE_INT,
        "learning_rate": POSITIVE,
        "init": OneOf("random") | INITIAL_WEIGHTS,
    }

    def __init__(
        self,
        n_hidden: int = 2,
        *,
        learning_rate: float = 0.5,
        init: Literal["random"] | InitialWeights = "random",
        max_iter: int = 1000,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.learning_rate = learning_rate
        self.init = init
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    def decision_function(self, X: MatrixLike) -> FloatArray:
        """Compute the largest net input of each network's hidden units.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            One column per class. For two classes, a vector that is non-negative for `classes_[1]`.
        """
        net_input = self._compute_net_input(X)
        # The fitted shapes decide, because `n_hidden` may have been changed since `fit`.
        n_hidden = net_input.shape[1] // self._count_outputs()
        scores = np.ascontiguousarray(net_input[:, ::n_hidden])
        for unit in range(1, n_hidden):
            np.maximum(scores, net_input[:, unit::n_hidden], out=scores)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _count_units(self) -> int:
        return self._count_outputs() * int(self.n_hidden)

    def _is_valid_unit_count(self, n_units: int) -> bool:
        return n_units % self._count_outputs() == 0

    def _create_rule(self) -> MadalineRule:
        return MadalineRule(
            n_hidden=int(self.n_hidden),
            learning_rate=self.learning_rate,
            has_random_init=isinstance(self.init, str),
        )

    def _update_fitted_attributes(self, has_converged: bool) -> None:
        super()._update_fitted_attributes(has_converged)
        self.converged_ = has_converged
