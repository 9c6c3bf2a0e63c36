//! The parameters of a Hopfield network.

use super::couplings::Couplings;
use super::low_rank::LowRankCouplings;
use crate::error::Result;
use crate::models::associative::coding::Coding;
use crate::models::associative::patterns::Patterns;
use crate::models::associative::thresholds::{Thresholds, TieRule};

#[derive(Clone, Copy)]
pub(crate) struct Hopfield<'a> {
    pub(crate) weights: Weights<'a>,
    pub(crate) coding: Coding,
    pub(crate) thresholds: &'a Thresholds,
    /// The strength `c` of the external input. It must be 0 or 1 with Hebb weights.
    pub(crate) input_strength: f64,
}

#[derive(Clone, Copy)]
pub(crate) enum Weights<'a> {
    /// The integers `w_ij = Σ_p s_i(p)·s_j(p)`.
    Hebb(&'a Patterns),
    Real(&'a Couplings),
    LowRank(&'a LowRankCouplings),
    /// The higher-order interactions of a dense associative memory.
    Polynomial {
        patterns: &'a Patterns,
        degree: u32,
    },
}

impl Weights<'_> {
    pub(crate) fn unit_count(self) -> usize {
        match self {
            Self::Hebb(patterns) | Self::Polynomial { patterns, .. } => patterns.unit_count(),
            Self::Real(couplings) => couplings.unit_count(),
            Self::LowRank(couplings) => couplings.basis.row_count(),
        }
    }

    /// Creates thresholds whose tie tolerance covers the rounding error of these weights.
    /// `values` has one entry per unit, or a single entry for all units.
    pub(crate) fn create_thresholds(self, values: &[f64], tie_rule: TieRule) -> Result<Thresholds> {
        let tolerances = match self {
            Self::Real(couplings) => &couplings.tolerances[..],
            Self::LowRank(couplings) => &[couplings.tolerance],
            Self::Hebb(_) | Self::Polynomial { .. } => &[0.0],
        };
        Thresholds::new(self.unit_count(), values, tolerances, tie_rule)
    }

    pub(super) fn estimate_sweep_cycles(self) -> usize {
        let visit_cycles = match self {
            Self::Hebb(patterns) => patterns.pattern_count() / 16,
            Self::Real(couplings) => couplings.unit_count() / 16,
            Self::LowRank(couplings) => couplings.basis.column_count() / 4,
            Self::Polynomial { patterns, .. } => patterns.pattern_count(),
        };
        self.unit_count() * (visit_cycles + 16)
    }
}
