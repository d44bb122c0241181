//! Generated rows, and every way that Arrow can hold them.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::*;
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub type Rows = Vec<Option<Vec<u8>>>;

/// `PROPTEST_CASES` overrides the number of cases.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(20_261_225),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    }
}

/// SplitMix64. Long values grow from a seed, because a strategy for each byte is slow.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        (0..length).map(|_| self.next() as u8).collect()
    }

    /// ASCII with the repeats of real text.
    pub fn words(&mut self, length: usize) -> Vec<u8> {
        const WORDS: [&str; 8] = ["the ", "a ", "kernel ", "column\n", "of ", "bytes, ", "0", "Z"];
        let words = std::iter::repeat_with(|| WORDS[self.below(WORDS.len())].bytes());
        words.flatten().take(length).collect()
    }

    /// Noise, text, one repeated byte or a short repeated pattern.
    pub fn value(&mut self, length: usize) -> Vec<u8> {
        let period = match self.below(4) {
            0 => return self.bytes(length),
            1 => return self.words(length),
            2 => 1,
            _ => 1 + self.below(40),
        };
        self.bytes(period).into_iter().cycle().take(length).collect()
    }
}

/// Mostly short, often near a size at which some code changes its way, and sometimes long.
pub fn length() -> impl Strategy<Value = usize> {
    let edges = proptest::sample::select(&[64usize, 256, 512, 1024, 4096, 16_384, 32_768][..]);
    prop_oneof![
        2 => Just(0),
        12 => 0..24usize,
        8 => 0..700usize,
        3 => (edges, 0..18usize).prop_map(|(edge, step)| edge + step - 9),
        1 => 0..120_000usize,
    ]
}

