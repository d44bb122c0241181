use multiversion::multiversion;

use super::Parameters;
use super::format::{registers, registers_mut};
use super::patch_format::{HEADER_BYTES, Header, Layout, another_base, fingerprint};
use crate::{Error, Result};

/// Thomas Wang's 64-bit mix, as BBTools applies it.
#[inline(always)]
fn hash(item: u64, seed: u64) -> u64 {
    let mut h = item ^ seed;
    h = (h << 21).wrapping_add(!h);
    h = (h ^ h >> 24).wrapping_mul(265);
    h = (h ^ h >> 14).wrapping_mul(21);
    (h ^ h >> 28).wrapping_mul((1 << 31) + 1)
}

/// A hash as a tiny floating-point number, larger for smaller hashes and never 0.
#[inline(always)]
fn score(hash: u64, exponent_bits: u8) -> u16 {
    let mantissa_bits = 16 - u32::from(exponent_bits);
    let zeros = hash.leading_zeros();
    let ones = (1 << mantissa_bits) - 1;
    // BBTools drops the mantissa of the very smallest hashes and lets their exponent wrap.
    let is_ordinary = zeros < (1 << exponent_bits).min(64 - mantissa_bits);
    let mantissa = (hash.wrapping_shl(zeros) >> (63 - mantissa_bits)) as u32;
    let inverted = if is_ordinary { !mantissa & ones } else { ones };
    ((zeros << mantissa_bits | inverted) as u16).max(1)
}

/// Windows that are hashed together, and the bytes read for them.
const BLOCK_WINDOWS: usize = 64;
const BLOCK_BYTES: usize = BLOCK_WINDOWS + 7;

/// From this floor tier on, so few hashes can raise a register that testing each one pays.
const MIN_USEFUL_FLOOR: u16 = 4;

/// Offers every window of `value` to the registers of `sketch`.
#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512cd+avx512dq+avx512vl+bmi2+lzcnt",
    "x86_64+avx2+bmi2+lzcnt"
))]
pub(super) fn add_windows(value: &[u8], parameters: &Parameters, sketch: &mut [u8]) {
    let Parameters { seed, exponent_bits, .. } = *parameters;
    let width = usize::from(parameters.k).min(value.len());
    if width == 0 {
        return;
    }
    let item_mask = u64::MAX >> (64 - 8 * width);
    let bucket_mask = parameters.buckets() - 1;
    let registers = &mut registers_mut(sketch)[..=bucket_mask];
    let offer = |registers: &mut [[u8; 2]], hash: u64, score: u16| {
        let register = &mut registers[hash as usize & bucket_mask];
        *register = u16::from_le_bytes(*register).max(score).to_le_bytes();
    };

    let mut done = 0;
    let mut floor = 0;
    let mut next_floor = 32 * registers.len();
    while value.len() >= BLOCK_BYTES && done + 7 < value.len() {
        // The last block overlaps the one before, since a repeated item changes nothing.
        let start = done.min(value.len() - BLOCK_BYTES);
        let block = &value[start..start + BLOCK_BYTES];
        done = start + BLOCK_WINDOWS;

        // The windows at every eighth byte are neighbouring words, and their order is free.
        let mut hashes = [0; BLOCK_WINDOWS];
        for (skew, items) in hashes.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            for (item, word) in items.iter_mut().zip(block[skew..].as_chunks().0) {
                *item = u64::from_le_bytes(*word);
            }
        }
        for item in &mut hashes {
            *item = hash(*item & item_mask, seed);
        }

        if floor < MIN_USEFUL_FLOOR {
            let mut scores = [0; BLOCK_WINDOWS];
            for (slot, &hash) in scores.iter_mut().zip(&hashes) {
                *slot = score(hash, exponent_bits);
            }
            for (hash, score) in hashes.into_iter().zip(scores) {
                offer(registers, hash, score);
            }
        } else {
            let mut live = 0u64;
            for (index, &hash) in hashes.iter().enumerate() {
                live |= u64::from(hash >> (64 - floor) == 0) << index;
            }
            while live != 0 {
                let hash = hashes[live.trailing_zeros() as usize];
                offer(registers, hash, score(hash, exponent_bits));
                live &= live - 1;
            }
        }

        if done >= next_floor {
            let lowest = registers.iter().map(|&register| u16::from_le_bytes(register)).min();
            floor = lowest.unwrap_or(0) >> (16 - exponent_bits);
            next_floor = done + 16 * registers.len();
        }
    }

    let mut item = 0;
    for (index, &byte) in value[done..].iter().enumerate() {
        item = item >> 8 | u64::from(byte) << (8 * (width - 1));
        if index + 1 >= width {
            let hash = hash(item, seed);
            offer(registers, hash, score(hash, exponent_bits));
        }
    }
}

