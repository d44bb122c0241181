//! The regular files in ZIP and tar archives, one at a time. The crates `zip` and `tar` read the
//! formats. This adds what they leave to their callers: telling the format, cuts, and limits.

mod members;
mod source;
mod tar;
mod zip;

use std::fmt;
use std::io::{self, BufRead, Read, Seek};

pub use members::archive_members;
use source::Source;

use super::records::is_tar_header;
use crate::codec::is_packed;

/// What an archive says of a regular file.
#[derive(Debug, Clone)]
pub struct Member {
    /// As it is stored, with its folders.
    pub name: String,
    /// Of its content.
    pub size: u64,
    /// In microseconds since 1970.
    pub modified: Option<i64>,
}

/// Why an archive was not read to its end.
#[derive(Debug)]
pub enum Stop {
    /// It is neither ZIP nor tar, or else this is why not even its first block can be read.
    NoArchive(Option<io::Error>),
    /// The cause, which names the member if there is one.
    Unreadable(String),
    /// The visitor wants no more.
    Abandoned,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoArchive(Some(error)) => return error.fmt(f),
            Self::NoArchive(None) => "it is no ZIP or tar archive",
            Self::Unreadable(cause) => cause,
            Self::Abandoned => "cancelled",
        })
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// The bytes of one member, which cost nothing or little unless they are asked for.
pub struct Content<'a> {
    member: &'a Member,
    append: &'a mut dyn FnMut(&mut Vec<u8>) -> io::Result<()>,
    /// Whether the next member can be read if this one cannot.
    pub stands_alone: bool,
}

impl Content<'_> {
    /// Appends all of them, or none. More than `limit` are refused before any is read.
    pub fn append_to(self, out: &mut Vec<u8>, limit: u64) -> Result<(), Stop> {
        let (Member { name, size, .. }, start) = (self.member, out.len());
        if *size > limit {
            return Err(in_member(
                name,
                format_args!("it gives more than max_decompressed_bytes, with its {size} bytes"),
            ));
        }
        let appended = out
            .try_reserve(*size as usize)
            .map_err(io::Error::from)
            .and_then(|()| (self.append)(out));
        let cause = match appended.map(|()| ((out.len() - start) as u64).cmp(size)) {
            Ok(std::cmp::Ordering::Equal) => return Ok(()),
            Ok(std::cmp::Ordering::Less) => CUT.into(),
            Ok(std::cmp::Ordering::Greater) => format!("it has more than the stated {size} bytes"),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => CUT.into(),
            Err(error) => error.to_string(),
        };
        out.truncate(start);
        Err(in_member(name, cause))
    }
}

const CUT: &str = "it is cut off";

fn in_member(name: &str, cause: impl fmt::Display) -> Stop {
    Stop::Unreadable(format!("member '{name}': {cause}"))
}

/// Gets each member in turn.
pub type Visitor<'a> = &'a mut dyn FnMut(&Member, Content) -> Result<(), Stop>;

/// Visits the members of an archive, whose name plays no part. A compressed tar is read once from its
/// start, and the others seek past what is not wanted. `file` fills a buffer unless it ends.
pub fn read(file: impl Read + Seek + Send, visit: Visitor) -> Result<(), Stop> {
    let mut source = Source::new(file);
    let head = source.fill_buf()?;
    match (is_tar_header(head), is_packed(head)) {
        (true, _) => tar::read_plain(&mut source, visit),
        (_, true) => tar::read_packed(&mut source, visit),
        _ => match zip::read(&mut source, visit) {
            // An empty tar is only zeros.
            Err(Stop::NoArchive(_)) => source
                .rewind()
                .map_err(Stop::from)
                .and_then(|()| tar::read_plain(&mut source, visit)),
            outcome => outcome,
        },
    }
}
