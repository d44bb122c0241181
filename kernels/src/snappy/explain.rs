//! Says why a value does not decode. Whichever device refused it, the words come from here.

use std::cmp::max_by_key;

use super::container::survey;
use super::cpu::Decoder;
use super::damage::{Cause, Damage};
use super::format::{Format, lookalike};
use crate::{Error, Result};

pub(super) struct Explanation {
    pub cause: String,
    pub at: usize,
}

/// [`explain`] as an error.
pub(super) fn failure(value: &[u8], format: Format) -> Error {
    explain(value, format)
        .map_or_else(|fault| fault, |found| Error::data(value, found.at, found.cause))
}

/// For a value that a device has refused. Under `Auto`, it blames the layout that got furthest.
pub(super) fn explain(value: &[u8], format: Format) -> Result<Explanation> {
    use Format::*;
    let mut decoder = Decoder::default();
    let mut read_as = |layout| match decoder.check(value, layout) {
        Err(damage) => Ok((layout, damage)),
        Ok(()) => Err(Error::GpuFault("the kernel refused valid Snappy data".into())),
    };
    // Any eight bytes pass for Hadoop's first two lengths, and some for an empty IWA chunk. The
    // fifth byte, zero in nearly every Hadoop stream, says which of those is real progress.
    let progress = |(layout, damage): &(Format, Damage)| match (layout, value.get(4)) {
        (Hadoop, Some(1..)) if damage.at <= 8 => 1,
        (Iwa, Some(0)) if damage.at <= 9 => 1,
        _ => damage.at,
    };
    let (layout, damage) = match (format.candidates(value), survey(value, format, |_| 0)) {
        _ if format != Auto => read_as(format)?,
        // The two read alike up to the last four bytes, so only a checksum gets Avro further.
        ([Raw, Avro], _) => match read_as(Raw)? {
            (_, Damage { cause: Cause::TrailingBytes { count: 4 }, .. }) => read_as(Avro)?,
            as_raw => as_raw,
        },
        (_, Some(survey)) => read_as(survey.layout)?,
        ([Hadoop, Iwa], None) => max_by_key(read_as(Iwa)?, read_as(Hadoop)?, progress),
        ([Hadoop], None) => max_by_key(read_as(Raw)?, read_as(Hadoop)?, progress),
        (candidates, None) => read_as(candidates[0])?,
    };
    let Damage { at, cause } = match format {
        Avro => cut_checksum(value).unwrap_or(damage),
        _ => damage,
    };

    let mut cause = cause.to_string();
    if let Some(name) = lookalike(value) {
        cause += &format!("; this looks like {name}");
    } else if format == Auto && layout == Hadoop && at <= 8 && value[0] != 0 && value[4] != 0 {
        cause += "; this does not look like Snappy";
    } else if format == Auto {
        cause += &format!(", read as '{layout}'");
    } else if let Some(other) = other_layout(value, format) {
        cause += &format!("; it decodes as '{other}'");
    }
    Ok(Explanation { cause, at })
}

/// An Avro block that lacks its checksum would otherwise be blamed for its last elements.
fn cut_checksum(value: &[u8]) -> Option<Damage> {
    let has = match Decoder::default().check(value, Format::Raw) {
        Ok(()) => 0,
        Err(Damage { cause: Cause::TrailingBytes { count: count @ ..4 }, .. }) => count,
        Err(_) => return None,
    };
    Some(Cause::Cut { what: "the checksum", needs: 4, has }.at(value.len() - has))
}

fn other_layout(value: &[u8], refused: Format) -> Option<Format> {
    let mut others = Format::Auto.candidates(value).iter().copied();
    others.find(|&layout| layout != refused && Decoder::default().check(value, layout).is_ok())
}
