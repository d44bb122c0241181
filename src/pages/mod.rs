//! Lets calls read a Parquet column from its pages, so that a GPU gets them still compressed.
//!
//! DataFusion's own scan stays, with all its pruning, limits and other columns. In place of the
//! column it gives each row's *address*: its file and its number there. Filters pass addresses on
//! like any column. A pipeline then has them gathered into `windows` that end with a page, a `cursor`
//! finds those pages, and the kernels decompress them.

mod address;
mod checksums;
mod chunk;
mod cursor;
mod footer;
mod leaves;
mod ordinary;
mod storage;
mod version;
mod windows;

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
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
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};

use crate::cache::{CachedColumn, Owner};
use crate::pipeline::Morsel;
use crate::session::SessionOptions;
pub use checksums::PageChecksums;
use cursor::Cursor;
use leaves::{LeafColumn, path_of};
use windows::Windows;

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
    leaf: LeafColumn,
    cached: Option<Arc<CachedColumn>>,
}

/// Those that a pipeline reads from their pages. There is at least one.
#[derive(Debug, Clone)]
pub(crate) struct PagedColumns(Vec<Arc<PagedColumn>>);

impl PagedColumns {
    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|column| column.leaf.name()).collect()
    }

    pub fn are_cached(&self) -> bool {
        self.0[0].cached.is_some()
    }

    /// The same columns, always read from their files.
    pub fn uncached(&self) -> Self {
        let column = |column: &Arc<PagedColumn>| {
            Arc::new(PagedColumn {
                scan: column.scan.clone(),
                index: column.index,
                leaf: column.leaf.clone(),
                cached: None,
            })
        };
        Self(self.0.iter().map(column).collect())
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
        let cursor = |column: &Arc<PagedColumn>| {
            Cursor::new(
                Arc::clone(column),
                Arc::clone(&context),
                ordinary_row_groups.clone(),
                has_large_results,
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
        let field = match self.leaf(index) {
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
            let place = footer::place_of(&footer, &field);
            for group in footer.row_groups() {
                let leaf = place.and_then(|place| footer::leaf(group.column(place)));
                let obstacle = leaf.err().map(String::from);
                has_pages |= obstacle.is_none();
                first_obstacle = first_obstacle.or(obstacle);
            }
        }
        (!has_pages).then(|| first_obstacle.unwrap_or("the scan has no rows".into()))
    }

    fn results(&self) -> &[ProjectionExpr] {
        self.source.projection().map_or(&[], AsRef::as_ref)
    }

    fn file_schema(&self) -> &Schema {
        self.source.table_schema().file_schema()
    }

    /// The first result that is the same column as that at `index`. DataFusion extracts a field once for
    /// each of its uses.
    pub fn first_alike(&self, index: usize) -> usize {
        let results = self.results();
        let own = results.get(index).map(|result| &result.expr);
        let field = own.filter(|own| path_of(own, self.file_schema()).is_some());
        field.and_then(|own| results.iter().position(|result| &result.expr == own)).unwrap_or(index)
    }

    /// The column of the files that the result at `index` is.
    fn leaf(&self, index: usize) -> Result<LeafColumn, &'static str> {
        let expr = &self.results().get(index).ok_or("the scan has no projection")?.expr;
        let leaf = LeafColumn::of(expr, self.file_schema()).ok_or("the scan computes it")?;
        let filters_rows = self.source.table_parquet_options().global.pushdown_filters;
        let filter = self.source.filter().filter(|_| filters_rows);
        let others = self
            .results()
            .iter()
            .enumerate()
            .filter(|&(other, _)| self.first_alike(other) != index);
        match others
            .map(|(_, result)| &result.expr)
            .chain(&filter)
            .any(|expr| leaf.is_read_by(expr, self.file_schema()))
        {
            true => Err("the scan decodes it anyway, for another result or for pushdown_filters"),
            false => Ok(leaf),
        }
    }

    /// A rule cannot wait. But a file's statistics are from its footer, which the session then keeps.
    fn cached_footer(&self, file: &PartitionedFile) -> Option<Arc<ParquetMetaData>> {
        file.statistics.as_ref()?;
        let metrics = ExecutionPlanMetricsSet::new();
        let mut reader = self.readers.create_reader(0, file.clone(), None, &metrics).ok()?;
        footer::read(reader.as_mut()).now_or_never()?.ok()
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
            let expr =
                if paged.contains(&self.first_alike(index)) { Arc::clone(&address) } else { kept };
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
    pub fn columns(self, paged: &[usize], session: &SessionOptions) -> PagedColumns {
        let column = |&index: &usize| {
            let leaf = self.leaf(index).expect("it has no obstacle");
            let owner = |file: &PartitionedFile| Owner::File {
                url: format!("{}{}", self.config.object_store_url, file.path()),
                column: leaf.path.clone(),
                data_type: leaf.field.data_type().clone(),
            };
            let cached = CachedColumn::new(session, &leaf.name(), self.files().map(owner));
            Arc::new(PagedColumn { scan: self.clone(), index, leaf, cached })
        };
        PagedColumns(paged.iter().map(column).collect())
    }
}
