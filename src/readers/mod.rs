//! Table functions that read files from any object store.

#[cfg(feature = "archives")]
mod archive;
mod blob;
mod disk;
mod download;
mod listing;
mod location;
mod records;
mod source;
mod streaming;
mod table;
mod unit;

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableFunction};
use datafusion::common::plan_datafusion_err;
use datafusion::common::stats::Precision;
use datafusion::datasource::physical_plan::FileOpener;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;

pub use listing::{File, list};
pub use location::{check_kind, check_url, keeping_escaped_slashes};
pub use source::{ReaderScan, Tolerance};
pub(crate) use source::{is_scan, matches, taken_apart};
pub use table::ReaderCall;
pub(crate) use table::is_table;
pub use unit::Unit;

use crate::NamedTableFunction;

const READERS: &[&dyn Reader] = &[
    #[cfg(feature = "archives")]
    &archive::ReadArchive,
    &blob::ReadBlob,
    &records::READ_FASTA,
    &records::READ_DDL,
];

pub(crate) fn all() -> impl Iterator<Item = NamedTableFunction> {
    READERS.iter().map(|&reader| (reader.name(), Arc::new(table::Function(reader)) as _))
}

/// Whether it is one of ours, and not an app's function of the same name.
pub(crate) fn is_reader(function: &TableFunction) -> bool {
    (function.function().as_ref() as &dyn Any).is::<table::Function>()
}

fn named(name: &str) -> Result<&'static dyn Reader> {
    let reader = READERS.iter().copied().find(|reader| reader.name() == name);
    reader.ok_or_else(|| plan_datafusion_err!("there is no reader '{name}'"))
}

/// What sets one reader apart. Paths, listing, projections and filters are the same for all.
trait Reader: Debug + Sync {
    fn name(&self) -> &'static str;
    fn schema(&self) -> SchemaRef;
    /// A column that it does not read for rows that the filter's other parts reject.
    fn skippable(&self) -> Option<usize> {
        None
    }
    /// Turns the listed files into units of work.
    fn plan(&self, request: Request, files: Vec<File>) -> Result<Work>;
    fn opener(&self, scan: source::Scan) -> Arc<dyn FileOpener>;
}

struct Request<'a> {
    session: &'a dyn Session,
    projection: Option<&'a Vec<usize>>,
    filters: &'a [Expr],
    limit: Option<usize>,
    skip_unreadable: bool,
}

struct Work {
    /// The reader's opener gets each of these.
    units: Vec<Unit>,
    /// Those that are left for the scan to apply.
    filters: Vec<Expr>,
    rows: Precision<usize>,
}
