//! Low-dimensional projections whose distances are lower bounds on the distances between rows.
//!
//! A *fine* projection holds a centered row's coordinates along the principal axes of the units,
//! followed by the norm of the residual. A *coarse* projection is the same with fewer axes. Both are
//! scaled and rounded to 16-bit integers, which moves them by at most `½·√width`.
//!
//! Floating-point errors change a squared residual norm by at most δ·‖x‖², and the coordinates by at
//! most ½·δ·‖x‖. Residual norms are rounded up, and a unit w at distance D has ‖w‖ ≤ ‖x‖ + D. Before
//! scaling, the squared distance between two projections is thus at most `(1 + 16δ)·D² + 6δ·‖x‖²`.

use fearless_simd::{f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::packed::{BLOCK_SIZE, Lanes, MAX_QUERY_NORM, Rounded, choose_scale, load_scaled};
use super::pca::compute_principal_axes;
use crate::error::Result;
use crate::kernels::gemm::{Rhs, StridedLhs, run_microkernel};
use crate::kernels::transpose::transpose;
use crate::neighbors::statistics::compute_mean;
use crate::parallel::Executor;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat, store};
use crate::simd::prefetch::prefetch;
use crate::storage::matrix::{Matrix, MatrixView};

pub(super) const COARSE_WIDTH: usize = 8;
/// The number of coordinates that are accumulated in registers together.
const AXES_PER_TILE: usize = 4;
/// Coordinates are summed in segments of this many features, which keeps δ small for long rows.
const SEGMENT_LENGTH: usize = 64;
/// Exceeds the squared distance between any two scaled projections.
const MAX_SQUARED_DISTANCE: f32 = 1.1e9;

/// Returns the number of values in a fine projection, a multiple of 4. Direct subtraction is
/// expensive for long rows, which justifies tighter bounds.
pub(super) fn choose_fine_width(feature_count: usize) -> usize {
    if feature_count > 128 { 32 } else { (feature_count + 1).next_multiple_of(4).min(16) }
}

/// Returns the number of pairs that a row is projected to: those of the fine projection, and then
/// the last pair of the coarse projection. Its other pairs equal those of the fine projection.
pub(super) fn get_pair_count(fine_width: usize) -> usize {
    fine_width / 2 + 1
}

/// Returns the coarse projections in a block of pairs, padded with zeros.
#[inline(always)]
pub(super) fn get_coarse_pairs(block: &[Lanes]) -> [Lanes; COARSE_WIDTH / 2] {
    let zeros = Lanes([0; BLOCK_SIZE]);
    match *block {
        [first, second, third, _, .., last] => [first, second, third, last],
        _ => [block[0], block[1], zeros, zeros],
    }
}

pub(super) struct PcaProjector<T> {
    mean: Vec<T>,
    /// One row per feature and one column per value of a fine projection.
    axes: Matrix<T>,
    scale: T,
    /// δ in the module documentation.
    projection_error: f64,
    /// The factors of the squared distance and of the squared norm in the module documentation.
    distance_factor: f32,
    norm_factor: f32,
    /// How much rounding can increase the distance between two projections.
    rounding_margin: f32,
}

/// Per-thread buffers, with one column for each row of a block.
pub(super) struct ProjectionWorkspace<T> {
    /// The centered values, with one row per feature of a segment.
    segment: Matrix<T>,
    /// One row per axis. The last row holds the squared norms.
    coordinates: Matrix<T>,
}

