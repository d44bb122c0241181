//! Has the parquet crate read footers and page headers, and says which of them the kernels take.

use std::io::Cursor;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytefusion_kernels::pages::{self, Block, Dictionary, Levels, Storage};
use bytes::Bytes;
use datafusion::arrow::datatypes::Field;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::basic::{Compression, ConvertedType, Encoding, Type};
use datafusion::parquet::column::page::{Page, PageReader};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData};
use datafusion::parquet::file::reader::{ChunkReader, Length, SerializedPageReader};

use Encoding::{PLAIN, PLAIN_DICTIONARY, RLE, RLE_DICTIONARY};

/// With the page index only if the scan has loaded it.
pub(super) async fn footer(
    reader: &mut dyn AsyncFileReader,
) -> ParquetResult<Arc<ParquetMetaData>> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Skip);
    reader.get_metadata(Some(&options)).await
}

/// The place of a column among a file's leaves, if it is flat and its values are just bytes.
/// Where the table promises more than the file does, what follows is for the scan to decide.
pub(super) fn leaf(footer: &ParquetMetaData, column: &Field) -> Option<usize> {
    use ConvertedType::{BSON, ENUM, JSON, NONE, UTF8};
    let leaves = footer.file_metadata().schema_descr().columns();
    let place = leaves.iter().position(|leaf| leaf.path().parts()[0] == *column.name())?;
    let leaf = &leaves[place];
    (leaf.physical_type() == Type::BYTE_ARRAY
        && (leaf.path().parts().len(), leaf.max_rep_level()) == (1, 0)
        && (column.is_nullable() || leaf.max_def_level() == 0)
        && !(column.data_type().is_string() && leaf.converted_type() == NONE)
        && matches!(leaf.converted_type(), NONE | UTF8 | JSON | BSON | ENUM))
    .then_some(place)
}

/// Why the kernels do not take the chunk's pages.
pub(super) fn obstacle(chunk: &ColumnChunkMetaData) -> Option<String> {
    use Encoding::{DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY};
    if !matches!(chunk.compression(), Compression::SNAPPY | Compression::UNCOMPRESSED) {
        let codec = chunk.compression().to_string();
        return Some(format!("its pages are compressed with {}", codec.split('(').next()?));
    }
    let delta = chunk
        .encodings()
        .find(|used| matches!(used, DELTA_BYTE_ARRAY | DELTA_LENGTH_BYTE_ARRAY))?;
    Some(format!("its values are encoded as {delta}"))
}

/// A page's header, and where its body is in the file.
pub(super) struct Header {
    page: Page,
    pub body: Range<u64>,
}

impl Header {
    /// That of the first page in `rest`, a part of the chunk that starts with `head`.
    pub fn parse(chunk: &ColumnChunkMetaData, rest: Range<u64>, head: Bytes) -> Option<Self> {
        // Its compression is left out, so that the crate does not touch the body.
        let rest_of_chunk = ColumnChunkMetaData::builder(chunk.column_descr_ptr())
            .set_total_compressed_size((rest.end - rest.start) as i64);
        let head = Arc::new(Head { bytes: head, body: OnceLock::new() });
        let pages =
            SerializedPageReader::new(Arc::clone(&head), &rest_of_chunk.build().ok()?, 0, None);
        let page = pages.ok()?.get_next_page().ok()??;
        let body = head.body.get()?;
        Some(Self { page, body: rest.start + body.start..rest.start + body.end })
    }

    pub fn is_dictionary(&self) -> bool {
        self.page.is_dictionary_page()
    }

    pub fn rows(&self) -> u64 {
        if self.is_dictionary() { 0 } else { self.page.num_values().into() }
    }

    pub fn has_indices(&self) -> bool {
        !self.is_dictionary() && matches!(self.page.encoding(), PLAIN_DICTIONARY | RLE_DICTIONARY)
    }

    pub fn is_supported(&self, chunk: &ColumnChunkMetaData) -> bool {
        let has_plain_levels = match self.page {
            Page::DataPage { def_level_encoding, .. } => {
                def_level_encoding == RLE || !is_nullable(chunk)
            }
            _ => true,
        };
        has_plain_levels
            && matches!(self.page.encoding(), PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY)
    }

    pub fn dictionary(
        &self,
        chunk: &ColumnChunkMetaData,
        storage: Arc<dyn Storage>,
    ) -> bytefusion_kernels::Result<Dictionary> {
        let block = Block::new(storage, self.body.clone(), is_snappy(chunk))?;
        Ok(Dictionary::new(block, self.page.num_values() as usize))
    }

    /// The data page, with no row wanted yet.
    pub fn page(
        &self,
        chunk: &ColumnChunkMetaData,
        storage: Arc<dyn Storage>,
        dictionary: Option<Arc<Dictionary>>,
    ) -> bytefusion_kernels::Result<pages::Page> {
        let (mut values, mut is_snappy) = (self.body.clone(), is_snappy(chunk));
        let mut levels = if is_nullable(chunk) { Levels::Leading } else { Levels::Absent };
        if let Page::DataPageV2 {
            rep_levels_byte_len, def_levels_byte_len, is_compressed, ..
        } = self.page
        {
            let start = values.start + u64::from(rep_levels_byte_len);
            values.start = start + u64::from(def_levels_byte_len);
            if values.start > values.end {
                let cause = "its levels are longer than it";
                return Err(pages::corrupt(storage.as_ref(), self.body.start, cause));
            }
            if is_nullable(chunk) {
                levels =
                    Levels::Apart(Block::new(Arc::clone(&storage), start..values.start, false)?);
            }
            is_snappy &= is_compressed;
        }
        let block = Block::new(storage, values, is_snappy)?;
        Ok(pages::Page { block, levels, dictionary, wanted: Vec::new() })
    }
}

fn is_nullable(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_descr().max_def_level() > 0
}

fn is_snappy(chunk: &ColumnChunkMetaData) -> bool {
    chunk.compression() == Compression::SNAPPY
}

/// The first bytes of a page. It notes which body it is asked for, and gives what it has of that.
struct Head {
    bytes: Bytes,
    body: OnceLock<Range<u64>>,
}

impl Length for Head {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl ChunkReader for Head {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(Cursor::new(self.bytes.slice(start.min(self.len()) as usize..)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let body = self.body.get_or_init(|| start..start + length as u64);
        Ok(self.bytes.slice(body.start.min(self.len()) as usize..body.end.min(self.len()) as usize))
    }
}
