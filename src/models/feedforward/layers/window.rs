//! The geometry of a sliding window over a channels-last image (row, column, channel order).
//!
//! In every pair, and wherever an `axis` is passed, 0 is the vertical and 1 the horizontal axis.

use crate::error::{Error, Result};
use crate::kernels::gemm::GridAxis;

#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// The height, width and channel count of the image.
    pub(crate) image_shape: [usize; 3],
    pub(crate) size: [usize; 2],
    pub(crate) stride: [usize; 2],
    /// The number of zero pixels before and after the image, on each axis.
    pub(crate) padding: [[usize; 2]; 2],
}

impl Window {
    /// Returns an equivalent window for which no other method overflows or divides by zero.
    pub(super) fn validate(mut self) -> Result<Self> {
        let Self { image_shape, size, stride, padding } = self;
        if image_shape.contains(&0) || size.contains(&0) || stride.contains(&0) {
            return Err(Error::Invalid(format!(
                "image_shape is {image_shape:?}, size is {size:?} and stride is {stride:?}, \
                 expected only positive values"
            )));
        }
        if self.count_padded_values().is_none_or(|count| isize::try_from(count).is_err()) {
            return Err(Error::Invalid(format!(
                "padding is {padding:?} for image_shape {image_shape:?}, expected a padded image \
                 of at most {} values",
                isize::MAX
            )));
        }
        let padded_shape = [self.get_padded_size(0), self.get_padded_size(1)];
        if size[0] > padded_shape[0] || size[1] > padded_shape[1] {
            return Err(Error::Invalid(format!(
                "size is {size:?}, expected at most the padded image size {padded_shape:?}"
            )));
        }
        // Any stride beyond the image gives one position, and a larger one could overflow.
        self.stride = [stride[0].min(padded_shape[0]), stride[1].min(padded_shape[1])];
        Ok(self)
    }

    /// Returns `None` on overflow.
    fn count_padded_values(&self) -> Option<usize> {
        let mut value_count = self.channel_count();
        for (&size, [before, after]) in self.image_shape.iter().zip(self.padding) {
            let padded_size = size.checked_add(before)?.checked_add(after)?;
            value_count = value_count.checked_mul(padded_size)?;
        }
        Some(value_count)
    }

    #[inline(always)]
    pub(super) fn channel_count(&self) -> usize {
        self.image_shape[2]
    }

    /// Returns the number of values in the unpadded image.
    pub(super) fn input_size(&self) -> usize {
        self.image_shape.iter().product()
    }

    /// Returns the number of pixels of the padded image along `axis`.
    #[inline(always)]
    pub(super) fn get_padded_size(&self, axis: usize) -> usize {
        self.padding[axis][0] + self.image_shape[axis] + self.padding[axis][1]
    }

    /// Returns the number of values in one row of the padded image.
    #[inline(always)]
    pub(super) fn row_stride(&self) -> usize {
        self.get_padded_size(1) * self.channel_count()
    }

    /// Returns the number of values in one row of the window. They are contiguous in the image.
    #[inline(always)]
    pub(super) fn kernel_row_length(&self) -> usize {
        self.size[1] * self.channel_count()
    }

    /// Returns the number of window positions along `axis`.
    pub(super) fn get_output_size(&self, axis: usize) -> usize {
        (self.get_padded_size(axis) - self.size[axis]) / self.stride[axis] + 1
    }

    /// Returns the count and the spacing of the window positions in the padded image, per axis.
    pub(super) fn get_position_axes(&self) -> [GridAxis; 2] {
        let pixel_strides = [self.row_stride(), self.channel_count()];
        [0, 1].map(|axis| GridAxis {
            count: self.get_output_size(axis),
            stride: self.stride[axis] * pixel_strides[axis],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: Window =
        Window { image_shape: [4, 4, 2], size: [3, 3], stride: [1, 1], padding: [[0; 2]; 2] };

    #[test]
    fn validate_rejects_overflowing_padding() {
        // The first sum wraps to the unpadded height, and the second overflows only in the product.
        for padding in [usize::MAX / 2 + 1, usize::MAX / 8] {
            let window = Window { padding: [[padding; 2], [0; 2]], ..WINDOW };
            let error = window.validate().err().unwrap();
            assert!(error.to_string().starts_with("padding is"));
        }
    }

    #[test]
    fn stride_beyond_image_gives_one_position() {
        let window = Window { stride: [usize::MAX, 1], ..WINDOW }.validate().unwrap();
        assert_eq!(window.get_position_axes().map(|axis| axis.count), [1, 2]);
    }
}
