//! Online steps on a codebook that is too small to share among threads.
//!
//! The time of such a step is mostly latency. The neighborhood is therefore tabulated in advance
//! for every offset from the winner, and one branchless pass updates the units and tracks
//! the nearest unit to the next sample. The result is the same as that of `shard`.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::inputs::EpochInputs;
use super::unit_rates::{UnitRates, compute_factors};
use crate::error::Result;
use crate::kernels::transpose::transpose;
use crate::models::competitive::som::lattice::{Axis, Lattice};
use crate::models::competitive::som::neighborhood::{Neighborhood, NeighborhoodKind};
use crate::neighbors::{Codebook, get_feature_mut};
use crate::parallel::InterruptPoller;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{get_lane_indices, load, splat, store};
use crate::simd::math::{STEPS_PER_FLUSH, flush_tiny_values};
use crate::simd::prefetch::prefetch_cache_line;
use crate::storage::allocation::try_collect_vec;
use crate::storage::matrix::Matrix;
use crate::tuning;

const PREFETCH_DISTANCE: usize = 4;

/// Returns whether the lattice is small, and its neighborhood is separable.
pub(super) fn is_suitable<T>(inputs: &EpochInputs<T>) -> bool {
    let Lattice { rows, columns, is_hexagonal } = inputs.lattice;
    rows.length + columns.length <= tuning::SOM_ONLINE_MAX_TABULATED_SIDE_SUM.get()
        && !(is_hexagonal && inputs.neighborhood == NeighborhoodKind::Bubble)
        && !inputs.order.is_empty()
}

/// Runs all steps of `inputs`, whose samples have no missing values.
#[simd]
pub(super) fn run_steps<T: Float, S: Simd>(
    simd: S,
    codebook: &mut Codebook<T>,
    inputs: &EpochInputs<T>,
    mut poller: InterruptPoller,
) -> Result {
    let lattice = inputs.lattice;
    let unit_count = lattice.unit_count();
    let blocks = &mut codebook.blocks;
    let coordinates =
        try_collect_vec((0..unit_count).map(|unit| lattice.get_row_and_column(unit)))?;
    let mut table = FactorTable::new(lattice)?;
    let mut rates = Matrix::zeros(1, unit_count + T::LANES)?;
    let rates = rates.padded_row_mut(0);
    let cycles_per_step = blocks.padded_mut().len() / 4 + 100;

    // Each iteration applies the previous step's rates, which start at 0.
    let step_count = inputs.order.len();
    let [mut previous_sample] = inputs.get_step_samples(0);
    for step in 0..=step_count {
        let [later_sample] = inputs.get_step_samples(step + PREFETCH_DISTANCE);
        prefetch_cache_line(later_sample.as_ptr());
        prefetch_cache_line(later_sample.as_ptr_range().end);
        let [sample] = inputs.get_step_samples(step);
        let winner = update_and_find_winner(simd, blocks, rates, previous_sample, sample);
        previous_sample = sample;
        if step == step_count {
            break;
        }
        if step.is_multiple_of(STEPS_PER_FLUSH) {
            flush_tiny_values(simd, blocks.padded_mut());
            poller.record_cycles(STEPS_PER_FLUSH * cycles_per_step)?;
        }
        if step.is_multiple_of(T::LANES) {
            table.fill(simd, inputs.neighborhood, &inputs.sigmas[step..]);
        }
        let learning_rate = T::from_f64(inputs.learning_rates[step]);
        let winner = coordinates[winner.min(unit_count - 1)];
        table.write_rates(simd, step % T::LANES, winner, learning_rate, rates);
    }
    Ok(())
}

/// The neighborhood's factors for `T::LANES` steps and every offset from the winner. Offset 0 has the
/// index `length − 1` of its axis.
struct FactorTable<T> {
    lattice: Lattice,
    /// One row per offset, and one column per step.
    row_factors: Matrix<T>,
    /// The same for whole column offsets. If the lattice is hexagonal, those that are half a column
    /// less follow in the second half of the rows.
    column_factors: Matrix<T>,
    /// The transpose of `column_factors`, followed by a vector of padding.
    step_column_factors: Matrix<T>,
}

