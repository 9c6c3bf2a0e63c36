"""The restricted Boltzmann machine with binary units."""

import sys
import threading
from collections.abc import Callable
from typing import ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

import memistor._memistor as _native
from memistor._base import BaseModel, register_model, transactional_fit
from memistor._ffi import RBMParameters
from memistor._random import create_rng, draw_seed, draw_uniform
from memistor._state import MaybeAbsent, State
from memistor._training import open_progress_bar
from memistor._training.locks import get_training_lock
from memistor._typing import (
    BoolArray,
    DenseOrCSR,
    FloatArray,
    IntArray,
    MatrixLike,
    RandomStateLike,
)
from memistor._validation import (
    add_batch_axis,
    as_contiguous,
    as_finite_array,
    as_finite_matrix,
    check_fitted,
    get_float_dtype,
    to_native_matrix,
    validate_features_allow_sparse,
)
from memistor._validation.constraints import (
    NON_NEGATIVE_INT,
    POSITIVE,
    POSITIVE_INT,
    SEED,
    ArrayOfShape,
    Constraint,
)
from memistor.activations import softplus

_INITIAL_WEIGHT_STD = 0.01


class RBMTrainingState(State):
    """The position in the random streams of training."""

    seed: int
    """The seed of the initial weights and of the chains."""
    step_count: int = 0
    """The number of updates so far."""


