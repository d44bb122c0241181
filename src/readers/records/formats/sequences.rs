//! `read_fasta(path)`: a row for each record of FASTA or FASTQ files.

use std::mem::take;
use std::sync::Arc;

use arrow_array::LargeStringArray;
use arrow_array::builder::StringBuilder;
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;

use super::lines::{Lines, fault, text};
use super::{Records, Sink, Stop, fasta, fastq};

pub(crate) static READ_FASTA: Records = Records {
    name: "read_fasta",
    fields: &[
        ("id", DataType::Utf8),
        ("description", DataType::Utf8),
        ("sequence", DataType::LargeUtf8),
    ],
    parse,
};

const MAX_HEADER_BYTES: usize = 16 << 20;

fn parse(mut lines: Lines, sink: &mut Sink) -> Result<(), Stop> {
    let mut sequences = Sequences::default();
    let outcome = match lines.peek()? {
        None => Ok(()),
        Some(b'>') => fasta::parse(lines, &mut sequences, sink),
        Some(b'@') => fastq::parse(lines, &mut sequences, sink),
        Some(other) => {
            let found = other.escape_ascii();
            Err(fault(
                lines.count() + 1,
                format_args!("FASTA starts with '>' and FASTQ with '@', not with '{found}'"),
            ))
        }
    };
    sequences.send(sink).and(outcome)
}

/// The records of the next batch.
#[derive(Default)]
pub(super) struct Sequences {
    ids: StringBuilder,
    descriptions: StringBuilder,
    /// ASCII.
    bases: Vec<u8>,
    lengths: Vec<usize>,
    /// Where the open record's bases start.
    start: usize,
}

impl Sequences {
    /// Opens a record, from its header without the first byte.
    pub fn begin(&mut self, header: &[u8], line: u64) -> Result<(), Stop> {
        let header = header.trim_ascii();
        if header.len() > MAX_HEADER_BYTES {
            return Err(fault(line, "the header is longer than 16 MiB"));
        }
        let header = text(header);
        let (id, description) = header.split_once([' ', '\t']).unzip();
        self.ids.append_value(id.unwrap_or(&header));
        self.descriptions.append_option(description.map(str::trim_ascii_start));
        Ok(())
    }

    /// Adds a line to the open record, in upper case. Returns how long the record is now.
    pub fn extend(&mut self, bases: &[u8], line: u64) -> Result<usize, Stop> {
        // Without an early exit, this loop runs on vectors.
        if bases.iter().fold(true, |all, base| all & base.is_ascii_alphabetic()) {
            self.bases.extend(bases.iter().map(|base| base & !0x20));
            return Ok(self.bases.len() - self.start);
        }
        for &base in bases.iter().filter(|base| !base.is_ascii_whitespace()) {
            if !base.is_ascii_alphabetic() && !b"*-.?=~".contains(&base) {
                return Err(fault(
                    line,
                    format_args!("a sequence cannot hold '{}'", base.escape_ascii()),
                ));
            }
            self.bases.push(base.to_ascii_uppercase());
        }
        Ok(self.bases.len() - self.start)
    }

    pub fn end(&mut self, sink: &mut Sink) -> Result<(), Stop> {
        self.lengths.push(self.bases.len() - self.start);
        self.start = self.bases.len();
        let bytes = self.bases.len()
            + self.ids.values_slice().len()
            + self.descriptions.values_slice().len();
        if sink.is_batch(self.lengths.len(), bytes) { self.send(sink) } else { Ok(()) }
    }

    /// Leaves out a record that is still open, as one with a fault is.
    fn send(&mut self, sink: &mut Sink) -> Result<(), Stop> {
        let Self { mut ids, mut descriptions, mut bases, lengths, start } = take(self);
        if lengths.is_empty() {
            return Ok(());
        }
        let [ids, descriptions] =
            [ids.finish(), descriptions.finish()].map(|texts| texts.slice(0, lengths.len()));
        bases.truncate(start);
        bases.shrink_to_fit();
        let bases = LargeStringArray::new(OffsetBuffer::from_lengths(lengths), bases.into(), None);
        (sink.send)(vec![Arc::new(ids), Arc::new(descriptions), Arc::new(bases)])
    }
}
