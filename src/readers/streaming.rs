//! What the readers share that make many rows of a file. Each reads it on a thread of its own.

use std::fmt::Display;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::common::exec_err;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc::Sender;

use super::listing::File;
use super::source::Scan;
use super::table::keep_matching;
use super::unit::Unit;
use super::{Reader, Request, Work};

/// A reader whose first column is `filename`.
pub(super) trait Streaming: Reader + Copy + Send + Unpin + 'static {
    fn read(&self, scan: &Scan, file: &File, output: &Output) -> Result<()>;
}

/// Ends a file that cannot be read further: with an error, or with a warning under `skip_unreadable`.
pub(super) fn give_up(
    reader: &dyn Reader,
    scan: &Scan,
    file: &File,
    cause: impl Display,
) -> Result<()> {
    if !scan.tolerance.skip_unreadable {
        return exec_err!("{}: cannot read '{}': {cause}", reader.name(), file.filename);
    }
    log::warn!("skipping the rest of '{}': {cause}", file.filename);
    Ok(())
}

pub(super) struct Output(Sender<Result<RecordBatch>>);

impl Output {
    /// Says whether anyone is still listening.
    pub fn send(&self, batch: Result<RecordBatch>) -> bool {
        self.0.blocking_send(batch).is_ok()
    }

    pub fn is_wanted(&self) -> bool {
        !self.0.is_closed()
    }
}

/// Filters on `filename` alone are applied to the listing.
pub(super) fn plan(reader: &dyn Reader, request: Request, files: Vec<File>) -> Result<Work> {
    let on_names = |filter: &Expr| {
        !filter.is_volatile()
            && filter.column_refs().iter().all(|column| column.name() == "filename")
    };
    let (on_listing, filters) = request.filters.iter().cloned().partition(on_names);
    let schema = Arc::new(reader.schema().project(&[0])?);
    let names = |files: &[File]| {
        let names = StringArray::from_iter_values(files.iter().map(|file| &file.filename));
        Ok(RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(names)])?)
    };
    let files = keep_matching(request.session, files, on_listing, names)?;
    let units = Unit::gather(files, request.session.config());
    Ok(Work { units, filters, rows: Precision::Absent })
}

pub(super) struct Opener<R> {
    pub reader: R,
    pub scan: Scan,
}

impl<R: Streaming> FileOpener for Opener<R> {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let (reader, scan, files) = (self.reader, self.scan.clone(), Unit::files(&file)?.to_vec());
        let schema = Arc::new(reader.schema().project(&scan.columns)?);
        Ok(async move {
            let mut builder = RecordBatchReceiverStreamBuilder::new(schema, 1);
            let output = Output(builder.tx());
            builder.spawn_blocking(move || {
                let mut wanted = files.iter().take_while(|_| output.is_wanted());
                wanted.try_for_each(|file| reader.read(&scan, file, &output))
            });
            Ok(builder.build().boxed())
        }
        .boxed())
    }
}
