//! The Mexican hat network, which enhances contrast by on-center, off-surround feedback.
//!
//! ```text
//! a_i ← clamp(C₁·Σ_(|k| ≤ R₁) a_(i+k) + C₂·Σ_(R₁ < |k| ≤ R₂) a_(i+k), 0, max_activation)
//! ```
//!
//! The rows of a tile lie in one buffer with R₂ padding units between them. The padding is clamped
//! to 0, so one vector loop serves rows of any length.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::parallel::{Executor, InterruptPoller, RowPlan};
use crate::simd::float::Float;
use crate::simd::load_store::{load, splat, store};
use crate::simd::math::{STEPS_PER_FLUSH, flush_tiny_values};
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::MatrixView;
use crate::{dispatch, tuning};

const LANES: usize = f64::LANES;
const VECTORS_PER_GROUP: usize = 4;
const GROUP_LENGTH: usize = VECTORS_PER_GROUP * LANES;

#[derive(Clone, Copy)]
pub(crate) struct MexicanHat {
    pub(crate) excitatory_radius: usize,
    pub(crate) inhibitory_radius: usize,
    pub(crate) excitation: f64,
    pub(crate) inhibition: f64,
    pub(crate) max_activation: f64,
    pub(crate) step_count: usize,
}

/// Row r starts at `inhibitory_radius + r·(unit_count + inhibitory_radius)` in each buffer.
struct Tile {
    activations: Vec<f64>,
    next_activations: Vec<f64>,
    /// `max_activation` for a unit, and 0 for padding.
    upper_bounds: Vec<f64>,
}

impl MexicanHat {
    /// Writes each row's activations after each of the last `snapshot_count` steps to `snapshots`.
    pub(crate) fn run(
        mut self,
        executor: &mut Executor,
        inputs: MatrixView<f64>,
        snapshot_count: usize,
        snapshots: &mut [f64],
    ) -> Result {
        let unit_count = inputs.column_count();
        self.inhibitory_radius = self.inhibitory_radius.min(unit_count - 1);
        self.excitatory_radius = self.excitatory_radius.min(self.inhibitory_radius);
        let stride = unit_count + self.inhibitory_radius;
        let rows_per_tile =
            (tuning::MEXICAN_HAT_UNITS_PER_TILE.get() / stride).clamp(1, inputs.row_count());
        let plan = self.plan_rows(inputs).align_chunks(rows_per_tile).with_progress(1);
        let create_tile = || {
            let length = rows_per_tile * stride + 2 * self.inhibitory_radius + GROUP_LENGTH;
            let mut upper_bounds = allocate_zeros(1, length)?;
            for row in upper_bounds[self.inhibitory_radius..].chunks_mut(stride).take(rows_per_tile)
            {
                row[..unit_count].fill(self.max_activation);
            }
            let activations = allocate_zeros(1, length)?;
            Ok(Tile { activations, next_activations: allocate_zeros(1, length)?, upper_bounds })
        };
        let data = (inputs, snapshots);
        executor.map_rows_init(plan, data, create_tile, |tile, (inputs, snapshots), mut chunk| {
            let outputs = snapshots.chunks_mut(rows_per_tile * snapshot_count * unit_count);
            for (inputs, snapshots) in inputs.row_chunks(rows_per_tile).zip(outputs) {
                dispatch!(simd => self.run_tile(simd, tile, inputs, snapshots, &mut chunk.poller))?;
            }
            Ok(())
        })
    }

    pub(crate) fn plan_rows(self, inputs: MatrixView<f64>) -> RowPlan {
        let unit_count = inputs.column_count();
        let cycles_per_step = unit_count * (self.inhibitory_radius.min(unit_count) + 4) / 4;
        // The bound keeps the total from overflowing.
        RowPlan::new(inputs.row_count(), cycles_per_step * self.step_count.min(1 << 16))
    }

