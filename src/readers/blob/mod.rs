//! `read_blob(path)`: a row for each file. This file plans the scan, and `bundles` runs it.

mod bundles;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::datasource::physical_plan::FileOpener;
use datafusion::error::Result;

use super::listing::File;
use super::source::Scan;
use super::table::keep_matching;
use super::unit::Unit;
use super::{Reader, Request, Work};
use bundles::{BundleOpener, CONTENT};

const NAME: &str = "read_blob";

#[derive(Debug)]
pub(super) struct ReadBlob;

impl Reader for ReadBlob {
    fn name(&self) -> &'static str {
        NAME
    }

    fn schema(&self) -> SchemaRef {
        bundles::schema()
    }

    fn plan(&self, request: Request, files: Vec<File>) -> Result<Work> {
        let Request { session, projection, filters, limit, skip_unreadable } = request;
        let schema = self.schema();
        let content = schema.field(CONTENT).name();
        let (on_content, on_listing) = (filters.iter().cloned()).partition::<Vec<_>, _>(|filter| {
            filter.column_refs().iter().any(|column| column.name() == content)
        });
        let listed =
            |files: &[File]| bundles::batch(files, Vec::new(), &bundles::columns_without_content());
        let mut files = keep_matching(session, files, on_listing, listed)?;

        let projects_content = projection.is_none_or(|columns| columns.contains(&CONTENT));
        let rows = if !on_content.is_empty() || (projects_content && skip_unreadable) {
            Precision::Inexact(files.len())
        } else {
            files.truncate(limit.unwrap_or(usize::MAX));
            Precision::Exact(files.len())
        };
        Ok(Work { units: Unit::gather(files, session.config()), filters: on_content, rows })
    }

    fn opener(&self, scan: Scan) -> Arc<dyn FileOpener> {
        Arc::new(BundleOpener(scan))
    }
}
