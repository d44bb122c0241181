//! What tells one state of a file from any other, so that the cache never gives stale rows.

use std::fs::File;

use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use object_store::{GetOptions, GetResultPayload, ObjectMeta};

/// It asks the store, since an app's listing may be old. `None` if the file is no longer the one that
/// was planned, or if a change could go unseen.
pub(super) async fn of(
    runtime: &RuntimeEnv,
    url: &ObjectStoreUrl,
    planned: &ObjectMeta,
) -> Option<String> {
    let (store, is_local) =
        (runtime.object_store(url).ok()?, *url == ObjectStoreUrl::local_filesystem());
    let options = if is_local {
        GetOptions::new().with_range(Some(0..1))
    } else {
        GetOptions::new().with_head(true)
    };
    let found = store.get_opts(&planned.location, options).await.ok()?;
    let ObjectMeta { size, last_modified, e_tag, version, .. } = found.meta;
    let tag = e_tag?;
    let is_planned =
        planned.e_tag.as_ref().is_none_or(|own| own.trim_matches('"') == tag.trim_matches('"'));
    let changed = match &found.payload {
        GetResultPayload::File(file, _) => last_change(file)?,
        GetResultPayload::Stream(_) => 0,
    };
    (is_planned && size == planned.size)
        .then(|| format!("{store} {size} {tag} {version:?} {last_modified} {changed}"))
}

/// In nanoseconds. Unlike the time of modification, no program can set it back.
#[cfg(unix)]
fn last_change(file: &File) -> Option<i128> {
    use std::os::unix::fs::MetadataExt;
    use std::time::UNIX_EPOCH;

    const SECOND: i128 = 1_000_000_000;
    let found = file.metadata().ok()?;
    let changed = i128::from(found.ctime()) * SECOND + i128::from(found.ctime_nsec());
    // A change within the same tick of the file system's clock would leave that as it is.
    let tick = if found.ctime_nsec() == 0 { 2 * SECOND } else { SECOND / 50 };
    (changed.abs_diff(UNIX_EPOCH.elapsed().ok()?.as_nanos() as i128) > tick as u128)
        .then_some(changed)
}

#[cfg(not(unix))]
fn last_change(_: &File) -> Option<i128> {
    Some(0)
}
