//! Lets calls read a Parquet column from its pages, so that a GPU gets them still compressed.
//!
//! DataFusion's own scan stays, with all its pruning, limits and other columns. In place of the
//! column it gives each row's *address*: its file and its number there. Filters pass addresses on
//! like any column. `ParquetPagesExec` then stands where the calls were. It gathers addresses into
//! `windows` that end with a page, has a `cursor` find those pages, and its `work` leaves them
//! to the kernels.

mod address;
mod chunk;
mod cursor;
mod exec;
mod header;
mod ordinary;
mod storage;
mod windows;
mod work;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::internal_datafusion_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileSource, ParquetFileReaderFactory, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_expr::PhysicalExprRef as Expr;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::FutureExt;

use crate::session::SessionOptions;
use exec::ParquetPagesExec;

type Plan = Arc<dyn ExecutionPlan>;

/// A Parquet scan, as DataFusion planned it.
#[derive(Debug, Clone)]
pub(super) struct PagedScan {
    /// Without its files, since it is copied for each row group that the ordinary scan reads.
    config: Arc<FileScanConfig>,
    file_groups: Arc<[FileGroup]>,
    source: Arc<ParquetSource>,
    readers: Arc<dyn ParquetFileReaderFactory>,
}

/// One of its columns.
#[derive(Debug)]
struct PagedColumn {
    scan: PagedScan,
    /// Its place among the scan's results.
    index: usize,
    field: FieldRef,
}

impl PagedScan {
    /// `None` for any other plan, and for a scan that decrypts, or finds columns in its own way.
    pub fn of(plan: &Plan, options: &ConfigOptions) -> Result<Option<Self>> {
        let is_on = SessionOptions::of(options)?.settings.parquet_pages;
        let scan = plan.downcast_ref::<DataSourceExec>().filter(|_| is_on).and_then(|node| {
            let (config, source) = node.downcast_to_file_source::<ParquetSource>()?;
            let crypto = &source.table_parquet_options().crypto;
            let is_plain = crypto.file_decryption.is_none()
                && crypto.factory_id.is_none()
                && config.expr_adapter_factory.is_none();
            let readers = Arc::clone(source.parquet_file_reader_factory().filter(|_| is_plain)?);
            let mut config = config.clone();
            let file_groups = std::mem::take(&mut config.file_groups).into();
            Some(Self {
                config: config.into(),
                file_groups,
                source: source.clone().into(),
                readers,
            })
        });
        Ok(scan.filter(|scan| scan.files().count() <= address::MAX_FILES))
    }

    /// The places of its results that are binary or text columns of the files.
    pub fn columns(&self) -> Vec<usize> {
        (0..self.results().len()).filter(|&index| self.field(index).is_some()).collect()
    }

    fn results(&self) -> &[ProjectionExpr] {
        self.source.projection().map_or(&[], AsRef::as_ref)
    }

    fn field(&self, index: usize) -> Option<&FieldRef> {
        use DataType::*;
        // Fusion leaves a cast that changes nothing on a column that it has lifted calls from.
        let expr = &self.results()[index].expr;
        let cast = expr.downcast_ref::<CastExpr>();
        let column = cast.map_or(expr, CastExpr::expr).downcast_ref::<Column>()?;
        let field = self.source.table_schema().file_schema().fields().get(column.index());
        let field =
            field.filter(|field| cast.is_none_or(|to| to.cast_type() == field.data_type()))?;
        let is_bytes = matches!(
            field.data_type(),
            Binary | LargeBinary | BinaryView | Utf8 | LargeUtf8 | Utf8View
        );
        // A scan that filters rows by the column, or gives it twice, decodes it anyway.
        let filters_rows = self.source.table_parquet_options().global.pushdown_filters;
        let filter = self.source.filter().filter(|_| filters_rows);
        let all = self.results().iter().map(|result| &result.expr).chain(&filter);
        let uses = all.flat_map(collect_columns).filter(|used| used.name() == column.name());
        (is_bytes && uses.count() == 1).then_some(field)
    }

    /// False if the footers that planning has read show no chunk of the column that will do, or a
    /// file of too many small row groups.
    pub fn may_have_pages(&self, index: usize) -> bool {
        let Some(field) = self.field(index) else { return false };
        let mut has_pages = false;
        for footer in self.files().map(|file| self.cached_footer(file)) {
            has_pages |= footer.as_deref().is_none_or(|footer| {
                header::leaf(footer, field).is_some_and(|leaf| {
                    footer.row_groups().iter().any(|group| header::is_supported(group.column(leaf)))
                })
            });
            if footer.is_some_and(|footer| address::cost_too_much(&footer)) {
                return false;
            }
        }
        has_pages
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
    pub fn with_addresses(&self, paged: &[usize], options: &Arc<ConfigOptions>) -> Result<Plan> {
        let address = address::expression(self.files(), options)?;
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

    /// A node that replaces the column `place` of `input`, which has the addresses of the scan's
    /// result `index`, with what the fused `call` on that column gives.
    pub fn reading(
        &self,
        index: usize,
        input: Plan,
        place: usize,
        call: ProjectionExpr,
    ) -> Result<Plan> {
        let field = Arc::clone(self.field(index).expect("it is one of `columns`"));
        let column = Arc::new(PagedColumn { scan: self.clone(), index, field });
        Ok(Arc::new(ParquetPagesExec::new(input, place, call, column)?))
    }
}
