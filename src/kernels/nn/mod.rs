//! Kernels for layers of real-valued units.

pub(crate) mod activation;
pub(crate) mod bias_activation;
pub(crate) mod loss;
pub(crate) mod parameter_update;
pub(crate) mod pooling;
