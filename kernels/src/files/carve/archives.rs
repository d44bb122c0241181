//! ZIP, tar, cpio and squashfs.

use std::ops::Range;

use super::walk::{Walk, big, little, near, require, written};
use crate::files::records::{ZipEnd, is_tar_header, pax_pairs};

/// What the end record of a ZIP says of its directory.
struct Directory {
    bytes: Range<usize>,
    entries: u64,
    /// The directory's own offset. Those in it count from the same place, which may lie before the archive.
    offset: usize,
}

impl Directory {
    fn before(bytes: &[u8], record: usize) -> Option<Self> {
        let ZipEnd { at, entries, size, offset } = ZipEnd::read(bytes, record)?;
        Some(Self { bytes: at.checked_sub(near(size))?..at, entries, offset: near(offset) })
    }

    /// Where the member's own header is, and the size of its entry.
    fn entry(&self, walk: &mut Walk, at: usize) -> Option<(usize, usize)> {
        let entry = walk.get(at, 46).filter(|entry| entry.starts_with(b"PK\x01\x02"))?;
        let [name, extra, comment] = [28..30, 30..32, 32..34].map(|field| little(&entry[field]));
        let is_wide = |field: usize| entry[field..field + 4] == [0xff; 4];
        let mut offset = little(&entry[42..46]);
        if is_wide(42) {
            // ZIP64's field is looked for among the first few, and has only the numbers that are too large.
            let after = |&field: &usize| Some(field + 4 + little(walk.rest(field + 2)?.get(..2)?));
            let mut fields = std::iter::successors(Some(at + 46 + name), after).take(8);
            let wide = fields
                .find(|&field| walk.rest(field).is_some_and(|field| field.starts_with(&[1, 0])))?;
            offset = little(
                walk.get(wide + 4 + 8 * (usize::from(is_wide(20)) + usize::from(is_wide(24))), 8)?,
            );
        }
        Some(((self.bytes.start + offset).checked_sub(self.offset)?, 46 + name + extra + comment))
    }
}

/// A ZIP is found from its end, since its members need not state their sizes.
pub(super) fn zip_start(value: &[u8], record: usize) -> Option<usize> {
    let (directory, mut walk) = (Directory::before(value, record)?, Walk::new(0));
    walk.begin(value, record);
    let origin = directory.bytes.start.checked_sub(directory.offset);
    // In a program that extracts itself, offsets count from the program's start.
    let first = match origin.filter(|&origin| walk.has(origin, b"PK\x03\x04")) {
        Some(origin) => origin,
        None => directory.entry(&mut walk, directory.bytes.start)?.0,
    };
    (first < directory.bytes.start).then_some(first)
}

/// Each entry of the directory leads to a member's header.
pub(super) fn zip(walk: &mut Walk) -> Option<usize> {
    let directory = Directory::before(walk.rest(0)?, walk.mark)?;
    let (mut at, mut entries) = (directory.bytes.start, 0usize);
    while at < directory.bytes.end {
        let (header, size) = directory.entry(walk, at)?;
        require(header < directory.bytes.start && walk.has(header, b"PK\x03\x04"))?;
        (at, entries) = (at + size, entries + 1);
    }
    // Old writers let the count wrap around.
    require(
        at == directory.bytes.end && entries > 0 && entries as u16 == directory.entries as u16,
    )?;
    Some(walk.mark + ZipEnd::BYTES + little(walk.get(walk.mark + 20, 2)?))
}

const TAR_BLOCK: usize = 512;

pub(super) fn tar_start(value: &[u8], mark: usize) -> Option<usize> {
    mark.checked_sub(257).filter(|&start| is_tar_header(&value[start..]))
}

/// Headers with right checksums up to two empty blocks, and the padding of a record.
pub(super) fn tar(walk: &mut Walk) -> Option<usize> {
    let (mut at, mut stated) = (0, None);
    loop {
        let header = walk.get(at, TAR_BLOCK)?;
        at += TAR_BLOCK;
        if header == [0; TAR_BLOCK] {
            return walk.has(at, header).then(|| walk.padded(at + TAR_BLOCK, 20 * TAR_BLOCK));
        }
        require(is_tar_header(header))?;
        let own = if header[124] == 0x80 {
            big(&header[128..136])
        } else {
            written(&header[124..136], 8).unwrap_or(0)
        };
        let size = stated.take().unwrap_or(own);
        match header[156] {
            // Links, devices, folders and pipes have no content, whatever their size.
            b'1'..=b'6' => continue,
            b'x' => stated = pax_size(walk.get(at, size)?),
            // The map of a sparse file goes on in further blocks.
            b'S' if header[482] != 0 => {
                while walk.byte(at + 504)? != 0 {
                    at += TAR_BLOCK;
                }
                at += TAR_BLOCK;
            }
            _ => {}
        }
        at += size.next_multiple_of(TAR_BLOCK);
    }
}

/// That of the next member, if its own header cannot hold it.
fn pax_size(records: &[u8]) -> Option<usize> {
    written(pax_pairs(records).find(|(key, _)| *key == b"size")?.1, 10)
}

/// Members of one layout up to the trailer, and the padding of a block.
pub(super) fn cpio(walk: &mut Walk) -> Option<usize> {
    let magic = if walk.has(0, b"07") { walk.get(0, 6)? } else { walk.get(0, 2)? };
    let mut at = 0;
    loop {
        require(walk.has(at, magic))?;
        let (header, alignment, name, size) = match magic {
            b"070707" => {
                (76, 1, written(walk.get(at + 59, 6)?, 8)?, written(walk.get(at + 65, 11)?, 8)?)
            }
            [b'0', ..] => {
                (110, 4, written(walk.get(at + 94, 8)?, 16)?, written(walk.get(at + 54, 8)?, 16)?)
            }
            _ => {
                let words = walk.get(at + 20, 6)?;
                (26, 2, little(&words[..2]), little(&words[2..4]) << 16 | little(&words[4..]))
            }
        };
        let (is_first, start) = (at == 0, at + header);
        require(
            (2..=4096).contains(&name) && walk.span(start, name, |&byte| byte != 0) == name - 1,
        )?;
        at = ((start + name).next_multiple_of(alignment) + size).next_multiple_of(alignment);
        if walk.has(start, b"TRAILER!!!\0") {
            return (!is_first).then(|| walk.padded(at, 512));
        }
    }
}

/// Version 4, as long as its header states, with the table of owners where that says.
pub(super) fn squashfs(walk: &mut Walk) -> Option<usize> {
    let header = walk.get(0, 96)?;
    let [block, codec, block_bits, version] =
        [12..16, 20..22, 22..24, 28..32].map(|field| little(&header[field]));
    let [used, owners, inodes, folders] =
        [40..48, 48..56, 64..72, 72..80].map(|field| little(&header[field]));
    require(
        version == 4
            && (1..=6).contains(&codec)
            && (12..=20).contains(&block_bits)
            && block == 1 << block_bits,
    )?;
    let first_owner = little(walk.get(owners, 8)?);
    require([header.len(), inodes, folders, first_owner, owners, used].is_sorted())?;
    Some(walk.padded(used, 4096))
}
