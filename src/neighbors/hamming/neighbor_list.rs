//! The exemplars that one query has accepted so far.

use std::collections::BinaryHeap;

use crate::error::Result;
use crate::storage::allocation::{allocate_zeros, try_push};

/// Neighbors are ordered by distance, and then by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Neighbor {
    /// A Hamming distance, or the bits of a Jaccard distance, which have the float's order.
    pub(crate) distance: u64,
    pub(crate) index: usize,
}

/// Which neighbors a search returns.
#[derive(Clone, Copy)]
pub(super) struct Selection {
    pub(super) max_count: usize,
    /// Only distances less than this are accepted.
    pub(super) threshold: u64,
}

pub(super) struct NeighborList {
    /// The neighbors in the order of their indices, until there are `max_count` of them.
    pending: Vec<Neighbor>,
    /// The neighbors from then on, as a max-heap, so that the farthest is replaced first.
    heap: BinaryHeap<Neighbor>,
    pub(super) selection: Selection,
    /// A candidate is accepted only if its distance is less than this.
    pub(super) threshold: u64,
}

impl NeighborList {
    pub(super) fn new(selection: Selection) -> Self {
        let threshold = selection.threshold;
        Self { pending: Vec::new(), heap: BinaryHeap::new(), selection, threshold }
    }

    pub(super) fn as_slice(&self) -> &[Neighbor] {
        if self.heap.is_empty() { &self.pending } else { self.heap.as_slice() }
    }

    /// Candidates must be offered in ascending order of index.
    #[inline(always)]
    pub(super) fn offer_candidate(&mut self, distance: u64, index: usize) -> Result {
        if distance >= self.threshold {
            return Ok(());
        }
        let neighbor = Neighbor { distance, index };
        if self.heap.is_empty() {
            try_push(&mut self.pending, neighbor)?;
            if self.pending.len() == self.selection.max_count {
                self.heap = std::mem::take(&mut self.pending).into();
            }
        } else if let Some(mut farthest) = self.heap.peek_mut() {
            *farthest = neighbor;
        }
        if let Some(farthest) = self.heap.peek() {
            self.threshold = farthest.distance;
        }
        Ok(())
    }

    /// Writes the nearest neighbors of `lists` in order, and resets the lists for another query.
    ///
    /// `lists` belong to one query and to ascending ranges of exemplars.
    #[inline(always)]
    pub(super) fn drain_sorted(
        lists: &mut [Self],
        distances: &mut [u64],
        indices: &mut [i64],
    ) -> Result {
        if !try_counting_sort(lists, distances, indices)? {
            let (first, others) = lists.split_first_mut().expect("a query has a list");
            if !first.heap.is_empty() {
                first.pending = std::mem::take(&mut first.heap).into_vec();
            }
            for &neighbor in others.iter().flat_map(Self::as_slice) {
                try_push(&mut first.pending, neighbor)?;
            }
            // One integer key is compared without branches.
            first.pending.sort_unstable_by_key(|neighbor| {
                u128::from(neighbor.distance) << u64::BITS | neighbor.index as u128
            });
            for ((distance, index), neighbor) in
                distances.iter_mut().zip(indices).zip(&first.pending)
            {
                (*distance, *index) = (neighbor.distance, neighbor.index as i64);
            }
        }
        for list in lists {
            list.pending.clear();
            list.heap.clear();
            list.threshold = list.selection.threshold;
        }
        Ok(())
    }
}

/// Sorts the result of a radius search that has more neighbors than possible distances.
#[inline(always)]
fn try_counting_sort(
    lists: &[NeighborList],
    distances: &mut [u64],
    indices: &mut [i64],
) -> Result<bool> {
    let Selection { max_count, threshold } = lists[0].selection;
    if max_count != usize::MAX || threshold > distances.len() as u64 {
        return Ok(false);
    }
    let neighbors = lists.iter().flat_map(|list| &list.pending);
    let mut offsets: Vec<usize> = allocate_zeros(threshold as usize, 1)?;
    neighbors.clone().for_each(|neighbor| offsets[neighbor.distance as usize] += 1);
    let mut end = 0;
    for (distance, offset) in (0..).zip(&mut offsets) {
        let start = end;
        end += std::mem::replace(offset, start);
        distances[start..end].fill(distance);
    }
    neighbors.for_each(|neighbor| {
        let offset = &mut offsets[neighbor.distance as usize];
        indices[*offset] = neighbor.index as i64;
        *offset += 1;
    });
    Ok(true)
}
