//! Matrix transposition in registers, one square tile at a time.
#![allow(unsafe_code)]

use fearless_simd::{f32x4, f64x2, i8x16, prelude::*};
use fearless_simd_macros::simd;

use super::bounds::compute_strided_extent;
use crate::simd::float::{Block, Float, Vector};
use crate::simd::has_512_bit_registers;
use crate::simd::load_store::{load, load_partial, splat, store};
use crate::simd::prefetch::{CACHE_LINE_BYTES, prefetch_cache_line};
use crate::storage::matrix::{MatrixView, RowBlockMut};

/// The largest side of a tile: a vector of `f32`, or a 128-bit block of `i8`.
const MAX_TILE_SIZE: usize = 16;
/// The number of bytes that [`transpose_packed`] reads from each source row per pass.
pub(crate) const TRANSPOSE_BLOCK_BYTES: usize = 2 * CACHE_LINE_BYTES;

/// Writes the columns `target.row_range()` of `source` to the rows of `target`, padded with zeros.
#[simd]
pub(crate) fn transpose<T: Float, S: Simd>(
    simd: S,
    source: MatrixView<T>,
    target: &mut RowBlockMut<T>,
) {
    let columns = target.row_range();
    let source_stride = source.stride();
    let target_stride = target.stride();
    for row in (0..source.row_count()).step_by(T::LANES) {
        let has_all_rows = row + T::LANES <= source.row_count();
        for column in columns.clone().step_by(T::LANES) {
            let input = &source.data()[row * source_stride + column..];
            let output = &mut target.data_mut()[(column - columns.start) * target_stride + row..];
            if !has_512_bit_registers::<S>() && has_all_rows {
                let column_count = (columns.end - column).min(T::LANES);
                if column_count >= T::LANES / 4 {
                    transpose_blocks(
                        simd,
                        input,
                        source_stride,
                        output,
                        target_stride,
                        column_count,
                    );
                } else {
                    for index in 0..column_count {
                        let output = &mut output[index * target_stride..][..T::LANES];
                        for (lane, value) in output.iter_mut().enumerate() {
                            *value = input[lane * source_stride + index];
                        }
                    }
                }
                continue;
            }
            let mut tile = [splat(simd, T::ZERO); MAX_TILE_SIZE];
            // Elements past the end of a source row end up in vectors that are not stored.
            if has_all_rows && (T::LANES - 1) * source_stride + T::LANES <= input.len() {
                for index in 0..T::LANES {
                    tile[index] = load(simd, &input[index * source_stride..]);
                }
            } else {
                tile = load_partial_tile(simd, input, source_stride, source.row_count() - row);
            }
            for _ in 0..T::LANES.ilog2() {
                tile = interleave_rows(tile, T::LANES);
            }
            for index in 0..T::LANES {
                if column + index < columns.end {
                    store(tile[index], &mut output[index * target_stride..]);
                }
            }
        }
    }
}