impl<T: Float> FactorTable<T> {
    fn new(lattice: Lattice) -> Result<Self> {
        let offset_count =
            lattice.shift_period() * (2 * lattice.columns.length).next_multiple_of(T::LANES);
        Ok(Self {
            lattice,
            row_factors: Matrix::zeros(2 * lattice.rows.length, T::LANES)?,
            column_factors: Matrix::zeros(offset_count, T::LANES)?,
            step_column_factors: Matrix::zeros(T::LANES, offset_count + T::LANES)?,
        })
    }

    /// Computes the factors of the steps with the first `T::LANES` of `sigmas`.
    #[inline(never)]
    #[simd]
    fn fill<S: Simd>(&mut self, simd: S, kind: NeighborhoodKind, sigmas: &[f64]) {
        let lattice = self.lattice;
        let log_cutoff = UnitRates::<T>::MIN_RATE.ln();
        let [mut row_scales, mut column_scales, mut radii] = [[T::ZERO; 16]; 3];
        for (lane, &sigma) in sigmas.iter().take(T::LANES).enumerate() {
            let Neighborhood { exponent_scale, radius, .. } =
                Neighborhood::new(kind, sigma, log_cutoff, lattice.row_spacing());
            row_scales[lane] = T::from_f64(exponent_scale * lattice.row_spacing().powi(2));
            column_scales[lane] = T::from_f64(exponent_scale);
            radii[lane] = T::from_f64(radius as f64);
        }
        let (row_scales, column_scales) = (load(simd, &row_scales), load(simd, &column_scales));
        let radii = load(simd, &radii);
        let part_length = self.column_factors.padded_mut().len() / lattice.shift_period();
        for (shift, output) in self.column_factors.padded_mut().chunks_mut(part_length).enumerate()
        {
            write_axis_factors(simd, lattice.columns, shift, column_scales, radii, output);
        }
        let row_factors = self.row_factors.padded_mut();
        if lattice.rows == lattice.columns && !lattice.is_hexagonal {
            row_factors.copy_from_slice(&self.column_factors.view().data()[..row_factors.len()]);
        } else {
            write_axis_factors(simd, lattice.rows, 0, row_scales, radii, row_factors);
        }
        transpose(
            simd,
            self.column_factors.view(),
            &mut self.step_column_factors.as_row_block_mut(),
        );
    }

    /// Writes the rate of each unit at the table's `step` to `rates`, followed by a vector of zeros.
    #[inline(always)]
    fn write_rates<S: Simd>(
        &self,
        simd: S,
        step: usize,
        (winner_row, winner_column): (usize, usize),
        learning_rate: T,
        rates: &mut [T],
    ) {
        let Lattice { rows, columns, is_hexagonal } = self.lattice;
        let row_factors =
            &self.row_factors.view().data()[(rows.length - 1 - winner_row) * T::LANES + step..];
        let column_factors = self.step_column_factors.row(step);
        let shifted_start =
            if is_hexagonal { self.column_factors.row_count() / 2 + 1 - winner_row % 2 } else { 0 };
        // A row's last vector extends into the next row, so the last columns are written first.
        for column in (0..columns.length.div_ceil(T::LANES)).rev().map(|block| block * T::LANES) {
            let index = column + columns.length - 1 - winner_column;
            let starts = [index, index + shifted_start];
            let mut factors = load(simd, &column_factors[starts[winner_row % 2]..]);
            let mut next_factors = load(simd, &column_factors[starts[1 - winner_row % 2]..]);
            for row in 0..rows.length {
                let row_rates = factors * (row_factors[row * T::LANES] * learning_rate);
                store(
                    UnitRates::<T>::flush_negligible(simd, row_rates),
                    &mut rates[row * columns.length + column..],
                );
                std::mem::swap(&mut factors, &mut next_factors);
            }
        }
        store(splat(simd, T::ZERO), &mut rates[self.lattice.unit_count()..]);
    }
}

