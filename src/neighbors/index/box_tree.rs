//! A k-d tree (Bentley, 1975) over the coarse projections of the units, for a block of queries.
//!
//! The tree is implicit. A *slot* is a position in the sorted order of the units, a leaf is one group
//! of `GROUP_SIZE` slots, and each node covers an aligned power of two of leaves.

use std::array;
use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::packed::{BLOCK_SIZE, GROUP_SIZE, Lanes, pack_pair, splat_pair};
use super::projection::COARSE_WIDTH;
use crate::error::Result;
use crate::parallel::Executor;
use crate::storage::allocation::{allocate_filled, allocate_zeros, try_collect_vec};

/// The number of boxes that one box of the next level bounds.
pub(super) const FAN_OUT: usize = 4;
/// A search starts with all boxes of the first level that has at most this many.
const MAX_ROOT_COUNT: usize = 32;
const PAIR_COUNT: usize = COARSE_WIDTH / 2;

/// The coarse projections of a block of queries.
pub(super) type CoarseBlock = [Lanes; PAIR_COUNT];

#[derive(Clone, Copy, Zeroable)]
pub(super) struct Point {
    pub(super) coordinates: [i16; COARSE_WIDTH],
    pub(super) unit: u32,
}

/// A query belongs to the second child of a node if its coordinate on `axis` exceeds `threshold`.
#[derive(Clone, Copy)]
struct Split {
    axis: u32,
    threshold: i32,
}

#[derive(Clone, Copy)]
struct BoundingBox {
    lower: [i16; COARSE_WIDTH],
    upper: [i16; COARSE_WIDTH],
}

pub(super) struct BoxTree {
    /// Node `i` has the children `2·i` and `2·i + 1`, and the root is node 1.
    splits: Vec<Split>,
    /// The boxes of each level, starting with those of the leaves.
    levels: Vec<Vec<BoundingBox>>,
}

/// The boxes of one level that remain to be tested, and a buffer for those of the next level.
pub(super) struct Frontier([Vec<u32>; 2]);

impl BoxTree {
    /// Builds the tree, and sorts `points` by slot.
    pub(super) fn new(executor: &mut Executor, points: &mut [Point]) -> Result<Self> {
        let capacity = points.len().div_ceil(GROUP_SIZE).next_power_of_two();
        let mut splits = allocate_filled(capacity, Split { axis: 0, threshold: i32::MAX })?;
        for level in 0..capacity.ilog2() {
            let node_size = (GROUP_SIZE * capacity) >> level;
            let cycles = 20 * points.len();
            // Each item is a run of nodes, because a small node does not amortize its scheduling.
            let nodes_per_item = Executor::get_rows_per_chunk(20 * node_size);
            let items = points
                .chunks_mut(nodes_per_item * node_size)
                .zip(splits[1 << level..].chunks_mut(nodes_per_item));
            executor.try_for_each(cycles, items, |(points, splits)| {
                for (points, split) in points.chunks_mut(node_size).zip(splits) {
                    if points.len() > node_size / 2 {
                        *split = Split::partition(points, node_size / 2);
                    }
                }
                Ok(())
            })?;
        }
        let mut levels = Vec::new();
        let mut boxes = try_collect_vec(points.chunks(GROUP_SIZE).map(BoundingBox::enclose))?;
        while boxes.len() > MAX_ROOT_COUNT {
            let parents = try_collect_vec(boxes.chunks(FAN_OUT).map(|children| {
                children.iter().copied().fold(BoundingBox::EMPTY, BoundingBox::merge)
            }))?;
            levels.push(std::mem::replace(&mut boxes, parents));
        }
        levels.push(boxes);
        Ok(Self { splits, levels })
    }

    #[inline(always)]
    pub(super) fn leaf_count(&self) -> usize {
        self.levels[0].len()
    }

    pub(super) fn create_frontier(&self) -> Result<Frontier> {
        let length = self.leaf_count() + 1;
        Ok(Frontier([allocate_zeros(length, 1)?, allocate_zeros(length, 1)?]))
    }

