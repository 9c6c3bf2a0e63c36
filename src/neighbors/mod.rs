//! Exact nearest-neighbor search, independent of any model.
//!
//! [`NearestNeighbors`] is the entry point for real-valued queries against fixed units. It selects
//! one of the algorithms in `index` for each call. Models that update their units after every
//! sample use [`Codebook`] and [`MaskedQuery`] directly. Packed bits are searched by `hamming`.

mod chunk_search;
mod codebook;
mod compensated_sum;
mod counting_sort;
mod entry;
pub(crate) mod hamming;
mod history;
mod index;
mod masked_query;
mod metric;
mod metric_transform;
mod pairwise;
mod prototypes;
mod query_buffer;
mod refine;
mod search;
mod statistics;
#[cfg(test)]
mod tests;

pub(crate) use codebook::{Codebook, get_feature_mut, load_feature};
pub(crate) use history::SearchHistory;
pub(crate) use masked_query::MaskedQuery;
pub(crate) use metric::Metric;
pub(crate) use metric_transform::{MetricTransform, Standardization};
pub(crate) use search::{MAX_UNIT_COUNT, NearestNeighbors, NeighborCount, Neighbors};
