//! The restricted Boltzmann machine with binary units, trained by persistent contrastive divergence.
//!
//! ```text
//! h⁺ = σ(x·W + c)                      for each sample x of a batch of n
//! v⁻ ~ σ(W·s + b),  h⁻ = σ(v⁻·W + c)   for the hidden state s of each chain, and then s ~ h⁻
//! W += η/n·(Σ xᵀh⁺ − Σ v⁻ᵀh⁻)          and likewise for the biases b and c
//! ```

mod gibbs;
mod layer;
mod sampling;
mod shard;
mod train;

pub(crate) use self::gibbs::GibbsStep;
pub(crate) use self::layer::{compute_layer_outputs, plan_layer};
pub(crate) use self::train::{Parameters, Schedule, Trainer};
