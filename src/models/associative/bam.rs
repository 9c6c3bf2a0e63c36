//! Kosko's bidirectional associative memory, with Hebb weights `w_ij = Σ_p s_i(p)·t_j(p)`.
//!
//! ```text
//! y_j = step(Σ_i x_i·w_ij)      x_i = step(Σ_j w_ij·y_j)      E = −xᵀW y
//! ```
//!
//! A layer's local fields are the sum of its own patterns, weighted by the other layer's overlaps.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::coding::{Coding, OffValue};
use super::layer_state::{LayerState, PackedState};
use super::patterns::Patterns;
use super::thresholds::{IntegerThresholds, Thresholds};
use crate::error::{Error, Result, check_size};
use crate::kernels::binary::nibbles::NibbleMatrix;
use crate::kernels::binary::pack::slice_from_row;
use crate::kernels::binary::signed_sum::SignedSumTables;
use crate::parallel::{Executor, InterruptPoller, RowPlan};
use crate::simd::integer::Integer;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{WORD_BITS, get_word_count, make_all_ones_row};
use crate::storage::matrix::{Matrix, MatrixView};
use crate::{dispatch, tuning};

pub(crate) struct LayerSpec<'a> {
    pub(crate) patterns: &'a Patterns,
    pub(crate) coding: Coding,
    pub(crate) thresholds: Thresholds,
    /// The initial states, one per row. If `None`, every unit starts with the value 0.
    pub(crate) cues: Option<MatrixView<'a, i8>>,
}

/// The recall of a batch of cues. At least one layer must have cues.
pub(crate) struct BamRecall<'a> {
    pub(crate) x: LayerSpec<'a>,
    pub(crate) y: LayerSpec<'a>,
    /// One round updates both layers. With 0 rounds, the result is the energy of the cues.
    pub(crate) max_rounds: u64,
}

/// Each field has one entry per cue.
pub(crate) struct BamResult {
    /// Excludes the threshold terms.
    pub(crate) energies: Vec<f64>,
    pub(crate) round_counts: Vec<i64>,
    pub(crate) converged: Vec<bool>,
}

struct Convergence {
    round_count: u64,
    converged: bool,
}

impl BamRecall<'_> {
    pub(crate) fn cue_count(&self) -> usize {
        self.x.cues.or(self.y.cues).map_or(0, |cues| cues.row_count())
    }

    pub(crate) fn create_plan(&self) -> RowPlan {
        RowPlan::new(self.cue_count(), self.estimate_round_cycles()).with_progress(1)
    }

    fn estimate_round_cycles(&self) -> usize {
        let x_cycles = self.x.patterns.panels.estimate_dot_cycles();
        let y_cycles = self.y.patterns.panels.estimate_dot_cycles();
        10 * (x_cycles + y_cycles)
    }

    /// Fills `x_states` and `y_states`, which have one row per cue.
    pub(crate) fn run(
        &self,
        executor: &mut Executor,
        x_states: &mut [i8],
        y_states: &mut [i8],
    ) -> Result<BamResult> {
        self.check_shapes()?;
        let cue_count = self.cue_count();
        let x_unit_count = self.x.patterns.unit_count();
        let y_unit_count = self.y.patterns.unit_count();
        let mut result = BamResult {
            energies: allocate_zeros(cue_count, 1)?,
            round_counts: allocate_zeros(cue_count, 1)?,
            converged: allocate_zeros(cue_count, 1)?,
        };
        let x_nibbles = self.x.patterns.get_nibbles(executor)?;
        let y_nibbles = self.y.patterns.get_nibbles(executor)?;
        let statistics =
            (&mut result.energies[..], &mut result.round_counts[..], &mut result.converged[..]);
        executor.map_rows_init(
            self.create_plan(),
            ((x_states, y_states), statistics),
            || {
                Ok((
                    LayerWorkspace::new(&self.x, x_nibbles)?,
                    LayerWorkspace::new(&self.y, y_nibbles)?,
                ))
            },
            |(x, y), ((x_states, y_states), (energies, round_counts, converged)), mut chunk| {
                for (offset, row) in chunk.rows.enumerate() {
                    let x_state = &mut x_states[offset * x_unit_count..][..x_unit_count];
                    let y_state = &mut y_states[offset * y_unit_count..][..y_unit_count];
                    dispatch!(simd => {
                        let convergence = self.recall_pair(simd, x, y, row, &mut chunk.poller)?;
                        round_counts[offset] = convergence.round_count as i64;
                        converged[offset] = convergence.converged;
                        energies[offset] = store_pair(simd, x, y, x_state, y_state);
                    });
                }
                Ok(())
            },
        )?;
        Ok(result)
    }

    fn check_shapes(&self) -> Result {
        if self.x.cues.is_none() && self.y.cues.is_none() {
            return Err(Error::Invalid(
                "x and y have no cues, expected cues for at least one".into(),
            ));
        }
        let pattern_count = self.x.patterns.pattern_count();
        check_size("the pattern count of y", self.y.patterns.pattern_count(), pattern_count)?;
        if let Some(cues) = self.x.cues {
            check_size("the column count of x", cues.column_count(), self.x.patterns.unit_count())?;
        }
        if let Some(cues) = self.y.cues {
            check_size("the row count of y", cues.row_count(), self.cue_count())?;
            check_size("the column count of y", cues.column_count(), self.y.patterns.unit_count())?;
        }
        Ok(())
    }

    /// Loads cue `row`, and updates the layers alternately until neither changes.
    #[simd]
    fn recall_pair<'a, S: Simd>(
        &self,
        simd: S,
        x: &mut LayerWorkspace<'a>,
        y: &mut LayerWorkspace<'a>,
        row: usize,
        poller: &mut InterruptPoller,
    ) -> Result<Convergence> {
        x.load_cue(simd, row);
        y.load_cue(simd, row);
        let (cued, other) = if self.x.cues.is_some() { (x, y) } else { (y, x) };
        let round_cycles = self.estimate_round_cycles();
        let mut round_count = 0;
        let mut converged = false;
        let mut cued_changed = true;
        while !converged && round_count < self.max_rounds {
            // Skip an update if its source layer is unchanged, since the result would be the same.
            let other_changed = cued_changed && other.update_from(simd, &cued.state);
            cued_changed =
                (other_changed || round_count == 0) && cued.update_from(simd, &other.state);
            converged = !other_changed && !cued_changed;
            round_count += 1;
            poller.record_cycles(round_cycles)?;
        }
        Ok(Convergence { round_count, converged })
    }
}