/// Transposes `T::LANES` rows by `column_count` columns in tiles of 128-bit blocks, because a tile
/// of whole vectors does not fit in registers narrower than 512 bits.
#[inline(always)]
fn transpose_blocks<T: Float, S: Simd>(
    simd: S,
    input: &[T],
    input_stride: usize,
    output: &mut [T],
    output_stride: usize,
    column_count: usize,
) {
    let size = T::LANES / 4;
    let max_column = column_count.strict_sub(size);
    let input = &input[..compute_strided_extent(T::LANES, input_stride, column_count)];
    let output = &mut output[..compute_strided_extent(column_count, output_stride, T::LANES)];
    for column_tile in 0..column_count.div_ceil(size) {
        // The last tile may overlap the previous one.
        let column = (column_tile * size).min(max_column);
        #[cfg(target_arch = "x86_64")]
        if size_of::<T>() == 4 && simd.level().as_avx2().is_some() {
            for row in [0, 8] {
                // SAFETY: the token proves AVX2 support, the elements have 4 bytes,
                // row + 8 <= T::LANES and column + 4 <= column_count.
                unsafe {
                    let input = input.as_ptr().add(row * input_stride + column).cast();
                    let output = output.as_mut_ptr().add(column * output_stride + row).cast();
                    transpose_8_by_4(input, input_stride, output, output_stride);
                }
            }
            continue;
        }
        for row_tile in 0..4 {
            let row = row_tile * size;
            let mut tile = [Block::<T, S>::splat(simd, T::ZERO); 4];
            for index in 0..size {
                let offset = (row + index) * input_stride + column;
                // SAFETY: row + index < T::LANES and column + size <= column_count.
                let values = unsafe { input.get_unchecked(offset..offset + size) };
                tile[index] = SimdBase::from_slice(simd, values);
            }
            for _ in 0..size.ilog2() {
                tile = interleave_rows(tile, size);
            }
            for index in 0..size {
                let offset = (column + index) * output_stride + row;
                // SAFETY: column + index < column_count and row + size <= T::LANES.
                tile[index].store_slice(unsafe { output.get_unchecked_mut(offset..offset + size) });
            }
        }
    }
}

/// Transposes two tiles of 4 by 4 elements at once, one in each half of the AVX registers. The
/// portable shuffles cross the halves, which is slower.
///
/// # Safety
/// The CPU must support AVX. `input` must have 8 rows of 4 elements, and `output` 4 rows of 8.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn transpose_8_by_4(
    input: *const f32,
    input_stride: usize,
    output: *mut f32,
    output_stride: usize,
) {
    use std::arch::x86_64::{
        _mm256_loadu2_m128, _mm256_setzero_ps, _mm256_storeu_ps, _mm256_unpackhi_ps,
        _mm256_unpacklo_ps,
    };
    // SAFETY: the caller guarantees the instructions and the extent of both tiles.
    unsafe {
        let mut tile = [_mm256_setzero_ps(); 4];
        for row in 0..4 {
            let low = input.add(row * input_stride);
            tile[row] = _mm256_loadu2_m128(low.add(4 * input_stride), low);
        }
        for _ in 0..2 {
            tile = [
                _mm256_unpacklo_ps(tile[0], tile[2]),
                _mm256_unpackhi_ps(tile[0], tile[2]),
                _mm256_unpacklo_ps(tile[1], tile[3]),
                _mm256_unpackhi_ps(tile[1], tile[3]),
            ];
        }
        for row in 0..4 {
            _mm256_storeu_ps(output.add(row * output_stride), tile[row]);
        }
    }
}

/// Loads a tile at the edge of a matrix, with zeros past `row_count` rows and the end of `input`.
#[inline(always)]
fn load_partial_tile<T: Float, S: Simd>(
    simd: S,
    input: &[T],
    stride: usize,
    row_count: usize,
) -> [Vector<T, S>; MAX_TILE_SIZE] {
    let mut tile = [splat(simd, T::ZERO); MAX_TILE_SIZE];
    for row in 0..row_count.min(T::LANES) {
        tile[row] = load_partial(simd, &input[row * stride..]);
    }
    tile
}

/// Applies a perfect shuffle to a tile of `size` rows. This moves one bit of each element's row
/// index into its column index, so log₂(`size`) applications transpose the tile.
#[inline(always)]
fn interleave_rows<S: Simd, V: SimdBase<S>, const N: usize>(tile: [V; N], size: usize) -> [V; N] {
    let half = size / 2;
    let mut shuffled = tile;
    for row in 0..half {
        (shuffled[2 * row], shuffled[2 * row + 1]) = tile[row].interleave(tile[row + half]);
    }
    shuffled
}

/// An element type of [`transpose_packed`], with its 128-bit vector.
pub(crate) trait Transposable: Copy + Default + Send + Sync {
    type Block<S: Simd>: SimdBase<S, Element = Self>;
}

impl Transposable for i8 {
    type Block<S: Simd> = i8x16<S>;
}

