//! The search for one block of queries, with one query per lane.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::tables::PcaPruningIndex;
use crate::error::Result;
use crate::neighbors::index::box_tree::Frontier;
use crate::neighbors::index::packed::{BLOCK_SIZE, GROUP_SIZE, Lanes, compute_score_offsets};
use crate::neighbors::index::projection::get_coarse_pairs;
use crate::neighbors::refine::{NearestUnit, PairBlock, compute_squared_distance};
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::MatrixView;

/// The leaves that the current block has been compared with.
pub(super) struct ScoredLeaves {
    leaves: Vec<u32>,
    scores: Vec<[Lanes; GROUP_SIZE]>,
    count: usize,
    /// Indices into the flattened `scores`.
    candidates: Vec<u32>,
}

/// `BLOCK_SIZE` queries that are adjacent in sorted order.
pub(super) struct QueryBlock<'a, T> {
    pub(super) index: &'a PcaPruningIndex<T>,
    pub(super) units: MatrixView<'a, T>,
    pub(super) queries: MatrixView<'a, T>,
    pub(super) rows: &'a [u32; BLOCK_SIZE],
    pub(super) pairs: &'a [Lanes],
    pub(super) own_leaves: Range<usize>,
}

/// The nearest unit so far to each query of a block.
#[derive(Zeroable)]
pub(super) struct BlockResult<T> {
    pub(super) units: [u32; BLOCK_SIZE],
    pub(super) distances: [T; BLOCK_SIZE],
    pub(super) cycles: usize,
}

/// The smallest score so far in each lane, and its slot.
#[derive(Clone, Copy)]
struct BestScores<S: Simd> {
    scores: i32x16<S>,
    slots: i32x16<S>,
}

impl<T: Float> QueryBlock<'_, T> {
    /// Returns the nearest unit to each query, apart from its element of `excluded_units`.
    #[inline(never)]
    #[simd]
    pub(super) fn search<S: Simd>(
        &self,
        simd: S,
        frontier: &mut Frontier,
        scored: &mut ScoredLeaves,
        excluded_units: Option<[u32; BLOCK_SIZE]>,
    ) -> BlockResult<T> {
        let PcaPruningIndex { projector, tree, slot_units, cost_model, .. } = self.index;
        let quads = self.pairs.as_chunks().0;
        let mut squared_norms = i32x16::splat(simd, 0);
        for pair in quads.as_flattened() {
            squared_norms += pair.load_pairs(simd).pairwise_dot_product(pair.load_pairs(simd));
        }
        let excluded_units = excluded_units.map(|units| Lanes(units.map(u32::cast_signed)));

        scored.count = self.own_leaves.len();
        for (output, leaf) in scored.leaves.iter_mut().zip(self.own_leaves.clone()) {
            *output = leaf as u32;
        }
        let no_scores = BestScores { scores: Lanes::MAX.load(simd), slots: i32x16::splat(simd, 0) };
        let own_best = self.score_leaves(simd, scored, 0, no_scores, excluded_units.as_ref());
        let mut nearest = BlockResult::<T>::zeroed();
        nearest.units = own_best.slots.to_array().map(|slot| slot_units[slot as usize]);
        nearest.distances = PairBlock {
            queries: self.queries,
            query_rows: self.rows,
            units: self.units,
            unit_rows: &nearest.units,
        }
        .compute_distances(simd);

        let limits = projector.compute_distance_limits(simd, &nearest.distances, squared_norms);
        let coarse_pairs = get_coarse_pairs(self.pairs);
        let leaves =
            tree.select_leaves(simd, frontier, &coarse_pairs, limits, self.own_leaves.clone());
        scored.leaves[scored.count..][..leaves.len()].copy_from_slice(leaves);
        scored.count += leaves.len();
        let best = self.score_leaves(
            simd,
            scored,
            self.own_leaves.len(),
            own_best,
            excluded_units.as_ref(),
        );

        // The unit with the smallest score comes first, as it is likely to lower the limit most.
        let mut candidate_count = BLOCK_SIZE;
        let best_slots = best.slots.to_array();
        for lane in iter_set_bits(best.slots.simd_ne(own_best.slots).to_bitmask()) {
            self.add_candidate(simd, &mut nearest, lane, best_slots[lane] as usize);
            candidate_count += 1;
        }
        let score_offsets = compute_score_offsets(simd, quads);
        let mut limits = convert_to_score_limits(
            projector.compute_distance_limits(simd, &nearest.distances, squared_norms),
            squared_norms,
            score_offsets,
        );
        let visited_slots = [own_best.slots, best.slots];
        for position in 0..scored.select_candidates(simd, limits, visited_slots) {
            let index = scored.candidates[position] as usize;
            let slot = scored.get_slot(index);
            let mut has_improved = false;
            for lane in
                iter_set_bits(scored.find_candidate_lanes(simd, index, limits, visited_slots))
            {
                has_improved |= self.add_candidate(simd, &mut nearest, lane, slot);
                candidate_count += 1;
            }
            if has_improved {
                limits = convert_to_score_limits(
                    projector.compute_distance_limits(simd, &nearest.distances, squared_norms),
                    squared_norms,
                    score_offsets,
                );
            }
        }
        nearest.cycles = BLOCK_SIZE * scored.count * cost_model.per_leaf
            + candidate_count * cost_model.per_candidate;
        nearest
    }

    /// Computes the scores of `scored.leaves` from the index `start` on, and returns `best` updated.
    #[inline(never)]
    #[simd]
    fn score_leaves<S: Simd>(
        &self,
        simd: S,
        scored: &mut ScoredLeaves,
        start: usize,
        mut best: BestScores<S>,
        excluded_units: Option<&Lanes>,
    ) -> BestScores<S> {
        let quads = self.pairs.as_chunks().0;
        let leaves = &scored.leaves[start..scored.count];
        for (&leaf, outputs) in leaves.iter().zip(&mut scored.scores[start..]) {
            let first_slot = leaf as usize * GROUP_SIZE;
            let leaf_units =
                self.index.packed_units.get_slice::<GROUP_SIZE>(first_slot, quads.len());
            let scores = leaf_units.compute_scores::<S, GROUP_SIZE>(simd, quads, 0);
            for index in 0..GROUP_SIZE {
                outputs[index].store(scores[index]);
            }
            if let Some(excluded_units) = excluded_units {
                for (output, &unit) in outputs.iter_mut().zip(&self.index.slot_units[first_slot..])
                {
                    let is_excluded = excluded_units.load(simd).simd_eq(unit.cast_signed());
                    output.store(is_excluded.select(Lanes::MAX.load(simd), output.load(simd)));
                }
            }
            let mut slots = i32x16::splat(simd, first_slot as i32);
            for output in &*outputs {
                let scores = output.load(simd);
                best.slots = scores.simd_lt(best.scores).select(slots, best.slots);
                best.scores = best.scores.min(scores);
                slots += 1;
            }
        }
        best
    }

    /// Compares the query in `lane` with the unit in `slot`, and returns whether that is nearer.
    #[inline(always)]
    fn add_candidate<S: Simd>(
        &self,
        simd: S,
        nearest: &mut BlockResult<T>,
        lane: usize,
        slot: usize,
    ) -> bool {
        let query = self.queries.row(self.rows[lane] as usize);
        let unit = self.index.slot_units[slot];
        let distance = compute_squared_distance(simd, query, self.units.row(unit as usize));
        let candidate = NearestUnit { index: unit, distance };
        let best = NearestUnit { index: nearest.units[lane], distance: nearest.distances[lane] };
        let is_nearer = candidate.is_nearer_than(best, self.units, query);
        nearest.units[lane] = std::hint::select_unpredictable(is_nearer, unit, best.index);
        nearest.distances[lane] =
            std::hint::select_unpredictable(is_nearer, distance, best.distance);
        is_nearer
    }
}

