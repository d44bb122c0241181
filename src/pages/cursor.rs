//! Finds the page that has a row. Rows mostly come in order, so it goes on from the last one.

use std::ops::Range;
use std::sync::Arc;

use bytefusion_kernels::pages::Page;
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{exec_err, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::ParquetAccessPlan;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};

use super::chunk::Chunk;
use super::leaves::LeafColumn;
use super::ordinary::Ordinary;
use super::storage::Fetcher;
use super::{PagedColumn, address, footer, version};
use crate::cache::{CachedColumn, Run};

/// A larger page is left to the scan if many windows would each have to decompress it.
const SHARED_PAGE_BYTES: usize = 4 << 20;

/// Large results could fill any memory in a full window, so theirs have this many batches.
const BATCHES_OF_LARGE_RESULTS: usize = 2;

/// Consecutive rows of the column.
pub(super) enum Part {
    Page(Box<Page>),
    Decoded(ArrayRef),
    Cached(Run),
}

pub(super) struct Cursor {
    column: Arc<PagedColumn>,
    context: Arc<TaskContext>,
    ordinary_row_groups: Count,
    file: Option<OpenFile>,
    /// What has been fetched into memory since this was last cleared.
    pub fetched_bytes: usize,
    /// Whether the size of a page says little about that of its rows' results.
    has_large_results: bool,
}

struct OpenFile {
    file: PartitionedFile,
    first: u64,
    fetcher: Fetcher,
    footer: Arc<ParquetMetaData>,
    /// The current row group and its addresses.
    group: (usize, Range<u64>),
    reading: Option<Reading>,
}

enum Reading {
    Pages(Box<Chunk>),
    Ordinary(Ordinary),
}

impl Cursor {
    pub fn new(
        column: Arc<PagedColumn>,
        context: Arc<TaskContext>,
        ordinary_row_groups: Count,
        has_large_results: bool,
    ) -> Self {
        Self {
            column,
            context,
            ordinary_row_groups,
            file: None,
            fetched_bytes: 0,
            has_large_results,
        }
    }

    /// The most rows of a window, if its results may be large.
    pub fn row_limit(&self) -> Option<usize> {
        let batch_rows = self.context.session_config().batch_size();
        self.has_large_results.then_some(BATCHES_OF_LARGE_RESULTS * batch_rows)
    }

    pub fn data_type(&self) -> &DataType {
        self.column.leaf.field.data_type()
    }

    pub fn cached(&self) -> Option<&Arc<CachedColumn>> {
        self.column.cached.as_ref()
    }

    /// The part that has the first of these rows, and the addresses that it covers.
    pub async fn seek(&mut self, addresses: &[u64]) -> Result<(Range<u64>, Part)> {
        let address = addresses[0];
        let (place, first) = address::file_of(address);
        if let PagedColumn { scan, cached: Some(cached), .. } = &*self.column {
            let runtime = self.context.runtime_env();
            let version = async {
                let file = scan.files().nth(place)?;
                version::of(&runtime, &scan.config.object_store_url, &file.object_meta).await
            };
            cached.identify(address, version).await;
            if let Some((covered, run)) = cached.find(addresses) {
                return Ok((covered, Part::Cached(run)));
            }
        }
        let open = match self.file.take().filter(|open| open.first == first) {
            Some(open) => open,
            None => self.open(place, first).await?,
        };
        let shared_rows = 2 * BATCHES_OF_LARGE_RESULTS * self.context.session_config().batch_size();
        let open = self.file.insert(open);
        open.enter_group(address, &self.column.leaf)?;
        if let Some(Reading::Pages(chunk)) = &mut open.reading
            && let Some((rows, page)) =
                chunk.seek(address, &mut open.fetcher, &mut self.fetched_bytes).await?
        {
            self.has_large_results |= page.has_prefixes();
            if !self.has_large_results
                || page.block.decoded_bytes() <= SHARED_PAGE_BYTES
                || rows.end - rows.start <= shared_rows as u64
            {
                return Ok((rows, Part::Page(page.into())));
            }
        }

        let mut ordinary = match open.reading.take() {
            Some(Reading::Ordinary(ordinary)) => ordinary,
            _ => {
                self.ordinary_row_groups.add(1);
                let mut plan = ParquetAccessPlan::new_none(open.footer.num_row_groups());
                plan.scan(open.group.0);
                Ordinary::open(&self.column, &open.file, plan, open.group.1.start, &self.context)?
            }
        };
        let name = &open.fetcher.name;
        let found = ordinary.seek(address).await;
        let (rows, array) = found.map_err(|error| error.context(name.to_string()))?;
        open.reading = Some(Reading::Ordinary(ordinary));
        Ok((rows, Part::Decoded(array)))
    }

    async fn open(&mut self, place: usize, first: u64) -> Result<OpenFile> {
        let PagedColumn { scan, leaf, .. } = self.column.as_ref();
        let file = scan.files().nth(place).cloned();
        let file = file.ok_or_else(|| internal_datafusion_err!("the scan has no file {place}"))?;
        let (hint, metrics) = (file.metadata_size_hint, ExecutionPlanMetricsSet::new());
        let reader = scan.readers.create_reader(0, file.clone(), hint, &metrics)?;
        let url = &scan.config.object_store_url;
        let name = format!("column '{}' of {url}{}", leaf.name(), file.path());
        let mut fetcher = Fetcher::new(reader, name.into());
        fetcher.open(&self.context.runtime_env(), url, &file.object_meta).await;
        let footer = footer::read(fetcher.reader.as_mut()).await?;
        Ok(OpenFile { file, first, fetcher, footer, group: (0, first..first), reading: None })
    }
}

impl OpenFile {
    /// Starts on the row group of `address`, unless it is in that and has not passed the row.
    fn enter_group(&mut self, address: u64, column: &LeafColumn) -> Result<()> {
        let reached = self.reading.as_ref().map(|reading| match reading {
            Reading::Pages(chunk) => chunk.first,
            Reading::Ordinary(ordinary) => ordinary.rows.start,
        });
        if reached.is_some_and(|reached| (reached..self.group.1.end).contains(&address)) {
            return Ok(());
        }
        let mut rows = self.first..self.first;
        for (place, group) in self.footer.row_groups().iter().enumerate() {
            rows = rows.end..rows.end.saturating_add(group.num_rows() as u64);
            if address < rows.end {
                let chunk = Chunk::new(&self.footer, place, column, rows.clone());
                self.reading = chunk.map(|chunk| Reading::Pages(chunk.into()));
                self.group = (place, rows);
                return Ok(());
            }
        }
        exec_err!("{}: the file changed while it was read", self.fetcher.name)
    }
}
