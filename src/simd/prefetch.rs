//! Software prefetching, for accesses that the hardware prefetcher cannot predict.
#![allow(unsafe_code)]

pub(crate) const CACHE_LINE_BYTES: usize = 64;

/// Prefetches every cache line of `values`, such as the next row of a shuffled epoch.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    let start = values.as_ptr().cast::<u8>();
    let misalignment = start.addr() % CACHE_LINE_BYTES;
    for offset in (0..misalignment + size_of_val(values)).step_by(CACHE_LINE_BYTES) {
        prefetch_cache_line(start.wrapping_add(offset));
    }
}

/// Prefetches the cache line at `address`, which need not be valid. Only x86-64 has an effect.
#[inline(always)]
pub(crate) fn prefetch_cache_line<T>(address: *const T) {
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
