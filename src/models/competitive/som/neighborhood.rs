//! The neighborhood function h(j, J), which scales the update of unit j for the winner J.
//!
//! Except for a bubble on a hexagonal lattice, h is separable: it is the product of a factor for
//! the row distance and a factor for the column distance. Both training rules exploit that.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::neighbors::MAX_UNIT_COUNT;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NeighborhoodKind {
    /// `exp(−d²/(2σ²))` at the lattice distance d.
    Gaussian,
    /// 1 within σ steps between adjacent units, and 0 elsewhere.
    Bubble,
}

impl FromStr for NeighborhoodKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "gaussian" => Ok(Self::Gaussian),
            "bubble" => Ok(Self::Bubble),
            _ => Err(Error::Invalid(format!(
                r#"neighborhood is {name:?}, expected "gaussian" or "bubble""#
            ))),
        }
    }
}

/// The neighborhood function at one value of σ.
#[derive(Clone, Copy)]
pub(crate) struct Neighborhood {
    pub(crate) kind: NeighborhoodKind,
    /// Within `radius`, the factor at the distance d is `exp(exponent_scale·d²)`.
    pub(crate) exponent_scale: f64,
    /// The factor is 0 beyond this many rows or columns.
    pub(crate) radius: usize,
}

impl Neighborhood {
    /// Factors below `exp(log_cutoff)` may be treated as 0. Lattice rows are `row_spacing` apart.
    #[inline(always)]
    pub(crate) fn new(
        kind: NeighborhoodKind,
        sigma: f64,
        log_cutoff: f64,
        row_spacing: f64,
    ) -> Self {
        let (exponent_scale, radius) = match kind {
            NeighborhoodKind::Gaussian => {
                let distance = sigma * (-2.0 * log_cutoff).sqrt();
                // A shifted row has a unit that is half a column nearer.
                let radius =
                    if row_spacing < 1.0 { distance / row_spacing + 0.5 } else { distance };
                // The clamp keeps the exponent finite if sigma is 0.
                ((-0.5 / (sigma * sigma)).max(-1e4), radius)
            }
            // Rounding in the schedule may put sigma just below an integer.
            NeighborhoodKind::Bubble => (0.0, sigma + 1e-9),
        };
        Self { kind, exponent_scale, radius: (radius as usize).min(MAX_UNIT_COUNT) }
    }
}
