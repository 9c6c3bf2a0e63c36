//! Sums selected bit planes in each of their 512 lanes, for several selections at once.
//!
//! A *counter* adds 15 planes into a 4-bit number, at the cost of 11 full adders. A selection then
//! adds that number and one more plane to its sum with 4 full adders. Selections that have 15 planes
//! in common share a counter. For 8 random selections of half the planes, this saves a quarter of
//! the work with 256 planes and two fifths with 1,024.
#![allow(unsafe_code)]

use fearless_simd::{prelude::*, u32x16};

use super::bit_sliced::BitPlane;
use crate::error::Result;
use crate::simd::has_512_bit_registers;
use crate::storage::allocation::{allocate_filled, allocate_with_capacity};

/// More selections share slightly more work, but their counts no longer fit in the L1 cache.
pub(crate) const MAX_SELECTIONS: usize = 8;
const COUNT_BITS: usize = 4;
const COUNTER_INPUTS: usize = (1 << COUNT_BITS) - 1;
/// Offsets are in units of 8 bytes, the largest scale of an x86 addressing mode.
const OFFSET_SCALE: usize = 8;
const OFFSET_PER_PLANE: u32 = (size_of::<BitPlane>() / OFFSET_SCALE) as u32;

/// The output of one counter, and one more plane.
#[derive(Clone, Copy)]
struct Term {
    /// An index into [`SumWorkspace::counts`].
    count_index: u32,
    plane_offset: u32,
}

/// The additions for up to [`MAX_SELECTIONS`] selections of planes.
///
/// Invariant: each plane offset is `OFFSET_PER_PLANE * index` for an `index <= zero_plane_index`.
pub(crate) struct SumPlan {
    /// The plane offsets of each counter.
    counters: Vec<[u32; COUNTER_INPUTS]>,
    /// One row of `term_stride` terms per selection, padded with terms that are zero.
    terms: Vec<Term>,
    term_stride: usize,
    term_counts: [usize; MAX_SELECTIONS],
    zero_plane_index: usize,
}

pub(crate) struct SumWorkspace<S: Simd> {
    /// Zero, followed by the output of each counter.
    counts: Vec<[u32x16<S>; COUNT_BITS]>,
    carries: Vec<PlanePair<S>>,
}

impl<S: Simd> SumWorkspace<S> {
    /// Creates a workspace that is large enough for each of `plans`.
    #[inline(always)]
    pub(crate) fn new(simd: S, plans: &[SumPlan]) -> Result<Self> {
        let counter_count = plans.iter().map(|plan| plan.counters.len()).max().unwrap_or(0);
        let term_count = plans.iter().map(|plan| plan.term_stride).max().unwrap_or(0);
        let zero = u32x16::splat(simd, 0);
        Ok(Self {
            counts: allocate_filled(1 + counter_count, [zero; COUNT_BITS])?,
            carries: allocate_filled(term_count / 2 + 2, PlanePair::new(zero, zero))?,
        })
    }
}

impl SumPlan {
    /// Each row of `word_count` words in `selections` selects plane `i` with bit `i`, and is
    /// overwritten. Plane `zero_plane_index` is used as padding, so it must be all zeros.
    ///
    /// # Panics
    /// If a later plane is selected, or if the offset of a plane may not fit in `u32`.
    #[inline(always)]
    pub(crate) fn new(
        selections: &mut [u64],
        word_count: usize,
        zero_plane_index: usize,
    ) -> Result<Self> {
        let zero_offset = u32::try_from(zero_plane_index)
            .expect("the plane count must fit in u32")
            .strict_mul(OFFSET_PER_PLANE);
        let selection_count = selections.len() / word_count;
        let mut term_counts = [0; MAX_SELECTIONS];
        for (index, selection) in selections.chunks_exact(word_count).enumerate() {
            term_counts[index] = count_common_bits(selection, selection).div_ceil(1 << COUNT_BITS);
        }
        let term_stride = term_counts.iter().max().unwrap_or(&0).next_multiple_of(2);
        let zero_term = Term { count_index: 0, plane_offset: zero_offset };
        let mut terms = allocate_filled(selection_count * term_stride, zero_term)?;
        let mut counters = allocate_with_capacity(term_counts.iter().sum())?;

        // The number of terms of each selection that have no counter yet.
        let mut open_counts = term_counts;
        let mut common = allocate_filled(word_count, 0)?;
        while let Some(first) = open_counts.iter().position(|&count| count > 0) {
            let is_member = choose_members(selections, &open_counts, first, &mut common);
            let members = (0..selection_count).filter(|&index| is_member[index]);
            let mut counter_count = open_counts[first];
            for member in members.clone().skip(1) {
                let common_counter_count = count_common_bits(&common, &common) / COUNTER_INPUTS;
                counter_count = counter_count.min(common_counter_count).min(open_counts[member]);
            }
            let first_counter = counters.len();
            counters.resize(first_counter + counter_count, [zero_offset; COUNTER_INPUTS]);
            let offsets = counters[first_counter..].as_flattened_mut();
            take_lowest_planes(&mut common, offsets.iter_mut(), zero_plane_index);
            for member in members {
                for (word, taken) in selections[member * word_count..].iter_mut().zip(&common) {
                    *word &= !taken;
                }
                open_counts[member] -= counter_count;
                let new_terms = &mut terms[member * term_stride + open_counts[member]..];
                for (term, counter) in new_terms.iter_mut().zip(first_counter..counters.len()) {
                    term.count_index = 1 + counter as u32;
                }
            }
        }

        // At most one plane per term remains.
        for (index, selection) in selections.chunks_exact_mut(word_count).enumerate() {
            let terms = &mut terms[index * term_stride..][..term_counts[index]];
            let offsets = terms.iter_mut().map(|term| &mut term.plane_offset);
            take_lowest_planes(selection, offsets, zero_plane_index);
        }
        Ok(Self { counters, terms, term_stride, term_counts, zero_plane_index })
    }

