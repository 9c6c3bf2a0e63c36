//! The full matrix of distances from queries to units.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::codebook::{Codebook, GROUP_SIZE};
use super::masked_query::MaskedQuery;
use super::prototypes::Prototypes;
use crate::dispatch;
use crate::error::Result;
use crate::parallel::{Executor, RowPlan};
use crate::simd::float::Float;
use crate::simd::load_store::{load, store_partial};
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::{Matrix, MatrixView};

/// The number of queries that reuse one group of codebook blocks while it is in the cache.
const QUERIES_PER_TILE: usize = 8;

/// Per-thread buffers.
struct Workspace<T> {
    transformed_query: Vec<T>,
    masked_queries: Vec<MaskedQuery<T>>,
    reduced_distances: Matrix<T>,
}

impl<T: Float> Workspace<T> {
    fn new(prototypes: &Prototypes<T>, query_count: usize) -> Result<Self> {
        let masked_queries = (0..query_count.min(QUERIES_PER_TILE))
            .map(|_| MaskedQuery::new(prototypes.transform.metric, prototypes.feature_count))
            .collect::<Result<_>>()?;
        Ok(Self {
            transformed_query: allocate_zeros(1, prototypes.feature_count)?,
            masked_queries,
            reduced_distances: Matrix::zeros(1, GROUP_SIZE * T::LANES)?,
        })
    }
}

/// Returns the distances in row-major order, with one row per query and one column per unit.
pub(super) fn compute_distance_matrix<T: Float>(
    executor: &mut Executor,
    prototypes: &Prototypes<T>,
    queries: MatrixView<T>,
) -> Result<Vec<T>> {
    let query_count = queries.row_count();
    let unit_count = prototypes.view().row_count();
    let codebook = dispatch!(simd => Codebook::new(simd, prototypes.view()))?;
    let mut distances = allocate_zeros(query_count, unit_count)?;
    let plan = RowPlan::new(query_count, prototypes.estimate_exhaustive_cycles())
        .align_chunks(QUERIES_PER_TILE);
    executor.map_rows_init(
        plan,
        (queries, &mut distances[..]),
        || Workspace::new(prototypes, query_count),
        |workspace, (queries, distances), _| {
            let outputs = distances.chunks_mut(QUERIES_PER_TILE * unit_count);
            for (tile, output) in queries.row_chunks(QUERIES_PER_TILE).zip(outputs) {
                dispatch!(simd => compute_tile(simd, prototypes, &codebook, workspace, tile, output))?;
            }
            Ok(())
        },
    )?;
    Ok(distances)
}

/// Writes one row of distances to `output` for each of at most [`QUERIES_PER_TILE`] `queries`.
#[simd]
fn compute_tile<T: Float, S: Simd>(
    simd: S,
    prototypes: &Prototypes<T>,
    codebook: &Codebook<T>,
    workspace: &mut Workspace<T>,
    queries: MatrixView<T>,
    output: &mut [T],
) -> Result {
    let Workspace { transformed_query, masked_queries, reduced_distances } = workspace;
    for (query, masked_query) in queries.iter_rows().zip(&mut *masked_queries) {
        prototypes.transform_query(simd, query, transformed_query)?;
        masked_query.set_values(transformed_query);
    }
    let unit_count = prototypes.view().row_count();
    let reduced_distances = reduced_distances.padded_row_mut(0);
    for (group_index, blocks) in codebook.blocks.view().row_chunks(GROUP_SIZE).enumerate() {
        let first_unit = group_index * GROUP_SIZE * T::LANES;
        for (query, row) in masked_queries.iter().zip(output.chunks_exact_mut(unit_count)) {
            query.compute_reduced_distances(
                simd,
                blocks.data(),
                blocks.stride(),
                reduced_distances,
            );
            let outputs = row[first_unit..].chunks_mut(T::LANES);
            for (reduced, output) in reduced_distances.chunks_exact(T::LANES).zip(outputs) {
                store_partial(query.convert_to_distances::<S>(load(simd, reduced)), output);
            }
        }
    }
    Ok(())
}
