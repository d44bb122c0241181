//! Single-byte encodings as tables of characters.

use std::array::from_fn;

use super::catalog::Codec;

/// IBM's code page 037 is ISO-8859-1 in another order.
const CP037: &[u8; 256] = b"\
    \x00\x01\x02\x03\x9c\x09\x86\x7f\x97\x8d\x8e\x0b\x0c\x0d\x0e\x0f\
    \x10\x11\x12\x13\x9d\x85\x08\x87\x18\x19\x92\x8f\x1c\x1d\x1e\x1f\
    \x80\x81\x82\x83\x84\x0a\x17\x1b\x88\x89\x8a\x8b\x8c\x05\x06\x07\
    \x90\x91\x16\x93\x94\x95\x96\x04\x98\x99\x9a\x9b\x14\x15\x9e\x1a\
    \x20\xa0\xe2\xe4\xe0\xe1\xe3\xe5\xe7\xf1\xa2\x2e\x3c\x28\x2b\x7c\
    \x26\xe9\xea\xeb\xe8\xed\xee\xef\xec\xdf\x21\x24\x2a\x29\x3b\xac\
    \x2d\x2f\xc2\xc4\xc0\xc1\xc3\xc5\xc7\xd1\xa6\x2c\x25\x5f\x3e\x3f\
    \xf8\xc9\xca\xcb\xc8\xcd\xce\xcf\xcc\x60\x3a\x23\x40\x27\x3d\x22\
    \xd8\x61\x62\x63\x64\x65\x66\x67\x68\x69\xab\xbb\xf0\xfd\xfe\xb1\
    \xb0\x6a\x6b\x6c\x6d\x6e\x6f\x70\x71\x72\xaa\xba\xe6\xb8\xc6\xa4\
    \xb5\x7e\x73\x74\x75\x76\x77\x78\x79\x7a\xa1\xbf\xd0\xdd\xde\xae\
    \x5e\xa3\xa5\xb7\xa9\xa7\xb6\xbc\xbd\xbe\x5b\x5d\xaf\xa8\xb4\xd7\
    \x7b\x41\x42\x43\x44\x45\x46\x47\x48\x49\xad\xf4\xf6\xf2\xf3\xf5\
    \x7d\x4a\x4b\x4c\x4d\x4e\x4f\x50\x51\x52\xb9\xfb\xfc\xf9\xfa\xff\
    \x5c\xf7\x53\x54\x55\x56\x57\x58\x59\x5a\xb2\xd4\xd6\xd2\xd3\xd5\
    \x30\x31\x32\x33\x34\x35\x36\x37\x38\x39\xb3\xdb\xdc\xd9\xda\x9f";

/// Where code page 500 differs from it.
const CP500: [(u8, char); 7] =
    [(0x4a, '['), (0x4f, '!'), (0x5a, ']'), (0x5f, '^'), (0xb0, '¢'), (0xba, '¬'), (0xbb, '|')];

pub(super) struct CodePage {
    /// Each byte's character in UTF-8, with its length in the last place. It is U+FFFD for a byte
    /// that has none.
    sequences: [[u8; 4]; 256],
}

impl CodePage {
    /// `None` unless the codec is single-byte.
    pub fn new(codec: Codec) -> Option<Self> {
        let upper = |byte: u8, read: &dyn Fn(usize) -> Option<char>| match byte.checked_sub(0x80) {
            None => Some(char::from(byte)),
            Some(index) => read(index.into()),
        };
        let ebcdic = |byte: u8| char::from(CP037[usize::from(byte)]);
        let read: &dyn Fn(u8) -> Option<char> = match codec {
            Codec::Web(encoding) if encoding.is_single_byte() => {
                &move |byte| encoding.decode_without_bom_handling(&[byte]).0.chars().next()
            }
            Codec::Dos(table) => &move |byte| upper(byte, &|index| Some(table[index])),
            Codec::DosWithGaps(table) => &move |byte| upper(byte, &|index| table[index]),
            Codec::Mac(encoding) => {
                &move |byte| upper(byte, &|_| encoding.decode(&[byte]).chars().next())
            }
            Codec::Cp037 => &|byte| Some(ebcdic(byte)),
            Codec::Cp500 => &|byte| {
                let changed = CP500.iter().find(|(changed, _)| *changed == byte);
                Some(changed.map_or(ebcdic(byte), |(_, character)| *character))
            },
            Codec::Web(_) | Codec::Utf32 { .. } | Codec::None => return None,
        };
        let sequence = |byte: usize| {
            let mut sequence = [0; 4];
            let character = read(byte as u8).unwrap_or(char::REPLACEMENT_CHARACTER);
            sequence[3] = character.encode_utf8(&mut sequence[..3]).len() as u8;
            sequence
        };
        Some(Self { sequences: from_fn(sequence) })
    }

    pub fn agrees_with(&self, other: &Self, byte: usize) -> bool {
        self.sequences[byte] == other.sequences[byte]
    }

    /// Writes UTF-8 to `out`, which has room for three bytes for each and one more. Returns its
    /// length, and whether a byte had no character.
    pub fn decode(&self, bytes: &[u8], out: &mut [u8]) -> (usize, bool) {
        const REPLACEMENT: [u8; 4] = [0xef, 0xbf, 0xbd, 3];

        let (mut length, mut is_bad) = (0, false);
        for &byte in bytes {
            let sequence = self.sequences[usize::from(byte)];
            out[length..length + 4].copy_from_slice(&sequence);
            length += usize::from(sequence[3]);
            is_bad |= sequence == REPLACEMENT;
        }
        (length, is_bad)
    }
}
