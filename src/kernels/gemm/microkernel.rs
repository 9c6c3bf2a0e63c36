//! The microkernel of the dense product: a register tile of `M` rows by `N` vectors, to which one
//! outer product is added per depth index. The terms are those of BLIS (Van Zee and van de Geijn,
//! 2015).
#![allow(unsafe_code)]

use std::ops::Range;

use fearless_simd::prelude::*;

use super::dense_lhs::DenseLhs;
use super::operand::{Accumulate, Panel};
use crate::kernels::bounds::compute_strided_extent;
use crate::simd::float::{Float, Vector};
use crate::simd::load_store::{load, splat, store};

/// The accumulators of `M` rows by `N` vectors.
pub(crate) type Tile<T, S, const M: usize, const N: usize> = [[Vector<T, S>; N]; M];

/// Returns `accumulators + lhs[first_row..first_row + M, depth] · panel`.
///
/// Row 0 of `panel` corresponds to `depth.start`, and its first `N` vectors are read.
#[inline(always)]
pub(crate) fn run_microkernel<'a, T: Float, S: Simd, const M: usize, const N: usize>(
    simd: S,
    mut accumulators: Tile<T, S, M, N>,
    lhs: impl DenseLhs<'a, T>,
    first_row: usize,
    depth: Range<usize>,
    panel: Panel<T>,
) -> Tile<T, S, M, N> {
    if depth.is_empty() {
        return accumulators;
    }
    let width = N * T::LANES;
    let rhs_data = &panel.data[..compute_strided_extent(depth.len(), panel.stride, width)];
    for (k, lhs_column) in (0..depth.len()).zip(lhs.iter_columns::<M>(first_row, depth)) {
        // SAFETY: `rhs_data` ends with the `width` elements of row depth.len() − 1.
        let rhs_row = unsafe { rhs_data.get_unchecked(k * panel.stride..).get_unchecked(..width) };
        let mut rhs_vectors = [splat(simd, T::ZERO); N];
        for n in 0..N {
            rhs_vectors[n] = load(simd, &rhs_row[n * T::LANES..]);
        }
        for m in 0..M {
            for n in 0..N {
                let factor = splat(simd, *lhs_column[m]);
                accumulators[m][n] = rhs_vectors[n].mul_add(factor, accumulators[m][n]);
            }
        }
    }
    accumulators
}

/// The memory of a [`Tile`], whose bounds are checked once.
pub(crate) struct OutputTile<'a, T, const M: usize, const N: usize> {
    data: &'a mut [T],
    stride: usize,
}

impl<'a, T: Float, const M: usize, const N: usize> OutputTile<'a, T, M, N> {
    #[inline(always)]
    pub(crate) fn new(data: &'a mut [T], stride: usize) -> Self {
        Self { data: &mut data[..compute_strided_extent(M, stride, N * T::LANES)], stride }
    }

    #[inline(always)]
    pub(crate) fn load<S: Simd>(&mut self, simd: S) -> Tile<T, S, M, N> {
        let mut tile = [[splat(simd, T::ZERO); N]; M];
        for m in 0..M {
            for n in 0..N {
                tile[m][n] = load(simd, self.get_vector_mut(m, n));
            }
        }
        tile
    }

    /// Returns the initial accumulators: zeros for `Replace`, and the stored values for `Add`.
    #[inline(always)]
    pub(crate) fn load_initial<S: Simd>(
        &mut self,
        simd: S,
        accumulate: Accumulate,
    ) -> Tile<T, S, M, N> {
        match accumulate {
            Accumulate::Add => self.load(simd),
            Accumulate::Replace => [[splat(simd, T::ZERO); N]; M],
        }
    }

    #[inline(always)]
    pub(crate) fn store<S: Simd>(&mut self, tile: Tile<T, S, M, N>) {
        for m in 0..M {
            for n in 0..N {
                store(tile[m][n], self.get_vector_mut(m, n));
            }
        }
    }

    /// Returns the elements of vector `n` in row `m`.
    #[inline(always)]
    pub(super) fn get_vector_mut(&mut self, m: usize, n: usize) -> &mut [T] {
        assert!(m < M && n < N);
        let offset = m * self.stride + n * T::LANES;
        // SAFETY: `data` ends with vector N − 1 of row M − 1.
        unsafe { self.data.get_unchecked_mut(offset..offset + T::LANES) }
    }
}
