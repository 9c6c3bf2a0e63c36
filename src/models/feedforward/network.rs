//! A validated sequence of layers.

use crate::error::{Error, Result, check_size};
use crate::models::feedforward::layers::workspace::{GradientGroups, WorkspaceConfig};
use crate::models::feedforward::layers::{Layer, LayerBuffers};
use crate::simd::float::Float;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::Matrix;

/// Each layer's input size equals the previous layer's output size, and the last layer is dense.
pub(crate) struct Network<'a, T> {
    layers: Vec<Layer<'a, T>>,
}

impl<'a, T: Float> Network<'a, T> {
    /// Validates `layers`, and fuses each convolution with a max pooling that follows it.
    pub(crate) fn new(mut layers: Vec<Layer<'a, T>>) -> Result<Self> {
        if layers.last().and_then(Layer::as_dense).is_none() {
            return Err(Error::Invalid("layers must end with a dense layer".into()));
        }
        for [previous, layer] in layers.array_windows() {
            check_size("the input size of a layer", layer.input_size(), previous.output_size())?;
        }
        for index in (1..layers.len()).rev() {
            if let [.., Layer::Convolution(convolution), Layer::Pooling(pooling)] =
                &mut layers[..=index]
                && convolution.fuse_max_pool(pooling)?
            {
                layers.remove(index);
            }
        }
        Ok(Self { layers })
    }

    #[inline(always)]
    pub(super) fn layers(&self) -> &[Layer<'a, T>] {
        &self.layers
    }

    pub(crate) fn output_size(&self) -> usize {
        self.layers[self.layers.len() - 1].output_size()
    }

    /// Estimates the cycles of the forward pass for one row.
    pub(crate) fn estimate_forward_cycles(&self) -> usize {
        self.layers.iter().map(Layer::estimate_cycles).sum()
    }

    pub(super) fn has_convolution(&self) -> bool {
        self.layers.iter().any(|layer| matches!(layer, Layer::Convolution(_)))
    }

    /// Yields the weight matrix of each trainable layer. Its last row holds the biases.
    pub(super) fn iter_weights(&self) -> impl Iterator<Item = &Matrix<T>> {
        self.layers.iter().filter_map(Layer::weights)
    }

    /// Yields the index and the weight matrix of each trainable layer.
    pub(super) fn enumerate_weights_mut(
        &mut self,
    ) -> impl Iterator<Item = (usize, &mut Matrix<T>)> {
        let layers = self.layers.iter_mut().enumerate();
        layers.filter_map(|(index, layer)| Some((index, layer.weights_mut()?)))
    }

    pub(super) fn copy_borrowed_weights(&mut self) -> Result {
        for layer in &mut self.layers {
            if let Layer::Dense(dense) = layer {
                dense.copy_borrowed_weights()?;
            }
        }
        Ok(())
    }

    pub(super) fn into_weights(self) -> Vec<Matrix<T>> {
        self.layers.into_iter().filter_map(Layer::into_weights).collect()
    }

    /// Counts the SIMD vectors in all weight matrices, including their padding.
    pub(super) fn count_weight_vectors(&self) -> usize {
        self.iter_weights().map(|weights| weights.view().data().len() / T::LANES).sum()
    }

    pub(super) fn check_inputs(&self, inputs: InputMatrix<T>) -> Result {
        let first_layer = &self.layers[0];
        if matches!(inputs, InputMatrix::Csr(..)) && first_layer.as_dense().is_none() {
            return Err(Error::Invalid("X is sparse, so layers[0] must be a dense layer".into()));
        }
        check_size("the number of columns of X", inputs.column_count(), first_layer.input_size())
    }

    /// Allocates each layer's buffers for `row_capacity` rows. With `gradient_groups` they support
    /// training, and otherwise only the forward pass.
    pub(super) fn create_buffers(
        &self,
        row_capacity: usize,
        gradient_groups: Option<GradientGroups>,
    ) -> Result<Vec<LayerBuffers<T>>> {
        let mut buffers = Vec::with_capacity(self.layers.len());
        for (index, layer) in self.layers.iter().enumerate() {
            let config =
                WorkspaceConfig { row_capacity, gradient_groups, is_first_layer: index == 0 };
            buffers.push(layer.create_buffers(config)?);
        }
        Ok(buffers)
    }
}
