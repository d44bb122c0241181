//! Writes a local file as a shell would: through a link, into a pipe, and with the permissions that
//! the file had. Until it is complete, the bytes go to a temporary file.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use object_store::{Error, MultipartUpload, PutPayload, PutResult, Result, UploadPart};
use tempfile::TempPath;

#[derive(Debug)]
pub(super) struct Upload {
    /// As the statement names it.
    name: Arc<Path>,
    /// The file to replace. There is none for a pipe or a device.
    replaced: Option<PathBuf>,
    /// It is opened for each part, since a statement may write more files than can be open.
    temporary: Option<TempPath>,
    length: u64,
}

impl Upload {
    pub async fn create(location: &object_store::path::Path) -> Result<Self> {
        let name: Arc<Path> = path_of(location).into();
        on(Arc::clone(&name), move |_| {
            let old = name.metadata().ok();
            let is_stream = is_stdout(&name) || old.as_ref().is_some_and(|old| !old.is_file());
            let replaced = (!is_stream).then(|| behind_links(&name)).transpose()?;
            let temporary = match &replaced {
                Some(replaced) => beside(replaced, old)?,
                None => tempfile::NamedTempFile::new()?.into_temp_path(),
            };
            Ok(Self { name, replaced, temporary: Some(temporary), length: 0 })
        })
        .await
    }
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        let (temporary, start) = (self.temporary.as_deref().map(PathBuf::from), self.length);
        self.length += part.content_length() as u64;
        let write = move |_: &Path| {
            let mut file = OpenOptions::new().write(true).open(temporary.unwrap_or_default())?;
            file.seek(SeekFrom::Start(start))?;
            part.iter().try_for_each(|bytes| file.write_all(bytes))
        };
        on(Arc::clone(&self.name), write).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let (temporary, replaced) = (self.temporary.take(), self.replaced.take());
        let publish = move |name: &Path| {
            let temporary = temporary.ok_or(ErrorKind::NotFound)?;
            if let Some(replaced) = replaced {
                if let Ok(old) = replaced.metadata() {
                    fs::set_permissions(&temporary, old.permissions())?;
                }
                return Ok(temporary.persist(replaced)?);
            }
            // A pipe may wait for its reader until the process is killed.
            let mut bytes = File::open(&temporary)?;
            drop(temporary);
            let mut stream: Box<dyn Write> = match is_stdout(name) {
                true => Box::new(io::stdout().lock()),
                false => Box::new(OpenOptions::new().write(true).open(name)?),
            };
            io::copy(&mut bytes, &mut stream).and_then(|_| stream.flush())
        };
        on(Arc::clone(&self.name), publish).await.map(|()| PutResult { e_tag: None, version: None })
    }

    async fn abort(&mut self) -> Result<()> {
        self.temporary = None;
        Ok(())
    }
}

/// Removes the folders of partitions above a deleted file, as far as they are empty.
pub(super) fn remove_empty_partitions(deleted: &object_store::path::Path) {
    let is_partition = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='))
    };
    let path = path_of(deleted);
    let _ = path.ancestors().skip(1).take_while(is_partition).try_for_each(fs::remove_dir);
}

pub(super) fn path_of(location: &object_store::path::Path) -> PathBuf {
    Path::new("/").join(location.as_ref())
}

/// It may lead to a file, at a position that only the process's own handle knows.
fn is_stdout(name: &Path) -> bool {
    name == "/dev/stdout"
}

/// Runs `work` off the runtime. Its error names the file.
async fn on<T: Send + 'static>(
    name: Arc<Path>,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let work = move || {
        work(&name).map_err(|error| Error::Generic {
            store: "file",
            source: format!("cannot write '{}': {error}", name.display()).into(),
        })
    };
    tokio::task::spawn_blocking(work).await?
}

/// Where `name` leads, even if no file is there yet.
fn behind_links(name: &Path) -> io::Result<PathBuf> {
    match (name.canonicalize(), name.read_link()) {
        (Err(error), Ok(target)) if error.kind() == ErrorKind::NotFound => {
            behind_links(&name.with_file_name(target))
        }
        (Err(error), Err(_)) if error.kind() == ErrorKind::NotFound => Ok(name.into()),
        (real, _) => real,
    }
}

/// A file that can be renamed to `path`. No table's listing has a name that ends so.
fn beside(path: &Path, old: Option<Metadata>) -> io::Result<TempPath> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".bytefusion-").suffix("#0");
    // In place of an old file, it is private until it gets that one's permissions.
    let Some(old) = old else {
        return Ok(builder.make_in(folder, |name| File::create_new(name))?.into_temp_path());
    };
    let temporary = builder.tempfile_in(folder)?.into_temp_path();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, chown};
        // Not everyone may give a file away.
        let _ = chown(&temporary, None, Some(old.gid()));
        let _ = chown(&temporary, Some(old.uid()), None);
    }
    Ok(temporary)
}
