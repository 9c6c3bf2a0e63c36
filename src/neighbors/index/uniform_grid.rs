//! The nearest unit to each query with few features, from a list of candidates per grid cell.
//!
//! Let z be the unit nearest to the center c of a cell whose sides have length 1. Another unit w is
//! farther than z from every point of the cell if `‖c − w‖² − ‖c − z‖² > ‖w − z‖₁` (Kanungo et al.,
//! 2002). Each thread lists the remaining units when its first query falls into the cell. The
//! queries are sorted by cell, so that those with the same list occupy one lane each.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::sorted_points::SortedPoints;
use crate::error::Result;
use crate::kernels::reduce::find_min;
use crate::neighbors::refine::{
    BLOCK_SIZE, NearestResult, compute_squared_distance, find_nearest_candidate,
};
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat, store};
use crate::simd::math::to_bits;
use crate::storage::allocation::{allocate_with_capacity, allocate_zeros};
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::{Matrix, MatrixView};

/// With more features, a grid of affordable size excludes too few units.
const MAX_FEATURE_COUNT: usize = 3;
/// Bounds the memory that is reserved for the lists.
const MAX_UNIT_COUNT: usize = 1 << 12;
/// The range of this many low bits exceeds the rounding errors of two squared distances.
const MIN_INDEX_BITS: u32 = 6;
/// The preferred number of queries that are sorted together.
pub(super) const CHUNK_LENGTH: usize = 4096;
/// In the sampled range. More cells leave lanes empty, and fewer make the lists longer.
const MAX_CELL_COUNT: usize = CHUNK_LENGTH / 8;
/// The fraction of the sampled range that the grid extends beyond it on each side.
const RANGE_PADDING: f64 = 0.25;
/// Enlarges a cell by more than the rounding error of a query's grid coordinates.
const CELL_ENLARGEMENT: f64 = 1.01;

const CYCLES_PER_QUERY: usize = 35;
/// For one vector of queries, of which a third of the lanes are empty.
const CYCLES_PER_CANDIDATE: usize = 10;

pub(crate) struct GridIndex<T> {
    origin: [T; MAX_FEATURE_COUNT],
    /// The reciprocal of a cell's side.
    scale: T,
    /// The number of cells along each axis.
    sides: [usize; MAX_FEATURE_COUNT],
    cell_count: usize,
    /// Exceeds the rounding error of the exclusion test.
    margin: T,
    /// One row per feature, with the grid coordinates of the units. The padding is infinite.
    unit_coordinates: Matrix<T>,
    /// The features of each unit. The last element has the unit's index in its low bits.
    unit_entries: Vec<[T; MAX_FEATURE_COUNT + 1]>,
}

/// The state of one thread.
pub(super) struct GridWorkspace<T> {
    /// The range of `candidates` for each cell, which is empty until the cell is listed. The last
    /// entry is for the queries outside the grid.
    lists: Vec<[u32; 2]>,
    candidates: Vec<u16>,
    center_distances: Vec<T>,
    /// The cell of each query of a chunk.
    cells: Vec<u32>,
    sorted_queries: SortedPoints<T>,
}

/// At most one vector of queries from the same cell.
struct QueryBlock<'a, T: Float, S: Simd, const FEATURES: usize> {
    points: &'a [[T; FEATURES]],
    /// The index in `points` of the query in each lane.
    rows: &'a [u32],
    queries: [Vector<T, S>; FEATURES],
}

/// Returns the estimated cycles per query in the best case, or `None` if `units` are unsuitable.
pub(super) fn estimate_min_cycles<T>(units: MatrixView<T>) -> Option<usize> {
    (units.column_count() <= MAX_FEATURE_COUNT && units.row_count() <= MAX_UNIT_COUNT)
        .then_some(CYCLES_PER_QUERY + CYCLES_PER_CANDIDATE)
}

