//! What the ending of a file's name says of its format.

use std::collections::HashMap;

use datafusion::datasource::listing::{ListingOptions, ListingTableConfig};
use datafusion::error::Result;
use datafusion::execution::SessionState;

/// Such as `_SUCCESS`, `._a.parquet` or Spark's folder `_temporary`.
pub(crate) fn is_marker(name: &str) -> bool {
    name.starts_with(['_', '.']) && !name.contains('=')
}

#[derive(Debug, PartialEq)]
pub(crate) struct Format {
    /// As after `STORED AS`.
    pub name: &'static str,
    pub options: HashMap<String, String>,
}

impl Format {
    /// The format, and the ending that tells it.
    pub fn of(path: &str) -> Option<(Self, String)> {
        let name = path.rsplit('/').next().filter(|name| name.contains('.'))?;
        let (mut ending, compression) =
            ListingTableConfig::infer_file_extension_and_compression_type(name).ok()?;
        let mut options = HashMap::new();
        let name = match (ending.to_ascii_lowercase().as_str(), &compression) {
            ("parquet", None) => "parquet",
            ("arrow", None) => "arrow",
            ("json" | "jsonl" | "ndjson", _) => "json",
            ("csv", _) => "csv",
            ("tsv", _) => {
                options.insert("format.delimiter".to_owned(), "\t".to_owned());
                "csv"
            }
            _ => return None,
        };
        if let Some(compression) = compression {
            options.insert("format.compression".to_owned(), compression.to_ascii_lowercase());
            ending = format!("{ending}.{compression}");
        }
        Some((Self { name, options }, ending))
    }

    /// How to read the files that have this ending.
    pub fn listing(&self, state: &SessionState, ending: &str) -> Result<ListingOptions> {
        let factory = state.get_file_format_factory(self.name).expect("it is a default feature");
        Ok(ListingOptions::new(factory.create(state, &self.options)?).with_file_extension(ending))
    }
}
