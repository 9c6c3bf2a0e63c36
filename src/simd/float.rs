//! The floating-point types that kernels are generic over, and their 64-byte vectors.

use bytemuck::Pod;
use fearless_simd::{f32x16, f64x8, prelude::*};

use super::VECTOR_BYTES;

/// `f32` or `f64`.
pub(crate) trait Float: SimdFloatElement + Pod + Send + Sync {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// The number of elements in a vector.
    const LANES: usize = VECTOR_BYTES / size_of::<Self>();
    const ZERO: Self;
    const ONE: Self;
    const INFINITY: Self;
    const EPSILON: f64;
    /// The smallest positive normal number.
    const MIN_POSITIVE: f64;
    /// The number of stored bits of the significand.
    const FRACTION_BITS: u32;
    const EXPONENT_BIAS: u32;

    /// Rounds `value` to the nearest representable number.
    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
}

macro_rules! impl_float {
    ($scalar:ident, $vector:ident) => {
        impl Float for $scalar {
            type Vector<S: Simd> = $vector<S>;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const INFINITY: Self = $scalar::INFINITY;
            const EPSILON: f64 = $scalar::EPSILON as f64;
            const MIN_POSITIVE: f64 = $scalar::MIN_POSITIVE as f64;
            const FRACTION_BITS: u32 = $scalar::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = $scalar::MAX_EXP as u32 - 1;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $scalar
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    };
}
impl_float!(f32, f32x16);
impl_float!(f64, f64x8);

pub(crate) type Vector<T, S> = <T as Float>::Vector<S>;

/// A 128-bit quarter of a [`Vector`]. Shuffles within a block are much faster than across blocks.
pub(crate) type Block<T, S> = <Vector<T, S> as SimdBase<S>>::Block;
