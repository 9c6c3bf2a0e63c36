//! Seeded random streams. A stream is keyed by a row or an epoch and never by a thread, so results
//! do not depend on the thread count.

use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// A xoshiro256++ generator. The samplers are implemented here because those of `rand` may change
/// between releases, which would change seeded results.
pub(crate) struct RandomStream(Xoshiro256PlusPlus);

impl RandomStream {
    pub(crate) fn new(seed: u64, key: u64) -> Self {
        // Hashing the seed first makes (seed, key + 1) independent of (seed + 1, key).
        let hashed_seed = SplitMix64::seed_from_u64(seed).next_u64();
        Self(Xoshiro256PlusPlus::seed_from_u64(hashed_seed ^ key))
    }

    /// Returns a uniform sample of `0..bound`, with a bias below `bound / 2^64`.
    #[inline(always)]
    pub(crate) fn sample_below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Applies a Fisher-Yates shuffle.
    #[inline]
    pub(crate) fn shuffle<T>(&mut self, items: &mut [T]) {
        for index in (1..items.len()).rev() {
            items.swap(index, self.sample_below(index + 1));
        }
    }

    /// Sets `set_count` of the first `bit_count` bits of the zeroed `packed`, chosen by Floyd's
    /// sampling algorithm. The bit order is that of `np.packbits`.
    pub(crate) fn set_random_bits(
        &mut self,
        set_count: usize,
        bit_count: usize,
        packed: &mut [u8],
    ) {
        let get_mask = |bit: usize| 0x80 >> (bit % 8);
        for max_bit in bit_count - set_count..bit_count {
            let candidate = self.sample_below(max_bit + 1);
            let is_already_set = packed[candidate / 8] & get_mask(candidate) != 0;
            let bit = if is_already_set { max_bit } else { candidate };
            packed[bit / 8] |= get_mask(bit);
        }
    }

    /// Returns test data that is uniform on [−1, 1).
    #[cfg(test)]
    pub(crate) fn sample_floats<T: crate::simd::float::Float>(&mut self, length: usize) -> Vec<T> {
        let mut sample = || self.sample_below(1 << 21) as f64 / f64::from(1 << 20) - 1.0;
        (0..length).map(|_| T::from_f64(sample())).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn permutations_are_uniform_across_keys() {
        let mut counts = HashMap::new();
        for key in 0..60_000 {
            let mut items = [0, 1, 2];
            RandomStream::new(7, key).shuffle(&mut items);
            *counts.entry(items).or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 6);
        assert!(counts.values().all(|count| (9_600..10_400).contains(count)));
    }
}
