//! A single layer of units that learn online: the Hebb net, the perceptron and the Adaline.
//! A Madaline combines several Adalines.
//!
//! ```text
//! net = w·x + b        w += c·x,  b += c
//! Hebb         c = t
//! perceptron   c = α·t if t·net ≤ θ, else 0
//! Adaline      c = α·(t − net)
//! ```
//!
//! The bias is stored as the last weight, whose input is the constant 1.

pub(crate) mod column_major;
mod epoch;
mod madaline;
pub(crate) mod predict;
mod sample_reader;
pub(crate) mod standardize;
pub(crate) mod train;
pub(crate) mod training_inputs;
pub(crate) mod update_rule;
