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

/// There is no version for AVX-512, whose comparisons give masks and take more steps to count.
pub(super) fn fastest_bounds() -> Bounds {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the feature.
        return |left, right, low_lines| unsafe { x86::avx2(left, right, low_lines) };
    }
    portable
}

/// A version of [`Bounds`], from a `count` function and two comparisons.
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

    #[target_feature(enable = "avx2")]
    pub fn avx2(left: &[Line], right: &[Lines], low_lines: usize) -> [Counts; WAYS] {
        bounds!(left, right, low_lines, count, _mm256_cmpeq_epi8, _mm256_cmpgt_epi8)
    }

    /// `compare` gives -1 in each byte that counts.
    #[target_feature(enable = "avx2")]
    #[inline]
    fn count(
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
        for bounds in [fastest_bounds(), portable] {
            assert_eq!(bounds(&left, &[[2, 1, -100, 9].map(line); 600], 300), wanted);
        }
    }
}
