//! `FROM 'path'`, for a file, a folder or a glob in any store. DataFusion's own takes only local
//! globs, and says of every failure that the table was not found.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytefusion::hosting;
use datafusion::catalog::{DynamicFileCatalog, TableProvider, UrlTableFactory};
use datafusion::common::{internal_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion_cli::catalog::substitute_tilde;
use futures::TryStreamExt;
use object_store::ObjectMeta;
use parking_lot::RwLock;
use url::Url;

pub(crate) fn enable(ctx: &SessionContext) {
    let catalogs = Arc::clone(ctx.state_ref().read().catalog_list());
    let tables = Arc::new(FileTables(ctx.state_weak_ref()));
    ctx.register_catalog_list(Arc::new(DynamicFileCatalog::new(catalogs, tables)));
}

/// What `text` names. As in the readers, a key in a bucket is taken as it is written.
pub(crate) fn url_of(text: &str) -> Result<ListingTableUrl> {
    let has_keys = |scheme: &str| {
        !["file", "http", "https"].iter().any(|other| scheme.eq_ignore_ascii_case(other))
    };
    let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| has_keys(scheme)) else {
        return ListingTableUrl::parse(text);
    };
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let store = Url::parse(&format!("{scheme}://{bucket}"));
    in_store(store.map_err(|error| plan_datafusion_err!("'{text}' is no URL: {error}"))?, key)
}

fn in_store(mut url: Url, key: &str) -> Result<ListingTableUrl> {
    let segments = url.path_segments_mut();
    segments
        .map_err(|()| plan_datafusion_err!("'{key}' has no store"))?
        .clear()
        .extend(key.split('/'));
    ListingTableUrl::try_new(url, None)
}

#[derive(Debug)]
struct FileTables(Weak<RwLock<SessionState>>);

#[async_trait]
impl UrlTableFactory for FileTables {
    async fn try_new(&self, name: &str) -> Result<Option<Arc<dyn TableProvider>>> {
        hosting::check_url(name)?;
        let state = self.0.upgrade().ok_or_else(|| internal_datafusion_err!("the session is gone"));
        let state = state?.read().clone();
        let unreadable = |error: datafusion::error::DataFusionError| {
            error.context(format!("cannot read '{name}' as a table"))
        };
        let config = match name.contains(['*', '?', '[', '{']) {
            true => matching(&state, name).await.map(Some),
            false => at(&state, &substitute_tilde(name.to_owned())).await,
        };
        match config.map_err(unreadable)? {
            Some(config) => {
                let statistics = state.runtime_env().cache_manager.get_file_statistic_cache();
                Ok(Some(Arc::new(ListingTable::try_new(config)?.with_cache(statistics))))
            }
            // Every unknown name comes here, also that of a table yet to be created.
            None if !name.contains('/') => Ok(None),
            None => plan_err!("no Parquet, CSV, JSON or Arrow file matches '{name}'"),
        }
    }
}

/// A file or a folder, in which subfolders named `column=value` are partitions.
async fn at(state: &SessionState, path: &str) -> Result<Option<ListingTableConfig>> {
    let url = url_of(path)?;
    let store = state.runtime_env().object_store(&url)?;
    let mut files = url.list_all_files(state, store.as_ref(), "").await?;
    while let Some(file) = files.try_next().await? {
        if let Some(options) = format_of(state, &file)? {
            let config = ListingTableConfig::new(url.clone()).with_listing_options(options);
            return config
                .infer_partitions_from_path(state)
                .await?
                .infer_schema(state)
                .await
                .map(Some);
        }
    }
    Ok(None)
}

/// The files of a glob, as the readers find them. Markers such as `_SUCCESS` are left out.
async fn matching(state: &SessionState, glob: &str) -> Result<ListingTableConfig> {
    let (store_url, found) = hosting::list(state, glob).await?;
    let (mut chosen, mut files) = (None::<ListingOptions>, Vec::new());
    for file in found.into_iter().filter(|file| file.meta.size > 0) {
        let is_marker =
            file.meta.location.filename().is_some_and(|name| name.starts_with(['_', '.']));
        match (format_of(state, &file.meta)?, &chosen) {
            (None, _) if is_marker => continue,
            (None, _) => return plan_err!("the name of '{}' tells no format", file.filename),
            (Some(own), Some(first)) if own.file_extension != first.file_extension => {
                return plan_err!(
                    "'{}' is not {}, as others are",
                    file.filename,
                    first.file_extension
                );
            }
            (own, _) => chosen = own,
        }
        files.push(file.meta);
    }
    let Some(options) = chosen else { return plan_err!("only empty files match") };
    let store = state.runtime_env().object_store(&store_url)?;
    let schema = options.format.infer_schema(state, &store, &files).await?;
    let url = |file: &ObjectMeta| in_store(Url::clone(store_url.as_ref()), file.location.as_ref());
    let config =
        ListingTableConfig::new_with_multi_paths(files.iter().map(url).collect::<Result<_>>()?);
    Ok(config.with_listing_options(options).with_schema(schema))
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
