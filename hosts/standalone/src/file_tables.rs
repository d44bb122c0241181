//! `FROM 'path'`, for a file, a folder or a glob in any store. DataFusion's own takes only local
//! globs, and says of every failure that the table was not found.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytefusion::hosting;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::{internal_datafusion_err, plan_err};
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};
use parking_lot::RwLock;

use crate::places::{is_glob, url_of, url_of_file};

pub(crate) fn enable(ctx: &SessionContext) {
    let catalogs = Arc::clone(ctx.state_ref().read().catalog_list());
    let tables = Arc::new(FileTables(ctx.state_weak_ref()));
    ctx.register_catalog_list(Arc::new(DynamicFileCatalog::new(catalogs, tables)));
}

#[derive(Debug)]
struct FileTables(Weak<RwLock<SessionState>>);

#[async_trait]
impl UrlTableFactory for FileTables {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        hosting::check_url(name)?;
        let state = self.0.upgrade().ok_or_else(|| internal_datafusion_err!("the session is gone"));
        let state = state?.read().clone();
        let config = match is_glob(name) {
            true => matching(&state, name).await,
            false => at(&state, name).await,
        };
        match config {
            Ok(Some(config)) => {
                let statistics = state.runtime_env().cache_manager.get_file_statistic_cache();
                Ok(Some(Arc::new(ListingTable::try_new(config)?.with_cache(statistics))))
            }
            // Every unknown name comes here, also that of a table yet to be created.
            Ok(None) if !name.contains('/') => Ok(None),
            Err(_) if !name.contains(['/', '.']) && !is_glob(name) => Ok(None),
            Ok(None) => plan_err!("no Parquet, CSV, JSON or Arrow file matches '{name}'"),
            Err(error) => Err(error.context(format!("cannot read '{name}' as a table"))),
        }
    }
}

/// A file or a folder, in which subfolders named `column=value` are partitions.
async fn at(state: &SessionState, path: &str) -> Result<Option<ListingTableConfig>> {
    let url = url_of(path)?;
    let store = state.runtime_env().object_store(&url)?;
    if url.scheme().starts_with("http") && !url.is_collection() {
        // Otherwise a missing file is taken for a folder, which few web servers can list.
        if let Err(object_store::Error::NotFound { .. }) = store.head(url.prefix()).await {
            return Ok(None);
        }
    }
    let files = url.list_all_files(state, store.as_ref(), "").await?.try_collect().await?;
    let Some((options, _)) = of_one_format(state, files, url.prefix())? else { return Ok(None) };
    let config = ListingTableConfig::new(url).with_listing_options(options);
    config.infer_partitions_from_path(state).await?.infer_schema(state).await.map(Some)
}

/// The files of a glob, as the readers find them.
async fn matching(state: &SessionState, glob: &str) -> Result<Option<ListingTableConfig>> {
    let (store_url, found) = hosting::list(state, glob).await?;
    let files = found.into_iter().map(|file| file.meta).collect();
    let Some((options, files)) = of_one_format(state, files, &Path::default())? else {
        return Ok(None);
    };
    let store = state.runtime_env().object_store(&store_url)?;
    let schema = options.format.infer_schema(state, &store, &files).await?;
    let urls = files.iter().map(|file| url_of_file(&store_url, file)).collect::<Result<_>>()?;
    let config = ListingTableConfig::new_with_multi_paths(urls);
    Ok(Some(config.with_listing_options(options).with_schema(schema)))
}

/// The format of `files`, and those that have it. Empty files do not count, nor do markers such as
/// `_SUCCESS`, unless one was `asked` for.
fn of_one_format(
    state: &SessionState,
    mut files: Vec<ObjectMeta>,
    asked: &Path,
) -> Result<Option<(ListingOptions, Vec<ObjectMeta>)>> {
    let is_marker = |path: &Path| path.filename().is_some_and(|name| name.starts_with(['_', '.']));
    files.retain(|file| &file.location == asked || (file.size > 0 && !is_marker(&file.location)));
    let (mut chosen, mut kept, mut others) = (None::<ListingOptions>, Vec::new(), Vec::new());
    for file in files {
        match (format_of(state, &file)?, &chosen) {
            (None, _) => others.push(file.location),
            (Some(own), Some(first)) if own.file_extension != first.file_extension => {
                return plan_err!(
                    "'{}' is not {}, as others are",
                    file.location,
                    first.file_extension
                );
            }
            (own, _) => {
                chosen = own;
                kept.push(file);
            }
        }
    }
    if let (Some(_), [first, ..]) = (&chosen, &others[..]) {
        log::warn!(
            "leaving out files whose names tell no format, such as '{first}' ({} in all)",
            others.len()
        );
    }
    Ok(chosen.map(|options| (options, kept)))
}

/// How to read files that are named like this one, if that tells.
fn format_of(state: &SessionState, file: &ObjectMeta) -> Result<Option<ListingOptions>> {
    let (mut extension, compression) =
        ListingTableConfig::infer_file_extension_and_compression_type(file.location.as_ref())?;
    let Some(factory) = state.get_file_format_factory(&extension) else { return Ok(None) };
    let mut options = HashMap::new();
    if let Some(compression) = compression {
        extension = format!("{extension}.{compression}");
        options.insert("format.compression".to_owned(), compression);
    }
    Ok(Some(ListingOptions::new(factory.create(state, &options)?).with_file_extension(extension)))
}
