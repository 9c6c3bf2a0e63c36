//! The passes over the dataset: the squared error, and the normal equations.

use std::ops::Range;

use super::layout::NetworkLayout;
use super::sample_block::{Dataset, SampleBlock};
use super::tiles::{Tile, TileWorkspace, plan_tiles};
use crate::error::{Result, check_size};
use crate::kernels::blas1::add_widened;
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::Matrix;
use crate::{dispatch, tuning};

// These four sizes fix the order of summation, so they must not depend on the machine.
const MAX_SAMPLES_PER_BLOCK: usize = 128;
const MAX_PARTITION_COUNT: usize = 16;
const MIN_BLOCKS_PER_PARTITION: usize = 2;
const MAX_PARTITIONED_SUM_COUNT: usize = 1 << 20;

const CYCLES_PER_BLOCK_VALUE: usize = 3;

/// A network's residuals on a dataset.
///
/// Only one batch of blocks is in memory at a time. Block `b` adds to the sums of partition
/// `b % partition_count`, so that a network with few tiles can also use many threads. The partition
/// count is a power of 2, so a block and its sums usually belong to the same thread.
pub(super) struct LeastSquaresProblem<'a> {
    layout: &'a NetworkLayout,
    dataset: Dataset<'a>,
    block_capacity: usize,
    block_count: usize,
    batch: Vec<SampleBlock>,
    block_errors: Vec<f64>,
    tiles: Vec<Tile>,
    partition_count: usize,
    thread_count: usize,
    /// `partition_count` consecutive matrices of one row per tile.
    partial_sums: Vec<Matrix<f64>>,
}

impl<'a> LeastSquaresProblem<'a> {
    pub(super) fn new(
        executor: &Executor,
        layout: &'a NetworkLayout,
        dataset: Dataset<'a>,
    ) -> Result<Self> {
        let Dataset { inputs, targets, sample_weights } = dataset;
        let sample_count = targets.row_count();
        check_size("the number of rows of X", inputs.row_count(), sample_count)?;
        check_size("the number of columns of X", inputs.column_count(), layout.feature_count)?;
        check_size("the number of columns of y", targets.column_count(), layout.output_count())?;
        if let Some(weights) = sample_weights {
            check_size("the length of sample_weight", weights.len(), sample_count)?;
        }

        let tiles = plan_tiles(layout)?;
        let sum_count: usize = tiles.iter().map(Tile::count_sums).sum();
        let min_block_count = sample_count.div_ceil(MAX_SAMPLES_PER_BLOCK);
        let max_partition_count = (min_block_count / MIN_BLOCKS_PER_PARTITION)
            .min(MAX_PARTITIONED_SUM_COUNT / sum_count)
            .clamp(1, MAX_PARTITION_COUNT);
        let partition_count = 1 << max_partition_count.ilog2();
        let block_count = min_block_count.next_multiple_of(partition_count);
        let block_capacity = sample_count.div_ceil(block_count).next_multiple_of(f64::LANES);
        let thread_count = executor.choose_thread_count(
            sample_count * sum_count / f64::LANES,
            tuning::LEVENBERG_MARQUARDT_MIN_CYCLES_PER_THREAD.get(),
        );
        let block_bytes = layout.row_count * block_capacity * size_of::<f64>();
        let batch_size = (tuning::LEVENBERG_MARQUARDT_BYTES_PER_BATCH.get() / block_bytes)
            .max(partition_count)
            .min(block_count);
        let batch = (0..batch_size).map(|_| SampleBlock::new(layout, block_capacity));
        let partial_sums = tiles
            .iter()
            .flat_map(|tile| (0..partition_count).map(|_| Matrix::zeros(1, tile.count_sums())));
        Ok(Self {
            layout,
            dataset,
            block_capacity,
            block_count,
            batch: batch.collect::<Result<_>>()?,
            block_errors: allocate_zeros(block_count, 1)?,
            partial_sums: partial_sums.collect::<Result<_>>()?,
            tiles,
            partition_count,
            thread_count,
        })
    }

    /// Returns the weighted sum of the squared residuals.
    pub(super) fn compute_squared_error(
        &mut self,
        executor: &mut Executor,
        weights: &[f64],
    ) -> Result<f64> {
        for blocks in self.iter_batches() {
            self.run_forward_pass(executor, weights, blocks)?;
        }
        Ok(self.block_errors.iter().sum())
    }

    /// Writes the upper triangle of `Jᵀ[J | r]` to `system`.
    ///
    /// The last call of [`Self::compute_squared_error`] must have had the same `weights`.
    pub(super) fn compute_normal_equations(
        &mut self,
        executor: &mut Executor,
        weights: &[f64],
        system: &mut Matrix<f64>,
    ) -> Result {
        let layout = self.layout;
        for blocks in self.iter_batches() {
            if blocks.len() < self.block_count {
                self.run_forward_pass(executor, weights, blocks.clone())?;
            }
            let cycles = blocks.len() * self.estimate_pass_cycles();
            let items = self.batch[..blocks.len()].iter_mut();
            executor.run_repeated_step(
                self.thread_count,
                cycles,
                items,
                || Ok(()),
                |(), block| {
                    dispatch!(simd => block.run_backward_pass(simd, layout, weights));
                    Ok(())
                },
            )?;
            self.accumulate_tiles(executor, blocks)?;
        }

        let cycles = self.count_sums() * (self.partition_count - 1);
        executor.try_for_each(
            cycles,
            self.partial_sums.chunks_mut(self.partition_count),
            |sums| {
                let (total, others) =
                    sums.split_first_mut().expect("partition_count is at least 1");
                for other in others {
                    add_widened(total.row_mut(0), 1.0, other.row(0));
                }
                Ok(())
            },
        )?;
        let totals = self.partial_sums.iter().step_by(self.partition_count);
        let mut poller = executor.monitor.create_poller();
        for (tile, sums) in self.tiles.iter().zip(totals) {
            tile.scatter_sums(sums.row(0), system);
            poller.record_cycles(4 * tile.count_sums())?;
        }
        Ok(())
    }

