//! The Madaline rule MRI. Each network is `hidden_count` consecutive units, combined by OR.
//!
//! ```text
//! target +1, no unit active:    the unit with the largest net input gets c = α·(1 − net)
//! target −1:                    every active unit gets c = α·(−1 − net)
//! ```

use fearless_simd::prelude::*;

use crate::models::linear::sample_reader::SampleReader;
use crate::simd::float::Float;
use crate::storage::matrix::RowBlockMut;

/// A step with `α·‖x‖²` of at least this increases the magnitude of the unit's error.
const STABILITY_LIMIT: f64 = 2.0;

/// Updates the network whose units are the `rows` of `weights`, and returns whether it was wrong.
#[inline(always)]
pub(super) fn update_network<T: Float, S: Simd>(
    simd: S,
    reader: &impl SampleReader<T>,
    weights: &mut RowBlockMut<T>,
    rows: std::ops::Range<usize>,
    target: f64,
    learning_rate: f64,
) -> bool {
    let mut max_row = rows.start;
    let mut max_net_input = f64::NEG_INFINITY;
    for row in rows {
        let unit_weights = weights.padded_row_mut(row);
        let net_input = reader.compute_net_input(simd, unit_weights).to_f64();
        if net_input >= 0.0 {
            if target > 0.0 {
                return false;
            }
            move_unit(simd, reader, unit_weights, target - net_input, learning_rate);
        }
        if net_input > max_net_input {
            max_row = row;
            max_net_input = net_input;
        }
    }
    if target < 0.0 {
        return max_net_input >= 0.0;
    }
    move_unit(simd, reader, weights.padded_row_mut(max_row), target - max_net_input, learning_rate);
    true
}

#[inline(always)]
fn move_unit<T: Float, S: Simd>(
    simd: S,
    reader: &impl SampleReader<T>,
    weights: &mut [T],
    error: f64,
    learning_rate: f64,
) {
    let squared_norm = reader.compute_squared_norm(simd).to_f64();
    let is_stable = learning_rate * squared_norm < STABILITY_LIMIT;
    let stable_rate = if is_stable { learning_rate } else { 1.0 / squared_norm };
    reader.add_to_weights(simd, weights, T::from_f64(stable_rate * error));
}
