//! The square blocks on the diagonal of a Hebb weight matrix, in the narrowest integer type.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::{i8x32, i16x32, prelude::*};
use fearless_simd_macros::simd;

use crate::dispatch;
use crate::error::Result;
use crate::kernels::binary::panels::BitPanels;
use crate::kernels::binary::popcount::compute_dot_products;
use crate::parallel::{Executor, RowPlan};
use crate::simd::integer::Integer;
use crate::storage::allocation::allocate_zeros;
use crate::storage::bit_matrix::{BitMatrix, WORD_BITS, make_all_ones_row};
use crate::storage::matrix::{Matrix, MatrixView, RowBlockMut};
use crate::tuning;

/// Norms count a larger magnitude as this one, which already rules out 16-bit local fields.
const MAX_COUNTED_MAGNITUDE: u32 = 1 << 15;
/// The L1 norm of a row has 32 bits.
pub(super) const MAX_BLOCK_SIZE: usize = 1 << 16;

/// Row `i` holds the weights between unit `i` and the units of its own block.
pub(super) struct HebbWeights {
    rows: WeightMatrix,
    pub(super) block_size: usize,
    /// If this exceeds `i16::MAX`, the weights may have wrapped and must not be used.
    pub(super) max_row_l1_norm: i64,
}

/// Adding a row is limited by cache bandwidth, so 8-bit weights are faster.
enum WeightMatrix {
    I8(Matrix<i8>),
    I16(Matrix<i16>),
}

/// One unit's weights, in words of 32 units.
#[derive(Clone, Copy)]
pub(super) enum WeightRow<'a> {
    I8(&'a [[i8; WORD_BITS]]),
    I16(&'a [[i16; WORD_BITS]]),
}

impl HebbWeights {
    /// `unit_bits` has one row per unit. `block_size` must be a multiple of [`WORD_BITS`], and at
    /// most [`MAX_BLOCK_SIZE`].
    pub(super) fn new(
        executor: &mut Executor,
        unit_bits: &BitMatrix,
        block_size: usize,
    ) -> Result<Self> {
        let builder = WeightBuilder {
            unit_bits: unit_bits.view(),
            unit_panels: BitPanels::new(executor, unit_bits)?,
            pattern_mask: make_all_ones_row(unit_bits.column_count())?,
            block_size,
        };
        if unit_bits.column_count() <= tuning::HEBB_I8_WEIGHTS_MAX_PATTERNS.get()
            && let Some((matrix, max_row_l1_norm)) = builder.build(executor, i8::MAX as u32)?
        {
            return Ok(Self { rows: WeightMatrix::I8(matrix), block_size, max_row_l1_norm });
        }
        let (matrix, max_row_l1_norm) =
            builder.build(executor, u32::MAX)?.expect("no magnitude exceeds u32::MAX");
        Ok(Self { rows: WeightMatrix::I16(matrix), block_size, max_row_l1_norm })
    }

    #[inline(always)]
    pub(super) fn get_row(&self, unit: usize) -> WeightRow<'_> {
        match &self.rows {
            WeightMatrix::I8(matrix) => WeightRow::I8(matrix.row(unit).as_chunks().0),
            WeightMatrix::I16(matrix) => WeightRow::I16(matrix.row(unit).as_chunks().0),
        }
    }
}

