//! A morsel as the executor's job. The job's rows are the pages of the source with the largest ones,
//! so that none of those is decompressed twice, or else they are the morsel's own.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::{Cached, Column, Morsel, Outcome, Piece, Source, slices};
use crate::column::Values;
use crate::device::{DeviceColumn, GATHER_MODULE, Module, Worker};
use crate::executor::Job;
use crate::pages::Pages;
use crate::pages::gpu::{Decoded, Footprints};
use crate::{Device, Error, Executor, Options, Result, Usage};

/// A piece for the CPU has about this much input and intermediates, which a core's cache holds.
const CACHED_BYTES: usize = 768 << 10;
const MIN_CPU_PIECE_BYTES: usize = 128 << 10;

/// The most input that the GPU takes on in one turn. More gains no speed.
const TURN_BYTES: usize = 64 << 20;

/// A piece there has no more, unless a page does, since a dictionary can stand for any amount. Two
/// pieces take a turn's pages with room to spare.
const GPU_PIECE_BYTES: usize = 36 << 20;

/// What calls may allocate besides bytes.
const ROOM_PER_ROW: usize = 256;
const ROOM_PER_PIECE: usize = 256 << 10;

/// Beyond this, a size estimate holds only for the morsel that needed it.
const MOST_SHARED_HALVES: usize = 128;

struct Pipeline<'a, S, T> {
    morsel: &'a Morsel<'a>,
    cached: &'a [Cached<'a>],
    steps: S,
    name: String,
    /// The running total of each row's bytes in arrays and in the cache.
    array_offsets: Vec<u64>,
    paged: Vec<(&'a Pages, Footprints)>,
    /// The size estimate.
    halves: usize,
    /// How many of the job's rows are done.
    done: usize,
    outcome: Outcome<T>,
}

pub(super) fn run<T>(
    morsel: &Morsel,
    options: Options,
    cached: &[Cached],
    steps: impl Fn(&mut Piece, &[Column]) -> Result<T>,
) -> Result<Outcome<T>> {
    let mut array_offsets = Vec::new();
    for (place, source) in morsel.sources.iter().enumerate() {
        let mut offsets = match source {
            Source::Pages(_) => continue,
            Source::Cached(_) => cached[place].offsets(0..morsel.rows),
            Source::Arrays(arrays) => {
                let mut offsets = vec![0];
                for array in *arrays {
                    let (values, before) = (Values::new(array)?, offsets[offsets.len() - 1]);
                    offsets.extend(values.offsets()[1..].iter().map(|end| before + end));
                }
                offsets
            }
        };
        offsets.iter_mut().zip(array_offsets).for_each(|(sum, more)| *sum += more);
        array_offsets = offsets;
    }
    let mut paged: Vec<_> =
        morsel.paged().map(|(_, pages)| (pages, Footprints::new(pages))).collect();
    paged.sort_by_key(|(_, footprints)| std::cmp::Reverse(footprints.largest_block));
    let all = paged.first().map_or(morsel.rows, |(pages, _)| pages.count());
    let mut job = Pipeline {
        morsel,
        cached,
        steps,
        name: format!("{} on {} paged", morsel.name, paged.len()),
        array_offsets,
        paged,
        halves: morsel.estimate.halves.load(Relaxed),
        done: 0,
        outcome: Outcome::new(morsel.calls),
    };
    let mut executor = Executor::new(options);
    loop {
        let (halves, rest) = (job.halves, job.done..all);
        match executor.run_rows(&mut job, [], rest) {
            // The next attempt asks for more, until that is past the budget.
            Err(Error::NoRoom) if job.halves > halves => {}
            ended => break ended?,
        }
    }

    let mut outcome = job.outcome;
    for (device, whole) in [executor.cpu_usage(), executor.gpu_usage()].into_iter().enumerate() {
        let mut calls = Usage::default();
        outcome.usages.iter().for_each(|usages| calls += usages[device]);
        let first = outcome.usages.iter().position(|usages| usages[device].rows > 0);
        outcome.usages[first.unwrap_or(0)][device] += Usage {
            bytes_to_device: whole.bytes_to_device.saturating_sub(calls.bytes_to_device),
            bytes_from_device: whole.bytes_from_device.saturating_sub(calls.bytes_from_device),
            fallbacks: whole.fallbacks,
            time: whole.time.saturating_sub(calls.time),
            ..Usage::default()
        };
    }
    Ok(outcome)
}

