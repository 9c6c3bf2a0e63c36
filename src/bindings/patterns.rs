//! Stored patterns, and the argument types that all associative memories share.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::execute::run_detached;
use crate::kernels::binary::pack;
use crate::kernels::binary::packbits::read_packed_matrix;
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::patterns;
use crate::models::associative::thresholds::TieRule;

impl FromPyObject<'_, '_> for OffValue {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.extract::<&str>()? {
            "binary" => Ok(Self::Zero),
            "bipolar" => Ok(Self::MinusOne),
            name => Err(PyValueError::new_err(format!(
                r#"coding is {name:?}, expected "binary" or "bipolar""#
            ))),
        }
    }
}

impl FromPyObject<'_, '_> for TieRule {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.extract::<&str>()? {
            "keep" => Ok(Self::Keep),
            "on" => Ok(Self::On),
            "off" => Ok(Self::Off),
            name => Err(PyValueError::new_err(format!(
                r#"ties is {name:?}, expected "keep", "on" or "off""#
            ))),
        }
    }
}

/// Mirrors `_ffi.PackedRows`.
#[derive(IntoPyObject)]
pub(super) struct PackedRows<'py> {
    packed: Object<'py>,
    minus_one_count: usize,
    plus_one_count: usize,
}

/// Packs `rows == 1` as `np.packbits` does, and counts the values −1 and +1.
#[pyfunction]
pub(super) fn pack_rows<'py>(py: Python<'py>, rows: Array<i8>) -> PyResult<PackedRows<'py>> {
    let rows = rows.view()?;
    let estimated_cycles = pack::plan_packing(rows).estimated_cycles();
    let result = run_detached(py, estimated_cycles, |executor| pack::pack_rows(executor, rows))?;
    Ok(PackedRows {
        packed: into_numpy(py, result.bytes, &[rows.row_count(), rows.column_count().div_ceil(8)]),
        minus_one_count: result.counts.minus_one,
        plus_one_count: result.counts.plus_one,
    })
}

/// Stored patterns in the layouts that the kernels read.
#[pyclass(frozen, module = "memistor._memistor")]
pub(super) struct Patterns(pub(super) patterns::Patterns);

#[pymethods]
impl Patterns {
    /// `packed` has one pattern per row, in the format of `np.packbits`.
    #[new]
    fn new(py: Python, packed: Array<u8>, unit_count: usize) -> PyResult<Self> {
        let packed = packed.view()?;
        run_detached(py, packed.data().len(), |executor| {
            let bits = read_packed_matrix(executor, packed, unit_count)?;
            patterns::Patterns::new(executor, bits).map(Self)
        })
    }

    /// Returns the dot product of each state with each pattern, both read as −1/+1.
    fn compute_overlaps<'py>(
        &self,
        py: Python<'py>,
        states: Array<i8>,
        coding: OffValue,
    ) -> PyResult<Object<'py>> {
        let states = states.view()?;
        let coding = Coding { arrays: coding, units: OffValue::MinusOne };
        let estimated_cycles = states.row_count() * self.0.panels.estimate_dot_cycles();
        let overlaps = run_detached(py, estimated_cycles, |executor| {
            self.0.compute_overlaps(executor, states, coding)
        })?;
        Ok(into_numpy(py, overlaps, &[states.row_count(), self.0.pattern_count()]))
    }

    /// Returns the Hebb weights from these patterns' units to the units of `targets`. They are
    /// int64, or float64 if there is a `divisor`.
    #[pyo3(signature = (targets, divisor = None))]
    fn compute_hebb_weights<'py>(
        &self,
        py: Python<'py>,
        targets: &Self,
        divisor: Option<f64>,
    ) -> PyResult<Object<'py>> {
        let shape = [self.0.unit_count(), targets.0.unit_count()];
        let estimated_cycles = shape[0].saturating_mul(shape[1]);
        if let Some(divisor) = divisor {
            let weights = run_detached(py, estimated_cycles, |executor| {
                self.0.compute_hebb_weights(executor, &targets.0, |sum| f64::from(sum) / divisor)
            })?;
            Ok(into_numpy(py, weights, &shape))
        } else {
            let weights = run_detached(py, estimated_cycles, |executor| {
                self.0.compute_hebb_weights(executor, &targets.0, i64::from)
            })?;
            Ok(into_numpy(py, weights, &shape))
        }
    }
}