impl<T: Float> GridIndex<T> {
    /// Covers `units` and the typical queries in `sample`.
    pub(super) fn new(units: MatrixView<T>, sample: MatrixView<T>) -> Result<Self> {
        let unit_count = units.row_count();
        let feature_count = units.column_count();
        let mut origin = [T::ZERO; MAX_FEATURE_COUNT];
        let mut extents = [0.0; MAX_FEATURE_COUNT];
        for feature in 0..feature_count {
            let points = || units.iter_rows().chain(sample.iter_rows());
            let values = || points().map(|point| point[feature].to_f64());
            let minimum = values().fold(f64::INFINITY, f64::min);
            let range = values().fold(minimum, f64::max) - minimum;
            origin[feature] = T::from_f64(minimum - RANGE_PADDING * range);
            extents[feature] = range;
        }

        let count_sides = |width: f64| extents.map(|extent| (extent / width) as usize + 1);
        let count_cells = |width: f64| count_sides(width).iter().product::<usize>();
        // The lower limit keeps the margin above the range in which squares underflow.
        let min_width = (T::MIN_POSITIVE / T::EPSILON).sqrt();
        let mut width = extents
            .iter()
            .fold(min_width, |width, extent| width.max(extent / MAX_CELL_COUNT as f64));
        while count_cells(width) > MAX_CELL_COUNT {
            width *= 1.05;
        }
        let sides = count_sides(width / (1.0 + 2.0 * RANGE_PADDING));
        let scale = T::from_f64(width.recip());

        let mut unit_coordinates = Matrix::zeros(feature_count, unit_count)?;
        for feature in 0..feature_count {
            let coordinates = unit_coordinates.padded_row_mut(feature);
            coordinates.fill(T::INFINITY);
            for (coordinate, unit) in coordinates.iter_mut().zip(units.iter_rows()) {
                *coordinate = (unit[feature] - origin[feature]) * scale;
            }
        }
        let mut unit_entries = allocate_zeros::<[T; MAX_FEATURE_COUNT + 1]>(unit_count, 1)?;
        for (unit, entry) in unit_entries.iter_mut().enumerate() {
            entry[..feature_count].copy_from_slice(units.row(unit));
            entry[MAX_FEATURE_COUNT] = T::from_f64(unit as f64 + T::EPSILON.recip());
        }
        let squared_diagonal: usize = sides.iter().map(|side| side * side).sum();
        let margin = T::from_f64(64.0 * T::EPSILON * squared_diagonal as f64);
        let cell_count = sides.iter().product();
        Ok(Self { origin, scale, sides, cell_count, margin, unit_coordinates, unit_entries })
    }

    pub(super) fn create_workspace(&self, max_query_count: usize) -> Result<GridWorkspace<T>> {
        let feature_count = self.unit_coordinates.row_count();
        let list_count = self.cell_count + 1;
        let unit_count = self.unit_coordinates.column_count();
        Ok(GridWorkspace {
            lists: allocate_zeros(list_count, 1)?,
            candidates: allocate_with_capacity(list_count * unit_count)?,
            center_distances: allocate_zeros(unit_count.next_multiple_of(T::LANES), 1)?,
            cells: allocate_zeros(max_query_count.next_multiple_of(BLOCK_SIZE), 1)?,
            sorted_queries: SortedPoints::new(max_query_count, feature_count, list_count)?,
        })
    }

    /// Writes the nearest unit to each of `queries` to `results`, and returns the estimated cycles
    /// that they would take as part of a whole chunk.
    #[simd]
    pub(super) fn search<S: Simd>(
        &self,
        simd: S,
        workspace: &mut GridWorkspace<T>,
        units: MatrixView<T>,
        queries: MatrixView<T>,
        results: &mut [NearestResult<T>],
    ) -> usize {
        match units.column_count() {
            1 => self.search_features::<S, 1>(simd, workspace, units, queries, results),
            2 => self.search_features::<S, 2>(simd, workspace, units, queries, results),
            _ => self.search_features::<S, 3>(simd, workspace, units, queries, results),
        }
    }

