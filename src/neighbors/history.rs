//! What one search of some queries leaves for the next search of the same queries, as in the epochs
//! of a fit.
//!
//! After a few searches, while the units still move far, each chunk of queries is sorted by nearest
//! unit. The following searches use `drift_bounds` on the blocks of that order. If they cost more than
//! the selected index, the process starts again after a longer delay.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::counting_sort::{pad_last_block, sort_by_counting};
use super::index::drift_bounds::{self, Block, get_bounds_per_block};
use super::index::drifts::{self, Drifts, Lengths, ScaledUnits};
use super::index::quantized::QuantizedIndex;
use super::refine::{BLOCK_SIZE, NearestResult};
use crate::error::Result;
use crate::parallel::{Executor, RowPlan, SplitRows};
use crate::simd::float::Float;
use crate::storage::allocation::{allocate_zeros, try_collect_vec};
use crate::storage::matrix::MatrixView;
use crate::tuning;

/// The number of searches before the first one that sorts.
const INITIAL_DELAY: usize = 2;
/// The bounds typically exclude all but one in this many units.
const UNITS_PER_SCORED_UNIT: usize = 3;

/// What the next search does.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It uses the selected index, and then sorts if `delay` is 0.
    Unsorted {
        delay: usize,
    },
    /// It scores all units, to obtain the first bounds.
    Sorted,
    Bounded,
}

/// It affects only speed, provided that all searches have the same queries and metric transform.
pub(crate) struct SearchHistory {
    stage: Stage,
    retry_delay: usize,
    /// The number of queries, of queries per chunk, of units and of features.
    shape: [usize; 4],
    /// Their rows are counted from the start of their chunk.
    blocks: Vec<Block>,
    bounds: Vec<Lengths>,
    previous_units: Vec<f64>,
    previous_scale: f64,
}

impl Default for SearchHistory {
    fn default() -> Self {
        Self {
            stage: Stage::Unsorted { delay: INITIAL_DELAY },
            retry_delay: 0,
            shape: [0; 4],
            blocks: Vec::new(),
            bounds: Vec::new(),
            previous_units: Vec::new(),
            previous_scale: 0.0,
        }
    }
}

/// How one search uses the history.
pub(crate) enum HistoryAction<'a, T> {
    None,
    Sort,
    UseBounds { index: &'a QuantizedIndex<T>, drifts: Drifts, cycles: AtomicUsize },
}

/// The history of consecutive queries. It is empty if the search does not use it.
#[derive(Default)]
pub(crate) struct HistoryRows<'a> {
    pub(super) blocks: &'a mut [Block],
    pub(super) bounds: &'a mut [Lengths],
}

