//! Results go to standard output, and everything about them to standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{ArrayRef, LargeStringArray, RecordBatch};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::{csv, json};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion_cli::print_format::PrintFormat;
use datafusion_cli::print_options::{MaxRows, PrintOptions};
use futures::TryStreamExt;

use crate::{note, progress, table};

const WIDTH_WITHOUT_TERMINAL: usize = 240;

/// Runs a statement to its end. One without columns, such as `SET`, prints nothing. A table that
/// `is_whole`, such as a plan, has all its rows and no cell cut short.
pub async fn print(
    mut results: SendableRecordBatchStream,
    options: &PrintOptions,
    is_whole: bool,
    task: &TaskContext,
    started: Instant,
) -> Result<()> {
    if results.schema().fields().is_empty() {
        while results.try_next().await?.is_some() {}
        return Ok(());
    }
    let rows = match options.format {
        PrintFormat::Table | PrintFormat::Automatic => {
            print_table(results, options.maxrows, is_whole, task).await?
        }
        PrintFormat::Csv => print_delimited(results, b',').await?,
        PrintFormat::Tsv => print_delimited(results, b'\t').await?,
        PrintFormat::Json => print_json(results, json::ArrayWriter::new(Vec::new()), "\n").await?,
        PrintFormat::NdJson => {
            print_json(results, json::LineDelimitedWriter::new(Vec::new()), "").await?
        }
    };
    progress::clear();
    if !options.quiet {
        let plural = if rows == 1 { "" } else { "s" };
        note(&format!("{rows} row{plural} in {:.3} s\n", started.elapsed().as_secs_f64()));
    }
    Ok(())
}

/// Writes and clears `text`. Arrow's writers would hide why a write failed, so they fill a buffer.
fn flush(text: &mut Vec<u8>) -> Result<()> {
    if io::stdout().is_terminal() {
        progress::clear();
    }
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text).and_then(|()| stdout.flush());
    written
        .map_err(|error| DataFusionError::from(error).context("cannot write to standard output"))?;
    text.clear();
    Ok(())
}

async fn print_table(
    mut results: SendableRecordBatchStream,
    maxrows: MaxRows,
    is_whole: bool,
    task: &TaskContext,
) -> Result<usize> {
    let maxrows = if is_whole { MaxRows::Unlimited } else { maxrows };
    let shown = match maxrows {
        MaxRows::Limited(rows) => rows,
        MaxRows::Unlimited => usize::MAX,
    };
    let reservation = MemoryConsumer::new("table output").register(task.memory_pool());
    let (mut batches, mut rows) = (Vec::new(), 0);
    while let Some(batch) = results.try_next().await? {
        if rows < shown {
            if maxrows == MaxRows::Unlimited {
                reservation.try_grow(get_record_batch_memory_size(&batch))?;
            }
            batches.push(batch.slice(0, batch.num_rows().min(shown - rows)));
        }
        rows += batch.num_rows();
    }
    let options = (&task.session_config().options().format).try_into()?;
    let terminal = console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    let width = (!is_whole).then(|| terminal.unwrap_or(WIDTH_WITHOUT_TERMINAL));
    let table = table::format(&results.schema(), &batches, &options, width)?;
    flush(&mut table.text.into())?;
    if table.is_shortened {
        note("Long values are cut short. Any other --format shows them whole.");
    }
    if rows > shown {
        note(&format!(
            "Showing {shown} of {rows} rows. Use --maxrows or another --format for more."
        ));
    }
    Ok(rows)
}

async fn print_delimited(mut results: SendableRecordBatchStream, delimiter: u8) -> Result<usize> {
    let write = |batch: RecordBatch, header: bool| {
        let mut text = Vec::new();
        let writer = csv::WriterBuilder::new().with_delimiter(delimiter).with_header(header);
        writer.build(&mut text).write(&flattened(batch)?)?;
        flush(&mut text)
    };
    // The header waits for the first rows, so that a query which fails at once prints nothing.
    let mut rows = 0;
    while let Some(batch) = results.try_next().await? {
        let batch_rows = batch.num_rows();
        if batch_rows > 0 {
            write(batch, rows == 0)?;
        }
        rows += batch_rows;
    }
    if rows == 0 {
        write(RecordBatch::new_empty(results.schema()), true)?;
    }
    Ok(rows)
}

/// CSV has no lists or structs, so they become the text that a table shows.
fn flattened(batch: RecordBatch) -> Result<RecordBatch> {
    let flatten = |column: &ArrayRef| -> Result<ArrayRef> {
        if !column.data_type().is_nested() {
            return Ok(Arc::clone(column));
        }
        let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL"))?;
        let cell =
            |row| column.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose();
        Ok(Arc::new((0..column.len()).map(cell).collect::<Result<LargeStringArray, _>>()?))
    };
    let columns = batch.columns().iter().map(flatten).collect::<Result<Vec<_>>>()?;
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    Ok(RecordBatch::try_from_iter(names.zip(columns))?)
}

async fn print_json<F: json::writer::JsonFormat>(
    mut results: SendableRecordBatchStream,
    mut writer: json::Writer<Vec<u8>, F>,
    ending: &str,
) -> Result<usize> {
    let mut rows = 0;
    while let Some(batch) = results.try_next().await? {
        writer.write(&batch)?;
        flush(writer.get_mut())?;
        rows += batch.num_rows();
    }
    writer.finish()?;
    writer.get_mut().extend(ending.bytes());
    flush(writer.get_mut())?;
    Ok(rows)
}
