//! Counter-based random variates. Each is a hash of a key and an index, so any thread can compute
//! any part of a sequence, one vector at a time.

use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};

use crate::random::RandomStream;
use crate::simd::math::ln;

/// Selects one sequence of 2³² variates.
#[derive(Clone, Copy)]
pub(crate) struct VariateKey([u32; 2]);

impl VariateKey {
    pub(crate) fn sample(stream: &mut RandomStream) -> Self {
        Self(std::array::from_fn(|_| stream.sample_below(1 << 32) as u32))
    }

    /// Returns the random words from `first_index` on.
    #[inline(always)]
    pub(crate) fn compute_bits<S: Simd>(self, simd: S, first_index: u32) -> u32x16<S> {
        const GOLDEN_RATIO: u32 = 0x9e37_79b9;
        let first_counter = first_index.wrapping_mul(GOLDEN_RATIO).wrapping_add(self.0[0]);
        let lanes =
            u32x16::from_slice(simd, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
        let mut bits = lanes * GOLDEN_RATIO + first_counter;
        // The finalizer of MurmurHash3, with the second half of the key between its two rounds.
        bits = ((bits ^ (bits >> 16)) * 0x85eb_ca6b) ^ self.0[1];
        bits = (bits ^ (bits >> 13)) * 0xc2b2_ae35;
        bits ^ (bits >> 16)
    }

    /// Returns variates that are uniform on (0, 1].
    #[inline(always)]
    pub(crate) fn compute_uniform<S: Simd>(self, simd: S, first_index: u32) -> f32x16<S> {
        let integers: i32x16<S> = (self.compute_bits(simd, first_index) >> 1).bitcast();
        (integers.to_float::<f32x16<S>>() + 0.5) * (1.0 / (1_u32 << 31) as f32)
    }

    /// Returns exponential variates with mean 1. They are below 23.
    #[inline(always)]
    pub(crate) fn compute_exponential<S: Simd>(self, simd: S, first_index: u32) -> f32x16<S> {
        -ln::<f32, S>(simd, self.compute_uniform(simd, first_index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exponential_variates_have_expected_moments_and_no_serial_correlation() {
        let key = VariateKey::sample(&mut RandomStream::new(0, 0));
        crate::on_every_level!(simd => {
            let values: Vec<f64> = (0..10_000)
                .flat_map(|index| key.compute_exponential(simd, 16 * index).to_array())
                .map(f64::from)
                .collect();
            let compute_mean_product = |lag: usize| {
                let products = values.iter().zip(&values[lag..]).map(|(a, b)| a * b);
                products.sum::<f64>() / values.len() as f64
            };
            assert!((compute_mean_product(0) - 2.0).abs() < 0.04);
            assert!((1..70).all(|lag| (compute_mean_product(lag) - 1.0).abs() < 0.02));
        });
    }
}
