//! The two smallest of a stream of scores, in each lane.

use std::ops::Add;

use fearless_simd::prelude::*;

#[derive(Clone, Copy)]
pub(super) struct Top2<V> {
    pub(super) best: V,
    pub(super) second: V,
    pub(super) best_index: V,
}

impl<V> Top2<V> {
    #[inline(always)]
    pub(super) fn new(max_score: V, zero: V) -> Self
    where
        V: Copy,
    {
        Self { best: max_score, second: max_score, best_index: zero }
    }

    #[inline(always)]
    pub(super) fn push<S: Simd>(&mut self, score: V, index: V)
    where
        V: SimdBase<S>,
    {
        self.best_index = score.simd_lt(self.best).select(index, self.best_index);
        self.second = self.second.min(self.best.max(score));
        self.best = self.best.min(score);
    }

    /// Returns the top two of a matrix, given those of its row minima (`self`, indexed by the first
    /// element of the row) and those of its column minima.
    #[inline(always)]
    pub(super) fn merge_columns<S: Simd>(self, columns: Self) -> Self
    where
        V: SimdBase<S> + Add<Output = V>,
    {
        Self {
            best: self.best,
            second: self.second.min(columns.second),
            best_index: self.best_index + columns.best_index,
        }
    }
}
