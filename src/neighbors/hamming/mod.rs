//! Exact search among binary codes, by Hamming or Jaccard distance.
//!
//! Exemplars and queries are rows of bytes, in the bit order of `np.packbits`.

mod bit_sliced;
mod block;
mod index;
mod linear_scan;
mod metric;
mod neighbor_list;
mod search;

pub(crate) use self::index::HammingIndex;
pub(crate) use self::linear_scan::count_matching_bits;
pub(crate) use self::metric::BinaryMetric;
pub(crate) use self::search::HammingSearch;
