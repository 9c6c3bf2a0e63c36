//! A Markov chain that updates one color at a time, with SIMD within a tile and threads across
//! tiles.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::acceptance::Acceptance;
use super::chain::{ChainConfig, MarkovChain, Measurement, References, count_set_bits};
use crate::dispatch;
use crate::error::Result;
use crate::kernels::variates::VariateKey;
use crate::models::associative::hopfield::dynamics::state::Cue;
use crate::models::associative::hopfield::network::Hopfield;
use crate::models::associative::hopfield::tile_weights::{
    PADDING, Sources, TILE_UNITS, TileVectors, TileWeights,
};
use crate::models::associative::layer_state::compute_bit_overlap;
use crate::parallel::{Executor, InterruptPoller, ProgressMonitor};
use crate::random::RandomStream;
use crate::simd::float::Float;
use crate::simd::load_store::{load, splat, store};
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::bit_matrix::WORD_BITS;
use crate::storage::matrix::Matrix;
use crate::tuning;

/// Each block of this many tiles has its own random stream and partial sums, which makes the
/// result independent of the thread count. It also keeps single-precision sums exact.
const BLOCK_TILES: usize = 64;

/// The number of tiles whose noise is generated together.
const NOISE_TILES: usize = 8;

/// The columns of a block's partial sums. One overlap per reference follows them.
const ENERGY_CHANGE: usize = 0;
const VALUE_SUM: usize = 1;
const FIRST_OVERLAP: usize = 2;

pub(super) struct TiledChain<'a, T> {
    kernel: TileKernel<'a, T>,
    config: ChainConfig,
    poller: InterruptPoller<'a>,
    /// One row, with the sign at each position.
    signs: Matrix<T>,
    /// One word per tile.
    on_bits: Vec<u32>,
    /// One stream per block.
    streams: Vec<RandomStream>,
    /// One row per block.
    partial_sums: Vec<f64>,
    energy: f64,
}

/// The read-only data of a chain.
struct TileKernel<'a, T> {
    weights: &'a TileWeights<T>,
    network: Hopfield<'a>,
    cue: &'a [i8],
    off_value: T,
    /// The external input minus the threshold at each position. Empty if all are 0.
    biases: Vec<T>,
    /// The lanes of each tile that hold a unit.
    unit_masks: Vec<u32>,
    /// One row per reference, with one word per tile.
    references: Vec<u32>,
}

/// Consecutive tiles of one color, with one stream and one row of sums per block.
struct TileRange<'a, T> {
    first_tile: usize,
    signs: &'a mut [T],
    on_bits: &'a mut [u32],
    streams: &'a mut [RandomStream],
    partial_sums: &'a mut [f64],
}

impl<T> TileRange<'_, T> {
    /// Splits the range into ranges of `block_count` blocks.
    #[inline(always)]
    fn split_blocks(&mut self, block_count: usize) -> impl Iterator<Item = TileRange<'_, T>> {
        let tile_count = block_count * BLOCK_TILES;
        let sums_per_block = self.partial_sums.len() / self.streams.len();
        let tiles = (self.first_tile..)
            .step_by(tile_count)
            .zip(self.signs.chunks_mut(tile_count * TILE_UNITS))
            .zip(self.on_bits.chunks_mut(tile_count));
        let blocks = self
            .streams
            .chunks_mut(block_count)
            .zip(self.partial_sums.chunks_mut(block_count * sums_per_block));
        tiles.zip(blocks).map(|(((first_tile, signs), on_bits), (streams, partial_sums))| {
            TileRange { first_tile, signs, on_bits, streams, partial_sums }
        })
    }
}

