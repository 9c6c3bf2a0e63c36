"""The parameters, the fitted state and the training that all SOM estimators share."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from memistor._base import BaseModel
from memistor._competitive.codebook import (
    IDENTITY_SCALER,
    Assignment,
    Codebook,
    FeatureScaler,
    Metric,
)
from memistor._competitive.kohonen_layer import KohonenLayer, Neighborhood, validate_initial_weights
from memistor._competitive.lattice import (
    FITTED_SHAPE_CONSTRAINT,
    SHAPE_CONSTRAINT,
    Lattice,
    ShapeLike,
    normalize_shape,
)
from memistor._competitive.schedules import Decay, OpenEndedSchedule, Schedule
from memistor._competitive.som.dask_dataset import (
    DaskArray,
    DaskDataset,
    create_dataset,
    is_dask_array,
    map_chunks,
)
from memistor._competitive.som.dataset import BlockDataset
from memistor._competitive.som.feature_statistics import (
    compute_mean_and_scale,
    compute_rms_deviation,
)
from memistor._competitive.som.initialization import (
    PCAInitializer,
    create_sampled_weights,
)
from memistor._competitive.som.state import TrainingState
from memistor._competitive.som.training import (
    BatchTrainer,
    create_loss_function,
    resolve_sigma_range,
    run_online_epoch,
    separate_shared_units,
)
from memistor._competitive.value_range import check_no_underflow, validate_points
from memistor._random import draw_seed, get_epoch_permutation
from memistor._state import MaybeAbsent
from memistor._training import run_epochs
from memistor._typing import (
    Array,
    BoolArray,
    Callback,
    DenseOrCSR,
    FloatArray,
    IntArray,
    MatrixLike,
    RandomStateLike,
)
from memistor._validation import (
    as_contiguous,
    check_fitted,
    get_float_dtype,
    validate_features,
    validate_features_allow_sparse,
)
from memistor._validation.constraints import (
    ARRAY_LIKE,
    BOOLEAN,
    NON_NEGATIVE,
    NON_NEGATIVE_INT,
    NONE,
    POSITIVE,
    POSITIVE_INT,
    SEED,
    UNIT_INTERVAL,
    ArrayOfShape,
    Constraint,
    IntegerInterval,
    OneOf,
    RealInterval,
    SequenceOf,
    validate_parameter,
)
from memistor._validation.containers import fill_masked_chunks
from memistor._validation.dataframes import is_dataframe

type EpochHook = Callable[[FloatArray], None]
"""Called with the sample weights after each epoch has updated `labels_`."""

# Without `partial_fit_steps`, the radius decays over a fixed number of steps per unit, and the
# learning rate never stops decaying. The SOM is then usable after any number of samples.
_STREAM_ORDERING_STEPS_PER_UNIT = 5
_STREAM_HALF_LIFE_STEPS_PER_UNIT = 2
_MAX_BYTES_FOR_EAGER_CONVERSION = 2**27
"""A smaller training array is converted once, instead of block by block in every epoch."""


class BaseSOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseModel):
    """A SOM's parameters, fitted state and training. `BaseAnalyzableSOM` adds the queries."""

    n_features_in_: int
    weights_: FloatArray
    positions_: FloatArray
    mean_: FloatArray | None
    scale_: FloatArray | None
    labels_: MaybeAbsent[IntArray]
    loss_curve_: list[float]
    n_iter_: int
    _lattice: Lattice
    _training: TrainingState

    _param_constraints: ClassVar[dict[str, Constraint]] = {
        "shape": SHAPE_CONSTRAINT,
        "lattice": OneOf("rectangular", "hexagonal"),
        "wrap": BOOLEAN | SequenceOf(BOOLEAN, 2, 2),
        "algorithm": OneOf("batch", "online"),
        "neighborhood": OneOf("gaussian", "bubble"),
        "sigma": NONE | NON_NEGATIVE,
        "sigma_end": NONE | NON_NEGATIVE,
        "learning_rate": UNIT_INTERVAL,
        "learning_rate_end": RealInterval("[0, 1]"),
        "decay": OneOf("exponential", "linear"),
        "decay_every": POSITIVE_INT,
        "metric": OneOf("euclidean", "cosine", "manhattan"),
        "standardize": BOOLEAN,
        "init": OneOf("pca", "sample") | ARRAY_LIKE,
        "partial_fit_steps": NONE | POSITIVE_INT,
        "warm_start": BOOLEAN,
    }
    _loss_name = "quantization error"

    def __init__(
        self,
        shape: ShapeLike | None = None,
        *,
        lattice: Literal["rectangular", "hexagonal"] = "rectangular",
        wrap: bool | tuple[bool, bool] = False,
        algorithm: Literal["batch", "online"] = "batch",
        neighborhood: Neighborhood = "gaussian",
        sigma: float | None = None,
        sigma_end: float | None = None,
        learning_rate: float = 0.5,
        learning_rate_end: float = 0.01,
        decay: Decay = "exponential",
        decay_every: int = 1,
        metric: Metric = "euclidean",
        standardize: bool = False,
        init: Literal["pca", "sample"] | MatrixLike = "pca",
        max_iter: int = 20,
        shuffle: bool = True,
        partial_fit_steps: int | None = None,
        warm_start: bool = False,
        random_state: RandomStateLike = None,
        verbose: bool = False,
        callback: Callback = None,
    ) -> None:
        self.shape = shape
        self.lattice = lattice
        self.wrap = wrap
        self.algorithm = algorithm
        self.neighborhood = neighborhood
        self.sigma = sigma
        self.sigma_end = sigma_end
        self.learning_rate = learning_rate
        self.learning_rate_end = learning_rate_end
        self.decay = decay
        self.decay_every = decay_every
        self.metric = metric
        self.standardize = standardize
        self.init = init
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.partial_fit_steps = partial_fit_steps
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.callback = callback

    @property
    def shape_(self) -> tuple[int, ...]:
        """The shape of the fitted lattice: `(n_rows, n_columns)`, or `(n_units,)` for a line."""
        check_fitted(self)
        return self._lattice.shape

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    # Input and codebook

    def _validate_input(self, X: MatrixLike, *, reset: bool = False) -> DenseOrCSR | DaskArray:
        if type(X) is not np.ndarray and is_dask_array(X):
            # A placeholder row checks the columns without computing the array.
            lazy_array: DaskArray = X
            placeholder = np.zeros((1, *lazy_array.shape[1:]), lazy_array.dtype)
            validate_features(placeholder, self, reset=reset)
            return fill_masked_chunks(lazy_array)
        return validate_features_allow_sparse(X, self, reset=reset)

    def _create_training_dataset(self, X: MatrixLike) -> BlockDataset:
        is_first_call = not hasattr(self, "weights_")
        if not is_first_call:
            self._check_unchanged_structure()
        source = self._validate_input(X, reset=is_first_call)
        dtype = get_float_dtype(source) if is_first_call else self._get_codebook().weights.dtype
        is_in_memory = isinstance(source, np.ndarray) and not isinstance(X, np.memmap)
        if is_in_memory and source.size * dtype.itemsize <= _MAX_BYTES_FOR_EAGER_CONVERSION:
            source = as_contiguous(source, dtype, "X")
        dataset = create_dataset(source, dtype)
        if is_first_call:
            # With standardization, only the float64 statistics square the raw values.
            squaring_dtype = np.dtype(np.float64) if self.standardize else dtype
            check_no_underflow(dataset.max_magnitude, "X", squaring_dtype)
        return dataset

    def _check_unchanged_structure(self) -> None:
        """Raise if a parameter that only the first training call reads has changed since."""
        lattice = self._lattice
        is_unchanged = {
            "shape": self.shape is None or normalize_shape(self.shape) == lattice.shape,
            "lattice": (self.lattice == "hexagonal") == lattice.is_hexagonal,
            "wrap": self._get_wrap() == tuple(lattice.wrap),
            "standardize": self.standardize == (self.scale_ is not None),
        }
        for name in is_unchanged:
            if not is_unchanged[name]:
                raise ValueError(
                    f"{name}={getattr(self, name)!r} differs from the value that this SOM was "
                    "fitted with. Call fit with warm_start=False to start again."
                )

    def _prepare_query(self, X: MatrixLike) -> tuple[Codebook, BlockDataset]:
        codebook = self._get_codebook()
        return codebook, create_dataset(self._validate_input(X), codebook.weights.dtype)

    def _run_query(self, X: MatrixLike, query: Callable[[Codebook, BlockDataset], Array]) -> Array:
        """Return one result per sample: eagerly, or as a lazy array if `X` is a Dask array."""
        codebook = self._get_codebook()
        source = self._validate_input(X)
        dtype = codebook.weights.dtype
        if not is_dask_array(source):
            return query(codebook, BlockDataset(source, dtype))
        # The copy isolates the deferred computation from later changes to `weights_`.
        return map_chunks(functools.partial(query, copy.deepcopy(codebook)), source, dtype)

    def _get_codebook(self) -> Codebook:
        """Validate `weights_`, which the user may have modified, and return it with the metric."""
        check_fitted(self)
        weights = np.asarray(self.weights_)
        expected_shape = (self._lattice.n_units, self.n_features_in_)
        if weights.shape != expected_shape:
            raise ValueError(
                f"weights_ has shape {weights.shape}; expected (n_units, n_features) = "
                f"{expected_shape}."
            )
        weights = validate_points(weights, "weights_", get_float_dtype(weights))
        return Codebook(weights, self.metric, self._create_scaler(weights.dtype))

    def _create_scaler(self, dtype: np.dtype[np.floating]) -> FeatureScaler:
        if self.mean_ is None or self.scale_ is None:
            return IDENTITY_SCALER
        return FeatureScaler(self.mean_.astype(dtype), self.scale_.astype(dtype))

    # Training

    def _reset_unless_warm_start(self) -> None:
        if not self.warm_start:
            self._reset_fitted_state()

    def _fit(
        self,
        dataset: BlockDataset,
        raw_sample_weight: ArrayLike | None,
        after_epoch: EpochHook | None = None,
    ) -> None:
        sample_weight = dataset.resolve_sample_weight(raw_sample_weight)
        if not hasattr(self, "weights_"):
            self._initialize(dataset, sample_weight)
            self._training.next_epoch = 0
        # After the schedule, a warm start runs `max_iter` more epochs with its final values.
        next_epoch = self._training.next_epoch
        first_epoch = self.max_iter if next_epoch is None else min(next_epoch, self.max_iter)
        n_epochs = self.max_iter - first_epoch or self.max_iter
        self._training.is_schedule_finished = True
        self._training.hit_counts = np.zeros(self._lattice.n_units)
        self._training.mean_sample_weight = 0.0
        relative_weight = self._normalize_sample_weight(dataset, sample_weight)
        compute_loss = create_loss_function(relative_weight)
        sigma_schedule = self._create_sigma_schedule(self.max_iter)
        batch_trainer = None
        if self.algorithm == "batch":
            batch_trainer = BatchTrainer(
                self._create_layer(), self._get_codebook(), dataset, relative_weight, sigma_schedule
            )

        def run_epoch() -> None:
            epoch = first_epoch + self.n_iter_
            if batch_trainer is not None:
                assignment = self._run_batch_epoch(batch_trainer, epoch)
            else:
                assignment = self._run_online_epoch(
                    dataset,
                    relative_weight,
                    first_step=epoch * dataset.n_samples,
                    n_steps=self.max_iter * dataset.n_samples,
                )
            # An array in `init` selects the textbook rule alone.
            if self.n_iter_ + 1 == n_epochs and isinstance(self.init, str):
                self.weights_, assignment = separate_shared_units(
                    self._create_layer(),
                    self._get_codebook(),
                    dataset,
                    assignment,
                    sample_weight=relative_weight,
                    sigma=sigma_schedule.end,
                )
            self._training.next_epoch = epoch + 1 if epoch + 1 < self.max_iter else None
            self._training.hit_counts = np.zeros(self._lattice.n_units)
            self._record_assignment(dataset, assignment, relative_weight)
            self.loss_curve_.append(compute_loss(assignment.distances))
            if after_epoch:
                after_epoch(sample_weight)

        run_epochs(self, n_epochs, run_epoch)

    def _partial_fit(
        self,
        dataset: BlockDataset,
        raw_sample_weight: ArrayLike | None,
        after_epoch: EpochHook | None = None,
    ) -> None:
        is_first_call = not hasattr(self, "weights_")
        if not is_first_call and len(dataset.all_nan_indices) == dataset.n_samples:
            return
        sample_weight = dataset.resolve_sample_weight(raw_sample_weight)
        if is_first_call:
            self._check_first_partial_fit(sample_weight)
            self._initialize(dataset, sample_weight)
        elif self._training.scale_pending_mask.any():
            self._update_pending_scales(dataset, sample_weight)
        relative_weight = self._normalize_sample_weight(dataset, sample_weight)
        compute_loss = create_loss_function(relative_weight)

        def run_epoch() -> None:
            assignment = self._run_online_epoch(
                dataset,
                relative_weight,
                first_step=self._training.schedule_step,
                n_steps=self.partial_fit_steps or self._training.schedule_length,
                is_schedule_finished=self._training.is_schedule_finished,
            )
            self._training.schedule_step += dataset.n_samples
            self._record_assignment(dataset, assignment, relative_weight)
            self.loss_curve_.append(compute_loss(assignment.distances))
            if after_epoch:
                after_epoch(sample_weight)

        run_epochs(self, 1, run_epoch)

    def _check_first_partial_fit(self, sample_weight: FloatArray) -> None:
        if self.standardize and np.count_nonzero(sample_weight) == 1:
            raise ValueError(
                "standardize=True requires at least 2 samples with nonzero weight in the first "
                "call to partial_fit; got 1 sample."
            )

    def _run_batch_epoch(self, trainer: BatchTrainer, epoch: int) -> Assignment:
        if self.callback:
            trainer.synchronize(self._create_layer(), self._get_codebook())
        assignment = trainer.run_epoch(epoch)
        # A callback may write into `weights_`, which the trainer detects by comparison.
        weights = trainer.codebook.weights
        self.weights_ = weights.copy() if self.callback else weights
        return assignment

    def _run_online_epoch(
        self,
        dataset: BlockDataset,
        relative_weight: FloatArray,
        *,
        first_step: int,
        n_steps: int | None,
        is_schedule_finished: bool = False,
    ) -> Assignment:
        if isinstance(dataset, DaskDataset):
            raise ValueError(
                'X is a Dask array, which requires fit with algorithm="batch"; the online rule '
                "and partial_fit do not support it."
            )
        n_units = self._lattice.n_units
        sigma_schedule = self._create_sigma_schedule(
            n_steps or _STREAM_ORDERING_STEPS_PER_UNIT * n_units, steps_per_stage=self.decay_every
        )
        rates = (self.learning_rate, self.learning_rate_end)
        rate_schedule: Schedule | OpenEndedSchedule
        if is_schedule_finished:
            sigma_schedule = sigma_schedule.skip_to_end()
            rate_schedule = Schedule(*rates, 1).skip_to_end()
        elif n_steps is None:
            rate_schedule = OpenEndedSchedule(*rates, _STREAM_HALF_LIFE_STEPS_PER_UNIT * n_units)
        else:
            rate_schedule = Schedule(*rates, n_steps, self.decay, self.decay_every)
        permutation = None
        if self.shuffle:
            epoch = len(self.loss_curve_)
            permutation = get_epoch_permutation(dataset.n_samples, True, self._training.seed, epoch)
        codebook = self._get_codebook()
        self.weights_ = run_online_epoch(
            self._create_layer(),
            codebook,
            dataset,
            relative_sample_weight=relative_weight,
            permutation=permutation,
            sigma_schedule=sigma_schedule,
            rate_schedule=rate_schedule,
            first_step=first_step,
        )
        return dataset.assign_units(codebook._replace(weights=self.weights_))

    def _create_layer(self) -> KohonenLayer:
        return KohonenLayer(self._lattice, self.neighborhood, self.metric)

    def _create_sigma_schedule(self, n_steps: int, *, steps_per_stage: int = 1) -> Schedule:
        start, end = resolve_sigma_range(
            self._lattice,
            self.neighborhood,
            sigma=self.sigma,
            sigma_end=self.sigma_end,
        )
        return Schedule(start, end, n_steps, self.decay, steps_per_stage)

    def _normalize_sample_weight(
        self, dataset: BlockDataset, sample_weight: FloatArray
    ) -> FloatArray:
        """Update the mean of all sample weights, and return `sample_weight` relative to it."""
        n_valid_samples = dataset.n_samples - len(dataset.all_nan_indices)
        self._training.update_mean_sample_weight(sample_weight, n_valid_samples)
        mean_weight = self._training.mean_sample_weight
        return sample_weight if mean_weight == 1 else sample_weight / mean_weight

    def _record_assignment(
        self, dataset: BlockDataset, assignment: Assignment, relative_weight: FloatArray
    ) -> None:
        """Update `labels_` and the hit counts after an epoch."""
        training = self._training
        self.labels_ = assignment.winners
        training.all_nan_indices = dataset.all_nan_indices
        new_hits: FloatArray
        if assignment.unit_sums is None or dataset.has_missing:
            new_hits = np.bincount(self.labels_, relative_weight, len(training.hit_counts))
        else:
            new_hits = assignment.unit_sums[:, -1]
        training.hit_counts = training.hit_counts + new_hits

    # Initialization

    def _initialize(self, dataset: BlockDataset, sample_weight: FloatArray) -> None:
        init_method = self.init if isinstance(self.init, str) else None
        if self.shape is not None:
            self._set_lattice(self.shape)
        elif init_method is None:
            raise ValueError("init is an array, which requires shape; got shape=None.")
        fill_values, scale_pending_mask = self._fit_scales(dataset, sample_weight)
        if init_method == "pca" or self.shape is None:
            scaler = self._create_scaler(np.dtype(np.float64))
            pca = PCAInitializer(dataset, sample_weight, fill_values, scaler, self.metric)
            if self.shape is None:
                wraps_hexagonal_rows = self.lattice == "hexagonal" and self._get_wrap()[0]
                self._set_lattice(pca.choose_shape(require_even_rows=wraps_hexagonal_rows))
        self._reset_training_state(scale_pending_mask)
        if init_method == "pca":
            initial = pca.create_weights(self._lattice)
        elif init_method == "sample":
            initial = create_sampled_weights(
                dataset, sample_weight, fill_values, self._lattice.n_units, self._training.seed
            )
        else:
            initial = self._validate_init_array(dataset.dtype)
        self.weights_ = as_contiguous(initial, dataset.dtype)

    def _validate_init_array(self, dtype: np.dtype[np.floating]) -> FloatArray:
        has_column_labels = hasattr(self, "feature_names_in_") or hasattr(self, "column_labels_")
        if has_column_labels and is_dataframe(self.init):
            validate_features(self.init, self, name="init")
        return validate_initial_weights(
            self.init, "init", self._lattice.shape, self.n_features_in_, dtype
        )

    def _get_wrap(self) -> tuple[bool, bool]:
        if isinstance(self.wrap, Iterable):
            wrap_rows, wrap_columns = self.wrap
            return bool(wrap_rows), bool(wrap_columns)
        return bool(self.wrap), bool(self.wrap)

    def _set_lattice(self, shape: ShapeLike) -> None:
        self._lattice = Lattice(
            shape=normalize_shape(shape),
            is_hexagonal=self.lattice == "hexagonal",
            wrap=self._get_wrap(),
        )
        self.positions_ = self._lattice.to_native().compute_positions()

    def _reset_training_state(self, scale_pending_mask: BoolArray) -> None:
        self.loss_curve_ = []
        self._training = TrainingState(
            seed=draw_seed(self.random_state),
            hit_counts=np.zeros(self._lattice.n_units),
            scale_pending_mask=scale_pending_mask,
        )

    def _fit_scales(
        self, dataset: BlockDataset, sample_weight: FloatArray
    ) -> tuple[FloatArray | float, BoolArray]:
        """Set `mean_` and `scale_`.

        Return the values that replace NaN during initialization, and a mask of the constant
        features, whose scale stays 1 until they vary.
        """
        self.mean_ = None
        self.scale_ = None
        scale_pending_mask = np.zeros(dataset.n_features, bool)
        if not (self.standardize or dataset.has_missing):
            return 0.0, scale_pending_mask
        feature_names = getattr(self, "feature_names_in_", None)
        mean, scale = compute_mean_and_scale(dataset, sample_weight, feature_names)
        if self.standardize:
            scale_pending_mask = scale == 0
            self.mean_ = mean
            self.scale_ = np.where(scale_pending_mask, 1.0, scale)
        return mean, scale_pending_mask

    def _update_pending_scales(self, dataset: BlockDataset, sample_weight: FloatArray) -> None:
        """Set the scales of the features that vary for the first time in `dataset`."""
        if self.mean_ is None or self.scale_ is None:
            return
        is_pending = self._training.scale_pending_mask
        scale = compute_rms_deviation(dataset, sample_weight, self.mean_)
        self.scale_ = np.where(is_pending & (scale > 0), scale, self.scale_)
        self._training.scale_pending_mask = is_pending & (scale == 0)

    def _get_state_constraints(self) -> dict[str, Constraint]:
        validate_parameter("shape_", self._lattice.shape, FITTED_SHAPE_CONSTRAINT)
        n_units = self._lattice.n_units
        n_features = self.n_features_in_
        is_standardized = self.mean_ is not None
        constraints: dict[str, Constraint] = {
            "weights_": ArrayOfShape(n_units, n_features),
            "positions_": ArrayOfShape(n_units, 2),
            "mean_": ArrayOfShape(n_features) if is_standardized else NONE,
            "scale_": SequenceOf(POSITIVE, n_features, n_features) if is_standardized else NONE,
            "_training.seed": SEED,
            "_training.hit_counts": ArrayOfShape(n_units),
            "_training.scale_pending_mask": ArrayOfShape(n_features, dtype=bool),
            "_training.mean_sample_weight": POSITIVE,
            "_training.schedule_step": NON_NEGATIVE_INT,
            "_training.schedule_length": NONE | POSITIVE_INT,
            "_training.next_epoch": NONE | POSITIVE_INT,
        }
        if hasattr(self, "labels_"):
            sample_index = IntegerInterval(0, np.size(self.labels_) - 1)
            constraints["labels_"] = ArrayOfShape(None)
            constraints["_training.all_nan_indices"] = SequenceOf(sample_index)
        return constraints

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
