//! `bytefusion_devices()`, `bytefusion_stats()`, `bytefusion_cache()` and `encodings()`.

use std::sync::Arc;
use std::thread::available_parallelism;

use async_trait::async_trait;
use bytefusion_kernels::encoding::Encoding;
use bytefusion_kernels::{Device, Error, Usage, gpus};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, ListBuilder, RecordBatch,
    StringArray, StringBuilder,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::plan_err;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::NamedTableFunction;
use crate::session::SessionOptions;

pub(crate) fn all() -> [NamedTableFunction; 4] {
    [DEVICES, STATS, CACHE, ENCODINGS].map(|report| (report.name, Arc::new(report) as _))
}

const DEVICES: Report = Report {
    name: "bytefusion_devices",
    columns: &[
        ("device", || DataType::Utf8),
        ("name", || DataType::Utf8),
        ("available", || DataType::Boolean),
        ("memory_bytes", || DataType::Int64),
        ("detail", || DataType::Utf8),
    ],
    read: devices,
};

struct DeviceRow {
    device: &'static str,
    name: Option<String>,
    available: bool,
    memory_bytes: Option<i64>,
    detail: String,
}

fn devices(session: &SessionOptions, _: &dyn Session) -> Vec<ArrayRef> {
    let mut rows = vec![DeviceRow {
        device: "cpu",
        name: Some(std::env::consts::ARCH.into()),
        available: true,
        memory_bytes: None,
        detail: format!("{} threads", available_parallelism().map_or(1, usize::from)),
    }];
    let found = match session.settings.kernels.device {
        Device::Cpu => Err("the driver is not loaded while bytefusion.device is 'cpu'".into()),
        _ => gpus().map_err(|error| match error {
            Error::Gpu(cause) => cause,
            other => other.to_string(),
        }),
    };
    match found {
        Ok(found) => rows.extend(found.into_iter().enumerate().map(|(index, gpu)| DeviceRow {
            device: "gpu",
            name: Some(gpu.name),
            available: gpu.available,
            memory_bytes: Some(gpu.memory_bytes as i64),
            detail: format!("gpu_index {index}: {}", gpu.detail),
        })),
        Err(detail) => {
            let (name, memory_bytes) = (None, None);
            rows.push(DeviceRow { device: "gpu", name, available: false, memory_bytes, detail });
        }
    }
    vec![
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.device))),
        Arc::new(StringArray::from_iter(rows.iter().map(|row| row.name.as_ref()))),
        Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(row.available)))),
        Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.memory_bytes))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.detail))),
    ]
}

const STATS: Report = Report {
    name: "bytefusion_stats",
    columns: &[
        ("function", || DataType::Utf8),
        ("device", || DataType::Utf8),
        ("calls", || DataType::Int64),
        ("rows", || DataType::Int64),
        ("input_bytes", || DataType::Int64),
        ("bytes_to_device", || DataType::Int64),
        ("bytes_from_device", || DataType::Int64),
        ("fallbacks", || DataType::Int64),
        ("seconds", || DataType::Float64),
    ],
    read: stats,
};

fn stats(session: &SessionOptions, _: &dyn Session) -> Vec<ArrayRef> {
    let totals = session.stats.totals();
    let count = |field: fn(&Usage) -> u64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(
            totals.iter().map(|total| field(&total.usage) as i64),
        ))
    };
    let seconds = totals.iter().map(|total| total.usage.time.as_secs_f64());
    vec![
        Arc::new(StringArray::from_iter_values(totals.iter().map(|total| total.function))),
        Arc::new(StringArray::from_iter_values(totals.iter().map(|total| total.device))),
        Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.calls as i64))),
        count(|usage| usage.rows),
        count(|usage| usage.input_bytes),
        count(|usage| usage.bytes_to_device),
        count(|usage| usage.bytes_from_device),
        count(|usage| usage.fallbacks),
        Arc::new(Float64Array::from_iter_values(seconds)),
    ]
}

const CACHE: Report = Report {
    name: "bytefusion_cache",
    columns: &[
        ("source", || DataType::Utf8),
        ("column", || DataType::Utf8),
        ("rows", || DataType::Int64),
        ("bytes", || DataType::Int64),
        ("hits", || DataType::Int64),
    ],
    read: |options, session| crate::cache::listing(&options.cache, session),
};

const ENCODINGS: Report = Report {
    name: "encodings",
    columns: &[
        ("id", || DataType::Int32),
        ("name", || DataType::Utf8),
        ("aliases", || DataType::new_list(DataType::Utf8, true)),
    ],
    read: encodings,
};

fn encodings(_: &SessionOptions, _: &dyn Session) -> Vec<ArrayRef> {
    let mut aliases = ListBuilder::new(StringBuilder::new());
    aliases.extend(Encoding::all().map(|encoding| Some(encoding.aliases().map(Some))));
    vec![
        Arc::new(Int32Array::from_iter_values(Encoding::all().map(Encoding::id))),
        Arc::new(StringArray::from_iter_values(Encoding::all().map(Encoding::name))),
        Arc::new(aliases.finish()),
    ]
}

/// A name and a type. A list's type cannot be a constant.
type Column = (&'static str, fn() -> DataType);

/// A table function without arguments. It is read anew by each query, also through a view.
#[derive(Debug, Clone, Copy)]
struct Report {
    name: &'static str,
    columns: &'static [Column],
    read: fn(&SessionOptions, &dyn Session) -> Vec<ArrayRef>,
}

impl TableFunctionImpl for Report {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        if !args.exprs().is_empty() {
            return plan_err!("{} takes no arguments", self.name);
        }
        Ok(Arc::new(*self))
    }
}

#[async_trait]
impl TableProvider for Report {
    fn schema(&self) -> SchemaRef {
        let field = |(name, data_type): &Column| Field::new(*name, data_type(), true);
        Arc::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = (self.read)(&SessionOptions::of(session.config_options())?, session);
        let batch = RecordBatch::try_new(self.schema(), columns)?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![batch]], self.schema(), projection.cloned())?)
    }
}