impl<T: Float> PcaProjector<T> {
    /// `sample` holds typical queries, from which the scale is chosen.
    pub(super) fn new(
        executor: &mut Executor,
        units: MatrixView<T>,
        sample: MatrixView<T>,
    ) -> Result<Self> {
        let feature_count = units.column_count();
        let mean = compute_mean(executor, units)?;
        let scale = choose_scale(executor, &mean, units, sample)?;
        let width = choose_fine_width(feature_count);
        let axes =
            compute_principal_axes(executor, units, &mean, feature_count.min(width - 1), width)?;
        let addition_count = feature_count.min(SEGMENT_LENGTH) + feature_count / SEGMENT_LENGTH + 4;
        let rounding_count = (2.0 * (width as f64).sqrt() + 1.0) * addition_count as f64
            + (feature_count / 4 + width + 32) as f64;
        let projection_error = rounding_count * (T::EPSILON / 2.0 + f64::EPSILON);
        // The added terms cover the errors of computed distances and of `compute_distance_limits`.
        let relative_error = 16.0 * projection_error + (feature_count + 32) as f64 * T::EPSILON;
        Ok(Self {
            mean,
            axes,
            scale,
            projection_error,
            distance_factor: (1.000_002 + relative_error) as f32,
            norm_factor: 7.0 * projection_error as f32,
            rounding_margin: 1.02 * (width as f32).sqrt(),
        })
    }

    pub(super) fn get_fine_width(&self) -> usize {
        self.axes.column_count()
    }

    pub(super) fn create_workspace(&self) -> Result<ProjectionWorkspace<T>> {
        Ok(ProjectionWorkspace {
            segment: Matrix::zeros(self.mean.len().min(SEGMENT_LENGTH), BLOCK_SIZE)?,
            coordinates: Matrix::zeros(self.get_fine_width() + 1, BLOCK_SIZE)?,
        })
    }

    /// Returns the largest squared distance between the rounded projections of a query and of a unit
    /// at `squared_distances`. `squared_norms` are those of the queries' rounded projections.
    #[inline(always)]
    pub(super) fn compute_distance_limits<S: Simd>(
        &self,
        simd: S,
        squared_distances: &[T; BLOCK_SIZE],
        squared_norms: i32x16<S>,
    ) -> i32x16<S> {
        let mut scaled = [T::ZERO; BLOCK_SIZE];
        for lane in 0..BLOCK_SIZE {
            // The square of the scale could overflow.
            scaled[lane] = squared_distances[lane] * self.scale;
        }
        let scaled = load_scaled(simd, &scaled, T::ZERO, self.scale);
        let norm_errors = squared_norms.to_float::<f32x16<S>>().mul_add(self.norm_factor, 4.0);
        let distances =
            scaled.mul_add(self.distance_factor, norm_errors).sqrt() + self.rounding_margin;
        (distances * distances).min(MAX_SQUARED_DISTANCE).to_int()
    }

    /// Writes the rounded projections of at most `BLOCK_SIZE` `rows` to `pairs`, and prefetches
    /// `next_rows`. Returns the bitmask of the rows whose projections are within range.
    #[inline(never)]
    #[simd]
    pub(super) fn project_block<S: Simd>(
        &self,
        simd: S,
        workspace: &mut ProjectionWorkspace<T>,
        rows: MatrixView<T>,
        next_rows: &[T],
        pairs: &mut [Lanes],
    ) -> u64 {
        let width = self.get_fine_width();
        let coarse_width = width.min(COARSE_WIDTH);
        self.compute_coordinates(simd, workspace, rows, next_rows);

        let coordinates = workspace.coordinates.padded_mut().as_chunks_mut::<BLOCK_SIZE>().0;
        let (coordinates, [squared_norms, ..]) = coordinates.split_at_mut(width) else {
            unreachable!("the squared norms follow the coordinates");
        };
        let mut coarse_residuals = [T::ZERO; BLOCK_SIZE];
        let mut norms = [T::ZERO; BLOCK_SIZE];
        for lane in (0..BLOCK_SIZE / T::LANES).map(|vector| vector * T::LANES) {
            // The added constant is larger than any underflow error.
            let mut residuals = (load(simd, &squared_norms[lane..])
                + T::from_f64(T::MIN_POSITIVE / T::EPSILON))
                * T::from_f64(1.0 + self.projection_error);
            store(residuals.sqrt(), &mut norms[lane..]);
            for axis in 0..width - 1 {
                if axis == coarse_width - 1 {
                    store(residuals.max(T::ZERO).sqrt(), &mut coarse_residuals[lane..]);
                }
                let values = load(simd, &coordinates[axis][lane..]);
                residuals -= values * values;
            }
            store(residuals.max(T::ZERO).sqrt(), &mut coordinates[width - 1][lane..]);
        }
        if width == coarse_width {
            coarse_residuals = coordinates[width - 1];
        }

        let (last_pair, fine_pairs) = pairs.split_last_mut().expect("there are pairs");
        for (pair, [first, second]) in fine_pairs.iter_mut().zip(coordinates.as_chunks().0) {
            pair.store_pairs(self.round(simd, first), self.round(simd, second));
        }
        let last_coarse_axis = self.round(simd, &coordinates[coarse_width - 2]);
        last_pair.store_pairs(last_coarse_axis, self.round(simd, &coarse_residuals));
        load_scaled(simd, &norms, T::ZERO, self.scale).simd_le(MAX_QUERY_NORM).to_bitmask()
    }

