//! `Jᵀ[J | r]` as a set of matrix products, without the Jacobian `J` itself.
//!
//! The derivative of output o with respect to the weight from input i to unit j is `a_i·δ_oj`, so
//!
//! ```text
//! (JᵀJ)[(i, j), (k, l)] = Σ_samples (a_i·a_k) · (Σ_o δ_oj·δ_ol)
//! ```
//!
//! For each pair of layers, this is the product of a matrix of input pairs and a matrix of unit
//! pairs. Its cost does not grow with the number of outputs. Within one layer only the pairs i ≤ k
//! and j ≤ l are distinct, which is half the work of a symmetric product of Jacobians. The gradient
//! `Jᵀr` follows by treating the residual as one more unit, whose only input is 1.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::layout::{LayerLayout, NetworkLayout};
use super::sample_block::SampleBlock;
use crate::error::Result;
use crate::kernels::dot_products::{DOT_PRODUCT_ROWS, FactorRows, add_dot_products};
use crate::kernels::gemm::{Accumulate, LhsBlock, MR, OutputBlock, Rhs, matmul};
use crate::kernels::transpose::transpose;
use crate::simd::float::Float;
use crate::simd::load_store::{load, store};
use crate::storage::allocation::{allocate_with_capacity, try_collect_vec};
use crate::storage::matrix::{Matrix, MatrixView};

const MAX_TILE_ROWS: usize = 252;
const MAX_TILE_COLUMNS: usize = 128;
/// The rows of products that are computed before `matmul` reads them from the cache.
const MATMUL_ROWS: usize = 6 * MR;
/// A tile with at most this many columns, times terms per row, uses dot products. It fixes the
/// order of summation.
const MAX_DOT_PRODUCT_COLUMNS: usize = 31;

/// One factor of a [`Product`]: a layer's input `a_i`, or a unit's delta `δ_oj`.
#[derive(Clone, Copy)]
struct Factor {
    /// The index of the row of a [`SampleBlock`] that holds the factor's value for each sample.
    row: usize,
    /// The offsets of an input and a unit add up to the index of the weight between them.
    weight_offset: usize,
}

/// The element-wise product of two rows, summed over `term_count` consecutive output groups.
#[derive(Clone, Copy)]
struct Product {
    first: Factor,
    second: Factor,
    term_count: usize,
}

/// A block of `Jᵀ[J | r]`, whose entry (m, n) is `rows[m] * columns[n]` summed over the samples.
pub(super) struct Tile {
    rows: Vec<Product>,
    columns: Vec<Product>,
    is_within_layer: bool,
}

pub(super) struct TileWorkspace {
    row_products: Matrix<f64>,
    column_products: Matrix<f64>,
    transposed_columns: Matrix<f64>,
}

impl TileWorkspace {
    pub(super) fn new(tiles: &[Tile], block_capacity: usize) -> Result<Self> {
        let column_count = tiles.iter().map(|tile| tile.columns.len()).max().unwrap_or(1);
        let matmul_capacity = if tiles.iter().any(Tile::uses_matmul) { block_capacity } else { 0 };
        Ok(Self {
            row_products: Matrix::zeros(MATMUL_ROWS, matmul_capacity)?,
            column_products: Matrix::zeros(column_count, block_capacity)?,
            transposed_columns: Matrix::zeros(matmul_capacity, column_count)?,
        })
    }
}

