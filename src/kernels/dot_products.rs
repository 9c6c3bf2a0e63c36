//! Sums of the form `Σ a·b·c` over long rows, in register tiles.
//!
//! Unlike `matmul`, this needs no transposed operand, no padded columns and no memory for the
//! products `a·b`. The price is one horizontal sum per entry.

use fearless_simd::{f64x4, prelude::*};

use crate::storage::matrix::MatrixView;

/// The rows of a tile. With four columns, the tile and its factors fill the AVX2 registers.
pub(crate) const DOT_PRODUCT_ROWS: usize = 3;
/// The lanes of an accumulator. It fixes the order of summation, so it is equal at every level.
const LANES: usize = 4;

/// The two factors of each row of a tile.
pub(crate) type FactorRows<'a> = [[&'a [f64]; 2]; DOT_PRODUCT_ROWS];

/// Adds `Σ factors[m][0] · factors[m][1] · columns.row(n)` to entry (m, n) of the row-major `sums`,
/// which may have fewer rows than `factors`.
///
/// `length` elements of each row are read, rounded up to a multiple of 4.
#[inline(always)]
pub(crate) fn add_dot_products<S: Simd>(
    simd: S,
    sums: &mut [f64],
    factors: FactorRows,
    columns: MatrixView<f64>,
    length: usize,
) {
    let mut first_column = 0;
    while first_column < columns.row_count() {
        // A last tile of one or two columns would be limited by the latency of an FMA.
        first_column += match columns.row_count() - first_column {
            1 => add_tile::<S, 1>(simd, sums, factors, columns, first_column, length),
            2 => add_tile::<S, 2>(simd, sums, factors, columns, first_column, length),
            3 | 5 | 6 | 9 => add_tile::<S, 3>(simd, sums, factors, columns, first_column, length),
            _ => add_tile::<S, 4>(simd, sums, factors, columns, first_column, length),
        };
    }
}

/// Adds the `N` columns from `first_column` on, and returns `N`.
#[inline(always)]
fn add_tile<S: Simd, const N: usize>(
    simd: S,
    sums: &mut [f64],
    factors: FactorRows,
    columns: MatrixView<f64>,
    first_column: usize,
    length: usize,
) -> usize {
    let vector_count = length.div_ceil(LANES);
    let mut factor_vectors: [[&[[f64; LANES]]; 2]; DOT_PRODUCT_ROWS] = Default::default();
    for m in 0..DOT_PRODUCT_ROWS {
        for index in 0..2 {
            factor_vectors[m][index] = &factors[m][index].as_chunks().0[..vector_count];
        }
    }
    let mut column_vectors: [&[[f64; LANES]]; N] = [&[]; N];
    for n in 0..N {
        column_vectors[n] = &columns.padded_row(first_column + n).as_chunks().0[..vector_count];
    }

    let zero = f64x4::splat(simd, 0.0);
    let mut tile = [[zero; N]; DOT_PRODUCT_ROWS];
    for index in 0..vector_count {
        let mut products = [zero; DOT_PRODUCT_ROWS];
        for m in 0..DOT_PRODUCT_ROWS {
            let [first, second] = factor_vectors[m];
            products[m] =
                f64x4::from_slice(simd, &first[index]) * f64x4::from_slice(simd, &second[index]);
        }
        for n in 0..N {
            let column = f64x4::from_slice(simd, &column_vectors[n][index]);
            for m in 0..DOT_PRODUCT_ROWS {
                tile[m][n] = products[m].mul_add(column, tile[m][n]);
            }
        }
    }
    for m in 0..DOT_PRODUCT_ROWS {
        let start = m * columns.row_count() + first_column;
        if let Some(row_sums) = sums.get_mut(start..start + N) {
            for n in 0..N {
                row_sums[n] += tile[m][n].reduce_sum();
            }
        }
    }
    N
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::matrix::Matrix;

    #[test]
    fn every_shape_matches_scalar_loop() {
        const LENGTH: usize = 11;
        let get_value = |row: usize, index: usize| (row * row + index * row + index) as f64;
        let mut rows = Matrix::zeros(10, LENGTH).unwrap();
        for row in 0..10 {
            for index in 0..LENGTH {
                rows.row_mut(row)[index] = get_value(row, index);
            }
        }
        let factors = std::array::from_fn(|m| [rows.padded_row(m), rows.padded_row(m + 5)]);
        let compute_sum = |m, n| -> f64 {
            (0..LENGTH).map(|i| get_value(m, i) * get_value(m + 5, i) * get_value(n, i)).sum()
        };
        crate::on_every_level!(simd => for column_count in 1..=10 {
            for row_count in 1..=DOT_PRODUCT_ROWS {
                let mut sums = vec![1.0; row_count * column_count];
                let columns = rows.view().slice_rows(0..column_count);
                add_dot_products(simd, &mut sums, factors, columns, LENGTH);
                for (index, sum) in sums.into_iter().enumerate() {
                    assert_eq!(sum, 1.0 + compute_sum(index / column_count, index % column_count));
                }
            }
        });
    }
}
