//! The interface between the dynamics and the computation of local fields.

use fearless_simd::prelude::*;

use super::row_prefetcher::RowPrefetcher;
use crate::error::Result;
use crate::models::associative::coding::Coding;
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::parallel::InterruptPoller;
use crate::storage::matrix::MatrixView;

/// The expected cost of a run, which determines the fastest implementation of [`LocalFields`].
#[derive(Clone, Copy)]
pub(crate) struct WorkloadEstimate {
    pub(crate) sweep_count: usize,
    /// The fraction of visits that flip a unit.
    pub(crate) flip_rate: f64,
    pub(crate) is_sequential: bool,
}

/// Tracks `Σ_j w_ij·y_j` for one state as its units flip. The external input is not included.
pub(crate) trait LocalFields: Send {
    /// The maximum number of cues for [`Self::prepare_cues`], if a larger batch is faster per cue.
    fn max_batch_size(&self) -> Option<usize> {
        None
    }

    /// Receives the next batch of cues before [`Self::load_state`] is called for each of them.
    fn prepare_cues(
        &mut self,
        _cues: MatrixView<i8>,
        _coding: Coding,
        _poller: &mut InterruptPoller,
    ) -> Result {
        Ok(())
    }

    /// Initializes the fields for `units`, which hold row `batch_index` of the prepared cues.
    fn load_state<S: Simd>(&mut self, simd: S, units: &UnitStates, batch_index: usize);

    /// Returns a function from a unit's index and value to its local field, valid until the next
    /// flip. It is a closure so that a loop of visits can keep its captures in registers.
    fn make_field_reader<S: Simd>(&mut self, simd: S) -> impl FnMut(usize, i8) -> f64;

    /// Updates the fields after the value of `unit` has changed by `value_change`.
    fn apply_flip<S: Simd>(&mut self, simd: S, unit: usize, value_change: i8);

    /// Returns the energy without the threshold and external input terms.
    fn compute_energy<S: Simd>(&mut self, simd: S, units: &UnitStates) -> f64;

    /// Estimates the cycles to read one local field.
    fn estimate_visit_cycles(&self) -> usize;

    /// Estimates the cycles of [`Self::apply_flip`].
    fn estimate_flip_cycles(&self) -> usize;

    /// An upper bound on `|w_ij|`, if a visit is expensive enough that the caller should use the
    /// bound to skip visits.
    #[inline(always)]
    fn max_weight_magnitude(&self) -> Option<f64> {
        None
    }

    /// A prefetcher for the rows that visits read, if those rows exceed the cache.
    #[inline(always)]
    fn row_prefetcher(&self) -> Option<RowPrefetcher> {
        None
    }

    /// Returns true if an inexpensive test proves that every unit is stable. False is inconclusive.
    #[inline(always)]
    fn is_fixed_point<S: Simd>(&mut self, _simd: S, _units: &UnitStates) -> bool {
        false
    }

    /// Runs one sweep in index order without visiting each unit, and returns whether any unit
    /// flipped. Returns `None` if the implementation has no such fast path.
    #[inline(always)]
    fn try_sequential_sweep<S: Simd>(&mut self, _simd: S, _units: &mut UnitStates) -> Option<bool> {
        None
    }
}
