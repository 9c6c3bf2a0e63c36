//! Real symmetric weights, quantized so that their sums are exact.
//!
//! The weights into a unit are rounded to multiples of one power of two, about 2⁻⁵¹ times their L1
//! norm. The unit's local field then accumulates no rounding error over a long run, and does not
//! depend on the order of the additions.

use std::sync::OnceLock;

use super::coloring::Coloring;
use super::coupling_matrix::{CouplingMatrix, Edge};
use super::tile_weights::TileWeights;
use crate::error::{Result, check_size};
use crate::parallel::{Executor, RowPlan};
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::csr::check_csr_indices;
use crate::storage::matrix::{Matrix, MatrixView};

pub(crate) struct Couplings {
    pub(super) matrix: CouplingMatrix,
    /// For each unit, a bound on the quantization error of its local field. A local field within
    /// this distance of the threshold is a tie.
    pub(super) tolerances: Vec<f64>,
    pub(super) sampling_cache: SamplingCache,
}

/// Each part is computed when a sampler first needs it.
#[derive(Default)]
pub(super) struct SamplingCache {
    pub(super) coloring: OnceLock<Coloring>,
    pub(super) single_precision_weights: OnceLock<Option<TileWeights<f32>>>,
    pub(super) double_precision_weights: OnceLock<TileWeights<f64>>,
}

impl Couplings {
    /// Creates couplings from a square matrix, whose diagonal is ignored.
    pub(crate) fn from_dense(executor: &mut Executor, mut weights: Matrix<f64>) -> Result<Self> {
        let unit_count = weights.row_count();
        let mut poller = executor.monitor.create_poller();
        let mut l1_norms = allocate_zeros::<f64>(unit_count, 1)?;
        let mut nonzero_counts = allocate_zeros::<f64>(unit_count, 1)?;
        for unit in 0..unit_count {
            weights.row_mut(unit)[unit] = 0.0;
            let statistics = l1_norms.iter_mut().zip(&mut nonzero_counts);
            for (&weight, (l1_norm, nonzero_count)) in weights.row(unit).iter().zip(statistics) {
                *l1_norm += weight.abs();
                *nonzero_count += f64::from(weight != 0.0);
            }
            poller.record_cycles(unit_count)?;
        }
        let quantization = Quantization::new(l1_norms.into_iter().zip(nonzero_counts))?;
        let mut column_sums = allocate_zeros::<f64>(unit_count, 1)?;
        for unit in 0..unit_count {
            let columns = quantization.rounding_constants.iter().zip(&mut column_sums);
            for (weight, (&constant, column_sum)) in weights.row_mut(unit).iter_mut().zip(columns) {
                *weight = quantize_weight(*weight, constant);
                *column_sum += *weight;
            }
            poller.record_cycles(unit_count)?;
        }
        let matrix = CouplingMatrix::Dense { weights, column_sums };
        Ok(Self {
            matrix,
            tolerances: quantization.tolerances,
            sampling_cache: SamplingCache::default(),
        })
    }

    /// Creates couplings from a symmetric CSR matrix.
    pub(crate) fn from_csr(
        executor: &mut Executor,
        row_starts: &[i64],
        columns: &[i64],
        weights: &[f64],
    ) -> Result<Self> {
        let unit_count = row_starts.len().saturating_sub(1);
        check_csr_indices("weights", row_starts, columns, weights.len(), unit_count)?;
        let row_starts = try_collect_vec(row_starts.iter().map(|&start| start as usize))?;
        // By symmetry, the weights into a unit are those in its row.
        let quantization = Quantization::new(row_starts.array_windows().map(|&[start, end]| {
            let l1_norm = weights[start..end].iter().map(|weight| weight.abs()).sum();
            (l1_norm, (end - start) as f64)
        }))?;
        let mut edges = allocate_zeros(weights.len(), 1)?;
        let mut poller = executor.monitor.create_poller();
        for (source, &[start, end]) in (0..).zip(row_starts.array_windows()) {
            for index in start..end {
                let target = columns[index] as u32;
                let constant = quantization.rounding_constants[target as usize];
                let weight = quantize_weight(weights[index], constant);
                edges[index] = Edge { source, target, weight };
            }
            poller.record_cycles(8 * (end - start))?;
        }
        let matrix = CouplingMatrix::Sparse { row_starts, edges };
        Ok(Self {
            matrix,
            tolerances: quantization.tolerances,
            sampling_cache: SamplingCache::default(),
        })
    }

