//! The ways to compute local fields. The dynamics are generic over [`LocalFields`].
//!
//! | Implementation | Used for | A visit | A flip |
//! |---|---|---|---|
//! | [`HebbMatrixFields`] | long runs, small Hebb network | reads a field | adds a row of weights |
//! | [`HebbOverlapFields`] | any Hebb network | sums over the patterns | updates each overlap |
//! | with [`BlockedSweep`] | many sequential sweeps | reads a field | does both |
//! | [`RealCouplingFields`] | real weights | reads a field | adds a row of weights |
//! | [`LowRankFields`] | a projection | sums over the basis | updates each coordinate |
//! | [`PolynomialFields`] | a dense memory | sums over the patterns | updates each overlap |

mod diagonal_blocks;
mod hebb_blocked;
mod hebb_matrix;
mod hebb_overlaps;
mod hebb_weights;
mod interface;
mod low_rank;
mod polynomial;
mod real_couplings;
mod row_prefetcher;
mod split_overlaps;

pub(super) use self::hebb_blocked::BlockedSweep;
pub(super) use self::hebb_matrix::HebbMatrixFields;
pub(super) use self::hebb_overlaps::HebbOverlapFields;
pub(super) use self::interface::{LocalFields, WorkloadEstimate};
pub(super) use self::low_rank::LowRankFields;
pub(super) use self::polynomial::PolynomialFields;
pub(super) use self::real_couplings::RealCouplingFields;
pub(super) use self::row_prefetcher::RowPrefetcher;
