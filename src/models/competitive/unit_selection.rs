//! Selects the best two units for each sample of a block, with one sample per SIMD lane.
//!
//! A *selection* is stored as three pairs of vectors, for the first and for the second match: their
//! distances, their units as floats, and their *bounds*. A bound is at most the distance of any
//! unit that could replace that match. The lowest unit wins a tie.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat, store};

pub(super) const VECTORS_PER_SELECTION: usize = 6;

/// Which two units a search returns.
#[derive(Clone, Copy)]
pub(super) enum Selection<'a> {
    /// The nearest unit, and no second one.
    Nearest,
    NearestTwo,
    /// The nearest unit of the sample's class, and the nearest unit of any other class.
    ByClass {
        unit_classes: &'a [i64],
        sample_classes: &'a [i64],
    },
}

/// A unit and its squared distance from a sample.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub(super) distance: f64,
    /// 0 if no unit was found.
    pub(super) unit: usize,
}

impl Match {
    pub(super) const NOT_FOUND: Self = Self { distance: f64::INFINITY, unit: 0 };

    /// Reads both matches of one `lane` from a stored selection.
    #[inline(always)]
    pub(super) fn read_pair<T: Float>(matches: &[T], lane: usize) -> [Self; 2] {
        let values = &matches[lane..][..=3 * T::LANES];
        let read_match = |index: usize| Self {
            distance: values[index * T::LANES].to_f64(),
            unit: values[(2 + index) * T::LANES].to_f64() as u32 as usize,
        };
        [read_match(0), read_match(1)]
    }

    /// Returns false if no unit qualifies, or if all distances have overflowed.
    #[inline(always)]
    pub(super) fn is_found(self) -> bool {
        self.distance < f64::INFINITY
    }
}

/// One match of a selection, in registers.
struct RunningMatch<T: Float, S: Simd> {
    distance: Vector<T, S>,
    unit: Vector<T, S>,
    bound: Vector<T, S>,
}

impl<T: Float, S: Simd> RunningMatch<T, S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let infinity = splat(simd, T::INFINITY);
        Self { distance: infinity, unit: splat(simd, -T::ONE), bound: infinity }
    }

    #[inline(always)]
    fn load(simd: S, matches: &[T], index: usize) -> Self {
        Self {
            distance: load(simd, &matches[index * T::LANES..]),
            unit: load(simd, &matches[(2 + index) * T::LANES..]),
            bound: load(simd, &matches[(4 + index) * T::LANES..]),
        }
    }

    #[inline(always)]
    fn store(self, matches: &mut [T], index: usize) {
        store(self.distance, &mut matches[index * T::LANES..]);
        store(self.unit, &mut matches[(2 + index) * T::LANES..]);
        store(self.bound, &mut matches[(4 + index) * T::LANES..]);
    }

    /// Units must be offered in ascending order.
    #[inline(always)]
    fn offer_unit(&mut self, distance: Vector<T, S>, unit: Vector<T, S>) {
        self.bound = self.bound.min(self.distance.max(distance));
        self.unit = distance.simd_lt(self.distance).select(unit, self.unit);
        self.distance = self.distance.min(distance);
    }

    /// Offers a unit for the nearest two. The bound of `self` is not maintained.
    #[inline(always)]
    fn offer_to_pair(&mut self, second: &mut Self, distance: Vector<T, S>, unit: Vector<T, S>) {
        let is_nearest = distance.simd_lt(self.distance);
        let loser = is_nearest.select(self.unit, unit);
        second.bound = second.bound.min(second.distance.max(distance));
        second.unit = distance.simd_lt(second.distance).select(loser, second.unit);
        second.distance = second.distance.min(self.distance.max(distance));
        self.unit = is_nearest.select(unit, self.unit);
        self.distance = self.distance.min(distance);
    }

    /// Records the new `distance` of `unit`. It lowers the bound by `competing_distance` in the lanes
    /// where it is not the match.
    #[inline(always)]
    fn update_unit(&mut self, unit: T, distance: Vector<T, S>, competing_distance: Vector<T, S>) {
        let is_match = self.unit.simd_eq(unit);
        self.distance = is_match.select(distance, self.distance);
        self.bound = is_match.select(self.bound, self.bound.min(competing_distance));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Selector<'a, T> {
    pub(super) selection: Selection<'a>,
    /// One vector with the classes of the block's samples, for [`Selection::ByClass`].
    pub(super) sample_classes: &'a [T],
}

