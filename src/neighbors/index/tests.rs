//! Compares every index with an exhaustive search, at every SIMD level.

use super::bounding_box::BoundingBoxIndex;
use super::kd_leaves::LeafOrder;
use super::pca_pruning::CostModel;
use super::*;
use crate::neighbors::metric::Metric;
use crate::parallel::Executor;
use crate::random::RandomStream;

const QUERY_COUNT: usize = 100;

/// Returns points on a curved two-dimensional surface that is far from the origin.
fn sample_surface<T: Float>(point_count: usize, feature_count: usize) -> Vec<T> {
    let positions = RandomStream::new(0, point_count as u64).sample_floats::<f64>(2 * point_count);
    let frequencies = RandomStream::new(1, 0).sample_floats::<f64>(2 * feature_count);
    let mut values = Vec::new();
    for position in positions.chunks(2) {
        for frequency in frequencies.chunks(2) {
            let phase = position[0] * frequency[0] + position[1] * frequency[1];
            values.push(T::from_f64(100.0 + phase.sin()));
        }
    }
    values
}

fn check_indexes<T: Float, S: Simd>(simd: S, unit_count: usize, feature_count: usize) {
    let unit_values = sample_surface::<T>(unit_count, feature_count);
    let units = MatrixView::new(&unit_values, unit_count, feature_count);
    let query_values = sample_surface::<T>(QUERY_COUNT, feature_count);
    let queries = MatrixView::new(&query_values, QUERY_COUNT, feature_count);
    let mut expected = [NearestResult::UNRESOLVED; QUERY_COUNT];
    search_exhaustively(simd, units, queries, &mut expected);
    for (query, result) in queries.iter_rows().zip(&mut expected) {
        let other_units = (0..unit_count).filter(|&unit| unit != result.index as usize);
        result.second_index = find_nearest_candidate(simd, units, query, other_units).index;
    }
    let get_nearest = |result: NearestResult<T>| result.index;
    let get_nearest_two = |result: NearestResult<T>| [result.index, result.second_index];

    let mut results = [NearestResult::UNRESOLVED; QUERY_COUNT];
    Executor::run_uninterrupted(2, |executor| {
        let index = GemmIndex::new(executor, units).unwrap();
        index.search(
            simd,
            &mut index.create_workspace(simd).unwrap(),
            units,
            queries,
            &mut results,
        );
        assert_eq!(results.map(get_nearest), expected.map(get_nearest));

        results.fill(NearestResult::UNRESOLVED);
        // The second sample is empty, so that distant queries are out of range.
        for sample in [queries, queries.slice_rows(0..0)] {
            let index = QuantizedIndex::new(executor, units, sample).unwrap();
            index.search(
                simd,
                &mut index.create_workspace().unwrap(),
                units,
                queries,
                &mut results,
            );
            assert_eq!(results.map(get_nearest), expected.map(get_nearest));
            results.fill(NearestResult::UNRESOLVED);
        }
        if uniform_grid::estimate_min_cycles(units).is_some() {
            // The second sample is empty, so that some queries are outside the grid.
            for sample in [queries, queries.slice_rows(0..0)] {
                let index = GridIndex::new(units, sample).unwrap();
                index.search(
                    simd,
                    &mut index.create_workspace(QUERY_COUNT).unwrap(),
                    units,
                    queries,
                    &mut results,
                );
                assert_eq!(results.map(get_nearest), expected.map(get_nearest));
                results.fill(NearestResult::UNRESOLVED);
            }
        }
        let origin = vec![T::ZERO; feature_count];
        let index = SparseQueryIndex::new(executor, units, Metric::Euclidean, origin).unwrap();
        index.search(simd, &mut index.create_workspace().unwrap(), units, queries, &mut results);
        assert_eq!(results.map(get_nearest), expected.map(get_nearest));

        results.fill(NearestResult::UNRESOLVED);
        let index = PcaPruningIndex::new(executor, units, queries.slice_rows(0..0)).unwrap();
        let mut workspace = index.create_workspace(QUERY_COUNT).unwrap();
        index.search(simd, &mut workspace, units, queries, 2, &mut results);
        assert_eq!(results.map(get_nearest_two), expected.map(get_nearest_two));

        let index = PcaPruningIndex::new(executor, units, queries).unwrap();
        let cycles = index.search(simd, &mut workspace, units, queries, 1, &mut results);
        assert_eq!(results.map(get_nearest), expected.map(get_nearest));
        // The bounds must exclude nearly all units.
        assert!(cycles / QUERY_COUNT < 2 * CostModel::new(units).estimate_min_cycles());

        for order in [LeafOrder::Unsorted, LeafOrder::MedianSplit] {
            let index = BoundingBoxIndex::new(executor, units, Metric::Euclidean, order).unwrap();
            let mut workspace = index.create_workspace().unwrap();
            for (query, expected) in queries.iter_rows().zip(expected) {
                let result = index.search(simd, &mut workspace, units, query, 2);
                assert_eq!(get_nearest_two(result), get_nearest_two(expected));
            }
        }
    });
}

#[test]
fn every_index_matches_exhaustive_search() {
    for (unit_count, feature_count) in [(2, 3), (17, 1), (300, 2), (500, 3), (1041, 5), (400, 150)]
    {
        crate::on_every_level!(simd => {
            check_indexes::<f32, _>(simd, unit_count, feature_count);
            check_indexes::<f64, _>(simd, unit_count, feature_count);
        });
    }
}
