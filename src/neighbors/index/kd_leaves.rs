//! The leaves of a k-d tree (Bentley, 1975) over the units, with their bounding boxes.
//!
//! A leaf holds `T::LANES` units, and a *slot* is one lane of one leaf. The inner nodes are not
//! stored, because a search tests all boxes, `T::LANES` at a time.

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat};
use crate::storage::allocation::{allocate_with_capacity, allocate_zeros};
use crate::storage::matrix::{Matrix, MatrixView};

/// The split axis of a node is chosen from at most this many of its units.
const MAX_SPLIT_SAMPLE_SIZE: usize = 64;

/// How units are assigned to leaves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LeafOrder {
    /// In index order, which is fast to build but gives large boxes.
    Unsorted,
    /// By recursive median splits, which gives tight boxes.
    MedianSplit,
}

pub(super) struct KdLeaves<T> {
    /// The unit in each slot. Padding slots repeat the last unit.
    pub(super) slot_units: Vec<usize>,
    pub(super) unit_count: usize,
    /// One row per leaf, with one vector per feature. The first value of a padding slot is
    /// infinite.
    pub(super) blocks: Matrix<T>,
    /// One row per `T::LANES` leaves, with two vectors per axis: the lower and the upper bounds.
    pub(super) boxes: Matrix<T>,
}

impl<T: Float> KdLeaves<T> {
    pub(super) fn new(
        executor: &mut Executor,
        coordinates: MatrixView<T>,
        order: LeafOrder,
    ) -> Result<Self> {
        let unit_count = coordinates.row_count();
        let leaf_count = unit_count.div_ceil(T::LANES);
        let axis_count = coordinates.column_count();

        let mut slot_units = allocate_zeros(leaf_count, T::LANES)?;
        let (units, padding) = slot_units.split_at_mut(unit_count);
        for (slot, unit) in units.iter_mut().enumerate() {
            *unit = slot;
        }
        if order == LeafOrder::MedianSplit {
            split_at_medians(executor, units, coordinates)?;
        }
        padding.fill(units[unit_count - 1]);

        let mut blocks = Matrix::zeros(leaf_count, axis_count * T::LANES)?;
        blocks.row_mut(leaf_count - 1)[..T::LANES].fill(T::INFINITY);
        let units = &*units;
        let plan = RowPlan::new(leaf_count, 4 * T::LANES * axis_count);
        executor.map_rows(plan, blocks.as_row_block_mut(), |mut blocks, chunk| {
            let leaves = units[chunk.rows.start * T::LANES..].chunks(T::LANES);
            let stride = blocks.stride();
            for (block, leaf_units) in blocks.data_mut().chunks_mut(stride).zip(leaves) {
                for (lane, &unit) in leaf_units.iter().enumerate() {
                    for (vector, &value) in
                        block.chunks_exact_mut(T::LANES).zip(coordinates.row(unit))
                    {
                        vector[lane] = value;
                    }
                }
            }
            Ok(())
        })?;

        let mut boxes = Matrix::zeros(leaf_count.div_ceil(T::LANES), 2 * axis_count * T::LANES)?;
        boxes.padded_mut().fill(T::INFINITY);
        let stride = boxes.view().stride();
        executor.try_for_each_init(
            unit_count * axis_count,
            boxes.padded_mut().chunks_mut(stride).zip(units.chunks(T::LANES * T::LANES)),
            || BoundingBox::new(axis_count),
            |bounds, (row, row_units)| {
                for (lane, leaf_units) in row_units.chunks(T::LANES).enumerate() {
                    bounds.fit_to_units(leaf_units.iter(), coordinates);
                    let axes = row.chunks_exact_mut(2 * T::LANES);
                    for (axis_bounds, (&lower, &upper)) in axes.zip(bounds.iter_axes()) {
                        axis_bounds[lane] = lower;
                        axis_bounds[T::LANES + lane] = upper;
                    }
                }
                Ok(())
            },
        )?;
        Ok(Self { slot_units, unit_count, blocks, boxes })
    }

