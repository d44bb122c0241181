//! Gathers rows into windows: enough whole pages to keep a GPU busy, and few enough to bound memory.

use std::ops::Range;
use std::sync::Arc;

use bytefusion_kernels::pages::{Dictionary, Page, Pages};
use bytefusion_kernels::pipeline::Hit;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{concat_batches, take};
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::cursor::{Cursor, Part};
use crate::cache::{Origin, add_hit};
use crate::dictionaries::Dictionaries;
use crate::pipeline::{Morsel, Paged};

/// The Snappy kernel takes about as long for one page as for this many bytes of them.
const WINDOW_BYTES: usize = 64 << 20;

/// Threads that share a partition start with windows this small, so that each gets some of any input.
const FIRST_WINDOW_BYTES: usize = 2 << 20;

/// All its results are held at once.
const WINDOW_ROWS: usize = 128 << 10;

/// A page that windows share is decompressed for each. So a large one may have a row for this many
/// of its bytes in one window, however many that makes.
const BYTES_PER_EXTRA_ROW: usize = 64;

/// What a window may hold in other columns, and in parts of files that were fetched.
const HELD_BYTES: usize = 64 << 20;

pub(super) struct Windows {
    input: SendableRecordBatchStream,
    /// The place of a column of the input that has the addresses.
    addresses: usize,
    /// One for each paged column.
    cursors: Vec<Cursor>,
    /// What the last window left of a batch, or the error that ended it.
    rest: Option<Result<RecordBatch>>,
    /// The size of the pages in all windows so far.
    done_bytes: usize,
}

/// A window that is being gathered.
#[derive(Default)]
struct Open {
    batches: Vec<RecordBatch>,
    dictionaries: Dictionaries,
    held_bytes: usize,
    rows: usize,
    addresses: Vec<Range<u64>>,
    columns: Vec<OpenColumn>,
}

/// Its pages of one column, or else what the cache has of that.
#[derive(Default)]
struct OpenColumn {
    pages: Vec<Page>,
    hits: Vec<Hit>,
    page_bytes: usize,
    most_bytes: usize,
    row_limit: Option<usize>,
    extra_rows: usize,
    /// That of the last page. It counts only once the window is past it, or else a large one would
    /// end every window at once.
    dictionary: Option<Arc<Dictionary>>,
    /// The last part, the addresses of its rows, and which of those are wanted.
    part: Option<Part>,
    addresses: Range<u64>,
    wanted: Vec<Range<usize>>,
    rows: usize,
    most_rows: usize,
}

impl Windows {
    pub fn new(input: SendableRecordBatchStream, addresses: usize, cursors: Vec<Cursor>) -> Self {
        Self { input, addresses, cursors, rest: None, done_bytes: 0 }
    }

    /// One for any of this many threads. The rows before an error come first, since a limit may need
    /// no more.
    pub async fn next(&mut self, threads: usize) -> Result<Option<Morsel>> {
        let most_bytes = match threads {
            1 => WINDOW_BYTES,
            _ => (self.done_bytes / threads).clamp(FIRST_WINDOW_BYTES, WINDOW_BYTES),
        };
        let begin = |cursor: &mut Cursor| {
            cursor.fetched_bytes = 0;
            OpenColumn { most_bytes, ..OpenColumn::default() }
        };
        let mut open =
            Open { columns: self.cursors.iter_mut().map(begin).collect(), ..Open::default() };
        let failure = self.fill(&mut open).await.err();
        if open.batches.is_empty() {
            return failure.map_or(Ok(None), Err);
        }
        self.rest = failure.map(Err).or(self.rest.take());

        let (mut paged, mut origins) = (Vec::new(), Vec::new());
        for (mut column, cursor) in open.columns.into_iter().zip(&self.cursors) {
            paged.push(match column.close_part() {
                Some(array) => Paged::Decoded(selected(&array, &column.wanted)?),
                None if !column.hits.is_empty() => Paged::Cached(cursor.data_type().clone()),
                None => Paged::Pages(Pages::new(column.pages, cursor.data_type().clone())),
            });
            self.done_bytes += column.page_bytes;
            let origin = |cached| Origin {
                column: Arc::clone(cached),
                addresses: open.addresses.clone(),
                hits: column.hits,
            };
            origins.extend(cursor.cached().map(origin));
        }
        let batches = vec![concat_batches(&self.input.schema(), &open.batches)?];
        Ok(Some(Morsel { batches, paged, origins }))
    }

    async fn fill(&mut self, open: &mut Open) -> Result<()> {
        while open.held_bytes < HELD_BYTES {
            let batch = match self.rest.take() {
                Some(rest) => Some(rest?),
                None => self.input.try_next().await?,
            };
            let Some(batch) = batch else { break };
            if batch.num_rows() > 0 && !open.dictionaries.admit(&batch) {
                self.rest = Some(Ok(batch));
                break;
            }
            let addresses = batch.column(self.addresses).as_primitive::<UInt64Type>().values();
            let before = open.rows;
            let outcome = self.take_rows(open, addresses).await;
            let (taken, rows) = (open.rows - before, batch.num_rows());
            open.batches.extend((taken > 0).then(|| batch.slice(0, taken)));
            open.held_bytes += batch.get_array_memory_size();
            if taken < rows {
                self.rest = Some(Ok(batch.slice(taken, rows - taken)));
                return outcome;
            }
        }
        Ok(())
    }

