"""The growing neural gas, which learns prototypes and the graph that connects them."""

from typing import ClassVar, Self

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

import memistor._memistor as _native
from memistor._base import BaseModel, register_model, transactional_fit
from memistor._competitive.codebook import Codebook
from memistor._competitive.kohonen_layer import draw_distinct_samples
from memistor._competitive.prototype_inputs import (
    validate_first_samples,
    validate_weights_and_samples,
)
from memistor._ffi import NeuralGasEpochConfig
from memistor._random import draw_seed, get_epoch_permutation
from memistor._state import State
from memistor._training import run_epochs
from memistor._typing import Callback, FloatArray, IntArray, MatrixLike, RandomStateLike
from memistor._validation import as_contiguous, check_fitted
from memistor._validation.constraints import (
    NON_NEGATIVE_INT,
    POSITIVE_INT,
    SEED,
    UNIT_INTERVAL,
    ArrayOfShape,
    Constraint,
    IntegerInterval,
    Predicate,
    RealInterval,
)


class NeuralGasTrainingState(State):
    seed: int
    """The seed of the initial units and of the sample order."""
    errors: FloatArray
    """The accumulated squared error of each unit, of shape (n_units,)."""
    edge_ages: IntArray
    """The age of each edge, of shape (n_edges,)."""
    epoch_count: int = 0
    """The number of epochs in all training calls."""
    step_count: int = 0
    """The number of samples presented in all training calls."""


