//! The stored form of a sketch: a header, then a little-endian 16-bit register for each bucket.

use std::fmt;
use std::ops::RangeInclusive;

use crate::device::cuda_constant;
use crate::{Error, Result};

const MAGIC: &[u8; 3] = b"BFS";
const VERSION: u8 = 1;
pub(super) const HEADER_BYTES: usize =
    cuda_constant(include_str!("sketch.cuh"), "SKETCH_HEADER_BYTES");
pub(super) const LOG2_BUCKETS: RangeInclusive<u8> = 2..=16;

/// What a sketch's items are. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Dna = cuda_constant(include_str!("sketching.cu"), "KIND_DNA") as isize,
    Bytes = 2,
    Values = cuda_constant(include_str!("sketching.cu"), "KIND_VALUES") as isize,
    Text = 4,
}

impl Kind {
    fn max_k(self) -> i64 {
        match self {
            Self::Dna => 31,
            Self::Bytes => 8,
            Self::Values => 1,
            Self::Text => super::words::MAX_WORDS as i64,
        }
    }

    /// What the functions call an item's length.
    fn k_name(self) -> &'static str {
        if self == Self::Text { "words" } else { "k" }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dna => "dna",
            Self::Bytes => "bytes",
            Self::Values => "values",
            Self::Text => "text",
        })
    }
}

/// How a sketch is made. Only sketches with equal parameters can be used together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Parameters {
    pub(super) kind: Kind,
    pub(super) k: u8,
    pub(super) exponent_bits: u8,
    pub(super) log2_buckets: u8,
    pub(super) seed: u64,
}

impl Parameters {
    /// For a sketch of all windows of `k` bytes, from 1 to 8, read little-endian. A shorter value
    /// that is not empty is one item.
    ///
    /// `buckets` is a power of two from 4 to 65,536, `exponent_bits` is 5 or 6, and `seed` is not
    /// negative.
    pub fn bytes(k: i64, buckets: i64, exponent_bits: i64, seed: i64) -> Result<Self> {
        Self::chosen(Kind::Bytes, k, buckets, exponent_bits, seed)
    }

    /// For a sketch of a DNA sequence's k-mers as BBTools makes it, with `k` from 1 to 31. The rest
    /// is as for [`Self::bytes`].
    pub fn dna(k: i64, buckets: i64, exponent_bits: i64, seed: i64) -> Result<Self> {
        Self::chosen(Kind::Dna, k, buckets, exponent_bits, seed)
    }

    /// For a sketch with one item for each row: an integer widened to 64 bits, or the XXH64 of
    /// bytes. The arguments are as for [`Self::bytes`].
    pub fn values(buckets: i64, exponent_bits: i64, seed: i64) -> Result<Self> {
        Self::chosen(Kind::Values, 1, buckets, exponent_bits, seed)
    }

    /// For a sketch of a text's runs of `words` words, from 1 to 16. `docs/formats.md` says what a word
    /// is. The rest is as for [`Self::bytes`].
    pub fn text(words: i64, buckets: i64, exponent_bits: i64, seed: i64) -> Result<Self> {
        Self::chosen(Kind::Text, words, buckets, exponent_bits, seed)
    }

    /// The stored sketch that has these registers, one for each bucket.
    #[doc(hidden)]
    pub fn sketch_with(&self, registers: &[u16]) -> Result<Vec<u8>> {
        if registers.len() != self.buckets() {
            let (count, buckets) = (registers.len(), self.buckets());
            return Err(Error::Argument(format!("{count} registers do not fit {buckets} buckets")));
        }
        let registers = registers.iter().flat_map(|register| register.to_le_bytes());
        Ok(self.header().into_iter().chain(registers).collect())
    }

    fn chosen(kind: Kind, k: i64, buckets: i64, exponent_bits: i64, seed: i64) -> Result<Self> {
        let seed = u64::try_from(seed).map_err(|_| format!("seed must be at least 0, got {seed}"));
        seed.and_then(|seed| {
            Self::new(kind, k, buckets, exponent_bits, seed).map_err(|(_, cause)| cause)
        })
        .map_err(Error::Argument)
    }

    /// An error comes with the parameter's place in the header.
    fn new(
        kind: Kind,
        k: i64,
        buckets: i64,
        exponent_bits: i64,
        seed: u64,
    ) -> Result<Self, (usize, String)> {
        if !(1..=kind.max_k()).contains(&k) {
            return Err((
                5,
                format!("{} must be from 1 to {}, got {k}", kind.k_name(), kind.max_k()),
            ));
        }
        let log2_buckets = buckets.trailing_zeros() as u8;
        if buckets.count_ones() != 1 || !LOG2_BUCKETS.contains(&log2_buckets) {
            return Err((
                7,
                format!("buckets must be a power of two from 4 to 65536, got {buckets}"),
            ));
        }
        if !(5..=6).contains(&exponent_bits) {
            return Err((6, format!("exponent_bits must be 5 or 6, got {exponent_bits}")));
        }
        Ok(Self { kind, k: k as u8, exponent_bits: exponent_bits as u8, log2_buckets, seed })
    }

