//! Nearest-neighbor search over real-valued units.

use numpy::prelude::*;
use numpy::{Element, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Array, CsrIndices, Object, UninitArray, into_numpy};
use super::execute::run_detached;
use crate::error::{Result, check_indices};
use crate::models::competitive::som::unit_sums::{self, EpochSamples, UnitSums};
use crate::neighbors::{self, MetricTransform, NeighborCount, Neighbors, Standardization};
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::allocation::try_collect_vec;
use crate::storage::input_matrix::InputMatrix;

/// Reads `_ffi.Standardization`. Both arrays have the dtype of the units.
#[derive(FromPyObject)]
struct StandardizationArgument<'py> {
    mean: Object<'py>,
    scale: Object<'py>,
}

/// Becomes `_ffi.NearestUnits`.
#[derive(IntoPyObject)]
struct NearestUnits<'py> {
    indices: Object<'py>,
    distances: Object<'py>,
}

enum TypedSearch {
    Float32(neighbors::NearestNeighbors<f32>),
    Float64(neighbors::NearestNeighbors<f64>),
}

/// Evaluates an expression with `$search` bound to the search of either float type.
macro_rules! with_search {
    ($typed_search:expr, $search:ident => $call:expr) => {
        match $typed_search {
            TypedSearch::Float32($search) => $call,
            TypedSearch::Float64($search) => $call,
        }
    };
}

/// The bounds that one epoch's search leaves for the next. They affect only speed.
#[pyclass(module = "memistor._memistor")]
pub(super) struct SearchHistory(neighbors::SearchHistory);

#[pymethods]
impl SearchHistory {
    #[new]
    fn new() -> Self {
        Self(neighbors::SearchHistory::default())
    }
}

/// A copy of `units` that answers nearest-neighbor queries of the same dtype.
///
/// `expected_query_count` estimates the total over all calls, and affects only speed.
#[pyclass(frozen, module = "memistor._memistor")]
pub(super) struct NearestNeighbors(TypedSearch);

#[pymethods]
impl NearestNeighbors {
    #[new]
    #[pyo3(signature = (units, *, metric, expected_query_count, standardization=None))]
    fn new(
        units: Object,
        metric: &str,
        expected_query_count: usize,
        standardization: Option<StandardizationArgument>,
    ) -> PyResult<Self> {
        Ok(Self(if units.is_instance_of::<numpy::PyArrayDyn<f32>>() {
            TypedSearch::Float32(create_search(
                &units,
                metric,
                standardization,
                expected_query_count,
            )?)
        } else {
            TypedSearch::Float64(create_search(
                &units,
                metric,
                standardization,
                expected_query_count,
            )?)
        }))
    }

    /// Returns the units after standardization and, for the cosine metric, normalization.
    fn get_transformed_units<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        with_search!(&self.0, search => {
            let units = search.get_transformed_units();
            let values = copy_values(units.data())?;
            Ok(into_numpy(py, values, &[units.row_count(), units.column_count()]))
        })
    }

    /// Returns the distance between the two units in each row of `pairs`.
    fn compute_pair_distances<'py>(
        &self,
        py: Python<'py>,
        pairs: Array<i64>,
    ) -> PyResult<Object<'py>> {
        with_search!(&self.0, search => {
            check_indices("pairs", pairs.values(), search.get_transformed_units().row_count())?;
            let pairs = pairs.values().as_chunks().0;
            let distances = pairs.iter().map(|&[first, second]| {
                search.compute_unit_distance(first as usize, second as usize)
            });
            Ok(into_numpy(py, try_collect_vec(distances)?, &[pairs.len()]))
        })
    }

    /// Returns whether `find_nearest` and `find_nearest_two` accept `csr_indices`.
    fn supports_sparse_queries(&self) -> bool {
        with_search!(&self.0, search => search.supports_sparse_queries())
    }

    /// Returns the nearest unit to each query, and its distance. `has_missing` must be true if
    /// `queries` contains NaN. With `csr_indices`, `queries` holds the stored values and no NaN.
    #[pyo3(signature = (queries, csr_indices=None, *, has_missing))]
    fn find_nearest<'py>(
        &self,
        queries: Object<'py>,
        csr_indices: Option<CsrIndices>,
        has_missing: bool,
    ) -> PyResult<NearestUnits<'py>> {
        with_search!(&self.0, search => {
            find_neighbors(search, &queries, csr_indices, has_missing, NeighborCount::One)
        })
    }

    /// Returns the result of `find_nearest` for dense `samples`, and updates `sums`, if given, as
    /// `accumulate_som_sums` does. `history` must be new, or come from calls with the same samples.
    #[pyo3(signature = (samples, *, sums, sample_weight, has_missing, history))]
    fn assign_samples<'py>(
        &self,
        samples: Object<'py>,
        mut sums: Option<PyReadwriteArray2<f64>>,
        sample_weight: Option<Array<f64>>,
        has_missing: bool,
        mut history: PyRefMut<SearchHistory>,
    ) -> PyResult<NearestUnits<'py>> {
        let py = samples.py();
        let sums = sums.as_mut().map(borrow_unit_sums).transpose()?;
        let weights = sample_weight.as_ref().map(Array::values);
        let history = &mut history.0;
        with_search!(&self.0, search => {
            let array: Array<_> = samples.extract()?;
            let samples = EpochSamples { values: array.view()?, weights, has_missing };
            let sample_count = samples.values.row_count();
            run_search(py, search, sample_count, NeighborCount::One, |executor, nearest| {
                unit_sums::assign_samples(executor, search, samples, sums, history, nearest)
            })
        })
    }

    /// Returns the nearest and the second-nearest unit to each query. Dense `queries` may contain
    /// NaN.
    #[pyo3(signature = (queries, csr_indices=None))]
    fn find_nearest_two<'py>(
        &self,
        queries: Object<'py>,
        csr_indices: Option<CsrIndices>,
    ) -> PyResult<Object<'py>> {
        with_search!(&self.0, search => {
            let nearest = find_neighbors(search, &queries, csr_indices, true, NeighborCount::Two)?;
            Ok(nearest.indices)
        })
    }

    /// Returns the distance from each query to each unit.
    fn compute_distances<'py>(&self, queries: Object<'py>) -> PyResult<Object<'py>> {
        let py = queries.py();
        with_search!(&self.0, search => {
            let array: Array<_> = queries.extract()?;
            let queries = array.view()?;
            let query_count = queries.row_count();
            let distances = run_detached(py, search.estimate_cycles(query_count), |executor| {
                search.compute_distances(executor, queries)
            })?;
            let unit_count = search.get_transformed_units().row_count();
            Ok(into_numpy(py, distances, &[query_count, unit_count]))
        })
    }
}

