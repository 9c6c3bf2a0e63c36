//! The rules that update a weight w from its gradient g, with learning rate α.
//!
//! ```text
//! momentum   v ← μ·v − α·g                       w += v, or for Nesterov w += μ·v − α·g
//! Adam       m ← β₁·m + (1 − β₁)·g
//!            v ← β₂·v + (1 − β₂)·g²              w −= α·√(1 − β₂ᵗ)/(1 − β₁ᵗ) · m/(√v + ε)
//! ```
//!
//! The moments of Adam (Kingma and Ba, 2015) are stored without their factors `1 − β`, which are
//! folded into α and ε instead.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::kernels::nn::parameter_update::{GradientBlock, ParameterBlock};
use crate::simd::float::Float;
use crate::simd::math::STEPS_PER_FLUSH;

/// The lower bound of βᵗ. It is negligible in `1 − βᵗ`, and keeps βᵗ from becoming subnormal.
const MIN_BETA_POWER: f64 = 1e-30;

/// `F` is `f64` in the configuration, and the float type of the weights in a [`Step`].
#[derive(Clone, Copy)]
pub(crate) enum UpdateRule<F = f64> {
    Momentum {
        momentum: F,
    },
    Nesterov {
        momentum: F,
    },
    Adam {
        beta_1: F,
        beta_2: F,
        epsilon: F,
    },
    /// Leaves the weights unchanged, and adds the gradient of every sample to the first moment.
    AccumulateGradient,
}

pub(crate) struct Optimizer {
    rule: UpdateRule,
    learning_rate: f64,
    step_count: u64,
    /// β₁ᵗ and β₂ᵗ, where t is `step_count`. Only Adam uses them.
    beta_powers: [f64; 2],
}

impl Optimizer {
    /// `step_count` is the number of steps that earlier epochs have taken.
    pub(crate) fn new(rule: UpdateRule, learning_rate: f64, step_count: u64) -> Self {
        let beta_powers = match rule {
            UpdateRule::Adam { beta_1, beta_2, .. } => {
                [beta_1, beta_2].map(|beta| beta.powf(step_count as f64))
            }
            _ => [0.0; 2],
        };
        Self { rule, learning_rate, step_count, beta_powers }
    }

    pub(super) fn step_count(&self) -> u64 {
        self.step_count
    }

    pub(super) fn has_second_moment(&self) -> bool {
        matches!(self.rule, UpdateRule::Adam { .. })
    }

    /// Advances to the next step, on a batch of `sample_count` samples. The step adds
    /// `weight_decay · w` to the gradient of each weight, but not to that of the biases.
    #[inline(always)]
    pub(super) fn next_step<T: Float>(
        &mut self,
        weight_decay: f64,
        sample_count: usize,
    ) -> Step<T> {
        self.step_count += 1;
        let mut gradient_scale = -self.learning_rate;
        let rule = match self.rule {
            UpdateRule::AccumulateGradient => {
                // The gradient is the mean over the batch, and this rule needs the sum.
                gradient_scale = sample_count as f64;
                UpdateRule::AccumulateGradient
            }
            UpdateRule::Momentum { momentum } => {
                UpdateRule::Momentum { momentum: T::from_f64(momentum) }
            }
            UpdateRule::Nesterov { momentum } => {
                UpdateRule::Nesterov { momentum: T::from_f64(momentum) }
            }
            UpdateRule::Adam { beta_1, beta_2, epsilon } => {
                let [beta_1_power, beta_2_power] = &mut self.beta_powers;
                *beta_1_power = (*beta_1_power * beta_1).max(MIN_BETA_POWER);
                *beta_2_power = (*beta_2_power * beta_2).max(MIN_BETA_POWER);
                let first_correction = (1.0 - beta_1) / (1.0 - *beta_1_power);
                let second_correction = (1.0 - beta_2) / (1.0 - *beta_2_power);
                gradient_scale = gradient_scale * first_correction / second_correction.sqrt();
                UpdateRule::Adam {
                    beta_1: T::from_f64(beta_1),
                    beta_2: T::from_f64(beta_2),
                    epsilon: T::from_f64(epsilon / (1.0 - beta_2).sqrt()),
                }
            }
        };
        Step {
            rule,
            gradient_scale: T::from_f64(gradient_scale),
            weight_decay: T::from_f64(weight_decay),
            penalty_factor: weight_decay / 2.0 * sample_count as f64,
            should_flush: self.step_count.is_multiple_of(STEPS_PER_FLUSH as u64),
        }
    }
}

