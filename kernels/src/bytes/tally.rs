//! The byte counts of one group, in little room while it has few bytes.

use std::borrow::Cow;

use super::logarithm::entropy_from_counts;
use super::{BINS, Counts, cpu};

/// A vector that doubles as it grows to this length never takes more room than the counts.
const FEW_BYTES: usize = size_of::<Counts>() / 2;

#[derive(Debug, Clone)]
pub(super) enum Tally {
    /// The bytes themselves, in any order.
    Few(Vec<u8>),
    Counted(Box<Counts>),
}

impl Default for Tally {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Tally {
    #[inline]
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        match self {
            Self::Few(few) if few.len() + bytes.len() <= FEW_BYTES => few.extend_from_slice(bytes),
            _ => cpu::count(bytes, self.counts_mut()),
        }
    }

    pub fn add_counts(&mut self, more: &Counts) {
        let total = || more.iter().fold(0, |sum: u64, &count| sum.saturating_add(count));
        match self {
            Self::Few(few) if total() <= (FEW_BYTES - few.len()) as u64 => {
                for (byte, &count) in (0..=u8::MAX).zip(more).filter(|(_, count)| **count > 0) {
                    few.resize(few.len() + count as usize, byte);
                }
            }
            _ => {
                for (count, more) in self.counts_mut().iter_mut().zip(more) {
                    *count = count.wrapping_add(*more);
                }
            }
        }
    }

    /// What [`Self::add_state`] reads. Its length tells the two forms apart.
    pub fn state(&self) -> &[u8] {
        match self {
            Self::Few(few) => few,
            Self::Counted(counts) => bytemuck::bytes_of(&**counts),
        }
    }

    pub fn add_state(&mut self, state: &[u8]) {
        match state.len() == size_of::<Counts>() {
            true => self.add_counts(&bytemuck::pod_read_unaligned(state)),
            false => self.add_bytes(state),
        }
    }

    pub fn counts(&self) -> Cow<'_, Counts> {
        match self {
            Self::Few(few) => {
                let mut counts = [0; BINS];
                cpu::count(few, &mut counts);
                Cow::Owned(counts)
            }
            Self::Counted(counts) => Cow::Borrowed(counts),
        }
    }

    #[inline]
    pub fn counts_mut(&mut self) -> &mut Counts {
        if let Self::Few(_) = self {
            self.start_counting();
        }
        let Self::Counted(counts) = self else { unreachable!("it has just been counted") };
        counts
    }

    #[cold]
    fn start_counting(&mut self) {
        *self = Self::Counted(Box::new(self.counts().into_owned()));
    }

    pub fn entropy(&self) -> f64 {
        match self {
            Self::Few(few) => cpu::entropy(few),
            Self::Counted(counts) => entropy_from_counts(counts),
        }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Few(few) => few.capacity(),
            Self::Counted(_) => size_of::<Counts>(),
        }
    }
}
