//! Vectorized exponentials and logarithms, each accurate to 4 ULP, and flushing of tiny values.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;

use super::float::{Float, Vector};
use super::load_store::{load, splat, store};

/// ln 2 in two parts (Cody-Waite). The high part has so few bits that its multiples are exact.
const LN_2_HIGH: f64 = 0.693_145_751_953_125;
const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;

/// The Taylor coefficients 1/1!, 1/2!, ..., 1/13!.
const EXP_COEFFICIENTS: [f64; 13] = {
    let mut coefficients = [1.0; 13];
    let mut index = 1;
    while index < coefficients.len() {
        coefficients[index] = coefficients[index - 1] / (index + 1) as f64;
        index += 1;
    }
    coefficients
};

/// The number of training steps between two flushes. A value that [`flush_tiny_to_zero`] keeps
/// cannot decay to a subnormal number in this many steps.
pub(crate) const STEPS_PER_FLUSH: usize = 128;

#[inline(always)]
pub(crate) fn splat_f64<T: Float, S: Simd>(simd: S, value: f64) -> Vector<T, S> {
    splat(simd, T::from_f64(value))
}

/// Replaces the vector's own `to_bits`, which is not `#[inline(always)]`.
#[inline(always)]
pub(crate) fn to_bits<T: Float, S: Simd>(x: Vector<T, S>) -> <Vector<T, S> as SimdFloat<S>>::Bits {
    x.bitcast()
}

/// Zeroes the lanes that are close to the subnormal range, where arithmetic is slow on many CPUs.
/// Setting the CPU's flush-to-zero flag instead is undefined behavior in Rust.
#[inline(always)]
pub(crate) fn flush_tiny_to_zero<T: Float, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let threshold = T::from_f64(T::MIN_POSITIVE / (T::EPSILON * T::EPSILON));
    x.abs().simd_lt(threshold).select(splat(simd, T::ZERO), x)
}

/// Applies [`flush_tiny_to_zero`] to each whole vector of `values`.
#[inline(always)]
pub(crate) fn flush_tiny_values<T: Float, S: Simd>(simd: S, values: &mut [T]) {
    for chunk in values.chunks_exact_mut(T::LANES) {
        let original = load(simd, chunk);
        let flushed = flush_tiny_to_zero::<T, S>(simd, original);
        // LLVM compiles an unconditional store to a masked store, which is very slow on some CPUs.
        if flushed.simd_ne(original).any_true() {
            store(flushed, chunk);
        }
    }
}

/// The terms of eˣ = 2ⁿ · eʳ, where x = n·ln 2 + r and |r| ≤ ½·ln 2.
struct ExpFactors<V> {
    /// 2ⁿ, or 0 below the normal range.
    scale: V,
    /// r.
    remainder: V,
}

/// Range reduction for x ≤ 0.
#[inline(always)]
fn reduce_exp_argument<T: Float, S: Simd>(simd: S, x: Vector<T, S>) -> ExpFactors<Vector<T, S>> {
    let bias = f64::from(T::EXPONENT_BIAS);
    let min_x = splat_f64::<T, S>(simd, -bias * LN_2);
    // Unlike `max`, this preserves NaN.
    let x = x.simd_lt(min_x).select(min_x, x);
    // Adding this constant rounds to an integer, and leaves the biased exponent in the low bits.
    let rounding_constant = splat_f64::<T, S>(simd, 1.5 / T::EPSILON + bias);
    let shifted_n = x.mul_add(T::from_f64(LOG2_E), rounding_constant);
    let n = shifted_n - rounding_constant;
    let high_remainder = n.mul_add(T::from_f64(-LN_2_HIGH), x);
    ExpFactors {
        scale: (to_bits::<T, S>(shifted_n) << T::FRACTION_BITS).bitcast(),
        remainder: n.mul_add(T::from_f64(-LN_2_LOW), high_remainder),
    }
}

/// Returns eʳ − 1 for |r| ≤ ½·ln 2.
#[inline(always)]
fn compute_reduced_expm1<T: Float, S: Simd>(simd: S, r: Vector<T, S>) -> Vector<T, S> {
    let term_count = if size_of::<T>() == 4 { 7 } else { 13 };
    let mut polynomial = splat_f64::<T, S>(simd, EXP_COEFFICIENTS[term_count - 1]);
    for index in (0..term_count - 1).rev() {
        polynomial = polynomial.mul_add(r, T::from_f64(EXP_COEFFICIENTS[index]));
    }
    polynomial * r
}

/// Returns eˣ for x ≤ 0.
#[inline(always)]
pub(crate) fn exp<T: Float, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let ExpFactors { scale, remainder } = reduce_exp_argument::<T, S>(simd, x);
    compute_reduced_expm1::<T, S>(simd, remainder).mul_add(scale, scale)
}

/// Returns eˣ − 1 for x ≤ 0.
#[inline(always)]
pub(crate) fn expm1<T: Float, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let ExpFactors { scale, remainder } = reduce_exp_argument::<T, S>(simd, x);
    compute_reduced_expm1::<T, S>(simd, remainder).mul_add(scale, scale - T::ONE)
}

