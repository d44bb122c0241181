//! Turns a value of any layout into pieces that decode independently, from its headers alone.
//! container.cuh finds the same on the GPU.

use std::ops::Range;

use super::checksum::{Checksum, Crc, unmask};
use super::damage::{Cause, Damage};
use super::format::{FRAMED_MAGIC, Format, XERIAL_MAGIC};
use crate::device::cuda_constant;

/// The most decoded bytes in a framed chunk, and in a block of [`Format::Blocks`].
pub(super) const MAX_CHUNK_BYTES: usize =
    cuda_constant(include_str!("container.cuh"), "MAX_CHUNK_BYTES");

const MAX_VARINT_BYTES: usize = 5;

pub(super) struct Piece {
    pub content: Content,
    /// Where its elements or stored bytes lie in the value.
    pub body: Range<usize>,
    /// At most `u32::MAX`, and no more than the body can give.
    pub decoded_bytes: usize,
    pub checksum: Option<Checksum>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    /// The elements of a raw block, whose decoded length stands at `start`.
    Block {
        start: usize,
    },
    /// Elements with no length before them.
    Elements,
    Stored,
}

/// What a value's headers say.
pub(super) struct Survey {
    pub layout: Format,
    pub decoded_bytes: u64,
    /// The sum of what its pieces weigh.
    pub weight: usize,
}

/// Reads a value as the first of the format's candidates whose headers are valid.
#[inline(always)]
pub(super) fn survey(
    value: &[u8],
    format: Format,
    weigh: impl Fn(&Piece) -> usize,
) -> Option<Survey> {
    match format.candidates(value) {
        // Most tiny values take this way. A block that fails here fails as Avro too.
        [Format::Raw, ..] => {
            let piece = Cursor::new(value).block().ok()?;
            let decoded_bytes = piece.decoded_bytes as u64;
            Some(Survey { layout: Format::Raw, decoded_bytes, weight: weigh(&piece) })
        }
        candidates => candidates.iter().find_map(|&layout| survey_as(value, layout, &weigh)),
    }
}

#[inline(never)]
fn survey_as(value: &[u8], layout: Format, weigh: impl Fn(&Piece) -> usize) -> Option<Survey> {
    let mut survey = Survey { layout, decoded_bytes: 0, weight: 0 };
    let add = |piece: Piece| {
        survey.decoded_bytes += piece.decoded_bytes as u64;
        survey.weight += weigh(&piece);
        Ok(())
    };
    for_each_piece(value, layout, add).ok().map(|()| survey)
}

/// Calls `visit` with the pieces in order, up to the first damage that the headers or it find.
#[inline]
pub(super) fn for_each_piece(
    value: &[u8],
    layout: Format,
    mut visit: impl FnMut(Piece) -> Result<(), Damage>,
) -> Result<(), Damage> {
    let input = Cursor::new(value);
    match layout {
        _ if value.is_empty() => Err(Cause::Empty.at(0)),
        Format::Auto | Format::Raw => visit(input.block()?),
        Format::Framed => framed(input, visit),
        Format::Xerial => xerial(input, visit),
        Format::Hadoop => hadoop(input, visit),
        Format::Iwa => iwa(input, visit),
        Format::Avro => visit(avro(input)?),
        Format::Blocks => blocks(input, visit),
    }
}

/// The piece of a raw block of `bytes`, given only the `head` that holds its length.
pub(super) fn block_from_head(head: &[u8], bytes: usize) -> Result<Piece, Damage> {
    let mut input = Cursor::new(head);
    let decoded_bytes = input.varint()?;
    Cursor { end: bytes, ..input }.piece(Content::Block { start: 0 }, decoded_bytes)
}

fn framed(
    mut input: Cursor,
    mut visit: impl FnMut(Piece) -> Result<(), Damage>,
) -> Result<(), Damage> {
    input.magic(FRAMED_MAGIC)?;
    while let Some(&kind) = input.rest().first() {
        let start = input.at;
        match kind {
            0x00 | 0x01 => {}
            0x02..=0x7f => return Err(Cause::ReservedChunk(kind).at(start)),
            0x80..=0xfe => {
                input.chunk()?;
                continue;
            }
            0xff => {
                input.magic(FRAMED_MAGIC)?;
                continue;
            }
        }
        let mut payload = input.chunk()?;
        let at = payload.at;
        let expected = unmask(u32::from_le_bytes(payload.array("a checksum")?));
        let bytes = if kind == 0x00 { payload.clone().varint()? } else { payload.rest().len() };
        if bytes > MAX_CHUNK_BYTES {
            return Err(Cause::ChunkTooLarge { bytes, most: MAX_CHUNK_BYTES }.at(start));
        }
        let piece =
            if kind == 0x00 { payload.block() } else { payload.piece(Content::Stored, bytes) };
        visit(Piece { checksum: Some(Checksum { crc: Crc::Castagnoli, expected, at }), ..piece? })?;
    }
    Ok(())
}

fn xerial(
    mut input: Cursor,
    mut visit: impl FnMut(Piece) -> Result<(), Damage>,
) -> Result<(), Damage> {
    while !input.rest().is_empty() {
        // No length starts like the magic, since lengths are below 2^31.
        if input.at == 0 || input.rest().starts_with(&XERIAL_MAGIC[..4]) {
            input.magic(XERIAL_MAGIC)?;
            input.take("the version", 8)?;
        } else {
            visit(input.counted(u32::from_be_bytes)?.block()?)?;
        }
    }
    Ok(())
}

