//! `COPY ... TO 'folder' STORED AS BLOB`, which writes each row as a file.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{
    GetExt, Statistics, exec_datafusion_err, exec_err, not_impl_err, plan_err,
};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::{
    CsvSource, FileScanConfig, FileSinkConfig, FileSource,
};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload};

use super::CONCURRENT_FILES;
use super::names::Names;

pub(super) const FORMAT: &str = "blob";

/// Stores want all parts of an upload but the last to have at least 5 MiB.
const PART_BYTES: usize = 16 << 20;

/// The format, and its factory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Blob {
    may_replace: bool,
}

impl Blob {
    pub const REPLACING: Self = Self { may_replace: true };
}

impl GetExt for Blob {
    fn get_ext(&self) -> String {
        FORMAT.into()
    }
}

impl FileFormatFactory for Blob {
    fn create(
        &self,
        _: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        if let Some(key) = options.keys().find(|key| *key != "format.overwrite") {
            return plan_err!(
                "BLOB has no option '{}', only overwrite",
                key.trim_start_matches("format.")
            );
        }
        Ok(Arc::new(Self {
            may_replace: options.values().all(|text| text.eq_ignore_ascii_case("true")),
        }))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(*self)
    }
}

fn unreadable<T>() -> Result<T> {
    not_impl_err!("BLOB is for writing; read_blob reads such files")
}

fn plain(data_type: &DataType) -> &DataType {
    if let DataType::Dictionary(_, values) = data_type { plain(values) } else { data_type }
}

#[async_trait]
impl FileFormat for Blob {
    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        _: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if !config.table_partition_cols.is_empty() {
            return plan_err!("BLOB has no partitions; put the folders into the name");
        }
        let is_text = |of: &DataType| plain(of).is_string() || plain(of).is_null();
        let schema = input.schema();
        match &schema.fields()[..] {
            [name, content]
                if is_text(name.data_type())
                    && (is_text(content.data_type()) || plain(content.data_type()).is_binary())
                    && name.name() != "content"
                    && content.name() != "name" => {}
            fields => {
                let columns: Vec<_> = fields
                    .iter()
                    .map(|field| format!("{}: {}", field.name(), field.data_type()))
                    .collect();
                return plan_err!(
                    "BLOB takes two columns, a name as text and then the content as binary or text, not ({})",
                    columns.join(", ")
                );
            }
        }
        let sink =
            Sink { schema, folder: config.table_paths[0].clone(), may_replace: self.may_replace };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), order)))
    }

    fn get_ext(&self) -> String {
        FORMAT.into()
    }

    fn get_ext_with_compression(&self, _: &FileCompressionType) -> Result<String> {
        Ok(FORMAT.into())
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        None
    }

    async fn infer_schema(
        &self,
        _: &dyn Session,
        _: &Arc<dyn ObjectStore>,
        _: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        unreadable()
    }

    async fn infer_stats(
        &self,
        _: &dyn Session,
        _: &Arc<dyn ObjectStore>,
        _: SchemaRef,
        _: &ObjectMeta,
    ) -> Result<Statistics> {
        unreadable()
    }

    async fn create_physical_plan(
        &self,
        _: &dyn Session,
        _: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        unreadable()
    }

    /// This cannot fail, so it gives some source. The scan that would use it is refused above.
    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        Arc::new(CsvSource::new(schema))
    }
}

#[derive(Debug)]
struct Sink {
    schema: SchemaRef,
    folder: ListingTableUrl,
    may_replace: bool,
}

impl DisplayAs for Sink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "BlobSink(folder={})", self.folder)
    }
}

#[async_trait]
impl DataSink for Sink {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        mut rows: SendableRecordBatchStream,
        task: &Arc<TaskContext>,
    ) -> Result<u64> {
        let store = task.runtime_env().object_store(&self.folder)?;
        let (mut names, mut count) = (Names::new(&self.folder), 0);
        while let Some(batch) = rows.try_next().await? {
            count += batch.num_rows() as u64;
            self.write_batch(&batch, &mut names, store.as_ref()).await?;
        }
        Ok(count)
    }
}

impl Sink {
    async fn write_batch(
        &self,
        batch: &RecordBatch,
        names: &mut Names,
        store: &dyn ObjectStore,
    ) -> Result<()> {
        let contents = match batch.column(1) {
            large if *large.data_type() == DataType::LargeBinary => Arc::clone(large),
            other => cast(other, &DataType::BinaryView)?,
        };
        let contents: Vec<_> = match contents.as_binary_view_opt() {
            Some(views) => views.iter().collect(),
            None => contents.as_binary::<i64>().iter().collect(),
        };
        let mut writes = Vec::with_capacity(contents.len());
        for (name, content) in
            cast(batch.column(0), &DataType::Utf8View)?.as_string_view().iter().zip(contents)
        {
            let Some(name) = name else { return exec_err!("a file's name is NULL") };
            let refusal = |cause: &str| {
                exec_datafusion_err!("cannot write '{}': {cause}", name.escape_debug())
            };
            let path = names.claim(name).map_err(|cause| refusal(&cause))?;
            writes.push(self.write(
                store,
                path,
                content.ok_or_else(|| refusal("its content is NULL"))?,
            ));
        }
        stream::iter(writes).buffer_unordered(CONCURRENT_FILES).try_collect().await
    }

    async fn write(&self, store: &dyn ObjectStore, path: Path, content: &[u8]) -> Result<()> {
        if !self.may_replace {
            match store.head(&path).await {
                Ok(_) => {
                    return exec_err!("cannot write '{path}': it exists, and overwrite is false");
                }
                Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        if content.is_empty() {
            return Ok(store.put(&path, PutPayload::new()).await.map(drop)?);
        }
        // Even a small file is an upload, or it would wait in memory until the statement ends.
        let mut upload = store.put_multipart(&path).await?;
        for part in content.chunks(PART_BYTES) {
            upload.put_part(part.to_vec().into()).await?;
        }
        Ok(upload.complete().await.map(drop)?)
    }
}
