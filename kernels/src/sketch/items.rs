//! Adds the items of values to a sketch, on the CPU.

use multiversion::multiversion;

use super::Parameters;
use super::format::{Kind, floor_tier, registers_mut};
use super::words::for_each_shingle;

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
pub(super) fn score(hash: u64, exponent_bits: u8) -> u16 {
    let mantissa_bits = 16 - u32::from(exponent_bits);
    let zeros = hash.leading_zeros();
    let ones = (1 << mantissa_bits) - 1;
    // BBTools drops the mantissa of the very smallest hashes and lets their exponent wrap.
    let is_ordinary = zeros < (1 << exponent_bits).min(64 - mantissa_bits);
    let mantissa = (hash.wrapping_shl(zeros) >> (63 - mantissa_bits)) as u32;
    let inverted = if is_ordinary { !mantissa & ones } else { ones };
    ((zeros << mantissa_bits | inverted) as u16).max(1)
}

/// Items that are hashed together.
const BLOCK_ITEMS: usize = 64;

/// From this floor tier on, so few hashes can raise a register that testing each one pays.
const MIN_USEFUL_FLOOR: u8 = 4;

/// The floor is looked up again after this many items for each bucket.
const ITEMS_PER_FLOOR: usize = 16;

/// Offers every item of `values` to the registers of `sketch`, which are known to reach `floor`.
#[multiversion(targets(
    "x86_64+avx512f+avx512bw+avx512cd+avx512dq+avx512vl+bmi2+lzcnt",
    "x86_64+avx2+bmi2+lzcnt"
))]
pub(super) fn add_values<'a>(
    values: impl Iterator<Item = &'a [u8]>,
    parameters: &Parameters,
    sketch: &mut [u8],
    floor: u8,
) {
    let until_floor = 2 * ITEMS_PER_FLOOR * parameters.buckets();
    let mut adder = Adder {
        parameters: *parameters,
        sketch,
        floor,
        until_floor,
        items: [0; BLOCK_ITEMS],
        count: 0,
    };
    for value in values {
        match parameters.kind {
            Kind::Dna => adder.add_kmers(value),
            Kind::Text => adder.add_shingles(value),
            Kind::Bytes => adder.add_windows(value, parameters.k.into()),
            Kind::Values => adder.add_windows(value, size_of::<u64>()),
        }
    }
    for index in 0..adder.count {
        let hash = hash(adder.items[index], parameters.seed);
        adder.offer(hash, score(hash, parameters.exponent_bits));
    }
}

/// Appends the hashes of a sequence's k-mers that are at most `bar`.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+bmi2", "x86_64+avx2+bmi2"))]
pub(super) fn low_hashes(sequence: &[u8], parameters: &Parameters, bar: u64, found: &mut Vec<u64>) {
    let (mut kmers, mut items) = (Kmers::new(parameters.k), [0; BLOCK_ITEMS]);
    for bases in sequence.chunks(BLOCK_ITEMS) {
        let (mut count, mut low) = (0, 0u64);
        for &byte in bases {
            let is_whole;
            (items[count % BLOCK_ITEMS], is_whole) = kmers.next(byte);
            count += usize::from(is_whole);
        }
        for (index, item) in items.iter_mut().enumerate() {
            *item = hash(*item, parameters.seed);
            low |= u64::from((*item <= bar) & (index < count)) << index;
        }
        while low != 0 {
            found.push(items[low.trailing_zeros() as usize]);
            low &= low - 1;
        }
    }
}

/// The last bases of a sequence, on both strands.
struct Kmers {
    k: usize,
    forward: u64,
    reverse: u64,
    missing: usize,
}

impl Kmers {
    #[inline(always)]
    fn new(k: u8) -> Self {
        Self { k: k.into(), forward: 0, reverse: 0, missing: k.into() }
    }

    /// The item that ends with this byte, and whether it counts.
    #[inline(always)]
    fn next(&mut self, byte: u8) -> (u64, bool) {
        let (k, code) = (self.k, u64::from(byte >> 1 & 3));
        self.forward = (self.forward << 2 | code) & ((1 << (2 * k)) - 1);
        self.reverse = self.reverse >> 2 | (code ^ 2) << (2 * (k - 1));
        // A breaker may be a k-mer's first base, as BBTools has it.
        self.missing = if byte & 8 == 0 { self.missing.saturating_sub(1) } else { k - 1 };
        (self.forward.max(self.reverse), self.missing == 0)
    }
}

