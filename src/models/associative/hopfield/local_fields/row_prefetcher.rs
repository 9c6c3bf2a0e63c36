//! Software prefetching for visits in random order, which the hardware prefetcher cannot predict.

use crate::simd::VECTOR_BYTES;
use crate::simd::prefetch::prefetch_cache_line;
use crate::storage::matrix::MatrixView;
use crate::tuning;

/// The number of visits between the prefetch of a row and its use.
const PREFETCH_DISTANCE: usize = 4;

/// The addresses of a matrix with one row per unit. They are never dereferenced.
#[derive(Clone, Copy)]
pub(crate) struct RowPrefetcher {
    first_address: usize,
    stride: usize,
}

impl RowPrefetcher {
    /// Returns `None` if `rows` fit in the cache.
    pub(super) fn new(rows: MatrixView<u32>) -> Option<Self> {
        let exceeds_cache = size_of_val(rows.data()) > tuning::HEBB_PREFETCH_CACHE_BYTES.get();
        exceeds_cache
            .then_some(Self { first_address: rows.data().as_ptr().addr(), stride: rows.stride() })
    }

    /// Returns the element of `remaining_visits` whose row should be prefetched now.
    #[inline(always)]
    pub(crate) fn get_upcoming_visit<V: Copy>(remaining_visits: &[V]) -> Option<V> {
        remaining_visits.get(PREFETCH_DISTANCE).copied()
    }

    #[inline(always)]
    pub(crate) fn prefetch_row(self, unit: usize) {
        let first_word = std::ptr::without_provenance::<u32>(self.first_address);
        for word in (0..self.stride).step_by(VECTOR_BYTES / size_of::<u32>()) {
            prefetch_cache_line(first_word.wrapping_add(unit * self.stride + word));
        }
    }
}
