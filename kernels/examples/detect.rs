//! The Rust side of `scripts/encoding/accuracy.py`. For each line of hex on standard input, it
//! prints the detected encoding, its confidence, and chardetng's guess.

use std::error::Error;
use std::io::stdin;

use arrow_array::LargeBinaryArray;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use bytefusion_kernels::Executor;
use bytefusion_kernels::encoding::{Encoding, Method, encoding_confidence, encoding_id};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

/// As in a browser, a byte-order mark is looked for first.
fn chardetng(value: &[u8]) -> &'static str {
    if let Some((encoding, _)) = encoding_rs::Encoding::for_bom(value) {
        return encoding.name();
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    detector.feed(value, true);
    detector.guess(None, Utf8Detection::Allow).name()
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut values = Vec::new();
    for line in stdin().lines() {
        let line = line?;
        let byte = |digits| Ok(u8::from_str_radix(str::from_utf8(digits)?, 16)?);
        let value: Result<Vec<_>, Box<dyn Error>> = line.as_bytes().chunks(2).map(byte).collect();
        values.push(value?);
    }
    let (array, executor) = (LargeBinaryArray::from_iter_values(&values), &mut Executor::default());
    let ids = encoding_id(executor, &array, Method::Auto)?;
    let confidences = encoding_confidence(executor, &array)?;
    for (row, value) in values.iter().enumerate() {
        let found = Encoding::from_id(ids.as_primitive::<Int32Type>().value(row).into())?;
        let confidence = confidences.as_primitive::<Float64Type>().value(row);
        println!("{} {confidence} {}", found.name(), chardetng(value));
    }
    Ok(())
}
