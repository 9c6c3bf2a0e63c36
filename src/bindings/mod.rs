//! The extension module, and the only code that depends on Python. The Python layer validates
//! values; this layer checks the shapes and indices on which memory safety and panics depend.
#![allow(clippy::too_many_arguments)]

mod allocation_tracking;
mod annealing;
mod arrays;
mod art1;
mod bam;
mod config;
mod conversion;
mod couplings;
mod diagnostics;
mod elementwise;
mod execute;
mod feedforward;
mod hamming;
mod hopfield;
mod levenberg_marquardt;
mod linear;
mod lvq;
mod maxnet;
mod mexican_hat;
mod modern_hopfield;
mod neighbors;
mod neural_gas;
mod outstar;
mod patterns;
mod random;
mod rbm;
mod sampling;
mod som;
mod threshold_logic;

use pyo3::prelude::*;

// The module has not been tested on a free-threaded interpreter.
#[pymodule(gil_used = true)]
mod _memistor {
    #[pymodule_export]
    use super::allocation_tracking::{start_allocation_tracking, stop_allocation_tracking};
    #[pymodule_export]
    use super::annealing::IsingProblem;
    #[pymodule_export]
    use super::art1::{predict_art1, train_art1_epoch};
    #[pymodule_export]
    use super::bam::recall_bam;
    #[pymodule_export]
    use super::config::{
        get_build_info, get_num_threads, get_simd_level, get_simd_levels, set_max_simd_level,
        set_num_threads,
    };
    #[pymodule_export]
    use super::conversion::{compute_max_abs, convert_to_int8, copy_byte_matrix, transpose_matrix};
    #[pymodule_export]
    use super::couplings::{Couplings, LowRankCouplings, learn_hopfield_weights};
    #[pymodule_export]
    use super::diagnostics::{get_thresholds, set_threshold, start_trace, stop_trace};
    #[pymodule_export]
    use super::elementwise::{apply_activation, argmax_rows, sum_loss};
    #[pymodule_export]
    use super::feedforward::{
        compute_feedforward_outputs, compute_mlp_outputs, train_feedforward_epoch,
    };
    #[pymodule_export]
    use super::hamming::{
        HammingIndex, count_matching_bits, find_exemplars_within_radius, find_nearest_exemplars,
    };
    #[pymodule_export]
    use super::hopfield::{generate_recall_orders, recall_hopfield, run_retrieval_trials};
    #[pymodule_export]
    use super::levenberg_marquardt::run_levenberg_marquardt;
    #[pymodule_export]
    use super::linear::{
        compute_column_major_net_inputs, compute_column_moments, compute_net_inputs,
        train_linear_model,
    };
    #[pymodule_export]
    use super::lvq::train_lvq_epoch;
    #[pymodule_export]
    use super::maxnet::run_maxnet;
    #[pymodule_export]
    use super::mexican_hat::run_mexican_hat;
    #[pymodule_export]
    use super::modern_hopfield::SoftmaxMemory;
    #[pymodule_export]
    use super::neighbors::{NearestNeighbors, SearchHistory};
    #[pymodule_export]
    use super::neural_gas::train_neural_gas_epoch;
    #[pymodule_export]
    use super::outstar::run_outstar_epoch;
    #[pymodule_export]
    use super::patterns::{Patterns, pack_rows};
    #[pymodule_export]
    use super::random::{sample_mersenne_twister, sample_packed_bits, sample_permutation};
    #[pymodule_export]
    use super::rbm::{compute_rbm_layer, run_gibbs_step, train_rbm};
    #[pymodule_export]
    use super::sampling::{run_parallel_tempering, simulate_hopfield};
    #[pymodule_export]
    use super::som::{Lattice, accumulate_som_sums, compute_som_batch_update, train_som_online};
    #[pymodule_export]
    use super::som::{compute_bottleneck_tree, compute_ward_tree};
    #[pymodule_export]
    use super::threshold_logic::{Circuit, evaluate_unit};

    /// Detects the CPU during import, so that no child process is forked halfway through that.
    #[pymodule_init]
    #[expect(clippy::unnecessary_wraps, reason = "PyO3 requires this signature")]
    fn initialize(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::simd::level::Level::available();
        Ok(())
    }
}