impl<S: Fn(&mut Piece, &[Column]) -> Result<T>, T> Pipeline<'_, S, T> {
    /// The morsel's rows for some of the job's.
    fn rows(&self, units: Range<usize>) -> Range<usize> {
        self.paged.first().map_or(units.clone(), |(pages, _)| pages.rows(units))
    }

    fn array_bytes(&self, rows: Range<usize>) -> usize {
        let offset = |row: usize| self.array_offsets.get(row).copied().unwrap_or(0) as usize;
        offset(rows.end) - offset(rows.start)
    }

    /// The most bytes of sources in one piece of these rows on the GPU.
    fn gpu_piece_bytes(&self, units: Range<usize>) -> usize {
        let bytes = self.own_input_bytes(units);
        if self.paged.is_empty() {
            return bytes;
        }
        let blocks = self.paged.iter().map(|(_, footprints)| footprints.largest_block);
        bytes.min(GPU_PIECE_BYTES).max(blocks.sum())
    }

    /// Runs the steps. The pieces' output limits add up to at most the morsel's. A result can grow
    /// with the bytes or with the rows, so half is shared out by each.
    fn piece(
        &self,
        rows: Range<usize>,
        worker: Option<&Worker>,
        columns: &[Column],
        outcome: &mut Outcome<T>,
    ) -> Result<()> {
        let Morsel { options, calls, rows: all, .. } = *self.morsel;
        let size = |rows: Range<usize>| rows.len() + self.array_bytes(rows);
        let half_share = |part: usize, whole: usize| {
            (u128::from(options.max_output_bytes) * part as u128 / (2 * whole as u128)) as u64
        };
        let options = Options {
            max_output_bytes: half_share(rows.len(), all)
                + half_share(size(rows.clone()), size(0..all)),
            device: worker.map_or(Device::Cpu, |_| options.device),
            ..options
        };
        let mut piece = Piece::new(rows, options, calls, worker);
        let result = (self.steps)(&mut piece, columns)?;
        outcome.push(result, piece.usages());
        Ok(())
    }

    /// The same on the GPU, for a column of each source. Those that the cache lacks are left to it.
    fn piece_on_gpu(
        &self,
        rows: Range<usize>,
        worker: &Worker,
        decoded: &[Decoded],
        outcome: &mut Outcome<T>,
    ) -> Result<()> {
        let mut paged = decoded.iter();
        let column = |(place, source): (usize, &Source)| {
            let on_host = |arrays| Column::chained(slices(arrays, rows.clone()).collect());
            match (source, self.cached.get(place).filter(|cached| cached.has(rows.start))) {
                (Source::Pages(_), _) => {
                    paged.next().expect("all pages are decoded").column(rows.clone())
                }
                (Source::Arrays(arrays), None) => on_host(arrays),
                (Source::Arrays(arrays), Some(cached)) => cached
                    .column(worker, arrays[0].data_type(), rows.clone())
                    .also_in(&on_host(arrays)?),
                (Source::Cached(data_type), _) => {
                    Ok(self.cached[place].column(worker, data_type, rows.clone()))
                }
            }
        };
        let columns: Vec<_> =
            self.morsel.sources.iter().enumerate().map(column).collect::<Result<_>>()?;
        let mut missing = Vec::new();
        for (place, (cached, column)) in self.cached.iter().zip(&columns).enumerate() {
            if !cached.has(rows.start) {
                missing.push((place, cached.filler, cached.filler.keep(worker, column)?));
            }
        }
        let before = worker.traffic().0;
        self.piece(rows.clone(), Some(worker), &columns, outcome)?;
        let sent_bytes = worker.traffic().0 - before;
        for (place, filler, mut segment) in missing {
            if segment.is_none() {
                filler.note_reading(&columns[place], sent_bytes)?;
                segment = filler.keep(worker, &columns[place])?;
            }
            if let Some(segment) = segment {
                worker.wait()?;
                outcome.segments.push((place, rows.clone(), segment.into()));
            }
        }
        Ok(())
    }

    fn finish(&mut self, units: Range<usize>, Outcome { results, usages, segments }: Outcome<T>) {
        self.outcome.segments.extend(segments);
        let mut usages = &usages[..];
        for result in results {
            self.outcome.push(result, std::mem::take(&mut usages));
        }
        self.done = units.end;
    }

    fn raise_estimate(&mut self) {
        self.halves *= 2;
        self.morsel.estimate.halves.fetch_max(self.halves.min(MOST_SHARED_HALVES), Relaxed);
    }
}

/// The first of `rows`, and as many more as have at most `most` bytes in all.
fn within(rows: Range<usize>, most: usize, bytes: impl Fn(Range<usize>) -> usize) -> Range<usize> {
    let (mut fits, mut too_far) = (rows.start + 1, rows.end + 1);
    while fits + 1 < too_far {
        let middle = fits.midpoint(too_far);
        *(if bytes(rows.start..middle) <= most { &mut fits } else { &mut too_far }) = middle;
    }
    rows.start..fits
}

