//! The sweep that runs one read in each SIMD lane.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::field_integer::{FieldInteger, IntVector, expand_bits, load_vector, multiply_by_spins};
use super::limits::Limits;
use crate::simd::load_store::store;

/// The number of costs whose sum fits `FieldInteger::Wide`.
const UNITS_PER_PARTIAL_SUM: usize = 256;

/// Computes the local fields of a vector of reads, whose spins all start at +1.
pub(crate) trait LaneFields<T: FieldInteger>: Send {
    /// Sums the steps from the other units whose spin is −1. `spins` has one vector per unit and a
    /// last one of zeros.
    fn sum_steps<S: Simd>(&self, simd: S, unit: usize, spins: &[T]) -> IntVector<T, S>;

    /// Receives the spins of `unit` before and after a visit.
    #[inline(always)]
    fn record_visit<S: Simd>(&mut self, _simd: S, _unit: usize, _spins: [IntVector<T, S>; 2]) {}
}

/// Decides the flips of [`sweep_lanes`].
#[derive(Clone, Copy)]
pub(crate) enum LaneRule<'a, T> {
    /// The first lane is the read with the index `first_read` in its batch.
    AcceptUpTo { limits: &'a Limits<T>, first_read: usize },
    /// For each unit, the bits of the lanes whose spin must become −1.
    Assign(&'a [u64]),
}

/// Visits each unit in order, and adds the cost of each lane's flips to `total_costs`.
/// `base_fields` are the local fields when all spins are +1.
#[simd]
pub(crate) fn sweep_lanes<T: FieldInteger, F: LaneFields<T>, S: Simd>(
    simd: S,
    fields: &mut F,
    base_fields: &[T],
    rule: LaneRule<T>,
    spins: &mut [T],
    total_costs: &mut [i64],
) {
    match rule {
        LaneRule::AcceptUpTo { limits, first_read } => {
            let (limits, shuffle) = limits.get_lane_limits(simd, first_read);
            visit_units(
                simd,
                fields,
                base_fields,
                spins,
                total_costs,
                #[inline(always)]
                |unit, _, costs| {
                    let limits = load_vector(simd, &limits[unit..unit + T::LANES]);
                    !T::expand_mask(costs.simd_gt(limits.swizzle_dyn_within_blocks(shuffle)))
                },
            );
        }
        LaneRule::Assign(negative_bits) => visit_units(
            simd,
            fields,
            base_fields,
            spins,
            total_costs,
            #[inline(always)]
            |unit, old_spins, _| old_spins ^ expand_bits::<T, S>(simd, negative_bits[unit]),
        ),
    }
}

/// `select_flips` receives a unit, its spins and their costs.
#[inline(always)]
fn visit_units<T: FieldInteger, S: Simd>(
    simd: S,
    fields: &mut impl LaneFields<T>,
    base_fields: &[T],
    spins: &mut [T],
    total_costs: &mut [i64],
    select_flips: impl Fn(usize, IntVector<T, S>, IntVector<T, S>) -> IntVector<T, S>,
) {
    let unit_count = base_fields.len();
    for first_unit in (0..unit_count).step_by(UNITS_PER_PARTIAL_SUM) {
        let mut sums = [IntVector::<T::Wide, S>::splat(simd, T::Wide::default()); 2];
        for unit in first_unit..unit_count.min(first_unit + UNITS_PER_PARTIAL_SUM) {
            let local_fields = fields.sum_steps(simd, unit, spins) + base_fields[unit];
            let unit_spins = &mut spins[unit * T::LANES..(unit + 1) * T::LANES];
            let old_spins = load_vector(simd, unit_spins);
            let costs = multiply_by_spins(local_fields, old_spins);
            let flips = select_flips(unit, old_spins, costs);
            store(old_spins ^ flips, unit_spins);
            fields.record_visit(simd, unit, [old_spins, old_spins ^ flips]);
            let [low_costs, high_costs] = T::widen_lanes(costs & flips);
            sums = [sums[0] + low_costs, sums[1] + high_costs];
        }
        let mut lane_sums = [T::Wide::default(); 64];
        store(sums[0], &mut lane_sums);
        store(sums[1], &mut lane_sums[T::Wide::LANES..]);
        for lane in 0..total_costs.len().min(T::LANES) {
            total_costs[lane] = total_costs[lane].wrapping_add(lane_sums[lane].into());
        }
    }
}

/// Copies the spins of the lanes in `lane_mask` to `negative_bits`, which has one word per unit.
#[simd]
pub(crate) fn save_lanes<T: FieldInteger, S: Simd>(
    simd: S,
    spins: &[T],
    lane_mask: u64,
    negative_bits: &mut [u64],
) {
    let spins = &spins[..negative_bits.len() * T::LANES];
    for (unit, word) in negative_bits.iter_mut().enumerate() {
        let is_negative = load_vector(simd, &spins[unit * T::LANES..]).simd_lt(T::default());
        *word ^= (*word ^ is_negative.to_bitmask()) & lane_mask;
    }
}
