//! The output layer of a counterpropagation network.

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy, with_float_type};
use crate::bindings::execute::run_detached;
use crate::dispatch;
use crate::models::competitive::outstar::{EpochInputs, run_epoch};
use crate::storage::allocation::try_collect_vec;
use crate::storage::matrix::Matrix;

/// Mirrors `_ffi.OutstarResult`.
#[derive(IntoPyObject)]
pub(super) struct OutstarResult<'py> {
    outputs: Object<'py>,
    win_counts: Object<'py>,
}

/// Returns copies of `outputs` and `win_counts` after one update for each entry of `order`.
#[pyfunction]
pub(super) fn run_outstar_epoch<'py>(
    py: Python<'py>,
    outputs: Object,
    win_counts: Array<i64>,
    targets: Object,
    winners: Array<i64>,
    order: Array<i64>,
    learning_rate: f64,
) -> PyResult<OutstarResult<'py>> {
    let mut win_counts = try_collect_vec(win_counts.values().iter().copied())?;
    with_float_type!(outputs, T => {
        let mut outputs = Matrix::from_view(outputs.extract::<Array<T>>()?.view()?)?;
        let targets: Array<T> = targets.extract()?;
        let inputs = EpochInputs {
            targets: targets.view()?,
            winners: winners.values(),
            order: order.values(),
            learning_rate,
        };
        run_detached(py, 10 * targets.values().len(), |executor| {
            let poller = executor.monitor.create_poller();
            dispatch!(simd => run_epoch(simd, &mut outputs, &mut win_counts, inputs, poller))
        })?;
        let shape = [outputs.row_count(), outputs.column_count()];
        Ok(OutstarResult {
            outputs: into_numpy(py, outputs.into_vec(), &shape),
            win_counts: into_numpy(py, win_counts, &shape[..1]),
        })
    })
}
