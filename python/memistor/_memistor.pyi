from collections.abc import Callable, Sequence
from typing import Self, TypedDict, final, type_check_only

from memistor._ffi import (
    AdamConfig,
    AnnealingConfig,
    AnnealingOutput,
    ART1EpochResult,
    BAMLayer,
    BAMOutput,
    BottleneckTree,
    ChainConfig,
    CircuitUnit,
    FeatureGroup,
    FeedforwardEpochConfig,
    FeedforwardEpochResult,
    HammingNeighbors,
    HammingSearch,
    HopfieldConfig,
    HopfieldRecallOutput,
    LevenbergMarquardtConfig,
    LevenbergMarquardtResult,
    LinearTrainingConfig,
    LinearTrainingResult,
    LVQEpochConfig,
    LVQEpochResult,
    MaxNetResult,
    MersenneTwisterDraw,
    MexicanHatConfig,
    NativeLayer,
    NearestUnits,
    NeuralGasEpochConfig,
    NeuralGasEpochResult,
    OnlineSchedule,
    OutstarResult,
    PackedRows,
    RadiusNeighbors,
    RBMParameters,
    RetrievalTrial,
    SGDConfig,
    SimulationOutput,
    SoftmaxRecall,
    Standardization,
    TemperingOutput,
    TrialOutput,
)
from memistor._typing import Array
from memistor._validation import CSRIndices

type _Progress = Callable[[int], object] | None
type _CSRIndices = tuple[Array, Array, int] | None

__all__ = [
    "Circuit",
    "Couplings",
    "HammingIndex",
    "IsingProblem",
    "Lattice",
    "LowRankCouplings",
    "NearestNeighbors",
    "Patterns",
    "SearchHistory",
    "SoftmaxMemory",
    "accumulate_som_sums",
    "apply_activation",
    "argmax_rows",
    "compute_bottleneck_tree",
    "compute_column_major_net_inputs",
    "compute_column_moments",
    "compute_feedforward_outputs",
    "compute_max_abs",
    "compute_mlp_outputs",
    "compute_net_inputs",
    "compute_rbm_layer",
    "compute_som_batch_update",
    "compute_ward_tree",
    "convert_to_int8",
    "copy_byte_matrix",
    "count_matching_bits",
    "evaluate_unit",
    "find_exemplars_within_radius",
    "find_nearest_exemplars",
    "generate_recall_orders",
    "get_build_info",
    "get_num_threads",
    "get_simd_level",
    "get_simd_levels",
    "get_thresholds",
    "learn_hopfield_weights",
    "pack_rows",
    "predict_art1",
    "recall_bam",
    "recall_hopfield",
    "run_gibbs_step",
    "run_levenberg_marquardt",
    "run_maxnet",
    "run_mexican_hat",
    "run_outstar_epoch",
    "run_parallel_tempering",
    "run_retrieval_trials",
    "sample_mersenne_twister",
    "sample_packed_bits",
    "sample_permutation",
    "set_max_simd_level",
    "set_num_threads",
    "set_threshold",
    "simulate_hopfield",
    "start_allocation_tracking",
    "start_trace",
    "stop_allocation_tracking",
    "stop_trace",
    "sum_loss",
    "train_art1_epoch",
    "train_feedforward_epoch",
    "train_linear_model",
    "train_lvq_epoch",
    "train_neural_gas_epoch",
    "train_rbm",
    "train_som_online",
    "transpose_matrix",
]

@type_check_only
class _RegionSummary(TypedDict):
    thread_count: int
    task_cycles: list[float]
    critical_path_cycles: float

def get_build_info() -> tuple[str, str]: ...
def get_thresholds() -> dict[str, int]: ...
def set_threshold(name: str, value: int) -> int: ...
def start_trace(thread_count: int) -> None: ...
def stop_trace() -> list[_RegionSummary]: ...
def get_simd_level() -> str: ...
def get_simd_levels() -> list[str]: ...
def set_max_simd_level(name: str) -> None: ...
def get_num_threads() -> int: ...
def set_num_threads(thread_count: int) -> None: ...
def sample_permutation(length: int, seed: int, key: int) -> Array: ...
def sample_mersenne_twister(words: Array, position: int, count: int) -> MersenneTwisterDraw: ...
def sample_packed_bits(row_count: int, bit_count: int, set_count: int, seed: int) -> Array: ...
def compute_max_abs(values: Array) -> float: ...
def transpose_matrix(matrix: Array) -> Array: ...
def convert_to_int8(values: Array, min_value: int) -> Array | None: ...
def apply_activation(
    name: str, is_derivative: bool, values: Array, row_length: int
) -> Array | None: ...
def argmax_rows(scores: Array) -> Array: ...
def sum_loss(name: str, targets: Array, outputs: Array) -> float: ...
def start_allocation_tracking() -> None: ...
def stop_allocation_tracking() -> int: ...
def evaluate_unit(inputs: Array, excitatory_count: int, threshold: int) -> Array: ...

