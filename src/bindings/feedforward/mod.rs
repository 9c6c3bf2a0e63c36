//! Prediction and training for multilayer perceptrons and convolutional networks.

mod epoch;
mod layer_spec;
mod predict;

pub(super) use self::epoch::train_feedforward_epoch;
pub(super) use self::predict::{compute_feedforward_outputs, compute_mlp_outputs};
