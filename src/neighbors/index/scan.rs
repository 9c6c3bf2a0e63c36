//! Selects candidates by comparing their scores or lower bounds with a limit.

use fearless_simd::prelude::*;

use crate::simd::float::Float;
use crate::simd::load_store::load;
use crate::storage::bit_matrix::iter_set_bits;

/// Writes the indices of the first `value_count` `values` that are at most `limit` to `indices`,
/// and returns how many there are. `values` must be padded to whole vectors.
#[inline(always)]
pub(super) fn collect_indices_at_most<T: Float, S: Simd>(
    simd: S,
    values: &[T],
    value_count: usize,
    limit: T,
    indices: &mut [usize],
) -> usize {
    let mut index_count = 0;
    // Branches on the mask are hard to predict, so it is built for 64 values at a time.
    let chunks = values[..value_count.next_multiple_of(T::LANES)].chunks(64);
    for (chunk_index, chunk) in chunks.enumerate() {
        let mut mask = 0;
        for (vector_index, vector) in chunk.chunks_exact(T::LANES).enumerate() {
            mask |= load(simd, vector).simd_le(limit).to_bitmask() << (vector_index * T::LANES);
        }
        let first_index = 64 * chunk_index;
        let valid_mask = u64::MAX >> (64 - (value_count - first_index).min(64));
        for bit in iter_set_bits(mask & valid_mask) {
            indices[index_count] = first_index + bit;
            index_count += 1;
        }
    }
    index_count
}
