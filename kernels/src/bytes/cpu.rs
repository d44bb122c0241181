use super::logarithm::{WEIGHTS, entropy_from_counts, entropy_from_weights};
use super::{BINS, Counts};

/// Up to this length, clearing and reading several tables costs more than they save.
const SHORT_BYTES: usize = 512;

/// A run of one byte makes each increment wait for the one before, unless they take turns on
/// different tables.
const TABLES: usize = 4;

/// The processor's own prefetching stops at each page, and the increments keep it from looking
/// far ahead.
const PREFETCH_BYTES: usize = 1024;

/// What a value's total weight gains when a count goes from the index to the next.
static WEIGHT_STEPS: [u64; SHORT_BYTES] = {
    let mut steps = [0; SHORT_BYTES];
    let mut count = 0;
    while count < SHORT_BYTES {
        steps[count] = WEIGHTS[count + 1] - WEIGHTS[count];
        count += 1;
    }
    steps
};

#[inline]
pub(super) fn entropy(value: &[u8]) -> f64 {
    if value.len() <= SHORT_BYTES {
        return entropy_from_weights(value.len() as u64, short_weights(value).into());
    }
    if value.len() > u32::MAX as usize {
        let mut counts = [0; BINS];
        count(value, &mut counts);
        return entropy_from_counts(&counts);
    }
    let mut tables = Tables::default();
    tables.count(value);
    entropy_from_counts(&tables.sums())
}

/// Sums the weights while counting, which spares a short value the pass over 256 counts.
#[inline]
fn short_weights(value: &[u8]) -> u64 {
    let mut counts = [0u16; BINS];
    let mut weights = 0;
    let mut take = |byte: u8| {
        let count = counts[usize::from(byte)];
        counts[usize::from(byte)] = count + 1;
        // SAFETY: a count is below the value's length, which is at most `SHORT_BYTES`.
        weights += unsafe { *WEIGHT_STEPS.get_unchecked(usize::from(count)) };
    };
    assert!(value.len() <= SHORT_BYTES);
    let (words, rest) = value.as_chunks::<8>();
    words.iter().for_each(|word| word.iter().for_each(|&byte| take(byte)));
    rest.iter().for_each(|&byte| take(byte));
    weights
}

/// Adds the bytes of `value` to `counts`.
#[inline]
pub(super) fn count(value: &[u8], counts: &mut Counts) {
    if value.len() <= SHORT_BYTES {
        value.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    } else {
        count_all([value], counts);
    }
}

/// Adds the bytes of all `values` to `counts`.
pub(super) fn count_all<'a>(values: impl IntoIterator<Item = &'a [u8]>, counts: &mut Counts) {
    const HALF_FULL: usize = u32::MAX as usize / 2;

    let mut tables = Tables::default();
    let mut pending = 0;
    for part in values.into_iter().flat_map(|value| value.chunks(HALF_FULL)) {
        if pending > HALF_FULL {
            std::mem::take(&mut tables).add_to(counts);
            pending = 0;
        }
        tables.count(part);
        pending += part.len();
    }
    tables.add_to(counts);
}

/// Counts of fewer than 2^32 bytes in all.
struct Tables([[u32; BINS]; TABLES]);

impl Default for Tables {
    fn default() -> Self {
        Self([[0; BINS]; TABLES])
    }
}

impl Tables {
    #[inline]
    fn count(&mut self, bytes: &[u8]) {
        let (lines, rest) = bytes.as_chunks::<64>();
        for line in lines {
            prefetch(line.as_ptr().wrapping_add(PREFETCH_BYTES));
            // One load for four bytes leaves the load ports to the increments.
            for word in line.as_chunks::<TABLES>().0 {
                let word = u32::from_le_bytes(*word);
                for (index, table) in self.0.iter_mut().enumerate() {
                    table[usize::from((word >> (8 * index)) as u8)] += 1;
                }
            }
        }
        for bytes in rest.chunks(TABLES) {
            for (table, &byte) in self.0.iter_mut().zip(bytes) {
                table[usize::from(byte)] += 1;
            }
        }
    }

    #[inline]
    fn sums(&self) -> [u32; BINS] {
        std::array::from_fn(|bin| self.0.iter().map(|table| table[bin]).sum())
    }

    fn add_to(&self, counts: &mut Counts) {
        for (count, sum) in counts.iter_mut().zip(self.sums()) {
            *count += u64::from(sum);
        }
    }
}

#[inline(always)]
fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, which never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(_address.cast(), _MM_HINT_T0);
    }
}
