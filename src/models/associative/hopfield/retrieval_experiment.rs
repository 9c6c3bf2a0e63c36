//! Independent trials, each of which stores new random patterns and retrieves the first one.

use super::couplings::Couplings;
use super::dynamics::sampling::{AcceptanceRule, ChainConfig, Simulation, VisitOrder};
use super::dynamics::{Recall, UpdateOrder, run_dynamics};
use super::learning_rules::{LearningRule, learn_weights};
use super::network::{Hopfield, Weights};
use crate::error::Result;
use crate::kernels::binary::random::generate_random_bits;
use crate::models::associative::coding::{Coding, OffValue};
use crate::models::associative::patterns::Patterns;
use crate::models::associative::thresholds::TieRule;
use crate::parallel::{Executor, ProgressMonitor, RowPlan};
use crate::random::RandomStream;
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::bit_matrix::BitMatrix;
use crate::storage::matrix::MatrixView;

const ESTIMATED_CYCLES_PER_TRIAL: usize = 100_000;
/// The index of the pattern that each trial retrieves.
const TARGET_PATTERN: usize = 0;

// The keys that derive independent random streams from the seed of a trial.
const PATTERN_KEY: u64 = 0;
const CUE_KEY: u64 = 1;
const DYNAMICS_KEY: u64 = 2;

pub(crate) struct Trial {
    pub(crate) unit_count: usize,
    pub(crate) pattern_count: usize,
    /// The number of units in which the cue differs from the target pattern.
    pub(crate) flip_count: usize,
    pub(crate) temperature: f64,
    /// Distinguishes trials whose other parameters are equal.
    pub(crate) repetition: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Zeroable)]
pub(crate) struct TrialResult {
    /// The final overlap with the target pattern, divided by the unit count.
    pub(crate) overlap: f64,
    pub(crate) sweep_count: i64,
    /// Whether the final state is a fixed point. Always false at a positive temperature.
    pub(crate) converged: bool,
}

pub(crate) struct RetrievalExperiment {
    /// `None` selects Hebb's rule.
    pub(crate) rule: Option<LearningRule>,
    pub(crate) seed: u64,
    /// The sweep limit at temperature 0.
    pub(crate) max_sweeps: usize,
    /// The number of sweeps at a positive temperature.
    pub(crate) thermal_sweep_count: usize,
}

impl RetrievalExperiment {
    pub(crate) fn run(
        &self,
        executor: &mut Executor,
        trials: &[Trial],
    ) -> Result<Vec<TrialResult>> {
        let mut results = allocate_zeros(trials.len(), 1)?;
        let monitor = executor.monitor;
        let plan = RowPlan::new(trials.len(), ESTIMATED_CYCLES_PER_TRIAL).with_progress(1);
        executor.map_rows(plan, (trials, &mut results[..]), |(trials, results), _| {
            // A nested monitor forwards interrupts, but keeps the progress within a trial out of
            // the count of completed trials.
            let should_continue = |_| monitor.check_interrupt().is_ok();
            let trial_monitor = ProgressMonitor::new(&should_continue);
            for (trial, result) in trials.iter().zip(results) {
                *result = self.run_trial(&mut Executor::new(1, &trial_monitor), trial)?;
            }
            Ok(())
        })?;
        Ok(results)
    }