impl SearchHistory {
    /// Returns the action of a search whose selected index takes `cycles_per_query`. `plan` divides the
    /// queries into chunks. If the search fails, the next one discards the bounds.
    pub(super) fn start_search<'a, T: Float>(
        &mut self,
        executor: &mut Executor,
        units: MatrixView<T>,
        plan: RowPlan,
        cycles_per_query: usize,
        get_index: impl FnOnce(&mut Executor) -> Result<&'a QuantizedIndex<T>>,
    ) -> Result<HistoryAction<'a, T>> {
        let unit_count = units.row_count();
        let block_count = plan.row_count().div_ceil(BLOCK_SIZE);
        let bounds_per_block = get_bounds_per_block(unit_count);
        let byte_count = block_count.saturating_mul((1 + bounds_per_block) * size_of::<Lengths>());
        let cycles_with_bounds =
            drift_bounds::estimate_cycles(units, unit_count / UNITS_PER_SCORED_UNIT)
                + unit_count * drifts::estimate_cycles_per_unit(units) / plan.row_count().max(1);
        let is_promising = byte_count <= tuning::SEARCH_MAX_HISTORY_BYTES.get()
            && cycles_with_bounds < cycles_per_query;
        let shape = [plan.row_count(), plan.rows_per_chunk(), unit_count, units.column_count()];
        match std::mem::replace(&mut self.stage, Stage::Unsorted { delay: 0 }) {
            Stage::Unsorted { delay: delay @ 1.. } => {
                self.stage = Stage::Unsorted { delay: delay - 1 };
                Ok(HistoryAction::None)
            }
            _ if !is_promising => Ok(HistoryAction::None),
            stage @ (Stage::Sorted | Stage::Bounded) if shape == self.shape => {
                let index = get_index(executor)?;
                let scale = index.scale.to_f64();
                let drifts = if stage == Stage::Sorted {
                    Drifts::create_unbounded(unit_count)?
                } else {
                    let previous =
                        try_collect_vec(self.previous_units.iter().copied().map(T::from_f64))?;
                    let previous = MatrixView::new(&previous, unit_count, units.column_count());
                    let previous = ScaledUnits { units: previous, scale: self.previous_scale };
                    Drifts::measure(executor, previous, ScaledUnits { units, scale })?
                };
                self.previous_units = try_collect_vec(units.data().iter().copied().map(T::to_f64))?;
                self.previous_scale = scale;
                Ok(HistoryAction::UseBounds { index, drifts, cycles: AtomicUsize::new(0) })
            }
            _ => {
                if shape != self.shape {
                    self.blocks = allocate_zeros(block_count, 1)?;
                    self.bounds = allocate_zeros(block_count, bounds_per_block)?;
                    self.shape = shape;
                }
                Ok(HistoryAction::Sort)
            }
        }
    }

    /// Records that the search with this `action` has succeeded.
    pub(super) fn finish_search<T>(&mut self, action: &HistoryAction<T>, cycles_per_query: usize) {
        match action {
            HistoryAction::None => {}
            HistoryAction::Sort => self.stage = Stage::Sorted,
            HistoryAction::UseBounds { drifts, cycles, .. } => {
                self.stage = Stage::Bounded;
                if drifts.is_bounded && cycles.load(Relaxed) > cycles_per_query * self.shape[0] {
                    self.retry_delay = 2 * self.retry_delay + INITIAL_DELAY;
                    self.stage = Stage::Unsorted { delay: self.retry_delay };
                }
            }
        }
    }

    pub(super) fn get_rows<T>(&mut self, action: &HistoryAction<T>) -> HistoryRows<'_> {
        match action {
            HistoryAction::None => HistoryRows::default(),
            _ => HistoryRows { blocks: &mut self.blocks, bounds: &mut self.bounds },
        }
    }
}

impl SplitRows for HistoryRows<'_> {
    /// Each chunk of `plan` but the last must consist of whole blocks.
    fn split_rows(mut self, plan: RowPlan) -> impl Iterator<Item = Self> {
        let bounds_per_block = self.bounds.len().checked_div(self.blocks.len()).unwrap_or(0);
        plan.iter_chunks().map_while(move |rows| {
            let block_count = rows.len().div_ceil(BLOCK_SIZE).min(self.blocks.len());
            Some(Self {
                blocks: self.blocks.split_off_mut(..block_count)?,
                bounds: self.bounds.split_off_mut(..block_count * bounds_per_block)?,
            })
        })
    }
}

impl HistoryRows<'_> {
    /// Groups the queries into blocks by their `results`. The last block repeats its last query.
    pub(super) fn sort_queries<T>(
        &mut self,
        results: &[NearestResult<T>],
        unit_count: usize,
    ) -> Result {
        let mut rows = allocate_zeros(self.blocks.len(), BLOCK_SIZE)?;
        let units = results.iter().map(|result| result.index);
        sort_by_counting(units, &mut allocate_zeros(unit_count, 1)?, &mut rows);
        pad_last_block(&mut rows, results.len());
        for (block, rows) in self.blocks.iter_mut().zip(rows.as_chunks().0) {
            block.rows = *rows;
        }
        // Reading fresh pages before they are written would fault twice.
        self.bounds.fill([0.0; _]);
        Ok(())
    }
}
