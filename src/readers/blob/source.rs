//! Reads bundles of files as batches. To DataFusion's scan each bundle is one file, which gives
//! `read_blob` its work stealing and lets functions of `content` run inside the scan.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, LargeBinaryArray, RecordBatch, RecordBatchOptions,
    StringArray, TimestampMicrosecondArray,
};
use datafusion::arrow::buffer::{Buffer, OffsetBuffer};
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_err, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, apply_expression_roots};
use datafusion_datasource::projection::{ProjectionOpener, SplitProjection};
use futures::{FutureExt, StreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt};

use super::NAME;
use crate::readers::listing::File;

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

pub(super) fn matches(filter: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<BooleanArray> {
    let verdicts = filter.evaluate(batch)?.into_array(batch.num_rows())?;
    // A filter that is just NULL has that type.
    Ok(cast(&verdicts, &DataType::Boolean)?.as_boolean().clone())
}

fn content_array(contents: &[Buffer]) -> LargeBinaryArray {
    let data = match contents {
        [only] => only.clone(),
        _ => contents.iter().map(Buffer::as_slice).collect::<Vec<_>>().concat().into(),
    };
    LargeBinaryArray::new(OffsetBuffer::from_lengths(contents.iter().map(Buffer::len)), data, None)
}

/// The files of one batch.
pub(super) struct Bundle(pub Vec<File>);

#[derive(Clone)]
pub(super) struct BlobSource {
    schema: TableSchema,
    projection: SplitProjection,
    /// Over all columns of the table.
    filter: Option<Arc<dyn PhysicalExpr>>,
    skip_unreadable: bool,
    metrics: ExecutionPlanMetricsSet,
}

impl BlobSource {
    pub fn new(filter: Option<Arc<dyn PhysicalExpr>>, skip_unreadable: bool) -> Self {
        let schema = TableSchema::from(schema());
        let projection = SplitProjection::unprojected(&schema);
        Self {
            schema,
            projection,
            filter,
            skip_unreadable,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl FileSource for BlobSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let columns = self.projection.file_indices.clone();
        let opener = BundleOpener {
            store,
            columns,
            filter: self.filter.clone(),
            skip_unreadable: self.skip_unreadable,
        };
        ProjectionOpener::try_new(
            self.projection.clone(),
            Arc::new(opener),
            self.schema.file_schema(),
        )
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, _: usize) -> Arc<dyn FileSource> {
        Arc::new(self.clone())
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.schema.file_schema(), &merged);
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "blob"
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.filter, format) {
            (None, _) => Ok(()),
            (Some(filter), DisplayFormatType::TreeRender) => {
                writeln!(f, "predicate={}", fmt_sql(filter.as_ref()))
            }
            (Some(filter), _) => write!(f, ", predicate={filter}"),
        }
    }

    /// A file is one value, so it cannot be cut into byte ranges.
    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let projected = self.projection.source.iter().map(|projection| &projection.expr);
        apply_expression_roots(projected.chain(&self.filter), visit)
    }
}

#[derive(Clone)]
struct BundleOpener {
    store: Arc<dyn ObjectStore>,
    columns: Vec<usize>,
    filter: Option<Arc<dyn PhysicalExpr>>,
    skip_unreadable: bool,
}

impl FileOpener for BundleOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let bundle = file.extension::<Bundle>();
        let Bundle(files) =
            bundle.ok_or_else(|| internal_datafusion_err!("{NAME} lost its files"))?;
        let batch = stream::once(self.clone().read(files.clone())).boxed();
        Ok(async { Ok(batch) }.boxed())
    }
}

impl BundleOpener {
    async fn read(self, files: Vec<File>) -> Result<RecordBatch> {
        if self.filter.is_none() && !self.columns.contains(&CONTENT) {
            return batch(&files, Vec::new(), &self.columns);
        }
        let reads = files.into_iter().map(|file| read_file(Arc::clone(&self.store), file));
        let mut reads = stream::iter(reads.collect::<Vec<_>>()).buffered(CONCURRENT_READS);
        let (mut files, mut contents) = (Vec::new(), Vec::new());
        while let Some((file, content)) = reads.next().await {
            match content {
                Ok(content) => {
                    files.push(file);
                    contents.push(content);
                }
                Err(error) if self.skip_unreadable => {
                    log::warn!("skipping '{}': {error}", file.filename)
                }
                Err(error) => return exec_err!("{NAME}: cannot read '{}': {error}", file.filename),
            }
        }
        let Some(filter) = &self.filter else {
            return batch(&files, contents, &self.columns);
        };
        let whole = batch(&files, contents, &[FILENAME, CONTENT, SIZE, LAST_MODIFIED])?;
        Ok(filter_record_batch(&whole.project(&self.columns)?, &matches(filter, &whole)?)?)
    }
}

async fn read_file(
    store: Arc<dyn ObjectStore>,
    file: File,
) -> (File, object_store::Result<Buffer>) {
    // This also keeps the scan from opening a named pipe, which would never answer.
    if file.meta.size == 0 {
        return (file, Ok(Buffer::default()));
    }
    let content = async { Ok(store.get(&file.meta.location).await?.bytes().await?.into()) }.await;
    (file, content)
}
