//! Prediction. Each thread passes blocks of rows through all layers.

use crate::error::{Error, Result};
use crate::kernels::gemm::MR;
use crate::kernels::reduce::compute_max_abs;
use crate::models::feedforward::chunking::choose_chunk_size;
use crate::models::feedforward::layers::{Layer, LayerBuffers, run_forward_pass};
use crate::models::feedforward::network::Network;
use crate::parallel::{Executor, InterruptPoller, RowPlan};
use crate::simd::float::Float;
use crate::storage::allocation::allocate_zeros;
use crate::storage::input_matrix::InputMatrix;
use crate::{dispatch, tuning};

/// A convolution processes one image at a time, so only the dense layers gain from larger blocks.
const MAX_IMAGES_PER_BLOCK: usize = 2 * MR;

/// Whether `inputs` is too small to amortize a padded copy of the weights of dense layer
/// `layer_index`.
pub(crate) fn should_borrow_weights<T: Float>(inputs: InputMatrix<T>, layer_index: usize) -> bool {
    let max_row_count = tuning::FEEDFORWARD_MAX_ROWS_TO_BORROW_WEIGHTS.get();
    if inputs.row_count() <= max_row_count {
        return true;
    }
    // The first layer's cost on sparse input depends on the stored values, not on the rows.
    match inputs {
        InputMatrix::Csr(csr, _) if layer_index == 0 => {
            csr.values.len() / max_row_count.max(1) <= inputs.column_count()
        }
        _ => false,
    }
}

/// Returns the network's outputs for `inputs`, as a row-major matrix without padding.
pub(crate) fn predict<T: Float>(
    executor: &mut Executor,
    network: &Network<T>,
    inputs: InputMatrix<T>,
) -> Result<Vec<T>> {
    network.check_inputs(inputs)?;
    let is_dropout = |layer: &Layer<T>| matches!(layer, Layer::Dropout(_));
    if let Some(index) = network.layers().iter().position(is_dropout) {
        return Err(Error::Invalid(format!(
            "layers[{index}] is a dropout layer, which predict does not accept"
        )));
    }
    let row_count = inputs.row_count();
    let plan = RowPlan::new(row_count, network.estimate_forward_cycles());
    let rows_per_block = choose_rows_per_block(executor, network, row_count);
    let mut outputs = allocate_zeros(row_count, network.output_size())?;
    executor.map_rows_init(
        plan.align_chunks(rows_per_block),
        (inputs, outputs.as_mut_slice()),
        || network.create_buffers(rows_per_block, None),
        |buffers, (inputs, outputs), mut chunk| {
            predict_chunk(network, inputs, outputs, buffers, rows_per_block, &mut chunk.poller)
        },
    )?;
    Ok(outputs)
}

/// Chooses how many rows pass through the layers together. Their outputs must stay in the cache.
fn choose_rows_per_block<T: Float>(
    executor: &Executor,
    network: &Network<T>,
    row_count: usize,
) -> usize {
    let cycles_per_row = network.estimate_forward_cycles();
    let values_per_row: usize = network.layers().iter().map(Layer::output_size).sum();
    let bytes_per_row = values_per_row * size_of::<T>();
    let row_limit = if network.has_convolution() {
        MAX_IMAGES_PER_BLOCK
    } else {
        tuning::FEEDFORWARD_PREDICT_MAX_ROWS_PER_BLOCK.get()
    };
    let max_rows_per_block = row_limit
        .min(tuning::FEEDFORWARD_PREDICT_MAX_BYTES_PER_BLOCK.get() / bytes_per_row)
        .min(tuning::FEEDFORWARD_MAX_CYCLES_PER_INTERRUPT_CHECK.get() / cycles_per_row)
        .max(1);
    let grain_size = tuning::FEEDFORWARD_PREDICT_MIN_CYCLES_PER_THREAD.get().max(1);
    let thread_count = executor.choose_thread_count(row_count * cycles_per_row, grain_size);
    choose_chunk_size(row_count, thread_count, max_rows_per_block)
}

fn predict_chunk<T: Float>(
    network: &Network<T>,
    inputs: InputMatrix<T>,
    outputs: &mut [T],
    buffers: &mut [LayerBuffers<T>],
    rows_per_block: usize,
    poller: &mut InterruptPoller,
) -> Result {
    let output_size = network.output_size();
    let first_rows = (0..).step_by(rows_per_block);
    for (first_row, outputs) in first_rows.zip(outputs.chunks_mut(rows_per_block * output_size)) {
        let block =
            inputs.slice_rows(first_row..inputs.row_count().min(first_row + rows_per_block));
        // Checking here reads each block from memory only once.
        if let InputMatrix::Dense(samples) = block
            && !are_finite(samples.data())
        {
            return Err(Error::Invalid("X contains NaN or infinity".into()));
        }
        dispatch!(simd => run_forward_pass(simd, network.layers(), block, buffers, poller))?;
        let block_outputs = buffers[buffers.len() - 1].outputs.view().iter_rows();
        for (target, source) in outputs.chunks_mut(output_size).zip(block_outputs) {
            target.copy_from_slice(source);
        }
    }
    if are_finite(outputs) {
        return Ok(());
    }
    Err(Error::Invalid(
        "The outputs are not finite: X is too large, or coefs_ are not finite".into(),
    ))
}

fn are_finite<T: Float>(values: &[T]) -> bool {
    dispatch!(simd => compute_max_abs(simd, values)).to_f64().is_finite()
}
