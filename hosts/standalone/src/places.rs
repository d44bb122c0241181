//! Paths and URLs as users write them, turned into DataFusion's.

use std::path::{Path, absolute, is_separator};

use bytefusion::hosting::{check_url, keeping_escaped_slashes};
use datafusion::common::plan_datafusion_err;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion_cli::catalog::substitute_tilde;
use object_store::ObjectMeta;
use url::Url;

pub(crate) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// What `text` names, never as a glob. As in the readers, a key in a bucket has no escapes.
pub(crate) fn url_of(text: &str) -> Result<ListingTableUrl> {
    check_url(text)?;
    let Some((scheme, rest)) = text.split_once("://") else { return local(text) };
    match scheme.to_ascii_lowercase().as_str() {
        "file" => return ListingTableUrl::parse(text),
        "http" | "https" => return ListingTableUrl::parse(keeping_escaped_slashes(text)),
        _ => {}
    }
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let store = Url::parse(&format!("{scheme}://{bucket}"));
    in_store(store.map_err(|error| plan_datafusion_err!("'{text}' is no URL: {error}"))?, key)
}

pub(crate) fn url_of_file(store: &ObjectStoreUrl, file: &ObjectMeta) -> Result<ListingTableUrl> {
    in_store(Url::clone(store.as_ref()), file.location.as_ref())
}

fn local(text: &str) -> Result<ListingTableUrl> {
    let text = if text.starts_with("~/") { substitute_tilde(text.into()) } else { text.into() };
    let url = match text.ends_with(is_separator) || Path::new(&text).is_dir() {
        true => Url::from_directory_path(absolute(&text)?),
        false => Url::from_file_path(absolute(&text)?),
    };
    // Parsing resolves `..`.
    ListingTableUrl::parse(url.map_err(|()| plan_datafusion_err!("'{text}' is no path"))?)
}

fn in_store(mut url: Url, key: &str) -> Result<ListingTableUrl> {
    let segments = url.path_segments_mut();
    segments
        .map_err(|()| plan_datafusion_err!("'{key}' has no store"))?
        .clear()
        .extend(key.split('/'));
    ListingTableUrl::try_new(url, None)
}
