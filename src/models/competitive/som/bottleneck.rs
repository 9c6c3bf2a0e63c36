//! A linkage that merges across a bottleneck of the graph last.
//!
//! The *cut* of two clusters is the weight of the edges between them, and the *width* of a cluster
//! estimates the cut between its own two halves. At each scale of a density estimate, their
//! *saddle* is the highest density on those edges, and a cluster's *peak* is its highest density.
//!
//! ```text
//! affinity of a and b    cut · √(saddle + 1) · (n_a + n_b)^(2/3) / (n_a · n_b)      for sizes n
//! width of their union   max(cut, (n_a · width_a + n_b · width_b) / (n_a + n_b))
//! ```
//!
//! The *evidence* for a bottleneck adds two log-likelihood ratios: that the cut is below both
//! widths, which finds narrow gaps, and that the saddle is below both peaks, which finds shallow
//! valleys. It subtracts the ratio that the cut is far above the smaller width.
//!
//! Pairs merge in order of decreasing affinity, and bottlenecks follow in order of increasing
//! evidence. The affinity keeps the clusters of similar size, so that a cut is comparable to the
//! widths. Its saddle, at a coarse scale, merges dense regions first, so borders end up in valleys.

use super::agglomeration::{Cut, Graph, Linkage, agglomerate};
use crate::error::{Error, Result, check_size};
use crate::parallel::InterruptPoller;
use crate::storage::allocation::{allocate_with_capacity, try_collect_vec};
use crate::storage::matrix::{Matrix, MatrixView};

const NODE_WIDTH_PER_SIZE: f64 = 0.75;
const AFFINITY_EXPONENT: f64 = 2.0 / 3.0;
/// The ratio of cut to width under the null hypothesis.
const NULL_CUT_RATIO: f64 = 0.6;
/// Added to a cut in the test, because a few edges weigh about 0 by chance.
const CUT_OFFSET: f64 = 0.3;
const CUT_EVIDENCE_FACTOR: f64 = 1.45;
/// A cut above this multiple of the width is evidence against a bottleneck.
const WIDE_CUT_RATIO: f64 = 1.5;
/// The ratio of saddle to peak under the null hypothesis.
const NULL_SADDLE_RATIO: f64 = 0.94;
/// The limit of a density's mean over its variance, which is reached in four dimensions.
const MAX_PRECISION: f64 = 4.0;
/// The evidence above which a cut is a bottleneck.
const MIN_EVIDENCE: f64 = 2.6;

/// Kernel-weighted sample counts, with one column per scale. Each doubles the kernel's variance.
#[derive(Clone, Copy)]
pub(crate) struct Densities<'a> {
    pub(crate) nodes: MatrixView<'a, f64>,
    /// At the midpoints.
    pub(crate) edges: MatrixView<'a, f64>,
}

/// The two clusters of one merge.
#[derive(Clone, Copy)]
pub(crate) struct Merge {
    pub(crate) cut: f64,
    pub(crate) min_width: f64,
    pub(crate) min_size: f64,
    /// 0 unless the cut is a bottleneck.
    pub(crate) evidence: f64,
}

#[derive(Clone, Copy)]
struct Cluster {
    size: f64,
    width: f64,
}

struct BottleneckLinkage {
    clusters: Vec<Cluster>,
    /// One row per cluster.
    peaks: Matrix<f64>,
    /// One row per edge, which serves the cut that it is the heaviest edge of.
    saddles: Matrix<f64>,
    merges: Vec<Merge>,
}

/// Returns the edge of `graph` for each merge, and its statistics, in merge order. All sizes, edge
/// weights and node densities must be positive.
pub(crate) fn compute_bottleneck_tree(
    graph: Graph,
    node_sizes: &[f64],
    densities: Densities,
    poller: InterruptPoller,
) -> Result<(Vec<usize>, Vec<Merge>)> {
    let node_count = graph.node_count;
    let Densities { nodes, edges } = densities;
    check_size("the length of node_sizes", node_sizes.len(), node_count)?;
    check_size("the number of rows in node_densities", nodes.row_count(), node_count)?;
    check_size("the number of rows in edge_densities", edges.row_count(), graph.edges.len())?;
    check_size("the number of scales", edges.column_count(), nodes.column_count())?;
    if nodes.column_count() == 0 {
        return Err(Error::Invalid("node_densities must have at least 1 scale; got 0".into()));
    }
    // The second half is overwritten by the merges.
    let sizes = (0..2 * node_count).map(|index| node_sizes[index % node_count]);
    let clusters = sizes.map(|size| Cluster { size, width: NODE_WIDTH_PER_SIZE * size });
    let mut linkage = BottleneckLinkage {
        clusters: try_collect_vec(clusters)?,
        peaks: copy_rows(nodes, 2 * node_count)?,
        saddles: copy_rows(edges, edges.row_count())?,
        merges: allocate_with_capacity(node_count)?,
    };
    let tree_edges = agglomerate(graph, &mut linkage, poller)?;
    Ok((tree_edges, linkage.merges))
}

/// Returns `source` followed by rows of zeros, up to `row_count` rows.
fn copy_rows(source: MatrixView<f64>, row_count: usize) -> Result<Matrix<f64>> {
    let mut matrix = Matrix::zeros(row_count, source.column_count())?;
    for index in 0..source.row_count() {
        matrix.row_mut(index).copy_from_slice(source.row(index));
    }
    Ok(matrix)
}

