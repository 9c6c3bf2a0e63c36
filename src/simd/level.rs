//! Run-time selection of the instruction set.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};

/// An instruction set, with the token that proves that the CPU supports it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    #[cfg(target_arch = "x86_64")]
    Baseline(fearless_simd::Sse2),
    #[cfg(not(target_arch = "x86_64"))]
    Baseline(fearless_simd::Fallback),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
}

/// The names of the levels of all architectures, from narrowest to widest.
const LEVEL_NAMES: [&str; 4] = ["baseline", "neon", "avx2", "avx512"];

/// The highest index into [`Level::available`] that dispatch may select.
static MAX_LEVEL_INDEX: AtomicUsize = AtomicUsize::new(usize::MAX);

impl Level {
    /// Returns the levels that this CPU supports, from narrowest to widest.
    pub(crate) fn available() -> &'static [Self] {
        static LEVELS: LazyLock<Vec<Level>> = LazyLock::new(|| {
            let candidates = [
                #[cfg(target_arch = "x86_64")]
                fearless_simd::Level::new().as_sse2().map(Level::Baseline),
                #[cfg(not(target_arch = "x86_64"))]
                Some(Level::Baseline(fearless_simd::Fallback::new())),
                #[cfg(target_arch = "x86_64")]
                fearless_simd::Level::new().as_avx2().map(Level::Avx2),
                #[cfg(target_arch = "x86_64")]
                fearless_simd::Level::new().as_avx512().map(Level::Avx512),
                #[cfg(target_arch = "aarch64")]
                fearless_simd::Level::new().as_neon().map(Level::Neon),
            ];
            candidates.into_iter().flatten().collect()
        });
        &LEVELS
    }

    /// Returns the level that [`dispatch!`](crate::dispatch) selects.
    pub(crate) fn current() -> Self {
        let levels = Self::available();
        levels[MAX_LEVEL_INDEX.load(Relaxed).min(levels.len() - 1)]
    }

    /// Selects the widest available level that is no wider than the level `name`.
    pub(crate) fn set_max_level(name: &str) -> Result {
        let max_rank = LEVEL_NAMES.iter().position(|&known| known == name).ok_or_else(|| {
            Error::Invalid(format!("MEMISTOR_SIMD must be one of {LEVEL_NAMES:?}; got {name:?}"))
        })?;
        let is_allowed = |level: &Self| LEVEL_NAMES[..=max_rank].contains(&level.name());
        MAX_LEVEL_INDEX.store(Self::available().iter().rposition(is_allowed).unwrap_or(0), Relaxed);
        Ok(())
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Baseline(_) => "baseline",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
        }
    }
}

/// Evaluates an expression with `simd` bound to the token of the current level, or of a given one.
#[macro_export]
macro_rules! dispatch {
    ($simd:ident => $call:expr) => {
        $crate::dispatch!($crate::simd::level::Level::current(), $simd => $call)
    };
    ($level:expr, $simd:ident => $call:expr) => {
        match $level {
            $crate::simd::level::Level::Baseline($simd) => $call,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::level::Level::Avx2($simd) => $call,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::level::Level::Avx512($simd) => $call,
            #[cfg(target_arch = "aarch64")]
            $crate::simd::level::Level::Neon($simd) => $call,
        }
    };
}

/// Runs a test body at every level that the CPU supports.
#[cfg(test)]
#[macro_export]
macro_rules! on_every_level {
    ($simd:ident => $body:expr) => {
        for &level in $crate::simd::level::Level::available() {
            $crate::dispatch!(level, $simd => $body);
        }
    };
}
