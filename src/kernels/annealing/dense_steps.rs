//! Dense couplings, and the update of cached local fields after the flips of a block of units.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::block_scan::BLOCK_UNITS;
use super::field_integer::{FieldInteger, IntVector, load_vector, multiply_by_spins};
use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::simd::load_store::store;
use crate::simd::prefetch::prefetch_cache_line;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::Matrix;

/// The width of a tile. Its sums stay in registers, and its 16 KiB stay in the L1 cache while every
/// read of a group uses them.
const TILE_VECTORS: usize = 4;

/// A square matrix of steps. Each row of `blocks` holds the rows of one block of units, as a
/// sequence of row-major tiles.
pub(crate) struct DenseSteps<T> {
    blocks: Matrix<T>,
}

/// The flips of one read in one block.
#[derive(Clone, Copy, Default)]
pub(crate) struct BlockFlips {
    pub(crate) flip_bits: u64,
    /// The spins before the flips.
    pub(crate) negative_bits: u64,
}

impl<T: FieldInteger> DenseSteps<T> {
    const TILE_WIDTH: usize = TILE_VECTORS * T::LANES;
    const TILE_LENGTH: usize = BLOCK_UNITS * Self::TILE_WIDTH;

    /// Returns the length of one read's local fields, which are whole tiles and whole blocks.
    pub(crate) fn get_padded_count(unit_count: usize) -> usize {
        unit_count.next_multiple_of(Self::TILE_WIDTH.max(BLOCK_UNITS))
    }

    /// `fill_row` receives a unit and a row of zeros.
    pub(crate) fn new(
        executor: &mut Executor,
        unit_count: usize,
        fill_row: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<Self> {
        let padded_count = Self::get_padded_count(unit_count);
        let block_count = unit_count.div_ceil(BLOCK_UNITS);
        let mut blocks = Matrix::zeros(block_count, BLOCK_UNITS * padded_count)?;
        let plan = RowPlan::new(block_count, 8 * BLOCK_UNITS * unit_count).with_rows_per_chunk(1);
        let create_row = || allocate_zeros::<T>(padded_count, 1);
        executor.map_rows_init(
            plan,
            blocks.as_row_block_mut(),
            create_row,
            |row, mut block, chunk| {
                let units = (chunk.rows.start * BLOCK_UNITS..unit_count).take(BLOCK_UNITS);
                for (index, unit) in units.enumerate() {
                    row.fill(T::default());
                    fill_row(unit, row);
                    let tiles = block.padded_row_mut(0).chunks_mut(Self::TILE_LENGTH);
                    for (tile, steps) in tiles.zip(row.chunks(Self::TILE_WIDTH)) {
                        tile[index * Self::TILE_WIDTH..][..Self::TILE_WIDTH].copy_from_slice(steps);
                    }
                }
                Ok(())
            },
        )?;
        Ok(Self { blocks })
    }

    /// Returns the tiles that hold the steps within `block`, from the block's first column on.
    #[inline(always)]
    pub(crate) fn get_diagonal_tiles(&self, block: usize) -> &[T] {
        let column = block * BLOCK_UNITS;
        let start = column / Self::TILE_WIDTH * Self::TILE_LENGTH + column % Self::TILE_WIDTH;
        &self.blocks.row(block)[start..]
    }

    /// Updates the local fields of a block for a flip of its unit `index` from the spin `old_spin`.
    #[inline(always)]
    pub(crate) fn add_flip_within_block<S: Simd>(
        simd: S,
        diagonal_tiles: &[T],
        index: usize,
        old_spin: T,
        block_fields: &mut [T],
    ) {
        let old_spins = IntVector::<T, S>::splat(simd, old_spin);
        for vector in 0..size_of::<T>() {
            let start = vector / TILE_VECTORS * Self::TILE_LENGTH
                + index * Self::TILE_WIDTH
                + vector % TILE_VECTORS * T::LANES;
            let steps = multiply_by_spins(load_vector(simd, &diagonal_tiles[start..]), old_spins);
            let fields = &mut block_fields[vector * T::LANES..];
            store(load_vector(simd, fields) + steps, fields);
        }
    }

    /// Updates all local fields of each read, which are a row of `fields`, for its flips in `block`.
    #[simd]
    #[allow(clippy::chunks_exact_to_as_chunks, reason = "the length depends on `T`")]
    pub(crate) fn add_flips<S: Simd>(
        &self,
        simd: S,
        block: usize,
        flips: &[BlockFlips],
        fields: &mut Matrix<T>,
    ) {
        let active_reads =
            flips.iter().rev().fold(0, |bits, flips| bits << 1 | u64::from(flips.flip_bits != 0));
        let used_rows = flips.iter().fold(0, |bits, flips| bits | flips.flip_bits);
        let prefetches_per_read = used_rows.count_ones().div_ceil(active_reads.count_ones().max(1));
        for (tile_index, tile) in self.blocks.row(block).chunks_exact(Self::TILE_LENGTH).enumerate()
        {
            let next_tile = tile.as_ptr_range().end;
            let mut rows_to_prefetch = iter_set_bits(used_rows);
            for read in iter_set_bits(active_reads) {
                // The hardware prefetcher cannot predict the rows that the next tile will need.
                for row in rows_to_prefetch.by_ref().take(prefetches_per_read as usize) {
                    for vector in 0..TILE_VECTORS {
                        let offset = row * Self::TILE_WIDTH + vector * T::LANES;
                        prefetch_cache_line(next_tile.wrapping_add(offset));
                    }
                }
                let BlockFlips { flip_bits, negative_bits } = flips[read];
                let fields = &mut fields.row_mut(read)[tile_index * Self::TILE_WIDTH..];
                let fields = &mut fields[..Self::TILE_WIDTH];
                let mut sums = [load_vector(simd, fields); TILE_VECTORS];
                for vector in 1..TILE_VECTORS {
                    sums[vector] = load_vector(simd, &fields[vector * T::LANES..]);
                }
                // With one loop per sign, each load of steps is the operand of a single instruction.
                for index in iter_set_bits(flip_bits & !negative_bits) {
                    let steps = &tile[index * Self::TILE_WIDTH..][..Self::TILE_WIDTH];
                    for vector in 0..TILE_VECTORS {
                        sums[vector] += load_vector(simd, &steps[vector * T::LANES..]);
                    }
                }
                for index in iter_set_bits(flip_bits & negative_bits) {
                    let steps = &tile[index * Self::TILE_WIDTH..][..Self::TILE_WIDTH];
                    for vector in 0..TILE_VECTORS {
                        sums[vector] -= load_vector(simd, &steps[vector * T::LANES..]);
                    }
                }
                for vector in 0..TILE_VECTORS {
                    store(sums[vector], &mut fields[vector * T::LANES..]);
                }
            }
        }
    }
}
