//! Runs the caller's steps on a *morsel*: some rows of columns that are in arrays or still in their
//! Parquet pages.
//!
//! The steps get the morsel a *piece* at a time, as [`Column`]s. On the GPU those stay in device
//! memory from step to step. On the CPU the pieces are so small that what one step makes is still in
//! the cache for the next. To the executor all of it is one job, so decompression and steps are
//! cut, timed and redone on the CPU together.
//!
//! A piece has less room and a lower output limit than its morsel, and an error on the GPU does not
//! show the value. So after any error but a fault of the GPU, the caller runs its steps on
//! [`Piece::alone`] for the real outcome.

mod cached;
mod job;
mod piece;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

pub use cached::{Cached, Filler, Hit, Segment};
pub use piece::Piece;

pub use crate::column::{Column, is_plain_bytes};
pub use crate::device::Grant;
pub use crate::executor::expect_work;

use crate::pages::{Pages, cpu::Reader};
use crate::{Device, Error, Options, Result, Usage};

/// Where a column of plain bytes comes from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The host's memory. All such sources have arrays of the same lengths, and beside pages just one.
    Arrays(&'a [ArrayRef]),
    /// Pages, which the device that runs the steps decompresses.
    Pages(&'a Pages),
    /// Nowhere but the cache, which has all its rows. Only [`Morsel::run_cached`] reads it.
    Cached(&'a DataType),
}

/// Those of `parts`, which lie end to end, that have any of `rows`, each with which of its own those are.
pub fn overlaps<T>(
    parts: &[T],
    length: impl Fn(&T) -> usize,
    rows: Range<usize>,
) -> impl Iterator<Item = (&T, Range<usize>)> {
    let mut end = 0;
    parts.iter().filter_map(move |part| {
        let start = end;
        end += length(part);
        let own = rows.start.clamp(start, end) - start..rows.end.clamp(start, end) - start;
        (!own.is_empty()).then_some((part, own))
    })
}

fn slices(arrays: &[ArrayRef], rows: Range<usize>) -> impl Iterator<Item = ArrayRef> {
    overlaps(arrays, Array::len, rows).map(|(array, own)| array.slice(own.start, own.len()))
}

/// How much device memory some steps take for each byte of their sources. It rises when they run out,
/// since most sizes are known only on the GPU.
#[derive(Debug)]
pub struct SizeEstimate {
    /// In halves, as it was expected.
    first: usize,
    halves: AtomicUsize,
}

impl SizeEstimate {
    /// For steps that are expected to make `copies` times the bytes of their sources.
    pub fn new(copies: usize) -> Self {
        // The sources themselves, and half as much for what calls need while they run.
        let first = 3 + 2 * copies;
        Self { first, halves: first.into() }
    }
}

/// Rows to work on.
pub struct Morsel<'a> {
    /// The settings.
    pub options: Options,
    /// Tells the timings of these steps from those of others.
    pub name: &'a str,
    /// How many calls the steps make.
    pub calls: usize,
    /// What they will need on the GPU.
    pub estimate: &'a SizeEstimate,
    /// Each has all the rows.
    pub sources: &'a [Source<'a>],
    /// How many those are.
    pub rows: usize,
}

/// What the steps gave.
pub struct Outcome<T> {
    /// One for each piece, in order.
    pub results: Vec<T>,
    /// What the CPU and the GPU did for each call. Reading the sources counts for the first.
    pub usages: Vec<[Usage; 2]>,
    /// For the cache, each with the place of its source and the rows that it has.
    pub segments: Vec<(usize, Range<usize>, Arc<Segment>)>,
}

impl<T> Outcome<T> {
    fn new(calls: usize) -> Self {
        Self { results: Vec::new(), usages: vec![Default::default(); calls], segments: Vec::new() }
    }

    fn push(&mut self, result: T, usages: &[[Usage; 2]]) {
        self.results.push(result);
        let totals = self.usages.iter_mut().flatten();
        totals.zip(usages.iter().flatten()).for_each(|(total, more)| *total += *more);
    }
}

impl Morsel<'_> {
    /// Calls `steps` for each piece, with a column for each source. They may get the same rows again,
    /// if the GPU fails or has no room.
    pub fn run<T>(&self, steps: impl Fn(&mut Piece, &[Column]) -> Result<T>) -> Result<Outcome<T>> {
        job::run(self, self.options, &[], steps)
    }

    /// The same on the GPU alone, where the first sources are read from the cache or left to it.
    pub fn run_cached<T>(
        &self,
        cached: &[Cached],
        steps: impl Fn(&mut Piece, &[Column]) -> Result<T>,
    ) -> Result<Outcome<T>> {
        job::run(self, Options { device: Device::Gpu, ..self.options }, cached, steps).inspect_err(
            |error| {
                if matches!(error, Error::GpuFault(_)) && self.options.device == Device::Auto {
                    crate::executor::warn_of(error);
                }
            },
        )
    }

    /// Reads `rows` on the CPU, and calls `visit` with a few at a time and an array for each source.
    /// Without pages a part ends only where the arrays do.
    pub fn for_each_part<E: From<crate::Error>>(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(Range<usize>, Vec<ArrayRef>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut readers: Vec<_> =
            self.paged().map(|(place, pages)| (place, Reader::new(pages, rows.clone()))).collect();
        // The largest column says where each part ends.
        readers.sort_by_key(|(_, reader)| std::cmp::Reverse(reader.size()));
        let mut start = rows.start;
        while start < rows.end {
            let (mut read, mut count) = (vec![None; self.sources.len()], None);
            for (place, reader) in &mut readers {
                count = Some(read[*place].insert(reader.next(count)?).len());
            }
            let end = count.map_or(rows.end, |count| start + count);
            let array = |(read, source): (Option<ArrayRef>, &Source)| match source {
                Source::Arrays(arrays) => slices(arrays, start..end).next(),
                Source::Pages(_) => read,
                Source::Cached(_) => unreachable!("the CPU has no rows of it"),
            };
            let arrays: Vec<_> = read.into_iter().zip(self.sources).filter_map(array).collect();
            let part = start..arrays.first().map_or(end, |array| start + array.len());
            start = part.end;
            visit(part, arrays)?;
        }
        Ok(())
    }

    /// The sources that are pages, with their places.
    fn paged(&self) -> impl Iterator<Item = (usize, &Pages)> {
        self.sources.iter().enumerate().filter_map(|(place, source)| match source {
            Source::Pages(pages) => Some((place, *pages)),
            Source::Arrays(_) | Source::Cached(_) => None,
        })
    }
}
