//! The layer kinds, and the dispatch over them.
//!
//! A layer maps a matrix with one sample per row to another such matrix. Each kind owns its
//! parameters, defines its own workspace, and implements up to three passes on matrix views:
//!
//! - `forward` computes the outputs.
//! - `backward` computes the gradient of the loss with respect to the inputs.
//! - `compute_partial_gradients` computes the gradient with respect to the weights, for each group
//!   of rows.
//!
//! The deltas of a layer are the derivatives of the loss with respect to its net inputs.

pub(crate) mod convolution;
pub(crate) mod dense;
pub(crate) mod dropout;
pub(crate) mod pooling;
mod weights;
pub(crate) mod window;
pub(super) mod workspace;

use fearless_simd::prelude::*;

use self::convolution::{Convolution, ConvolutionWorkspace};
use self::dense::{Dense, DenseWorkspace};
use self::dropout::{Dropout, DropoutWorkspace};
use self::pooling::{Pooling, PoolingWorkspace};
use self::workspace::{PartialGradients, WorkspaceConfig};
use crate::error::Result;
use crate::kernels::nn::activation::Activation;
use crate::parallel::InterruptPoller;
use crate::simd::float::Float;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::Matrix;

/// The estimated cycles per row that any layer spends outside its kernel.
const OVERHEAD_CYCLES_PER_ROW: usize = 20;

pub(crate) enum Layer<'a, T> {
    Dense(Dense<'a, T>),
    Convolution(Convolution<T>),
    Pooling(Pooling),
    Dropout(Dropout),
}

/// One thread's memory for one layer.
pub(super) struct LayerBuffers<T> {
    pub(super) outputs: Matrix<T>,
    /// Has no rows in prediction.
    pub(super) deltas: Matrix<T>,
    pub(super) workspace: LayerWorkspace<T>,
}

/// Always has the variant of the [`Layer`] that created it.
pub(super) enum LayerWorkspace<T> {
    Dense(DenseWorkspace<T>),
    /// Boxed, because moving so large a variant would slow down prediction on one row.
    Convolution(Box<ConvolutionWorkspace<T>>),
    Pooling(PoolingWorkspace<T>),
    Dropout(DropoutWorkspace<T>),
}

impl<T> LayerWorkspace<T> {
    #[inline(always)]
    pub(super) fn partial_gradients(&self) -> Option<&PartialGradients<T>> {
        match self {
            Self::Dense(workspace) => workspace.partial_gradients.as_ref(),
            Self::Convolution(workspace) => workspace.partial_gradients.as_ref(),
            Self::Pooling(_) | Self::Dropout(_) => None,
        }
    }
}

