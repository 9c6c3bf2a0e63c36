//! Agglomerative clustering of a graph, in which only clusters that share an edge may merge.
//!
//! The nodes are the first clusters, and each merge creates the cluster with the next index.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::error::{Error, Result};
use crate::parallel::InterruptPoller;
use crate::storage::allocation::{allocate_filled, allocate_with_capacity};

/// The estimated cycles to queue a candidate and later discard it.
pub(crate) const CYCLES_PER_CANDIDATE: usize = 200;

/// The rule that decides which pair of clusters merges next.
pub(super) trait Linkage {
    /// Returns the cost of merging `pair`, whose shared edges are `cut`.
    fn compute_cost(&self, pair: [usize; 2], cut: Cut) -> f64;

    /// Records that `pair` has become the cluster `merged`.
    fn merge_pair(&mut self, pair: [usize; 2], cut: Cut, merged: usize);

    /// Records that the cut whose heaviest edge is `kept` now includes the cut of `removed`.
    fn merge_cuts(&mut self, _kept: usize, _removed: usize) {}

    fn estimate_cost_cycles(&self) -> usize {
        0
    }
}

/// An undirected graph, with each edge listed once.
#[derive(Clone, Copy)]
pub(crate) struct Graph<'a> {
    pub(crate) node_count: usize,
    pub(crate) edges: &'a [[usize; 2]],
    pub(crate) edge_weights: &'a [f64],
}

/// All edges between two clusters.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) weight: f64,
    pub(super) heaviest_edge: usize,
}

#[derive(Clone, Copy)]
struct Link {
    neighbor: usize,
    cut: Cut,
}

/// Ordered by cost, and then by the cluster indices.
struct MergeCandidate {
    cost: f64,
    cluster: usize,
    link: Link,
}

impl MergeCandidate {
    fn get_pair(&self) -> [usize; 2] {
        [self.link.neighbor, self.cluster]
    }
}

impl Ord for MergeCandidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.cost.total_cmp(&other.cost).then_with(|| self.get_pair().cmp(&other.get_pair()))
    }
}

impl PartialOrd for MergeCandidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for MergeCandidate {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for MergeCandidate {}

/// Merges the cheapest pair until one cluster remains. Returns the index of the heaviest edge
/// between each merged pair, in merge order. These edges form a spanning tree.
pub(super) fn agglomerate(
    graph: Graph,
    linkage: &mut impl Linkage,
    mut poller: InterruptPoller,
) -> Result<Vec<usize>> {
    let cluster_count = (2 * graph.node_count).saturating_sub(1);
    let mut clusters = Clusters::new(graph, cluster_count)?;
    let mut tree_edges = allocate_with_capacity(graph.node_count)?;
    let mut merge_queue = BinaryHeap::<Reverse<MergeCandidate>>::new();
    for cluster in 0..cluster_count {
        while cluster >= graph.node_count + tree_edges.len() {
            let Some(Reverse(candidate)) = merge_queue.pop() else {
                return Err(Error::Invalid("edges must form a connected graph".into()));
            };
            let pair = candidate.get_pair();
            if !pair.iter().any(|&index| clusters.is_merged[index]) {
                linkage.merge_pair(pair, candidate.link.cut, cluster);
                clusters.merge_pair(pair, cluster, graph.edge_weights, linkage)?;
                tree_edges.push(candidate.link.cut.heaviest_edge);
            }
            poller.record_cycles(CYCLES_PER_CANDIDATE)?;
        }
        let links = &clusters.links[cluster];
        let max_length = merge_queue.len() + links.len();
        merge_queue
            .try_reserve(links.len())
            .map_err(|_| create_allocation_error::<MergeCandidate>(max_length))?;
        for &link in links.iter().filter(|link| link.neighbor < cluster) {
            let cost = linkage.compute_cost([link.neighbor, cluster], link.cut);
            merge_queue.push(Reverse(MergeCandidate { cost, cluster, link }));
            poller.record_cycles(CYCLES_PER_CANDIDATE + linkage.estimate_cost_cycles())?;
        }
    }
    Ok(tree_edges)
}

/// One entry per cluster in each field.
struct Clusters {
    is_merged: Vec<bool>,
    /// May include links to clusters that have since been merged.
    links: Vec<Vec<Link>>,
}

impl Clusters {
    fn new(graph: Graph, cluster_count: usize) -> Result<Self> {
        let mut links = allocate_filled(cluster_count, Vec::new())?;
        for (edge, (&[first, second], &weight)) in
            graph.edges.iter().zip(graph.edge_weights).enumerate()
        {
            let link = Link { neighbor: second, cut: Cut { weight, heaviest_edge: edge } };
            try_push(&mut links[first], link)?;
            try_push(&mut links[second], Link { neighbor: first, ..link })?;
        }
        Ok(Self { is_merged: allocate_filled(cluster_count, false)?, links })
    }

    /// Gives the links of `first` and `second` to the unused cluster `merged`.
    fn merge_pair(
        &mut self,
        [first, second]: [usize; 2],
        merged: usize,
        edge_weights: &[f64],
        linkage: &mut impl Linkage,
    ) -> Result {
        self.is_merged[first] = true;
        self.is_merged[second] = true;
        let mut links = std::mem::take(&mut self.links[first]);
        for link in std::mem::take(&mut self.links[second]) {
            try_push(&mut links, link)?;
        }
        links.retain(|link| !self.is_merged[link.neighbor]);
        links.sort_unstable_by_key(|link| (link.neighbor, link.cut.heaviest_edge));
        links.dedup_by(|link, kept| {
            let is_parallel = link.neighbor == kept.neighbor;
            if is_parallel {
                if edge_weights[link.cut.heaviest_edge] > edge_weights[kept.cut.heaviest_edge] {
                    std::mem::swap(link, kept);
                }
                kept.cut.weight += link.cut.weight;
                linkage.merge_cuts(kept.cut.heaviest_edge, link.cut.heaviest_edge);
            }
            is_parallel
        });
        for &link in &links {
            try_push(&mut self.links[link.neighbor], Link { neighbor: merged, ..link })?;
        }
        self.links[merged] = links;
        Ok(())
    }
}

fn try_push(links: &mut Vec<Link>, link: Link) -> Result {
    links.try_reserve(1).map_err(|_| create_allocation_error::<Link>(links.len() + 1))?;
    links.push(link);
    Ok(())
}

fn create_allocation_error<T>(length: usize) -> Error {
    Error::OutOfMemory { row_count: length, column_count: 1, element_size: size_of::<T>() }
}