    pub(super) fn leaf_count(&self) -> usize {
        self.blocks.row_count()
    }
}

/// Returns the signed offset from `value` to each of `T::LANES` boxes along one axis, which is 0
/// inside a box. `axis_bounds` starts with a vector of lower bounds and a vector of upper bounds.
#[inline(always)]
pub(super) fn compute_box_offsets<T: Float, S: Simd>(
    simd: S,
    value: T,
    axis_bounds: &[T],
) -> Vector<T, S> {
    let value = splat(simd, value);
    let upper = load(simd, &axis_bounds[T::LANES..]);
    let lower = load(simd, axis_bounds);
    value.min(upper).max(lower) - value
}

/// Partitions `units` at medians until each part is one leaf. The nodes of one level of the tree
/// are split in parallel.
fn split_at_medians<T: Float>(
    executor: &mut Executor,
    units: &mut [usize],
    coordinates: MatrixView<T>,
) -> Result {
    let cycles_per_level = 30 * units.len();
    let mut nodes = vec![units];
    loop {
        nodes.retain(|node| node.len() > T::LANES);
        if nodes.is_empty() {
            return Ok(());
        }
        executor.try_for_each_init(
            cycles_per_level,
            nodes.iter_mut(),
            || BoundingBox::new(coordinates.column_count()),
            |bounds, node| {
                let sample = node.iter().step_by(node.len().div_ceil(MAX_SPLIT_SAMPLE_SIZE));
                bounds.fit_to_units(sample, coordinates);
                let axis = bounds.find_longest_axis();
                let get_coordinate = |unit: usize| coordinates.row(unit)[axis].to_f64();
                node.select_nth_unstable_by(get_split_index::<T>(node.len()), |&a, &b| {
                    get_coordinate(a).total_cmp(&get_coordinate(b))
                });
                Ok(())
            },
        )?;
        let mut children = allocate_with_capacity(2 * nodes.len())?;
        for node in nodes {
            children.extend(<[_; 2]>::from(node.split_at_mut(get_split_index::<T>(node.len()))));
        }
        nodes = children;
    }
}

/// Returns the number of units in the lower half of a node, which is a whole number of leaves.
fn get_split_index<T: Float>(unit_count: usize) -> usize {
    unit_count.div_ceil(T::LANES) / 2 * T::LANES
}

/// An axis-aligned box.
struct BoundingBox<T> {
    lower: Vec<T>,
    upper: Vec<T>,
}

impl<T: Float> BoundingBox<T> {
    fn new(axis_count: usize) -> Result<Self> {
        Ok(Self { lower: allocate_zeros(1, axis_count)?, upper: allocate_zeros(1, axis_count)? })
    }

    /// Sets the box to the smallest one that contains the `coordinates` of `units`.
    fn fit_to_units<'a>(
        &mut self,
        units: impl Iterator<Item = &'a usize>,
        coordinates: MatrixView<T>,
    ) {
        self.lower.fill(T::INFINITY);
        self.upper.fill(-T::INFINITY);
        for &unit in units {
            let axes = self.lower.iter_mut().zip(&mut self.upper);
            for ((lower, upper), &value) in axes.zip(coordinates.row(unit)) {
                *lower = if value < *lower { value } else { *lower };
                *upper = if value > *upper { value } else { *upper };
            }
        }
    }

    /// Returns the lower and the upper bound of each axis.
    fn iter_axes(&self) -> impl Iterator<Item = (&T, &T)> {
        self.lower.iter().zip(&self.upper)
    }

    fn find_longest_axis(&self) -> usize {
        let extents = self.iter_axes().map(|(&lower, &upper)| (upper - lower).to_f64());
        let longest = extents.enumerate().max_by(|(_, a), (_, b)| a.total_cmp(b));
        longest.map_or(0, |(axis, _)| axis)
    }
}
