//! `read_ddl(path)`: a row for each sketch in the text files that BBTools writes.

use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, BinaryViewBuilder, StringBuilder};
use arrow_schema::DataType;
use bytefusion_kernels::sketch::Parameters;

use super::lines::{Lines, fault, text};
use super::{Records, Sink, Stop};

pub(crate) static READ_DDL: Records = Records {
    name: "read_ddl",
    fields: &[("name", DataType::Utf8), ("sketch", DataType::BinaryView)],
    parse,
};

/// The headers that hold for all sketches after them.
struct FileHeaders {
    k: i64,
    exponent_bits: i64,
    seed: i64,
}

const ASSUMED: FileHeaders = FileHeaders { k: 31, exponent_bits: 5, seed: 0 };

const SKETCH_KEYS: &str = "id tid name file bases contigs gc origin lineage len haskmers offset";

/// The headers that hold for the next sketch alone.
#[derive(Default)]
struct SketchHeaders {
    name: Option<String>,
    buckets: Option<i64>,
    /// A tier that is taken off every register that is not empty.
    offset: i64,
    has_kmers: bool,
    /// Whether there has been one.
    has_begun: bool,
}

/// The sketches of the next batch.
#[derive(Default)]
struct Batch {
    names: StringBuilder,
    sketches: BinaryViewBuilder,
    bytes: usize,
}

impl Batch {
    fn send(&mut self, sink: &mut Sink) -> Result<(), Stop> {
        self.bytes = 0;
        (sink.send)(vec![Arc::new(self.names.finish()), Arc::new(self.sketches.finish())])
    }
}

fn parse(lines: Lines, sink: &mut Sink) -> Result<(), Stop> {
    let mut batch = Batch::default();
    let outcome = read_sketches(lines, &mut batch, sink);
    batch.send(sink).and(outcome)
}

fn read_sketches(mut lines: Lines, batch: &mut Batch, sink: &mut Sink) -> Result<(), Stop> {
    let (mut file, mut own) = (ASSUMED, SketchHeaders::default());
    let mut follows_sketch = false;
    while let Some((content, line)) = lines.next()? {
        if let Some(header) = content.strip_prefix(b"#") {
            // Files can be joined, and the next one leaves out a seed of 0.
            if follows_sketch && matches!(header, [b'k' | b'K', b'\t' | b' ', ..]) {
                file = ASSUMED;
            }
            read_header(&text(header), &mut file, &mut own).map_err(|cause| fault(line, cause))?;
            follows_sketch = false;
            continue;
        }
        let own = std::mem::take(&mut own);
        let sketch = read_sketch(content, &file, &own).map_err(|cause| fault(line, cause))?;
        if own.has_kmers {
            let buckets = fields(content).count();
            match lines.next()? {
                None => return Err(lines.cut("the sketch's k-mers")),
                Some((kmers, _)) if fields(kmers).count() == buckets => {}
                Some((_, line)) => {
                    return Err(fault(line, format_args!("{buckets} k-mers were expected")));
                }
            }
        }
        batch.bytes += sketch.len() + own.name.as_ref().map_or(0, String::len);
        batch.names.append_option(own.name);
        batch.sketches.append_value(sketch);
        follows_sketch = true;
        if sink.is_batch(batch.names.len(), batch.bytes) {
            batch.send(sink)?;
        }
    }
    if own.has_begun { Err(lines.cut("the sketch's registers")) } else { Ok(()) }
}

fn read_header(
    header: &str,
    file: &mut FileHeaders,
    own: &mut SketchHeaders,
) -> Result<(), String> {
    let (key, value) = header.split_once(['\t', ' ']).unwrap_or((header, ""));
    let key = key.to_ascii_lowercase();
    let number = || value.trim().parse::<i64>().map_err(|_| format!("#{key} is not a number"));
    own.has_begun |= SKETCH_KEYS
        .split(' ')
        .any(|known| known == key || (value.is_empty() && known.starts_with(&key)));
    match key.as_str() {
        "k" => file.k = number()?,
        "exponent" => file.exponent_bits = number()?,
        "seed" => file.seed = Some(number()?).filter(|&seed| seed != -1).unwrap_or(0),
        "name" => own.name = Some(value.into()),
        "len" => own.buckets = Some(number()?),
        "offset" => own.offset = number()?,
        "haskmers" => own.has_kmers = number()? != 0,
        _ => {}
    }
    Ok(())
}

fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b'\t')
}

fn read_sketch(line: &[u8], file: &FileHeaders, own: &SketchHeaders) -> Result<Vec<u8>, String> {
    let buckets = fields(line).count() as i64;
    if let Some(declared) = own.buckets.filter(|&declared| declared != buckets) {
        return Err(format!("#len is {declared}, but the line has {buckets} registers"));
    }
    let parameters = Parameters::dna(file.k, buckets, file.exponent_bits, file.seed)
        .map_err(|error| format!("not a sketch that can be read: {error}"))?;
    if !(0..1 << file.exponent_bits).contains(&own.offset) {
        return Err(format!("#offset {} is not a tier", own.offset));
    }
    // With an offset no register is empty, so a 0 is the lowest register of that tier. BBTools
    // itself loses it.
    let floor = (own.offset << (16 - file.exponent_bits)) as u16;
    let register = |(index, digits): (usize, &[u8])| {
        let register = number(digits).and_then(|number| number.checked_add(floor));
        register.ok_or_else(|| format!("field {} is not a register", index + 1))
    };
    let registers: Vec<_> = fields(line).enumerate().map(register).collect::<Result<_, _>>()?;
    parameters.sketch_with(&registers).map_err(|error| error.to_string())
}

/// Base 64, with the digits from `0` to `o`.
fn number(digits: &[u8]) -> Option<u16> {
    digits.first()?;
    digits.iter().try_fold(0u16, |number, &digit| {
        let digit = digit.checked_sub(b'0').filter(|&digit| digit < 64)?;
        Some(number.checked_mul(64)? + u16::from(digit))
    })
}
