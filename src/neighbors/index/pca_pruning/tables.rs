//! What the index precomputes from the units.

use crate::dispatch;
use crate::error::Result;
use crate::neighbors::index::box_tree::{BoxTree, FAN_OUT, Point};
use crate::neighbors::index::packed::{BLOCK_SIZE, Lanes, PackedUnits, unpack_pair};
use crate::neighbors::index::projection::{
    PcaProjector, choose_fine_width, get_coarse_pairs, get_pair_count,
};
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::matrix::MatrixView;

pub(crate) struct PcaPruningIndex<T> {
    pub(super) projector: PcaProjector<T>,
    pub(super) tree: BoxTree,
    /// The fine projections, in the order of the slots.
    pub(super) packed_units: PackedUnits,
    pub(super) slot_units: Vec<u32>,
    pub(super) cost_model: CostModel,
}

/// The estimated cycles per query of each stage of a search.
#[derive(Clone, Copy)]
pub(crate) struct CostModel {
    pub(super) fixed: usize,
    pub(super) per_leaf: usize,
    pub(super) per_candidate: usize,
}

impl CostModel {
    pub(crate) fn new<T: Float>(units: MatrixView<T>) -> Self {
        let feature_count = units.column_count();
        let width = choose_fine_width(feature_count);
        let projection_cycles = feature_count * (width + 12) / T::LANES;
        Self {
            fixed: 60 + projection_cycles + 6 * units.row_count().ilog2() as usize,
            per_leaf: 2 + width / 6,
            per_candidate: 35 + 4 * feature_count / T::LANES,
        }
    }

    /// Returns the cycles for a query whose own leaves contain the nearest unit.
    pub(crate) fn estimate_min_cycles(self) -> usize {
        self.fixed + FAN_OUT * self.per_leaf + self.per_candidate
    }
}

impl<T: Float> PcaPruningIndex<T> {
    /// There must be at least two `units`. `sample` holds typical queries.
    pub(crate) fn new(
        executor: &mut Executor,
        units: MatrixView<T>,
        sample: MatrixView<T>,
    ) -> Result<Self> {
        let projector = PcaProjector::new(executor, units, sample)?;
        let unit_count = units.row_count();
        let width = projector.get_fine_width();
        let pair_count = get_pair_count(width);
        let block_count = unit_count.div_ceil(BLOCK_SIZE);
        let mut pairs = allocate_zeros::<Lanes>(block_count, pair_count)?;
        let cost_model = CostModel::new(units);
        executor.map_rows_init(
            RowPlan::new(block_count, BLOCK_SIZE * cost_model.fixed),
            &mut pairs[..],
            || projector.create_workspace(),
            |workspace, pairs, chunk| {
                for (block, pairs) in chunk.rows.zip(pairs.chunks_exact_mut(pair_count)) {
                    let rows = units
                        .slice_rows(block * BLOCK_SIZE..unit_count.min((block + 1) * BLOCK_SIZE));
                    dispatch!(simd => projector.project_block(simd, workspace, rows, &[], pairs));
                }
                Ok(())
            },
        )?;

        let mut points = allocate_zeros::<Point>(unit_count, 1)?;
        for (block, points) in points.chunks_mut(BLOCK_SIZE).enumerate() {
            let coarse_pairs = get_coarse_pairs(&pairs[block * pair_count..][..pair_count]);
            for (lane, point) in points.iter_mut().enumerate() {
                point.unit = (block * BLOCK_SIZE + lane) as u32;
                read_lane(&coarse_pairs, lane, &mut point.coordinates);
            }
        }
        let tree = BoxTree::new(executor, &mut points)?;
        let slot_units = try_collect_vec(points.iter().map(|point| point.unit))?;
        let packed_units = PackedUnits::new(executor, unit_count, width, |slot, values| {
            let unit = slot_units[slot] as usize;
            read_lane(&pairs[unit / BLOCK_SIZE * pair_count..], unit % BLOCK_SIZE, values);
        })?;
        Ok(Self { projector, tree, packed_units, slot_units, cost_model })
    }
}

/// Writes the pairs in one `lane` to `values`.
fn read_lane(pairs: &[Lanes], lane: usize, values: &mut [i16]) {
    for (output, pairs) in values.as_chunks_mut().0.iter_mut().zip(pairs) {
        *output = unpack_pair(pairs.0[lane]);
    }
}
