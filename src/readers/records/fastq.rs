//! FASTQ is read here because needletail's reader refuses wrapped and blank lines.

use super::lines::{Lines, fault};
use super::sequences::Sequences;
use super::{Sink, Stop};

pub(super) fn parse(
    mut lines: Lines,
    sequences: &mut Sequences,
    sink: &mut Sink,
) -> Result<(), Stop> {
    while let Some((header, line)) = lines.next()? {
        let header = header
            .strip_prefix(b"@")
            .ok_or_else(|| fault(line, "a FASTQ record starts with '@'"))?;
        sequences.begin(header, line)?;

        let mut bases = 0;
        loop {
            match lines.next()? {
                None => return Err(lines.cut("the record's '+' line")),
                Some(([b'+', ..], _)) => break,
                Some((more, line)) => bases = sequences.extend(more, line)?,
            }
        }
        // Qualities may start with '@' or '+', so only their number says where they end.
        let mut qualities = 0;
        while qualities < bases {
            let Some((more, line)) = lines.next()? else {
                return Err(lines.cut("the record's last quality"));
            };
            qualities += more.len();
            if qualities > bases {
                return Err(fault(
                    line,
                    format_args!("the qualities do not match the record's {bases} bases"),
                ));
            }
        }
        sequences.end(sink)?;
    }
    Ok(())
}
