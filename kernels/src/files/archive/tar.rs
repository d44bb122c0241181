//! tar, plain or compressed, and several of those one after another.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Seek, SeekFrom};

use tar::{Archive, Entry, EntryType};

use super::{CUT, Content, Member, Source, Stop, Visitor, in_member};
use crate::codec::unpacked;
use crate::fields::escaped_name;
use crate::files::records::{is_tar_header, pax_pairs};

const BLOCK: usize = 512;

/// The crate holds a long name or a member's attributes whole, however large they claim to be.
const MAX_HEADER_BYTES: usize = 16 << 20;

/// No more than this is read after an end mark, in search of another archive or of a checksum.
const MAX_TRAILING_BYTES: u64 = 256 << 20;

pub(super) fn read_plain<R: Read + Seek>(
    source: &mut Source<R>,
    visit: Visitor,
) -> Result<(), Stop> {
    // The last byte is read, since a seek would not notice a cut.
    let skip = |source: &mut Source<R>, bytes: u64| {
        source.seek_relative(i64::try_from(bytes - 1).map_err(|_| ErrorKind::UnexpectedEof)?)?;
        source.read_exact(&mut [0])
    };
    read(source, skip, visit)
}

pub(super) fn read_packed(source: impl Read + Send, visit: Visitor) -> Result<(), Stop> {
    let skip = |plain: &mut Box<dyn Read + Send>, bytes| match io::copy(
        &mut plain.take(bytes),
        &mut io::sink(),
    )? {
        copied if copied < bytes => Err(ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    };
    read(&mut unpacked(source)?, skip, visit)
}

fn read<R: Read>(
    input: &mut R,
    skip: impl Fn(&mut R, u64) -> io::Result<()>,
    visit: Visitor,
) -> Result<(), Stop> {
    let (mut first, zeros) = next_block(input).map_err(|error| Stop::NoArchive(Some(error)))?;
    let is_empty = first.is_empty() && zeros >= 2;
    if !is_empty && (zeros > 0 || !is_tar_header(&first)) {
        return Err(Stop::NoArchive(None));
    }
    while !first.is_empty() {
        let headers = RefCell::new(Some(Vec::new()));
        let blocks = Blocks {
            first: Cursor::new(first),
            input: &mut *input,
            skip: &skip,
            position: 0,
            headers: &headers,
        };
        let last = read_members(&mut Archive::new(blocks), &headers, visit)?;
        let fault = |error| Stop::Unreadable(format!("after member '{last}': {error}"));
        first = next_archive(input).map_err(fault)?;
    }
    Ok(())
}

/// After an empty block: the first block of another archive, or nothing. Either way a compressor has
/// verified its checksum, which comes last.
fn next_archive(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut block, zeros) = next_block(input)?;
    if block.is_empty() || is_tar_header(&block) && zeros > 0 {
        return Ok(block);
    }
    // Such things as a signature may follow an end mark. Otherwise a header has been wiped out.
    let is_of_tar = |block: &[u8]| block == [0; BLOCK] || block.get(257..262) == Some(b"ustar");
    for _ in 0..MAX_TRAILING_BYTES / BLOCK as u64 {
        if zeros == 0 || is_of_tar(&block) {
            break;
        }
        block.clear();
        if input.take(BLOCK as u64).read_to_end(&mut block)? == 0 {
            return Ok(block);
        }
    }
    Err(io::Error::other("it goes on past an end mark, so it is damaged"))
}

/// The next one that is not all zeros, which is short or empty at the end, and how many were.
fn next_block(input: &mut impl Read) -> io::Result<(Vec<u8>, u64)> {
    let (mut block, mut zeros) = (Vec::with_capacity(BLOCK), 0);
    loop {
        input.take(BLOCK as u64).read_to_end(&mut block)?;
        if block != [0; BLOCK] || zeros * BLOCK as u64 >= MAX_TRAILING_BYTES {
            return Ok((block, zeros));
        }
        block.clear();
        zeros += 1;
    }
}

/// Gives the name of the last.
fn read_members(
    archive: &mut Archive<impl Read + Seek>,
    headers: &Headers,
    visit: Visitor,
) -> Result<String, Stop> {
    let mut last = None;
    for entry in archive.entries_with_seek()? {
        let fault = |error: io::Error| match (&last, error.kind()) {
            (Some(name), ErrorKind::UnexpectedEof) => {
                Stop::Unreadable(format!("it is cut off in or after member '{name}'"))
            }
            (Some(name), _) => Stop::Unreadable(format!("after member '{name}': {error}")),
            (None, ErrorKind::UnexpectedEof) => Stop::Unreadable(CUT.into()),
            (None, _) => error.into(),
        };
        let mut entry = entry.map_err(fault)?;
        let own_headers = headers.take().unwrap_or_default();
        let (member, sparseness) = described(&entry, &own_headers).map_err(fault)?;
        let kinds = [EntryType::Regular, EntryType::Continuous, EntryType::GNUSparse];
        if kinds.contains(&entry.header().entry_type()) && !member.name.ends_with('/') {
            let mut append = |out: &mut Vec<u8>| match sparseness.as_deref() {
                None => entry.read_to_end(out).map(drop),
                Some("1") => append_sparse(&mut entry, member.size, out),
                Some(_) => {
                    Err(io::Error::other("it is a sparse file in a pax layout other than 1.0"))
                }
            };
            visit(&member, Content { member: &member, append: &mut append, stands_alone: false })?;
        } else if entry.header().entry_type().as_byte() == b'M' {
            return Err(in_member(&member.name, "it starts in another volume"));
        }
        headers.replace(Some(Vec::new()));
        last = Some(member.name);
    }
    Ok(last.unwrap_or_default())
}

