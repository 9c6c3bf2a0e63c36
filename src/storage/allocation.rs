//! Fallible allocation. When `vec!` or `collect` runs out of memory, it aborts the interpreter.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use bytemuck::Zeroable;

use crate::error::{Error, Result};

/// Returns `row_count * column_count` zeros.
pub(crate) fn allocate_zeros<T: Zeroable>(row_count: usize, column_count: usize) -> Result<Vec<T>> {
    let values = row_count
        .checked_mul(column_count)
        .and_then(try_allocate_zeros)
        .ok_or(Error::OutOfMemory { row_count, column_count, element_size: size_of::<T>() })?;
    #[cfg(target_os = "linux")]
    request_huge_pages(&values);
    Ok(values)
}

#[inline]
fn try_allocate_zeros<T: Zeroable>(length: usize) -> Option<Vec<T>> {
    /// glibc's `malloc` serves blocks up to this size from a per-thread cache, which `calloc` skips.
    const MAX_CACHED_BYTES: usize = 1024;
    if length == 0 || length.saturating_mul(size_of::<T>()) > MAX_CACHED_BYTES {
        return bytemuck::try_zeroed_vec(length).ok();
    }
    // Without `black_box`, LLVM merges the allocation and the zeroing into `calloc`.
    let mut values = std::hint::black_box(allocate_with_capacity(length).ok()?);
    values.resize_with(length, T::zeroed);
    Some(values)
}

/// Returns an empty vector that can hold `capacity` elements.
pub(crate) fn allocate_with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(capacity).map_err(|_| Error::OutOfMemory {
        row_count: capacity,
        column_count: 1,
        element_size: size_of::<T>(),
    })?;
    Ok(values)
}

/// The fallible `values.push(value)`.
pub(crate) fn try_push<T>(values: &mut Vec<T>, value: T) -> Result {
    values.try_reserve(1).map_err(|_| Error::OutOfMemory {
        row_count: values.len() + 1,
        column_count: 1,
        element_size: size_of::<T>(),
    })?;
    values.push(value);
    Ok(())
}

/// The fallible `vec![value; length]`.
pub(crate) fn allocate_filled<T: Clone>(length: usize, value: T) -> Result<Vec<T>> {
    try_collect_vec(std::iter::repeat_n(value, length))
}

/// The fallible `items.collect()`.
pub(crate) fn try_collect_vec<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = allocate_with_capacity(items.len())?;
    values.extend(items);
    Ok(values)
}

/// Returns the value of `cell`, which `create` supplies on first use. Threads that race each call
/// `create`, so none blocks, and each remains interruptible.
pub(crate) fn get_or_try_init<T>(
    cell: &OnceLock<T>,
    create: impl FnOnce() -> Result<T>,
) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = create()?;
    Ok(cell.get_or_init(|| value))
}

/// Faulting in 4 KiB pages can take longer than filling them. NumPy makes the same request.
#[cfg(target_os = "linux")]
fn request_huge_pages<T>(values: &[T]) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let start = values.as_ptr().cast::<u8>();
    let offset = start.align_offset(HUGE_PAGE_BYTES);
    let length = size_of_val(values).saturating_sub(offset) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if length > 0 {
        // SAFETY: the range lies inside `values`, and `MADV_HUGEPAGE` does not change its contents.
        unsafe { libc::madvise(start.add(offset).cast_mut().cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_allocation_reports_shape() {
        let error = allocate_zeros::<f64>(1 << 40, 1 << 40).unwrap_err();
        assert!(error.to_string().contains("1099511627776 x 1099511627776"));
        let error = allocate_filled(1 << 62, 1.0_f64).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { .. }));
    }
}
