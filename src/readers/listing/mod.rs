//! Finds the files that a location names.

mod folders;
mod objects;

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use super::disk;
use super::location::{Location, Pattern, Root};
use crate::Settings;
use crate::session::SessionOptions;

/// A file that a reader has listed.
#[derive(Debug, Clone)]
pub struct File {
    /// Its name as the user would write it.
    pub filename: String,
    /// What the store said of it.
    pub meta: ObjectMeta,
}

/// The files at `path` by the names that their store has for them, and that store. A local file
/// that has no such name is an error if it is `needed`, and is left out otherwise.
pub async fn list(
    session: &dyn Session,
    path: &str,
    needed: impl Fn(&str) -> bool,
) -> Result<(ObjectStoreUrl, Vec<File>)> {
    let location = Location::parse(path, PathBuf::new())?;
    let lister = Lister::new(session, &location)?;
    let in_store = |mut file: File| {
        if disk::is_disk(lister.store.as_ref()) {
            file.meta.location = match Path::from_absolute_path(disk::path_of(&file.meta.location))
            {
                Ok(location) => location,
                Err(_) if !needed(&file.filename) => return None,
                Err(_) => {
                    let name = file.filename.escape_debug();
                    return Some(plan_err!(
                        "the name '{name}' has a control character or is not UTF-8; rename the file"
                    ));
                }
            };
        }
        Some(Ok(file))
    };
    let files = lister.files().await?.into_iter().filter_map(in_store).collect::<Result<_>>()?;
    Ok((location.store_url()?, files))
}

pub(super) struct Lister<'a> {
    location: &'a Location,
    store: Arc<dyn ObjectStore>,
    pub settings: Settings,
}

impl<'a> Lister<'a> {
    pub fn new(session: &dyn Session, location: &'a Location) -> Result<Self> {
        let store = session.runtime_env().object_store(location.store_url()?)?;
        let settings = SessionOptions::of(session.config_options())?.settings;
        Ok(Self { location, store, settings })
    }

    /// At least one file, ordered by name. The path is tried as a file, then as a folder, and only
    /// then as a glob, so that `report[1].pdf` finds the file of that name.
    pub async fn files(&self) -> Result<Vec<File>> {
        let mut files = self.below(self.location.literal()?, None).await?;
        if files.is_empty()
            && let Some((root, pattern)) = self.location.glob()?
        {
            files = self.below(root, Some(pattern)).await?;
        }
        if files.is_empty() {
            return plan_err!("no file matches '{}'", self.location);
        }
        files.sort_unstable_by(|a, b| a.filename.cmp(&b.filename));
        Ok(files)
    }

    /// Without a pattern, `root` may also be a file.
    async fn below(&self, root: Option<Root>, pattern: Option<Pattern>) -> Result<Vec<File>> {
        let Some(root) = root else { return Ok(Vec::new()) };
        let found = match disk::is_disk(self.store.as_ref()) {
            true => folders::list(root, pattern, self.settings.clone()).await,
            false => objects::list(self.store.as_ref(), self.location, root, pattern).await,
        };
        found.map_err(|cause| exec_datafusion_err!("cannot list '{}': {cause}", self.location))
    }
}

/// Why a listing failed.
type Cause = Box<dyn std::error::Error + Send + Sync>;
