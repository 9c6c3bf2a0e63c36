//! Batch and online training of a SOM.

mod clustering;
mod lattice;

use numpy::PyReadwriteArray2;
use pyo3::prelude::*;

use super::arrays::{Array, CsrIndices, Object, into_numpy, with_float_type};
use super::execute::run_detached;
use super::neighbors::borrow_unit_sums;
use crate::models::competitive::online::{self, EpochInputs, FeatureGroup};
use crate::models::competitive::som::batch;
use crate::models::competitive::som::unit_sums::Assignments;
use crate::simd::float::Float;
pub(super) use clustering::{compute_bottleneck_tree, compute_ward_tree};
pub(super) use lattice::Lattice;

/// Reads `_ffi.FeatureGroup`.
#[derive(FromPyObject)]
pub(super) struct FeatureGroupArgument {
    start: usize,
    stop: usize,
    rate_factor: f64,
}

impl FeatureGroupArgument {
    fn to_feature_group<T: Float>(&self) -> FeatureGroup<T> {
        FeatureGroup { features: self.start..self.stop, rate_factor: T::from_f64(self.rate_factor) }
    }
}

/// Reads `_ffi.OnlineSchedule`.
#[derive(FromPyObject)]
pub(super) struct OnlineSchedule<'py> {
    order: Array<'py, i64>,
    sigmas: Array<'py, f64>,
    learning_rates: Array<'py, f64>,
}

/// Adds each of `samples` to its winner's row of `sums`, in place.
#[pyfunction]
#[pyo3(signature = (sums, samples, csr_indices=None, *, winners, sample_weight))]
pub(super) fn accumulate_som_sums(
    py: Python,
    mut sums: PyReadwriteArray2<f64>,
    samples: Object,
    csr_indices: Option<CsrIndices>,
    winners: Array<i64>,
    sample_weight: Option<Array<f64>>,
) -> PyResult<()> {
    let sums = borrow_unit_sums(&mut sums)?;
    with_float_type!(samples, T => {
        let samples: Array<T> = samples.extract()?;
        let assignments = Assignments {
            samples: samples.as_input_matrix(csr_indices.as_ref())?,
            winners: winners.values(),
            sample_weights: sample_weight.as_ref().map(Array::values),
        };
        run_detached(py, samples.values().len(), |executor| {
            sums.add_assignments(executor, assignments)
        })
    })
}

/// Returns `units` after a batch epoch that accumulated `sums`.
#[pyfunction]
#[pyo3(signature = (units, sums, *, lattice, neighborhood, sigma))]
pub(super) fn compute_som_batch_update<'py>(
    py: Python<'py>,
    units: Object,
    sums: Array<f64>,
    lattice: &Lattice,
    neighborhood: &str,
    sigma: f64,
) -> PyResult<Object<'py>> {
    let sums = sums.view()?;
    let kind = neighborhood.parse()?;
    with_float_type!(units, T => {
        let units: Array<T> = units.extract()?;
        let units = units.view()?;
        let updated = run_detached(py, 20 * sums.data().len(), |executor| {
            batch::compute_batch_update(executor, units, sums, lattice.0, kind, sigma)
        })?;
        Ok(into_numpy(py, updated, &[units.row_count(), units.column_count()]))
    })
}

/// Returns `units` after one online step for each entry of `schedule`.
#[pyfunction]
#[pyo3(signature = (units, samples, *, schedule, feature_groups, lattice, neighborhood, metric))]
pub(super) fn train_som_online<'py>(
    py: Python<'py>,
    units: Object,
    samples: Object,
    schedule: OnlineSchedule,
    feature_groups: Vec<FeatureGroupArgument>,
    lattice: &Lattice,
    neighborhood: &str,
    metric: &str,
) -> PyResult<Object<'py>> {
    with_float_type!(units, T => {
        let units: Array<T> = units.extract()?;
        let units = units.view()?;
        let samples: Array<T> = samples.extract()?;
        let feature_groups: Vec<_> =
            feature_groups.iter().map(FeatureGroupArgument::to_feature_group).collect();
        let inputs = EpochInputs {
            samples: samples.view()?,
            order: schedule.order.values(),
            sigmas: schedule.sigmas.values(),
            learning_rates: schedule.learning_rates.values(),
            feature_groups: &feature_groups,
            lattice: lattice.0,
            neighborhood: neighborhood.parse()?,
            metric: metric.parse()?,
        };
        let estimated_cycles = units.data().len().saturating_mul(inputs.order.len()) / 8;
        let updated = run_detached(py, estimated_cycles, |executor| {
            online::train_epoch(executor, units, &inputs)
        })?;
        Ok(into_numpy(py, updated, &[units.row_count(), units.column_count()]))
    })
}
