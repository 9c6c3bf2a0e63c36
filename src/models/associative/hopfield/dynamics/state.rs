//! One thread's mutable state of a network: its units and their local fields.

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::models::associative::hopfield::local_fields::LocalFields;
use crate::models::associative::hopfield::network::Hopfield;
use crate::models::associative::hopfield::unit_states::UnitStates;
use crate::parallel::InterruptPoller;

pub(super) struct NetworkState<'a, F> {
    pub(super) units: UnitStates,
    pub(super) fields: F,
    pub(super) network: Hopfield<'a>,
    pub(super) poller: InterruptPoller<'a>,
}

/// One row of the cues.
#[derive(Clone, Copy)]
pub(super) struct Cue<'a> {
    pub(super) values: &'a [i8],
    /// The index among all cues.
    pub(super) row: usize,
    /// The index among the cues that were last passed to [`LocalFields::prepare_cues`].
    pub(super) batch_index: usize,
}

/// What a visit reads about one unit.
pub(super) struct UnitReading {
    pub(super) sign: i8,
    /// Includes the external input.
    pub(super) local_field: f64,
}

/// A change of one unit's sign.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Flip {
    pub(super) unit: usize,
    pub(super) new_sign: i8,
}

impl<'a, F: LocalFields> NetworkState<'a, F> {
    pub(super) fn new(
        network: &Hopfield<'a>,
        fields: F,
        poller: InterruptPoller<'a>,
    ) -> Result<Self> {
        let has_input = network.input_strength != 0.0;
        let units = UnitStates::new(network.weights.unit_count(), network.coding.units, has_input)?;
        Ok(Self { units, fields, network: *network, poller })
    }

    #[inline(always)]
    pub(super) fn load<S: Simd>(&mut self, simd: S, cue: Cue) {
        self.network.coding.arrays.convert_to_signs(cue.values, &mut self.units.signs);
        if let Some(input_signs) = &mut self.units.input_signs {
            input_signs.copy_from_slice(&self.units.signs);
        }
        self.fields.load_state(simd, &self.units, cue.batch_index);
    }

    #[inline(always)]
    pub(super) fn store(&self, output: &mut [i8]) {
        self.network.coding.arrays.convert_to_values(&self.units.signs, output);
    }

    /// Returns a function that reads any unit by index. It is valid until the next flip.
    #[inline(always)]
    pub(super) fn make_unit_reader<S: Simd>(
        &mut self,
        simd: S,
    ) -> impl FnMut(usize) -> UnitReading {
        let signs = &self.units.signs[..];
        let input_signs = self.units.input_signs.as_deref();
        let off_value = self.units.off_value;
        let input_strength = self.network.input_strength;
        let mut read_field = self.fields.make_field_reader(simd);
        #[inline(always)]
        move |unit| {
            let mut local_field = read_field(unit, off_value.get_value(signs[unit]));
            if let Some(input_signs) = input_signs {
                local_field += input_strength * f64::from(off_value.get_value(input_signs[unit]));
            }
            UnitReading { sign: signs[unit], local_field }
        }
    }

    /// Updates the unit and the local fields, and returns the change in the unit's value.
    #[inline(always)]
    pub(super) fn apply_flip<S: Simd>(&mut self, simd: S, flip: Flip) -> Result<i8> {
        let value_change = self.units.set_sign(flip.unit, flip.new_sign);
        self.fields.apply_flip(simd, flip.unit, value_change);
        self.poller.record_cycles(self.fields.estimate_flip_cycles())?;
        Ok(value_change)
    }
}