/// The buckets in which two sketches of one size differ, ascending.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn find_changes(base: &[u8], child: &[u8], buckets: &mut Vec<u16>) {
    buckets.clear();
    let groups = registers(base).chunks(64).zip(registers(child).chunks(64));
    for (group, (before, after)) in groups.enumerate() {
        let mut differing = 0u64;
        for (index, (before, after)) in before.iter().zip(after).enumerate() {
            differing |=
                u64::from(u16::from_le_bytes(*before) != u16::from_le_bytes(*after)) << index;
        }
        while differing != 0 {
            buckets.push((group as u32 * 64 + differing.trailing_zeros()) as u16);
            differing &= differing - 1;
        }
    }
}

/// How many of the changed `buckets` are zero changes, increases and decreases.
pub(super) fn classify_changes(base: &[u8], child: &[u8], buckets: &[u16]) -> [u32; 3] {
    let (base, child) = (registers(base), registers(child));
    let (mut zeros, mut increases) = (0, 0);
    for &bucket in buckets {
        let [before, after] =
            [base, child].map(|side| u16::from_le_bytes(side[usize::from(bucket)]));
        zeros += u32::from(before.min(after) == 0);
        increases += u32::from((before != 0) & (after > before));
    }
    [zeros, increases, buckets.len() as u32 - zeros - increases]
}

pub(super) fn write_patch(base: &[u8], child: &[u8], buckets: &[u16], out: &mut Vec<u8>) {
    let after = registers(child);
    let layout = Layout { buckets: after.len(), changed: buckets.len() };
    let header = Header {
        layout,
        base_fingerprint: fingerprint(base),
        child_fingerprint: fingerprint(child),
    };
    header.write(out);
    if layout.is_listed() {
        out.extend(buckets.iter().flat_map(|bucket| bucket.to_le_bytes()));
    } else {
        let bitmap = out.len();
        out.resize(bitmap + layout.positions_bytes(), 0);
        for &bucket in buckets {
            out[bitmap + usize::from(bucket) / 8] |= 1 << (bucket % 8);
        }
    }
    out.extend(buckets.iter().flat_map(|&bucket| after[usize::from(bucket)]));
}

/// Turns `sketch`, a copy of the base, into the child.
pub(super) fn apply_patch(patch: &[u8], sketch: &mut [u8]) -> Result<()> {
    let header = Header::of(patch)?;
    if fingerprint(sketch) != header.base_fingerprint {
        return Err(another_base(patch));
    }
    let (positions, changes) = patch[HEADER_BYTES..].split_at(header.layout.positions_bytes());
    let mut changes = changes.as_chunks().0.iter();
    let registers = registers_mut(sketch);
    let mut lowest = 0;
    let mut change = |bucket: usize| {
        *registers.get_mut(bucket).filter(|_| bucket >= lowest)? = *changes.next()?;
        lowest = bucket + 1;
        Some(())
    };
    let mut words = positions.as_chunks().0.iter().map(|&word| u16::from_le_bytes(word));
    let applied = match header.layout.is_listed() {
        true => words.try_for_each(|bucket| change(bucket.into())),
        false => words.enumerate().try_for_each(|(index, mut bits)| {
            while bits != 0 {
                change(16 * index + bits.trailing_zeros() as usize)?;
                bits &= bits - 1;
            }
            Some(())
        }),
    };
    if applied.is_none()
        || changes.next().is_some()
        || fingerprint(sketch) != header.child_fingerprint
    {
        let cause = "damaged patch: its changes do not give the sketch that it was made from";
        return Err(Error::data(patch, HEADER_BYTES, cause));
    }
    Ok(())
}
