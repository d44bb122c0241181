//! `read_blob(path)`: a row for each file. This file plans the scan, and `bundles` runs it.

mod bundles;

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::datasource::physical_plan::FileOpener;
use datafusion::error::Result;

use super::listing::{File, Unit};
use super::source::Scan;
use super::table::keep_matching;
use super::{Reader, Request, Work};
use bundles::{BundleOpener, CONTENT};

const NAME: &str = "read_blob";

/// The most content in one batch, unless a single file is larger.
const MAX_BATCH_BYTES: u64 = 16 << 20;

/// A small scan is still cut into this many batches for each partition, so that all get work.
const BATCHES_PER_PARTITION: usize = 4;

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
        let units =
            bundle(files, session.config().target_partitions(), session.config().batch_size());
        Ok(Work { units, filters: on_content, rows })
    }

    fn opener(&self, scan: Scan) -> Arc<dyn FileOpener> {
        Arc::new(BundleOpener(scan))
    }
}

/// Gathers neighbouring files into the batches that they will be read as.
fn bundle(files: Vec<File>, partitions: usize, batch_rows: usize) -> Vec<Unit> {
    let batches = partitions * BATCHES_PER_PARTITION;
    let total_bytes: u64 = files.iter().map(|file| file.meta.size).sum();
    let max_bytes = total_bytes.div_ceil(batches as u64).min(MAX_BATCH_BYTES);
    let max_rows = files.len().div_ceil(batches).min(batch_rows);

    let mut bundles: Vec<Unit> = Vec::new();
    let mut bytes = 0;
    for file in files {
        bytes += file.meta.size;
        match bundles.last_mut() {
            Some(Unit(last)) if bytes <= max_bytes && last.len() < max_rows => last.push(file),
            _ => {
                bytes = file.meta.size;
                bundles.push(Unit(vec![file]));
            }
        }
    }
    bundles
}
