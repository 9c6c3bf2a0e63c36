//! Distance metrics between a query and a unit.
//!
//! A search compares *reduced distances*, which increase with the distance but are cheaper to
//! compute: the sum of squared differences, the sum of absolute differences, or one minus the
//! cosine. Features that are missing (NaN) in the query are excluded.

use std::str::FromStr;

use super::compensated_sum::CompensatedSum;
use crate::error::{Error, Result};
use crate::simd::float::Float;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Metric {
    Euclidean,
    Manhattan,
    Cosine,
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "euclidean" => Ok(Self::Euclidean),
            "manhattan" => Ok(Self::Manhattan),
            "cosine" => Ok(Self::Cosine),
            _ => Err(Error::Invalid(format!(
                r#"metric is {name:?}, expected "euclidean", "manhattan" or "cosine""#
            ))),
        }
    }
}

impl Metric {
    /// Returns the reduced distance from `query` to `unit`, computed in `f64`.
    pub(super) fn compute_reduced_distance_f64<T: Float>(self, query: &[T], unit: &[T]) -> f64 {
        if self != Self::Cosine {
            return self.sum_terms(query.iter().copied(), unit).to_f64();
        }
        let pairs = query.iter().zip(unit).map(|(x, w)| (x.to_f64(), w.to_f64()));
        compute_cosine_distance(pairs.filter(|(x, _)| !x.is_nan()))
    }

    /// Returns the reduced Euclidean or Manhattan distance from `query` to `unit`.
    pub(super) fn sum_terms<T: Float>(
        self,
        query: impl Iterator<Item = T>,
        unit: &[T],
    ) -> CompensatedSum {
        let terms = query.zip(unit).map(|(x, &w)| self.compute_term(x, w));
        terms.filter(|term| !term.is_nan()).sum()
    }

    /// Returns one feature's term of the reduced Euclidean or Manhattan distance.
    #[inline(always)]
    pub(super) fn compute_term<T: Float>(self, value: T, weight: T) -> f64 {
        let difference = value.to_f64() - weight.to_f64();
        if self == Self::Manhattan { difference.abs() } else { difference * difference }
    }

    /// Converts the reduced distance of a `Euclidean` or `Manhattan` search to this metric.
    #[inline(always)]
    pub(super) fn convert_to_distance<T: Float>(self, reduced_distance: T) -> T {
        match self {
            Self::Euclidean => T::from_f64(reduced_distance.to_f64().sqrt()),
            Self::Manhattan => reduced_distance,
            // For vectors of norm 1, half the squared distance equals one minus the cosine.
            Self::Cosine => reduced_distance * T::from_f64(0.5),
        }
    }

    /// Returns `distance` plus a rounding-error bound for sums of at most `term_count` sequential
    /// additions. A candidate whose computed reduced distance exceeds the result cannot be nearer.
    #[inline(always)]
    pub(super) fn add_error_bound<T: Float>(self, distance: T, term_count: usize) -> T {
        let rounding_count = term_count as f64 + 4.0;
        let relative_error = rounding_count * T::EPSILON;
        let error_per_term = if self == Self::Cosine { 2.0 * T::EPSILON } else { T::MIN_POSITIVE };
        T::from_f64(distance.to_f64() * (1.0 + relative_error) + rounding_count * error_per_term)
    }
}

/// Returns one minus the cosine of two vectors, given as `pairs` of components. A zero vector is
/// orthogonal to every vector.
fn compute_cosine_distance(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> f64 {
    let mut dot_product = 0.0;
    let mut x_squared_norm = 0.0;
    let mut w_squared_norm = 0.0;
    for (x, w) in pairs.clone() {
        dot_product += x * w;
        x_squared_norm += x * x;
        w_squared_norm += w * w;
    }
    let x_norm = x_squared_norm.sqrt();
    let w_norm = w_squared_norm.sqrt();
    let norm_product = x_norm * w_norm;
    let cosine = if norm_product > 0.0 { dot_product / norm_product } else { 0.0 };
    // The first form is exact for orthogonal vectors. The second does not cancel at small angles.
    if cosine < 0.5 {
        return 1.0 - cosine;
    }
    pairs.map(|(x, w)| (x / x_norm - w / w_norm).powi(2)).sum::<f64>() / 2.0
}
