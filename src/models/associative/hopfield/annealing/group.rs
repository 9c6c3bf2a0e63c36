//! The interface of a group of reads that one thread sweeps together.

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::kernels::annealing::field_integer::FieldInteger;
use crate::kernels::annealing::limits::{Limits, SweepKey};
use crate::parallel::InterruptPoller;

/// Decides the flips of a sweep.
#[derive(Clone, Copy)]
pub(super) enum SweepRule {
    /// `mean_limit` is half of the temperature, in quanta.
    Metropolis { key: SweepKey, mean_limit: f32 },
    /// Accepts only the flips that lower the energy.
    Descent,
    /// Moves each read to its saved state.
    Restore,
}

impl SweepRule {
    /// Sets `limits` for this sweep, and returns them if the rule uses any.
    pub(super) fn update_limits<T: FieldInteger>(
        self,
        simd: impl Simd,
        limits: &mut Limits<T>,
    ) -> Option<&Limits<T>> {
        match self {
            Self::Metropolis { key, mean_limit } => limits.sample(simd, key, mean_limit),
            Self::Descent => limits.require_descent(),
            Self::Restore => return None,
        }
        Some(limits)
    }
}

/// Consecutive reads of one batch. Each has a current state, in which all spins start at +1, and a
/// saved state, whose set bits are the spins of −1.
pub(super) trait ReadGroup: Send {
    /// Visits each unit in order, and adds the cost of each read's flips to `total_costs`.
    fn sweep(
        &mut self,
        rule: SweepRule,
        total_costs: &mut [i64],
        poller: &mut InterruptPoller,
    ) -> Result;

    /// Saves the current state of each read whose bit is set in `read_mask`.
    fn save_states(&mut self, read_mask: u64);

    /// Sets the first saved state of `read`. Positive values mean +1, and all others −1.
    fn import_state(&mut self, read: usize, state: &[i8]);

    /// Writes the saved state of `read`, with `inactive_value` for −1.
    fn export_state(&self, read: usize, inactive_value: i8, state: &mut [i8]);
}
