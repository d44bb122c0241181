//! ELF, PE and U-Boot's images.

use super::walk::{Walk, big, crc32, little, require};

/// Up to the last of its tables, segments and sections.
pub(super) fn elf(walk: &mut Walk) -> Option<usize> {
    const STRINGS: usize = 3;
    const NO_BITS: usize = 8;
    let &[class @ (1 | 2), order @ (1 | 2), 1] = walk.get(4, 3)? else { return None };
    let (word, number) = (4 * usize::from(class), if order == 1 { little } else { big });
    let word_at = |bytes: &[u8], at: usize| number(&bytes[at..at + word]);
    let header = walk.get(0, 40 + 3 * word)?;
    let [segment_table, section_table] = [1, 2].map(|place| word_at(header, 24 + place * word));
    let [own_bytes, segment_bytes, segments, section_bytes, mut sections, names] =
        std::array::from_fn(|place| number(&header[28 + 3 * word + 2 * place..][..2]));
    require(number(&header[20..24]) == 1 && own_bytes == header.len())?;
    // A count that the header cannot hold is the size of the first section.
    if sections == 0 && section_table != 0 {
        sections = word_at(walk.get(section_table + 8 + 3 * word, word)?, 0);
    }
    require(segments + sections > 0)?;
    require(
        (segments == 0 || segment_bytes == 8 + 6 * word)
            && (sections == 0 || section_bytes == 16 + 6 * word),
    )?;

    let mut end = header.len();
    let mut reach =
        |offset: usize, size: usize| end = end.max(if size == 0 { 0 } else { offset + size });
    for index in 0..segments {
        let entry = walk.get(segment_table + index * segment_bytes, segment_bytes)?;
        reach(word_at(entry, word), word_at(entry, 4 * word));
    }
    for index in 0..sections {
        let entry = walk.get(section_table + index * section_bytes, section_bytes)?;
        let kind = number(&entry[4..8]);
        require(if index == 0 { kind == 0 } else { index != names || kind == STRINGS })?;
        if kind != 0 && kind != NO_BITS {
            reach(word_at(entry, 8 + 2 * word), word_at(entry, 8 + 3 * word));
        }
    }
    reach(segment_table, segments * segment_bytes);
    reach(section_table, sections * section_bytes);
    Some(end)
}

/// Up to the last of its sections, symbols and certificates. What an installer appends is not its own.
pub(super) fn pe(walk: &mut Walk) -> Option<usize> {
    let start = little(walk.get(0x3c, 4)?) + 4;
    let header = walk.get(start, 20)?;
    let [sections, symbol_table, symbols, optional] =
        [2..4, 8..12, 12..16, 16..18].map(|field| little(&header[field]));
    let table = start + 20 + optional;
    // Only these two fields of the optional header are read, wherever its kind has them.
    let directories = match walk.get(start + 20, 2)? {
        [0x0b, 1] => start + 20 + 92,
        [0x0b, 2] => start + 20 + 108,
        _ => return None,
    };
    require(sections > 0 && directories + 4 <= table)?;
    let mut end = little(walk.get(start + 20 + 60, 4)?).max(table + 40 * sections);
    let mut reach =
        |offset: usize, size: usize| end = end.max(if size == 0 { 0 } else { offset + size });
    for index in 0..sections {
        let entry = walk.get(table + 40 * index, 40)?;
        reach(little(&entry[20..24]), little(&entry[16..20]));
    }
    if little(walk.get(directories, 4)?) > 4 {
        let certificates = walk.get(directories + 4 + 4 * 8, 8)?;
        reach(little(&certificates[..4]), little(&certificates[4..]));
    }
    // Tools that strip the symbols may leave the pointer.
    let strings = symbol_table + 18 * symbols;
    if let Some(size) = walk.get(strings, 4).filter(|_| symbol_table != 0).map(little)
        && walk.rest(strings + size).is_some()
    {
        reach(strings, size);
    }
    Some(end)
}

/// A header and its data, each with a right checksum.
pub(super) fn uimage(walk: &mut Walk) -> Option<usize> {
    let mut header: [u8; 64] = walk.get(0, 64)?.try_into().ok()?;
    let [header_sum, size, data_sum] = [4..8, 12..16, 24..28].map(|field| big(&header[field]));
    header[4..8].fill(0);
    require(crc32(&header) == header_sum && crc32(walk.get(header.len(), size)?) == data_sum)?;
    Some(header.len() + size)
}