impl<T: Float> Selector<'_, T> {
    /// Selects among the units from `first_unit`, which have one vector of `distances` each.
    #[simd]
    pub(super) fn select_units<S: Simd>(
        self,
        simd: S,
        first_unit: usize,
        distances: &[T],
        matches: &mut [T],
    ) {
        let mut first = RunningMatch::<T, S>::new(simd);
        let mut second = RunningMatch::<T, S>::new(simd);
        let mut unit = splat(simd, T::from_f64(first_unit as f64));
        let vectors = distances.chunks_exact(T::LANES);
        match self.selection {
            Selection::Nearest => {
                for vector in vectors {
                    first.offer_unit(load(simd, vector), unit);
                    unit += T::ONE;
                }
            }
            Selection::NearestTwo => {
                for vector in vectors {
                    first.offer_to_pair(&mut second, load(simd, vector), unit);
                    unit += T::ONE;
                }
            }
            Selection::ByClass { unit_classes, .. } => {
                for (offset, vector) in vectors.enumerate() {
                    let class = unit_classes[first_unit + offset];
                    let [same, other] = self.split_by_class(simd, class, load(simd, vector));
                    first.offer_unit(same, unit);
                    second.offer_unit(other, unit);
                    unit += T::ONE;
                }
            }
        }
        first.store(matches, 0);
        second.store(matches, 1);
    }

    /// Returns `distances` in the lanes of `class` and in the other lanes, with infinity elsewhere.
    #[inline(always)]
    fn split_by_class<S: Simd>(
        self,
        simd: S,
        class: i64,
        distances: Vector<T, S>,
    ) -> [Vector<T, S>; 2] {
        let infinity = splat(simd, T::INFINITY);
        let is_same = load(simd, self.sample_classes).simd_eq(T::from_f64(class as f64));
        [is_same.select(distances, infinity), is_same.select(infinity, distances)]
    }

    /// Combines the consecutive selections in `matches` into the first one.
    #[simd]
    pub(super) fn merge_shards<S: Simd>(self, simd: S, matches: &mut [T]) {
        let mut best = [RunningMatch::<T, S>::new(simd), RunningMatch::new(simd)];
        for values in matches.chunks_exact(VECTORS_PER_SELECTION * T::LANES) {
            for index in 0..2 {
                let shard = RunningMatch::<T, S>::load(simd, values, index);
                best[index].bound = best[index].bound.min(shard.bound);
                if let Selection::NearestTwo = self.selection {
                    let [first, second] = &mut best;
                    first.offer_to_pair(second, shard.distance, shard.unit);
                } else {
                    best[index].offer_unit(shard.distance, shard.unit);
                }
            }
        }
        let [first, second] = best;
        first.store(matches, 0);
        second.store(matches, 1);
    }

    /// Records the new `distances` of `unit`, without replacing any match.
    #[inline(always)]
    pub(super) fn update_unit<S: Simd>(
        self,
        simd: S,
        matches: &mut [T],
        unit: usize,
        distances: Vector<T, S>,
    ) {
        let matches = &mut matches[..VECTORS_PER_SELECTION * T::LANES];
        let unit_value = T::from_f64(f64::from(unit as u32));
        let mut first = RunningMatch::<T, S>::load(simd, matches, 0);
        let [first_distances, second_distances] = match self.selection {
            Selection::Nearest => {
                first.update_unit(unit_value, distances, distances);
                return first.store(matches, 0);
            }
            Selection::NearestTwo => {
                let infinity = splat(simd, T::INFINITY);
                [infinity, first.unit.simd_eq(unit_value).select(infinity, distances)]
            }
            Selection::ByClass { unit_classes, .. } => {
                self.split_by_class(simd, unit_classes[unit], distances)
            }
        };
        first.update_unit(unit_value, distances, first_distances);
        first.store(matches, 0);
        let mut second = RunningMatch::<T, S>::load(simd, matches, 1);
        second.update_unit(unit_value, distances, second_distances);
        second.store(matches, 1);
    }

    /// Returns whether the bounds prove that the matches of `lane` are still the best.
    #[inline(always)]
    pub(super) fn is_current(self, matches: &[T], lane: usize) -> bool {
        let values = &matches[lane..][..=5 * T::LANES];
        let [first, second] = [values[0], values[T::LANES]];
        let [first_bound, second_bound] = [values[4 * T::LANES], values[5 * T::LANES]];
        match self.selection {
            Selection::Nearest => first < first_bound,
            Selection::NearestTwo => first < second && second < second_bound,
            Selection::ByClass { .. } => first < first_bound && second < second_bound,
        }
    }
}
