//! A raw block of which the host may only ever see the head, such as a page of a Parquet file.

use super::container::{Piece, block_from_head};
use super::cpu::Decoder;
use super::damage::Damage;
use super::format::Format;
use super::gpu::{self, PieceList};
use super::raw;

/// The most that an element takes for each byte that it gives: one literal byte with a long length.
const MAX_EXPANSION: usize = 6;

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

    /// How much of a valid block certainly gives its first `decoded_bytes`.
    pub fn head_bytes(&self, decoded_bytes: usize) -> usize {
        self.0.body.end.min(self.0.body.start + MAX_EXPANSION * decoded_bytes)
    }

    /// What the block's `head` decodes to, as far as it goes or is `wanted`.
    pub fn decode_head(&self, head: &[u8], wanted: usize) -> Vec<u8> {
        raw::decode_head(&head[self.0.body.start..], wanted)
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
