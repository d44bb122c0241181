use super::damage::{Cause, Damage};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Crc {
    /// zlib's CRC-32, which Avro uses.
    Zlib,
    /// CRC-32C, which the framing format uses.
    Castagnoli,
}

impl Crc {
    pub fn of(self, data: &[u8]) -> u32 {
        match self {
            Self::Zlib => crc_fast::crc32_iso_hdlc(data),
            Self::Castagnoli => crc_fast::crc32_iscsi(data),
        }
    }
}

const MASK_ROTATION: u32 = 15;
const MASK_TERM: u32 = 0xa282_ead8;

/// The form in which the framing format stores a CRC.
pub(super) fn mask(crc: u32) -> u32 {
    crc.rotate_right(MASK_ROTATION).wrapping_add(MASK_TERM)
}

pub(super) fn unmask(stored: u32) -> u32 {
    stored.wrapping_sub(MASK_TERM).rotate_left(MASK_ROTATION)
}

/// The CRC that a piece's decoded bytes must have.
#[derive(Clone, Copy)]
pub(super) struct Checksum {
    pub crc: Crc,
    pub expected: u32,
    /// Where in the value it is stored.
    pub at: usize,
}

impl Checksum {
    pub fn verify(self, decoded: &[u8]) -> Result<(), Damage> {
        let computed = self.crc.of(decoded);
        match computed == self.expected {
            true => Ok(()),
            false => Err(Cause::BadChecksum { stored: self.expected, computed }.at(self.at)),
        }
    }
}
