//! Files that are written but cannot yet be seen. A local or large one is an upload that lacks only
//! its completion. Any other waits in memory, where DataFusion's writer has kept it until now.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, future};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};
use parking_lot::Mutex;
use url::Url;

use super::{CONCURRENT_FILES, disk};

/// A store that is written to.
#[derive(Debug, Clone)]
pub(super) struct Place {
    store: Arc<dyn ObjectStore>,
    is_local: bool,
}

impl Place {
    pub fn new(store: Arc<dyn ObjectStore>, url: &Url) -> Self {
        Self { store, is_local: url.scheme() == "file" }
    }

    /// Goes on past a file that cannot be deleted.
    async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let delete = |path: Path| async move {
            match self.store.delete(&path).await {
                Ok(()) if self.is_local => disk::remove_empty_partitions(&path),
                Ok(()) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Some(format!("'{path}' cannot be removed: {error}")),
            }
            None
        };
        let outcomes = stream::iter(paths).map(delete).buffer_unordered(CONCURRENT_FILES);
        let failures: Vec<_> = outcomes.filter_map(future::ready).collect().await;
        let [first, ..] = &failures[..] else { return Ok(()) };
        let source = format!("{first} ({} in all)", failures.len()).into();
        Err(Error::Generic { store: "upload", source })
    }
}

/// The files of one statement.
#[derive(Debug, Default)]
pub(super) struct Staged {
    /// `None` once the statement has ended. Its writers may take a moment to stop.
    files: Mutex<Option<Vec<Arc<File>>>>,
    /// Why the store first refused an upload, which DataFusion's writers do not always pass on.
    refusal: Mutex<Option<Error>>,
    replaced: Mutex<Option<(Place, Vec<Path>)>>,
    /// Whether, where there are several, none takes the place of an older one.
    has_new_names: bool,
}

#[derive(Debug)]
struct File {
    store: Arc<dyn ObjectStore>,
    path: Path,
    /// `None` once it is published or discarded.
    content: Mutex<Option<Content>>,
}

#[derive(Debug)]
enum Content {
    Held(Vec<PutPayload>),
    Uploaded(Box<dyn MultipartUpload>),
}

impl Staged {
    pub fn new(has_new_names: bool) -> Self {
        Self { files: Mutex::new(Some(Vec::new())), has_new_names, ..Self::default() }
    }

    pub fn in_front_of(self: &Arc<Self>, place: Place) -> Arc<dyn ObjectStore> {
        Arc::new(Store { real: place.store, is_local: place.is_local, staged: Arc::clone(self) })
    }

    /// These are deleted once all new files stand.
    pub fn replace(&self, place: Place, earlier: Vec<Path>) {
        *self.replaced.lock() = Some((place, earlier));
    }

    /// Keeps `error`, and gives one that says the same.
    fn refused(&self, error: Error) -> Error {
        let source = error.to_string().into();
        self.refusal.lock().get_or_insert(error);
        Error::Generic { store: "upload", source }
    }

    /// Publishes all files, or none if one fails or they cease to be wanted.
    pub async fn end(&self, is_wanted: impl Fn() -> bool) -> Result<()> {
        let files = self.files.lock().take().unwrap_or_default();
        let (mut failure, mut published) = (self.refusal.lock().take(), Vec::new());
        for files in files.chunks(CONCURRENT_FILES) {
            if failure.is_some() || !is_wanted() {
                break;
            }
            let outcomes = future::join_all(files.iter().map(|file| file.publish())).await;
            for (file, outcome) in files.iter().zip(outcomes) {
                match outcome {
                    Ok(()) => published.push(Arc::clone(file)),
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
        }
        if published.len() < files.len() {
            // One that may have replaced another stays, or both would be lost.
            published.retain(|_| self.has_new_names);
            let undo = |undone: Result<()>, file: &File| {
                undone.unwrap_or_else(|error| log::warn!("cannot remove '{}': {error}", file.path))
            };
            let delete =
                |file: Arc<File>| async move { undo(file.store.delete(&file.path).await, &file) };
            let discard = |file: Arc<File>| async move { undo(file.discard().await, &file) };
            stream::iter(published).for_each_concurrent(CONCURRENT_FILES, delete).await;
            stream::iter(files).for_each_concurrent(CONCURRENT_FILES, discard).await;
            return failure.map_or(Ok(()), Err);
        }
        failure.map_or(Ok(()), Err)?;
        // With files published the statement is done, even if nobody waits for it any more.
        let replaced = self.replaced.lock().take().filter(|_| !files.is_empty() || is_wanted());
        let Some((place, earlier)) = replaced else { return Ok(()) };
        place.delete(earlier).await
    }
}

impl File {
    async fn publish(&self) -> Result<()> {
        let content = self.content.lock().take();
        match content {
            Some(Content::Held(parts)) => {
                self.store.put(&self.path, parts.into_iter().flatten().collect()).await.map(drop)
            }
            Some(Content::Uploaded(mut upload)) => {
                let completed = upload.complete().await.map(drop);
                *self.content.lock() = completed.is_err().then_some(Content::Uploaded(upload));
                completed
            }
            None => Ok(()),
        }
    }

    async fn discard(&self) -> Result<()> {
        let content = self.content.lock().take();
        match content {
            Some(Content::Uploaded(mut upload)) => upload.abort().await,
            _ => Ok(()),
        }
    }
}

const UNPUBLISHED: PutResult = PutResult { e_tag: None, version: None };

#[derive(Debug)]
struct Upload(Arc<File>, Arc<Staged>);

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        match &mut *self.0.content.lock() {
            Some(Content::Uploaded(upload)) => {
                let staged = Arc::clone(&self.1);
                return upload.put_part(part).map_err(move |error| staged.refused(error)).boxed();
            }
            Some(Content::Held(parts)) => parts.push(part),
            None => {}
        }
        future::ok(()).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        Ok(UNPUBLISHED)
    }

