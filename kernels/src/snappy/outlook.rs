//! Reads the first elements of a large value, before memory or a device is committed to it.

use super::container::for_each_piece;
use super::format::Format;
use super::gpu::FRAGMENT_BYTES;
use super::raw::{self, Element};

/// Other data that happens to start like a large block nearly always fails within this much.
const GLANCE_BYTES: usize = 256;

/// From this size on, a piece that one warp must decode whole costs far more than reading up to
/// its first mark.
pub(super) const HUGE_BYTES: usize = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Outlook {
    Good,
    /// It will not decode. A JPEG, for one, reads as the start of a block of 200 MB.
    Damaged,
    /// It will not decode in fragments, so the GPU would be slow.
    Serial,
}

impl Outlook {
    /// For a value whose headers are valid and declare `decoded_bytes`.
    #[inline]
    pub fn of(value: &[u8], layout: Format, decoded_bytes: u64) -> Self {
        if decoded_bytes > FRAGMENT_BYTES as u64 { Self::read(value, layout) } else { Self::Good }
    }

    fn read(value: &[u8], layout: Format) -> Self {
        let mut crosses = false;
        let read = for_each_piece(value, layout, |piece| {
            let head_bytes = match piece.decoded_bytes {
                ..=FRAGMENT_BYTES => return Ok(()),
                HUGE_BYTES.. => FRAGMENT_BYTES + FRAGMENT_BYTES / 4,
                _ => GLANCE_BYTES,
            };
            let declared = piece.decoded_bytes as u64;
            raw::walk_head(value, piece.body, declared, head_bytes as u64, |start, element| {
                let (first, length) = match element {
                    Element::Literal(bytes) => (start, bytes.len()),
                    Element::Copy { offset, length } => (start - offset, length),
                };
                crosses |= piece.decoded_bytes >= HUGE_BYTES
                    && first / FRAGMENT_BYTES != (start + length - 1) / FRAGMENT_BYTES;
            })
        });
        match (read, crosses) {
            (Err(_), _) => Self::Damaged,
            (_, true) => Self::Serial,
            _ => Self::Good,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_block_that_crosses_a_mark_is_serial() {
        let outlook = |block: &[u8]| Outlook::of(block, Format::Raw, 1 << 23);
        let fragments = snap::raw::Encoder::new().compress_vec(&vec![7; 1 << 23]).unwrap();
        assert_eq!(outlook(&fragments), Outlook::Good);

        let length = b"\x80\x80\x80\x04";
        let one_literal = [&length[..], b"\xf8\xff\xff\x7f", &vec![7; 1 << 23]].concat();
        let one_run =
            [&length[..], b"\0a\xfa\x01\0", &b"\xfe\x01\0".repeat((1 << 17) - 1)].concat();
        assert_eq!([outlook(&one_literal), outlook(&one_run)], [Outlook::Serial; 2]);
    }
}
