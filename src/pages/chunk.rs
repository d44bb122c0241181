//! Walks over the page headers of one column chunk.

use std::ops::Range;
use std::sync::Arc;

use bytefusion_kernels::pages::{Dictionary, Header, Leaf, Page, corrupt};
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::page_index::offset_index::PageLocation;

use super::footer;
use super::leaves::LeafColumn;
use super::storage::Fetcher;

/// How much is read for a header, until it parses. Statistics can make it as long as two values.
const HEAD_BYTES: [u64; 4] = [256, 16 << 10, 1 << 20, 16 << 20];

pub(super) struct Chunk {
    leaf: Leaf,
    /// The offset index, or nothing.
    locations: Vec<PageLocation>,
    /// The addresses of all its rows.
    rows: Range<u64>,
    /// Its bytes from the current page on, and the address of that page's first row.
    rest: Range<u64>,
    pub first: u64,
    current: Option<Header>,
    /// Its dictionary page, which is read once another needs it.
    dictionary: Option<(Header, Option<Arc<Dictionary>>)>,
}

pub(super) fn page_error(error: bytefusion_kernels::Error) -> DataFusionError {
    DataFusionError::Execution(error.to_string())
}

impl Chunk {
    /// `None` if the footer shows that it is not for the kernels.
    pub fn new(
        footer: &ParquetMetaData,
        group: usize,
        column: &LeafColumn,
        rows: Range<u64>,
    ) -> Option<Self> {
        let place = footer::place_of(footer, column).ok()?;
        let metadata = footer.row_group(group).column(place);
        let index = footer.offset_index().and_then(|index| index.get(group)?.get(place));
        Some(Self {
            leaf: footer::leaf(metadata).ok()?,
            locations: index.map(|index| index.page_locations().clone()).unwrap_or_default(),
            rest: footer::bytes_of(metadata)?,
            first: rows.start,
            rows,
            current: None,
            dictionary: None,
        })
    }

    /// `None` at a header that is not for the kernels. The scan then reads the chunk, or says why not.
    pub async fn seek(
        &mut self,
        address: u64,
        fetcher: &mut Fetcher,
        fetched_bytes: &mut usize,
    ) -> Result<Option<(Range<u64>, Page)>> {
        let header = loop {
            let header = match self.current.take() {
                Some(header) => Some(header),
                None => self.read_header(fetcher, fetched_bytes).await?,
            };
            let Some(header) = header.filter(|header| header.is_supported(self.leaf)) else {
                return Ok(None);
            };
            if address < self.first + header.rows() {
                break &*self.current.insert(header);
            }
            (self.rest.start, self.first) = (header.body.end, self.first + header.rows());
            if header.is_dictionary() {
                self.dictionary = Some((header, None));
            }
            self.skip_toward(address);
        };

        let mut dictionary = None;
        if header.has_indices() {
            let Some((header, read)) = &mut self.dictionary else { return Ok(None) };
            if read.is_none() {
                let storage = fetcher.covering(header.body.clone(), 0, fetched_bytes).await?;
                *read = Some(header.dictionary(self.leaf, storage).map_err(page_error)?.into());
            }
            dictionary = read.clone();
        }
        let storage = fetcher.covering(header.body.clone(), self.rest.end, fetched_bytes).await?;
        let rows = self.first..self.first + header.rows();
        if rows.end > self.rows.end {
            let cause = "it has more rows than are left in its row group";
            return Err(page_error(corrupt(storage.as_ref(), header.body.start, cause)));
        }
        let page = header.page(self.leaf, storage, dictionary).map_err(page_error)?;
        Ok(Some((rows, page)))
    }

    /// Passes the pages before that of `address` without their headers, if there is an offset index.
    fn skip_toward(&mut self, address: u64) {
        let first_of =
            |page: &PageLocation| self.rows.start.wrapping_add_signed(page.first_row_index);
        let before = self.locations.partition_point(|page| first_of(page) <= address);
        if let Some(page) = self.locations[..before].last()
            && (self.first + 1..=address).contains(&first_of(page))
            && self.rest.contains(&(page.offset as u64))
        {
            (self.rest.start, self.first) = (page.offset as u64, first_of(page));
        }
    }

    async fn read_header(
        &mut self,
        fetcher: &mut Fetcher,
        fetched_bytes: &mut usize,
    ) -> Result<Option<Header>> {
        let Range { start, end } = self.rest;
        for bytes in HEAD_BYTES.map(|bytes| bytes.min(end - start)) {
            let storage = fetcher.covering(start..start + bytes, end, fetched_bytes).await?;
            let mut head = vec![0; bytes as usize];
            storage.read(start, &mut head).map_err(|error| {
                exec_datafusion_err!("{storage}: cannot read the page at byte {start}: {error}")
            })?;
            if let Some(header) = Header::parse(&head, start) {
                return Ok(Some(header).filter(|header| header.body.end <= end));
            }
        }
        Ok(None)
    }
}