    fn run_trial(&self, executor: &mut Executor, trial: &Trial) -> Result<TrialResult> {
        let Trial { unit_count, pattern_count, flip_count, .. } = *trial;
        let trial_seed = self.derive_trial_seed(trial);
        let pattern_seed = derive_seed(trial_seed, PATTERN_KEY);
        let bits = generate_random_bits(executor, pattern_count, unit_count, pattern_seed)?;
        let patterns = Patterns::new(executor, bits)?;
        let cue = create_cue(&patterns.bits, flip_count, trial_seed)?;
        let cue = MatrixView::new(&cue, 1, unit_count);

        let couplings =
            self.rule.map(|rule| build_couplings(executor, rule, &patterns.bits)).transpose()?;
        let (weights, temperature) = match &couplings {
            Some(couplings) => (Weights::Real(couplings), trial.temperature),
            // Integer Hebb weights lack the factor 1/N, so the temperature is scaled instead.
            None => (Weights::Hebb(&patterns), trial.temperature * unit_count as f64),
        };
        let network = Hopfield {
            weights,
            coding: Coding::for_sign_arrays(OffValue::MinusOne),
            thresholds: &weights.create_thresholds(&[0.0], TieRule::Keep)?,
            input_strength: 0.0,
        };

        let seed = derive_seed(trial_seed, DYNAMICS_KEY);
        if temperature == 0.0 {
            let order = UpdateOrder::Random { seed };
            let recall = Recall { order, max_sweeps: self.max_sweeps, snapshot_count: 1 };
            let result = run_dynamics(executor, &network, cue, &recall)?;
            Ok(TrialResult {
                overlap: compute_target_overlap(&patterns.bits, &result.snapshots),
                sweep_count: result.sweep_counts[0],
                converged: result.periods[0] == 1,
            })
        } else {
            let rule = AcceptanceRule::Glauber;
            let simulation = Simulation {
                config: ChainConfig { rule, order: VisitOrder::Random, seed },
                sweep_count: self.thermal_sweep_count,
                temperatures: MatrixView::new(std::slice::from_ref(&temperature), 1, 1),
                patterns: &patterns.bits,
                tracked_patterns: MatrixView::new(&[TARGET_PATTERN as u32], 1, 1),
                snapshot_interval: None,
            };
            let result = run_dynamics(executor, &network, cue, &simulation)?;
            Ok(TrialResult {
                overlap: compute_target_overlap(&patterns.bits, &result.states),
                sweep_count: self.thermal_sweep_count as i64,
                converged: false,
            })
        }
    }

    /// Derives a seed from the parameters, so a trial's result is independent of the other trials.
    fn derive_trial_seed(&self, trial: &Trial) -> u64 {
        let keys = [
            trial.unit_count as u64,
            trial.pattern_count as u64,
            trial.flip_count as u64,
            trial.temperature.to_bits(),
            trial.repetition,
        ];
        keys.into_iter().fold(self.seed, derive_seed)
    }
}

fn derive_seed(seed: u64, key: u64) -> u64 {
    RandomStream::new(seed, key).sample_below(usize::MAX) as u64
}

/// Returns the signs of the target pattern with `flip_count` random units flipped.
fn create_cue(patterns: &BitMatrix, flip_count: usize, trial_seed: u64) -> Result<Vec<i8>> {
    let unit_count = patterns.column_count();
    let mut packed_flips = allocate_zeros(unit_count.div_ceil(8), 1)?;
    let mut stream = RandomStream::new(trial_seed, CUE_KEY);
    stream.set_random_bits(flip_count, unit_count, &mut packed_flips);
    try_collect_vec((0..unit_count).map(|unit| {
        let flip_bit = packed_flips[unit / 8] >> (7 - unit % 8) & 1;
        patterns.get_sign(TARGET_PATTERN, unit) * (1 - 2 * flip_bit as i8)
    }))
}

fn compute_target_overlap(patterns: &BitMatrix, state: &[i8]) -> f64 {
    let products =
        (0..state.len()).map(|unit| state[unit] * patterns.get_sign(TARGET_PATTERN, unit));
    f64::from(products.map(i32::from).sum::<i32>()) / state.len() as f64
}

fn build_couplings(
    executor: &mut Executor,
    rule: LearningRule,
    patterns: &BitMatrix,
) -> Result<Couplings> {
    let weights = learn_weights(executor, rule, patterns, None)?;
    Couplings::from_dense(executor, weights)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_retrieves_target_at_low_load() {
        let trials = [0.0, 0.05].map(|temperature| Trial {
            unit_count: 200,
            pattern_count: 4,
            flip_count: 20,
            temperature,
            repetition: 0,
        });
        for rule in [None, Some(LearningRule::Storkey), Some(LearningRule::PseudoInverse)] {
            let experiment =
                RetrievalExperiment { rule, seed: 0, max_sweeps: 50, thermal_sweep_count: 20 };
            let results =
                Executor::run_uninterrupted(2, |executor| experiment.run(executor, &trials));
            let expected = [
                TrialResult { overlap: 1.0, sweep_count: 2, converged: true },
                TrialResult { overlap: 1.0, sweep_count: 20, converged: false },
            ];
            assert_eq!(results.unwrap(), expected);
        }
    }
}
