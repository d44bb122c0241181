//! Names a row of a scan in one number: its file's place in the scan, and its own in that file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Int64Type, Schema, UInt64Type};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{exec_datafusion_err, internal_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::error::Result;
use datafusion::functions::core::{file_row_index, input_file_name};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use datafusion::physical_expr::{PhysicalExprRef as Expr, ScalarFunctionExpr};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::BoxFuture;

use crate::cache::{ROW_BITS, split};

const MAX_ROWS: u64 = 1 << ROW_BITS;
pub(super) const MAX_FILES: usize = (1 << (u64::BITS - ROW_BITS)) - 1;

/// The place of an address's file, and the address of that file's first row.
pub(super) fn file_of(address: u64) -> (usize, u64) {
    let (file, row) = split(address);
    (file, address - row)
}

/// To number the rows of a row group, the parquet crate goes through all those of its file. For
/// each, that takes about as long as a scan takes for 256 bytes.
pub(super) fn cost_too_much(footer: &ParquetMetaData) -> bool {
    let groups = footer.row_groups();
    let bytes: f64 = groups.iter().map(|group| group.total_byte_size() as f64).sum();
    groups.len() > 256 && 256.0 * (groups.len() as f64).powi(2) > bytes
}

/// What a scan of these files computes each row's address with.
pub(super) fn expression<'a>(
    files: impl Iterator<Item = &'a PartitionedFile>,
    options: &Arc<ConfigOptions>,
) -> Result<Expr> {
    let places: HashMap<_, _> = files.map(|file| file.path().to_string()).zip(0u64..).collect();
    let compute = move |arguments: &[ColumnarValue]| {
        let [ColumnarValue::Scalar(name), ColumnarValue::Array(rows)] = arguments else {
            return internal_err!("a row's address needs its file and its number");
        };
        let Some(place) = name.try_as_str().flatten().and_then(|name| places.get(name)) else {
            return internal_err!("{name} is not among the files that were planned");
        };
        let address = |row: i64| match row as u64 {
            row @ ..MAX_ROWS => Ok(place << ROW_BITS | row),
            _ => Err(exec_datafusion_err!("{name} has more than {MAX_ROWS} rows")),
        };
        let addresses = rows.as_primitive::<Int64Type>().try_unary::<_, UInt64Type, _>(address)?;
        Ok(ColumnarValue::Array(Arc::new(addresses)))
    };
    let call = |function, arguments| -> Result<Expr> {
        let options = Arc::clone(options);
        Ok(Arc::new(ScalarFunctionExpr::try_new(function, arguments, &Schema::empty(), options)?))
    };
    let (types, compute) = (vec![DataType::Utf8, DataType::Int64], Arc::new(compute));
    let function = create_udf("row_address", types, DataType::UInt64, Volatility::Stable, compute);
    let arguments = vec![call(input_file_name(), Vec::new())?, call(file_row_index(), Vec::new())?];
    call(function.into(), arguments)
}

/// Gives row groups their places as ordinals. The parquet crate numbers rows by those, and a file
/// that was joined from others may repeat them.
#[derive(Debug)]
pub(super) struct Renumbering<T>(pub T);

impl ParquetFileReaderFactory for Renumbering<Arc<dyn ParquetFileReaderFactory>> {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        footer_bytes: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(Renumbering(self.0.create_reader(partition, file, footer_bytes, metrics)?)))
    }
}

impl AsyncFileReader for Renumbering<Box<dyn AsyncFileReader + Send>> {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.0.get_bytes(range)
    }

    fn get_byte_ranges(
        &mut self,
        all: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        self.0.get_byte_ranges(all)
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        Box::pin(async move {
            let footer = self.0.get_metadata(options).await?;
            // Past this, the `zip` would lose row groups.
            if footer.num_row_groups() > 1 << 15 {
                return Err(ParquetError::General("it has more than 32768 row groups".into()));
            }
            let groups = || footer.row_groups().iter().zip(0..=i16::MAX);
            if groups().all(|(group, place)| group.ordinal() == Some(place)) {
                return Ok(footer);
            }
            let renumber = |(group, place): (&RowGroupMetaData, _)| {
                group.clone().into_builder().set_ordinal(place).build()
            };
            let groups = groups().map(renumber).collect::<ParquetResult<_>>()?;
            Ok(Arc::new((*footer).clone().into_builder().set_row_groups(groups).build()))
        })
    }
}
