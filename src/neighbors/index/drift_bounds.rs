//! The search of `quantized` for queries that were searched before, when the units were slightly
//! different. This is Elkan's (2003) method, with one bound per unit and *block* of similar queries.
//!
//! Each query has a *base*, its last squared distance to the nearest unit. For each query of a block,
//! the squared distance to unit j is at least `base + slack[j]`. When the unit moves, `drifts` lowers its
//! slack. Only the units whose slack is used up are scored, which renews their slacks. All these values are
//! in the scale of the quantized index.

use bytemuck::Zeroable;
use fearless_simd::{f32x16, i32x4, i32x16, mask32x16, prelude::*, u32x8};
use fearless_simd_macros::simd;

use super::drifts::{Drifts, Lengths, count_unit_vectors};
use super::packed::{BLOCK_SIZE, GROUP_SIZE, Lanes, MAX_DISTANCE};
use super::quantized::{QuantizedIndex, estimate_candidate_cycles};
use super::query_packer::QueryPacker;
use super::top2::Top2;
use crate::error::Result;
use crate::neighbors::refine::{NearestResult, PairBlock, find_nearest_candidate};
use crate::simd::float::Float;
use crate::simd::load_store::store;
use crate::simd::prefetch::{prefetch, prefetch_cache_line};
use crate::storage::allocation::{allocate_filled, allocate_zeros};
use crate::storage::bit_matrix::iter_set_bits;
use crate::storage::matrix::MatrixView;

/// Exceeds every squared distance, so that the slack `−UNBOUNDED` excludes nothing.
const UNBOUNDED: f32 = 1e20;
/// Marks a unit that has not been scored in `DriftWorkspace::score_slacks`.
const NOT_SCORED: i32 = -1;

/// The indices of the set bits of each byte.
static SET_BIT_INDICES: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 1;
    while byte < 256 {
        let top_bit = usize::ilog2(byte);
        table[byte] = table[byte - (1 << top_bit)];
        table[byte][byte.count_ones() as usize - 1] = top_bit as u8;
        byte += 1;
    }
    table
};

/// Returns how many [`Lengths`] a block stores: its bases, and its slacks.
pub(crate) fn get_bounds_per_block(unit_count: usize) -> usize {
    1 + count_unit_vectors(unit_count)
}

/// Returns the estimated cycles per query without near-ties, if `scored_count` units are scored.
pub(crate) fn estimate_cycles<T: Float>(units: MatrixView<T>, scored_count: usize) -> usize {
    let feature_count = units.column_count();
    scored_count * (feature_count + 14) / 26 + units.row_count() / 16 + 2 * feature_count + 40
}

/// The state of a block, apart from its bounds.
#[derive(Clone, Copy, Zeroable)]
pub(crate) struct Block {
    /// The rows of its queries.
    pub(crate) rows: [u32; BLOCK_SIZE],
    /// A unit that was within `radius` of all these queries in the previous search.
    center: u32,
    radius: f32,
}

/// Per-thread state.
pub(crate) struct DriftWorkspace<'a, T> {
    index: &'a QuantizedIndex<T>,
    units: MatrixView<'a, T>,
    drifts: &'a Drifts,
    /// How much rounding can change a squared distance.
    margin: f32,
    packer: QueryPacker<T>,
    /// The units that have been scored for the current block, padded to whole groups.
    scored_units: Vec<u32>,
    scores: Vec<Lanes>,
    scored_count: usize,
    /// The positions in `scored_units` of the units that may be nearest to some query.
    contenders: Vec<u32>,
    contender_count: usize,
    /// The units that nearly tie for one query.
    candidates: Vec<u32>,
    /// For each unit, the minimum over the block of its score minus the best score.
    score_slacks: Vec<Lanes>,
}