/// Returns tanh(x / 2) = (eˣ − 1) / (eˣ + 1) for x ≤ 0.
///
/// The division is needed anyway, so eʳ is the Padé approximant (even + odd) / (even − odd), which
/// has half the degree of the Taylor polynomial.
#[inline(always)]
pub(crate) fn tanh_of_half<T: Float, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let ExpFactors { scale, remainder } = reduce_exp_argument::<T, S>(simd, x);
    let square = remainder * remainder;
    let coefficients: &[f64] = if size_of::<T>() == 4 {
        &[120.0, 60.0, 12.0, 1.0]
    } else {
        &[665_280.0, 332_640.0, 75_600.0, 10_080.0, 840.0, 42.0, 1.0]
    };
    let even = evaluate_alternate_terms::<T, S>(simd, coefficients, square);
    let odd = evaluate_alternate_terms::<T, S>(simd, &coefficients[1..], square) * remainder;
    let below = scale - T::ONE;
    let above = scale + T::ONE;
    even.mul_add(below, odd * above) / even.mul_add(above, odd * below)
}

/// Returns `coefficients[0] + coefficients[2]·x + coefficients[4]·x² + ...`.
#[inline(always)]
fn evaluate_alternate_terms<T: Float, S: Simd>(
    simd: S,
    coefficients: &[f64],
    x: Vector<T, S>,
) -> Vector<T, S> {
    let degree = (coefficients.len() - 1) / 2;
    let mut polynomial = splat_f64::<T, S>(simd, coefficients[2 * degree]);
    for power in (0..degree).rev() {
        polynomial = polynomial.mul_add(x, T::from_f64(coefficients[2 * power]));
    }
    polynomial
}

/// Returns ln(1 + x) for −½ ≤ x ≤ 1, from the series of 2·atanh(x / (2 + x)).
#[inline(always)]
pub(crate) fn ln_1p<T: Float, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let ratio = x / (x + T::from_f64(2.0));
    let squared_ratio = ratio * ratio;
    let term_count = if size_of::<T>() == 4 { 7 } else { 16 };
    let mut polynomial = splat(simd, T::ZERO);
    for index in (0..term_count).rev() {
        polynomial = polynomial.mul_add(squared_ratio, T::from_f64(2.0 / f64::from(2 * index + 1)));
    }
    polynomial * ratio
}

/// Returns ln x for a normal x > 0.
#[inline(always)]
pub(crate) fn ln<T: Float, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let one_bits = to_bits::<T, S>(splat_f64::<T, S>(simd, 1.0));
    // The offset puts the mantissa between √½ and √2, which avoids cancellation near x = 1.
    let offset = one_bits - to_bits::<T, S>(splat_f64::<T, S>(simd, FRAC_1_SQRT_2));
    let biased_exponent = (to_bits::<T, S>(x) + offset) >> T::FRACTION_BITS;
    let mantissa_bits = to_bits::<T, S>(x) - (biased_exponent << T::FRACTION_BITS) + one_bits;
    let mantissa: Vector<T, S> = mantissa_bits.bitcast();
    // At this magnitude the lowest bit is worth 1, so a bitwise OR converts an integer to a float.
    let conversion_constant = 1.0 / T::EPSILON;
    let constant_bits = to_bits::<T, S>(splat_f64::<T, S>(simd, conversion_constant));
    let exponent = (biased_exponent | constant_bits).bitcast::<Vector<T, S>>()
        - T::from_f64(conversion_constant + f64::from(T::EXPONENT_BIAS));
    exponent.mul_add(T::from_f64(LN_2), ln_1p::<T, S>(simd, mantissa - T::ONE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_accuracy<T: Float, S: Simd>(simd: S) {
        let assert_close = |actual: Vector<T, S>, expected: f64| {
            let actual = actual[0].to_f64();
            let tolerance = 4.0 * T::EPSILON * expected.abs();
            assert!((actual - expected).abs() <= tolerance, "got {actual}, expected {expected}");
        };
        for step in -3000..440 {
            let x = T::from_f64((f64::from(step) / 100.0).exp());
            let vector = splat(simd, x);
            assert_close(exp::<T, S>(simd, -vector), (-x.to_f64()).exp());
            assert_close(expm1::<T, S>(simd, -vector), (-x.to_f64()).exp_m1());
            assert_close(tanh_of_half::<T, S>(simd, -vector), (-x.to_f64() / 2.0).tanh());
            assert_close(ln::<T, S>(simd, vector), x.to_f64().ln());
            if step <= 0 {
                assert_close(ln_1p::<T, S>(simd, vector), x.to_f64().ln_1p());
            }
        }
        assert_close(exp::<T, S>(simd, splat(simd, -T::INFINITY)), 0.0);
        assert!(exp::<T, S>(simd, splat_f64::<T, S>(simd, f64::NAN))[0].to_f64().is_nan());
    }

    #[test]
    fn error_is_within_4_ulp() {
        crate::on_every_level!(simd => {
            check_accuracy::<f32, _>(simd);
            check_accuracy::<f64, _>(simd);
        });
    }
}
