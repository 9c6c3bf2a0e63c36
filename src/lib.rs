//! The hot loops of memistor.
//!
//! A module imports only from modules later in this list: `bindings`, `models`, `neighbors`,
//! `kernels`, `storage`, `parallel`, `simd`, and then `random`, `tuning` and `error`.

// The bindings are the crate's only entry point, so everything is unused without them.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

#[cfg(feature = "python")]
mod bindings;
mod error;
mod kernels;
mod models;
mod neighbors;
mod parallel;
mod random;
mod simd;
mod storage;
mod tuning;
