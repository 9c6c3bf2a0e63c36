//! Sums in about twice the precision of `f64`.

use std::iter::Sum;

/// A sum that carries its own rounding error (Ogita, Rump and Oishi, 2005). Rounded to `f64`, it
/// is practically independent of the order of its terms.
#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub(super) struct CompensatedSum {
    sum: f64,
    error: f64,
}

impl CompensatedSum {
    #[inline(always)]
    pub(super) fn add_term(&mut self, term: f64) {
        let sum = self.sum + term;
        let added = sum - self.sum;
        self.error += (self.sum - (sum - added)) + (term - added);
        self.sum = sum;
    }

    /// Adds `sign · other`, where `sign` is 1 or −1.
    #[inline(always)]
    pub(super) fn add_sum(&mut self, sign: f64, other: Self) {
        self.add_term(sign * other.sum);
        self.error += sign * other.error;
    }

    #[inline(always)]
    pub(super) fn to_f64(self) -> f64 {
        self.sum + self.error
    }
}

impl Sum<f64> for CompensatedSum {
    #[inline(always)]
    fn sum<I: Iterator<Item = f64>>(terms: I) -> Self {
        let mut total = Self::default();
        terms.for_each(|term| total.add_term(term));
        total
    }
}
