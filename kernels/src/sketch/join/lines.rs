//! Counts the equal, lower and higher bytes of two summaries. The compiler would widen each byte
//! to count it, which takes twice as long, so the vector code is written out.

use crate::sketch::measures::Counts;

pub(super) const LINE_BYTES: usize = 64;

/// One byte of each of 64 buckets. Vector units compare signed bytes.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Line(pub [i8; LINE_BYTES]);

/// The equal bytes in the given number of first lines, and the lower and higher ones in the rest.
pub(super) type Bounds = fn(&[Line], &[Line], usize) -> Counts;

pub(super) fn fastest_bounds() -> Bounds {
    supported().next().unwrap_or(portable)
}

/// The vector versions that this processor can run, fastest first.
fn supported() -> impl Iterator<Item = Bounds> {
    #[cfg(target_arch = "x86_64")]
    let versions: [(bool, Bounds); 2] = [
        // SAFETY: it is only handed out if the processor has the feature.
        (is_x86_feature_detected!("avx512bw"), |a, b, low| unsafe { x86::avx512(a, b, low) }),
        // SAFETY: likewise.
        (is_x86_feature_detected!("avx2"), |a, b, low| unsafe { x86::avx2(a, b, low) }),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let versions: [(bool, Bounds); 0] = [];
    versions.into_iter().filter_map(|(is_supported, version)| is_supported.then_some(version))
}

fn portable(left: &[Line], right: &[Line], low_lines: usize) -> Counts {
    fn count(left: &[Line], right: &[Line], holds: impl Fn(i8, i8) -> bool) -> u32 {
        let in_line = |(a, b): (&Line, &Line)| {
            a.0.iter().zip(&b.0).map(|(&a, &b)| u8::from(holds(a, b))).sum::<u8>()
        };
        left.iter().zip(right).map(in_line).map(u32::from).sum()
    }
    let ((a, high_a), (b, high_b)) = (left.split_at(low_lines), right.split_at(low_lines));
    Counts {
        lower: count(high_a, high_b, |a, b| a < b),
        equal: count(a, b, |a, b| a == b),
        higher: count(high_a, high_b, |a, b| a > b),
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Counts, Line};

    #[target_feature(enable = "avx512bw,popcnt")]
    pub fn avx512(left: &[Line], right: &[Line], low_lines: usize) -> Counts {
        // SAFETY: both are 64 bytes of any value.
        let vector = |line: &Line| unsafe { transmute::<Line, __m512i>(*line) };
        let mut counts = Counts::default();
        for (a, b) in left[..low_lines].iter().zip(right) {
            counts.equal += _mm512_cmpeq_epi8_mask(vector(a), vector(b)).count_ones();
        }
        for (a, b) in left[low_lines..].iter().zip(&right[low_lines..]) {
            counts.lower += _mm512_cmpgt_epi8_mask(vector(b), vector(a)).count_ones();
            counts.higher += _mm512_cmpgt_epi8_mask(vector(a), vector(b)).count_ones();
        }
        counts
    }

    #[target_feature(enable = "avx2")]
    pub fn avx2(left: &[Line], right: &[Line], low_lines: usize) -> Counts {
        let ((a, high_a), (b, high_b)) = (left.split_at(low_lines), right.split_at(low_lines));
        Counts {
            lower: count(high_b, high_a, |a, b| _mm256_cmpgt_epi8(a, b)),
            equal: count(a, b, |a, b| _mm256_cmpeq_epi8(a, b)),
            higher: count(high_a, high_b, |a, b| _mm256_cmpgt_epi8(a, b)),
        }
    }

    /// `compare` gives -1 in each byte that counts.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn count(left: &[Line], right: &[Line], compare: impl Fn(__m256i, __m256i) -> __m256i) -> u32 {
        // Each line adds up to two to a byte.
        const LINES_PER_SUM: usize = 127;
        // SAFETY: both are 64 bytes of any value.
        let halves = |line: &Line| unsafe { transmute::<Line, [__m256i; 2]>(*line) };
        let (zero, mut total) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for (left, right) in left.chunks(LINES_PER_SUM).zip(right.chunks(LINES_PER_SUM)) {
            let mut sums = zero;
            for ([a, next_a], [b, next_b]) in left.iter().map(halves).zip(right.iter().map(halves))
            {
                sums =
                    _mm256_sub_epi8(sums, _mm256_add_epi8(compare(a, b), compare(next_a, next_b)));
            }
            total = _mm256_add_epi64(total, _mm256_sad_epu8(sums, zero));
        }
        bytemuck::cast::<_, [u64; 4]>(total).into_iter().sum::<u64>() as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_counts_past_the_range_of_a_byte() {
        let line = |first| Line(std::array::from_fn(|index| if index == 0 { first } else { 5 }));
        let left = [vec![line(1); 300], vec![line(-7); 200], vec![line(9); 100]].concat();
        for bounds in supported().chain([portable as Bounds]) {
            let wanted = Counts { lower: 200, equal: 300 * 63, higher: 100 };
            assert_eq!(bounds(&left, &[line(2); 600], 300), wanted);
        }
    }
}
