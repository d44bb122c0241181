//! Any bytes as the levels, indices, lengths and values of a Parquet page, against a plain reading,
//! and any bytes as its header.
#![no_main]

use std::sync::Arc;
use std::{fmt, io};

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use bytefusion_kernels::Result;
use bytefusion_kernels::pages::{Codec, Header, Leaf, Pages, Storage};
use bytefusion_kernels::pipeline::{Morsel, SizeEstimate, Source};
use libfuzzer_sys::arbitrary::{self, Arbitrary};

type Rows = Vec<Option<Vec<u8>>>;

#[derive(Debug, Arbitrary)]
struct Case<'a> {
    skipped: u8,
    rows: u8,
    is_text: bool,
    stored: Stored,
    /// How many structs that may be NULL the column is in.
    depth: u8,
    levels: Place<'a>,
    encoding: Encoding<'a>,
    body: &'a [u8],
}

impl Case<'_> {
    fn max_level(&self) -> u8 {
        if matches!(self.levels, Place::Absent) { 0 } else { 1 + self.depth % 8 }
    }

    fn all_rows(&self) -> usize {
        usize::from(self.skipped) + 1 + usize::from(self.rows)
    }
}

#[derive(Debug, Arbitrary)]
enum Encoding<'a> {
    Plain,
    Dictionary(u8, &'a [u8]),
    Lengths,
    Prefixes,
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

/// A struct in Thrift's compact protocol with these numbers, from field 1 on, and no end yet.
fn fields(numbers: &[usize]) -> Vec<u8> {
    let field = |&number: &usize| {
        let digits = (0..5).map(move |place| ((2 * number) >> (7 * place) & 127) as u8);
        [0x15].into_iter().chain(digits.zip([128, 128, 128, 128, 0]).map(|(low, more)| low | more))
    };
    numbers.iter().flat_map(field).collect()
}

/// A file of one page. `own` is the header for its kind, which is the page header's field `id`.
fn file(
    (kind, id): (usize, u8),
    own: &[usize],
    levels: &[u8],
    body: &[u8],
    stored: Stored,
) -> (Header, Arc<File>) {
    let packed = match stored {
        Stored::Compressed => snap::raw::Encoder::new().compress_vec(body).unwrap(),
        _ => body.to_vec(),
    };
    let sizes = fields(&[kind, levels.len() + body.len(), levels.len() + packed.len()]);
    let bytes =
        [&sizes, &[(id - 3) << 4 | 12][..], &fields(own), &[0, 0], levels, &packed].concat();
    (Header::parse(&bytes, 0).unwrap(), Arc::new(File(bytes)))
}

fn read(case: &Case) -> Result<Rows> {
    let codec = if case.stored == Stored::Plain { Codec::None } else { Codec::Snappy };
    let leaf = Leaf { codec, max_level: case.max_level() };
    let (encoding, dictionary) = match case.encoding {
        Encoding::Plain => (0, None),
        Encoding::Lengths => (6, None),
        Encoding::Prefixes => (7, None),
        Encoding::Dictionary(entries, bytes) => {
            let (header, file) = file((2, 7), &[entries.into(), 0], &[], bytes, case.stored);
            (8, Some(Arc::new(header.dictionary(leaf, file)?)))
        }
    };
    let all = case.all_rows();
    let (header, file) = match case.levels {
        Place::Apart(levels) => {
            file((3, 8), &[all, 0, all, encoding, levels.len(), 0], levels, case.body, case.stored)
        }
        _ => file((0, 5), &[all, encoding, 3, 3], &[], case.body, case.stored),
    };
    assert!(header.is_supported(leaf) && header.rows() == all as u64);
    let mut page = header.page(leaf, file, dictionary)?;
    page.wanted.push(case.skipped.into()..all);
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

fn take_varint(input: &mut &[u8]) -> Option<u64> {
    let last = input.iter().take(10).position(|&byte| byte < 128)?;
    Some(input.split_off(..=last)?.iter().rfold(0, |sum, &byte| sum << 7 | u64::from(byte & 127)))
}

/// Read a bit at a time.
fn number(bytes: &[u8], first: usize, bits: usize) -> Option<usize> {
    let bit = |at: usize| Some(usize::from(bytes.get(at / 8)? >> (at % 8) & 1) << (at - first));
    (first..first + bits).map(bit).sum()
}

/// The first `count` numbers in Parquet's hybrid of runs and packed bits.
fn numbers(mut input: &[u8], bits: usize, count: usize) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    while found.len() < count {
        let header = take_varint(&mut input)?;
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

/// The first `count` numbers in DELTA_BINARY_PACKED, of which it takes all.
fn take_deltas(input: &mut &[u8], count: usize) -> Option<Vec<usize>> {
    let take_signed = |input: &mut &[u8]| {
        take_varint(input).map(|number| if number & 1 == 0 { number / 2 } else { !(number / 2) })
    };
    let (block, miniblocks) = (take_varint(input)? as usize, take_varint(input)? as usize);
    let (all, mut seen) = (take_varint(input)? as usize, 1);
    let (each, mut found) = (block.checked_div(miniblocks)?, vec![take_signed(input)? as u32]);
    while seen < all {
        let least = take_signed(input)? as u32;
        for bits in input.split_off(..miniblocks)?.iter().map(|&bits| usize::from(bits)) {
            if seen < all {
                let packed = input.split_off(..each * bits / 8)?;
                for index in 0..each.min(count - found.len()) {
                    let delta = least.wrapping_add(number(packed, index * bits, bits)? as u32);
                    found.push(found[found.len() - 1].wrapping_add(delta));
                }
                seen = seen.saturating_add(each);
            }
        }
    }
    (count <= all).then(|| found.into_iter().map(|number| number as usize).collect())
}

fn delta_values(mut input: &[u8], count: usize, has_prefixes: bool) -> Option<Vec<Vec<u8>>> {
    let prefixes = if has_prefixes { take_deltas(&mut input, count)? } else { vec![0; count] };
    let (suffixes, mut last) = (take_deltas(&mut input, count)?, Vec::new());
    let next = |(prefix, suffix)| {
        last = [last.get(..prefix)?, input.split_off(..suffix)?].concat();
        Some(last.clone())
    };
    prefixes.into_iter().zip(suffixes).map(next).collect()
}

fn read_plainly(case: &Case) -> Option<Rows> {
    let decoded = |bytes: &[u8]| match case.stored == Stored::Claimed && !bytes.is_empty() {
        true => snap::raw::Decoder::new().decompress_vec(bytes).ok(),
        false => Some(bytes.to_vec()),
    };
    let (body, count, full) = (decoded(case.body)?, case.all_rows(), case.max_level().into());
    let (body, bits) = (&mut &body[..], (u8::BITS - case.max_level().leading_zeros()) as usize);
    let levels = match case.levels {
        Place::Absent => vec![0; count],
        Place::Leading => numbers(take_value(body)?, bits, count)?,
        Place::Apart(bytes) => numbers(bytes, bits, count)?,
    };
    // The values of skipped rows are read only to reach later ones.
    let (before, wanted) = levels.split_at(case.skipped.into());
    let [skipped, present] =
        [before, wanted].map(|levels| levels.iter().filter(|&&level| level == full).count());
    let values = |mut bytes: &[u8], count| -> Option<Vec<_>> {
        (0..count).map(|_| take_value(&mut bytes).map(Vec::from)).collect()
    };
    let found = match case.encoding {
        _ if present == 0 => Vec::new(),
        Encoding::Plain => values(body, skipped + present)?.split_off(skipped),
        Encoding::Lengths => delta_values(body, skipped + present, false)?.split_off(skipped),
        Encoding::Prefixes => delta_values(body, skipped + present, true)?.split_off(skipped),
        Encoding::Dictionary(entries, bytes) => {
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
        .map(|&level| (level <= full).then(|| (level == full).then(|| found.next().unwrap())))
        .collect()
}

libfuzzer_sys::fuzz_target!(|case: Case| {
    if let Some(header) = Header::parse(case.body, 0) {
        assert!(header.body.start <= case.body.len() as u64);
    }
    match read(&case) {
        Ok(rows) => assert_eq!(Some(rows), read_plainly(&case)),
        Err(error) => {
            let error = error.to_string();
            assert!(error.starts_with("the file: the page at byte ") && error.contains("corrupt: "))
        }
    }
});
