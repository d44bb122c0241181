//! Lists the objects of a store.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use globset::GlobMatcher;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStore, ObjectStoreExt, Result};

use super::{Cause, File};
use crate::readers::location::{Location, Pattern, Root};

const CONCURRENT_LISTINGS: usize = 16;

pub(super) async fn list(
    store: &dyn ObjectStore,
    location: &Location,
    root: Root,
    pattern: Option<Pattern>,
) -> Result<Vec<File>, Cause> {
    let path = root.in_store()?;
    if pattern.is_none() && !path.is_root() && !location.is_remote_folder() {
        match store.head(&path).await {
            Ok(meta) => return Ok(vec![File { filename: root.filename(""), meta }]),
            // Few web servers can list, and one that cannot would be asked again and again.
            Err(Error::NotFound { .. }) if location.is_web() => return Ok(Vec::new()),
            Err(Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let listed = match pattern.as_ref().and_then(|pattern| pattern.folders.as_deref()) {
        None => store.list(Some(&path)).try_collect().await?,
        Some(folders) => descend(store, &path, folders).await?,
    };
    let matching = |meta: ObjectMeta| {
        let key = meta.location.as_ref();
        let relative = key.strip_prefix(path.as_ref()).unwrap_or(key).trim_start_matches('/');
        let filename = root.filename(relative);
        let is_wanted = pattern.as_ref().is_none_or(|pattern| pattern.files.is_match(relative));
        is_wanted.then_some(File { filename, meta })
    };
    Ok(without_folder_markers(listed, &path).into_iter().filter_map(matching).collect())
}

/// The objects in the subfolders that match, level by level.
async fn descend(
    store: &dyn ObjectStore,
    root: &Path,
    levels: &[GlobMatcher],
) -> Result<Vec<ObjectMeta>> {
    let list = |folder: Path| async move { store.list_with_delimiter(Some(&folder)).await };
    let contents = |folders| stream::iter(folders).map(list).buffered(CONCURRENT_LISTINGS);
    let mut folders = vec![root.clone()];
    for level in levels {
        folders = contents(folders).map_ok(|listed| listed.common_prefixes).try_concat().await?;
        folders.retain(|folder| folder.filename().is_some_and(|name| level.is_match(name)));
    }
    contents(folders).map_ok(|listed| listed.objects).try_concat().await
}

/// A console makes a folder as an empty object `name/`, which a listing gives as `name`.
fn without_folder_markers(mut files: Vec<ObjectMeta>, root: &Path) -> Vec<ObjectMeta> {
    let mut folders = HashSet::from([root.to_string()]);
    for path in files.iter().map(|file| file.location.as_ref()) {
        for (end, _) in path.rmatch_indices('/') {
            if !folders.insert(path[..end].to_owned()) {
                break;
            }
        }
    }
    files.retain(|file| file.size > 0 || !folders.contains(file.location.as_ref()));
    files
}
