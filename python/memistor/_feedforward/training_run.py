"""One call of `fit` or `partial_fit`: it drives a solver, and records the progress on the model."""

import copy
import math

from sklearn.base import BaseEstimator

from memistor._feedforward.early_stopping import (
    ValidationScorer,
    compute_checksums,
    get_best_weights,
    get_resume_weights,
)
from memistor._feedforward.full_batch_solver import Iterate
from memistor._feedforward.initialization import create_legacy_rng
from memistor._feedforward.layer_specs import LayerSpec, get_weight_shapes
from memistor._feedforward.parameters import FULL_BATCH_SOLVERS
from memistor._feedforward.state import EarlyStoppingState, LevenbergMarquardtState, Weights
from memistor._feedforward.stochastic_solver import StochasticSolver
from memistor._feedforward.training_data import TrainingData, split_validation_set
from memistor._feedforward.unit_converter import UnitConverter
from memistor._training import (
    compute_target_magnitude,
    emit_convergence_warning,
    open_progress_bar,
    run_callback,
    run_epochs,
    warn_not_converged,
)


class TrainingRun:
    """The steps that all solvers share. `model` is a `BaseNetwork`, which uses the data's units."""

    def __init__(
        self,
        model: BaseEstimator,
        specs: list[LayerSpec],
        data: TrainingData,
        validation_data: TrainingData | None,
        *,
        is_partial: bool,
    ) -> None:
        self._model = model
        self._state = state = model._training
        self._specs = specs
        self._is_partial = is_partial
        self._has_early_stopping = bool(model.early_stopping)
        if self._has_early_stopping and validation_data is None:
            split_rng = copy.deepcopy(state.validation_split_rng)
            data, validation_data = split_validation_set(data, model.validation_fraction, split_rng)
        self._scorer = None
        if validation_data is not None:
            self._scorer = ValidationScorer(specs, validation_data, model._score_outputs)
        self._converter = UnitConverter(state.scaling, specs, data)
        self._data = self._converter.standardize_data(data)

    def train_model(self) -> None:
        model, state = self._model, self._state
        if not self._is_partial and state.no_improvement_count > model.n_iter_no_change:
            # The previous fit converged, so this one would otherwise stop after a single epoch.
            state.no_improvement_count = 0
            state.optimizer.learning_rate_divisor = 1.0
            model.best_loss_ = None
        magnitude = compute_target_magnitude(self._data.targets)
        state.max_target_magnitude = max(state.max_target_magnitude, magnitude)
        if self._scorer and model.validation_loss_curve_ is None:
            model.validation_loss_curve_ = [math.nan] * len(model.loss_curve_)
        if self._has_early_stopping:
            self._start_early_stopping()
        else:
            state.early_stopping = None
            model.best_epoch_ = None
        if model.solver != "lm":
            self._record_solver_state(None)
        self._run_solver()
        if self._has_early_stopping:
            self._restore_best_weights()

    def _run_solver(self) -> None:
        raise NotImplementedError

    def _get_convergence_hint(self, limit_names: str) -> str:
        is_standardized = self._state.scaling.inputs is not None
        return f"Increase {limit_names}{'' if is_standardized else ', or set standardize=True'}."

    def _get_standardized_weights(self) -> Weights:
        return self._converter.to_standard_units(self._model._get_weights())

    def _record_epoch(self, weights: Weights, losses: list[float]) -> bool:
        """Record standardized results, and return whether the validation score rose by `tol`."""
        model = self._model
        weights = self._converter.to_data_units(weights)
        model._set_weights(weights)
        model.loss_curve_ += [loss * self._converter.loss_factor for loss in losses]
        model.loss_ = model.loss_curve_[-1]
        if model.validation_loss_curve_ is None:
            return False
        if self._scorer is None:
            model.validation_loss_curve_ += [math.nan] * len(losses)
            return False
        outputs = self._scorer.compute_outputs(weights)
        model.validation_loss_curve_.append(self._scorer.compute_loss(outputs))
        if not self._has_early_stopping:
            return False

        previous_best = model.best_validation_score_
        assert previous_best is not None
        assert model.validation_scores_ is not None
        score = self._scorer.compute_score(outputs)
        model.validation_scores_.append(score)
        if score > previous_best:
            model.best_validation_score_ = score
            model.best_epoch_ = len(model.loss_curve_)
            self._state.early_stopping = EarlyStoppingState(best_weights=weights)
        return bool(score >= previous_best + model.tol)

    def _record_solver_state(self, solver_state: LevenbergMarquardtState | None) -> None:
        model = self._model
        self._state.levenberg_marquardt = solver_state
        if solver_state is None or solver_state.estimated_alpha is None:
            vars(model).pop("alpha_", None)
            vars(model).pop("effective_parameter_count_", None)
            return
        model.alpha_ = solver_state.estimated_alpha * self._data.compute_mean_sample_weight()
        parameter_count = solver_state.effective_parameter_count
        model.effective_parameter_count_ = math.nan if parameter_count is None else parameter_count

    def _count_plateau_epoch(self, has_improved: bool) -> bool:
        """Return whether more than `n_iter_no_change` consecutive epochs have not improved."""
        state = self._state
        state.no_improvement_count = 0 if has_improved else state.no_improvement_count + 1
        return bool(state.no_improvement_count > self._model.n_iter_no_change)

    def _start_early_stopping(self) -> None:
        """Resume from the last epoch's weights, unless the user has edited the best ones."""
        model, state = self._model, self._state
        assert self._scorer is not None
        public_weights = model._get_weights()
        best_weights = get_best_weights(state.early_stopping, public_weights)
        model._set_weights(get_resume_weights(state.early_stopping, public_weights))
        state.early_stopping = EarlyStoppingState(best_weights=best_weights)
        if not model.validation_scores_:
            model.validation_scores_ = []
            model.best_validation_score_ = -math.inf
            return
        # The best score is stale if the weights or the data have changed since the last fit.
        score = self._scorer.compute_score(self._scorer.compute_outputs(best_weights))
        if score != model.best_validation_score_:
            model.best_validation_score_ = score
            state.no_improvement_count = 0

    def _restore_best_weights(self) -> None:
        last_weights = self._model._get_weights()
        best_weights = get_best_weights(self._state.early_stopping, last_weights)
        self._model._set_weights(best_weights)
        self._state.early_stopping = EarlyStoppingState(
            last_weights=last_weights, best_weights_checksums=compute_checksums(best_weights)
        )


