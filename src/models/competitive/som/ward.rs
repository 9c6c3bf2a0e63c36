//! Ward's linkage.
//!
//! ```text
//! cost of merging a and b    ‖m_a − m_b‖² / (1/n_a + 1/n_b)      for means m and weights n
//! ```

use super::agglomeration::{Cut, Graph, Linkage, agglomerate};
use crate::dispatch;
use crate::error::{Result, check_size};
use crate::kernels::blas1::squared_distance;
use crate::parallel::InterruptPoller;
use crate::storage::allocation::{allocate_filled, allocate_zeros};
use crate::storage::matrix::{Matrix, MatrixView};

/// Added to each weight, so that a unit of weight 0 has a mean and joins its nearest neighbor.
const WEIGHT_OFFSET: f64 = 1e-9;

/// One entry per cluster in each field.
struct WardLinkage {
    means: Matrix<f64>,
    weights: Vec<f64>,
    is_empty: Vec<bool>,
}

/// Returns the edge of `graph` for each merge, in merge order. Units of weight 0 merge first.
pub(crate) fn compute_ward_tree(
    graph: Graph,
    units: MatrixView<f64>,
    unit_weights: &[f64],
    poller: InterruptPoller,
) -> Result<Vec<usize>> {
    check_size("the number of rows in units", units.row_count(), graph.node_count)?;
    check_size("the length of unit_weights", unit_weights.len(), graph.node_count)?;
    let capacity = 2 * graph.node_count;
    let mut linkage = WardLinkage {
        means: Matrix::zeros(capacity, units.column_count())?,
        weights: allocate_zeros(capacity, 1)?,
        is_empty: allocate_filled(capacity, false)?,
    };
    for (index, (unit, &weight)) in units.iter_rows().zip(unit_weights).enumerate() {
        linkage.means.row_mut(index).copy_from_slice(unit);
        linkage.weights[index] = weight + WEIGHT_OFFSET;
        linkage.is_empty[index] = weight == 0.0;
    }
    agglomerate(graph, &mut linkage, poller)
}

impl Linkage for WardLinkage {
    fn compute_cost(&self, [first, second]: [usize; 2], _cut: Cut) -> f64 {
        let (first_mean, second_mean) = (self.means.row(first), self.means.row(second));
        let distance = dispatch!(simd => squared_distance(simd, first_mean, second_mean));
        let cost = distance / (1.0 / self.weights[first] + 1.0 / self.weights[second]);
        // The negative reciprocal has the same order, and is below every other cost.
        if self.is_empty[first] || self.is_empty[second] { -cost.recip() } else { cost }
    }

    fn merge_pair(&mut self, [first, second]: [usize; 2], _cut: Cut, merged: usize) {
        self.is_empty[merged] = self.is_empty[first] && self.is_empty[second];
        self.weights[merged] = self.weights[first] + self.weights[second];
        let fraction = self.weights[second] / self.weights[merged];
        for column in 0..self.means.column_count() {
            let first_mean = self.means.row(first)[column];
            let second_mean = self.means.row(second)[column];
            self.means.row_mut(merged)[column] = first_mean + (second_mean - first_mean) * fraction;
        }
    }

    fn estimate_cost_cycles(&self) -> usize {
        self.means.column_count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::Executor;

    fn compute_line_tree(values: [f64; 4], unit_weights: [f64; 4]) -> Vec<usize> {
        let edges = [[0, 1], [1, 2], [2, 3]];
        let graph = Graph { node_count: 4, edges: &edges, edge_weights: &[1.0; 3] };
        let units = MatrixView::new(&values, 4, 1);
        Executor::run_uninterrupted(1, |executor| {
            compute_ward_tree(graph, units, &unit_weights, executor.monitor.create_poller())
        })
        .unwrap()
    }

    #[test]
    fn only_adjacent_clusters_merge() {
        assert_eq!(compute_line_tree([0.0, 1.0, 9.0, 0.0], [1.0; 4]), [0, 2, 1]);
    }

    #[test]
    fn distant_empty_unit_merges_first() {
        assert_eq!(compute_line_tree([0.0, 1.0, 9.0, 1e9], [1.0, 1.0, 1.0, 0.0]), [2, 0, 1]);
    }
}
