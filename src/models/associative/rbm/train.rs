//! The training loop. A step has two parallel phases: each shard computes its terms of the hidden
//! net inputs, and then those are summed row by row. The shards depend only on the shape of the
//! weights, so the result does not depend on the thread count.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::sampling::{compute_probabilities, sample_states};
use super::shard::{Shard, StepSizes, UNITS_PER_PANEL};
use crate::error::{Result, check_size};
use crate::kernels::blas1::{add_scaled, copy, scale_values};
use crate::kernels::variates::VariateKey;
use crate::parallel::Executor;
use crate::random::RandomStream;
use crate::simd::float::Float;
use crate::simd::math::flush_tiny_values;
use crate::storage::allocation::{allocate_with_capacity, try_collect_vec};
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::{Matrix, MatrixView, RowBlockMut};
use crate::{dispatch, tuning};

const MAX_SHARD_COUNT: usize = 32;
/// Shards start at multiples of this, which is whole vectors of either type.
const SHARD_ALIGNMENT: usize = 16;
/// A larger batch is processed in tiles, which bounds the memory and the time between polls.
const SAMPLES_PER_TILE: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct Parameters<'a, T> {
    /// One row per visible unit.
    pub(crate) weights: MatrixView<'a, T>,
    pub(crate) visible_biases: &'a [T],
    pub(crate) hidden_biases: &'a [T],
    /// The hidden state of each persistent chain.
    pub(crate) chains: MatrixView<'a, T>,
}

#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) learning_rate: f64,
    /// It is at least 1.
    pub(crate) batch_size: usize,
    pub(crate) epoch_count: usize,
    pub(crate) seed: u64,
    /// The number of earlier steps, which keys the random streams.
    pub(crate) first_step: u64,
}

/// Some samples of a batch. The first tile also covers the chains.
struct Tile<'a, T> {
    samples: InputMatrix<'a, T>,
    /// The rows of each shard's buffers.
    shard_rows: Range<usize>,
    /// The corresponding rows of `Trainer::scaled_hidden`.
    hidden_rows: Range<usize>,
    step_sizes: StepSizes<T>,
}

impl<T: Float> Tile<'_, T> {
    fn update_shard(&self, shard: &mut Shard<T>, scaled_hidden: &Matrix<T>) {
        let hidden = scaled_hidden.view().slice_rows(self.hidden_rows.clone());
        let rows = self.shard_rows.clone();
        dispatch!(simd => shard.update_parameters(simd, rows, hidden, self.step_sizes));
    }
}

pub(crate) struct Trainer<'a, T> {
    samples: InputMatrix<'a, T>,
    schedule: Schedule,
    shards: Vec<Shard<T>>,
    /// One buffer for transposed weights per thread.
    panels: Vec<Matrix<T>>,
    pub(crate) hidden_biases: Vec<T>,
    pub(crate) chains: Matrix<T>,
    /// The hidden probabilities of the chains and then of the batch, times the signed step size.
    scaled_hidden: Matrix<T>,
    cycles_per_row: usize,
}

impl<'a, T: Float> Trainer<'a, T> {
    pub(crate) fn new(
        executor: &Executor,
        parameters: Parameters<T>,
        samples: InputMatrix<'a, T>,
        schedule: Schedule,
    ) -> Result<Self> {
        let Parameters { weights, visible_biases, hidden_biases, chains } = parameters;
        let visible_count = weights.row_count();
        let hidden_count = weights.column_count();
        check_size("the column count of samples", samples.column_count(), visible_count)?;
        check_size("the length of visible_biases", visible_biases.len(), visible_count)?;
        check_size("the length of hidden_biases", hidden_biases.len(), hidden_count)?;
        check_size("the column count of chains", chains.column_count(), hidden_count)?;
        let chain_count = chains.row_count();
        let batch_size = schedule.batch_size.min(samples.row_count());
        let tile_size = batch_size.min(SAMPLES_PER_TILE);

        // A power of two divides evenly among the usual thread counts.
        let shard_count =
            visible_count.div_ceil(UNITS_PER_PANEL).next_power_of_two().min(MAX_SHARD_COUNT);
        let group_count = visible_count.div_ceil(SHARD_ALIGNMENT);
        let get_start =
            |index: usize| (index * group_count / shard_count * SHARD_ALIGNMENT).min(visible_count);
        let shards = (0..shard_count).map(|index| {
            let units = get_start(index)..get_start(index + 1);
            Shard::new(units, weights, visible_biases, chain_count, tile_size)
        });
        let cycles_per_row = 2 * visible_count * hidden_count.div_ceil(T::LANES);
        let thread_count = executor.choose_thread_count(
            cycles_per_row.saturating_mul(chain_count + tile_size),
            tuning::RBM_MIN_CYCLES_PER_THREAD.get(),
        );
        let panels = (0..thread_count.min(shard_count))
            .map(|_| Matrix::zeros(hidden_count, UNITS_PER_PANEL.min(visible_count)));
        Ok(Self {
            samples,
            schedule,
            shards: shards.collect::<Result<_>>()?,
            panels: panels.collect::<Result<_>>()?,
            hidden_biases: try_collect_vec(hidden_biases.iter().copied())?,
            chains: Matrix::from_view(chains)?,
            scaled_hidden: Matrix::zeros(chain_count + batch_size, hidden_count)?,
            cycles_per_row,
        })
    }

