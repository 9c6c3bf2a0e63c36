//! The random limits of the Metropolis rule.
//!
//! Accepting a flip with probability `exp(−ΔE/T)` is the same as accepting it if `ΔE ≤ T·z`, for an
//! exponential variate z. A variate takes longer than the rest of an update, so the reads of a
//! *batch* share one sequence per sweep: a read uses the variate at `unit + offset`, with an offset
//! of its own. Each read thus receives independent variates, and no two reads receive the same one
//! for the same unit. The offsets are permuted in each sweep, because with constant offsets the
//! reads on a uniform lattice would converge to translated copies of each other.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::field_integer::{FieldInteger, IntVector};
use crate::error::Result;
use crate::kernels::variates::VariateKey;
use crate::random::RandomStream;
use crate::storage::allocation::allocate_zeros;

type ByteVector<T, S> = <IntVector<T, S> as SimdBase<S>>::ByteVector;

/// The number of reads that share a sequence of variates.
pub(crate) const READS_PER_BATCH: usize = 64;
/// Offsets are permuted within blocks of this size, where a shuffle is one instruction.
const BLOCK_BYTES: usize = 16;

/// The random choices of one sweep of one batch.
#[derive(Clone, Copy)]
pub(crate) struct SweepKey {
    variates: VariateKey,
    permutation_bits: usize,
}

impl SweepKey {
    pub(crate) fn sample(stream: &mut RandomStream) -> Self {
        let variates = VariateKey::sample(stream);
        Self { variates, permutation_bits: stream.sample_below(1 << 32) }
    }
}

/// The limits of one sweep of one batch.
pub(crate) struct Limits<T> {
    values: Vec<T>,
    permutation_bits: usize,
}

impl<T: FieldInteger> Limits<T> {
    const LANES_PER_BLOCK: usize = BLOCK_BYTES / size_of::<T>();

    pub(crate) fn new(unit_count: usize) -> Result<Self> {
        let length = unit_count.next_multiple_of(u64::BITS as usize) + READS_PER_BATCH;
        Ok(Self { values: allocate_zeros(length, 1)?, permutation_bits: 0 })
    }

    /// Draws limits whose mean before rounding is `mean_limit`.
    #[simd]
    pub(crate) fn sample<S: Simd>(&mut self, simd: S, key: SweepKey, mean_limit: f32) {
        for (index, values) in self.values.as_chunks_mut().0.iter_mut().enumerate() {
            let variates = key.variates.compute_exponential(simd, 16 * index as u32);
            *values = T::truncate_floats(variates * mean_limit);
        }
        self.permutation_bits = key.permutation_bits;
    }

    /// Sets limits that accept only the flips that lower the energy.
    pub(crate) fn require_descent(&mut self) {
        self.values.fill(T::wrapping_from_i64(-1));
    }

    /// Returns the limit of each unit for the read with the index `read` in its batch.
    pub(crate) fn get_read_limits(&self, read: usize) -> &[T] {
        &self.values[self.get_offset(read)..]
    }

    /// Returns the limits for a vector of reads, and the byte shuffle to apply to the vector that
    /// starts at each unit.
    #[inline(always)]
    pub(super) fn get_lane_limits<S: Simd>(
        &self,
        simd: S,
        first_read: usize,
    ) -> (&[T], ByteVector<T, S>) {
        let mut shuffle = [0; 64];
        for (block, bytes) in shuffle.as_chunks_mut::<BLOCK_BYTES>().0.iter_mut().enumerate() {
            let offset = self.get_offset(first_read + block * Self::LANES_PER_BLOCK);
            let byte_mask = (offset * size_of::<T>() % BLOCK_BYTES) as u8;
            for byte in 0..BLOCK_BYTES {
                bytes[byte] = byte as u8 ^ byte_mask;
            }
        }
        (&self.values[first_read..], ByteVector::<T, S>::from_slice(simd, &shuffle))
    }

    #[inline(always)]
    fn get_offset(&self, read: usize) -> usize {
        let shift = read / Self::LANES_PER_BLOCK * Self::LANES_PER_BLOCK.ilog2() as usize;
        read ^ ((self.permutation_bits >> shift) % Self::LANES_PER_BLOCK)
    }
}