@final
class Circuit:
    def __new__(cls, input_count: int, units: Sequence[CircuitUnit]) -> Self: ...
    def run(
        self, signals: Array, run_count: int, step_count: int, progress: _Progress
    ) -> Array: ...
    def compute_truth_table(self, output_node: int) -> Array: ...

def train_linear_model(
    weights: Array,
    config: LinearTrainingConfig,
    *,
    averaging_offsets: Array | None = None,
    step_count: int = 0,
    shuffle_seed: int | None = None,
    first_epoch: int = 0,
    epoch_count: int,
) -> LinearTrainingResult: ...
def compute_net_inputs(
    coef: Array, intercept: Array, values: Array, csr_indices: CSRIndices | None
) -> Array: ...
def compute_column_major_net_inputs(coef: Array, intercept: Array, features: Array) -> Array: ...
def compute_column_moments(matrix: Array) -> Array: ...
def recall_bam(
    x: BAMLayer, y: BAMLayer, *, ties: str, max_rounds: int, progress: _Progress
) -> BAMOutput: ...

@final
class HammingIndex:
    def __new__(cls, exemplars: Array) -> Self: ...
    @property
    def exemplar_count(self) -> int: ...

def find_nearest_exemplars(
    config: HammingSearch, queries: Array, k: int, progress: _Progress
) -> HammingNeighbors: ...
def find_exemplars_within_radius(
    config: HammingSearch, queries: Array, radius: float, progress: _Progress
) -> RadiusNeighbors: ...
def copy_byte_matrix(matrix: Array) -> Array: ...
def run_outstar_epoch(
    outputs: Array,
    win_counts: Array,
    targets: Array,
    winners: Array,
    order: Array,
    learning_rate: float,
) -> OutstarResult: ...
def pack_rows(rows: Array) -> PackedRows: ...

@final
class Patterns:
    def __new__(cls, packed: Array, unit_count: int) -> Self: ...
    def compute_overlaps(self, states: Array, coding: str) -> Array: ...
    def compute_hebb_weights(self, targets: Patterns, divisor: float | None = None) -> Array: ...

@final
class IsingProblem:
    def __new__(
        cls, weights: Array | tuple[Array, Array, Array], thresholds: Array, *, read_count: int
    ) -> Self: ...
    @staticmethod
    def from_patterns(patterns: Array, thresholds: Array) -> IsingProblem: ...
    def estimate_energy_error(self) -> float: ...
    def anneal(
        self, config: AnnealingConfig, initial_states: Array, *, progress: _Progress
    ) -> AnnealingOutput: ...

@final
class Couplings:
    @staticmethod
    def from_dense(weights: Array) -> Couplings: ...
    @staticmethod
    def from_csr(weights: Array, columns: Array, row_starts: Array) -> Couplings: ...

def count_matching_bits(exemplars: Patterns, queries: Array) -> Array: ...
def learn_hopfield_weights(
    patterns: Patterns, *, rule: str, initial_weights: Array | None, progress: _Progress
) -> Array: ...
def recall_hopfield(
    config: HopfieldConfig,
    cues: Array,
    *,
    order: str | Array,
    seed: int,
    max_sweeps: int,
    snapshot_count: int,
    progress: _Progress,
) -> HopfieldRecallOutput: ...
def generate_recall_orders(
    seed: int, *, cue_count: int, sweep_count: int, unit_count: int
) -> Array: ...
def simulate_hopfield(
    config: HopfieldConfig,
    initial_states: Array,
    *,
    chain_config: ChainConfig,
    temperatures: Array,
    sweep_count: int,
    patterns: Patterns,
    tracked_patterns: Array,
    snapshot_interval: int | None,
    progress: _Progress,
) -> SimulationOutput: ...
def run_parallel_tempering(
    config: HopfieldConfig,
    initial_states: Array,
    *,
    chain_config: ChainConfig,
    temperatures: Array,
    replica_count: int,
    sweep_count: int,
    swap_interval: int,
    progress: _Progress,
) -> TemperingOutput: ...
def run_retrieval_trials(
    trials: Sequence[RetrievalTrial],
    *,
    rule: str | None,
    seed: int,
    max_sweeps: int,
    thermal_sweep_count: int,
    progress: _Progress,
) -> list[TrialOutput]: ...
def run_maxnet(
    inputs: Array, epsilon: float, max_iter: int, snapshot_count: int, progress: _Progress
) -> MaxNetResult | None: ...
def run_mexican_hat(inputs: Array, config: MexicanHatConfig, progress: _Progress) -> Array: ...
def train_lvq_epoch(weights: Array, samples: Array, config: LVQEpochConfig) -> LVQEpochResult: ...
def train_neural_gas_epoch(
    weights: Array, samples: Array, config: NeuralGasEpochConfig
) -> NeuralGasEpochResult: ...
def train_art1_epoch(
    templates: Array, samples: Array, *, bit_count: int, vigilance: float, max_clusters: int | None
) -> ART1EpochResult: ...
def predict_art1(
    templates: Array, samples: Array, *, bit_count: int, vigilance: float
) -> Array: ...