impl<'a, T: Float> DriftWorkspace<'a, T> {
    pub(crate) fn new(
        index: &'a QuantizedIndex<T>,
        units: MatrixView<'a, T>,
        drifts: &'a Drifts,
    ) -> Result<Self> {
        let capacity = units.row_count() + 2 * GROUP_SIZE + BLOCK_SIZE;
        Ok(Self {
            index,
            units,
            drifts,
            margin: 2.0 * (index.rounding_margin + 1.0) * MAX_DISTANCE,
            packer: index.create_packer()?,
            scored_units: allocate_zeros(capacity, 1)?,
            scores: allocate_zeros(capacity, 1)?,
            scored_count: 0,
            contenders: allocate_zeros(capacity, 1)?,
            contender_count: 0,
            candidates: allocate_zeros(capacity, 1)?,
            score_slacks: allocate_filled(
                count_unit_vectors(units.row_count()),
                Lanes([NOT_SCORED; _]),
            )?,
        })
    }

    /// Writes the nearest unit to each of `queries` to `results`, and updates `blocks` and `bounds`.
    /// Returns the estimated cycles.
    #[simd]
    pub(crate) fn search<S: Simd>(
        &mut self,
        simd: S,
        queries: MatrixView<T>,
        blocks: &mut [Block],
        bounds: &mut [Lengths],
        results: &mut [NearestResult<T>],
    ) -> usize {
        self.packer.copy_tail(queries);
        let mut cycles = 0;
        let bounds_per_block = get_bounds_per_block(self.units.row_count());
        for index in 0..blocks.len() {
            let (bounds, later_bounds) =
                bounds[index * bounds_per_block..].split_at_mut(bounds_per_block);
            prefetch(later_bounds.get(..bounds_per_block).unwrap_or_default());
            prefetch_cache_line(blocks.as_ptr().wrapping_add(index + 3));
            let next_rows = blocks[(index + 1).min(blocks.len() - 1)].rows;
            cycles +=
                self.search_block(simd, &queries, &mut blocks[index], &next_rows, bounds, results);
        }
        cycles
    }

