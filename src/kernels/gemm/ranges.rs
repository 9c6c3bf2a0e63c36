//! Division of an index range into blocks.

use std::ops::Range;

/// Splits `range` into the fewest subranges of at most `max_length` indices. Their lengths differ
/// by at most 1, and the longer ones come first.
#[inline(always)]
pub(crate) fn split_range_evenly(
    range: Range<usize>,
    max_length: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut count = usize::from(!range.is_empty());
    let mut min_length = range.len();
    let mut remainder = 0;
    // The branch saves small products two integer divisions.
    if range.len() > max_length {
        count = range.len().div_ceil(max_length);
        min_length = range.len() / count;
        remainder = range.len() % count;
    }
    let get_start = move |index: usize| range.start + index * min_length + index.min(remainder);
    (0..count).map(move |index| get_start(index)..get_start(index + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subranges_are_balanced_and_cover_range() {
        assert!(split_range_evenly(3..13, 4).eq([3..7, 7..10, 10..13]));
        assert!(split_range_evenly(3..7, 4).eq(std::iter::once(3..7)));
        assert_eq!(split_range_evenly(3..3, 4).count(), 0);
    }
}
