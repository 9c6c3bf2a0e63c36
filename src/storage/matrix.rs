//! Row-major matrices: an owned type whose rows are aligned whole vectors, and borrowed views.

use std::ops::Range;

use bytemuck::Pod;

use super::allocation::allocate_zeros;
use crate::error::Result;
use crate::parallel::{RowPlan, SplitRows};
use crate::simd::VECTOR_BYTES;

/// Returns `column_count` rounded up to whole vectors of `T`.
#[inline(always)]
fn get_padded_width<T>(column_count: usize) -> usize {
    column_count.next_multiple_of(VECTOR_BYTES / size_of::<T>())
}

/// A read-only view of a [`Matrix`] or of an unpadded slice.
#[derive(Clone, Copy)]
pub(crate) struct MatrixView<'a, T> {
    data: &'a [T],
    row_count: usize,
    column_count: usize,
    stride: usize,
}

impl<'a, T> MatrixView<'a, T> {
    /// Views `data` as rows without padding.
    pub(crate) fn new(data: &'a [T], row_count: usize, column_count: usize) -> Self {
        assert_eq!(data.len(), row_count.strict_mul(column_count));
        Self { data, row_count, column_count, stride: column_count }
    }

    pub(crate) fn row_count(&self) -> usize {
        self.row_count
    }

    pub(crate) fn column_count(&self) -> usize {
        self.column_count
    }

    pub(crate) fn stride(&self) -> usize {
        self.stride
    }

    /// Returns the underlying elements, including any padding.
    pub(crate) fn data(&self) -> &'a [T] {
        self.data
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &'a [T] {
        &self.data[row * self.stride..][..self.column_count]
    }

    /// Returns a row with its padding. The view must come from a [`Matrix`].
    #[inline(always)]
    pub(crate) fn padded_row(&self, row: usize) -> &'a [T] {
        &self.data[row * self.stride..][..get_padded_width::<T>(self.column_count)]
    }

    #[inline(always)]
    pub(crate) fn slice_rows(&self, rows: Range<usize>) -> Self {
        let data = &self.data[rows.start * self.stride..rows.end * self.stride];
        Self { data, row_count: rows.len(), ..*self }
    }

    /// Returns the columns from `first_column` on. The last row of the result is shorter than the
    /// stride, so [`MatrixView::slice_rows`] cannot select it.
    pub(crate) fn columns_from(&self, first_column: usize) -> Self {
        let column_count = self.column_count - first_column;
        Self { data: &self.data[first_column..], column_count, ..*self }
    }

    /// Yields consecutive blocks of `rows_per_chunk` rows. The last one may have fewer.
    pub(crate) fn row_chunks(self, rows_per_chunk: usize) -> impl Iterator<Item = Self> {
        (0..self.row_count).step_by(rows_per_chunk).map(move |first_row| {
            self.slice_rows(first_row..self.row_count.min(first_row + rows_per_chunk))
        })
    }

    pub(crate) fn iter_rows(self) -> impl Iterator<Item = &'a [T]> {
        (0..self.row_count).map(move |row| self.row(row))
    }
}

impl<T: Sync> SplitRows for MatrixView<'_, T> {
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self> {
        assert_eq!(self.row_count, plan.row_count());
        plan.iter_chunks().map(move |rows| self.slice_rows(rows))
    }
}

/// A matrix whose rows are padded with zeros to whole vectors, so that kernels need no tail loop.
pub(crate) struct Matrix<T> {
    storage: Vec<T>,
    /// The index in `storage` of the first element, which is aligned to a vector.
    offset: usize,
    row_count: usize,
    column_count: usize,
    stride: usize,
}

impl<T: Pod> Matrix<T> {
    const LANES: usize = VECTOR_BYTES / size_of::<T>();

    pub(crate) fn zeros(row_count: usize, column_count: usize) -> Result<Self> {
        let mut vectors_per_row = column_count.div_ceil(Self::LANES).max(1);
        // With a stride that is a multiple of 512 bytes, all rows would map to a few cache sets.
        if vectors_per_row.is_multiple_of(8) {
            vectors_per_row += 1;
        }
        let stride = vectors_per_row.saturating_mul(Self::LANES);
        // One extra vector in total is enough to align the first row.
        let extra_per_row = Self::LANES.div_ceil(row_count.max(1));
        let storage = allocate_zeros::<T>(row_count, stride.saturating_add(extra_per_row))?;
        let offset = storage.as_ptr().align_offset(VECTOR_BYTES).min(storage.len());
        Ok(Self { storage, offset, row_count, column_count, stride })
    }

    pub(crate) fn from_view(source: MatrixView<T>) -> Result<Self> {
        let mut matrix = Self::zeros(source.row_count, source.column_count)?;
        for (row, values) in source.iter_rows().enumerate() {
            matrix.row_mut(row).copy_from_slice(values);
        }
        Ok(matrix)
    }

    /// Returns the elements without padding. They are compacted in place, to avoid page faults.
    pub(crate) fn into_vec(self) -> Vec<T> {
        let Self { mut storage, offset, row_count, column_count, stride } = self;
        for row in 0..row_count {
            let start = offset + row * stride;
            storage.copy_within(start..start + column_count, row * column_count);
        }
        storage.truncate(row_count * column_count);
        // glibc reuses a large block only if it has freed one of at least that size. After shrinking,
        // every repetition of a call would fault in new pages.
        if storage.capacity() / 2 > storage.len() {
            storage.shrink_to_fit();
        }
        storage
    }

