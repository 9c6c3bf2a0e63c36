//! One read per SIMD lane. Each visit recomputes the local field from the neighbors, so there is no
//! branch, and the time does not depend on the number of flips.

use super::group::{ReadGroup, SweepRule};
use crate::dispatch;
use crate::error::Result;
use crate::kernels::annealing::field_integer::FieldInteger;
use crate::kernels::annealing::lane_sweep::{LaneFields, LaneRule, save_lanes, sweep_lanes};
use crate::kernels::annealing::limits::Limits;
use crate::parallel::InterruptPoller;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::Matrix;

pub(super) struct LaneGroup<'a, T, F> {
    fields: F,
    base_fields: &'a [T],
    /// The index in its batch of the read in the first lane.
    first_read: usize,
    sweep_cycles: usize,
    limits: Limits<T>,
    /// One vector per unit.
    spins: Matrix<T>,
    /// One word per unit, with one bit per read.
    saved_bits: Vec<u64>,
}

impl<'a, T: FieldInteger, F: LaneFields<T>> LaneGroup<'a, T, F> {
    pub(super) fn new(
        fields: F,
        base_fields: &'a [T],
        first_read: usize,
        sweep_cycles: usize,
    ) -> Result<Self> {
        let unit_count = base_fields.len();
        Ok(Self {
            fields,
            base_fields,
            first_read,
            sweep_cycles,
            limits: Limits::new(unit_count)?,
            spins: Matrix::zeros(unit_count + 1, T::LANES)?,
            saved_bits: allocate_zeros(unit_count, 1)?,
        })
    }
}

impl<T: FieldInteger, F: LaneFields<T>> ReadGroup for LaneGroup<'_, T, F> {
    fn sweep(
        &mut self,
        rule: SweepRule,
        total_costs: &mut [i64],
        poller: &mut InterruptPoller,
    ) -> Result {
        let spins = self.spins.padded_mut();
        dispatch!(simd => {
            let rule = match rule.update_limits(simd, &mut self.limits) {
                Some(limits) => LaneRule::AcceptUpTo { limits, first_read: self.first_read },
                None => LaneRule::Assign(&self.saved_bits),
            };
            sweep_lanes(simd, &mut self.fields, self.base_fields, rule, spins, total_costs);
        });
        poller.record_cycles(self.sweep_cycles)
    }

    fn save_states(&mut self, read_mask: u64) {
        let spins = self.spins.view().data();
        dispatch!(simd => save_lanes(simd, spins, read_mask, &mut self.saved_bits));
    }

    fn import_state(&mut self, read: usize, state: &[i8]) {
        for (word, &value) in self.saved_bits.iter_mut().zip(state) {
            *word |= u64::from(value <= 0) << read;
        }
    }

    fn export_state(&self, read: usize, inactive_value: i8, state: &mut [i8]) {
        for (value, word) in state.iter_mut().zip(&self.saved_bits) {
            *value = 1 + (inactive_value - 1) * ((word >> read) & 1) as i8;
        }
    }
}