impl<S: Fn(&mut Piece, &[Column]) -> Result<T>, T> Job<0> for Pipeline<'_, S, T> {
    const MODULE: &'static Module = &GATHER_MODULE;

    fn name(&self) -> &str {
        &self.name
    }

    /// Pages are there as they are stored and decompressed too, with what their codec needs.
    fn piece_bytes(&self) -> usize {
        let copies = |(pages, sizes): &(&Pages, Footprints)| {
            (sizes.of(0..pages.count()) / pages.size(0..pages.count()).max(1) + 2).clamp(4, 16)
        };
        // The pages that share a large dictionary go together, or it would be decompressed for each.
        let largest = self.paged.first().map_or(0, |(_, sizes)| sizes.largest_block);
        TURN_BYTES.max(largest + largest / 4)
            * (self.halves + 2 * self.paged.iter().map(copies).max().unwrap_or(0))
            / 2
    }

    fn on_cpu(&mut self, _: [&Values; 0], units: Range<usize>) -> Result<()> {
        let (mut rest, mut outcome) = (self.rows(units.clone()), Outcome::new(self.morsel.calls));
        let most = match self.paged.is_empty() {
            true => (2 * CACHED_BYTES / self.morsel.estimate.first).max(MIN_CPU_PIECE_BYTES),
            false => usize::MAX,
        };
        while !rest.is_empty() {
            let rows = within(rest.clone(), most, |rows| self.array_bytes(rows));
            rest.start = rows.end;
            self.morsel.for_each_part(rows, |rows, arrays| {
                let columns: Vec<_> = arrays.into_iter().map(Column::from).collect();
                self.piece(rows, None, &columns, &mut outcome)
            })?;
        }
        self.finish(units, outcome);
        Ok(())
    }

    fn device_bytes(&self, units: Range<usize>, _: usize) -> usize {
        let rows = self.rows(units.clone());
        let pages = self.paged.iter().map(|(pages, sizes)| sizes.of(pages.covering(rows.clone())));
        let own = self.gpu_piece_bytes(units) + (rows.len() * ROOM_PER_ROW + ROOM_PER_PIECE) / 2;
        pages.sum::<usize>().saturating_add(own.saturating_mul(self.halves) / 2)
    }

    fn on_gpu(
        &mut self,
        worker: &Worker,
        _: [&DeviceColumn; 0],
        units: Range<usize>,
    ) -> Result<()> {
        let (mut rest, mut outcome) = (self.rows(units.clone()), Outcome::new(self.morsel.calls));
        let decode = |(_, pages)| Decoded::new(pages, rest.clone(), worker);
        let decoded = match self.morsel.paged().map(decode).collect::<Result<Vec<_>>>() {
            Err(Error::NoRoom) => {
                self.raise_estimate();
                return Err(Error::NoRoom);
            }
            decoded => decoded?,
        };
        let (whole, mut most_rows) = (self.gpu_piece_bytes(units.clone()), None);
        while !rest.is_empty() {
            let bytes = |rows: Range<usize>| {
                let paged: usize = decoded.iter().map(|pages| pages.bytes(rows.clone())).sum();
                paged + self.array_bytes(rows)
            };
            let rows = within(
                rest.start..rest.start + most_rows.unwrap_or(rest.len()).min(rest.len()),
                whole,
                bytes,
            );
            let rows =
                self.cached.iter().fold(rows, |rows, cached| rows.start..cached.piece_end(rows));
            match worker
                .with_scratch(|| self.piece_on_gpu(rows.clone(), worker, &decoded, &mut outcome))
            {
                Ok(()) => rest.start = rows.end,
                Err(Error::NoRoom) => {
                    if most_rows.replace(rows.len() / 2).is_none() {
                        self.raise_estimate();
                    }
                    if rows.len() == 1 {
                        return Err(Error::NoRoom);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        self.finish(units, outcome);
        Ok(())
    }

    fn own_input_bytes(&self, units: Range<usize>) -> usize {
        let rows = self.rows(units);
        let paged = self.paged.iter().map(|(pages, _)| pages.size(pages.covering(rows.clone())));
        paged.sum::<usize>() + self.array_bytes(rows)
    }

    /// Decompressing takes a core about as long as two calls.
    fn weight(&self) -> usize {
        self.morsel.calls + (self.morsel.estimate.first - 3) / 2 + 2 * self.paged.len().min(1)
    }
}
