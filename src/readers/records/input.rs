//! A file's text as a blocking reader, whatever it is compressed with.

use std::io::{self, Cursor, Read};

use bytefusion_kernels::codec::unpacked;
use object_store::ObjectMeta;

use super::formats::Text;
use crate::readers::download::Files;

/// Enough for a byte-order mark.
const HEAD_BYTES: u64 = 3;

/// For one of the runtime's blocking threads. The file's name plays no part.
pub(super) fn open(files: &Files, file: &ObjectMeta) -> io::Result<Text> {
    let (mut plain, mut head) = (unpacked(files.reader(file)?)?, Vec::new());
    plain.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let head = match &head[..] {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => rest.to_vec(),
    };
    Ok(Box::new(Cursor::new(head).chain(plain)))
}
