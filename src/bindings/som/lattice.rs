//! The lattice of a SOM.

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::error::Result;
use crate::models::competitive::som::lattice::{self, Axis};
use crate::storage::allocation::try_collect_vec;

/// The positions and the adjacency of a SOM's units. `shape` and `wrap` have one entry per axis.
#[pyclass(frozen, module = "memistor._memistor")]
pub(crate) struct Lattice(pub(super) lattice::Lattice);

#[pymethods]
impl Lattice {
    #[new]
    #[pyo3(signature = (shape, *, hexagonal, wrap))]
    fn new(shape: [usize; 2], hexagonal: bool, wrap: [bool; 2]) -> PyResult<Self> {
        let rows = Axis { length: shape[0], wraps: wrap[0] };
        let columns = Axis { length: shape[1], wraps: wrap[1] };
        Ok(Self(lattice::Lattice::new(rows, columns, hexagonal)?))
    }

    /// Returns the vertical and the horizontal coordinate of each unit.
    fn compute_positions<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let unit_count = self.0.unit_count();
        let positions = try_collect_vec((0..unit_count).map(|unit| self.0.get_position(unit)))?;
        Ok(into_numpy(py, positions.into_flattened(), &[unit_count, 2]))
    }

    /// Returns each pair of units whose cells share an edge once, with the lower index first.
    fn list_edges<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let edges = self.0.list_edges()?;
        Ok(into_numpy(py, convert_indices(edges.as_flattened())?, &[edges.len(), 2]))
    }

    /// Returns whether the cells of the two units in each row of `pairs` share an edge or a corner.
    fn are_adjacent<'py>(&self, py: Python<'py>, pairs: Array<i64>) -> PyResult<Object<'py>> {
        let pairs = pairs.values().as_chunks().0;
        let flags = pairs
            .iter()
            .map(|&[first, second]| self.0.are_adjacent(first as usize, second as usize));
        Ok(into_numpy(py, try_collect_vec(flags)?, &[pairs.len()]))
    }
}

pub(super) fn convert_indices(indices: &[usize]) -> Result<Vec<i64>> {
    try_collect_vec(indices.iter().map(|&index| index as i64))
}
