//! The element type of sparse queries.

/// A feature in which a query differs from the zero vector, before or after the metric transform.
#[derive(Clone, Copy)]
pub(super) struct Entry<T> {
    pub(super) feature: usize,
    pub(super) value: T,
}
