"""Dataclasses that are passed to the extension module, and its named results.

Rust reads the fields by name, so a renamed field must also be renamed in `src/bindings/`.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, TypedDict

import memistor._memistor as _native
from memistor._typing import Array, BoolArray, FloatArray, IntArray
from memistor._validation import CSRIndices
from memistor._validation.encoding import Coding, PackedArray, StateArray


@dataclass(kw_only=True)
class CircuitUnit:
    source_nodes: list[int]
    weights: list[float]
    threshold: float


class PackedRows(TypedDict):
    packed: PackedArray
    minus_one_count: int
    plus_one_count: int


@dataclass(kw_only=True, slots=True)
class HopfieldConfig:
    """The parameters of a Hopfield network or a dense memory."""

    weights: _native.Patterns | _native.Couplings | _native.LowRankCouplings
    degree: int | None
    """The degree of a dense memory's energy, or None for a Hopfield network."""
    array_coding: Coding
    """The coding of the cues and the returned states."""
    unit_coding: Coding
    """The coding of the values that the units output."""
    thresholds: FloatArray
    ties: str
    input_strength: float
    """The weight of the cue as an external input, or 0."""


@dataclass(slots=True)
class AnnealingConfig:
    """One round of annealing. Energies are relative to that of the state of all ones."""

    temperatures: FloatArray
    seed: int
    target_energy: float | None
    timeout: float | None
    """The seconds within which the schedule must end, by skipping sweeps if necessary."""
    keep_lowest: bool
    """Whether a read returns its lowest state after a descent, instead of its last state."""
    inactive_value: int


class AnnealingOutput(TypedDict):
    states: StateArray
    energy: FloatArray
    history: FloatArray
    """For each sweep that ran: its temperature, the mean energy and the lowest energy so far."""


class HopfieldRecallOutput(TypedDict):
    snapshots: StateArray
    """The last state, or the state after each sweep, of shape (n_cues, snapshot_count, n_units)."""
    energy: FloatArray
    """The energy without the threshold and external input terms."""
    n_sweeps: IntArray
    period: IntArray


@dataclass(kw_only=True, slots=True)
class ChainConfig:
    """The update rule of a Markov chain."""

    dynamics: str
    order: str
    seed: int


class SimulationOutput(TypedDict):
    states: StateArray
    energy: FloatArray
    """The energy after each sweep, less the initial state's threshold and external input terms."""
    magnetization: FloatArray
    overlaps: FloatArray
    """The overlaps, of shape (n_chains, n_sweeps, n_tracked_patterns)."""
    snapshots: StateArray


class TemperingOutput(TypedDict):
    states: StateArray
    energy: FloatArray
    """The energy including the threshold terms, on the scale of the extension module's weights."""
    magnetization: FloatArray
    replica_overlap: FloatArray
    swap_counts: IntArray
    best_state: StateArray


@dataclass(kw_only=True, slots=True)
class RetrievalTrial:
    unit_count: int
    pattern_count: int
    flip_count: int
    temperature: float
    repetition: int


class TrialOutput(TypedDict):
    overlap: float
    n_sweeps: int
    converged: bool


@dataclass(kw_only=True, slots=True)
class BAMLayer:
    patterns: _native.Patterns
    array_coding: Coding
    unit_coding: Coding
    thresholds: FloatArray
    cues: StateArray | None


class BAMOutput(TypedDict):
    x: StateArray
    y: StateArray
    energy: FloatArray
    """The energy without the threshold terms."""
    n_iter: IntArray
    converged: BoolArray


class MaxNetResult(TypedDict):
    snapshots: FloatArray
    """The activations, of shape (n_samples, snapshot_count, n_units)."""
    winner: IntArray
    n_iter: IntArray
    converged: BoolArray
    tied: BoolArray


@dataclass(slots=True)
class HammingSearch:
    exemplars: Array
    """Packed rows of dtype uint8."""
    index: _native.HammingIndex | None
    """An index of the first exemplars. The others are scanned."""
    is_jaccard: bool


class HammingNeighbors(TypedDict):
    distances: Array
    """int64 for the Hamming distance, and float64 for the Jaccard distance."""
    indices: IntArray


