//! A file's bytes as they stream in, whatever it is compressed with.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Result};

use super::format::Format;

/// Enough for the longest signature.
const HEAD_BYTES: u64 = 7;

const BUFFER_BYTES: usize = 64 << 10;

/// Whether [`unpacked`] would decompress a file that starts so.
pub fn is_packed(head: &[u8]) -> bool {
    packing(head).is_some()
}

fn packing(head: &[u8]) -> Option<Format> {
    use Format::*;
    Format::by_signature(head).filter(|format| matches!(format, Gzip | Zstd | Lz4 | Bzip2 | Xz))
}

/// Decompresses gzip, zstd, LZ4, bzip2 and xz, and passes anything else on. Zeros may follow a member,
/// as tools that write to tapes and pipes leave them.
pub fn unpacked<'a>(mut file: impl Read + Send + 'a) -> Result<Box<dyn Read + Send + 'a>> {
    let mut head = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let format = packing(&head);
    let whole = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(head).chain(file));
    match format {
        Some(format) => Ok(Box::new(Members(Some(Member::open(format, whole)?)))),
        None => Ok(Box::new(whole)),
    }
}

/// Reads one frame, with any window that `zstd --long` gives.
pub(crate) fn zstd_frame<R: BufRead>(input: R) -> Result<zstd::Decoder<'static, R>> {
    let mut reader = zstd::Decoder::with_buffer(input)?.single_frame();
    reader.window_log_max(30 + usize::BITS / 64).map(|()| reader)
}

enum Member<R: BufRead> {
    Gzip(flate2::bufread::GzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
    Lz4(lz4_flex::frame::FrameDecoder<Endless<R>>),
    Bzip2(bzip2::bufread::BzDecoder<R>),
    Xz(liblzma::bufread::XzDecoder<R>),
}

impl<R: BufRead> Member<R> {
    fn open(format: Format, input: R) -> Result<Self> {
        Ok(match format {
            Format::Gzip => Self::Gzip(flate2::bufread::GzDecoder::new(input)),
            Format::Zstd => Self::Zstd(zstd_frame(input)?),
            Format::Lz4 => Self::Lz4(lz4_flex::frame::FrameDecoder::new(Endless(input))),
            Format::Bzip2 => Self::Bzip2(bzip2::bufread::BzDecoder::new(input)),
            _ => Self::Xz(liblzma::bufread::XzDecoder::new(input)),
        })
    }

    fn reader(&mut self) -> &mut dyn Read {
        match self {
            Self::Gzip(reader) => reader,
            Self::Zstd(reader) => reader,
            Self::Lz4(reader) => reader,
            Self::Bzip2(reader) => reader,
            Self::Xz(reader) => reader,
        }
    }

    /// The one after this, which has ended.
    fn next(self) -> Result<Option<Self>> {
        let (format, mut input) = match self {
            Self::Gzip(reader) => (Format::Gzip, reader.into_inner()),
            Self::Zstd(reader) => (Format::Zstd, reader.finish()),
            Self::Lz4(reader) => (Format::Lz4, reader.into_inner().0),
            Self::Bzip2(reader) => (Format::Bzip2, reader.into_inner()),
            Self::Xz(reader) => (Format::Xz, reader.into_inner()),
        };
        loop {
            let ahead = input.fill_buf()?;
            match ahead.iter().take_while(|&&byte| byte == 0).count() {
                _ if ahead.is_empty() => return Ok(None),
                0 if ahead.len() >= HEAD_BYTES as usize && packing(ahead).is_none() => {
                    return Err(io::Error::other(format!(
                        "other bytes follow its {} data",
                        format.name()
                    )));
                }
                0 => return Self::open(format, input).map(Some),
                zeros => input.consume(zeros),
            }
        }
    }
}

struct Members<R: BufRead>(Option<Member<R>>);

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        while let Some(member) = self.0.as_mut().filter(|_| !out.is_empty()) {
            match member.reader().read(out)? {
                0 => self.0 = self.0.take().map_or(Ok(None), Member::next)?,
                count => return Ok(count),
            }
        }
        Ok(0)
    }
}

/// Fails at the end of its input, which LZ4's library would take for the end of a frame.
struct Endless<R>(R);

impl<R: Read> Read for Endless<R> {
    fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        match self.0.read(out)? {
            0 if !out.is_empty() => {
                Err(io::Error::new(ErrorKind::InvalidData, "the LZ4 frame is cut off"))
            }
            count => Ok(count),
        }
    }
}
