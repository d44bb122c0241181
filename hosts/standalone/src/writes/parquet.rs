//! A Parquet file records the Arrow types of its columns, and pyarrow then reads views as views, on
//! which its filters, sorts and joins fail. So the file gets the plain types. Its pages are the same.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{Column, TableReference, internal_datafusion_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::{ParquetFormat, ParquetSink};
use datafusion::datasource::file_format::write::get_writer_schema;
use datafusion::datasource::physical_plan::FileSink;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, cast};
use futures::FutureExt;

/// `writer` as it is, unless it writes Parquet.
pub(super) fn with_plain_types(writer: &DataSinkExec) -> Result<DataSinkExec> {
    let sink = writer.sink().downcast_ref::<ParquetSink>();
    let Some(sink) = sink.filter(|sink| !sink.parquet_options().global.skip_arrow_metadata) else {
        return Ok(writer.clone());
    };
    let written = get_writer_schema(sink.config());
    let fields: Vec<_> = written.fields().iter().map(plain_field).collect();
    let mut options = sink.parquet_options().clone().with_skip_arrow_metadata(true);
    options.arrow_schema(&Arc::new(Schema::new_with_metadata(fields, written.metadata().clone())));

    // Only the format can give a sink its sorting columns. It neither waits nor uses the session.
    let (format, session) =
        (ParquetFormat::new().with_options(options), SessionStateBuilder::new());
    let (input, order) = (Arc::clone(writer.input()), writer.sort_order().clone());
    let new = format
        .create_writer_physical_plan(input, &session.build(), sink.config().clone(), order)
        .now_or_never();
    let new = new.transpose()?.and_then(|new| new.downcast_ref().cloned());
    new.ok_or_else(|| internal_datafusion_err!("the Parquet format gave no sink"))
}

/// The parquet crate panics at a dictionary of views, so those are cast.
pub(super) fn with_plain_dictionaries(input: Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
    let column = |(table, field): (Option<&TableReference>, &FieldRef)| {
        let (column, to) = (Expr::from(Column::from((table, field))), plain(field.data_type()));
        match matches!(to, DataType::Dictionary(..)) && to != *field.data_type() {
            true => cast(column, to).alias_qualified(table.cloned(), field.name()),
            false => column,
        }
    };
    let columns: Vec<_> = input.schema().iter().map(column).collect();
    if columns.iter().all(|column| column.try_as_col().is_some()) {
        return Ok(input);
    }
    Ok(LogicalPlan::Projection(Projection::try_new(columns, input)?).into())
}

fn plain_field(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(plain(field.data_type())))
}

fn plain(of: &DataType) -> DataType {
    match of {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::List(item) | DataType::ListView(item) => DataType::List(plain_field(item)),
        DataType::LargeList(item) | DataType::LargeListView(item) => {
            DataType::LargeList(plain_field(item))
        }
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(plain_field(item), *size),
        DataType::Map(entry, is_sorted) => DataType::Map(plain_field(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(plain_field).collect()),
        DataType::Dictionary(key, value) => DataType::Dictionary(key.clone(), plain(value).into()),
        DataType::RunEndEncoded(_, value) => plain(value.data_type()),
        _ => of.clone(),
    }
}
