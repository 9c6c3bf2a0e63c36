//! The outputs of deterministic recall.

use crate::error::Result;
use crate::storage::allocation::allocate_zeros;

/// Each field has one row or entry per cue.
#[derive(Debug, PartialEq)]
pub(crate) struct RecallResult {
    /// Shape: cues × snapshots × units.
    pub(crate) snapshots: Vec<i8>,
    /// Excludes the threshold and external input terms.
    pub(crate) energies: Vec<f64>,
    pub(crate) sweep_counts: Vec<i64>,
    /// 1 for a fixed point, 2 for a two-cycle, and 0 if `max_sweeps` was reached first.
    pub(crate) periods: Vec<i64>,
}

/// The fields of [`RecallResult`] for consecutive cues, in the same order.
pub(super) type RecallRows<'a> = (&'a mut [i8], &'a mut [f64], &'a mut [i64], &'a mut [i64]);

impl RecallResult {
    pub(super) fn zeros(cue_count: usize, values_per_cue: usize) -> Result<Self> {
        Ok(Self {
            snapshots: allocate_zeros(cue_count, values_per_cue)?,
            energies: allocate_zeros(cue_count, 1)?,
            sweep_counts: allocate_zeros(cue_count, 1)?,
            periods: allocate_zeros(cue_count, 1)?,
        })
    }

    pub(super) fn as_rows_mut(&mut self) -> RecallRows<'_> {
        (&mut self.snapshots, &mut self.energies, &mut self.sweep_counts, &mut self.periods)
    }
}
