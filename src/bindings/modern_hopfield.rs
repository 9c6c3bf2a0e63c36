//! The Hopfield network with continuous states.

use numpy::Element;
use pyo3::prelude::*;

use crate::bindings::arrays::{Array, Object, UninitArray, into_numpy};
use crate::bindings::execute::run_detached;
use crate::models::associative::modern_hopfield::{ModernHopfield, RecallConfig};
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;

enum TypedMemory {
    F32(ModernHopfield<f32>),
    F64(ModernHopfield<f64>),
}

/// Mirrors `_ffi.SoftmaxRecall`.
#[derive(IntoPyObject)]
struct SoftmaxRecall<'py> {
    states: Object<'py>,
    energy: Object<'py>,
    n_iter: Object<'py>,
    converged: Object<'py>,
}

/// Real-valued patterns in the layout that the softmax update reads.
#[pyclass(frozen, module = "memistor._memistor")]
pub(super) struct SoftmaxMemory(TypedMemory);

#[pymethods]
impl SoftmaxMemory {
    #[new]
    fn new(patterns: Object, center: Object, scale: f64, beta: f64) -> PyResult<Self> {
        Ok(Self(if patterns.is_instance_of::<numpy::PyArrayDyn<f32>>() {
            TypedMemory::F32(create_memory(&patterns, &center, scale, beta)?)
        } else {
            TypedMemory::F64(create_memory(&patterns, &center, scale, beta)?)
        }))
    }

    /// Updates each cue until it converges. The energies are valid only with `needs_energy`.
    #[pyo3(signature = (cues, *, max_iter, max_change, needs_energy))]
    fn recall<'py>(
        &self,
        cues: Object<'py>,
        max_iter: i64,
        max_change: f64,
        needs_energy: bool,
    ) -> PyResult<SoftmaxRecall<'py>> {
        let config = RecallConfig { max_iter, max_change, needs_energy };
        match &self.0 {
            TypedMemory::F32(memory) => run_recall(memory, &cues, config),
            TypedMemory::F64(memory) => run_recall(memory, &cues, config),
        }
    }
}

fn create_memory<T: Float + Element>(
    patterns: &Object,
    center: &Object,
    scale: f64,
    beta: f64,
) -> PyResult<ModernHopfield<T>> {
    let py = patterns.py();
    let patterns: Array<T> = patterns.extract()?;
    let center: Array<T> = center.extract()?;
    let patterns = patterns.view()?;
    let center = center.values();
    run_detached(py, 4 * patterns.data().len(), |executor| {
        ModernHopfield::new(executor, patterns, center, scale, beta)
    })
}

fn run_recall<'py, T: Float + Element>(
    memory: &ModernHopfield<T>,
    cues: &Object<'py>,
    config: RecallConfig,
) -> PyResult<SoftmaxRecall<'py>> {
    let py = cues.py();
    let array: Array<T> = cues.extract()?;
    let cues = array.view()?;
    let cue_count = cues.row_count();
    let mut states = UninitArray::new(py, array.shape())?;
    let mut energy = allocate_zeros(cue_count, 1)?;
    let mut n_iter = allocate_zeros(cue_count, 1)?;
    let mut converged = allocate_zeros(cue_count, 1)?;
    let output = (states.values(), &mut energy[..], &mut n_iter[..], &mut converged[..]);
    let cycles = memory.plan_recall(cue_count).estimated_cycles();
    let max_cycles = cycles.saturating_mul(config.max_iter.max(1) as usize);
    run_detached(py, max_cycles, |executor| memory.recall(executor, cues, config, output))?;
    Ok(SoftmaxRecall {
        states: states.finish(),
        energy: into_numpy(py, energy, &[cue_count]),
        n_iter: into_numpy(py, n_iter, &[cue_count]),
        converged: into_numpy(py, converged, &[cue_count]),
    })
}