    /// Adds as many of these rows as all columns have room for.
    async fn take_rows(&mut self, open: &mut Open, mut addresses: &[u64]) -> Result<()> {
        while let [address, ..] = *addresses {
            let mut room = usize::MAX;
            for (column, cursor) in open.columns.iter_mut().zip(&mut self.cursors) {
                if column.room(address) == 0 {
                    if column.is_full() || cursor.fetched_bytes >= HELD_BYTES && open.rows > 0 {
                        return Ok(());
                    }
                    let found = cursor.seek(addresses).await?;
                    column.row_limit = cursor.row_limit();
                    match found {
                        (_, Part::Decoded(_)) if open.rows > 0 => return Ok(()),
                        (_, Part::Cached(_)) if !column.pages.is_empty() => return Ok(()),
                        (_, Part::Page(_)) if !column.hits.is_empty() => return Ok(()),
                        (rows, Part::Page(_)) if column.would_cut(address..rows.end) => {
                            return Ok(());
                        }
                        (rows, part) => column.begin(rows, part),
                    }
                }
                room = room.min(column.room(address));
            }
            let run = addresses
                .iter()
                .zip(address..)
                .take(room)
                .take_while(|(found, next)| *found == next);
            let count = run.count();
            open.columns.iter_mut().for_each(|column| column.want(address, count));
            open.addresses
                .extend(self.cursors[0].cached().map(|_| address..address + count as u64));
            (open.rows, addresses) = (open.rows + count, &addresses[count..]);
        }
        Ok(())
    }
}

impl OpenColumn {
    /// How many rows from this one on it takes, if that is among the later rows of the last part.
    fn room(&self, address: u64) -> usize {
        let next = self.addresses.start + self.wanted.last().map_or(0, |last| last.end as u64);
        match (next..self.addresses.end).contains(&address) {
            true => ((self.addresses.end - address) as usize).min(self.most_rows - self.rows),
            false => 0,
        }
    }

    fn want(&mut self, address: u64, count: usize) {
        let row = (address - self.addresses.start) as usize;
        match self.wanted.last_mut() {
            Some(last) if last.end == row => last.end += count,
            _ => self.wanted.push(row..row + count),
        }
        self.rows += count;
    }

    fn usual_rows(&self) -> usize {
        self.row_limit.unwrap_or(WINDOW_ROWS.max(self.extra_rows))
    }

    /// Whether these rows of a page had better start the next window, than be decompressed for both.
    fn would_cut(&self, rows: Range<u64>) -> bool {
        let all = self.rows as u64 + (rows.end - rows.start);
        self.rows > 0 && self.row_limit.is_some_and(|limit| all > limit as u64)
    }

    /// Whether it takes no further part.
    fn is_full(&mut self) -> bool {
        if !matches!(self.part, Some(Part::Page(_) | Part::Cached(_))) {
            return self.part.is_some();
        }
        self.close_part();
        self.rows >= self.most_rows.min(self.usual_rows()) || self.page_bytes >= self.most_bytes
    }

    /// Adds the last part to the pages or the hits, or returns it if it is neither.
    fn close_part(&mut self) -> Option<ArrayRef> {
        match self.part.take()? {
            Part::Decoded(array) => return Some(array),
            Part::Cached(run) => {
                for rows in self.wanted.drain(..) {
                    let start = self.hits.last().map_or(0, Hit::end);
                    let [first, end] =
                        [rows.start, rows.end].map(|row| self.addresses.start + row as u64);
                    self.page_bytes += add_hit(&mut self.hits, start, &run, first..end);
                }
            }
            // Another column has ended the window at its first row.
            Part::Page(_) if self.wanted.is_empty() => {}
            Part::Page(mut page) => {
                page.wanted = std::mem::take(&mut self.wanted);
                self.page_bytes += page.size();
                self.pages.push(*page);
            }
        }
        None
    }

    /// How many of its rows the window has room for.
    fn begin_page(&mut self, Page { block, dictionary, .. }: &Page) -> usize {
        let last = std::mem::replace(&mut self.dictionary, dictionary.clone());
        let is_past = |last: &Arc<_>| dictionary.as_ref().is_none_or(|new| !Arc::ptr_eq(new, last));
        self.page_bytes += last.filter(is_past).map_or(0, |last| last.bytes());
        // A dictionary too is decompressed for each window that uses it.
        if let Some(values) = dictionary {
            self.most_bytes = self.most_bytes.max(values.bytes());
            self.extra_rows = self.extra_rows.max(values.bytes() / BYTES_PER_EXTRA_ROW);
        }
        let rows_left = self.usual_rows() - self.rows;
        match dictionary {
            None if self.row_limit.is_some() => rows_left,
            None => rows_left.max(block.decoded_bytes() / BYTES_PER_EXTRA_ROW),
            Some(values) => rows_left.min(self.most_bytes / values.entry_bytes()),
        }
    }

    fn begin(&mut self, addresses: Range<u64>, part: Part) {
        let room = match &part {
            Part::Decoded(array) => array.len(),
            Part::Page(page) => self.begin_page(page),
            Part::Cached(_) => self.usual_rows().saturating_sub(self.rows),
        };
        (self.part, self.addresses, self.most_rows) =
            (Some(part), addresses, self.rows + room.max(1));
    }
}

fn selected(array: &ArrayRef, wanted: &[Range<usize>]) -> Result<ArrayRef> {
    if let [rows] = wanted {
        return Ok(array.slice(rows.start, rows.len()));
    }
    let rows = wanted.iter().cloned().flatten().map(|row| row as u64);
    Ok(take(array, &UInt64Array::from_iter_values(rows), None)?)
}
