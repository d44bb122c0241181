//! Runs the kernels of snappy.cu on a list of pieces.

use bytemuck::{Pod, Zeroable};

use super::checksum::Crc;
use super::container::{self, Content};
use crate::Result;
use crate::device::{DeviceBuffer, Grid, Kernel, Module, WARP_LANES, Worker, cuda_constant};

pub(super) static MODULE: Module =
    Module { name: "snappy", ptx: include_str!("../../ptx/snappy.ptx") };
static LINK: Kernel = MODULE.kernel(c"snappy_link");
static CHAIN: Kernel = MODULE.kernel(c"snappy_chain");
static CUT: Kernel = MODULE.kernel(c"snappy_cut");
static DECODE: Kernel = MODULE.kernel(c"snappy_decode");
static WHOLE: Kernel = MODULE.kernel(c"snappy_whole");
static CHECKSUMS: Kernel = MODULE.kernel(c"snappy_checksums");

pub(super) const FRAGMENT_BYTES: usize =
    cuda_constant(include_str!("pieces.cuh"), "FRAGMENT_BYTES");
const LINK_TILE_BYTES: usize = cuda_constant(include_str!("pieces.cuh"), "LINK_TILE_BYTES");
const SPAN_BYTES: usize = cuda_constant(include_str!("../device/crc.cuh"), "SPAN_BYTES");
pub(super) const OVERREAD_BYTES: usize =
    cuda_constant(include_str!("../device/crc.cuh"), "OVERREAD_BYTES");

// These are the structs of the same names in pieces.cuh.

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Piece {
    input: u64,
    input_bytes: u64,
    output: u64,
    output_bytes: u32,
    is_stored: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct CheckedSpan {
    piece: u32,
    spans_after: u32,
    expected: u32,
    is_castagnoli: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Large {
    piece: u32,
    first_tile: u32,
    first_fragment: u32,
}

type Link = [u64; 4];
type Cut = u64;
type Verdict = u64;
const NEEDS_WHOLE: Verdict = 2;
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
    (size_of::<Piece>() + size_of::<Verdict>() + 2 * size_of::<Large>() + size_of::<u32>())
        + tiles * size_of::<Link>()
        + fragments * size_of::<Cut>()
        + spans * size_of::<CheckedSpan>()
}

/// Pieces whose headers the host has read.
#[derive(Default)]
pub(crate) struct PieceList {
    pieces: Vec<Piece>,
    spans: Vec<CheckedSpan>,
    large: Vec<Large>,
    /// How many tiles and fragments there are so far.
    totals: Large,
}

impl PieceList {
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
    /// Each piece lies inside `input`, and has room of its own inside `output`. Both are padded.
    pub unsafe fn upload<'w>(
        mut self,
        worker: &'w Worker,
        input: &DeviceBuffer<u8>,
        output: &DeviceBuffer<u8>,
    ) -> Result<Decoding<'w>> {
        self.large.push(self.totals);
        let lists = Lists {
            pieces: worker.upload(&self.pieces)?,
            spans: worker.upload(&self.spans)?,
            large: worker.upload(&self.large)?,
            tiles: self.totals.first_tile as usize,
            fragments: self.totals.first_fragment as usize,
        };
        // SAFETY: the caller vouches for the pieces, and the other lists were made from them.
        unsafe { Decoding::new(worker, input, output, lists) }
    }
}

pub(super) struct Lists<'w> {
    pub pieces: DeviceBuffer<'w, Piece>,
    pub spans: DeviceBuffer<'w, CheckedSpan>,
    /// One more than there are. The last has the totals, if there are any others.
    pub large: DeviceBuffer<'w, Large>,
    pub tiles: usize,
    pub fragments: usize,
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

fn warps(count: usize) -> Grid {
    Grid::new(count, WARP_LANES)
}

impl<'w> Decoding<'w> {
    /// # Safety
    /// As for [`PieceList::upload`], and the lists agree with each other.
    pub(super) unsafe fn new(
        worker: &'w Worker,
        input: &DeviceBuffer<u8>,
        output: &DeviceBuffer<u8>,
        Lists { pieces, spans, large, tiles, fragments }: Lists<'w>,
    ) -> Result<Self> {
        let verdicts = worker.allocate(pieces.len())?;
        let (links, cuts) = (worker.allocate(tiles)?, worker.allocate(fragments)?);
        let large_pieces = large.len() - 1;
        Ok(Self {
            pieces: [input.address(), output.address(), pieces.address(), verdicts.address()],
            splitting: [large.address(), large_pieces as u64, links.address(), cuts.address()],
            spans,
            worker,
            large_pieces,
            verdicts,
            links,
            cuts,
        })
    }

    /// Queues the kernels. They write all the room of each piece, with zeros if it is bad.
    pub fn launch(&self) -> Result<()> {
        self.launch_in_parallel().and_then(|()| self.launch_the_rest())
    }

    /// Decodes all but the large pieces that do not fall into fragments.
    pub(super) fn launch_in_parallel(&self) -> Result<()> {
        let Self { worker, pieces, splitting, verdicts, links, cuts, .. } = self;
        if self.large_pieces > 0 {
            worker.clear(verdicts)?;
            worker.clear(cuts)?;
        }
        // SAFETY: `new` sized each buffer for these grids, its caller vouched for the pieces,
        // and the kernels check every element against its piece.
        unsafe {
            worker.launch(&LINK, warps(links.len()), (*pieces, *splitting))?;
            worker.launch(&CHAIN, warps(self.large_pieces), (*pieces, *splitting))?;
            worker.launch(&CUT, warps(links.len()), (*pieces, *splitting))?;
            let arguments = (*pieces, *splitting, cuts.len() as u64, verdicts.len() as u64);
            worker.launch(&DECODE, warps(cuts.len() + verdicts.len()), arguments)?;
        }
        if self.large_pieces > 0 { worker.wait_for_slow_kernels() } else { Ok(()) }
    }

    /// Waits for those kernels, and tells whether they have left any such piece.
    pub(super) fn has_serial_pieces(&self) -> Result<bool> {
        Ok(self.worker.fetch(&self.verdicts)?.contains(&NEEDS_WHOLE))
    }

    pub(super) fn launch_the_rest(&self) -> Result<()> {
        let Self { worker, pieces, splitting, spans, .. } = self;
        // SAFETY: as above.
        unsafe {
            worker.launch(&WHOLE, warps(self.large_pieces), (*pieces, *splitting))?;
            let arguments = (*pieces, spans.address(), spans.len() as u64);
            worker.launch(&CHECKSUMS, warps(spans.len()), arguments)
        }
    }

    /// The address of each piece's verdict.
    pub(super) fn verdicts(&self) -> u64 {
        self.verdicts.address()
    }

    /// Waits for the kernels, and lists the pieces that are damaged or fail their checksum.
    pub fn bad_pieces(&self) -> Result<Vec<usize>> {
        let verdicts = self.worker.fetch(&self.verdicts)?;
        Ok((0..verdicts.len()).filter(|&piece| verdicts[piece] != 0).collect())
    }
}
