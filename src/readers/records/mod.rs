//! Readers of text files that hold many records. A file is parsed as it streams in, on a thread of
//! its own, and leaves in batches that are bounded in bytes.

mod formats;
mod input;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::exec_err;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::{FutureExt, StreamExt};

pub(super) use formats::{READ_DDL, READ_FASTA};

use super::listing::File;
use super::source::Scan;
use super::table::keep_matching;
use super::unit::Unit;
use super::{Reader, Request, Work};
use formats::{Records, Sink, Stop};

impl Reader for Records {
    fn name(&self) -> &'static str {
        self.name
    }

    fn schema(&self) -> SchemaRef {
        let own =
            self.fields.iter().map(|(name, data_type)| Field::new(*name, data_type.clone(), true));
        let fields: Vec<_> =
            [Field::new("filename", DataType::Utf8, false)].into_iter().chain(own).collect();
        Arc::new(Schema::new(fields))
    }

    fn plan(&self, request: Request, files: Vec<File>) -> Result<Work> {
        let on_names = |filter: &Expr| {
            !filter.is_volatile()
                && filter.column_refs().iter().all(|column| column.name() == "filename")
        };
        let (on_listing, filters) = request.filters.iter().cloned().partition(on_names);
        let schema = Arc::new(self.schema().project(&[0])?);
        let names = |files: &[File]| {
            let names = StringArray::from_iter_values(files.iter().map(|file| &file.filename));
            Ok(RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(names)])?)
        };
        let files = keep_matching(request.session, files, on_listing, names)?;
        let units = Unit::gather(files, request.session.config());
        Ok(Work { units, filters, rows: Precision::Absent })
    }

    fn opener(&self, scan: Scan) -> Arc<dyn FileOpener> {
        Arc::new(Opener { records: *self, scan })
    }
}

#[derive(Clone)]
struct Opener {
    records: Records,
    scan: Scan,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let (opener, files) = (self.clone(), Unit::files(&file)?.to_vec());
        let schema = Arc::new(self.records.schema().project(&self.scan.columns)?);
        Ok(async move {
            let mut builder = RecordBatchReceiverStreamBuilder::new(schema, 1);
            let sender = builder.tx();
            builder.spawn_blocking(move || {
                let deliver = |batch| sender.blocking_send(batch).is_ok();
                let mut wanted = files.iter().take_while(|_| !sender.is_closed());
                wanted.try_for_each(|file| opener.read(file, deliver))
            });
            Ok(builder.build().boxed())
        }
        .boxed())
    }
}

impl Opener {
    /// `deliver` says whether anyone is still listening.
    fn read(&self, file: &File, deliver: impl Fn(Result<RecordBatch>) -> bool) -> Result<()> {
        let (Self { records, scan }, schema) = (self, self.records.schema());
        let mut send = |mut columns: Vec<ArrayRef>| {
            let names = std::iter::repeat_n(&file.filename, columns[0].len());
            columns.insert(0, Arc::new(StringArray::from_iter_values(names)));
            let whole =
                RecordBatch::try_new(Arc::clone(&schema), columns).map_err(DataFusionError::from);
            deliver(whole.and_then(|whole| scan.select(&whole)))
                .then_some(())
                .ok_or(Stop::Abandoned)
        };
        let mut sink = Sink { batch_rows: scan.batch_rows, send: &mut send };
        let text = input::open(&scan.files, &file.meta)
            .map_err(|error| Stop::Unreadable(error.to_string()));
        match text.and_then(|text| records.read(text, &mut sink)) {
            Ok(()) | Err(Stop::Abandoned) => {}
            Err(Stop::Unreadable(cause)) if scan.skip_unreadable => {
                log::warn!("skipping the rest of '{}': {cause}", file.filename)
            }
            Err(Stop::Unreadable(cause)) => {
                return exec_err!("{}: cannot read '{}': {cause}", records.name, file.filename);
            }
        }
        Ok(())
    }
}
