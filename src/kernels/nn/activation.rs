//! Activation functions and their derivatives. All except `Exp` map finite input to finite output.

use std::str::FromStr;

use fearless_simd::prelude::*;

use crate::error::Error;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{get_lane_indices, load, splat, store};
use crate::simd::math::{exp, expm1, ln_1p, tanh_of_half};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Activation {
    Identity,
    Relu,
    Elu,
    Softplus,
    Softsign,
    Sigmoid,
    BipolarSigmoid,
    Tanh,
    Exp,
    /// Acts on whole rows. [`Activation::apply`] is the identity, and [`softmax`] must follow it.
    Softmax,
}

impl FromStr for Activation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "identity" => Ok(Self::Identity),
            "relu" => Ok(Self::Relu),
            "elu" => Ok(Self::Elu),
            "softplus" => Ok(Self::Softplus),
            "softsign" => Ok(Self::Softsign),
            "sigmoid" | "logistic" => Ok(Self::Sigmoid),
            "bipolar_sigmoid" => Ok(Self::BipolarSigmoid),
            "tanh" => Ok(Self::Tanh),
            "exp" => Ok(Self::Exp),
            "softmax" => Ok(Self::Softmax),
            _ => Err(Error::Invalid(format!(
                "activation is {name:?}, expected identity, relu, elu, softplus, softsign, \
                 sigmoid, logistic, bipolar_sigmoid, tanh, exp or softmax"
            ))),
        }
    }
}

impl Activation {
    /// Returns f(x). Exponentials are evaluated at −|x|, where they cannot overflow.
    #[inline(always)]
    pub(crate) fn apply<T: Float, S: Simd>(self, simd: S, x: Vector<T, S>) -> Vector<T, S> {
        let zero = splat(simd, T::ZERO);
        let is_negative = x.simd_lt(T::ZERO);
        match self {
            Self::Identity | Self::Softmax => x,
            Self::Relu => is_negative.select(zero, x),
            Self::Elu => is_negative.select(expm1::<T, S>(simd, -x.abs()), x),
            Self::Softplus => {
                is_negative.select(zero, x) + ln_1p::<T, S>(simd, exp::<T, S>(simd, -x.abs()))
            }
            Self::Softsign => x / (x.abs() + T::ONE),
            Self::Sigmoid => {
                let exponential = exp::<T, S>(simd, -x.abs());
                is_negative.select(exponential, splat(simd, T::ONE)) / (exponential + T::ONE)
            }
            Self::Exp => {
                let exponential = exp::<T, S>(simd, -x.abs());
                is_negative.select(exponential, splat(simd, T::ONE) / exponential)
            }
            Self::BipolarSigmoid | Self::Tanh => {
                let steepness = if self == Self::Tanh { T::from_f64(2.0) } else { T::ONE };
                tanh_of_half::<T, S>(simd, x.abs() * -steepness).copysign(x)
            }
        }
    }

    /// Returns f′(x). Unlike [`Self::compute_derivative_from_output`], it does not round to 0 for
    /// a saturated unit.
    #[inline(always)]
    pub(crate) fn compute_derivative<T: Float, S: Simd>(
        self,
        simd: S,
        x: Vector<T, S>,
    ) -> Vector<T, S> {
        let one = splat(simd, T::ONE);
        match self {
            Self::Exp => self.apply::<T, S>(simd, x),
            Self::Identity | Self::Relu | Self::Softmax => {
                self.compute_derivative_from_output::<T, S>(simd, x)
            }
            Self::Elu => exp::<T, S>(simd, x.min(splat(simd, T::ZERO))),
            Self::Softplus => Self::Sigmoid.apply::<T, S>(simd, x),
            Self::Softsign => {
                let reciprocal = one / (x.abs() + one);
                reciprocal * reciprocal
            }
            Self::Sigmoid | Self::BipolarSigmoid | Self::Tanh => {
                let steepness = if self == Self::Tanh { 2.0 } else { 1.0 };
                let output_range = if self == Self::Sigmoid { 1.0 } else { 2.0 };
                let exponential = exp::<T, S>(simd, x.abs() * T::from_f64(-steepness));
                let numerator = exponential * T::from_f64(steepness * output_range);
                numerator / ((exponential + one) * (exponential + one))
            }
        }
    }

