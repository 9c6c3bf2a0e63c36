use super::gemv::{combine_rows, dot_rows};
use super::zero_skip::multiply_nonzero;
use super::*;
use crate::random::RandomStream;
use crate::simd::load_store::splat;
use crate::storage::csr::CsrView;
use crate::storage::matrix::{Matrix, MatrixView};

/// Two such strides wrap to 0.
const HUGE_STRIDE: usize = 1 << 63;

fn make_random_matrix<T: Float>(row_count: usize, column_count: usize) -> Matrix<T> {
    let values = RandomStream::new(1, 0).sample_floats(row_count * column_count);
    Matrix::from_view(MatrixView::new(&values, row_count, column_count)).unwrap()
}

fn assert_close<T: Float>(actual: T, expected: T, term_count: usize) {
    assert!((actual - expected).to_f64().abs() < 10.0 * term_count as f64 * T::EPSILON);
}

fn check_dense<T: Float, S: Simd>(simd: S, row_count: usize, depth: usize, column_count: usize) {
    let a = RandomStream::new(0, 0).sample_floats::<T>(row_count * depth);
    let b = make_random_matrix::<T>(depth, column_count);
    let rhs = Rhs::from(b.view());
    let mut actual = Matrix::zeros(row_count, column_count).unwrap();
    actual.padded_mut().fill(T::ONE);

    let transposed = StridedLhs::transposed(MatrixView::new(&a, depth, row_count));
    let lhs = LhsBlock::new(transposed, 0..row_count, 0..depth);
    matmul(simd, OutputBlock::from(&mut actual), Accumulate::Replace, lhs.clone(), rhs);

    let row_offsets = &Offsets::from_grid([GridAxis { count: row_count, stride: depth }]).unwrap();
    let depth_offsets = &Offsets::from_grid([GridAxis { count: depth, stride: 1 }]).unwrap();
    let lhs = lhs.with_operand(Im2Col { data: &a, row_offsets, depth_offsets });
    matmul(simd, OutputBlock::from(&mut actual), Accumulate::Add, lhs, rhs);

    for row in 0..row_count {
        for column in 0..column_count {
            let get_term = |k| (a[row * depth + k] + a[k * row_count + row]) * b.row(k)[column];
            assert_close(actual.row(row)[column], (0..depth).map(get_term).sum(), depth);
        }
    }
}

#[test]
fn every_tile_shape_matches_scalar_product() {
    let shapes = [(1, 1), (300, 4), (7, 8), (7, 9), (300, 17), (7, 33), (7, 64), (7, 100)];
    crate::on_every_level!(simd => for row_count in 1..19 {
        for (depth, column_count) in shapes {
            check_dense::<f32, _>(simd, row_count, depth, column_count);
            check_dense::<f64, _>(simd, row_count, depth, column_count);
        }
    });
}

fn check_packed<T: Float, S: Simd>(simd: S, row_count: usize, column_count: usize) {
    let depth = 300;
    let mut stream = RandomStream::new(0, 0);
    let a = stream.sample_floats::<T>(row_count * depth);
    let lhs = LhsBlock::from(MatrixView::new(&a, row_count, depth));
    // The stride of `b` makes it occupy few cache sets, and that of its padded copy does not.
    let b = stream.sample_floats::<T>(depth * 128);
    let b = MatrixView::new(&b, depth, 128);
    let padded = Matrix::from_view(b).unwrap();
    let [actual, expected] = [b, padded.view()].map(|view| {
        let mut dst = make_random_matrix::<T>(row_count, column_count);
        let rhs = Rhs { column_count, ..view.into() };
        matmul(simd, OutputBlock::from(&mut dst), Accumulate::Add, lhs.clone(), rhs);
        dst.into_vec()
    });
    assert_eq!(actual, expected);
}

#[test]
fn packed_product_is_bit_identical_to_unpacked() {
    crate::on_every_level!(simd => for (row_count, column_count) in [(25, 3), (40, 128), (260, 70)] {
        check_packed::<f32, _>(simd, row_count, column_count);
        check_packed::<f64, _>(simd, row_count, column_count);
    });
}

