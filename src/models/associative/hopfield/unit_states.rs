//! The state of a Hopfield network, with one byte per unit.

use crate::error::Result;
use crate::models::associative::coding::OffValue;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{WORD_BITS, get_word_count};

pub(crate) struct UnitStates {
    /// +1 for on, −1 for off and 0 for unknown. Zero-padded to whole column blocks.
    pub(super) signs: Vec<i8>,
    /// The initial signs, if they are applied as external input.
    pub(super) input_signs: Option<Vec<i8>>,
    pub(super) unit_count: usize,
    pub(super) off_value: OffValue,
}

impl UnitStates {
    pub(super) fn new(unit_count: usize, off_value: OffValue, has_input: bool) -> Result<Self> {
        let allocate_signs = || allocate_zeros(get_word_count(unit_count), WORD_BITS);
        let input_signs = has_input.then(allocate_signs).transpose()?;
        Ok(Self { signs: allocate_signs()?, input_signs, unit_count, off_value })
    }

    /// Sets the sign of `unit`, and returns the change in its value.
    #[inline(always)]
    pub(super) fn set_sign(&mut self, unit: usize, sign: i8) -> i8 {
        let previous_sign = std::mem::replace(&mut self.signs[unit], sign);
        self.off_value.get_value(sign) - self.off_value.get_value(previous_sign)
    }
}
