//! Fetches listed files from their store.

use std::fs;
use std::io::{self, Read, Result};
use std::sync::Arc;

use datafusion::arrow::buffer::Buffer;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::{GetOptions, GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;

use super::disk;

/// A larger object is fetched in ranges of this size. One request for all of it would be slower,
/// and would run into the store's timeout.
const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AHEAD: usize = 4;

#[derive(Clone)]
pub(super) struct Files {
    store: Arc<dyn ObjectStore>,
    is_disk: bool,
    has_ranges: bool,
}

impl Files {
    pub fn new(store: Arc<dyn ObjectStore>, url: &ObjectStoreUrl) -> Self {
        // A local file needs none, and many web servers give none.
        let url: &url::Url = url.as_ref();
        let has_ranges = !matches!(url.scheme(), "file" | "http" | "https");
        Self { is_disk: disk::is_disk(store.as_ref()), store, has_ranges }
    }

    pub async fn whole(&self, file: &ObjectMeta) -> Result<Buffer> {
        if file.size == 0 {
            return Ok(Buffer::default());
        }
        if self.is_disk {
            let path = disk::path_of(&file.location);
            let read = SpawnedTask::spawn_blocking(|| fs::read(path));
            return Ok(read.await.map_err(io::Error::other)??.into());
        }
        let Some(mut ranges) = self.ranges(file) else {
            return Ok(self.store.get(&file.location).await?.bytes().await?.into());
        };
        let mut whole = Vec::new();
        whole.try_reserve_exact(file.size as usize)?;
        while let Some(range) = ranges.try_next().await? {
            whole.extend_from_slice(&range);
        }
        Ok(whole.into())
    }

    /// For one of the runtime's blocking threads.
    pub fn reader(&self, file: &ObjectMeta) -> Result<Box<dyn Read + Send>> {
        if file.size == 0 {
            return Ok(Box::new(io::empty()));
        }
        if self.is_disk {
            return Ok(Box::new(fs::File::open(disk::path_of(&file.location))?));
        }
        let parts = match self.ranges(file) {
            Some(ranges) => ranges,
            None => match Handle::current().block_on(self.store.get(&file.location))?.payload {
                GetResultPayload::File(file, _) => return Ok(Box::new(file)),
                GetResultPayload::Stream(parts) => {
                    parts.map_ok(Buffer::from).err_into().fuse().boxed()
                }
            },
        };
        Ok(Box::new(Download { parts, part: Buffer::default() }))
    }

    /// The parts of a large object. All come from the version that was listed, or they fail.
    fn ranges(&self, file: &ObjectMeta) -> Option<BoxStream<'static, Result<Buffer>>> {
        if !self.has_ranges || file.size <= RANGE_BYTES {
            return None;
        }
        let (store, file) = (Arc::clone(&self.store), file.clone());
        let starts = stream::iter((0..file.size).step_by(RANGE_BYTES as usize));
        let fetch = move |start: u64| {
            let (store, location) = (Arc::clone(&store), file.location.clone());
            let options = GetOptions::new()
                .with_range(Some(start..file.size.min(start + RANGE_BYTES)))
                .with_if_match(file.e_tag.clone());
            // As a task, it goes on while the reader is busy with an earlier part.
            SpawnedTask::spawn(
                async move { store.get_opts(&location, options).await?.bytes().await },
            )
        };
        let parts = starts.map(fetch).buffered(RANGES_AHEAD);
        Some(parts.map(|part| Ok(part.map_err(io::Error::other)??.into())).boxed())
    }
}

struct Download {
    parts: BoxStream<'static, Result<Buffer>>,
    /// What is left of the last one.
    part: Buffer,
}

impl Read for Download {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.part.is_empty() {
            match Handle::current().block_on(self.parts.try_next())? {
                Some(part) => self.part = part,
                None => return Ok(0),
            }
        }
        let count = self.part.as_slice().read(out)?;
        self.part.advance(count);
        Ok(count)
    }
}
