//! The dynamics of the Hopfield network and the dense memory, and the retrieval experiment.

use std::num::NonZero;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::couplings::{Couplings, LowRankCouplings};
use crate::bindings::execute::{Progress, run_detached, run_with_progress};
use crate::bindings::patterns::Patterns;
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::hopfield::dynamics::{
    Dynamics, Recall, UpdateOrder, estimate_run_cycles, generate_random_orders, run_dynamics,
};
use crate::models::associative::hopfield::learning_rules::LearningRule;
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::models::associative::hopfield::retrieval_experiment::{RetrievalExperiment, Trial};
use crate::models::associative::thresholds::TieRule;
use crate::storage::allocation::try_collect_vec;
use crate::storage::matrix::MatrixView;

/// Mirrors `_ffi.HopfieldConfig`.
#[derive(FromPyObject)]
pub(super) struct HopfieldConfig<'py> {
    weights: Object<'py>,
    degree: Option<u32>,
    array_coding: OffValue,
    unit_coding: OffValue,
    thresholds: Array<'py, f64>,
    ties: TieRule,
    input_strength: f64,
}

impl HopfieldConfig<'_> {
    fn get_weights(&self) -> PyResult<Weights<'_>> {
        if let Ok(couplings) = self.weights.cast::<LowRankCouplings>() {
            return Ok(Weights::LowRank(&couplings.get().0));
        }
        let Ok(patterns) = self.weights.cast::<Patterns>() else {
            return Ok(Weights::Real(&self.weights.cast::<Couplings>()?.get().0));
        };
        let patterns = &patterns.get().0;
        Ok(match self.degree {
            Some(degree) => Weights::Polynomial { patterns, degree },
            None => Weights::Hebb(patterns),
        })
    }

    pub(super) fn run<D: Dynamics<Output: Send> + Sync>(
        &self,
        cues: MatrixView<i8>,
        dynamics: &D,
        progress: Progress,
    ) -> PyResult<D::Output> {
        let weights = self.get_weights()?;
        let network = Hopfield {
            weights,
            coding: Coding { arrays: self.array_coding, units: self.unit_coding },
            thresholds: &weights.create_thresholds(self.thresholds.values(), self.ties)?,
            input_strength: self.input_strength,
        };
        let estimated_cycles = estimate_run_cycles(&network, cues.row_count(), dynamics);
        run_with_progress(self.weights.py(), estimated_cycles, progress, |executor| {
            run_dynamics(executor, &network, cues, dynamics)
        })
    }
}

/// Mirrors `_ffi.HopfieldRecallOutput`.
#[derive(IntoPyObject)]
pub(super) struct HopfieldRecallOutput<'py> {
    snapshots: Object<'py>,
    energy: Object<'py>,
    n_sweeps: Object<'py>,
    period: Object<'py>,
}

/// Runs deterministic recall from each cue. `order` is a name or an array of unit indices.
#[pyfunction]
#[pyo3(signature = (config, cues, *, order, seed, max_sweeps, snapshot_count, progress))]
pub(super) fn recall_hopfield<'py>(
    py: Python<'py>,
    config: HopfieldConfig,
    cues: Array<i8>,
    order: Object,
    seed: u64,
    max_sweeps: usize,
    snapshot_count: usize,
    progress: Progress,
) -> PyResult<HopfieldRecallOutput<'py>> {
    let unit_indices: Array<u32>;
    let order = if let Ok(name) = order.extract() {
        parse_update_order(name, seed)?
    } else {
        unit_indices = order.extract()?;
        UpdateOrder::Explicit(unit_indices.values())
    };
    let cues = cues.view()?;
    let result = config.run(cues, &Recall { order, max_sweeps, snapshot_count }, progress)?;
    let cue_count = cues.row_count();
    Ok(HopfieldRecallOutput {
        snapshots: into_numpy(
            py,
            result.snapshots,
            &[cue_count, snapshot_count, cues.column_count()],
        ),
        energy: into_numpy(py, result.energies, &[cue_count]),
        n_sweeps: into_numpy(py, result.sweep_counts, &[cue_count]),
        period: into_numpy(py, result.periods, &[cue_count]),
    })
}

fn parse_update_order(name: &str, seed: u64) -> PyResult<UpdateOrder<'static>> {
    match name {
        "sequential" => Ok(UpdateOrder::Sequential),
        "until_first_flip" => Ok(UpdateOrder::UntilFirstFlip),
        "synchronous" => Ok(UpdateOrder::Synchronous),
        "random" => Ok(UpdateOrder::Random { seed }),
        _ => Err(PyValueError::new_err(format!(
            "order is {name:?}, expected sequential, until_first_flip, synchronous or random"
        ))),
    }
}

/// Returns the permutations that `recall_hopfield` visits with the order "random".
#[pyfunction]
#[pyo3(signature = (seed, *, cue_count, sweep_count, unit_count))]
pub(super) fn generate_recall_orders(
    py: Python<'_>,
    seed: u64,
    cue_count: usize,
    sweep_count: usize,
    unit_count: usize,
) -> PyResult<Object<'_>> {
    let orders = run_detached(py, usize::MAX, |executor| {
        generate_random_orders(executor, seed, cue_count, sweep_count, unit_count)
    })?;
    Ok(into_numpy(py, orders, &[cue_count, sweep_count, unit_count]))
}

/// Mirrors `_ffi.RetrievalTrial`.
#[derive(FromPyObject)]
pub(super) struct RetrievalTrial {
    unit_count: NonZero<u32>,
    pattern_count: NonZero<usize>,
    flip_count: u32,
    temperature: f64,
    repetition: u64,
}

impl From<RetrievalTrial> for Trial {
    fn from(trial: RetrievalTrial) -> Self {
        Self {
            unit_count: trial.unit_count.get() as usize,
            pattern_count: trial.pattern_count.get(),
            flip_count: trial.flip_count.min(trial.unit_count.get()) as usize,
            temperature: trial.temperature,
            repetition: trial.repetition,
        }
    }
}

/// Mirrors `_ffi.TrialOutput`.
#[derive(IntoPyObject)]
pub(super) struct TrialOutput {
    overlap: f64,
    n_sweeps: i64,
    converged: bool,
}

/// Runs independent retrieval trials. A `rule` of `None` selects Hebb's rule.
#[pyfunction]
#[pyo3(signature = (trials, *, rule, seed, max_sweeps, thermal_sweep_count, progress))]
pub(super) fn run_retrieval_trials(
    py: Python,
    trials: Vec<RetrievalTrial>,
    rule: Option<LearningRule>,
    seed: u64,
    max_sweeps: usize,
    thermal_sweep_count: usize,
    progress: Progress,
) -> PyResult<Vec<TrialOutput>> {
    let experiment = RetrievalExperiment { rule, seed, max_sweeps, thermal_sweep_count };
    let trials = try_collect_vec(trials.into_iter().map(Trial::from))?;
    let results =
        run_with_progress(py, usize::MAX, progress, |executor| experiment.run(executor, &trials))?;
    let outputs = results.into_iter().map(|result| TrialOutput {
        overlap: result.overlap,
        n_sweeps: result.sweep_count,
        converged: result.converged,
    });
    Ok(try_collect_vec(outputs)?)
}
