//! The names of the files that a statement writes into a folder. They come from data, such as an
//! archive's members, so none may lead out of the folder or take another's place.

use std::collections::HashSet;
use std::io::ErrorKind;

use datafusion::datasource::listing::ListingTableUrl;
use object_store::path::Path;

use super::disk;

/// What common file systems allow. Otherwise it would be found only as the files are published.
const MAX_LOCAL_PART_BYTES: usize = 255;

pub(super) struct Names {
    folder: Path,
    is_local: bool,
    files: HashSet<Path>,
    folders: HashSet<Path>,
}

impl Names {
    pub fn new(folder: &ListingTableUrl) -> Self {
        let (files, folders) = Default::default();
        Self {
            folder: folder.prefix().clone(),
            is_local: folder.scheme() == "file",
            files,
            folders,
        }
    }

    /// The path for a name, or why it has none.
    pub fn claim(&mut self, name: &str) -> Result<Path, String> {
        let is_separator = |c| c == '/' || c == '\\';
        let has_drive = cfg!(windows) && name.contains(':');
        if name.starts_with(is_separator)
            || has_drive
            || name.split(is_separator).any(|part| part == "..")
        {
            return Err("it would leave the folder".into());
        }
        if matches!(name.rsplit('/').next(), Some("" | ".")) {
            return Err("it names no file".into());
        }
        if name.contains(|c: char| c.is_ascii_control()) {
            return Err("it has a control character".into());
        }
        let (mut path, mut parts) = (
            self.folder.clone(),
            name.split('/').filter(|part| !matches!(*part, "" | ".")).peekable(),
        );
        while let Some(part) = parts.next() {
            path = Path::parse(format!("{path}/{part}")).map_err(|error| error.to_string())?;
            let is_file = parts.peek().is_none();
            if is_file && self.files.contains(&path) {
                return Err("two rows have this name".into());
            }
            let (same, other) = if is_file {
                (&mut self.files, &self.folders)
            } else {
                (&mut self.folders, &self.files)
            };
            if other.contains(&path) {
                return Err(format!("'{part}' would be both a file and a folder"));
            }
            if same.insert(path.clone()) && self.is_local {
                check_on_disk(&path, part, is_file)?;
            }
        }
        Ok(path)
    }
}

fn check_on_disk(path: &Path, part: &str, is_file: bool) -> Result<(), String> {
    if part.len() > MAX_LOCAL_PART_BYTES {
        return Err(format!("a part of it has more than {MAX_LOCAL_PART_BYTES} bytes"));
    }
    match disk::path_of(path).symlink_metadata() {
        Ok(found) if found.is_symlink() => {
            Err(format!("'{part}' is a link, which could leave the folder"))
        }
        Ok(found) if is_file && !found.is_file() => {
            Err(format!("'{part}' exists, and is no regular file"))
        }
        Ok(found) if !is_file && !found.is_dir() => {
            Err(format!("'{part}' exists, and is no folder"))
        }
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.to_string()),
        _ => Ok(()),
    }
}