    /// Yields the block indices of each batch.
    fn iter_batches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let block_count = self.block_count;
        let batch_size = self.batch.len();
        (0..block_count)
            .step_by(batch_size)
            .map(move |first| first..block_count.min(first + batch_size))
    }

    fn count_sums(&self) -> usize {
        self.tiles.iter().map(Tile::count_sums).sum()
    }

    /// Estimates the cycles of a forward or backward pass over one block.
    fn estimate_pass_cycles(&self) -> usize {
        let layout = self.layout;
        self.block_capacity
            * (layout.weight_count / f64::LANES + layout.row_count * CYCLES_PER_BLOCK_VALUE)
    }

    fn run_forward_pass(
        &mut self,
        executor: &mut Executor,
        weights: &[f64],
        blocks: Range<usize>,
    ) -> Result {
        let cycles = blocks.len() * self.estimate_pass_cycles();
        let Self { layout, dataset, block_count, thread_count, .. } = *self;
        let sample_count = dataset.targets.row_count();
        // Every block except the last has whole vectors of samples.
        let vector_count = sample_count.div_ceil(f64::LANES);
        let get_first_sample =
            |index| sample_count.min(index * vector_count / block_count * f64::LANES);
        let items = blocks.clone().zip(&mut self.batch).zip(&mut self.block_errors[blocks]);
        executor.run_repeated_step(
            thread_count,
            cycles,
            items,
            || Ok(()),
            |(), ((index, block), squared_error)| {
                block.load_samples(dataset, get_first_sample(index)..get_first_sample(index + 1));
                *squared_error = dispatch!(simd => block.run_forward_pass(simd, layout, weights));
                Ok(())
            },
        )?;
        executor.monitor.check_interrupt()
    }

    fn accumulate_tiles(&mut self, executor: &mut Executor, blocks: Range<usize>) -> Result {
        let cycles = blocks.len() * self.block_capacity * self.count_sums() / f64::LANES;
        let Self { layout, block_capacity, partition_count, ref batch, ref tiles, .. } = *self;
        executor.run_repeated_step(
            self.thread_count,
            cycles,
            self.partial_sums.iter_mut().enumerate(),
            || TileWorkspace::new(tiles, block_capacity),
            |workspace, (index, sums)| {
                let tile = &tiles[index / partition_count];
                let partition = index % partition_count;
                let sums = sums.row_mut(0);
                if blocks.start == 0 {
                    sums.fill(0.0);
                }
                for (block_index, block) in blocks.clone().zip(batch) {
                    if block_index % partition_count == partition {
                        dispatch!(simd => {
                            tile.accumulate_block(simd, layout, block, sums, workspace);
                        });
                    }
                }
                Ok(())
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::nn::activation::Activation;
    use crate::storage::input_matrix::InputMatrix;
    use crate::storage::matrix::MatrixView;

    const SAMPLE_COUNT: usize = 130;

    fn create_values(count: usize) -> Vec<f64> {
        (0..count).map(|index| ((index * index) as f64).sin() / 2.0).collect()
    }

    fn compute_residuals(
        problem: &mut LeastSquaresProblem,
        executor: &mut Executor,
        weights: &[f64],
    ) -> Vec<f64> {
        problem.compute_squared_error(executor, weights).unwrap();
        let mut residuals = Vec::new();
        for block in &problem.batch {
            for output in 0..problem.layout.output_count() {
                let row = block.rows.row(problem.layout.get_residual_row(output));
                residuals.extend(&row[..block.samples.len()]);
            }
        }
        residuals
    }

    #[test]
    fn normal_equations_match_finite_differences() {
        let layout = NetworkLayout::new(&[17, 23, 4, 2], &[Activation::Tanh; 3]).unwrap();
        let inputs = create_values(SAMPLE_COUNT * 17);
        let targets = create_values(SAMPLE_COUNT * 2);
        let dataset = Dataset {
            inputs: InputMatrix::Dense(MatrixView::new(&inputs, SAMPLE_COUNT, 17)),
            targets: MatrixView::new(&targets, SAMPLE_COUNT, 2),
            sample_weights: None,
        };
        let weight_count = layout.weight_count;
        let weights = create_values(weight_count);
        let mut system = Matrix::zeros(weight_count, weight_count + 1).unwrap();
        let mut columns: Vec<Vec<f64>> = Vec::new();
        Executor::run_uninterrupted(1, |executor| {
            let mut problem = LeastSquaresProblem::new(executor, &layout, dataset).unwrap();
            for index in 0..weight_count {
                let [upper, lower] = [1e-6, -1e-6].map(|step| {
                    let mut shifted_weights = weights.clone();
                    shifted_weights[index] += step;
                    compute_residuals(&mut problem, executor, &shifted_weights)
                });
                columns.push(upper.iter().zip(lower).map(|(a, b)| (a - b) / 2e-6).collect());
            }
            columns.push(compute_residuals(&mut problem, executor, &weights));
            problem.compute_normal_equations(executor, &weights, &mut system).unwrap();
        });
        for row in 0..weight_count {
            for column in row..=weight_count {
                let terms = columns[row].iter().zip(&columns[column]);
                let expected: f64 = terms.map(|(a, b)| a * b).sum();
                assert!((system.row(row)[column] - expected).abs() < 1e-6, "{row}, {column}");
            }
        }
    }
}
