//! Frames of zstd. The library gets each whole, and then needs no window besides the output.

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::*;
use zstd::zstd_safe::{DCtx, WriteBuf, get_error_name};

use super::{Decoder, Reading};
use crate::codec::format::{ZSTD_MAGIC, zstd_header_fields};
use crate::column::grow;
use crate::{Error, Result};

const BLOCK_BYTES: usize = 128 << 10;

impl Decoder<'_> {
    pub(super) fn zstd(&mut self, reading: &mut Reading) -> Result<()> {
        if self.zstd.is_none() {
            let mut context = DCtx::create();
            let refusal =
                |_| Error::Argument("the dictionary has zstd's signature, but is damaged".into());
            context.load_dictionary(self.dictionary).map_err(refusal)?;
            self.zstd = Some(context);
        }
        let context = self.zstd.as_mut().expect("it was just made");
        while reading.has_frame()? {
            let start = reading.at;
            let most = pass_frame(reading)?;
            let (frame, end) = (&reading.value[start..reading.at], reading.at);
            // With less room than a block, the library could not tell a bomb from damage.
            let room = most.min(reading.room().saturating_add(BLOCK_BYTES));
            grow(reading.out, room)?;
            let outcome = context.decompress(
                &mut Room { start: reading.out.len(), out: reading.out, bytes: room },
                frame,
            );
            reading.at = start;
            // An error is the negative of its code.
            match outcome.map_err(|error| (error.wrapping_neg(), get_error_name(error))) {
                Ok(_) => reading.at = end,
                Err((code, _)) if code == ZSTD_error_dstSize_tooSmall as usize && room < most => {
                    return Err(reading.too_large());
                }
                Err((code, _)) if code == ZSTD_error_checksum_wrong as usize => {
                    reading.at = end - 4;
                    return Err(reading
                        .damage("bad_checksum", "a frame has another checksum than its data"));
                }
                Err((code, _)) if code == ZSTD_error_dictionary_wrong as usize => {
                    return Err(
                        reading.damage("needs_dictionary", "that which a frame names is not given")
                    );
                }
                Err((_, cause)) => {
                    return Err(reading.damage("corrupt", format!("a frame is invalid ({cause})")));
                }
            }
            reading.check_size(0)?;
        }
        Ok(())
    }
}

/// A part of a vector's spare capacity. With all of that, an error could depend on the rows before.
struct Room<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    bytes: usize,
}

// SAFETY: the vector has reserved `bytes` after its first `start`, which are all that it holds.
unsafe impl WriteBuf for Room<'_> {
    fn as_slice(&self) -> &[u8] {
        &self.out[self.start..]
    }

    fn capacity(&self) -> usize {
        self.bytes
    }

    fn as_mut_ptr(&mut self) -> *mut u8 {
        self.out.as_mut_ptr().wrapping_add(self.start)
    }

    unsafe fn filled_until(&mut self, bytes: usize) {
        // SAFETY: the caller has written that many.
        unsafe { self.out.set_len(self.start + bytes) }
    }
}

/// Moves past a frame by its headers, and returns the most that it can give.
fn pass_frame(reading: &mut Reading) -> Result<usize> {
    reading.expect(&ZSTD_MAGIC)?;
    let flags = reading.take(5, "a frame's header")?[4];
    let [other_bytes, size_bytes] = zstd_header_fields(flags);
    reading.take(other_bytes, "a frame's header")?;
    let stated =
        reading.number(size_bytes, "a frame's header")? + if size_bytes == 2 { 256 } else { 0 };
    let mut most = 0usize;
    loop {
        let header = reading.number(3, "a block's header")? as usize;
        let (stored, bytes) = match header >> 1 & 3 {
            0 => (header >> 3, header >> 3),
            1 => (1, header >> 3),
            2 => (header >> 3, BLOCK_BYTES),
            _ => return Err(reading.damage("corrupt", "a block has the reserved type")),
        };
        reading.take(stored, "a block")?;
        most = most.saturating_add(bytes);
        if header & 1 != 0 {
            break;
        }
    }
    reading.take(usize::from(flags & 4), "a checksum")?;
    if size_bytes == 0 || stated > most as u64 {
        return Ok(most);
    }
    reading.check_size(stated as usize).map(|()| stated as usize)
}