/// Returns tiles that cover the upper triangle of `Jᵀ[J | r]`, except for entries that are always 0.
pub(super) fn plan_tiles(layout: &NetworkLayout) -> Result<Vec<Tile>> {
    let output_count = layout.output_count();
    let output_layer = &layout.output_layer;
    let residual = LayerLayout {
        input_count: 1,
        unit_count: 1,
        first_weight: layout.weight_count,
        first_input_row: layout.feature_count,
        first_delta_row: layout.get_residual_row(0),
        ..*output_layer
    };
    let layers: Vec<_> = layout.iter_layers().chain([&residual]).collect();
    let is_output_layer = |layer: &LayerLayout| layer.first_weight == output_layer.first_weight;
    // An output unit has a delta only in the group of its own output.
    let get_output = |layer, unit| is_output_layer(layer).then_some(unit);
    let get_unit = |layer: &LayerLayout, unit, output: usize| Factor {
        row: layer.first_delta_row
            + output * layout.rows_per_group
            + if is_output_layer(layer) { 0 } else { unit },
        weight_offset: unit,
    };
    let get_input = |layer: &LayerLayout, input| Factor {
        row: layer.first_input_row + input,
        weight_offset: layer.first_weight + input * layer.unit_count,
    };

    let mut tiles = Vec::new();
    for (index, &first) in layers[..layers.len() - 1].iter().enumerate() {
        for &second in &layers[index..] {
            let is_within_layer = first.first_weight == second.first_weight;
            let counts = [first.input_count, second.input_count];
            let inputs = collect_products(counts, is_within_layer, |i, k| {
                let first = get_input(first, i);
                Some(Product { first, second: get_input(second, k), term_count: 1 })
            })?;
            let counts = [first.unit_count, second.unit_count];
            let units = collect_products(counts, is_within_layer, |j, l| {
                let (output, term_count) = match (get_output(first, j), get_output(second, l)) {
                    (None, None) => (0, output_count),
                    (Some(_), Some(_)) if j != l => return None,
                    (Some(output), _) | (_, Some(output)) => (output, 1),
                };
                let first = get_unit(first, j, output);
                Some(Product { first, second: get_unit(second, l, output), term_count })
            })?;
            // The columns must be transposed, so they are the shorter list.
            let (rows, columns) =
                if inputs.len() < units.len() { (units, inputs) } else { (inputs, units) };
            for columns in columns.chunks(MAX_TILE_COLUMNS) {
                for rows in rows.chunks(MAX_TILE_ROWS) {
                    tiles.push(Tile {
                        rows: try_collect_vec(rows.iter().copied())?,
                        columns: try_collect_vec(columns.iter().copied())?,
                        is_within_layer,
                    });
                }
            }
        }
    }
    // Starting with the largest tiles balances the threads.
    tiles.sort_by_key(|tile| std::cmp::Reverse(tile.count_sums()));
    Ok(tiles)
}

/// Applies `create_product` to every pair of indices, or if `is_symmetric` to the ascending pairs.
fn collect_products(
    [first_count, second_count]: [usize; 2],
    is_symmetric: bool,
    create_product: impl Fn(usize, usize) -> Option<Product>,
) -> Result<Vec<Product>> {
    let mut products = allocate_with_capacity(first_count * second_count)?;
    for first in 0..first_count {
        let start = if is_symmetric { first } else { 0 };
        products.extend((start..second_count).filter_map(|second| create_product(first, second)));
    }
    Ok(products)
}

impl Tile {
    fn uses_matmul(&self) -> bool {
        self.columns.len() * self.rows[0].term_count > MAX_DOT_PRODUCT_COLUMNS
    }

    /// Returns the length of a row of sums, which `matmul` needs padded to whole SIMD vectors.
    fn get_stride(&self) -> usize {
        self.columns.len().next_multiple_of(if self.uses_matmul() { f64::LANES } else { 1 })
    }

    pub(super) fn count_sums(&self) -> usize {
        self.rows.len() * self.get_stride()
    }