    #[inline(always)]
    fn search_features<S: Simd, const FEATURES: usize>(
        &self,
        simd: S,
        workspace: &mut GridWorkspace<T>,
        units: MatrixView<T>,
        queries: MatrixView<T>,
        results: &mut [NearestResult<T>],
    ) -> usize {
        let points = &queries.data().as_chunks::<FEATURES>().0[..results.len()];
        let cell_blocks = workspace.cells.as_chunks_mut::<BLOCK_SIZE>().0;
        let (point_blocks, last_points) = points.as_chunks::<BLOCK_SIZE>();
        for (points, cells) in point_blocks.iter().zip(&mut *cell_blocks) {
            *cells = self.find_cells(simd, points);
        }
        if !last_points.is_empty() {
            let points = std::array::from_fn(|lane| last_points[lane % last_points.len()]);
            cell_blocks[point_blocks.len()] = self.find_cells(simd, &points);
        }
        workspace.sorted_queries.sort(points, &workspace.cells);

        let mut comparison_count = 0;
        for cell in 0..workspace.lists.len() {
            let positions = workspace.sorted_queries.get_positions(cell);
            if positions.is_empty() {
                continue;
            }
            if workspace.lists[cell][1] == 0 {
                self.list_candidates::<S, FEATURES>(simd, workspace, cell);
            }
            let [start, end] = workspace.lists[cell];
            let candidates = &workspace.candidates[start as usize..end as usize];
            comparison_count += positions.len() * candidates.len();
            for first in positions.clone().step_by(T::LANES) {
                let queries = workspace.sorted_queries.load_vectors(simd, first);
                let rows =
                    &workspace.sorted_queries.rows[first..positions.end.min(first + T::LANES)];
                let block = QueryBlock { points, rows, queries };
                let tie_count = self.search_candidates(simd, units, candidates, block, results);
                comparison_count += tie_count * candidates.len() * T::LANES;
            }
        }
        points.len() * CYCLES_PER_QUERY + comparison_count * CYCLES_PER_CANDIDATE / T::LANES
    }

    /// Returns the cell of each of `points`, or `cell_count` outside the grid.
    #[inline(always)]
    fn find_cells<S: Simd, const FEATURES: usize>(
        &self,
        simd: S,
        points: &[[T; FEATURES]; BLOCK_SIZE],
    ) -> [u32; BLOCK_SIZE] {
        let mut values = [[T::ZERO; BLOCK_SIZE]; FEATURES];
        for lane in 0..BLOCK_SIZE {
            for feature in 0..FEATURES {
                values[feature][lane] = points[lane][feature];
            }
        }
        let mut cells = [T::ZERO; BLOCK_SIZE];
        for lane in (0..BLOCK_SIZE / T::LANES).map(|vector| vector * T::LANES) {
            let mut indices = splat(simd, T::ZERO);
            let mut is_inside = indices.simd_eq(T::ZERO);
            for feature in 0..FEATURES {
                let side = T::from_f64(self.sides[feature] as f64);
                let coordinates =
                    (load(simd, &values[feature][lane..]) - self.origin[feature]) * self.scale;
                is_inside = is_inside & coordinates.simd_ge(T::ZERO) & coordinates.simd_lt(side);
                indices = indices.mul_add(side, coordinates.floor());
            }
            let outside_index = splat(simd, T::from_f64(self.cell_count as f64));
            store(is_inside.select(indices, outside_index), &mut cells[lane..]);
        }
        cells.map(round_to_index)
    }

