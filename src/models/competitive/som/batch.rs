//! The second half of the batch rule: filter the unit sums with the neighborhood, and divide.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lattice::Lattice;
use super::neighborhood::{Neighborhood, NeighborhoodKind};
use super::neighborhood_filter::{FilterOutput, apply_neighborhood_filter};
use super::unit_sums::check_sum_width;
use crate::dispatch;
use crate::error::{Result, check_size};
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;

/// A smaller denominator is dominated by rounding error, and is treated as zero.
const MIN_DENOMINATOR: f64 = 1e-250;

/// Returns the neighborhood-weighted mean of `sums` for each unit, in row-major order. A value
/// whose denominator is zero is copied from `units`.
pub(crate) fn compute_batch_update<T: Float>(
    executor: &mut Executor,
    units: MatrixView<T>,
    sums: MatrixView<f64>,
    lattice: Lattice,
    kind: NeighborhoodKind,
    sigma: f64,
) -> Result<Vec<T>> {
    check_size("the number of rows in units", units.row_count(), lattice.unit_count())?;
    check_size("the number of rows in sums", sums.row_count(), lattice.unit_count())?;
    check_sum_width(sums.column_count(), units.column_count())?;
    let log_cutoff = 1.1 * MIN_DENOMINATOR.ln();
    let neighborhood = Neighborhood::new(kind, sigma, log_cutoff, lattice.row_spacing());
    let mut means = allocate_zeros(units.row_count(), units.column_count())?;
    let output = FilterOutput {
        data: &mut means,
        stride: units.column_count(),
        write_row: &|unit, sums, means| {
            dispatch!(simd => divide_sums(simd, sums, units.row(unit), means));
        },
    };
    apply_neighborhood_filter(executor, lattice, neighborhood, sums, output)?;
    Ok(means)
}

/// Writes the quotients of one unit's `sums` to `means`, or `previous` where there is none.
#[simd]
fn divide_sums<T: Float, S: Simd>(_: S, sums: &[f64], previous: &[T], means: &mut [T]) {
    let (numerators, denominators) = sums.split_at(previous.len());
    let features = means.iter_mut().zip(numerators.iter().zip(previous));
    let compute_mean = |numerator: f64, denominator: f64, previous: T| {
        if denominator > MIN_DENOMINATOR { T::from_f64(numerator / denominator) } else { previous }
    };
    if let [denominator] = *denominators {
        for (mean, (&numerator, &previous)) in features {
            *mean = compute_mean(numerator, denominator, previous);
        }
    } else {
        for ((mean, (&numerator, &previous)), &denominator) in features.zip(denominators) {
            *mean = compute_mean(numerator, denominator, previous);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::models::competitive::som::unit_sums::{Assignments, UnitSums};
    use crate::storage::input_matrix::InputMatrix;

    #[test]
    fn bubble_update_averages_present_values_of_adjacent_units() {
        let assignments = Assignments {
            samples: InputMatrix::Dense(MatrixView::new(&[1.0, 2.0, 5.0, f32::NAN], 2, 2)),
            winners: &[0, 1],
            sample_weights: Some(&[1.0, 3.0]),
        };
        let units = MatrixView::new(&[9.0_f32; 8], 4, 2);
        let lattice = Lattice::create_rectangle(1, 4);
        let updated = Executor::run_uninterrupted(1, |executor| {
            let mut sums = [0.0; 16];
            UnitSums { values: &mut sums, width: 4 }.add_assignments(executor, assignments)?;
            let sums = MatrixView::new(&sums, 4, 4);
            compute_batch_update(executor, units, sums, lattice, NeighborhoodKind::Bubble, 1.0)
        });
        assert_eq!(updated.unwrap(), [4.0, 2.0, 4.0, 2.0, 5.0, 9.0, 9.0, 9.0]);
    }
}