@final
class Lattice:
    def __new__(
        cls, shape: tuple[int, int], *, hexagonal: bool, wrap: tuple[bool, bool]
    ) -> Self: ...
    def compute_positions(self) -> Array: ...
    def list_edges(self) -> Array: ...
    def are_adjacent(self, pairs: Array) -> Array: ...

def compute_ward_tree(units: Array, *, unit_weights: Array, edges: Array) -> Array: ...
def compute_bottleneck_tree(
    node_sizes: Array,
    *,
    edges: Array,
    edge_weights: Array,
    node_densities: Array,
    edge_densities: Array,
) -> BottleneckTree: ...

@final
class SearchHistory:
    def __new__(cls) -> SearchHistory: ...

@final
class NearestNeighbors:
    def __new__(
        cls,
        units: Array,
        *,
        metric: str,
        expected_query_count: int,
        standardization: Standardization | None = None,
    ) -> Self: ...
    def get_transformed_units(self) -> Array: ...
    def compute_pair_distances(self, pairs: Array) -> Array: ...
    def supports_sparse_queries(self) -> bool: ...
    def find_nearest(
        self, queries: Array, csr_indices: CSRIndices | None = None, *, has_missing: bool
    ) -> NearestUnits: ...
    def assign_samples(
        self,
        samples: Array,
        *,
        sums: Array | None,
        sample_weight: Array | None,
        has_missing: bool,
        history: SearchHistory,
    ) -> NearestUnits: ...
    def find_nearest_two(self, queries: Array, csr_indices: CSRIndices | None = None) -> Array: ...
    def compute_distances(self, queries: Array) -> Array: ...

def accumulate_som_sums(
    sums: Array,
    samples: Array,
    csr_indices: CSRIndices | None = None,
    *,
    winners: Array,
    sample_weight: Array | None,
) -> None: ...
def compute_som_batch_update(
    units: Array, sums: Array, *, lattice: Lattice, neighborhood: str, sigma: float
) -> Array: ...
def train_som_online(
    units: Array,
    samples: Array,
    *,
    schedule: OnlineSchedule,
    feature_groups: Sequence[FeatureGroup],
    lattice: Lattice,
    neighborhood: str,
    metric: str,
) -> Array: ...
def compute_mlp_outputs(
    coefs: list[Array],
    intercepts: list[Array],
    hidden_activation: str,
    output_activation: str,
    samples: Array,
) -> Array: ...
def compute_feedforward_outputs(
    layers: Sequence[NativeLayer], values: Array, csr_indices: _CSRIndices
) -> Array: ...
def run_levenberg_marquardt(
    config: LevenbergMarquardtConfig,
    weights: Array,
    *,
    damping: float,
    alpha: float,
    max_iter: int,
) -> LevenbergMarquardtResult: ...
def train_feedforward_epoch(
    layers: Sequence[NativeLayer],
    config: FeedforwardEpochConfig,
    *,
    optimizer: SGDConfig | AdamConfig | None = None,
    step_count: int = 0,
    first_moments: Sequence[Array] = ...,
    second_moments: Sequence[Array] = ...,
) -> FeedforwardEpochResult: ...

@final
class LowRankCouplings:
    def __new__(cls, basis: Array) -> Self: ...

@final
class SoftmaxMemory:
    def __new__(cls, patterns: Array, center: Array, scale: float, beta: float) -> Self: ...
    def recall(
        self, cues: Array, *, max_iter: int, max_change: float, needs_energy: bool
    ) -> SoftmaxRecall: ...

def train_rbm(
    parameters: RBMParameters,
    values: Array,
    indices: CSRIndices | None,
    *,
    learning_rate: float,
    batch_size: int,
    epoch_count: int,
    seed: int,
    first_step: int,
) -> RBMParameters: ...
def run_gibbs_step(
    values: Array,
    indices: CSRIndices | None,
    *,
    weights: Array,
    visible_biases: Array,
    hidden_biases: Array,
    variates: Array,
) -> Array: ...
def compute_rbm_layer(
    values: Array, indices: CSRIndices | None, *, weights: Array, biases: Array, activation: str
) -> Array: ...
