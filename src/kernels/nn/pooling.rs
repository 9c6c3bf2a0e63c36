//! One pooling window, for one vector of channels. Pixel indices are stored as floats, so that
//! they share the lanes and masks of the values.

use fearless_simd::prelude::*;

use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load_partial, splat, store};

pub(crate) struct WindowMax<T: Float, S: Simd> {
    pub(crate) values: Vector<T, S>,
    /// The index in the window of the pixel that has the maximum. A tie goes to the first.
    pub(crate) argmax_indices: Vector<T, S>,
}

/// Finds each lane's maximum over the pixels of `window` at offset 0 and at `other_offsets`.
#[inline(always)]
pub(crate) fn find_window_max<T: Float, S: Simd>(
    simd: S,
    window: &[T],
    other_offsets: impl Iterator<Item = usize>,
) -> WindowMax<T, S> {
    let mut values: Vector<T, S> = load_partial(simd, window);
    let mut argmax_indices = splat(simd, T::ZERO);
    let mut pixel_index = splat(simd, T::ZERO);
    for offset in other_offsets {
        let pixel: Vector<T, S> = load_partial(simd, &window[offset..]);
        let is_larger = pixel.simd_gt(values);
        pixel_index += T::ONE;
        values = is_larger.select(pixel, values);
        argmax_indices = is_larger.select(pixel_index, argmax_indices);
    }
    WindowMax { values, argmax_indices }
}

/// Sums the pixels of `window` at offset 0 and at `other_offsets`.
#[inline(always)]
pub(crate) fn sum_window<T: Float, S: Simd>(
    simd: S,
    window: &[T],
    other_offsets: &[usize],
) -> Vector<T, S> {
    let mut sum: Vector<T, S> = load_partial(simd, window);
    for &offset in other_offsets {
        sum += load_partial::<S, Vector<T, S>>(simd, &window[offset..]);
    }
    sum
}

/// Writes one vector to each of `pixel_count` pixels that are `pixel_stride` values apart.
///
/// With `argmax_indices`, each lane of `deltas` goes to the pixel with that index, and the other
/// pixels get zero. Without them, every pixel gets `deltas`.
#[inline(always)]
pub(crate) fn scatter_deltas<T: Float, S: Simd>(
    simd: S,
    deltas: Vector<T, S>,
    argmax_indices: Option<Vector<T, S>>,
    pixels: &mut [T],
    pixel_count: usize,
    pixel_stride: usize,
) {
    let zero = splat(simd, T::ZERO);
    // Without indices the countdown stays at zero, so one loop serves both cases.
    let mut countdown = argmax_indices.unwrap_or(zero);
    let decrement = if argmax_indices.is_some() { T::ONE } else { T::ZERO };
    for pixel in 0..pixel_count {
        let selected = countdown.simd_eq(zero).select(deltas, zero);
        store(selected, &mut pixels[pixel * pixel_stride..]);
        countdown -= decrement;
    }
}
