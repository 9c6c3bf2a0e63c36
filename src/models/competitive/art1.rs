//! ART1 with fast learning, on packed bits.
//!
//! ```text
//! J = argmax_j |x ∧ t_j| / (1 + |t_j|)   among the templates with |x ∧ t_j| / |x| ≥ ρ
//! t_J ← x ∧ t_J                          or a new template x, if none qualifies
//! ```
//!
//! Training first classifies a block of samples in parallel. It then visits them in order, and
//! corrects each result for the templates that have changed within the block.

use fearless_simd::{i32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::binary::packbits::read_packed_matrix;
use crate::kernels::binary::panels::{BitPanels, PANEL_ROWS};
use crate::kernels::binary::popcount::{compute_dot_products, count_ones};
use crate::parallel::{Executor, InterruptPoller, RowPlan};
use crate::storage::allocation::{allocate_filled, allocate_with_capacity, allocate_zeros};
use crate::storage::bit_matrix::{BitMatrix, iter_set_bits};
use crate::storage::matrix::MatrixView;
use crate::{dispatch, tuning};

/// A template, and the number of set bits that it shares with a sample.
#[derive(Clone, Copy)]
struct Match {
    cluster: usize,
    overlap: i32,
}

pub(crate) struct Art1 {
    vigilance: f64,
    /// One row per cluster, followed by unused capacity.
    templates: BitMatrix,
    /// The same rows, in the layout of the popcount kernel.
    panels: BitPanels,
    /// The number of set bits of each template.
    sizes: Vec<i32>,
}

impl Art1 {
    /// Reads `packed_templates`, and reserves memory for at most `capacity` clusters in total.
    pub(crate) fn new(
        executor: &mut Executor,
        packed_templates: MatrixView<u8>,
        bit_count: usize,
        vigilance: f64,
        capacity: usize,
    ) -> Result<Self> {
        let rows = read_packed_matrix(executor, packed_templates, bit_count)?;
        let capacity = capacity.max(rows.row_count());
        let mut network = Self {
            vigilance,
            templates: BitMatrix::zeros(capacity, bit_count)?,
            panels: BitPanels::zeros(capacity, bit_count)?,
            sizes: allocate_with_capacity(capacity)?,
        };
        rows.view().iter_rows().for_each(|row| network.append_template(row));
        Ok(network)
    }

    /// Returns the templates in the format of `np.packbits`.
    pub(crate) fn pack_templates(&self) -> Result<Vec<u8>> {
        let byte_count = self.templates.column_count().div_ceil(8);
        let mut packed = allocate_with_capacity(self.sizes.len() * byte_count)?;
        for row in self.templates.view().iter_rows().take(self.sizes.len()) {
            let bytes = row.iter().flat_map(|word| word.reverse_bits().to_be_bytes());
            packed.extend(bytes.take(byte_count));
        }
        Ok(packed)
    }

    /// Writes the cluster of each row of `samples` to `labels`, or −1 if no template qualifies.
    pub(crate) fn predict(
        &self,
        executor: &mut Executor,
        samples: MatrixView<u32>,
        labels: &mut [i64],
    ) -> Result {
        executor.map_rows_init(
            RowPlan::new(samples.row_count(), self.estimate_search_cycles()),
            (samples, labels),
            || allocate_zeros(self.sizes.len().div_ceil(PANEL_ROWS), PANEL_ROWS),
            |dot_products, (samples, labels), _| {
                for (sample, label) in samples.iter_rows().zip(labels) {
                    let best = dispatch!(simd => self.search(simd, sample, dot_products));
                    *label = best.map_or(-1, |best| best.cluster as i64);
                }
                Ok(())
            },
        )
    }

    /// Presents each row of `samples` once, and returns the cluster that learned it, or −1.
    pub(crate) fn train_epoch(
        &mut self,
        executor: &mut Executor,
        samples: MatrixView<u32>,
    ) -> Result<Vec<i64>> {
        let mut labels = allocate_zeros(1, samples.row_count())?;
        let mut workspace = TrainingWorkspace {
            dot_products: self.panels.allocate_dot_products()?,
            changed_clusters: allocate_with_capacity(self.templates.row_count())?,
            has_changed: allocate_filled(self.templates.row_count(), false)?,
            poller: executor.monitor.create_poller(),
        };
        let block_length = tuning::ART1_SAMPLES_PER_BLOCK.get().max(1);
        for (block, labels) in samples.row_chunks(block_length).zip(labels.chunks_mut(block_length))
        {
            self.predict(executor, block, labels)?;
            dispatch!(simd => self.train_block(simd, block, labels, &mut workspace))?;
            executor.monitor.check_interrupt()?;
        }
        Ok(labels)
    }

    /// Learns `samples` in order. On entry, `labels` holds their clusters before any update.
    #[simd]
    fn train_block<S: Simd>(
        &mut self,
        simd: S,
        samples: MatrixView<u32>,
        labels: &mut [i64],
        workspace: &mut TrainingWorkspace,
    ) -> Result {
        let TrainingWorkspace { dot_products, changed_clusters, has_changed, poller } = workspace;
        for (sample, label) in samples.iter_rows().zip(labels) {
            let predicted = usize::try_from(*label).ok();
            let correction_cycles = (changed_clusters.len() + 1) * (sample.len() / 2 + 4);
            let best = if predicted.is_some_and(|cluster| has_changed[cluster])
                || correction_cycles > self.estimate_search_cycles()
            {
                poller.record_cycles(self.estimate_search_cycles())?;
                self.search(simd, sample, dot_products)
            } else {
                poller.record_cycles(correction_cycles)?;
                let min_overlap = self.compute_min_overlap(count_ones(sample));
                let mut best = None;
                for &cluster in predicted.iter().chain(changed_clusters.iter()) {
                    let overlap = count_common_bits(sample, self.templates.view().row(cluster));
                    if overlap >= min_overlap {
                        best = Some(self.choose_better(best, Match { cluster, overlap }));
                    }
                }
                best
            };

            let has_capacity = self.sizes.len() < self.templates.row_count();
            let cluster = match best {
                Some(Match { cluster, overlap }) if overlap == self.sizes[cluster] => {
                    *label = cluster as i64;
                    continue;
                }
                Some(Match { cluster, .. }) => {
                    self.update_template(cluster, sample, |template, sample| template & sample);
                    cluster
                }
                None if has_capacity && count_ones(sample) > 0 => {
                    self.append_template(sample);
                    self.sizes.len() - 1
                }
                None => {
                    *label = -1;
                    continue;
                }
            };
            *label = cluster as i64;
            if !std::mem::replace(&mut has_changed[cluster], true) {
                changed_clusters.push(cluster);
            }
        }
        changed_clusters.drain(..).for_each(|cluster| has_changed[cluster] = false);
        Ok(())
    }

    /// Returns the best template for `sample` among all that pass the vigilance test.
    #[simd]
    fn search<S: Simd>(&self, simd: S, sample: &[u32], dot_products: &mut [i32]) -> Option<Match> {
        let dot_products = &mut dot_products[..self.sizes.len().next_multiple_of(PANEL_ROWS)];
        // Over the set bits of the sample, the ±1 dot product is 2·overlap − sample_size.
        compute_dot_products(simd, &self.panels, 0, sample, sample, dot_products);
        let sample_size = count_ones(sample);
        let min_dot_product = 2 * self.compute_min_overlap(sample_size) - sample_size;
        let mut best = None;
        for (panel, values) in dot_products.as_chunks::<PANEL_ROWS>().0.iter().enumerate() {
            // Unused rows are empty, and never reach the minimum overlap of 1.
            let mask = i32x16::load_array_ref(simd, values).simd_ge(min_dot_product).to_bitmask();
            for lane in iter_set_bits(mask) {
                let overlap = (values[lane] + sample_size) >> 1;
                let cluster = panel * PANEL_ROWS + lane;
                best = Some(self.choose_better(best, Match { cluster, overlap }));
            }
        }
        best
    }

    /// Compares the choice values exactly, by cross-multiplication. The lower cluster wins a tie.
    #[inline(always)]
    fn choose_better(&self, best: Option<Match>, candidate: Match) -> Match {
        let Some(best) = best else { return candidate };
        let candidate_score =
            i64::from(candidate.overlap) * i64::from(1 + self.sizes[best.cluster]);
        let best_score = i64::from(best.overlap) * i64::from(1 + self.sizes[candidate.cluster]);
        let is_better = candidate_score + i64::from(candidate.cluster < best.cluster) > best_score;
        if is_better { candidate } else { best }
    }

    /// Returns the smallest positive overlap for which `overlap / sample_size >= vigilance`.
    #[inline(always)]
    fn compute_min_overlap(&self, sample_size: i32) -> i32 {
        // The product is rounded, so the quotient decides: 0.28 · 25 exceeds 7, but 7 / 25 passes.
        let overlap = (self.vigilance * f64::from(sample_size)) as i32;
        let is_sufficient = f64::from(overlap) / f64::from(sample_size) >= self.vigilance;
        (overlap + i32::from(!is_sufficient)).max(1)
    }

    #[inline(always)]
    fn estimate_search_cycles(&self) -> usize {
        self.sizes.len() * (self.templates.column_count() + 32) / 128 + 60
    }

    #[inline(always)]
    fn append_template(&mut self, row: &[u32]) {
        self.sizes.push(0);
        self.update_template(self.sizes.len() - 1, row, |_, word| word);
    }

    #[inline(always)]
    fn update_template(&mut self, cluster: usize, row: &[u32], combine: impl Fn(u32, u32) -> u32) {
        let template = &mut self.templates.words_mut()[cluster * row.len()..][..row.len()];
        for (word, &other) in template.iter_mut().zip(row) {
            *word = combine(*word, other);
        }
        self.sizes[cluster] = count_ones(template);
        self.panels.set_row(cluster, template);
    }
}

struct TrainingWorkspace<'a> {
    dot_products: Vec<i32>,
    /// The templates that have changed within the block, as a list and as flags.
    changed_clusters: Vec<usize>,
    has_changed: Vec<bool>,
    poller: InterruptPoller<'a>,
}

#[inline(always)]
fn count_common_bits(first: &[u32], second: &[u32]) -> i32 {
    let pairs = first.as_chunks::<2>().0.iter().zip(second.as_chunks::<2>().0);
    pairs.map(|(a, b)| count_ones(&[a[0] & b[0], a[1] & b[1]])).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_become_intersections() {
        Executor::run_uninterrupted(1, |executor| {
            let packed = MatrixView::new(&[0b1100_0000, 0b0001_0000, 0b1000_0000, 0], 4, 1);
            let samples = read_packed_matrix(executor, packed, 4).unwrap();
            let mut network = Art1::new(executor, MatrixView::new(&[], 0, 1), 4, 0.4, 3).unwrap();
            assert_eq!(network.train_epoch(executor, samples.view()).unwrap(), [0, 1, 0, -1]);
            assert_eq!(network.pack_templates().unwrap(), [0b1000_0000, 0b0001_0000]);
        });
    }
}
