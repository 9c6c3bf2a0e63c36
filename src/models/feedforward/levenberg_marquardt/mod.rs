//! Levenberg-Marquardt training of a multilayer perceptron (Hagan and Menhaj, 1994), with optional
//! Bayesian regularization (Foresee and Hagan, 1997).
//!
//! ```text
//! objective   F = ½·‖r‖² + ½·α·‖w‖², where w excludes the biases, which D selects
//! step        (JᵀJ + α·D + μ·I)·s = Jᵀr + α·w
//! damping     μ ← μ / 10 if the weights minus s have a lower F; otherwise μ ← 10·μ, and retry
//! evidence    α ← γ_w / ‖w‖² · ‖r‖² / (n − γ), where γ counts the well-determined parameters
//! ```

mod layout;
mod least_squares;
mod sample_block;
mod tiles;

pub(crate) use self::layout::NetworkLayout;
use self::least_squares::LeastSquaresProblem;
pub(crate) use self::sample_block::Dataset;
use crate::dispatch;
use crate::error::{Result, check_size};
use crate::kernels::cholesky::{back_substitute, factorize_negated};
use crate::parallel::Executor;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::Matrix;

const DAMPING_FACTOR: f64 = 10.0;
const MIN_DAMPING: f64 = 1e-9;
/// Relative to the largest curvature. With more damping, a step is too short to matter.
const MAX_RELATIVE_DAMPING: f64 = 1e10;
/// Relative to the largest curvature. It keeps the bias of a saturated unit from being singular.
const RELATIVE_EVIDENCE_DAMPING: f64 = 1e-12;
/// Relative to the largest curvature. It is reached if the targets are pure noise.
const MAX_RELATIVE_ALPHA: f64 = 1e3;
/// The residuals of the first iterations are not noise. Without this limit on the change of `alpha`
/// per iteration, the evidence rule would shrink the network to a linear one before it has learned.
const MAX_ALPHA_FACTOR: f64 = 1.5;
/// The evidence rule assumes many more residuals than well-determined parameters. With fewer than
/// this many per parameter, it drifts toward a network that interpolates the noise.
const MIN_RESIDUALS_PER_PARAMETER: f64 = 5.0;
/// This many parameters are allowed on any dataset, since a smooth curve can need them all.
const MIN_PARAMETER_LIMIT: f64 = 30.0;

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) max_iteration_count: usize,
    pub(crate) tolerance: f64,
    pub(crate) should_estimate_alpha: bool,
}

/// All that one iteration passes to the next.
pub(crate) struct SolverState {
    /// Each layer's weights in row-major order, followed by its biases.
    pub(crate) weights: Vec<f64>,
    pub(crate) damping: f64,
    pub(crate) alpha: f64,
}

/// The terms of the objective, without the factor ½.
#[derive(Clone, Copy)]
pub(crate) struct Objective {
    pub(crate) squared_error: f64,
    pub(crate) penalty: f64,
}

#[derive(Default)]
pub(crate) struct Report {
    /// The initial objective, followed by the objective after each iteration.
    pub(crate) objectives: Vec<Objective>,
    pub(crate) has_converged: bool,
    /// The last estimate of γ.
    pub(crate) effective_parameter_count: Option<f64>,
}

/// Updates `state` until it has converged, for at most `settings.max_iteration_count` iterations.
pub(crate) fn minimize_squared_error(
    executor: &mut Executor,
    layout: &NetworkLayout,
    dataset: Dataset,
    settings: Settings,
    state: &mut SolverState,
) -> Result<Report> {
    let weight_count = layout.weight_count;
    check_size("the number of weights", state.weights.len(), weight_count)?;
    let mut problem = LeastSquaresProblem::new(executor, layout, dataset)?;
    let mut solver = Solver {
        layout,
        squared_error: problem.compute_squared_error(executor, &state.weights)?,
        problem,
        state,
        system: Matrix::zeros(weight_count, weight_count + 1)?,
        trial_weights: allocate_zeros(weight_count, 1)?,
    };
    let mut factor = Matrix::zeros(weight_count, weight_count + 1)?;
    let sample_count = dataset.sample_weights.map_or(dataset.targets.row_count(), |weights| {
        weights.iter().filter(|&&weight| weight > 0.0).count()
    });

    let mut report = Report { objectives: vec![solver.get_objective()], ..Report::default() };
    for _ in 0..settings.max_iteration_count {
        let weights = &solver.state.weights;
        solver.problem.compute_normal_equations(executor, weights, &mut solver.system)?;
        let previous_alpha = solver.state.alpha;
        if settings.should_estimate_alpha {
            let residual_count = sample_count * layout.output_count();
            let parameter_count = solver.update_alpha(executor, residual_count)?;
            report.effective_parameter_count = parameter_count.or(report.effective_parameter_count);
        }
        let has_stepped =
            !solver.is_stationary(settings.tolerance) && solver.take_step(executor, &mut factor)?;
        let alpha_change = (solver.state.alpha - previous_alpha).abs();
        if !has_stepped && alpha_change <= settings.tolerance.sqrt() * previous_alpha {
            solver.state.alpha = previous_alpha;
            report.has_converged = true;
            break;
        }
        report.objectives.push(solver.get_objective());
    }
    Ok(report)
}

struct Solver<'a> {
    layout: &'a NetworkLayout,
    problem: LeastSquaresProblem<'a>,
    state: &'a mut SolverState,
    squared_error: f64,
    /// The upper triangle of `Jᵀ[J | r]`.
    system: Matrix<f64>,
    trial_weights: Vec<f64>,
}

