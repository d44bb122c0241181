//! gzip, zlib and raw deflate.

use crc_fast::crc32_iso_hdlc as crc32;
use flate2::{Decompress, FlushDecompress, Status};

use super::{Decoder, Reading};
use crate::Result;
use crate::codec::format::GZIP_MAGIC;
use crate::column::grow;

/// The library's fast loop needs some room to spare.
const MIN_ROOM_BYTES: usize = 4 << 10;

const HAS_HEADER_CRC: u8 = 2;
const HAS_EXTRA: u8 = 4;
const HAS_NAME: u8 = 8;
const HAS_COMMENT: u8 = 16;

impl Decoder<'_> {
    pub(super) fn gzip(&mut self, reading: &mut Reading) -> Result<()> {
        loop {
            member_header(reading)?;
            let start = reading.out.len();
            self.inflate(reading, false)?;
            reading.verify("the CRC", crc32(&reading.out[start..]))?;
            reading.verify("the length", (reading.out.len() - start) as u32)?;
            // Tapes and block devices pad a file with zeros.
            if reading.rest().iter().all(|&byte| byte == 0) {
                return Ok(());
            }
        }
    }

    /// Reads one stream.
    pub(super) fn inflate(&mut self, reading: &mut Reading, is_zlib: bool) -> Result<()> {
        let (inflater, start) =
            (self.inflater.get_or_insert_with(|| Decompress::new(is_zlib)), reading.at);
        inflater.reset(is_zlib);
        loop {
            grow(reading.out, MIN_ROOM_BYTES)?;
            let outcome =
                inflater.decompress_vec(reading.rest(), reading.out, FlushDecompress::None);
            reading.at = start + inflater.total_in() as usize;
            reading.check_size(0)?;
            let error = match outcome {
                Ok(Status::StreamEnd) => return Ok(()),
                Ok(_)
                    if reading.out.len() == reading.out.capacity()
                        || !reading.rest().is_empty() =>
                {
                    continue;
                }
                Ok(_) => return Err(reading.damage("truncated", "the stream has no end")),
                Err(error) => error,
            };
            if error.needs_dictionary().is_some()
                && !self.dictionary.is_empty()
                && inflater.set_dictionary(self.dictionary).is_ok()
            {
                continue;
            }
            // How far the library has read ahead depends on the room that it was given.
            reading.at = start;
            return Err(match (error.needs_dictionary(), error.message()) {
                (Some(sum), _) => reading.damage(
                    "needs_dictionary",
                    format!("that with the Adler-32 {sum:08x} is not given"),
                ),
                (_, Some("incorrect data check")) => {
                    reading.damage("bad_checksum", "the stream has another Adler-32 than its data")
                }
                (_, cause) => reading.damage("corrupt", cause.unwrap_or("the stream is invalid")),
            });
        }
    }
}

fn member_header(reading: &mut Reading) -> Result<()> {
    reading.expect(&GZIP_MAGIC)?;
    let start = reading.at;
    let &[_, _, 8, flags @ ..32, ..] = reading.take(10, "a header")? else {
        reading.at = start;
        return Err(reading.damage("corrupt", "a header has an unknown method or flag"));
    };
    if flags & HAS_EXTRA != 0 {
        let bytes = reading.number(2, "an extra field")?;
        reading.take(bytes as usize, "an extra field")?;
    }
    for _ in 0..(flags & (HAS_NAME | HAS_COMMENT)).count_ones() {
        let bytes = memchr::memchr(0, reading.rest()).unwrap_or(reading.rest().len());
        reading.take(bytes + 1, "a name or comment")?;
    }
    if flags & HAS_HEADER_CRC != 0 {
        let computed = crc32(&reading.value[start..reading.at]) & 0xffff;
        if reading.number(2, "a header's CRC")? != u64::from(computed) {
            return Err(reading.damage("bad_checksum", "a header has another CRC than its bytes"));
        }
    }
    Ok(())
}