impl<'a, T: Float> Layer<'a, T> {
    #[inline(always)]
    pub(super) fn as_dense(&self) -> Option<&Dense<'a, T>> {
        match self {
            Self::Dense(dense) => Some(dense),
            _ => None,
        }
    }

    pub(super) fn input_size(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.input_size(),
            Self::Convolution(convolution) => convolution.input_size(),
            Self::Pooling(pooling) => pooling.input_size(),
            Self::Dropout(dropout) => dropout.size(),
        }
    }

    pub(super) fn output_size(&self) -> usize {
        match self {
            Self::Dense(dense) => dense.output_size(),
            Self::Convolution(convolution) => convolution.output_size(),
            Self::Pooling(pooling) => pooling.output_size(),
            Self::Dropout(dropout) => dropout.size(),
        }
    }

    pub(super) fn activation(&self) -> Activation {
        match self {
            Self::Dense(Dense { activation, .. })
            | Self::Convolution(Convolution { activation, .. }) => *activation,
            Self::Pooling(_) | Self::Dropout(_) => Activation::Identity,
        }
    }

    /// Returns the weight matrix of a trainable layer. Its last row holds the biases.
    pub(super) fn weights(&self) -> Option<&Matrix<T>> {
        match self {
            Self::Dense(Dense { weights, .. }) | Self::Convolution(Convolution { weights, .. }) => {
                Some(&weights.matrix)
            }
            Self::Pooling(_) | Self::Dropout(_) => None,
        }
    }

    pub(super) fn weights_mut(&mut self) -> Option<&mut Matrix<T>> {
        match self {
            Self::Dense(Dense { weights, .. }) | Self::Convolution(Convolution { weights, .. }) => {
                Some(&mut weights.matrix)
            }
            Self::Pooling(_) | Self::Dropout(_) => None,
        }
    }

    pub(super) fn into_weights(self) -> Option<Matrix<T>> {
        match self {
            Self::Dense(Dense { weights, .. }) | Self::Convolution(Convolution { weights, .. }) => {
                Some(weights.matrix)
            }
            Self::Pooling(_) | Self::Dropout(_) => None,
        }
    }

    /// Estimates the cycles of one pass for one row.
    pub(super) fn estimate_cycles(&self) -> usize {
        let kernel_cycles = match self {
            Self::Dense(dense) => dense.estimate_cycles(),
            Self::Convolution(convolution) => convolution.estimate_cycles(),
            Self::Pooling(_) | Self::Dropout(_) => self.input_size(),
        };
        OVERHEAD_CYCLES_PER_ROW + kernel_cycles
    }

    pub(super) fn create_buffers(&self, config: WorkspaceConfig) -> Result<LayerBuffers<T>> {
        let column_count = match self {
            Self::Dense(dense) => dense.output_size(),
            // The last pixel of an image is loaded and stored as whole vectors.
            _ => self.output_size().strict_add(T::LANES),
        };
        let workspace = match self {
            Self::Dense(dense) => LayerWorkspace::Dense(dense.create_workspace(config)?),
            Self::Convolution(convolution) => {
                let workspace = convolution.create_workspace(config, column_count)?;
                LayerWorkspace::Convolution(Box::new(workspace))
            }
            Self::Pooling(_) => {
                LayerWorkspace::Pooling(PoolingWorkspace::new(config, column_count)?)
            }
            Self::Dropout(_) => {
                LayerWorkspace::Dropout(DropoutWorkspace::new(config, column_count)?)
            }
        };
        Ok(LayerBuffers {
            outputs: Matrix::zeros(config.row_capacity, column_count)?,
            deltas: Matrix::zeros(config.get_training_row_capacity(), column_count)?,
            workspace,
        })
    }

    /// Computes `buffers.outputs` from `inputs`.
    #[inline(always)]
    fn forward<S: Simd>(
        &self,
        simd: S,
        inputs: InputMatrix<T>,
        buffers: &mut LayerBuffers<T>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let outputs = &mut buffers.outputs;
        match (self, &mut buffers.workspace, inputs) {
            (Self::Dense(dense), _, _) => dense.forward(simd, inputs, outputs),
            (
                Self::Convolution(convolution),
                LayerWorkspace::Convolution(workspace),
                InputMatrix::Dense(images),
            ) => return convolution.forward(simd, images, outputs, workspace, poller),
            (
                Self::Pooling(pooling),
                LayerWorkspace::Pooling(workspace),
                InputMatrix::Dense(images),
            ) => pooling.forward(simd, images, outputs, workspace),
            (Self::Dropout(_), LayerWorkspace::Dropout(workspace), InputMatrix::Dense(rows)) => {
                workspace.apply_masks(simd, rows, outputs);
            }
            _ => unreachable!("the workspace and the input format must match the layer kind"),
        }
        poller.record_cycles(self.estimate_cycles() * inputs.row_count())
    }

    /// Computes the partial gradients of the first `row_count` rows, if the workspace has any.
    /// Sparse `inputs` must be transposed.
    #[inline(always)]
    pub(super) fn compute_partial_gradients<S: Simd>(
        &self,
        simd: S,
        inputs: InputMatrix<T>,
        buffers: &mut LayerBuffers<T>,
        row_count: usize,
        poller: &mut InterruptPoller,
    ) -> Result {
        let deltas = buffers.deltas.view().slice_rows(0..row_count);
        match (self, &mut buffers.workspace, inputs) {
            (Self::Dense(dense), LayerWorkspace::Dense(workspace), _) => {
                dense.compute_partial_gradients(simd, inputs, deltas, workspace);
                Ok(())
            }
            (
                Self::Convolution(convolution),
                LayerWorkspace::Convolution(workspace),
                InputMatrix::Dense(images),
            ) => convolution.compute_partial_gradients(simd, images, deltas, workspace, poller),
            (Self::Pooling(_) | Self::Dropout(_), _, _) => Ok(()),
            _ => unreachable!("the workspace and the input format must match the layer kind"),
        }
    }

    /// Computes `input_gradient` from the first `row_count` rows of `buffers.deltas`.
    #[inline(always)]
    pub(super) fn backward<S: Simd>(
        &self,
        simd: S,
        buffers: &mut LayerBuffers<T>,
        row_count: usize,
        input_gradient: &mut Matrix<T>,
        poller: &mut InterruptPoller,
    ) -> Result {
        let deltas = buffers.deltas.view().slice_rows(0..row_count);
        match (self, &mut buffers.workspace) {
            (Self::Dense(dense), LayerWorkspace::Dense(workspace)) => {
                dense.backward(simd, deltas, input_gradient, workspace);
            }
            (Self::Convolution(convolution), LayerWorkspace::Convolution(workspace)) => {
                return convolution.backward(simd, deltas, input_gradient, workspace, poller);
            }
            (Self::Pooling(pooling), LayerWorkspace::Pooling(workspace)) => {
                pooling.backward(simd, deltas, input_gradient, workspace);
            }
            (Self::Dropout(_), LayerWorkspace::Dropout(workspace)) => {
                workspace.apply_masks(simd, deltas, input_gradient);
            }
            _ => unreachable!("the workspace must match the layer kind"),
        }
        poller.record_cycles(self.estimate_cycles() * row_count)
    }
}

/// Passes `inputs` through `layers`, and leaves each layer's outputs in its entry of `buffers`.
pub(super) fn run_forward_pass<T: Float, S: Simd>(
    simd: S,
    layers: &[Layer<T>],
    inputs: InputMatrix<T>,
    buffers: &mut [LayerBuffers<T>],
    poller: &mut InterruptPoller,
) -> Result {
    let row_count = inputs.row_count();
    let mut layer_inputs = inputs;
    for (layer, buffers) in layers.iter().zip(buffers) {
        layer.forward(simd, layer_inputs, buffers, poller)?;
        layer_inputs = InputMatrix::Dense(buffers.outputs.view().slice_rows(0..row_count));
    }
    Ok(())
}
