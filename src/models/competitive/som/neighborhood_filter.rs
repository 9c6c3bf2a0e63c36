//! Convolves one row of values per unit with the neighborhood function.
//!
//! Lattice rows and columns whose values are all zero are skipped. The terms per unit are then
//! limited by the number of samples, however long the lattice is.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lattice::{Axis, Lattice};
use super::neighborhood::{Neighborhood, NeighborhoodKind};
use crate::dispatch;
use crate::error::Result;
use crate::kernels::blas1::accumulate_rows;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load_partial, splat, store};
use crate::storage::allocation::{allocate_filled, allocate_with_capacity, try_collect_vec};
use crate::storage::matrix::{Matrix, MatrixView};

/// The number of vectors that are summed together, to hide the latency of an addition.
const VECTORS_PER_GROUP: usize = 4;
/// Consecutive sums read nearly the same rows, so this many are computed while those are in L1.
const ROWS_PER_BATCH: usize = 8;
const MIN_ROWS_PER_CHUNK: usize = 16;

/// One term of a weighted sum of rows.
struct Term {
    row: usize,
    factor: f64,
}

/// The indices along one axis at which some unit has a nonzero value.
struct OccupiedIndices {
    axis: Axis,
    indices: Vec<usize>,
    /// For each index up to the length of the axis, the number of occupied indices below it.
    ranks: Vec<usize>,
}

impl OccupiedIndices {
    fn new(axis: Axis, is_occupied: &[bool]) -> Result<Self> {
        let mut indices = allocate_with_capacity(axis.length)?;
        let mut ranks = allocate_filled(axis.length + 1, 0)?;
        for (index, &is_occupied) in is_occupied.iter().enumerate() {
            if is_occupied {
                indices.push(index);
            }
            ranks[index + 1] = indices.len();
        }
        Ok(Self { axis, indices, ranks })
    }

    /// Returns the occupied rows and the occupied columns.
    fn find_all(lattice: Lattice, values: MatrixView<f64>) -> Result<[Self; 2]> {
        let mut is_row_occupied = allocate_filled(lattice.rows.length, false)?;
        let mut is_column_occupied = allocate_filled(lattice.columns.length, false)?;
        for (unit, unit_values) in values.iter_rows().enumerate() {
            let (row, column) = lattice.get_row_and_column(unit);
            let is_new = !(is_row_occupied[row] && is_column_occupied[column]);
            if is_new && unit_values.iter().rev().any(|&value| value != 0.0) {
                is_row_occupied[row] = true;
                is_column_occupied[column] = true;
            }
        }
        Ok([
            Self::new(lattice.rows, &is_row_occupied)?,
            Self::new(lattice.columns, &is_column_occupied)?,
        ])
    }

    /// Returns an upper bound on the number of occupied indices within `radius` of any index.
    fn get_max_window_size(&self, radius: usize) -> usize {
        self.indices.len().min(2 * radius + 1)
    }

    /// Returns each occupied index within `radius` of `center` once.
    #[inline(always)]
    fn iter_window(&self, center: usize, radius: usize) -> impl Iterator<Item = usize> {
        let [direct, wrapped] = self
            .axis
            .get_window(center, radius)
            .map(|range| &self.indices[self.ranks[range.start]..self.ranks[range.end]]);
        direct.iter().chain(wrapped).copied()
    }
}

/// Receives the index of an output row, its weighted sums, and the row to write.
type WriteRowFn<'a, O> = &'a (dyn Fn(usize, &[f64], &mut [O]) + Sync);

/// The destination of a filter.
pub(super) struct FilterOutput<'a, O> {
    pub(super) data: &'a mut [O],
    pub(super) stride: usize,
    pub(super) write_row: WriteRowFn<'a, O>,
}

/// Writes the output row of each unit j from the sums `Σ_k h(j, k)·values[k]`.
pub(super) fn apply_neighborhood_filter<O: Send>(
    executor: &mut Executor,
    lattice: Lattice,
    neighborhood: Neighborhood,
    values: MatrixView<f64>,
    output: FilterOutput<O>,
) -> Result {
    let Lattice { rows, columns, is_hexagonal } = lattice;
    let radius = neighborhood.radius;
    let [occupied_rows, occupied_columns] = OccupiedIndices::find_all(lattice, values)?;
    let window_height = occupied_rows.get_max_window_size(radius);
    let window_width = occupied_columns.get_max_window_size(radius);
    if is_hexagonal && neighborhood.kind == NeighborhoodKind::Bubble {
        // This neighborhood is not separable.
        let term_count = window_height * window_width;
        return sum_weighted_rows(executor, values, term_count, output, &|unit, terms| {
            let (center_row, center_column) = lattice.get_row_and_column(unit);
            let [_, position] = lattice.get_position(unit);
            for row in occupied_rows.iter_window(center_row, radius) {
                let row_distance = rows.compute_distance(row as f64 - center_row as f64);
                let column_radius = lattice.get_column_radius(radius, row_distance);
                let center = position - lattice.get_row_shift(row);
                for column in occupied_columns.iter_window(center_column, radius) {
                    if columns.compute_distance(column as f64 - center) <= column_radius {
                        terms.push(Term { row: lattice.get_unit(row, column), factor: 1.0 });
                    }
                }
            }
        });
    }

    // The vertical pass keeps one sum per unit and row shift. The sums are stored in column-major
    // order, so that consecutive sums read nearly the same rows of `values`.
    let period = lattice.shift_period();
    let row_factors = tabulate_factors(neighborhood, rows, lattice.row_spacing())?;
    let mut vertical_sums = Matrix::zeros(period * lattice.unit_count(), values.column_count())?;
    let vertical_output = FilterOutput {
        stride: vertical_sums.view().stride(),
        data: vertical_sums.padded_mut(),
        write_row: &|_, sums, row| row[..sums.len()].copy_from_slice(sums),
    };
    sum_weighted_rows(executor, values, window_height, vertical_output, &|index, terms| {
        let parity = index % period;
        let center_row = index / period % rows.length;
        let column = index / period / rows.length;
        let window = occupied_rows
            .iter_window(center_row, radius)
            .filter(|row| row & (period - 1) == parity);
        terms.extend(window.map(|row| {
            let distance = rows.compute_distance(row as f64 - center_row as f64);
            let factor = row_factors[(2.0 * distance) as usize];
            Term { row: row * columns.length + column, factor }
        }));
    })?;

    // The horizontal pass.
    let column_factors = tabulate_factors(neighborhood, columns, 1.0)?;
    let term_count = period * window_width;
    sum_weighted_rows(executor, vertical_sums.view(), term_count, output, &|unit, terms| {
        let (row, center_column) = lattice.get_row_and_column(unit);
        let [_, center] = lattice.get_position(unit);
        for parity in 0..period {
            terms.extend(occupied_columns.iter_window(center_column, radius).map(|column| {
                let offset = column as f64 + lattice.get_row_shift(parity) - center;
                let factor = column_factors[(2.0 * columns.compute_distance(offset)) as usize];
                Term { row: (column * rows.length + row) * period + parity, factor }
            }));
        }
    })
}

