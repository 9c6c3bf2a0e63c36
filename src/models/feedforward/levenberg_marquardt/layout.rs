//! Where each layer's values are stored, in the weight vector and in a block of samples.

use std::ops::Range;

use crate::error::{Error, Result, check_size};
use crate::kernels::nn::activation::Activation;
use crate::storage::matrix::MatrixView;

#[derive(Clone, Copy)]
pub(super) struct LayerLayout {
    pub(super) activation: Activation,
    /// Includes the constant 1 that the biases multiply.
    pub(super) input_count: usize,
    pub(super) unit_count: usize,
    pub(super) first_weight: usize,
    pub(super) first_input_row: usize,
    /// The row of the first unit's delta in the group of output 0.
    pub(super) first_delta_row: usize,
}

impl LayerLayout {
    /// Returns the row of the first unit's activation.
    pub(super) fn get_first_output_row(&self) -> usize {
        self.first_input_row + self.input_count
    }

    pub(super) fn get_weight_range(&self) -> Range<usize> {
        self.first_weight..self.first_weight + self.input_count * self.unit_count
    }

    /// Returns the layer's weights: one row per input, followed by the row of biases.
    pub(super) fn view_weights<'a>(&self, weights: &'a [f64]) -> MatrixView<'a, f64> {
        MatrixView::new(&weights[self.get_weight_range()], self.input_count, self.unit_count)
    }
}

/// The rows of a block, which has one column per sample.
///
/// First come the inputs of each layer, each set followed by a row of ones, and then the network's
/// outputs. One group of rows per output follows: the derivatives of that output with respect to
/// the net input of every hidden unit and of its own unit (the deltas), and then its residual.
pub(crate) struct NetworkLayout {
    pub(super) hidden_layers: Vec<LayerLayout>,
    pub(super) output_layer: LayerLayout,
    pub(super) feature_count: usize,
    pub(super) weight_count: usize,
    pub(super) rows_per_group: usize,
    pub(super) row_count: usize,
}

impl NetworkLayout {
    /// `sizes` holds the number of features, followed by each layer's number of units.
    pub(crate) fn new(sizes: &[usize], activations: &[Activation]) -> Result<Self> {
        check_size("the number of layer sizes", sizes.len(), activations.len() + 1)?;
        let are_sizes_valid = sizes.iter().all(|size| (1..=usize::from(u16::MAX)).contains(size));
        if activations.is_empty() || !are_sizes_valid {
            return Err(Error::Invalid(format!(
                "layer_sizes is {sizes:?}, expected at least two sizes from 1 to 65535"
            )));
        }
        let activation_row_count = sizes.iter().sum::<usize>() + activations.len();
        let mut layers = Vec::new();
        let mut first_weight = 0;
        let mut first_input_row = 0;
        let mut first_delta_row = activation_row_count;
        for (&[input_size, unit_count], &activation) in sizes.array_windows().zip(activations) {
            let input_count = input_size + 1;
            layers.push(LayerLayout {
                activation,
                input_count,
                unit_count,
                first_weight,
                first_input_row,
                first_delta_row,
            });
            first_weight += input_count * unit_count;
            first_input_row += input_count;
            first_delta_row += unit_count;
        }
        let output_layer = layers.pop().expect("activations is not empty");
        let rows_per_group = output_layer.first_delta_row - activation_row_count + 2;
        Ok(Self {
            hidden_layers: layers,
            output_layer,
            feature_count: sizes[0],
            weight_count: first_weight,
            rows_per_group,
            row_count: activation_row_count + output_layer.unit_count * rows_per_group,
        })
    }

    pub(super) fn iter_layers(&self) -> impl Iterator<Item = &LayerLayout> {
        self.hidden_layers.iter().chain([&self.output_layer])
    }

    pub(super) fn output_count(&self) -> usize {
        self.output_layer.unit_count
    }

    pub(super) fn get_residual_row(&self, output: usize) -> usize {
        self.output_layer.first_delta_row + 1 + output * self.rows_per_group
    }

    /// Yields the indices of the weights that are not biases.
    pub(super) fn iter_penalized_indices(&self) -> impl Iterator<Item = usize> {
        self.iter_layers()
            .flat_map(|layer| layer.first_weight..layer.get_weight_range().end - layer.unit_count)
    }
}
