//! The passes over whole arrays that input validation needs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use numpy::{Element, PyArrayDyn};
use pyo3::prelude::*;

use super::arrays::{Array, Object, UninitArray, with_float_type};
use super::execute::run_detached;
use crate::dispatch;
use crate::kernels::binary::pack::are_values_in_range;
use crate::kernels::elementwise::convert_ternary;
use crate::kernels::reduce;
use crate::kernels::transpose::{TRANSPOSE_BLOCK_BYTES, Transposable, transpose_packed};
use crate::parallel::RowPlan;
use crate::simd::float::Float;

const VALUES_PER_CHUNK: usize = 1 << 16;
/// Two huge pages, so that threads rarely wait for the same page fault.
const BYTES_PER_COPY_CHUNK: usize = 4 << 20;

/// Return the maximum absolute value of a float array, or NaN if it contains a NaN.
#[pyfunction]
pub(super) fn compute_max_abs(values: Object) -> PyResult<f64> {
    with_float_type!(values, T => compute_max_abs_as::<T>(&values))
}

fn compute_max_abs_as<T: Float + Element>(object: &Object) -> PyResult<f64> {
    let array: Array<T> = object.extract()?;
    let values = array.values();
    let cycles = values.len() / 4;
    // The bits of nonnegative floats have the same order as their values, with NaN above infinity.
    let max_bits = AtomicU64::new(0);
    run_detached(object.py(), cycles, |executor| {
        executor.try_for_each(cycles, values.chunks(VALUES_PER_CHUNK), |values| {
            let max_abs = dispatch!(simd => reduce::compute_max_abs(simd, values));
            max_bits.fetch_max(max_abs.to_f64().to_bits(), Relaxed);
            Ok(())
        })
    })?;
    Ok(f64::from_bits(max_bits.into_inner()))
}

/// Return a copy of a byte matrix. Page faults dominate a large copy, and threads share them.
#[pyfunction]
pub(super) fn copy_byte_matrix<'py>(py: Python<'py>, matrix: Array<u8>) -> PyResult<Object<'py>> {
    let source = matrix.view()?;
    let mut copy = UninitArray::new(py, matrix.shape())?;
    let plan = RowPlan::new(source.row_count(), source.column_count().div_ceil(4))
        .with_rows_per_chunk(BYTES_PER_COPY_CHUNK.div_ceil(source.column_count()));
    let data = (source.data(), copy.values());
    run_detached(py, plan.estimated_cycles(), |executor| {
        executor.map_rows(plan, data, |(source, copy), _| {
            copy.copy_from_slice(source);
            Ok(())
        })
    })?;
    Ok(copy.finish())
}

/// Return the transpose of a float or int8 matrix, in C order.
#[pyfunction]
pub(super) fn transpose_matrix(matrix: Object<'_>) -> PyResult<Object<'_>> {
    if matrix.is_instance_of::<PyArrayDyn<i8>>() {
        return transpose_matrix_as::<i8>(&matrix);
    }
    with_float_type!(matrix, T => transpose_matrix_as::<T>(&matrix))
}

fn transpose_matrix_as<'py, T: Transposable + Element>(
    object: &Object<'py>,
) -> PyResult<Object<'py>> {
    let array: Array<T> = object.extract()?;
    let source = array.view()?;
    let row_count = source.column_count();
    let column_count = source.row_count();
    let mut transposed = UninitArray::new(object.py(), &[row_count, column_count])?;
    let plan = RowPlan::new(row_count, (column_count * size_of::<T>()).div_ceil(4))
        .with_rows_per_chunk(VALUES_PER_CHUNK.div_ceil(column_count))
        .align_chunks(TRANSPOSE_BLOCK_BYTES / size_of::<T>());
    let target = transposed.values();
    run_detached(object.py(), plan.estimated_cycles(), |executor| {
        executor.map_rows(plan, target, |target, chunk| {
            let source = source.columns_from(chunk.rows.start);
            dispatch!(simd => transpose_packed(simd, source, target));
            Ok(())
        })
    })?;
    Ok(transposed.finish())
}

/// Return a float, int64 or int8 array as int8, or None unless all values are integers from
/// `min_value` to 1. `min_value` is -1 or 0.
#[pyfunction]
pub(super) fn convert_to_int8(values: Object<'_>, min_value: i8) -> PyResult<Option<Object<'_>>> {
    if values.is_instance_of::<PyArrayDyn<i8>>() {
        let array: Array<i8> = values.extract()?;
        let is_valid = dispatch!(simd => are_values_in_range(simd, array.values(), min_value));
        return Ok(is_valid.then_some(values));
    }
    if values.is_instance_of::<PyArrayDyn<i64>>() {
        return convert_to_int8_as::<i64>(&values, min_value);
    }
    with_float_type!(values, T => convert_to_int8_as::<T>(&values, min_value))
}

fn convert_to_int8_as<'py, T>(object: &Object<'py>, min_value: i8) -> PyResult<Option<Object<'py>>>
where
    T: Element + Copy + PartialEq + From<i8>,
{
    let array: Array<T> = object.extract()?;
    let mut converted = UninitArray::new(object.py(), array.shape())?;
    let plan = RowPlan::new(array.values().len(), 1).with_rows_per_chunk(VALUES_PER_CHUNK);
    let data = (array.values(), converted.values());
    let are_all_valid = AtomicBool::new(true);
    run_detached(object.py(), plan.estimated_cycles(), |executor| {
        executor.map_rows(plan, data, |(values, outputs), _| {
            let is_valid = dispatch!(simd => convert_ternary(simd, values, outputs))
                && dispatch!(simd => are_values_in_range(simd, outputs, min_value));
            are_all_valid.fetch_and(is_valid, Relaxed);
            Ok(())
        })
    })?;
    Ok(are_all_valid.into_inner().then(|| converted.finish()))
}