class StochasticRun(TrainingRun):
    """Training by SGD or Adam."""

    def _run_solver(self) -> None:
        model, state = self._model, self._state
        # partial_fit keeps the first call's mean. Otherwise the class weight would cancel in a
        # call with a single class.
        if not self._is_partial or model.t_ == 0:
            state.mean_sample_weight = self._data.compute_mean_sample_weight()
        solver = StochasticSolver(
            self._specs,
            self._data,
            model,
            state,
            has_class_weight=getattr(model, "class_weight", None) is not None,
            create_initial_weights=lambda: model._create_initial_weights(
                get_weight_shapes(self._specs), create_legacy_rng(None, state.seed)
            ),
        )
        max_epochs = 1 if self._is_partial else model.max_iter
        has_stopped = run_epochs(model, max_epochs, lambda: self._run_epoch(solver))
        last_loss = model.loss_ / self._converter.loss_factor
        solver.check_final_state(
            self._get_standardized_weights(), len(model.loss_curve_), last_loss
        )
        if not (has_stopped or self._is_partial):
            warn_not_converged(model, self._get_convergence_hint("max_iter"))

    def _run_epoch(self, solver: StochasticSolver) -> bool:
        """Run one epoch, and return whether training has converged."""
        model, state = self._model, self._state
        weights = self._get_standardized_weights()
        result = solver.run_epoch(weights, state.optimizer, len(model.loss_curve_), model.t_)
        state.optimizer = result.optimizer
        model.t_ += len(self._data)
        has_improved = self._record_epoch(result.weights, [result.loss])
        if not self._has_early_stopping:
            has_improved = self._update_best_loss()
        if not self._count_plateau_epoch(has_improved):
            return False
        optimizer = solver.reduce_learning_rate(state.optimizer)
        if optimizer is None:
            return True
        state.optimizer = optimizer
        state.no_improvement_count = 0
        return False

    def _update_best_loss(self) -> bool:
        """Return whether the standardized loss is at least `tol` below the previous best."""
        model = self._model
        previous_best = math.inf if model.best_loss_ is None else model.best_loss_
        model.best_loss_ = min(previous_best, model.loss_)
        return bool(model.loss_ <= previous_best - model.tol * self._converter.loss_factor)


class FullBatchRun(TrainingRun):
    """Training by L-BFGS or Levenberg-Marquardt."""

    def _run_solver(self) -> None:
        model = self._model
        solver = FULL_BATCH_SOLVERS[model.solver](
            specs=self._specs,
            data=self._data,
            alpha=model.alpha,
            max_fun=model.max_fun,
            tol=model.tol,
            max_target_magnitude=self._state.max_target_magnitude,
            solver_state=self._state.levenberg_marquardt,
            is_monitored=bool(self._scorer or model.callback or model.verbose),
        )
        model.n_iter_ = 0
        self._is_stop_requested = False
        with open_progress_bar(model, model.max_iter, "epoch") as self._report_progress:
            # A solver holds its own copy of the weights, so it restarts after a callback's edit.
            while True:
                self._are_weights_edited = False
                first_iteration = model.n_iter_
                weights = self._get_standardized_weights()
                max_iter = model.max_iter - first_iteration
                failure = solver.minimize_loss(weights, max_iter, self._handle_iterate)
                if self._are_weights_edited or model.n_iter_ == first_iteration:
                    loss = solver.compute_loss(self._get_standardized_weights())
                    model.loss_ = loss * self._converter.loss_factor
                if self._is_stop_requested or not self._are_weights_edited:
                    break
                if model.n_iter_ >= model.max_iter or solver.max_fun <= 0:
                    failure = "the callback is still editing the weights"
                    break
        if failure:
            limits = "max_iter or max_fun" if model.solver == "lbfgs" else "max_iter"
            emit_convergence_warning(
                f"{model.solver} failed to converge after {model.n_iter_} iterations ({failure}). "
                f"{self._get_convergence_hint(limits)}"
            )

    def _handle_iterate(self, iterate: Iterate) -> bool:
        """Record `iterate` and run the callback. Return whether the solver must return."""
        model = self._model
        self._record_solver_state(iterate.solver_state)
        if not iterate.losses:
            return False
        model.n_iter_ += len(iterate.losses)
        has_improved = self._record_epoch(iterate.weights, list(iterate.losses))
        self._is_stop_requested = self._has_early_stopping and self._count_plateau_epoch(
            has_improved
        )
        if self._report_progress:
            self._report_progress(model.n_iter_)
        if model.callback:
            checksums = compute_checksums(model._get_weights())
            self._is_stop_requested |= run_callback(model)
            self._are_weights_edited = compute_checksums(model._get_weights()) != checksums
        return self._is_stop_requested or self._are_weights_edited
