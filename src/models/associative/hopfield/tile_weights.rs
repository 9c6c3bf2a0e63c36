//! Sparse weights in a layout that computes the local fields of 32 units of one color at once.
//!
//! The units are renumbered by color, and each color is cut into *tiles*. On a lattice, consecutive
//! units of a tile have consecutive neighbors, so their weights form *diagonals* that need one
//! unaligned vector load each. All other weights are added one at a time.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::coloring::Coloring;
use super::coupling_matrix::CouplingMatrix;
use crate::error::Result;
use crate::parallel::Executor;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat};
use crate::storage::allocation::{allocate_filled, allocate_zeros, try_push};
use crate::storage::bit_matrix::WORD_BITS;

pub(super) const TILE_UNITS: usize = WORD_BITS;
/// The unit index of a position that holds no unit.
pub(super) const PADDING: u32 = u32::MAX;
/// Fewer weights are faster to add one at a time.
const MIN_WEIGHTS_PER_DIAGONAL: usize = 4;
/// How many of the latest weight rows a diagonal is compared with. Sharing rows keeps the weights
/// of a uniform lattice in the L1 cache.
const SHARED_ROW_WINDOW: usize = 32;

/// The fields of one tile. Single precision uses only the first two vectors.
pub(super) type TileVectors<T, S> = [Vector<T, S>; 4];

pub(super) struct TileWeights<T> {
    /// The unit at each position, by tile.
    pub(super) units: Vec<[u32; TILE_UNITS]>,
    /// The tiles of each color. A tile of padding surrounds each range, so that no diagonal
    /// reaches into the color that is being updated.
    pub(super) color_tiles: Vec<Range<usize>>,
    /// The largest L1 norm of the weights into a unit.
    pub(super) max_l1_norm: f64,
    tiles: Vec<TileTerms>,
    diagonals: Vec<Diagonal>,
    weight_rows: Vec<WeightRow<T>>,
    entries: Vec<Entry<T>>,
}

/// The ranges of one tile's diagonals and single entries.
struct TileTerms {
    diagonals: Range<usize>,
    /// The entries whose sources have a lower color than the tile.
    earlier_entries: Range<usize>,
    later_entries: Range<usize>,
}

/// Lane `i` receives `weight_rows[weight_row][i]` times the value at `first_source + i`.
struct Diagonal {
    first_source: u32,
    weight_row: u32,
}

#[derive(PartialEq)]
#[repr(align(64))]
struct WeightRow<T>([T; TILE_UNITS]);

#[derive(Clone, Copy)]
struct Entry<T> {
    source: u32,
    lane: u32,
    weight: T,
}

impl<T: Float> Entry<T> {
    fn get_first_source(&self) -> u32 {
        self.source - self.lane
    }

    #[inline(always)]
    fn add_term(&self, sums: &mut [T; TILE_UNITS], source_sign: T, off_value: T) {
        let value =
            std::hint::select_unpredictable(source_sign > off_value, source_sign, off_value);
        sums[self.lane as usize % TILE_UNITS] += self.weight * value;
    }
}

/// The signs at all positions except those of the color that is being updated.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a, T> {
    pub(super) before: &'a [T],
    pub(super) after: &'a [T],
    /// The position of `after[0]`.
    pub(super) after_start: usize,
}

impl<'a, T> Sources<'a, T> {
    #[inline(always)]
    fn get_signs_from(self, position: u32) -> &'a [T] {
        match (position as usize).checked_sub(self.after_start) {
            Some(offset) => &self.after[offset..],
            None => &self.before[position as usize..],
        }
    }
}

impl<T: Float> TileWeights<T> {
    pub(super) fn new(
        executor: &mut Executor,
        matrix: &CouplingMatrix,
        coloring: &Coloring,
    ) -> Result<Self> {
        let mut weights = Self::assign_positions(coloring)?;
        let mut positions = allocate_zeros::<u32>(matrix.unit_count(), 1)?;
        for (position, &unit) in (0..).zip(weights.units.as_flattened()) {
            if unit != PADDING {
                positions[unit as usize] = position;
            }
        }
        let mut poller = executor.monitor.create_poller();
        let mut tile_entries = Vec::new();
        for tile in 0..weights.units.len() {
            tile_entries.clear();
            for (lane, unit) in (0..).zip(weights.units[tile]).filter(|&(_, unit)| unit != PADDING)
            {
                let mut l1_norm = 0.0;
                let mut status = Ok(());
                let visited_count = matrix.for_each_neighbor(unit as usize, |source, weight| {
                    l1_norm += weight.abs();
                    let entry =
                        Entry { source: positions[source], lane, weight: T::from_f64(weight) };
                    if let Err(error) = try_push(&mut tile_entries, entry) {
                        status = Err(error);
                    }
                });
                status?;
                weights.max_l1_norm = weights.max_l1_norm.max(l1_norm);
                poller.record_cycles(32 * visited_count + 8)?;
            }
            weights.append_tile(&mut tile_entries)?;
        }
        Ok(weights)
    }

