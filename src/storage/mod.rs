//! Containers for dense, sparse and binary matrices, and their allocation.

pub(crate) mod allocation;
pub(crate) mod bit_matrix;
pub(crate) mod csr;
pub(crate) mod input_matrix;
pub(crate) mod matrix;
