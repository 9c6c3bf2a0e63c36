//! Adds samples to the sums of their winners, on one thread.

use fearless_simd::{f64x4, prelude::*};
use fearless_simd_macros::simd;

use crate::simd::float::Float;
use crate::storage::input_matrix::InputMatrix;
use crate::storage::matrix::MatrixView;

/// Samples, each with its winning unit and an optional weight.
#[derive(Clone, Copy)]
pub(crate) struct Assignments<'a, T> {
    pub(crate) samples: InputMatrix<'a, T>,
    pub(crate) winners: &'a [i64],
    pub(crate) sample_weights: Option<&'a [f64]>,
}

/// The rows of sums of consecutive units.
pub(super) struct SumRows<'a> {
    pub(super) values: &'a mut [f64],
    pub(super) width: usize,
    pub(super) first_unit: usize,
}

impl<T: Float> Assignments<'_, T> {
    /// Returns the estimated cycles to add one sample to a row of `width` sums.
    pub(super) fn estimate_cycles(&self, width: usize) -> usize {
        match self.samples {
            InputMatrix::Dense(_) => width / 2 + 8,
            InputMatrix::Csr(csr, _) => 4 * csr.values.len() / self.winners.len().max(1) + 8,
        }
    }
}

impl SumRows<'_> {
    /// Adds the samples in `rows`, in order. Their winners must have rows here.
    #[simd]
    pub(super) fn add_samples<T: Float, S: Simd>(
        &mut self,
        simd: S,
        assignments: Assignments<T>,
        rows: impl Iterator<Item = usize>,
    ) {
        let Assignments { samples, winners, sample_weights } = assignments;
        let first_unit = self.first_unit;
        let terms = rows.map(|row| Term {
            row,
            index: winners[row] as usize - first_unit,
            weight: sample_weights.map_or(1.0, |weights| weights[row]),
        });
        match samples {
            InputMatrix::Csr(samples, feature_count) => {
                for Term { row, index, weight } in terms {
                    let sums = &mut self.values[index * self.width..][..self.width];
                    for (feature, value) in samples.row(row) {
                        sums[feature] += weight * value.to_f64();
                    }
                    sums[feature_count] += weight;
                }
            }
            InputMatrix::Dense(samples) if self.width == 2 * samples.column_count() => {
                self.add_incomplete_samples(samples, terms);
            }
            // A constant length unrolls the loop over the last features.
            InputMatrix::Dense(samples) => match samples.column_count() % 4 {
                0 => self.add_complete_samples(simd, samples, terms, 0),
                1 => self.add_complete_samples(simd, samples, terms, 1),
                2 => self.add_complete_samples(simd, samples, terms, 2),
                _ => self.add_complete_samples(simd, samples, terms, 3),
            },
        }
    }

    /// `tail_length` is the number of features modulo 4.
    #[inline(always)]
    fn add_complete_samples<T: Float, S: Simd>(
        &mut self,
        simd: S,
        samples: MatrixView<T>,
        terms: impl Iterator<Item = Term>,
        tail_length: usize,
    ) {
        let quad_count = samples.column_count() / 4;
        let feature_count = 4 * quad_count + tail_length;
        let all_sums = &mut *self.values;
        let all_values = samples.data();
        for Term { row, index, weight } in terms {
            let values = &all_values[row * samples.stride()..][..feature_count];
            let sums = &mut all_sums[index * (feature_count + 1)..][..=feature_count];
            let (values, tail) = values.split_at(4 * quad_count);
            let (sums, tail_sums) = sums.split_at_mut(4 * quad_count);
            for (sums, values) in
                sums.as_chunks_mut::<4>().0.iter_mut().zip(values.as_chunks::<4>().0)
            {
                let products = f64x4::load_array(simd, values.map(T::to_f64)) * weight;
                (f64x4::load_array(simd, *sums) + products).store_array(sums);
            }
            for feature in 0..tail_length {
                tail_sums[feature] += weight * tail[feature].to_f64();
            }
            tail_sums[tail_length] += weight;
        }
    }

    #[inline(always)]
    fn add_incomplete_samples<T: Float>(
        &mut self,
        samples: MatrixView<T>,
        terms: impl Iterator<Item = Term>,
    ) {
        for Term { row, index, weight } in terms {
            let sums = &mut self.values[index * self.width..][..self.width];
            let (numerators, denominators) = sums.split_at_mut(samples.column_count());
            let features = numerators.iter_mut().zip(denominators).zip(samples.row(row));
            for ((numerator, denominator), value) in features {
                let value = value.to_f64();
                *numerator += if value.is_nan() { 0.0 } else { weight * value };
                *denominator += if value.is_nan() { 0.0 } else { weight };
            }
        }
    }
}

/// A sample's row, its winner's index in [`SumRows`], and its weight.
struct Term {
    row: usize,
    index: usize,
    weight: f64,
}
