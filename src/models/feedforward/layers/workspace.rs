//! What the workspaces of all layer kinds have in common.

use std::ops::Range;

use crate::error::Result;
use crate::simd::float::Float;
use crate::storage::matrix::Matrix;

/// The use that a layer's workspace is allocated for.
#[derive(Clone, Copy)]
pub(crate) struct WorkspaceConfig {
    pub(crate) row_capacity: usize,
    /// `None` in prediction.
    pub(crate) gradient_groups: Option<GradientGroups>,
    pub(crate) is_first_layer: bool,
}

impl WorkspaceConfig {
    pub(super) fn is_training(self) -> bool {
        self.gradient_groups.is_some()
    }

    /// Whether `backward` will run. The gradient with respect to the network's inputs is unused.
    pub(super) fn needs_input_gradient(self) -> bool {
        self.is_training() && !self.is_first_layer
    }

    /// Returns the row count of a buffer that only training uses.
    pub(super) fn get_training_row_capacity(self) -> usize {
        if self.is_training() { self.row_capacity } else { 0 }
    }
}

/// How the rows of a batch are grouped into partial gradients.
#[derive(Clone, Copy)]
pub(crate) struct GradientGroups {
    pub(crate) rows_per_group: usize,
    /// Whether dense layers compute partial gradients. Convolutions always do.
    pub(crate) includes_dense_layers: bool,
}

/// The gradient of a layer's weights, summed separately over each group of consecutive rows.
pub(crate) struct PartialGradients<T> {
    rows_per_group: usize,
    gradients: Vec<Matrix<T>>,
}

impl<T: Float> PartialGradients<T> {
    pub(super) fn new(
        weights: &Matrix<T>,
        row_capacity: usize,
        groups: GradientGroups,
    ) -> Result<Self> {
        let gradients = (0..row_capacity.div_ceil(groups.rows_per_group))
            .map(|_| Matrix::zeros(weights.row_count(), weights.column_count()))
            .collect::<Result<_>>()?;
        Ok(Self { rows_per_group: groups.rows_per_group, gradients })
    }

    /// Returns the gradients of the groups that cover the first `row_count` rows.
    #[inline(always)]
    pub(crate) fn get_gradients(&self, row_count: usize) -> &[Matrix<T>] {
        &self.gradients[..row_count.div_ceil(self.rows_per_group)]
    }

    /// Yields the rows and the gradient of each group in the first `row_count` rows.
    #[inline(always)]
    pub(super) fn iter_groups_mut(
        &mut self,
        row_count: usize,
    ) -> impl Iterator<Item = (Range<usize>, &mut Matrix<T>)> {
        let rows_per_group = self.rows_per_group;
        let first_rows = (0..row_count).step_by(rows_per_group);
        let groups = first_rows.map(move |first| first..row_count.min(first + rows_per_group));
        groups.zip(&mut self.gradients)
    }
}
