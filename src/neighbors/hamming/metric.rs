//! The distances between packed rows.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BinaryMetric {
    /// `ones(q ⊕ e)`
    Hamming,
    /// `ones(q ⊕ e) / ones(q ∨ e)`, or 0 if both rows are zero.
    Jaccard,
}

impl BinaryMetric {
    /// Returns the distance in the encoding of `Neighbor::distance`.
    #[inline(always)]
    pub(super) fn compute_distance(self, query: &[u8], exemplar: &[u8]) -> u64 {
        let difference_count = count_combined_ones(query, exemplar, |a, b| a ^ b);
        match self {
            Self::Hamming => difference_count,
            Self::Jaccard => {
                let union_count = count_combined_ones(query, exemplar, |a, b| a | b);
                encode_jaccard_distance(difference_count, union_count)
            }
        }
    }

    /// Returns the smallest encoded distance that exceeds the non-negative `radius`.
    pub(super) fn get_radius_threshold(self, radius: f64) -> u64 {
        match self {
            Self::Hamming => (radius as u64).saturating_add(1),
            Self::Jaccard => radius.abs().to_bits() + 1,
        }
    }
}

#[inline(always)]
pub(super) fn encode_jaccard_distance(difference_count: u64, union_count: u64) -> u64 {
    (difference_count as f64 / union_count.max(1) as f64).to_bits()
}

#[inline(always)]
pub(super) fn count_packed_ones(packed: &[u8]) -> u64 {
    count_combined_ones(packed, packed, |word, _| word)
}

#[inline(always)]
fn count_combined_ones(a: &[u8], b: &[u8], combine: impl Fn(u64, u64) -> u64) -> u64 {
    let (a_words, a_bytes) = a.as_chunks();
    let (b_words, b_bytes) = b.as_chunks();
    let mut count = 0;
    for (&a, &b) in a_words.iter().zip(b_words) {
        count += u64::from(combine(u64::from_ne_bytes(a), u64::from_ne_bytes(b)).count_ones());
    }
    for (&a, &b) in a_bytes.iter().zip(b_bytes) {
        count += u64::from(combine(a.into(), b.into()).count_ones());
    }
    count
}