pub(super) fn borrow_unit_sums<'a>(sums: &'a mut PyReadwriteArray2<f64>) -> PyResult<UnitSums<'a>> {
    if !sums.is_c_contiguous() {
        return Err(PyValueError::new_err("sums is not contiguous in C order"));
    }
    let width = sums.shape()[1];
    Ok(UnitSums { values: sums.as_slice_mut()?, width })
}

fn find_neighbors<'py, T: Float + Element>(
    search: &neighbors::NearestNeighbors<T>,
    queries: &Object<'py>,
    csr_indices: Option<CsrIndices>,
    has_missing: bool,
    count: NeighborCount,
) -> PyResult<NearestUnits<'py>> {
    let array: Array<T> = queries.extract()?;
    let matrix = array.as_input_matrix(csr_indices.as_ref())?;
    run_search(queries.py(), search, matrix.row_count(), count, |executor, nearest| match matrix {
        InputMatrix::Dense(view) => search.find_nearest(executor, view, has_missing, nearest),
        InputMatrix::Csr(csr, column_count) => {
            search.find_nearest_sparse(executor, csr, column_count, nearest)
        }
    })
}

/// Allocates the arrays that `job` writes the neighbors of `query_count` queries to.
fn run_search<'py, T: Float + Element>(
    py: Python<'py>,
    search: &neighbors::NearestNeighbors<T>,
    query_count: usize,
    count: NeighborCount,
    job: impl FnOnce(&mut Executor, &mut Neighbors<T>) -> Result + Send,
) -> PyResult<NearestUnits<'py>> {
    let mut indices = match count {
        NeighborCount::One => UninitArray::new(py, &[query_count])?,
        NeighborCount::Two => UninitArray::new(py, &[query_count, 2])?,
    };
    let mut distances = UninitArray::new(py, &[query_count])?;
    let mut nearest = Neighbors { count, indices: indices.values(), distances: distances.values() };
    run_detached(py, search.estimate_cycles(query_count), |executor| job(executor, &mut nearest))?;
    Ok(NearestUnits { indices: indices.finish(), distances: distances.finish() })
}

fn create_search<T: Float + Element>(
    units: &Object,
    metric: &str,
    standardization: Option<StandardizationArgument>,
    expected_query_count: usize,
) -> PyResult<neighbors::NearestNeighbors<T>> {
    let standardization = match standardization {
        Some(StandardizationArgument { mean, scale }) => Some(Standardization {
            mean: copy_values(mean.extract::<Array<T>>()?.values())?,
            scale: copy_values(scale.extract::<Array<T>>()?.values())?,
        }),
        None => None,
    };
    let transform = MetricTransform { metric: metric.parse()?, standardization };
    let units: Array<T> = units.extract()?;
    Ok(neighbors::NearestNeighbors::new(units.view()?, transform, expected_query_count)?)
}

fn copy_values<T: Copy>(values: &[T]) -> PyResult<Vec<T>> {
    Ok(try_collect_vec(values.iter().copied())?)
}
