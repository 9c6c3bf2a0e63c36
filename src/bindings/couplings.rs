//! The real-valued weights of a Hopfield network, and the rules that learn them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::execute::{Progress, run_detached, run_with_progress};
use crate::bindings::patterns::Patterns;
use crate::models::associative::hopfield::couplings::{self, copy_square_matrix};
use crate::models::associative::hopfield::learning_rules::{LearningRule, learn_weights};
use crate::models::associative::hopfield::low_rank;

impl FromPyObject<'_, '_> for LearningRule {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.extract::<&str>()? {
            "storkey" => Ok(Self::Storkey),
            "pseudoinverse" => Ok(Self::PseudoInverse),
            name => Err(PyValueError::new_err(format!(
                r#"rule is {name:?}, expected "storkey" or "pseudoinverse""#
            ))),
        }
    }
}

/// Returns the weights that store `patterns` in addition to what `initial_weights` store.
#[pyfunction]
#[pyo3(signature = (patterns, *, rule, initial_weights, progress))]
pub(super) fn learn_hopfield_weights<'py>(
    py: Python<'py>,
    patterns: &Patterns,
    rule: LearningRule,
    initial_weights: Option<Array<f64>>,
    progress: Progress,
) -> PyResult<Object<'py>> {
    let patterns = &patterns.0.bits;
    let unit_count = patterns.column_count();
    let initial_weights = initial_weights.as_ref().map(Array::view).transpose()?;
    let estimated_cycles = unit_count.saturating_pow(2).saturating_mul(patterns.row_count());
    let weights = run_with_progress(py, estimated_cycles, progress, |executor| {
        Ok(learn_weights(executor, rule, patterns, initial_weights)?.into_vec())
    })?;
    Ok(into_numpy(py, weights, &[unit_count, unit_count]))
}

/// Symmetric weights in the quantized form that the dynamics read.
#[pyclass(frozen, module = "memistor._memistor")]
pub(super) struct Couplings(pub(super) couplings::Couplings);

#[pymethods]
impl Couplings {
    /// The diagonal of `weights` is ignored.
    #[staticmethod]
    fn from_dense(py: Python, weights: Array<f64>) -> PyResult<Self> {
        let weights = weights.view()?;
        run_detached(py, weights.data().len(), |executor| {
            let weights = copy_square_matrix(executor, weights, weights.row_count())?;
            couplings::Couplings::from_dense(executor, weights).map(Self)
        })
    }

    /// The arguments are `data`, `indices` and `indptr` of a CSR matrix with an empty diagonal.
    #[staticmethod]
    fn from_csr(
        py: Python,
        weights: Array<f64>,
        columns: Array<i64>,
        row_starts: Array<i64>,
    ) -> PyResult<Self> {
        let weights = weights.values();
        let columns = columns.values();
        let row_starts = row_starts.values();
        run_detached(py, 8 * weights.len(), |executor| {
            couplings::Couplings::from_csr(executor, row_starts, columns, weights).map(Self)
        })
    }
}

/// The weights `basis @ basis.T` without the diagonal, for a basis with orthonormal columns.
#[pyclass(frozen, module = "memistor._memistor")]
pub(super) struct LowRankCouplings(pub(super) low_rank::LowRankCouplings);

#[pymethods]
impl LowRankCouplings {
    #[new]
    fn new(py: Python, basis: Array<f64>) -> PyResult<Self> {
        let basis = basis.view()?;
        run_detached(py, 4 * basis.data().len(), |_| {
            low_rank::LowRankCouplings::new(basis).map(Self)
        })
    }
}
