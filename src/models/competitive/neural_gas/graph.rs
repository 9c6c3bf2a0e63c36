//! The edges of a growing neural gas, with their ages.

use crate::error::{Error, Result, check_indices, check_size};
use crate::storage::allocation::{allocate_filled, allocate_with_capacity};

/// One direction of an edge.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub(super) neighbor: usize,
    /// The edge's age is the sum of the win counts of its two units minus this. A win therefore
    /// ages all edges of a unit without a write to any of them.
    age_offset: i64,
}

#[derive(Clone, Default)]
struct Node {
    edges: Vec<Edge>,
    win_count: i64,
}

pub(super) struct Graph {
    nodes: Vec<Node>,
}

/// Each edge once, as two consecutive elements of `units` and one of `ages`.
pub(crate) struct EdgeList<V> {
    pub(crate) units: V,
    pub(crate) ages: V,
}

impl Graph {
    /// Builds a graph of `unit_count` units that can grow to `capacity` units.
    pub(super) fn new(
        unit_count: usize,
        capacity: usize,
        edges: &EdgeList<&[i64]>,
    ) -> Result<Self> {
        check_size("the size of edges", edges.units.len(), 2 * edges.ages.len())?;
        check_indices("edges", edges.units, unit_count)?;
        let mut graph = Self { nodes: allocate_filled(capacity, Node::default())? };
        graph.nodes.truncate(unit_count);
        for (&[first, second], &age) in edges.units.as_chunks().0.iter().zip(edges.ages) {
            if first == second {
                return Err(Error::Invalid(format!("edges connects unit {first} to itself")));
            }
            graph.set_edge(first as usize, second as usize, age)?;
        }
        Ok(graph)
    }

    /// Returns the edges in lexicographic order, with the lower unit first.
    pub(super) fn into_edge_list(mut self) -> Result<EdgeList<Vec<i64>>> {
        let degree_sum: usize = self.nodes.iter().map(|node| node.edges.len()).sum();
        let mut units = allocate_with_capacity(degree_sum)?;
        let mut ages = allocate_with_capacity(degree_sum / 2)?;
        for unit in 0..self.nodes.len() {
            self.nodes[unit].edges.sort_unstable_by_key(|edge| edge.neighbor);
            for &edge in self.get_edges(unit).iter().filter(|edge| edge.neighbor > unit) {
                units.extend([unit as i64, edge.neighbor as i64]);
                ages.push(self.get_age(unit, edge));
            }
        }
        Ok(EdgeList { units, ages })
    }

    #[inline]
    pub(super) fn get_edges(&self, unit: usize) -> &[Edge] {
        &self.nodes[unit].edges
    }

    #[inline]
    pub(super) fn get_age(&self, unit: usize, edge: Edge) -> i64 {
        self.nodes[unit].win_count + self.nodes[edge.neighbor].win_count - edge.age_offset
    }

    #[inline]
    pub(super) fn increment_ages(&mut self, unit: usize) {
        self.nodes[unit].win_count += 1;
    }

    /// Sets the age of an edge, which is created if it does not exist.
    #[inline]
    pub(super) fn set_edge(&mut self, first: usize, second: usize, age: i64) -> Result {
        let age_offset = self.nodes[first].win_count + self.nodes[second].win_count - age;
        for (unit, neighbor) in [(first, second), (second, first)] {
            let edges = &mut self.nodes[unit].edges;
            if let Some(edge) = edges.iter_mut().find(|edge| edge.neighbor == neighbor) {
                edge.age_offset = age_offset;
                continue;
            }
            edges.try_reserve(1).map_err(|_| Error::OutOfMemory {
                row_count: edges.len() + 1,
                column_count: 1,
                element_size: size_of::<Edge>(),
            })?;
            edges.push(Edge { neighbor, age_offset });
        }
        Ok(())
    }

    pub(super) fn remove_edge(&mut self, first: usize, second: usize) {
        self.nodes[first].edges.retain(|edge| edge.neighbor != second);
        self.nodes[second].edges.retain(|edge| edge.neighbor != first);
    }

    /// Replaces an edge by two edges to a new last unit.
    pub(super) fn split_edge(&mut self, first: usize, second: usize) -> Result {
        let new_unit = self.nodes.len();
        self.nodes.push(Node::default());
        self.remove_edge(first, second);
        self.set_edge(first, new_unit, 0)?;
        self.set_edge(second, new_unit, 0)
    }

    /// Replaces `unit`, which must have no edges, by the last unit.
    pub(super) fn swap_remove(&mut self, unit: usize) {
        self.nodes.swap_remove(unit);
        let old_index = self.nodes.len();
        if unit == old_index {
            return;
        }
        for edge_index in 0..self.nodes[unit].edges.len() {
            let neighbor = self.nodes[unit].edges[edge_index].neighbor;
            for edge in &mut self.nodes[neighbor].edges {
                if edge.neighbor == old_index {
                    edge.neighbor = unit;
                }
            }
        }
    }
}
