//! Groups similar queries into blocks.

use super::refine::BLOCK_SIZE;

/// Writes the indices of `keys` to `rows` in order of key. `ends` has one element per key value, and
/// receives the end of that key's indices in `rows`.
pub(super) fn sort_by_counting(
    keys: impl Iterator<Item = u32> + Clone,
    ends: &mut [u32],
    rows: &mut [u32],
) {
    ends.fill(0);
    for key in keys.clone() {
        ends[key as usize] += 1;
    }
    let mut total = 0;
    for end in ends.iter_mut() {
        total += std::mem::replace(end, total);
    }
    for (row, key) in keys.enumerate() {
        let end = &mut ends[key as usize];
        rows[*end as usize] = row as u32;
        *end += 1;
    }
}

/// Pads the first `row_count` of `rows` to whole blocks, by repeating the last one.
pub(super) fn pad_last_block(rows: &mut [u32], row_count: usize) {
    if let ([.., last_row], padding) =
        rows[..row_count.next_multiple_of(BLOCK_SIZE)].split_at_mut(row_count)
    {
        padding.fill(*last_row);
    }
}
