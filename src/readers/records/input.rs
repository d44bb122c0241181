//! A file's text as a blocking reader, whatever it is compressed with.

use std::io::{self, Cursor, Read};

use object_store::ObjectMeta;

use super::formats::Text;
use crate::readers::download::Files;

/// Enough for the longest signature.
const HEAD_BYTES: u64 = 6;

/// For one of the runtime's blocking threads. The file's name plays no part.
pub(super) fn open(files: &Files, file: &ObjectMeta) -> io::Result<Text> {
    let (head, stored) = split_head(files.reader(file)?)?;
    let whole = Cursor::new(head.clone()).chain(stored);
    let plain: Box<dyn Read + Send> = match head[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::read::MultiBzDecoder::new(whole)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => {
            Box::new(liblzma::read::XzDecoder::new_multi_decoder(whole))
        }
        // A frame, or the skippable one that a parallel compressor puts first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::new(whole)?)
        }
        _ => Box::new(whole),
    };

    let (head, plain) = split_head(plain)?;
    let head = match &head[..] {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            return Err(io::Error::other("it is UTF-16; save it as UTF-8"));
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => rest.to_vec(),
    };
    Ok(Box::new(Cursor::new(head).chain(plain)))
}

fn split_head<R: Read>(mut input: R) -> io::Result<(Vec<u8>, R)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head, input))
}
