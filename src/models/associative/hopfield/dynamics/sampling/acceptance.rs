//! Decides whether a visit flips its unit.
//!
//! A flip that raises the energy by ΔE is accepted if `ΔE < T·noise`. Logistic noise gives Glauber's
//! probability `1/(1 + e^(ΔE/T))`, and exponential noise gives Metropolis's `min(1, e^(−ΔE/T))`.
//! The code compares the *aligned field*, a unit's local field minus its threshold times its sign,
//! which is proportional to ΔE.

use std::f64::consts::LN_2;
use std::sync::LazyLock;

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::kernels::variates::VariateKey;
use crate::models::associative::coding::OffValue;
use crate::simd::float::{Float, Vector};
use crate::simd::math::{ln, splat_f64};

const BIN_INDEX_BITS: u32 = 9;
const BIN_COUNT: usize = 1 << BIN_INDEX_BITS;
/// ΔE/T below the resolution of a uniform variate counts as 0, which absorbs rounding errors.
const MAX_RELATIVE_TIE: f64 = 1.0 / (1_u64 << u32::BITS) as f64;

/// The minimum noise in each bin of uniform variates, followed by the maximum in the last bin.
type QuantileTable = [f64; BIN_COUNT + 1];

static LOGISTIC_QUANTILES: LazyLock<QuantileTable> =
    LazyLock::new(|| AcceptanceRule::Glauber.compute_quantiles());
static EXPONENTIAL_QUANTILES: LazyLock<QuantileTable> =
    LazyLock::new(|| AcceptanceRule::Metropolis.compute_quantiles());

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AcceptanceRule {
    Glauber,
    Metropolis,
}

impl AcceptanceRule {
    /// Converts a uniform variate to a standard logistic or exponential variate.
    #[cold]
    fn compute_noise(self, uniform: u32) -> f64 {
        let numerator = match self {
            Self::Glauber => f64::from(uniform) + 0.5,
            Self::Metropolis => f64::from(u32::MAX) + 1.0,
        };
        (numerator / (f64::from(!uniform) + 0.5)).ln()
    }

    fn compute_quantiles(self) -> QuantileTable {
        std::array::from_fn(|bin| {
            let bin_start = u32::try_from(bin << (u32::BITS - BIN_INDEX_BITS)).unwrap_or(u32::MAX);
            self.compute_noise(bin_start)
        })
    }

    /// The SIMD form of [`Self::compute_noise`], with 31 random bits and single precision. The
    /// length of `noise` must be a multiple of 16.
    #[inline(always)]
    pub(super) fn fill_noise<T: Float, S: Simd>(
        self,
        simd: S,
        key: VariateKey,
        first_index: u32,
        noise: &mut [T],
    ) {
        // Two loops with short dependency chains overlap their iterations better than one loop.
        let vectors = noise.as_chunks_mut::<16>().0;
        let mut index = first_index;
        for values in &mut *vectors {
            let ratios = match self {
                Self::Glauber => {
                    let uniform: i32x16<S> = (key.compute_bits(simd, index) >> 1).bitcast();
                    let numerator = uniform.to_float::<f32x16<S>>() + 0.5;
                    numerator / ((uniform ^ i32::MAX).to_float::<f32x16<S>>() + 0.5)
                }
                Self::Metropolis => key.compute_uniform(simd, index),
            };
            store_widened(ratios, values);
            index += 16;
        }
        for values in vectors {
            let mut ratios = [0.0; 16];
            for lane in 0..16 {
                ratios[lane] = values[lane].to_f64() as f32;
            }
            store_widened(-ln::<f32, S>(simd, f32x16::from_slice(simd, &ratios)), values);
        }
    }
}

#[inline(always)]
fn store_widened<T: Float, S: Simd>(vector: f32x16<S>, values: &mut [T; 16]) {
    let lanes = vector.to_array();
    for lane in 0..16 {
        values[lane] = T::from_f64(lanes[lane].into());
    }
}

#[inline(always)]
fn get_bin(uniform: u32) -> usize {
    (uniform >> (u32::BITS - BIN_INDEX_BITS)) as usize
}

/// An acceptance rule at one temperature.
#[derive(Clone, Copy)]
pub(super) struct Acceptance {
    pub(super) rule: AcceptanceRule,
    quantiles: &'static QuantileTable,
    noise_scale: f64,
    /// Is added to an aligned field of 0.
    tie_offset: f64,
}

impl Acceptance {
    pub(super) fn new(
        rule: AcceptanceRule,
        temperature: f64,
        off_value: OffValue,
        is_order_fixed: bool,
    ) -> Self {
        // A flip changes a bipolar value by 2, so its ΔE is twice that of a binary unit.
        let noise_scale = match off_value {
            OffValue::Zero => temperature,
            OffValue::MinusOne => temperature / 2.0,
        };
        let quantiles = match rule {
            AcceptanceRule::Glauber => &*LOGISTIC_QUANTILES,
            AcceptanceRule::Metropolis => &*EXPONENTIAL_QUANTILES,
        };
        // In a fixed order, always accepting ΔE = 0 can trap the chain in a deterministic cycle.
        // Adding the median of the noise accepts such a flip with probability ½.
        let has_random_ties = rule == AcceptanceRule::Metropolis && is_order_fixed;
        let tie_offset = if has_random_ties { noise_scale * LN_2 } else { 0.0 };
        Self { rule, quantiles, noise_scale, tie_offset }
    }

