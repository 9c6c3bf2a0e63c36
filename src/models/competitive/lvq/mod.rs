//! Learning vector quantization (LVQ).

mod rule;
mod small_codebook;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::moving_prototypes::MovingPrototypes;
use crate::dispatch;
use crate::error::{Result, check_indices, check_size};
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::matrix::MatrixView;
pub(crate) use rule::{EpochInputs, EpochResult, Rule};

pub(crate) fn train_epoch<T: Float>(
    executor: &mut Executor,
    units: MatrixView<T>,
    inputs: &EpochInputs<T>,
) -> Result<EpochResult<T>> {
    let EpochInputs { samples, sample_classes, unit_classes, order, .. } = *inputs;
    check_size("the column count of samples", samples.column_count(), units.column_count())?;
    check_size("the length of sample_classes", sample_classes.len(), samples.row_count())?;
    check_size("the length of unit_classes", unit_classes.len(), units.row_count())?;
    check_indices("order", order, samples.row_count())?;
    if inputs.learning_rates.len() != 1 {
        let rate_count = inputs.learning_rates.len();
        check_size("the length of learning_rates", rate_count, samples.row_count())?;
    }
    // The two searches add the features in different orders, so the choice depends on nothing that
    // differs between machines. GLVQ moves twice as many units as the other rules.
    let is_generalized = matches!(inputs.rule, Rule::Glvq { .. });
    if units.row_count() <= small_codebook::MAX_UNITS / if is_generalized { 1 } else { 2 } {
        let mut poller = executor.monitor.create_poller();
        return dispatch!(simd => small_codebook::train_epoch(simd, units, inputs, &mut poller));
    }
    let selection = inputs.get_selection();
    let mut prototypes = MovingPrototypes::new(executor, units, units.row_count(), selection)?;
    let mut error_count = 0;
    for first_step in (0..order.len()).step_by(T::LANES) {
        let step_count = prototypes.scan_block(executor, samples, &order[first_step..])?;
        let rows = &order[first_step..][..step_count];
        error_count += dispatch!(simd => train_block(simd, &mut prototypes, inputs, rows));
    }
    Ok(EpochResult { weights: prototypes.into_weights(), error_count })
}

/// Applies the updates for the sample `rows` of one block, and returns the number of errors.
#[simd]
fn train_block<T: Float, S: Simd>(
    simd: S,
    prototypes: &mut MovingPrototypes<T>,
    inputs: &EpochInputs<T>,
    rows: &[i64],
) -> usize {
    let mut error_count = 0;
    for (lane, &row) in rows.iter().enumerate() {
        let matches = prototypes.find_matches(simd, lane);
        let update = inputs.compute_update(row as usize, matches);
        error_count += usize::from(update.is_misclassified);
        for index in 0..2 {
            if index < update.move_count {
                prototypes.move_unit(
                    simd,
                    matches[index].unit,
                    lane,
                    T::from_f64(update.rates[index]),
                );
            }
        }
    }
    error_count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_sample_of_a_block_sees_earlier_update() {
        // Unit 0 wins the second sample only because the first one has moved it from 0 to 2.
        let mut weights = [100.0_f64; 70];
        weights[..2].copy_from_slice(&[0.0, 10.0]);
        let mut unit_classes = [1; 70];
        unit_classes[0] = 0;
        let inputs = EpochInputs {
            samples: MatrixView::new(&[4.0, 5.5], 2, 1),
            sample_classes: &[0, 1],
            unit_classes: &unit_classes,
            order: &[0, 1],
            rule: Rule::Lvq1,
            learning_rates: &[0.5],
        };
        let units = MatrixView::new(&weights, 70, 1);
        let result =
            Executor::run_uninterrupted(1, |executor| train_epoch(executor, units, &inputs))
                .unwrap();
        assert_eq!(result.weights[..2], [0.25, 10.0]);
        assert_eq!(result.error_count, 1);
    }
}
