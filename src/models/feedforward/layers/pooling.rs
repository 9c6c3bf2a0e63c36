//! Max and average pooling of each channel, over windows that do not overlap.
//!
//! Channels are stored as whole vectors, so the last vector of a pixel overruns into the next
//! pixel. The loops therefore write the last vector first, for all pixels in ascending order, and
//! later stores overwrite everything that it overran.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::error::Result;
use crate::kernels::gemm::{GridAxis, Offsets};
use crate::kernels::nn::pooling::{find_window_max, scatter_deltas, sum_window};
use crate::models::feedforward::layers::window::Window;
use crate::models::feedforward::layers::workspace::WorkspaceConfig;
use crate::simd::float::Float;
use crate::simd::load_store::{load, splat, store};
use crate::storage::matrix::{Matrix, MatrixView};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PoolingMode {
    Max,
    Average,
}

pub(crate) struct Pooling {
    pub(super) window: Window,
    pub(super) mode: PoolingMode,
    /// The offset of each window in the image.
    window_offsets: Offsets,
    /// The offset of each pixel from the start of its window.
    pixel_offsets: Offsets,
}

pub(crate) struct PoolingWorkspace<T> {
    /// For each output of a max pooling, the index of the selected pixel in its window.
    argmax_indices: Matrix<T>,
}

impl<T: Float> PoolingWorkspace<T> {
    pub(super) fn new(config: WorkspaceConfig, column_count: usize) -> Result<Self> {
        Ok(Self { argmax_indices: Matrix::zeros(config.row_capacity, column_count)? })
    }
}

impl Pooling {
    pub(crate) fn new(
        image_shape: [usize; 3],
        size: [usize; 2],
        mode: PoolingMode,
    ) -> Result<Self> {
        let window = Window { image_shape, size, stride: size, padding: [[0; 2]; 2] }.validate()?;
        let window_offsets = Offsets::from_grid(window.get_position_axes())?;
        let pixel_offsets = Offsets::from_grid([
            GridAxis { count: size[0], stride: window.row_stride() },
            GridAxis { count: size[1], stride: window.channel_count() },
        ])?;
        Ok(Self { window, mode, window_offsets, pixel_offsets })
    }

    /// Returns the number of pixels in one window.
    #[inline(always)]
    pub(super) fn window_area(&self) -> usize {
        self.pixel_offsets.count()
    }

    pub(super) fn input_size(&self) -> usize {
        self.window.input_size()
    }

    pub(super) fn output_size(&self) -> usize {
        self.window_offsets.count() * self.window.channel_count()
    }

    #[simd]
    pub(super) fn forward<T: Float, S: Simd>(
        &self,
        simd: S,
        images: MatrixView<T>,
        outputs: &mut Matrix<T>,
        workspace: &mut PoolingWorkspace<T>,
    ) {
        let channel_count = self.window.channel_count();
        let other_offsets = &self.pixel_offsets.values()[1..];
        let window_area = T::from_f64(self.window_area() as f64);
        for (row, image) in images.iter_rows().enumerate() {
            let outputs = outputs.row_mut(row);
            let argmax_indices = workspace.argmax_indices.row_mut(row);
            for channel in (0..channel_count).step_by(T::LANES).rev() {
                for (pixel, &window_offset) in self.window_offsets.values().iter().enumerate() {
                    let window = &image[window_offset + channel..];
                    let output_offset = pixel * channel_count + channel;
                    match self.mode {
                        PoolingMode::Max => {
                            let max = find_window_max(simd, window, other_offsets.iter().copied());
                            store(max.values, &mut outputs[output_offset..]);
                            store(max.argmax_indices, &mut argmax_indices[output_offset..]);
                        }
                        PoolingMode::Average => {
                            let mean = sum_window(simd, window, other_offsets) / window_area;
                            store(mean, &mut outputs[output_offset..]);
                        }
                    }
                }
            }
        }
    }

    /// Pixels at the right and bottom edges that no window covers get a zero gradient.
    #[simd]
    pub(super) fn backward<T: Float, S: Simd>(
        &self,
        simd: S,
        deltas: MatrixView<T>,
        input_gradient: &mut Matrix<T>,
        workspace: &PoolingWorkspace<T>,
    ) {
        let [window_height, window_width] = self.window.size;
        let row_stride = self.window.row_stride();
        let output_height = self.window.get_output_size(0);
        let output_row_length = self.window.get_output_size(1) * self.window.channel_count();
        for (sample, deltas) in deltas.iter_rows().enumerate() {
            let argmax_indices = workspace.argmax_indices.row(sample);
            let image = input_gradient.row_mut(sample);
            for output_row in 0..output_height {
                let source = OutputRow {
                    deltas: &deltas[output_row * output_row_length..],
                    argmax_indices: &argmax_indices[output_row * output_row_length..],
                    length: output_row_length,
                };
                for window_row in 0..window_height {
                    let image_row = output_row * window_height + window_row;
                    let target = &mut image[image_row * row_stride..];
                    self.scatter_row(simd, source, window_row, target);
                    target[output_row_length * window_width..row_stride].fill(T::ZERO);
                }
            }
            image[output_height * window_height * row_stride..].fill(T::ZERO);
        }
    }

    /// Writes the gradient of the image row that is row `window_row` of the windows of `source`.
    #[inline(always)]
    fn scatter_row<T: Float, S: Simd>(
        &self,
        simd: S,
        source: OutputRow<T>,
        window_row: usize,
        target: &mut [T],
    ) {
        let channel_count = self.window.channel_count();
        let window_width = self.window.size[1];
        let window_area = T::from_f64(self.window_area() as f64);
        let first_pixel = splat(simd, T::from_f64((window_row * window_width) as f64));
        for channel in (0..channel_count).step_by(T::LANES).rev() {
            let mut source_offset = channel;
            let mut target_offset = channel;
            while source_offset < source.length {
                let mut deltas = load(simd, &source.deltas[source_offset..]);
                let argmax_columns = match self.mode {
                    PoolingMode::Max => {
                        Some(load(simd, &source.argmax_indices[source_offset..]) - first_pixel)
                    }
                    PoolingMode::Average => {
                        deltas /= window_area;
                        None
                    }
                };
                let pixels = &mut target[target_offset..];
                scatter_deltas(simd, deltas, argmax_columns, pixels, window_width, channel_count);
                source_offset += channel_count;
                target_offset += window_width * channel_count;
            }
        }
    }
}

/// One row of a pooled image. The slices extend past `length`, so whole vectors can be loaded.
#[derive(Clone, Copy)]
struct OutputRow<'a, T> {
    deltas: &'a [T],
    argmax_indices: &'a [T],
    length: usize,
}