    pub(crate) fn run(&mut self, executor: &mut Executor) -> Result {
        let Schedule { batch_size, epoch_count, seed, first_step: mut step, .. } = self.schedule;
        let sample_count = self.samples.row_count();
        let mut pending_update = None;
        for _ in 0..epoch_count {
            for start in (0..sample_count).step_by(batch_size) {
                let end = sample_count.min(start.saturating_add(batch_size));
                let batch = self.samples.slice_rows(start..end);
                let stream = RandomStream::new(seed, step);
                pending_update = self.run_step(executor, batch, stream, pending_update)?;
                step = step.wrapping_add(1);
            }
        }
        if let Some(tile) = pending_update {
            self.update_shards(executor, &tile);
        }
        Ok(())
    }

    /// Returns the weights, with one row per visible unit, and the visible biases.
    pub(crate) fn collect_shards(&self) -> Result<(Vec<T>, Vec<T>)> {
        let visible_count = self.samples.column_count();
        let mut weights = allocate_with_capacity(visible_count * self.hidden_biases.len())?;
        let mut biases = allocate_with_capacity(visible_count)?;
        for shard in &self.shards {
            shard.weights.view().iter_rows().for_each(|row| weights.extend_from_slice(row));
            biases.extend_from_slice(&shard.biases);
        }
        Ok((weights, biases))
    }

    /// Trains on one batch. The update for a batch of one tile is returned instead of applied. The
    /// next step applies it as `pending_update`, and so reads the weights into the cache only once.
    fn run_step(
        &mut self,
        executor: &mut Executor,
        batch: InputMatrix<'a, T>,
        mut stream: RandomStream,
        mut pending_update: Option<Tile<'a, T>>,
    ) -> Result<Option<Tile<'a, T>>> {
        let visible_key = VariateKey::sample(&mut stream);
        let hidden_key = VariateKey::sample(&mut stream);
        let chain_count = self.chains.row_count();
        let step_sizes = StepSizes {
            sample: T::from_f64(self.schedule.learning_rate / batch.row_count() as f64),
            chain: T::from_f64(-self.schedule.learning_rate / chain_count as f64),
        };
        let mut tiles = (0..batch.row_count()).step_by(SAMPLES_PER_TILE).map(|start| {
            let end = batch.row_count().min(start + SAMPLES_PER_TILE);
            let first_row = if start == 0 { 0 } else { chain_count };
            Tile {
                samples: batch.slice_rows(start..end),
                shard_rows: first_row..chain_count + end - start,
                hidden_rows: first_row + start..chain_count + end,
                step_sizes,
            }
        });
        for tile in tiles.clone() {
            self.compute_partial_sums(executor, &tile, visible_key, pending_update.take());
            self.compute_hidden_layer(executor, &tile, hidden_key);
            executor.finish_step(self.cycles_per_row * tile.shard_rows.len())?;
        }
        let hidden = self.scaled_hidden.view().slice_rows(0..chain_count + batch.row_count());
        dispatch!(simd => add_rows(simd, &mut self.hidden_biases, hidden));
        if batch.row_count() <= SAMPLES_PER_TILE {
            return Ok(tiles.next());
        }
        for tile in tiles {
            self.update_shards(executor, &tile);
            executor.finish_step(self.cycles_per_row * tile.shard_rows.len() / 2)?;
        }
        Ok(None)
    }

    fn update_shards(&mut self, executor: &mut Executor, tile: &Tile<T>) {
        let shards_per_part = self.shards.len().div_ceil(self.panels.len());
        executor.fork_join(self.shards.chunks_mut(shards_per_part), |shards| {
            for shard in shards {
                dispatch!(simd => shard.load_samples(simd, tile.samples));
                tile.update_shard(shard, &self.scaled_hidden);
            }
        });
    }

    fn compute_partial_sums(
        &mut self,
        executor: &mut Executor,
        tile: &Tile<T>,
        key: VariateKey,
        pending_update: Option<Tile<T>>,
    ) {
        let shards_per_part = self.shards.len().div_ceil(self.panels.len());
        let parts = self.shards.chunks_mut(shards_per_part).zip(&mut self.panels);
        executor.fork_join(parts, |(shards, panel)| {
            for shard in shards {
                if let Some(previous_tile) = &pending_update {
                    previous_tile.update_shard(shard, &self.scaled_hidden);
                }
                if tile.shard_rows.start == 0 {
                    dispatch!(simd => shard.sample_chains(simd, self.chains.view(), key, panel));
                }
                dispatch!(simd => shard.load_samples(simd, tile.samples));
                dispatch!(simd => shard.compute_partial_sums(simd, tile.shard_rows.clone()));
            }
        });
    }

    /// Fills the tile's rows of `scaled_hidden`, and samples the hidden states of its chains.
    fn compute_hidden_layer(&mut self, executor: &mut Executor, tile: &Tile<T>, key: VariateKey) {
        let layer = HiddenLayer { shards: &self.shards, biases: &self.hidden_biases, tile, key };
        let rows_per_part = tile.hidden_rows.len().div_ceil(self.panels.len());
        let chain_blocks = self.chains.row_chunks_mut(rows_per_part).map(Some);
        let parts = self
            .scaled_hidden
            .row_chunks_mut(rows_per_part)
            .zip(chain_blocks.chain(std::iter::repeat_with(|| None)))
            .take(tile.hidden_rows.end.div_ceil(rows_per_part))
            .skip(tile.hidden_rows.start / rows_per_part);
        executor.fork_join(parts, |(mut hidden, mut chains)| {
            dispatch!(simd => layer.compute_rows(simd, &mut hidden, chains.as_mut()));
        });
    }
}

