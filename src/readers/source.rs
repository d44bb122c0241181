//! Presents a reader to DataFusion's file scan. That gives it work stealing, and lets filters and
//! functions of its columns run inside the scan, before batches are gathered into larger ones.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{
    PhysicalExpr, ScalarFunctionExpr, conjunction_opt, split_conjunction,
};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, apply_expression_roots};
use datafusion_datasource::projection::{ProjectionOpener, SplitProjection};
use object_store::ObjectStore;

use super::download::Files;
use super::{Reader, named};

/// The settings that say what a reader does about bad files.
#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    /// Whether they are passed over with a warning.
    pub skip_unreadable: bool,
    /// A larger member of an archive is bad.
    pub max_decompressed_bytes: u64,
}

/// What one partition of a scan is asked for.
#[derive(Clone)]
pub(super) struct Scan {
    pub files: Files,
    pub columns: Vec<usize>,
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    pub tolerance: Tolerance,
    pub batch_rows: usize,
}

impl Scan {
    /// The wanted rows and columns of a batch that has all columns.
    pub fn select(&self, whole: &RecordBatch) -> Result<RecordBatch> {
        let batch = whole.project(&self.columns)?;
        match &self.filter {
            Some(filter) => Ok(filter_record_batch(&batch, &matches(filter, whole)?)?),
            None => Ok(batch),
        }
    }
}

pub(crate) fn matches(filter: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<BooleanArray> {
    let verdicts = filter.evaluate(batch)?.into_array(batch.num_rows())?;
    // A filter that is just NULL has that type.
    Ok(cast(&verdicts, &DataType::Boolean)?.as_boolean().clone())
}

type Filter = Option<Arc<dyn PhysicalExpr>>;

/// The parts of a filter that can be applied before a skippable column is read, and the others.
pub(super) fn before_and_after(
    filter: Option<&Arc<dyn PhysicalExpr>>,
    skippable: Option<usize>,
) -> (Filter, Filter) {
    let (Some(filter), Some(index)) = (filter, skippable) else { return (None, filter.cloned()) };
    let (before, after): (Vec<_>, Vec<_>) = (split_conjunction(filter).into_iter().cloned())
        .partition(|part| collect_columns(part).iter().all(|column| column.index() != index));
    (conjunction_opt(before), conjunction_opt(after))
}

#[derive(Clone)]
pub(super) struct ReaderSource {
    reader: &'static dyn Reader,
    schema: TableSchema,
    projection: SplitProjection,
    /// Over all columns of the table.
    filter: Option<Arc<dyn PhysicalExpr>>,
    tolerance: Tolerance,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl ReaderSource {
    pub fn new(
        reader: &'static dyn Reader,
        filter: Option<Arc<dyn PhysicalExpr>>,
        tolerance: Tolerance,
    ) -> Self {
        let schema = TableSchema::from(reader.schema());
        let projection = SplitProjection::unprojected(&schema);
        Self {
            reader,
            schema,
            projection,
            filter,
            tolerance,
            batch_rows: usize::MAX,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

/// What a reader's source adds to a [`FileScanConfig`], as another process can rebuild it.
#[derive(Debug)]
pub struct ReaderScan {
    /// Such as `read_blob`.
    pub reader: String,
    /// Over all columns of the table.
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    /// As it was when the scan was planned.
    pub tolerance: Tolerance,
}

impl ReaderScan {
    /// `None` if it is not a reader's source.
    pub fn of(source: &dyn FileSource) -> Option<Self> {
        let ReaderSource { reader, filter, tolerance, .. } = source.downcast_ref()?;
        let (reader, filter) = (reader.name().into(), filter.clone());
        Some(Self { reader, filter, tolerance: *tolerance })
    }

    /// The source, without a projection.
    pub fn source(self) -> Result<Arc<dyn FileSource>> {
        Ok(Arc::new(ReaderSource::new(named(&self.reader)?, self.filter, self.tolerance)))
    }
}

/// Whether it is the scan of a reader, whose batches are bounded in bytes.
pub(crate) fn is_scan(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let node = plan.downcast_ref::<DataSourceExec>();
    node.is_some_and(|node| node.downcast_to_file_source::<ReaderSource>().is_some())
}

/// A reader's source without its projection, and apart from its filter if that is `wanted`. It keeps
/// the parts that save it reading. Another source stays as it is.
pub(crate) fn taken_apart(
    source: &Arc<dyn FileSource>,
    wanted: impl Fn(&Arc<dyn PhysicalExpr>) -> bool,
) -> (Arc<dyn FileSource>, Option<Arc<dyn PhysicalExpr>>) {
    let Some(reader) = source.downcast_ref::<ReaderSource>() else {
        return (Arc::clone(source), None);
    };
    let mut bare =
        ReaderSource { projection: SplitProjection::unprojected(&reader.schema), ..reader.clone() };
    let (before, after) = before_and_after(reader.filter.as_ref(), reader.reader.skippable());
    let filter = after.filter(wanted).inspect(|_| bare.filter = before);
    (Arc::new(bare), filter)
}

impl FileSource for ReaderSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let columns = self.projection.file_indices.clone();
        let scan = Scan {
            files: Files::new(store, &config.object_store_url),
            columns,
            filter: self.filter.clone(),
            tolerance: self.tolerance,
            batch_rows: self.batch_rows,
        };
        ProjectionOpener::try_new(
            self.projection.clone(),
            self.reader.opener(scan),
            self.schema.file_schema(),
        )
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_rows, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        // DataFusion would give the name of a unit's first file for all its rows.
        let names_file = |part: &Arc<dyn PhysicalExpr>| {
            Ok(part.downcast_ref().map(ScalarFunctionExpr::name) == Some("input_file_name"))
        };
        for column in projection.iter() {
            if column.expr.exists(names_file)? {
                let name = self.reader.name();
                return plan_err!("{name}: use the column filename in place of input_file_name()");
            }
        }
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.schema.file_schema(), &merged);
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        self.reader.name().trim_start_matches("read_")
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

    /// No reader can start in the middle of a file.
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
