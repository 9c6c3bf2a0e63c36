//! Weights of the form `W = Q·Qᵀ` without the diagonal, where `Q` has few orthonormal columns.

use super::couplings::quantize_weight;
use crate::error::Result;
use crate::storage::allocation::try_collect_vec;
use crate::storage::matrix::{Matrix, MatrixView};

pub(crate) struct LowRankCouplings {
    /// `Q`, with one row per unit. It is quantized so that sums of its rows are exact.
    pub(super) basis: Matrix<f64>,
    /// The diagonal of `Q·Qᵀ`.
    pub(super) diagonal: Vec<f64>,
    /// A bound on the rounding error of a local field.
    pub(super) tolerance: f64,
}

impl LowRankCouplings {
    pub(crate) fn new(basis: MatrixView<f64>) -> Result<Self> {
        let unit_count = basis.row_count();
        // The L1 norm of a column is at most √N, so the spacing at this constant suits any sum.
        let rounding_constant = 3.0 * (unit_count.isqrt() + 1).next_power_of_two() as f64;
        let mut basis = Matrix::from_view(basis)?;
        for value in basis.padded_mut() {
            *value = quantize_weight(*value, rounding_constant);
        }
        let squared_norms = (0..unit_count).map(|unit| basis.row(unit).iter().map(|q| q * q).sum());
        let diagonal = try_collect_vec(squared_norms)?;
        let tolerance = 8.0 * f64::EPSILON * (unit_count * basis.column_count()) as f64;
        Ok(Self { basis, diagonal, tolerance })
    }
}
