//! How the state of a unit is represented as a number.

use fearless_simd::{i8x32, i16x32, prelude::*};

/// The number that represents an off unit.
#[derive(Clone, Copy, PartialEq)]
#[repr(i8)]
pub(crate) enum OffValue {
    /// Binary coding.
    Zero = 0,
    /// Bipolar coding.
    MinusOne = -1,
}

impl OffValue {
    /// Returns the value of a unit with the given sign.
    #[inline(always)]
    pub(super) fn get_value(self, sign: i8) -> i8 {
        sign.max(self as i8)
    }

    /// Returns the sign of a unit with the given value.
    #[inline(always)]
    pub(super) fn get_sign(self, value: i8) -> i8 {
        if value == self as i8 { -1 } else { value }
    }

    /// Writes the sign for each of `values` to the start of `signs`.
    #[inline(always)]
    pub(super) fn convert_to_signs(self, values: &[i8], signs: &mut [i8]) {
        let signs = &mut signs[..values.len()];
        if self == Self::MinusOne {
            return signs.copy_from_slice(values);
        }
        for (sign, &value) in signs.iter_mut().zip(values) {
            *sign = Self::Zero.get_sign(value);
        }
    }

    /// Fills `values` from the start of `signs`.
    #[inline(always)]
    pub(super) fn convert_to_values(self, signs: &[i8], values: &mut [i8]) {
        let signs = &signs[..values.len()];
        if self == Self::MinusOne {
            return values.copy_from_slice(signs);
        }
        for (value, &sign) in values.iter_mut().zip(signs) {
            *value = Self::Zero.get_value(sign);
        }
    }

    /// Returns the values of 32 units with the given signs.
    #[inline(always)]
    pub(super) fn load_values<S: Simd>(self, simd: S, signs: &[i8; 32]) -> i16x32<S> {
        let (first_half, second_half) = i8x32::load_array_ref(simd, signs).max(self as i8).widen();
        first_half.combine(second_half)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Coding {
    /// The off value in the caller's input and output arrays.
    pub(crate) arrays: OffValue,
    /// The off value in the equations of the network.
    pub(crate) units: OffValue,
}

impl Coding {
    /// Returns the coding for arrays that hold signs.
    pub(super) fn for_sign_arrays(units: OffValue) -> Self {
        Self { arrays: OffValue::MinusOne, units }
    }
}
