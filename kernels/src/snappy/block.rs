//! A raw block of which the host may only ever see the head, such as a page of a Parquet file.

use super::container::{Piece, block_from_head};
use super::cpu::Decoder;
use super::damage::Damage;
use super::format::Format;
use super::gpu::{self, PieceList};

pub(crate) struct RawBlock(Piece);

fn explained(Damage { at, cause }: Damage) -> String {
    format!("{cause} (at byte {at} of its Snappy block)")
}

impl RawBlock {
    /// A block of `bytes`, of which `head` are the first five or more.
    pub fn new(head: &[u8], bytes: usize) -> Result<Self, String> {
        block_from_head(head, bytes).map(Self).map_err(explained)
    }

    /// Appends what a whole `block` decodes to.
    pub fn decode(block: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        Decoder::default().decode(block, Format::Raw, out).map_err(explained)
    }

    pub fn decoded_bytes(&self) -> usize {
        self.0.decoded_bytes
    }

    /// The most device memory that it takes, besides its input and output.
    pub fn scratch_bytes(&self) -> usize {
        gpu::scratch_bytes(&self.0)
    }

    /// Lists it for the GPU, with its places in the input and the output.
    pub fn add_to(&self, list: &mut PieceList, input: usize, output: usize) {
        list.push(&self.0, input as u64, output as u64);
    }
}