    #[simd]
    fn run_tile<S: Simd>(
        self,
        simd: S,
        tile: &mut Tile,
        inputs: MatrixView<f64>,
        snapshots: &mut [f64],
        poller: &mut InterruptPoller,
    ) -> Result {
        let radius = self.inhibitory_radius;
        let unit_count = inputs.column_count();
        let stride = unit_count + radius;
        let snapshot_count = snapshots.len() / (inputs.row_count() * unit_count);
        for (row, values) in inputs.iter_rows().enumerate() {
            tile.activations[radius + row * stride..][..unit_count].copy_from_slice(values);
        }
        let length = (inputs.row_count() * stride - radius).next_multiple_of(GROUP_LENGTH);
        for remaining_steps in (0..self.step_count).rev() {
            let outputs = tile.next_activations[radius..][..length].as_chunks_mut().0;
            let upper_bounds = tile.upper_bounds[radius..][..length].as_chunks().0;
            for (group, (output, bounds)) in outputs.iter_mut().zip(upper_bounds).enumerate() {
                let window = &tile.activations[group * GROUP_LENGTH..][..2 * radius + GROUP_LENGTH];
                self.update_group(simd, window, bounds, output);
                poller.record_cycles(8 * radius + 16)?;
            }
            std::mem::swap(&mut tile.activations, &mut tile.next_activations);
            if (self.step_count - remaining_steps).is_multiple_of(STEPS_PER_FLUSH) {
                flush_tiny_values(simd, &mut tile.activations);
            }
            if remaining_steps < snapshot_count {
                let offset = (snapshot_count - 1 - remaining_steps) * unit_count;
                for (row, output) in snapshots.chunks_mut(snapshot_count * unit_count).enumerate() {
                    let values = &tile.activations[radius + row * stride..][..unit_count];
                    output[offset..][..unit_count].copy_from_slice(values);
                }
            }
        }
        Ok(())
    }

    /// Updates the units that `window` holds between two margins of `inhibitory_radius` units.
    #[inline(always)]
    fn update_group<S: Simd>(
        self,
        simd: S,
        window: &[f64],
        upper_bounds: &[f64; GROUP_LENGTH],
        output: &mut [f64; GROUP_LENGTH],
    ) {
        let center = self.inhibitory_radius;
        let mut sums = [splat(simd, 0.0_f64); VECTORS_PER_GROUP];
        for index in 0..VECTORS_PER_GROUP {
            sums[index] = load(simd, &window[center..][..GROUP_LENGTH][index * LANES..]);
            sums[index] *= self.excitation;
        }
        for offset in 0..center {
            let distance = offset + 1;
            let is_excitatory = distance <= self.excitatory_radius;
            let weight = if is_excitatory { self.excitation } else { self.inhibition };
            let left = &window[center - distance..][..GROUP_LENGTH];
            let right = &window[center + distance..][..GROUP_LENGTH];
            for index in 0..VECTORS_PER_GROUP {
                // Adding the two sides first keeps a symmetric input exactly symmetric.
                let pair = load(simd, &left[index * LANES..]) + load(simd, &right[index * LANES..]);
                sums[index] = pair.mul_add(weight, sums[index]);
            }
        }
        for index in 0..VECTORS_PER_GROUP {
            let clamped = sums[index].max(0.0).min(load(simd, &upper_bounds[index * LANES..]));
            store(clamped, &mut output[index * LANES..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adjacent_rows_do_not_interact() {
        let network = MexicanHat {
            excitatory_radius: 1,
            inhibitory_radius: 2,
            excitation: 1.0,
            inhibition: -1.0,
            max_activation: 3.0,
            step_count: 1,
        };
        let inputs = MatrixView::new(&[0.0, 0.0, 1.0, 4.0, 0.0, 0.0], 2, 3);
        let mut snapshots = [0.0; 6];
        Executor::run_uninterrupted(1, |executor| network.run(executor, inputs, 1, &mut snapshots))
            .unwrap();
        assert_eq!(snapshots, [0.0, 1.0, 1.0, 3.0, 3.0, 0.0]);
    }
}
