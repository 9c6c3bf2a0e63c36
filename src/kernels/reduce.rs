//! Reductions of a slice to its extreme value or to the index of that value.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{get_lane_indices, load, load_partial, splat};

/// Returns the maximum absolute value, or NaN if `values` contains a NaN.
#[simd]
pub(crate) fn compute_max_abs<T: Float, S: Simd>(simd: S, values: &[T]) -> T {
    let chunks = values.chunks_exact(T::LANES);
    let tail = load_partial::<S, Vector<T, S>>(simd, chunks.remainder()).abs();
    let mut maxima = [tail; 2];
    // `max` may discard a NaN, but a sum of absolute values is NaN exactly if a term is.
    let mut sums = [tail; 2];
    for chunk in chunks {
        let magnitudes = load(simd, chunk).abs();
        // Two accumulators alternate, to hide the latency.
        maxima = [maxima[1], maxima[0].max(magnitudes)];
        sums = [sums[1], sums[0] + magnitudes];
    }
    if (sums[0] + sums[1]).reduce_sum().to_f64().is_nan() {
        return T::from_f64(f64::NAN);
    }
    maxima[0].max(maxima[1]).reduce_max()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Minimum<T> {
    pub(crate) index: usize,
    pub(crate) value: T,
}

/// Returns the first minimum of the vectors that start every `stride` elements of `values`. The
/// index counts only the lanes of those vectors.
#[inline(always)]
pub(crate) fn find_min<T: Float, S: Simd>(simd: S, values: &[T], stride: usize) -> Minimum<T> {
    let mut minima = [splat(simd, T::INFINITY); 2];
    for offset in (0..values.len()).step_by(stride) {
        // Two accumulators alternate, to hide the latency.
        minima = [minima[1], minima[0].min(load(simd, &values[offset..]))];
    }
    let value = minima[0].min(minima[1]).reduce_min();
    for (vector_index, offset) in (0..values.len()).step_by(stride).enumerate() {
        let equal_lanes = load(simd, &values[offset..]).simd_eq(value).to_bitmask();
        if equal_lanes != 0 {
            let index = vector_index * T::LANES + equal_lanes.trailing_zeros() as usize;
            return Minimum { index, value };
        }
    }
    Minimum { index: 0, value }
}

/// Returns the first lane that holds the minimum, or 0 if the minimum is NaN.
#[inline(always)]
pub(crate) fn find_min_lane<T: Float, S: Simd>(vector: Vector<T, S>) -> usize {
    vector.simd_eq(vector.reduce_min()).to_bitmask().trailing_zeros() as usize % T::LANES
}

/// A branchless argmin over a stream of vectors that are not stored.
///
/// A tie goes to the lowest lane, which need not be the lowest index. Indices are held as floats,
/// so they must be exactly representable in `T`.
pub(crate) struct RunningArgmin<T: Float, S: Simd> {
    minima: Vector<T, S>,
    indices: Vector<T, S>,
    next_indices: Vector<T, S>,
}

impl<T: Float, S: Simd> RunningArgmin<T, S> {
    #[inline(always)]
    pub(crate) fn new(simd: S) -> Self {
        let indices = get_lane_indices::<T, S>(simd);
        Self { minima: splat(simd, T::INFINITY), indices, next_indices: indices }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, vector: Vector<T, S>) {
        self.indices = vector.simd_lt(self.minima).select(self.next_indices, self.indices);
        self.minima = self.minima.min(vector);
        self.next_indices += T::from_f64(T::LANES as f64);
    }

    #[inline(always)]
    pub(crate) fn get_index(&self) -> usize {
        self.indices[find_min_lane::<T, S>(self.minima)].to_f64() as u32 as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn max_abs_finds_magnitude_and_propagates_nan() {
        crate::on_every_level!(simd => for length in 1..150_u8 {
            let mut values: Vec<f32> = (1..=length).map(|value| -f32::from(value)).collect();
            assert_eq!(compute_max_abs(simd, &values), f32::from(length));
            values[usize::from(length / 2)] = f32::NAN;
            assert!(compute_max_abs(simd, &values).is_nan());
        });
    }

    #[test]
    fn argmin_finds_every_index() {
        crate::on_every_level!(simd => for index in 0..47 {
            let mut values = [1.0_f32; 48];
            values[index] = -1.0;
            let mut running = RunningArgmin::<f32, _>::new(simd);
            values.chunks(16).for_each(|chunk| running.push(load(simd, chunk)));
            assert_eq!(running.get_index(), index);

            values[47] = -1.0;
            assert_eq!(find_min(simd, &values, 16), Minimum { index, value: -1.0 });
        });
    }
}