    /// The parameters of a stored sketch, if it is whole.
    pub(super) fn of(sketch: &[u8]) -> Result<Self> {
        let parameters = Self::in_header(sketch)?;
        let (buckets, expected) = (parameters.buckets(), parameters.sketch_bytes());
        if sketch.len() != expected {
            let cause = format!("damaged sketch: {buckets} buckets take {expected} bytes");
            return Err(Error::data(sketch, expected.min(sketch.len()), cause));
        }
        Ok(parameters)
    }

    pub(super) fn in_header(sketch: &[u8]) -> Result<Self> {
        let damage = |at, cause: String| Error::data(sketch, at, cause);
        let [_, _, _, _, kind, k, exponent_bits, log2_buckets, seed @ ..] =
            *header::<HEADER_BYTES>(sketch, "sketch", MAGIC, VERSION)?;
        let kind = [Kind::Dna, Kind::Bytes, Kind::Values, Kind::Text]
            .into_iter()
            .find(|&known| known as u8 == kind)
            .ok_or_else(|| damage(4, format!("damaged sketch: unknown kind {kind}")))?;
        let buckets = 1i64.checked_shl(log2_buckets.into()).unwrap_or(0);
        let seed = u64::from_le_bytes(seed);
        Self::new(kind, k.into(), buckets, exponent_bits.into(), seed)
            .map_err(|(at, cause)| damage(at, format!("damaged sketch: {cause}")))
    }

    pub(super) fn header(&self) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header[..3].copy_from_slice(MAGIC);
        let fields = [VERSION, self.kind as u8, self.k, self.exponent_bits, self.log2_buckets];
        header[3..8].copy_from_slice(&fields);
        header[8..].copy_from_slice(&self.seed.to_le_bytes());
        header
    }

    /// The parameters that all `sketches` share, if there are any.
    pub(super) fn shared<'a>(mut sketches: impl Iterator<Item = &'a [u8]>) -> Result<Option<Self>> {
        let Some(first) = sketches.next().map(Self::of).transpose()? else { return Ok(None) };
        sketches.try_for_each(|sketch| first.check(sketch)).map(|()| Some(first))
    }

    pub(super) fn buckets(&self) -> usize {
        1 << self.log2_buckets
    }

    pub(super) fn sketch_bytes(&self) -> usize {
        HEADER_BYTES + 2 * self.buckets()
    }

    /// Checks that `sketch` is whole and has these parameters, or names the first that differs.
    pub(super) fn check(&self, sketch: &[u8]) -> Result<()> {
        if sketch.len() == self.sketch_bytes() && sketch.starts_with(&self.header()) {
            return Ok(());
        }
        let other = &Self::of(sketch)?;
        let fields = |of: &Self| {
            [
                ("kind", 4, of.kind.to_string()),
                (self.kind.k_name(), 5, of.k.to_string()),
                ("exponent_bits", 6, of.exponent_bits.to_string()),
                ("buckets", 7, of.buckets().to_string()),
                ("seed", 8, of.seed.to_string()),
            ]
        };
        let mut pairs = fields(self).into_iter().zip(fields(other));
        pairs.try_for_each(|((name, at, ours), (_, _, theirs))| match ours == theirs {
            true => Ok(()),
            false => Err(Error::data(
                sketch,
                at,
                format!("the sketches differ in {name}: {ours} and {theirs}"),
            )),
        })
    }
}

/// The first bytes of a stored value that opens with three bytes of magic and a version.
pub(super) fn header<'a, const N: usize>(
    value: &'a [u8],
    what: &str,
    magic: &[u8; 3],
    version: u8,
) -> Result<&'a [u8; N]> {
    if !value.starts_with(magic) {
        return Err(Error::data(value, 0, format!("not a {what}")));
    }
    if let Some(found) = value.get(3).filter(|&&found| found != version) {
        let cause = format!("this release reads {what} format {version}, not {found}");
        return Err(Error::data(value, 3, cause));
    }
    let cut =
        || Error::data(value, value.len(), format!("damaged {what}: its header is cut short"));
    value.first_chunk().ok_or_else(cut)
}

/// The registers of a whole sketch.
#[inline]
pub(super) fn registers(sketch: &[u8]) -> &[[u8; 2]] {
    sketch[HEADER_BYTES..].as_chunks().0
}

#[inline]
pub(super) fn registers_mut(sketch: &mut [u8]) -> &mut [[u8; 2]] {
    sketch[HEADER_BYTES..].as_chunks_mut().0
}

/// The lowest tier among the registers. A hash with fewer leading zeros changes nothing.
#[inline]
pub(super) fn floor_tier(sketch: &[u8], exponent_bits: u8) -> u8 {
    let all = registers(sketch).iter().map(|&register| u16::from_le_bytes(register));
    (all.fold(u16::MAX, u16::min) >> (16 - exponent_bits)) as u8
}
