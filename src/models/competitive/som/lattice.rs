//! The positions of a SOM's units: a line, or a rectangular or hexagonal grid. Each axis may wrap.
//!
//! Unit `row * column_count + column` is at `(row, column)`. On a hexagonal lattice, rows are √3/2
//! apart, and odd rows are shifted by half a column.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::neighbors::MAX_UNIT_COUNT;
use crate::storage::allocation::allocate_with_capacity;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Axis {
    pub(crate) length: usize,
    pub(crate) wraps: bool,
}

impl Axis {
    /// Returns the shortest distance between two coordinates whose difference is `offset`.
    #[inline(always)]
    pub(crate) fn compute_distance(self, offset: f64) -> f64 {
        let distance = offset.abs();
        if self.wraps { distance.min(self.length as f64 - distance) } else { distance }
    }

    fn get_previous(self, index: usize) -> Option<usize> {
        index.checked_sub(1).or(self.wraps.then_some(self.length - 1))
    }

    fn get_next(self, index: usize) -> Option<usize> {
        if index + 1 < self.length { Some(index + 1) } else { self.wraps.then_some(0) }
    }

    /// Returns the indices within `radius` of `center` as two disjoint ranges. The second range is
    /// the part that wraps around.
    #[inline(always)]
    pub(super) fn get_window(self, center: usize, radius: usize) -> [Range<usize>; 2] {
        let direct = center.saturating_sub(radius)..self.length.min(center + radius + 1);
        let wrapped = if !self.wraps {
            0..0
        } else if center < radius {
            (self.length + center).saturating_sub(radius).max(direct.end)..self.length
        } else {
            0..(center + radius + 1).saturating_sub(self.length).min(direct.start)
        };
        [direct, wrapped]
    }

