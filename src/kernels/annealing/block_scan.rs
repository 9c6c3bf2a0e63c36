//! The sequential update of one read on cached local fields, with SIMD across the units.

use fearless_simd::prelude::*;

use super::field_integer::{FieldInteger, IntVector, Mask, expand_bits, load_vector};
use crate::storage::bit_matrix::iter_set_bits;

/// The number of units in a block, whose spins are the bits of one word. A set bit means −1.
pub(crate) const BLOCK_UNITS: usize = 64;
/// A block has `size_of::<T>()` vectors.
const MAX_VECTORS_PER_BLOCK: usize = size_of::<i64>();

/// Decides the flips of [`scan_block`].
#[derive(Clone, Copy)]
pub(crate) enum BlockRule<'a, T> {
    /// `unit_mask` has the bits of the units that exist, and `limits` one value per bit.
    AcceptUpTo { limits: &'a [T], unit_mask: u64 },
    /// The bits of the units to flip.
    Flip(u64),
}

/// Visits the block of units that starts at `fields[first_index]`, and returns the bits of those
/// that flip. Their costs are added to `total_cost`.
///
/// `update_fields` receives `fields`, and the index in the block and the old spin of each flip.
#[inline(always)]
pub(crate) fn scan_block<T: FieldInteger, S: Simd>(
    simd: S,
    rule: BlockRule<T>,
    negative_bits: u64,
    (fields, first_index): (&mut [T], usize),
    total_cost: &mut i64,
    update_fields: impl Fn(&mut [T], usize, T),
) -> u64 {
    let (limits, mut unvisited_bits) = match rule {
        BlockRule::AcceptUpTo { limits, unit_mask } => (&limits[..BLOCK_UNITS], unit_mask),
        BlockRule::Flip(flip_bits) => {
            for index in iter_set_bits(flip_bits) {
                let spin = get_spin(negative_bits, index);
                add_cost(total_cost, fields[first_index + index], spin);
                update_fields(fields, index, spin);
            }
            return flip_bits;
        }
    };
    // An unvisited unit still has its old spin, and `s·h ≤ limit` is `h ^ mask ≤ limit + mask`.
    let mut spins = [IntVector::<T, S>::splat(simd, T::default()); MAX_VECTORS_PER_BLOCK];
    let mut bounds = spins;
    for vector in 0..size_of::<T>() {
        spins[vector] = expand_bits::<T, S>(simd, negative_bits >> (vector * T::LANES));
        bounds[vector] = load_vector(simd, &limits[vector * T::LANES..]) + spins[vector];
    }
    let mut flip_bits = 0;
    loop {
        let block_fields = &fields[first_index..][..BLOCK_UNITS];
        let mut is_rejected = [Mask::<T, S>::splat(simd, false); MAX_VECTORS_PER_BLOCK];
        for vector in 0..size_of::<T>() {
            let fields = load_vector(simd, &block_fields[vector * T::LANES..]);
            is_rejected[vector] = (fields ^ spins[vector]).simd_gt(bounds[vector]);
        }
        let rejected_bits = T::to_block_bitmask::<S>(&is_rejected);
        let Some(index) = iter_set_bits(unvisited_bits & !rejected_bits).next() else {
            return flip_bits;
        };
        flip_bits |= 1 << index;
        unvisited_bits &= !1 << index;
        let spin = get_spin(negative_bits, index);
        add_cost(total_cost, block_fields[index], spin);
        update_fields(fields, index, spin);
    }
}

/// Returns the lane mask of the spin at `index`.
#[inline(always)]
fn get_spin<T: FieldInteger>(negative_bits: u64, index: usize) -> T {
    T::wrapping_from_i64(-(((negative_bits >> index) & 1) as i64))
}

#[inline(always)]
fn add_cost<T: FieldInteger>(total_cost: &mut i64, field: T, spin: T) {
    *total_cost = total_cost.wrapping_add((field ^ spin).into()).wrapping_sub(spin.into());
}