    #[inline(always)]
    fn search_block<S: Simd>(
        &mut self,
        simd: S,
        queries: &MatrixView<T>,
        block: &mut Block,
        next_rows: &[u32; BLOCK_SIZE],
        bounds: &mut [Lengths],
        results: &mut [NearestResult<T>],
    ) -> usize {
        let (bases, slacks) = bounds.split_first_mut().expect("a block has bases");
        // The prefetches are spread out, since a core stalls if it has too many cache misses at once.
        let next_rows = next_rows.as_chunks::<4>().0;
        prefetch_rows(queries, &next_rows[0]);
        let rows = &block.rows;
        let min_positive_slacks =
            self.drifts.lower_slacks(simd, slacks, block.center as usize, block.radius);
        self.scored_count = 0;
        self.list_units(
            simd,
            slacks,
            #[inline(always)]
            |slacks| slacks.simd_le(0.0),
        );
        let terms = self.packer.pack_block(simd, queries, rows);
        prefetch_rows(queries, &next_rows[1]);
        let mut best = self.score_units(simd, 0);

        prefetch_rows(queries, &next_rows[2]);
        let is_in_range = terms.is_in_range.all_true();
        let previous_bases = f32x16::load_array(simd, *bases) * self.drifts.scale_ratio.powi(2);
        let increases = terms.compute_squared_distances(best) - previous_bases;
        let base_increase = if is_in_range { increases.reduce_max() } else { UNBOUNDED };
        let first_count = self.scored_count;
        let limit = base_increase + self.margin;
        if min_positive_slacks.simd_le(limit).any_true() {
            self.list_units(
                simd,
                slacks,
                #[inline(always)]
                |slacks| slacks.simd_gt(0.0) & slacks.simd_le(limit),
            );
            best = best.min(self.score_units(simd, first_count));
        }

        let upper_bounds = self.index.compute_upper_bounds(simd, &terms, best);
        let max_error = if is_in_range { (upper_bounds - best).reduce_max() } else { i32::MAX };
        self.keep_contenders(simd, best, max_error);
        self.renew_slacks(simd, slacks, base_increase);
        let mut top = Top2::new(Lanes::MAX.load(simd), i32x16::splat(simd, 0));
        for &position in &self.contenders[..self.contender_count] {
            let unit = i32x16::splat(simd, self.scored_units[position as usize].cast_signed());
            top.push(self.scores[position as usize].load(simd), unit);
        }
        terms.compute_squared_distances(best).store_array(bases);
        // The winner of the middle query is likely to be near all others.
        let center = self.contenders[..self.contender_count]
            .iter()
            .map(|&position| position as usize)
            .find(|&position| self.scores[position].0[BLOCK_SIZE / 2] == best[BLOCK_SIZE / 2]);
        if let Some(center) = center
            && is_in_range
        {
            let squared_distances = terms.compute_squared_distances(self.scores[center].load(simd));
            block.center = self.scored_units[center];
            block.radius = (squared_distances.reduce_max() + self.margin).sqrt();
        } else {
            bases.fill(0.0);
            slacks.as_flattened_mut().fill(-UNBOUNDED);
        }

        prefetch_rows(queries, &next_rows[3]);
        let units = self.units;
        let last_unit = i32x16::splat(simd, units.row_count() as i32 - 1);
        let best_units = top.best_index.min(last_unit).to_array().map(i32::cast_unsigned);
        let pairs =
            PairBlock { queries: *queries, query_rows: rows, units, unit_rows: &best_units };
        let exact_distances = pairs.compute_distances(simd);
        for lane in 0..BLOCK_SIZE {
            results[rows[lane] as usize] =
                NearestResult::new(best_units[lane], exact_distances[lane]);
        }
        let mut candidate_count = 0;
        for lane in iter_set_bits(top.second.simd_le(upper_bounds).to_bitmask()) {
            let row = rows[lane] as usize;
            candidate_count += self.resolve_near_tie(
                simd,
                lane,
                upper_bounds[lane],
                queries.row(row),
                &mut results[row],
            );
        }
        BLOCK_SIZE * estimate_cycles(units, self.scored_count)
            + candidate_count * estimate_candidate_cycles(units)
    }

    /// Appends the units whose slacks `select` accepts to `scored_units`.
    #[inline(always)]
    fn list_units<S: Simd>(
        &mut self,
        simd: S,
        slacks: &[Lengths],
        select: impl Fn(f32x16<S>) -> mask32x16<S>,
    ) {
        let scored_units = &mut self.scored_units[..];
        let mut count = self.scored_count;
        for (index, slacks) in slacks.iter().enumerate() {
            let mask = select(f32x16::load_array(simd, *slacks)).to_bitmask();
            // A table replaces a loop over the bits, whose exit is hard to predict.
            for (half, bits) in (mask as u16).to_le_bytes().into_iter().enumerate() {
                let offsets = &SET_BIT_INDICES[usize::from(bits)];
                let offsets = u32x8::from_fn(simd, |lane| offsets[lane].into());
                store(offsets + (index * BLOCK_SIZE + 8 * half) as u32, &mut scored_units[count..]);
                count += bits.count_ones() as usize;
            }
        }
        scored_units[count..][..GROUP_SIZE].fill(self.units.row_count() as u32);
        self.scored_count = count.next_multiple_of(GROUP_SIZE);
    }

    /// Scores `scored_units` from the index `start` on, and returns the smallest scores.
    #[inline(never)]
    #[simd]
    fn score_units<S: Simd>(&mut self, simd: S, start: usize) -> i32x16<S> {
        let units = &self.scored_units[start..self.scored_count];
        let outputs = &mut self.scores[start..self.scored_count];
        let packed_units = &self.index.packed_units;
        let queries = &self.packer.quads[..];
        let mut best = Lanes::MAX;
        for (units, outputs) in
            units.as_chunks().0.iter().zip(outputs.as_chunks_mut::<GROUP_SIZE>().0)
        {
            let scores = packed_units.compute_unit_scores(simd, queries, units);
            for index in 0..GROUP_SIZE {
                outputs[index].store(scores[index]);
            }
            best.store(best.load(simd).min(scores[0].min(scores[1]).min(scores[2].min(scores[3]))));
        }
        best.load(simd)
    }

