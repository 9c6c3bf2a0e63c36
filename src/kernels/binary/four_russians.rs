//! Multiplies a bit matrix by a float matrix with the method of Four Russians.
//!
//! Each output row is a sum of all input rows, with coefficient 1 where a selector bit is set and
//! `off_value` where it is clear. Four input rows have 16 such sums, so with a table of them, one
//! addition replaces four.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::parallel::InterruptPoller;
use crate::simd::load_store::store;
use crate::simd::prefetch::prefetch;
use crate::storage::matrix::{Matrix, MatrixView};

/// The number of input rows that one `u16` selector covers. Their tables fit in the cache together.
pub(crate) const ROWS_PER_SELECTOR: usize = u16::BITS as usize;
/// The maximum number of output rows per call.
pub(crate) const MAX_OUTPUT_ROWS: usize = 128;
const ROWS_PER_TABLE: usize = 4;
const TABLE_SIZE: usize = 1 << ROWS_PER_TABLE;
const LANES: usize = 8;
const VECTORS_PER_TILE: usize = 4;
const TILE_COLUMNS: usize = VECTORS_PER_TILE * LANES;

/// The consecutive columns of one row that are processed together.
type Tile<S> = [f64x8<S>; VECTORS_PER_TILE];
type Table<S> = [Tile<S>; TABLE_SIZE];

/// Sets each row of `output` to a sum of the rows of `input`.
///
/// `selectors` has one row per [`ROWS_PER_SELECTOR`] input rows and one column per output row.
#[simd]
pub(crate) fn sum_selected_rows<S: Simd>(
    simd: S,
    input: MatrixView<f64>,
    off_value: f64,
    selectors: MatrixView<u16>,
    output: &mut Matrix<f64>,
    poller: &mut InterruptPoller,
) -> Result {
    let output_row_count = selectors.column_count();
    let zero_tile = [f64x8::splat(simd, 0.0); VECTORS_PER_TILE];
    let mut tables = [[zero_tile; TABLE_SIZE]; ROWS_PER_SELECTOR / ROWS_PER_TABLE];
    for first_column in (0..input.column_count()).step_by(TILE_COLUMNS) {
        let mut accumulators = [zero_tile; MAX_OUTPUT_ROWS];
        for (first_row, selectors) in (0..).step_by(ROWS_PER_SELECTOR).zip(selectors.iter_rows()) {
            for (first_row, table) in (first_row..).step_by(ROWS_PER_TABLE).zip(&mut tables) {
                fill_table(simd, input, off_value, first_row, first_column, table);
            }
            for (accumulator, &selector) in accumulators.iter_mut().zip(selectors) {
                let mut sum = *accumulator;
                for (table_index, table) in tables.iter().enumerate() {
                    let bits = usize::from(selector) >> (ROWS_PER_TABLE * table_index);
                    let entry = &table[bits % TABLE_SIZE];
                    for vector in 0..VECTORS_PER_TILE {
                        sum[vector] += entry[vector];
                    }
                }
                *accumulator = sum;
            }
        }
        for (row, tile) in accumulators[..output_row_count].iter().enumerate() {
            let destinations =
                output.padded_row_mut(row)[first_column..].as_chunks_mut::<LANES>().0;
            for (destination, &vector) in destinations.iter_mut().zip(tile) {
                store(vector, destination);
            }
        }
        poller.record_cycles(input.row_count() * (30 + 2 * output_row_count))?;
    }
    Ok(())
}

/// Builds the table for the four rows at `first_row`. Values outside `input` are treated as 0.
#[inline(always)]
fn fill_table<S: Simd>(
    simd: S,
    input: MatrixView<f64>,
    off_value: f64,
    first_row: usize,
    first_column: usize,
    table: &mut Table<S>,
) {
    let mut row_slices: [&[f64]; ROWS_PER_TABLE] = [&[]; ROWS_PER_TABLE];
    for (row, row_slice) in (first_row..input.row_count()).zip(&mut row_slices) {
        *row_slice = &input.padded_row(row)[first_column..];
        if row + ROWS_PER_SELECTOR < input.row_count() {
            let next_slice = &input.padded_row(row + ROWS_PER_SELECTOR)[first_column..];
            prefetch(&next_slice[..row_slice.len().min(TILE_COLUMNS)]);
        }
    }
    for vector in 0..VECTORS_PER_TILE {
        let mut terms = [f64x8::splat(simd, 0.0); ROWS_PER_TABLE];
        for (term, row_slice) in terms.iter_mut().zip(row_slices) {
            if let Some(values) = row_slice.get(vector * LANES..(vector + 1) * LANES) {
                *term = f64x8::from_slice(simd, values);
            }
        }
        let lower_sums = compute_pair_sums(terms[0], terms[1], off_value);
        let upper_sums = compute_pair_sums(terms[2], terms[3], off_value);
        for (bits, entry) in table.iter_mut().enumerate() {
            entry[vector] = lower_sums[bits % 4] + upper_sums[bits / 4];
        }
    }
}

/// Returns the four sums of two rows, indexed by their two selector bits.
#[inline(always)]
fn compute_pair_sums<S: Simd>(first: f64x8<S>, second: f64x8<S>, off_value: f64) -> [f64x8<S>; 4] {
    let first_off = first * off_value;
    let second_off = second * off_value;
    [first_off + second_off, first + second_off, first_off + second, first + second]
}
