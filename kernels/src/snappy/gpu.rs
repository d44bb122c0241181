//! Lists the pieces of some rows for snappy.cu, and runs its kernels on them.

use bytemuck::{Pod, Zeroable};

use super::checksum::Crc;
use super::container::{self, Content};
use crate::Result;
use crate::device::{
    DeviceBuffer, Grid, Kernel, Module, PADDING_BYTES, WARP_LANES, Worker, cuda_constant,
};

pub(crate) static MODULE: Module =
    Module { name: "snappy", ptx: include_str!("../../ptx/snappy.ptx") };
static LINK: Kernel = MODULE.kernel(c"snappy_link");
static CHAIN: Kernel = MODULE.kernel(c"snappy_chain");
static CUT: Kernel = MODULE.kernel(c"snappy_cut");
static DECODE: Kernel = MODULE.kernel(c"snappy_decode");
static WHOLE: Kernel = MODULE.kernel(c"snappy_whole");
static CHECKSUMS: Kernel = MODULE.kernel(c"snappy_checksums");

pub(super) const FRAGMENT_BYTES: usize = cuda_constant(include_str!("snappy.cu"), "FRAGMENT_BYTES");
const LINK_TILE_BYTES: usize = cuda_constant(include_str!("snappy.cu"), "LINK_TILE_BYTES");
const SPAN_BYTES: usize = cuda_constant(include_str!("crc.cuh"), "SPAN_BYTES");
pub(super) const OVERREAD_BYTES: usize = cuda_constant(include_str!("crc.cuh"), "OVERREAD_BYTES");

// These are the structs of the same names in snappy.cu.

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Piece {
    input: u64,
    input_bytes: u64,
    output: u64,
    output_bytes: u32,
    is_stored: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CheckedSpan {
    piece: u32,
    spans_after: u32,
    expected: u32,
    is_castagnoli: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Large {
    piece: u32,
    first_tile: u32,
    first_fragment: u32,
}

type Link = [u64; 4];
type Cut = u64;
type Verdict = u64;
const _: () = assert!(size_of::<Piece>() == 32 && size_of::<Large>() == 12);

/// How many warps of each kind a piece takes.
struct Shares {
    tiles: usize,
    fragments: usize,
    spans: usize,
}

impl Shares {
    #[inline]
    fn of(piece: &container::Piece) -> Self {
        let is_large = usize::from(piece.decoded_bytes > FRAGMENT_BYTES);
        let is_checked = usize::from(piece.checksum.is_some());
        Self {
            tiles: is_large * piece.body.len().div_ceil(LINK_TILE_BYTES),
            fragments: is_large * piece.decoded_bytes.div_ceil(FRAGMENT_BYTES),
            spans: is_checked * piece.decoded_bytes.div_ceil(SPAN_BYTES).max(1),
        }
    }
}

/// The most device memory that a piece takes, besides its input and output.
#[inline]
pub(super) fn scratch_bytes(piece: &container::Piece) -> usize {
    let Shares { tiles, fragments, spans } = Shares::of(piece);
    (size_of::<Piece>() + size_of::<Verdict>() + 2 * size_of::<Large>())
        + tiles * size_of::<Link>()
        + fragments * size_of::<Cut>()
        + spans * size_of::<CheckedSpan>()
}

#[derive(Default)]
pub(crate) struct PieceList {
    pieces: Vec<Piece>,
    spans: Vec<CheckedSpan>,
    large: Vec<Large>,
    /// How many tiles and fragments there are so far.
    totals: Large,
}

impl PieceList {
    pub fn len(&self) -> usize {
        self.pieces.len()
    }

    /// Adds a piece of the value that starts at `value` in the input column. Its bytes go to
    /// `output` in the output column.
    #[inline]
    pub(super) fn push(&mut self, piece: &container::Piece, value: u64, output: u64) {
        let (index, shares) = (self.pieces.len() as u32, Shares::of(piece));
        self.pieces.push(Piece {
            input: value + piece.body.start as u64,
            input_bytes: piece.body.len() as u64,
            output,
            output_bytes: piece.decoded_bytes as u32,
            is_stored: u32::from(piece.content == Content::Stored),
        });
        if let Some(checksum) = piece.checksum {
            self.spans.extend((0..shares.spans as u32).map(|spans_after| CheckedSpan {
                piece: index,
                spans_after,
                expected: checksum.expected,
                is_castagnoli: u32::from(checksum.crc == Crc::Castagnoli),
            }));
        }
        if shares.fragments > 0 {
            self.large.push(Large { piece: index, ..self.totals });
            self.totals.first_tile += shares.tiles as u32;
            self.totals.first_fragment += shares.fragments as u32;
        }
    }

    /// # Safety
    /// Each piece lies inside `input`, and has room of its own inside `output`, short of its
    /// last [`PADDING_BYTES`].
    pub unsafe fn upload<'w>(
        mut self,
        worker: &'w Worker,
        input: &DeviceBuffer<u8>,
        output: &DeviceBuffer<u8>,
    ) -> Result<Decoding<'w>> {
        if !self.spans.is_empty() {
            worker.clear(&output.last(PADDING_BYTES))?;
        }
        let large_pieces = self.large.len();
        self.large.extend((large_pieces > 0).then_some(self.totals));
        let verdicts = worker.allocate(self.pieces.len())?;
        let links = worker.allocate(self.totals.first_tile as usize)?;
        let cuts = worker.allocate(self.totals.first_fragment as usize)?;
        Ok(Decoding {
            pieces: [
                input.address(),
                output.address(),
                worker.upload(&self.pieces)?.address(),
                verdicts.address(),
            ],
            splitting: [
                worker.upload(&self.large)?.address(),
                large_pieces as u64,
                links.address(),
                cuts.address(),
            ],
            spans: worker.upload(&self.spans)?,
            worker,
            large_pieces,
            verdicts,
            links,
            cuts,
        })
    }
}

