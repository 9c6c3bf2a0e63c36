//! Divides the weight update among threads.
//!
//! The rows of all weight matrices form one list of blocks, and each thread gets consecutive blocks
//! of about equal cost. It then reads the inputs and deltas of as few layers as possible from other
//! cores. A large layer is instead divided among all threads, because zero skipping makes the
//! relative cost of two layers hard to estimate.

use std::ops::Range;

use crate::kernels::gemm::MR;

/// The L2 penalty is summed separately for each block of this many rows. Threads get whole blocks,
/// so the total does not depend on the thread count.
pub(super) const ROWS_PER_BLOCK: usize = MR;

/// The size of one layer's update.
#[derive(Clone, Copy)]
pub(super) struct LayerCost {
    /// Includes the row of biases.
    pub(super) row_count: usize,
    pub(super) cycles_per_row: usize,
    /// If every thread gets a part of this layer, the row that divides its cost in half.
    pub(super) middle_row: Option<usize>,
}

/// The rows of one layer that one thread updates. They start at the first row of a block.
#[derive(Debug, PartialEq)]
pub(super) struct Assignment {
    pub(super) thread_index: usize,
    pub(super) rows: Range<usize>,
}

/// Returns the assignments of each layer, in the order of their rows.
pub(super) fn partition_weights(layers: &[LayerCost], thread_count: usize) -> Vec<Vec<Assignment>> {
    let get_cycles = |layer: &LayerCost| layer.row_count * layer.cycles_per_row;
    let list_cycles: usize =
        layers.iter().filter(|layer| layer.middle_row.is_none()).map(get_cycles).sum();
    let mut list_offset = 0;
    let mut assignments = Vec::with_capacity(layers.len());
    for layer in layers {
        let row_count = layer.row_count;
        if let Some(middle_row) = layer.middle_row {
            // Half of the threads divide the rows before `middle_row`, and the others the rest.
            assignments.push(assign_rows(row_count, thread_count, |thread_index| {
                let first_half = thread_count.min(2 * thread_index);
                let second_half = 2 * thread_index - first_half;
                (first_half * middle_row + second_half * (row_count - middle_row)) / thread_count
            }));
        } else {
            assignments.push(assign_rows(row_count, thread_count, |thread_index| {
                let cycles = list_cycles * thread_index / thread_count;
                cycles.saturating_sub(list_offset) / layer.cycles_per_row
            }));
            list_offset += get_cycles(layer);
        }
    }
    assignments
}

/// Gives each thread the rows from the block nearest to `get_ideal_first_row(thread_index)`.
fn assign_rows(
    row_count: usize,
    thread_count: usize,
    get_ideal_first_row: impl Fn(usize) -> usize,
) -> Vec<Assignment> {
    let get_first_row = |thread_index: usize| match get_ideal_first_row(thread_index) {
        row if row < row_count => round_to_block(row).min(row_count),
        _ => row_count,
    };
    (0..thread_count)
        .map(|thread_index| Assignment {
            thread_index,
            rows: get_first_row(thread_index)..get_first_row(thread_index + 1),
        })
        .filter(|assignment| !assignment.rows.is_empty())
        .collect()
}

pub(super) fn round_to_block(row: usize) -> usize {
    (row + ROWS_PER_BLOCK / 2) / ROWS_PER_BLOCK * ROWS_PER_BLOCK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partition_covers_all_rows_and_allows_12x_on_16_threads() {
        let networks: [&[(usize, usize, bool)]; 3] = [
            &[(785, 7, true), (101, 1, false)],
            &[(785, 32, true), (513, 16, true), (257, 1, false)],
            &[(101, 8, false), (129, 8, false), (129, 1, false)],
        ];
        for network in networks {
            let mut layers = Vec::new();
            for &(row_count, cycles_per_row, is_large) in network {
                let middle_row = is_large.then_some(row_count / 2);
                layers.push(LayerCost { row_count, cycles_per_row, middle_row });
            }
            let mut thread_cycles = [0; 16];
            for (layer, assignments) in layers.iter().zip(partition_weights(&layers, 16)) {
                let rows = assignments.iter().flat_map(|assignment| assignment.rows.clone());
                assert!(rows.eq(0..layer.row_count));
                for Assignment { thread_index, rows } in assignments {
                    assert!(rows.start.is_multiple_of(ROWS_PER_BLOCK));
                    thread_cycles[thread_index] += rows.len() * layer.cycles_per_row;
                }
            }
            let total_cycles: usize = thread_cycles.iter().sum();
            assert!(thread_cycles.iter().all(|cycles| 12 * cycles <= total_cycles));
        }
    }
}
