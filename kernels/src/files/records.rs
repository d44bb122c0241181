//! The records of tar and ZIP that both carving and the reading of archives need.

use crate::fields::little_endian;

/// Whether a block with a right checksum starts here, which is all that the oldest tar has to show.
pub(super) fn is_tar_header(bytes: &[u8]) -> bool {
    let Some(header) = bytes.first_chunk::<512>() else { return false };
    let stated = str::from_utf8(&header[148..156]).map(|field| field.trim_matches([' ', '\0']));
    let others = header[..148].iter().chain(&header[156..]);
    let sum = || others.fold(8 * u32::from(b' '), |sum, &byte| sum + u32::from(byte));
    stated.is_ok_and(|stated| u32::from_str_radix(stated, 8).is_ok_and(|stated| stated == sum()))
}

/// The keys and values of a pax header. Each record states its length, since names and extended
/// attributes may hold line ends.
pub(super) fn pax_pairs(mut records: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let digits = memchr::memchr(b' ', records)?;
        let record = records.split_off(..str::from_utf8(&records[..digits]).ok()?.parse().ok()?)?;
        let pair = record.get(digits + 1..)?.strip_suffix(b"\n")?;
        memchr::memchr(b'=', pair).map(|at| (&pair[..at], &pair[at + 1..]))
    })
}

/// What the end of a ZIP says of its directory.
pub(super) struct ZipEnd {
    /// Where the directory ends.
    pub at: usize,
    pub entries: u64,
    pub size: u64,
    pub offset: u64,
}

impl ZipEnd {
    pub const BYTES: usize = 22;

    /// ZIP64's own record, and what points to that.
    pub const WIDE_BYTES: usize = 76;

    /// From the end record at `record`, or from ZIP64's before it.
    pub fn read(bytes: &[u8], record: usize) -> Option<Self> {
        let narrow = bytes.get(record..record + Self::BYTES)?;
        let wide = record.checked_sub(Self::WIDE_BYTES).map(|at| (at, &bytes[at..record]));
        let (at, fields) = match wide {
            Some((at, wide))
                if wide.starts_with(b"PK\x06\x06") && wide[56..].starts_with(b"PK\x06\x07") =>
            {
                (at, [&wide[32..40], &wide[40..48], &wide[48..56]])
            }
            _ => (record, [&narrow[10..12], &narrow[12..16], &narrow[16..20]]),
        };
        let [entries, size, offset] = fields.map(little_endian);
        Some(Self { at, entries, size, offset })
    }
}
