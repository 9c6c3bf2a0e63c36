//! The offsets of a convolution's patches in the padded image.
//!
//! A patch is the part of the image under one position of the kernel, and a tap is one of its
//! values.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::kernels::gemm::{GridAxis, Offsets, split_range_evenly};
use crate::models::feedforward::layers::window::Window;
use crate::simd::float::Float;
use crate::simd::load_store::{get_lane_indices, load, splat, store};
use crate::storage::matrix::MatrixView;

/// The maximum number of patches in one matrix product.
pub(super) const MAX_PATCHES_PER_BLOCK: usize = 144;

pub(super) struct Patches {
    pub(super) window: Window,
    /// The number of patches that are pooled into one output pixel, which is 1 without pooling.
    pub(super) pool_area: usize,
    /// The offset of each patch in the padded image, ordered by output pixel.
    pub(super) patch_offsets: Offsets,
    /// The offset of each tap from the start of its patch.
    pub(super) tap_offsets: Offsets,
}

/// Consecutive output pixels, and the patches that are pooled into them.
pub(super) struct PatchBlock {
    pub(super) pixels: Range<usize>,
    pub(super) patches: Range<usize>,
}

impl Patches {
    /// Omits the patches at the edges that no pooling window of `pool_size` covers.
    pub(super) fn new(window: Window, pool_size: [usize; 2]) -> Result<Self> {
        let window = window.validate()?;
        let [vertical, horizontal] = window.get_position_axes();
        let [pool_height, pool_width] = pool_size;
        let patch_offsets = Offsets::from_grid([
            GridAxis { count: vertical.count / pool_height, stride: vertical.stride * pool_height },
            GridAxis {
                count: horizontal.count / pool_width,
                stride: horizontal.stride * pool_width,
            },
            GridAxis { count: pool_height, stride: vertical.stride },
            GridAxis { count: pool_width, stride: horizontal.stride },
        ])?;
        let tap_offsets = Offsets::from_grid([
            GridAxis { count: window.size[0], stride: window.row_stride() },
            GridAxis { count: window.kernel_row_length(), stride: 1 },
        ])?;
        Ok(Self { window, pool_area: pool_height * pool_width, patch_offsets, tap_offsets })
    }

    #[inline(always)]
    pub(super) fn patch_count(&self) -> usize {
        self.patch_offsets.count()
    }

    #[inline(always)]
    pub(super) fn tap_count(&self) -> usize {
        self.tap_offsets.count()
    }

    #[inline(always)]
    pub(super) fn output_pixel_count(&self) -> usize {
        self.patch_count() / self.pool_area
    }

    /// Splits the output pixels into blocks of at most [`MAX_PATCHES_PER_BLOCK`] patches.
    #[inline(always)]
    pub(super) fn iter_blocks(&self) -> impl Iterator<Item = PatchBlock> {
        let pool_area = self.pool_area;
        let pixel_blocks =
            split_range_evenly(0..self.output_pixel_count(), MAX_PATCHES_PER_BLOCK / pool_area);
        pixel_blocks.map(move |pixels| PatchBlock {
            patches: pixels.start * pool_area..pixels.end * pool_area,
            pixels,
        })
    }

    /// Yields the range of each image row in the unpadded and in the padded image. Without padding
    /// between the rows, they form one range.
    fn iter_row_ranges(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let [height, width, channel_count] = self.window.image_shape;
        let [[top_padding, _], [left_padding, _]] = self.window.padding;
        let row_stride = self.window.row_stride();
        let is_contiguous = row_stride == width * channel_count;
        let (row_count, row_length) =
            if is_contiguous { (1, height * row_stride) } else { (height, width * channel_count) };
        (0..row_count).map(move |row| {
            let start = row * row_length;
            let padded_start = (top_padding + row) * row_stride + left_padding * channel_count;
            (start..start + row_length, padded_start..padded_start + row_length)
        })
    }

    /// Copies `image` into the interior of `padded_image`, whose border must already be zero.
    pub(super) fn pad_image<T: Float>(&self, image: &[T], padded_image: &mut [T]) {
        for (range, padded_range) in self.iter_row_ranges() {
            padded_image[padded_range].copy_from_slice(&image[range]);
        }
    }

    /// Copies the interior of `padded_image` into `image`.
    pub(super) fn crop_image<T: Float>(&self, padded_image: &[T], image: &mut [T]) {
        for (range, padded_range) in self.iter_row_ranges() {
            image[range].copy_from_slice(&padded_image[padded_range]);
        }
    }

    /// Adds row `i` of `patch_values` to patch `first_patch + i` of `padded_image` (col2im). The
    /// rows and the image must each end with one vector of padding.
    #[inline(always)]
    pub(super) fn add_patches_to_image<T: Float, S: Simd>(
        &self,
        simd: S,
        first_patch: usize,
        patch_values: MatrixView<T>,
        padded_image: &mut [T],
    ) {
        let row_length = self.window.kernel_row_length();
        let row_stride = self.window.row_stride();
        let tail_start = (row_length - 1) / T::LANES * T::LANES;
        let tail_length = T::from_f64((row_length - tail_start) as f64);
        let is_valid_lane = get_lane_indices::<T, S>(simd).simd_lt(tail_length);
        let patch_offsets = &self.patch_offsets.values()[first_patch..];
        for (patch, &patch_offset) in patch_values.iter_rows().zip(patch_offsets) {
            for kernel_row in 0..self.window.size[0] {
                let source = &patch[kernel_row * row_length..][..tail_start + T::LANES];
                let target_start = patch_offset + kernel_row * row_stride;
                let target = &mut padded_image[target_start..][..tail_start + T::LANES];
                for offset in (0..tail_start).step_by(T::LANES) {
                    let sum = load(simd, &target[offset..]) + load(simd, &source[offset..]);
                    store(sum, &mut target[offset..]);
                }
                let tail = load(simd, &source[tail_start..]);
                let tail = is_valid_lane.select(tail, splat(simd, T::ZERO));
                store(load(simd, &target[tail_start..]) + tail, &mut target[tail_start..]);
            }
        }
    }
}
