//! Keeps DataFusion's cache of Parquet footers true to the stores.
//!
//! That cache knows a file by its key, its size and its time of change. A store gives the time to
//! the second or not at all, and another store may have the same key. But every statement lists a
//! file before it asks for the footer, and here is what happens then.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use datafusion::execution::cache::cache_manager::FileMetadataCache;
use object_store::ObjectMeta;

use super::clients::Service;

static STORES_OPENED: AtomicU64 = AtomicU64::new(0);

/// One store's part in the cache.
pub(super) struct Footers {
    cache: Arc<FileMetadataCache>,
    /// Added to its files' times, to tell them from another store's in the same statement. It is
    /// under a microsecond, which no query shows.
    mark: Duration,
    /// A web server often makes its ETag of just the size and the second.
    trusts_tags: bool,
}

impl Footers {
    pub fn new(cache: Arc<FileMetadataCache>, service: Service) -> Self {
        let mark = Duration::from_nanos(1 + STORES_OPENED.fetch_add(1, Ordering::Relaxed) % 999);
        Self { cache, mark, trusts_tags: !matches!(service, Service::Http) }
    }

    /// Marks a file that was just listed, and forgets its footer unless the file is the same.
    pub fn check(&self, file: &mut ObjectMeta) {
        file.last_modified += self.mark;
        // Azure quotes the tag in a header and not in a listing.
        let tag = |file: &ObjectMeta| Some(file.e_tag.as_ref()?.trim_matches('"').to_owned());
        if let Some(cached) = self.cache.get(&file.location)
            && !(self.trusts_tags && file.e_tag.is_some() && tag(&cached.meta) == tag(file))
        {
            self.cache.remove(&file.location);
        }
    }
}
