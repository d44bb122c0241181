use multiversion::multiversion;

use super::Tally;
use crate::bytes::cpu::count;
use crate::bytes::logarithm::entropy_from_counts;
use crate::bytes::{BINS, Counts};

/// A block is read from memory once, and then again from the cache.
const BLOCK_BYTES: usize = 64 << 10;

const LINE_BYTES: usize = 64;

/// A line, and the bytes that a sequence which starts in it may have after it.
type Line = [u8; LINE_BYTES + 3];

#[multiversion(targets("x86_64+avx2+bmi1+lzcnt"))]
pub(super) fn tally(value: &[u8]) -> Tally {
    let (Some(&first), Some(&last)) = (value.first(), value.last()) else {
        return Tally::default();
    };
    let products = u64::from(first) * u64::from(last);
    let mut tally = Tally { length: value.len() as u64, products, ..Tally::default() };
    let (mut counts, mut runs) = ([0; BINS], NullRuns::default());
    for (start, block) in (0..).step_by(BLOCK_BYTES).zip(value.chunks(BLOCK_BYTES)) {
        let nulls_before = counts[0];
        count(block, &mut counts);
        match counts[0] > nulls_before {
            true => runs.add(block),
            false => runs.current = 0,
        }
        for start in (start..start + block.len()).step_by(LINE_BYTES) {
            match value[start..].first_chunk() {
                Some(line) => add_neighbours(line, &mut tally),
                None => add_neighbours(&padded(&value[start..]), &mut tally),
            }
        }
    }
    tally.null_run = runs.longest;
    add_counts(&counts, &mut tally);
    tally
}

/// A zero adds to no product and continues no sequence.
#[inline(always)]
fn padded(rest: &[u8]) -> Line {
    let mut line = [0; _];
    line[..rest.len()].copy_from_slice(rest);
    line
}

/// What depends on the bytes after each byte. It has no branches inside its loops, which become
/// vector instructions.
#[inline(always)]
fn add_neighbours(line: &Line, tally: &mut Tally) {
    let product = |at: usize| u32::from(line[at]) * u32::from(line[at + 1]);
    tally.products += u64::from((0..LINE_BYTES).map(product).sum::<u32>());
    if line[..LINE_BYTES].iter().fold(0, |all, byte| all | byte) < 0x80 {
        return;
    }
    let (mut whole, mut continued) = (0u8, 0u8);
    for at in 0..LINE_BYTES {
        let (lead, second) = (line[at], line[at + 1]);
        let continues = |distance: usize| line[at + distance] & 0xc0 == 0x80;
        // These would be overlong, surrogates or beyond U+10FFFF.
        let is_out_of_range = (lead == 0xe0) & (second < 0xa0)
            | (lead == 0xed) & (second >= 0xa0)
            | (lead == 0xf0) & (second < 0x90)
            | (lead == 0xf4) & (second >= 0x90);
        let two = (lead.wrapping_sub(0xc2) <= 0xf4 - 0xc2) & continues(1) & !is_out_of_range;
        let three = two & (lead >= 0xe0) & continues(2);
        let four = three & (lead >= 0xf0) & continues(3);
        continued += u8::from(two) + u8::from(three) + u8::from(four);
        whole += u8::from(two & (lead < 0xe0) | three & (lead < 0xf0) | four);
    }
    tally.characters += u64::from(whole);
    tally.continued += u64::from(continued);
}

#[inline(always)]
fn add_counts(counts: &Counts, tally: &mut Tally) {
    let total = |bytes: std::ops::Range<usize>| counts[bytes].iter().sum::<u64>();
    tally.entropy = entropy_from_counts(counts);
    tally.printable = total(0x20..0x7f);
    tally.controls =
        total(0..0x20) - b"\t\n\r".map(|byte| counts[usize::from(byte)]).iter().sum::<u64>();
    tally.characters += total(0..0x80);
    for (byte, &count) in (0..).zip(counts) {
        tally.distinct += u64::from(count > 0);
        tally.sum += byte * count;
        tally.squares += byte * byte * count;
    }
    let squares = match u32::try_from(tally.length) {
        Ok(_) => counts.iter().map(|&count| u64::from(count as u32).pow(2)).sum::<u64>().into(),
        Err(_) => counts.iter().map(|&count| u128::from(count).pow(2)).sum::<u128>(),
    };
    tally.count_squares = [squares as u64, (squares >> 64) as u64];
}

#[derive(Default)]
struct NullRuns {
    longest: u64,
    /// The run that the bytes so far end with.
    current: u64,
}

impl NullRuns {
    /// A run that touches neither end of a word has at most this many bytes.
    const INNER_BYTES: u64 = 6;

    #[inline(always)]
    fn add(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        for word in words {
            let word = u64::from_le_bytes(*word);
            let joined = self.current + u64::from(word.trailing_zeros() / 8);
            self.longest = self.longest.max(joined);
            self.current = if word == 0 { joined } else { u64::from(word.leading_zeros() / 8) };
            if self.longest < Self::INNER_BYTES {
                self.add_inner(word);
            }
        }
        for &byte in rest {
            self.longest = self.longest.max(self.current);
            self.current = if byte == 0 { self.current + 1 } else { 0 };
        }
        self.longest = self.longest.max(self.current);
    }

    #[inline(always)]
    fn add_inner(&mut self, word: u64) {
        const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
        let (mut nulls, mut run) =
            (!((word & LOW_BITS).wrapping_add(LOW_BITS) | word | LOW_BITS), 0);
        while nulls != 0 {
            (nulls, run) = (nulls & nulls << 8, run + 1);
        }
        self.longest = self.longest.max(run);
    }
}
