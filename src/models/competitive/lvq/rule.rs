//! The update rules of learning vector quantization.
//!
//! ```text
//! LVQ1     the nearest prototype moves by ±α·(x − w): + if it has the class of x
//! LVQ2.1   the nearest two move like that, if exactly one has the class of x and x is in the window
//! GLVQ     w₊ += α·g·d₋/(d₊ + d₋)·(x − w₊),   w₋ −= α·g·d₊/(d₊ + d₋)·(x − w₋)
//! ```
//!
//! Here w₊ and w₋ are the nearest prototypes of the same class and of another class, d₊ and d₋ are
//! their squared distances, and `g = sech²(β·μ/2)·min(1, D/(d₊ + d₋))` for `μ = (d₊ − d₋)/(d₊ + d₋)`.
//! The limit D keeps prototypes that have left the data from receding exponentially.

use std::hint::select_unpredictable;

use crate::models::competitive::unit_selection::{Match, Selection};
use crate::storage::matrix::MatrixView;

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    Lvq1,
    Lvq21 { window: f64 },
    Glvq { beta: f64, max_distance_sum: f64 },
}

pub(crate) struct EpochInputs<'a, T> {
    pub(crate) samples: MatrixView<'a, T>,
    pub(crate) sample_classes: &'a [i64],
    pub(crate) unit_classes: &'a [i64],
    /// The row of `samples` for each step.
    pub(crate) order: &'a [i64],
    pub(crate) rule: Rule,
    /// One value for all samples, or one for each.
    pub(crate) learning_rates: &'a [f64],
}

pub(crate) struct EpochResult<T> {
    pub(crate) weights: Vec<T>,
    /// The number of samples that were misclassified just before their update.
    pub(crate) error_count: usize,
}

/// The update for one sample: `w += rate·(x − w)` for each of the first `move_count` matches.
pub(super) struct Update {
    pub(super) rates: [f64; 2],
    pub(super) move_count: usize,
    pub(super) is_misclassified: bool,
}

impl<'a, T> EpochInputs<'a, T> {
    #[inline(always)]
    pub(super) fn get_selection(&self) -> Selection<'a> {
        let Self { unit_classes, sample_classes, .. } = *self;
        match self.rule {
            Rule::Lvq1 => Selection::Nearest,
            Rule::Lvq21 { .. } => Selection::NearestTwo,
            Rule::Glvq { .. } => Selection::ByClass { unit_classes, sample_classes },
        }
    }

    #[inline(always)]
    pub(super) fn compute_update(&self, row: usize, matches: [Match; 2]) -> Update {
        let [first, second] = matches;
        let class = self.sample_classes[row];
        let learning_rate = self.learning_rates[row.min(self.learning_rates.len() - 1)];
        let is_first_correct = first.is_found() && self.unit_classes[first.unit] == class;
        let is_misclassified = !is_first_correct || second.distance < first.distance;
        // A selection between floats would compile to a branch.
        let sign_bit = select_unpredictable(is_first_correct, 0, (-0.0_f64).to_bits());
        let signed_rate = f64::from_bits(learning_rate.to_bits() ^ sign_bit);
        let no_update = Update { rates: [0.0; 2], move_count: 0, is_misclassified };
        match self.rule {
            Rule::Lvq1 => Update { rates: [signed_rate, 0.0], move_count: 1, is_misclassified },
            _ if !(first.is_found() && second.is_found()) => no_update,
            Rule::Lvq21 { window } => {
                let min_ratio = ((1.0 - window) / (1.0 + window)).powi(2);
                let is_second_correct = self.unit_classes[second.unit] == class;
                let is_in_window = first.distance > min_ratio * second.distance;
                let move_count =
                    2 * usize::from(is_in_window && is_first_correct != is_second_correct);
                Update { rates: [signed_rate, -signed_rate], move_count, is_misclassified }
            }
            Rule::Glvq { beta, max_distance_sum } => {
                let distance_sum = first.distance + second.distance;
                if distance_sum == 0.0 {
                    return no_update;
                }
                let mu = (first.distance - second.distance) / distance_sum;
                let damping = (max_distance_sum / distance_sum).min(1.0);
                let rate = learning_rate * damping / 2.0;
                let exponential = (-beta * mu.abs()).exp();
                let gain = 4.0 * exponential / (1.0 + exponential).powi(2);
                let rates = [rate * (1.0 - mu) * gain, -rate * (1.0 + mu) * gain];
                Update { rates, move_count: 2, is_misclassified }
            }
        }
    }
}
