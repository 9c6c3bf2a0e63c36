//! The stream of NumPy's `RandomState.random`, computed one whole state at a time.
//!
//! NumPy produces one word per call, which takes several times as long.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

pub(crate) const STATE_WORDS: usize = 624;
const MIDDLE_OFFSET: usize = 397;

/// The MT19937 generator of Matsumoto and Nishimura.
pub(crate) struct MersenneTwister {
    pub(crate) words: [u32; STATE_WORDS],
    /// The number of `words` that have been consumed.
    pub(crate) position: usize,
}

impl MersenneTwister {
    /// Fills `variates` with values that are uniform on [0, 1), from two words each.
    #[simd]
    pub(crate) fn fill_uniform<S: Simd>(&mut self, _: S, variates: &mut [f64]) {
        let mut buffer = [[0; 2]; STATE_WORDS];
        for chunk in variates.chunks_mut(STATE_WORDS) {
            self.fill_words(buffer[..chunk.len()].as_flattened_mut());
            for (variate, &[high, low]) in chunk.iter_mut().zip(&buffer) {
                let (high, low) = (f64::from((high >> 5) as i32), f64::from((low >> 6) as i32));
                *variate = (high * f64::from(1 << 26) + low) / (1_u64 << 53) as f64;
            }
        }
    }

    #[inline(always)]
    fn fill_words(&mut self, mut output: &mut [u32]) {
        while !output.is_empty() {
            if self.position >= STATE_WORDS {
                self.advance_state();
            }
            let available = &self.words[self.position..];
            let (filled, rest) = output.split_at_mut(available.len().min(output.len()));
            for (tempered, &word) in filled.iter_mut().zip(available) {
                let mut bits = word ^ (word >> 11);
                bits ^= (bits << 7) & 0x9d2c_5680;
                bits ^= (bits << 15) & 0xefc6_0000;
                *tempered = bits ^ (bits >> 18);
            }
            self.position += filled.len();
            output = rest;
        }
    }

    /// No index wraps around within a loop, so that each is vectorized.
    #[inline(always)]
    fn advance_state(&mut self) {
        const WRAP_INDEX: usize = STATE_WORDS - MIDDLE_OFFSET;
        const LAST_INDEX: usize = STATE_WORDS - 1;
        let twist = |word: u32, next: u32, middle: u32| {
            let bits = (word & 0x8000_0000) | (next & 0x7fff_ffff);
            middle ^ (bits >> 1) ^ ((next & 1).wrapping_neg() & 0x9908_b0df)
        };
        let words = &mut self.words;
        for index in 0..WRAP_INDEX {
            words[index] = twist(words[index], words[index + 1], words[index + MIDDLE_OFFSET]);
        }
        for index in WRAP_INDEX..LAST_INDEX {
            words[index] = twist(words[index], words[index + 1], words[index - WRAP_INDEX]);
        }
        words[LAST_INDEX] = twist(words[LAST_INDEX], words[0], words[MIDDLE_OFFSET - 1]);
        self.position = 0;
    }
}