/// Writes the states of both layers, and returns their energy.
#[simd]
fn store_pair<'a, S: Simd>(
    simd: S,
    x: &mut LayerWorkspace<'a>,
    y: &mut LayerWorkspace<'a>,
    x_output: &mut [i8],
    y_output: &mut [i8],
) -> f64 {
    for (layer, output) in [(&mut *x, x_output), (&mut *y, y_output)] {
        layer.state.store(simd, output);
        if layer.spec.coding.arrays == OffValue::Zero {
            // A binary array stores an unknown unit as off. Reload it, so that the energy is that
            // of the returned state.
            layer.state.load(simd, output);
        }
    }
    let overlap_pairs = x.state.overlaps().iter().zip(y.state.overlaps());
    let negative_energy: i128 =
        overlap_pairs.map(|(&x, &y)| i128::from(i64::from(x) * i64::from(y))).sum();
    -negative_energy as f64
}

/// One thread's state and buffers for one layer.
struct LayerWorkspace<'a> {
    spec: &'a LayerSpec<'a>,
    state: LayerState<'a>,
    /// The units before the current update.
    previous_bits: PackedState,
    /// One set bit per unit.
    unit_mask: Vec<u32>,
    nibbles: &'a NibbleMatrix,
    tables: SignedSumTables,
    // Each update uses the narrowest type that cannot overflow.
    fields_i16: FieldBuffer<i16>,
    fields_i32: FieldBuffer<i32>,
    fields_i64: FieldBuffer<i64>,
}

impl<'a> LayerWorkspace<'a> {
    fn new(spec: &'a LayerSpec, nibbles: &'a NibbleMatrix) -> Result<Self> {
        Ok(Self {
            spec,
            state: LayerState::new(&spec.patterns.panels, spec.coding)?,
            previous_bits: PackedState::new(spec.patterns.unit_count())?,
            unit_mask: make_all_ones_row(spec.patterns.unit_count())?,
            nibbles,
            tables: SignedSumTables::new(spec.patterns.pattern_count())?,
            fields_i16: FieldBuffer::new(spec)?,
            fields_i32: FieldBuffer::new(spec)?,
            fields_i64: FieldBuffer::new(spec)?,
        })
    }

    #[inline(always)]
    fn load_cue<S: Simd>(&mut self, simd: S, row: usize) {
        match self.spec.cues {
            Some(cues) => self.state.load(simd, slice_from_row(cues, row)),
            None => self.state.clear(&self.unit_mask),
        }
    }

