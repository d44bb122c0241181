//! Detection of text encodings, and conversion to UTF-8.
//!
//! ```
//! use arrow_array::{BinaryArray, cast::AsArray};
//! use bytefusion_kernels::Executor;
//! use bytefusion_kernels::encoding::{Source, to_utf8};
//!
//! let values = BinaryArray::from_iter_values([&b"caf\xe9"[..], b"\xcf\xf0\xe8\xe2\xe5\xf2"]);
//! let text = to_utf8(&mut Executor::default(), &values, Source::Detected)?;
//! assert!(text.as_string_view().iter().flatten().eq(["café", "Привет"]));
//! # Ok::<(), bytefusion_kernels::Error>(())
//! ```

mod catalog;
mod cesu;
mod code_page;
mod decode;
mod detect;
mod evidence;
mod frames;
mod gpu;
mod model;
mod statistics;
mod text;
mod transcode;
mod utf8;
mod verdict;

use std::str::FromStr;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Float64Array, Int32Array, Int64Array};

pub use catalog::Encoding;
use decode::BadText;
use detect::Detect;
use text::TextBuilder;
use transcode::transcode;
use verdict::Verdict;

use crate::column::{Column, Operand};
use crate::device::DeviceColumn;
use crate::names::choose;
use crate::{Choice, Error, Executor, Input, Result};

/// How an encoding is detected.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// From certain evidence, such as a byte-order mark or valid UTF-8, and otherwise by the
    /// language and encoding in which the bytes are likeliest.
    #[default]
    Auto,
    /// From byte counts alone, by the rule of vyre's `encodex`. It only gives `ascii`, `utf-8`,
    /// `utf-16le` and `windows-1252`.
    Histogram,
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        choose("method", name, &[("auto", Self::Auto), ("histogram", Self::Histogram)])
    }
}

/// The encoding that a value is converted from. It parses from `auto` or as an [`Encoding`].
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// What [`Method::Auto`] finds.
    #[default]
    Detected,
    /// This one, whatever the bytes look like.
    Given(Encoding),
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        match label.eq_ignore_ascii_case("auto") {
            true => Ok(Self::Detected),
            false => label.parse().map(Self::Given),
        }
    }
}

/// The id of each value's [`Encoding`], as Int32. Any bytes get one.
pub fn encoding_id<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    method: impl Into<Choice<'a, Method>>,
) -> Result<ArrayRef> {
    let (input, method) = (input.into(), method.into());
    let column = Operand::with_choice(input, method)?;
    let mut ids = vec![0; column.values.len()];
    for each in [Method::Auto, Method::Histogram] {
        let Some(detect) = Detect::new(each).run_where(executor, input, &column, method, each)?
        else {
            continue;
        };
        for (row, (id, verdict)) in ids.iter_mut().zip(&detect.verdicts).enumerate() {
            if method.get(row) == Some(each) {
                *id = verdict.encoding().id();
            }
        }
    }
    column.expand(Arc::new(Int32Array::new(ids.into(), column.values.nulls().cloned())))
}

/// How sure [`Method::Auto`] is, as Float64: 1 for certain evidence, and otherwise about the share
/// of such answers that are right.
pub fn encoding_confidence<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
) -> Result<ArrayRef> {
    let column = Operand::new(input)?;
    let job = Detect { wants_lead: true, ..Detect::new(Method::Auto) };
    let shares =
        job.run(executor, &column)?.verdicts.iter().map(|verdict| verdict.confidence()).collect();
    column.expand(Arc::new(Float64Array::new(shares, column.values.nulls().cloned())))
}

/// Each value's text without a byte-order mark, as Utf8View. Bad sequences become U+FFFD, and
/// `binary` gives NULL. Text that already is UTF-8 is not copied.
pub fn to_utf8<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    source: impl Into<Choice<'a, Source>>,
) -> Result<ArrayRef> {
    text(executor, input.into(), source.into(), false)?.array().cloned()
}

/// Like [`to_utf8`], but NULL for a value with a bad sequence.
pub fn try_to_utf8<'a>(
    executor: &mut Executor,
    input: impl Into<Input<'a>>,
    source: impl Into<Choice<'a, Source>>,
) -> Result<ArrayRef> {
    text(executor, input.into(), source.into(), true)?.array().cloned()
}

/// Where each value's first invalid UTF-8 sequence starts, as Int64, or NULL if it has none.
pub fn utf8_error_offset(executor: &mut Executor, array: &dyn Array) -> Result<ArrayRef> {
    let column = Operand::new(array)?;
    let (values, rows) = (&column.values, 0..column.values.len());
    let offset = |value| Some(simdutf8::compat::from_utf8(value).err()?.valid_up_to() as i64);
    let offsets = executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        Int64Array::from_iter(values.iter(rows).map(offset))
    });
    column.expand(Arc::new(offsets))
}

/// [`try_to_utf8`] if it `is_strict`, and else [`to_utf8`]. The text of a column on the GPU stays there.
#[doc(hidden)]
pub fn text(
    executor: &mut Executor,
    input: Input,
    source: Choice<Source>,
    is_strict: bool,
) -> Result<Column> {
    let (bad_text, options) =
        (if is_strict { BadText::Null } else { BadText::Replace }, executor.options());
    if !input.is_resident() {
        // The text will point into this array, so the values must be read from it.
        input.array()?;
    }
    let column = Operand::with_choice(input, source)?;
    let (values, rows) = (&column.values, 0..column.values.len());
    let detect =
        Detect::new(Method::Auto).run_where(executor, input, &column, source, Source::Detected)?;
    let verdicts = detect.as_ref().map_or(&[][..], |detect| &detect.verdicts);
    let encoding = |row| match source.get(row).filter(|_| values.is_valid(row)) {
        Some(Source::Detected) => verdicts[row].encoding(),
        Some(Source::Given(encoding)) => encoding,
        None => Encoding::BINARY,
    };

    if let Some((resident, worker)) = column.resident() {
        let convert = |_: &_, packed: &DeviceColumn| {
            transcode(worker, resident, packed, encoding, bad_text, options)
        };
        // Detection has counted the rows already.
        let counter = if detect.is_some() { &mut Executor::default() } else { executor };
        return Ok(counter.on_device(&column, convert)?.expect("it has a worker"));
    }
    let text = TextBuilder::new(input.array()?, rows.len(), options);
    let uncounted = verdicts.len()..rows.end;
    let text = executor.without_kernel(uncounted.len(), values.bytes(uncounted), || {
        decode::decode(rows.map(|row| (values.get(row), encoding(row))), bad_text, text)
    });
    column.expand(text?).map(Column::from)
}