    /// Runs the counters on `planes`, and returns an object that completes each selection's sum.
    #[inline(always)]
    pub(crate) fn count_planes<'a, S: Simd>(
        &'a self,
        simd: S,
        planes: &'a [BitPlane],
        workspace: &'a mut SumWorkspace<S>,
    ) -> PlaneSums<'a, S> {
        let planes = PlaneReader(&planes[..=self.zero_plane_index]);
        let counts = &mut workspace.counts[1..=self.counters.len()];
        for (offsets, count) in self.counters.iter().zip(counts) {
            let mut ones = planes.load(simd, offsets[0]);
            let mut twos = planes.load_pair(simd, offsets[1], offsets[2]).add_to(&mut ones);
            let mut fours = planes.add_four(simd, &offsets[3..7], &mut ones).add_to(&mut twos);
            let first_twos = planes.add_four(simd, &offsets[7..11], &mut ones);
            let second_twos = planes.add_four(simd, &offsets[11..15], &mut ones);
            let eights = first_twos.add_both_to(second_twos, &mut twos).add_to(&mut fours);
            *count = [ones, twos, fours, eights];
        }
        PlaneSums { plan: self, planes, workspace }
    }
}

#[inline(always)]
fn count_common_bits(first: &[u64], second: &[u64]) -> usize {
    let mut count = 0;
    for (first, second) in first.iter().zip(second) {
        count += (first & second).count_ones() as usize;
    }
    count
}

/// Greedily joins selections to selection `first` while their `common` planes fill a counter.
#[inline(always)]
fn choose_members(
    selections: &[u64],
    open_counts: &[usize; MAX_SELECTIONS],
    first: usize,
    common: &mut [u64],
) -> [bool; MAX_SELECTIONS] {
    let word_count = common.len();
    let mut is_member = [false; MAX_SELECTIONS];
    common.fill(u64::MAX);
    let mut next_member = Some(first);
    while let Some(member) = next_member.take() {
        is_member[member] = true;
        for (word, selected) in common.iter_mut().zip(&selections[member * word_count..]) {
            *word &= selected;
        }
        let mut max_common_count = COUNTER_INPUTS - 1;
        for index in first + 1..MAX_SELECTIONS {
            if open_counts[index] > 0 && !is_member[index] {
                let common_count = count_common_bits(common, &selections[index * word_count..]);
                if common_count > max_common_count {
                    max_common_count = common_count;
                    next_member = Some(index);
                }
            }
        }
    }
    is_member
}

/// Writes the lowest planes of `selection` to `offsets`, and removes all others from `selection`.
#[inline(always)]
fn take_lowest_planes<'a>(
    selection: &mut [u64],
    mut offsets: impl Iterator<Item = &'a mut u32>,
    zero_plane_index: usize,
) {
    for (word_index, word) in selection.iter_mut().enumerate() {
        let mut remaining = *word;
        while remaining != 0
            && let Some(offset) = offsets.next()
        {
            let plane_index = 64 * word_index + remaining.trailing_zeros() as usize;
            assert!(plane_index < zero_plane_index, "a selected plane does not exist");
            *offset = OFFSET_PER_PLANE * plane_index as u32;
            remaining &= remaining - 1;
        }
        *word ^= remaining;
    }
}