fn check_sparse<T: Float, S: Simd>(simd: S, row_count: usize, depth: usize, column_count: usize) {
    let mut a = RandomStream::new(0, 0).sample_floats::<T>(row_count * depth);
    a.iter_mut().filter(|value| **value < T::ZERO).for_each(|value| *value = T::ZERO);
    let b = make_random_matrix::<T>(depth, column_count);
    let rhs = Rhs::from(b.view());
    let mut expected = Matrix::zeros(row_count, column_count).unwrap();
    let mut actual = Matrix::zeros(row_count, column_count).unwrap();

    let row_major = StridedLhs::row_major(MatrixView::new(&a, row_count, depth));
    let transposed = StridedLhs::transposed(MatrixView::new(&a, depth, row_count));
    for (operand, accumulate) in [(row_major, Accumulate::Replace), (transposed, Accumulate::Add)] {
        let lhs = LhsBlock::new(operand, 1..row_count, 1..depth);
        matmul(simd, OutputBlock::from(&mut expected), accumulate, lhs.clone(), rhs);
        multiply_nonzero(simd, OutputBlock::from(&mut actual), accumulate, lhs, rhs);
    }
    assert_eq!(actual.view().data(), expected.view().data());

    let mut spans = Vec::new();
    let mut columns = Vec::new();
    let mut values = Vec::new();
    for row in a.chunks(depth) {
        let start = values.len() as i64;
        for (column, &value) in (0..).zip(row).filter(|(_, value)| **value != T::ZERO) {
            columns.push(column);
            values.push(value);
        }
        spans.push([start, values.len() as i64]);
    }
    let lhs = LhsBlock::new(row_major, 1..row_count, 1..depth);
    matmul(simd, OutputBlock::from(&mut expected), Accumulate::Replace, lhs.clone(), rhs);
    let lhs = lhs.with_operand(CsrView { spans: &spans, columns: &columns, values: &values });
    matmul(simd, OutputBlock::from(&mut actual), Accumulate::Replace, lhs, rhs);
    assert_eq!(actual.view().data(), expected.view().data());
}

#[test]
fn sparse_products_are_bit_identical_to_dense() {
    crate::on_every_level!(simd => for (row_count, depth) in [(2, 2), (18, 65), (140, 130)] {
        for column_count in (1..150).step_by(7) {
            check_sparse::<f32, _>(simd, row_count, depth, column_count);
            check_sparse::<f64, _>(simd, row_count, depth, column_count);
        }
    });
}

#[test]
fn empty_depth_gives_zero_product() {
    crate::dispatch!(simd => {
        let mut dst = make_random_matrix::<f32>(2, 3);
        let original = make_random_matrix::<f32>(2, 3);
        let lhs = LhsBlock::new(StridedLhs::row_major(original.view()), 0..2, 0..0);
        let rhs = Rhs::from(original.view());
        matmul(simd, OutputBlock::from(&mut dst), Accumulate::Add, lhs.clone(), rhs);
        assert_eq!(dst.row(1), original.row(1));
        matmul(simd, OutputBlock::from(&mut dst), Accumulate::Replace, lhs, rhs);
        assert_eq!(dst.into_vec(), [0.0; 6]);
    });
}

#[test]
fn matrix_vector_products_match_scalar_sums() {
    let matrix = make_random_matrix::<f64>(7, 43);
    let rhs = Rhs::from(matrix.view());
    let x = matrix.padded_row(0);
    crate::on_every_level!(simd => {
        let mut actual = Vec::new();
        combine_rows(simd, &x[..7], rhs, |_, vector| actual.extend_from_slice(vector.as_slice()));
        for column in 0..43 {
            assert_close(actual[column], (0..7).map(|k| x[k] * matrix.row(k)[column]).sum(), 7);
        }
        let products = dot_rows(simd, rhs.get_panel(0), 7, x);
        for row in 0..7 {
            assert_close(products[row], (0..43).map(|k| x[k] * matrix.row(row)[k]).sum(), 43);
        }
    });
}

#[test]
#[should_panic(expected = "overflow")]
fn output_tile_rejects_overflowing_stride() {
    OutputTile::<f32, 3, 1>::new(&mut [0.0; 16], HUGE_STRIDE);
}

#[test]
#[should_panic(expected = "overflow")]
fn microkernel_rejects_overflowing_stride() {
    let lhs = StridedLhs::row_major(MatrixView::new(&[0.0_f32; 3], 1, 3));
    let panel = Panel { data: &[0.0; 16], stride: HUGE_STRIDE };
    crate::dispatch!(simd => {
        run_microkernel(simd, [[splat(simd, 0.0_f32)]], lhs, 0, 0..3, panel);
    });
}

#[test]
#[should_panic(expected = "overflow")]
fn combine_rows_rejects_overflowing_stride() {
    let rhs = Rhs { data: &[0.0_f32; 16], stride: HUGE_STRIDE, column_count: 1 };
    crate::dispatch!(simd => combine_rows(simd, &[0.0; 3], rhs, |_, _| {}));
}

#[test]
#[should_panic(expected = "overflow")]
fn dot_rows_rejects_overflowing_stride() {
    let panel = Panel { data: &[0.0_f32; 16], stride: HUGE_STRIDE };
    crate::dispatch!(simd => {
        dot_rows(simd, panel, 3, &[0.0; 16]);
    });
}