pub fn rows_of(value: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Rows> {
    proptest::collection::vec(proptest::option::weighted(0.85, value), 0..40)
}

/// Any bytes. Some columns are all text, all of one length or all tiny, to reach every layout and
/// every width of team.
pub fn rows() -> impl Strategy<Value = Rows> {
    fn values(length: impl Strategy<Value = usize>) -> impl Strategy<Value = Vec<u8>> {
        (any::<u64>(), length).prop_map(|(seed, length)| Random(seed).value(length))
    }
    let text = (any::<u64>(), length()).prop_map(|(seed, length)| Random(seed).words(length));
    prop_oneof![
        4 => rows_of(values(length())),
        2 => rows_of(text),
        1 => rows_of(values(0..600usize)),
        1 => (0..40usize).prop_flat_map(|length| rows_of(values(Just(length)))),
    ]
}

const JUNK: &[u8] = b"junk that belongs to no row";

/// `rows` in each layout that can hold them. All are slices of longer arrays, start at odd
/// addresses, and keep junk behind their NULLs.
pub fn layouts(rows: &[Option<Vec<u8>>]) -> Vec<ArrayRef> {
    let padded = |junk: &[u8]| -> Vec<Vec<u8>> {
        let inner = rows.iter().map(|row| row.clone().unwrap_or(junk.to_vec()));
        [junk.to_vec()].into_iter().chain(inner).chain([junk.to_vec()]).collect()
    };
    let validity = rows.iter().map(Option::is_some);
    let nulls: Option<NullBuffer> =
        Some([true].into_iter().chain(validity).chain([true]).collect());
    let slots = padded(JUNK);
    let data = Buffer::from(slots.concat());
    let lengths = || slots.iter().map(Vec::len);

    let binary =
        BinaryArray::new(OffsetBuffer::from_lengths(lengths()), data.clone(), nulls.clone());
    let large =
        LargeBinaryArray::new(OffsetBuffer::from_lengths(lengths()), data.clone(), nulls.clone());
    let views =
        slots.iter().zip(binary.value_offsets()).map(|(slot, &at)| make_view(slot, 0, at as u32));
    let view = BinaryViewArray::new(views.collect(), vec![data], nulls.clone());

    let mut arrays: Vec<ArrayRef> = Vec::new();
    if slots.iter().all(|slot| str::from_utf8(slot).is_ok()) {
        arrays.push(Arc::new(StringArray::try_from_binary(binary.clone()).unwrap()));
        arrays.push(Arc::new(LargeStringArray::try_from_binary(large.clone()).unwrap()));
        arrays.push(Arc::new(view.clone().to_string_view().unwrap()));
    }
    let size = rows.iter().flatten().map(Vec::len).next().unwrap_or(3);
    if size > 0 && rows.iter().flatten().all(|row| row.len() == size) {
        let data = padded(&vec![0xee; size]).concat().into();
        arrays.push(Arc::new(FixedSizeBinaryArray::new(size as i32, data, nulls)));
    }
    arrays.extend([Arc::new(binary) as ArrayRef, Arc::new(large), Arc::new(view)]);
    let mut arrays: Vec<_> = arrays.iter().map(|array| array.slice(1, rows.len())).collect();

    arrays.push(Arc::new(rows.iter().map(Option::as_ref).collect::<BinaryArray>()));
    arrays.push(dictionary(rows));
    if rows.iter().all(Option::is_none) {
        arrays.push(Arc::new(NullArray::new(rows.len())));
        let no_entries = Arc::new(StringArray::new_null(0));
        arrays.push(Arc::new(DictionaryArray::new(Int8Array::new_null(rows.len()), no_entries)));
    }
    arrays
}

/// Has an unused entry, shares entries among equal rows, and has NULL keys and a NULL entry.
fn dictionary(rows: &[Option<Vec<u8>>]) -> ArrayRef {
    let mut entries = vec![Some(JUNK), None];
    entries.extend(rows.iter().rev().flatten().map(|row| Some(row.as_slice())));
    let key = |(index, row): (usize, &Option<Vec<u8>>)| {
        let key = entries.iter().position(|entry| *entry == row.as_deref());
        key.filter(|_| row.is_some() || index % 2 == 0).map(|key| key as u32)
    };
    let keys: UInt32Array = rows.iter().enumerate().map(key).collect();
    Arc::new(DictionaryArray::new(keys, Arc::new(BinaryViewArray::from_iter(entries))))
}

pub fn binary(values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> LargeBinaryArray {
    values.into_iter().map(Some).collect()
}

/// `compute` of each row that is not NULL.
pub fn expected<T>(rows: &[Option<Vec<u8>>], compute: impl Fn(&[u8]) -> T) -> Vec<Option<T>> {
    rows.iter().map(|row| row.as_deref().map(&compute)).collect()
}

pub fn byte_rows(array: &dyn Array) -> Rows {
    array.to_data().validate_full().unwrap();
    match array.as_binary_view_opt() {
        Some(views) => views.iter().map(|row| row.map(Vec::from)).collect(),
        None => array.as_binary::<i64>().iter().map(|row| row.map(Vec::from)).collect(),
    }
}

pub fn numbers<T: ArrowPrimitiveType>(array: &dyn Array) -> Vec<Option<T::Native>> {
    array.as_primitive::<T>().iter().collect()
}

pub fn lists<T: ArrowPrimitiveType>(array: &dyn Array) -> Vec<Option<Vec<T::Native>>> {
    let items = |list: ArrayRef| list.as_primitive::<T>().values().to_vec();
    array.as_list::<i32>().iter().map(|list| list.map(items)).collect()
}

pub fn histograms(array: &dyn Array) -> Vec<Option<Vec<i64>>> {
    lists::<Int64Type>(array)
}

#[track_caller]
pub fn assert_close(found: &[Option<f64>], expected: &[Option<f64>]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        let close = found.zip(*expected).map_or(found == expected, |(a, b)| (a - b).abs() < 1e-12);
        assert!(close, "{found:?} is not {expected:?}");
    }
}