/// The planes up to the `zero_plane_index` of a [`SumPlan`], for use with that plan's offsets only.
#[derive(Clone, Copy)]
struct PlaneReader<'a>(&'a [BitPlane]);

impl PlaneReader<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, offset: u32) -> u32x16<S> {
        // SAFETY: by the invariant of `SumPlan`, `offset` addresses a whole plane of the slice. A
        // bounds check per offset would take a quarter of the run time.
        let plane = unsafe { &*self.0.as_ptr().byte_add(OFFSET_SCALE * offset as usize) };
        u32x16::load_array_ref(simd, plane)
    }

    #[inline(always)]
    fn load_pair<S: Simd>(self, simd: S, first: u32, second: u32) -> PlanePair<S> {
        PlanePair::new(self.load(simd, first), self.load(simd, second))
    }

    /// Adds the four planes at `offsets` to `sum`, and returns the carries.
    #[inline(always)]
    fn add_four<S: Simd>(self, simd: S, offsets: &[u32], sum: &mut u32x16<S>) -> PlanePair<S> {
        let first = self.load_pair(simd, offsets[0], offsets[1]);
        first.add_both_to(self.load_pair(simd, offsets[2], offsets[3]), sum)
    }
}

/// The result of [`SumPlan::count_planes`].
pub(crate) struct PlaneSums<'a, S: Simd> {
    plan: &'a SumPlan,
    planes: PlaneReader<'a>,
    workspace: &'a mut SumWorkspace<S>,
}

impl<S: Simd> PlaneSums<'_, S> {
    /// Computes `sums = initial + Σ selected planes` for the selection `index`.
    ///
    /// `initial` and `sums` are bit-sliced integers, least significant plane first.
    #[inline(always)]
    pub(crate) fn sum_selection(
        &mut self,
        simd: S,
        index: usize,
        initial: &[BitPlane],
        sums: &mut [BitPlane],
    ) {
        let SumWorkspace { counts, carries } = &mut *self.workspace;
        let mut carry_count = self.plan.term_counts[index].div_ceil(2);
        let terms = &self.plan.terms[index * self.plan.term_stride..][..2 * carry_count];
        let (low_initial, high_initial) = initial.split_at(COUNT_BITS);
        let zero = u32x16::splat(simd, 0);
        let mut low_sums = [zero; COUNT_BITS];
        for bit in 0..COUNT_BITS {
            low_sums[bit] = u32x16::load_array_ref(simd, &low_initial[bit]);
        }
        for ([first, second], output) in terms.as_chunks().0.iter().zip(&mut *carries) {
            let first_count = &counts[first.count_index as usize];
            let second_count = &counts[second.count_index as usize];
            let mut carry = self.planes.load_pair(simd, first.plane_offset, second.plane_offset);
            for bit in 0..COUNT_BITS {
                let addends = PlanePair::new(first_count[bit], second_count[bit]);
                carry = carry.add_both_to(addends, &mut low_sums[bit]);
            }
            *output = carry;
        }
        let (low_output, high_output) = sums.split_at_mut(COUNT_BITS);
        for bit in 0..COUNT_BITS {
            low_sums[bit].store_array(&mut low_output[bit]);
        }

        // Each higher plane halves the number of carries, until one pair remains.
        let mut high_planes = high_output.iter_mut().zip(high_initial);
        carries[carry_count] = PlanePair::new(zero, zero);
        while carry_count > 1
            && let Some((output, initial)) = high_planes.next()
        {
            let mut sum = u32x16::load_array_ref(simd, initial);
            carry_count = carry_count.div_ceil(2);
            for index in 0..carry_count {
                carries[index] = carries[2 * index].add_both_to(carries[2 * index + 1], &mut sum);
            }
            carries[carry_count] = PlanePair::new(zero, zero);
            sum.store_array(output);
        }
        let Some((output, initial)) = high_planes.next() else { return };
        let mut sum = u32x16::load_array_ref(simd, initial);
        let mut carry = carries[0].add_to(&mut sum);
        sum.store_array(output);
        for (output, initial) in high_planes {
            let initial = u32x16::load_array_ref(simd, initial);
            (initial ^ carry).store_array(output);
            carry &= initial;
        }
    }
}

