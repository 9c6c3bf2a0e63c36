//! The local fields of a Hebb network without a weight matrix. Each is computed on demand from the
//! overlaps, as `Σ_p s_i(p)·M_p − P·y_i`.

use fearless_simd::prelude::*;

use super::diagonal_blocks::DiagonalBlocks;
use super::hebb_blocked::BlockedSweep;
use super::interface::LocalFields;
use super::row_prefetcher::RowPrefetcher;
use super::split_overlaps::SplitOverlaps;
use crate::error::Result;
use crate::models::associative::coding::Coding;
use crate::models::associative::hopfield::network::Hopfield;
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::models::associative::layer_state::LayerState;
use crate::models::associative::patterns::Patterns;
use crate::storage::bit_matrix::BitMatrix;

pub(crate) struct HebbOverlapFields<'a> {
    overlaps: SplitOverlaps<'a>,
    /// Computes the initial overlaps of each cue.
    initial_state: LayerState<'a>,
    /// An upper bound on the combined magnitude of a unit's threshold and external input.
    max_bias_magnitude: f64,
    row_prefetcher: Option<RowPrefetcher>,
    blocked_sweep: Option<BlockedSweep<'a>>,
}

impl<'a> HebbOverlapFields<'a> {
    /// `blocks`, from [`BlockedSweep::build_weights`], enables the blocked sequential sweep.
    pub(crate) fn new(
        network: &Hopfield,
        patterns: &'a Patterns,
        transposed_patterns: &'a BitMatrix,
        blocks: Option<&'a DiagonalBlocks>,
    ) -> Result<Self> {
        let coding = Coding::for_sign_arrays(network.coding.units);
        let max_threshold = network.thresholds.compute_max_magnitude();
        Ok(Self {
            overlaps: SplitOverlaps::new(transposed_patterns)?,
            initial_state: LayerState::new(&patterns.panels, coding)?,
            max_bias_magnitude: max_threshold + network.input_strength.abs(),
            row_prefetcher: RowPrefetcher::new(transposed_patterns.view()),
            blocked_sweep: blocks.map(BlockedSweep::new).transpose()?,
        })
    }

    #[inline(always)]
    fn iter_overlaps(&self) -> impl Iterator<Item = i64> {
        (0..self.overlaps.pattern_count()).map(|pattern| self.overlaps.get_overlap(pattern).into())
    }
}

impl LocalFields for HebbOverlapFields<'_> {
    #[inline(always)]
    fn load_state<S: Simd>(&mut self, simd: S, units: &UnitStates, _: usize) {
        self.initial_state.load(simd, &units.signs);
        self.overlaps.load(self.initial_state.overlaps());
    }

    #[inline(always)]
    fn make_field_reader<S: Simd>(&mut self, simd: S) -> impl FnMut(usize, i8) -> f64 {
        self.overlaps.make_field_reader(simd)
    }

    #[inline(always)]
    fn apply_flip<S: Simd>(&mut self, simd: S, unit: usize, value_change: i8) {
        self.overlaps.apply_flip(simd, unit, value_change);
    }

    /// `E = (P·Σ_i y_i² − Σ_p M_p²)/2`, where the first term cancels the diagonal weights.
    #[inline(always)]
    fn compute_energy<S: Simd>(&mut self, _: S, units: &UnitStates) -> f64 {
        let is_nonzero = |&sign: &i8| i32::from(units.off_value.get_value(sign) != 0);
        let nonzero_count: i32 = units.signs.iter().map(is_nonzero).sum();
        let diagonal_term = self.overlaps.pattern_count() as i128 * i128::from(nonzero_count);
        let square_sum: i128 = self.iter_overlaps().map(|overlap| i128::from(overlap.pow(2))).sum();
        ((diagonal_term - square_sum) / 2) as f64
    }

    fn estimate_visit_cycles(&self) -> usize {
        self.overlaps.pattern_count() / 16 + 16
    }

    fn estimate_flip_cycles(&self) -> usize {
        self.overlaps.pattern_count() / 16 + 40
    }

    #[inline(always)]
    fn max_weight_magnitude(&self) -> Option<f64> {
        Some(self.overlaps.pattern_count() as f64)
    }

    #[inline(always)]
    fn row_prefetcher(&self) -> Option<RowPrefetcher> {
        self.row_prefetcher
    }

    /// Tests whether the state is a stored pattern or its negation, and that pattern's term in each
    /// local field exceeds the worst-case crosstalk from the other patterns plus the bias.
    #[inline(always)]
    fn is_fixed_point<S: Simd>(&mut self, _: S, units: &UnitStates) -> bool {
        let full_overlap = units.unit_count as i64;
        let max_crosstalk = self.iter_overlaps().map(i64::abs).sum::<i64>() - full_overlap;
        let min_aligned_field = full_overlap - max_crosstalk - self.overlaps.pattern_count() as i64;
        min_aligned_field as f64 > self.max_bias_magnitude
            && self.iter_overlaps().any(|overlap| overlap.abs() == full_overlap)
    }

    #[inline(always)]
    fn try_sequential_sweep<S: Simd>(&mut self, simd: S, units: &mut UnitStates) -> Option<bool> {
        let blocked_sweep = self.blocked_sweep.as_mut()?;
        Some(blocked_sweep.run(simd, &mut self.overlaps, units))
    }
}
