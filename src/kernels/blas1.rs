//! Level 1 BLAS: operations on one or two slices of any length.

use std::ops::Add;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, load_partial, splat, store, store_partial};

/// The number of independent partial sums that hides the latency of an addition.
pub(crate) const ACCUMULATOR_COUNT: usize = 4;

#[inline(always)]
pub(crate) fn sum_accumulators<V: Copy + Add<Output = V>>(sums: [V; ACCUMULATOR_COUNT]) -> V {
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// Folds `sum = add_term(a, b, sum)` over the vectors of two slices. `b` may be longer than `a`.
/// Lanes past the end of `a` are zero in both operands.
#[inline(always)]
fn fold_pairs<T: Float, S: Simd>(
    simd: S,
    mut a: &[T],
    b: &[T],
    add_term: impl Fn(Vector<T, S>, Vector<T, S>, Vector<T, S>) -> Vector<T, S>,
) -> Vector<T, S> {
    let group_length = ACCUMULATOR_COUNT * T::LANES;
    // Zipping `chunks_exact` iterators compiles to a call with a division, which costs as much as
    // a short dot product.
    let mut b = &b[..a.len()];
    let mut sums = [splat(simd, T::ZERO); ACCUMULATOR_COUNT];
    while a.len() >= group_length {
        for index in 0..ACCUMULATOR_COUNT {
            let offset = index * T::LANES;
            sums[index] = add_term(load(simd, &a[offset..]), load(simd, &b[offset..]), sums[index]);
        }
        a = &a[group_length..];
        b = &b[group_length..];
    }
    let mut sum = sum_accumulators(sums);
    while a.len() >= T::LANES {
        sum = add_term(load(simd, a), load(simd, b), sum);
        a = &a[T::LANES..];
        b = &b[T::LANES..];
    }
    if !a.is_empty() {
        sum = add_term(load_partial(simd, a), load_partial(simd, &b[..a.len()]), sum);
    }
    sum
}

#[inline(always)]
pub(crate) fn dot<T: Float, S: Simd>(simd: S, a: &[T], b: &[T]) -> T {
    dot_by_lane(simd, a, b).reduce_sum()
}

/// Returns a dot product before its horizontal sum. `b` may be longer than `a`.
#[inline(always)]
pub(crate) fn dot_by_lane<T: Float, S: Simd>(simd: S, a: &[T], b: &[T]) -> Vector<T, S> {
    fold_pairs(
        simd,
        a,
        b,
        #[inline(always)]
        |a, b, sum| a.mul_add(b, sum),
    )
}

#[inline(always)]
pub(crate) fn squared_distance<T: Float, S: Simd>(simd: S, a: &[T], b: &[T]) -> T {
    let sums = fold_pairs(
        simd,
        a,
        b,
        #[inline(always)]
        |a, b, sum| (a - b).mul_add(a - b, sum),
    );
    sums.reduce_sum()
}

/// Sets each vector of `target` to `combine(target, source)`. `source` may be longer than `target`.
#[inline(always)]
pub(crate) fn update<T: Float, S: Simd>(
    simd: S,
    target: &mut [T],
    source: &[T],
    combine: impl Fn(Vector<T, S>, Vector<T, S>) -> Vector<T, S>,
) {
    let mut source_chunks = source[..target.len()].chunks_exact(T::LANES);
    let mut target_chunks = target.chunks_exact_mut(T::LANES);
    for (target, source) in target_chunks.by_ref().zip(source_chunks.by_ref()) {
        store(combine(load(simd, target), load(simd, source)), target);
    }
    let target = target_chunks.into_remainder();
    let source = source_chunks.remainder();
    if !target.is_empty() {
        store_partial(combine(load_partial(simd, target), load_partial(simd, source)), target);
    }
}

/// Copies `source` to the start of `target`, without the `memcpy` call of `copy_from_slice`.
#[inline(always)]
pub(crate) fn copy<T: Float, S: Simd>(simd: S, target: &mut [T], source: &[T]) {
    update(
        simd,
        &mut target[..source.len()],
        source,
        #[inline(always)]
        |_, source| source,
    );
}

/// `values *= factor`
#[simd]
pub(crate) fn scale_values<T: Float, S: Simd>(_: S, values: &mut [T], factor: T) {
    if factor != T::ONE {
        for value in values {
            *value *= factor;
        }
    }
}

/// `target += factor · source`
#[inline(always)]
pub(crate) fn add_scaled<T: Float, S: Simd>(simd: S, target: &mut [T], factor: T, source: &[T]) {
    update(
        simd,
        target,
        source,
        #[inline(always)]
        |target, source| source.mul_add(factor, target),
    );
}

/// `target += factor · source` in `f64`, for sums that would lose precision in `f32`.
#[inline(always)]
pub(crate) fn add_widened<T: Float>(target: &mut [f64], factor: f64, source: &[T]) {
    for (target, source) in target.iter_mut().zip(source) {
        *target += factor * source.to_f64();
    }
}

/// Adds `factor` times the first `N` vectors of `row` to accumulators that stay in registers.
#[inline(always)]
pub(crate) fn accumulate_row<T: Float, S: Simd, const N: usize>(
    simd: S,
    sums: &mut [Vector<T, S>; N],
    factor: T,
    row: &[T],
) {
    let row = &row[..N * T::LANES];
    let factor = splat(simd, factor);
    for n in 0..N {
        sums[n] = load(simd, &row[n * T::LANES..]).mul_add(factor, sums[n]);
    }
}

/// Applies [`accumulate_row`] to each `(factor, row)` of `terms`, in order.
#[inline(always)]
pub(crate) fn accumulate_rows<'a, T: Float, S: Simd, const N: usize>(
    simd: S,
    mut sums: [Vector<T, S>; N],
    terms: impl Iterator<Item = (T, &'a [T])>,
) -> [Vector<T, S>; N] {
    for (factor, row) in terms {
        accumulate_row(simd, &mut sums, factor, row);
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_matches_scalar_loop() {
        crate::on_every_level!(simd => for length in 1..150_u8 {
            let a: Vec<f32> = (0..length).map(f32::from).collect();
            let mut b = vec![-2.0; a.len()];
            assert_eq!(dot(simd, &a, &b), -2.0 * a.iter().sum::<f32>());
            let expected: f32 = a.iter().map(|value| (value + 2.0).powi(2)).sum();
            assert_eq!(squared_distance(simd, &a, &b), expected);
            add_scaled(simd, &mut b, -1.0, &a);
            assert!(a.iter().zip(&b).all(|(a, b)| *b == -2.0 - a));
        });
    }
}
