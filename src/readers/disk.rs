//! The names of local files. object_store has none for a file with a control character in its name,
//! with bytes that are not UTF-8, or with `#` and digits at its end. So the readers list and open
//! local files themselves, and keep each one's path percent-encoded as its location.

use std::path::{Path, PathBuf};

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use url::Url;

/// Whether it is the whole file system. An app may have put a store of its own in that place, to
/// confine or to watch what is read, and then the readers use that store.
pub(super) fn is_disk(store: &dyn ObjectStore) -> bool {
    store.to_string() == LocalFileSystem::new().to_string()
}

/// `path` is absolute, and has no `.` or `..`.
pub(super) fn location_of(path: &Path) -> object_store::path::Path {
    let url = Url::from_file_path(path).expect("the path is absolute");
    object_store::path::Path::parse(url.path()).expect("a URL's path has only plain segments")
}

pub(super) fn path_of(location: &object_store::path::Path) -> PathBuf {
    let url = Url::parse(&format!("file:///{location}"));
    // A last name such as `C:` comes back with a slash after it.
    url.ok().and_then(|url| url.to_file_path().ok()).unwrap_or_default().components().collect()
}

pub(super) fn text_of(path: &Path) -> String {
    bytefusion_kernels::escaped_name(path.as_os_str().as_encoded_bytes())
}