/// Returns the neighborhood factor at each multiple of half the `spacing` within the radius.
fn tabulate_factors(neighborhood: Neighborhood, axis: Axis, spacing: f64) -> Result<Vec<f64>> {
    let entry_count = 2 * axis.length.min(neighborhood.radius + 1) + 1;
    try_collect_vec((0..entry_count).map(|half_step_count| {
        let distance = half_step_count as f64 * spacing / 2.0;
        (neighborhood.exponent_scale * distance.powi(2)).exp()
    }))
}

/// Writes each row of `output` from a weighted sum of rows of `source`. `list_terms` appends at
/// most `max_term_count` terms for the output row with the given index.
fn sum_weighted_rows<O: Send>(
    executor: &mut Executor,
    source: MatrixView<f64>,
    max_term_count: usize,
    output: FilterOutput<O>,
    list_terms: &(dyn Fn(usize, &mut Vec<Term>) + Sync),
) -> Result {
    let FilterOutput { data, stride, write_row } = output;
    let cycles_per_row = (max_term_count + 1) * (source.column_count() / 4 + 10);
    let plan = RowPlan::new(data.len() / stride, cycles_per_row);
    executor.map_rows_init(
        plan.with_rows_per_chunk(plan.rows_per_chunk().max(MIN_ROWS_PER_CHUNK)),
        data,
        || {
            let terms = (0..ROWS_PER_BATCH).map(|_| allocate_with_capacity(max_term_count));
            Ok((
                terms.collect::<Result<Vec<_>>>()?,
                Matrix::zeros(ROWS_PER_BATCH, source.column_count())?,
            ))
        },
        |(terms, sums), data, chunk| {
            let batches = data.chunks_mut(ROWS_PER_BATCH * stride);
            for (first_index, batch) in chunk.rows.step_by(ROWS_PER_BATCH).zip(batches) {
                let terms = &mut terms[..batch.len() / stride];
                for (offset, terms) in terms.iter_mut().enumerate() {
                    terms.clear();
                    list_terms(first_index + offset, terms);
                }
                dispatch!(simd => sum_terms(simd, source, terms, sums));
                for (offset, row) in batch.chunks_exact_mut(stride).enumerate() {
                    write_row(first_index + offset, sums.row(offset), row);
                }
            }
            Ok(())
        },
    )
}

/// Writes `Σ factor·source[row]` over each list of `terms` to a row of `output`.
#[simd]
fn sum_terms<S: Simd>(
    simd: S,
    source: MatrixView<f64>,
    terms: &[Vec<Term>],
    output: &mut Matrix<f64>,
) {
    const GROUP_WIDTH: usize = VECTORS_PER_GROUP * f64::LANES;
    let zero = splat(simd, 0.0);
    let grouped_width = source.column_count() - source.column_count() % GROUP_WIDTH;
    for column in (0..grouped_width).step_by(GROUP_WIDTH) {
        for (output_row, terms) in terms.iter().enumerate() {
            let rows = terms
                .iter()
                .map(|term| (term.factor, &source.data()[term.row * source.stride() + column..]));
            let sums = accumulate_rows::<f64, S, VECTORS_PER_GROUP>(simd, [zero; _], rows);
            let output = &mut output.padded_row_mut(output_row)[column..];
            for index in 0..VECTORS_PER_GROUP {
                store(sums[index], &mut output[index * f64::LANES..]);
            }
        }
    }
    for column in (grouped_width..source.column_count()).step_by(f64::LANES) {
        for (output_row, terms) in terms.iter().enumerate() {
            let mut sum = zero;
            for term in terms {
                let values: Vector<f64, S> = load_partial(simd, &source.row(term.row)[column..]);
                sum = values.mul_add(term.factor, sum);
            }
            store(sum, &mut output.padded_row_mut(output_row)[column..]);
        }
    }
}
