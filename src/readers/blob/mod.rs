//! `read_blob(path)`: a row for each file. This file plans the scan, and `source` runs it.

mod source;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Statistics, plan_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::listing::{File, Lister};
use super::location::Location;
use crate::session::SessionOptions;
use source::{BlobSource, Bundle, CONTENT};

pub(super) const NAME: &str = "read_blob";

/// The most content in one batch, unless a single file is larger.
const MAX_BATCH_BYTES: u64 = 16 << 20;

/// A small scan is still cut into this many batches for each partition, so that all get work.
const BATCHES_PER_PARTITION: usize = 4;

#[derive(Debug)]
pub(super) struct ReadBlob;

impl TableFunctionImpl for ReadBlob {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        if let [Expr::Literal(path, _)] = args.exprs()
            && let Some(Some(path)) = path.try_as_str()
        {
            return Ok(Arc::new(Blobs(
                Location::parse(path).map_err(|error| error.context(NAME))?,
            )));
        }
        plan_err!("{NAME} takes one constant text argument: a path, folder, glob or URL")
    }
}

#[derive(Debug)]
struct Blobs(Location);

#[async_trait]
impl TableProvider for Blobs {
    fn schema(&self) -> SchemaRef {
        source::schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// A filter above the scan would gather its batches into ones of 8,192 files.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Exact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let skip_unreadable =
            SessionOptions::of(session.config_options())?.settings.skip_unreadable;
        let store_url = self.0.store_url()?;
        let store = session.runtime_env().object_store(&store_url)?;
        let lister = Lister { location: &self.0, store, skip_unreadable };
        let files = lister.files().await.map_err(|error| error.context(NAME))?;
        let schema = DFSchema::try_from(self.schema())?;
        let content = schema.field(CONTENT).name();
        let (on_content, on_listing) = (filters.iter().cloned()).partition::<Vec<_>, _>(|filter| {
            filter.column_refs().iter().any(|column| column.name() == content)
        });
        let mut files = keep_matching(session, files, on_listing)?;
        let filter = conjunction(on_content)
            .map(|filter| session.create_physical_expr(filter, &schema))
            .transpose()?;

        let projects_content = projection.is_none_or(|columns| columns.contains(&CONTENT));
        let mut statistics = Statistics::new_unknown(&self.schema());
        statistics.num_rows = if filter.is_some() || (projects_content && skip_unreadable) {
            Precision::Inexact(files.len())
        } else {
            files.truncate(limit.unwrap_or(usize::MAX));
            Precision::Exact(files.len())
        };

        let partitions = session.config().target_partitions();
        let bundles = bundle(files, partitions, session.config().batch_size());
        let mut groups = vec![FileGroup::default(); partitions.min(bundles.len()).max(1)];
        for (index, bundle) in bundles.into_iter().enumerate() {
            let file = PartitionedFile::new_from_meta(bundle.0[0].meta.clone());
            let group = index % groups.len();
            groups[group].push(file.with_extension(bundle));
        }
        let config = FileScanConfigBuilder::new(
            store_url,
            Arc::new(BlobSource::new(filter, skip_unreadable)),
        )
        .with_file_groups(groups)
        .with_statistics(statistics)
        .with_limit(limit)
        .with_projection_indices(projection.cloned())?;
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

/// Applies the filters that need no content.
fn keep_matching(session: &dyn Session, files: Vec<File>, filters: Vec<Expr>) -> Result<Vec<File>> {
    let Some(filter) = conjunction(filters) else {
        return Ok(files);
    };
    let columns = source::columns_without_content();
    let schema = DFSchema::try_from(source::schema().project(&columns)?)?;
    let filter = session.create_physical_expr(filter, &schema)?;
    let mut verdicts = Vec::with_capacity(files.len());
    for files in files.chunks(session.config().batch_size()) {
        let batch = source::batch(files, Vec::new(), &columns)?;
        let matches = source::matches(&filter, &batch)?;
        verdicts.extend(matches.iter().map(|verdict| verdict == Some(true)));
    }
    Ok(files.into_iter().zip(verdicts).filter_map(|(file, keep)| keep.then_some(file)).collect())
}

/// Gathers neighbouring files into the batches that they will be read as.
fn bundle(files: Vec<File>, partitions: usize, batch_rows: usize) -> Vec<Bundle> {
    let batches = partitions * BATCHES_PER_PARTITION;
    let total_bytes: u64 = files.iter().map(|file| file.meta.size).sum();
    let max_bytes = total_bytes.div_ceil(batches as u64).min(MAX_BATCH_BYTES);
    let max_rows = files.len().div_ceil(batches).min(batch_rows);

    let mut bundles: Vec<Bundle> = Vec::new();
    let mut bytes = 0;
    for file in files {
        bytes += file.meta.size;
        match bundles.last_mut() {
            Some(Bundle(last)) if bytes <= max_bytes && last.len() < max_rows => last.push(file),
            _ => {
                bytes = file.meta.size;
                bundles.push(Bundle(vec![file]));
            }
        }
    }
    bundles
}