    pub(crate) fn row_count(&self) -> usize {
        self.row_count
    }

    pub(crate) fn column_count(&self) -> usize {
        self.column_count
    }

    #[inline(always)]
    pub(crate) fn view(&self) -> MatrixView<'_, T> {
        MatrixView {
            data: &self.storage[self.offset..][..self.row_count * self.stride],
            row_count: self.row_count,
            column_count: self.column_count,
            stride: self.stride,
        }
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &[T] {
        &self.storage[self.offset + row * self.stride..][..self.column_count]
    }

    #[inline(always)]
    pub(crate) fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.storage[self.offset + row * self.stride..][..self.column_count]
    }

    #[inline(always)]
    pub(crate) fn padded_row(&self, row: usize) -> &[T] {
        self.view().padded_row(row)
    }

    #[inline(always)]
    pub(crate) fn padded_row_mut(&mut self, row: usize) -> &mut [T] {
        let padded_width = get_padded_width::<T>(self.column_count);
        &mut self.storage[self.offset + row * self.stride..][..padded_width]
    }

    /// Returns all rows with their padding.
    #[inline(always)]
    pub(crate) fn padded_mut(&mut self) -> &mut [T] {
        self.as_row_block_mut().data
    }

    #[inline(always)]
    pub(crate) fn as_row_block_mut(&mut self) -> RowBlockMut<'_, T> {
        RowBlockMut {
            data: &mut self.storage[self.offset..][..self.row_count * self.stride],
            first_row: 0,
            row_count: self.row_count,
            padded_width: get_padded_width::<T>(self.column_count),
            stride: self.stride,
        }
    }

    /// Yields consecutive blocks of `rows_per_chunk` rows. The last one may have fewer.
    #[inline(always)]
    pub(crate) fn row_chunks_mut(
        &mut self,
        rows_per_chunk: usize,
    ) -> impl Iterator<Item = RowBlockMut<'_, T>> {
        self.as_row_block_mut().into_row_chunks(rows_per_chunk)
    }
}

/// Consecutive padded rows of a [`Matrix`]. Its methods count rows from the start of the block.
pub(crate) struct RowBlockMut<'a, T> {
    data: &'a mut [T],
    first_row: usize,
    row_count: usize,
    padded_width: usize,
    stride: usize,
}

impl<T> RowBlockMut<'_, T> {
    /// Returns the indices of the block's rows in its matrix.
    #[inline(always)]
    pub(crate) fn row_range(&self) -> Range<usize> {
        self.first_row..self.first_row + self.row_count
    }

    #[inline(always)]
    pub(crate) fn padded_row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.data[row * self.stride..][..self.padded_width]
    }

    #[inline(always)]
    pub(crate) fn stride(&self) -> usize {
        self.stride
    }

    #[inline(always)]
    pub(crate) fn data_mut(&mut self) -> &mut [T] {
        self.data
    }

    /// Returns the padded rows `first_row..first_row + N`.
    #[inline(always)]
    pub(crate) fn row_group_mut<const N: usize>(&mut self, first_row: usize) -> [&mut [T]; N] {
        let Self { padded_width, stride, .. } = *self;
        let mut remaining = &mut self.data[first_row * stride..];
        std::array::from_fn(|_| {
            let (row, tail) = std::mem::take(&mut remaining).split_at_mut(stride);
            remaining = tail;
            &mut row[..padded_width]
        })
    }

    /// Removes the first `row_count` rows from this block, and returns them.
    #[inline(always)]
    pub(crate) fn split_off_rows(&mut self, row_count: usize) -> Self {
        let (data, remaining) =
            std::mem::take(&mut self.data).split_at_mut(row_count * self.stride);
        let first_rows = Self { data, row_count, ..*self };
        self.data = remaining;
        self.first_row += row_count;
        self.row_count -= row_count;
        first_rows
    }

    #[inline(always)]
    fn into_row_chunks(self, rows_per_chunk: usize) -> impl Iterator<Item = Self> {
        let Self { data, first_row, row_count, padded_width, stride } = self;
        let chunks = data.chunks_mut(rows_per_chunk.saturating_mul(stride));
        chunks.enumerate().map(move |(index, data)| {
            let row_offset = index * rows_per_chunk;
            let row_count = rows_per_chunk.min(row_count - row_offset);
            Self { data, first_row: first_row + row_offset, row_count, padded_width, stride }
        })
    }
}

impl<T: Send> SplitRows for RowBlockMut<'_, T> {
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self> {
        assert_eq!(self.row_count, plan.row_count());
        self.into_row_chunks(plan.rows_per_chunk())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn rows_are_aligned_padded_and_recoverable() {
        let values: Vec<f32> = (0..3 * 130).map(|value| value as f32).collect();
        let matrix = Matrix::from_view(MatrixView::new(&values, 3, 130)).unwrap();
        assert_eq!(matrix.padded_row(2).as_ptr().addr() % VECTOR_BYTES, 0);
        assert_eq!(matrix.padded_row(2)[130..], [0.0; 14]);
        assert_eq!(matrix.into_vec(), values);
    }

    #[test]
    fn overflowing_stride_is_out_of_memory() {
        assert!(matches!(Matrix::<f32>::zeros(1, usize::MAX), Err(Error::OutOfMemory { .. })));
    }
}
