//! Lets calls read a Parquet column from its pages, so that a GPU gets them still compressed.
//!
//! DataFusion's own scan stays, with all its pruning, limits and other columns. In place of the
//! column it gives each row's *address*: its file and its number there. Filters pass addresses on
//! like any column. A pipeline then has them gathered into `windows` that end with a page, a `cursor`
//! finds those pages, and the kernels decompress them.

mod address;
mod chunk;
mod cursor;
mod header;
mod ordinary;
mod storage;
mod windows;

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::config::ConfigOptions;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};

use crate::pipeline::Morsel;
use crate::session::SessionOptions;
use cursor::Cursor;
use windows::{BATCHES_OF_LARGE_RESULTS, Windows};

type Plan = Arc<dyn ExecutionPlan>;

/// A Parquet scan, as DataFusion planned it.
#[derive(Debug, Clone)]
pub(crate) struct PagedScan {
    /// Without its files, since it is copied for each row group that the ordinary scan reads.
    config: Arc<FileScanConfig>,
    file_groups: Arc<[FileGroup]>,
    source: Arc<ParquetSource>,
    readers: Arc<dyn ParquetFileReaderFactory>,
    is_turned_on: bool,
}

/// One of its columns.
#[derive(Debug)]
struct PagedColumn {
    scan: PagedScan,
    /// Its place among the scan's results.
    index: usize,
    field: FieldRef,
}

/// Those that a pipeline reads from their pages. There is at least one.
#[derive(Debug, Clone)]
pub(crate) struct PagedColumns(Vec<Arc<PagedColumn>>);

impl PagedColumns {
    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|column| column.field.name().clone()).collect()
    }

    /// The rows of `input` with the pages at their addresses, in morsels for any of `threads()`.
    pub fn morsels(
        &self,
        input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
        ordinary_row_groups: Count,
        has_large_results: bool,
        threads: impl Fn() -> usize + Send + 'static,
    ) -> BoxStream<'static, Result<Morsel>> {
        let row_limit = has_large_results
            .then(|| BATCHES_OF_LARGE_RESULTS * context.session_config().batch_size());
        let cursor = |column: &Arc<PagedColumn>| {
            Cursor::new(
                Arc::clone(column),
                Arc::clone(&context),
                ordinary_row_groups.clone(),
                row_limit,
            )
        };
        let windows = Windows::new(input, self.0[0].index, self.0.iter().map(cursor).collect());
        let next = move |mut windows: Windows| {
            let threads = threads();
            async move { Ok(windows.next(threads).await?.map(|morsel| (morsel, windows))) }
        };
        stream::try_unfold(windows, next).boxed()
    }
}

impl PagedScan {
    /// `None` for any other plan.
    pub fn of(plan: &Plan, options: &ConfigOptions) -> Result<Option<Self>> {
        let is_turned_on = SessionOptions::of(options)?.settings.parquet_pages;
        Ok(plan.downcast_ref::<DataSourceExec>().and_then(|node| {
            let (config, source) = node.downcast_to_file_source::<ParquetSource>()?;
            let readers = Arc::clone(source.parquet_file_reader_factory()?);
            let mut config = config.clone();
            let file_groups = std::mem::take(&mut config.file_groups).into();
            Some(Self {
                config: config.into(),
                file_groups,
                source: source.clone().into(),
                readers,
                is_turned_on,
            })
        }))
    }

    /// Why the result at `index` cannot be read from its pages, as far as the footers that planning has
    /// read show it.
    pub fn obstacle(&self, index: usize) -> Option<String> {
        let crypto = &self.source.table_parquet_options().crypto;
        let field = match self.field(index) {
            _ if !self.is_turned_on => Err("parquet_pages is off"),
            _ if crypto.file_decryption.is_some() || crypto.factory_id.is_some() => {
                Err("the table is encrypted")
            }
            _ if self.config.expr_adapter_factory.is_some() => {
                Err("the table has its own expression adapter")
            }
            _ if self.files().count() > address::MAX_FILES => Err("the table has too many files"),
            field => field,
        };
        let field = match field {
            Ok(field) => field,
            Err(reason) => return Some(reason.into()),
        };
        let (mut has_pages, mut first_obstacle) = (false, None);
        for footer in self.files().map(|file| self.cached_footer(file)) {
            let Some(footer) = footer else {
                has_pages = true;
                continue;
            };
            if address::cost_too_much(&footer) {
                return Some("a file has hundreds of tiny row groups".into());
            }
            let leaf = header::leaf(&footer, field);
            for group in footer.row_groups() {
                let other_type =
                    || Some("the files store it in another type, or not at all".into());
                let obstacle =
                    leaf.map_or_else(other_type, |leaf| header::obstacle(group.column(leaf)));
                has_pages |= obstacle.is_none();
                first_obstacle = first_obstacle.or(obstacle);
            }
        }
        (!has_pages).then(|| first_obstacle.unwrap_or("the scan has no rows".into()))
    }

