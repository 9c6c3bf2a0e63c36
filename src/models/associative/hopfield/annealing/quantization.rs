//! The choice of an integer type and of a *quantum*, the value that the integer 1 represents.
//!
//! If all terms of the energy are multiples of a common quantum, the conversion is exact. Otherwise
//! they are rounded to 2⁻³⁰ of the largest possible local field, or, if that is too coarse for the
//! small terms, to 2⁻⁶⁰ of the sum of all magnitudes.

use bytemuck::Zeroable;

use crate::error::{Result, check_size};
use crate::parallel::{Executor, RowPlan};
use crate::storage::allocation::allocate_zeros;
use crate::storage::csr::check_csr_indices;
use crate::storage::matrix::MatrixView;

/// The bounds in quanta leave a factor of 2 or more for rounding errors.
const MAX_I32_FIELD: f64 = (1_u64 << 30) as f64;
const MAX_I64_TOTAL: f64 = (1_u64 << 60) as f64;
/// A quarter of an integer is the smallest term of an integer QUBO or max-cut problem. Such problems
/// are worth exact 64-bit arithmetic, unlike floats that merely have few significant bits.
const MIN_I64_EXACT_QUANTUM: f64 = 0.25;
/// 32 bits are used if at most 1 in this many terms is smaller than [`MIN_TERM_QUANTA`].
const TERMS_PER_SMALL_TERM: usize = 100;
const MIN_TERM_QUANTA: f64 = 256.0;

/// Symmetric weights. The diagonal is ignored.
#[derive(Clone, Copy)]
pub(crate) enum RealWeights<'a> {
    Dense(MatrixView<'a, f64>),
    Sparse { row_starts: &'a [i64], columns: &'a [i64], values: &'a [f64] },
}

/// The terms of the energy, with consistent shapes.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    weights: RealWeights<'a>,
    pub(super) thresholds: &'a [f64],
}

impl<'a> Terms<'a> {
    pub(crate) fn new(weights: RealWeights<'a>, thresholds: &'a [f64]) -> Result<Self> {
        let unit_count = thresholds.len();
        match weights {
            RealWeights::Dense(matrix) => {
                check_size("the row count of weights", matrix.row_count(), unit_count)?;
                check_size("the column count of weights", matrix.column_count(), unit_count)?;
            }
            RealWeights::Sparse { row_starts, columns, values } => {
                check_size("the length of weights.indptr", row_starts.len(), unit_count + 1)?;
                check_csr_indices("weights", row_starts, columns, values.len(), unit_count)?;
            }
        }
        Ok(Self { weights, thresholds })
    }

    pub(crate) fn plan_rows(self) -> RowPlan {
        let unit_count = self.thresholds.len();
        let row_length = match self.weights {
            RealWeights::Dense(_) => unit_count,
            RealWeights::Sparse { values, .. } => values.len() / unit_count.max(1),
        };
        RowPlan::new(unit_count, 4 * (row_length + 4))
    }

    /// Calls `visit` with the column and the value of each nonzero weight of `unit`.
    #[inline(always)]
    pub(super) fn visit_weights(self, unit: usize, mut visit: impl FnMut(usize, f64)) {
        let visit_nonzero = |(column, &weight): (usize, &f64)| {
            if weight != 0.0 && column != unit {
                visit(column, weight);
            }
        };
        match self.weights {
            RealWeights::Dense(matrix) => {
                matrix.row(unit).iter().enumerate().for_each(visit_nonzero);
            }
            RealWeights::Sparse { row_starts, columns, values } => {
                let range = row_starts[unit] as usize..row_starts[unit + 1] as usize;
                let columns = columns[range.clone()].iter().map(|&column| column as usize);
                columns.zip(&values[range]).for_each(visit_nonzero);
            }
        }
    }

    /// Calls `visit` with the magnitude of each nonzero weight and threshold of `unit`.
    #[inline(always)]
    fn visit_magnitudes(self, unit: usize, mut visit: impl FnMut(f64)) {
        self.visit_weights(unit, |_, weight| visit(weight.abs()));
        if self.thresholds[unit] != 0.0 {
            visit(self.thresholds[unit].abs());
        }
    }

