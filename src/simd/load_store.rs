//! Construction, loads and stores of whole and partial vectors.
#![allow(unsafe_code)]

use bytemuck::Pod;
use fearless_simd::prelude::*;

use super::VECTOR_BYTES;
use super::float::{Float, Vector};

#[inline(always)]
pub(crate) fn splat<T: Float, S: Simd>(simd: S, value: T) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, value)
}

/// Returns the vector `[0, 1, 2, ...]`.
#[inline(always)]
pub(crate) fn get_lane_indices<T: Float, S: Simd>(simd: S) -> Vector<T, S> {
    Vector::<T, S>::from_fn(simd, |lane| T::from_f64(lane as f64))
}

/// Loads the first vector of `values`. Panics if `values` is shorter than that.
#[inline(always)]
pub(crate) fn load<T: Float, S: Simd>(simd: S, values: &[T]) -> Vector<T, S> {
    Vector::<T, S>::from_slice(simd, &values[..T::LANES])
}

/// Stores `vector` at the start of `values`. Panics if `values` is shorter than that.
#[inline(always)]
pub(crate) fn store<S: Simd, V: SimdBase<S>>(vector: V, values: &mut [V::Element]) {
    vector.store_slice(&mut values[..V::LEN]);
}

/// Loads the first vector of `values`, with zeros in the lanes past its end.
#[inline(always)]
pub(crate) fn load_partial<S: Simd, V: SimdBase<S, Element: Pod>>(
    simd: S,
    values: &[V::Element],
) -> V {
    const { assert!(V::LEN * size_of::<V::Element>() == VECTOR_BYTES) };
    if values.len() >= V::LEN {
        return V::from_slice(simd, &values[..V::LEN]);
    }
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() {
        let mask = (1 << size_of_val(values)) - 1;
        // SAFETY: the token proves AVX-512 support, the mask selects only the bytes of `values`,
        // and every bit pattern of a register is a valid byte array.
        let bytes: [u8; VECTOR_BYTES] = unsafe {
            let start = values.as_ptr().cast();
            std::mem::transmute(std::arch::x86_64::_mm512_maskz_loadu_epi8(mask, start))
        };
        return V::from_bytes(V::ByteVector::from_slice(simd, &bytes));
    }
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx2().is_some() && size_of::<V::Element>() >= 4 {
        use std::arch::x86_64::{_mm256_loadu_si256, _mm256_maskload_epi32};
        // The 16 entries from index 16 − n are the mask of the first n 32-bit words.
        static MASK_TABLE: [[i32; 16]; 2] = [[-1; 16], [0; 16]];
        let masks = &MASK_TABLE.as_flattened()[16 - size_of_val(values) / 4..][..16];
        let start = values.as_ptr().cast::<i32>();
        // SAFETY: the token proves AVX2 support, `masks` fills two registers, which select only the
        // words of `values`, and every bit pattern of two registers is a valid byte array.
        let bytes: [u8; VECTOR_BYTES] = unsafe {
            let low_mask = _mm256_loadu_si256(masks.as_ptr().cast());
            let high_mask = _mm256_loadu_si256(masks[8..].as_ptr().cast());
            let low = _mm256_maskload_epi32(start, low_mask);
            // A load with an empty mask still waits for its cache line.
            let high_start = start.wrapping_add(if size_of_val(values) > 32 { 8 } else { 0 });
            let high = _mm256_maskload_epi32(high_start, high_mask);
            std::mem::transmute([low, high])
        };
        return V::from_bytes(V::ByteVector::from_slice(simd, &bytes));
    }
    let mut vector = V::splat(simd, V::Element::default());
    vector.as_mut_slice()[..values.len()].copy_from_slice(values);
    vector
}

/// Stores the first `values.len()` lanes of `vector`, or all of them if `values` is longer.
#[inline(always)]
pub(crate) fn store_partial<S: Simd, V: SimdBase<S, Element: Pod>>(
    vector: V,
    values: &mut [V::Element],
) {
    const { assert!(V::LEN * size_of::<V::Element>() == VECTOR_BYTES) };
    if values.len() >= V::LEN {
        return store(vector, values);
    }
    #[cfg(target_arch = "x86_64")]
    if vector.token().level().as_avx512().is_some() {
        use std::arch::x86_64::{_mm512_loadu_epi8, _mm512_mask_storeu_epi8};
        let mask = (1 << size_of_val(values)) - 1;
        // SAFETY: the token proves AVX-512 support, `vector` has 64 bytes, and the mask selects
        // only the bytes of `values`.
        return unsafe {
            let bytes = _mm512_loadu_epi8(vector.as_slice().as_ptr().cast());
            _mm512_mask_storeu_epi8(values.as_mut_ptr().cast(), mask, bytes);
        };
    }
    values.copy_from_slice(&vector.as_slice()[..values.len()]);
}

#[cfg(test)]
mod tests {
    use fearless_simd::{f32x16, i8x64};

    use super::*;

    fn check_every_length<S: Simd, V: SimdBase<S, Element: Pod + From<i8> + PartialEq>>(simd: S) {
        let [zero, initial, loaded] = [0, 1, 7].map(V::Element::from);
        for length in 0..=V::LEN {
            let vector: V = load_partial(simd, &[loaded; 70][..length]);
            let mut whole = [initial; 70];
            store_partial(vector, &mut whole);
            assert!(whole[..length].iter().all(|&value| value == loaded));
            assert!(whole[length..V::LEN].iter().all(|&value| value == zero));

            let mut partial = [initial; 70];
            store_partial(vector, &mut partial[..length]);
            assert!(partial[..length].iter().all(|&value| value == loaded));
            assert!(partial[length..].iter().all(|&value| value == initial));
        }
    }

    #[test]
    fn partial_access_stops_at_end_of_slice() {
        crate::on_every_level!(simd => {
            check_every_length::<_, i8x64<_>>(simd);
            check_every_length::<_, f32x16<_>>(simd);
        });
    }
}