class RadiusNeighbors(HammingNeighbors):
    """The neighbors of all queries, concatenated."""

    counts: IntArray
    """The number of neighbors of each query."""


@dataclass(kw_only=True, slots=True)
class Standardization:
    """The transform `(x - mean) / scale`. Both arrays have the dtype of the units."""

    mean: FloatArray
    scale: FloatArray


class BottleneckTree(TypedDict):
    """One entry per merge. The minimum is over the two clusters that merge."""

    edge_indices: IntArray
    cuts: FloatArray
    min_widths: FloatArray
    min_sizes: FloatArray
    evidence: FloatArray
    """The log-likelihood ratio of a bottleneck, and 0 for any other cut."""


class NearestUnits(TypedDict):
    indices: IntArray
    distances: FloatArray


@dataclass(slots=True)
class FeatureGroup:
    """The features `start:stop`, whose learning rate is multiplied by `rate_factor`."""

    start: int
    stop: int
    rate_factor: float


@dataclass(kw_only=True, slots=True)
class OnlineSchedule:
    """The sample index, the neighborhood width and the learning rate of each online SOM step."""

    order: IntArray
    sigmas: FloatArray
    learning_rates: FloatArray


@dataclass(kw_only=True)
class LVQEpochConfig:
    sample_classes: IntArray
    """The class index of each sample."""
    unit_classes: IntArray
    """The class index of each prototype."""
    order: IntArray
    """The sample indices, in training order."""
    rule: str
    learning_rates: FloatArray
    """One float64 value for all samples, or one for each."""
    window: float
    beta: float
    max_distance_sum: float
    """GLVQ damps the step of a sample whose two squared distances have a larger sum."""


class MersenneTwisterDraw(TypedDict):
    variates: FloatArray
    words: list[int]
    """The generator's state after the draw, with `position`."""
    position: int


class LVQEpochResult(TypedDict):
    weights: FloatArray
    error_count: int
    """The number of samples that were misclassified just before their update."""


@dataclass(kw_only=True)
class NeuralGasEpochConfig:
    """The state of a growing neural gas apart from its weights, and its parameters."""

    errors: FloatArray
    edges: IntArray
    edge_ages: IntArray
    step_count: int
    """The number of steps of all earlier epochs."""
    order: IntArray
    """The sample indices, in training order."""
    max_units: int
    learning_rate: float
    neighbor_learning_rate: float
    max_edge_age: int
    insertion_interval: int
    error_decay: float


class NeuralGasEpochResult(TypedDict):
    weights: FloatArray
    errors: FloatArray
    edges: IntArray
    edge_ages: IntArray
    loss: float


class ART1EpochResult(TypedDict):
    templates: Array
    """Packed as by `np.packbits`."""
    labels: IntArray


@dataclass(kw_only=True)
class MexicanHatConfig:
    excitatory_radius: int
    inhibitory_radius: int
    excitation: float
    inhibition: float
    max_activation: float
    step_count: int
    trace: bool
    """Whether the result has the activations after every step, or only after the last."""


class OutstarResult(TypedDict):
    outputs: FloatArray
    win_counts: IntArray


class LinearTrainingResult(TypedDict):
    weights: FloatArray
    averaging_offsets: FloatArray | None
    losses: list[float]
    """Each epoch's loss, summed over samples and units."""
    has_converged: bool


@dataclass(kw_only=True)
class RateDecay:
    """The rate at step t is `initial * 2 ** (-t / half_life) + min(initial, tail_scale / t)`."""

    half_life: float
    tail_scale: float


@dataclass(kw_only=True)
class LinearTrainingConfig:
    """The data and the learning rule of a linear model's epochs."""

    rule: Literal["hebb", "perceptron", "delta", "madaline"]
    samples: tuple[Array, CSRIndices | None]
    """The samples, as `to_native_matrix` returns them."""
    targets: Array
    """Class indices of shape (n_samples,), or real targets of shape (n_samples, n_units)."""
    sample_weight: FloatArray | None
    learning_rate: float = 1.0
    threshold: float = 0.0
    """The perceptron's margin."""
    tolerance: float = 0.0
    """The delta rule stops after an epoch in which no weight changes by this much."""
    negative_target: float = -1.0
    """A unit's target for the other classes."""
    hidden_count: int = 1
    """The number of units in each Madaline."""
    decay: RateDecay | None = None
    """None keeps the learning rate constant."""
    scaling: FloatArray | None = None
    """The centers and the inverse scales, of shape (2, n_features), that standardize a sample."""


