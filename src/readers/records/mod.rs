//! Readers of text files that hold many records. A file is parsed as it streams in, and leaves in
//! batches that are bounded in bytes.

mod formats;
mod input;

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::datasource::physical_plan::FileOpener;
use datafusion::error::{DataFusionError, Result};

pub(super) use formats::{READ_DDL, READ_FASTA};

use super::listing::File;
use super::source::Scan;
use super::streaming::{self, Opener, Output, Streaming};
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
        streaming::plan(self, request, files)
    }

    fn opener(&self, scan: Scan) -> Arc<dyn FileOpener> {
        Arc::new(Opener { reader: *self, scan })
    }
}

impl Streaming for Records {
    fn read(&self, scan: &Scan, file: &File, output: &Output) -> Result<()> {
        let schema = self.schema();
        let mut send = |mut columns: Vec<ArrayRef>| {
            let names = std::iter::repeat_n(&file.filename, columns[0].len());
            columns.insert(0, Arc::new(StringArray::from_iter_values(names)));
            let whole =
                RecordBatch::try_new(Arc::clone(&schema), columns).map_err(DataFusionError::from);
            output
                .send(whole.and_then(|whole| scan.select(&whole)))
                .then_some(())
                .ok_or(Stop::Abandoned)
        };
        let mut sink = Sink { batch_rows: scan.batch_rows, send: &mut send };
        let text = input::open(&scan.files, &file.meta)
            .map_err(|error| Stop::Unreadable(error.to_string()));
        match text.and_then(|text| Records::read(self, text, &mut sink)) {
            Ok(()) | Err(Stop::Abandoned) => Ok(()),
            Err(Stop::Unreadable(cause)) => streaming::give_up(self, scan, file, cause),
        }
    }
}
