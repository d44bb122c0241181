//! Opens an object store when a URL first names it.

mod clients;
mod footers;
mod odd_keys;
mod remote;
mod s3;
mod web;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::execution::cache::cache_manager::{
    DEFAULT_METADATA_CACHE_LIMIT, FileMetadataCache,
};
use datafusion::execution::cache::default_cache::DefaultCache;
use datafusion::execution::object_store::ObjectStoreRegistry;
use datafusion::sql::sqlparser::ast::Value;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use parking_lot::Mutex;
use url::{Position, Url};

use clients::{Options, Service};
use remote::Remote;

#[derive(Debug)]
pub(crate) struct Stores {
    by_origin: Mutex<HashMap<String, Arc<dyn ObjectStore>>>,
    footers: Arc<FileMetadataCache>,
}

impl Default for Stores {
    fn default() -> Self {
        let footers = Arc::new(DefaultCache::new(DEFAULT_METADATA_CACHE_LIMIT));
        Self { by_origin: Mutex::default(), footers }
    }
}

impl Stores {
    /// The cache of Parquet footers that these stores keep current.
    pub fn footers(&self) -> Arc<FileMetadataCache> {
        Arc::clone(&self.footers)
    }
}

/// Unlike in DataFusion's registry, this includes the user name, where Azure has its container.
fn origin(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

impl ObjectStoreRegistry for Stores {
    fn register_store(
        &self,
        url: &Url,
        store: Arc<dyn ObjectStore>,
    ) -> Option<Arc<dyn ObjectStore>> {
        self.by_origin.lock().insert(origin(url).into(), store)
    }

    fn get_store(&self, url: &Url) -> Result<Arc<dyn ObjectStore>> {
        let mut stores = self.by_origin.lock();
        if let Some(store) = stores.get(origin(url)) {
            return Ok(Arc::clone(store));
        }
        let store = open(url, &Options::new(), self.footers())?;
        stores.insert(origin(url).into(), Arc::clone(&store));
        Ok(store)
    }
}

/// The store of `url`, with `options` over those in the environment.
pub(crate) fn open(
    url: &Url,
    options: &Options,
    footers: Arc<FileMetadataCache>,
) -> Result<Arc<dyn ObjectStore>> {
    let origin = origin(url);
    let service = Service::of(url.scheme());
    let is_foreign =
        |name: &&String| service.is_none_or(|service| !name.starts_with(service.prefix()));
    match (options.keys().find(is_foreign), service) {
        (Some(name), _) => plan_err!("the option '{name}' does not apply to {origin}"),
        (None, Some(service)) => {
            Ok(Arc::new(Remote::new(service, origin.into(), options.clone(), footers)))
        }
        (None, None) if origin == "file://" => Ok(Arc::new(LocalFileSystem::new())),
        (None, None) => plan_err!("there is no store for {origin}; use s3, gs, az, http or https"),
    }
}

/// Removes those of a statement's options that are for a store, and not for the file format.
pub(crate) fn take_options(all: &mut Vec<(String, Value)>) -> Options {
    let is_for_store = |(name, _): &mut (String, Value)| {
        let name = name.to_lowercase();
        [Service::S3, Service::Gcs, Service::Azure].iter().any(|one| name.starts_with(one.prefix()))
    };
    let text = |value: Value| value.clone().into_string().unwrap_or_else(|| value.to_string());
    all.extract_if(.., is_for_store)
        .map(|(name, value)| (name.to_lowercase(), text(value)))
        .collect()
}