/// A list of pieces on the device.
pub(crate) struct Decoding<'w> {
    worker: &'w Worker,
    /// `Pieces` and `Splitting` in snappy.cu.
    pieces: [u64; 4],
    splitting: [u64; 4],
    large_pieces: usize,
    spans: DeviceBuffer<'w, CheckedSpan>,
    verdicts: DeviceBuffer<'w, Verdict>,
    links: DeviceBuffer<'w, Link>,
    cuts: DeviceBuffer<'w, Cut>,
}

impl Decoding<'_> {
    /// Queues the kernels. They write all the room of each piece, with zeros if it is bad.
    pub fn launch(&self) -> Result<()> {
        let Self { worker, pieces, splitting, spans, verdicts, links, cuts, .. } = self;
        let warps = |count| Grid::new(count, WARP_LANES);
        if self.large_pieces > 0 {
            worker.clear(verdicts)?;
            worker.clear(cuts)?;
        }
        // SAFETY: `upload` sized each buffer for these grids, its caller vouched for the pieces,
        // and the kernels check every element against its piece.
        unsafe {
            worker.launch(&LINK, warps(links.len()), (*pieces, *splitting))?;
            worker.launch(&CHAIN, warps(self.large_pieces), (*pieces, *splitting))?;
            worker.launch(&CUT, warps(links.len()), (*pieces, *splitting))?;
            let arguments = (*pieces, *splitting, cuts.len() as u64, verdicts.len() as u64);
            worker.launch(&DECODE, warps(cuts.len() + verdicts.len()), arguments)?;
            worker.launch(&WHOLE, warps(self.large_pieces), (*pieces, *splitting))?;
            let arguments = (*pieces, spans.address(), spans.len() as u64);
            worker.launch(&CHECKSUMS, warps(spans.len()), arguments)
        }
    }

    /// Waits for the kernels, and lists the pieces that are damaged or fail their checksum.
    pub fn bad_pieces(&self) -> Result<Vec<usize>> {
        let verdicts = self.worker.fetch(&self.verdicts)?;
        Ok((0..verdicts.len()).filter(|&piece| verdicts[piece] != 0).collect())
    }
}
