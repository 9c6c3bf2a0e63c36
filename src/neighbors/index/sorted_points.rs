//! A counting sort that also transposes its points, so that equal keys can be loaded as vectors.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::load;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::Matrix;

pub(super) struct SortedPoints<T> {
    /// The original index of the point at each position.
    pub(super) rows: Vec<u32>,
    /// One row per feature, with one vector of padding.
    values: Matrix<T>,
    /// The first position of each key, followed by the number of points.
    starts: Vec<u32>,
    /// For each point, the number of earlier points with the same key.
    ranks: Vec<u32>,
}

impl<T: Float> SortedPoints<T> {
    pub(super) fn new(capacity: usize, feature_count: usize, key_count: usize) -> Result<Self> {
        Ok(Self {
            rows: allocate_zeros(capacity, 1)?,
            values: Matrix::zeros(feature_count, capacity + T::LANES)?,
            starts: allocate_zeros(key_count + 1, 1)?,
            ranks: allocate_zeros(capacity, 1)?,
        })
    }

    /// Replaces the contents by `points`, in order of their `keys`.
    #[inline(never)]
    pub(super) fn sort<const FEATURES: usize>(&mut self, points: &[[T; FEATURES]], keys: &[u32]) {
        let starts = &mut self.starts[..];
        let ranks = &mut self.ranks[..points.len()];
        starts.fill(0);
        for (rank, &key) in ranks.iter_mut().zip(keys) {
            *rank = starts[key as usize];
            starts[key as usize] += 1;
        }
        let mut total = 0;
        for start in &mut *starts {
            total += std::mem::replace(start, total);
        }

        // Equal lengths leave one bounds check per point.
        let rows = &mut self.rows[..points.len()];
        let stride = self.values.view().stride();
        let mut feature_rows = self.values.padded_mut().chunks_exact_mut(stride);
        let values: [&mut [T]; FEATURES] = std::array::from_fn(|_| {
            &mut feature_rows.next().expect("there is one row per feature")[..points.len()]
        });
        for (row, ((point, &key), &rank)) in points.iter().zip(keys).zip(&*ranks).enumerate() {
            let position = (starts[key as usize] + rank) as usize;
            rows[position] = row as u32;
            for feature in 0..FEATURES {
                values[feature][position] = point[feature];
            }
        }
    }

    #[inline(always)]
    pub(super) fn get_positions(&self, key: usize) -> Range<usize> {
        self.starts[key] as usize..self.starts[key + 1] as usize
    }

    /// Returns one vector per feature, whose lanes hold the points from `first_position` on.
    #[inline(always)]
    pub(super) fn load_vectors<S: Simd, const FEATURES: usize>(
        &self,
        simd: S,
        first_position: usize,
    ) -> [Vector<T, S>; FEATURES] {
        std::array::from_fn(
            #[inline(always)]
            |feature| load(simd, &self.values.row(feature)[first_position..]),
        )
    }
}
