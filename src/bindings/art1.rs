//! ART1. Templates and samples are packed as by `np.packbits`.

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::execute::run_detached;
use crate::error::{Result, check_size};
use crate::kernels::binary::packbits::read_packed_matrix;
use crate::models::competitive::art1::Art1;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;

/// Mirrors `_ffi.ART1EpochResult`.
#[derive(IntoPyObject)]
pub(super) struct Art1EpochResult<'py> {
    templates: Object<'py>,
    labels: Object<'py>,
}

#[pyfunction]
#[pyo3(signature = (templates, samples, *, bit_count, vigilance, max_clusters))]
pub(super) fn train_art1_epoch<'py>(
    py: Python<'py>,
    templates: Array<u8>,
    samples: Array<u8>,
    bit_count: usize,
    vigilance: f64,
    max_clusters: Option<usize>,
) -> PyResult<Art1EpochResult<'py>> {
    let samples = samples.view()?;
    let byte_count = samples.column_count();
    let templates = view_templates(&templates, byte_count)?;
    let capacity =
        (templates.row_count() + samples.row_count()).min(max_clusters.unwrap_or(usize::MAX));
    let estimated_cycles = samples.row_count() * (capacity * byte_count / 16 + 100);
    let (packed, labels) = run_detached(py, estimated_cycles, |executor| {
        let samples = read_packed_matrix(executor, samples, bit_count)?;
        let mut network = Art1::new(executor, templates, bit_count, vigilance, capacity)?;
        let labels = network.train_epoch(executor, samples.view())?;
        Ok((network.pack_templates()?, labels))
    })?;
    let shape = [packed.len() / byte_count, byte_count];
    Ok(Art1EpochResult {
        templates: into_numpy(py, packed, &shape),
        labels: into_numpy(py, labels, &[samples.row_count()]),
    })
}

#[pyfunction]
#[pyo3(signature = (templates, samples, *, bit_count, vigilance))]
pub(super) fn predict_art1<'py>(
    py: Python<'py>,
    templates: Array<u8>,
    samples: Array<u8>,
    bit_count: usize,
    vigilance: f64,
) -> PyResult<Object<'py>> {
    let samples = samples.view()?;
    let templates = view_templates(&templates, samples.column_count())?;
    let mut labels = allocate_zeros(1, samples.row_count())?;
    let estimated_cycles = samples.row_count() * (templates.data().len() / 16 + 100);
    run_detached(py, estimated_cycles, |executor| {
        let samples = read_packed_matrix(executor, samples, bit_count)?;
        let network = Art1::new(executor, templates, bit_count, vigilance, 0)?;
        network.predict(executor, samples.view(), &mut labels)
    })?;
    Ok(into_numpy(py, labels, &[samples.row_count()]))
}

/// Unlike [`Array::view`], this accepts a matrix without rows.
fn view_templates<'a>(templates: &'a Array<u8>, byte_count: usize) -> Result<MatrixView<'a, u8>> {
    let row_count = templates.shape().first().copied().unwrap_or_default();
    check_size("the size of templates", templates.values().len(), row_count * byte_count)?;
    Ok(MatrixView::new(templates.values(), row_count, byte_count))
}
