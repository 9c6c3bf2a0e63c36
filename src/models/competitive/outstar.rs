//! Grossberg's outstar, the output layer of a counterpropagation network.
//!
//! ```text
//! u_J += a·(y − u_J)        for the winner J of each sample
//! ```
//!
//! The learning rate of a unit's n-th update is at most 1/n. Its output therefore converges to the
//! mean of its targets in any sample order, and equals that mean if a = 1.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::{Result, check_indices, check_size};
use crate::parallel::InterruptPoller;
use crate::simd::float::Float;
use crate::simd::load_store::{load, load_partial, store};
use crate::storage::matrix::{Matrix, MatrixView};

#[derive(Clone, Copy)]
pub(crate) struct EpochInputs<'a, T> {
    pub(crate) targets: MatrixView<'a, T>,
    /// The winning unit of each sample.
    pub(crate) winners: &'a [i64],
    /// The sample index of each step.
    pub(crate) order: &'a [i64],
    pub(crate) learning_rate: f64,
}

/// `outputs` has one row per unit, and `win_counts` counts each unit's updates.
#[simd]
pub(crate) fn run_epoch<T: Float, S: Simd>(
    simd: S,
    outputs: &mut Matrix<T>,
    win_counts: &mut [i64],
    inputs: EpochInputs<T>,
    mut poller: InterruptPoller,
) -> Result {
    let EpochInputs { targets, winners, order, learning_rate } = inputs;
    check_size("the column count of targets", targets.column_count(), outputs.column_count())?;
    check_size("the length of winners", winners.len(), targets.row_count())?;
    check_size("the length of win_counts", win_counts.len(), outputs.row_count())?;
    check_indices("winners", winners, outputs.row_count())?;
    check_indices("order", order, targets.row_count())?;
    for &sample_index in order {
        let target = targets.row(sample_index as usize);
        let unit = winners[sample_index as usize] as usize;
        win_counts[unit] = win_counts[unit].saturating_add(1);
        let unit_rate = T::from_f64(learning_rate.min(1.0 / win_counts[unit] as f64));
        let output_chunks = outputs.padded_row_mut(unit).chunks_exact_mut(T::LANES);
        for (output_chunk, target_chunk) in output_chunks.zip(target.chunks(T::LANES)) {
            let current = load(simd, output_chunk);
            let target: T::Vector<S> = load_partial(simd, target_chunk);
            // At a rate of 1 the formula would round, so the target is copied.
            let updated = if unit_rate == T::ONE {
                target
            } else {
                (target - current).mul_add(unit_rate, current)
            };
            store(updated, output_chunk);
        }
        poller.record_cycles(target.len() / 4 + 10)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::Executor;

    #[test]
    fn unit_rate_of_one_gives_mean_of_targets() {
        let inputs = EpochInputs {
            targets: MatrixView::new(&[2.0, 7.0, 4.0], 3, 1),
            winners: &[0, 1, 0],
            order: &[2, 1, 0],
            learning_rate: 1.0,
        };
        crate::on_every_level!(simd => Executor::run_uninterrupted(1, |executor| {
            let mut outputs = Matrix::<f64>::zeros(2, 1).unwrap();
            let mut win_counts = [0; 2];
            let poller = executor.monitor.create_poller();
            run_epoch(simd, &mut outputs, &mut win_counts, inputs, poller).unwrap();
            assert_eq!(outputs.into_vec(), [3.0, 7.0]);
            assert_eq!(win_counts, [2, 1]);
        }));
    }
}
