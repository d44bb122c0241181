//! The definitions of the statistics and searches, written out. They share no code with the kernels.

use crate::reference::{entropy, histogram};

pub const FIELDS: [&str; 11] = [
    "length",
    "distinct_bytes",
    "entropy",
    "mean",
    "chi_square",
    "serial_correlation",
    "printable_ratio",
    "control_ratio",
    "max_null_run",
    "utf8_validity",
    "score",
];

fn share(value: &[u8], holds: impl Fn(u8) -> bool) -> f64 {
    value.iter().filter(|&&byte| holds(byte)).count() as f64 / value.len().max(1) as f64
}

fn printable(value: &[u8]) -> f64 {
    share(value, |byte| (0x20..=0x7e).contains(&byte))
}

fn control(value: &[u8]) -> f64 {
    share(value, |byte| byte < 0x20 && ![9, 10, 13].contains(&byte))
}

fn null_run(value: &[u8]) -> f64 {
    value.split(|&byte| byte != 0).map(<[u8]>::len).max().unwrap() as f64
}

fn validity(value: &[u8]) -> f64 {
    let valid: usize = value.utf8_chunks().map(|chunk| chunk.valid().chars().count()).sum();
    let all = String::from_utf8_lossy(value).chars().count();
    if all == 0 { 1.0 } else { valid as f64 / all as f64 }
}

fn serial_correlation(value: &[u8]) -> Option<f64> {
    let bytes = || value.iter().map(|&byte| i128::from(byte));
    let (n, s) = (value.len() as i128, bytes().sum::<i128>());
    let q: i128 = bytes().map(|byte| byte * byte).sum();
    let p: i128 = bytes().zip(bytes().cycle().skip(1)).map(|(byte, next)| byte * next).sum();
    (n * q != s * s).then(|| (n * p - s * s) as f64 / (n * q - s * s) as f64)
}

pub fn score(value: &[u8], weights: [f64; 5]) -> f64 {
    if value.is_empty() {
        return 0.0;
    }
    let bits = entropy(value);
    let e = if (0.5..=7.8).contains(&bits) { bits / 8.0 } else { bits / 8.0 / 2.0 };
    let sum = weights[0] * e
        + weights[1] * printable(value)
        + weights[2] * (1.0 - control(value))
        + weights[3] * (1.0 - f64::min(1.0, 2.0 * null_run(value) / value.len() as f64))
        + weights[4] * validity(value);
    sum.clamp(0.0, 1.0)
}

/// In the order of [`FIELDS`].
pub fn stats(value: &[u8]) -> [Option<f64>; 11] {
    let (n, counts) = (value.len() as f64, histogram(value));
    let chi_square = counts.iter().map(|&count| (count as f64 - n / 256.0).powi(2) / (n / 256.0));
    [
        Some(n),
        Some(counts.iter().filter(|&&count| count > 0).count() as f64),
        Some(entropy(value)),
        (n > 0.0).then(|| value.iter().map(|&byte| f64::from(byte)).sum::<f64>() / n),
        (n > 0.0).then(|| chi_square.sum()),
        serial_correlation(value),
        Some(printable(value)),
        Some(control(value)),
        Some(null_run(value)),
        Some(validity(value)),
        Some(score(value, [0.25, 0.25, 0.15, 0.15, 0.2])),
    ]
}

pub fn plane(value: &[u8], bit: i64) -> Vec<u8> {
    let mut plane = vec![0; value.len().div_ceil(8)];
    for (at, byte) in value.iter().enumerate() {
        plane[at / 8] |= (byte >> bit & 1) << (7 - at % 8);
    }
    plane
}

pub fn matches(value: &[u8], patterns: &[Vec<u8>]) -> Vec<(i64, String)> {
    let mut found = Vec::new();
    for pattern in patterns {
        let name: String = pattern.iter().map(|byte| format!("{byte:02x}")).collect();
        let places = (0..value.len()).filter(|&at| value[at..].starts_with(pattern));
        found.extend(places.map(|at| (at as i64, name.clone())));
    }
    found.sort();
    found.dedup();
    found
}
