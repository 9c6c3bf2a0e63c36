//! The local fields at which units turn on and off, in scalar and in SIMD form.

use fearless_simd::prelude::*;

use crate::error::{Result, check_size};
use crate::simd::integer::Integer;
use crate::storage::allocation::try_collect_vec;
use crate::storage::bit_matrix::{WORD_BITS, get_word_count};
use crate::storage::matrix::Matrix;

/// Thresholds are clamped to this magnitude, which exceeds any local field and keeps the adjacent
/// floats finite.
const MAX_THRESHOLD: f64 = 1e200;

/// The next state of a unit whose local field equals its threshold.
#[derive(Clone, Copy)]
pub(crate) enum TieRule {
    Keep,
    On,
    Off,
}

/// A unit turns on if its local field is `on` or more, and off if it is `off` or less. In between,
/// it keeps its state.
#[derive(Clone, Copy)]
struct SwitchingLimits {
    on: f64,
    off: f64,
}

impl SwitchingLimits {
    fn new(threshold: f64, tolerance: f64, tie_rule: TieRule) -> Self {
        let threshold = threshold.clamp(-MAX_THRESHOLD, MAX_THRESHOLD);
        let min_tie = threshold - tolerance;
        let max_tie = threshold + tolerance;
        match tie_rule {
            TieRule::Keep => Self { on: max_tie.next_up(), off: min_tie.next_down() },
            TieRule::On => Self { on: min_tie, off: min_tie.next_down() },
            TieRule::Off => Self { on: max_tie.next_up(), off: max_tie },
        }
    }
}

/// Each field has one entry per unit, or a single entry for all units.
pub(crate) struct Thresholds {
    values: Vec<f64>,
    limits: Vec<SwitchingLimits>,
}

/// Returns the entry for `unit`, where a single entry applies to all units.
#[inline(always)]
fn get_broadcast<T>(entries: &[T], unit: usize) -> &T {
    entries.get(unit).unwrap_or(&entries[0])
}

impl Thresholds {
    /// A local field within a unit's tolerance of its threshold is a tie. `values` and `tolerances`
    /// each have one entry per unit, or a single entry for all units.
    pub(crate) fn new(
        unit_count: usize,
        values: &[f64],
        tolerances: &[f64],
        tie_rule: TieRule,
    ) -> Result<Self> {
        if values.len() != 1 {
            check_size("the length of thresholds", values.len(), unit_count)?;
        }
        let limits = (0..values.len().max(tolerances.len())).map(|unit| {
            let tolerance = *get_broadcast(tolerances, unit);
            SwitchingLimits::new(*get_broadcast(values, unit), tolerance, tie_rule)
        });
        Ok(Self {
            values: try_collect_vec(values.iter().copied())?,
            limits: try_collect_vec(limits)?,
        })
    }

    #[inline(always)]
    pub(super) fn get_value(&self, unit: usize) -> f64 {
        *get_broadcast(&self.values, unit)
    }

    /// Returns the maximum magnitude of the local field at which any unit switches.
    pub(super) fn compute_max_magnitude(&self) -> f64 {
        let magnitudes = self.limits.iter().map(|limits| limits.on.abs().max(limits.off.abs()));
        magnitudes.fold(0.0, f64::max)
    }

    /// Returns how far `local_field` must move to flip a unit with this `sign`. The margin is
    /// positive if the unit is stable, and 0 for an unknown unit.
    #[inline(always)]
    pub(super) fn compute_margin(&self, unit: usize, local_field: f64, sign: i8) -> f64 {
        let limits = get_broadcast(&self.limits, unit);
        // Signs are unpredictable, so select an address without branching.
        let limit = std::hint::select_unpredictable(sign > 0, &limits.off, &limits.on);
        f64::from(sign) * (local_field - limit)
    }

    #[inline(always)]
    pub(super) fn compute_next_sign(&self, unit: usize, local_field: f64, sign: i8) -> i8 {
        let limits = get_broadcast(&self.limits, unit);
        let forced_sign = i8::from(local_field >= limits.on) - i8::from(local_field <= limits.off);
        if forced_sign == 0 { sign } else { forced_sign }
    }
}

/// [`Thresholds`] for SIMD comparison with integer local fields of magnitude less than `I::MAX`.
pub(super) struct IntegerThresholds<I> {
    /// A unit turns on strictly above its bound in [`Self::UPPER_ROW`], and off strictly below its
    /// bound in [`Self::LOWER_ROW`]. The bounds of the padding cannot be exceeded.
    bounds: Matrix<I>,
}

impl<I: Integer> IntegerThresholds<I> {
    const UPPER_ROW: usize = 0;
    const LOWER_ROW: usize = 1;

