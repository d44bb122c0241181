//! Each round deals the items into bins by the first bits of their keys. A bin fits the cache, and
//! there its items are sorted, and paired within each run of equal keys.

use super::search::{Outcome, Problem, Round};
use crate::Result;
use crate::column::{grow, reserved};

/// With more bins than this gives, the places that are being written would not stay in the cache.
const MAX_BIN_BITS: usize = 10;

/// The two items that an item was made of.
type Parents = [u32; 2];

pub(super) fn solve(problem: &Problem, input: &[u8], checks_all: bool) -> Result<Outcome> {
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let mut values = reserved(problem.rows * problem.round(1).words())?;
    for value in input.chunks_exact(problem.value_bytes) {
        values.extend(value.rchunks(8).map(word));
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
        let mut level = reserved(pairs as usize)?;
        values.clear();
        grow(&mut values, pairs as usize * words)?;
        for run in runs {
            for (index, a) in run.iter().enumerate().skip(1) {
                for b in &run[..index] {
                    let xor = rest(a).iter().zip(rest(b)).map(|(a, b)| a ^ b);
                    let is_suspect = checks_all || xor.clone().all(|word| word == 0);
                    if !is_suspect || trees.has_distinct_leaves([a.item, b.item]) {
                        level.push([a.item, b.item]);
                        values.extend(xor);
                    }
                }
            }
        }
        trees.levels.push(level);
    }

    let roots = trees.levels.pop().unwrap_or_default();
    problem.check_solutions(roots.len())?;
    let mut leaves = reserved(roots.len() << problem.k)?;
    roots.into_iter().for_each(|root| leaves.extend_from_slice(trees.expand(root)));
    Ok(Outcome::Solved(leaves))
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
    /// Those of the tree that was expanded last.
    leaves: Vec<u32>,
    /// A bit for each row, all clear between calls.
    seen: Vec<u64>,
}

impl Trees {
    fn new(rows: usize) -> Self {
        Self { levels: Vec::new(), leaves: Vec::new(), seen: vec![0; rows.div_ceil(64)] }
    }

    /// The leaves below two items of the last level. A whole level is read at a time, so that its
    /// cache misses overlap.
    fn expand(&mut self, root: Parents) -> &[u32] {
        self.leaves.resize(2 << self.levels.len(), 0);
        self.leaves[..2].copy_from_slice(&root);
        for (depth, level) in self.levels.iter().rev().enumerate() {
            for node in (0..2 << depth).rev() {
                let parents = level[self.leaves[node] as usize];
                self.leaves[2 * node..][..2].copy_from_slice(&parents);
            }
        }
        &self.leaves
    }

    fn has_distinct_leaves(&mut self, root: Parents) -> bool {
        self.expand(root);
        let mut repeats = 0;
        for &leaf in &self.leaves {
            let (word, bit) = (&mut self.seen[leaf as usize / 64], 1 << (leaf % 64));
            repeats |= *word & bit;
            *word |= bit;
        }
        self.leaves.iter().for_each(|&leaf| self.seen[leaf as usize / 64] = 0);
        repeats == 0
    }
}
