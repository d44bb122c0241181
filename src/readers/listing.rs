//! Finds the files that a location names.

use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt};
use globset::GlobMatcher;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use super::location::{Location, Root};

#[derive(Debug, Clone)]
pub(super) struct File {
    pub filename: String,
    pub meta: ObjectMeta,
}

pub(super) struct Lister<'a> {
    pub location: &'a Location,
    pub store: Arc<dyn ObjectStore>,
    pub skip_unreadable: bool,
}

impl Lister<'_> {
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
        if path.as_ref().is_empty() {
            return self.folder(path, None).await;
        }
        match self.store.head(path).await {
            Ok(meta) => Ok(vec![meta]),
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
            listed => listed.map_err(|error| self.failed(error)),
        }
    }

    async fn follow(
        &self,
        path: &Path,
        subfolders: &[GlobMatcher],
    ) -> object_store::Result<Vec<ObjectMeta>> {
        let mut pending = vec![(path.clone(), subfolders)];
        let mut files = Vec::new();
        while let Some((folder, subfolders)) = pending.pop() {
            let level = self.store.list_with_delimiter(Some(&folder)).await?;
            let Some((next, deeper)) = subfolders.split_first() else {
                files.extend(level.objects);
                continue;
            };
            let leads_on =
                |folder: &Path| folder.filename().is_some_and(|name| next.is_match(name));
            pending.extend(
                level.common_prefixes.into_iter().filter(leads_on).map(|folder| (folder, deeper)),
            );
        }
        Ok(files)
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

fn named(root: &Root, found: Vec<ObjectMeta>) -> Vec<File> {
    let file = |meta: ObjectMeta| File { filename: root.filename(&meta.location), meta };
    found.into_iter().map(file).collect()
}
