//! PNG, JPEG and GIF.

use memchr::memchr;

use super::walk::{Walk, big, crc32, require};

/// Chunks with right checksums, from the header to the end chunk.
pub(super) fn png(walk: &mut Walk) -> Option<usize> {
    let mut at = 8;
    require(walk.has(at, b"\0\0\0\x0dIHDR"))?;
    loop {
        let (length, kind) = walk.get(at, 8)?.split_at(4);
        require(kind.iter().all(u8::is_ascii_alphabetic))?;
        let (chunk, sum) = walk.get(at + 4, big(length) + 8)?.split_last_chunk::<4>()?;
        require(crc32(chunk) == big(sum))?;
        at += chunk.len() + 8;
        if kind == b"IEND" {
            return Some(at);
        }
    }
}

/// Segments, with a frame before the first scan, up to the end marker. A thumbnail lies in a segment.
pub(super) fn jpeg(walk: &mut Walk) -> Option<usize> {
    let (mut at, mut has_frame, mut has_scan) = (2, false, false);
    loop {
        let fill = walk.span(at, usize::MAX, |&byte| byte == 0xff);
        require(fill > 0)?;
        let marker = walk.byte(at + fill)?;
        at += fill + 1;
        match marker {
            0xd9 => return has_scan.then_some(at),
            // Tables, a restart interval, a count of lines, an application's data or a comment.
            0xc4 | 0xcc | 0xdb..=0xdd | 0xe0..=0xef | 0xfe => {}
            0xc0..=0xcf if !has_frame => has_frame = true,
            0xda if has_frame => has_scan = true,
            _ => return None,
        }
        let length = big(walk.get(at, 2)?);
        require(length >= 2)?;
        at += length;
        if marker == 0xda {
            at = end_of_scan(walk, at)?;
        }
    }
}

/// The next marker that is no stuffed byte and no restart.
fn end_of_scan(walk: &mut Walk, mut at: usize) -> Option<usize> {
    loop {
        let rest = walk.rest(at)?;
        let coded = memchr(0xff, rest).unwrap_or(rest.len());
        walk.count(coded);
        let fill = walk.span(at + coded, usize::MAX, |&byte| byte == 0xff);
        match walk.byte(at + coded + fill)? {
            0 | 0xd0..=0xd7 => at += coded + fill + 1,
            _ => return Some(at + coded),
        }
    }
}

/// Extensions and at least one image, up to the trailer.
pub(super) fn gif(walk: &mut Walk) -> Option<usize> {
    let palette = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };
    let (mut at, mut has_image) = (13 + palette(walk.byte(10)?), false);
    loop {
        match walk.byte(at)? {
            b';' => return has_image.then_some(at + 1),
            b'!' => at += 2,
            b',' => {
                at += 10 + palette(walk.byte(at + 9)?);
                require((1..12).contains(&walk.byte(at)?))?;
                (at, has_image) = (at + 1, true);
            }
            _ => return None,
        }
        while let length @ 1.. = walk.byte(at)? {
            at += 1 + usize::from(length);
        }
        at += 1;
    }
}
