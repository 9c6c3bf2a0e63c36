//! Fritzke's growing neural gas.
//!
//! For each sample, the winner and its neighbors move toward the sample, the winner's edges age, and
//! the edge to the second-nearest unit is renewed. Old edges and isolated units are removed. At a
//! fixed interval, a unit is inserted where the accumulated error is largest.

mod graph;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::moving_prototypes::MovingPrototypes;
use super::unit_selection::Selection;
use crate::dispatch;
use crate::error::{Error, Result, check_indices, check_size};
use crate::parallel::Executor;
use crate::simd::float::Float;
use crate::storage::allocation::allocate_with_capacity;
use crate::storage::matrix::MatrixView;
pub(crate) use graph::EdgeList;
use graph::Graph;

/// The factor on the errors of the two units between which a unit is inserted.
const INSERTION_ERROR_FACTOR: f64 = 0.5;

#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub(crate) max_units: usize,
    pub(crate) learning_rate: f64,
    pub(crate) neighbor_learning_rate: f64,
    pub(crate) max_edge_age: i64,
    pub(crate) insertion_interval: std::num::NonZeroUsize,
    pub(crate) error_decay: f64,
}

pub(crate) struct InitialState<'a, T> {
    pub(crate) weights: MatrixView<'a, T>,
    pub(crate) errors: &'a [f64],
    pub(crate) edges: EdgeList<&'a [i64]>,
    /// The number of steps of all earlier epochs.
    pub(crate) step_count: usize,
}

pub(crate) struct EpochResult<T> {
    pub(crate) weights: Vec<T>,
    pub(crate) errors: Vec<f64>,
    pub(crate) edges: EdgeList<Vec<i64>>,
    /// The mean squared distance from a sample to its winner, just before the update.
    pub(crate) loss: f64,
}

struct NeuralGas<T> {
    config: Config,
    prototypes: MovingPrototypes<'static, T>,
    graph: Graph,
    errors: Vec<f64>,
    steps_until_insertion: usize,
    /// The units that the current step has left without edges.
    isolated_units: Vec<usize>,
    /// The reciprocal of the number of steps in the epoch.
    loss_factor: f64,
    loss: f64,
}

/// Runs one step for each row of `samples` in `order`.
pub(crate) fn train_epoch<T: Float>(
    executor: &mut Executor,
    config: Config,
    state: &InitialState<T>,
    samples: MatrixView<T>,
    order: &[i64],
) -> Result<EpochResult<T>> {
    let unit_count = state.weights.row_count();
    check_size(
        "the column count of samples",
        samples.column_count(),
        state.weights.column_count(),
    )?;
    check_size("the length of errors", state.errors.len(), unit_count)?;
    check_indices("order", order, samples.row_count())?;
    let interval = config.insertion_interval;
    let capacity = (unit_count + order.len() / interval + 1).min(config.max_units).max(unit_count);
    let mut gas = NeuralGas {
        config,
        prototypes: MovingPrototypes::new(
            executor,
            state.weights,
            capacity,
            Selection::NearestTwo,
        )?,
        graph: Graph::new(unit_count, capacity, &state.edges)?,
        errors: allocate_with_capacity(capacity)?,
        steps_until_insertion: interval.get() - state.step_count % interval,
        isolated_units: allocate_with_capacity(capacity)?,
        loss_factor: 1.0 / order.len() as f64,
        loss: 0.0,
    };
    gas.errors.extend(state.errors);
    let mut remaining_order = order;
    while !remaining_order.is_empty() {
        let block_length = gas.prototypes.scan_block(executor, samples, remaining_order)?;
        let step_count = dispatch!(simd => gas.train_block(simd, block_length))?;
        remaining_order = &remaining_order[step_count..];
    }
    Ok(EpochResult {
        weights: gas.prototypes.into_weights(),
        errors: gas.errors,
        edges: gas.graph.into_edge_list()?,
        loss: gas.loss,
    })
}

