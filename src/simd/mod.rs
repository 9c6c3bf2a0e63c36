//! Portable SIMD: vector types, loads and stores, elementary functions and run-time dispatch.
//!
//! Kernels are written once, on 64-byte vectors: one AVX-512 register, two AVX2 registers, or four
//! SSE2 or NEON registers. Memory layouts are therefore the same at every level.
//!
//! A function that operates on vectors must be marked `#[simd]` or `#[inline(always)]`. Otherwise
//! it is compiled without the caller's target features, with no warning.

pub(crate) mod float;
pub(crate) mod integer;
pub(crate) mod level;
pub(crate) mod load_store;
pub(crate) mod math;
pub(crate) mod prefetch;

use fearless_simd::prelude::*;

pub(crate) const VECTOR_BYTES: usize = 64;

/// Returns whether a vector is a single register, in which case 32 vectors fit in registers.
pub(crate) const fn has_512_bit_registers<S: Simd>() -> bool {
    S::u8s::LEN == VECTOR_BYTES
}
