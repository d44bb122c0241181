//! FASTQ is read here because needletail's reader refuses wrapped and blank lines.

use super::lines::{Lines, fault, starts_comment};
use super::sequences::Sequences;
use super::{Sink, Stop};

pub(super) fn parse(
    mut lines: Lines,
    sequences: &mut Sequences,
    sink: &mut Sink,
) -> Result<(), Stop> {
    while let Some((header, line)) = lines.next()? {
        if starts_comment(header[0]) {
            continue;
        }
        let header = header
            .strip_prefix(b"@")
            .ok_or_else(|| fault(line, "a FASTQ record starts with '@'"))?;
        sequences.begin(header, line)?;

        let (mut bases, mut base_lines) = (0, 0);
        loop {
            match lines.next()? {
                None => return Err(lines.cut("the record's '+' line")),
                Some(([b'+', ..], _)) => break,
                Some((more, line)) => {
                    (bases, base_lines) = (sequences.extend(more, line)?, base_lines + 1)
                }
            }
        }
        // Qualities may start with '@' or '+', so only their number says where they end. They wrap
        // only if the bases do, or a short line could swallow the next record.
        let mut qualities = 0;
        while qualities < bases {
            let Some((more, line)) = lines.next()? else {
                return Err(lines.cut("the record's last quality"));
            };
            qualities += more.len();
            if qualities > bases || (qualities < bases && base_lines == 1) {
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