/// Returns the log-likelihood ratio that the Poisson count `low` is below `null_ratio · high`.
fn compute_log_ratio(low: f64, high: f64, null_ratio: f64) -> f64 {
    if low >= null_ratio * high {
        return 0.0;
    }
    let expected_high = (low + high) / (1.0 + null_ratio);
    let expected_low = null_ratio * expected_high;
    let low_term = if low > 0.0 { low * (low / expected_low).ln() } else { 0.0 };
    low_term + high * (high / expected_high).ln()
}

impl BottleneckLinkage {
    /// Returns the evidence for a bottleneck, and 0 for any other cut.
    fn compute_evidence(&self, [first, second]: [usize; 2], cut: Cut) -> f64 {
        let min_width = self.clusters[first].width.min(self.clusters[second].width);
        let cut_evidence = compute_log_ratio(cut.weight + CUT_OFFSET, min_width, NULL_CUT_RATIO);
        let saddles = self.saddles.row(cut.heaviest_edge);
        let get_min_peak =
            |scale: usize| self.peaks.row(first)[scale].min(self.peaks.row(second)[scale]);
        let mut valley_evidence = 0.0_f64;
        for (scale, &saddle) in saddles.iter().enumerate().skip(1) {
            let peak = get_min_peak(scale);
            // A density's variance is the sum of the squared kernel, which is the previous scale.
            let precision = (peak / get_min_peak(scale - 1)).min(MAX_PRECISION);
            let log_ratio = compute_log_ratio(saddle, peak, NULL_SADDLE_RATIO);
            valley_evidence = valley_evidence.max(precision * log_ratio);
        }
        let counterevidence = compute_log_ratio(min_width, cut.weight, WIDE_CUT_RATIO.recip());
        let evidence = CUT_EVIDENCE_FACTOR * cut_evidence + valley_evidence - counterevidence;
        if evidence > MIN_EVIDENCE { evidence } else { 0.0 }
    }
}

impl Linkage for BottleneckLinkage {
    fn compute_cost(&self, pair: [usize; 2], cut: Cut) -> f64 {
        let evidence = self.compute_evidence(pair, cut);
        if evidence > 0.0 {
            return evidence;
        }
        let [first_size, second_size] = pair.map(|index| self.clusters[index].size);
        let saddles = self.saddles.row(cut.heaviest_edge);
        let density_factor = (saddles[saddles.len() * 2 / 3] + 1.0).sqrt();
        let size_factor = (first_size + second_size).powf(AFFINITY_EXPONENT);
        -cut.weight * density_factor * size_factor / (first_size * second_size)
    }

    fn merge_pair(&mut self, pair: [usize; 2], cut: Cut, merged: usize) {
        let [first, second] = pair.map(|index| self.clusters[index]);
        self.merges.push(Merge {
            cut: cut.weight,
            min_width: first.width.min(second.width),
            min_size: first.size.min(second.size),
            evidence: self.compute_evidence(pair, cut),
        });
        let size = first.size + second.size;
        let mean_width = (first.size * first.width + second.size * second.width) / size;
        self.clusters[merged] = Cluster { size, width: cut.weight.max(mean_width) };
        for (scale, &saddle) in self.saddles.row(cut.heaviest_edge).iter().enumerate() {
            let [first_peak, second_peak] = pair.map(|index| self.peaks.row(index)[scale]);
            self.peaks.row_mut(merged)[scale] = first_peak.max(second_peak).max(saddle);
        }
    }

    fn merge_cuts(&mut self, kept: usize, removed: usize) {
        for scale in 0..self.saddles.column_count() {
            let saddle = self.saddles.row(kept)[scale].max(self.saddles.row(removed)[scale]);
            self.saddles.row_mut(kept)[scale] = saddle;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parallel::Executor;

    /// Returns the order in which a chain of four nodes merges, and which merges are bottlenecks.
    fn merge_chain(middle_weight: f64, middle_density: f64) -> (Vec<usize>, Vec<bool>) {
        let edges = [[0, 1], [1, 2], [2, 3]];
        let edge_weights = [20.0, middle_weight, 18.0];
        let graph = Graph { node_count: 4, edges: &edges, edge_weights: &edge_weights };
        let edge_densities = [40.0, 40.0, middle_density, middle_density, 40.0, 40.0];
        let densities = Densities {
            nodes: MatrixView::new(&[40.0; 8], 4, 2),
            edges: MatrixView::new(&edge_densities, 3, 2),
        };
        let (tree_edges, merges) = Executor::run_uninterrupted(1, |executor| {
            compute_bottleneck_tree(graph, &[20.0; 4], densities, executor.monitor.create_poller())
        })
        .unwrap();
        (tree_edges, merges.iter().map(|merge| merge.evidence > 0.0).collect())
    }

    #[test]
    fn light_edge_is_a_bottleneck() {
        assert_eq!(merge_chain(0.5, 40.0), (vec![0, 2, 1], vec![false, false, true]));
    }

    #[test]
    fn density_valley_is_a_bottleneck() {
        assert_eq!(merge_chain(20.0, 10.0), (vec![0, 2, 1], vec![false, false, true]));
    }
}
