//! Parsers from a file's text to columns. They know nothing of DataFusion, so that the fuzzer can
//! build them alone.

mod ddl;
mod fasta;
mod fastq;
mod line_ends;
mod lines;
mod sequences;

use std::io::Read;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

pub(crate) use ddl::READ_DDL;
pub(crate) use sequences::READ_FASTA;

use lines::Lines;

pub(crate) type Text = Box<dyn Read + Send>;

/// A batch ends with the record that takes it past this.
const BATCH_BYTES: usize = 16 << 20;

/// A kind of file, whose records become rows after a `filename` column.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Records {
    pub name: &'static str,
    pub fields: &'static [(&'static str, DataType)],
    parse: fn(Lines, &mut Sink) -> Result<(), Stop>,
}

impl Records {
    pub fn read(&self, text: Text, sink: &mut Sink) -> Result<(), Stop> {
        (self.parse)(Lines::new(text), sink)
    }
}

/// Why a file was not read to its end.
pub(crate) enum Stop {
    /// The cause, with its place.
    Unreadable(String),
    /// The query has failed or is over.
    Abandoned,
}

/// Takes the columns of a file's records.
pub(crate) struct Sink<'a> {
    pub batch_rows: usize,
    pub send: &'a mut dyn FnMut(Vec<ArrayRef>) -> Result<(), Stop>,
}

impl Sink<'_> {
    fn is_batch(&self, rows: usize, bytes: usize) -> bool {
        rows >= self.batch_rows || bytes >= BATCH_BYTES
    }
}
