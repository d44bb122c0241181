//! Entropy in fixed point, so that both devices and every order of summing give the same bits.
//!
//! With `weight(c) = c * log2(c)`, the entropy of `n` bytes is
//! `(weight(n) - sum of weight(count)) / n`. Weights are integers, and only the last step divides.
//! counts.cuh repeats these functions operation for operation.

use super::BINS;
use crate::device::cuda_constant;

const FRACTION_BITS: usize = cuda_constant(include_str!("counts.cuh"), "FRACTION_BITS");
const SERIES_TERMS: usize = cuda_constant(include_str!("counts.cuh"), "SERIES_TERMS");
const ONE: f64 = (1u64 << FRACTION_BITS) as f64;

/// From 0 up to and including 4 KiB.
const TABLED_COUNTS: usize = 4097;

pub(super) static WEIGHTS: [u64; TABLED_COUNTS] = {
    let mut weights = [0; TABLED_COUNTS];
    let mut count = 1;
    while count < TABLED_COUNTS {
        weights[count] = count as u64 * log2(count as u64);
        count += 1;
    }
    weights
};

/// `log2(count)` in fixed point. It uses only the operations that IEEE 754 rounds exactly, and
/// doubling the count adds exactly one.
const fn log2(count: u64) -> u64 {
    let mut exponent = count.ilog2() as i64;
    let mut mantissa = count as f64 / (1u64 << exponent) as f64;
    if mantissa > std::f64::consts::SQRT_2 {
        mantissa *= 0.5;
        exponent += 1;
    }
    // ln(m) = 2 (s + s^3 / 3 + s^5 / 5 + ...), where |s| is at most 0.172.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = 0.0;
    let mut term = SERIES_TERMS;
    while term > 0 {
        term -= 1;
        series = series * (s * s) + 1.0 / (2 * term + 1) as f64;
    }
    let fraction = s * series * (2.0 * std::f64::consts::LOG2_E * ONE);
    ((exponent << FRACTION_BITS) + fraction as i64) as u64
}

#[inline]
fn weight(count: u64) -> u128 {
    match WEIGHTS.get(count as usize) {
        Some(&weight) => weight.into(),
        None => u128::from(count) * u128::from(log2(count)),
    }
}

/// The entropy of `bytes` bytes whose counts have these total `weights`.
#[inline]
pub(super) fn entropy_from_weights(bytes: u64, weights: u128) -> f64 {
    if bytes == 0 {
        return 0.0;
    }
    let bits = weight(bytes).saturating_sub(weights);
    let bits = (bits >> 64) as u64 as f64 * (1u128 << 64) as f64 + bits as u64 as f64;
    (bits / (bytes as f64 * ONE)).min(8.0)
}

#[inline]
pub(super) fn entropy_from_counts<T: Copy + Into<u64>>(counts: &[T; BINS]) -> f64 {
    let counts = counts.iter().map(|&count| count.into());
    let bytes = counts.clone().sum::<u64>();
    let weights = if bytes < TABLED_COUNTS as u64 {
        // Every count is in the table, and the sum is at most the weight of the length.
        counts.map(|count| WEIGHTS[count as usize]).sum::<u64>().into()
    } else {
        counts.map(weight).sum()
    };
    entropy_from_weights(bytes, weights)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log2_is_right_to_the_last_fraction_bit() {
        let large = (12..63).flat_map(|bits| [(1 << bits) - 1, (1 << bits) + 1, 3 << (bits - 1)]);
        for count in (1..20_000u64).chain(large) {
            let error = log2(count) as f64 / ONE - (count as f64).log2();
            assert!(error.abs() < 1.5 / ONE, "{count}: {error}");
        }
    }

    #[test]
    fn flat_and_constant_counts_are_exact_at_any_size() {
        for count in [1u64, 3, 4095, 4097, 1_000_003, (1 << 32) + 7, (1 << 44) - 1] {
            assert_eq!(entropy_from_counts(&[count; 256]), 8.0);
            let mut constant = [0; 256];
            constant[7] = count;
            assert_eq!(entropy_from_counts(&constant).to_bits(), 0.0f64.to_bits());
        }
    }
}
