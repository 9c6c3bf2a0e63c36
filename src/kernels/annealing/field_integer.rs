//! The integer types of local fields.

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::simd::VECTOR_BYTES;
use crate::simd::integer::Integer;

pub(crate) type IntVector<T, S> = <T as Integer>::Vector<S>;
pub(super) type Mask<T, S> = <IntVector<T, S> as SimdBase<S>>::Mask;

/// `i8`, `i16`, `i32` or `i64`.
pub(crate) trait FieldInteger: Integer + Into<i64> {
    /// A type that holds the sum of 256 costs.
    type Wide: FieldInteger;
    const LANES: usize = VECTOR_BYTES / size_of::<Self>();

    fn add_wrapping(self, term: Self) -> Self;
    fn expand_mask<S: Simd>(mask: Mask<Self, S>) -> IntVector<Self, S>;
    /// Returns the first and the second half of the lanes. For `i64`, the first has all lanes.
    fn widen_lanes<S: Simd>(vector: IntVector<Self, S>) -> [IntVector<Self::Wide, S>; 2];
    /// Rounds non-negative values down. Those that are too large exceed every local field.
    fn truncate_floats<S: Simd>(values: f32x16<S>) -> [Self; 16];
    /// Returns one bit for each of the 64 lanes of the first `size_of::<Self>()` masks.
    fn to_block_bitmask<S: Simd>(masks: &[Mask<Self, S>]) -> u64;
}

macro_rules! impl_field_integer {
    ($scalar:ident, $wide:ident, $widen:expr, $truncate:ident, $to_bitmask:expr) => {
        impl FieldInteger for $scalar {
            type Wide = $wide;

            #[inline(always)]
            fn add_wrapping(self, term: Self) -> Self {
                self.wrapping_add(term)
            }

            #[inline(always)]
            fn expand_mask<S: Simd>(mask: Mask<Self, S>) -> IntVector<Self, S> {
                mask.to_vector()
            }

            #[inline(always)]
            fn widen_lanes<S: Simd>(vector: IntVector<Self, S>) -> [IntVector<$wide, S>; 2] {
                $widen(vector).into()
            }

            #[inline(always)]
            fn truncate_floats<S: Simd>(values: f32x16<S>) -> [Self; 16] {
                $truncate(values)
            }

            #[inline(always)]
            fn to_block_bitmask<S: Simd>(masks: &[Mask<Self, S>]) -> u64 {
                $to_bitmask(masks)
            }
        }
    };
}

impl_field_integer!(i8, i16, SimdWiden::widen, truncate_through_i32, get_first_bitmask::<S>);
impl_field_integer!(
    i16,
    i32,
    SimdWiden::widen,
    truncate_through_i32,
    narrow_to_bitmask::<i8, S, _>
);
impl_field_integer!(
    i32,
    i64,
    SimdWiden::widen,
    truncate_through_i32,
    narrow_to_bitmask::<i16, S, _>
);
impl_field_integer!(i64, i64, duplicate, truncate_to_i64, narrow_to_bitmask::<i32, S, _>);

#[inline(always)]
fn get_first_bitmask<S: Simd>(masks: &[Mask<i8, S>]) -> u64 {
    masks[0].to_bitmask()
}

/// Narrows pairs of masks to those of `T`, which is much faster than merging their bitmasks.
#[inline(always)]
fn narrow_to_bitmask<T: FieldInteger, S: Simd, M>(masks: &[M]) -> u64
where
    M: MaskNarrow<S, Narrowed = Mask<T, S>>,
{
    let mut narrowed = [masks[0].narrow(masks[1]); size_of::<i32>()];
    for index in 1..size_of::<T>() {
        narrowed[index] = masks[2 * index].narrow(masks[2 * index + 1]);
    }
    T::to_block_bitmask::<S>(&narrowed)
}

#[inline(always)]
fn duplicate<V: Copy>(vector: V) -> (V, V) {
    (vector, vector)
}

#[inline(always)]
fn truncate_through_i32<T: Integer, S: Simd>(values: f32x16<S>) -> [T; 16] {
    // `i32::MAX` itself would round up to a float that is out of range.
    let max_value = T::MAX.min((1 << 31) - 128) as f32;
    let integers = i32x16::truncate_from(values.min(max_value));
    let mut results = [T::default(); 16];
    for lane in 0..16 {
        results[lane] = T::wrapping_from_i64(integers[lane].into());
    }
    results
}

#[inline(always)]
fn truncate_to_i64<S: Simd>(values: f32x16<S>) -> [i64; 16] {
    let mut results = [0; 16];
    for lane in 0..16 {
        results[lane] = values[lane] as i64;
    }
    results
}

#[inline(always)]
pub(super) fn load_vector<T: FieldInteger, S: Simd>(simd: S, values: &[T]) -> IntVector<T, S> {
    IntVector::<T, S>::from_slice(simd, &values[..T::LANES])
}

/// Returns the spins whose bits are the low bits of `negative_bits`.
#[inline(always)]
pub(super) fn expand_bits<T: FieldInteger, S: Simd>(
    simd: S,
    negative_bits: u64,
) -> IntVector<T, S> {
    T::expand_mask(Mask::<T, S>::from_bitmask(simd, negative_bits))
}

/// Multiplies each lane of `values` by its spin.
#[inline(always)]
pub(super) fn multiply_by_spins<S: Simd, V: SimdInt<S>>(values: V, spins: V) -> V {
    (values ^ spins) - spins
}
