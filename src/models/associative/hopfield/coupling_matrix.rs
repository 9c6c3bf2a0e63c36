//! The dense or sparse storage of real weights.

use crate::storage::matrix::Matrix;

/// Row `j` holds the weights from unit `j` to the other units.
pub(super) enum CouplingMatrix {
    Dense {
        weights: Matrix<f64>,
        column_sums: Vec<f64>,
    },
    Sparse {
        /// The edges from unit `j` are `edges[row_starts[j]..row_starts[j + 1]]`.
        row_starts: Vec<usize>,
        edges: Vec<Edge>,
    },
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Edge {
    pub(super) source: u32,
    pub(super) target: u32,
    pub(super) weight: f64,
}

impl CouplingMatrix {
    pub(super) fn unit_count(&self) -> usize {
        match self {
            Self::Dense { column_sums, .. } => column_sums.len(),
            Self::Sparse { row_starts, .. } => row_starts.len() - 1,
        }
    }

    /// Calls `visit(neighbor, weight)` for each nonzero weight into `unit`, and returns the number of
    /// stored entries that it read.
    pub(super) fn for_each_neighbor(
        &self,
        unit: usize,
        mut visit: impl FnMut(usize, f64),
    ) -> usize {
        // Weights are quantized for their target, so those into `unit` are in the neighbors' rows.
        match self {
            Self::Dense { weights, .. } => {
                for (neighbor, &weight) in weights.row(unit).iter().enumerate() {
                    let incoming_weight = weights.row(neighbor)[unit];
                    if weight != 0.0 || incoming_weight != 0.0 {
                        visit(neighbor, incoming_weight);
                    }
                }
                weights.column_count()
            }
            Self::Sparse { row_starts, edges } => {
                let get_row = |source: usize| &edges[row_starts[source]..row_starts[source + 1]];
                for edge in get_row(unit) {
                    let neighbor = edge.target as usize;
                    let neighbor_row = get_row(neighbor);
                    let reverse_index =
                        neighbor_row.binary_search_by_key(&edge.source, |e| e.target);
                    let reverse_edge = reverse_index.map_or(edge, |index| &neighbor_row[index]);
                    visit(neighbor, reverse_edge.weight);
                }
                get_row(unit).len()
            }
        }
    }
}
