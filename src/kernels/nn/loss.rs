//! Loss functions of an output y and a target t, and their derivatives.

use std::str::FromStr;

use fearless_simd::prelude::*;

use crate::error::Error;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::splat;
use crate::simd::math::{ln, splat_f64};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Loss {
    /// ½·(y − t)²
    Squared,
    /// |y − t|
    Absolute,
    /// −t·ln y
    CrossEntropy,
    /// −t·ln y − (1 − t)·ln(1 − y)
    BinaryCrossEntropy,
    /// t·ln(t/y) − t + y, which is half the Poisson deviance
    Poisson,
}

impl FromStr for Loss {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "squared_error" => Ok(Self::Squared),
            "absolute_error" => Ok(Self::Absolute),
            "cross_entropy" => Ok(Self::CrossEntropy),
            "binary_cross_entropy" => Ok(Self::BinaryCrossEntropy),
            "poisson" => Ok(Self::Poisson),
            _ => Err(Error::Invalid(format!(
                "loss is {name:?}, expected squared_error, absolute_error, cross_entropy, \
                 binary_cross_entropy or poisson"
            ))),
        }
    }
}

impl Loss {
    /// Returns the loss of each lane. Probabilities are clipped to at least `min_probability`,
    /// which keeps the cross-entropies finite.
    #[inline(always)]
    pub(crate) fn compute_value<T: Float, S: Simd>(
        self,
        simd: S,
        y: Vector<T, S>,
        t: Vector<T, S>,
        min_probability: f64,
    ) -> Vector<T, S> {
        let one = splat(simd, T::ONE);
        let min_probability = splat_f64::<T, S>(simd, min_probability);
        match self {
            Self::Squared => (y - t) * T::from_f64(0.5) * (y - t),
            Self::Absolute => (y - t).abs(),
            Self::CrossEntropy => -t * ln::<T, S>(simd, y.max(min_probability)),
            Self::BinaryCrossEntropy => {
                let log_complement = ln::<T, S>(simd, (one - y).max(min_probability));
                let log_output = ln::<T, S>(simd, y.max(min_probability));
                (t - one) * log_complement - t * log_output
            }
            Self::Poisson => {
                let min_positive = splat_f64::<T, S>(simd, T::MIN_POSITIVE);
                let log_target = ln::<T, S>(simd, t.max(min_positive));
                let log_output = ln::<T, S>(simd, y.max(min_positive));
                t * (log_target - log_output) + (y - t)
            }
        }
    }

    /// Returns the derivative with respect to the net input if
    /// [`Self::includes_activation_derivative`], and with respect to y otherwise.
    #[inline(always)]
    pub(crate) fn compute_derivative<T: Float, S: Simd>(
        self,
        simd: S,
        y: Vector<T, S>,
        t: Vector<T, S>,
    ) -> Vector<T, S> {
        let error = y - t;
        match self {
            Self::Absolute => y.simd_eq(t).select(error, splat(simd, T::ONE).copysign(error)),
            _ => error,
        }
    }

    /// Whether the loss is paired with its canonical output activation (softmax, sigmoid or exp).
    /// The derivative of the pair simplifies to y − t.
    pub(crate) fn includes_activation_derivative(self) -> bool {
        matches!(self, Self::CrossEntropy | Self::BinaryCrossEntropy | Self::Poisson)
    }
}
