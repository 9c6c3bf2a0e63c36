//! The Hamming network's search. Exemplars and queries are packed as by `np.packbits`.

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::execute::{Progress, run_detached, run_with_progress};
use crate::bindings::patterns::Patterns;
use crate::neighbors::hamming::{self, BinaryMetric};

/// Mirrors `_ffi.HammingNeighbors`.
#[derive(IntoPyObject)]
pub(super) struct HammingNeighbors<'py> {
    distances: Object<'py>,
    indices: Object<'py>,
}

/// Mirrors `_ffi.RadiusNeighbors`.
#[derive(IntoPyObject)]
pub(super) struct RadiusNeighbors<'py> {
    distances: Object<'py>,
    indices: Object<'py>,
    counts: Object<'py>,
}

#[pyclass(frozen, module = "memistor._memistor")]
pub(super) struct HammingIndex(hamming::HammingIndex);

#[pymethods]
impl HammingIndex {
    #[new]
    fn new(py: Python, exemplars: Array<u8>) -> PyResult<Self> {
        let exemplars = exemplars.view()?;
        run_detached(py, exemplars.data().len(), |executor| {
            hamming::HammingIndex::new(executor, exemplars).map(Self)
        })
    }

    #[getter]
    fn exemplar_count(&self) -> usize {
        self.0.exemplar_count
    }
}

/// Mirrors `_ffi.HammingSearch`.
#[derive(FromPyObject)]
pub(super) struct HammingSearch<'py> {
    exemplars: Array<'py, u8>,
    index: Option<Bound<'py, HammingIndex>>,
    is_jaccard: bool,
}

impl HammingSearch<'_> {
    fn borrow_search(&self) -> PyResult<hamming::HammingSearch<'_>> {
        Ok(hamming::HammingSearch {
            exemplars: self.exemplars.view()?,
            index: self.index.as_ref().map(|index| &index.get().0),
            metric: if self.is_jaccard { BinaryMetric::Jaccard } else { BinaryMetric::Hamming },
        })
    }

    fn decode_distances<'py>(
        &self,
        py: Python<'py>,
        encoded: Vec<u64>,
        shape: &[usize],
    ) -> Object<'py> {
        if self.is_jaccard {
            into_numpy::<f64>(py, bytemuck::cast_vec(encoded), shape)
        } else {
            into_numpy::<i64>(py, bytemuck::cast_vec(encoded), shape)
        }
    }
}

#[pyfunction]
pub(super) fn find_nearest_exemplars<'py>(
    py: Python<'py>,
    config: HammingSearch,
    queries: Array<u8>,
    k: usize,
    progress: Progress,
) -> PyResult<HammingNeighbors<'py>> {
    let search = config.borrow_search()?;
    let queries = queries.view()?;
    let estimated_cycles = search.plan_queries(queries.row_count()).estimated_cycles();
    let nearest = run_with_progress(py, estimated_cycles, progress, |executor| {
        search.find_nearest(executor, queries, k)
    })?;
    let shape = [queries.row_count(), k];
    Ok(HammingNeighbors {
        distances: config.decode_distances(py, nearest.distances, &shape),
        indices: into_numpy(py, nearest.indices, &shape),
    })
}

#[pyfunction]
pub(super) fn find_exemplars_within_radius<'py>(
    py: Python<'py>,
    config: HammingSearch,
    queries: Array<u8>,
    radius: f64,
    progress: Progress,
) -> PyResult<RadiusNeighbors<'py>> {
    let search = config.borrow_search()?;
    let queries = queries.view()?;
    let estimated_cycles = search.plan_queries(queries.row_count()).estimated_cycles();
    let (rows, counts) = run_with_progress(py, estimated_cycles, progress, |executor| {
        search.find_within_radius(executor, queries, radius)
    })?;
    let total_count = rows.indices.len();
    Ok(RadiusNeighbors {
        distances: config.decode_distances(py, rows.distances, &[total_count]),
        indices: into_numpy(py, rows.indices, &[total_count]),
        counts: into_numpy(py, counts, &[queries.row_count()]),
    })
}

/// Counts the equal bits of each query and each exemplar.
#[pyfunction]
pub(super) fn count_matching_bits<'py>(
    py: Python<'py>,
    exemplars: &Patterns,
    queries: Array<u8>,
) -> PyResult<Object<'py>> {
    let exemplars = &exemplars.0.panels;
    let queries = queries.view()?;
    let estimated_cycles = queries.row_count() * exemplars.estimate_dot_cycles();
    let match_counts = run_detached(py, estimated_cycles, |executor| {
        hamming::count_matching_bits(executor, exemplars, queries)
    })?;
    Ok(into_numpy(py, match_counts, &[queries.row_count(), exemplars.row_count()]))
}