/// Two planes of equal weight.
///
/// They are stored as the first plane and the XOR of both, with which two full adders take 8 logic
/// instructions instead of 10. AVX-512 needs only 4, with its three-input instruction on plain planes.
#[derive(Clone, Copy)]
struct PlanePair<S: Simd> {
    first: u32x16<S>,
    /// The second plane with AVX-512, and otherwise the XOR of both.
    other: u32x16<S>,
}

impl<S: Simd> PlanePair<S> {
    #[inline(always)]
    fn new(first: u32x16<S>, second: u32x16<S>) -> Self {
        Self { first, other: if has_512_bit_registers::<S>() { second } else { first ^ second } }
    }

    /// Adds both planes to `sum`, and returns the carry.
    #[inline(always)]
    fn add_to(self, sum: &mut u32x16<S>) -> u32x16<S> {
        let parity =
            if has_512_bit_registers::<S>() { self.first ^ self.other } else { self.other };
        let is_mixed = (self.first ^ *sum) | parity;
        *sum ^= parity;
        is_mixed ^ *sum
    }

    /// Adds all four planes to `sum`, and returns the two carries.
    #[inline(always)]
    fn add_both_to(self, next: Self, sum: &mut u32x16<S>) -> Self {
        if has_512_bit_registers::<S>() {
            return Self::new(self.add_to(sum), next.add_to(sum));
        }
        let partial_sum = *sum ^ self.other;
        // Each of these is the XOR of `partial_sum` and one carry.
        let first_difference = (self.first ^ *sum) | self.other;
        let second_difference = (next.first ^ partial_sum) & !next.other;
        *sum = partial_sum ^ next.other;
        Self { first: first_difference ^ partial_sum, other: first_difference ^ second_difference }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::Fallback;

    use super::*;
    use crate::kernels::binary::bit_sliced::{PLANE_LANES, read_lane};
    use crate::random::RandomStream;

    fn check_sums<S: Simd>(simd: S, plane_count: usize) {
        let mut stream = RandomStream::new(0, 0);
        let mut planes = vec![BitPlane::default(); plane_count + 1];
        planes[..plane_count].as_flattened_mut().fill_with(|| stream.sample_below(1 << 30) as u32);
        // The densities range from no plane to every plane.
        let is_selected: Vec<Vec<bool>> = (0..MAX_SELECTIONS)
            .map(|index| (0..plane_count).map(|_| stream.sample_below(7) < index).collect())
            .collect();
        let word_count = plane_count.div_ceil(64);
        let mut selections = vec![0; MAX_SELECTIONS * word_count];
        for (words, is_selected) in selections.chunks_mut(word_count).zip(&is_selected) {
            for plane in 0..plane_count {
                words[plane / 64] |= u64::from(is_selected[plane]) << (plane % 64);
            }
        }
        let plans = [SumPlan::new(&mut selections, word_count, plane_count).unwrap()];
        let mut workspace = SumWorkspace::new(simd, &plans).unwrap();
        let mut plane_sums = plans[0].count_planes(simd, &planes, &mut workspace);
        let mut initial = [BitPlane::default(); 11];
        initial[..6].fill([u32::MAX; 16]);
        let mut sums = [BitPlane::default(); 11];
        for (index, is_selected) in is_selected.iter().enumerate() {
            plane_sums.sum_selection(simd, index, &initial, &mut sums);
            for lane in 0..PLANE_LANES {
                let selected = (0..plane_count).filter(|&plane| is_selected[plane]);
                let bits = selected.map(|plane| planes[plane][lane / 32] >> (lane % 32) & 1);
                assert_eq!(read_lane(&sums, lane), 63 + bits.sum::<u32>());
            }
        }
    }

    #[test]
    fn sums_match_scalar_counts() {
        crate::on_every_level!(simd => for plane_count in [1, 33, 256, 700] {
            check_sums(simd, plane_count);
        });
    }

    #[test]
    #[should_panic(expected = "overflow")]
    fn plan_panics_if_offsets_would_wrap() {
        let _ = SumPlan::new(&mut [0], 1, 1 << 29);
    }

    #[test]
    #[should_panic(expected = "does not exist")]
    fn plan_panics_if_selection_exceeds_planes() {
        let _ = SumPlan::new(&mut [1 << 32], 1, 32);
    }

    #[test]
    #[should_panic(expected = "out of range")]
    fn sum_panics_if_selected_planes_are_missing() {
        let simd = Fallback::new();
        let plans = [SumPlan::new(&mut [1], 1, 32).unwrap()];
        let mut workspace = SumWorkspace::new(simd, &plans).unwrap();
        plans[0].count_planes(simd, &[BitPlane::default(); 32], &mut workspace);
    }
}
