//! The dense associative memory of Krotov and Hopfield, whose energy is `E = −Σ_p M_p^d`.
//!
//! A unit's local field is the energy with the unit off minus the energy with it on. With the step
//! `k = 1 + |y_i|`, it is a sum of finite differences of `M^d`:
//!
//! ```text
//! h_i               = Σ_p s_i(p)·first_difference_p − y_i·Σ_p second_difference_p
//! first_difference  = ((M + k)^d − (M − k)^d) / k
//! second_difference = ((M + k)^d + (M − k)^d) / 2 − M^d
//! ```
//!
//! It is computed in floating point. If its magnitude is below the rounding error bound, its sign
//! is recomputed with arbitrary-precision integers.

use std::collections::BTreeMap;

use fearless_simd::{f64x8, prelude::*};
use num_bigint::{BigInt, Sign};

use super::interface::LocalFields;
use crate::error::Result;
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::models::associative::layer_state::LayerState;
use crate::models::associative::patterns::Patterns;
use crate::simd::integer::extract_lane_mask;
use crate::simd::load_store::{get_lane_indices, store};
use crate::storage::bit_matrix::{BitMatrix, WORD_BITS};
use crate::storage::matrix::{Matrix, MatrixView};

const LANES: usize = 8;
const VECTORS_PER_WORD: usize = WORD_BITS / LANES;

pub(crate) struct PolynomialFields<'a> {
    /// One row per unit and one bit per pattern.
    unit_bits: MatrixView<'a, u32>,
    /// Computes the initial overlaps of each cue.
    initial_state: LayerState<'a>,
    pattern_count: usize,
    degree: u32,
    /// One row, padded to whole words. The padding holds arbitrary values.
    overlaps: Matrix<f64>,
    /// The step `k` for which the fields below are valid, or `None` after a flip.
    cached_step: Option<i8>,
    first_differences: Matrix<f64>,
    first_difference_sum: f64,
    second_difference_sum: f64,
    /// An upper bound on the rounding error of a local field.
    error_bound: f64,
}

impl<'a> PolynomialFields<'a> {
    pub(crate) fn new(
        patterns: &'a Patterns,
        transposed_patterns: &'a BitMatrix,
        degree: u32,
    ) -> Result<Self> {
        let coding = Coding::for_sign_arrays(OffValue::MinusOne);
        let padded_pattern_count = patterns.pattern_count().next_multiple_of(WORD_BITS);
        Ok(Self {
            unit_bits: transposed_patterns.view(),
            initial_state: LayerState::new(&patterns.panels, coding)?,
            pattern_count: patterns.pattern_count(),
            degree,
            overlaps: Matrix::zeros(1, padded_pattern_count)?,
            cached_step: None,
            first_differences: Matrix::zeros(1, padded_pattern_count)?,
            first_difference_sum: 0.0,
            second_difference_sum: 0.0,
            error_bound: 0.0,
        })
    }

    #[inline(always)]
    fn update_differences<S: Simd>(&mut self, simd: S, step: i8) {
        let pattern_count = self.pattern_count as f64;
        let k = f64::from(step);
        let zero = f64x8::splat(simd, 0.0);
        let mut first_sums = zero;
        let mut second_sums = zero;
        let mut magnitude_sums = zero;
        let mut pattern_indices = get_lane_indices::<f64, S>(simd);
        let overlap_chunks = self.overlaps.row(0).as_chunks::<LANES>().0;
        let outputs = self.first_differences.row_mut(0).as_chunks_mut::<LANES>().0;
        for (overlaps, output) in overlap_chunks.iter().zip(outputs) {
            // Padding lanes get an overlap and a step of 0, so they contribute nothing.
            let is_pattern = pattern_indices.simd_lt(pattern_count);
            let center = is_pattern.select(f64x8::from_slice(simd, overlaps), zero);
            let steps = is_pattern.select(f64x8::splat(simd, k), zero);
            let upper = center + steps;
            let lower = center - steps;
            let mut upper_power = upper;
            let mut center_power = center;
            let mut lower_power = lower;
            for _ in 1..self.degree {
                upper_power *= upper;
                center_power *= center;
                lower_power *= lower;
            }
            let first_differences = (upper_power - lower_power) * k.recip();
            store(first_differences, output);
            first_sums += first_differences;
            second_sums += (upper_power + lower_power) * 0.5 - center_power;
            magnitude_sums += upper_power.abs() + lower_power.abs();
            pattern_indices += LANES as f64;
        }
        self.cached_step = Some(step);
        self.first_difference_sum = first_sums.reduce_sum();
        self.second_difference_sum = second_sums.reduce_sum();
        // No intermediate sum exceeds a small multiple of `magnitude_sums`. If the floating-point
        // spacing there is below 1, all the integer arithmetic is exact.
        let ulp = 8.0 * magnitude_sums.reduce_sum() * f64::EPSILON;
        let operation_count = pattern_count + f64::from(self.degree);
        self.error_bound = if ulp < 1.0 { 0.0 } else { ulp * operation_count };
    }