/// Writes one vector of factors per offset along `axis`. A `shift` of 1 lowers the offsets by ½.
#[inline(always)]
fn write_axis_factors<T: Float, S: Simd>(
    simd: S,
    axis: Axis,
    shift: usize,
    exponent_scales: Vector<T, S>,
    radii: Vector<T, S>,
    output: &mut [T],
) {
    let center = axis.length - 1;
    for offset in 0..axis.length {
        let distance = axis.compute_distance(offset as f64 + 0.5 * shift as f64);
        let factors = compute_factors::<T, S>(
            simd,
            splat(simd, T::from_f64(distance)),
            exponent_scales,
            radii,
        );
        store(factors, &mut output[(center - offset) * T::LANES..]);
        store(factors, &mut output[(center + offset + shift) * T::LANES..]);
    }
}

/// Moves the units toward `previous_sample` at `rates`, and returns the first unit that is then
/// nearest to `sample`.
#[inline(always)]
fn update_and_find_winner<T: Float, S: Simd>(
    simd: S,
    blocks: &mut Matrix<T>,
    rates: &[T],
    previous_sample: &[T],
    sample: &[T],
) -> usize {
    let block_count = blocks.row_count();
    let mut pass = Pass::<T, S> {
        previous_sample,
        sample,
        minima: splat(simd, T::INFINITY),
        best_units: splat(simd, T::ZERO),
        next_units: get_lane_indices::<T, S>(simd),
    };
    let mut blocks = blocks.as_row_block_mut();
    let mut first_block = 0;
    while first_block < block_count {
        let rates = &rates[first_block * T::LANES..];
        first_block += match block_count - first_block {
            4.. => pass.apply::<4>(simd, blocks.row_group_mut(first_block), rates),
            2.. => pass.apply::<2>(simd, blocks.row_group_mut(first_block), rates),
            _ => pass.apply::<1>(simd, blocks.row_group_mut(first_block), rates),
        };
    }
    let is_nearest = pass.minima.simd_eq(pass.minima.reduce_min());
    let lanes = is_nearest.to_bitmask();
    // Only a tie between lanes needs a second reduction, whose latency is long.
    let unit = if lanes.is_power_of_two() {
        pass.best_units[lanes.trailing_zeros() as usize % T::LANES]
    } else {
        is_nearest.select(pass.best_units, splat(simd, T::INFINITY)).reduce_min()
    };
    // At this magnitude the lowest bit is worth 1, which is faster than a saturating conversion.
    (unit.to_f64() + 1.0 / f64::EPSILON).to_bits() as u32 as usize
}

/// The state of [`update_and_find_winner`], with the nearest unit so far in each lane.
struct Pass<'a, T: Float, S: Simd> {
    previous_sample: &'a [T],
    sample: &'a [T],
    minima: Vector<T, S>,
    best_units: Vector<T, S>,
    next_units: Vector<T, S>,
}

impl<T: Float, S: Simd> Pass<'_, T, S> {
    /// Processes the next `BLOCKS` blocks, which share the loop over features, and returns `BLOCKS`.
    #[inline(always)]
    fn apply<const BLOCKS: usize>(
        &mut self,
        simd: S,
        blocks: [&mut [T]; BLOCKS],
        rates: &[T],
    ) -> usize {
        let rates = &rates[..BLOCKS * T::LANES];
        let feature_count = self.sample.len();
        let previous_sample = &self.previous_sample[..feature_count];
        let mut distances = [splat(simd, T::ZERO); BLOCKS];
        for feature in 0..feature_count {
            let previous_value = splat(simd, previous_sample[feature]);
            let value = splat(simd, self.sample[feature]);
            for block in 0..BLOCKS {
                let vector = get_feature_mut(blocks[block], feature, feature_count);
                let weights = load(simd, vector);
                let weights = (previous_value - weights)
                    .mul_add(load(simd, &rates[block * T::LANES..]), weights);
                store(weights, vector);
                distances[block] = (value - weights).mul_add(value - weights, distances[block]);
            }
        }
        for block in 0..BLOCKS {
            self.best_units =
                distances[block].simd_lt(self.minima).select(self.next_units, self.best_units);
            self.minima = self.minima.min(distances[block]);
            self.next_units += T::from_f64(T::LANES as f64);
        }
        BLOCKS
    }
}
