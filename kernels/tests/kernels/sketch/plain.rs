//! Sketches as lists of registers, and the specification's formulas on them.

use std::collections::BTreeSet;

use crate::columns::Random;
use crate::reference::{SketchParameters, sketch_registers};

pub fn stored(kind: u8, of: SketchParameters, registers: &[i32]) -> Vec<u8> {
    let header =
        [b'B', b'F', b'S', 1, kind, of.k as u8, of.exponent_bits as u8, of.buckets.ilog2() as u8];
    let registers = registers.iter().flat_map(|&register| (register as u16).to_le_bytes());
    header.into_iter().chain(of.seed.to_le_bytes()).chain(registers).collect()
}

pub fn union(a: Vec<i32>, b: Vec<i32>) -> Vec<i32> {
    a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect()
}

/// The reference knows only windows of bytes, and an item is one such window.
pub fn of_items(items: impl Iterator<Item = u64>, of: SketchParameters) -> Vec<i32> {
    const WIDE: usize = 4;
    let mut registers = vec![0; of.buckets];
    for item in items {
        let mut hash = (item ^ of.seed).wrapping_mul((1 << 21) - 1).wrapping_sub(1);
        for (shift, factor) in [(24, 265), (14, 21), (28, (1 << 31) + 1)] {
            hash = (hash ^ (hash >> shift)).wrapping_mul(factor);
        }
        let alone =
            sketch_registers(&item.to_le_bytes(), SketchParameters { k: 8, buckets: WIDE, ..of });
        let register = &mut registers[hash as usize % of.buckets];
        *register = alone[hash as usize % WIDE].max(*register);
    }
    registers
}

pub fn kmers(sequence: &[u8], k: usize) -> impl Iterator<Item = u64> {
    let whole = sequence.windows(k).filter(|window| window[1..].iter().all(|byte| byte & 8 == 0));
    whole.map(|window| {
        let codes = window.iter().map(|byte| u64::from(byte >> 1 & 3));
        let forward = codes.clone().fold(0, |sum, code| sum * 4 + code);
        forward.max(codes.rev().fold(0, |sum, code| sum * 4 + (code ^ 2)))
    })
}

/// Mostly bases, in both cases, with some ambiguous ones and some that are none.
pub fn dna(random: &mut Random, length: usize) -> Vec<u8> {
    let odd_one_in = [5, 60, 100_000][random.below(3)];
    let base = |_| match random.below(odd_one_in) {
        0 => [b'N', b'n', b'R', b'-', random.next() as u8][random.below(5)],
        _ => b"ACGTacgu"[random.below(8)],
    };
    (0..length).map(base).collect()
}

/// Lower, equal, higher and both empty.
pub fn counts(a: &[i32], b: &[i32]) -> [i64; 4] {
    let count =
        |rule: fn(i32, i32) -> bool| a.iter().zip(b).filter(|(a, b)| rule(**a, **b)).count() as i64;
    [
        count(|a, b| a < b),
        count(|a, b| a == b && a != 0),
        count(|a, b| a > b),
        count(|a, b| a == 0 && b == 0),
    ]
}

/// In the order of the fields of `sketch_compare`.
pub fn measures([lower, equal, higher, _]: [i64; 4], k: usize) -> [f64; 7] {
    let ratio = |part: i64, whole: i64| if whole == 0 { 0.0 } else { part as f64 / whole as f64 };
    let wkid = ratio(equal, (equal + lower.min(higher)).max(6));
    [
        ratio(equal, equal + lower + higher),
        wkid,
        wkid.powf(1.0 / k as f64),
        ratio(equal, equal + higher),
        ratio(equal, equal + lower),
        ratio(equal + higher, equal + lower).min(1.0),
        ratio(equal + lower, equal + higher).min(1.0),
    ]
}

pub fn cardinality(registers: &[i32], exponent_bits: u32) -> f64 {
    let m = 16 - exponent_bits as i32;
    let share = |&register: &i32| {
        let step = 2f64.powi(63 - m - (register >> m).min(63 - m));
        let smallest = f64::from((2 << m) - 1 - register % (1 << m)) * step;
        if register == 0 { 1.0 } else { (smallest + (step / 2.0).floor()) / 2f64.powi(64) }
    };
    let filled = registers.iter().filter(|&&register| register != 0).count();
    (registers.len() * filled) as f64 / registers.iter().map(share).sum::<f64>()
}

/// Each child's base and its changes.
pub fn bases(rows: &[Vec<i32>], limit: usize) -> Vec<Option<(usize, usize)>> {
    let diff = |a: usize, b: usize| rows[a].iter().zip(&rows[b]).filter(|(a, b)| a != b).count();
    let sample = |row: usize, s: usize| -> Vec<_> {
        (0..8).map(|j| rows[row][(8 * s + j) * (rows[row].len() / 64)]).collect()
    };
    let candidates = |row: usize| -> Vec<usize> {
        let group =
            |s| (0..rows.len()).rev().filter(move |&other| sample(other, s) == sample(row, s));
        let all: BTreeSet<_> =
            (0..8).flat_map(|s| group(s).take(4)).filter(|&other| other > row).collect();
        all.into_iter().rev().collect()
    };
    let target =
        |row| candidates(row).into_iter().find(|&other| diff(row, other) <= limit).unwrap_or(row);
    let targets: Vec<_> = (0..rows.len()).map(target).collect();
    let base = |row: usize| {
        let mut best = targets[row];
        for other in candidates(row).into_iter().filter(|other| targets.contains(other)) {
            best = if diff(row, other) < diff(row, best) { other } else { best };
        }
        (best, diff(row, best))
    };
    (0..rows.len()).map(|row| (!targets.contains(&row)).then(|| base(row))).collect()
}

/// Sketches in a few families, of very different sizes: copies, near copies, distant relatives,
/// subsets and nearly empty ones.
pub fn relatives(random: &mut Random, of: SketchParameters, count: usize) -> Vec<Vec<i32>> {
    let mantissas = 1 << (16 - of.exponent_bits);
    let register = |random: &mut Random, tier: usize| {
        let tier = (tier + random.next().trailing_zeros() as usize % 8).saturating_sub(3);
        if tier == 0 && random.below(4) > 0 {
            0
        } else {
            (tier * mantissas + random.below(mantissas)) as i32
        }
    };
    let mut rows: Vec<(usize, Vec<i32>)> = Vec::new();
    for index in 0..count {
        let (tier, mut row) = match random.below(5).min(index) {
            0 => (random.below(12), Vec::new()),
            _ => rows[random.below(index)].clone(),
        };
        let (one_in, only_lower) = ([1, 2, 5, 30, 1 << 20][random.below(5)], random.below(3) == 0);
        row.resize_with(of.buckets, || register(random, tier));
        for old in &mut row {
            if random.below(one_in) == 0 {
                *old = register(random, tier).min(if only_lower { *old } else { i32::MAX });
            }
        }
        rows.push((tier, row));
    }
    rows.into_iter().map(|(_, row)| row).collect()
}
