//! Makes LF of every line end: CRLF, and the lone CR of old Macs, which a file may mix with both.

use std::io::{self, Read};

use memchr::memchr;

pub(super) struct LineEnds<R> {
    input: R,
    /// Whether the last byte was a CR, to which an LF may still belong.
    after_cr: bool,
}

impl<R> LineEnds<R> {
    pub fn new(input: R) -> Self {
        Self { input, after_cr: false }
    }

    /// Rewrites `text`, which is not empty, in place. Returns how much of it is left.
    fn rewrite(&mut self, text: &mut [u8]) -> usize {
        let (mut from, mut to) = (usize::from(self.after_cr && text[0] == b'\n'), 0);
        self.after_cr = text.ends_with(b"\r");
        while let Some(length) = memchr(b'\r', &text[from..]) {
            text.copy_within(from..from + length, to);
            text[to + length] = b'\n';
            (from, to) = (from + length + 1, to + length + 1);
            from += usize::from(text.get(from) == Some(&b'\n'));
        }
        if from > to {
            text.copy_within(from.., to);
        }
        to + text.len() - from
    }
}

impl<R: Read> Read for LineEnds<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.input.read(out)?;
            let kept = if read == 0 { 0 } else { self.rewrite(&mut out[..read]) };
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_text_reads_the_same_wherever_it_is_cut() {
        for number in 0..3usize.pow(7) {
            let letter = |place| ['a', '\r', '\n'][number / 3usize.pow(place) % 3];
            let text: String = (0..7).map(letter).collect();
            for cut in 0..text.len() {
                let (first, second) = text.as_bytes().split_at(cut);
                let read = io::read_to_string(LineEnds::new(first.chain(second))).unwrap();
                assert_eq!(read, text.replace("\r\n", "\n").replace('\r', "\n"), "{text:?} {cut}");
            }
        }
    }
}
