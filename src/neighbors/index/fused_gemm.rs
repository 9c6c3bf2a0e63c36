//! The nearest unit to each query, fused with a matrix product so that no distance matrix is stored.
//!
//! With queries x and units w centered on the mean of the units, the nearest unit has the smallest
//! score `½‖w‖² − x·w`. Each lane tracks the two smallest scores of one query. If rounding could
//! have swapped them, direct subtraction decides among the tiles within the error bound.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::top2::Top2;
use crate::error::Result;
use crate::kernels::gemm::{MR, Rhs, StridedLhs, get_tile_vector_count, run_microkernel};
use crate::kernels::transpose::transpose;
use crate::neighbors::refine::{NearestResult, compute_squared_distance, find_nearest_candidate};
use crate::neighbors::statistics::{compute_mean, compute_squared_norm};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::{Float, Vector};
use crate::simd::has_512_bit_registers;
use crate::simd::load_store::{load, splat, store};
use crate::simd::prefetch::prefetch;
use crate::storage::allocation::{allocate_filled, allocate_zeros};
use crate::storage::matrix::{Matrix, MatrixView};

/// The centered units, packed for the GEMM microkernel and padded to whole tiles of `MR` units.
pub(crate) struct GemmIndex<T> {
    mean: Vec<T>,
    /// The negated units. Each tile is contiguous, with `MR` values per feature.
    packed_tiles: Vec<T>,
    /// `½‖w‖²` for each unit, and infinity for the padding.
    half_squared_norms: Vec<T>,
    norms: Vec<T>,
    max_norm: T,
}

/// Per-thread buffers, with one column for each query of a block.
pub(super) struct GemmWorkspace<T> {
    /// The centered queries, with one row per feature.
    transposed_queries: Matrix<T>,
    /// The smallest score in each tile, with one row per tile.
    tile_minima: Matrix<T>,
}

/// Returns the estimated cycles per query.
pub(super) fn estimate_cycles<T: Float>(units: MatrixView<T>) -> usize {
    let feature_count = units.column_count();
    units.row_count() * (feature_count + 5) / T::LANES + 2 * feature_count + 40
}

impl<T: Float> GemmIndex<T> {
    pub(super) fn new(executor: &mut Executor, units: MatrixView<T>) -> Result<Self> {
        let feature_count = units.column_count();
        let tile_count = units.row_count().div_ceil(MR);
        let mean = compute_mean(executor, units)?;
        let mut packed_tiles = allocate_zeros(tile_count * MR, feature_count)?;
        let mut half_squared_norms = allocate_filled(tile_count * MR, T::INFINITY)?;
        let mut norms = allocate_zeros(tile_count, MR)?;
        executor.map_rows_init(
            RowPlan::new(tile_count, MR * (2 * feature_count + 20)),
            (&mut packed_tiles[..], &mut half_squared_norms[..], &mut norms[..]),
            || allocate_zeros(1, feature_count),
            |negated_unit, (packed_tiles, half_squared_norms, norms), chunk| {
                let unit_range = chunk.rows.start * MR..units.row_count().min(chunk.rows.end * MR);
                for (index, unit) in units.slice_rows(unit_range).iter_rows().enumerate() {
                    for ((negated, &weight), &mean) in negated_unit.iter_mut().zip(unit).zip(&mean)
                    {
                        *negated = mean - weight;
                    }
                    let tile_row = index % MR;
                    let tile = &mut packed_tiles[(index - tile_row) * feature_count..];
                    for (column, &negated) in
                        tile.as_chunks_mut::<MR>().0.iter_mut().zip(&*negated_unit)
                    {
                        column[tile_row] = negated;
                    }
                    let squared_norm = compute_squared_norm(negated_unit);
                    half_squared_norms[index] = T::from_f64(squared_norm / 2.0);
                    norms[index] = T::from_f64(squared_norm.sqrt());
                }
                Ok(())
            },
        )?;
        let max_norm = T::from_f64(norms.iter().map(|norm| norm.to_f64()).fold(0.0, f64::max));
        Ok(Self { mean, packed_tiles, half_squared_norms, norms, max_norm })
    }

    pub(super) fn create_workspace<S: Simd>(&self, _: S) -> Result<GemmWorkspace<T>> {
        let block_size = get_tile_vector_count::<S>() * T::LANES;
        Ok(GemmWorkspace {
            transposed_queries: Matrix::zeros(self.mean.len(), block_size)?,
            tile_minima: Matrix::zeros(self.norms.len() / MR, block_size)?,
        })
    }

    /// Writes the nearest unit to each of `queries` to `results`.
    #[simd]
    pub(super) fn search<S: Simd>(
        &self,
        simd: S,
        workspace: &mut GemmWorkspace<T>,
        units: MatrixView<T>,
        queries: MatrixView<T>,
        results: &mut [NearestResult<T>],
    ) {
        let block_size = workspace.transposed_queries.column_count();
        let mut next_blocks = queries.row_chunks(block_size).skip(1);
        for (block, results) in queries.row_chunks(block_size).zip(results.chunks_mut(block_size)) {
            let next_block = next_blocks.next().map_or(&[][..], |block| block.data());
            if has_512_bit_registers::<S>() {
                self.search_block::<S, 4>(simd, workspace, units, block, next_block, results);
            } else {
                self.search_block::<S, 1>(simd, workspace, units, block, next_block, results);
            }
        }
    }

