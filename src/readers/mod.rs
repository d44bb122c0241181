//! Table functions that read files from any object store.

mod blob;
mod listing;
mod location;
mod records;
mod source;
mod table;

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileOpener;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

pub(crate) use source::{is_blob_scan, is_scan, taken_apart};
pub(crate) use table::is_table;

use crate::NamedTableFunction;

pub(crate) fn all() -> [NamedTableFunction; 3] {
    let readers: [&'static dyn Reader; 3] =
        [&blob::ReadBlob, &records::READ_FASTA, &records::READ_DDL];
    readers.map(|reader| (reader.name(), Arc::new(table::Function(reader)) as _))
}

/// What sets one reader apart. Paths, listing, projections and filters are the same for all.
trait Reader: Debug + Sync {
    fn name(&self) -> &'static str;
    fn schema(&self) -> SchemaRef;
    /// Turns the listed files into units of work.
    fn plan(&self, request: Request, files: Vec<listing::File>) -> Result<Units>;
    fn opener(&self, scan: source::Scan) -> Arc<dyn FileOpener>;
}

struct Request<'a> {
    session: &'a dyn Session,
    projection: Option<&'a Vec<usize>>,
    filters: &'a [Expr],
    limit: Option<usize>,
    skip_unreadable: bool,
}

struct Units {
    /// The reader's opener gets each of these.
    files: Vec<PartitionedFile>,
    /// Those that are left for the scan to apply.
    filters: Vec<Expr>,
    rows: Precision<usize>,
}