    /// Returns the leaf whose cell contains each query.
    #[inline(always)]
    pub(super) fn find_leaves<S: Simd>(&self, simd: S, queries: &CoarseBlock) -> [u32; BLOCK_SIZE] {
        let mut coordinates = [Lanes::MAX; COARSE_WIDTH];
        for axis in 0..COARSE_WIDTH {
            coordinates[axis].store(queries[axis / 2].load_values(simd, axis % 2));
        }
        let splits = &self.splits[..];
        let mut nodes = [1_u32; BLOCK_SIZE];
        for _ in 0..splits.len().ilog2() {
            for lane in 0..BLOCK_SIZE {
                let Split { axis, threshold } = splits[nodes[lane] as usize];
                let coordinate = coordinates[axis as usize % COARSE_WIDTH].0[lane];
                nodes[lane] = 2 * nodes[lane] + u32::from(coordinate > threshold);
            }
        }
        nodes.map(|node| node - splits.len() as u32)
    }

    /// Returns the leaves outside `skipped` whose squared distance to some query is at most its
    /// element of `limits`.
    #[inline(never)]
    #[simd]
    pub(super) fn select_leaves<'a, S: Simd>(
        &self,
        simd: S,
        frontier: &'a mut Frontier,
        queries: &CoarseBlock,
        limits: i32x16<S>,
        skipped: Range<usize>,
    ) -> &'a [u32] {
        let [tested, selected] = frontier.0.each_mut().map(|nodes| &mut nodes[..]);
        let mut count = self.levels[self.levels.len() - 1].len();
        for (index, node) in tested[..count].iter_mut().enumerate() {
            *node = index as u32;
        }
        for (level, boxes) in self.levels.iter().enumerate().rev() {
            // These loops do not branch on the results, which are hard to predict.
            let mut selected_count = 0;
            for &node in &tested[..count] {
                let distances = boxes[node as usize].compute_squared_distances(simd, queries);
                selected[selected_count] = node;
                selected_count += usize::from(distances.simd_le(limits).any_true());
            }
            count = 0;
            if level == 0 {
                for &leaf in &selected[..selected_count] {
                    tested[count] = leaf;
                    count +=
                        usize::from((leaf as usize).wrapping_sub(skipped.start) >= skipped.len());
                }
                break;
            }
            let child_count = self.levels[level - 1].len();
            for &node in &selected[..selected_count] {
                for child in 0..FAN_OUT {
                    let child = FAN_OUT * node as usize + child;
                    tested[count] = child as u32;
                    count += usize::from(child < child_count);
                }
            }
        }
        &tested[..count]
    }
}

impl Split {
    /// Moves the `count` points that are lowest on the longest axis to the start of `points`.
    fn partition(points: &mut [Point], count: usize) -> Self {
        let BoundingBox { lower, upper } = BoundingBox::enclose(points);
        // The last coordinate is a residual norm, which is larger for queries than for units.
        let axis = (0..COARSE_WIDTH - 1).max_by_key(|&axis| upper[axis] - lower[axis]).unwrap_or(0);
        let (below, above, _) =
            points.select_nth_unstable_by_key(count, |point| point.coordinates[axis]);
        let max_below = BoundingBox::enclose(below).upper[axis];
        Self { axis: axis as u32, threshold: max_below.midpoint(above.coordinates[axis]).into() }
    }
}

impl BoundingBox {
    const EMPTY: Self = Self { lower: [i16::MAX; COARSE_WIDTH], upper: [i16::MIN; COARSE_WIDTH] };

    fn enclose(points: &[Point]) -> Self {
        let boxes =
            points.iter().map(|point| Self { lower: point.coordinates, upper: point.coordinates });
        boxes.fold(Self::EMPTY, Self::merge)
    }

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        Self {
            lower: array::from_fn(|axis| self.lower[axis].min(other.lower[axis])),
            upper: array::from_fn(|axis| self.upper[axis].max(other.upper[axis])),
        }
    }

    #[inline(always)]
    fn compute_squared_distances<S: Simd>(&self, simd: S, queries: &CoarseBlock) -> i32x16<S> {
        let mut sums = i32x16::splat(simd, 0);
        for pair in 0..PAIR_COUNT {
            let values = queries[pair].load_pairs(simd);
            let lower = splat_pair(simd, pack_pair(self.lower.as_chunks().0[pair]));
            let upper = splat_pair(simd, pack_pair(self.upper.as_chunks().0[pair]));
            let offsets = values.min(upper).max(lower) - values;
            sums += offsets.pairwise_dot_product(offsets);
        }
        sums
    }
}