    #[inline(always)]
    fn compute_local_field<S: Simd>(&mut self, simd: S, unit: usize, value: i8) -> f64 {
        let step = 1 + value.abs();
        if self.cached_step != Some(step) {
            self.update_differences(simd, step);
        }
        let zero = f64x8::splat(simd, 0.0);
        let mut sums = [zero; VECTORS_PER_WORD];
        let difference_words = self.first_differences.row(0).as_chunks::<WORD_BITS>().0;
        for (&word, differences) in self.unit_bits.row(unit).iter().zip(difference_words) {
            for vector in 0..VECTORS_PER_WORD {
                let differences = f64x8::from_slice(simd, &differences[vector * LANES..][..LANES]);
                let is_on = extract_lane_mask::<S, f64x8<S>>(simd, word, vector);
                sums[vector] += is_on.select(differences, zero);
            }
        }
        // The sum over the patterns in which the unit is on.
        let on_sum = ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum();
        let own_term = f64::from(value) * self.second_difference_sum;
        let local_field = 2.0 * on_sum - self.first_difference_sum - own_term;
        if local_field.abs() < self.error_bound {
            self.compute_exact_sign(unit, value)
        } else {
            local_field
        }
    }

    /// Returns the exact sign of a local field: −1, 0 or 1.
    #[cold]
    fn compute_exact_sign(&self, unit: usize, value: i8) -> f64 {
        let bits = self.unit_bits.row(unit);
        // The local field is `Σ coefficient·base^d`. Collecting equal bases cancels most terms.
        let mut coefficients = BTreeMap::<i64, i64>::new();
        for (pattern, &overlap) in self.overlaps.row(0)[..self.pattern_count].iter().enumerate() {
            let sign = 2 * i64::from(bits[pattern / WORD_BITS] >> (pattern % WORD_BITS) & 1) - 1;
            let overlap_without_unit = overlap as i64 - sign * i64::from(value);
            *coefficients.entry(overlap_without_unit + sign).or_default() += 1;
            *coefficients.entry(overlap_without_unit - sign).or_default() -= 1;
        }
        let local_field: BigInt = coefficients
            .into_iter()
            .filter(|&(_, coefficient)| coefficient != 0)
            .map(|(base, coefficient)| BigInt::from(base).pow(self.degree) * coefficient)
            .sum();
        match local_field.sign() {
            Sign::Minus => -1.0,
            Sign::NoSign => 0.0,
            Sign::Plus => 1.0,
        }
    }
}

impl LocalFields for PolynomialFields<'_> {
    #[inline(always)]
    fn load_state<S: Simd>(&mut self, simd: S, units: &UnitStates, _: usize) {
        self.initial_state.load(simd, &units.signs);
        let initial_overlaps = self.initial_state.overlaps();
        for (overlap, &initial_overlap) in self.overlaps.row_mut(0).iter_mut().zip(initial_overlaps)
        {
            *overlap = initial_overlap.into();
        }
        self.cached_step = None;
    }

    #[inline(always)]
    fn make_field_reader<S: Simd>(&mut self, simd: S) -> impl FnMut(usize, i8) -> f64 {
        #[inline(always)]
        move |unit, value| self.compute_local_field(simd, unit, value)
    }

    #[inline(always)]
    fn apply_flip<S: Simd>(&mut self, simd: S, unit: usize, value_change: i8) {
        let value_change = f64x8::splat(simd, value_change.into());
        let overlap_words = self.overlaps.row_mut(0).as_chunks_mut::<WORD_BITS>().0;
        for (&word, overlaps) in self.unit_bits.row(unit).iter().zip(overlap_words) {
            for (vector, overlaps) in overlaps.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                let is_on = extract_lane_mask::<S, f64x8<S>>(simd, word, vector);
                let overlap_changes = is_on.select(value_change, -value_change);
                store(f64x8::from_slice(simd, overlaps) + overlap_changes, overlaps);
            }
        }
        self.cached_step = None;
    }

    #[inline(always)]
    fn compute_energy<S: Simd>(&mut self, _: S, _: &UnitStates) -> f64 {
        let compute_power = |&base: &f64| (1..self.degree).fold(base, |power, _| power * base);
        -self.overlaps.row(0)[..self.pattern_count].iter().map(compute_power).sum::<f64>()
    }

    fn estimate_visit_cycles(&self) -> usize {
        // Any visit may be a near-tie that needs the expensive exact sign.
        let near_tie_cycles = if self.error_bound > 0.0 { 4 * self.pattern_count } else { 0 };
        self.pattern_count / 4 + 30 + near_tie_cycles
    }

    fn estimate_flip_cycles(&self) -> usize {
        self.pattern_count * (self.degree as usize + 4) / 3 + 50
    }
}