struct Adder<'a> {
    parameters: Parameters,
    sketch: &'a mut [u8],
    floor: u8,
    until_floor: usize,
    /// The first `count` wait for the block to fill.
    items: [u64; BLOCK_ITEMS],
    count: usize,
}

impl Adder<'_> {
    #[inline(always)]
    fn add_kmers(&mut self, sequence: &[u8]) {
        let (mut kmers, mut count) = (Kmers::new(self.parameters.k), self.count);
        for &byte in sequence {
            let is_whole;
            (self.items[count % BLOCK_ITEMS], is_whole) = kmers.next(byte);
            count += usize::from(is_whole);
            if count == BLOCK_ITEMS {
                self.add_block(self.items);
                count = 0;
            }
        }
        self.count = count;
    }

    #[inline(always)]
    fn add_shingles(&mut self, text: &[u8]) {
        let mut count = self.count;
        for_each_shingle(
            text,
            self.parameters.k.into(),
            #[inline(always)]
            |item| {
                self.items[count % BLOCK_ITEMS] = item;
                count += 1;
                if count == BLOCK_ITEMS {
                    self.add_block(self.items);
                    count = 0;
                }
            },
        );
        self.count = count;
    }

    #[inline(always)]
    fn add_windows(&mut self, value: &[u8], k: usize) {
        const BLOCK_BYTES: usize = BLOCK_ITEMS + 7;
        let width = k.min(value.len());
        if width == 0 {
            return;
        }
        let mut done = 0;
        while value.len() >= BLOCK_BYTES && done + 7 < value.len() {
            // The last block overlaps the one before, since a repeated item changes nothing.
            let start = done.min(value.len() - BLOCK_BYTES);
            let block = &value[start..start + BLOCK_BYTES];
            done = start + BLOCK_ITEMS;

            // The windows at every eighth byte are neighbouring words, and their order is free.
            let mut items = [0; BLOCK_ITEMS];
            for (skew, items) in items.as_chunks_mut::<8>().0.iter_mut().enumerate() {
                for (item, word) in items.iter_mut().zip(block[skew..].as_chunks().0) {
                    *item = u64::from_le_bytes(*word) & u64::MAX >> (64 - 8 * width);
                }
            }
            self.add_block(items);
        }

        let mut item = 0;
        for (index, &byte) in value[done..].iter().enumerate() {
            item = item >> 8 | u64::from(byte) << (8 * (width - 1));
            self.items[self.count] = item;
            self.count += usize::from(index + 1 >= width);
            if self.count == BLOCK_ITEMS {
                self.add_block(self.items);
                self.count = 0;
            }
        }
    }

    #[inline(always)]
    fn add_block(&mut self, mut hashes: [u64; BLOCK_ITEMS]) {
        let Parameters { seed, exponent_bits, .. } = self.parameters;
        for item in &mut hashes {
            *item = hash(*item, seed);
        }
        if self.floor < MIN_USEFUL_FLOOR {
            let mut scores = [0; BLOCK_ITEMS];
            for (slot, &hash) in scores.iter_mut().zip(&hashes) {
                *slot = score(hash, exponent_bits);
            }
            for (hash, score) in hashes.into_iter().zip(scores) {
                self.offer(hash, score);
            }
        } else {
            let mut live = 0u64;
            for (index, &hash) in hashes.iter().enumerate() {
                live |= u64::from(hash <= u64::MAX >> self.floor) << index;
            }
            while live != 0 {
                let hash = hashes[live.trailing_zeros() as usize];
                self.offer(hash, score(hash, exponent_bits));
                live &= live - 1;
            }
        }

        self.until_floor -= BLOCK_ITEMS;
        if self.until_floor == 0 {
            self.floor = floor_tier(self.sketch, exponent_bits);
            self.until_floor = ITEMS_PER_FLOOR * self.parameters.buckets();
        }
    }

    #[inline(always)]
    fn offer(&mut self, hash: u64, score: u16) {
        let registers = registers_mut(self.sketch);
        let register = &mut registers[hash as usize & (registers.len() - 1)];
        *register = u16::from_le_bytes(*register).max(score).to_le_bytes();
    }
}
