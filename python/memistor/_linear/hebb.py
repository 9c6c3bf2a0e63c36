"""The Hebb net."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from sklearn.utils import Tags

from memistor._base import register_model
from memistor._ffi import LinearTrainingConfig
from memistor._linear.classifier import BaseLinearClassifier
from memistor._linear.state import TrainingState
from memistor._linear.training import LearningRule
from memistor._linear.training_data import TrainingData
from memistor._typing import Callback
from memistor._validation import to_native_matrix
from memistor._validation.constraints import Constraint, OneOf


@dataclass(kw_only=True)
class HebbRule(LearningRule):
    negative_target: float

    def prepare_training(self, state: TrainingState, data: TrainingData) -> LinearTrainingConfig:
        return LinearTrainingConfig(
            rule="hebb",
            samples=to_native_matrix(data.X),
            targets=data.targets,
            sample_weight=data.sample_weight,
            negative_target=self.negative_target,
        )


@register_model
class HebbNet(BaseLinearClassifier):
    """Linear classifier trained in one pass with the Hebb rule, `w += t * x` and `b += t`.

    It suits −1/+1 features and classes of similar size. It can fail on linearly separable data.

    Parameters
    ----------
    targets : {"bipolar", "binary"}, default="bipolar"
        Whether a unit's target t for the other classes is −1 or 0. A target of 0 causes no update.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable, default=None
        Called with the model after the pass.

    Attributes
    ----------
    coef_ : ndarray of shape (n_units, n_features)
        The weights. `n_units` is 1 for two classes, and otherwise `n_classes`.
    intercept_ : ndarray of shape (n_units,)
        The biases.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    loss_curve_ : list of float
        For each pass, the number of outputs that were wrong just before their update.
    n_iter_ : int
        The number of passes in the last training call, which is always 1.
    n_features_in_ : int
        The number of features seen during fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names, if `X` had string column names.

    See Also
    --------
    Perceptron : Converges on any linearly separable data.

    References
    ----------
    D. O. Hebb, "The Organization of Behavior", Wiley, 1949.

    L. Fausett, "Fundamentals of Neural Networks", Prentice Hall, 1994, chapter 2.

    Examples
    --------
    >>> model = HebbNet().fit([[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, -1, -1, -1])
    >>> model.coef_, model.intercept_
    (array([[2., 2.]]), array([-2.]))
    """

    _param_constraints: ClassVar[dict[str, Constraint]] = {"targets": OneOf("bipolar", "binary")}

    def __init__(
        self,
        *,
        targets: Literal["bipolar", "binary"] = "bipolar",
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        self.targets = targets
        self.verbose = verbose
        self.callback = callback

    def _create_rule(self) -> HebbRule:
        return HebbRule(negative_target=0.0 if self.targets == "binary" else -1.0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