    /// Appends the list of `cell` to `workspace`.
    #[inline(never)]
    #[simd]
    fn list_candidates<S: Simd, const FEATURES: usize>(
        &self,
        simd: S,
        workspace: &mut GridWorkspace<T>,
        cell: usize,
    ) {
        let GridWorkspace { lists, candidates, center_distances, .. } = workspace;
        let unit_count = self.unit_coordinates.column_count();
        let mut center = [T::ZERO; FEATURES];
        let mut remainder = cell;
        for feature in (0..FEATURES).rev() {
            center[feature] = T::from_f64((remainder % self.sides[feature]) as f64 + 0.5);
            remainder /= self.sides[feature];
        }
        let coordinates: [&[T]; FEATURES] =
            std::array::from_fn(|feature| self.unit_coordinates.padded_row(feature));
        let first_units = (0..unit_count).step_by(T::LANES);
        for first_unit in first_units.clone() {
            let mut distances = splat(simd, T::ZERO);
            for feature in 0..FEATURES {
                let differences = load(simd, &coordinates[feature][first_unit..]) - center[feature];
                distances = differences.mul_add(differences, distances);
            }
            store(distances, &mut center_distances[first_unit..]);
        }
        let nearest = find_min(simd, center_distances, T::LANES);
        let margin = if cell == self.cell_count { T::INFINITY } else { self.margin };

        let start = candidates.len();
        for first_unit in first_units {
            let mut separations = splat(simd, T::ZERO);
            for values in coordinates {
                separations += (load(simd, &values[first_unit..]) - values[nearest.index]).abs();
            }
            let bounds = separations.mul_add(T::from_f64(CELL_ENLARGEMENT), nearest.value + margin);
            let is_excluded = load(simd, &center_distances[first_unit..]).simd_gt(bounds);
            let lane_count = T::LANES.min(unit_count - first_unit);
            for offset in iter_set_bits(!is_excluded.to_bitmask() & ((1 << lane_count) - 1)) {
                candidates.push((first_unit + offset) as u16);
            }
        }
        lists[cell] = [start as u32, candidates.len() as u32];
    }

    /// Writes the nearest of `candidates` to `results`, for each query of `block`.
    /// Returns the number of near-ties.
    #[inline(always)]
    fn search_candidates<S: Simd, const FEATURES: usize>(
        &self,
        simd: S,
        units: MatrixView<T>,
        candidates: &[u16],
        block: QueryBlock<T, S, FEATURES>,
        results: &mut [NearestResult<T>],
    ) -> usize {
        let QueryBlock { points, rows, queries } = block;
        // A key is a squared distance with the unit in its low bits. Keys are compared as integers,
        // so the constant high bits that the index adds do not change their order.
        let all_ones = !to_bits::<T, S>(splat(simd, T::ZERO));
        let index_bit_count = units.row_count().next_power_of_two().ilog2().max(MIN_INDEX_BITS);
        let distance_mask = all_ones << index_bit_count;
        let mut best = all_ones;
        let mut second = all_ones;
        for &unit in candidates {
            let entry = &self.unit_entries[usize::from(unit)];
            let mut distances = (queries[0] - entry[0]) * (queries[0] - entry[0]);
            for feature in 1..FEATURES {
                let differences = queries[feature] - entry[feature];
                distances = differences.mul_add(differences, distances);
            }
            let index_bits = to_bits::<T, S>(splat(simd, entry[MAX_FEATURE_COUNT]));
            let keys = (to_bits::<T, S>(distances) & distance_mask) + index_bits;
            second = second.min(best.max(keys));
            best = best.min(keys);
        }

        // At this magnitude the lowest bit is worth 1, so a bitwise OR converts an integer to a float.
        let constant = splat(simd, T::from_f64(T::EPSILON.recip()));
        let winners: Vector<T, S> = (best & !distance_mask | to_bits::<T, S>(constant)).bitcast();
        let mut winner_values = [T::ZERO; BLOCK_SIZE];
        store(winners - constant, &mut winner_values);
        for (unit, &row) in winner_values.map(round_to_index).into_iter().zip(rows) {
            let entry = &self.unit_entries[unit as usize];
            let distance =
                compute_squared_distance(simd, &points[row as usize], &entry[..FEATURES]);
            results[row as usize] = NearestResult::new(unit, distance);
        }
        // A gap of twice the range of the index bits leaves far more than the rounding errors.
        let is_tied = (second - best).simd_le(!(distance_mask << 1));
        let tied_lanes = is_tied.to_bitmask() & ((1 << rows.len()) - 1);
        for lane in iter_set_bits(tied_lanes) {
            let row = rows[lane] as usize;
            let candidates = candidates.iter().map(|&unit| unit.into());
            results[row] = find_nearest_candidate(simd, units, &points[row], candidates);
        }
        tied_lanes.count_ones() as usize
    }
}

/// Adding this constant leaves the integer in the low bits, which is faster than a saturating cast.
#[inline(always)]
fn round_to_index<T: Float>(value: T) -> u32 {
    (value.to_f64() + f64::EPSILON.recip()).to_bits() as u32
}
