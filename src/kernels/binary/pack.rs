//! Converts between rows of `i8` values in {−1, 0, +1} and bitmasks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::{i8x64, mask8x64, prelude::*};
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::simd::load_store::{load_partial, store_partial};
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::WORD_BITS;
use crate::storage::matrix::MatrixView;

const LANES: usize = 2 * WORD_BITS;

/// Returns the values from the start of `row` to the end of the matrix. Loading a whole vector
/// that extends into the next row is much faster than a partial load.
#[inline(always)]
pub(crate) fn slice_from_row(matrix: MatrixView<'_, i8>, row: usize) -> &[i8] {
    &matrix.data()[row * matrix.stride()..]
}

/// Returns, for each of two `targets`, the bitmask of the equal values in the vector at `offset`.
/// Values at index `value_count` and above are ignored.
#[inline(always)]
fn find_equal_values<S: Simd>(
    simd: S,
    values: &[i8],
    value_count: usize,
    offset: usize,
    targets: [i8; 2],
) -> [u64; 2] {
    let vector = load_partial::<S, i8x64<S>>(simd, &values[offset..]);
    let valid_lanes = u64::MAX >> (offset + LANES).saturating_sub(value_count);
    [
        vector.simd_eq(targets[0]).to_bitmask() & valid_lanes,
        vector.simd_eq(targets[1]).to_bitmask() & valid_lanes,
    ]
}

/// Packs the first `value_count` values: `on_bits` marks each 1 and `off_bits` each `off_value`.
#[inline(always)]
pub(crate) fn pack_state<S: Simd>(
    simd: S,
    values: &[i8],
    value_count: usize,
    off_value: i8,
    on_bits: &mut [u32],
    off_bits: &mut [u32],
) {
    let word_pairs = on_bits.as_chunks_mut().0.iter_mut().zip(off_bits.as_chunks_mut().0);
    for (index, (on_words, off_words)) in (0..value_count.div_ceil(LANES)).zip(word_pairs) {
        let masks = find_equal_values(simd, values, value_count, index * LANES, [1, off_value]);
        [*on_words, *off_words] = masks.map(|mask| [mask as u32, (mask >> WORD_BITS) as u32]);
    }
}

/// Writes 1 for each bit of `on_bits`, `off_value` for each bit of `off_bits`, and 0 elsewhere.
#[inline(always)]
pub(crate) fn unpack_state<S: Simd>(
    simd: S,
    on_bits: &[u32],
    off_bits: &[u32],
    off_value: i8,
    output: &mut [i8],
) {
    let word_pairs = on_bits.as_chunks::<2>().0.iter().zip(off_bits.as_chunks::<2>().0);
    for (output, (on_words, off_words)) in output.chunks_mut(LANES).zip(word_pairs) {
        let mut vector = i8x64::splat(simd, 0);
        for (words, value) in [(on_words, 1), (off_words, off_value)] {
            let mask = u64::from(words[0]) | u64::from(words[1]) << WORD_BITS;
            vector = mask8x64::from_bitmask(simd, mask).select(i8x64::splat(simd, value), vector);
        }
        store_partial(vector, output);
    }
}

/// Returns whether every value is in `min_value..=1`.
#[simd]
pub(crate) fn are_values_in_range<S: Simd>(_: S, values: &[i8], min_value: i8) -> bool {
    let offsets = values.iter().map(|value| value.wrapping_sub(min_value) as u8);
    offsets.fold(0, u8::max) <= 1_i8.abs_diff(min_value)
}

/// The result of [`pack_rows`].
pub(crate) struct PackedRows {
    /// One bit per value, set where the value is 1, in the format of `np.packbits`.
    pub(crate) bytes: Vec<u8>,
    pub(crate) counts: ValueCounts,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ValueCounts {
    pub(crate) minus_one: usize,
    pub(crate) plus_one: usize,
}

pub(crate) fn plan_packing(rows: MatrixView<i8>) -> RowPlan {
    RowPlan::new(rows.row_count(), rows.column_count() / 8 + 10)
}

/// Packs each row into bits, and counts the values −1 and +1 in the same pass.
pub(crate) fn pack_rows(executor: &mut Executor, rows: MatrixView<i8>) -> Result<PackedRows> {
    let bytes_per_row = rows.column_count().div_ceil(8);
    let mut bytes = allocate_zeros(rows.row_count(), bytes_per_row)?;
    let minus_one_count = AtomicUsize::new(0);
    let plus_one_count = AtomicUsize::new(0);
    executor.map_rows(plan_packing(rows), (rows, &mut bytes[..]), |(rows, output), _| {
        let counts = dispatch!(simd => pack_chunk(simd, rows, output));
        minus_one_count.fetch_add(counts.minus_one, Relaxed);
        plus_one_count.fetch_add(counts.plus_one, Relaxed);
        Ok(())
    })?;
    let counts = ValueCounts {
        minus_one: minus_one_count.into_inner(),
        plus_one: plus_one_count.into_inner(),
    };
    Ok(PackedRows { bytes, counts })
}

#[simd]
fn pack_chunk<S: Simd>(simd: S, rows: MatrixView<i8>, output: &mut [u8]) -> ValueCounts {
    let column_count = rows.column_count();
    let mut counts = ValueCounts::default();
    for row in 0..rows.row_count() {
        let values = slice_from_row(rows, row);
        let output = &mut output[row * column_count.div_ceil(8)..];
        for index in 0..column_count.div_ceil(LANES) {
            let [minus_ones, plus_ones] =
                find_equal_values(simd, values, column_count, index * LANES, [-1, 1]);
            counts.minus_one += minus_ones.count_ones() as usize;
            counts.plus_one += plus_ones.count_ones() as usize;
            // The last store of a row may overrun into the next row, which then overwrites it.
            let packed = plus_ones.reverse_bits().to_be_bytes();
            let destination = &mut output[8 * index..];
            match destination.first_chunk_mut() {
                Some(eight_bytes) => *eight_bytes = packed,
                None => destination.copy_from_slice(&packed[..destination.len()]),
            }
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unpack_inverts_pack() {
        let values: Vec<i8> = (0..100).map(|index| index % 3 - 1).collect();
        crate::on_every_level!(simd => {
            let mut on_bits = [0; 4];
            let mut off_bits = [0; 4];
            pack_state(simd, &values, 70, -1, &mut on_bits, &mut off_bits);
            let mut output = [9; 100];
            unpack_state(simd, &on_bits, &off_bits, -1, &mut output);
            assert_eq!(output[..70], values[..70]);
            assert_eq!(output[70..], [0; 30]);
        });
    }

    #[test]
    fn packed_rows_use_numpy_bit_order() {
        let rows = MatrixView::new(&[1, -1, 1, 0, 1, -1], 2, 3);
        let packed = Executor::run_uninterrupted(1, |executor| pack_rows(executor, rows)).unwrap();
        assert_eq!(packed.bytes, [0b1010_0000, 0b0100_0000]);
        assert_eq!(packed.counts, ValueCounts { minus_one: 2, plus_one: 3 });
    }
}
