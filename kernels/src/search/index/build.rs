//! Builds an index on all cores: first each row's keys, then a radix sort of each band.

use super::{Index, SHORT_ENTRIES, Shape};
use crate::Result;
use crate::join::{Banding, prefetch};
use crate::search::host::{Host, Threads, for_each, in_parallel};

/// No key is this large.
const BLANK: u32 = u32::MAX;

/// One task makes the keys of the bands in about this many bits of each row.
const TASK_BITS: u32 = 512;

/// The counts of this many bits stay in the first cache.
const DIGIT_BITS: u32 = 11;

/// Fewer entries are not worth a thread.
const MIN_PARALLEL_ENTRIES: usize = 1 << 16;

const ROWS_AHEAD: usize = 8;

impl Index {
    /// The bytes that it takes, and those that building it takes besides.
    pub fn footprint(banding: Banding, rows: usize, threads: usize) -> [usize; 2] {
        let bands = banding.count as usize;
        let table = bands * Shape::new(banding, rows).band_words() * size_of::<u32>();
        [table, threads.min(bands) * 2 * rows * size_of::<u64>()]
    }

    /// There is at least one row.
    pub fn build<'a>(
        banding: Banding,
        rows: usize,
        value: &(dyn Fn(usize) -> &'a [u8] + Sync),
        host: &dyn Host,
    ) -> Result<Self> {
        let shape = Shape::new(banding, rows);
        let words = banding.count as usize * shape.band_words();
        let mut table = vec![0; words + SHORT_ENTRIES];
        let host = if table.len() < MIN_PARALLEL_ENTRIES { &Threads(1) } else { host };

        let per_task =
            TASK_BITS.div_ceil(banding.bits).min(banding.count.div_ceil(host.threads() as u32));
        let tasks = table[..words].chunks_mut(per_task as usize * shape.band_words()).enumerate();
        for_each(host, tasks, |(task, bands)| {
            let bands = bands.chunks_mut(shape.band_words());
            let mut keys: Vec<_> = bands.map(|band| &mut band[shape.start_words()..]).collect();
            let first = task as u32 * per_task;
            let bits = [first * banding.bits, (first + keys.len() as u32) * banding.bits - 1];
            let ends = bits.map(|bit| (banding.first_bit + bit) as usize / 8);
            for row in 0..rows {
                let ahead = value((row + ROWS_AHEAD).min(rows - 1));
                ends.iter().for_each(|&at| prefetch(&ahead[at]));
                let value = value(row);
                for (band, keys) in (first..).zip(&mut keys) {
                    keys[row] = shape.key(value, band).unwrap_or(BLANK);
                }
            }
            Ok(())
        })?;

        in_parallel(
            host,
            table[..words].chunks_mut(shape.band_words()),
            Default::default,
            |scratch, band| {
                let (starts, entries) = band.split_at_mut(shape.start_words());
                list(&shape, starts, entries, scratch);
                Ok(())
            },
        )?;
        Ok(Self { shape, table })
    }
}

/// Turns a key for each row into lists.
fn list(
    shape: &Shape,
    starts: &mut [u32],
    entries: &mut [u32],
    [keyed, spare]: &mut [Vec<u64>; 2],
) {
    keyed.clear();
    keyed.reserve_exact(entries.len());
    let filled = entries.iter().zip(0u64..).filter(|&(&key, _)| key != BLANK);
    keyed.extend(filled.map(|(&key, row)| u64::from(key) << 32 | row));
    spare.resize(keyed.len(), 0);

    let key_bits = shape.slot_bits + shape.tag_bits;
    let digit_bits = key_bits.div_ceil(key_bits.div_ceil(DIGIT_BITS));
    for shift in (32..32 + key_bits).step_by(digit_bits as usize) {
        let digit = |item: u64| (item >> shift) as usize & ((1 << digit_bits.min(DIGIT_BITS)) - 1);
        let mut places = [0u32; 1 << DIGIT_BITS];
        keyed.iter().for_each(|&item| places[digit(item)] += 1);
        places[..1 << digit_bits]
            .iter_mut()
            .fold(0, |total, count| total + std::mem::replace(count, total));
        for &item in keyed.iter() {
            let place = &mut places[digit(item)];
            spare[*place as usize] = item;
            *place += 1;
        }
        std::mem::swap(keyed, spare);
    }

    // Each slot's end is noted without a branch, and the empty slots then get the one before.
    for ((entry, &item), end) in entries.iter_mut().zip(keyed.iter()).zip(1..) {
        let key = (item >> 32) as u32;
        *entry = shape.entry(key, item as u32);
        starts[(key >> shape.tag_bits) as usize + 1] = end;
    }
    starts.iter_mut().fold(0, |before, start| {
        *start = before.max(*start);
        *start
    });
}
