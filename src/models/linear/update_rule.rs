//! The learning rules, their stop conditions and their learning-rate schedules.

use std::num::NonZero;

#[derive(Clone, Copy)]
pub(crate) enum UpdateRule {
    Hebb,
    Perceptron {
        threshold: f64,
    },
    /// Converges when no weight changes by `tolerance` or more in an epoch.
    Delta {
        tolerance: f64,
    },
    /// Updates groups of `hidden_count` units together; see `madaline`.
    Madaline {
        hidden_count: NonZero<usize>,
    },
}

/// The effect of one sample on one unit.
pub(super) struct Update {
    /// The multiple of the sample that is added to the unit's weights.
    pub(super) factor: f64,
    pub(super) loss: f64,
}

impl UpdateRule {
    /// Returns the number of consecutive units that share a target.
    pub(crate) fn get_units_per_output(self) -> usize {
        if let Self::Madaline { hidden_count } = self { hidden_count.get() } else { 1 }
    }

    #[inline(always)]
    pub(super) fn compute_update(self, learning_rate: f64, target: f64, net_input: f64) -> Update {
        match self {
            Self::Hebb => {
                let is_misclassified = (net_input >= 0.0) != (target > 0.0);
                Update { factor: learning_rate * target, loss: f64::from(is_misclassified) }
            }
            Self::Perceptron { threshold } if target * net_input > threshold => {
                Update { factor: 0.0, loss: 0.0 }
            }
            Self::Perceptron { .. } => Update { factor: learning_rate * target, loss: 1.0 },
            Self::Delta { .. } | Self::Madaline { .. } => {
                let error = target - net_input;
                Update { factor: learning_rate * error, loss: error * error }
            }
        }
    }

    pub(super) fn has_converged(self, epoch_loss: f64, max_weight_change: f64) -> bool {
        match self {
            Self::Hebb => true,
            Self::Perceptron { .. } | Self::Madaline { .. } => epoch_loss == 0.0,
            Self::Delta { tolerance } => max_weight_change < tolerance,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum LearningRate {
    Constant(f64),
    /// `initial·2^(−t/half_life) + min(initial, tail_scale/t)` at step t. The first term approaches
    /// the least-squares weights quickly, and the second guarantees convergence to them.
    Decaying {
        initial: f64,
        half_life: f64,
        tail_scale: f64,
    },
}

/// The learning rate is constant for this many steps, which amortizes its computation.
pub(super) const STEPS_PER_RATE_UPDATE: u64 = 16;

impl LearningRate {
    #[inline]
    pub(super) fn evaluate_at(self, step: u64) -> f64 {
        let t = (step - step % STEPS_PER_RATE_UPDATE) as f64;
        match self {
            Self::Constant(learning_rate) => learning_rate,
            Self::Decaying { initial, half_life, tail_scale } => {
                initial * (-t / half_life).exp2() + initial.min(tail_scale / t)
            }
        }
    }
}
