//! Compares a query with every exemplar by population count.

use fearless_simd::{i32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::{Result, check_size};
use crate::kernels::binary::packbits::read_packed_row;
use crate::kernels::binary::panels::{BitPanels, PANEL_ROWS};
use crate::kernels::binary::popcount::compute_dot_products;
use crate::neighbors::hamming::neighbor_list::NeighborList;
use crate::parallel::{Executor, RowPlan};
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{get_word_count, make_all_ones_row};
use crate::storage::matrix::MatrixView;

/// One thread's workspace.
pub(super) struct LinearScan<'a> {
    exemplars: &'a BitPanels,
    query_words: Vec<u32>,
    all_ones: Vec<u32>,
    /// The dot product of the query with each exemplar, with both read as −1/+1 vectors.
    dot_products: Vec<i32>,
}

impl<'a> LinearScan<'a> {
    pub(super) fn new(exemplars: &'a BitPanels) -> Result<Self> {
        Ok(Self {
            exemplars,
            query_words: allocate_zeros(get_word_count(exemplars.column_count()), 1)?,
            all_ones: make_all_ones_row(exemplars.column_count())?,
            dot_products: exemplars.allocate_dot_products()?,
        })
    }

    #[inline(always)]
    fn compare_query<S: Simd>(&mut self, simd: S, query: &[u8]) {
        let Self { exemplars, query_words, all_ones, dot_products } = self;
        read_packed_row(simd, query, query_words);
        compute_dot_products(simd, exemplars, 0, query_words, all_ones, dot_products);
    }

    #[simd]
    fn write_match_counts<S: Simd>(
        &mut self,
        simd: S,
        queries: MatrixView<u8>,
        output: &mut [i32],
    ) {
        let bit_count = self.exemplars.column_count() as i32;
        let output_rows = output.chunks_mut(self.exemplars.row_count());
        for (query, match_counts) in queries.iter_rows().zip(output_rows) {
            self.compare_query(simd, query);
            for (match_count, dot_product) in match_counts.iter_mut().zip(&self.dot_products) {
                *match_count = (bit_count + dot_product) >> 1;
            }
        }
    }

    #[simd]
    pub(super) fn search<S: Simd>(
        &mut self,
        simd: S,
        queries: MatrixView<u8>,
        lists: &mut [NeighborList],
    ) -> Result {
        let bit_count = self.exemplars.column_count() as i32;
        let exemplar_count = self.exemplars.row_count();
        let to_distance = |dot_product: i32| (bit_count - dot_product) as u64 / 2;
        for (query, list) in queries.iter_rows().zip(lists) {
            self.compare_query(simd, query);
            if list.selection.max_count == 1 {
                let index = find_argmax(simd, self.dot_products.as_chunks().0);
                list.offer_candidate(to_distance(self.dot_products[index]), index)?;
                continue;
            }
            for (index, &dot_product) in self.dot_products[..exemplar_count].iter().enumerate() {
                list.offer_candidate(to_distance(dot_product), index)?;
            }
        }
        Ok(())
    }
}

/// Returns the lowest index of the maximum, without data-dependent branches.
#[inline(always)]
fn find_argmax<S: Simd>(simd: S, vectors: &[[i32; PANEL_ROWS]]) -> usize {
    let mut indices = i32x16::from_fn(simd, |lane| lane as i32);
    let mut lane_maxima = i32x16::splat(simd, i32::MIN);
    let mut lane_argmax = indices;
    for values in vectors {
        let values = i32x16::load_array_ref(simd, values);
        lane_argmax = values.simd_gt(lane_maxima).select(indices, lane_argmax);
        lane_maxima = lane_maxima.max(values);
        indices += PANEL_ROWS as i32;
    }
    // `indices` now exceeds every valid index, so the other lanes cannot be the minimum.
    let is_maximum = lane_maxima.simd_eq(lane_maxima.reduce_max());
    is_maximum.select(lane_argmax, indices).reduce_min() as usize
}

/// Counts the equal bits of each packed query and each exemplar, with one row per query.
pub(crate) fn count_matching_bits(
    executor: &mut Executor,
    exemplars: &BitPanels,
    queries: MatrixView<u8>,
) -> Result<Vec<i32>> {
    let byte_count = exemplars.column_count().div_ceil(8);
    check_size("the column count of queries", queries.column_count(), byte_count)?;
    let mut match_counts = allocate_zeros(queries.row_count(), exemplars.row_count())?;
    executor.map_rows_init(
        RowPlan::new(queries.row_count(), exemplars.estimate_dot_cycles()),
        (queries, &mut match_counts[..]),
        || LinearScan::new(exemplars),
        |scan, (queries, output), _| {
            dispatch!(simd => scan.write_match_counts(simd, queries, output));
            Ok(())
        },
    )?;
    Ok(match_counts)
}