impl<T: Float> NeuralGas<T> {
    /// Runs the steps of a block until one inserts or removes a unit, and returns their number.
    #[simd]
    fn train_block<S: Simd>(&mut self, simd: S, block_length: usize) -> Result<usize> {
        // The decay of all errors is applied once per block.
        let mut pending_decay = 1.0;
        let mut step_count = 0;
        let mut has_changed_units = false;
        while step_count < block_length && !has_changed_units {
            self.adapt_to_sample(simd, step_count, pending_decay)?;
            has_changed_units = !self.isolated_units.is_empty();
            if has_changed_units {
                self.remove_isolated_units();
            }
            self.steps_until_insertion -= 1;
            if self.steps_until_insertion == 0 {
                self.steps_until_insertion = self.config.insertion_interval.get();
                has_changed_units |= self.try_insert_unit()?;
            }
            pending_decay *= self.config.error_decay;
            step_count += 1;
        }
        for error in &mut self.errors {
            let decayed = *error * pending_decay;
            *error = if decayed < f64::MIN_POSITIVE { 0.0 } else { decayed };
        }
        Ok(step_count)
    }

    #[inline(always)]
    fn adapt_to_sample<S: Simd>(&mut self, simd: S, lane: usize, pending_decay: f64) -> Result {
        let [first, second] = self.prototypes.find_matches(simd, lane);
        if !second.is_found() {
            return Err(Error::Invalid("weights must have at least 2 finite rows".to_owned()));
        }
        let winner = first.unit;
        self.errors[winner] += first.distance / pending_decay;
        self.loss += first.distance * self.loss_factor;
        self.prototypes.move_unit(simd, winner, lane, T::from_f64(self.config.learning_rate));
        let neighbor_rate = T::from_f64(self.config.neighbor_learning_rate);
        for edge in self.graph.get_edges(winner) {
            self.prototypes.move_unit(simd, edge.neighbor, lane, neighbor_rate);
        }

        self.graph.increment_ages(winner);
        self.graph.set_edge(winner, second.unit, 0)?;
        for edge_index in (0..self.graph.get_edges(winner).len()).rev() {
            let edge = self.graph.get_edges(winner)[edge_index];
            if self.graph.get_age(winner, edge) > self.config.max_edge_age {
                self.graph.remove_edge(winner, edge.neighbor);
                if self.graph.get_edges(edge.neighbor).is_empty() {
                    self.isolated_units.push(edge.neighbor);
                }
            }
        }
        Ok(())
    }

    fn remove_isolated_units(&mut self) {
        // In descending order, no removal changes the index of a later one.
        self.isolated_units.sort_unstable();
        while let Some(unit) = self.isolated_units.pop() {
            self.prototypes.swap_remove(unit);
            self.graph.swap_remove(unit);
            self.errors.swap_remove(unit);
        }
    }

    /// Inserts a unit between the unit with the largest error and its neighbor with the largest
    /// error. Returns false if the network is full.
    fn try_insert_unit(&mut self) -> Result<bool> {
        if self.errors.len() >= self.config.max_units {
            return Ok(false);
        }
        let compare = |&a: &usize, &b: &usize| {
            self.errors[a].total_cmp(&self.errors[b]).then_with(|| b.cmp(&a))
        };
        let unit = (0..self.errors.len()).max_by(compare).unwrap_or_default();
        let neighbors = self.graph.get_edges(unit).iter().map(|edge| edge.neighbor);
        let Some(neighbor) = neighbors.max_by(compare) else { return Ok(false) };
        self.prototypes.insert_midpoint(unit, neighbor);
        self.graph.split_edge(unit, neighbor)?;
        self.errors[unit] *= INSERTION_ERROR_FACTOR;
        self.errors[neighbor] *= INSERTION_ERROR_FACTOR;
        self.errors.push(self.errors[unit]);
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn insertion_splits_the_edge_at_its_midpoint() {
        let config = Config {
            max_units: 3,
            learning_rate: 0.5,
            neighbor_learning_rate: 0.0,
            max_edge_age: 5,
            insertion_interval: std::num::NonZeroUsize::MIN,
            error_decay: 1.0,
        };
        let state = InitialState {
            weights: MatrixView::new(&[0.0_f64, 9.0], 2, 1),
            errors: &[0.0; 2],
            edges: EdgeList { units: &[], ages: &[] },
            step_count: 0,
        };
        let samples = MatrixView::new(&[2.0], 1, 1);
        let result = Executor::run_uninterrupted(1, |executor| {
            train_epoch(executor, config, &state, samples, &[0]).unwrap()
        });
        assert_eq!(result.weights, [1.0, 9.0, 5.0]);
        assert_eq!(result.errors, [2.0, 0.0, 2.0]);
        assert_eq!(result.edges.units, [0, 2, 1, 2]);
    }
}
