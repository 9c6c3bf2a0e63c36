//! Bounds that guard unchecked indexing.

/// Returns the number of elements from the start of the first of `count` runs to the end of the
/// last, where runs have `run_length` elements and start `stride` elements apart.
///
/// # Panics
/// If `count` is 0 or the extent overflows, in release builds too: a wrapped extent would pass the
/// slice check that it feeds.
#[inline(always)]
pub(crate) fn compute_strided_extent(count: usize, stride: usize, run_length: usize) -> usize {
    count.strict_sub(1).strict_mul(stride).strict_add(run_length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extent_ends_with_last_run() {
        assert_eq!(compute_strided_extent(3, 10, 4), 24);
    }

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_extent_panics() {
        compute_strided_extent(3, 1 << 63, 4);
    }
}
