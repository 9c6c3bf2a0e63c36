//! The bit-packed state of a layer, and its overlaps with the stored patterns.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::coding::{Coding, OffValue};
use crate::error::Result;
use crate::kernels::binary::pack::{pack_state, unpack_state};
use crate::kernels::binary::panels::BitPanels;
use crate::kernels::binary::popcount::{compute_dot_products, update_dot_products};
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{WORD_BITS, get_word_count, iter_set_bits};

/// Two bits per unit. A unit with neither bit set is unknown.
pub(super) struct PackedState {
    pub(super) on_bits: Vec<u32>,
    pub(super) off_bits: Vec<u32>,
    unit_count: usize,
}

impl PackedState {
    /// Creates a state in which every unit is unknown.
    pub(super) fn new(unit_count: usize) -> Result<Self> {
        let on_bits = allocate_zeros(1, get_word_count(unit_count))?;
        let off_bits = allocate_zeros(1, get_word_count(unit_count))?;
        Ok(Self { on_bits, off_bits, unit_count })
    }

    /// Reads the first `unit_count` of `values`.
    #[inline(always)]
    pub(super) fn load<S: Simd>(&mut self, simd: S, values: &[i8], off_value: OffValue) {
        let Self { on_bits, off_bits, unit_count } = self;
        pack_state(simd, values, *unit_count, off_value as i8, on_bits, off_bits);
    }

    #[inline(always)]
    pub(super) fn copy_from(&mut self, source: &Self) {
        self.on_bits.copy_from_slice(&source.on_bits);
        self.off_bits.copy_from_slice(&source.off_bits);
    }

    #[inline(always)]
    fn get_sign(&self, unit: usize) -> i8 {
        let get_bit = |words: &[u32]| (words[unit / WORD_BITS] >> (unit % WORD_BITS) & 1) as i8;
        get_bit(&self.on_bits) - get_bit(&self.off_bits)
    }

    /// Returns the dot product of the signs with one pattern.
    #[inline(always)]
    pub(super) fn compute_overlap(&self, pattern: &[u32]) -> i32 {
        compute_bit_overlap(&self.on_bits, &self.off_bits, pattern)
    }
}

/// Returns the dot product of packed signs with a pattern, over the words of the shortest slice.
#[inline(always)]
pub(super) fn compute_bit_overlap(on_bits: &[u32], off_bits: &[u32], pattern: &[u32]) -> i32 {
    let mut overlap = 0;
    for ((on, off), pattern_bits) in on_bits.iter().zip(off_bits).zip(pattern) {
        let matching = on & pattern_bits | off & !pattern_bits;
        overlap += 2 * matching.count_ones() as i32 - (on | off).count_ones() as i32;
    }
    overlap
}

/// A state and its overlap with each pattern.
pub(super) struct LayerState<'a> {
    /// After changing this field, call [`Self::update_overlaps`] or
    /// [`Self::update_changed_overlaps`].
    pub(super) bits: PackedState,
    patterns: &'a BitPanels,
    coding: Coding,
    /// Workspace for the units whose value is not 0.
    nonzero_bits: Vec<u32>,
    /// Padded to whole panels.
    overlaps: Vec<i32>,
}

impl<'a> LayerState<'a> {
    pub(super) fn new(patterns: &'a BitPanels, coding: Coding) -> Result<Self> {
        let unit_count = patterns.column_count();
        Ok(Self {
            bits: PackedState::new(unit_count)?,
            patterns,
            coding,
            nonzero_bits: allocate_zeros(1, get_word_count(unit_count))?,
            overlaps: patterns.allocate_dot_products()?,
        })
    }

    /// Reads the state at the start of `values`, and computes its overlaps.
    #[simd]
    pub(super) fn load<S: Simd>(&mut self, simd: S, values: &[i8]) {
        self.bits.load(simd, values, self.coding.arrays);
        self.update_overlaps(simd);
    }

    /// Sets the value of every unit to 0, which is off for binary units and unknown otherwise.
    /// `unit_mask` has one set bit per unit.
    #[inline(always)]
    pub(super) fn clear(&mut self, unit_mask: &[u32]) {
        let off_mask = if self.coding.units == OffValue::Zero { u32::MAX } else { 0 };
        let PackedState { on_bits, off_bits, .. } = &mut self.bits;
        for ((on, off), units) in on_bits.iter_mut().zip(off_bits).zip(unit_mask) {
            *on = 0;
            *off = units & off_mask;
        }
        self.overlaps.fill(0);
    }

    #[inline(always)]
    pub(super) fn store<S: Simd>(&self, simd: S, output: &mut [i8]) {
        let PackedState { on_bits, off_bits, .. } = &self.bits;
        unpack_state(simd, on_bits, off_bits, self.coding.arrays as i8, output);
    }

    #[inline(always)]
    pub(super) fn update_overlaps<S: Simd>(&mut self, simd: S) {
        let off_mask = if self.coding.units == OffValue::Zero { 0 } else { u32::MAX };
        let PackedState { on_bits, off_bits, .. } = &self.bits;
        for (nonzero, (on, off)) in self.nonzero_bits.iter_mut().zip(on_bits.iter().zip(off_bits)) {
            *nonzero = on | off & off_mask;
        }
        compute_dot_products(
            simd,
            self.patterns,
            0,
            on_bits,
            &self.nonzero_bits,
            &mut self.overlaps,
        );
    }

    /// Updates the overlaps, which are those of the `previous` bits, one changed unit at a time.
    #[inline(always)]
    pub(super) fn update_changed_overlaps<S: Simd>(&mut self, simd: S, previous: &PackedState) {
        for word in 0..previous.on_bits.len() {
            let changed_bits = (self.bits.on_bits[word] ^ previous.on_bits[word])
                | (self.bits.off_bits[word] ^ previous.off_bits[word]);
            for bit in iter_set_bits(changed_bits.into()) {
                let unit = word * WORD_BITS + bit;
                let off_value = self.coding.units;
                let change = off_value.get_value(self.bits.get_sign(unit))
                    - off_value.get_value(previous.get_sign(unit));
                update_dot_products(simd, self.patterns, unit, change.into(), &mut self.overlaps);
            }
        }
    }

    #[inline(always)]
    pub(super) fn overlaps(&self) -> &[i32] {
        &self.overlaps[..self.patterns.row_count()]
    }
}
