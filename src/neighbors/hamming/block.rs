//! A block stores 512 exemplars, with one bit plane per feature.

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::{Error, Result};
use crate::kernels::binary::bit_sliced::{BitPlane, PLANE_LANES, find_nth_largest, slice_rows};
use crate::kernels::binary::plane_sums::{SumPlan, SumWorkspace};
use crate::parallel::Executor;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{WORD_BITS, iter_all_ones_words};
use crate::storage::matrix::{Matrix, MatrixView};

/// Keeps every key, and every offset into a block, within 32 bits.
const MAX_BYTES: usize = 1 << 25;
/// As many planes as any integer has.
pub(super) static ZERO_PLANES: [BitPlane; 32] = [[0; 16]; 32];

/// A block consists of its feature planes, a plane of zeros, the mask of occupied lanes, a plane
/// whose first word is the minimum of `ones(e)`, and the planes of the base key.
#[derive(Clone, Copy)]
pub(super) struct BlockLayout {
    byte_count: usize,
    /// Rounded up to whole words.
    pub(super) feature_count: usize,
    /// One more than the bits of `m`, where `m = 2^b − 1 > feature_count`.
    pub(super) key_bits: usize,
}

pub(super) struct Block<'a> {
    /// The feature planes and the plane of zeros.
    pub(super) features: &'a [BitPlane],
    pub(super) occupied: &'a BitPlane,
    pub(super) min_one_count: u32,
    /// `m − ones(e)`
    pub(super) base_key: &'a [BitPlane],
}

impl BlockLayout {
    pub(super) fn new(byte_count: usize) -> Result<Self> {
        if byte_count >= MAX_BYTES {
            return Err(Error::Invalid(format!(
                "an exemplar has {byte_count} bytes, expected less than {MAX_BYTES}"
            )));
        }
        let feature_count = (8 * byte_count).next_multiple_of(WORD_BITS);
        Ok(Self { byte_count, feature_count, key_bits: feature_count.ilog2() as usize + 2 })
    }

    pub(super) fn plane_count(self) -> usize {
        self.feature_count + 3 + self.key_bits
    }

    /// Returns `m`.
    pub(super) fn max_count(self) -> u32 {
        (1 << (self.key_bits - 1)) - 1
    }

    pub(super) fn allocate_blocks(self, block_count: usize) -> Result<Matrix<u32>> {
        Matrix::zeros(block_count * self.plane_count(), PLANE_LANES / WORD_BITS)
    }

    #[inline(always)]
    pub(super) fn read_block(self, planes: &[BitPlane]) -> Block<'_> {
        let (features, metadata) = planes.split_at(self.feature_count + 1);
        Block {
            features,
            occupied: &metadata[0],
            min_one_count: metadata[1][0],
            base_key: &metadata[2..],
        }
    }

    /// Plans the sums of the features that are set in each packed row, after XOR with its byte.
    #[inline(always)]
    pub(super) fn plan_sums<'a>(
        self,
        rows: impl ExactSizeIterator<Item = (&'a [u8], u8)>,
    ) -> Result<SumPlan> {
        let word_count = self.byte_count.div_ceil(8);
        let mut selections: Vec<u64> = allocate_zeros(rows.len(), word_count)?;
        for (words, (packed, flip_byte)) in selections.chunks_exact_mut(word_count).zip(rows) {
            for (selected, byte) in bytemuck::cast_slice_mut(words).iter_mut().zip(packed) {
                *selected = byte ^ flip_byte;
            }
        }
        SumPlan::new(&mut selections, word_count, self.feature_count)
    }
}

/// One thread's workspace for converting packed rows to blocks.
pub(super) struct BlockWriter<S: Simd> {
    layout: BlockLayout,
    all_features: [SumPlan; 1],
    workspace: SumWorkspace<S>,
}

impl<S: Simd> BlockWriter<S> {
    #[simd]
    pub(super) fn new(simd: S, layout: BlockLayout) -> Result<Self> {
        let zeros = allocate_zeros(1, layout.byte_count)?;
        let all_features = [layout.plan_sums(std::iter::once((&zeros[..], u8::MAX)))?];
        let workspace = SumWorkspace::new(simd, &all_features)?;
        Ok(Self { layout, all_features, workspace })
    }

    /// Writes up to 512 `exemplars` to a block from [`BlockLayout::allocate_blocks`].
    #[simd]
    pub(super) fn write_block(
        &mut self,
        simd: S,
        exemplars: MatrixView<u8>,
        block: &mut [BitPlane],
    ) {
        let feature_count = self.layout.feature_count;
        slice_rows(simd, exemplars, &mut block[..feature_count]);
        let (features, metadata) = block.split_at_mut(feature_count + 1);
        let [occupied, statistics, base_key @ ..] = metadata else { unreachable!() };
        occupied.fill(0);
        for (word, ones) in occupied.iter_mut().zip(iter_all_ones_words(exemplars.row_count())) {
            *word = ones;
        }

        let one_counts = &mut base_key[..self.layout.key_bits - 1];
        let mut sums = self.all_features[0].count_planes(simd, features, &mut self.workspace);
        sums.sum_selection(simd, 0, &ZERO_PLANES, one_counts);
        // `m − ones(e)` is the bitwise complement of `ones(e)`.
        for word in one_counts.as_flattened_mut() {
            *word = !*word;
        }
        let occupied = u32x16::load_array_ref(simd, occupied);
        statistics[0] = self.layout.max_count() - find_nth_largest(simd, base_key, 0, occupied, 1);
    }
}

/// Returns the blocks of all `exemplars`, with one plane per row.
pub(super) fn create_blocks(
    executor: &mut Executor,
    exemplars: MatrixView<u8>,
) -> Result<Matrix<u32>> {
    let layout = BlockLayout::new(exemplars.column_count())?;
    let mut planes = layout.allocate_blocks(exemplars.row_count().div_ceil(PLANE_LANES))?;
    let blocks = planes.row_chunks_mut(layout.plane_count()).zip(exemplars.row_chunks(PLANE_LANES));
    let estimated_cycles = exemplars.row_count() * (layout.feature_count / 16 + 10);
    dispatch!(simd => executor.try_for_each_init(
        estimated_cycles,
        blocks,
        || BlockWriter::new(simd, layout),
        |writer, (mut block, exemplars)| {
            writer.write_block(simd, exemplars, block.data_mut().as_chunks_mut().0);
            Ok(())
        },
    ))?;
    Ok(planes)
}
