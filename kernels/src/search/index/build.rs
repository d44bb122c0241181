//! Builds an index on all cores: first each row's keys, then a sort of each band.

use multiversion::multiversion;

use super::{Index, SHORT_ENTRIES, Shape};
use crate::Result;
use crate::join::{Banding, LINE_BYTES, prefetch};
use crate::search::host::{Host, Threads, for_each, in_parallel};

/// No key is this large.
const BLANK: u32 = u32::MAX;

/// One task makes the keys of the bands in about this many bits of each row.
const TASK_BITS: u32 = 2048;

/// It takes this many rows at a time, which stay in the first cache for all of its bands.
const TILE_ROWS: usize = 64;

/// The counts of this many bits stay in the first cache.
const DIGIT_BITS: u32 = 11;

/// Fewer entries are not worth a thread.
const MIN_PARALLEL_ENTRIES: usize = 1 << 16;

/// An entry's place is asked for this many rows before it is written.
const KEYS_AHEAD: usize = 16;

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
            make_keys(&shape, task as u32 * per_task, value, bands);
            Ok(())
        })?;

        in_parallel(
            host,
            table[..words].chunks_mut(shape.band_words()),
            Default::default,
            |scratch: &mut [_; 2], band| {
                let (starts, entries) = band.split_at_mut(shape.start_words());
                match shape.tag_bits {
                    0 => list_by_slots(starts, entries, &mut scratch[0]),
                    _ => list_by_digits(&shape, starts, entries, scratch),
                }
                Ok(())
            },
        )?;
        Ok(Self { shape, table })
    }
}

/// Leaves each row's key in the place of its entry, in some `bands` from the `first` on.
#[multiversion(targets("x86_64+avx2+bmi2"))]
fn make_keys<'a>(shape: &Shape, first: u32, value: &dyn Fn(usize) -> &'a [u8], bands: &mut [u32]) {
    let (Banding { first_bit, bits, .. }, count) =
        (shape.banding, bands.len() / shape.band_words());
    let start = (first_bit + first * bits) as usize;
    let own = start / 8..(start + count * bits as usize).div_ceil(8);
    let rows = shape.rows as usize;
    let tile_at = |row: usize| -> [_; TILE_ROWS] {
        std::array::from_fn(|place| value((row + place).min(rows - 1)))
    };
    let mut next = tile_at(0);
    for row in (0..rows).step_by(TILE_ROWS) {
        let tile = std::mem::replace(&mut next, tile_at(row + TILE_ROWS));
        // The next tile is asked for a little at a time, so that the requests do not pile up.
        let mut ahead = next.iter().map(|value| &value[own.clone()]);
        for (band, words) in (first..).zip(bands.chunks_exact_mut(shape.band_words())) {
            for value in ahead.by_ref().take(TILE_ROWS.div_ceil(count)) {
                value.iter().step_by(LINE_BYTES).chain(value.last()).for_each(prefetch);
            }
            for (key, value) in words[shape.start_words() + row..].iter_mut().zip(&tile) {
                *key = shape.key(value, band).unwrap_or(BLANK);
            }
        }
    }
}

/// Turns keys without tags into lists. The slots are few, so one counting sort does it.
fn list_by_slots(starts: &mut [u32], entries: &mut [u32], scratch: &mut Vec<u64>) {
    scratch.resize(entries.len().div_ceil(2), 0);
    let keys = &mut bytemuck::cast_slice_mut(scratch)[..entries.len()];
    keys.copy_from_slice(entries);
    // A slot's count becomes its start, and then its end. A blank key has no slot.
    let ends = &mut starts[1..];
    for &key in &*keys {
        if let Some(count) = ends.get_mut(key as usize) {
            *count += 1;
        }
    }
    ends.iter_mut().fold(0, |total, count| total + std::mem::replace(count, total));
    for (&key, row) in keys.iter().zip(0..) {
        let ahead = keys.get(row as usize + KEYS_AHEAD).and_then(|&key| ends.get(key as usize));
        ahead.and_then(|&end| entries.get(end as usize)).map(prefetch);
        if let Some(end) = ends.get_mut(key as usize) {
            entries[*end as usize] = row;
            *end += 1;
        }
    }
}

/// Turns any keys into lists, by a radix sort.
fn list_by_digits(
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