impl<'a, T: Float> TiledChain<'a, T> {
    pub(super) fn new(
        weights: &'a TileWeights<T>,
        network: &Hopfield<'a>,
        config: ChainConfig,
        references: References,
        cue: Cue<'a>,
        monitor: &'a ProgressMonitor<'a>,
    ) -> Result<Self> {
        let mut poller = monitor.create_poller();
        let kernel = TileKernel::new(weights, network, references, cue.values, &mut poller)?;
        let units = weights.units.as_flattened();
        let mut signs = Matrix::zeros(1, units.len())?;
        for (sign, &unit) in signs.row_mut(0).iter_mut().zip(units) {
            if unit != PADDING {
                *sign = T::from_f64(kernel.get_initial_sign(unit as usize).into());
            }
        }
        let block_count: usize =
            weights.color_tiles.iter().map(|tiles| tiles.len().div_ceil(BLOCK_TILES)).sum();
        let chain_seed = config.create_stream(cue.row).sample_below(usize::MAX) as u64;
        let streams = (0..block_count).map(|block| RandomStream::new(chain_seed, block as u64));
        Ok(Self {
            energy: dispatch!(simd => kernel.compute_energy(simd, signs.row(0))),
            on_bits: allocate_zeros(weights.units.len(), 1)?,
            streams: try_collect_vec(streams)?,
            partial_sums: allocate_zeros(block_count, FIRST_OVERLAP + references.indices.len())?,
            kernel,
            config,
            poller,
            signs,
        })
    }
}

impl<T: Float> MarkovChain for TiledChain<'_, T> {
    fn run_sweep(
        &mut self,
        temperature: f64,
        mut executor: Option<&mut Executor>,
        overlaps: &mut [f64],
    ) -> Result<Measurement> {
        let kernel = &self.kernel;
        let acceptance = self.config.create_acceptance(temperature, kernel.network.coding.units);
        let sums_per_block = FIRST_OVERLAP + overlaps.len();
        let tile_cycles =
            kernel.weights.estimate_sweep_cycles() / self.on_bits.len() + 2 * overlaps.len();
        let mut first_block = 0;
        for tiles in &kernel.weights.color_tiles {
            let block_count = tiles.len().div_ceil(BLOCK_TILES);
            let (before, remaining) = self.signs.row_mut(0).split_at_mut(tiles.start * TILE_UNITS);
            let (signs, after) = remaining.split_at_mut(tiles.len() * TILE_UNITS);
            let sources = Sources { before, after, after_start: tiles.end * TILE_UNITS };
            let mut color = TileRange {
                first_tile: tiles.start,
                signs,
                on_bits: &mut self.on_bits[tiles.clone()],
                streams: &mut self.streams[first_block..][..block_count],
                partial_sums: &mut self.partial_sums[first_block * sums_per_block..]
                    [..block_count * sums_per_block],
            };
            first_block += block_count;
            let update_range = |mut range: TileRange<T>| {
                for block in range.split_blocks(1) {
                    dispatch!(simd => kernel.update_block(simd, acceptance, sources, block));
                }
            };
            let cycles = tiles.len() * tile_cycles;
            if let Some(executor) = &mut executor {
                let grain_size = tuning::SAMPLING_MIN_CYCLES_PER_THREAD.get();
                let part_count = executor.choose_thread_count(cycles, grain_size);
                let parts = color.split_blocks(block_count.div_ceil(part_count));
                executor.fork_join(parts, update_range);
            } else {
                update_range(color);
                self.poller.record_cycles(cycles)?;
            }
        }
        if let Some(executor) = executor {
            executor.finish_step(self.on_bits.len() * tile_cycles)?;
        }
        let sum_column =
            |column: usize| self.partial_sums[column..].iter().step_by(sums_per_block).sum::<f64>();
        let unit_count = kernel.cue.len() as f64;
        for (overlap, column) in overlaps.iter_mut().zip(FIRST_OVERLAP..) {
            *overlap = sum_column(column) / unit_count;
        }
        self.energy += sum_column(ENERGY_CHANGE);
        Ok(Measurement { energy: self.energy, magnetization: sum_column(VALUE_SUM) / unit_count })
    }

    fn estimate_sweep_cycles(&self) -> usize {
        self.kernel.weights.estimate_sweep_cycles()
    }

    fn on_bits(&self) -> &[u32] {
        &self.on_bits
    }

    fn store(&self, output: &mut [i8]) {
        let off_value = self.kernel.network.coding.arrays;
        for (&sign, &unit) in self.signs.row(0).iter().zip(self.kernel.weights.units.as_flattened())
        {
            if unit != PADDING {
                output[unit as usize] = off_value.get_value(get_sign(sign));
            }
        }
    }
}