    fn results(&self) -> &[ProjectionExpr] {
        self.source.projection().map_or(&[], AsRef::as_ref)
    }

    /// The column of the files that the result at `index` is.
    fn field(&self, index: usize) -> Result<&FieldRef, &'static str> {
        // Lifting calls out of a scan leaves a cast that changes nothing on their column.
        let expr = &self.results().get(index).ok_or("the scan has no projection")?.expr;
        let cast = expr.downcast_ref::<CastExpr>();
        let column = cast.map_or(expr, CastExpr::expr).downcast_ref::<Column>();
        let fields = self.source.table_schema().file_schema().fields();
        let field = column.and_then(|column| fields.get(column.index()));
        let field = field.filter(|field| cast.is_none_or(|to| to.cast_type() == field.data_type()));
        let field = field.ok_or("it is no top-level column of the files")?;

        let filters_rows = self.source.table_parquet_options().global.pushdown_filters;
        let filter = self.source.filter().filter(|_| filters_rows);
        let all = self.results().iter().map(|result| &result.expr).chain(&filter);
        match all.flat_map(collect_columns).filter(|used| used.name() == field.name()).count() {
            1 => Ok(field),
            _ => Err("the scan decodes it anyway, for another result or for pushdown_filters"),
        }
    }

    /// A rule cannot wait. But a file's statistics are from its footer, which the session then keeps.
    fn cached_footer(&self, file: &PartitionedFile) -> Option<Arc<ParquetMetaData>> {
        file.statistics.as_ref()?;
        let metrics = ExecutionPlanMetricsSet::new();
        let mut reader = self.readers.create_reader(0, file.clone(), None, &metrics).ok()?;
        header::footer(reader.as_mut()).now_or_never()?.ok()
    }

    /// A file that partitions share is listed for each.
    fn files(&self) -> impl Iterator<Item = &PartitionedFile> {
        self.file_groups.iter().flat_map(|group| group.iter())
    }

    /// The scan with addresses in place of these results.
    pub fn with_addresses(&self, paged: &[usize], options: &ConfigOptions) -> Result<Plan> {
        let address = address::expression(self.files(), &Arc::new(options.clone()))?;
        let result = |(index, result): (usize, &ProjectionExpr)| {
            let kept: Expr = Arc::new(Column::new(&result.alias, index));
            let expr = if paged.contains(&index) { Arc::clone(&address) } else { kept };
            ProjectionExpr::new(expr, &result.alias)
        };
        let readers = Arc::new(address::Renumbering(Arc::clone(&self.readers)));
        let source = (*self.source).clone().with_parquet_file_reader_factory(readers);
        let results = ProjectionExprs::new(self.results().iter().enumerate().map(result));
        let mut config = self.projected(&source, &results)?;
        config.file_groups = self.file_groups.to_vec();
        Ok(DataSourceExec::from_data_source(config))
    }

    fn projected(
        &self,
        source: &ParquetSource,
        results: &ProjectionExprs,
    ) -> Result<FileScanConfig> {
        let mut config = (*self.config).clone();
        config.file_source = source
            .try_pushdown_projection(results)?
            .ok_or_else(|| internal_datafusion_err!("a Parquet scan refused a projection"))?;
        Ok(config)
    }

    /// The results at these places, which have no obstacle.
    pub fn columns(self, paged: &[usize]) -> PagedColumns {
        let column = |&index: &usize| {
            let field = Arc::clone(self.field(index).expect("it has no obstacle"));
            Arc::new(PagedColumn { scan: self.clone(), index, field })
        };
        PagedColumns(paged.iter().map(column).collect())
    }
}
