//! Recall in the bidirectional associative memory.

use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, UninitArray, into_numpy};
use crate::bindings::execute::{Progress, run_with_progress};
use crate::bindings::patterns::Patterns;
use crate::models::associative::bam::{BamRecall, LayerSpec};
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::thresholds::{Thresholds, TieRule};

/// Mirrors `_ffi.BAMLayer`.
#[derive(FromPyObject)]
pub(super) struct BamLayer<'py> {
    patterns: Bound<'py, Patterns>,
    array_coding: OffValue,
    unit_coding: OffValue,
    thresholds: Array<'py, f64>,
    cues: Option<Array<'py, i8>>,
}

impl BamLayer<'_> {
    fn to_spec(&self, tie_rule: TieRule) -> PyResult<LayerSpec<'_>> {
        let patterns = &self.patterns.get().0;
        let values = self.thresholds.values();
        Ok(LayerSpec {
            patterns,
            coding: Coding { arrays: self.array_coding, units: self.unit_coding },
            thresholds: Thresholds::new(patterns.unit_count(), values, &[0.0], tie_rule)?,
            cues: self.cues.as_ref().map(Array::view).transpose()?,
        })
    }
}

/// Mirrors `_ffi.BAMOutput`.
#[derive(IntoPyObject)]
pub(super) struct BamOutput<'py> {
    x: Object<'py>,
    y: Object<'py>,
    energy: Object<'py>,
    n_iter: Object<'py>,
    converged: Object<'py>,
}

/// Updates the layers alternately from each cue until neither changes, or for `max_rounds` rounds.
#[pyfunction]
#[pyo3(signature = (x, y, *, ties, max_rounds, progress))]
pub(super) fn recall_bam<'py>(
    py: Python<'py>,
    x: BamLayer,
    y: BamLayer,
    ties: TieRule,
    max_rounds: u64,
    progress: Progress,
) -> PyResult<BamOutput<'py>> {
    let recall = BamRecall { x: x.to_spec(ties)?, y: y.to_spec(ties)?, max_rounds };
    let estimated_cycles = recall.create_plan().estimated_cycles();
    let cue_count = recall.cue_count();
    let mut x_states = UninitArray::new(py, &[cue_count, recall.x.patterns.unit_count()])?;
    let mut y_states = UninitArray::new(py, &[cue_count, recall.y.patterns.unit_count()])?;
    let (x_values, y_values) = (x_states.values(), y_states.values());
    let result = run_with_progress(py, estimated_cycles, progress, |executor| {
        recall.run(executor, x_values, y_values)
    })?;
    Ok(BamOutput {
        x: x_states.finish(),
        y: y_states.finish(),
        energy: into_numpy(py, result.energies, &[cue_count]),
        n_iter: into_numpy(py, result.round_counts, &[cue_count]),
        converged: into_numpy(py, result.converged, &[cue_count]),
    })
}
