//! Splits rows evenly among threads.

/// Returns a chunk size of at most `max_chunk_size` rows that gives each of `thread_count` threads
/// the same number of chunks.
pub(super) fn choose_chunk_size(
    row_count: usize,
    thread_count: usize,
    max_chunk_size: usize,
) -> usize {
    let chunks_per_thread = row_count.div_ceil(thread_count).div_ceil(max_chunk_size).max(1);
    row_count.div_ceil(thread_count * chunks_per_thread).max(1)
}
