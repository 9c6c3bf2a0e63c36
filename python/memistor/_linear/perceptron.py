"""Rosenblatt's perceptron."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from memistor._base import register_model
from memistor._ffi import LinearTrainingConfig
from memistor._linear.base import INITIAL_WEIGHTS, InitialWeights
from memistor._linear.classifier import BaseLinearClassifier
from memistor._linear.state import TrainingState
from memistor._linear.training import LearningRule, Trainer, compute_loss
from memistor._linear.training_data import TrainingData
from memistor._typing import Callback, MatrixLike, RandomStateLike
from memistor._validation import to_native_matrix
from memistor._validation.constraints import BOOLEAN, NON_NEGATIVE, UNIT_INTERVAL, Constraint, OneOf

_MAX_STEP_COUNT = 2**62


@dataclass(kw_only=True)
class PerceptronRule(LearningRule):
    learning_rate: float
    threshold: float
    average: bool

    def initialize_state(self, state: TrainingState, data: TrainingData) -> None:
        if self.average:
            state.averaging_offsets = np.zeros(state.weights.shape)

    def prepare_training(self, state: TrainingState, data: TrainingData) -> LinearTrainingConfig:
        if self.average != (state.averaging_offsets is not None):
            raise ValueError(
                f"average cannot change between calls to partial_fit; got {self.average}. "
                "Call fit to start again."
            )
        return LinearTrainingConfig(
            rule="perceptron",
            samples=to_native_matrix(data.X),
            targets=data.targets,
            sample_weight=data.sample_weight,
            learning_rate=self.learning_rate,
            threshold=self.threshold,
        )

    def create_trainer(self, state: TrainingState, data: TrainingData) -> Trainer:
        return (AveragingTrainer if self.average else Trainer)(self, state, data)

    def get_convergence_hint(self) -> str:
        return (
            "The classes may not be linearly separable. If they are, increase max_iter or scale X."
        )


class AveragingTrainer(Trainer):
    """Reports convergence only if the mean weights also classify every sample correctly."""

    def run_epochs(
        self, first_epoch: int, max_epochs: int, shuffle: bool
    ) -> tuple[list[float], bool]:
        losses, has_converged = super().run_epochs(first_epoch, max_epochs, shuffle)
        config = replace(self.config, threshold=0.0)
        while has_converged and compute_loss(self.state.compute_public_weights(), config, 1.0) > 0:
            if self.data.is_partial_fit or 2 * self.state.step_count > _MAX_STEP_COUNT:
                return losses, False
            # Further epochs would make no update, so they only add steps to the mean.
            self.state.step_count *= 2
        return losses, has_converged


@register_model
class Perceptron(BaseLinearClassifier):
    """Linear classifier that updates its weights on each misclassified sample.

    Training stops after an epoch without an update. Such an epoch is reached if and only if each
    class is linearly separable from the others.

    Parameters
    ----------
    learning_rate : float in (0, 1], default=1.0
        The factor of each update.
    threshold : float, default=0.0
        The non-negative margin. A net input within ±`threshold` gives the output 0, which counts
        as an error.
    max_iter : int, default=1000
        The maximum number of epochs.
    shuffle : bool, default=True
        Whether each epoch presents the samples in a new random order.
    average : bool, default=False
        Whether `coef_` is the mean of the weights after each sample, which is more stable on
        non-separable data. On separable data, `fit` extends the mean until it makes no error.
    init : "zeros" or tuple of (coef, intercept), default="zeros"
        The initial weights. Given weights have the shapes of `coef_` and `intercept_`.
    random_state : int, RandomState, Generator or None, default=None
        The seed of the sample order.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, default=None
        Called with the model after each epoch. Training stops if it returns True.

    Attributes
    ----------
    coef_ : ndarray of shape (n_units, n_features)
        The weights. `n_units` is 1 for two classes, and otherwise `n_classes`.
    intercept_ : ndarray of shape (n_units,)
        The biases.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    converged_ : bool
        Whether the last epoch made no update.
    loss_curve_ : list of float
        The number of errors in each epoch, summed over the units.
    n_iter_ : int
        The number of epochs in the last call to `fit` or `partial_fit`.
    n_features_in_ : int
        The number of features seen during fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names, if `X` had string column names.

    See Also
    --------
    Adaline : Minimizes the squared error of the net input.

    References
    ----------
    F. Rosenblatt, "The perceptron: a probabilistic model for information storage and
    organization in the brain", Psychological Review 65(6), pp. 386-408, 1958.

    Examples
    --------
    >>> X, y = [[1, 1], [1, 0], [0, 1], [0, 0]], [1, 0, 0, 0]
    >>> model = Perceptron(threshold=0.2, shuffle=False).fit(X, y)
    >>> model.coef_, model.intercept_, model.n_iter_
    (array([[2., 3.]]), array([-4.]), 10)
    """

    converged_: bool
    """Whether the last epoch made no update."""

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "learning_rate": UNIT_INTERVAL,
        "threshold": NON_NEGATIVE,
        "average": BOOLEAN,
        "init": OneOf("zeros") | INITIAL_WEIGHTS,
    }
    _decision_operator = np.greater

    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        threshold: float = 0.0,
        max_iter: int = 1000,
        shuffle: bool = True,
        average: bool = False,
        init: Literal["zeros"] | InitialWeights = "zeros",
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.threshold = threshold
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.average = average
        self.init = init
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    def activate(self, X: MatrixLike) -> NDArray[np.int8]:
        """Compute the three-valued outputs of the units.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of int8 of shape (n_samples, n_classes) or (n_samples,)
            +1 where the net input exceeds `threshold`, −1 where it is below `-threshold`, and
            otherwise 0. A vector for two classes.
        """
        self._validate_params()
        net_input = self.decision_function(X)
        # A Python float would be rounded to float32 for the comparison with a float32 array.
        threshold = np.float64(self.threshold)
        return (net_input > threshold).view(np.int8) - (net_input < -threshold).view(np.int8)

    def _create_rule(self) -> PerceptronRule:
        return PerceptronRule(
            learning_rate=self.learning_rate, threshold=self.threshold, average=self.average
        )

    def _update_fitted_attributes(self, has_converged: bool) -> None:
        super()._update_fitted_attributes(has_converged)
        self.converged_ = has_converged
