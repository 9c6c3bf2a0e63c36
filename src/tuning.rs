//! Every threshold that depends on the machine.
//!
//! A threshold selects between paths that give the same result, so it affects only speed. Tests
//! and benchmarks can override one by name, to force a path or to measure what the path gains.
//! Sizes that fix the order of a floating-point sum are not thresholds, and stay with their code.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};

pub(crate) struct Threshold {
    pub(crate) name: &'static str,
    value: AtomicUsize,
}

impl Threshold {
    #[inline(always)]
    pub(crate) fn get(&self) -> usize {
        self.value.load(Relaxed)
    }
}

/// Overrides the threshold `name` for the whole process, and returns its previous value.
pub(crate) fn set_threshold(name: &str, value: usize) -> Result<usize> {
    match THRESHOLDS.iter().find(|threshold| threshold.name == name) {
        Some(threshold) => Ok(threshold.value.swap(value, Relaxed)),
        None => Err(Error::Invalid(format!("name is {name:?}, expected the name of a threshold"))),
    }
}

macro_rules! define_thresholds {
    ($($(#[$doc:meta])* $name:ident = $default:expr;)*) => {
        $(
            $(#[$doc])*
            pub(crate) static $name: Threshold =
                Threshold { name: stringify!($name), value: AtomicUsize::new($default) };
        )*
        pub(crate) static THRESHOLDS: &[&Threshold] = &[$(&$name),*];
    };
}

define_thresholds! {
    // ---- Threads and the GIL ----
    /// The minimum estimated cycles of a call for which the GIL is released. Reacquiring it can
    /// take longer than a shorter call.
    MIN_CYCLES_TO_DETACH = 50_000;
    /// The minimum estimated cycles that amortize waking one thread.
    MIN_CYCLES_PER_THREAD = 100_000;
    /// The estimated cycles of one chunk of rows: enough to amortize claiming it, and few enough to
    /// balance the load.
    CYCLES_PER_CHUNK = 50_000;
    /// How many times a waiting thread spins before it starts to yield its core.
    BACKOFF_SPIN_COUNT = 500;
    /// How long it then yields before a worker returns to the pool or the calling thread sleeps.
    YIELD_TIMEOUT_MICROSECONDS = 2_000;
    /// The estimated cycles of the steps that the autotuner times as one window.
    AUTOTUNE_WINDOW_CYCLES = 1 << 19;
    /// Steps of at least this many cycles always amortize synchronization, and are not timed.
    AUTOTUNE_MAX_STEP_CYCLES = 1 << 21;

    // ---- Shared kernels ----
    /// The maximum depth of a block of the dense product (`KC` in BLIS). A panel of this depth stays
    /// in the L1 cache while all rows are multiplied by it.
    GEMM_KC = 256;
    /// A block of the right operand with more bytes than this is prefetched.
    GEMM_MAX_CACHED_BYTES = 1 << 16;
    /// The number of rows of the left operand that amortizes packing the right one.
    GEMM_MIN_ROWS_TO_PACK = 24;
    /// The maximum number of rows that are multiplied by a packed panel (`MC` in BLIS). They stay in
    /// the L2 cache.
    GEMM_MC = 256;
    /// The minimum width of the right operand, in vectors, for which zeros may be skipped.
    ZERO_SKIP_MIN_VECTORS = 3;
    /// The number of vectors of the right operand that stay in the L1 cache while zeros are skipped.
    ZERO_SKIP_BLOCK_VECTORS = 448;
    /// The cycles per nonzero term when FMA latency is the limit.
    ZERO_SKIP_MIN_TERM_CYCLES = 5;
    /// The fixed cycles per row and block when zeros are skipped.
    ZERO_SKIP_BLOCK_CYCLES = 44;
    /// `ZERO_SKIP_BLOCK_CYCLES` with 512-bit registers.
    ZERO_SKIP_BLOCK_CYCLES_AVX512 = 80;

    // ---- Nearest neighbors ----
    /// The number of queries that amortizes packing the units for the GEMM or sparse-query index.
    SEARCH_MIN_QUERIES_FOR_INDEX = 12;
    /// The number of queries that amortizes rounding the units to 16-bit integers.
    SEARCH_MIN_QUERIES_FOR_QUANTIZATION = 500;
    /// The number of queries that amortizes projecting the units onto their principal axes.
    SEARCH_MIN_QUERIES_FOR_PCA_PRUNING = 1000;
    /// The number of queries in one call that amortizes a uniform grid.
    SEARCH_MIN_QUERIES_FOR_GRID = 10_000;
    /// The number of queries that amortizes sorting the units into tight bounding boxes.
    SEARCH_MIN_QUERIES_FOR_MEDIAN_SPLIT = 100;
    /// The most memory for the bounds that one epoch of a fit leaves for the next.
    SEARCH_MAX_HISTORY_BYTES = 1 << 27;
    /// The most cycles in one chunk of queries, which bounds the latency of an interrupt.
    SEARCH_MAX_CYCLES_PER_CHUNK = 200_000_000;

    // ---- Hamming search ----
    /// Up to this many exemplars, a linear scan is faster than planning a bit-sliced search.
    HAMMING_MAX_LINEAR_SCAN_EXEMPLARS = 768;
    /// The number of queries that read a bit-sliced block while it is cached.
    HAMMING_MAX_QUERIES_PER_BATCH = 64;
    /// Up to this many queries are one batch, and the threads search shards of the exemplars.
    HAMMING_MAX_QUERIES_TO_SHARD = 512;
    /// The exemplars of a shard that amortize each nearest neighbor that it collects.
    HAMMING_MIN_SHARD_ROWS_PER_NEIGHBOR = 1000;
    /// The exemplars per nearest neighbor that amortize planning the queries for one more shard.
    HAMMING_ROWS_PER_EXTRA_SHARD = 1 << 16;
    /// The number of queries that amortizes converting unindexed exemplars to bit planes.
    HAMMING_MIN_QUERIES_TO_CONVERT = 2;
    /// The number of exemplars that amortizes finding the planes that queries have in common.
    HAMMING_MIN_EXEMPLARS_TO_SHARE_SUMS = 8192;
    /// The estimated cycles of a search that amortize one more thread.
    HAMMING_MIN_CYCLES_PER_THREAD = 100_000;
    /// The bytes of unindexed exemplars that a batch of queries reads while they are in L1.
    HAMMING_SCAN_TILE_BYTES = 1 << 14;

    // ---- Linear models ----
    /// The estimated cycles of an epoch that amortize one more thread.
    LINEAR_MIN_CYCLES_PER_THREAD = 100_000;
    /// The prefetch distance of training, in bytes of samples.
    LINEAR_PREFETCH_BYTES = 2048;
    /// The upper bound of that distance, in samples.
    LINEAR_MAX_PREFETCH_SAMPLES = 16;
    /// The number of units that amortizes transposing the weights for sparse prediction.
    LINEAR_MIN_UNITS_TO_TRANSPOSE = 4;
    /// It also needs one nonzero value in the samples for this many features.
    LINEAR_MAX_FEATURES_PER_NONZERO = 8;

    // ---- Levenberg-Marquardt ----
    /// The size of the activations and deltas that are in memory at a time.
    LEVENBERG_MARQUARDT_BYTES_PER_BATCH = 1 << 24;
    /// The cycles of the normal equations that amortize one more thread.
    LEVENBERG_MARQUARDT_MIN_CYCLES_PER_THREAD = 10_000;

    // ---- Feedforward networks ----
    /// Prediction on at most this many rows reads dense weights in place instead of padding a copy.
    FEEDFORWARD_MAX_ROWS_TO_BORROW_WEIGHTS = 128;
    /// The rows that pass through all layers together in prediction.
    FEEDFORWARD_PREDICT_MAX_ROWS_PER_BLOCK = 96;
    /// The size of all layers' outputs for one such block, which should stay in the cache.
    FEEDFORWARD_PREDICT_MAX_BYTES_PER_BLOCK = 1 << 22;
    /// The work that amortizes one more thread in prediction.
    FEEDFORWARD_PREDICT_MIN_CYCLES_PER_THREAD = 100_000;
    /// The forward-pass work of one prediction block or training shard, which bounds the delay of
    /// an interrupt.
    FEEDFORWARD_MAX_CYCLES_PER_INTERRUPT_CHECK = 100_000_000;
    /// The rows of a batch that one thread processes at a time in training.
    FEEDFORWARD_MAX_ROWS_PER_SHARD = 256;
    /// The work that amortizes one more thread in one phase of a training step.
    FEEDFORWARD_STEP_MIN_CYCLES_PER_THREAD = 2000;
    /// A layer whose update has this much work for every thread is divided among all of them.
    FEEDFORWARD_MIN_CYCLES_TO_DIVIDE_LAYER = 20_000;
    /// An epoch with less work than this is too short for the autotuner to choose the thread count.
    FEEDFORWARD_SHORT_EPOCH_CYCLES = 1 << 25;
    /// Replaces `FEEDFORWARD_STEP_MIN_CYCLES_PER_THREAD` in such an epoch.
    FEEDFORWARD_SHORT_EPOCH_MIN_CYCLES_PER_THREAD = 12_000;

    // ---- Associative memories ----
    /// The maximum unit count for which a Hebb network's weight matrix stays in the cache.
    HEBB_MATRIX_MAX_UNITS = 2048;
    /// With more random patterns than this, a Hebb weight is likely to need more than 8 bits.
    HEBB_I8_WEIGHTS_MAX_PATTERNS = 500;
    /// Up to this many patterns, sequential recall is fastest with one cue per SIMD lane.
    HEBB_LANES_MAX_PATTERNS = 32;
    /// The number of sequential sweeps that amortizes building the weights of the blocked sweep.
    HEBB_BLOCKED_MIN_SWEEPS = 48;
    /// Above this unit count, cache misses on the blocked sweep's weights cancel its gain.
    HEBB_BLOCKED_MAX_UNITS = 1 << 15;
    /// Patterns of up to this many bytes stay in the cache, so prefetching them only adds cost.
    HEBB_PREFETCH_CACHE_BYTES = 1 << 21;
    /// Overlaps are updated unit by unit if at most one in this many units of a BAM layer changed.
    BAM_MIN_UNITS_PER_CHANGE = 24;
    /// The number of cues that amortizes the Four Russians tables for dense couplings.
    FOUR_RUSSIANS_MIN_CUES = 6;
    /// The work that amortizes one more thread in a training step of the RBM.
    RBM_MIN_CYCLES_PER_THREAD = 20_000;

    // ---- Monte Carlo sampling ----
    /// The work that amortizes one more thread in a sweep of one color or of all tempering chains.
    SAMPLING_MIN_CYCLES_PER_THREAD = 5000;
    /// The number of weights in a diagonal of a tile for which vector arithmetic is faster.
    SAMPLING_MIN_WEIGHTS_PER_DIAGONAL = 4;
    // ---- Annealing ----
    /// The cycles of one visit with a read in each lane, apart from those for the neighbors.
    ANNEALING_CYCLES_PER_LANE_VISIT = 12;
    /// The cycles of one flip on cached local fields, apart from those for its row of couplings.
    ANNEALING_CYCLES_PER_FLIP = 50;
    /// The mean number of visits per accepted flip over a typical schedule.
    ANNEALING_VISITS_PER_FLIP = 8;
    /// A dense layout may have at most this many elements per nonzero term, to bound its memory.
    ANNEALING_MAX_DENSE_PADDING = 32;

    // ---- Competitive networks ----
    /// The cycles per step that a thread of the online SOM needs to amortize the all-reduce.
    SOM_ONLINE_MIN_CYCLES_PER_SHARD = 200;
    /// The largest sum of a lattice's sides for which one thread with a tabulated neighborhood is
    /// faster than the sharded online SOM.
    SOM_ONLINE_MAX_TABULATED_SIDE_SUM = 32;
    /// The cycles of online steps in one parallel region.
    SOM_ONLINE_CYCLES_PER_REGION = 1 << 19;
    /// A parallel region waits for workers for one spin per this many of its cycles, which costs a
    /// few percent at most.
    ALL_REDUCE_CYCLES_PER_REGISTRATION_SPIN = 1000;
    /// Up to this many units, one insertion sort of all lanes is faster than a sort per lane.
    MAXNET_MAX_INSERTION_SORT_UNITS = 128;
    /// The cycles per block of samples that amortize one more thread in LVQ and the neural gas.
    PROTOTYPE_SCAN_MIN_CYCLES_PER_THREAD = 4000;
    /// The samples that ART1 classifies in parallel before it learns them in order.
    ART1_SAMPLES_PER_BLOCK = 256;
    /// The activations that the Mexican hat iterates together, which should stay in the L1 cache.
    MEXICAN_HAT_UNITS_PER_TILE = 1024;
}
