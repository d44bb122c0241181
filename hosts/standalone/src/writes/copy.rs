//! Gives `COPY` the option `overwrite`, and puts its sink behind a staging store.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{GetExt, Statistics, plan_err};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{
    FileFormat, FileFormatFactory, file_type_to_format, format_as_file_type,
};
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::ExecutionPlan;
use object_store::{ObjectMeta, ObjectStore};
use url::Url;

use super::earlier::Earlier;
use super::{blob, guarded, parquet};

pub(crate) fn planned(plan: LogicalPlan) -> Result<LogicalPlan> {
    let wrap = |node| {
        let LogicalPlan::Copy(mut copy) = node else { return Ok(Transformed::no(node)) };
        let overwrite = copy.options.remove("format.overwrite").map(|text| text.to_lowercase());
        let mut earlier = match overwrite.as_deref() {
            None => Earlier::WarnedOf,
            Some("true") => Earlier::Removed,
            Some("false") => Earlier::Kept,
            Some(other) => return plan_err!("overwrite must be true or false, not '{other}'"),
        };
        let is_blob = copy.file_type.get_ext() == blob::FORMAT;
        if is_blob {
            copy.options.extend(overwrite.map(|text| ("format.overwrite".into(), text)));
            earlier = Earlier::Overwritten;
        }
        // DataFusion takes a name without an ending, such as a pipe's, for a folder.
        let local = Url::parse(&copy.output_url).ok().filter(|url| url.scheme() == "file");
        let found = local.and_then(|url| url.to_file_path().ok()?.metadata().ok());
        if found.is_some_and(|found| !found.is_dir()) && copy.partition_by.is_empty() && !is_blob {
            copy.options.insert("single_file_output".into(), "true".into());
        }
        copy.input = parquet::with_plain_dictionaries(copy.input)?;
        let inner = file_type_to_format(&copy.file_type)?;
        copy.file_type = format_as_file_type(Arc::new(Guarding { inner, earlier }));
        Ok(Transformed::yes(LogicalPlan::Copy(copy)))
    };
    match plan {
        LogicalPlan::Copy(_) | LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => {
            plan.transform_down(wrap).data()
        }
        _ => Ok(plan),
    }
}

/// A format, or its factory. Nothing else leads from a statement's options to its sink.
#[derive(Debug)]
struct Guarding<F: ?Sized> {
    inner: Arc<F>,
    earlier: Earlier,
}

impl GetExt for Guarding<dyn FileFormatFactory> {
    fn get_ext(&self) -> String {
        self.inner.get_ext()
    }
}

impl FileFormatFactory for Guarding<dyn FileFormatFactory> {
    fn create(
        &self,
        state: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        Ok(Arc::new(Guarding { inner: self.inner.create(state, options)?, earlier: self.earlier }))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(Guarding { inner: self.inner.default(), earlier: self.earlier })
    }
}

#[async_trait]
impl FileFormat for Guarding<dyn FileFormat> {
    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        state: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let writer = self.inner.create_writer_physical_plan(input, state, config.clone(), order);
        guarded(writer.await?, Some(config), self.earlier).data()
    }

    fn get_ext(&self) -> String {
        self.inner.get_ext()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        self.inner.get_ext_with_compression(compression)
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.inner.compression_type()
    }

    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        files: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        self.inner.infer_schema(state, store, files).await
    }

    async fn infer_stats(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        file: &ObjectMeta,
    ) -> Result<Statistics> {
        self.inner.infer_stats(state, store, schema, file).await
    }

    async fn create_physical_plan(
        &self,
        state: &dyn Session,
        config: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.inner.create_physical_plan(state, config).await
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.inner.file_source(schema)
    }
}