    #[inline(always)]
    fn round<S: Simd>(&self, simd: S, values: &[T; BLOCK_SIZE]) -> Rounded<S> {
        Rounded::new(load_scaled(simd, values, T::ZERO, self.scale))
    }

    /// Fills `workspace.coordinates` for `rows`, and prefetches `next_rows` meanwhile.
    #[inline(always)]
    fn compute_coordinates<S: Simd>(
        &self,
        simd: S,
        workspace: &mut ProjectionWorkspace<T>,
        rows: MatrixView<T>,
        mut next_rows: &[T],
    ) {
        let width = self.get_fine_width();
        let ProjectionWorkspace { segment, coordinates } = workspace;
        let coordinates = coordinates.padded_mut().as_chunks_mut::<BLOCK_SIZE>().0;
        for (segment_index, means) in self.mean.chunks(SEGMENT_LENGTH).enumerate() {
            let first_feature = segment_index * SEGMENT_LENGTH;
            let mut target = segment.as_row_block_mut().split_off_rows(means.len());
            transpose(simd, rows.columns_from(first_feature), &mut target);
            let axes = self.axes.view().slice_rows(first_feature..first_feature + means.len());
            let prefetch_length = means.len() * T::LANES * AXES_PER_TILE / width;
            let is_first = segment_index == 0;
            for lane in (0..BLOCK_SIZE / T::LANES).map(|vector| vector * T::LANES) {
                let mut squares = [splat(simd, T::ZERO); 2];
                let features = segment.padded_mut().as_chunks_mut::<BLOCK_SIZE>().0;
                for (values, &mean) in features.iter_mut().zip(means) {
                    let centered = load(simd, &values[lane..]) - mean;
                    store(centered, &mut values[lane..]);
                    // Two accumulators alternate, to hide the latency.
                    squares = [squares[1], centered.mul_add(centered, squares[0])];
                }
                add_or_store(
                    simd,
                    squares[0] + squares[1],
                    &mut coordinates[width][lane..],
                    is_first,
                );
                for first_axis in (0..width / AXES_PER_TILE).map(|tile| tile * AXES_PER_TILE) {
                    let prefetched;
                    (prefetched, next_rows) =
                        next_rows.split_at(prefetch_length.min(next_rows.len()));
                    prefetch(prefetched);
                    let tile = run_microkernel(
                        simd,
                        [[splat(simd, T::ZERO)]; AXES_PER_TILE],
                        StridedLhs::transposed(axes),
                        first_axis,
                        0..means.len(),
                        Rhs::from(segment.view()).get_panel(lane),
                    );
                    for axis in 0..AXES_PER_TILE {
                        add_or_store(
                            simd,
                            tile[axis][0],
                            &mut coordinates[first_axis + axis][lane..],
                            is_first,
                        );
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_or_store<T: Float, S: Simd>(simd: S, terms: Vector<T, S>, sums: &mut [T], is_first: bool) {
    store(if is_first { terms } else { load(simd, sums) + terms }, sums);
}
