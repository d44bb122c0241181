//! Gathers rows into windows: enough whole pages to keep a GPU busy, and few enough to bound memory.

use std::ops::Range;
use std::sync::Arc;

use bytefusion_kernels::pages::{Dictionary, Page, Pages};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{concat_batches, is_not_null, take};
use datafusion::arrow::datatypes::{DataType, UInt64Type};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use futures::TryStreamExt;

use super::cursor::{Cursor, Part};
use crate::plan::dictionaries::Dictionaries;

/// The Snappy kernel takes about as long for one page as for this many bytes of them.
const WINDOW_BYTES: usize = 64 << 20;

/// Threads that share a partition start with windows this small, so that each gets some of any input.
const FIRST_WINDOW_BYTES: usize = 2 << 20;

/// All its results are held at once.
const WINDOW_ROWS: usize = 128 << 10;

/// Large results could fill any memory that way, so their windows have this many batches.
pub(super) const BATCHES_OF_LARGE_RESULTS: usize = 2;

/// A page that windows share is decompressed for each. So a large one may have a row for this many
/// of its bytes in one window, however many that makes.
const BYTES_PER_EXTRA_ROW: usize = 64;

/// What a window may hold in other columns, and in parts of files that were fetched.
const HELD_BYTES: usize = 64 << 20;

pub(super) struct Window {
    pub batch: RecordBatch,
    /// The rows that have an address, unless all do. The calls do not see the others.
    pub mask: Option<BooleanArray>,
    pub values: Values,
}

/// Those of the rows that have an address.
pub(super) enum Values {
    Paged(Pages),
    Decoded(ArrayRef),
}

pub(super) struct Windows {
    pub input: SendableRecordBatchStream,
    pub addresses: Expr,
    pub cursor: Cursor,
    pub data_type: DataType,
    /// What the last window left of a batch, or the error that ended it.
    pub rest: Option<Result<RecordBatch>>,
    /// The size of the pages in all windows so far.
    pub done_bytes: usize,
}

/// A window that is being gathered.
#[derive(Default)]
struct Open {
    batches: Vec<RecordBatch>,
    dictionaries: Dictionaries,
    held_bytes: usize,
    pages: Vec<Page>,
    page_bytes: usize,
    most_bytes: usize,
    row_limit: Option<usize>,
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
    /// One for any of this many threads. The rows before an error come first, since a limit may need
    /// no more.
    pub async fn next(&mut self, threads: usize) -> Result<Option<Window>> {
        let most_bytes = match threads {
            1 => WINDOW_BYTES,
            _ => (self.done_bytes / threads).clamp(FIRST_WINDOW_BYTES, WINDOW_BYTES),
        };
        let mut open = Open { most_bytes, row_limit: self.cursor.row_limit, ..Open::default() };
        self.cursor.fetched_bytes = 0;
        let failure = self.fill(&mut open).await.err();
        if open.batches.is_empty() {
            return failure.map_or(Ok(None), Err);
        }
        self.rest = failure.map(Err).or(self.rest.take());

        let batch = concat_batches(&self.input.schema(), &open.batches)?;
        let addresses = self.addresses_in(&batch)?;
        let mask = (addresses.null_count() > 0).then(|| is_not_null(&addresses)).transpose()?;
        let values = match open.close_part() {
            Some(array) => Values::Decoded(selected(&array, &open.wanted)?),
            None => Values::Paged(Pages::new(open.pages, self.data_type.clone())),
        };
        self.done_bytes += open.page_bytes;
        Ok(Some(Window { batch, mask, values }))
    }

    fn addresses_in(&self, batch: &RecordBatch) -> Result<UInt64Array> {
        let addresses = self.addresses.evaluate(batch)?.into_array(batch.num_rows())?;
        Ok(addresses.as_primitive::<UInt64Type>().clone())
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
            let (addresses, rows) = (self.addresses_in(&batch)?, batch.num_rows());
            let (taken, failure) = self.take_rows(open, &addresses).await;
            open.batches.extend((taken > 0).then(|| batch.slice(0, taken)));
            open.held_bytes += batch.get_array_memory_size();
            if taken < rows {
                self.rest = Some(Ok(batch.slice(taken, rows - taken)));
                return failure.map_or(Ok(()), Err);
            }
        }
        Ok(())
    }

    /// How many of these rows the window takes, and any error that it ends at.
    async fn take_rows(
        &mut self,
        open: &mut Open,
        addresses: &UInt64Array,
    ) -> (usize, Option<DataFusionError>) {
        let with_address = match addresses.nulls() {
            Some(nulls) => nulls.valid_slices().collect(),
            None => vec![(0, addresses.len())],
        };
        for (mut row, end) in with_address {
            while let rest @ &[address, ..] = &addresses.values()[row..end] {
                if let taken @ 1.. = open.want(rest) {
                    row += taken;
                    continue;
                }
                if open.is_full() || self.cursor.fetched_bytes >= HELD_BYTES && open.rows > 0 {
                    return (row, None);
                }
                match self.cursor.seek(address).await {
                    Ok((_, Part::Decoded(_))) if open.rows > 0 => return (row, None),
                    Ok((rows, _)) if open.would_cut(address..rows.end) => return (row, None),
                    Ok((rows, part)) => open.begin(rows, part),
                    Err(error) => return (row, Some(error)),
                }
            }
        }
        (addresses.len(), None)
    }
}

impl Open {
    /// Adds the first rows that follow each other, as far as there is room and they are among the
    /// later rows of the last part. Returns how many those are.
    fn want(&mut self, addresses: &[u64]) -> usize {
        if !self.addresses.contains(&addresses[0]) {
            return 0;
        }
        let run = addresses.iter().zip(addresses[0]..self.addresses.end);
        let run = run.take(self.most_rows - self.rows).take_while(|(found, next)| *found == next);
        let (row, count) = ((addresses[0] - self.addresses.start) as usize, run.count());
        match self.wanted.last_mut() {
            Some(last) if last.end > row || count == 0 => return 0,
            Some(last) if last.end == row => last.end += count,
            _ => self.wanted.push(row..row + count),
        }
        self.rows += count;
        count
    }

    fn usual_rows(&self) -> usize {
        self.row_limit.unwrap_or(WINDOW_ROWS)
    }

    /// Whether these rows of a page had better start the next window, than be decompressed for both.
    fn would_cut(&self, rows: Range<u64>) -> bool {
        let all = self.rows as u64 + (rows.end - rows.start);
        self.rows > 0 && self.row_limit.is_some_and(|limit| all > limit as u64)
    }

    /// Whether it takes no further part.
    fn is_full(&mut self) -> bool {
        if !matches!(self.part, Some(Part::Page(_))) {
            return self.part.is_some();
        }
        self.close_part();
        self.rows >= self.most_rows.min(self.usual_rows()) || self.page_bytes >= self.most_bytes
    }

    /// Adds the last part to the pages, or returns it if it is none.
    fn close_part(&mut self) -> Option<ArrayRef> {
        match self.part.take()? {
            Part::Decoded(array) => return Some(array),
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
        let rows_left = self.usual_rows() - self.rows;
        match dictionary {
            None if self.row_limit.is_some() => rows_left,
            None => rows_left.max(block.decoded_bytes() / BYTES_PER_EXTRA_ROW),
            Some(values) => {
                rows_left.min(self.most_bytes.max(values.bytes()) / values.entry_bytes())
            }
        }
    }

    fn begin(&mut self, addresses: Range<u64>, part: Part) {
        let room = match &part {
            Part::Decoded(array) => array.len(),
            Part::Page(page) => self.begin_page(page),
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
