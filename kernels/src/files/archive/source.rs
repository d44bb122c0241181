//! A buffered file that keeps its buffer across seeks, of which the crates make one for each member.

use std::io::{BufRead, BufReader, ErrorKind, Read, Result, Seek, SeekFrom};

const BUFFER_BYTES: usize = 32 << 10;

pub(super) struct Source<R> {
    file: BufReader<R>,
    position: u64,
}

impl<R: Read + Seek> Source<R> {
    pub fn new(file: R) -> Self {
        Self { file: BufReader::with_capacity(BUFFER_BYTES, file), position: 0 }
    }

    /// Up to `count` bytes.
    pub fn at(&mut self, start: u64, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.seek(SeekFrom::Start(start))?;
        self.by_ref().take(count).read_to_end(&mut bytes).map(|_| bytes)
    }
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        self.file.read(out).inspect(|&count| self.position += count as u64)
    }
}

impl<R: Read> BufRead for Source<R> {
    fn fill_buf(&mut self) -> Result<&[u8]> {
        self.file.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.position += count as u64;
        self.file.consume(count);
    }
}

impl<R: Read + Seek> Seek for Source<R> {
    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        let by = match to {
            SeekFrom::End(_) => return self.file.seek(to).inspect(|&at| self.position = at),
            SeekFrom::Start(at) => at.checked_signed_diff(self.position),
            SeekFrom::Current(by) => Some(by),
        };
        let moved = by.and_then(|by| Some((by, self.position.checked_add_signed(by)?)));
        let (by, position) = moved.ok_or(ErrorKind::InvalidInput)?;
        self.file.seek_relative(by)?;
        self.position = position;
        Ok(position)
    }
}
