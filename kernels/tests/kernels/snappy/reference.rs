//! The containers read in the plainest way, with checksums a bit at a time.

use bytefusion_kernels::snappy::Format;

use crate::reference::snappy_decode;

pub const FRAMED: &[u8] = b"\xff\x06\0\0sNaPpY";
pub const XERIAL: &[u8] = b"\x82SNAPPY\0";
pub const ZLIB: u32 = 0xedb8_8320;
pub const CASTAGNOLI: u32 = 0x82f6_3b78;

pub fn crc(polynomial: u32, data: &[u8]) -> u32 {
    let shift = |state: u32, _| (state >> 1) ^ ((state & 1) * polynomial);
    !data.iter().fold(!0, |state, &byte| (0..8).fold(state ^ u32::from(byte), shift))
}

pub fn masked(crc: u32) -> u32 {
    crc.rotate_left(17).wrapping_add(0xa282_ead8)
}

fn take<'a>(input: &mut &'a [u8], bytes: usize) -> Option<&'a [u8]> {
    input.split_off(..bytes)
}

fn big(input: &mut &[u8]) -> Option<usize> {
    Some(take(input, 4)?.iter().fold(0, |sum, &byte| sum * 256 + byte as usize))
}

fn little(input: &mut &[u8], bytes: usize) -> Option<usize> {
    Some(take(input, bytes)?.iter().rfold(0, |sum, &byte| sum * 256 + byte as usize))
}

pub fn varint(number: usize) -> Vec<u8> {
    match number {
        ..128 => vec![number as u8],
        _ => [vec![number as u8 | 128], varint(number / 128)].concat(),
    }
}

fn read_varint(input: &mut &[u8]) -> Option<usize> {
    let last = input.iter().take(5).position(|&byte| byte < 128)?;
    let number =
        take(input, last + 1)?.iter().rfold(0, |sum, &byte| sum * 128 + byte as usize % 128);
    (number < 1 << 32).then_some(number)
}

/// The first layout that reads the value, with what it gives.
pub fn detect(value: &[u8]) -> Option<(Format, Vec<u8>)> {
    use Format::*;
    let layouts = [Framed, Xerial, Raw, Avro, Hadoop, Iwa];
    layouts.into_iter().find_map(|layout| Some((layout, unwrap(value, layout)?)))
}

pub fn unwrap(mut value: &[u8], layout: Format) -> Option<Vec<u8>> {
    let (input, mut out) = (&mut value, Vec::new());
    input.first()?;
    match layout {
        Format::Raw => return snappy_decode(input),
        Format::Avro => {
            out = snappy_decode(take(input, input.len().checked_sub(4)?)?)?;
            (big(input)? == crc(ZLIB, &out) as usize).then_some(())?;
        }
        Format::Framed => {
            input.starts_with(FRAMED).then_some(())?;
            while !input.is_empty() {
                let (kind, length) = (little(input, 1)?, little(input, 3)?);
                let payload = &mut take(input, length)?;
                if kind < 2 {
                    let stored = little(payload, 4)? as u32;
                    let plain = if kind == 0 { snappy_decode(payload)? } else { payload.to_vec() };
                    (plain.len() <= 65_536 && masked(crc(CASTAGNOLI, &plain)) == stored)
                        .then_some(())?;
                    out.extend(plain);
                } else if kind < 0x80 || (kind == 0xff && *payload != b"sNaPpY") {
                    return None;
                }
            }
        }
        Format::Xerial => {
            input.starts_with(XERIAL).then_some(())?;
            while !input.is_empty() {
                if input.starts_with(XERIAL) {
                    take(input, 16)?;
                } else {
                    let length = big(input)?;
                    out.extend(snappy_decode(take(input, length)?)?);
                }
            }
        }
        Format::Hadoop => {
            while !input.is_empty() {
                let end = out.len() + big(input)?;
                while out.len() != end {
                    let length = big(input)?;
                    out.extend(snappy_decode(take(input, length)?)?);
                }
            }
        }
        Format::Iwa => {
            while !input.is_empty() {
                (little(input, 1)? == 0).then_some(())?;
                let length = little(input, 3)?;
                out.extend(snappy_decode(take(input, length)?)?);
            }
        }
        Format::Blocks => {
            let (total, size) = (read_varint(input)?, read_varint(input)?);
            (1..=65_536).contains(&size).then_some(())?;
            while out.len() < total {
                let length = little(input, 4)?;
                let block = [&varint(size.min(total - out.len())), take(input, length)?].concat();
                out.extend(snappy_decode(&block)?);
            }
        }
        _ => return detect(input).map(|(_, plain)| plain),
    }
    input.is_empty().then_some(out)
}