impl WeightRow<'_> {
    #[inline(always)]
    pub(super) fn load_word<S: Simd>(self, simd: S, word_index: usize) -> i16x32<S> {
        match self {
            Self::I8(words) => {
                let (first_half, second_half) =
                    i8x32::load_array_ref(simd, &words[word_index]).widen();
                first_half.combine(second_half)
            }
            Self::I16(words) => i16x32::load_array_ref(simd, &words[word_index]),
        }
    }

    /// `local_fields += value_change·self`.
    #[inline(always)]
    pub(super) fn add_to_fields<S: Simd>(
        self,
        simd: S,
        local_fields: &mut [[i16; WORD_BITS]],
        value_change: i8,
    ) {
        let word_count = local_fields.len();
        // Each arm becomes a loop with a constant variant and no bounds check.
        match self {
            Self::I8(words) => {
                Self::I8(&words[..word_count]).add_words(simd, local_fields, value_change);
            }
            Self::I16(words) => {
                Self::I16(&words[..word_count]).add_words(simd, local_fields, value_change);
            }
        }
    }

    #[inline(always)]
    fn add_words<S: Simd>(self, simd: S, local_fields: &mut [[i16; WORD_BITS]], value_change: i8) {
        for word_index in 0..local_fields.len() {
            let changes = self.load_word(simd, word_index) * i16::from(value_change);
            let fields = &mut local_fields[word_index];
            (i16x32::load_array_ref(simd, fields) + changes).store_array(fields);
        }
    }
}

/// Computes Hebb weights as dot products between the units' bits across all patterns.
struct WeightBuilder<'a> {
    unit_bits: MatrixView<'a, u32>,
    unit_panels: BitPanels,
    /// One set bit per pattern.
    pattern_mask: Vec<u32>,
    block_size: usize,
}

/// The maxima over some rows of weights.
#[derive(Default)]
struct RowNorms {
    max_magnitude: u32,
    max_l1_norm: u32,
}

impl WeightBuilder<'_> {
    /// Returns the weights and the maximum L1 norm of a row, or `None` if the magnitude of a weight
    /// exceeds `magnitude_limit`.
    fn build<I: Integer>(
        &self,
        executor: &mut Executor,
        magnitude_limit: u32,
    ) -> Result<Option<(Matrix<I>, i64)>> {
        let unit_count = self.unit_bits.row_count();
        let mut weights = Matrix::zeros(unit_count, self.block_size)?;
        let max_magnitude = AtomicU32::new(0);
        let max_l1_norm = AtomicU32::new(0);
        executor.map_rows_init(
            RowPlan::new(unit_count, self.block_size * (self.pattern_mask.len() / 2 + 1)),
            weights.as_row_block_mut(),
            || allocate_zeros(1, self.block_size),
            |row_buffer, mut rows, _| {
                if max_magnitude.load(Relaxed) <= magnitude_limit {
                    let norms = dispatch!(simd => self.fill_rows(simd, &mut rows, row_buffer));
                    max_magnitude.fetch_max(norms.max_magnitude, Relaxed);
                    max_l1_norm.fetch_max(norms.max_l1_norm, Relaxed);
                }
                Ok(())
            },
        )?;
        let is_in_range = max_magnitude.into_inner() <= magnitude_limit;
        Ok(is_in_range.then(|| (weights, max_l1_norm.into_inner().into())))
    }

    /// `row_buffer` is as long as a block.
    #[simd]
    fn fill_rows<I: Integer, S: Simd>(
        &self,
        simd: S,
        rows: &mut RowBlockMut<I>,
        row_buffer: &mut [i32],
    ) -> RowNorms {
        let Self { unit_bits, unit_panels, pattern_mask, block_size } = self;
        let mut norms = RowNorms::default();
        for (offset, unit) in rows.row_range().enumerate() {
            let first_unit = unit - unit % block_size;
            let column_count = (unit_bits.row_count() - first_unit).min(*block_size);
            let bits = unit_bits.row(unit);
            compute_dot_products(simd, unit_panels, first_unit, bits, pattern_mask, row_buffer);
            row_buffer[unit - first_unit] = 0;
            let weights = &row_buffer[..column_count];
            for (output, &weight) in rows.padded_row_mut(offset).iter_mut().zip(weights) {
                *output = I::wrapping_from_i64(weight.into());
            }
            let mut l1_norm = 0;
            for weight in weights {
                let magnitude = weight.unsigned_abs().min(MAX_COUNTED_MAGNITUDE);
                norms.max_magnitude = norms.max_magnitude.max(magnitude);
                l1_norm += magnitude;
            }
            norms.max_l1_norm = norms.max_l1_norm.max(l1_norm);
        }
        norms
    }
}
