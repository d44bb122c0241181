use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};

use super::line_ends::LineEnds;
use super::{Stop, Text};

/// No line is longer, except those of a FASTA sequence, which are not read here.
const MAX_LINE_BYTES: u64 = 256 << 20;

/// The UTF-8 mark, which starts a line where two files were joined.
pub(super) const MARK: &[u8] = b"\xef\xbb\xbf";

const BUFFER_BYTES: usize = 256 << 10;

/// In a file of sequences. FASTA began with `;`, and many tools write `#`.
pub(super) fn starts_comment(byte: u8) -> bool {
    matches!(byte, b'#' | b';')
}

/// A text's lines, with their numbers.
pub(super) struct Lines {
    text: BufReader<LineEnds<Text>>,
    line: Vec<u8>,
    /// How many have been read.
    count: u64,
}

/// A fault on a line, which counts from 1.
pub(super) fn fault(line: u64, cause: impl Display) -> Stop {
    Stop::Unreadable(format!("line {line}: {cause}"))
}

impl Lines {
    pub fn new(text: Text) -> Self {
        let text = BufReader::with_capacity(BUFFER_BYTES, LineEnds::new(text));
        Self { text, line: Vec::new(), count: 0 }
    }

    /// The next line that is not blank, without white space at its end, and its number.
    pub fn next(&mut self) -> Result<Option<(&[u8], u64)>, Stop> {
        loop {
            self.line.clear();
            let read = self.text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
            match read.map_err(|error| fault(self.count + 1, error))? as u64 {
                0 => return Ok(None),
                MAX_LINE_BYTES => return Err(fault(self.count + 1, "it is longer than 256 MiB")),
                _ => self.count += 1,
            }
            if self.line.starts_with(MARK) {
                self.line.drain(..MARK.len());
            }
            if !self.line.trim_ascii_end().is_empty() {
                return Ok(Some((self.line.trim_ascii_end(), self.count)));
            }
        }
    }

    /// Skips white space and comment lines, and gives the byte after them without taking it.
    pub fn peek(&mut self) -> Result<Option<u8>, Stop> {
        loop {
            match self.text.fill_buf().map_err(|error| fault(self.count + 1, error))?.first() {
                Some(byte) if byte.is_ascii_whitespace() => self.count += u64::from(*byte == b'\n'),
                Some(&byte) if starts_comment(byte) => {
                    self.next()?;
                    continue;
                }
                first => return Ok(first.copied()),
            }
            self.text.consume(1);
        }
    }

    /// The error for a file that ends before `what`.
    pub fn cut(&self, what: &str) -> Stop {
        fault(self.count, format_args!("the file is cut off before {what}"))
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn into_rest(self) -> impl Read + Send {
        self.text
    }
}

/// A name as text. One that is not UTF-8 is read as Latin-1, which loses nothing.
pub(super) fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes)
        .map_or_else(|_| bytes.iter().map(|&byte| char::from(byte)).collect(), Into::into)
}
