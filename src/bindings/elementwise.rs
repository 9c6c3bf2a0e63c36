//! Activation functions, losses and argmax on NumPy arrays.

use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use numpy::Element;
use pyo3::prelude::*;

use super::arrays::{Array, Object, UninitArray, with_float_type};
use super::execute::run_detached;
use crate::dispatch;
use crate::error::check_size;
use crate::kernels::elementwise;
use crate::kernels::nn::activation::Activation;
use crate::kernels::nn::loss::Loss;
use crate::kernels::reduce::compute_max_abs;
use crate::parallel::RowPlan;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::Matrix;

impl FromPyObject<'_, '_> for Activation {
    type Error = PyErr;

    fn extract(name: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(name.extract::<&str>()?.parse()?)
    }
}

/// This also fixes the order of the sum in [`sum_loss`].
const VALUES_PER_CHUNK: usize = 1 << 14;

/// Return the activation `name` of `values`, or its derivative, or None if a value is not finite.
/// Softmax is applied to rows of `row_length` values.
#[pyfunction]
pub(super) fn apply_activation<'py>(
    name: &str,
    is_derivative: bool,
    values: Object<'py>,
    row_length: NonZero<usize>,
) -> PyResult<Option<Object<'py>>> {
    let activation = name.parse()?;
    with_float_type!(values, T => {
        apply_activation_as::<T>(activation, is_derivative, &values, row_length.get())
    })
}

fn apply_activation_as<'py, T: Float + Element>(
    activation: Activation,
    is_derivative: bool,
    object: &Object<'py>,
    row_length: usize,
) -> PyResult<Option<Object<'py>>> {
    let array: Array<T> = object.extract()?;
    let values = array.values();
    check_size("values.size % row_length", values.len() % row_length, 0)?;
    let mut result = UninitArray::new(object.py(), array.shape())?;
    let plan = RowPlan::new(values.len() / row_length, row_length.saturating_mul(2))
        .with_rows_per_chunk(VALUES_PER_CHUNK.div_ceil(row_length));
    let data = (values, result.values());
    let are_all_finite = AtomicBool::new(true);
    let create_workspace = || Matrix::zeros(1, row_length);
    run_detached(object.py(), plan.estimated_cycles(), |executor| {
        executor.map_rows_init(plan, data, create_workspace, |workspace, (values, outputs), _| {
            let padded_row = workspace.padded_row_mut(0);
            let max_abs = dispatch!(simd => {
                if activation == Activation::Softmax {
                    elementwise::apply_softmax(simd, values, row_length, padded_row, outputs);
                } else {
                    elementwise::apply_activation(simd, activation, is_derivative, values, outputs);
                }
                compute_max_abs(simd, values)
            });
            are_all_finite.fetch_and(max_abs < T::INFINITY, Relaxed);
            Ok(())
        })
    })?;
    Ok(are_all_finite.into_inner().then(|| result.finish()))
}

/// Return the sum of the loss `name` over all elements. It is not finite if an element is outside
/// the domain of the loss.
#[pyfunction]
pub(super) fn sum_loss(name: &str, targets: Object, outputs: Object) -> PyResult<f64> {
    let loss = name.parse()?;
    with_float_type!(outputs, T => {
        sum_loss_as::<T>(outputs.py(), loss, targets.extract()?, outputs.extract()?)
    })
}

fn sum_loss_as<T: Float + Element>(
    py: Python,
    loss: Loss,
    targets: Array<T>,
    outputs: Array<T>,
) -> PyResult<f64> {
    let targets = targets.values();
    let outputs = outputs.values();
    check_size("outputs.size", outputs.len(), targets.len())?;
    let mut chunk_sums = allocate_zeros::<f64>(targets.len().div_ceil(VALUES_PER_CHUNK), 1)?;
    let inputs = targets.chunks(VALUES_PER_CHUNK).zip(outputs.chunks(VALUES_PER_CHUNK));
    let chunks = inputs.zip(&mut chunk_sums);
    let cycles = targets.len();
    run_detached(py, cycles, |executor| {
        executor.try_for_each(cycles, chunks, |((targets, outputs), sum)| {
            *sum = dispatch!(simd => elementwise::sum_loss(simd, loss, targets, outputs));
            Ok(())
        })
    })?;
    Ok(chunk_sums.iter().sum())
}

/// Return the column of the first maximum in each row of the finite matrix `scores`.
#[pyfunction]
pub(super) fn argmax_rows(scores: Object<'_>) -> PyResult<Object<'_>> {
    with_float_type!(scores, T => argmax_rows_as::<T>(&scores))
}

fn argmax_rows_as<'py, T: Float + Element>(object: &Object<'py>) -> PyResult<Object<'py>> {
    let array: Array<T> = object.extract()?;
    let scores = array.view()?;
    let mut result = UninitArray::new(object.py(), &[scores.row_count()])?;
    let plan = RowPlan::new(scores.row_count(), 2 * scores.column_count());
    let data = (scores, result.values());
    run_detached(object.py(), plan.estimated_cycles(), |executor| {
        executor.map_rows(plan, data, |(scores, indices), _| {
            elementwise::argmax_rows(scores, indices);
            Ok(())
        })
    })?;
    Ok(result.finish())
}
