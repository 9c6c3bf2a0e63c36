//! Units stored one per SIMD lane, for distances by direct subtraction.
//!
//! A *block* holds `T::LANES` units as one vector per feature.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::transpose::transpose;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::load;
use crate::storage::allocation::allocate_zeros;
use crate::storage::matrix::{Matrix, MatrixView};

/// The number of blocks that are processed together, to hide the latency of their additions.
pub(super) const GROUP_SIZE: usize = 4;

/// Loads the vector of one `feature` from a `block` of `feature_count` features.
///
/// This form of indexing removes the bounds check from a loop over features. With the check, LLVM
/// copies each accumulator between registers and spills them, which halves the speed on AVX2.
#[inline(always)]
pub(crate) fn load_feature<T: Float, S: Simd>(
    simd: S,
    block: &[T],
    feature: usize,
    feature_count: usize,
) -> Vector<T, S> {
    match T::LANES {
        16 => load(simd, &block.as_chunks::<16>().0[..feature_count][feature]),
        _ => load(simd, &block.as_chunks::<8>().0[..feature_count][feature]),
    }
}

/// Returns the values that [`load_feature`] loads.
#[inline(always)]
pub(crate) fn get_feature_mut<T: Float>(
    block: &mut [T],
    feature: usize,
    feature_count: usize,
) -> &mut [T] {
    match T::LANES {
        16 => &mut block.as_chunks_mut::<16>().0[..feature_count][feature],
        _ => &mut block.as_chunks_mut::<8>().0[..feature_count][feature],
    }
}

pub(crate) struct Codebook<T> {
    /// One block per row.
    pub(crate) blocks: Matrix<T>,
    unit_count: usize,
}

impl<T: Float> Codebook<T> {
    /// Copies `units`, which has one unit per row.
    #[simd]
    pub(crate) fn new<S: Simd>(simd: S, units: MatrixView<T>) -> Result<Self> {
        let unit_count = units.row_count();
        let feature_count = units.column_count();
        let mut blocks = Matrix::zeros(unit_count.div_ceil(T::LANES), feature_count * T::LANES)?;
        let mut transposed = Matrix::zeros(feature_count, T::LANES)?;
        // Padding lanes are farther away than any valid data, but at a finite distance.
        let padding_value = T::from_f64(T::MIN_POSITIVE.sqrt().recip());
        for (block_index, block_units) in units.row_chunks(T::LANES).enumerate() {
            transpose(simd, block_units, &mut transposed.as_row_block_mut());
            transposed.row_mut(0)[block_units.row_count()..].fill(padding_value);
            blocks.row_mut(block_index).copy_from_slice(transposed.view().data());
        }
        Ok(Self { blocks, unit_count })
    }

    /// Returns the units in row-major order, one per row.
    pub(crate) fn to_row_major(&self) -> Result<Vec<T>> {
        let feature_count = self.blocks.column_count() / T::LANES;
        let mut values = allocate_zeros(self.unit_count, feature_count)?;
        for (unit, row) in values.chunks_exact_mut(feature_count).enumerate() {
            let vectors = self.blocks.row(unit / T::LANES).chunks_exact(T::LANES);
            for (value, vector) in row.iter_mut().zip(vectors) {
                // An update at rate 0 turns −0 into +0, and the thread count decides which units
                // get one. Adding zero makes the result independent of that.
                *value = vector[unit % T::LANES] + T::ZERO;
            }
        }
        Ok(values)
    }
}
