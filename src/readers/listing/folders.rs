//! Lists the regular files in a local folder.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use datafusion::common::runtime::SpawnedTask;
use futures::channel::oneshot;
use object_store::ObjectMeta;

use super::{Cause, File};
use crate::Settings;
use crate::readers::disk;
use crate::readers::location::{Pattern, Root};

pub(super) async fn list(
    root: Root,
    pattern: Option<Pattern>,
    settings: Settings,
) -> Result<Vec<File>, Cause> {
    let (query, _is_waiting) = oneshot::channel::<()>();
    let walk = move || {
        let (queue, subfolders, files) = Default::default();
        Walk { root, pattern, settings, queue, subfolders, files }.run(|| query.is_canceled())
    };
    SpawnedTask::spawn_blocking(walk).join().await?
}

struct Walk {
    root: Root,
    pattern: Option<Pattern>,
    settings: Settings,
    /// Links come last, so that a folder in a loop is listed under its own name.
    queue: VecDeque<Folder>,
    /// What each folder that was read leads to, all by their paths without links.
    subfolders: HashMap<PathBuf, Vec<PathBuf>>,
    files: Vec<File>,
}

#[derive(Default)]
struct Folder {
    /// The way from the root, which may go through links.
    relative: PathBuf,
    /// Its path without links.
    real: PathBuf,
    /// The same of the folder in which it was found.
    parent: PathBuf,
}

impl Walk {
    fn run(mut self, is_abandoned: impl Fn() -> bool) -> Result<Vec<File>, Cause> {
        let real = PathBuf::from(&self.root.path);
        let metadata = real.metadata()?;
        if !metadata.is_dir() {
            let named = self.pattern.is_none().then(|| self.file(Path::new(""), &real, &metadata));
            return Ok(named.into_iter().collect());
        }
        self.queue.push_back(Folder { real, ..Folder::default() });
        while let Some(folder) = self.queue.pop_front().filter(|_| !is_abandoned()) {
            if !self.closes_loop(&folder) {
                self.read(&folder)?;
            }
        }
        Ok(self.files)
    }

    /// Whether the folder was read before and leads back to where it was now found. A pattern that
    /// bounds the depth ends by itself, and takes every way that it spells.
    fn closes_loop(&self, folder: &Folder) -> bool {
        if self.pattern.as_ref().is_some_and(|pattern| pattern.folders.is_some()) {
            return false;
        }
        let (mut reached, mut ahead) = (HashSet::new(), vec![&folder.real]);
        while let Some(next) = ahead.pop() {
            if *next == folder.parent {
                return true;
            }
            if reached.insert(next) {
                ahead.extend(self.subfolders.get(next).into_iter().flatten());
            }
        }
        false
    }

    fn read(&mut self, folder: &Folder) -> Result<(), Cause> {
        let entries = fs::read_dir(&folder.real).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.or_else(|error| self.unreadable(&folder.relative, error))?;
        entries.sort_by_cached_key(DirEntry::file_name);
        let mut subfolders = Vec::new();
        for entry in entries {
            let relative = folder.relative.join(entry.file_name());
            let subfolder = self.take(folder, &entry, &relative);
            subfolders.extend(subfolder.or_else(|error| self.unreadable(&relative, error))?);
        }
        self.subfolders.insert(folder.real.clone(), subfolders);
        Ok(())
    }

    /// Keeps a file, or queues a folder and returns its real path, if the pattern wants it.
    fn take(
        &mut self,
        folder: &Folder,
        entry: &DirEntry,
        relative: &Path,
    ) -> io::Result<Option<PathBuf>> {
        let kind = entry.file_type()?;
        let pattern = self.pattern.as_ref();
        let as_file = !kind.is_dir() && pattern.is_none_or(|them| them.files.is_match(relative));
        let as_folder = !kind.is_file() && pattern.is_none_or(|them| them.may_enter(relative));
        if !(as_file || as_folder) || (kind.is_symlink() && !self.settings.follow_links) {
            return Ok(None);
        }
        let path = entry.path();
        let metadata = match path.metadata() {
            Ok(metadata) => metadata,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
            // A link to nothing or to itself, or a file that was just deleted.
            Err(error) if kind.is_symlink() || error.kind() == ErrorKind::NotFound => {
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        if metadata.is_file() && as_file {
            self.files.push(self.file(relative, &path, &metadata));
        }
        if !(metadata.is_dir() && as_folder) {
            return Ok(None);
        }
        let real = if kind.is_symlink() { path.canonicalize()? } else { path };
        let found =
            Folder { relative: relative.into(), real: real.clone(), parent: folder.real.clone() };
        if kind.is_symlink() {
            self.queue.push_back(found)
        } else {
            self.queue.push_front(found)
        }
        Ok(Some(real))
    }

    fn file(&self, relative: &Path, path: &Path, metadata: &Metadata) -> File {
        let meta = ObjectMeta {
            location: disk::location_of(path),
            last_modified: metadata.modified().map(Into::into).unwrap_or_default(),
            size: metadata.len(),
            e_tag: None,
            version: None,
        };
        File { filename: self.root.filename(&disk::text_of(relative)), meta }
    }

    /// Fails, or warns and gives nothing.
    fn unreadable<T: Default>(&self, relative: &Path, error: io::Error) -> Result<T, Cause> {
        let name = self.root.filename(&disk::text_of(relative));
        if !self.settings.skip_unreadable {
            return Err(format!("'{name}': {error}").into());
        }
        log::warn!("skipping '{name}': {error}");
        Ok(T::default())
    }
}