    /// Returns f′(x) given y = f(x), because backpropagation stores only the outputs.
    #[inline(always)]
    pub(crate) fn compute_derivative_from_output<T: Float, S: Simd>(
        self,
        simd: S,
        y: Vector<T, S>,
    ) -> Vector<T, S> {
        let one = splat(simd, T::ONE);
        match self {
            Self::Identity | Self::Softmax => one,
            Self::Relu => y.simd_gt(T::ZERO).select(one, splat(simd, T::ZERO)),
            Self::Elu => (y + one).min(one),
            Self::Softplus => -expm1::<T, S>(simd, -y),
            Self::Softsign => (one - y.abs()) * (one - y.abs()),
            Self::Sigmoid => y * (one - y),
            Self::BipolarSigmoid => (one - y * y) * T::from_f64(0.5),
            Self::Tanh => one - y * y,
            Self::Exp => y,
        }
    }
}

/// Replaces the first `column_count` values of `padded_row` by their softmax, and zeroes the
/// padding.
#[inline(always)]
pub(crate) fn softmax<T: Float, S: Simd>(simd: S, padded_row: &mut [T], column_count: usize) {
    if column_count > T::LANES {
        return softmax_rows(simd, padded_row, padded_row.len(), column_count);
    }
    // One vector stays in registers, which shortens the dependency chain.
    let is_valid_lane = get_lane_indices::<T, S>(simd).simd_lt(T::from_f64(column_count as f64));
    let values = is_valid_lane.select(load(simd, padded_row), splat(simd, -T::INFINITY));
    let exponentials = exp::<T, S>(simd, values - values.reduce_max());
    store(exponentials / exponentials.reduce_sum(), padded_row);
}

/// Applies [`softmax`] to rows that are `stride` values apart.
///
/// Each of the three passes covers all rows before the next begins. One short row is a single
/// dependency chain, so this lets the CPU overlap the work of consecutive rows.
#[inline(always)]
pub(crate) fn softmax_rows<T: Float, S: Simd>(
    simd: S,
    rows: &mut [T],
    stride: usize,
    column_count: usize,
) {
    let tail_start = (column_count - 1) / T::LANES * T::LANES;
    let tail_length = T::from_f64((column_count - tail_start) as f64);
    let is_valid_lane = get_lane_indices::<T, S>(simd).simd_lt(tail_length);

    // Subtract the row's maximum. The padding becomes −∞, whose exponential is 0.
    for row in rows.chunks_mut(stride) {
        let (body, tail) = row.split_at_mut(tail_start);
        let tail_vector = is_valid_lane.select(load(simd, tail), splat(simd, -T::INFINITY));
        let mut lane_maxima = tail_vector;
        for vector in body.chunks_exact(T::LANES) {
            lane_maxima = lane_maxima.max(load(simd, vector));
        }
        let maximum = lane_maxima.reduce_max();
        for vector in body.chunks_exact_mut(T::LANES) {
            store(load(simd, vector) - maximum, vector);
        }
        store(tail_vector - maximum, tail);
    }

    for row in rows.chunks_mut(stride) {
        for vector in row[..tail_start + T::LANES].chunks_exact_mut(T::LANES) {
            store(exp::<T, S>(simd, load(simd, vector)), vector);
        }
    }

    for row in rows.chunks_mut(stride) {
        let mut lane_sums = load(simd, &row[tail_start..]);
        for vector in row[..tail_start].chunks_exact(T::LANES) {
            lane_sums += load(simd, vector);
        }
        let sum = lane_sums.reduce_sum();
        for vector in row[..tail_start + T::LANES].chunks_exact_mut(T::LANES) {
            store(load(simd, vector) / sum, vector);
        }
    }
}
