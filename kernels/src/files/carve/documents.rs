//! PDF, SQLite and PEM.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::walk::{Walk, big, require, written};

/// The most white space and comments between two parts of a PDF that belong together.
const MAX_GAP_BYTES: usize = 4096;

/// The most between the start of a stream and a PDF in it, which may be stored in an archive.
const MAX_LEAD_BYTES: usize = 128;

/// Up to the `%%EOF` of its last update.
pub(super) fn pdf(walk: &mut Walk) -> Option<usize> {
    const WORDS: [&str; 4] = ["stream", "endstream", "%PDF-", "startxref"];
    static SEARCH: LazyLock<AhoCorasick> = LazyLock::new(|| {
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(WORDS)
            .expect("they are few")
    });
    require(is_pdf_header(walk, 0))?;
    let (mut at, mut end, mut streams, mut has_other_header) = (5, None, 0usize, false);
    loop {
        let rest = walk.rest(at)?;
        let found = SEARCH.find(rest);
        walk.count(found.map_or(rest.len(), |found| found.end()));
        let Some(found) = found else { return end };
        at += found.end();
        match WORDS[found.pattern()] {
            "stream" => streams += usize::from(matches!(walk.byte(at), Some(b'\r' | b'\n'))),
            "endstream" => streams = streams.saturating_sub(1),
            "%PDF-" if !is_pdf_header(walk, at - found.len()) => {}
            // An attachment starts its stream, and some writers start an update with a header.
            "%PDF-" if found.start() < MAX_LEAD_BYTES && (streams > 0 || end.is_some()) => {
                has_other_header = true
            }
            "%PDF-" => return end,
            _ => {
                // A linearized file has an ending with no offset near its start.
                let Some((table @ 1.., after)) = pdf_ending(walk, at) else { continue };
                // Readers forgive a wrong offset, so it only has to tell this file's ending from another's.
                if !has_other_header || (table >= end.unwrap_or(0) && is_pdf_part(walk, table)) {
                    end = Some(after);
                    if !is_pdf_header(walk, after) && !starts_with_part(walk, after) {
                        return end;
                    }
                } else if streams == 0 {
                    return end;
                }
            }
        }
    }
}

fn is_pdf_header(walk: &mut Walk, at: usize) -> bool {
    matches!(walk.get(at, 8), Some([b'%', b'P', b'D', b'F', b'-', b'1' | b'2', b'.', b'0'..=b'9']))
        && {
            let line = walk.span(at, 256, |byte| !b"\r\n".contains(byte));
            starts_with_part(walk, at + line)
        }
}

/// After any comments, of which none is another header.
fn starts_with_part(walk: &mut Walk, start: usize) -> bool {
    let mut at = start;
    while at - start < MAX_GAP_BYTES && !walk.has(at, b"%PDF-") {
        match walk.byte(at) {
            Some(b'%') => at += walk.span(at, MAX_GAP_BYTES, |byte| !b"\r\n".contains(byte)),
            Some(byte) if byte.is_ascii_whitespace() => at += 1,
            _ => return is_pdf_part(walk, at),
        }
    }
    false
}

/// Whether an object or a table of them starts here.
fn is_pdf_part(walk: &mut Walk, start: usize) -> bool {
    let mut at = start + walk.span(start, 16, u8::is_ascii_whitespace);
    let is_table = walk.has(at, b"xref");
    for test in [u8::is_ascii_digit, u8::is_ascii_whitespace].repeat(2) {
        match walk.span(at, 16, test) {
            0 => return is_table,
            count => at += count,
        }
    }
    walk.has(at, b"obj")
}

/// After `startxref`: the offset of the table, and the end of the line with `%%EOF`.
fn pdf_ending(walk: &mut Walk, mut at: usize) -> Option<(usize, usize)> {
    at += walk.span(at, 64, u8::is_ascii_whitespace);
    let digits = walk.span(at, 20, u8::is_ascii_digit);
    let table = written(walk.get(at, digits)?, 10)?;
    at += digits + walk.span(at + digits, 64, u8::is_ascii_whitespace);
    walk.has(at, b"%%EOF").then(|| (table, after_line_end(walk, at + 5)))
}

fn after_line_end(walk: &mut Walk, mut at: usize) -> usize {
    at += usize::from(walk.has(at, b"\r"));
    at + usize::from(walk.has(at, b"\n"))
}

/// As many pages as its header states.
pub(super) fn sqlite(walk: &mut Walk) -> Option<usize> {
    let header = walk.get(0, 101)?;
    let page = match big(&header[16..18]) {
        1 => 1 << 16,
        bytes => bytes,
    };
    // The count of pages is stale unless two counters agree.
    let (pages, is_current) = (big(&header[28..32]), header[24..28] == header[92..96]);
    let starts_with_table = matches!(header[100], 5 | 13);
    require(page >= 512 && page.is_power_of_two() && header[21..24] == [64, 32, 32])?;
    require(pages > 0 && is_current && starts_with_table)?;
    pages.checked_mul(page)
}

/// One block: any header lines and then Base64, between two lines with the same label.
pub(super) fn pem(walk: &mut Walk) -> Option<usize> {
    const LABEL: usize = b"-----BEGIN ".len();
    let is_in_label =
        |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || b" #.,/".contains(byte);
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    let length = walk.span(LABEL, 64, is_in_label);
    let label = walk.get(LABEL, length + 5).filter(|label| label.ends_with(b"-----"))?;
    let (mut at, mut has_data) = (LABEL + label.len(), false);
    loop {
        let gap = walk.span(at, 256, u8::is_ascii_whitespace);
        require(gap > 0)?;
        at += gap;
        if walk.has(at, b"-----END ") {
            let end = at + b"-----END ".len();
            return (has_data && walk.has(end, label))
                .then(|| after_line_end(walk, end + label.len()));
        }
        let name = walk.span(at, 64, |&byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let is_header = !has_data && walk.has(at + name, b":");
        has_data |= !is_header;
        at += match is_header {
            true => walk.span(at, 1024, |byte| !byte.is_ascii_control()),
            false => walk.span(at, usize::MAX, is_base64),
        };
    }
}
