//! DELTA_LENGTH_BYTE_ARRAY and DELTA_BYTE_ARRAY: the lengths of all values, and then their bytes. In
//! the second, a value starts with a prefix of the one before, and only its suffix is there.

use super::numbers::{packed, signed, varint};

/// Why the lengths cannot be read.
pub(super) enum Flaw {
    CutOff,
    Invalid(&'static str),
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Where its suffix is in the block.
    pub start: u32,
    pub suffix: u32,
    pub prefix: u32,
    /// The nearest earlier value with a shorter prefix, in whose suffix its own prefix ends.
    pub parent: u32,
}

impl Entry {
    pub fn length(self) -> usize {
        self.prefix as usize + self.suffix as usize
    }
}

/// The first `count` values of a block of `bytes`. `head` is its first bytes, and the lengths begin at
/// `start`.
pub(super) fn entries(
    head: &[u8],
    start: usize,
    bytes: usize,
    count: usize,
    has_prefixes: bool,
) -> Result<Vec<Entry>, Flaw> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let mut rest = &head[start..];
    let prefixes = if has_prefixes { binary_packed(&mut rest, count)? } else { vec![0; count] };
    let suffixes = binary_packed(&mut rest, count)?;
    let (mut at, mut entries) = (head.len() - rest.len(), Vec::<Entry>::with_capacity(count));
    for (prefix, suffix) in prefixes.into_iter().zip(suffixes) {
        if suffix as usize > bytes - at {
            return Err(Flaw::Invalid("its values are longer than it"));
        }
        if prefix as usize > entries.last().map_or(0, |last| last.length()) {
            return Err(Flaw::Invalid("a prefix is longer than the value before"));
        }
        let mut parent = entries.len().saturating_sub(1);
        while prefix > 0 && entries[parent].prefix >= prefix {
            parent = entries[parent].parent as usize;
        }
        entries.push(Entry { start: at as u32, suffix, prefix, parent: parent as u32 });
        at += suffix as usize;
    }
    Ok(entries)
}

/// Fills `out` with the start of a value, from the back. It is longer than that value's prefix.
/// pages_join_prefixes takes the same steps.
pub(super) fn write(entries: &[Entry], mut index: usize, block: &[u8], mut out: &mut [u8]) {
    while !out.is_empty() {
        let (entry, own);
        entry = entries[index];
        (out, own) = out.split_at_mut(entry.prefix as usize);
        own.copy_from_slice(&block[entry.start as usize..][..own.len()]);
        index = entry.parent as usize;
    }
}

/// The first `count` numbers in DELTA_BINARY_PACKED. It moves `input` past all of them.
fn binary_packed(input: &mut &[u8], count: usize) -> Result<Vec<u32>, Flaw> {
    let next = |input: &mut &[u8]| varint(input).ok_or(Flaw::CutOff);
    let (block_values, miniblocks, all, first) =
        (next(input)?, next(input)?, next(input)?, next(input)?);
    let each =
        block_values.checked_div(miniblocks).filter(|each| each * miniblocks == block_values);
    let each = each.filter(|each| (1..1 << 31).contains(each) && each % 32 == 0);
    let each = each.ok_or(Flaw::Invalid("its lengths are in blocks of an invalid size"))?;
    if all < count as u64 {
        return Err(Flaw::Invalid("it has fewer lengths than values"));
    }
    let (mut numbers, mut last, mut left) =
        (Vec::with_capacity(count), signed(first) as u32, all - 1);
    numbers.push(last);
    while left > 0 {
        let least = signed(next(input)?) as u32;
        // The widths of miniblocks that are not needed may be anything.
        for &bits in input
            .split_off(..miniblocks as usize)
            .ok_or(Flaw::CutOff)?
            .iter()
            .take(left.div_ceil(each) as usize)
        {
            if bits > 32 {
                return Err(Flaw::Invalid("its lengths have more than 32 bits"));
            }
            let bytes =
                input.split_off(..each as usize / 8 * usize::from(bits)).ok_or(Flaw::CutOff)?;
            numbers.extend((0..(count - numbers.len()).min(each as usize)).map(|place| {
                last = last.wrapping_add(least).wrapping_add(packed(
                    bytes,
                    place * usize::from(bits),
                    bits.into(),
                ));
                last
            }));
            left = left.saturating_sub(each);
        }
    }
    Ok(numbers)
}