    fn map_units<R: Zeroable + Send>(
        self,
        executor: &mut Executor,
        compute: impl Fn(usize) -> R + Sync,
    ) -> Result<Vec<R>> {
        let mut results = allocate_zeros(self.thresholds.len(), 1)?;
        executor.map_rows(self.plan_rows(), results.as_mut_slice(), |results, chunk| {
            for (result, unit) in results.iter_mut().zip(chunk.rows) {
                *result = compute(unit);
            }
            Ok(())
        })?;
        Ok(results)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum IntegerType {
    I8,
    I16,
    I32,
    I64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Quantization {
    pub(super) integer_type: IntegerType,
    pub(super) quantum: f64,
    pub(super) is_exact: bool,
    /// The number of nonzero thresholds and weights. A weight counts in both of its rows.
    pub(super) term_count: usize,
}

impl Quantization {
    pub(super) fn new(executor: &mut Executor, terms: Terms) -> Result<Self> {
        let rows = terms.map_units(executor, |unit| {
            let (mut l1_norm, mut count) = (0.0, 0_usize);
            terms.visit_magnitudes(unit, |magnitude| {
                l1_norm += magnitude;
                count += 1;
            });
            (l1_norm, count)
        })?;
        let max_field = rows.iter().map(|&(l1_norm, _)| l1_norm).fold(0.0, f64::max);
        let total: f64 = rows.iter().map(|&(l1_norm, _)| l1_norm).sum();
        let term_count = rows.iter().map(|&(_, count)| count).sum();

        let min_i32_quantum = max_field / MAX_I32_FIELD;
        let min_i64_quantum = total / MAX_I64_TOTAL;
        let min_quantum = min_i32_quantum.min(MIN_I64_EXACT_QUANTUM).max(min_i64_quantum);
        if let Some(quantum) = find_common_divisor(executor, terms, min_quantum)? {
            let integer_type = match (max_field / quantum).round() {
                ..=127.0 => IntegerType::I8,
                ..=32767.0 => IntegerType::I16,
                ..=MAX_I32_FIELD => IntegerType::I32,
                _ => IntegerType::I64,
            };
            return Ok(Self { integer_type, quantum, is_exact: true, term_count });
        }
        let small_counts = terms.map_units(executor, |unit| {
            let mut count = 0;
            terms.visit_magnitudes(unit, |magnitude| {
                count += usize::from(magnitude < MIN_TERM_QUANTA * min_i32_quantum);
            });
            count
        })?;
        let is_i32_enough = small_counts.iter().sum::<usize>() <= term_count / TERMS_PER_SMALL_TERM;
        let (integer_type, quantum) = if is_i32_enough {
            (IntegerType::I32, min_i32_quantum)
        } else {
            (IntegerType::I64, min_i64_quantum)
        };
        Ok(Self { integer_type, quantum: quantum.next_up(), is_exact: false, term_count })
    }

    /// Chooses a quantum that divides 1, for dense integer weights of at most `max_weight`.
    pub(super) fn for_integer_weights(max_weight: usize, thresholds: &[f64]) -> Self {
        let unit_count = thresholds.len();
        let max_threshold = thresholds.iter().fold(0.0, |max, value| value.abs().max(max));
        let max_field = (max_weight * unit_count) as f64 + max_threshold;
        let min_i64_quantum = max_field * unit_count as f64 / MAX_I64_TOTAL;
        let is_exact =
            min_i64_quantum <= 1.0 && thresholds.iter().all(|value| value.fract() == 0.0);
        let quantum = if is_exact { 1.0 } else { min_i64_quantum.log2().ceil().exp2() };
        let fits_i32 = is_exact && max_field <= MAX_I32_FIELD;
        let integer_type = if fits_i32 { IntegerType::I32 } else { IntegerType::I64 };
        Self { integer_type, quantum, is_exact, term_count: max_weight * unit_count }
    }

    #[inline(always)]
    pub(super) fn quantize(self, value: f64) -> i64 {
        round_to_integer(value / self.quantum)
    }
}

/// `f64::round` is a library call on baseline x86-64.
#[inline(always)]
fn round_to_integer(value: f64) -> i64 {
    (value + 0.5_f64.next_down().copysign(value)) as i64
}

/// Returns the greatest common divisor of the terms, unless it is below `min_divisor`.
fn find_common_divisor(
    executor: &mut Executor,
    terms: Terms,
    min_divisor: f64,
) -> Result<Option<f64>> {
    let plan = terms.plan_rows();
    let mut poller = executor.monitor.create_poller();
    let mut divisor = 0.0_f64;
    for unit in 0..plan.row_count() {
        terms.visit_magnitudes(unit, |magnitude| {
            if magnitude == divisor || is_multiple(magnitude, divisor) {
                return;
            }
            // Euclid's algorithm is exact in floating point.
            let mut remainder = magnitude;
            while remainder > 0.0 {
                (divisor, remainder) = (remainder, divisor % remainder);
            }
        });
        if divisor > 0.0 && divisor < min_divisor {
            return Ok(None);
        }
        poller.record_cycles(plan.estimated_cycles() / plan.row_count())?;
    }
    Ok(Some(if divisor > 0.0 { divisor } else { 1.0 }))
}

#[inline(always)]
fn is_multiple(value: f64, divisor: f64) -> bool {
    round_to_integer(value / divisor) as f64 * divisor == value
}
