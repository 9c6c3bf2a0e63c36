//! The local fields of a small Hebb network, cached in 16 bits. Each flip adds a row of weights.

use fearless_simd::{i16x32, i32x16, prelude::*};

use super::diagonal_blocks::DiagonalBlocks;
use super::hebb_weights::MAX_BLOCK_SIZE;
use super::interface::{LocalFields, WorkloadEstimate};
use crate::error::Result;
use crate::kernels::binary::signed_sum::SignedSumTables;
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::models::associative::layer_state::LayerState;
use crate::models::associative::patterns::Patterns;
use crate::models::associative::thresholds::Thresholds;
use crate::parallel::Executor;
use crate::simd::load_store::store;
use crate::storage::bit_matrix::{COLUMN_BLOCK_BITS, WORD_BITS};
use crate::storage::matrix::Matrix;
use crate::tuning;

/// The mean `|w_ij| / √P` in the largest row for P random patterns, a little above `√(2/π)`.
const MEAN_WEIGHT_FACTOR: f64 = 0.83;

pub(crate) struct HebbMatrixFields<'a> {
    /// The whole weight matrix, as a single block.
    matrix: &'a DiagonalBlocks<'a>,
    /// The current cue, and its overlaps with the stored patterns.
    initial_state: LayerState<'a>,
    /// Lookup tables that convert those overlaps to the initial local fields.
    tables: SignedSumTables,
    /// One row, padded to whole column blocks for `tables`.
    local_fields: Matrix<i16>,
}

impl<'a> HebbMatrixFields<'a> {
    /// Returns the weight matrix, or `None` if `workload` does not amortize building it or if a
    /// local field could overflow 16 bits.
    pub(crate) fn build_weights(
        executor: &mut Executor,
        patterns: &'a Patterns,
        thresholds: &Thresholds,
        workload: WorkloadEstimate,
    ) -> Result<Option<DiagonalBlocks<'a>>> {
        let max_units = tuning::HEBB_MATRIX_MAX_UNITS.get().min(MAX_BLOCK_SIZE);
        // Random patterns have the smallest weights, so this predicts most overflows.
        let typical_l1_norm = MEAN_WEIGHT_FACTOR
            * (patterns.pattern_count() as f64).sqrt()
            * patterns.unit_count() as f64;
        if patterns.unit_count() > max_units
            || typical_l1_norm > f64::from(i16::MAX)
            || !is_matrix_amortized(patterns, workload)
        {
            return Ok(None);
        }
        let block_size = patterns.unit_count().next_multiple_of(WORD_BITS);
        let matrix = DiagonalBlocks::new(executor, patterns, thresholds, block_size)?;
        // The external input adds at most 1.
        let max_field = matrix.weights.max_row_l1_norm + 1;
        Ok((max_field < i16::MAX.into()).then_some(matrix))
    }

    pub(crate) fn new(matrix: &'a DiagonalBlocks, off_value: OffValue) -> Result<Self> {
        let coding = Coding::for_sign_arrays(off_value);
        let padded_unit_count = matrix.weights.block_size.next_multiple_of(COLUMN_BLOCK_BITS);
        Ok(Self {
            matrix,
            initial_state: LayerState::new(&matrix.patterns.panels, coding)?,
            tables: SignedSumTables::new(matrix.patterns.pattern_count())?,
            local_fields: Matrix::zeros(1, padded_unit_count)?,
        })
    }

    /// Returns the local fields in chunks of `WORD_BITS` units, without the column-block padding.
    #[inline(always)]
    fn field_words_mut(&mut self) -> &mut [[i16; WORD_BITS]] {
        self.local_fields.row_mut(0)[..self.matrix.weights.block_size].as_chunks_mut().0
    }
}

/// Returns whether the matrix saves more cycles, compared with computing local fields from the
/// overlaps, than it costs to build. All estimates are per unit.
fn is_matrix_amortized(patterns: &Patterns, workload: WorkloadEstimate) -> bool {
    let unit_count = patterns.unit_count() as f64;
    let pattern_count = patterns.pattern_count() as f64;
    let build_cycles = unit_count * (pattern_count / 100.0 + 1.0);
    // A sequential sweep on the overlaps is blocked, which makes visits and flips cheaper.
    let (saved_per_visit, overlap_flip_cycles) = if workload.is_sequential {
        (pattern_count / 40.0 + 0.5, pattern_count / 16.0 + 25.0)
    } else {
        (pattern_count / 10.0 + 6.0, pattern_count / 8.0 + 50.0)
    };
    let saved_per_flip = overlap_flip_cycles - unit_count / 12.0;
    let saved_per_sweep = saved_per_visit + workload.flip_rate * saved_per_flip;
    workload.sweep_count as f64 * saved_per_sweep >= build_cycles
}

impl LocalFields for HebbMatrixFields<'_> {
    #[inline(always)]
    fn load_state<S: Simd>(&mut self, simd: S, units: &UnitStates, _: usize) {
        self.initial_state.load(simd, &units.signs);
        self.tables.set_weights(simd, self.initial_state.overlaps());
        self.tables.sum_all_columns(simd, self.matrix.nibbles, self.local_fields.row_mut(0));
        // The sums include each unit's own value once per pattern, but the diagonal must be 0.
        let pattern_count = self.matrix.patterns.pattern_count() as i16;
        for (fields, signs) in self.field_words_mut().iter_mut().zip(units.signs.as_chunks().0) {
            let diagonal_terms = units.off_value.load_values(simd, signs) * pattern_count;
            store(i16x32::from_slice(simd, fields) - diagonal_terms, fields);
        }
    }

    #[inline(always)]
    fn make_field_reader<S: Simd>(&mut self, _: S) -> impl FnMut(usize, i8) -> f64 {
        let local_fields = self.local_fields.row(0);
        |unit, _| local_fields[unit].into()
    }

    #[inline(always)]
    fn apply_flip<S: Simd>(&mut self, simd: S, unit: usize, value_change: i8) {
        self.matrix.weights.get_row(unit).add_to_fields(simd, self.field_words_mut(), value_change);
    }

    #[inline(always)]
    fn compute_energy<S: Simd>(&mut self, simd: S, units: &UnitStates) -> f64 {
        // At most `MAX_BLOCK_SIZE` terms of 16 bits cannot overflow the sum.
        let mut sums = i32x16::splat(simd, 0);
        for (fields, signs) in self.field_words_mut().iter().zip(units.signs.as_chunks().0) {
            let values = units.off_value.load_values(simd, signs);
            sums += values.pairwise_dot_product(i16x32::from_slice(simd, fields));
        }
        f64::from(-sums.reduce_sum() / 2)
    }

    fn estimate_visit_cycles(&self) -> usize {
        4
    }

    fn estimate_flip_cycles(&self) -> usize {
        self.local_fields.column_count() / 16 + 20
    }

    #[inline(always)]
    fn is_fixed_point<S: Simd>(&mut self, simd: S, units: &UnitStates) -> bool {
        self.matrix.is_fixed_point(simd, self.field_words_mut(), units)
    }

    #[inline(always)]
    fn try_sequential_sweep<S: Simd>(&mut self, simd: S, units: &mut UnitStates) -> Option<bool> {
        let mut has_flipped = false;
        self.matrix.sweep_block(simd, 0, self.field_words_mut(), units, |_, _| has_flipped = true);
        Some(has_flipped)
    }
}
