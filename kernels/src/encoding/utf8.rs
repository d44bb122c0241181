//! How near a value is to UTF-8, on the CPU. `Bytes` in counters.cuh arrives at the same counts.

use multiversion::multiversion;

use super::evidence::SOURCE;
use super::{Encoding, cesu};
use crate::device::cuda_constant;

const MIN_SEQUENCES: usize = cuda_constant(SOURCE, "MIN_SEQUENCES");
const SURROGATE_BYTES: usize = cuda_constant(SOURCE, "SURROGATE_BYTES");

/// The most that a cut leaves of a character.
const MAX_PART_BYTES: usize = 3;

/// How much is weighed before the next look at whether the rest can matter.
const STRETCH_BYTES: usize = 1024;

#[inline(always)]
fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

fn leads(valid: &[u8]) -> impl Iterator<Item = &u8> {
    valid.iter().filter(|&&byte| byte >= 0xc0)
}

/// `utf-8` or `cesu-8`, if the value is strictly valid or only cut off in its last character.
pub(super) fn valid_form(value: &[u8]) -> Option<Encoding> {
    let (mut at, mut cesu_bytes) = (0, 0);
    while let Err(error) = simdutf8::compat::from_utf8(&value[at..]) {
        at += error.valid_up_to();
        if error.error_len().is_none() {
            leads(&value[..at]).nth(MIN_SEQUENCES - 1)?;
            break;
        }
        let (_, length) = cesu::sequence(&value[at..])?;
        (at, cesu_bytes) = (at + length, cesu_bytes + length);
    }
    match cesu_bytes {
        0 => Some(Encoding::UTF_8),
        _ => (cesu_bytes >= 2 * SURROGATE_BYTES).then_some(Encoding::CESU_8),
    }
}

/// Weighs what may start a good sequence, in the whole words that two more bytes follow. A good one
/// weighs at least its own bytes and the one bad byte that it makes up for: 3 if it has two bytes,
/// and otherwise 5. Also counts the bytes above `7f` in those words.
#[inline(always)]
fn weigh(bytes: &[u8]) -> (usize, usize) {
    let words = |start| bytes.get(start..).unwrap_or_default().as_chunks().0;
    // As in words.cuh, a test leaves its answer in the top bit of each byte.
    let continues = |word: u64| word & !(word << 1) & 0x8080_8080_8080_8080;
    let (mut all, mut long, mut high) = (0, 0, 0);
    for ((&lead, &second), &third) in words(0).iter().zip(words(1)).zip(words(2)) {
        let [lead, second, third] = [lead, second, third].map(u64::from_le_bytes);
        let (from_c0, from_e0) = (lead & lead << 1, lead << 2);
        let starts = from_c0 & continues(second) & (!from_e0 | continues(third));
        all += starts.count_ones() as usize;
        long += (starts & from_e0).count_ones() as usize;
        high += (lead & 0x8080_8080_8080_8080).count_ones() as usize;
    }
    (3 * all + 2 * long, high)
}

/// False only where [`Damage`] would find nothing good, or more errors than sequences. That is
/// nearly all legacy text, on which this is many times faster. `high` counts the bytes above `7f`.
#[multiversion(targets("x86_64+avx512vl+avx512vpopcntdq", "x86_64+avx2+popcnt"))]
pub(super) fn may_be_damaged(value: &[u8], high: usize) -> bool {
    let (mut weight, mut rest, mut high_left) = (0, value, high);
    while rest.len() >= STRETCH_BYTES + 2 {
        let (own, own_high) = weigh(&rest[..STRETCH_BYTES + 2]);
        (weight, rest, high_left) = (weight + own, &rest[STRETCH_BYTES..], high_left - own_high);
        // Nothing weighs more than 5 for 3 high bytes.
        if weight + (5 * high_left).div_ceil(3) + 2 * MAX_PART_BYTES < high {
            return false;
        }
    }
    // A last byte starts nothing, so one more word covers what is left.
    let (last, mut padded) = (&rest[rest.len().saturating_sub(2) / 8 * 8..], [0; 8 + 2]);
    padded[..last.len()].copy_from_slice(last);
    weight += weigh(rest).0 + weigh(&padded).0;
    weight > 0 && weight + 2 * MAX_PART_BYTES >= high
}

#[derive(Default)]
pub(super) struct Damage {
    /// The good ones of more than a byte. Three bytes in the forms of CESU-8 count as one.
    pub sequences: usize,
    /// The bad bytes. A character that the start cuts off is one, and one that the end does is
    /// none.
    pub errors: usize,
    pub cesu_bytes: usize,
}

impl Damage {
    pub fn of(value: &[u8]) -> Self {
        let (mut damage, mut rest) = (Self::default(), value);
        while !rest.is_empty() {
            let error = str::from_utf8(rest).err();
            let (good, bad) = rest.split_at(error.map_or(rest.len(), |error| error.valid_up_to()));
            damage.sequences += leads(good).count();
            let Some(bad_bytes) = error.and_then(|error| error.error_len()) else { break };
            let (count, length) = match cesu::sequence(bad) {
                Some((_, length)) => (&mut damage.cesu_bytes, length),
                None => (&mut damage.errors, bad_bytes),
            };
            *count += length;
            rest = &bad[length..];
        }
        let part = value.iter().take(MAX_PART_BYTES).take_while(|&&byte| is_continuation(byte));
        damage.errors -= part.skip(1).count();
        damage.sequences += damage.cesu_bytes / SURROGATE_BYTES;
        damage
    }
}
