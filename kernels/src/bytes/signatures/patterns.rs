use std::iter::successors;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use arrow_array::Array;

use super::dictionary::{Check, SIGNATURES};
use super::gpu::Table;
use crate::column::Values;
use crate::error::hex;
use crate::{Error, Result};

const MAX_PATTERNS: usize = 1 << super::INDEX_BITS;
const MAX_PATTERN_BYTES: usize = 256;

/// What [`find_signatures`](super::find_signatures) looks for. A long list takes a while to get
/// ready, so keep it for the next call.
#[derive(Debug)]
pub struct Patterns {
    /// Under this name `auto` keeps the time that a search takes.
    pub(super) job: &'static str,
    /// Distinct and in order, so each comes after those that it starts with.
    pub(super) all: Vec<Pattern>,
    automaton: OnceLock<AhoCorasick>,
    table: OnceLock<Table>,
}

/// The patterns that match at one place all start the longest of them. So a search finds only that
/// one, and the others follow from `shorter`.
#[derive(Debug)]
pub(super) struct Pattern {
    pub bytes: Vec<u8>,
    pub check: Check,
    pub name: String,
    /// The longest other pattern that this one starts with.
    pub shorter: Option<usize>,
    /// What a place adds to the result, if this is its longest match.
    pub size: Size,
}

/// How large a result is. Mirrored in signatures.cu.
#[derive(Debug, Default, Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Size {
    pub places: u64,
    pub matches: u64,
    pub name_bytes: u64,
}

impl std::ops::AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.places += other.places;
        self.matches += other.matches;
        self.name_bytes += other.name_bytes;
    }
}

impl Patterns {
    /// The signatures of common file formats, each named by its MIME type.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Patterns> = LazyLock::new(|| {
            let signatures = SIGNATURES.iter();
            Patterns::of(
                "find_signatures",
                signatures
                    .map(|(magic, check, format)| (*magic, *check, format.media_type().into())),
            )
        });
        &BUILT_IN
    }

    /// Up to 4,096 byte strings of 1 to 256 bytes, each named by its bytes in lower-case hex. One
    /// that is given twice counts once.
    pub fn new(patterns: &dyn Array) -> Result<Self> {
        let refuse = |reason: String| Err(Error::Argument(reason));
        if patterns.len() > MAX_PATTERNS {
            return refuse(format!(
                "at most {MAX_PATTERNS} patterns are allowed, got {}",
                patterns.len()
            ));
        }
        let patterns = Values::new(patterns)?;
        for (index, pattern) in patterns.iter(0..patterns.len()).enumerate() {
            let (number, length) = (index + 1, pattern.len());
            if !patterns.is_valid(index) {
                return refuse(format!("pattern {number} is NULL"));
            }
            if !(1..=MAX_PATTERN_BYTES).contains(&length) {
                return refuse(format!(
                    "a pattern must have 1 to {MAX_PATTERN_BYTES} bytes, but pattern {number} has {length}"
                ));
            }
        }
        Ok(Self::of(
            "find_signatures with patterns",
            patterns.iter(0..patterns.len()).map(|bytes| (bytes, Check::Nothing, hex(bytes))),
        ))
    }

    pub(crate) fn of<'a>(
        job: &'static str,
        patterns: impl Iterator<Item = (&'a [u8], Check, String)>,
    ) -> Self {
        let mut sorted: Vec<_> = patterns.collect();
        sorted.sort_unstable();
        sorted.dedup();
        let mut all: Vec<Pattern> = Vec::with_capacity(sorted.len());
        for (bytes, check, name) in sorted {
            let shorter = successors(all.len().checked_sub(1), |&index| all[index].shorter)
                .find(|&index| bytes.starts_with(&all[index].bytes));
            let Size { matches, name_bytes, .. } =
                shorter.map(|index| all[index].size).unwrap_or_default();
            let size = Size {
                places: 1,
                matches: matches + 1,
                name_bytes: name_bytes + name.len() as u64,
            };
            all.push(Pattern { bytes: bytes.into(), check, name, shorter, size });
        }
        Self { job, all, automaton: OnceLock::new(), table: OnceLock::new() }
    }

    /// The pattern at `longest`, and those that it starts with, from the longest down.
    pub(super) fn with_shorter(&self, longest: usize) -> impl Iterator<Item = &Pattern> {
        successors(Some(&self.all[longest]), |pattern| Some(&self.all[pattern.shorter?]))
    }

    /// The places in `value` where a pattern starts, ascending, each with the index of the longest.
    pub(super) fn places<'a>(
        &'a self,
        value: &'a [u8],
    ) -> impl Iterator<Item = (usize, usize)> + 'a {
        // Unlike a search for overlapping matches, this kind gets the crate's vectorized filters.
        let automaton = self.automaton.get_or_init(|| {
            let patterns = self.all.iter().map(|pattern| &pattern.bytes);
            let built =
                AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
            built.expect("a megabyte of patterns is far below the crate's limits")
        });
        let next = move |from: usize| {
            let found = automaton.find(&value[from..])?;
            Some((from + found.start(), found.pattern().as_usize()))
        };
        successors(next(0), move |(at, _)| next(at + 1))
            .filter(|&(at, index)| self.all[index].check.passes(&value[at..]))
    }

    pub(super) fn table(&self) -> &Table {
        self.table.get_or_init(|| Table::new(&self.all))
    }
}
