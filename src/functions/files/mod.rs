#[cfg(feature = "archives")]
mod archive_members;
mod find_files;
mod find_strings;

#[cfg(feature = "archives")]
pub(super) use archive_members::{ARCHIVE_MEMBERS, TRY_ARCHIVE_MEMBERS};
pub(super) use find_files::FIND_FILES;
pub(super) use find_strings::FIND_STRINGS;

const FAMILY: &str = "Files inside files";