    /// Fills `score_slacks`, and lists the units whose score slack is at most `max_error` in `contenders`.
    #[inline(always)]
    fn keep_contenders<S: Simd>(&mut self, simd: S, best_scores: i32x16<S>, max_error: i32) {
        let score_slacks: &mut [i32] = bytemuck::cast_slice_mut(&mut self.score_slacks);
        let contenders = &mut self.contenders[..=self.scored_count];
        let mut count = 0;
        let groups = self.scored_units[..self.scored_count].as_chunks::<GROUP_SIZE>().0;
        for (group, (units, scores)) in
            groups.iter().zip(self.scores.as_chunks::<GROUP_SIZE>().0).enumerate()
        {
            // The horizontal minima of a group share their shuffles.
            let mut blocks = [i32x4::splat(simd, 0); GROUP_SIZE];
            for index in 0..GROUP_SIZE {
                let (low, high) = (scores[index].load(simd) - best_scores).split();
                let (low, high) = low.min(high).split();
                blocks[index] = low.min(high);
            }
            for length in [2, 1] {
                for index in 0..length {
                    let (even, odd) = blocks[2 * index].deinterleave(blocks[2 * index + 1]);
                    blocks[index] = even.min(odd);
                }
            }
            for index in 0..GROUP_SIZE {
                score_slacks[units[index] as usize] = blocks[0][index];
                contenders[count] = (GROUP_SIZE * group + index) as u32;
                count += usize::from(blocks[0][index] <= max_error);
            }
        }
        self.contender_count = count;
    }

    /// Makes `slacks` relative to the new bases, which have grown by at most `base_increase`.
    #[inline(always)]
    fn renew_slacks<S: Simd>(&mut self, simd: S, slacks: &mut [Lengths], base_increase: f32) {
        for (slacks, score_slacks) in slacks.iter_mut().zip(&mut self.score_slacks) {
            let halves = score_slacks.load(simd);
            let renewed = halves.to_float::<f32x16<S>>().mul_add(2.0, -self.margin);
            let kept = f32x16::load_array(simd, *slacks) - base_increase;
            halves.simd_eq(NOT_SCORED).select(kept, renewed).store_array(slacks);
            score_slacks.0.fill(NOT_SCORED);
        }
    }

    /// Compares `query`, which is in `lane`, with the scored units whose score is at most
    /// `upper_bound`. Returns their number.
    #[inline(never)]
    #[simd]
    fn resolve_near_tie<S: Simd>(
        &mut self,
        simd: S,
        lane: usize,
        upper_bound: i32,
        query: &[T],
        result: &mut NearestResult<T>,
    ) -> usize {
        // This loop does not branch on the comparisons, which are hard to predict.
        let mut count = 0;
        for &position in &self.contenders[..self.contender_count] {
            let (unit, scores) =
                (self.scored_units[position as usize], &self.scores[position as usize]);
            self.candidates[count] = unit;
            count += usize::from(
                (scores.0[lane % BLOCK_SIZE] <= upper_bound)
                    & ((unit as usize) < self.units.row_count()),
            );
        }
        let candidates = self.candidates[..count].iter().map(|&unit| unit as usize);
        *result = find_nearest_candidate(simd, self.units, query, candidates);
        count
    }
}

#[inline(always)]
fn prefetch_rows<T: Float>(queries: &MatrixView<T>, rows: &[u32; 4]) {
    let length = queries.column_count();
    let starts = rows.map(|row| queries.data().as_ptr().wrapping_add(row as usize * length));
    let mut offset = 0;
    while offset < length + T::LANES - 1 {
        for start in starts {
            prefetch_cache_line(start.wrapping_add(offset.min(length)));
        }
        offset += T::LANES;
    }
}
