//! The crate's error type, and checks of sizes and indices.

const BYTES_PER_GIB: f64 = (1_u64 << 30) as f64;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// An invalid argument. The message names the parameter, its value and what was expected.
    #[error("{0}")]
    Invalid(String),
    #[error(
        "cannot allocate {:.1} GiB for {row_count} x {column_count} values",
        *row_count as f64 * *column_count as f64 * *element_size as f64 / BYTES_PER_GIB
    )]
    OutOfMemory { row_count: usize, column_count: usize, element_size: usize },
    #[error("interrupted")]
    Interrupted,
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Fails unless the size called `name` has the expected value.
pub(crate) fn check_size(name: &str, actual: usize, expected: usize) -> Result {
    if actual == expected {
        return Ok(());
    }
    Err(Error::Invalid(format!("{name} is {actual}, but must be {expected}")))
}

/// Fails unless every element of `indices` is in `0..length`.
pub(crate) fn check_indices(name: &str, indices: &[i64], length: usize) -> Result {
    // A negative index wraps to a value above any length.
    match indices.iter().find(|&&index| index as usize >= length) {
        Some(index) => Err(Error::Invalid(format!(
            "{name}: index {index} is out of range; it must be at least 0 and below {length}"
        ))),
        None => Ok(()),
    }
}
