//! Table functions that read files from any object store.

mod blob;
mod listing;
mod location;

use std::sync::Arc;

use crate::NamedTableFunction;

pub(crate) fn all() -> [NamedTableFunction; 1] {
    [(blob::NAME, Arc::new(blob::ReadBlob))]
}
