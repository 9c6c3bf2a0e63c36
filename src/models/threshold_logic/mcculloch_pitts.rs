//! One McCulloch-Pitts unit with absolute inhibition.

use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;

/// The unit fires if at least `threshold` excitatory inputs and no inhibitory input are 1.
#[derive(Clone, Copy)]
pub(crate) struct McCullochPitts {
    /// The inputs after the first `excitatory_count` are inhibitory.
    pub(crate) excitatory_count: usize,
    pub(crate) threshold: usize,
}

impl McCullochPitts {
    /// Returns the unit's output for each row of 0/1 `inputs`.
    pub(crate) fn evaluate_rows(
        self,
        executor: &mut Executor,
        inputs: MatrixView<i8>,
    ) -> Result<Vec<i8>> {
        let excitatory_count = self.excitatory_count.min(inputs.column_count());
        let mut outputs = allocate_zeros(inputs.row_count(), 1)?;
        let plan = RowPlan::new(inputs.row_count(), inputs.column_count() / 8 + 8);
        executor.map_rows(plan, (inputs, &mut outputs[..]), |(inputs, outputs), _| {
            for (row, output) in inputs.iter_rows().zip(outputs) {
                let (excitatory, inhibitory) = row.split_at(excitatory_count);
                let is_excited = count_active_inputs(excitatory) >= self.threshold;
                let is_uninhibited = count_active_inputs(inhibitory) == 0;
                *output = i8::from(is_excited & is_uninhibited);
            }
            Ok(())
        })?;
        Ok(outputs)
    }
}

#[inline(always)]
fn count_active_inputs(inputs: &[i8]) -> usize {
    // The sum of a chunk fits in a byte, so the compiler can vectorize it with byte lanes.
    let sum_chunk = |chunk: &[i8]| chunk.iter().fold(0_u8, |sum, &bit| sum.wrapping_add(bit as u8));
    inputs.chunks(128).map(|chunk| usize::from(sum_chunk(chunk))).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inhibitory_input_prevents_firing() {
        let unit = McCullochPitts { excitatory_count: 2, threshold: 2 };
        let inputs = MatrixView::new(&[1, 1, 0, 1, 0, 0, 1, 1, 1], 3, 3);
        let outputs =
            Executor::run_uninterrupted(1, |executor| unit.evaluate_rows(executor, inputs));
        assert_eq!(outputs.unwrap(), [1, 0, 0]);
    }
}
