//! Decompresses one value at a time with the formats' libraries. Whichever device refused a value,
//! the words come from here.

mod deflate;
mod lz4;
mod reading;
mod streams;
mod zstd;

use reading::Reading;
pub(crate) use streams::XZ_SPARE_BYTES;

use super::format::{Format, has_zlib_header};
use crate::column::grow;
use crate::{Error, Result, snappy};

/// What is reused from value to value. Each part is made when its format first comes.
pub(crate) struct Decoder<'a> {
    limit: usize,
    dictionary: &'a [u8],
    inflater: Option<flate2::Decompress>,
    zstd: Option<::zstd::zstd_safe::DCtx<'static>>,
    snappy: snappy::Decoder,
    scratch: Vec<u8>,
}

impl<'a> Decoder<'a> {
    pub fn new(limit: u64, dictionary: &'a [u8]) -> Self {
        let (inflater, zstd, snappy, scratch) = Default::default();
        Self {
            limit: limit.min(isize::MAX as u64) as usize,
            dictionary,
            inflater,
            zstd,
            snappy,
            scratch,
        }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Appends the value's bytes to `out`, and says which format it had. Bad data is [`Error::Data`],
    /// after which a part of them may be there.
    pub fn decode(&mut self, value: &[u8], format: Format, out: &mut Vec<u8>) -> Result<Format> {
        let start = out.len();
        let first = match format {
            Format::Auto => Format::by_signature(value).unwrap_or(format),
            Format::Deflate if has_zlib_header(value) => Format::Zlib,
            _ => format,
        };
        let outcome = self.decode_as(value, first, out);
        if !matches!(outcome, Err(Error::Data { .. })) || first != Format::Zlib || format == first {
            return outcome;
        }
        // zlib's header is too short to be sure of. Text starts like it, but not with these bytes.
        out.truncate(start);
        let is_likely = format == Format::Deflate || !(b' '..=b'~').contains(&value[1]);
        let is_limit =
            matches!(&outcome, Err(Error::Data { cause, .. }) if cause.starts_with("too_large"));
        match self.decode_as(value, format, out) {
            Err(Error::Data { .. }) if is_likely || is_limit => outcome,
            second => second,
        }
    }

    fn decode_as(&mut self, value: &[u8], format: Format, out: &mut Vec<u8>) -> Result<Format> {
        let reading = &mut Reading::new(value, format, self.limit, out);
        match format {
            Format::Auto | Format::Snappy => {
                return self.snappy(reading, format).map(|()| Format::Snappy);
            }
            Format::None => {
                grow(reading.out, value.len())?;
                reading.out.extend_from_slice(value);
            }
            _ if value.is_empty() => return Err(reading.damage("truncated", "the value is empty")),
            Format::Gzip => self.gzip(reading)?,
            Format::Zlib | Format::Deflate => {
                self.inflate(reading, format == Format::Zlib).and_then(|()| reading.end())?
            }
            Format::Zstd => self.zstd(reading)?,
            Format::Lz4 => self.lz4_frames(reading)?,
            Format::Lz4Raw => self.lz4_raw(reading)?,
            Format::Lz4Hadoop => self.lz4_hadoop(reading)?,
            Format::Brotli => streams::brotli(reading, &mut self.scratch)?,
            Format::Bzip2 => streams::bzip2(reading, &mut self.scratch)?,
            Format::Xz => streams::xz(reading, &mut self.scratch)?,
        }
        reading.check_size(0).map(|()| format)
    }

    fn snappy(&mut self, reading: &mut Reading, format: Format) -> Result<()> {
        let value = reading.value;
        match self.snappy.decode_any(value, self.limit as u64, reading.out)? {
            Some(bytes) if bytes > self.limit as u64 => Err(reading.too_large()),
            Some(_) => Ok(()),
            None if format == Format::Snappy || snappy::has_signature(value) => Err(snappy::failure(value)),
            None => Err(reading.damage(
                "unknown_format",
                "it is not gzip, zlib, zstd, LZ4, Snappy, bzip2 or xz, and the other formats must be named",
            )),
        }
    }
}
