use multiversion::multiversion;

use super::format::{registers, registers_mut};
use super::measures::Counts;
use super::patch_format::{HEADER_BYTES, Header, Layout, another_base, fingerprint};
use crate::{Error, Result};

/// Compares two whole sketches of one size.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
pub(super) fn compare(a: &[u8], b: &[u8]) -> Counts {
    // Sums as narrow as the registers keep every lane of a vector in use.
    const NARROW: usize = 1 << 15;
    let mut counts = Counts::default();
    for (a, b) in registers(a).chunks(NARROW).zip(registers(b).chunks(NARROW)) {
        let (mut lower, mut higher, mut filled) = (0u16, 0u16, 0u16);
        for (&a, &b) in a.iter().zip(b) {
            let (a, b) = (u16::from_le_bytes(a), u16::from_le_bytes(b));
            lower += u16::from(a < b);
            higher += u16::from(a > b);
            filled += u16::from(a | b != 0);
        }
        counts.lower += u32::from(lower);
        counts.higher += u32::from(higher);
        counts.equal += u32::from(filled - lower - higher);
    }
    counts
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn filled_buckets(sketch: &[u8]) -> u32 {
    registers(sketch).iter().map(|&register| u32::from(u16::from_le_bytes(register) != 0)).sum()
}

/// Raises the registers of `union` to those of `sketch`, which has the same size.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn merge(union: &mut [u8], sketch: &[u8]) {
    for (ours, &theirs) in registers_mut(union).iter_mut().zip(registers(sketch)) {
        *ours = u16::from_le_bytes(*ours).max(u16::from_le_bytes(theirs)).to_le_bytes();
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
