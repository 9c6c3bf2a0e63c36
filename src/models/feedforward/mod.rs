//! Multilayer perceptrons and convolutional networks, trained by backpropagation.
//!
//! ```text
//! forward    a_l = f(a_(l−1)·W_l + b_l)
//! output     δ_L = ∂loss/∂y ⊙ f′, or y − t for a cross-entropy or the Poisson deviance
//! hidden     δ_l = (δ_(l+1)·W_(l+1)ᵀ) ⊙ f′
//! gradient   ∂W_l = mean over the batch of a_(l−1)ᵀ·δ_l, plus the penalty term α·W_l / batch size
//! ```
//!
//! `training` and `predict` use `network`, which is a sequence of `layers`.

mod chunking;
pub(crate) mod layers;
pub(crate) mod levenberg_marquardt;
pub(crate) mod network;
pub(crate) mod predict;
#[cfg(test)]
mod tests;
pub(crate) mod training;