impl Solver<'_> {
    fn compute_squared_norm(&self, weights: &[f64]) -> f64 {
        self.layout.iter_penalized_indices().map(|index| weights[index].powi(2)).sum()
    }

    fn get_objective(&self) -> Objective {
        let penalty = self.state.alpha * self.compute_squared_norm(&self.state.weights);
        Objective { squared_error: self.squared_error, penalty }
    }

    fn find_max_curvature(&self) -> f64 {
        (0..self.layout.weight_count).map(|index| self.system.row(index)[index]).fold(0.0, f64::max)
    }

    /// Returns whether the cosine between the residuals and every column of the Jacobian is at most
    /// `tolerance`. Unlike the size of the gradient, it does not depend on the units of the data.
    fn is_stationary(&self, tolerance: f64) -> bool {
        let Objective { squared_error, penalty } = self.get_objective();
        let max_ratio = tolerance * tolerance * (squared_error + penalty);
        self.layout.iter_layers().all(|layer| {
            let indices = layer.get_weight_range();
            let first_bias = indices.end - layer.unit_count;
            indices.into_iter().all(|index| {
                let alpha = if index < first_bias { self.state.alpha } else { 0.0 };
                let row = self.system.row(index);
                let gradient = row[self.layout.weight_count] + alpha * self.state.weights[index];
                gradient * gradient <= max_ratio * (row[index] + alpha)
            })
        })
    }

    /// Writes the negated equations of a step with `damping` to the first columns of `factor`.
    fn load_equations(&self, factor: &mut Matrix<f64>, damping: f64) {
        let weight_count = self.layout.weight_count;
        for index in 0..weight_count {
            let row = factor.row_mut(index);
            for (target, source) in row.iter_mut().zip(self.system.row(index)) {
                *target = -source;
            }
            row[index] -= damping;
        }
        for index in self.layout.iter_penalized_indices() {
            let row = factor.row_mut(index);
            row[index] -= self.state.alpha;
            row[weight_count] -= self.state.alpha * self.state.weights[index];
        }
    }

    /// Increases the damping until a step lowers the objective, and returns whether one did.
    fn take_step(&mut self, executor: &mut Executor, factor: &mut Matrix<f64>) -> Result<bool> {
        let current = self.get_objective();
        let max_damping = (MAX_RELATIVE_DAMPING * self.find_max_curvature()).min(f64::MAX);
        let mut damping = self.state.damping.max(MIN_DAMPING);
        while damping <= max_damping {
            self.load_equations(factor, damping);
            if factorize_negated(executor, factor)? {
                dispatch!(simd => back_substitute(simd, factor, &mut self.trial_weights));
                for (trial, weight) in self.trial_weights.iter_mut().zip(&self.state.weights) {
                    *trial = weight - *trial;
                }
                let squared_error =
                    self.problem.compute_squared_error(executor, &self.trial_weights)?;
                let penalty = self.state.alpha * self.compute_squared_norm(&self.trial_weights);
                if squared_error + penalty < current.squared_error + current.penalty {
                    std::mem::swap(&mut self.state.weights, &mut self.trial_weights);
                    self.squared_error = squared_error;
                    self.state.damping = damping / DAMPING_FACTOR;
                    return Ok(true);
                }
            }
            damping *= DAMPING_FACTOR;
        }
        // The problem holds the activations of the last rejected trial.
        self.problem.compute_squared_error(executor, &self.state.weights)?;
        Ok(false)
    }

    /// Applies the evidence rule, and returns γ unless the curvature has overflowed.
    fn update_alpha(
        &mut self,
        executor: &mut Executor,
        residual_count: usize,
    ) -> Result<Option<f64>> {
        let weight_count = self.layout.weight_count;
        let damping = RELATIVE_EVIDENCE_DAMPING * self.find_max_curvature();
        let mut factor = Matrix::zeros(weight_count, 2 * weight_count + 1)?;
        self.load_equations(&mut factor, damping);
        for index in 0..weight_count {
            factor.row_mut(index)[weight_count + 1 + index] = -1.0;
        }
        if !factorize_negated(executor, &mut factor)? {
            return Ok(None);
        }
        // The identity matrix has become U⁻ᵀ, whose squared column norms are the diagonal of A⁻¹.
        let mut variances: Vec<f64> = allocate_zeros(weight_count, 1)?;
        for row in factor.view().iter_rows() {
            for (variance, value) in variances.iter_mut().zip(&row[weight_count + 1..]) {
                *variance += value * value;
            }
        }

        let alpha = self.state.alpha;
        let mut parameter_count: f64 = variances.iter().map(|value| 1.0 - damping * value).sum();
        let mut penalized_count = 0.0;
        for index in self.layout.iter_penalized_indices() {
            parameter_count -= alpha * variances[index];
            penalized_count += 1.0 - (alpha + damping) * variances[index];
        }
        let noise_variance =
            self.squared_error / (residual_count as f64 - parameter_count).max(1.0);
        let parameter_limit =
            (residual_count as f64 / MIN_RESIDUALS_PER_PARAMETER).max(MIN_PARAMETER_LIMIT);
        let overfitting_factor = (parameter_count / parameter_limit).max(1.0).powi(2);
        let squared_norm = self.compute_squared_norm(&self.state.weights);
        let estimate = overfitting_factor * noise_variance * penalized_count / squared_norm;
        // An `alpha` outside this range has no further effect. `max` also discards a NaN.
        let estimate = estimate.max(damping).min(MAX_RELATIVE_ALPHA * self.find_max_curvature());
        // A network with that many parameters is far from linear, and fits noise in a few steps.
        let max_growth = MAX_ALPHA_FACTOR.max(overfitting_factor.powi(3));
        self.state.alpha = estimate.max(alpha / MAX_ALPHA_FACTOR).min(alpha * max_growth);
        Ok(Some(parameter_count))
    }
}
