//! Recognizes compressed data by its frame, on the CPU. frames.cuh takes the same steps, and gives
//! the reasons.

use crate::device::cuda_constant;

const MAX_WALKED_BYTES: usize = cuda_constant(include_str!("frames.cuh"), "MAX_WALKED_BYTES");
const ADLER_BYTES: usize = 4;

#[inline]
pub(super) fn is_compressed(value: &[u8]) -> bool {
    match *value {
        // Zstandard, LZ4, legacy LZ4, and the skippable frame of both.
        [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [0x04, 0x22, 0x4d, 0x18, ..]
        | [0x02, 0x21, 0x4c, 0x18, ..]
        | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]
        // gzip, framed Snappy, and Snappy as xerial writes it.
        | [0x1f, 0x8b, 0x08, ..]
        | [0xff, 0x06, 0, 0, b's', b'N', b'a', b'P', ..]
        | [0x82, b'S', b'N', b'A', b'P', b'P', b'Y', 0, ..] => true,
        [method, flags, ..] => {
            method & 0x8f == 8
                && flags & 0x20 == 0
                && u16::from_be_bytes([method, flags]).is_multiple_of(31)
                && has_deflate_blocks(value)
        }
        _ => false,
    }
}

/// The bits of a value, from the lowest of each byte up. Zeros follow its end.
struct Bits<'a> {
    value: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    fn bit(&mut self) -> usize {
        let bit = self.value.get(self.at / 8).map_or(0, |byte| byte >> (self.at % 8) & 1);
        self.at += 1;
        bit.into()
    }

    fn number(&mut self, bits: usize) -> usize {
        (0..bits).fold(0, |number, place| number | self.bit() << place)
    }

    fn rest_of_byte(&mut self) -> usize {
        self.number((8 - self.at % 8) % 8)
    }

    /// Huffman codes come with their highest bit first.
    fn code(&mut self, start: usize, bits: usize) -> usize {
        (0..bits).fold(start, |code, _| code << 1 | self.bit())
    }

    fn fixed_symbol(&mut self) -> usize {
        let code = self.code(0, 7);
        if code < 24 {
            return 256 + code;
        }
        match self.code(code, 1) {
            code @ ..192 => code - 48,
            code @ ..200 => 280 + code - 192,
            code => 144 + self.code(code, 1) - 400,
        }
    }

    /// Goes to the end of a block with the fixed codes. False if it has a symbol that is not in
    /// use.
    fn skip_fixed_block(&mut self) -> bool {
        loop {
            match self.fixed_symbol() {
                ..256 => {}
                256 => return true,
                286.. => return false,
                length => {
                    self.at += if (265..285).contains(&length) { (length - 261) / 4 } else { 0 };
                    let distance = self.code(0, 5);
                    if distance >= 30 {
                        return false;
                    }
                    self.at += (distance / 2).max(1) - 1;
                }
            }
        }
    }
}

fn has_deflate_blocks(value: &[u8]) -> bool {
    let mut bits = Bits { value, at: 16 };
    loop {
        let (is_last, kind) = (bits.bit() == 1, bits.number(2));
        if kind == 0 {
            bits.rest_of_byte();
            return bits.number(16) ^ bits.number(16) == 0xffff && bits.at / 8 <= value.len();
        }
        if kind != 1 || value.len() > MAX_WALKED_BYTES || !bits.skip_fixed_block() {
            return false;
        }
        if is_last {
            return bits.rest_of_byte() == 0 && bits.at / 8 + ADLER_BYTES == value.len();
        }
    }
}
