//! Integer-weighted sums of the rows of a ±1 matrix, by table lookup on four rows at a time.
//!
//! The four bits of a row group in one column form a nibble, which indexes a 16-entry table of
//! partial sums. One byte shuffle looks up a whole vector of columns. Weights are split into digits,
//! whose entries have two bytes, and each byte has its own table.
//!
//! An entry is `Σ |weight|` over the rows whose sign equals the sign of their weight, so it is
//! never negative. A column's result is `2·Σ entry − Σ |weight|`.

use fearless_simd::{i32x16, prelude::*, u8x16, u8x64, u16x32, u32x16};
use fearless_simd_macros::simd;

use super::nibbles::{NIBBLE_BITS, NibbleMatrix};
use crate::error::Result;
use crate::simd::VECTOR_BYTES;
use crate::simd::integer::Integer;
use crate::simd::load_store::load_partial;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{COLUMN_BLOCK_BITS, WORD_BITS};

const VECTORS_PER_BLOCK: usize = COLUMN_BLOCK_BITS / VECTOR_BYTES;
const TABLE_SIZE: usize = 1 << NIBBLE_BITS;
const GROUPS_PER_VECTOR: usize = VECTOR_BYTES / TABLE_SIZE;
/// The number of bytes whose sum always fits in 16 bits.
const MAX_TERMS_PER_ACCUMULATOR: usize = 256;
/// Magnitudes are split into digits of this width, so that a sum of four digits has 16 bits.
const DIGIT_BITS: u32 = 14;
const MAX_DIGIT_COUNT: usize = i32::BITS.div_ceil(DIGIT_BITS) as usize;

/// The tables for one byte of the entries of one digit.
struct TableList {
    /// One table per row group, padded to whole vectors.
    tables: Vec<[u8; TABLE_SIZE]>,
    /// The first `nonzero_count` values are the groups whose table has a nonzero entry.
    nonzero_groups: Vec<u32>,
    nonzero_count: usize,
}

impl TableList {
    /// Stores the tables of consecutive groups. Groups must be stored in ascending order.
    #[inline(always)]
    fn store_tables<S: Simd>(&mut self, first_group: usize, tables: u16x32<S>) {
        let groups = first_group..first_group + GROUPS_PER_VECTOR;
        tables.to_bytes().store_slice(self.tables[groups.clone()].as_flattened_mut());
        let nonzero_words = tables.bitcast::<u32x16<S>>().simd_ne(0).to_bitmask();
        // A branch would be mispredicted, so each index is written, and kept if the count advances.
        let mut nonzero_count = self.nonzero_count;
        for (offset, group) in groups.enumerate() {
            self.nonzero_groups[nonzero_count] = group as u32;
            nonzero_count += usize::from(nonzero_words >> (4 * offset) & 0xf != 0);
        }
        self.nonzero_count = nonzero_count;
    }
}

/// The lookup tables for one vector of weights.
pub(crate) struct SignedSumTables {
    /// The low and the high byte of each digit, from the least significant digit on.
    lists: [[TableList; 2]; MAX_DIGIT_COUNT],
    digit_count: usize,
    weight_l1_norm: i64,
}

impl SignedSumTables {
    /// Allocates tables for `row_count` weights.
    pub(crate) fn new(row_count: usize) -> Result<Self> {
        let group_count = row_count.div_ceil(NIBBLE_BITS).next_multiple_of(GROUPS_PER_VECTOR);
        let create_list = || -> Result<TableList> {
            let tables = allocate_zeros(group_count, 1)?;
            let nonzero_groups = allocate_zeros(group_count, 1)?;
            Ok(TableList { tables, nonzero_groups, nonzero_count: 0 })
        };
        let create_digit = || -> Result<_> { Ok([create_list()?, create_list()?]) };
        let lists = [create_digit()?, create_digit()?, create_digit()?];
        Ok(Self { lists, digit_count: 0, weight_l1_norm: 0 })
    }

    /// `Σ |weight|`, an upper bound on the magnitude of every result.
    #[inline(always)]
    pub(crate) fn weight_l1_norm(&self) -> i64 {
        self.weight_l1_norm
    }

    /// Rebuilds the tables for `weights`, which has one value per row.
    #[simd]
    pub(crate) fn set_weights<S: Simd>(&mut self, simd: S, weights: &[i32]) {
        let mut used_bits = 0_u32;
        let mut weight_l1_norm = 0;
        for weight in weights {
            used_bits |= weight.unsigned_abs();
            weight_l1_norm += i64::from(weight.unsigned_abs());
        }
        self.weight_l1_norm = weight_l1_norm;
        self.digit_count = used_bits.bit_width().div_ceil(DIGIT_BITS) as usize;
        for (digit, [low_list, high_list]) in self.lists[..self.digit_count].iter_mut().enumerate()
        {
            low_list.nonzero_count = 0;
            high_list.nonzero_count = 0;
            for (index, weights) in weights.chunks(GROUPS_PER_VECTOR * NIBBLE_BITS).enumerate() {
                let weights = load_partial::<S, i32x16<S>>(simd, weights);
                let [low_bytes, high_bytes] = compute_tables(weights, digit as u32 * DIGIT_BITS);
                low_list.store_tables(index * GROUPS_PER_VECTOR, low_bytes);
                high_list.store_tables(index * GROUPS_PER_VECTOR, high_bytes);
            }
        }
    }

