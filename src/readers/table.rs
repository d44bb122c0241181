//! A reader as a table function of one path.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{DFSchema, Statistics, plan_err};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::listing::{File, Lister};
use super::location::Location;
use super::source::{ReaderSource, Tolerance, matches};
use super::{Reader, Request, named};

#[derive(Debug)]
pub(super) struct Function(pub &'static dyn Reader);

impl TableFunctionImpl for Function {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let name = self.0.name();
        if let [Expr::Literal(path, _)] = args.exprs()
            && let Some(Some(path)) = path.try_as_str()
        {
            let call = ReaderCall { reader: name.into(), path: path.into() };
            return call.table(PathBuf::new()).map_err(|error| error.context(name));
        }
        plan_err!("{name} takes one constant text argument: a path, folder, glob or URL")
    }
}

/// A call of a reader, as another process can repeat it.
#[derive(Debug, Clone)]
pub struct ReaderCall {
    /// Such as `read_blob`.
    pub reader: String,
    /// Its argument.
    pub path: String,
}

impl ReaderCall {
    /// The call that gave `table`, if one did.
    pub fn of(table: &dyn TableProvider) -> Option<&Self> {
        table.downcast_ref::<Table>().map(|table| &table.call)
    }

    /// Its table, with a relative path starting from `folder`.
    pub fn table(self, folder: PathBuf) -> Result<Arc<dyn TableProvider>> {
        let (reader, location) = (named(&self.reader)?, Location::parse(&self.path, folder)?);
        Ok(Arc::new(Table { call: self, reader, location }))
    }
}

#[derive(Debug)]
struct Table {
    call: ReaderCall,
    reader: &'static dyn Reader,
    location: Location,
}

/// Whether it is the scan of a reader.
pub(crate) fn is_table(scan: &TableScan) -> bool {
    source_as_provider(&scan.source).is_ok_and(|provider| provider.is::<Table>())
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.reader.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// A filter above the scan would gather its batches into ones of 8,192 files or chromosomes.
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
        let (store_url, lister) =
            (self.location.store_url()?, Lister::new(session, &self.location)?);
        let skip_unreadable = lister.settings.skip_unreadable;
        let max_decompressed_bytes = lister.settings.kernels.max_decompressed_bytes;
        let files = lister.files().await.map_err(|error| error.context(self.reader.name()))?;
        let work = self
            .reader
            .plan(Request { session, projection, filters, limit, skip_unreadable }, files)?;

        let schema = DFSchema::try_from(self.schema())?;
        let filter =
            conjunction(work.filters).map(|filter| session.create_physical_expr(filter, &schema));
        let source = ReaderSource::new(
            self.reader,
            filter.transpose()?,
            Tolerance { skip_unreadable, max_decompressed_bytes },
        );
        let partitions = session.config().target_partitions().min(work.units.len()).max(1);
        let mut groups = vec![FileGroup::default(); partitions];
        for (index, unit) in work.units.into_iter().enumerate() {
            groups[index % partitions].push(unit.into_scanned());
        }
        let config = FileScanConfigBuilder::new(store_url, Arc::new(source))
            .with_file_groups(groups)
            .with_statistics(Statistics::new_unknown(&self.schema()).with_num_rows(work.rows))
            .with_limit(limit)
            .with_projection_indices(projection.cloned())?;
        Ok(DataSourceExec::from_data_source(config.build()))
    }
}

/// Applies filters that need only what `listed` makes of the listing, before any file is opened.
pub(super) fn keep_matching(
    session: &dyn Session,
    files: Vec<File>,
    filters: Vec<Expr>,
    listed: impl Fn(&[File]) -> Result<RecordBatch>,
) -> Result<Vec<File>> {
    let Some(filter) = conjunction(filters) else {
        return Ok(files);
    };
    let filter =
        session.create_physical_expr(filter, &DFSchema::try_from(listed(&[])?.schema())?)?;
    let mut verdicts = Vec::with_capacity(files.len());
    for files in files.chunks(session.config().batch_size()) {
        verdicts
            .extend(matches(&filter, &listed(files)?)?.iter().map(|verdict| verdict == Some(true)));
    }
    Ok(files.into_iter().zip(verdicts).filter_map(|(file, keep)| keep.then_some(file)).collect())
}