    pub(super) fn unit_count(&self) -> usize {
        self.tolerances.len()
    }
}

/// Each field has one entry per unit.
struct Quantization {
    /// The constants for [`quantize_weight`].
    rounding_constants: Vec<f64>,
    tolerances: Vec<f64>,
}

impl Quantization {
    /// `statistics` yields the L1 norm and the number of the weights into each unit.
    fn new(statistics: impl ExactSizeIterator<Item = (f64, f64)>) -> Result<Self> {
        let mut rounding_constants = allocate_zeros(statistics.len(), 1)?;
        let mut tolerances = allocate_zeros(statistics.len(), 1)?;
        for (unit, (l1_norm, weight_count)) in statistics.enumerate() {
            // Keeping only the exponent bits rounds down to a power of two.
            let power_of_two = f64::from_bits(l1_norm.to_bits() & f64::INFINITY.to_bits());
            rounding_constants[unit] = 6.0 * power_of_two;
            tolerances[unit] = 2.0 * f64::EPSILON * l1_norm * (weight_count + 1.0);
        }
        Ok(Self { rounding_constants, tolerances })
    }
}

/// Rounds `weight` to a multiple of the floating-point spacing at `rounding_constant`.
#[inline(always)]
pub(super) fn quantize_weight(weight: f64, rounding_constant: f64) -> f64 {
    weight + rounding_constant - rounding_constant
}

/// Copies a weight matrix. It may take gigabytes, so the copy is parallel and interruptible.
pub(crate) fn copy_square_matrix(
    executor: &mut Executor,
    weights: MatrixView<f64>,
    unit_count: usize,
) -> Result<Matrix<f64>> {
    check_size("the row count of weights", weights.row_count(), unit_count)?;
    check_size("the column count of weights", weights.column_count(), unit_count)?;
    let mut copy = Matrix::zeros(unit_count, unit_count)?;
    let plan = RowPlan::new(unit_count, unit_count);
    executor.map_rows(plan, (weights, copy.as_row_block_mut()), |(weights, mut copy), _| {
        for (offset, row) in weights.iter_rows().enumerate() {
            copy.padded_row_mut(offset)[..unit_count].copy_from_slice(row);
        }
        Ok(())
    })?;
    Ok(copy)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::RandomStream;

    #[test]
    fn quantized_sums_do_not_depend_on_order() {
        let values = RandomStream::new(0, 0).sample_floats::<f64>(40 * 40);
        let values: Vec<f64> = values.iter().map(|value| value / 3.0).collect();
        let couplings = Executor::run_uninterrupted(1, |executor| {
            let weights = copy_square_matrix(executor, MatrixView::new(&values, 40, 40), 40)?;
            Couplings::from_dense(executor, weights)
        });
        let CouplingMatrix::Dense { weights, column_sums } = couplings.unwrap().matrix else {
            unreachable!("from_dense returns a dense matrix")
        };
        for (column, &expected) in column_sums.iter().enumerate() {
            assert_eq!((0..40).rev().map(|row| weights.row(row)[column]).sum::<f64>(), expected);
        }
    }

    #[test]
    fn out_of_range_csr_column_is_invalid() {
        let result = Executor::run_uninterrupted(1, |executor| {
            Couplings::from_csr(executor, &[0, 1, 2], &[1, 2], &[1.0, 1.0])
        });
        assert!(matches!(result, Err(crate::error::Error::Invalid(_))));
    }
}
