//! Compares [`NearestNeighbors`] with an exhaustive search in `f64`.

use super::*;
use crate::parallel::Executor;
use crate::random::RandomStream;
use crate::storage::matrix::MatrixView;

const UNIT_COUNT: usize = 300;
const QUERY_COUNT: usize = 70;
const FEATURE_COUNT: usize = 5;

fn create_search(units: &[f32], metric: Metric, query_count: usize) -> NearestNeighbors<f32> {
    let units = MatrixView::new(units, units.len() / FEATURE_COUNT, FEATURE_COUNT);
    let transform = MetricTransform { metric, standardization: None };
    NearestNeighbors::new(units, transform, query_count).unwrap()
}

#[test]
fn nearest_units_match_exhaustive_search_in_every_metric() {
    let units = RandomStream::new(0, 0).sample_floats(UNIT_COUNT * FEATURE_COUNT);
    let mut values = RandomStream::new(1, 0).sample_floats::<f32>(QUERY_COUNT * FEATURE_COUNT);
    values.iter_mut().step_by(13).for_each(|value| *value = f32::NAN);
    let queries = MatrixView::new(&values, QUERY_COUNT, FEATURE_COUNT);
    for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Cosine] {
        for expected_query_count in [0, 10_000] {
            let search = create_search(&units, metric, expected_query_count);
            Executor::run_uninterrupted(2, |executor| {
                let [(one, nearest_distances), (two, _)] = [NeighborCount::One, NeighborCount::Two]
                    .map(|count| {
                        let mut indices = vec![-1; count as usize * QUERY_COUNT];
                        let mut distances = vec![f32::NAN; QUERY_COUNT];
                        let mut neighbors =
                            Neighbors { count, indices: &mut indices, distances: &mut distances };
                        search.find_nearest(executor, queries, true, &mut neighbors).unwrap();
                        (indices, distances)
                    });
                let distances = search.compute_distances(executor, queries).unwrap();
                for (row, query) in queries.iter_rows().enumerate() {
                    let compute_distance = |unit: i64| {
                        let unit = search.get_transformed_units().row(unit as usize);
                        metric.compute_reduced_distance_f64(query, unit)
                    };
                    let mut expected: Vec<i64> = (0..UNIT_COUNT as i64).collect();
                    expected.sort_by(|&a, &b| compute_distance(a).total_cmp(&compute_distance(b)));
                    assert_eq!(one[row], expected[0]);
                    assert_eq!(two[2 * row..][..2], expected[..2]);
                    let distance = distances[row * UNIT_COUNT + expected[0] as usize];
                    assert!((nearest_distances[row] - distance).abs() < 1e-5);
                }
            });
        }
    }
}

#[test]
fn query_with_wrong_feature_count_returns_error() {
    let search = create_search(&[0.0; FEATURE_COUNT], Metric::Euclidean, 0);
    let queries = MatrixView::new(&[0.0; 2], 1, 2);
    let result =
        Executor::run_uninterrupted(1, |executor| search.compute_distances(executor, queries));
    assert!(result.unwrap_err().to_string().contains("columns in queries is 2"));
}