/// An empty block does not end the stream, so that joined files decode whole.
fn hadoop(
    mut input: Cursor,
    mut visit: impl FnMut(Piece) -> Result<(), Damage>,
) -> Result<(), Damage> {
    while !input.rest().is_empty() {
        let declared = u64::from(u32::from_be_bytes(input.array("a block's length")?));
        let mut produced = 0;
        while produced < declared {
            let start = input.at;
            if input.rest().is_empty() {
                return Err(Cause::CutBlock { declared, produced }.at(start));
            }
            let piece = input.counted(u32::from_be_bytes)?.block()?;
            produced += piece.decoded_bytes as u64;
            if produced > declared {
                return Err(Cause::WrongLength { declared, produced }.at(start));
            }
            visit(piece)?;
        }
    }
    Ok(())
}

fn iwa(
    mut input: Cursor,
    mut visit: impl FnMut(Piece) -> Result<(), Damage>,
) -> Result<(), Damage> {
    while let Some(&kind) = input.rest().first() {
        if kind != 0 {
            return Err(Cause::ReservedChunk(kind).at(input.at));
        }
        visit(input.chunk()?.block()?)?;
    }
    Ok(())
}

fn avro(mut input: Cursor) -> Result<Piece, Damage> {
    let block = input.take("a block", input.end.saturating_sub(4).max(1))?;
    let at = input.at;
    let expected = u32::from_be_bytes(input.array("the checksum")?);
    Ok(Piece { checksum: Some(Checksum { crc: Crc::Zlib, expected, at }), ..block.block()? })
}

fn blocks(
    mut input: Cursor,
    mut visit: impl FnMut(Piece) -> Result<(), Damage>,
) -> Result<(), Damage> {
    let total = input.varint()?;
    let (at, bytes) = (input.at, input.varint()?);
    if !(1..=MAX_CHUNK_BYTES).contains(&bytes) {
        return Err(Cause::BadBlockSize { bytes, most: MAX_CHUNK_BYTES }.at(at));
    }
    for start in (0..total).step_by(bytes) {
        let elements = input.counted(u32::from_le_bytes)?;
        visit(elements.piece(Content::Elements, bytes.min(total - start))?)?;
    }
    match input.rest().len() {
        0 => Ok(()),
        count => Err(Cause::TrailingBytes { count }.at(input.at)),
    }
}

/// The unread bytes of a part of a value. Places count from the start of the whole value.
#[derive(Clone)]
struct Cursor<'a> {
    value: &'a [u8],
    at: usize,
    end: usize,
}

impl<'a> Cursor<'a> {
    #[inline]
    fn new(value: &'a [u8]) -> Self {
        Self { value, at: 0, end: value.len() }
    }

    #[inline]
    fn rest(&self) -> &'a [u8] {
        &self.value[self.at..self.end]
    }

    fn take(&mut self, what: &'static str, bytes: usize) -> Result<Self, Damage> {
        let (at, has) = (self.at, self.rest().len());
        if bytes > has {
            return Err(Cause::Cut { what, needs: bytes as u64, has }.at(at));
        }
        self.at += bytes;
        Ok(Self { value: self.value, at, end: self.at })
    }

    fn array<const N: usize>(&mut self, what: &'static str) -> Result<[u8; N], Damage> {
        let bytes = self.take(what, N)?.rest();
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    fn magic(&mut self, magic: &[u8]) -> Result<(), Damage> {
        if self.rest().iter().zip(magic).any(|(found, wanted)| found != wanted) {
            return Err(Cause::BadMagic.at(self.at));
        }
        self.take("the signature", magic.len()).map(drop)
    }

    /// The payload after a type byte and a 24-bit length.
    fn chunk(&mut self) -> Result<Self, Damage> {
        let header = u32::from_le_bytes(self.array("a chunk's header")?);
        self.take("a chunk", (header >> 8) as usize)
    }

    /// The payload after a 32-bit length.
    fn counted(&mut self, number: fn([u8; 4]) -> u32) -> Result<Self, Damage> {
        let bytes = number(self.array("a chunk's length")?);
        self.take("a chunk", bytes as usize)
    }

    #[inline(always)]
    fn varint(&mut self) -> Result<usize, Damage> {
        let mut number = 0;
        for digit in 0..MAX_VARINT_BYTES {
            let Some(&byte) = self.rest().first() else {
                return Err(Cause::CutVarint.at(self.at));
            };
            self.at += 1;
            number |= u64::from(byte & 0x7f) << (7 * digit);
            if byte < 0x80 && number <= u64::from(u32::MAX) {
                return Ok(number as usize);
            }
        }
        Err(Cause::BadVarint.at(self.at - 1))
    }

    /// All the rest as one raw block.
    #[inline(always)]
    fn block(mut self) -> Result<Piece, Damage> {
        let start = self.at;
        let decoded_bytes = self.varint()?;
        self.piece(Content::Block { start }, decoded_bytes)
    }

    /// All the rest as a piece, unless it is too short to reach its length.
    #[inline(always)]
    fn piece(self, content: Content, decoded_bytes: usize) -> Result<Piece, Damage> {
        let (declared, body_bytes) = (decoded_bytes as u64, self.end - self.at);
        // The densest element turns 3 bytes into 64.
        if declared > 64 * body_bytes as u64 / 3 {
            let at = if let Content::Block { start } = content { start } else { self.at };
            return Err(Cause::Implausible { declared, body_bytes }.at(at));
        }
        Ok(Piece { content, body: self.at..self.end, decoded_bytes, checksum: None })
    }
}
