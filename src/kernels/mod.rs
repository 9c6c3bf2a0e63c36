//! Inner loops without model state, each written once for every SIMD level and element type.

pub(crate) mod annealing;
pub(crate) mod binary;
pub(crate) mod blas1;
pub(crate) mod bounds;
pub(crate) mod cholesky;
pub(crate) mod dot_products;
pub(crate) mod elementwise;
pub(crate) mod gemm;
pub(crate) mod mersenne_twister;
pub(crate) mod moments;
pub(crate) mod nn;
pub(crate) mod reduce;
pub(crate) mod transpose;
pub(crate) mod variates;