    /// Computes `sums[i] = Σ_p weights[p]·matrix[p][i]` for the columns of one block.
    /// Intermediate values may wrap; only the results must fit in `I`.
    #[inline(always)]
    pub(crate) fn sum_column_block<I: Integer, S: Simd>(
        &self,
        simd: S,
        matrix: &NibbleMatrix,
        block_index: usize,
        sums: &mut [I; COLUMN_BLOCK_BITS],
    ) {
        let groups = matrix.get_column_block(block_index);
        *sums = [I::wrapping_from_i64(-self.weight_l1_norm); COLUMN_BLOCK_BITS];
        for (index, list) in self.lists[..self.digit_count].as_flattened().iter().enumerate() {
            let shift = index as u32 / 2 * DIGIT_BITS + index as u32 % 2 * u8::BITS;
            let tables = &list.tables[..groups.len()];
            let nonzero_groups = &list.nonzero_groups[..list.nonzero_count];
            for group_indices in nonzero_groups.chunks(MAX_TERMS_PER_ACCUMULATOR) {
                // A lane of `pair_sums` is `even + (odd << 8)` for two columns. `odd_sums` is
                // accumulated separately, so that the even sum can be recovered by subtraction.
                let mut pair_sums = [u16x32::splat(simd, 0); VECTORS_PER_BLOCK];
                let mut odd_sums = [u16x32::splat(simd, 0); VECTORS_PER_BLOCK];
                for &group_index in group_indices {
                    let table = u8x16::load_array_ref(simd, &tables[group_index as usize]);
                    let entries = u8x64::block_splat(table);
                    let group = &groups[group_index as usize];
                    for vector in 0..VECTORS_PER_BLOCK {
                        let bytes = &group[VECTOR_BYTES * vector..][..VECTOR_BYTES];
                        let nibbles = u8x64::from_slice(simd, bytes);
                        let pairs: u16x32<S> = entries.swizzle_dyn_within_blocks(nibbles).bitcast();
                        pair_sums[vector] += pairs;
                        odd_sums[vector] += pairs >> 8;
                    }
                }
                for (word, sums) in sums.as_chunks_mut::<WORD_BITS>().0.iter_mut().enumerate() {
                    let odd = odd_sums[word / 2];
                    let terms = if word % 2 == 0 { pair_sums[word / 2] - (odd << 8) } else { odd };
                    for (sum, term) in sums.iter_mut().zip(terms.to_array()) {
                        *sum = sum.wrapping_add_shifted(term, shift + 1);
                    }
                }
            }
        }
    }

    /// Calls [`Self::sum_column_block`] for every block. `sums` is padded to whole blocks.
    #[inline(always)]
    pub(crate) fn sum_all_columns<I: Integer, S: Simd>(
        &self,
        simd: S,
        matrix: &NibbleMatrix,
        sums: &mut [I],
    ) {
        for (block_index, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
            self.sum_column_block(simd, matrix, block_index, sums);
        }
    }
}

/// Returns the low and the high bytes of the entries for the digit at `shift`. Each 128-bit block
/// holds the weights of one group in the input, and one table in each output.
#[inline(always)]
fn compute_tables<S: Simd>(weights: i32x16<S>, shift: u32) -> [u16x32<S>; 2] {
    let simd = weights.token();
    let digits = (weights.unsigned_abs() >> shift) & ((1 << DIGIT_BITS) - 1);
    // The two halves of a lane are the terms of a row whose bit is clear and whose bit is set.
    let terms = weights.simd_lt(0).select(digits, digits << 16).to_bytes();
    // Lane `k` of a block has the entries for the nibbles `2·k` and `2·k + 1`.
    let mut entries = [u16x32::splat(simd, 0); 2];
    for parity in 0..2 {
        for bit in 0..NIBBLE_BITS {
            let indices = u8x64::from_fn(simd, |byte| {
                let nibble = (byte % TABLE_SIZE) & !1 | parity;
                (4 * bit + 2 * (nibble >> bit & 1) + byte % 2) as u8
            });
            entries[parity] += terms.swizzle_dyn_within_blocks(indices).bitcast::<u16x32<S>>();
        }
    }
    let [even, odd] = entries;
    [even & 0xff | odd << 8, even >> 8 | odd & 0xff00]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::binary::random::generate_random_bits;
    use crate::parallel::Executor;
    use crate::random::RandomStream;

    const ROW_COUNT: usize = 1101;
    const COLUMN_COUNT: usize = 200;

    #[test]
    fn sums_match_scalar_sums_for_every_weight_magnitude() {
        let (bits, matrix) = Executor::run_uninterrupted(1, |executor| {
            let bits = generate_random_bits(executor, ROW_COUNT, COLUMN_COUNT, 0).unwrap();
            let matrix = NibbleMatrix::new(executor, &bits).unwrap();
            (bits, matrix)
        });
        let mut stream = RandomStream::new(0, 0);
        for magnitude in [1, 100, 30_000, 1 << 30] {
            let sample_weight = |_| stream.sample_below(2 * magnitude) as i32 - magnitude as i32;
            let weights: Vec<_> = (0..ROW_COUNT).map(sample_weight).collect();
            crate::on_every_level!(simd => {
                let mut tables = SignedSumTables::new(ROW_COUNT).unwrap();
                let mut sums = [0_i64; 256];
                tables.set_weights(simd, &weights);
                tables.sum_all_columns(simd, &matrix, &mut sums);
                for column in 0..COLUMN_COUNT {
                    let expected: i64 = (0..ROW_COUNT)
                        .map(|row| i64::from(weights[row]) * i64::from(bits.get_sign(row, column)))
                        .sum();
                    assert_eq!(sums[column], expected);
                }
            });
        }
    }
}
