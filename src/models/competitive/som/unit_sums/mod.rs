//! The first half of the batch rule: the sum of the samples that each unit wins.
//!
//! A unit's row of sums holds the numerator `Σ c·x` for each feature, followed by the denominator
//! `Σ c`. If samples may have missing values, there is one denominator per feature.
//!
//! The shape of the codebook alone decides whether `segments` or `shards` divides the work, and thus
//! the order of the additions. The sums do not depend on the thread count, nor on how the samples
//! are divided into calls of whole segments.

mod assignments;
mod segments;
mod shards;

use crate::dispatch;
use crate::error::{Error, Result, check_indices, check_size};
use crate::neighbors::{NearestNeighbors, Neighbors, SearchHistory};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::MatrixView;
pub(crate) use assignments::Assignments;
use assignments::SumRows;
use segments::{choose_segment_length, sum_segments};

/// With fewer segments, a search is divided more finely than its sums, to balance the load.
const MIN_FUSED_SEGMENTS_PER_THREAD: usize = 4;

/// One row of `width` sums per unit.
pub(crate) struct UnitSums<'a> {
    pub(crate) values: &'a mut [f64],
    pub(crate) width: usize,
}

pub(super) fn check_sum_width(width: usize, feature_count: usize) -> Result {
    if width == feature_count + 1 || width == 2 * feature_count {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "sums has {width} columns, expected {} or {} for {feature_count} features",
        feature_count + 1,
        2 * feature_count
    )))
}

impl UnitSums<'_> {
    /// Adds each sample to its winner's row. Sparse samples must have no missing values.
    pub(crate) fn add_assignments<T: Float>(
        self,
        executor: &mut Executor,
        assignments: Assignments<T>,
    ) -> Result {
        let Assignments { samples, winners, sample_weights } = assignments;
        self.check_shapes(samples, sample_weights)?;
        check_size("the length of winners", winners.len(), samples.row_count())?;
        let Self { values, width } = self;
        let unit_count = values.len() / width;
        let Some(segment_length) = choose_segment_length(unit_count, samples.column_count()) else {
            return shards::accumulate_sums(executor, assignments, values, width);
        };
        let plan = RowPlan::new(winners.len(), assignments.estimate_cycles(width))
            .with_rows_per_chunk(segment_length);
        sum_segments(
            executor,
            plan,
            (),
            values,
            || Ok(()),
            |(), (), rows, values| {
                check_indices("winners", &winners[rows.clone()], unit_count)?;
                let mut sums = SumRows { values, width, first_unit: 0 };
                dispatch!(simd => sums.add_samples(simd, assignments, rows));
                Ok(())
            },
        )
    }

    fn check_shapes<T: Float>(
        &self,
        samples: InputMatrix<T>,
        sample_weights: Option<&[f64]>,
    ) -> Result {
        check_sum_width(self.width, samples.column_count())?;
        if let InputMatrix::Csr(_, feature_count) = samples {
            check_size("the number of columns in sums", self.width, feature_count + 1)?;
        }
        sample_weights.map_or(Ok(()), |weights| {
            check_size("the length of sample_weight", weights.len(), samples.row_count())
        })
    }
}

/// The samples of one batch epoch.
#[derive(Clone, Copy)]
pub(crate) struct EpochSamples<'a, T> {
    pub(crate) values: MatrixView<'a, T>,
    pub(crate) weights: Option<&'a [f64]>,
    /// Must be true if `values` has a NaN.
    pub(crate) has_missing: bool,
}

/// Writes the winners of `samples` to `nearest`, and adds each sample to its winner's row of `sums`, if given.
/// `history` must be new, or come from searches of the same samples.
pub(crate) fn assign_samples<T: Float>(
    executor: &mut Executor,
    search: &NearestNeighbors<T>,
    samples: EpochSamples<T>,
    sums: Option<UnitSums>,
    history: &mut SearchHistory,
    nearest: &mut Neighbors<T>,
) -> Result {
    let EpochSamples { values: samples, weights: sample_weights, has_missing } = samples;
    let unit_count = search.get_transformed_units().row_count();
    if let Some(sums) = &sums {
        sums.check_shapes(InputMatrix::Dense(samples), sample_weights)?;
        check_size("the number of rows in sums", sums.values.len() / sums.width, unit_count)?;
    }
    let sample_count = samples.row_count();
    let thread_count = executor.choose_thread_count(search.estimate_cycles(sample_count), 1);
    if let Some(segment_length) = choose_segment_length(unit_count, samples.column_count())
        && sample_count >= MIN_FUSED_SEGMENTS_PER_THREAD * thread_count * segment_length
        && !has_missing
        && let Some(chunk_search) =
            search.prepare_chunk_search(executor, samples, segment_length, history)?
    {
        let UnitSums { values: total, width } =
            sums.unwrap_or(UnitSums { values: &mut [], width: 0 });
        let history_rows = chunk_search.get_history_rows(history);
        sum_segments(
            executor,
            RowPlan::new(sample_count, chunk_search.cycles_per_query + width / 2)
                .with_rows_per_chunk(segment_length),
            (samples, history_rows, &mut nearest.indices[..], &mut nearest.distances[..]),
            total,
            || chunk_search.create_workspace(segment_length),
            |workspace, (samples, history, winners, distances), rows, values| {
                workspace.search_chunk(samples, history, winners, distances)?;
                if !values.is_empty() {
                    check_indices("winners", winners, unit_count)?;
                    let assignments = Assignments {
                        samples: InputMatrix::Dense(samples),
                        winners,
                        sample_weights: sample_weights.map(|weights| &weights[rows]),
                    };
                    let mut sums = SumRows { values, width, first_unit: 0 };
                    dispatch!(simd => sums.add_samples(simd, assignments, 0..winners.len()));
                }
                Ok(())
            },
        )?;
        chunk_search.finish(history);
        return Ok(());
    }
    search.find_nearest(executor, samples, has_missing, nearest)?;
    if let Some(sums) = sums {
        let samples = InputMatrix::Dense(samples);
        sums.add_assignments(
            executor,
            Assignments { samples, winners: nearest.indices, sample_weights },
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::blas1::add_widened;
    use crate::random::RandomStream;

    #[test]
    fn sums_match_sequential_loop_for_every_thread_count() {
        // The second codebook is too large for segments.
        for (unit_count, sample_count) in [(7, 300_005), (30_000, 40_005)] {
            let values = RandomStream::new(0, 0).sample_floats::<f64>(3 * sample_count);
            let winners: Vec<i64> =
                (0..sample_count).map(|row| (row * row % unit_count) as i64).collect();
            let mut expected = vec![0.0; unit_count * 4];
            for (sample, &winner) in values.chunks(3).zip(&winners) {
                add_widened(&mut expected[4 * winner as usize..], 1.0, sample);
                expected[4 * winner as usize + 3] += 1.0;
            }
            let samples = InputMatrix::Dense(MatrixView::new(&values, sample_count, 3));
            let assignments = Assignments { samples, winners: &winners, sample_weights: None };
            let [serial, parallel] = [1, 3].map(|thread_count| {
                let mut sums = vec![0.0; unit_count * 4];
                Executor::run_uninterrupted(thread_count, |executor| {
                    UnitSums { values: &mut sums, width: 4 }
                        .add_assignments(executor, assignments)
                        .unwrap();
                });
                sums
            });
            assert_eq!(serial, parallel);
            for (actual, expected) in serial.iter().zip(&expected) {
                assert!((actual - expected).abs() < 1e-8);
            }
        }
    }
}
