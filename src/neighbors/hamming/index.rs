//! A copy of the exemplars in a layout that is faster to search than their packed rows.

use super::block::create_blocks;
use crate::error::Result;
use crate::kernels::binary::packbits::read_packed_matrix;
use crate::kernels::binary::panels::BitPanels;
use crate::parallel::Executor;
use crate::storage::matrix::{Matrix, MatrixView};
use crate::tuning;

pub(crate) struct HammingIndex {
    pub(super) layout: Layout,
    pub(crate) exemplar_count: usize,
    pub(super) byte_count: usize,
}

pub(super) enum Layout {
    Panels(BitPanels),
    BitSliced(Matrix<u32>),
}

impl HammingIndex {
    pub(crate) fn new(executor: &mut Executor, exemplars: MatrixView<u8>) -> Result<Self> {
        let exemplar_count = exemplars.row_count();
        let byte_count = exemplars.column_count();
        let layout = if exemplar_count <= tuning::HAMMING_MAX_LINEAR_SCAN_EXEMPLARS.get() {
            let bits = read_packed_matrix(executor, exemplars, 8 * byte_count)?;
            Layout::Panels(BitPanels::new(executor, &bits)?)
        } else {
            Layout::BitSliced(create_blocks(executor, exemplars)?)
        };
        Ok(Self { layout, exemplar_count, byte_count })
    }
}