    /// Adds the terms of the samples of `block` to `sums`.
    #[simd]
    pub(super) fn accumulate_block<S: Simd>(
        &self,
        simd: S,
        layout: &NetworkLayout,
        block: &SampleBlock,
        sums: &mut [f64],
        workspace: &mut TileWorkspace,
    ) {
        let TileWorkspace { row_products, column_products, transposed_columns } = workspace;
        let rows = block.rows.view();
        let stride = self.get_stride();
        compute_products(simd, &self.columns, rows, layout.rows_per_group, column_products);
        let columns = column_products.view().slice_rows(0..self.columns.len());
        if !self.uses_matmul() {
            return self.accumulate_dot_products(simd, layout, block, columns, sums);
        }

        transpose(simd, columns, &mut transposed_columns.as_row_block_mut());
        let rhs = Rhs { column_count: stride, ..transposed_columns.view().into() };
        for (products, sums) in
            self.rows.chunks(MATMUL_ROWS).zip(sums.chunks_mut(MATMUL_ROWS * stride))
        {
            compute_products(simd, products, rows, layout.rows_per_group, row_products);
            let lhs = LhsBlock::from(row_products.view().slice_rows(0..products.len()));
            let lhs = LhsBlock { depth: 0..block.samples.len(), ..lhs };
            matmul(simd, OutputBlock::new(sums, stride), Accumulate::Add, lhs, rhs);
        }
    }

    #[simd]
    fn accumulate_dot_products<S: Simd>(
        &self,
        simd: S,
        layout: &NetworkLayout,
        block: &SampleBlock,
        columns: MatrixView<f64>,
        sums: &mut [f64],
    ) {
        let sum_chunks = sums.chunks_mut(DOT_PRODUCT_ROWS * self.get_stride());
        for (products, sums) in self.rows.chunks(DOT_PRODUCT_ROWS).zip(sum_chunks) {
            for term in 0..products[0].term_count {
                let get_row =
                    |factor: Factor| block.rows.row(factor.row + term * layout.rows_per_group);
                // A short last chunk repeats a product, whose extra sums are discarded.
                let factors: FactorRows = std::array::from_fn(|index| {
                    let product = products[index.min(products.len() - 1)];
                    [get_row(product.first), get_row(product.second)]
                });
                add_dot_products(simd, sums, factors, columns, block.samples.len());
            }
        }
    }

    /// Copies `sums` to their entries in the upper triangle of `system`.
    pub(super) fn scatter_sums(&self, sums: &[f64], system: &mut Matrix<f64>) {
        let stride = system.view().stride();
        let entries = system.padded_mut();
        let mut set_entry = |p: usize, q: usize, sum| entries[p.min(q) * stride + p.max(q)] = sum;
        for (row, row_sums) in self.rows.iter().zip(sums.chunks_exact(self.get_stride())) {
            let [i, k] = [row.first.weight_offset, row.second.weight_offset];
            for (column, &sum) in self.columns.iter().zip(row_sums) {
                let [j, l] = [column.first.weight_offset, column.second.weight_offset];
                set_entry(i + j, k + l, sum);
                if self.is_within_layer {
                    set_entry(i + l, k + j, sum);
                }
            }
        }
    }
}

/// Evaluates `products[i]` on the factors in `rows`, and writes it to row `i` of `target`.
#[inline(always)]
fn compute_products<S: Simd>(
    simd: S,
    products: &[Product],
    rows: MatrixView<f64>,
    rows_per_group: usize,
    target: &mut Matrix<f64>,
) {
    for (index, product) in products.iter().enumerate() {
        let sums = target.row_mut(index).as_chunks_mut::<{ f64::LANES }>().0;
        let vector_count = sums.len();
        let get_vectors = |row| &rows.row(row).as_chunks::<{ f64::LANES }>().0[..vector_count];
        let mut first = get_vectors(product.first.row);
        let mut second = get_vectors(product.second.row);
        for vector in 0..vector_count {
            let term = load::<f64, S>(simd, &first[vector]) * load::<f64, S>(simd, &second[vector]);
            store(term, &mut sums[vector]);
        }
        for term_index in 1..product.term_count {
            first = get_vectors(product.first.row + term_index * rows_per_group);
            second = get_vectors(product.second.row + term_index * rows_per_group);
            for vector in 0..vector_count {
                let factor = load::<f64, S>(simd, &first[vector]);
                let sum = load::<f64, S>(simd, &sums[vector]);
                store(
                    factor.mul_add(load::<f64, S>(simd, &second[vector]), sum),
                    &mut sums[vector],
                );
            }
        }
    }
}
