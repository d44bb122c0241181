//! Numbers and names as files store them.

/// Of the first eight bytes, or as many as there are.
#[inline(always)]
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

/// Of up to eight bytes.
#[inline]
pub(crate) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A file's name with `\xNN` for each byte that is not UTF-8, so that two such names still differ.
pub fn escaped_name(name: &[u8]) -> String {
    let chunks = name.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
