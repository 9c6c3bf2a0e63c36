//! The im2col matrix of an image, read in place through tables of offsets (implicit GEMM).
#![allow(unsafe_code)]

use std::array;
use std::ops::Range;

use super::dense_lhs::DenseLhs;
use crate::error::Result;
use crate::storage::allocation::allocate_zeros;

/// One axis of a grid of offsets.
#[derive(Clone, Copy)]
pub(crate) struct GridAxis {
    pub(crate) count: usize,
    pub(crate) stride: usize,
}

/// Offsets into an array. Their maximum is stored, so one bounds check covers all of them.
pub(crate) struct Offsets {
    values: Vec<usize>,
    max_value: usize,
}

impl Offsets {
    /// Returns the offsets of the points of a grid, in C order.
    pub(crate) fn from_grid<const AXES: usize>(axes: [GridAxis; AXES]) -> Result<Self> {
        let count = axes.iter().fold(1_usize, |count, axis| count.saturating_mul(axis.count));
        let mut values = allocate_zeros::<usize>(1, count)?;
        let mut inner_count = 1;
        for axis in axes.into_iter().rev() {
            for index in inner_count..count.min(inner_count * axis.count) {
                values[index] = values[index - inner_count].strict_add(axis.stride);
            }
            inner_count *= axis.count;
        }
        let max_value = values.iter().copied().max().unwrap_or(0);
        Ok(Self { values, max_value })
    }

    #[inline(always)]
    pub(crate) fn count(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub(crate) fn values(&self) -> &[usize] {
        &self.values
    }
}

/// The matrix whose element (i, k) is `data[row_offsets[i] + depth_offsets[k]]`.
#[derive(Clone, Copy)]
pub(crate) struct Im2Col<'a, T> {
    pub(crate) data: &'a [T],
    pub(crate) row_offsets: &'a Offsets,
    pub(crate) depth_offsets: &'a Offsets,
}

impl<'a, T: Copy> DenseLhs<'a, T> for Im2Col<'a, T> {
    #[inline(always)]
    fn iter_columns<const M: usize>(
        self,
        first_row: usize,
        depth: Range<usize>,
    ) -> impl Iterator<Item = [&'a T; M]> {
        let max_offset = self.row_offsets.max_value.strict_add(self.depth_offsets.max_value);
        let data = &self.data[..=max_offset];
        let row_offsets = &self.row_offsets.values[first_row..][..M];
        let mut rows = [data; M];
        for m in 0..M {
            // SAFETY: no row offset exceeds `max_offset`.
            rows[m] = unsafe { data.get_unchecked(row_offsets[m]..) };
        }
        self.depth_offsets.values[depth].iter().map(move |&depth_offset| {
            // SAFETY: no sum of a row offset and a depth offset exceeds `max_offset`.
            array::from_fn(|m| unsafe { rows[m].get_unchecked(depth_offset) })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grid_offsets_are_in_c_order() {
        let axes = [GridAxis { count: 2, stride: 10 }, GridAxis { count: 3, stride: 2 }];
        assert_eq!(Offsets::from_grid(axes).unwrap().values(), [0, 2, 4, 10, 12, 14]);
    }

    #[test]
    #[should_panic(expected = "overflow")]
    fn overflowing_offset_sum_panics() {
        let offsets = Offsets::from_grid([GridAxis { count: 2, stride: 1 << 63 }]).unwrap();
        let lhs = Im2Col { data: &[0.0; 8], row_offsets: &offsets, depth_offsets: &offsets };
        let _ = lhs.iter_columns::<2>(0, 0..2);
    }
}