    async fn abort(&mut self) -> Result<()> {
        self.0.discard().await
    }
}

#[derive(Debug, Clone)]
struct Store {
    real: Arc<dyn ObjectStore>,
    is_local: bool,
    staged: Arc<Staged>,
}

impl Store {
    /// A file that comes too late is discarded at once.
    async fn stage(&self, path: Path, content: Content) -> Result<Arc<File>> {
        let (store, content) = (Arc::clone(&self.real), Mutex::new(Some(content)));
        let file = Arc::new(File { store, path, content });
        if let Some(files) = &mut *self.staged.files.lock() {
            files.push(Arc::clone(&file));
            return Ok(file);
        }
        file.discard().await?;
        Err(too_late())
    }

    async fn begin(self, path: Path, options: PutMultipartOptions) -> Result<Upload> {
        // The process may be about to exit.
        if self.staged.files.lock().is_none() {
            return Err(too_late());
        }
        let upload = match self.is_local {
            true => disk::Upload::create(&path).await.map(|upload| Box::new(upload) as _),
            false => self.real.put_multipart_opts(&path, options).await,
        };
        let content = match upload {
            Ok(upload) => Content::Uploaded(upload),
            // A web server takes a file only whole.
            Err(Error::NotImplemented { .. }) => Content::Held(Vec::new()),
            Err(error) => return Err(self.staged.refused(error)),
        };
        Ok(Upload(self.stage(path, content).await?, self.staged))
    }
}

fn too_late() -> Error {
    Error::Generic { store: "upload", source: "the statement has ended".into() }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.real, f)
    }
}

#[async_trait]
impl ObjectStore for Store {
    async fn put_opts(&self, path: &Path, bytes: PutPayload, _: PutOptions) -> Result<PutResult> {
        if self.is_local {
            self.put_multipart(path).await?.put_part(bytes).await?;
        } else {
            self.stage(path.clone(), Content::Held(vec![bytes])).await?;
        }
        Ok(UNPUBLISHED)
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        // A file that is being made when the query is dropped must be discarded too.
        let begun = crate::clean_up(self.clone().begin(path.clone(), options)).await;
        Ok(Box::new(begun.await??))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.real.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.real.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.real.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.real.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.real.copy_opts(from, to, options).await
    }
}

#[cfg(test)]
mod tests {
    use object_store::local::LocalFileSystem;

    use super::*;

    #[tokio::test]
    async fn a_file_that_is_begun_as_the_statement_is_dropped_is_not_left() {
        let (folder, staged) = (tempfile::tempdir().unwrap(), Arc::new(Staged::new(true)));
        let place = Place::new(Arc::new(LocalFileSystem::new()), &"file:///".parse().unwrap());
        let store = staged.in_front_of(place);
        let path = Path::from_absolute_path(folder.path().join("out.csv")).unwrap();
        for is_under_way in [true, false] {
            assert!(store.put_multipart(&path).now_or_never().is_none());
            if is_under_way {
                tokio::task::yield_now().await;
            }
            staged.end(|| false).await.unwrap();
            crate::cleaned_up().await;
            assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        }
        assert!(store.put_multipart(&path).await.is_err());
    }
}
