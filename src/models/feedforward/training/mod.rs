//! Training by stochastic gradient descent.
//!
//! [`trainer::Trainer`] is the entry point. It runs an epoch with `online` if the batch size is 1
//! and all layers are dense, and with `minibatch` otherwise.

pub(crate) mod epoch;
mod gather;
mod minibatch;
mod online;
pub(crate) mod optimizer;
mod partition;
mod shard;
mod split_k;
pub(crate) mod trainer;
mod transposed_layer;
mod weight_partition;
mod weight_update;
