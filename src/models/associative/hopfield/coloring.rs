//! A greedy coloring of the coupling graph. Units of one color are not coupled to each other, so
//! updating them at once is the same as updating them in sequence.

use super::coupling_matrix::CouplingMatrix;
use crate::error::Result;
use crate::parallel::Executor;
use crate::storage::allocation::{allocate_filled, allocate_zeros, try_collect_vec};

/// It depends on the nonzero weights only, and not on whether they are stored as dense or sparse.
pub(super) struct Coloring {
    /// The unit indices, sorted by color and then by index.
    pub(super) units: Vec<u32>,
    /// The number of units of each color.
    pub(super) class_sizes: Vec<usize>,
    /// The number of nonzero weights.
    pub(super) edge_count: usize,
}

impl Coloring {
    /// Gives each unit, in index order, the lowest color that no earlier neighbor has. On a square
    /// lattice with even sides, this yields the checkerboard.
    pub(super) fn new(executor: &mut Executor, matrix: &CouplingMatrix) -> Result<Self> {
        let unit_count = matrix.unit_count();
        let mut poller = executor.monitor.create_poller();
        let mut colors = allocate_zeros::<u32>(unit_count, 1)?;
        let mut class_sizes = allocate_zeros::<usize>(unit_count, 1)?;
        // For each color, the last unit that had a neighbor of that color.
        let mut last_conflicts = allocate_filled(unit_count, usize::MAX)?;
        let mut edge_count = 0;
        for unit in 0..unit_count {
            let visited_count = matrix.for_each_neighbor(unit, |neighbor, _| {
                edge_count += 1;
                if neighbor < unit {
                    last_conflicts[colors[neighbor] as usize] = unit;
                }
            });
            let color = last_conflicts.iter().take_while(|&&conflict| conflict == unit).count();
            colors[unit] = color as u32;
            class_sizes[color] += 1;
            poller.record_cycles(8 * visited_count + 8)?;
        }
        class_sizes.retain(|&size| size > 0);
        class_sizes.shrink_to_fit();
        let mut units = try_collect_vec(0..unit_count as u32)?;
        units.sort_unstable_by_key(|&unit| (colors[unit as usize], unit));
        Ok(Self { units, class_sizes, edge_count })
    }

    #[inline(always)]
    pub(super) fn get_unit(&self, visit: usize) -> usize {
        self.units[visit] as usize
    }
}