    /// Searches for at most `N * T::LANES` `queries`, and prefetches `next_block` meanwhile.
    #[inline(always)]
    fn search_block<S: Simd, const N: usize>(
        &self,
        simd: S,
        workspace: &mut GemmWorkspace<T>,
        units: MatrixView<T>,
        queries: MatrixView<T>,
        next_block: &[T],
        results: &mut [NearestResult<T>],
    ) {
        transpose(simd, queries, &mut workspace.transposed_queries.as_row_block_mut());
        let mut squared_norms = [splat(simd, T::ZERO); N];
        for (feature, &mean) in self.mean.iter().enumerate() {
            let values = workspace.transposed_queries.padded_row_mut(feature);
            for n in 0..N {
                let centered = load(simd, &values[n * T::LANES..]) - mean;
                store(centered, &mut values[n * T::LANES..]);
                squared_norms[n] = centered.mul_add(centered, squared_norms[n]);
            }
        }
        let top_scores = self.find_top_scores::<S, N>(simd, workspace, next_block);
        for (n, results) in results.chunks_mut(T::LANES).enumerate() {
            let Top2 { best, second, best_index } = top_scores[n];
            // No vector has more than 16 lanes.
            let mut best_units = [0; 16];
            let mut best_norms = splat(simd, T::ZERO);
            for lane in 0..T::LANES {
                best_units[lane] = best_index[lane].to_f64() as u32;
                best_norms[lane] = self.norms[best_units[lane] as usize];
            }
            let upper_bounds =
                best + self.compute_error_bound(simd, squared_norms[n].sqrt(), best_norms);
            let near_tie_mask = second.simd_le(upper_bounds).to_bitmask();
            for (lane, (result, unit)) in results.iter_mut().zip(best_units).enumerate() {
                let row = n * T::LANES + lane;
                let query = queries.row(row);
                if near_tie_mask >> lane & 1 == 0 {
                    let distance = compute_squared_distance(simd, query, units.row(unit as usize));
                    *result = NearestResult::new(unit, distance);
                    continue;
                }
                let tiles = workspace.tile_minima.view().iter_rows().enumerate();
                let candidates = tiles
                    .filter(|(_, minima)| minima[row] <= upper_bounds[lane])
                    .flat_map(|(tile, _)| tile * MR..units.row_count().min((tile + 1) * MR));
                *result = find_nearest_candidate(simd, units, query, candidates);
            }
        }
    }

    /// Returns the two smallest scores of each query in `workspace`, and fills its `tile_minima`.
    ///
    /// The scores of one query form a `tile_count` x `MR` matrix, of which only the row and column
    /// minima are kept. The argmin is (best row, best column). The second-smallest score is the
    /// smaller of the second row minimum and the second column minimum.
    #[inline(always)]
    fn find_top_scores<S: Simd, const N: usize>(
        &self,
        simd: S,
        workspace: &mut GemmWorkspace<T>,
        next_block: &[T],
    ) -> [Top2<Vector<T, S>>; N] {
        let feature_count = self.mean.len();
        let queries = Rhs::from(workspace.transposed_queries.view());
        let tiles = self.half_squared_norms.as_chunks::<MR>().0;
        let prefetch_length = next_block.len().div_ceil(tiles.len()).max(T::LANES);
        let mut prefetch_chunks = next_block.chunks(prefetch_length);
        let empty = Top2::new(splat(simd, T::INFINITY), splat(simd, T::ZERO));
        let mut top_scores = [empty; N];
        let mut column_minima = [[splat(simd, T::INFINITY); N]; MR];
        for (tile, half_squared_norms) in tiles.iter().enumerate() {
            prefetch(prefetch_chunks.next().unwrap_or_default());
            let first_unit = tile * MR;
            let mut scores = [[splat(simd, T::ZERO); N]; MR];
            for m in 0..MR {
                scores[m] = [splat(simd, half_squared_norms[m]); N];
            }
            let packed_tile =
                &self.packed_tiles[first_unit * feature_count..][..feature_count * MR];
            let lhs = StridedLhs::transposed(MatrixView::new(packed_tile, feature_count, MR));
            let scores =
                run_microkernel(simd, scores, lhs, 0, 0..feature_count, queries.get_panel(0));

            let tile_minima = &mut workspace.tile_minima.padded_row_mut(tile)[..N * T::LANES];
            for n in 0..N {
                let mut minimum = scores[0][n];
                for m in 0..MR {
                    column_minima[m][n] = column_minima[m][n].min(scores[m][n]);
                    minimum = if m == 0 { minimum } else { minimum.min(scores[m][n]) };
                }
                top_scores[n].push(minimum, splat(simd, T::from_f64(first_unit as f64)));
                store(minimum, &mut tile_minima[n * T::LANES..]);
            }
        }
        for n in 0..N {
            let mut top_columns = empty;
            for m in 0..MR {
                top_columns.push(column_minima[m][n], splat(simd, T::from_f64(m as f64)));
            }
            top_scores[n] = top_scores[n].merge_columns(top_columns);
        }
        top_scores
    }

    /// Bounds the rounding error in the difference between the score of a unit with `unit_norm`
    /// and the score of any nearer unit.
    #[inline(always)]
    fn compute_error_bound<S: Simd>(
        &self,
        simd: S,
        query_norm: Vector<T, S>,
        unit_norm: Vector<T, S>,
    ) -> Vector<T, S> {
        // By the triangle inequality, no unit that is at least as near has a larger norm.
        let max_norm = (query_norm + query_norm + unit_norm).min(splat(simd, self.max_norm));
        let term_count = self.mean.len() as f64 + 8.0;
        let relative_error = T::from_f64(term_count * (T::EPSILON + f64::EPSILON));
        let underflow_error = T::from_f64(term_count * T::MIN_POSITIVE);
        (max_norm * relative_error)
            .mul_add(max_norm.mul_add(T::from_f64(0.5), query_norm), underflow_error)
    }
}
