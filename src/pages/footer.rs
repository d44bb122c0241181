//! Has the parquet crate read footers, and says which of their chunks the kernels take.

use std::ops::Range;
use std::sync::Arc;

use bytefusion_kernels::pages::{Codec, Leaf};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::basic::{Compression, ConvertedType, Type};
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData};

use super::leaves::LeafColumn;

/// With the page index only if the scan has loaded it.
pub(super) async fn read(reader: &mut dyn AsyncFileReader) -> ParquetResult<Arc<ParquetMetaData>> {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Skip);
    reader.get_metadata(Some(&options)).await
}

/// The place of a column among a file's leaves, if it is not repeated and its values are just bytes.
/// Where the table promises more than the file does, what follows is for the scan to decide.
pub(super) fn place_of(
    footer: &ParquetMetaData,
    column: &LeafColumn,
) -> Result<usize, &'static str> {
    use ConvertedType::{BSON, ENUM, JSON, NONE, UTF8};
    let leaves = footer.file_metadata().schema_descr().columns();
    let place = leaves.iter().position(|leaf| leaf.path().parts() == column.path);
    let place = place.ok_or("the files do not store it as a column of bytes")?;
    let (leaf, field) = (&leaves[place], &column.field);
    if !(leaf.physical_type() == Type::BYTE_ARRAY
        && leaf.max_rep_level() == 0
        && (field.is_nullable() || leaf.max_def_level() == 0)
        && !(field.data_type().is_string() && leaf.converted_type() == NONE)
        && matches!(leaf.converted_type(), NONE | UTF8 | JSON | BSON | ENUM))
    {
        return Err("the files store it in another type");
    }
    // DataFusion gives such a field of a NULL struct as empty, and the answer may not depend on the way.
    match leaf.self_type().is_optional() || leaf.max_def_level() == 0 {
        true => Ok(place),
        false => Err("it is a required field of a struct that may be NULL"),
    }
}

/// Where a chunk is in its file, unless the footer's numbers are negative.
pub(super) fn bytes_of(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start =
        u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
    Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
}

/// The chunk as the kernels know it, or why they do not take its pages.
pub(super) fn leaf(chunk: &ColumnChunkMetaData) -> Result<Leaf, &'static str> {
    let codec = match chunk.compression() {
        Compression::UNCOMPRESSED => Codec::None,
        Compression::SNAPPY => Codec::Snappy,
        Compression::GZIP(_) => Codec::Gzip,
        Compression::ZSTD(_) => Codec::Zstd,
        Compression::LZ4 => Codec::Lz4,
        Compression::LZ4_RAW => Codec::Lz4Raw,
        Compression::BROTLI(_) => return Err("its pages are compressed with Brotli"),
        Compression::LZO => return Err("its pages are compressed with LZO"),
    };
    let max_level = chunk.column_descr().max_def_level().try_into();
    Ok(Leaf { codec, max_level: max_level.map_err(|_| "it lies too deep in structs")? })
}
