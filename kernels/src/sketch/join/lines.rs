//! Counts the equal, lower and higher bytes of summaries. The compiler would widen each byte to
//! count it, so the vector code is written out.

use std::array::from_fn;

use crate::sketch::measures::Counts;

pub(super) const LINE_BYTES: usize = 64;

/// Loads are the limit, so each line of a left summary is used for this many right ones.
pub(super) const WAYS: usize = 4;

/// One byte of each of 64 buckets. Vector units compare signed bytes.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Line(pub [i8; LINE_BYTES]);

/// The same line of several summaries.
pub(super) type Lines = [Line; WAYS];

/// The equal bytes in the given number of first lines, and the lower and higher ones in the rest.
pub(super) type Bounds = fn(&[Line], &[Lines], usize) -> [Counts; WAYS];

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

/// A version of [`Bounds`], from a `count` function and its three comparisons.
macro_rules! bounds {
    ($left:ident, $right:ident, $low:ident, $count:ident, $equal:expr, $greater:expr) => {{
        let ((a, high_a), (b, high_b)) = ($left.split_at($low), $right.split_at($low));
        let equal = $count(a, b, |a, b| $equal(a, b));
        let lower = $count(high_a, high_b, |a, b| $greater(b, a));
        let higher = $count(high_a, high_b, |a, b| $greater(a, b));
        from_fn(|way| Counts { lower: lower[way], equal: equal[way], higher: higher[way] })
    }};
}

fn portable(left: &[Line], right: &[Lines], low_lines: usize) -> [Counts; WAYS] {
    fn count(left: &[Line], right: &[Lines], holds: impl Fn(&i8, &i8) -> bool) -> [u32; WAYS] {
        let in_line = |a: &Line, b: &Line| {
            a.0.iter().zip(&b.0).map(|(a, b)| u8::from(holds(a, b))).sum::<u8>()
        };
        from_fn(|way| left.iter().zip(right).map(|(a, b)| u32::from(in_line(a, &b[way]))).sum())
    }
    bounds!(left, right, low_lines, count, i8::eq, i8::gt)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Counts, Line, Lines, WAYS, from_fn};

    /// Each line adds up to two to a sum, which is a byte.
    const LINES_PER_SUM: usize = 127;

    #[target_feature(enable = "avx512bw")]
    pub fn avx512(left: &[Line], right: &[Lines], low_lines: usize) -> [Counts; WAYS] {
        bounds!(left, right, low_lines, count_512, _mm512_cmpeq_epi8_mask, _mm512_cmpgt_epi8_mask)
    }

    #[target_feature(enable = "avx512bw")]
    #[inline]
    fn count_512(
        left: &[Line],
        right: &[Lines],
        compare: impl Fn(__m512i, __m512i) -> u64,
    ) -> [u32; WAYS] {
        // SAFETY: both are 64 bytes of any value.
        let vector = |line: &Line| unsafe { transmute::<Line, __m512i>(*line) };
        let (zero, one, mut totals) = (_mm512_setzero_si512(), _mm512_set1_epi8(1), [0; WAYS]);
        for (left, right) in left.chunks(LINES_PER_SUM).zip(right.chunks(LINES_PER_SUM)) {
            let mut sums = [zero; WAYS];
            for (a, lines) in left.iter().zip(right) {
                for (sum, b) in sums.iter_mut().zip(lines) {
                    *sum = _mm512_mask_add_epi8(*sum, compare(vector(a), vector(b)), *sum, one);
                }
            }
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total += _mm512_reduce_add_epi64(_mm512_sad_epu8(sum, zero)) as u32;
            }
        }
        totals
    }

    #[target_feature(enable = "avx2")]
    pub fn avx2(left: &[Line], right: &[Lines], low_lines: usize) -> [Counts; WAYS] {
        bounds!(left, right, low_lines, count_256, _mm256_cmpeq_epi8, _mm256_cmpgt_epi8)
    }

    /// `compare` gives -1 in each byte that counts.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn count_256(
        left: &[Line],
        right: &[Lines],
        compare: impl Fn(__m256i, __m256i) -> __m256i,
    ) -> [u32; WAYS] {
        // SAFETY: both are 64 bytes of any value.
        let halves = |line: &Line| unsafe { transmute::<Line, [__m256i; 2]>(*line) };
        let (zero, mut totals) = (_mm256_setzero_si256(), [0; WAYS]);
        for (left, right) in left.chunks(LINES_PER_SUM).zip(right.chunks(LINES_PER_SUM)) {
            let mut sums = [zero; WAYS];
            for (a, lines) in left.iter().zip(right) {
                for (sum, b) in sums.iter_mut().zip(lines) {
                    let ([a, next_a], [b, next_b]) = (halves(a), halves(b));
                    *sum = _mm256_sub_epi8(
                        *sum,
                        _mm256_add_epi8(compare(a, b), compare(next_a, next_b)),
                    );
                }
            }
            for (total, sum) in totals.iter_mut().zip(sums) {
                let parts: [u64; 4] = bytemuck::cast(_mm256_sad_epu8(sum, zero));
                *total += parts.into_iter().sum::<u64>() as u32;
            }
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_version_counts_past_the_range_of_a_byte() {
        let line = |first| Line(from_fn(|index| if index == 0 { first } else { 5 }));
        let left = [vec![line(1); 300], vec![line(-7); 200], vec![line(9); 100]].concat();
        let counts = |lower, equal: u32, higher| Counts { lower, equal: 300 * equal, higher };
        let wanted =
            [counts(200, 63, 100), counts(200, 64, 100), counts(0, 63, 300), counts(200, 63, 0)];
        for bounds in supported().chain([portable as Bounds]) {
            assert_eq!(bounds(&left, &[[2, 1, -100, 9].map(line); 600], 300), wanted);
        }
    }
}
