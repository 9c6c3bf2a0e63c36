//! Kernels on bit matrices. A bit usually represents +1 if it is set and −1 if it is clear.
//!
//! | Module | Purpose |
//! |---|---|
//! | [`pack`], [`packbits`] | convert from `i8` states and from the format of `np.packbits` |
//! | [`transpose`], [`random`] | transpose or generate a `BitMatrix` |
//! | [`popcount`], on [`panels`] | multiply a bit matrix by a vector of −1, 0 and +1 |
//! | [`signed_sum`], on [`nibbles`] | multiply a vector of integers by a bit matrix |
//! | [`masked_sum`] | sum or update the 16-bit values that one row of bits selects |
//! | [`four_russians`] | multiply a bit matrix by a float matrix |
//! | [`plane_sums`], on [`bit_sliced`] | add and compare 512 integers at once |

pub(crate) mod bit_sliced;
pub(crate) mod four_russians;
pub(crate) mod masked_sum;
pub(crate) mod nibbles;
pub(crate) mod pack;
pub(crate) mod packbits;
pub(crate) mod panels;
pub(crate) mod plane_sums;
pub(crate) mod popcount;
pub(crate) mod random;
pub(crate) mod signed_sum;
pub(crate) mod transpose;
