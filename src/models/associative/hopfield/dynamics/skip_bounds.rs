//! Skips visits to units whose local fields cannot have crossed their thresholds.
//!
//! A flip moves any local field by at most `max |w_ij|·|Δy|`. A unit that was last visited at some
//! margin from its threshold stays stable until the sum of those bounds has grown by that margin.

use std::slice::Iter;

use fearless_simd::prelude::*;

use super::state::{Flip, NetworkState, UnitReading};
use crate::error::Result;
use crate::models::associative::hopfield::local_fields::{LocalFields, RowPrefetcher};
use crate::storage::allocation::allocate_zeros;

pub(super) struct SkipBounds {
    /// An upper bound on the total change of any local field since the last reset.
    max_field_drift: f64,
    /// Each unit is stable while `max_field_drift` is less than its entry. Empty if the local
    /// fields provide no weight bound, in which case no visit is skipped.
    drift_limits: Vec<f64>,
}

impl SkipBounds {
    pub(super) fn new(unit_count: usize, fields: &impl LocalFields) -> Result<Self> {
        let limit_count = if fields.max_weight_magnitude().is_some() { unit_count } else { 0 };
        Ok(Self { max_field_drift: 0.0, drift_limits: allocate_zeros(limit_count, 1)? })
    }

    pub(super) fn reset(&mut self) {
        self.max_field_drift = 0.0;
        self.drift_limits.fill(0.0);
    }

    /// Consumes `visits` up to the first unstable unit, and returns its flip without applying it.
    #[inline(always)]
    pub(super) fn find_next_flip<S: Simd, F: LocalFields>(
        &mut self,
        simd: S,
        state: &mut NetworkState<F>,
        visits: &mut Iter<u32>,
    ) -> Option<Flip> {
        let thresholds = state.network.thresholds;
        let can_skip = state.fields.max_weight_magnitude().is_some();
        let drift = self.max_field_drift;
        let drift_limits = &mut self.drift_limits[..];
        let prefetcher = state.fields.row_prefetcher();
        let mut read_unit = state.make_unit_reader(simd);
        while let Some(unit) = visits.next().map(|&unit| unit as usize) {
            if let Some(prefetcher) = prefetcher
                && let Some(upcoming_unit) = RowPrefetcher::get_upcoming_visit(visits.as_slice())
                && drift >= drift_limits[upcoming_unit as usize]
            {
                prefetcher.prefetch_row(upcoming_unit as usize);
            }
            if can_skip && drift < drift_limits[unit] {
                continue;
            }
            let UnitReading { sign, local_field } = read_unit(unit);
            let mut new_sign = sign;
            let mut margin = thresholds.compute_margin(unit, local_field, sign);
            if margin <= 0.0 {
                new_sign = thresholds.compute_next_sign(unit, local_field, sign);
                margin = thresholds.compute_margin(unit, local_field, new_sign);
            }
            if can_skip {
                drift_limits[unit] = drift + margin;
            }
            if new_sign != sign {
                return Some(Flip { unit, new_sign });
            }
        }
        None
    }

    /// Applies `flip` to `state`, and adds its effect to the drift bound.
    #[inline(always)]
    pub(super) fn apply_flip<S: Simd, F: LocalFields>(
        &mut self,
        simd: S,
        state: &mut NetworkState<F>,
        flip: Flip,
    ) -> Result {
        let value_change = state.apply_flip(simd, flip)?;
        if let Some(max_weight) = state.fields.max_weight_magnitude() {
            self.max_field_drift += max_weight * f64::from(value_change.abs());
        }
        Ok(())
    }
}
