//! Rows of a source that stay on the GPU from one query to the next.
//!
//! A piece that has a source's rows on the device anyway leaves a copy as a [`Segment`]. The caller
//! says what those rows are, keeps the segment, and later hands parts of it to a morsel as hits.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use arrow_buffer::{NullBuffer, NullBufferBuilder};
use arrow_schema::DataType;
use parking_lot::Mutex;

use super::Column;
use crate::device::{Grant, Slab, SlabColumn, Worker};
use crate::{Error, Result};

/// A slab has up to this, and a quarter of what its scan has kept so far, which bounds the waste.
const MAX_SLAB_BYTES: usize = 512 << 20;

/// A hit this large is a piece by itself, and is read where it lies. Smaller ones are gathered.
const LONE_HIT_BYTES: usize = 4 << 20;

/// Some rows of plain bytes on the GPU. They never change.
pub struct Segment {
    column: SlabColumn,
    offsets: Vec<u64>,
    /// A copy, since the buffer of an imported array keeps all of that alive.
    nulls: Option<NullBuffer>,
}

impl Segment {
    /// The size of these values.
    pub fn bytes(&self, rows: Range<usize>) -> usize {
        (self.offsets[rows.end] - self.offsets[rows.start]) as usize
    }

    /// What tells the allocation that it lies in from others, and that one's size. It is freed when
    /// all its segments are.
    pub fn slab(&self) -> (usize, usize) {
        let slab = &self.column.lot.slab;
        (Arc::as_ptr(slab).addr(), slab.bytes())
    }
}

/// Rows of a morsel that a segment has.
pub struct Hit {
    /// The first of them in the morsel.
    pub start: usize,
    /// Where they are.
    pub segment: Arc<Segment>,
    /// Which of its rows they are.
    pub rows: Range<usize>,
}

impl Hit {
    /// The row of the morsel that follows them.
    pub fn end(&self) -> usize {
        self.start + self.rows.len()
    }
}

/// Gives leave for a slab of a size in the range, such that all slabs stay within the second argument.
type Granting = Box<dyn Fn(RangeInclusive<usize>, usize) -> Option<Grant> + Send + Sync>;

/// Makes the segments for one column of a scan, until it gets no more memory.
pub struct Filler {
    grant: Granting,
    /// The latest slab, and the bytes that all have taken.
    slab: Mutex<(Weak<Slab>, usize)>,
    is_full: AtomicBool,
    /// Whether a piece has sent half of its rows. Where a filter leaves few, sending the others to keep
    /// them would take longer than the query.
    is_mostly_read: AtomicBool,
}

impl Filler {
    /// One that asks `grant` for its memory.
    pub fn new(grant: Granting) -> Self {
        let (slab, is_full, is_mostly_read) = Default::default();
        Self { grant, slab, is_full, is_mostly_read }
    }

    /// Whether it may still make segments.
    pub fn is_open(&self) -> bool {
        !self.is_full.load(Relaxed)
    }

    /// Makes it stop.
    pub fn close(&self) {
        self.is_full.store(true, Relaxed);
    }

    /// After steps that have sent `sent_bytes`.
    pub(super) fn note_reading(&self, column: &Column, sent_bytes: u64) -> Result<()> {
        if column.needs_fetch() || 2 * sent_bytes >= column.offsets()?[column.rows()] {
            self.is_mostly_read.store(true, Relaxed);
        }
        Ok(())
    }

