//! All that can be wrong with Snappy data. Each message starts with the name of its kind, which
//! users match on.

/// What is wrong with a value, and at which of its bytes.
#[derive(Debug)]
pub(super) struct Damage {
    pub at: usize,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("truncated: the value is empty")]
    Empty,
    #[error("truncated: a length is cut off")]
    CutVarint,
    #[error("truncated: {what} needs {needs} bytes, but {has} are left")]
    Cut { what: &'static str, needs: u64, has: usize },
    #[error("truncated: a block's sub-chunks give {produced} bytes, not the declared {declared}")]
    CutBlock { declared: u64, produced: u64 },
    #[error("bad_varint: a length does not fit 32 bits")]
    BadVarint,
    #[error("bad_offset: a copy reaches {offset} bytes back when {produced} are decoded")]
    BadOffset { offset: u64, produced: u64 },
    #[error("length_mismatch: {body_bytes} bytes cannot decode to the declared {declared}")]
    Implausible { declared: u64, body_bytes: usize },
    #[error("length_mismatch: the data gives {produced} bytes, not the declared {declared}")]
    WrongLength { declared: u64, produced: u64 },
    #[error("trailing_bytes: {count} bytes follow the last block")]
    TrailingBytes { count: usize },
    #[error("bad_magic: the stream's signature is missing")]
    BadMagic,
    #[error("reserved_chunk: chunk type {0:#04x} is not defined")]
    ReservedChunk(u8),
    #[error("chunk_too_large: a chunk holds {bytes} bytes, but the most is {most}")]
    ChunkTooLarge { bytes: usize, most: usize },
    #[error("bad_block_size: the block size is {bytes}, but must be from 1 to {most}")]
    BadBlockSize { bytes: usize, most: usize },
    #[error("bad_checksum: the data has the CRC {computed:08x}, not {stored:08x}")]
    BadChecksum { stored: u32, computed: u32 },
}

impl Cause {
    pub fn at(self, at: usize) -> Damage {
        Damage { at, cause: self }
    }
}
