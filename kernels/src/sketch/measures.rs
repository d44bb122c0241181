//! What the registers of sketches say about their sets. The device only ever counts buckets, so
//! these formulas run in one place.

use bytemuck::{Pod, Zeroable};

use super::Parameters;
use super::format::registers;

/// BBTools' least divisor, which keeps nearly empty sketches from looking identical.
const MIN_WKID_BUCKETS: u32 = 6;

/// How many buckets of the first sketch have a lower register than the second's, the same one and
/// not empty, and a higher one.
#[derive(Debug, Default, Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Counts {
    pub lower: u32,
    pub equal: u32,
    pub higher: u32,
}

/// How alike two sketched sets are, from 0 to 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Measure {
    /// The share of their union that both have.
    Jaccard,
    /// The share of the first that is in the second.
    Containment,
    /// The share of the second that is in the first.
    #[doc(hidden)]
    ReverseContainment,
    /// The average nucleotide identity, or 0 if fewer than `min_equal` buckets agree.
    Ani {
        /// A few buckets agree by chance.
        min_equal: u64,
    },
    /// The share of the smaller that is in the larger.
    #[doc(hidden)]
    Wkid,
    /// The number of equal buckets.
    #[doc(hidden)]
    Equal,
}

impl Measure {
    /// The same measure with its arguments exchanged.
    #[doc(hidden)]
    pub fn swapped(self) -> Self {
        match self {
            Self::Containment => Self::ReverseContainment,
            Self::ReverseContainment => Self::Containment,
            symmetric => symmetric,
        }
    }

    /// The unequal buckets that count against the equal ones.
    #[inline]
    pub(super) fn against(self, lower: u32, higher: u32) -> u32 {
        match self {
            Self::Jaccard | Self::Equal => lower + higher,
            Self::Containment => higher,
            Self::ReverseContainment => lower,
            Self::Ani { .. } | Self::Wkid => lower.min(higher),
        }
    }

    /// It never falls as `equal` grows, and never rises as `against` does.
    pub(super) fn value(self, equal: u32, against: u32, k: u8) -> f64 {
        match self {
            Self::Ani { min_equal } if equal == 0 || u64::from(equal) < min_equal => 0.0,
            // Not the platform's functions, whose last bit differs from host to host.
            Self::Ani { .. } => libm::exp(libm::log(wkid(equal, against)) / f64::from(k)),
            Self::Wkid => wkid(equal, against),
            Self::Equal => equal.into(),
            _ => ratio(equal, equal + against),
        }
    }

    pub(super) fn of(self, counts: Counts, k: u8) -> f64 {
        self.value(counts.equal, self.against(counts.lower, counts.higher), k)
    }
}

pub(super) fn ratio(part: u32, whole: u32) -> f64 {
    if whole == 0 { 0.0 } else { f64::from(part) / f64::from(whole) }
}

/// The k-mer identity, corrected for the difference in size.
fn wkid(equal: u32, against: u32) -> f64 {
    ratio(equal, (equal + against).max(MIN_WKID_BUCKETS))
}

/// The maximum-likelihood estimate of the number of distinct items.
pub(super) fn cardinality(sketch: &[u8], parameters: &Parameters) -> f64 {
    let mantissa_bits = 16 - u32::from(parameters.exponent_bits);
    let (mut filled, mut hashes) = (0u32, 0u128);
    for &register in registers(sketch) {
        let register = u64::from(u16::from_le_bytes(register));
        let shift = u64::from(63 - mantissa_bits).saturating_sub(register >> mantissa_bits);
        let smallest = ((2 << mantissa_bits) - 1 - register % (1 << mantissa_bits)) << shift;
        // The middle of the hashes that a register stands for. An empty one counts as the largest.
        hashes += if register == 0 { 1 << 64 } else { u128::from(smallest + (1 << shift) / 2) };
        filled += u32::from(register != 0);
    }
    parameters.buckets() as f64 * f64::from(filled) / (hashes as f64 / (1u128 << 64) as f64)
}