struct HiddenLayer<'a, T> {
    shards: &'a [Shard<T>],
    biases: &'a [T],
    tile: &'a Tile<'a, T>,
    key: VariateKey,
}

impl<T: Float> HiddenLayer<'_, T> {
    /// Computes the rows of `hidden` that are in the tile. `chains` starts at the same row.
    #[simd]
    fn compute_rows<S: Simd>(
        &self,
        simd: S,
        hidden: &mut RowBlockMut<T>,
        mut chains: Option<&mut RowBlockMut<T>>,
    ) {
        let Tile { shard_rows, hidden_rows, step_sizes, .. } = self.tile;
        let unit_count = self.biases.len();
        for (offset, row) in hidden.row_range().enumerate() {
            if !hidden_rows.contains(&row) {
                continue;
            }
            let shard_row = row - hidden_rows.start + shard_rows.start;
            let padded_values = hidden.padded_row_mut(offset);
            copy(simd, padded_values, self.shards[0].partial_sums.padded_row(shard_row));
            for shard in &self.shards[1..] {
                add_scaled(simd, padded_values, T::ONE, shard.partial_sums.padded_row(shard_row));
            }
            let values = &mut padded_values[..unit_count];
            compute_probabilities(simd, values, self.biases);
            let mut factor = step_sizes.sample;
            if let Some(chains) = &mut chains
                && chains.row_range().contains(&row)
            {
                let states = &mut chains.padded_row_mut(offset)[..unit_count];
                copy(simd, states, values);
                sample_states(simd, self.key, row * unit_count, states);
                factor = step_sizes.chain;
            }
            flush_tiny_values(simd, padded_values);
            scale_values(simd, padded_values, factor);
        }
    }
}

#[simd]
fn add_rows<T: Float, S: Simd>(simd: S, sums: &mut [T], rows: MatrixView<T>) {
    for row in 0..rows.row_count() {
        add_scaled(simd, sums, T::ONE, rows.row(row));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn step_from_zero_weights_matches_the_closed_form() {
        // The visible biases keep the chains at 0, and every hidden probability is ½.
        let parameters = Parameters {
            weights: MatrixView::new(&[0.0; 6], 2, 3),
            visible_biases: &[-100.0; 2],
            hidden_biases: &[0.0; 3],
            chains: MatrixView::new(&[0.0; 3], 1, 3),
        };
        let samples = InputMatrix::Dense(MatrixView::new(&[1.0, 0.0], 1, 2));
        let schedule =
            Schedule { learning_rate: 0.5, batch_size: 1, epoch_count: 1, seed: 0, first_step: 0 };
        Executor::run_uninterrupted(1, |executor| {
            let mut trainer = Trainer::<f64>::new(executor, parameters, samples, schedule).unwrap();
            trainer.run(executor).unwrap();
            let (weights, visible_biases) = trainer.collect_shards().unwrap();
            assert_eq!(weights, [0.25, 0.25, 0.25, 0.0, 0.0, 0.0]);
            assert_eq!(visible_biases, [-99.5, -100.0]);
            assert_eq!(trainer.hidden_biases, [0.0; 3]);
        });
    }
}
