//! Any bytes as the levels, indices and values of a Parquet page, against a plain reading.
#![no_main]

use std::sync::Arc;
use std::{fmt, io};

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use bytefusion_kernels::Result;
use bytefusion_kernels::pages::{Block, Dictionary, Levels, Page, Pages, Storage};
use bytefusion_kernels::pipeline::{Morsel, SizeEstimate, Source};
use libfuzzer_sys::arbitrary::{self, Arbitrary};

type Rows = Vec<Option<Vec<u8>>>;

#[derive(Debug, Arbitrary)]
struct Case<'a> {
    skipped: u8,
    rows: u8,
    is_text: bool,
    stored: Stored,
    levels: Place<'a>,
    dictionary: Option<(u8, &'a [u8])>,
    body: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Arbitrary)]
enum Stored {
    Plain,
    Compressed,
    /// The bytes are said to be compressed already.
    Claimed,
}

#[derive(Debug, Arbitrary)]
enum Place<'a> {
    Absent,
    Leading,
    Apart(&'a [u8]),
}

struct File(Vec<u8>);

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the file")
    }
}

impl Storage for File {
    fn read(&self, at: u64, into: &mut [u8]) -> io::Result<()> {
        into.copy_from_slice(&self.0[at as usize..][..into.len()]);
        Ok(())
    }
}

fn block(bytes: &[u8], stored: Stored) -> Result<Block> {
    let bytes = match stored {
        Stored::Compressed => snap::raw::Encoder::new().compress_vec(bytes).unwrap(),
        _ => bytes.to_vec(),
    };
    let all = 0..bytes.len() as u64;
    Block::new(Arc::new(File(bytes)), all, stored != Stored::Plain)
}

fn read(case: &Case) -> Result<Rows> {
    let dictionary = |(entries, bytes): (u8, _)| {
        block(bytes, case.stored).map(|block| Arc::new(Dictionary::new(block, entries.into())))
    };
    let first = usize::from(case.skipped);
    let page = Page {
        block: block(case.body, case.stored)?,
        levels: match case.levels {
            Place::Absent => Levels::Absent,
            Place::Leading => Levels::Leading,
            Place::Apart(bytes) => Levels::Apart(block(bytes, Stored::Plain)?),
        },
        dictionary: case.dictionary.map(dictionary).transpose()?,
        wanted: std::iter::once(first..first + 1 + usize::from(case.rows)).collect(),
    };
    let data_type = if case.is_text { DataType::Utf8View } else { DataType::BinaryView };
    let mut rows = Vec::new();
    let (pages, count) = (Pages::new(vec![page], data_type), 1 + usize::from(case.rows));
    let morsel = Morsel {
        options: Default::default(),
        name: "",
        calls: 0,
        estimate: &SizeEstimate::new(0),
        sources: &[Source::Pages(&pages)],
        rows: count,
    };
    morsel.for_each_part(0..count, |_, arrays| -> Result<()> {
        let array = &arrays[0];
        array.to_data().validate_full().unwrap();
        let text = array.as_string_view_opt().map(|text| text.clone().to_binary_view());
        let views = text.unwrap_or_else(|| array.as_binary_view().clone());
        rows.extend(views.iter().map(|row| row.map(Vec::from)));
        Ok(())
    })?;
    Ok(rows)
}

fn take_value<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(input.split_off(..4)?.try_into().unwrap());
    input.split_off(..length as usize)
}

/// The first `count` numbers in Parquet's hybrid of runs and packed bits, read a bit at a time.
fn numbers(mut input: &[u8], bits: usize, count: usize) -> Option<Vec<usize>> {
    let number = |bytes: &[u8], first: usize, bits: usize| -> Option<usize> {
        let bit = |at: usize| Some(usize::from(bytes.get(at / 8)? >> (at % 8) & 1) << (at - first));
        (first..first + bits).map(bit).sum()
    };
    let mut found = Vec::new();
    while found.len() < count {
        let last = input.iter().take(10).position(|&byte| byte < 128)?;
        let header = input
            .split_off(..=last)?
            .iter()
            .rfold(0u128, |sum, &byte| sum << 7 | u128::from(byte & 127));
        let length = (header >> 1).min(1 << 40) as usize;
        if header & 1 == 0 {
            let bytes = input.split_off(..bits.div_ceil(8))?;
            found.resize(count.min(found.len() + length), number(bytes, 0, 8 * bytes.len())?);
        } else {
            let packed = input.split_off(..input.len().min(length * bits))?;
            for index in 0..(8 * length).min(count - found.len()) {
                found.push(number(packed, index * bits, bits)?);
            }
        }
    }
    Some(found)
}

fn read_plainly(case: &Case) -> Option<Rows> {
    let decoded = |bytes: &[u8]| match case.stored == Stored::Claimed && !bytes.is_empty() {
        true => snap::raw::Decoder::new().decompress_vec(bytes).ok(),
        false => Some(bytes.to_vec()),
    };
    let (body, count) =
        (decoded(case.body)?, usize::from(case.skipped) + 1 + usize::from(case.rows));
    let body = &mut &body[..];
    let levels = match case.levels {
        Place::Absent => vec![1; count],
        Place::Leading => numbers(take_value(body)?, 1, count)?,
        Place::Apart(bytes) => numbers(bytes, 1, count)?,
    };
    // The values of skipped rows are read only to reach later ones.
    let wanted = &levels[case.skipped.into()..];
    let skipped = levels[..case.skipped.into()].iter().filter(|&&level| level == 1).count();
    let present = wanted.iter().filter(|&&level| level == 1).count();
    let values = |mut bytes: &[u8], count| -> Option<Vec<_>> {
        (0..count).map(|_| take_value(&mut bytes).map(Vec::from)).collect()
    };
    let found = match case.dictionary {
        _ if present == 0 => Vec::new(),
        None => values(body, skipped + present)?.split_off(skipped),
        Some((entries, bytes)) => {
            let entries = values(&decoded(bytes)?, entries.into())?;
            let (&bits, indices) = body.split_first()?;
            let indices = numbers(indices, bits.into(), skipped + present)?;
            indices[skipped..]
                .iter()
                .map(|&index| entries.get(index).cloned())
                .collect::<Option<_>>()?
        }
    };
    let mut found = found.into_iter();
    wanted
        .iter()
        .map(|&level| (level < 2).then(|| (level == 1).then(|| found.next().unwrap())))
        .collect()
}

libfuzzer_sys::fuzz_target!(|case: Case| {
    match read(&case) {
        Ok(rows) => assert_eq!(Some(rows), read_plainly(&case)),
        Err(error) => {
            assert!(error.to_string().starts_with("the file: the page at byte 0 is corrupt: "))
        }
    }
});
