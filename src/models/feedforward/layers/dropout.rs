//! Inverted dropout (Srivastava et al., 2014). In training, each value is zeroed with probability
//! `rate`, and the other values are divided by `1 − rate`.

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::models::feedforward::layers::workspace::WorkspaceConfig;
use crate::random::RandomStream;
use crate::simd::float::Float;
use crate::simd::load_store::{load, store};
use crate::storage::matrix::{Matrix, MatrixView};

/// Each value is kept or zeroed by one 16-bit random number, which has this many outcomes.
const OUTCOME_COUNT: f64 = (1 << u16::BITS) as f64;
const VALUES_PER_WORD: usize = size_of::<u64>() / size_of::<u16>();
const WORDS_PER_CHUNK: usize = 32;

pub(crate) struct Dropout {
    rate: f64,
    size: usize,
}

pub(crate) struct DropoutWorkspace<T> {
    /// The factor of each value: 0 or `1 / (1 − rate)`.
    masks: Matrix<T>,
}

impl Dropout {
    pub(crate) fn new(rate: f64, size: usize) -> Self {
        Self { rate, size }
    }

    /// Returns the number of values per row, in both the input and the output.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// Samples the mask of `row`. The rate is rounded to 16 bits, and the kept values are scaled by
    /// the rounded rate, so their expectation is exact.
    #[simd]
    pub(crate) fn sample_mask<T: Float, S: Simd>(
        &self,
        simd: S,
        mut stream: RandomStream,
        workspace: &mut DropoutWorkspace<T>,
        row: usize,
    ) {
        let threshold = (self.rate * OUTCOME_COUNT).round().min(OUTCOME_COUNT - 1.0) as u16;
        let scale = T::from_f64(OUTCOME_COUNT / (OUTCOME_COUNT - f64::from(threshold)));
        let mask = workspace.masks.padded_row_mut(row);
        for factors in mask.chunks_mut(WORDS_PER_CHUNK * VALUES_PER_WORD) {
            let mut words = [0_u64; WORDS_PER_CHUNK];
            let word_count = factors.len() / VALUES_PER_WORD;
            words[..word_count].fill_with(|| stream.sample_below(usize::MAX) as u64);
            for (factor, &outcome) in factors.iter_mut().zip(cast_slice::<u64, u16>(&words)) {
                *factor = if outcome < threshold { T::ZERO } else { scale };
            }
        }
    }
}

impl<T: Float> DropoutWorkspace<T> {
    pub(super) fn new(config: WorkspaceConfig, column_count: usize) -> Result<Self> {
        Ok(Self { masks: Matrix::zeros(config.get_training_row_capacity(), column_count)? })
    }

    /// Computes `target = source ⊙ masks`, which is both the forward and the backward pass. The
    /// rows of `source` must be padded.
    #[simd]
    pub(super) fn apply_masks<S: Simd>(
        &self,
        simd: S,
        source: MatrixView<T>,
        target: &mut Matrix<T>,
    ) {
        for row in 0..source.row_count() {
            let source_vectors = source.padded_row(row).chunks_exact(T::LANES);
            let mask_vectors = self.masks.padded_row(row).chunks_exact(T::LANES);
            let target_vectors = target.padded_row_mut(row).chunks_exact_mut(T::LANES);
            for ((values, mask), target) in source_vectors.zip(mask_vectors).zip(target_vectors) {
                store(load(simd, values) * load(simd, mask), target);
            }
        }
    }
}
