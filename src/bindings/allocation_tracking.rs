//! Counts the extension's heap memory for benchmarks, because `tracemalloc` cannot see it.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use pyo3::prelude::*;

static IS_TRACKING: AtomicBool = AtomicBool::new(false);
/// Relative to the start of tracking, so freeing older memory can make it negative.
static CURRENT_BYTES: AtomicIsize = AtomicIsize::new(0);
static PEAK_BYTES: AtomicIsize = AtomicIsize::new(0);

struct TrackingAllocator;

#[global_allocator]
static ALLOCATOR: TrackingAllocator = TrackingAllocator;

#[inline]
fn record_size_change(change: isize) {
    if IS_TRACKING.load(Relaxed) {
        let current = CURRENT_BYTES.fetch_add(change, Relaxed).wrapping_add(change);
        PEAK_BYTES.fetch_max(current, Relaxed);
    }
}

// SAFETY: every method forwards its arguments to `System` and returns its result.
unsafe impl GlobalAlloc for TrackingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record_size_change(layout.size() as isize);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record_size_change(layout.size() as isize);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        record_size_change(new_size as isize - layout.size() as isize);
        // SAFETY: the caller upholds the same contract.
        unsafe { System.realloc(pointer, layout, new_size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        record_size_change(-(layout.size() as isize));
        // SAFETY: the caller upholds the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[pyfunction]
pub(super) fn start_allocation_tracking() {
    CURRENT_BYTES.store(0, Relaxed);
    PEAK_BYTES.store(0, Relaxed);
    IS_TRACKING.store(true, Relaxed);
}

/// Returns the peak growth of the extension's heap since `start_allocation_tracking`, in bytes.
#[pyfunction]
pub(super) fn stop_allocation_tracking() -> isize {
    IS_TRACKING.store(false, Relaxed);
    PEAK_BYTES.load(Relaxed)
}