#[inline(always)]
fn get_sign<T: Float>(value: T) -> i8 {
    i8::from(value > T::ZERO) - i8::from(value < T::ZERO)
}

/// Returns one bit per lane, which is set if the lane holds a unit that satisfies `predicate`.
fn pack_tile(units: &[u32; TILE_UNITS], predicate: impl Fn(usize) -> bool) -> u32 {
    let is_set = |&unit: &u32| u32::from(unit != PADDING && predicate(unit as usize));
    units.iter().rfold(0, |bits, unit| bits << 1 | is_set(unit))
}

impl<'a, T: Float> TileKernel<'a, T> {
    fn new(
        weights: &'a TileWeights<T>,
        network: &Hopfield<'a>,
        references: References,
        cue: &'a [i8],
        poller: &mut InterruptPoller,
    ) -> Result<Self> {
        let tiles = &weights.units;
        let mut kernel = Self {
            weights,
            network: *network,
            cue,
            off_value: T::from_f64((network.coding.units as i8).into()),
            biases: Vec::new(),
            unit_masks: try_collect_vec(tiles.iter().map(|units| pack_tile(units, |_| true)))?,
            references: allocate_zeros(references.indices.len(), tiles.len())?,
        };
        for (words, &index) in kernel.references.chunks_mut(tiles.len()).zip(references.indices) {
            let bits = references.states.row(index as usize);
            let is_on = |unit: usize| bits[unit / WORD_BITS] >> (unit % WORD_BITS) & 1 == 1;
            for (word, units) in words.iter_mut().zip(tiles) {
                *word = pack_tile(units, is_on);
            }
            poller.record_cycles(4 * cue.len())?;
        }
        let thresholds = network.thresholds;
        if network.input_strength != 0.0 || (0..cue.len()).any(|u| thresholds.get_value(u) != 0.0) {
            let get_bias = |&unit: &u32| match unit {
                PADDING => T::ZERO,
                _ => T::from_f64(
                    kernel.get_input(unit as usize) - thresholds.get_value(unit as usize),
                ),
            };
            kernel.biases = try_collect_vec(tiles.as_flattened().iter().map(get_bias))?;
        }
        Ok(kernel)
    }

    #[inline(always)]
    fn get_initial_sign(&self, unit: usize) -> i8 {
        self.network.coding.arrays.get_sign(self.cue[unit])
    }

    #[inline(always)]
    fn get_input(&self, unit: usize) -> f64 {
        let value = self.network.coding.units.get_value(self.get_initial_sign(unit));
        self.network.input_strength * f64::from(value)
    }

    /// Returns the energy without the threshold and external input terms.
    #[simd]
    fn compute_energy<S: Simd>(&self, simd: S, signs: &[T]) -> f64 {
        let sources = Sources { before: signs, after: signs, after_start: 0 };
        let mut sums = [0.0; TILE_UNITS];
        for (tile, signs) in signs.as_chunks::<TILE_UNITS>().0.iter().enumerate() {
            let fields = self.weights.compute_fields(simd, tile, sources, self.off_value);
            let mut terms = [T::ZERO; TILE_UNITS];
            for index in 0..TILE_UNITS / T::LANES {
                let values = load::<T, S>(simd, &signs[index * T::LANES..]).max(self.off_value);
                store(values * fields[index], &mut terms[index * T::LANES..]);
            }
            for lane in 0..TILE_UNITS {
                sums[lane] += terms[lane].to_f64();
            }
        }
        -0.5 * sums.iter().sum::<f64>()
    }

