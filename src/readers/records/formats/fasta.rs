use needletail::errors::ParseErrorKind;
use needletail::parser::{FastaReader, FastxReader};

use super::lines::{Lines, MARK, fault, starts_comment};
use super::sequences::Sequences;
use super::{Sink, Stop};

pub(super) fn parse(lines: Lines, sequences: &mut Sequences, sink: &mut Sink) -> Result<(), Stop> {
    let skipped = lines.count();
    let mut reader = FastaReader::new(lines.into_rest());
    loop {
        let record = match reader.next() {
            None => return Ok(()),
            Some(Ok(record)) => record,
            Some(Err(error)) => {
                let cause = match error.kind {
                    ParseErrorKind::UnexpectedEnd => {
                        "the file is cut off before this record's sequence".into()
                    }
                    _ => format!("in the record that starts here: {}", error.msg),
                };
                return Err(fault(skipped + reader.position().line().max(1), cause));
            }
        };
        let first = skipped + record.start_line_number();
        sequences.begin(record.id(), first)?;
        for (bases, line) in record.raw_seq().split(|&byte| byte == b'\n').zip(first + 1..) {
            match bases.strip_prefix(MARK).unwrap_or(bases) {
                [b'>', header @ ..] => {
                    sequences.end(sink)?;
                    sequences.begin(header, line)?;
                }
                // Files with comments at their start get joined.
                &[first, ..] if starts_comment(first) => {}
                bases => drop(sequences.extend(bases.trim_ascii_end(), line)?),
            }
        }
        sequences.end(sink)?;
    }
}
