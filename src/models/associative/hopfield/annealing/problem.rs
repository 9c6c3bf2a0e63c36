//! A problem in integer form, and the choice of its layout and of the kind of its read groups.

use std::ops::Range;

use super::cached_group::{CachedGroup, Steps};
use super::group::ReadGroup;
use super::lane_group::LaneGroup;
use super::quantization::{IntegerType, Quantization, Terms};
use crate::error::Result;
use crate::kernels::annealing::dense_steps::DenseSteps;
use crate::kernels::annealing::field_integer::FieldInteger;
use crate::kernels::annealing::sparse_steps::SparseSteps;
use crate::parallel::Executor;
use crate::storage::allocation::{allocate_with_capacity, allocate_zeros};
use crate::tuning;

/// More reads than this would push the local fields of a group out of the L2 cache.
const MAX_READS_PER_CACHED_GROUP: usize = 32;

pub(crate) struct IsingProblem {
    pub(super) unit_count: usize,
    pub(super) quantization: Quantization,
    pub(super) couplings: Box<dyn GroupFactory>,
}

impl IsingProblem {
    /// Chooses the layout that is fastest for `read_count` reads. It supports any other count too.
    pub(crate) fn new(executor: &mut Executor, terms: Terms, read_count: usize) -> Result<Self> {
        let quantization = Quantization::new(executor, terms)?;
        let create_couplings = match quantization.integer_type {
            IntegerType::I8 => create_couplings::<i8>,
            IntegerType::I16 => create_couplings::<i16>,
            IntegerType::I32 => create_couplings::<i32>,
            IntegerType::I64 => create_couplings::<i64>,
        };
        let couplings = create_couplings(executor, terms, quantization, read_count)?;
        Ok(Self { unit_count: terms.thresholds.len(), quantization, couplings })
    }

    /// Returns the change in energy for a total cost of 1.
    pub(super) fn get_energy_per_cost(&self) -> f64 {
        2.0 * self.quantization.quantum
    }

    /// Returns five standard deviations of the rounding error of an energy difference.
    pub(crate) fn estimate_energy_error(&self) -> f64 {
        let Quantization { quantum, is_exact, term_count, .. } = self.quantization;
        if is_exact { 0.0 } else { 2.0 * quantum * (term_count as f64).sqrt() }
    }
}

/// How the reads of a run are divided into groups.
#[derive(Clone, Copy)]
pub(super) struct GroupPlan {
    pub(super) uses_lanes: bool,
    pub(super) reads_per_group: usize,
    /// The estimated cycles of one sweep of one group.
    pub(super) sweep_cycles: usize,
}

impl GroupPlan {
    pub(super) fn estimate_elapsed_cycles(self, read_count: usize, thread_count: usize) -> usize {
        read_count.div_ceil(self.reads_per_group).div_ceil(thread_count) * self.sweep_cycles
    }
}

/// Integer couplings of any type.
pub(super) trait GroupFactory: Send + Sync {
    fn plan_groups(&self, read_count: usize, thread_count: usize) -> GroupPlan;

    /// `reads` are indices in a batch.
    fn create_group(&self, plan: GroupPlan, reads: Range<usize>)
    -> Result<Box<dyn ReadGroup + '_>>;
}

struct IntegerCouplings<T> {
    steps: Steps<T>,
    /// The local fields, including the thresholds, when all spins are +1.
    base_fields: Vec<T>,
    term_count: usize,
}

