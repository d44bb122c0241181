//! Gathers files into units of work.

use datafusion::common::internal_datafusion_err;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::error::Result;
use datafusion::prelude::SessionConfig;

use super::listing::File;

/// The most content in one, unless a single file is larger.
const MAX_BYTES: u64 = 16 << 20;

/// A small scan is still cut into this many for each partition, so that all get work.
const UNITS_PER_PARTITION: usize = 4;

/// Files that are read together. To DataFusion's scan they are one, with this as its extension.
#[derive(Debug)]
pub struct Unit(pub Vec<File>);

impl Unit {
    /// Neighbouring files go together, as many as a batch has rows at most.
    pub(super) fn gather(files: Vec<File>, config: &SessionConfig) -> Vec<Self> {
        let least = config.target_partitions() * UNITS_PER_PARTITION;
        let total_bytes: u64 = files.iter().map(|file| file.meta.size).sum();
        let max_bytes = total_bytes.div_ceil(least as u64).min(MAX_BYTES);
        let max_files = files.len().div_ceil(least).min(config.batch_size());

        let (mut units, mut bytes) = (Vec::new(), 0);
        for file in files {
            bytes += file.meta.size;
            match units.last_mut() {
                Some(Self(last)) if bytes <= max_bytes && last.len() < max_files => last.push(file),
                _ => {
                    bytes = file.meta.size;
                    units.push(Self(vec![file]));
                }
            }
        }
        units
    }

    /// Those behind a file of a reader's scan.
    pub fn files(scanned: &PartitionedFile) -> Result<&[File]> {
        let unit = scanned.extension::<Self>();
        Ok(&unit.ok_or_else(|| internal_datafusion_err!("a reader's scan lost its files"))?.0)
    }

    /// There must be at least one.
    pub fn into_scanned(self) -> PartitionedFile {
        PartitionedFile::new_from_meta(self.0[0].meta.clone()).with_extension(self)
    }
}
