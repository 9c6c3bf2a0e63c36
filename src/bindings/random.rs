//! Seeded random permutations and bit patterns.

use std::num::NonZero;

use pyo3::prelude::*;

use super::arrays::{Array, Object, UninitArray, into_numpy};
use super::execute::run_detached;
use crate::dispatch;
use crate::error::check_size;
use crate::kernels::mersenne_twister::{MersenneTwister, STATE_WORDS};
use crate::parallel::RowPlan;
use crate::random::RandomStream;
use crate::storage::allocation::allocate_zeros;

/// Return a random permutation of `range(length)`, from the stream `key` of `seed`.
#[pyfunction]
pub(super) fn sample_permutation(
    py: Python<'_>,
    length: usize,
    seed: u64,
    key: u64,
) -> PyResult<Object<'_>> {
    let mut permutation = allocate_zeros::<i64>(length, 1)?;
    for (element, index) in permutation.iter_mut().zip(0..) {
        *element = index;
    }
    RandomStream::new(seed, key).shuffle(&mut permutation);
    Ok(into_numpy(py, permutation, &[length]))
}

/// Return rows of `bit_count` bits in `np.packbits` format, each with `set_count` random bits set.
#[pyfunction]
pub(super) fn sample_packed_bits(
    py: Python<'_>,
    row_count: usize,
    bit_count: NonZero<usize>,
    set_count: usize,
    seed: u64,
) -> PyResult<Object<'_>> {
    let bit_count = bit_count.get();
    let set_count = set_count.min(bit_count);
    let bytes_per_row = bit_count.div_ceil(8);
    let mut packed = allocate_zeros::<u8>(row_count, bytes_per_row)?;
    let plan = RowPlan::new(row_count, 4 * set_count + 20);
    run_detached(py, plan.estimated_cycles(), |executor| {
        executor.map_rows(plan, packed.as_mut_slice(), |packed, chunk| {
            for (row, bytes) in chunk.rows.zip(packed.chunks_mut(bytes_per_row)) {
                RandomStream::new(seed, row as u64).set_random_bits(set_count, bit_count, bytes);
            }
            Ok(())
        })
    })?;
    Ok(into_numpy(py, packed, &[row_count, bytes_per_row]))
}

/// Mirrors `_ffi.MersenneTwisterDraw`.
#[derive(IntoPyObject)]
pub(super) struct MersenneTwisterDraw<'py> {
    variates: Object<'py>,
    words: Vec<u32>,
    position: usize,
}

/// Return `RandomState.random(count)` for the given state of the generator, and its next state.
#[pyfunction]
pub(super) fn sample_mersenne_twister<'py>(
    py: Python<'py>,
    words: Array<u32>,
    position: usize,
    count: usize,
) -> PyResult<MersenneTwisterDraw<'py>> {
    check_size("the length of words", words.values().len(), STATE_WORDS)?;
    let mut generator = MersenneTwister { words: [0; STATE_WORDS], position };
    generator.words.copy_from_slice(words.values());
    let mut variates = UninitArray::new(py, &[count])?;
    let values = variates.values();
    run_detached(py, 4 * count, |_| {
        dispatch!(simd => generator.fill_uniform(simd, values));
        Ok(())
    })?;
    let MersenneTwister { words, position } = generator;
    Ok(MersenneTwisterDraw { variates: variates.finish(), words: words.to_vec(), position })
}