    /// Returns whether the temperature is 0, where the thresholds' tie rule applies instead.
    #[inline(always)]
    pub(super) fn is_deterministic(self) -> bool {
        self.noise_scale == 0.0
    }

    /// Returns an aligned field above which [`Self::should_flip`] is false for this variate.
    #[inline(always)]
    pub(super) fn get_rejection_bound(self, uniform: u32) -> f64 {
        self.noise_scale * self.quantiles[get_bin(uniform) + 1]
    }

    /// The quantile table decides nearly every visit without a logarithm.
    #[inline(always)]
    pub(super) fn should_flip(self, uniform: u32, mut aligned_field: f64) -> bool {
        let Self { rule, quantiles, noise_scale, tie_offset } = self;
        if tie_offset != 0.0 {
            let is_tie = aligned_field.abs() <= noise_scale * MAX_RELATIVE_TIE;
            aligned_field += std::hint::select_unpredictable(is_tie, tie_offset, 0.0);
        }
        aligned_field < self.get_rejection_bound(uniform)
            && (aligned_field < noise_scale * quantiles[get_bin(uniform)]
                || aligned_field < noise_scale * rule.compute_noise(uniform))
    }

    #[inline(always)]
    pub(super) fn to_vector<T: Float, S: Simd>(self, simd: S) -> VectorAcceptance<T, S> {
        // Beyond these bounds, the probabilities no longer depend on the temperature.
        let min_scale = T::MIN_POSITIVE / T::EPSILON;
        let noise_scale = self.noise_scale.clamp(min_scale, 1.0 / min_scale);
        let tie_offset = if self.tie_offset == 0.0 { 0.0 } else { noise_scale * LN_2 };
        VectorAcceptance {
            noise_scale: splat_f64::<T, S>(simd, noise_scale),
            max_tie: splat_f64::<T, S>(simd, noise_scale * MAX_RELATIVE_TIE),
            tie_offset: splat_f64::<T, S>(simd, tie_offset),
        }
    }
}

/// The SIMD form of [`Acceptance`].
pub(super) struct VectorAcceptance<T: Float, S: Simd> {
    noise_scale: Vector<T, S>,
    max_tie: Vector<T, S>,
    tie_offset: Vector<T, S>,
}

impl<T: Float, S: Simd> VectorAcceptance<T, S> {
    /// Returns the new signs. `known_signs` must be −1 or +1.
    #[inline(always)]
    pub(super) fn sample_signs(
        &self,
        known_signs: Vector<T, S>,
        net_fields: Vector<T, S>,
        noise: Vector<T, S>,
    ) -> Vector<T, S> {
        let is_tie = net_fields.abs().simd_le(self.max_tie);
        let aligned_fields = is_tie.select(self.tie_offset, known_signs * net_fields);
        aligned_fields.simd_lt(self.noise_scale * noise).select(-known_signs, known_signs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::RandomStream;

    #[test]
    fn quantile_table_matches_exact_noise() {
        let mut stream = RandomStream::new(0, 0);
        for rule in [AcceptanceRule::Glauber, AcceptanceRule::Metropolis] {
            let acceptance = Acceptance::new(rule, 3.0, OffValue::Zero, false);
            let variates = (0..100_000).map(|_| stream.sample_below(1 << 32) as u32);
            for uniform in variates.chain([0, u32::MAX, 1 << 31]) {
                for offset in [-1.0, -1e-9, 1e-9, 1.0] {
                    let aligned_field = 3.0 * rule.compute_noise(uniform) + offset;
                    assert_eq!(acceptance.should_flip(uniform, aligned_field), offset < 0.0);
                }
            }
        }
    }

    #[test]
    fn vector_noise_has_expected_tail_probability() {
        let glauber_tail = 1.0 / (1.0 + 2.0_f64.exp());
        let metropolis_tail = (-2.0_f64).exp();
        for (rule, expected) in
            [(AcceptanceRule::Glauber, glauber_tail), (AcceptanceRule::Metropolis, metropolis_tail)]
        {
            crate::on_every_level!(simd => {
                let key = VariateKey::sample(&mut RandomStream::new(0, 0));
                let mut noise = vec![0.0_f32; 1 << 18];
                rule.fill_noise(simd, key, 0, &mut noise);
                let tail_count = noise.iter().filter(|&&value| value > 2.0).count();
                assert!((tail_count as f64 / noise.len() as f64 - expected).abs() < 0.003);
            });
        }
    }
}
