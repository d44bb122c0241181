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
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, apply_expression_roots};
use datafusion_datasource::projection::{ProjectionOpener, SplitProjection};
use object_store::ObjectStore;

use super::download::Files;
use super::{Reader, named};

/// What one partition of a scan is asked for.
#[derive(Clone)]
pub(super) struct Scan {
    pub files: Files,
    pub columns: Vec<usize>,
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    pub skip_unreadable: bool,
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

#[derive(Clone)]
pub(super) struct ReaderSource {
    reader: &'static dyn Reader,
    schema: TableSchema,
    projection: SplitProjection,
    /// Over all columns of the table.
    filter: Option<Arc<dyn PhysicalExpr>>,
    skip_unreadable: bool,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl ReaderSource {
    pub fn new(
        reader: &'static dyn Reader,
        filter: Option<Arc<dyn PhysicalExpr>>,
        skip_unreadable: bool,
    ) -> Self {
        let schema = TableSchema::from(reader.schema());
        let projection = SplitProjection::unprojected(&schema);
        Self {
            reader,
            schema,
            projection,
            filter,
            skip_unreadable,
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
    /// The setting, as it was when the scan was planned.
    pub skip_unreadable: bool,
}

impl ReaderScan {
    /// `None` if it is not a reader's source.
    pub fn of(source: &dyn FileSource) -> Option<Self> {
        let ReaderSource { reader, filter, skip_unreadable, .. } = source.downcast_ref()?;
        let (reader, filter) = (reader.name().into(), filter.clone());
        Some(Self { reader, filter, skip_unreadable: *skip_unreadable })
    }

    /// The source, without a projection.
    pub fn source(self) -> Result<Arc<dyn FileSource>> {
        Ok(Arc::new(ReaderSource::new(named(&self.reader)?, self.filter, self.skip_unreadable)))
    }
}

/// Whether it is the scan of a reader, whose batches are bounded in bytes.
pub(crate) fn is_scan(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let node = plan.downcast_ref::<DataSourceExec>();
    node.is_some_and(|node| node.downcast_to_file_source::<ReaderSource>().is_some())
}

/// A reader's source without its projection, and apart from its filter if that is `wanted`. Another
/// source stays as it is.
pub(crate) fn taken_apart(
    source: &Arc<dyn FileSource>,
    wanted: impl Fn(&Arc<dyn PhysicalExpr>) -> bool,
) -> (Arc<dyn FileSource>, Option<Arc<dyn PhysicalExpr>>) {
    let Some(reader) = source.downcast_ref::<ReaderSource>() else {
        return (Arc::clone(source), None);
    };
    let mut bare =
        ReaderSource { projection: SplitProjection::unprojected(&reader.schema), ..reader.clone() };
    let filter = bare.filter.take_if(|filter| wanted(filter));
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
            skip_unreadable: self.skip_unreadable,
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
