//! Conversion between NumPy arrays and slices.
#![allow(unsafe_code)]

use numpy::ndarray::{ArrayD, IxDyn};
use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyReadwriteArrayDyn, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::simd::float::Float;
use crate::storage::csr::CsrView;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::MatrixView;

pub(super) type Object<'py> = Bound<'py, PyAny>;

/// A borrowed array that is aligned and C-contiguous.
///
/// It is not a `PyReadonlyArray`, whose global borrow table costs more per array than the
/// arithmetic of a small call.
pub(super) struct Array<'py, T: Element>(Bound<'py, PyArrayDyn<T>>);

impl<'py, T: Element> FromPyObject<'_, 'py> for Array<'py, T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = object.cast::<PyArrayDyn<T>>()?;
        if array.is_c_contiguous() && (array.is_aligned() || array.is_empty()) {
            return Ok(Self(array.to_owned()));
        }
        Err(PyValueError::new_err(format!(
            "expected an aligned array in C order; got shape {:?} and strides {:?}",
            array.shape(),
            array.strides()
        )))
    }
}

impl<T: Element> Array<'_, T> {
    pub(super) fn values(&self) -> &[T] {
        // SAFETY: the only mutable references to NumPy memory come from `UninitArray`, whose array
        // is not reachable from Python until that reference has ended.
        unsafe { self.0.as_slice() }.expect("the layout was checked on extraction")
    }

    pub(super) fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// Fails unless the array is 2-D and nonempty.
    pub(super) fn view(&self) -> PyResult<MatrixView<'_, T>> {
        match *self.0.shape() {
            [row_count, column_count] if row_count > 0 && column_count > 0 => {
                Ok(MatrixView::new(self.values(), row_count, column_count))
            }
            ref shape => Err(PyValueError::new_err(format!(
                "expected a 2-D array with at least one row and one column; got shape {shape:?}"
            ))),
        }
    }
}

/// The structure of a CSR matrix, read from a `CSRIndices` object.
#[derive(FromPyObject)]
pub(super) struct CsrIndices<'py> {
    /// The `[start, end]` of each row in `columns`.
    row_ranges: Array<'py, i64>,
    columns: Array<'py, i64>,
    column_count: usize,
}

impl<T: Float + Element> Array<'_, T> {
    /// Returns the CSR matrix with these values and `indices`, or a dense one without `indices`.
    pub(super) fn as_input_matrix<'a>(
        &'a self,
        indices: Option<&'a CsrIndices>,
    ) -> PyResult<InputMatrix<'a, T>> {
        let Some(CsrIndices { row_ranges, columns, column_count }) = indices else {
            return Ok(InputMatrix::Dense(self.view()?));
        };
        let csr = CsrView {
            spans: row_ranges.values().as_chunks().0,
            columns: columns.values(),
            values: self.values(),
        };
        Ok(InputMatrix::from_csr(csr, *column_count)?)
    }
}

/// Transfers `values` to a NumPy array without a copy.
pub(super) fn into_numpy<'py, T: Element>(
    py: Python<'py>,
    values: Vec<T>,
    shape: &[usize],
) -> Object<'py> {
    let array = ArrayD::from_shape_vec(IxDyn(shape), values).expect("shape matches values.len()");
    array.into_pyarray(py).into_any()
}

/// An array from `np.empty`, of which the caller must write every element. Zeroing it on one thread
/// would take longer than an elementwise kernel does.
pub(super) struct UninitArray<'py, T: Element>(PyReadwriteArrayDyn<'py, T>);

impl<'py, T: Element> UninitArray<'py, T> {
    pub(super) fn new(py: Python<'py>, shape: &[usize]) -> PyResult<Self> {
        static NUMPY_EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let numpy_empty = NUMPY_EMPTY.import(py, "numpy", "empty")?;
        Ok(Self(numpy_empty.call1((shape, numpy::dtype::<T>(py)))?.extract()?))
    }

    pub(super) fn values(&mut self) -> &mut [T] {
        self.0.as_slice_mut().expect("a new array is contiguous")
    }

    /// Releases the mutable borrow, and returns the array.
    pub(super) fn finish(self) -> Object<'py> {
        self.0.as_any().clone()
    }
}

/// Compares type codes, because NumPy's test for equivalent dtypes is slow when they differ.
pub(super) fn is_float32(object: &Object) -> bool {
    object.cast::<PyUntypedArray>().is_ok_and(|array| array.dtype().char() == b'f')
}

/// Evaluates an expression with a type alias for `f32` if the array is float32, and otherwise `f64`.
macro_rules! with_float_type {
    ($array:expr, $alias:ident => $call:expr) => {
        if $crate::bindings::arrays::is_float32(&$array) {
            type $alias = f32;
            $call
        } else {
            type $alias = f64;
            $call
        }
    };
}
pub(super) use with_float_type;
