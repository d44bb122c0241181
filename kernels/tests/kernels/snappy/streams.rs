//! Snappy data for tests, made without the code under test.

use bytefusion_kernels::snappy::Format;

use super::reference::{CASTAGNOLI, FRAMED, XERIAL, ZLIB, crc, masked, varint};
use crate::columns::Random;

pub const LAYOUTS: [Format; 7] = [
    Format::Raw,
    Format::Framed,
    Format::Xerial,
    Format::Hadoop,
    Format::Iwa,
    Format::Avro,
    Format::Blocks,
];

pub fn compress(value: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(value).unwrap()
}

/// A valid block with what real encoders never write: four-byte offsets, wide length fields,
/// padded varints, and copies of any length and overlap.
pub fn unusual_block(random: &mut Random, most_elements: usize) -> Vec<u8> {
    let (mut body, mut produced) = (Vec::new(), 0);
    for _ in 0..random.below(most_elements) {
        let reach = [3, 40, 2047, usize::MAX][random.below(4)].min(produced);
        let offset = 1 + random.below(reach.max(1));
        let kind = if produced == 0 { 0 } else { random.below(4) };
        let mut length = 1 + random.below(64);
        if kind == 0 {
            length = 1 + random.below([2, 8, 70, 600][length % 4]);
            let field =
                random.below(5).max([60, 256].iter().filter(|&&most| length > most).count());
            body.push((if field == 0 { length - 1 } else { 59 + field } << 2) as u8);
            body.extend(&(length - 1).to_le_bytes()[..field]);
            body.extend(random.bytes(length));
        } else if kind == 1 && offset < 2048 {
            length = 4 + length % 8;
            body.extend([(offset >> 8 << 5 | (length - 4) << 2 | 1) as u8, offset as u8]);
        } else {
            let (kind, field) = if kind == 2 && offset < 65_536 { (2, 2) } else { (3, 4) };
            body.push(((length - 1) << 2 | kind) as u8);
            body.extend(&offset.to_le_bytes()[..field]);
        }
        produced += length;
    }
    let digits = (1 + random.below(5)).max(1 + produced.max(1).ilog2() as usize / 7);
    let digit =
        |i: usize| (produced >> (7 * i)) as u8 & 0x7f | if i + 1 < digits { 0x80 } else { 0 };
    (0..digits).map(digit).chain(body).collect()
}

/// A block of either kind, and more often than not with a few changed, lost or added bytes.
pub fn doubtful_block(random: &mut Random) -> Vec<u8> {
    let length = random.below(3000);
    let block = match random.below(2) {
        0 => compress(&random.value(length)),
        _ => unusual_block(random, 120),
    };
    mutated(random, block)
}

/// Up to two changes, often in the headers at the start.
pub fn mutated(random: &mut Random, mut block: Vec<u8>) -> Vec<u8> {
    for _ in 0..random.below(3) {
        let reach = [24, usize::MAX, usize::MAX][random.below(3)].min(block.len());
        let at = random.below(reach + 1);
        match random.below(5) {
            0 => block.truncate(at),
            1 => block.insert(at, random.next() as u8),
            _ if at == block.len() => block.push(0),
            2 => block[at] = [0, 0xff, 0xfc, 0x03][random.below(4)],
            _ => block[at] ^= 1 << random.below(8),
        }
    }
    block
}

/// Stretches of noise, text and patterns, so that long literals lie between dense elements.
pub fn patchwork(random: &mut Random, length: usize) -> Vec<u8> {
    let mut value = Vec::new();
    while value.len() < length {
        let stretch = random.below(150_000) >> random.below(10);
        value.extend(random.value(stretch));
    }
    value.truncate(length);
    value
}

/// `value` in a layout, cut at random places, with all the extras that the layout allows: joined
/// streams, padding, stored and empty chunks, and several sub-chunks to a block.
pub fn wrapped(random: &mut Random, value: &[u8], layout: Format) -> Vec<u8> {
    let be = |number: usize| (number as u32).to_be_bytes().to_vec();
    let counted = |bytes: &[u8]| [&be(bytes.len()), bytes].concat();
    let chunk = |kind: u8, bytes: &[u8]| [&[kind], &bytes.len().to_le_bytes()[..3], bytes].concat();
    let xerial_header = [XERIAL, &be(1), &be(1)].concat();
    let size = (value.len() / (1 + random.below(4)) + 1).min(65_536);

    let mut out = match layout {
        Format::Raw => return compress(value),
        Format::Avro => return [compress(value), be(crc(ZLIB, value) as usize)].concat(),
        Format::Framed => FRAMED.to_vec(),
        Format::Xerial => xerial_header.clone(),
        Format::Blocks => [varint(value.len()), varint(size)].concat(),
        Format::Hadoop if value.is_empty() => be(0),
        Format::Iwa if value.is_empty() => chunk(0, &[0]),
        _ => Vec::new(),
    };
    for part in value.chunks(size) {
        let block = compress(part);
        let checked = |kind, bytes: &[u8], plain: &[u8]| {
            chunk(kind, &[&masked(crc(CASTAGNOLI, plain)).to_le_bytes(), bytes].concat())
        };
        out.extend(match (layout, random.below(6)) {
            (Format::Framed, 0) => checked(1, part, part),
            (Format::Framed, 1) => [FRAMED.to_vec(), checked(0, &block, part)].concat(),
            (Format::Framed, 2) => [checked(0, &block, part), checked(1, b"", b"")].concat(),
            (Format::Framed, 3) => {
                [checked(0, &block, part), chunk(0x80 + random.below(127) as u8, b"pad")].concat()
            }
            (Format::Framed, _) => checked(0, &block, part),
            (Format::Xerial, 0) => [counted(&block), xerial_header.clone()].concat(),
            (Format::Xerial, _) => counted(&block),
            (Format::Hadoop, 0 | 1) => {
                let (first, second) = part.split_at(part.len() / 2);
                [be(part.len()), counted(&compress(first)), counted(&compress(second)), be(0)]
                    .concat()
            }
            (Format::Hadoop, _) => [be(part.len()), counted(&block)].concat(),
            (Format::Iwa, _) => chunk(0, &block),
            _ => {
                let elements = &block[varint(part.len()).len()..];
                [&(elements.len() as u32).to_le_bytes(), elements].concat()
            }
        });
    }
    out
}