# The layer classes use slots and positional arguments, because every prediction constructs them.


@dataclass(slots=True)
class DenseLayer:
    kind: ClassVar[str] = "dense"
    weights: FloatArray
    """Of shape (n_inputs, n_units)."""
    biases: FloatArray
    activation: str


@dataclass(slots=True)
class ConvolutionLayer:
    kind: ClassVar[str] = "convolution"
    weights: FloatArray
    """Of shape (kernel_height * kernel_width * n_channels, n_filters)."""
    biases: FloatArray
    activation: str
    image_shape: tuple[int, int, int]
    kernel_size: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[tuple[int, int], tuple[int, int]]
    """The number of zeros on each side: ((top, bottom), (left, right))."""


@dataclass(slots=True)
class PoolingLayer:
    kind: ClassVar[str] = "pooling"
    image_shape: tuple[int, int, int]
    window_size: tuple[int, int]
    mode: Literal["max", "average"]


@dataclass(slots=True)
class DropoutLayer:
    kind: ClassVar[str] = "dropout"
    rate: float
    size: int
    """The number of values per sample."""


type NativeLayer = DenseLayer | ConvolutionLayer | PoolingLayer | DropoutLayer


@dataclass(kw_only=True)
class LevenbergMarquardtConfig:
    """A multilayer perceptron and its training data, all in float64."""

    layer_sizes: list[int]
    """The number of features, followed by each layer's number of units."""
    activations: list[str]
    samples: tuple[Array, CSRIndices | None]
    """The samples, as `to_native_matrix` returns them."""
    targets: FloatArray
    sample_weight: FloatArray | None
    tol: float
    should_estimate_alpha: bool


class LevenbergMarquardtResult(TypedDict):
    weights: FloatArray
    damping: float
    alpha: float
    squared_errors: list[float]
    """The weighted sum of squared residuals at the start, and after each iteration."""
    penalties: list[float]
    """`alpha` times the sum of squared weights, at the same points."""
    has_converged: bool
    effective_parameter_count: float | None


@dataclass(kw_only=True)
class FeedforwardEpochConfig:
    """The data and the objective of one epoch of a feedforward network."""

    samples: tuple[Array, CSRIndices | None]
    """The samples, as `to_native_matrix` returns them."""
    targets: Array
    """Class indices of shape (n_samples,), or real targets of shape (n_samples, n_outputs)."""
    sample_weight: FloatArray | None
    """Scaled to a mean of 1."""
    order: IntArray
    """The sample indices, in training order."""
    batch_size: int
    loss: str
    alpha: float = 0.0
    """The strength of the L2 penalty."""
    normalize_per_batch: bool = False
    """Whether a batch's gradient is divided by its total sample weight instead of its size."""
    seed: int = 0
    """Together with `epoch_index`, this determines the dropout masks."""
    epoch_index: int = 0


@dataclass(kw_only=True)
class SGDConfig:
    learning_rate: float
    momentum: float = 0.0
    nesterov: bool = False


@dataclass(kw_only=True)
class AdamConfig:
    learning_rate: float
    beta_1: float
    beta_2: float
    epsilon: float


class FeedforwardEpochResult(TypedDict):
    """Each matrix has shape (n_inputs + 1, n_units), and its last row belongs to the biases."""

    weight_matrices: list[FloatArray]
    first_moments: list[FloatArray]
    """Without an optimizer, the gradient summed over all samples."""
    second_moments: list[FloatArray]
    """Empty unless the optimizer is Adam."""
    step_count: int
    loss: float
    """The mean over the samples, each measured just before its update."""
    penalty: float


class RBMParameters(TypedDict):
    weights: FloatArray
    """Of shape (n_visible, n_hidden)."""
    visible_biases: FloatArray
    hidden_biases: FloatArray
    chains: FloatArray
    """The hidden state of each persistent chain."""


class SoftmaxRecall(TypedDict):
    states: FloatArray
    energy: FloatArray
    n_iter: IntArray
    converged: BoolArray
