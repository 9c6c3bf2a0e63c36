//! The state that training carries from one epoch to the next.

use crate::dispatch;
use crate::error::{Result, check_size};
use crate::kernels::nn::parameter_update::Moments;
use crate::models::feedforward::network::Network;
use crate::models::feedforward::training::epoch::{EpochInputs, EpochTotals};
use crate::models::feedforward::training::optimizer::Optimizer;
use crate::models::feedforward::training::{minibatch, online};
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::matrix::{Matrix, MatrixView};

pub(crate) struct Trainer<'a, T> {
    network: Network<'a, T>,
    optimizer: Optimizer,
    /// One entry per trainable layer.
    moments: Vec<Moments<T>>,
}

/// Each list has one matrix per trainable layer, whose last row belongs to the biases.
pub(crate) struct TrainedState<T> {
    pub(crate) weights: Vec<Matrix<T>>,
    pub(crate) first_moments: Vec<Matrix<T>>,
    /// Empty if the update rule has no second moment.
    pub(crate) second_moments: Vec<Matrix<T>>,
    pub(crate) step_count: u64,
}

impl<'a, T: Float> Trainer<'a, T> {
    /// `first_moments` and `second_moments` each have one saved matrix per trainable layer, or are
    /// empty to start from zero.
    pub(crate) fn new(
        mut network: Network<'a, T>,
        optimizer: Optimizer,
        first_moments: &[MatrixView<T>],
        second_moments: &[MatrixView<T>],
    ) -> Result<Self> {
        network.copy_borrowed_weights()?;
        let layer_count = network.iter_weights().count();
        for saved_moments in [first_moments, second_moments] {
            if !saved_moments.is_empty() {
                check_size("the number of optimizer moments", saved_moments.len(), layer_count)?;
            }
        }
        let mut moments = Vec::with_capacity(layer_count);
        for (index, weights) in network.iter_weights().enumerate() {
            let first = restore_moment(weights, first_moments.get(index).copied())?;
            let second = if optimizer.has_second_moment() {
                restore_moment(weights, second_moments.get(index).copied())?
            } else {
                Matrix::zeros(weights.row_count(), 0)?
            };
            moments.push(Moments { first, second });
        }
        Ok(Self { network, optimizer, moments })
    }

    pub(crate) fn train_epoch(
        &mut self,
        executor: &mut Executor,
        epoch: &EpochInputs<T>,
    ) -> Result<EpochTotals> {
        let Self { network, optimizer, moments } = self;
        epoch.validate(network)?;
        let is_all_dense = network.layers().iter().all(|layer| layer.as_dense().is_some());
        if epoch.batch_size == 1 && is_all_dense {
            let poller = executor.monitor.create_poller();
            dispatch!(simd => online::train_epoch(simd, network, optimizer, moments, epoch, poller))
        } else {
            dispatch!(simd => {
                minibatch::train_epoch(simd, executor, network, optimizer, moments, epoch)
            })
        }
    }

    pub(crate) fn into_state(self) -> TrainedState<T> {
        let mut state = TrainedState {
            weights: self.network.into_weights(),
            first_moments: Vec::new(),
            second_moments: Vec::new(),
            step_count: self.optimizer.step_count(),
        };
        for moments in self.moments {
            state.first_moments.push(moments.first);
            if self.optimizer.has_second_moment() {
                state.second_moments.push(moments.second);
            }
        }
        state
    }
}

/// Returns a copy of `saved_moment`, or zeros in the shape of `weights` if there is none.
fn restore_moment<T: Float>(
    weights: &Matrix<T>,
    saved_moment: Option<MatrixView<T>>,
) -> Result<Matrix<T>> {
    let row_count = weights.row_count();
    let column_count = weights.column_count();
    let Some(moment) = saved_moment else { return Matrix::zeros(row_count, column_count) };
    check_size("the number of rows of an optimizer moment", moment.row_count(), row_count)?;
    check_size(
        "the number of columns of an optimizer moment",
        moment.column_count(),
        column_count,
    )?;
    Matrix::from_view(moment)
}