    /// Updates all units synchronously from the `source` layer, and returns whether any changed.
    #[simd]
    fn update_from<S: Simd>(&mut self, simd: S, source: &LayerState) -> bool {
        self.tables.set_weights(simd, source.overlaps());
        let max_field = self.tables.weight_l1_norm();
        let bits = &mut self.state.bits;
        self.previous_bits.copy_from(bits);
        let changed_count = if max_field < <i16 as Integer>::MAX {
            self.fields_i16.update_units(simd, &self.tables, self.nibbles, bits)
        } else if max_field < <i32 as Integer>::MAX {
            self.fields_i32.update_units(simd, &self.tables, self.nibbles, bits)
        } else {
            self.fields_i64.update_units(simd, &self.tables, self.nibbles, bits)
        };
        let min_unit_count = changed_count.saturating_mul(tuning::BAM_MIN_UNITS_PER_CHANGE.get());
        if min_unit_count > self.spec.patterns.unit_count() {
            self.state.update_overlaps(simd);
        } else if changed_count > 0 {
            self.state.update_changed_overlaps(simd, &self.previous_bits);
        }
        changed_count > 0
    }
}

/// A layer's local fields and thresholds in one integer type.
struct FieldBuffer<I> {
    local_fields: Matrix<I>,
    thresholds: IntegerThresholds<I>,
    /// The number of words that contain units.
    word_count: usize,
}

impl<I: Integer> FieldBuffer<I> {
    fn new(spec: &LayerSpec) -> Result<Self> {
        let unit_count = spec.patterns.unit_count();
        Ok(Self {
            local_fields: Matrix::zeros(1, get_word_count(unit_count) * WORD_BITS)?,
            thresholds: IntegerThresholds::new(&spec.thresholds, unit_count)?,
            word_count: unit_count.div_ceil(WORD_BITS),
        })
    }

    /// Computes the local fields, updates `state`, and returns the number of changed units.
    #[inline(always)]
    fn update_units<S: Simd>(
        &mut self,
        simd: S,
        tables: &SignedSumTables,
        nibbles: &NibbleMatrix,
        state: &mut PackedState,
    ) -> usize {
        tables.sum_all_columns(simd, nibbles, self.local_fields.row_mut(0));
        let field_words = &self.local_fields.row(0).as_chunks().0[..self.word_count];
        let inputs = field_words.iter().zip(self.thresholds.iter_words(0));
        let state_words = state.on_bits.iter_mut().zip(&mut state.off_bits);
        let mut changed_count = 0;
        for ((local_fields, thresholds), (on_bits, off_bits)) in inputs.zip(state_words) {
            let masks = thresholds.compute_on_off_masks(simd, local_fields);
            let changed_bits = masks.on & !*on_bits | masks.off & !*off_bits;
            changed_count += changed_bits.count_ones() as usize;
            *on_bits = *on_bits & !masks.off | masks.on;
            *off_bits = *off_bits & !masks.on | masks.off;
        }
        changed_count
    }
}

#[cfg(test)]
mod tests {
    use super::super::thresholds::TieRule;
    use super::*;

    fn create_layer<'a>(patterns: &'a Patterns, cues: Option<MatrixView<'a, i8>>) -> LayerSpec<'a> {
        let thresholds = Thresholds::new(patterns.unit_count(), &[0.0], &[0.0], TieRule::Keep);
        let coding = Coding::for_sign_arrays(OffValue::MinusOne);
        LayerSpec { patterns, coding, thresholds: thresholds.unwrap(), cues }
    }

    #[test]
    fn partial_cues_recall_stored_pairs() {
        // With 40,000 units in x, the local fields of y do not fit in 16 bits.
        for x_unit_count in [300, 40_000] {
            let x_patterns = Patterns::generate_random(4, x_unit_count, 0);
            let y_patterns = Patterns::generate_random(4, 150, 1);
            let mut cues = x_patterns.to_signs();
            for cue in cues.chunks_mut(x_unit_count) {
                cue[..100].fill(0);
            }
            let recall = BamRecall {
                x: create_layer(&x_patterns, Some(MatrixView::new(&cues, 4, x_unit_count))),
                y: create_layer(&y_patterns, None),
                max_rounds: 10,
            };
            let mut x_states = vec![0; 4 * x_unit_count];
            let mut y_states = vec![0; 4 * 150];
            let result = Executor::run_uninterrupted(2, |executor| {
                recall.run(executor, &mut x_states, &mut y_states).unwrap()
            });
            assert_eq!(x_states, x_patterns.to_signs());
            assert_eq!(y_states, y_patterns.to_signs());
            assert_eq!(result.round_counts, [2; 4]);
            assert_eq!(result.converged, [true; 4]);
        }
    }
}