@register_model
class GrowingNeuralGas(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseModel):
    """A graph of prototypes that grows until it covers the data and follows its topology.

    Parameters
    ----------
    max_units : int, default=100
        The number of units at which growth stops. Training starts with 2.
    learning_rate : float, default=0.2
        The fraction by which the winner moves toward a sample.
    neighbor_learning_rate : float, default=0.006
        The fraction by which the winner's neighbors in the graph move.
    max_edge_age : int, default=50
        An edge is removed when its units have won more than this many samples since they were last
        the nearest two.
    insertion_interval : int, default=100
        The number of samples presented between two insertions of a unit.
    error_decay : float, default=0.995
        The factor that is applied to every unit's accumulated error after each sample.
    max_iter : int, default=20
        The number of epochs of `fit`.
    shuffle : bool, default=True
        Whether each epoch visits the samples in a new random order.
    random_state : int, RandomState, Generator or None, default=None
        The seed for the first two units and the sample order.
    verbose : bool, default=False
        Whether to show a progress bar.
    callback : callable or None, default=None
        Called with the model after each epoch. Training stops if it returns True.

    Attributes
    ----------
    weights_ : ndarray of shape (n_units, n_features)
        The prototypes.
    edges_ : ndarray of shape (n_edges, 2)
        The pairs of connected units, sorted, with the lower index first.
    loss_curve_ : list of float
        For each epoch, the mean squared distance from a sample to its winner before the update.
    n_iter_ : int
        The number of epochs of the last training call.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names of `X`, if it had string column names.

    References
    ----------
    B. Fritzke, "A growing neural gas network learns topologies", NIPS 7, 1994.

    Examples
    --------
    >>> X = np.concatenate([np.linspace(0, 1, 200), np.linspace(5, 6, 200)])[:, np.newaxis]
    >>> gas = GrowingNeuralGas(max_units=6, random_state=0).fit(X)
    >>> print(len(gas.weights_), gas.cluster().max() + 1)
    6 2
    """

    n_features_in_: int
    weights_: FloatArray
    edges_: IntArray
    loss_curve_: list[float]
    n_iter_: int
    _training: NeuralGasTrainingState

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "max_units": IntegerInterval(2, 2**24),
        "learning_rate": UNIT_INTERVAL,
        "neighbor_learning_rate": RealInterval("[0, 1]"),
        "max_edge_age": IntegerInterval(1, 2**32 - 1),
        "insertion_interval": POSITIVE_INT,
        "error_decay": RealInterval("[0.5, 1]"),
    }
    _loss_name = "mean squared distance"

    def __init__(
        self,
        max_units: int = 100,
        *,
        learning_rate: float = 0.2,
        neighbor_learning_rate: float = 0.006,
        max_edge_age: int = 50,
        insertion_interval: int = 100,
        error_decay: float = 0.995,
        max_iter: int = 20,
        shuffle: bool = True,
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        self.max_units = max_units
        self.learning_rate = learning_rate
        self.neighbor_learning_rate = neighbor_learning_rate
        self.max_edge_age = max_edge_age
        self.insertion_interval = insertion_interval
        self.error_decay = error_decay
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    @transactional_fit
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Grow a new graph for `max_iter` epochs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted network.
        """
        self._reset_fitted_state()
        return self._train(X, self.max_iter)

    @transactional_fit
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Continue training for one epoch.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples.
        y : None
            Ignored.

        Returns
        -------
        self
            The updated network.
        """
        return self._train(X, n_epochs=1)

    def predict(self, X: MatrixLike) -> IntArray:
        """Return the index of the unit nearest to each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The unit indices. `cluster()[predict(X)]` gives each sample's cluster.
        """
        weights, samples = validate_weights_and_samples(self, X)
        return Codebook(weights).assign_units(samples).winners

    def transform(self, X: MatrixLike) -> FloatArray:
        """Return the Euclidean distance from each sample to each unit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
            The distances.
        """
        weights, samples = validate_weights_and_samples(self, X)
        return Codebook(weights).build_index(len(samples)).compute_distances(samples)

    def cluster(self) -> IntArray:
        """Label the connected components of the graph.

        Returns
        -------
        ndarray of shape (n_units,)
            The component of each unit, numbered from 0.
        """
        check_fitted(self)
        n_units = len(self.weights_)
        first, second = np.transpose(self.edges_)
        graph = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), (n_units, n_units))
        return np.asarray(connected_components(graph, directed=False)[1], np.int64)

    def _train(self, X: MatrixLike, n_epochs: int) -> Self:
        if hasattr(self, "weights_"):
            self.weights_, samples = validate_weights_and_samples(self, X)
        else:
            samples = validate_first_samples(self, X)
            self._initialize_state(samples)
        training = self._training

        def run_epoch() -> None:
            config = NeuralGasEpochConfig(
                errors=as_contiguous(training.errors, np.float64),
                edges=as_contiguous(self.edges_, np.int64),
                edge_ages=as_contiguous(training.edge_ages, np.int64),
                step_count=training.step_count,
                order=get_epoch_permutation(
                    len(samples), self.shuffle, training.seed, training.epoch_count
                ),
                max_units=self.max_units,
                learning_rate=self.learning_rate,
                neighbor_learning_rate=self.neighbor_learning_rate,
                max_edge_age=self.max_edge_age,
                insertion_interval=self.insertion_interval,
                error_decay=self.error_decay,
            )
            result = _native.train_neural_gas_epoch(self.weights_, samples, config)
            self.weights_ = result["weights"]
            self.edges_ = result["edges"]
            self.loss_curve_.append(result["loss"])
            training.errors = result["errors"]
            training.edge_ages = result["edge_ages"]
            training.epoch_count += 1
            training.step_count += len(samples)

        run_epochs(self, n_epochs, run_epoch)
        return self

    def _initialize_state(self, samples: FloatArray) -> None:
        seed = draw_seed(self.random_state)
        rows = draw_distinct_samples(samples, np.arange(len(samples)), 2, seed)
        self.weights_ = samples[np.resize(rows, 2)]
        self.edges_ = np.empty((0, 2), np.int64)
        self.loss_curve_ = []
        self._training = NeuralGasTrainingState(
            seed=seed, errors=np.zeros(2), edge_ages=np.empty(0, np.int64)
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    def _get_state_constraints(self) -> dict[str, Constraint]:
        n_units = len(self.weights_)
        edge_array = ArrayOfShape(None, 2, dtype=np.int64)
        return {
            "weights_": ArrayOfShape(None, self.n_features_in_),
            "edges_": Predicate(
                f"{edge_array.description} with unit indices below {n_units}",
                lambda edges: (
                    edge_array.is_satisfied_by(edges) and np.isin(edges, range(n_units)).all()
                ),
            ),
            "_training.seed": SEED,
            "_training.errors": ArrayOfShape(n_units),
            "_training.edge_ages": ArrayOfShape(len(self.edges_), dtype=np.int64),
            "_training.epoch_count": NON_NEGATIVE_INT,
            "_training.step_count": NON_NEGATIVE_INT,
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