    /// Starts a copy, which stands once the worker has waited. It is best made before the steps. They then
    /// pick their rows on the device, and their own waits cover it.
    pub(super) fn keep(&self, worker: &Worker, column: &Column) -> Result<Option<Segment>> {
        if !self.is_open() || !self.is_mostly_read.load(Relaxed) {
            return Ok(None);
        }
        let packed = match column.on_device(worker) {
            Err(Error::NoRoom) => return Ok(None),
            packed => packed?,
        };
        let (mut latest, bytes) = (self.slab.lock(), Slab::footprint(&packed));
        let lot = latest.0.upgrade().and_then(|slab| slab.claim(&packed)).or_else(|| {
            let grant = (self.grant)(
                bytes..=(latest.1 / 4).min(MAX_SLAB_BYTES).max(bytes),
                worker.gpu().cache_limit(),
            )?;
            // Another program may have taken the memory.
            let slab = Slab::new(worker, grant)
                .inspect_err(|error| log::info!("{error}; keeping no more"))
                .ok()?;
            latest.0 = Arc::downgrade(&slab);
            slab.claim(&packed)
        });
        latest.1 += bytes;
        drop(latest);
        let Some(lot) = lot else {
            self.close();
            return Ok(None);
        };
        Ok(Some(Segment {
            column: lot.fill(worker, &packed)?,
            offsets: column.offsets()?.into(),
            nulls: column.nulls().map(|nulls| nulls.iter().collect()),
        }))
    }
}

/// What the cache has to do with one source of a morsel.
#[derive(Clone, Copy)]
pub struct Cached<'a> {
    /// In order.
    pub hits: &'a [Hit],
    /// For the other rows.
    pub filler: &'a Filler,
}

impl<'a> Cached<'a> {
    /// The hits from the one that has this row, or comes next.
    fn from(&self, row: usize) -> &'a [Hit] {
        &self.hits[self.hits.partition_point(|hit| hit.end() <= row)..]
    }

    pub(super) fn has(&self, row: usize) -> bool {
        self.from(row).first().is_some_and(|hit| hit.start <= row)
    }

    /// Where a piece of these rows has to end, so that it has only hits or none.
    pub(super) fn piece_end(&self, rows: Range<usize>) -> usize {
        let hits = self.from(rows.start);
        if !self.has(rows.start) {
            return hits.first().map_or(rows.end, |hit| hit.start.min(rows.end));
        }
        let is_lone = |hit: &Hit| hit.segment.bytes(hit.rows.clone()) >= LONE_HIT_BYTES;
        let goes_on = |pair: &[Hit]| {
            pair[0].end() == pair[1].start && pair[1].start < rows.end && !pair.iter().any(is_lone)
        };
        hits[hits.windows(2).take_while(|pair| goes_on(pair)).count()].end().min(rows.end)
    }

    /// What each hit has of these rows, all of which are hits.
    fn parts(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (&'a Segment, Range<usize>)> + Clone {
        self.from(rows.start).iter().take_while(move |hit| hit.start < rows.end).map(move |hit| {
            let own = |row: usize| hit.rows.start + (row.clamp(hit.start, hit.end()) - hit.start);
            (&*hit.segment, own(rows.start)..own(rows.end))
        })
    }

    /// The running total of those rows' lengths.
    pub(super) fn offsets(&self, rows: Range<usize>) -> Vec<u64> {
        let mut offsets = Vec::with_capacity(rows.len() + 1);
        offsets.push(0);
        for (segment, own) in self.parts(rows) {
            let (before, first) = (offsets[offsets.len() - 1], segment.offsets[own.start]);
            offsets.extend(
                segment.offsets[own.start + 1..=own.end].iter().map(|end| before + (end - first)),
            );
        }
        offsets
    }

    /// Those rows, which nothing is sent for.
    pub(super) fn column(
        &self,
        worker: &Worker,
        data_type: &DataType,
        rows: Range<usize>,
    ) -> Column {
        let (mut addresses, mut nulls) =
            (Vec::with_capacity(rows.len()), NullBufferBuilder::new(rows.len()));
        let mut parts = self.parts(rows.clone());
        for (segment, own) in parts.clone() {
            let start = segment.column.on(worker).data::<u8>().address();
            addresses.extend(segment.offsets[own.clone()].iter().map(|offset| start + offset));
            match &segment.nulls {
                Some(all) => nulls.append_buffer(&all.slice(own.start, own.len())),
                None => nulls.append_n_non_nulls(own.len()),
            }
        }
        let column = Column::scattered(
            data_type.clone(),
            worker,
            addresses,
            self.offsets(rows),
            nulls.finish(),
        );
        if let (Some((segment, own)), None) = (parts.next(), parts.next()) {
            column.set_packed(segment.column.on(worker).slice(&segment.offsets, own));
        }
        column
    }
}
