//! McCulloch-Pitts units, alone and in circuits.

pub(crate) mod circuit;
pub(crate) mod mcculloch_pitts;
