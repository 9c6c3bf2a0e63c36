//! Input that is either dense or sparse.

use std::ops::Range;

use super::csr::CsrView;
use super::matrix::MatrixView;
use crate::error::Result;
use crate::parallel::{RowPlan, SplitRows};

#[derive(Clone, Copy)]
pub(crate) enum InputMatrix<'a, T> {
    Dense(MatrixView<'a, T>),
    /// The entries and the column count.
    Csr(CsrView<'a, T>, usize),
}

impl<'a, T: Copy> InputMatrix<'a, T> {
    /// Fails if an index of `csr` is out of range.
    pub(crate) fn from_csr(csr: CsrView<'a, T>, column_count: usize) -> Result<Self> {
        csr.check_structure(column_count)?;
        Ok(Self::Csr(csr, column_count))
    }

    pub(crate) fn row_count(self) -> usize {
        match self {
            Self::Dense(view) => view.row_count(),
            Self::Csr(csr, _) => csr.row_count(),
        }
    }

    pub(crate) fn column_count(self) -> usize {
        match self {
            Self::Dense(view) => view.column_count(),
            Self::Csr(_, column_count) => column_count,
        }
    }

    pub(crate) fn slice_rows(self, rows: Range<usize>) -> Self {
        match self {
            Self::Dense(view) => Self::Dense(view.slice_rows(rows)),
            Self::Csr(csr, column_count) => Self::Csr(csr.slice_rows(rows), column_count),
        }
    }
}

impl<T: Copy + Sync> SplitRows for InputMatrix<'_, T> {
    fn split_rows(self, plan: RowPlan) -> impl Iterator<Item = Self> {
        assert_eq!(self.row_count(), plan.row_count());
        plan.iter_chunks().map(move |rows| self.slice_rows(rows))
    }
}
