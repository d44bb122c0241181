//! Where the bytes of one file's pages come from.
//!
//! A local file is only opened, so that a page is copied once: from the kernel's cache to the memory
//! that a device reads. From any other store, a part of the column chunk is fetched at a time.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

use bytefusion_kernels::pages::Storage;
use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use object_store::{GetOptions, GetResultPayload, ObjectMeta};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Large enough that the wait for a request's first byte is a small part of its time.
const FETCH_BYTES: u64 = 16 << 20;

/// A file stays open while a window has one of its pages, and a process may get only 256 open
/// files. Past this many, local files are fetched too.
static OPEN_FILES: Semaphore = Semaphore::const_new(128);

enum Contents {
    Local { file: File, _place: SemaphorePermit<'static> },
    Fetched { start: u64, bytes: Bytes },
}

struct Stored {
    name: Arc<str>,
    contents: Contents,
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Storage for Stored {
    fn read(&self, at: u64, into: &mut [u8]) -> io::Result<()> {
        match &self.contents {
            Contents::Local { file, .. } => read_at(file, at, into),
            Contents::Fetched { start, bytes } => {
                io::Read::read_exact(&mut bytes.get((at - start) as usize..).unwrap_or(&[]), into)
            }
        }
    }
}

#[cfg(unix)]
fn read_at(file: &File, at: u64, into: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, into, at)
}

#[cfg(not(unix))]
fn read_at(_: &File, _: u64, _: &mut [u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) struct Fetcher {
    pub reader: Box<dyn AsyncFileReader + Send>,
    /// The file and the column, for errors.
    pub name: Arc<str>,
    /// What is at hand, and which bytes of the file that has.
    held: Option<(Arc<Stored>, Range<u64>)>,
}

impl Fetcher {
    pub fn new(reader: Box<dyn AsyncFileReader + Send>, name: Arc<str>) -> Self {
        Self { reader, name, held: None }
    }

    /// Opens the file itself, if it is a local one.
    pub async fn open(&mut self, runtime: &RuntimeEnv, url: &ObjectStoreUrl, object: &ObjectMeta) {
        let is_local = cfg!(unix) && *url == ObjectStoreUrl::local_filesystem();
        let Some(store) = runtime.object_store(url).ok().filter(|_| is_local) else { return };
        let options = GetOptions::new().with_range(Some(0..1));
        if let Ok(_place) = OPEN_FILES.try_acquire()
            && let Ok(found) = store.get_opts(&object.location, options).await
            && found.meta.size == object.size
            && let GetResultPayload::File(file, _) = found.payload
        {
            self.hold(Contents::Local { file, _place }, 0..u64::MAX);
        }
    }

    fn hold(&mut self, contents: Contents, range: Range<u64>) -> Arc<dyn Storage> {
        let stored = Stored { name: Arc::clone(&self.name), contents };
        Arc::clone(&self.held.insert((Arc::new(stored), range)).0) as _
    }

    /// Storage with the bytes in `range`, of a chunk that ends at `end`. What it fetches is added to
    /// `fetched_bytes`.
    pub async fn covering(
        &mut self,
        range: Range<u64>,
        end: u64,
        fetched_bytes: &mut usize,
    ) -> Result<Arc<dyn Storage>> {
        if let Some((stored, held)) = &self.held
            && held.start <= range.start
            && range.end <= held.end
        {
            return Ok(Arc::clone(stored) as _);
        }
        self.held = None;
        let range = range.start..range.end.max(end.min(range.start + FETCH_BYTES));
        let bytes = match range.is_empty() {
            true => Bytes::new(),
            false => self.reader.get_bytes(range.clone()).await?,
        };
        *fetched_bytes += bytes.len();
        Ok(self.hold(Contents::Fetched { start: range.start, bytes }, range))
    }
}