@register_model
class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseModel):
    """A restricted Boltzmann machine with binary visible and hidden units.

    It replaces `sklearn.neural_network.BernoulliRBM`, and likewise trains by persistent
    contrastive divergence. Input is 0/1, or probabilities between 0 and 1.

    Parameters
    ----------
    n_components : int, default=256
        The number of hidden units.
    learning_rate : float, default=0.1
        The step size for the mean gradient of a batch.
    batch_size : int, default=10
        The number of samples per update in `fit`, and the number of persistent chains.
    n_iter : int, default=10
        The number of epochs in `fit`.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the initial weights, of Gibbs sampling and of `score_samples`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weights.
    intercept_hidden_ : ndarray of shape (n_components,)
        The biases of the hidden units.
    intercept_visible_ : ndarray of shape (n_features,)
        The biases of the visible units.
    h_samples_ : ndarray of shape (batch_size, n_components)
        The hidden state of each persistent chain.
    random_state_ : RandomState or Generator
        The generator of `gibbs`, created by its first call.
    n_features_in_ : int
        The number of visible units.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if the training data was a data frame with string column names.

    See Also
    --------
    Hopfield : An energy-based network without hidden units.

    References
    ----------
    T. Tieleman (2008). Training restricted Boltzmann machines using approximations to the
    likelihood gradient. ICML.

    Examples
    --------
    >>> X = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1]]
    >>> BernoulliRBM(2, random_state=0).fit_transform(X).shape
    (4, 2)
    """

    n_features_in_: int
    """The number of visible units."""
    components_: FloatArray
    """The weights, of shape (n_components, n_features)."""
    intercept_hidden_: FloatArray
    """The hidden biases, of shape (n_components,)."""
    intercept_visible_: FloatArray
    """The visible biases, of shape (n_features,)."""
    h_samples_: FloatArray
    """The hidden states of the chains, of shape (batch_size, n_components)."""
    random_state_: MaybeAbsent[np.random.RandomState | np.random.Generator]
    """The generator of `gibbs`."""
    _training: RBMTrainingState

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "n_components": POSITIVE_INT,
        "learning_rate": POSITIVE,
        "batch_size": POSITIVE_INT,
        "n_iter": NON_NEGATIVE_INT,
    }

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: RandomStateLike = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state

    @transactional_fit
    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Train from new random weights, on consecutive batches of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : None
            Ignored. It exists for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted model.
        """
        self._reset_fitted_state()
        samples = self._initialize_parameters(X)
        with open_progress_bar(self, self.n_iter, "epoch") as report_progress:
            if report_progress is None:
                self._run_epochs(samples, self.batch_size, self.n_iter)
            else:
                for epoch in range(self.n_iter):
                    self._run_epochs(samples, self.batch_size, 1)
                    report_progress(epoch + 1)
        return self

    @transactional_fit
    def partial_fit(self, X: MatrixLike, y: None = None) -> Self:
        """Make one update, with all of `X` as the batch.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The batch.
        y : None
            Ignored. It exists for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted model.
        """
        if hasattr(self, "_training"):
            samples = validate_features_allow_sparse(X, self)
            samples = as_finite_matrix(samples, get_float_dtype(self.components_))
        else:
            samples = self._initialize_parameters(X)
        self._run_epochs(samples, samples.shape[0], 1)
        return self

    def transform(self, X: MatrixLike) -> FloatArray:
        """Compute the probability that each hidden unit is on.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The visible states.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The probabilities, in float32 if both `X` and the weights are float32.
        """
        return self._compute_hidden_layer(self._validate_samples(X), "sigmoid")

    def gibbs(self, v: MatrixLike) -> BoolArray:
        """Sample the hidden units given `v`, and then the visible units given those.

        Parameters
        ----------
        v : array-like or sparse matrix of shape (n_samples, n_features) or (n_features,)
            The visible states. After training on a data frame, they may also be an array.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_features,)
            The new visible states, as bool.
        """
        batch, is_single = add_batch_axis(v, "v")
        check_fitted(self)
        # The result has no column names, and must be valid input for the next step.
        if isinstance(batch, np.ndarray) and batch.shape[1:] == (self.n_features_in_,):
            samples = self._convert_samples(batch)
        else:
            samples = self._validate_samples(batch)
        weights = as_contiguous(self.components_.T, samples.dtype)
        with get_training_lock(self):
            if not hasattr(self, "random_state_"):
                self.random_state_ = self._create_generator(np.random.RandomState)
            variates = draw_uniform(self.random_state_, samples.shape[0] * sum(weights.shape))
        states: BoolArray = _native.run_gibbs_step(
            *to_native_matrix(samples),
            weights=weights,
            visible_biases=_validate_biases(self.intercept_visible_, samples),
            hidden_biases=_validate_biases(self.intercept_hidden_, samples),
            variates=variates,
        )
        return states[0] if is_single else states

    def score_samples(self, X: MatrixLike) -> FloatArray:
        """Estimate the pseudo-likelihood of each sample, from one randomly chosen feature.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The visible states.

        Returns
        -------
        ndarray of shape (n_samples,)
            `n_features` times the log-probability of that feature's value given the others.
        """
        samples = self._validate_samples(X)
        n_samples, n_features = samples.shape
        generator = self._create_generator(_SCORE_GENERATOR.reseed)
        features: IntArray
        if isinstance(generator, np.random.RandomState):
            features = generator.randint(0, n_features, (n_samples,))
        else:
            features = generator.integers(0, n_features, (n_samples,))
        changes = 1 - 2 * np.asarray(samples[np.arange(n_samples), features]).ravel()
        net_inputs = self._compute_hidden_layer(samples, "identity")
        flipped_inputs = net_inputs + changes[:, np.newaxis] * self.components_.T[features]
        hidden_terms = softplus(flipped_inputs) - softplus(net_inputs)
        free_energy_drop = changes * self.intercept_visible_[features] + hidden_terms.sum(axis=1)
        scores: FloatArray = -n_features * np.logaddexp(0, free_energy_drop)
        return scores

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _create_generator(
        self, create_random_state: Callable[[int], np.random.RandomState]
    ) -> np.random.RandomState | np.random.Generator:
        """Return scikit-learn's generator for `random_state`, so equal weights sample equally."""
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            return self.random_state
        seed = draw_seed(self.random_state)
        return create_random_state(seed) if seed < 2**32 else create_rng(seed)

    def _initialize_parameters(self, X: MatrixLike) -> DenseOrCSR:
        """Create the fitted state for `X`, and return its validated samples."""
        samples = validate_features_allow_sparse(X, self, reset=True)
        dtype = get_float_dtype(samples)
        samples = as_finite_matrix(samples, dtype)
        self._training = RBMTrainingState(seed=draw_seed(self.random_state))
        shape = self.n_features_in_, self.n_components
        weights = create_rng(self._training.seed).normal(0, _INITIAL_WEIGHT_STD, shape)
        self.components_ = weights.astype(dtype, copy=False).T
        self.intercept_hidden_ = np.zeros(self.n_components, dtype)
        self.intercept_visible_ = np.zeros(self.n_features_in_, dtype)
        self.h_samples_ = np.zeros((self.batch_size, self.n_components), dtype)
        return samples

    def _run_epochs(self, samples: DenseOrCSR, batch_size: int, n_epochs: int) -> None:
        parameters = RBMParameters(
            weights=as_contiguous(self.components_.T, samples.dtype),
            visible_biases=as_contiguous(self.intercept_visible_, samples.dtype),
            hidden_biases=as_contiguous(self.intercept_hidden_, samples.dtype),
            chains=as_contiguous(self.h_samples_, samples.dtype),
        )
        parameters = _native.train_rbm(
            parameters,
            *to_native_matrix(samples),
            learning_rate=self.learning_rate,
            batch_size=batch_size,
            epoch_count=min(n_epochs, sys.maxsize),
            seed=self._training.seed,
            first_step=self._training.step_count,
        )
        self.components_ = parameters["weights"].T
        self.intercept_visible_ = parameters["visible_biases"]
        self.intercept_hidden_ = parameters["hidden_biases"]
        self.h_samples_ = parameters["chains"]
        self._training.step_count += int(n_epochs) * len(range(0, samples.shape[0], batch_size))
        arrays = self.components_.T, self.intercept_visible_, self.intercept_hidden_
        if not all(np.isfinite(_native.compute_max_abs(array)) for array in arrays):
            raise ValueError(
                f"The weights overflow {samples.dtype} with learning_rate={self.learning_rate}. "
                "Lower it, and scale X to values between 0 and 1."
            )

    def _validate_samples(self, X: MatrixLike) -> DenseOrCSR:
        check_fitted(self)
        return self._convert_samples(validate_features_allow_sparse(X, self))

    def _convert_samples(self, samples: DenseOrCSR) -> DenseOrCSR:
        dtype = np.promote_types(get_float_dtype(samples), get_float_dtype(self.components_))
        return as_finite_matrix(samples, dtype)

    def _compute_hidden_layer(
        self, samples: DenseOrCSR, activation: Literal["identity", "sigmoid"]
    ) -> FloatArray:
        return _native.compute_rbm_layer(
            *to_native_matrix(samples),
            weights=as_contiguous(self.components_.T, samples.dtype),
            biases=_validate_biases(self.intercept_hidden_, samples),
            activation=activation,
        )

    def _get_state_constraints(self) -> dict[str, Constraint]:
        n_components = len(self.components_)
        return {
            "components_": ArrayOfShape(None, self.n_features_in_),
            "intercept_hidden_": ArrayOfShape(n_components),
            "intercept_visible_": ArrayOfShape(self.n_features_in_),
            "h_samples_": ArrayOfShape(None, n_components),
            "_training.seed": SEED,
            "_training.step_count": NON_NEGATIVE_INT,
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _validate_biases(biases: FloatArray, samples: DenseOrCSR) -> FloatArray:
    return as_finite_array(biases, "The intercept", samples.dtype)


class _ReusableGenerator(threading.local):
    """One `RandomState` per thread. Seeding it takes a twentieth of the time of creating one."""

    def __init__(self) -> None:
        self._generator = np.random.RandomState(0)

    def reseed(self, seed: int) -> np.random.RandomState:
        self._generator.seed(seed)
        return self._generator


_SCORE_GENERATOR = _ReusableGenerator()