    /// Visits the units of one block, and writes its partial sums.
    #[simd]
    fn update_block<S: Simd>(
        &self,
        simd: S,
        acceptance: Acceptance,
        sources: Sources<T>,
        block: TileRange<T>,
    ) {
        let TileRange { first_tile, signs, on_bits, streams, partial_sums } = block;
        let vector_acceptance = acceptance.to_vector::<T, S>(simd);
        let zero = splat::<T, S>(simd, T::ZERO);
        let one = splat::<T, S>(simd, T::ONE);
        let mut off_bits = [0; BLOCK_TILES];
        let mut energy_changes = zero;
        // Holds the noise of every unit, or its next sign if the temperature is 0.
        let mut samples = [[T::ZERO; TILE_UNITS]; NOISE_TILES];
        let key = VariateKey::sample(&mut streams[0]);
        for (offset, signs) in signs.as_chunks_mut::<TILE_UNITS>().0.iter_mut().enumerate() {
            if offset % NOISE_TILES == 0 && !acceptance.is_deterministic() {
                let tile_count = NOISE_TILES.min(on_bits.len() - offset);
                let noise = samples[..tile_count].as_flattened_mut();
                acceptance.rule.fill_noise(simd, key, (offset * TILE_UNITS) as u32, noise);
            }
            let tile = first_tile + offset;
            let fields = self.weights.compute_fields(simd, tile, sources, self.off_value);
            let samples = &mut samples[offset % NOISE_TILES];
            if acceptance.is_deterministic() {
                *samples = self.apply_thresholds::<S>(tile, fields, signs);
            }
            let mut tile_on_bits = 0;
            let mut unknown_bits = 0;
            for index in 0..TILE_UNITS / T::LANES {
                let lane = index * T::LANES;
                let mut net_fields = fields[index];
                if !self.biases.is_empty() {
                    net_fields += load::<T, S>(simd, &self.biases[tile * TILE_UNITS + lane..]);
                }
                let old_signs = load::<T, S>(simd, &signs[lane..]);
                let mut new_signs = load::<T, S>(simd, &samples[lane..]);
                if acceptance.is_deterministic() {
                    unknown_bits |= (new_signs.simd_eq(zero).to_bitmask() as u32) << lane;
                } else {
                    // An unknown unit is sampled as if it were on.
                    let known_signs = one.copysign(old_signs);
                    new_signs = vector_acceptance.sample_signs(known_signs, net_fields, new_signs);
                }
                store(new_signs, &mut signs[lane..]);
                let value_drops = old_signs.max(self.off_value) - new_signs.max(self.off_value);
                energy_changes = value_drops.mul_add(net_fields, energy_changes);
                tile_on_bits |= (new_signs.simd_gt(zero).to_bitmask() as u32) << lane;
            }
            on_bits[offset] = tile_on_bits & self.unit_masks[tile];
            off_bits[offset] = !(tile_on_bits | unknown_bits) & self.unit_masks[tile];
        }
        partial_sums[ENERGY_CHANGE] = energy_changes.as_slice().iter().map(|x| x.to_f64()).sum();
        let off_sum = self.network.coding.units as i32 * count_set_bits(&off_bits);
        partial_sums[VALUE_SUM] = (count_set_bits(on_bits) + off_sum).into();
        let references = self.references.chunks_exact(self.unit_masks.len());
        for (sum, reference) in partial_sums[FIRST_OVERLAP..].iter_mut().zip(references) {
            *sum = compute_bit_overlap(on_bits, &off_bits, &reference[first_tile..]).into();
        }
    }

    /// Returns the next signs of a tile at temperature 0.
    #[inline(always)]
    fn apply_thresholds<S: Simd>(
        &self,
        tile: usize,
        fields: TileVectors<T, S>,
        signs: &[T; TILE_UNITS],
    ) -> [T; TILE_UNITS] {
        let mut results = [T::ZERO; TILE_UNITS];
        for index in 0..TILE_UNITS / T::LANES {
            store(fields[index], &mut results[index * T::LANES..]);
        }
        for ((result, &sign), &unit) in results.iter_mut().zip(signs).zip(&self.weights.units[tile])
        {
            if unit != PADDING {
                let unit = unit as usize;
                let local_field = result.to_f64() + self.get_input(unit);
                let thresholds = self.network.thresholds;
                let next_sign = thresholds.compute_next_sign(unit, local_field, get_sign(sign));
                *result = T::from_f64(next_sign.into());
            }
        }
        results
    }
}