    /// Returns one range that contains every index within `radius` of `center`.
    #[inline(always)]
    pub(crate) fn get_covering_range(self, center: usize, radius: usize) -> Range<usize> {
        let [direct, wrapped] = self.get_window(center, radius);
        if wrapped.is_empty() { direct } else { 0..self.length }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Lattice {
    pub(crate) rows: Axis,
    pub(crate) columns: Axis,
    pub(crate) is_hexagonal: bool,
}

impl Lattice {
    pub(crate) fn new(rows: Axis, columns: Axis, is_hexagonal: bool) -> Result<Self> {
        let row_count = rows.length;
        let column_count = columns.length;
        if !(1..=MAX_UNIT_COUNT).contains(&row_count.saturating_mul(column_count)) {
            return Err(Error::Invalid(format!(
                "shape is ({row_count}, {column_count}), expected 1 to {MAX_UNIT_COUNT} units"
            )));
        }
        if is_hexagonal && rows.wraps && row_count > 1 && row_count % 2 == 1 {
            return Err(Error::Invalid(format!(
                "shape has {row_count} rows, expected an even number of rows \
                 for a hexagonal lattice whose rows wrap"
            )));
        }
        Ok(Self { rows, columns, is_hexagonal })
    }

    pub(crate) fn unit_count(self) -> usize {
        self.rows.length * self.columns.length
    }

    #[inline(always)]
    pub(crate) fn get_row_and_column(self, unit: usize) -> (usize, usize) {
        (unit / self.columns.length, unit % self.columns.length)
    }

    #[inline(always)]
    pub(super) fn get_unit(self, row: usize, column: usize) -> usize {
        row * self.columns.length + column
    }

    #[inline(always)]
    pub(crate) fn row_spacing(self) -> f64 {
        if self.is_hexagonal { 0.75_f64.sqrt() } else { 1.0 }
    }

    /// Returns the number of rows after which the row shift repeats: 1 or 2.
    #[inline(always)]
    pub(crate) fn shift_period(self) -> usize {
        1 + usize::from(self.is_hexagonal)
    }

    /// Returns the horizontal offset of `row`, in columns.
    #[inline(always)]
    pub(crate) fn get_row_shift(self, row: usize) -> f64 {
        if self.is_hexagonal && row % 2 == 1 { 0.5 } else { 0.0 }
    }

    /// Returns the vertical and the horizontal coordinate of `unit`.
    pub(crate) fn get_position(self, unit: usize) -> [f64; 2] {
        let (row, column) = self.get_row_and_column(unit);
        [row as f64 * self.row_spacing(), column as f64 + self.get_row_shift(row)]
    }

    /// Returns the largest horizontal distance that `step_count` steps between adjacent units can
    /// cover while they also cover `row_distance` rows.
    #[inline(always)]
    pub(crate) fn get_column_radius(self, step_count: usize, row_distance: f64) -> f64 {
        if self.is_hexagonal { step_count as f64 - row_distance / 2.0 } else { step_count as f64 }
    }

    /// Returns whether the cells of two units share an edge or a corner.
    pub(crate) fn are_adjacent(self, first: usize, second: usize) -> bool {
        let (first_row, _) = self.get_row_and_column(first);
        let (second_row, _) = self.get_row_and_column(second);
        let row_offset = first_row as f64 - second_row as f64;
        let column_offset = self.get_position(first)[1] - self.get_position(second)[1];
        self.rows.compute_distance(row_offset) <= 1.0
            && self.columns.compute_distance(column_offset) <= 1.0
    }

    /// Returns each pair of units whose cells share an edge once, with the lower index first.
    pub(crate) fn list_edges(self) -> Result<Vec<[usize; 2]>> {
        let Self { rows, columns, is_hexagonal } = self;
        let max_edges_per_unit = if is_hexagonal { 3 } else { 2 };
        let mut edges = allocate_with_capacity(max_edges_per_unit * self.unit_count())?;
        for unit in 0..self.unit_count() {
            let (row, column) = self.get_row_and_column(unit);
            let next_row = rows.get_next(row).filter(|&next_row| next_row != row);
            let diagonal_column =
                if row % 2 == 1 { columns.get_next(column) } else { columns.get_previous(column) };
            let forward_neighbors = [
                Some(row).zip(columns.get_next(column)),
                next_row.zip(Some(column)),
                next_row.zip(diagonal_column).filter(|_| is_hexagonal),
            ];
            for (row, column) in forward_neighbors.into_iter().flatten() {
                let neighbor = self.get_unit(row, column);
                if neighbor != unit {
                    edges.push([unit.min(neighbor), unit.max(neighbor)]);
                }
            }
        }
        // On a wrapping axis of length 1 or 2, both directions lead to the same neighbor.
        if [rows, columns].iter().any(|axis| axis.wraps && axis.length <= 2) {
            edges.sort_unstable();
            edges.dedup();
        }
        Ok(edges)
    }

    /// Returns a rectangular lattice that does not wrap.
    #[cfg(test)]
    pub(crate) fn create_rectangle(row_count: usize, column_count: usize) -> Self {
        let rows = Axis { length: row_count, wraps: false };
        let columns = Axis { length: column_count, wraps: false };
        Self::new(rows, columns, false).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn window_contains_each_index_within_radius_once() {
        let axes = (1..8).flat_map(|length| [false, true].map(|wraps| Axis { length, wraps }));
        for axis in axes {
            for center in 0..axis.length {
                for radius in 0..10 {
                    let mut actual: Vec<_> =
                        axis.get_window(center, radius).into_iter().flatten().collect();
                    actual.sort_unstable();
                    let is_within_radius = |&index: &usize| {
                        axis.compute_distance(index as f64 - center as f64) <= radius as f64
                    };
                    let expected: Vec<_> = (0..axis.length).filter(is_within_radius).collect();
                    assert_eq!(actual, expected);
                }
            }
        }
    }

    #[test]
    fn every_unit_of_hexagonal_torus_has_six_edges() {
        let axis = Axis { length: 4, wraps: true };
        let lattice = Lattice::new(axis, axis, true).unwrap();
        let mut degrees = [0; 16];
        for [first, second] in lattice.list_edges().unwrap() {
            assert!(lattice.are_adjacent(first, second));
            degrees[first] += 1;
            degrees[second] += 1;
        }
        assert_eq!(degrees, [6; 16]);
    }
}