    pub(super) fn new(thresholds: &Thresholds, unit_count: usize) -> Result<Self> {
        let mut bounds = Matrix::zeros(2, get_word_count(unit_count) * WORD_BITS)?;
        let mut fill_row = |row, padding_bound, compute_bound: fn(&SwitchingLimits) -> f64| {
            let compute_clamped_bound = |limits| {
                I::wrapping_from_i64((compute_bound(limits) as i64).clamp(-I::MAX, I::MAX))
            };
            let (unit_bounds, padding) = bounds.row_mut(row).split_at_mut(unit_count);
            padding.fill(I::wrapping_from_i64(padding_bound));
            if let [shared_limits] = &thresholds.limits[..] {
                unit_bounds.fill(compute_clamped_bound(shared_limits));
            } else {
                for (bound, limits) in unit_bounds.iter_mut().zip(&thresholds.limits) {
                    *bound = compute_clamped_bound(limits);
                }
            }
        };
        fill_row(Self::UPPER_ROW, I::MAX, |limits| limits.on.ceil() - 1.0);
        fill_row(Self::LOWER_ROW, -I::MAX - 1, |limits| limits.off.floor() + 1.0);
        Ok(Self { bounds })
    }

    /// Iterates over the bounds of each unit, followed by those of the padding.
    #[inline(always)]
    pub(super) fn iter_units(&self) -> impl Iterator<Item = UnitBounds<I>> {
        let bounds = self.bounds.row(Self::UPPER_ROW).iter().zip(self.bounds.row(Self::LOWER_ROW));
        bounds.map(|(&upper, &lower)| UnitBounds { upper, lower })
    }

    /// Iterates over the thresholds of each word of 32 units, starting at `first_unit`.
    #[inline(always)]
    pub(super) fn iter_words(
        &self,
        first_unit: usize,
    ) -> impl Iterator<Item = WordThresholds<'_, I>> {
        let upper_words = self.bounds.row(Self::UPPER_ROW)[first_unit..].as_chunks().0;
        let lower_words = self.bounds.row(Self::LOWER_ROW)[first_unit..].as_chunks().0;
        upper_words.iter().zip(lower_words).map(|(upper, lower)| WordThresholds { upper, lower })
    }
}

/// A unit turns on strictly above `upper`, and off strictly below `lower`.
pub(super) struct UnitBounds<I> {
    pub(super) upper: I,
    pub(super) lower: I,
}

/// The thresholds of one word of 32 units.
pub(super) struct WordThresholds<'a, I> {
    upper: &'a [I; WORD_BITS],
    lower: &'a [I; WORD_BITS],
}

/// The units of one word that must be on, and those that must be off.
pub(super) struct OnOffMasks {
    pub(super) on: u32,
    pub(super) off: u32,
}

impl<I: Integer> WordThresholds<'_, I> {
    #[inline(always)]
    pub(super) fn compute_on_off_masks<S: Simd>(
        &self,
        simd: S,
        local_fields: &[I; WORD_BITS],
    ) -> OnOffMasks {
        let lane_count = I::Vector::<S>::LEN;
        let mut masks = OnOffMasks { on: 0, off: 0 };
        for vector in 0..WORD_BITS / lane_count {
            let units = vector * lane_count..(vector + 1) * lane_count;
            let fields = I::Vector::<S>::from_slice(simd, &local_fields[units.clone()]);
            let upper = I::Vector::<S>::from_slice(simd, &self.upper[units.clone()]);
            let lower = I::Vector::<S>::from_slice(simd, &self.lower[units.clone()]);
            let (on, off) = I::to_bitmask_pair::<S>(fields.simd_gt(upper), fields.simd_lt(lower));
            masks.on |= on << units.start;
            masks.off |= off << units.start;
        }
        masks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integer_masks_match_scalar_thresholds_for_every_tie_rule() {
        let local_fields: [i16; WORD_BITS] = std::array::from_fn(|unit| unit as i16 - 16);
        for tie_rule in [TieRule::Keep, TieRule::On, TieRule::Off] {
            for value in [-2.0, 0.0, 3.5, f64::INFINITY] {
                let thresholds = Thresholds::new(WORD_BITS, &[value], &[0.0], tie_rule).unwrap();
                let integer_thresholds = IntegerThresholds::new(&thresholds, WORD_BITS).unwrap();
                let word = integer_thresholds.iter_words(0).next().unwrap();
                crate::on_every_level!(simd => {
                    let masks = word.compute_on_off_masks(simd, &local_fields);
                    for (unit, &field) in local_fields.iter().enumerate() {
                        let sign = (masks.on >> unit & 1) as i8 - (masks.off >> unit & 1) as i8;
                        assert_eq!(sign, thresholds.compute_next_sign(unit, field.into(), 0));
                    }
                });
            }
        }
    }
}
