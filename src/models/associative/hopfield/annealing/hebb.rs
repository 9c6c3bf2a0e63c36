//! Hebb weights with few patterns, for which a weight matrix would waste memory and time.

use std::ops::Range;

use super::group::ReadGroup;
use super::lane_group::LaneGroup;
use super::problem::{GroupFactory, GroupPlan, IsingProblem};
use super::quantization::{IntegerType, Quantization};
use crate::error::{Result, check_size};
use crate::kernels::annealing::field_integer::FieldInteger;
use crate::kernels::annealing::hebb_fields::HebbFields;
use crate::parallel::Executor;
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::matrix::MatrixView;
use crate::tuning;

struct HebbCouplings<T> {
    /// One row per unit, with its spin in each pattern as a lane mask.
    pattern_spins: Vec<i8>,
    step: T,
    base_fields: Vec<T>,
}

impl IsingProblem {
    /// `patterns` has one row per unit, with its value −1 or +1 in each pattern.
    pub(crate) fn from_patterns(
        executor: &mut Executor,
        patterns: MatrixView<i8>,
        thresholds: &[f64],
    ) -> Result<Self> {
        let unit_count = patterns.row_count();
        check_size("the length of thresholds", thresholds.len(), unit_count)?;
        let quantization = Quantization::for_integer_weights(patterns.column_count(), thresholds);
        let couplings = match quantization.integer_type {
            IntegerType::I64 => {
                create_couplings::<i64>(executor, patterns, thresholds, quantization)
            }
            _ => create_couplings::<i32>(executor, patterns, thresholds, quantization),
        }?;
        Ok(Self { unit_count, quantization, couplings })
    }
}

fn create_couplings<T: FieldInteger>(
    executor: &mut Executor,
    patterns: MatrixView<i8>,
    thresholds: &[f64],
    quantization: Quantization,
) -> Result<Box<dyn GroupFactory>> {
    let mut poller = executor.monitor.create_poller();
    let mut pattern_sums = allocate_zeros::<i64>(patterns.column_count(), 1)?;
    for values in patterns.iter_rows() {
        for (sum, &value) in pattern_sums.iter_mut().zip(values) {
            *sum += i64::from(value);
        }
        poller.record_cycles(values.len())?;
    }
    let unit_weight = quantization.quantize(1.0);
    let mut base_fields = allocate_zeros(thresholds.len(), 1)?;
    for (unit, values) in patterns.iter_rows().enumerate() {
        let terms = pattern_sums.iter().zip(values).map(|(sum, &value)| sum * i64::from(value) - 1);
        let field = unit_weight * terms.sum::<i64>() - quantization.quantize(thresholds[unit]);
        base_fields[unit] = T::wrapping_from_i64(field);
        poller.record_cycles(values.len())?;
    }
    let pattern_spins = try_collect_vec(patterns.data().iter().map(|&value| -i8::from(value < 0)))?;
    let step = T::wrapping_from_i64(-2 * unit_weight);
    Ok(Box::new(HebbCouplings { pattern_spins, step, base_fields }))
}

impl<T: FieldInteger> GroupFactory for HebbCouplings<T> {
    fn plan_groups(&self, _read_count: usize, _thread_count: usize) -> GroupPlan {
        let visit_cycles = tuning::ANNEALING_CYCLES_PER_LANE_VISIT.get();
        let sweep_cycles = self.base_fields.len() * visit_cycles + 4 * self.pattern_spins.len();
        GroupPlan { uses_lanes: true, reads_per_group: T::LANES, sweep_cycles }
    }

    fn create_group(
        &self,
        plan: GroupPlan,
        reads: Range<usize>,
    ) -> Result<Box<dyn ReadGroup + '_>> {
        let unit_count = self.base_fields.len();
        let pattern_count = self.pattern_spins.len() / unit_count;
        let pattern_spins = MatrixView::new(&self.pattern_spins, unit_count, pattern_count);
        let fields = HebbFields::new(pattern_spins, self.step)?;
        Ok(Box::new(LaneGroup::new(fields, &self.base_fields, reads.start, plan.sweep_cycles)?))
    }
}
