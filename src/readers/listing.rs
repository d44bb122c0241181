//! Finds the files that a location names.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::{StreamExt, TryStreamExt, stream};
use globset::GlobMatcher;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::location::{Location, Root};
use crate::session::SessionOptions;

const CONCURRENT_LISTINGS: usize = 16;

/// A file that a reader has listed.
#[derive(Debug, Clone)]
pub struct File {
    /// Its name as the user would write it.
    pub filename: String,
    /// What the store said of it.
    pub meta: ObjectMeta,
}

/// The files that a reader finds at `path`, and their store.
pub async fn list(session: &dyn Session, path: &str) -> Result<(ObjectStoreUrl, Vec<File>)> {
    let location = Location::parse(path, PathBuf::new())?;
    Ok((location.store_url()?, Lister::new(session, &location)?.files().await?))
}

pub(super) struct Lister<'a> {
    location: &'a Location,
    store: Arc<dyn ObjectStore>,
    pub skip_unreadable: bool,
}

impl<'a> Lister<'a> {
    pub fn new(session: &dyn Session, location: &'a Location) -> Result<Self> {
        let store = session.runtime_env().object_store(location.store_url()?)?;
        let skip_unreadable =
            SessionOptions::of(session.config_options())?.settings.skip_unreadable;
        Ok(Self { location, store, skip_unreadable })
    }

    /// At least one file, ordered by name. The path is tried as a file, then as a folder, and only
    /// then as a glob, so that `report[1].pdf` finds the file of that name.
    pub async fn files(&self) -> Result<Vec<File>> {
        let mut files = Vec::new();
        if let Some(root) = self.location.literal()? {
            files = named(&root, self.file_or_folder(&root.path).await?);
        }
        if files.is_empty()
            && let Some(glob) = self.location.glob()?
            && let Some(root) = &glob.root
        {
            let mut found = self.folder(&root.path, glob.folders.as_deref()).await?;
            found.retain(|meta| glob.matcher.is_match(root.relative(&meta.location)));
            files = named(root, found);
        }
        if files.is_empty() {
            return plan_err!("no file matches '{}'", self.location);
        }
        files.sort_unstable_by(|a, b| a.filename.cmp(&b.filename));
        Ok(files)
    }

    async fn file_or_folder(&self, path: &Path) -> Result<Vec<ObjectMeta>> {
        if path.as_ref().is_empty() || self.location.is_remote_folder() {
            return self.folder(path, None).await;
        }
        match self.store.head(path).await {
            Ok(meta) => Ok(vec![meta]),
            // Few web servers can list, and one that cannot would be asked again and again.
            Err(object_store::Error::NotFound { .. }) if self.location.is_web() => Ok(Vec::new()),
            Err(object_store::Error::NotFound { .. }) => self.folder(path, None).await,
            Err(error) => Err(self.failed(error)),
        }
    }

    /// The files below `path`. Given `subfolders`, it may leave out those that they do not lead to.
    async fn folder(
        &self,
        path: &Path,
        subfolders: Option<&[GlobMatcher]>,
    ) -> Result<Vec<ObjectMeta>> {
        let listed = match subfolders {
            None => self.store.list(Some(path)).try_collect().await,
            Some(subfolders) => self.follow(path, subfolders).await,
        };
        match listed {
            Err(_) if self.skip_unreadable && self.location.is_local() => self.readable(path).await,
            Err(error) => Err(self.failed(error)),
            Ok(files) if self.location.is_local() => Ok(files),
            Ok(files) => Ok(without_folder_markers(files, path)),
        }
    }

    async fn follow(
        &self,
        path: &Path,
        subfolders: &[GlobMatcher],
    ) -> object_store::Result<Vec<ObjectMeta>> {
        let list =
            |folder: Path| async move { self.store.list_with_delimiter(Some(&folder)).await };
        let levels = |folders| stream::iter(folders).map(list).buffered(CONCURRENT_LISTINGS);
        let mut folders = vec![path.clone()];
        for next in subfolders {
            let leads_on =
                |folder: &Path| folder.filename().is_some_and(|name| next.is_match(name));
            folders = levels(folders).map_ok(|level| level.common_prefixes).try_concat().await?;
            folders.retain(leads_on);
        }
        levels(folders).map_ok(|level| level.objects).try_concat().await
    }

    /// Lists a local folder past the entries that cannot be read.
    async fn readable(&self, path: &Path) -> Result<Vec<ObjectMeta>> {
        let (store, path) = (Arc::clone(&self.store), path.clone());
        let walk = SpawnedTask::spawn_blocking(move || {
            // A local listing ends at its first error, unless it was begun outside the runtime.
            let entries = std::thread::spawn(move || store.list(Some(&path))).join().ok()?;
            Some(futures::executor::block_on(entries.collect::<Vec<_>>()))
        });
        let entries = walk.join().await.ok().flatten();
        let entries = entries.ok_or_else(|| self.failed("the listing was interrupted"))?;
        let warn = |error: &object_store::Error| {
            log::warn!("skipping part of '{}': {error}", self.location)
        };
        Ok(entries.into_iter().filter_map(|entry| entry.inspect_err(warn).ok()).collect())
    }

    fn failed(&self, error: impl std::fmt::Display) -> datafusion::error::DataFusionError {
        exec_datafusion_err!("cannot list '{}': {error}", self.location)
    }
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

fn named(root: &Root, found: Vec<ObjectMeta>) -> Vec<File> {
    let file = |meta: ObjectMeta| File { filename: root.filename(&meta.location), meta };
    found.into_iter().map(file).collect()
}
