//! Finds a query's lists and counts their rows. search.cu does the same.

use std::ops::Range;

use multiversion::multiversion;

use super::{FEW_BANDS, Index, MAX_NEEDED, SHORT_ENTRIES, SOURCE};
use crate::device::cuda_constant;
use crate::join::{Tolerance, prefetch};

const SPARE_CLASSES: usize = cuda_constant(SOURCE, "SPARE_CLASSES");

/// This many counters stay in the second cache.
const WINDOW_ROWS: u32 = 1 << 18;

/// Where fewer rows than one in this many are listed, they are counted in a hash table.
const SPARSE_ROWS: usize = 64;

const LINE_ENTRIES: usize = 16;
const LISTS_AHEAD: usize = 6;

/// What is left of one query's lists.
#[derive(Default)]
pub(in crate::search) struct Lists<'a> {
    lists: Vec<&'a [u32]>,
    row_mask: u32,
    has_few_bands: bool,
    slots: Vec<Slot>,
    /// Both are all zeros between windows.
    counters: Vec<u8>,
    table: Vec<(u32, u32)>,
}

/// A lookup that is under way. Each step is taken for all bands before the next, so that their cache
/// misses overlap.
struct Slot {
    key: u32,
    /// Places in the table: at first that of the slot's start and of the band's entries, and then the list.
    start: usize,
    end: usize,
}

fn class(list: &[u32]) -> usize {
    (usize::BITS - list.len().leading_zeros()) as usize
}

impl<'a> Lists<'a> {
    /// Finds the lists that are worth reading, and says how many of them a match is in. `None` if a
    /// match may be in none.
    pub fn look_up(
        &mut self,
        index: &'a Index,
        query: &[u8],
        tolerance: Tolerance,
        rows: &Range<u32>,
    ) -> Option<u32> {
        let shape = &index.shape;
        self.row_mask = (1 << shape.row_bits) - 1;
        self.has_few_bands = shape.banding.count <= FEW_BANDS;
        self.lists.clear();
        find_slots(index, query, &mut self.slots);
        let needed =
            Some(tolerance.needed(self.slots.len() as u32)).filter(|&needed| needed > 0)?;
        narrow(index, rows, &mut self.slots);
        let mut classes = [0; 33];
        for slot in self.slots.iter().filter(|slot| slot.start < slot.end) {
            let list = &index.table[slot.start..slot.end];
            classes[class(list)] += 1;
            self.lists.push(list);
        }
        if (self.lists.len() as u32) < needed {
            self.lists.clear();
            return Some(1);
        }

        // Not all of the `needed` longest can be passed over. Lists like the last of those cost little.
        let mut longer = 0;
        let pivot = classes.iter().rposition(|count| {
            longer += count;
            longer >= needed
        });
        let (most, all) = (pivot.unwrap_or(0) + SPARE_CLASSES, self.lists.len());
        self.lists.retain(|list| class(list) <= most);
        Some((needed - (all - self.lists.len()) as u32).min(MAX_NEEDED))
    }

    pub fn steps(&self) -> usize {
        self.lists.iter().map(|list| list.len()).sum()
    }

    /// Appends the rows that are in `needed` lists, from a window in which no list has more than
    /// `quota` entries. Gives the window's end, or `None` if there can be no more such rows. With
    /// few bands a row may be appended once for each.
    pub fn next_window(&mut self, needed: u32, quota: usize, found: &mut Vec<u32>) -> Option<u32> {
        if self.lists.len() < needed as usize {
            return None;
        }
        let mask = self.row_mask;
        let (mut start, mut end, mut steps) = (u32::MAX, u32::MAX, 0);
        for list in &self.lists {
            start = start.min(list[0] & mask);
            end = end.min(list.get(quota).map_or(u32::MAX, |entry| entry & mask));
            steps += list.len().min(quota);
        }
        let is_sparse =
            steps * SPARSE_ROWS < (end.min(mask) - start) as usize || steps <= SPARSE_ROWS;
        if is_sparse && needed == 1 && self.has_few_bands {
            // Hardly any but the matches are in two lists, and counting costs as much as comparing.
            pass(&mut self.lists, mask, end, |row| found.push(row));
        } else if is_sparse {
            self.count_sparse(end, steps, needed, found);
        } else {
            end = end.min(start + WINDOW_ROWS).min(mask);
            self.count_dense(start..end, needed as u8, found);
        }
        self.lists.retain(|list| !list.is_empty());
        Some(end)
    }

