//! Fetches listed files from their store.

use std::fs;
use std::io::{self, ErrorKind, Read, Result, Seek, SeekFrom};
use std::sync::Arc;

use datafusion::arrow::buffer::Buffer;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::object_store::ObjectStoreUrl;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;

use super::disk;

/// A larger object is fetched in ranges of this size. One request for all of it would be slower,
/// and would run into the store's timeout.
const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AHEAD: usize = 4;

/// After a seek little may be wanted, so ranges start at this size and double.
const FIRST_RANGE_BYTES: u64 = 128 << 10;

type Parts = BoxStream<'static, Result<Buffer>>;

/// A file for one of the runtime's blocking threads. A read fills its buffer, unless the file ends.
pub(super) trait Open: Read + Seek + Send {}

impl<T: Read + Seek + Send> Open for T {}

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
        if !self.is_in_ranges(file) {
            return Ok(self.store.get(&file.location).await?.bytes().await?.into());
        }
        let (mut ranges, mut whole) = (self.ranges(file, 0, RANGE_BYTES), Vec::new());
        whole.try_reserve_exact(file.size as usize)?;
        while let Some(range) = ranges.try_next().await? {
            whole.extend_from_slice(&range);
        }
        Ok(whole.into())
    }

    /// For one of the runtime's blocking threads.
    pub fn reader(&self, file: &ObjectMeta) -> Result<Box<dyn Open>> {
        if self.is_disk && file.size > 0 {
            return Ok(Box::new(fs::File::open(disk::path_of(&file.location))?));
        }
        if file.size <= RANGE_BYTES {
            return Ok(Box::new(io::Cursor::new(
                Handle::current().block_on(self.whole(file))?.to_vec(),
            )));
        }
        let (files, file) = (self.clone(), file.clone());
        Ok(Box::new(Download {
            files,
            file,
            position: 0,
            parts: None,
            part: Buffer::default(),
            end: 0,
            copy: None,
        }))
    }

    fn is_in_ranges(&self, file: &ObjectMeta) -> bool {
        self.has_ranges && file.size > RANGE_BYTES
    }

    /// A large object from `start` on. All parts come from the version that was listed, or they fail.
    fn ranges(&self, file: &ObjectMeta, start: u64, first_bytes: u64) -> Parts {
        let (store, file) = (Arc::clone(&self.store), file.clone());
        let next = |range: &std::ops::Range<u64>| {
            Some(range.end..range.end + RANGE_BYTES.min(2 * (range.end - range.start)))
        };
        let size = file.size;
        let ranges = std::iter::successors(Some(start..start + first_bytes), next)
            .take_while(move |range| range.start < size);
        let fetch = move |range: std::ops::Range<u64>| {
            let (store, location) = (Arc::clone(&store), file.location.clone());
            let options = GetOptions::new()
                .with_range(Some(range.start..size.min(range.end)))
                .with_if_match(file.e_tag.clone());
            // As a task, it goes on while the reader is busy with an earlier part.
            SpawnedTask::spawn(
                async move { store.get_opts(&location, options).await?.bytes().await },
            )
        };
        let parts = stream::iter(ranges).map(fetch).buffered(RANGES_AHEAD);
        parts.map(|part| Ok(part.map_err(io::Error::other)??.into())).boxed()
    }

    fn in_one_request(&self, file: &ObjectMeta) -> Result<Parts> {
        let response = Handle::current().block_on(self.store.get(&file.location))?;
        Ok(response.into_stream().map_ok(Buffer::from).err_into().fuse().boxed())
    }
}

/// A large object. Where its store has no ranges, going back takes a temporary copy of all of it.
struct Download {
    files: Files,
    file: ObjectMeta,
    position: u64,
    /// Those after `part`, which ends at `end`.
    parts: Option<Parts>,
    part: Buffer,
    end: u64,
    copy: Option<fs::File>,
}

impl Download {
    /// What is at hand from the position on, which is nothing only at the end.
    fn ahead(&mut self) -> Result<&[u8]> {
        let is_behind = self.position < self.end - self.part.len() as u64;
        let is_far = self.position > self.end + 8 * FIRST_RANGE_BYTES;
        if self.files.has_ranges && (self.parts.is_none() || is_behind || is_far) {
            self.parts = Some(self.files.ranges(&self.file, self.position, FIRST_RANGE_BYTES));
            (self.part, self.end) = (Buffer::default(), self.position);
        }
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(self.files.in_one_request(&self.file)?),
        };
        while self.position >= self.end {
            let Some(part) = Handle::current().block_on(parts.try_next())? else { return Ok(&[]) };
            self.end += part.len() as u64;
            self.part = part;
        }
        Ok(&self.part[self.part.len() - (self.end - self.position) as usize..])
    }

    fn copied(&self) -> Result<fs::File> {
        let (mut parts, mut copy) = (self.files.in_one_request(&self.file)?, tempfile::tempfile()?);
        while let Some(part) = Handle::current().block_on(parts.try_next())? {
            io::Write::write_all(&mut copy, &part)?;
        }
        Ok(copy)
    }
}

impl Read for Download {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        if let Some(copy) = &mut self.copy {
            return copy.read(out);
        }
        let mut filled = 0;
        while filled < out.len()
            && let count @ 1.. = self.ahead()?.read(&mut out[filled..])?
        {
            (filled, self.position) = (filled + count, self.position + count as u64);
        }
        Ok(filled)
    }
}

impl Seek for Download {
    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        if let Some(copy) = &mut self.copy {
            return copy.seek(to);
        }
        let position = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.file.size.checked_add_signed(by),
        };
        let position = position.ok_or(ErrorKind::InvalidInput)?;
        // Whoever starts from the end will go back.
        if !self.files.has_ranges && (position < self.position || matches!(to, SeekFrom::End(_))) {
            self.parts = None;
            return self.copy.insert(self.copied()?).seek(SeekFrom::Start(position));
        }
        self.position = position;
        Ok(position)
    }
}