impl Transposable for f32 {
    type Block<S: Simd> = f32x4<S>;
}

impl Transposable for f64 {
    type Block<S: Simd> = f64x2<S>;
}

/// Fills the unpadded rows of `target` with the first columns of `source`.
#[simd]
pub(crate) fn transpose_packed<T: Transposable, S: Simd>(
    simd: S,
    source: MatrixView<T>,
    target: &mut [T],
) {
    // Rows and columns below are those of `target`.
    let width = source.row_count();
    let size = T::Block::<S>::LEN;
    let rows_per_block = TRANSPOSE_BLOCK_BYTES / size_of::<T>();
    // The last tile of a row overruns into the next row. Tiles are therefore written from right to
    // left, and rows whose overrun would leave `target` are copied by the scalar loop.
    let overrun = width.next_multiple_of(size) - width;
    let tiled_row_count = target.len().saturating_sub(overrun) / width / size * size;
    for first_row in (0..tiled_row_count).step_by(rows_per_block) {
        let row_count = rows_per_block.min(tiled_row_count - first_row);
        for column in (0..width).step_by(size).rev() {
            let mut inputs = [&[][..]; MAX_TILE_SIZE];
            for index in 0..size {
                inputs[index] =
                    &source.row((column + index).min(width - 1))[first_row..][..row_count];
                let next_block = rows_per_block..2 * rows_per_block;
                for offset in next_block.step_by(CACHE_LINE_BYTES / size_of::<T>()) {
                    prefetch_cache_line(inputs[index].as_ptr().wrapping_add(offset));
                }
            }
            let extent = compute_strided_extent(row_count, width, size);
            let output = &mut target[first_row * width + column..][..extent];
            for row_tile in 0..row_count / size {
                let row = row_tile * size;
                let mut tile = [T::Block::<S>::splat(simd, T::default()); MAX_TILE_SIZE];
                for index in 0..size {
                    // SAFETY: each input has `row_count` elements, and row + size <= row_count.
                    let values = unsafe { inputs[index].get_unchecked(row..row + size) };
                    tile[index] = SimdBase::from_slice(simd, values);
                }
                for _ in 0..size.ilog2() {
                    tile = interleave_rows(tile, size);
                }
                for index in 0..size {
                    let offset = (row + index) * width;
                    // SAFETY: row + index < row_count, and `output` ends with that last row.
                    let values = unsafe { output.get_unchecked_mut(offset..offset + size) };
                    tile[index].store_slice(values);
                }
            }
        }
    }
    for (row, output) in target.chunks_exact_mut(width).enumerate().skip(tiled_row_count) {
        for (value, input) in output.iter_mut().zip(source.iter_rows()) {
            *value = input[row];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::RandomStream;
    use crate::storage::matrix::Matrix;

    fn check_shape<T: Float + Transposable, S: Simd>(
        simd: S,
        row_count: usize,
        column_count: usize,
    ) {
        let values = RandomStream::new(0, 0).sample_floats::<T>(row_count * column_count);
        let source = MatrixView::new(&values, row_count, column_count);
        let expected: Vec<T> = (0..column_count)
            .flat_map(|column| source.iter_rows().map(move |row| row[column]))
            .collect();

        let mut padded = Matrix::zeros(column_count, row_count).unwrap();
        for mut block in padded.row_chunks_mut(20) {
            transpose(simd, source, &mut block);
        }
        assert_eq!(padded.into_vec(), expected);

        let mut packed = vec![T::ZERO; values.len()];
        transpose_packed(simd, source, &mut packed);
        assert_eq!(packed, expected);
    }

    #[test]
    fn partial_tiles_match_scalar_transpose() {
        let shapes = [(1, 1), (16, 16), (37, 5), (3, 45)];
        crate::on_every_level!(simd => for (row_count, column_count) in shapes {
            check_shape::<f32, _>(simd, row_count, column_count);
            check_shape::<f64, _>(simd, row_count, column_count);
        });
    }
}