fn create_couplings<T: FieldInteger>(
    executor: &mut Executor,
    terms: Terms,
    quantization: Quantization,
    read_count: usize,
) -> Result<Box<dyn GroupFactory>> {
    let unit_count = terms.thresholds.len();
    let term_count = quantization.term_count;
    let mut base_fields = allocate_zeros::<T>(unit_count, 1)?;
    executor.map_rows(terms.plan_rows(), base_fields.as_mut_slice(), |base_fields, chunk| {
        for (base_field, unit) in base_fields.iter_mut().zip(chunk.rows) {
            let mut sum = quantization.quantize(-terms.thresholds[unit]);
            terms.visit_weights(unit, |_, weight| sum += quantization.quantize(weight));
            *base_field = T::wrapping_from_i64(sum);
        }
        Ok(())
    })?;

    let compute_step = |weight| T::wrapping_from_i64(-2 * quantization.quantize(weight));
    let thread_count = executor.choose_thread_count(usize::MAX, 1);
    let [sparse_cycles, dense_cycles] = [false, true].map(|is_dense| {
        plan_groups::<T>(is_dense, unit_count, term_count, read_count, thread_count)
            .estimate_elapsed_cycles(read_count, thread_count)
    });
    let max_dense_length = term_count.saturating_mul(tuning::ANNEALING_MAX_DENSE_PADDING.get());
    let steps = if dense_cycles < sparse_cycles && unit_count.pow(2) <= max_dense_length {
        Steps::Dense(DenseSteps::new(executor, unit_count, |unit, row| {
            terms.visit_weights(unit, |column, weight| {
                row[column] = compute_step(weight).add_wrapping(row[column]);
            });
        })?)
    } else {
        let mut steps = SparseSteps::with_capacity(unit_count, term_count)?;
        let mut entries = allocate_with_capacity(unit_count)?;
        let mut poller = executor.monitor.create_poller();
        for unit in 0..unit_count {
            entries.clear();
            terms.visit_weights(unit, |column, weight| {
                entries.push((column as u32, compute_step(weight)));
            });
            steps.push_row(&entries);
            poller.record_cycles(terms.plan_rows().estimated_cycles() / unit_count)?;
        }
        Steps::Sparse(steps)
    };
    Ok(Box::new(IntegerCouplings { steps, base_fields, term_count }))
}

impl<T: FieldInteger> GroupFactory for IntegerCouplings<T> {
    fn plan_groups(&self, read_count: usize, thread_count: usize) -> GroupPlan {
        let is_dense = matches!(self.steps, Steps::Dense(_));
        plan_groups::<T>(
            is_dense,
            self.base_fields.len(),
            self.term_count,
            read_count,
            thread_count,
        )
    }

    fn create_group(
        &self,
        plan: GroupPlan,
        reads: Range<usize>,
    ) -> Result<Box<dyn ReadGroup + '_>> {
        Ok(match &self.steps {
            Steps::Sparse(steps) if plan.uses_lanes => {
                Box::new(LaneGroup::new(steps, &self.base_fields, reads.start, plan.sweep_cycles)?)
            }
            steps => {
                let read_cycles = plan.sweep_cycles / plan.reads_per_group;
                Box::new(CachedGroup::new(steps, &self.base_fields, reads, read_cycles)?)
            }
        })
    }
}

/// Returns the plan with the lowest estimated time for a layout.
fn plan_groups<T: FieldInteger>(
    is_dense: bool,
    unit_count: usize,
    term_count: usize,
    read_count: usize,
    thread_count: usize,
) -> GroupPlan {
    let row_cycles =
        if is_dense { unit_count * size_of::<T>() / 40 } else { term_count / unit_count };
    let flip_cycles = tuning::ANNEALING_CYCLES_PER_FLIP.get() + row_cycles;
    let read_cycles = unit_count * flip_cycles / tuning::ANNEALING_VISITS_PER_FLIP.get().max(1);
    let reads_per_group = read_count.div_ceil(thread_count).clamp(1, MAX_READS_PER_CACHED_GROUP);
    let sweep_cycles = reads_per_group * read_cycles + 2 * unit_count;
    let cached_plan = GroupPlan { uses_lanes: false, reads_per_group, sweep_cycles };

    let visit_cycles = tuning::ANNEALING_CYCLES_PER_LANE_VISIT.get();
    let sweep_cycles = unit_count * visit_cycles + 2 * term_count;
    let lane_plan = GroupPlan { uses_lanes: true, reads_per_group: T::LANES, sweep_cycles };
    let estimate_cycles = |plan: GroupPlan| plan.estimate_elapsed_cycles(read_count, thread_count);
    if is_dense || estimate_cycles(cached_plan) < estimate_cycles(lane_plan) {
        cached_plan
    } else {
        lane_plan
    }
}
