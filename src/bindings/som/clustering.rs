//! Agglomerative clustering of a SOM's units. `edges` has one row per pair of units.

use pyo3::prelude::*;

use super::lattice::convert_indices;
use crate::bindings::arrays::{Array, Object, into_numpy};
use crate::bindings::execute::run_detached;
use crate::error::{Result, check_indices, check_size};
use crate::models::competitive::som::agglomeration::{CYCLES_PER_CANDIDATE, Graph};
use crate::models::competitive::som::bottleneck::{self, Densities, Merge};
use crate::models::competitive::som::ward;
use crate::storage::allocation::{allocate_filled, try_collect_vec};

/// Becomes `_ffi.BottleneckTree`.
#[derive(IntoPyObject)]
pub(crate) struct BottleneckTree<'py> {
    edge_indices: Object<'py>,
    cuts: Object<'py>,
    min_widths: Object<'py>,
    min_sizes: Object<'py>,
    evidence: Object<'py>,
}

/// Returns the index into `edges` of each merge of Ward's linkage.
#[pyfunction]
#[pyo3(signature = (units, *, unit_weights, edges))]
pub(crate) fn compute_ward_tree<'py>(
    py: Python<'py>,
    units: Array<f64>,
    unit_weights: Array<f64>,
    edges: Array<i64>,
) -> PyResult<Object<'py>> {
    let units = units.view()?;
    let unit_weights = unit_weights.values();
    let edges = read_edges(edges.values(), units.row_count())?;
    let edge_weights = allocate_filled(edges.len(), 1.0)?;
    let graph = Graph { node_count: units.row_count(), edges: &edges, edge_weights: &edge_weights };
    let cycles = edges.len().saturating_mul(CYCLES_PER_CANDIDATE + units.column_count());
    let tree_edges = run_detached(py, cycles, |executor| {
        ward::compute_ward_tree(graph, units, unit_weights, executor.monitor.create_poller())
    })?;
    Ok(into_numpy(py, convert_indices(&tree_edges)?, &[tree_edges.len()]))
}

/// Returns the merges of the linkage that merges across bottlenecks last.
#[pyfunction]
#[pyo3(signature = (node_sizes, *, edges, edge_weights, node_densities, edge_densities))]
pub(crate) fn compute_bottleneck_tree<'py>(
    py: Python<'py>,
    node_sizes: Array<f64>,
    edges: Array<i64>,
    edge_weights: Array<f64>,
    node_densities: Array<f64>,
    edge_densities: Array<f64>,
) -> PyResult<BottleneckTree<'py>> {
    let node_sizes = node_sizes.values();
    let edges = read_edges(edges.values(), node_sizes.len())?;
    let edge_weights = edge_weights.values();
    check_size("the length of edge_weights", edge_weights.len(), edges.len())?;
    let graph = Graph { node_count: node_sizes.len(), edges: &edges, edge_weights };
    let densities = Densities { nodes: node_densities.view()?, edges: edge_densities.view()? };
    let (tree_edges, merges) = run_detached(py, edges.len() * CYCLES_PER_CANDIDATE, |executor| {
        let poller = executor.monitor.create_poller();
        bottleneck::compute_bottleneck_tree(graph, node_sizes, densities, poller)
    })?;
    let collect_field = |get_field: fn(&Merge) -> f64| -> Result<Object<'py>> {
        Ok(into_numpy(py, try_collect_vec(merges.iter().map(get_field))?, &[merges.len()]))
    };
    Ok(BottleneckTree {
        edge_indices: into_numpy(py, convert_indices(&tree_edges)?, &[tree_edges.len()]),
        cuts: collect_field(|merge| merge.cut)?,
        min_widths: collect_field(|merge| merge.min_width)?,
        min_sizes: collect_field(|merge| merge.min_size)?,
        evidence: collect_field(|merge| merge.evidence)?,
    })
}

fn read_edges(indices: &[i64], node_count: usize) -> Result<Vec<[usize; 2]>> {
    check_indices("edges", indices, node_count)?;
    let pairs: &[[i64; 2]] = indices.as_chunks().0;
    try_collect_vec(pairs.iter().map(|pair| pair.map(|index| index as usize)))
}
