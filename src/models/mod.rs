//! The algorithms. Each file opens with its equations.

pub mod associative;
pub mod competitive;
pub mod feedforward;
pub mod linear;
pub mod threshold_logic;
