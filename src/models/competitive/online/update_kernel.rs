//! One pass over the codebook, which applies the updates of one step block and computes the
//! distances for the next while the weights are in the cache.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::inputs::FeatureGroup;
use crate::neighbors::load_feature;
use crate::simd::float::Float;
use crate::simd::has_512_bit_registers;
use crate::simd::load_store::{load, splat, store};
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::{Matrix, RowBlockMut};

// The sizes of the register tiles, which are as large as the register file allows.
const FEATURES_PER_UPDATE_TILE: usize = 6;
const SAMPLES_PER_DISTANCE_TILE: usize = 4;

/// `STEPS` updates `w += rate·rate_factor·(x − w)`, and then `‖y − w‖²` for each next sample y.
pub(super) struct UpdatePass<'a, T, const STEPS: usize> {
    pub(super) samples: [&'a [T]; STEPS],
    pub(super) next_samples: Option<[&'a [T]; STEPS]>,
    /// For each step, one rate per unit.
    pub(super) rates: [&'a [T]; STEPS],
    /// Used only if `STEPS` is 1.
    pub(super) feature_groups: &'a [FeatureGroup<T>],
}

impl<T: Float, const STEPS: usize> UpdatePass<'_, T, STEPS> {
    /// Updates the codebook `blocks`, and writes one row of `distances` for each next sample.
    #[simd]
    pub(super) fn apply<S: Simd>(
        &self,
        simd: S,
        blocks: &mut RowBlockMut<T>,
        distances: &mut Matrix<T>,
    ) {
        let block_count = blocks.row_range().len();
        // Blocks are grouped only if the accumulators of the whole group fit in registers.
        let can_group = has_512_bit_registers::<S>() || STEPS == 1;
        let mut first_block = 0;
        while first_block < block_count {
            first_block += match block_count - first_block {
                4.. if can_group => self.apply_group::<S, 4>(simd, blocks, first_block, distances),
                2.. if can_group => self.apply_group::<S, 2>(simd, blocks, first_block, distances),
                _ => self.apply_group::<S, 1>(simd, blocks, first_block, distances),
            };
        }
    }

    /// Processes `BLOCKS` blocks from `first_block`, and returns `BLOCKS`.
    #[inline(always)]
    fn apply_group<S: Simd, const BLOCKS: usize>(
        &self,
        simd: S,
        blocks: &mut RowBlockMut<T>,
        first_block: usize,
        distances: &mut Matrix<T>,
    ) -> usize {
        const { assert!(STEPS == 1 || STEPS.is_multiple_of(SAMPLES_PER_DISTANCE_TILE)) };
        let first_unit = (blocks.row_range().start + first_block) * T::LANES;
        let mut group = blocks.row_group_mut::<BLOCKS>(first_block);
        self.update_group(simd, &mut group, first_unit);

        let Some(next_samples) = &self.next_samples else { return BLOCKS };
        let group = group.map(|block| &*block);
        if STEPS == 1 {
            compute_distance_tile(simd, group, [next_samples[0]], distances, 0, first_block);
        } else {
            let tiles = next_samples.as_chunks::<SAMPLES_PER_DISTANCE_TILE>().0;
            for (tile, &samples) in tiles.iter().enumerate() {
                let first_row = tile * SAMPLES_PER_DISTANCE_TILE;
                compute_distance_tile(simd, group, samples, distances, first_row, first_block);
            }
        }
        BLOCKS
    }

    /// Applies each step that has a nonzero rate for some unit of `group`.
    #[inline(always)]
    fn update_group<S: Simd, const BLOCKS: usize>(
        &self,
        simd: S,
        group: &mut [&mut [T]; BLOCKS],
        first_unit: usize,
    ) {
        let mut rates = self.rates;
        let mut step_mask = 0;
        for step in 0..STEPS {
            rates[step] = &rates[step][first_unit..][..BLOCKS * T::LANES];
            let mut max_rates = load(simd, rates[step]);
            for block in 1..BLOCKS {
                max_rates = max_rates.max(load(simd, &rates[step][block * T::LANES..]));
            }
            step_mask |= u64::from(max_rates.simd_gt(T::ZERO).any_true()) << step;
        }
        if step_mask == 0 {
            return;
        }
        if STEPS == 1 {
            return self.apply_single_step(simd, group, rates[0]);
        }
        let feature_count = self.samples[0].len();
        let mut feature = 0;
        while feature < feature_count {
            feature += match feature_count - feature {
                FEATURES_PER_UPDATE_TILE.. => self
                    .update_tile::<S, BLOCKS, FEATURES_PER_UPDATE_TILE>(
                        simd, group, feature, &rates, step_mask,
                    ),
                3.. => self.update_tile::<S, BLOCKS, 3>(simd, group, feature, &rates, step_mask),
                _ => self.update_tile::<S, BLOCKS, 1>(simd, group, feature, &rates, step_mask),
            };
        }
    }

    #[inline(always)]
    fn apply_single_step<S: Simd>(&self, simd: S, group: &mut [&mut [T]], rates: &[T]) {
        for FeatureGroup { features, rate_factor } in self.feature_groups {
            for (block, rates) in group.iter_mut().zip(rates.chunks_exact(T::LANES)) {
                let rate = load(simd, rates) * *rate_factor;
                let vectors = block[features.start * T::LANES..].chunks_exact_mut(T::LANES);
                for (vector, &value) in vectors.zip(&self.samples[0][features.clone()]) {
                    let weights = load(simd, vector);
                    store((splat(simd, value) - weights).mul_add(rate, weights), vector);
                }
            }
        }
    }

    /// Applies the steps in `step_mask` to `FEATURES` features from `first_feature`, and returns
    /// `FEATURES`.
    #[inline(always)]
    fn update_tile<S: Simd, const BLOCKS: usize, const FEATURES: usize>(
        &self,
        simd: S,
        group: &mut [&mut [T]; BLOCKS],
        first_feature: usize,
        rates: &[&[T]; STEPS],
        step_mask: u64,
    ) -> usize {
        let mut tile = [[splat(simd, T::ZERO); BLOCKS]; FEATURES];
        for block in 0..BLOCKS {
            let weights = &group[block][first_feature * T::LANES..][..FEATURES * T::LANES];
            for feature in 0..FEATURES {
                tile[feature][block] = load(simd, &weights[feature * T::LANES..]);
            }
        }
        for step in iter_set_bits(step_mask) {
            // The remainder changes no index, but lets the compiler remove the bounds checks.
            let step = step % STEPS;
            let values = &self.samples[step][first_feature..first_feature + FEATURES];
            let step_rates = rates[step];
            for feature in 0..FEATURES {
                let value = splat(simd, values[feature]);
                for block in 0..BLOCKS {
                    let rate = load(simd, &step_rates[block * T::LANES..]);
                    let weights = tile[feature][block];
                    tile[feature][block] = (value - weights).mul_add(rate, weights);
                }
            }
        }
        for block in 0..BLOCKS {
            let weights = &mut group[block][first_feature * T::LANES..][..FEATURES * T::LANES];
            for feature in 0..FEATURES {
                store(tile[feature][block], &mut weights[feature * T::LANES..]);
            }
        }
        FEATURES
    }
}

/// Writes the squared distances from `samples` to the units of `group`. In `distances`, the tile
/// starts at row `first_row` and at the first unit of `first_block`.
#[inline(always)]
fn compute_distance_tile<T: Float, S: Simd, const BLOCKS: usize, const SAMPLES: usize>(
    simd: S,
    group: [&[T]; BLOCKS],
    mut samples: [&[T]; SAMPLES],
    distances: &mut Matrix<T>,
    first_row: usize,
    first_block: usize,
) {
    // Equal lengths remove the bounds checks from the loop over features.
    let feature_count = samples[0].len();
    for sample in 0..SAMPLES {
        samples[sample] = &samples[sample][..feature_count];
    }
    let mut sums = [[splat(simd, T::ZERO); SAMPLES]; BLOCKS];
    for feature in 0..feature_count {
        let mut weights = [splat(simd, T::ZERO); BLOCKS];
        for block in 0..BLOCKS {
            weights[block] = load_feature(simd, group[block], feature, feature_count);
        }
        for sample in 0..SAMPLES {
            let value = splat(simd, samples[sample][feature]);
            for block in 0..BLOCKS {
                let difference = value - weights[block];
                sums[block][sample] = difference.mul_add(difference, sums[block][sample]);
            }
        }
    }
    for sample in 0..SAMPLES {
        let row = distances.padded_row_mut(first_row + sample);
        let output = &mut row[first_block * T::LANES..][..BLOCKS * T::LANES];
        for block in 0..BLOCKS {
            store(sums[block][sample], &mut output[block * T::LANES..]);
        }
    }
}