    fn count_sparse(&mut self, end: u32, steps: usize, needed: u32, found: &mut Vec<u32>) {
        let size = (4 * steps).next_power_of_two();
        self.table.resize(size.max(self.table.len()), (0, 0));
        let (table, shift) = (&mut self.table[..size], 64 - size.ilog2());
        pass(&mut self.lists, self.row_mask, end, |row| {
            let mut place = (u64::from(row).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift) as usize;
            while (table[place].1 != 0) & (table[place].0 != row) {
                place = (place + 1) & (size - 1);
            }
            table[place] = (row, table[place].1 + 1);
            if table[place].1 == needed {
                found.push(row);
            }
        });
        table.fill((0, 0));
    }

    fn count_dense(&mut self, rows: Range<u32>, needed: u8, found: &mut Vec<u32>) {
        let size = rows.len().next_multiple_of(64);
        self.counters.resize(size.max(self.counters.len()), 0);
        let counters = &mut self.counters[..size];
        pass(&mut self.lists, self.row_mask, rows.end, |row| {
            let counter = &mut counters[(row - rows.start) as usize];
            *counter = counter.saturating_add(1);
        });
        drain(counters, rows.start, needed, found);
    }
}

#[multiversion(targets("x86_64+avx2+bmi2"))]
fn find_slots(index: &Index, query: &[u8], slots: &mut Vec<Slot>) {
    let shape = index.shape;
    slots.clear();
    for band in 0..shape.banding.count {
        if let Some(key) = shape.key(query, band) {
            let first = band as usize * shape.band_words();
            let start = first + (key >> shape.tag_bits) as usize;
            prefetch(&index.table[start]);
            slots.push(Slot { key, start, end: first + shape.start_words() });
        }
    }
}

/// Leaves each slot with the entries that have its tag and one of these rows.
#[multiversion(targets("x86_64+avx512f+avx512vl+bmi2", "x86_64+avx2+bmi2"))]
fn narrow(index: &Index, rows: &Range<u32>, slots: &mut [Slot]) {
    let (shape, table) = (index.shape, &index.table[..]);
    for Slot { start, end, .. } in slots.iter_mut() {
        (*start, *end) = (*end + table[*start] as usize, *end + table[*start + 1] as usize);
        prefetch(&table[*start]);
    }
    if shape.tag_bits == 0 && *rows == (0..shape.rows) {
        return;
    }
    for Slot { key, start, end } in slots {
        let (bounds, length) =
            ([rows.start, rows.end].map(|row| shape.entry(*key, row)), *end - *start);
        // Most slots are so short that a search would only mispredict.
        let [low, high] = match table[*start..].first_chunk::<SHORT_ENTRIES>() {
            Some(entries) if length <= SHORT_ENTRIES => {
                let mut counts = [0u32; 2];
                for (place, &entry) in (0..).zip(entries) {
                    let entry = if place < length as u32 { entry } else { u32::MAX };
                    counts = [
                        counts[0] + u32::from(entry < bounds[0]),
                        counts[1] + u32::from(entry < bounds[1]),
                    ];
                }
                counts.map(|count| count as usize)
            }
            _ => bounds.map(|bound| table[*start..*end].partition_point(|&entry| entry < bound)),
        };
        (*start, *end) = (*start + low, *start + high);
    }
}

/// Takes the rows below `end` off each list.
#[inline(always)]
fn pass(lists: &mut [&[u32]], mask: u32, end: u32, mut visit: impl FnMut(u32)) {
    for index in 0..lists.len() {
        if let Some(ahead) = lists.get(index + LISTS_AHEAD) {
            ahead.iter().step_by(LINE_ENTRIES).take(4).for_each(prefetch);
        }
        let mut taken = 0;
        for row in lists[index].iter().map(|entry| entry & mask).take_while(|&row| row < end) {
            visit(row);
            taken += 1;
        }
        lists[index] = &lists[index][taken..];
    }
}

/// Appends the rows that have been counted `needed` times, and clears all counters.
#[multiversion(targets("x86_64+avx2"))]
fn drain(counters: &mut [u8], first: u32, needed: u8, found: &mut Vec<u32>) {
    for (first, line) in (first..).step_by(64).zip(counters.as_chunks_mut::<64>().0) {
        if line.iter().fold(0, |most, &count| count.max(most)) >= needed {
            let enough = (first..).zip(line.iter()).filter(|&(_, &count)| count >= needed);
            found.extend(enough.map(|(row, _)| row));
        }
        *line = [0; 64];
    }
}
