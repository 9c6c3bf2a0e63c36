//! The signed integer types that kernels are generic over, and their 64-byte vectors.

use bytemuck::Pod;
use fearless_simd::{i8x64, i16x32, i32x16, i64x8, prelude::*};

/// `i8`, `i16`, `i32` or `i64`. The narrowest type that holds a sum is the fastest.
pub(crate) trait Integer: SimdIntElement + Pod + Send + Sync {
    type Vector<S: Simd>: SimdInt<S, Element = Self>;
    const MAX: i64;

    fn wrapping_from_i64(value: i64) -> Self;

    /// Returns `self + (term << shift)`, wrapped. A 64-bit intermediate would be ten times slower.
    fn wrapping_add_shifted(self, term: u16, shift: u32) -> Self;

    /// Converts two lane masks to bitmasks, with one bit per lane.
    #[inline(always)]
    fn to_bitmask_pair<S: Simd>(first: Mask<Self, S>, second: Mask<Self, S>) -> (u32, u32) {
        (first.to_bitmask() as u32, second.to_bitmask() as u32)
    }
}

type Mask<I, S> = <<I as Integer>::Vector<S> as SimdBase<S>>::Mask;

macro_rules! impl_integer {
    ($scalar:ident, $vector:ident $(, $method_override:item)?) => {
        impl Integer for $scalar {
            type Vector<S: Simd> = $vector<S>;
            const MAX: i64 = $scalar::MAX as i64;

            #[inline(always)]
            fn wrapping_from_i64(value: i64) -> Self {
                value as $scalar
            }

            #[inline(always)]
            fn wrapping_add_shifted(self, term: u16, shift: u32) -> Self {
                self.wrapping_add(Self::wrapping_from_i64(term.into()).unbounded_shl(shift))
            }

            $($method_override)?
        }
    };
}

impl_integer!(i8, i8x64);
impl_integer!(
    i16,
    i16x32,
    /// The default compiles to `pext` on AVX2, which takes 100 cycles on older AMD cores.
    #[inline(always)]
    fn to_bitmask_pair<S: Simd>(first: Mask<Self, S>, second: Mask<Self, S>) -> (u32, u32) {
        let combined = first.narrow(second).to_bitmask();
        (combined as u32, (combined >> u32::BITS) as u32)
    }
);
impl_integer!(i32, i32x16);
impl_integer!(i64, i64x8);

/// Returns the lane mask of vector `vector_index`, where `word` has one bit per lane of several
/// consecutive vectors.
#[inline(always)]
pub(crate) fn extract_lane_mask<S: Simd, V: SimdBase<S>>(
    simd: S,
    word: u32,
    vector_index: usize,
) -> V::Mask {
    V::Mask::from_bitmask(simd, u64::from(word >> (vector_index * V::LEN)))
}
