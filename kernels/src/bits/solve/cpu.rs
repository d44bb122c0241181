//! Each round deals the items into bins by the first bits of their keys. A bin fits the cache, and
//! there its items are sorted, and paired within each run of equal keys.

use super::search::{Outcome, Problem, Round};
use crate::Result;
use crate::column::{grow, reserved};
use crate::fields::big_endian;

/// With more bins than this gives, the places that are being written would not stay in the cache.
const MAX_BIN_BITS: usize = 10;

/// The two items that an item was made of.
type Parents = [u32; 2];

pub(super) fn solve(problem: &Problem, input: &[u8], checks_all: bool) -> Result<Outcome> {
    let mut values = reserved(problem.rows * problem.round(1).words())?;
    for value in input.chunks_exact(problem.value_bytes) {
        values.extend(value.rchunks(8).map(big_endian));
    }

    let (mut bins, mut trees) = (Bins::default(), Trees::new(problem.rows));
    for round in (1..=problem.k).map(|height| problem.round(height)) {
        bins.fill(&values, round)?;
        let runs = bins.entries.chunk_by(|a, b| a.key == b.key);
        let pairs = runs.clone().map(|run| run.len() as u64 * (run.len() as u64 - 1) / 2).sum();
        if pairs > problem.max_pairs() as u64 {
            return Ok(Outcome::Crowded { round: round.height, pairs });
        }

        let words = round.rest_words();
        let rest = |entry: &Entry| &bins.rests[entry.place as usize * words..][..words];
        let xor = |a: &Entry, b: &Entry| rest(a).iter().zip(rest(b)).map(|(a, b)| a ^ b);
        let mut level = reserved(pairs as usize)?;
        values.clear();
        grow(&mut values, pairs as usize * words)?;
        for run in runs.filter(|run| run.len() > 1) {
            let before = level.len();
            let mut is_suspect = checks_all;
            for (index, a) in run.iter().enumerate().skip(1) {
                for b in &run[..index] {
                    level.push([a.item, b.item]);
                    values.extend(xor(a, b));
                    is_suspect |= xor(a, b).all(|word| word == 0);
                }
            }
            // So few runs have a suspect that it is cheapest to make their pairs again.
            if is_suspect {
                level.truncate(before);
                values.truncate(before * words);
                trees.for_each_sound_pair(run, |a, b| {
                    level.push([a.item, b.item]);
                    values.extend(xor(a, b));
                })?;
            }
        }
        trees.levels.push(level);
    }

    let solutions = trees.levels[problem.k - 1].len();
    problem.check_solutions(solutions)?;
    trees.expand(0..solutions as u32)?;
    Ok(Outcome::Solved(trees.leaves))
}

#[derive(Clone, Copy, Default)]
struct Entry {
    key: u64,
    item: u32,
    /// In `rests`.
    place: u32,
}

/// The items of a round. The memory is used again, since fresh pages cost as much as filling them.
#[derive(Default)]
struct Bins {
    /// In the order of their keys.
    entries: Vec<Entry>,
    /// The words that the round keeps of each value, bin by bin.
    rests: Vec<u64>,
}

impl Bins {
    fn fill(&mut self, values: &[u64], round: Round) -> Result<()> {
        let (values, words) = (values.chunks_exact(round.words()), round.rest_words());
        let (word, shift) = (round.rest_bits / 64, round.rest_bits % 64);
        let key = |value: &[u64]| {
            value[word] >> shift | value.get(word + 1).map_or(0, |above| above << 1 << (63 - shift))
        };
        let bin_bits = (values.len().max(2).ilog2() as usize).min(MAX_BIN_BITS).min(round.key_bits);
        let bin = |key: u64| (key >> (round.key_bits - bin_bits)) as usize;

        let mut ends = vec![0; (1 << bin_bits) + 1];
        values.clone().for_each(|value| ends[bin(key(value)) + 1] += 1);
        (1..ends.len()).for_each(|bin| ends[bin] += ends[bin - 1]);
        resize(&mut self.entries, values.len())?;
        resize(&mut self.rests, values.len() * words)?;
        for (value, item) in values.zip(0..) {
            let key = key(value);
            let place = ends[bin(key)];
            ends[bin(key)] += 1;
            self.entries[place] = Entry { key, item, place: place as u32 };
            self.rests[place * words..][..words].copy_from_slice(&value[..words]);
        }
        let mut start = 0;
        for end in ends {
            self.entries[start..end].sort_unstable_by_key(|entry| entry.key);
            start = end;
        }
        Ok(())
    }
}

fn resize<T: Clone + Default>(vector: &mut Vec<T>, len: usize) -> Result<()> {
    grow(vector, len.saturating_sub(vector.len())).map(|()| vector.resize(len, T::default()))
}

/// The items of the finished rounds.
struct Trees {
    levels: Vec<Vec<Parents>>,
    /// Those of the items that were expanded last, end to end.
    leaves: Vec<u32>,
    /// A bit for each row, all clear between calls.
    seen: Vec<u64>,
}

impl Trees {
    fn new(rows: usize) -> Self {
        Self { levels: Vec::new(), leaves: Vec::new(), seen: vec![0; rows.div_ceil(64)] }
    }

    /// Finds the leaves of items of the last level. A whole level is read at a time, so that its
    /// cache misses overlap.
    fn expand(&mut self, items: impl ExactSizeIterator<Item = u32>) -> Result<()> {
        let count = items.len();
        resize(&mut self.leaves, count << self.levels.len())?;
        self.leaves.iter_mut().zip(items).for_each(|(leaf, item)| *leaf = item);
        for (depth, level) in self.levels.iter().rev().enumerate() {
            for node in (0..count << depth).rev() {
                let parents = level[self.leaves[node] as usize];
                self.leaves[2 * node..][..2].copy_from_slice(&parents);
            }
        }
        Ok(())
    }

    /// Visits the pairs in `run` that hold no row twice.
    fn for_each_sound_pair(
        &mut self,
        run: &[Entry],
        mut visit: impl FnMut(&Entry, &Entry),
    ) -> Result<()> {
        self.expand(run.iter().map(|entry| entry.item))?;
        let place = |leaf: u32| (leaf as usize / 64, 1 << (leaf % 64));
        let mut earlier: Vec<(&Entry, &[u32])> = Vec::with_capacity(run.len());
        for (a, ours) in run.iter().zip(self.leaves.chunks_exact(1 << self.levels.len())) {
            let mut repeats = 0;
            for (word, bit) in ours.iter().copied().map(place) {
                repeats |= self.seen[word] & bit;
                self.seen[word] |= bit;
            }
            if repeats == 0 {
                for &(b, theirs) in &earlier {
                    let mut places = theirs.iter().copied().map(place);
                    if places.all(|(word, bit)| self.seen[word] & bit == 0) {
                        visit(a, b);
                    }
                }
                earlier.push((a, ours));
            }
            ours.iter().for_each(|&leaf| self.seen[place(leaf).0] = 0);
        }
        Ok(())
    }
}
