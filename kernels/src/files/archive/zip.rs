//! ZIP, by its directory.

use std::io::{self, Read, Seek, SeekFrom};

use chrono::NaiveDate;
use memchr::memmem;
use zip::ZipReadOptions;
use zip::read::{ArchiveOffset, Config, ZipFileEntry};
use zip::result::ZipError;
use zip::unstable::read::ZipIterable;

use super::{CUT, Content, Member, Source, Stop, Visitor, in_member};
use crate::fields::little_endian;
use crate::files::records::ZipEnd;

const MEMBER_MARK: &[u8] = b"PK\x03\x04";
const END_MARK: &[u8] = b"PK\x05\x06";

pub(super) fn read<R: Read + Seek>(source: &mut Source<R>, visit: Visitor) -> Result<(), Stop> {
    let starts_as_one = source.at(0, 4)? == MEMBER_MARK;
    let length = source.seek(SeekFrom::End(0))?;
    let last_directory = last_directory(source, length)?;
    if !starts_as_one && last_directory.is_none() {
        return Err(Stop::NoArchive(None));
    }
    // Were the start left to be found, a cut archive could pass for a ZIP that is stored in it.
    let archive_offset =
        if starts_as_one { ArchiveOffset::Known(0) } else { ArchiveOffset::Detect };
    // Unlike the crate's index, this keeps the members that share a name.
    let listed = ZipIterable::try_new(&mut *source, Config { archive_offset })
        .and_then(|mut archive| archive.files()?.collect::<Result<Vec<_>, _>>());
    let entries = match listed {
        Ok(entries) => entries,
        Err(ZipError::Io(error)) if error.kind() != io::ErrorKind::UnexpectedEof => {
            return Err(error.into());
        }
        Err(error) => return Err(without_directory(source, length, error)?),
    };
    if entries
        .last()
        .zip(last_directory)
        .is_some_and(|(own, last)| own.central_header_start() < last)
    {
        return Err(Stop::Unreadable(
            "it is several ZIPs in a row, which find_files can part".into(),
        ));
    }
    // Bombs that have no large member use the same bytes for many.
    if entries.iter().map(|entry| u128::from(entry.compressed_size())).sum::<u128>() > length.into()
    {
        return Err(Stop::Unreadable("its members claim more bytes than it has".into()));
    }
    // All of the directory is read before any member, since a store pays for each seek.
    let times: Vec<_> =
        entries.iter().map(|entry| exact_time(source, entry)).collect::<io::Result<_>>()?;
    for (entry, time) in entries.into_iter().zip(times).filter(|(entry, _)| entry.is_file()) {
        let name = entry.name().map_err(io::Error::from)?.into_owned();
        let member =
            Member { name, size: entry.size(), modified: time.or_else(|| local_time(&entry)) };
        let mut entry = Some(entry);
        let mut append = |out: &mut Vec<u8>| {
            let entry = entry
                .take()
                .filter(|entry| !entry.encrypted())
                .ok_or(io::Error::other("it is encrypted"))?;
            // The checksum is verified by the read that finds the end.
            let content = entry.with_reader(source, ZipReadOptions::new())?;
            content.take(member.size.saturating_add(1)).read_to_end(out).map(drop)
        };
        visit(&member, Content { member: &member, append: &mut append, stands_alone: true })?;
    }
    Ok(())
}

/// Where the directory starts that the last end record is for. A program may come before a ZIP, and a
/// certificate or padding after it.
fn last_directory<R: Read + Seek>(source: &mut Source<R>, length: u64) -> io::Result<Option<u64>> {
    const MOST_TRIED: usize = 8;
    let start =
        length.saturating_sub((ZipEnd::WIDE_BYTES + ZipEnd::BYTES + usize::from(u16::MAX)) as u64);
    let tail = source.at(start, length - start)?;
    let records = memmem::rfind_iter(&tail, END_MARK).filter_map(|at| ZipEnd::read(&tail, at));
    for record in records.take(MOST_TRIED) {
        let end = start + record.at as u64;
        let Some(directory) = end.checked_sub(record.size) else { continue };
        if end == 0 || source.at(directory, 4)? == b"PK\x01\x02" {
            return Ok(Some(directory));
        }
    }
    Ok(None)
}

/// Follows the members' own headers, as far as they state their sizes, to name the one that is cut.
fn without_directory<R: Read + Seek>(
    source: &mut Source<R>,
    length: u64,
    error: ZipError,
) -> io::Result<Stop> {
    const HAS_DESCRIPTOR: u64 = 8;
    let (mut at, mut last) = (0, None);
    while let header = source.at(at, 30)?
        && header.len() == 30
        && header.starts_with(MEMBER_MARK)
    {
        let [flags, size, name, extra] =
            [6..8, 18..22, 26..28, 28..30].map(|field| little_endian(&header[field]));
        let text = String::from_utf8_lossy(&source.at(at + 30, name)?).into_owned();
        let has_size = flags & HAS_DESCRIPTOR == 0 && size != u64::from(u32::MAX);
        at += 30 + name + extra + size;
        if has_size && at > length {
            return Ok(in_member(&text, CUT));
        }
        last = Some(text);
        if !has_size {
            break;
        }
    }
    let place = last.map(|name| format!(" after the start of member '{name}'")).unwrap_or_default();
    Ok(Stop::Unreadable(format!("it is cut off or damaged{place} ({error})")))
}

/// From the extra fields of Unix or Windows, which the crate shows only once a member is opened.
fn exact_time<R: Read + Seek>(
    source: &mut Source<R>,
    entry: &ZipFileEntry,
) -> io::Result<Option<i64>> {
    const MICROSECONDS_FROM_1601: i64 = 11_644_473_600_000_000;
    let start = entry.central_header_start();
    let lengths = little_endian(&source.at(start + 28, 4)?);
    let fields = source.at(start + 46 + lengths % (1 << 16), lengths >> 16)?;
    let mut rest = &fields[..];
    while let Some(([kind @ .., low, high], after)) = rest.split_first_chunk::<4>()
        && let Some((field, after)) = after.split_at_checked(little_endian(&[*low, *high]) as usize)
    {
        match (kind, field) {
            (b"UT", [flags, seconds @ ..]) if flags & 1 != 0 && seconds.len() >= 4 => {
                return Ok(Some(little_endian(&seconds[..4]) as i64 * 1_000_000));
            }
            ([10, 0], [_, _, _, _, 1, 0, 24, 0, ticks @ ..]) if ticks.len() >= 8 => {
                return Ok(Some((little_endian(&ticks[..8]) / 10) as i64 - MICROSECONDS_FROM_1601));
            }
            _ => rest = after,
        }
    }
    Ok(None)
}

/// Every member has this one. Its zone is the writer's, which is not stored, so it is taken as UTC.
fn local_time(entry: &ZipFileEntry) -> Option<i64> {
    let time = entry.last_modified()?;
    let day = NaiveDate::from_ymd_opt(time.year().into(), time.month().into(), time.day().into())?;
    let time = day.and_hms_opt(time.hour().into(), time.minute().into(), time.second().into())?;
    Some(time.and_utc().timestamp_micros())
}
