//! Simulated annealing of Ising problems.

use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::execute::{Progress, run_detached, run_with_progress};
use crate::models::associative::hopfield::annealing::problem;
use crate::models::associative::hopfield::annealing::quantization::{RealWeights, Terms};
use crate::models::associative::hopfield::annealing::schedule::Annealing;

/// A square matrix, or `data`, `indices` and `indptr` of a CSR matrix.
#[derive(FromPyObject)]
enum WeightArrays<'py> {
    Sparse(Array<'py, f64>, Array<'py, i64>, Array<'py, i64>),
    Dense(Array<'py, f64>),
}

/// Mirrors `_ffi.AnnealingConfig`.
#[derive(FromPyObject)]
struct AnnealingConfig<'py> {
    temperatures: Array<'py, f64>,
    seed: u64,
    target_energy: Option<f64>,
    timeout: Option<f64>,
    keep_lowest: bool,
    inactive_value: i8,
}

/// Mirrors `_ffi.AnnealingOutput`.
#[derive(IntoPyObject)]
struct AnnealingOutput<'py> {
    states: Object<'py>,
    energy: Object<'py>,
    history: Object<'py>,
}

/// The energy `−½·sᵀWs + θᵀs` of spins ±1, in the integer form that annealing reads.
#[pyclass(frozen, module = "memistor._memistor")]
pub(super) struct IsingProblem(problem::IsingProblem);

#[pymethods]
impl IsingProblem {
    /// `read_count` selects the layout, and affects only the speed.
    #[new]
    #[pyo3(signature = (weights, thresholds, *, read_count))]
    fn new(
        py: Python,
        weights: WeightArrays,
        thresholds: Array<f64>,
        read_count: u32,
    ) -> PyResult<Self> {
        if thresholds.values().is_empty() {
            return Err(PyValueError::new_err("thresholds is empty, expected one value per unit"));
        }
        let weights = match &weights {
            WeightArrays::Dense(matrix) => RealWeights::Dense(matrix.view()?),
            WeightArrays::Sparse(values, columns, row_starts) => RealWeights::Sparse {
                row_starts: row_starts.values(),
                columns: columns.values(),
                values: values.values(),
            },
        };
        let terms = Terms::new(weights, thresholds.values())?;
        run_detached(py, terms.plan_rows().estimated_cycles(), |executor| {
            problem::IsingProblem::new(executor, terms, read_count as usize).map(Self)
        })
    }

    /// Uses the Hebb weights of `patterns`, which has one row of ±1 per unit.
    #[staticmethod]
    fn from_patterns(py: Python, patterns: Array<i8>, thresholds: Array<f64>) -> PyResult<Self> {
        let (patterns, thresholds) = (patterns.view()?, thresholds.values());
        run_detached(py, 2 * patterns.data().len(), |executor| {
            problem::IsingProblem::from_patterns(executor, patterns, thresholds).map(Self)
        })
    }

    /// Returns a bound on the rounding error of the energies of `anneal`, or 0 if there is none.
    fn estimate_energy_error(&self) -> f64 {
        self.0.estimate_energy_error()
    }

    /// Runs one read from each row of `initial_states`. `progress` counts sweeps.
    #[pyo3(signature = (config, initial_states, *, progress))]
    fn anneal<'py>(
        &self,
        py: Python<'py>,
        config: AnnealingConfig,
        initial_states: Array<i8>,
        progress: Progress,
    ) -> PyResult<AnnealingOutput<'py>> {
        let annealing = Annealing {
            temperatures: config.temperatures.values(),
            seed: config.seed,
            target_energy: config.target_energy,
            // A timeout that is too long to represent never expires.
            timeout: config.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            keep_lowest: config.keep_lowest,
            inactive_value: config.inactive_value,
        };
        let initial_states = initial_states.view()?;
        let read_count = initial_states.row_count();
        let estimated_cycles = annealing.estimate_cycles(&self.0, read_count);
        let result = run_with_progress(py, estimated_cycles, progress, |executor| {
            annealing.run(executor, &self.0, initial_states)
        })?;
        let sweep_count = result.history.len();
        Ok(AnnealingOutput {
            states: into_numpy(py, result.states, &[read_count, initial_states.column_count()]),
            energy: into_numpy(py, result.energies, &[read_count]),
            history: into_numpy(py, result.history.into_flattened(), &[sweep_count, 3]),
        })
    }
}
