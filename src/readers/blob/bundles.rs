//! Reads each unit of files as one batch.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    ArrayRef, Int64Array, LargeBinaryArray, RecordBatch, RecordBatchOptions, StringArray,
    TimestampMicrosecondArray,
};
use datafusion::arrow::buffer::{Buffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::exec_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener};
use datafusion::error::Result;
use futures::{FutureExt, StreamExt, stream};

use super::NAME;
use crate::readers::listing::File;
use crate::readers::source::Scan;
use crate::readers::unit::Unit;

const FILENAME: usize = 0;
pub(super) const CONTENT: usize = 1;
const SIZE: usize = 2;
const LAST_MODIFIED: usize = 3;

/// How many files of one bundle are requested at once.
const CONCURRENT_READS: usize = 16;

pub(super) fn schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
        let instant = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
        Arc::new(Schema::new(vec![
            Field::new("filename", DataType::Utf8, false),
            Field::new("content", DataType::LargeBinary, false),
            Field::new("size", DataType::Int64, false),
            Field::new("last_modified", instant, false),
        ]))
    });
    Arc::clone(&SCHEMA)
}

pub(super) fn columns_without_content() -> [usize; 3] {
    [FILENAME, SIZE, LAST_MODIFIED]
}

/// The given columns for `files`. `contents` is read only if they include the content.
pub(super) fn batch(
    files: &[File],
    contents: Vec<Buffer>,
    columns: &[usize],
) -> Result<RecordBatch> {
    let column = |&index: &usize| -> ArrayRef {
        let files = files.iter();
        match index {
            FILENAME => Arc::new(StringArray::from_iter_values(files.map(|file| &file.filename))),
            CONTENT => Arc::new(content_array(&contents)),
            SIZE => Arc::new(Int64Array::from_iter_values(files.map(|file| file.meta.size as i64))),
            _ => {
                let micros = files.map(|file| file.meta.last_modified.timestamp_micros());
                Arc::new(TimestampMicrosecondArray::from_iter_values(micros).with_timezone("UTC"))
            }
        }
    };
    let options = RecordBatchOptions::new().with_row_count(Some(files.len()));
    let arrays = columns.iter().map(column).collect();
    Ok(RecordBatch::try_new_with_options(Arc::new(schema().project(columns)?), arrays, &options)?)
}

fn content_array(contents: &[Buffer]) -> LargeBinaryArray {
    let data = match contents {
        [only] => only.clone(),
        _ => contents.iter().map(Buffer::as_slice).collect::<Vec<_>>().concat().into(),
    };
    LargeBinaryArray::new(OffsetBuffer::from_lengths(contents.iter().map(Buffer::len)), data, None)
}

pub(super) struct BundleOpener(pub Scan);

impl FileOpener for BundleOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let batch = stream::once(read_bundle(self.0.clone(), Unit::files(&file)?.to_vec())).boxed();
        Ok(async { Ok(batch) }.boxed())
    }
}

async fn read_bundle(scan: Scan, files: Vec<File>) -> Result<RecordBatch> {
    if scan.filter.is_none() && !scan.columns.contains(&CONTENT) {
        return batch(&files, Vec::new(), &scan.columns);
    }
    let reads = files.into_iter().map(|file| async {
        let content = scan.files.whole(&file.meta).await;
        (file, content)
    });
    let mut reads = stream::iter(reads.collect::<Vec<_>>()).buffered(CONCURRENT_READS);
    let (mut files, mut contents) = (Vec::new(), Vec::new());
    while let Some((file, content)) = reads.next().await {
        match content {
            Ok(content) => {
                files.push(file);
                contents.push(content);
            }
            Err(error) if scan.tolerance.skip_unreadable => {
                log::warn!("skipping '{}': {error}", file.filename)
            }
            Err(error) => return exec_err!("{NAME}: cannot read '{}': {error}", file.filename),
        }
    }
    scan.select(&batch(&files, contents, &[FILENAME, CONTENT, SIZE, LAST_MODIFIED])?)
}
