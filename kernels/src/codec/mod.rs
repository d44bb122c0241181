//! Decompression of gzip, zlib, deflate, zstd, LZ4, Snappy, Brotli, bzip2 and xz, in any mix.
//!
//! The CPU's libraries say what is valid. The kernels take a column that a pipeline keeps on the GPU,
//! and either give those libraries' bytes or hand a row back.

mod compress;
pub(crate) mod cpu;
mod format;
pub(crate) mod gpu;
mod resident;
mod timing;
mod unpacking;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;

pub use compress::check_level;
pub use format::Format;
pub(crate) use format::{skippable_bytes, zstd_header_fields};
pub use timing::time_kernels;
pub(crate) use unpacking::zstd_frame;
pub use unpacking::{is_packed, unpacked};

use crate::column::{Column, Operand, bytes_array, text_array};
use crate::{Choice, Error, Executor, Input, Options, Result, bytes_result_type};

/// How values are to be read.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// That of each value.
    pub format: Choice<'a, Format>,
    /// For zstd and zlib. It is empty if there is none.
    pub dictionary: &'a [u8],
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    /// The first bad row fails the call.
    Bytes,
    GoodBytes,
    Formats,
    Reasons,
}

/// What some rows turned out to be.
struct Decoded {
    /// It is NULL throughout unless the goal has bytes.
    bytes: Column,
    formats: Vec<Option<Format>>,
    /// Why rows are bad, if that is the goal.
    reasons: Vec<(usize, String)>,
}

/// Each value's bytes, as the input's [`bytes_result_type`]. A bad row fails the call if it
/// `is_strict`, and else gives NULL.
pub fn decompress(
    executor: &mut Executor,
    input: Input,
    request: Request,
    is_strict: bool,
) -> Result<Column> {
    let (operand, decoded) =
        run(executor, input, request, if is_strict { Goal::Bytes } else { Goal::GoodBytes })?;
    if operand.keys.is_none() {
        return Ok(decoded.bytes);
    }
    let offsets = decoded.bytes.offsets()?;
    executor.check_output(operand.total(|value| offsets[value + 1] - offsets[value]))?;
    operand.expand(decoded.bytes.array()?.clone()).map(Column::from)
}

/// Why each value does not decompress, as Utf8, and NULL for one that does.
pub fn error(executor: &mut Executor, input: Input, request: Request) -> Result<ArrayRef> {
    let (operand, decoded) = run(executor, input, request, Goal::Reasons)?;
    let mut reasons = vec![None; operand.values.len()];
    decoded.reasons.into_iter().for_each(|(row, reason)| reasons[row] = Some(reason));
    operand.expand(text_array(&reasons)?)
}

/// The name of the format that [`Format::Auto`] decompresses each value as, as Utf8, or NULL.
pub fn format(executor: &mut Executor, input: Input) -> Result<ArrayRef> {
    let request = Request { format: Format::Auto.into(), dictionary: &[] };
    let (operand, decoded) = run(executor, input, request, Goal::Formats)?;
    let names: Vec<_> =
        decoded.formats.into_iter().map(|format| format.map(Format::name)).collect();
    operand.expand(text_array(&names)?)
}

/// Each value compressed, as the input's [`bytes_result_type`]. Without a level it is the usual one.
pub fn compress(
    executor: &mut Executor,
    array: &dyn Array,
    format: Choice<Format>,
    level: Option<i64>,
) -> Result<ArrayRef> {
    let (operand, options) = (Operand::with_choice(array, format)?, executor.options());
    let (values, rows) = (&operand.values, 0..operand.values.len());
    let (mut encoder, mut data, mut offsets) = (compress::Encoder::new(level), Vec::new(), vec![0]);
    executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
        rows.into_iter().try_for_each(|row| {
            if let Some(format) = format.get(row).filter(|_| values.is_valid(row)) {
                encoder.encode(values.get(row), format, &mut data)?;
            }
            offsets.push(data.len() as u64);
            options.check_output(data.len() as u64)
        })
    })?;
    executor.check_output(operand.total(|value| offsets[value + 1] - offsets[value]))?;
    data.shrink_to_fit();
    operand.expand(bytes_array(
        &bytes_result_type(array.data_type()),
        data,
        &offsets,
        values.nulls().cloned(),
    )?)
}

fn run<'a>(
    executor: &mut Executor,
    input: Input<'a>,
    request: Request,
    goal: Goal,
) -> Result<(Operand<'a>, Decoded)> {
    let operand = Operand::with_choice(input, request.format)?;
    let call = Call {
        request,
        goal,
        options: executor.options(),
        data_type: bytes_result_type(input.data_type()),
    };
    let (values, rows) = (&operand.values, 0..operand.values.len());
    let decoded = match operand.resident() {
        Some(_) => call.where_resident(executor, &operand)?,
        None => executor.without_kernel(rows.len(), values.bytes(rows.clone()), || {
            call.on_cpu(
                rows.map(|row| (row, Some(values.get(row)).filter(|_| values.is_valid(row)))),
            )
        })?,
    };
    Ok((operand, decoded))
}

struct Call<'a> {
    request: Request<'a>,
    goal: Goal,
    options: Options,
    data_type: arrow_schema::DataType,
}

impl Call<'_> {
    fn keeps_bytes(&self) -> bool {
        matches!(self.goal, Goal::Bytes | Goal::GoodBytes)
    }

    /// For values with the numbers of their rows.
    fn on_cpu<'v>(
        &self,
        values: impl Iterator<Item = (usize, Option<&'v [u8]>)>,
    ) -> Result<Decoded> {
        let mut decoder =
            cpu::Decoder::new(self.options.max_decompressed_bytes, self.request.dictionary);
        let (mut data, mut offsets, mut formats, mut reasons) =
            (Vec::new(), vec![0], Vec::new(), Vec::new());
        for (row, value) in values {
            let start = data.len();
            let outcome = value
                .zip(self.request.format.get(row))
                .map(|(value, format)| decoder.decode(value, format, &mut data));
            let found = match outcome.transpose() {
                Err(Error::Data { cause, offset, .. }) if self.goal != Goal::Bytes => {
                    reasons.extend(
                        (self.goal == Goal::Reasons)
                            .then(|| (row, format!("{cause} (at byte {offset})"))),
                    );
                    None
                }
                outcome => outcome?,
            };
            if found.is_none() || !self.keeps_bytes() {
                data.truncate(start);
            }
            self.options.check_output(data.len() as u64)?;
            offsets.push(data.len() as u64);
            formats.push(found);
        }
        data.shrink_to_fit();
        let nulls: NullBuffer =
            formats.iter().map(|format| format.is_some() && self.keeps_bytes()).collect();
        let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
        Ok(Decoded {
            bytes: bytes_array(&self.data_type, data, &offsets, nulls)?.into(),
            formats,
            reasons,
        })
    }
}