/// Returns the largest scores of units whose squared distances are at most `limits`.
#[inline(always)]
fn convert_to_score_limits<S: Simd>(
    limits: i32x16<S>,
    squared_norms: i32x16<S>,
    score_offsets: i32x16<S>,
) -> i32x16<S> {
    ((limits - squared_norms) >> 1) + score_offsets
}

impl ScoredLeaves {
    pub(super) fn new(leaf_count: usize) -> Result<Self> {
        Ok(Self {
            leaves: allocate_zeros(leaf_count, 1)?,
            scores: allocate_zeros(leaf_count, 1)?,
            count: 0,
            candidates: allocate_zeros(leaf_count + 1, GROUP_SIZE)?,
        })
    }

    #[inline(always)]
    fn get_slot(&self, index: usize) -> usize {
        self.leaves[index / GROUP_SIZE] as usize * GROUP_SIZE + index % GROUP_SIZE
    }

    /// Returns the bitmask of the lanes in which the scores at `index` are within `limits`, and do not
    /// belong to one of `visited_slots`.
    #[inline(always)]
    fn find_candidate_lanes<S: Simd>(
        &self,
        simd: S,
        index: usize,
        limits: i32x16<S>,
        visited_slots: [i32x16<S>; 2],
    ) -> u64 {
        let slot = self.get_slot(index) as i32;
        let is_above = self.scores.as_flattened()[index].load(simd).simd_gt(limits);
        let is_visited = visited_slots[0].simd_eq(slot) | visited_slots[1].simd_eq(slot);
        (is_above | is_visited).to_bitmask() ^ ((1 << BLOCK_SIZE) - 1)
    }

    /// Fills `candidates` with the indices that have candidate lanes, and returns their number.
    #[inline(never)]
    #[simd]
    fn select_candidates<S: Simd>(
        &mut self,
        simd: S,
        limits: i32x16<S>,
        visited_slots: [i32x16<S>; 2],
    ) -> usize {
        // These loops do not branch on the results, which are hard to predict.
        let groups = self.candidates.as_chunks_mut::<GROUP_SIZE>().0;
        let mut group_count = 0;
        for (group, [a, b, c, d]) in self.scores[..self.count].iter().enumerate() {
            let minima = a.load(simd).min(b.load(simd)).min(c.load(simd).min(d.load(simd)));
            groups[group_count] = std::array::from_fn(|index| (GROUP_SIZE * group + index) as u32);
            group_count += usize::from(minima.simd_le(limits).any_true());
        }
        let mut count = 0;
        for position in 0..GROUP_SIZE * group_count {
            let index = self.candidates[position];
            self.candidates[count] = index;
            count += usize::from(
                self.find_candidate_lanes(simd, index as usize, limits, visited_slots) != 0,
            );
        }
        count
    }
}
