//! The data files that a folder has before a statement writes to it.

use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::error::{DataFusionError, Result};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error, ObjectStore};

use super::CONCURRENT_FILES;
use crate::formats::{Format, is_marker};

/// What becomes of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Earlier {
    Kept,
    WarnedOf,
    Removed,
    /// The rows name their files, which take the place of any that have those names.
    Overwritten,
}

impl Earlier {
    /// Those to remove once the new files stand.
    pub async fn settle(
        self,
        store: &dyn ObjectStore,
        config: &FileSinkConfig,
    ) -> Result<Vec<Path>> {
        let folder = &config.table_paths[0];
        let is_one_file = config.table_partition_cols.is_empty()
            && config.file_output_mode.single_file_output(folder);
        if is_one_file || matches!(self, Self::Kept | Self::Overwritten) {
            return Ok(Vec::new());
        }
        let files = data_files(store, folder.prefix(), self == Self::WarnedOf).await;
        if self == Self::WarnedOf {
            // Whoever may write to a folder but not list it gets no warning.
            if files.is_ok_and(|files| !files.is_empty()) {
                log::warn!(
                    "{folder} already has data files, and the new ones are added to them; OPTIONS \
                     (overwrite true) replaces them, and (overwrite false) adds without this warning"
                );
            }
            return Ok(Vec::new());
        }
        let context = format!("cannot overwrite {folder}");
        let mut files = files.map_err(|error| DataFusionError::from(error).context(context))?;
        let kind = |name: &str| Format::of(name).map(|(format, _)| format.name);
        let written = kind(&format!("new.{}", config.file_extension));
        files.retain(|file| kind(file.as_ref()) == written);
        Ok(files)
    }
}

/// Those that `FROM` reads in the folder and in its partitions.
async fn data_files(
    store: &dyn ObjectStore,
    folder: &Path,
    is_any_enough: bool,
) -> Result<Vec<Path>, Error> {
    let list = |folder: Path| async move { store.list_with_delimiter(Some(&folder)).await };
    let is_data = |name: &str| !is_marker(name) && Format::of(name).is_some();
    let is_partition = |folder: &Path| folder.filename().is_some_and(|name| name.contains('='));
    let (mut folders, mut files) = (vec![folder.clone()], Vec::new());
    while !folders.is_empty() {
        let level = stream::iter(std::mem::take(&mut folders));
        let mut listings = level.map(list).buffer_unordered(CONCURRENT_FILES);
        while let Some(listing) = listings.try_next().await? {
            let paths = listing.objects.into_iter().map(|file| file.location);
            files.extend(paths.filter(|path| path.filename().is_some_and(is_data)));
            folders.extend(listing.common_prefixes.into_iter().filter(is_partition));
            if is_any_enough && !files.is_empty() {
                return Ok(files);
            }
        }
    }
    Ok(files)
}
