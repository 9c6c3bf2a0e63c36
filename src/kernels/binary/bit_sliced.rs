//! Bit-sliced unsigned integers in 512 lanes. Each lane is one bit wide, and plane `p` holds bit
//! `p` of every integer.

use fearless_simd::{prelude::*, u8x16, u32x4, u32x16};

use super::popcount::count_ones;
use crate::storage::bit_matrix::{WORD_BITS, iter_set_bits};
use crate::storage::matrix::MatrixView;

/// One bit for each of [`PLANE_LANES`] lanes.
pub(crate) type BitPlane = [u32; 16];
pub(crate) const PLANE_LANES: usize = 16 * WORD_BITS;

/// Writes bit `b` of byte `c` of each of the contiguous `rows` to its lane of plane `8·c + b`.
///
/// `planes` has 32 planes per started word of a row. Those past the end of a row are unspecified.
#[inline(always)]
pub(crate) fn slice_rows<S: Simd>(simd: S, rows: MatrixView<u8>, planes: &mut [BitPlane]) {
    let bytes = rows.data();
    let byte_count = rows.column_count();
    let tiles = planes.as_chunks_mut::<WORD_BITS>().0;
    // Each step transposes four words of four rows.
    for (column_group, tiles) in tiles.chunks_mut(4).enumerate() {
        for lane_group in 0..4 {
            for row in 0..WORD_BITS {
                let start = (4 * WORD_BITS * lane_group + row) * byte_count + 16 * column_group;
                let mut words = [u32x4::splat(simd, 0); 4];
                for index in 0..4 {
                    words[index] = load_words(simd, bytes, start + index * WORD_BITS * byte_count);
                }
                for _ in 0..2 {
                    let (first, second) = words[0].interleave(words[2]);
                    let (third, fourth) = words[1].interleave(words[3]);
                    words = [first, second, third, fourth];
                }
                for index in 0..4 {
                    if let Some(tile) = tiles.get_mut(index) {
                        words[index].store_slice(&mut tile[row][4 * lane_group..][..4]);
                    }
                }
            }
        }
        for tile in tiles {
            transpose_bit_blocks(simd, tile);
        }
    }
}

/// Loads the 16 bytes at `offset`, with zeros past the end of `bytes`.
#[inline(always)]
fn load_words<S: Simd>(simd: S, bytes: &[u8], offset: usize) -> u32x4<S> {
    #[cold]
    fn pad_bytes(bytes: &[u8], offset: usize) -> [u8; 16] {
        std::array::from_fn(|index| bytes.get(offset + index).copied().unwrap_or(0))
    }
    u32x4::from_bytes(match bytes.get(offset..offset + 16) {
        Some(values) => u8x16::from_slice(simd, values),
        None => u8x16::from_slice(simd, &pad_bytes(bytes, offset)),
    })
}

/// Transposes 16 blocks of 32 × 32 bits in place. Row `r` of block `b` is `blocks[r][b]`.
///
/// If `blocks[r][b]` holds integer `32·b + r`, then `blocks[p]` becomes bit plane `p`. Each step
/// swaps the off-diagonal quadrants of squares half as large as in the previous step.
#[inline(always)]
pub(crate) fn transpose_bit_blocks<S: Simd>(simd: S, blocks: &mut [BitPlane; WORD_BITS]) {
    for quadrant_size in [16, 8, 4, 2, 1] {
        let low_columns = u32::MAX / ((1 << quadrant_size) + 1);
        for rows in blocks.chunks_exact_mut(2 * quadrant_size as usize) {
            let (upper_rows, lower_rows) = rows.split_at_mut(quadrant_size as usize);
            for (upper_row, lower_row) in upper_rows.iter_mut().zip(lower_rows) {
                let upper = u32x16::load_array_ref(simd, upper_row);
                let lower = u32x16::load_array_ref(simd, lower_row);
                let difference = ((upper >> quadrant_size) ^ lower) & low_columns;
                (upper ^ difference << quadrant_size).store_array(upper_row);
                (lower ^ difference).store_array(lower_row);
            }
        }
    }
}

/// Returns the integer in `lane`.
#[inline(always)]
pub(crate) fn read_lane(planes: &[BitPlane], lane: usize) -> u32 {
    let mut value = 0;
    for plane in planes.iter().rev() {
        value = 2 * value + (plane[lane / WORD_BITS % 16] >> (lane % WORD_BITS) & 1);
    }
    value
}

/// Returns the mask of the lanes where `integer ^ complement_mask` is `threshold` or more.
///
/// `complement_mask` is zero or all ones. `threshold` must fit in `planes.len()` bits.
#[inline(always)]
pub(crate) fn find_lanes_at_least<S: Simd>(
    simd: S,
    planes: &[BitPlane],
    complement_mask: u32,
    threshold: u32,
) -> u32x16<S> {
    // Each step is a majority of three inputs, whose complement is the majority of theirs.
    static MASKS: [BitPlane; 2] = [[u32::MAX; 16], [0; 16]];
    let mut lanes = u32x16::splat(simd, !complement_mask);
    let mut threshold_bits = threshold ^ complement_mask;
    for plane in planes {
        let plane = u32x16::load_array_ref(simd, plane);
        let is_bit_clear = u32x16::load_array_ref(simd, &MASKS[threshold_bits as usize & 1]);
        lanes = (plane & is_bit_clear) | ((plane | is_bit_clear) & lanes);
        threshold_bits >>= 1;
    }
    lanes ^ complement_mask
}

/// Returns the `rank`-th largest `integer ^ complement_mask` among `lanes`, counting from 1.
#[inline(always)]
pub(crate) fn find_nth_largest<S: Simd>(
    simd: S,
    planes: &[BitPlane],
    complement_mask: u32,
    mut lanes: u32x16<S>,
    mut rank: usize,
) -> u32 {
    let mut value = 0;
    for plane in planes.iter().rev() {
        let bits = u32x16::load_array_ref(simd, plane) ^ complement_mask;
        let one_count = count_lanes(lanes & bits);
        let is_set = one_count >= rank;
        lanes &= bits ^ u32::from(is_set).wrapping_sub(1);
        rank -= one_count * usize::from(!is_set);
        value = 2 * value + u32::from(is_set);
    }
    value
}

#[inline(always)]
pub(crate) fn count_lanes<S: Simd>(lanes: u32x16<S>) -> usize {
    count_ones(lanes.as_slice()) as usize
}

#[inline(always)]
pub(crate) fn has_any_lane<S: Simd>(lanes: u32x16<S>) -> bool {
    lanes.simd_eq(0).any_false()
}

/// Iterates over the indices of the set lanes in ascending order.
#[inline(always)]
pub(crate) fn iter_set_lanes<S: Simd>(lanes: u32x16<S>) -> impl Iterator<Item = usize> {
    let words = lanes.to_array();
    let nonzero_words = !lanes.simd_eq(0).to_bitmask() as u16;
    iter_set_bits(nonzero_words.into()).flat_map(move |word| {
        iter_set_bits(words[word].into()).map(move |bit| word * WORD_BITS + bit)
    })
}