/// The member, and the version of its layout if pax attributes say that it is sparse.
fn described(entry: &Entry<impl Read>, headers: &[u8]) -> io::Result<(Member, Option<String>)> {
    let seconds = entry.header().mtime().ok().map(|seconds| seconds as i64);
    let modified = seconds.and_then(|seconds| seconds.checked_mul(1_000_000));
    let (mut member, mut sparseness) =
        (Member { name: escaped_name(&entry.path_bytes()), size: entry.size(), modified }, None);
    for (key, bytes) in pax_records(headers) {
        let value = str::from_utf8(bytes).unwrap_or_default();
        match key {
            b"path" if sparseness.is_none() => member.name = escaped_name(bytes),
            b"mtime" => {
                member.modified =
                    value.parse().ok().map(|seconds: f64| (seconds * 1e6).round() as i64)
            }
            b"GNU.sparse.name" => member.name = escaped_name(bytes),
            b"GNU.sparse.major" => sparseness = Some(value.into()),
            b"GNU.sparse.numblocks" => sparseness = Some("0".into()),
            b"GNU.sparse.realsize" | b"GNU.sparse.size" => {
                member.size = value.parse().map_err(io::Error::other)?
            }
            _ => {}
        }
    }
    Ok((member, sparseness))
}

/// The keys and values among a member's headers, which lie end to end without their padding. The crate
/// would cut a record at a line end.
fn pax_records(mut headers: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut records: &[u8] = &[];
    while let Some((header, rest)) = headers.split_at_checked(BLOCK)
        && let header = tar::Header::from_byte_slice(header)
        && let kind @ (b'x' | b'K' | b'L') = header.entry_type().as_byte()
        && let Some((data, rest)) =
            header.entry_size().ok().and_then(|size| rest.split_at_checked(size as usize))
    {
        (records, headers) = (if kind == b'x' { data } else { records }, rest);
    }
    pax_pairs(records)
}

/// The content starts with whole blocks of numbers on lines: how many parts there are, and the offset
/// and length of each.
fn append_sparse(content: impl Read, size: u64, out: &mut Vec<u8>) -> io::Result<()> {
    let bad = || io::Error::other("the map of its holes is damaged");
    let (mut content, start) = (BufReader::new(content), out.len());
    let mut map = content.by_ref().take(MAX_HEADER_BYTES as u64);
    let mut numbers = map.by_ref().lines().map(|line| line?.parse::<u64>().map_err(|_| bad()));
    let mut next = || numbers.next().unwrap_or_else(|| Err(bad()));
    let parts: Vec<_> = (0..next()?).map(|_| Ok((next()?, next()?))).collect::<io::Result<_>>()?;
    let padding = map.limit() as usize % BLOCK;
    content.read_exact(&mut [0; BLOCK][..padding])?;
    out.resize(start + size as usize, 0);
    for (offset, length) in parts {
        let part = out[start..]
            .get_mut(offset as usize..)
            .and_then(|rest| rest.get_mut(..length as usize));
        content.read_exact(part.ok_or_else(bad)?)?;
    }
    Ok(())
}

/// What has been read on the way to the next member, or `None` once that is reached.
type Headers = RefCell<Option<Vec<u8>>>;

/// One archive's bytes for the crate. They never end, since it would take that for an end mark.
struct Blocks<'a, R, S> {
    /// It has been read already.
    first: Cursor<Vec<u8>>,
    input: &'a mut R,
    skip: S,
    position: u64,
    headers: &'a Headers,
}

impl<R: Read, S> Read for Blocks<'_, R, S> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.first.by_ref().chain(&mut *self.input).read(out)? as u64;
        if count == 0 && !out.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        if let Some(headers) = &mut *self.headers.borrow_mut() {
            headers.extend_from_slice(&out[..count as usize]);
            if headers.len() > MAX_HEADER_BYTES {
                return Err(io::Error::other(
                    "a member's name and attributes have more than 16 MiB",
                ));
            }
        }
        self.position += count;
        Ok(count as usize)
    }
}

impl<R, S: Fn(&mut R, u64) -> io::Result<()>> Seek for Blocks<'_, R, S> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(bytes @ 0..) = to else { return Err(ErrorKind::Unsupported.into()) };
        if bytes > 0 {
            (self.skip)(self.input, bytes as u64)?;
        }
        self.position += bytes as u64;
        Ok(self.position)
    }
}
