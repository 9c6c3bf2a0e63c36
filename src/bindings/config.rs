//! Build information and process-wide settings.

use std::num::NonZero;

use pyo3::prelude::*;

use crate::parallel;
use crate::simd::level::Level;

/// Return the version and the build profile, which is "release" or "debug".
#[pyfunction]
pub(super) fn get_build_info() -> (&'static str, &'static str) {
    let profile = if cfg!(debug_assertions) { "debug" } else { "release" };
    (env!("CARGO_PKG_VERSION"), profile)
}

/// Return the name of the SIMD level in use.
#[pyfunction]
pub(super) fn get_simd_level() -> &'static str {
    Level::current().name()
}

/// Return the SIMD levels that the CPU supports, from narrowest to widest.
#[pyfunction]
pub(super) fn get_simd_levels() -> Vec<&'static str> {
    Level::available().iter().map(|level| level.name()).collect()
}

/// Select the widest supported SIMD level that is no wider than `name`.
#[pyfunction]
pub(super) fn set_max_simd_level(name: &str) -> PyResult<()> {
    Ok(Level::set_max_level(name)?)
}

/// Return the maximum number of threads per call.
#[pyfunction]
pub(super) fn get_num_threads() -> usize {
    parallel::get_num_threads()
}

/// Set the maximum number of threads per call.
#[pyfunction]
pub(super) fn set_num_threads(thread_count: NonZero<usize>) {
    parallel::set_num_threads(thread_count);
}
