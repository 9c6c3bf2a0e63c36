//! Runs a dynamics with the fastest implementation of the local fields.

use crate::error::{Result, check_size};
use crate::models::associative::hopfield::local_fields::{
    BlockedSweep, HebbMatrixFields, HebbOverlapFields, LocalFields, LowRankFields,
    PolynomialFields, RealCouplingFields, WorkloadEstimate,
};
use crate::models::associative::hopfield::network::{Hopfield, Weights};
use crate::parallel::Executor;
use crate::storage::matrix::MatrixView;

/// An update rule, applied independently to each row of a batch of cues.
pub(crate) trait Dynamics {
    type Output;

    /// Estimates the workload for one cue of a Hebb network.
    fn estimate_workload(&self, weights: Weights) -> WorkloadEstimate;

    /// Runs one cue per SIMD lane. Returns `None` if that is unsupported or slower.
    fn try_run_in_lanes(
        &self,
        _executor: &mut Executor,
        _network: &Hopfield,
        _cues: MatrixView<i8>,
    ) -> Result<Option<Self::Output>> {
        Ok(None)
    }

    /// Runs every cue. `create_fields` creates the local fields for one thread.
    fn run_with_fields<F: LocalFields>(
        &self,
        executor: &mut Executor,
        network: &Hopfield,
        cues: MatrixView<i8>,
        create_fields: impl Fn() -> Result<F> + Sync,
    ) -> Result<Self::Output>;
}

/// Estimates the cycles of [`run_dynamics`]. Initializing a cue counts as one sweep.
pub(crate) fn estimate_run_cycles(
    network: &Hopfield,
    cue_count: usize,
    dynamics: &impl Dynamics,
) -> usize {
    let sweeps_per_cue = dynamics.estimate_workload(network.weights).sweep_count + 1;
    cue_count.saturating_mul(sweeps_per_cue).saturating_mul(network.weights.estimate_sweep_cycles())
}

/// Runs `dynamics` from each row of `cues`. The result does not depend on which implementation of
/// the local fields is selected.
pub(crate) fn run_dynamics<D: Dynamics>(
    executor: &mut Executor,
    network: &Hopfield,
    cues: MatrixView<i8>,
    dynamics: &D,
) -> Result<D::Output> {
    let unit_count = network.weights.unit_count();
    check_size("the column count of cues", cues.column_count(), unit_count)?;
    if let Some(output) = dynamics.try_run_in_lanes(executor, network, cues)? {
        return Ok(output);
    }
    match network.weights {
        Weights::Hebb(patterns) => {
            let mut workload = dynamics.estimate_workload(network.weights);
            workload.sweep_count = workload.sweep_count.saturating_mul(cues.row_count());
            let thresholds = network.thresholds;
            let matrix = HebbMatrixFields::build_weights(executor, patterns, thresholds, workload)?;
            if let Some(matrix) = &matrix {
                let create_fields = || HebbMatrixFields::new(matrix, network.coding.units);
                return dynamics.run_with_fields(executor, network, cues, create_fields);
            }
            let blocks = BlockedSweep::build_weights(executor, patterns, thresholds, workload)?;
            let transposed = patterns.get_transposed(executor)?;
            let create_fields =
                || HebbOverlapFields::new(network, patterns, transposed, blocks.as_ref());
            dynamics.run_with_fields(executor, network, cues, create_fields)
        }
        Weights::Real(couplings) => {
            dynamics.run_with_fields(executor, network, cues, || RealCouplingFields::new(couplings))
        }
        Weights::LowRank(couplings) => {
            dynamics.run_with_fields(executor, network, cues, || LowRankFields::new(couplings))
        }
        Weights::Polynomial { patterns, degree } => {
            let transposed = patterns.get_transposed(executor)?;
            let create_fields = || PolynomialFields::new(patterns, transposed, degree);
            dynamics.run_with_fields(executor, network, cues, create_fields)
        }
    }
}