/// The coefficients of one update of all weights.
#[derive(Clone, Copy)]
pub(super) struct Step<T> {
    rule: UpdateRule<T>,
    /// The negated learning rate, including Adam's bias correction, or the batch size for
    /// [`UpdateRule::AccumulateGradient`].
    gradient_scale: T,
    weight_decay: T,
    /// Multiplied by the sum of the squared weights, this is the batch's total L2 penalty.
    pub(super) penalty_factor: f64,
    /// Whether [`ParameterBlock::flush_tiny_values`] must run after this step.
    pub(super) should_flush: bool,
}

impl<T: Float> Step<T> {
    /// Updates the rows that `weight_gradient` covers, and the biases if `bias_gradient` is given.
    #[inline(never)]
    #[simd]
    pub(super) fn apply<S: Simd>(
        &self,
        simd: S,
        parameters: &mut ParameterBlock<T>,
        weight_gradient: GradientBlock<T>,
        bias_gradient: Option<&[T]>,
    ) {
        self.update_rows(simd, parameters, weight_gradient, self.weight_decay);
        if let Some(values) = bias_gradient {
            let first_row = parameters.bias_row;
            let gradient = GradientBlock { first_row, values, stride: 0, row_factors: &[T::ONE] };
            self.update_rows(simd, parameters, gradient, T::ZERO);
        }
    }

    #[inline(always)]
    fn update_rows<S: Simd>(
        self,
        simd: S,
        parameters: &mut ParameterBlock<T>,
        gradient: GradientBlock<T>,
        weight_decay: T,
    ) {
        let gradient_scale = self.gradient_scale;
        match self.rule {
            UpdateRule::AccumulateGradient => parameters.update(
                simd,
                gradient,
                #[inline(always)]
                |weight, gradient, [sum]| (weight, [gradient.mul_add(gradient_scale, sum)]),
            ),
            UpdateRule::Momentum { momentum } => parameters.update(
                simd,
                gradient,
                #[inline(always)]
                |weight, gradient, [velocity]| {
                    let scaled_gradient = weight.mul_add(weight_decay, gradient) * gradient_scale;
                    let velocity = velocity.mul_add(momentum, scaled_gradient);
                    (weight + velocity, [velocity])
                },
            ),
            UpdateRule::Nesterov { momentum } => parameters.update(
                simd,
                gradient,
                #[inline(always)]
                |weight, gradient, [velocity]| {
                    let scaled_gradient = weight.mul_add(weight_decay, gradient) * gradient_scale;
                    let velocity = velocity.mul_add(momentum, scaled_gradient);
                    (weight + velocity.mul_add(momentum, scaled_gradient), [velocity])
                },
            ),
            UpdateRule::Adam { beta_1, beta_2, epsilon } => parameters.update(
                simd,
                gradient,
                #[inline(always)]
                |weight, gradient, [first_moment, second_moment]| {
                    let gradient = weight.mul_add(weight_decay, gradient);
                    let first_moment = first_moment.mul_add(beta_1, gradient);
                    // Adding the smallest normal number keeps the moment from becoming subnormal.
                    let decayed = second_moment.mul_add(beta_2, T::from_f64(T::MIN_POSITIVE));
                    let second_moment = gradient.mul_add(gradient, decayed);
                    let change = first_moment * gradient_scale / (second_moment.sqrt() + epsilon);
                    (weight + change, [first_moment, second_moment])
                },
            ),
        }
    }
}
