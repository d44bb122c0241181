//! Decodes pieces with `snap`, and falls back on the plain reader for what that refuses.

use std::iter::once;

use super::container::{Content, Piece, for_each_piece, survey};
use super::damage::Damage;
use super::encode::push_varint;
use super::format::Format;
use super::outlook::Outlook;
use super::raw::{self, Element};
use crate::column::grow;

/// Buffers that are reused from piece to piece.
#[derive(Default)]
pub(crate) struct Decoder {
    block: Vec<u8>,
    decoded: Vec<u8>,
}

impl Decoder {
    /// Appends the decoded value to `out`. After damage, a part of it may be there.
    #[inline]
    pub(super) fn decode(
        &mut self,
        value: &[u8],
        layout: Format,
        out: &mut Vec<u8>,
    ) -> Result<(), Damage> {
        for_each_piece(value, layout, |piece| decode_piece(value, &piece, &mut self.block, out))
    }

    /// Finds the value's layout and appends its bytes, unless they are more than `limit`. Returns how
    /// many they are, or `None` if it has no layout.
    pub fn decode_any(
        &mut self,
        value: &[u8],
        limit: u64,
        out: &mut Vec<u8>,
    ) -> crate::Result<Option<u64>> {
        let Some(found) = survey(value, Format::Auto, |_| 0) else { return Ok(None) };
        let (start, bytes) = (out.len(), found.decoded_bytes);
        if Outlook::of(value, found.layout, bytes) == Outlook::Damaged {
            return Ok(None);
        }
        grow(out, if bytes > limit { 0 } else { bytes as usize })?;
        let mut layouts =
            once(found.layout).chain((found.layout == Format::Raw).then_some(Format::Avro));
        let decodes_as = |layout| {
            out.truncate(start);
            if bytes > limit { self.check(value, layout) } else { self.decode(value, layout, out) }
                .is_ok()
        };
        Ok(layouts.any(decodes_as).then_some(bytes))
    }

    /// Finds the damage that [`Self::decode`] would, and holds no more than one piece.
    pub(super) fn check(&mut self, value: &[u8], layout: Format) -> Result<(), Damage> {
        for_each_piece(value, layout, |piece| {
            // Only a checksum needs the bytes, and a large piece earns its memory by being valid.
            let is_small = piece.decoded_bytes <= MAX_UNCHECKED_BYTES;
            if !is_small {
                raw::walk(value, piece.body.clone(), piece.decoded_bytes as u64, |_, _| {})?;
            }
            if is_small || piece.checksum.is_some() {
                self.decoded.clear();
                decode_piece(value, &piece, &mut self.block, &mut self.decoded)?;
            }
            Ok(())
        })
    }
}

/// Up to this size, decoding a piece is the quickest way to check it.
const MAX_UNCHECKED_BYTES: usize = 1 << 20;

#[inline]
fn decode_piece(
    value: &[u8],
    piece: &Piece,
    block: &mut Vec<u8>,
    out: &mut Vec<u8>,
) -> Result<(), Damage> {
    let (first, body) = (out.len(), &value[piece.body.clone()]);
    match piece.content {
        Content::Stored => out.extend_from_slice(body),
        Content::Block { start } => expand(value, piece, &value[start..piece.body.end], out)?,
        Content::Elements => {
            block.clear();
            push_varint(block, piece.decoded_bytes);
            block.extend_from_slice(body);
            expand(value, piece, block, out)?;
        }
    }
    piece.checksum.map_or(Ok(()), |checksum| checksum.verify(&out[first..]))
}

/// Appends `decoded_bytes` to `out`, and says whether `snap` could decode the raw block into them.
#[inline]
pub(super) fn append_block(block: &[u8], decoded_bytes: usize, out: &mut Vec<u8>) -> bool {
    let first = out.len();
    out.resize(first + decoded_bytes, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[first..]).is_ok()
}

/// `block` is the piece as a raw block.
#[inline]
fn expand(value: &[u8], piece: &Piece, block: &[u8], out: &mut Vec<u8>) -> Result<(), Damage> {
    let first = out.len();
    if append_block(block, piece.decoded_bytes, out) {
        return Ok(());
    }
    let out = &mut out[first..];
    // `snap` also refuses a valid block whose last literal is short but has a length field.
    raw::walk(value, piece.body.clone(), out.len() as u64, |start, element| match element {
        Element::Literal(bytes) => out[start..start + bytes.len()].copy_from_slice(bytes),
        Element::Copy { offset, length } => {
            (start..start + length).for_each(|at| out[at] = out[at - offset]);
        }
    })
}
