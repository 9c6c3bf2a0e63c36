//! Sparse matrices in compressed sparse row (CSR) format.

use std::ops::Range;

use crate::error::{Error, Result, check_indices, check_size};
use crate::parallel::{RowPlan, SplitRows};

/// A borrowed CSR matrix. Each row has its own start and end, so rows can be selected or reordered
/// without copying their entries.
#[derive(Clone, Copy)]
pub(crate) struct CsrView<'a, T> {
    /// The `[start, end]` of each row in `columns` and `values`.
    pub(crate) spans: &'a [[i64; 2]],
    pub(crate) columns: &'a [i64],
    pub(crate) values: &'a [T],
}

impl<'a, T: Copy> CsrView<'a, T> {
    /// Fails unless every span lies within the entries and every column is below `column_count`.
    pub(crate) fn check_structure(self, column_count: usize) -> Result {
        let entry_count = self.values.len().min(self.columns.len()) as i64;
        for (row, &[start, end]) in self.spans.iter().enumerate() {
            if !(0 <= start && start <= end && end <= entry_count) {
                return Err(Error::Invalid(format!(
                    "row {row} of the sparse matrix has indices {start}..{end} into its entries, \
                     expected a range within 0..{entry_count}"
                )));
            }
        }
        check_indices("the sparse matrix's column indices", self.columns, column_count)
    }

    #[inline(always)]
    pub(crate) fn row_count(self) -> usize {
        self.spans.len()
    }

    /// Returns the columns and the values of a row.
    #[inline(always)]
    pub(crate) fn get_row_entries(self, row: usize) -> (&'a [i64], &'a [T]) {
        let span = self.spans[row][0] as usize..self.spans[row][1] as usize;
        (&self.columns[span.clone()], &self.values[span])
    }

    /// Yields the `(column, value)` entries of a row.
    #[inline(always)]
    pub(crate) fn row(self, row: usize) -> impl Iterator<Item = (usize, T)> + 'a {
        let (columns, values) = self.get_row_entries(row);
        columns.iter().map(|&column| column as usize).zip(values.iter().copied())
    }

    #[inline]
    pub(crate) fn slice_rows(self, rows: Range<usize>) -> Self {
        Self { spans: &self.spans[rows], ..self }
    }
}

impl<T: Copy + Sync> SplitRows for CsrView<'_, T> {
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self> {
        assert_eq!(self.row_count(), plan.row_count());
        plan.iter_chunks().map(move |rows| self.slice_rows(rows))
    }
}

/// Fails unless `row_starts` and `columns` (`indptr` and `indices` in `scipy.sparse`) describe
/// `value_count` entries of the matrix `name`, which has `column_count` columns.
pub(crate) fn check_csr_indices(
    name: &str,
    row_starts: &[i64],
    columns: &[i64],
    value_count: usize,
    column_count: usize,
) -> Result {
    check_size(&format!("the length of {name}.indices"), columns.len(), value_count)?;
    let is_valid = row_starts.first() == Some(&0)
        && row_starts.last() == Some(&(value_count as i64))
        && row_starts.is_sorted();
    if !is_valid {
        return Err(Error::Invalid(format!(
            "{name}.indptr has invalid indices, expected a nondecreasing sequence from 0 to \
             {value_count}"
        )));
    }
    check_indices(&format!("{name}.indices"), columns, column_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn out_of_range_indices_are_rejected() {
        let csr = CsrView { spans: &[[0, 1], [1, 2]], columns: &[0, 2], values: &[1.0, 2.0] };
        assert_eq!(csr.check_structure(3), Ok(()));
        assert!(csr.check_structure(2).is_err());
        assert!(CsrView { spans: &[[1, 3]], ..csr }.check_structure(3).is_err());
        assert!(CsrView { columns: &[0, -1], ..csr }.check_structure(3).is_err());

        assert_eq!(check_csr_indices("weights", &[0, 1, 2], &[0, 2], 2, 3), Ok(()));
        assert!(check_csr_indices("weights", &[0, 3, 2], &[0, 2], 2, 3).is_err());
        assert!(check_csr_indices("weights", &[0, 1, 2], &[0, 3], 2, 3).is_err());
    }
}