    /// Returns the layout without any weights.
    fn assign_positions(coloring: &Coloring) -> Result<Self> {
        let mut color_tiles = Vec::new();
        let mut tile_count = 1;
        for class_size in &coloring.class_sizes {
            let tiles = tile_count..tile_count + class_size.div_ceil(TILE_UNITS);
            tile_count = tiles.end + 1;
            try_push(&mut color_tiles, tiles)?;
        }
        let mut units = allocate_filled(tile_count, [PADDING; TILE_UNITS])?;
        let mut remaining_units = &coloring.units[..];
        for (tiles, &class_size) in color_tiles.iter().zip(&coloring.class_sizes) {
            let class;
            (class, remaining_units) = remaining_units.split_at(class_size);
            units[tiles.clone()].as_flattened_mut()[..class_size].copy_from_slice(class);
        }
        Ok(Self {
            units,
            color_tiles,
            max_l1_norm: 0.0,
            tiles: Vec::new(),
            diagonals: Vec::new(),
            weight_rows: Vec::new(),
            entries: Vec::new(),
        })
    }

    fn append_tile(&mut self, entries: &mut [Entry<T>]) -> Result {
        let first_diagonal = self.diagonals.len();
        let first_entry = self.entries.len();
        entries.sort_unstable_by_key(Entry::get_first_source);
        for group in entries.chunk_by(|a, b| a.get_first_source() == b.get_first_source()) {
            if group.len() < MIN_WEIGHTS_PER_DIAGONAL {
                group.iter().try_for_each(|&entry| try_push(&mut self.entries, entry))?;
                continue;
            }
            let mut row = WeightRow([T::ZERO; TILE_UNITS]);
            for entry in group {
                row.0[entry.lane as usize] += entry.weight;
            }
            let row_count = self.weight_rows.len();
            let mut recent_rows = (0..row_count).rev().take(SHARED_ROW_WINDOW);
            let shared_row = recent_rows.find(|&index| self.weight_rows[index] == row);
            if shared_row.is_none() {
                try_push(&mut self.weight_rows, row)?;
            }
            let diagonal = Diagonal {
                first_source: group[0].get_first_source(),
                weight_row: shared_row.unwrap_or(row_count) as u32,
            };
            try_push(&mut self.diagonals, diagonal)?;
        }
        let tile_start = self.tiles.len() * TILE_UNITS;
        let is_earlier = |entry: &Entry<T>| (entry.source as usize) < tile_start;
        let boundary = first_entry + self.entries[first_entry..].partition_point(is_earlier);
        let terms = TileTerms {
            diagonals: first_diagonal..self.diagonals.len(),
            earlier_entries: first_entry..boundary,
            later_entries: boundary..self.entries.len(),
        };
        try_push(&mut self.tiles, terms)
    }

    /// Returns the number of weights that are not part of a diagonal.
    pub(super) fn entry_count(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn estimate_sweep_cycles(&self) -> usize {
        let vector_count = TILE_UNITS / T::LANES;
        (30 * self.units.len() + 3 * self.diagonals.len()) * vector_count + 3 * self.entries.len()
    }

    /// Returns `Σ_j w_ij·y_j` for the units of `tile`. The sums are exact.
    #[inline(always)]
    pub(super) fn compute_fields<S: Simd>(
        &self,
        simd: S,
        tile: usize,
        sources: Sources<T>,
        off_value: T,
    ) -> TileVectors<T, S> {
        let terms = &self.tiles[tile];
        let mut fields = [splat(simd, T::ZERO); 4];
        if terms.earlier_entries.start < terms.later_entries.end {
            let mut sums = [T::ZERO; TILE_UNITS];
            for entry in &self.entries[terms.earlier_entries.clone()] {
                entry.add_term(&mut sums, sources.before[entry.source as usize], off_value);
            }
            for entry in &self.entries[terms.later_entries.clone()] {
                let sign = sources.after[entry.source as usize - sources.after_start];
                entry.add_term(&mut sums, sign, off_value);
            }
            for index in 0..TILE_UNITS / T::LANES {
                fields[index] = load(simd, &sums[index * T::LANES..]);
            }
        }
        for diagonal in &self.diagonals[terms.diagonals.clone()] {
            let signs = &sources.get_signs_from(diagonal.first_source)[..TILE_UNITS];
            let weights = &self.weight_rows[diagonal.weight_row as usize].0;
            for index in 0..TILE_UNITS / T::LANES {
                let values = load::<T, S>(simd, &signs[index * T::LANES..]).max(off_value);
                let weights = load::<T, S>(simd, &weights[index * T::LANES..]);
                fields[index] = values.mul_add(weights, fields[index]);
            }
        }
        fields
    }
}
