//! A sequential sweep on 16-bit local fields and blocks of Hebb weights. It finds the next unstable
//! unit by comparing 32 local fields at once, and never visits the stable units.

use fearless_simd::{i8x32, i16x32, prelude::*};

use super::hebb_weights::HebbWeights;
use crate::error::Result;
use crate::kernels::binary::nibbles::NibbleMatrix;
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::models::associative::patterns::Patterns;
use crate::models::associative::thresholds::{IntegerThresholds, Thresholds, WordThresholds};
use crate::parallel::Executor;
use crate::storage::bit_matrix::WORD_BITS;

/// The square blocks on the diagonal of the weight matrix. A single block is the whole matrix.
pub(crate) struct DiagonalBlocks<'a> {
    pub(super) patterns: &'a Patterns,
    pub(super) nibbles: &'a NibbleMatrix,
    pub(super) weights: HebbWeights,
    thresholds: IntegerThresholds<i16>,
}

impl<'a> DiagonalBlocks<'a> {
    /// `block_size` must be valid for [`HebbWeights::new`].
    pub(super) fn new(
        executor: &mut Executor,
        patterns: &'a Patterns,
        thresholds: &Thresholds,
        block_size: usize,
    ) -> Result<Self> {
        let unit_bits = patterns.get_transposed(executor)?;
        Ok(Self {
            patterns,
            nibbles: patterns.get_nibbles(executor)?,
            weights: HebbWeights::new(executor, unit_bits, block_size)?,
            thresholds: IntegerThresholds::new(thresholds, patterns.unit_count())?,
        })
    }

    /// Returns whether every unit is stable, given the `local_fields` of all units.
    #[inline(always)]
    pub(super) fn is_fixed_point<S: Simd>(
        &self,
        simd: S,
        local_fields: &[[i16; WORD_BITS]],
        units: &UnitStates,
    ) -> bool {
        let words = local_fields.iter().zip(self.thresholds.iter_words(0));
        for (word_index, (local_fields, thresholds)) in words.enumerate() {
            let word = UnitWord::new(simd, units, word_index, local_fields, thresholds);
            if word.find_unstable_units().unstable != 0 {
                return false;
            }
        }
        true
    }

    /// Sweeps the block that starts at `first_unit` in index order, and updates its `local_fields`.
    /// Calls `on_flip(unit, value_change)` after each flip.
    #[inline(always)]
    pub(super) fn sweep_block<S: Simd>(
        &self,
        simd: S,
        first_unit: usize,
        local_fields: &mut [[i16; WORD_BITS]],
        units: &mut UnitStates,
        mut on_flip: impl FnMut(usize, i8),
    ) {
        let word_count = local_fields.len();
        for (offset, thresholds) in (0..word_count).zip(self.thresholds.iter_words(first_unit)) {
            let word_index = first_unit / WORD_BITS + offset;
            let mut word =
                UnitWord::new(simd, units, word_index, &local_fields[offset], thresholds);
            // The flips that remain in this word, unless an earlier flip invalidates them.
            let mut predicted = word.find_unstable_units();
            while predicted.unstable != 0 {
                let lane = predicted.unstable.trailing_zeros();
                let unit = first_unit + offset * WORD_BITS + lane as usize;
                let sign = 2 * (predicted.next_on >> lane & 1) as i8 - 1;
                let value_change = units.set_sign(unit, sign);
                let row = self.weights.get_row(unit);
                word.local_fields += row.load_word(simd, offset) * i16::from(value_change);
                row.add_to_fields(simd, local_fields, value_change);
                on_flip(unit, value_change);

                // A flip rarely changes the next unstable unit, so `predicted` is replaced only on
                // a mismatch. `black_box` prevents conversion to a conditional move, so the CPU can
                // speculate past the dependency on the local fields.
                let later_units = !mask_through_lowest_bit(predicted.unstable);
                let actual = word.find_unstable_units();
                predicted.unstable &= later_units;
                let stability_changed = actual.unstable ^ predicted.unstable;
                let direction_changed = (actual.next_on ^ predicted.next_on) & predicted.unstable;
                let mispredicted = (stability_changed | direction_changed) & later_units;
                if mispredicted & mask_through_lowest_bit(predicted.unstable) != 0 {
                    std::hint::black_box(());
                    predicted.unstable = actual.unstable & later_units;
                    predicted.next_on = actual.next_on;
                }
            }
        }
    }
}

/// The state of 32 consecutive units.
struct UnitWord<'a, S: Simd> {
    /// Includes the external input, whose strength is 1 in a Hebb network.
    local_fields: i16x32<S>,
    thresholds: WordThresholds<'a, i16>,
    on_bits: u32,
    off_bits: u32,
}

/// Bitmasks over the units of one word.
struct UnstableUnits {
    /// The units that would flip if they were visited.
    unstable: u32,
    /// The units whose local field turns them on.
    next_on: u32,
}

impl<'a, S: Simd> UnitWord<'a, S> {
    #[inline(always)]
    fn new(
        simd: S,
        units: &UnitStates,
        word_index: usize,
        local_fields: &[i16; WORD_BITS],
        thresholds: WordThresholds<'a, i16>,
    ) -> Self {
        let mut local_fields = i16x32::load_array_ref(simd, local_fields);
        if let Some(input_signs) = &units.input_signs {
            let input_signs = &input_signs.as_chunks().0[word_index];
            local_fields += units.off_value.load_values(simd, input_signs);
        }
        let signs = i8x32::load_array_ref(simd, &units.signs.as_chunks().0[word_index]);
        let on_bits = signs.simd_gt(0).to_bitmask() as u32;
        let off_bits = signs.simd_lt(0).to_bitmask() as u32;
        Self { local_fields, thresholds, on_bits, off_bits }
    }

    #[inline(always)]
    fn find_unstable_units(&self) -> UnstableUnits {
        let simd = self.local_fields.token();
        let masks = self.thresholds.compute_on_off_masks(simd, self.local_fields.as_array());
        let unstable = masks.on & !self.on_bits | masks.off & !self.off_bits;
        UnstableUnits { unstable, next_on: masks.on }
    }
}

/// Returns the mask of all bits up to and including the lowest set bit, or all ones for 0.
#[inline(always)]
fn mask_through_lowest_bit(bits: u32) -> u32 {
    bits ^ bits.wrapping_sub(1)
}
