use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BinaryArray, DictionaryArray, UInt8Array};
use bytefusion_kernels::bytes::{Patterns, byte_find, byte_slice, file_type, find_signatures};
use bytefusion_kernels::{Choice, Error, Executor};
use proptest::prelude::*;

use super::plain;
use crate::columns::*;
use crate::{executor, options};

pub fn found(array: &dyn Array, patterns: &Patterns) -> Vec<Option<Vec<(i64, String)>>> {
    let lists = find_signatures(&mut executor(), array, patterns).unwrap();
    lists.to_data().validate_full().unwrap();
    let matches = |list: ArrayRef| {
        let (positions, names) = (list.as_struct().column(0), list.as_struct().column(1));
        let names = names.as_string::<i32>().iter().flatten().map(String::from);
        positions.as_primitive::<Int64Type>().values().iter().copied().zip(names).collect()
    };
    lists.as_list::<i32>().iter().map(|list| list.map(matches)).collect()
}

fn own(patterns: &[Vec<u8>]) -> Patterns {
    Patterns::new(&binary(patterns)).unwrap()
}

/// The same value in each of `rows` rows, as a constant argument arrives.
fn repeated(value: &[u8], rows: usize) -> ArrayRef {
    Arc::new(DictionaryArray::new(UInt8Array::from(vec![0; rows]), Arc::new(binary([value]))))
}

/// A part of the rows end to end, so that it often matches, and often only across two rows.
fn cut(random: &mut Random, all: &[u8], shortest: usize) -> Vec<u8> {
    let length = shortest + (random.below(257 - shortest) >> random.below(8));
    let start = random.below(all.len() + 1);
    all[start..].iter().copied().chain(random.bytes(length)).take(length).collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn every_match_of_every_pattern_is_found(rows in rows(), seed: u64, count in 0..12usize, shortest in 1..6usize) {
        let (mut random, all) = (Random(seed), rows.iter().flatten().flatten().copied().collect::<Vec<_>>());
        let mut patterns: Vec<_> = (0..count).map(|_| cut(&mut random, &all, shortest)).collect();
        for index in 0..count / 2 {
            let length = shortest + random.below(patterns[index].len() - shortest + 1);
            patterns.push(patterns[index][..length].to_vec());
        }
        let (wanted, patterns) = (expected(&rows, |row| plain::matches(row, &patterns)), own(&patterns));
        for array in layouts(&rows).iter().rev().take(3) {
            assert!(found(array, &patterns) == wanted);
        }
    }

    #[test]
    fn slices_and_first_positions(rows in rows(), seed: u64) {
        let (mut random, all) = (Random(seed), rows.iter().flatten().flatten().copied().collect::<Vec<_>>());
        let mut number = |_| (random.below(9) > 0).then(|| (random.next() >> (1 + random.below(2) * 52 + random.below(11))) as i64);
        let [starts, counts]: [Vec<_>; 2] = [(); 2].map(|()| (0..rows.len()).map(&mut number).collect());
        let part = |row: usize| {
            Some(rows[row].as_ref()?.iter().copied().skip(starts[row]? as usize).take(counts[row]? as usize).collect())
        };
        let parts: Rows = (0..rows.len()).map(part).collect();
        let position = |value: &[u8], needle: &[u8]| (0..=value.len()).position(|at| value[at..].starts_with(needle)).map(|at| at as i64);
        let positions: Vec<_> = rows.iter().zip(&parts).map(|(row, part)| position(row.as_ref()?, part.as_ref()?)).collect();
        let needle = cut(&mut random, &all, 0);

        for array in layouts(&rows) {
            let slices = byte_slice(&mut executor(), &array, Choice::Each(&starts), Choice::Each(&counts)).unwrap();
            assert_eq!(byte_rows(&slices), parts);
            let tails = byte_slice(&mut executor(), &array, 3, i64::MAX).unwrap();
            assert_eq!(byte_rows(&tails), expected(&rows, |row| row.iter().copied().skip(3).collect()));

            assert_eq!(numbers::<Int64Type>(&byte_find(&mut executor(), &array, &slices).unwrap()), positions);
            let firsts = byte_find(&mut executor(), &array, &repeated(&needle, rows.len())).unwrap();
            assert!(numbers::<Int64Type>(&firsts).into_iter().eq(rows.iter().map(|row| position(row.as_ref()?, &needle))));
        }
    }
}

#[test]
fn a_slice_shares_the_bytes_of_its_input() {
    let array = BinaryArray::from_iter_values([[7; 100]]);
    let slices = byte_slice(&mut executor(), &array, 10, 50).unwrap();
    assert!(std::ptr::eq(slices.as_binary_view().value(0), &array.value(0)[10..60]));
}

fn portable_executable() -> Vec<u8> {
    [&b"MZ"[..], &[0; 0x3a], &[0x80, 0, 0, 0], &[0; 0x40], b"PE\0\0", &[0; 20]].concat()
}

#[test]
fn each_built_in_signature_has_the_name_that_file_type_gives() {
    let executable = portable_executable();
    let files: [(&[u8], &str); 22] = [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "image/png"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "image/jpeg"),
        (b"GIF87a", "image/gif"),
        (b"GIF89a", "image/gif"),
        (b"%PDF-1.7", "application/pdf"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "application/x-cfb"),
        (b"PK\x03\x04\x14\0", "application/zip"),
        (b"\x1f\x8b\x08\x08", "application/gzip"),
        (b"7z\xbc\xaf\x27\x1c", "application/x-7z-compressed"),
        (b"Rar!\x1a\x07\0", "application/vnd.rar"),
        (b"Rar!\x1a\x07\x01\0", "application/vnd.rar"),
        (b"MSCF\0\0\0\0", "application/vnd.ms-cab-compressed"),
        (b"\xfd7zXZ\0", "application/x-xz"),
        (b"BZh91AY&SY", "application/x-bzip2"),
        (b"\x28\xb5\x2f\xfd", "application/zstd"),
        (b"\x04\x22\x4d\x18", "application/x-lz4"),
        (b"\xff\x06\0\0sNaPpY", "application/x-snappy-framed"),
        (b"\x7fELF\x02\x01", "application/x-executable"),
        (&executable, "application/vnd.microsoft.portable-executable"),
        (b"\0asm\x01\0\0\0", "application/wasm"),
        (b"SQLite format 3\0", "application/vnd.sqlite3"),
        (b"PAR1", "application/vnd.apache.parquet"),
    ];
    for (file, name) in files.into_iter().chain([(&b"Obj\x01"[..], "application/vnd.apache.avro")])
    {
        let types = file_type(&mut executor(), &binary([file])).unwrap();
        assert_eq!(types.as_string::<i32>().value(0), name);
        // Each row moves the file by a byte, over the cuts between the GPU's lanes and warps.
        let starts = 2030..2050;
        let rows = starts.clone().map(|start| [&vec![b'.'; start], file].concat());
        let wanted: Vec<_> =
            starts.map(|start| Some(vec![(start as i64, name.to_owned())])).collect();
        assert_eq!(found(&binary(rows), Patterns::built_in()), wanted);
    }
}

#[test]
fn a_short_magic_needs_its_second_check_inside_the_row() {
    let executable = portable_executable();
    let mut pointing_far = executable.clone();
    pointing_far[0x3c..0x40].fill(0xff);
    let rows: [&[u8]; 13] = [
        &executable[..0x83],
        &executable[0x83..],
        &executable[..0x3f],
        &executable[0x3f..],
        &pointing_far,
        b"\x1f\x8b\x08\x20",
        b"\x1f\x8b\x08",
        b"\0\xff\xd8\xff",
        b"\xe0\xff\xd8\xff\0",
        b"BZh01",
        b"BZh9",
        b"1%PD",
        b"F-",
    ];
    assert_eq!(found(&binary(rows), Patterns::built_in()), vec![Some(vec![]); rows.len()]);

    let noise = binary([Random(1).bytes(1 << 24)]);
    assert!(found(&noise, Patterns::built_in())[0].as_ref().unwrap().len() <= 2);
}

#[test]
fn the_most_patterns_and_a_match_at_every_byte() {
    let mut random = Random(2);
    let value = [random.bytes(3000), vec![0; 9000]].concat();
    let mut patterns: Vec<_> = (2..4096).map(|_| cut(&mut random, &value[..3000], 1)).collect();
    patterns.extend([vec![0], vec![0; 256]]);
    assert!(found(&binary([&value]), &own(&patterns)) == [Some(plain::matches(&value, &patterns))]);
}

#[test]
fn matches_are_counted_before_they_are_made() {
    let mut options = options();
    options.max_output_bytes = 14 * 5000;
    let search =
        |array: &dyn Array| find_signatures(&mut Executor::new(options), array, &own(&[vec![0]]));
    assert_eq!(search(&binary([[0; 5000]])).unwrap().as_list::<i32>().value_length(0), 5000);
    assert!(matches!(search(&binary([[0; 5001]])), Err(Error::OutputLimit { .. })));
    assert!(matches!(search(&repeated(&[0; 100], 51)), Err(Error::OutputLimit { .. })));
}

#[test]
fn bad_patterns_are_named() {
    let refusal = |patterns: &dyn Array| Patterns::new(patterns).unwrap_err().to_string();
    assert_eq!(refusal(&binary(vec!["a"; 4097])), "at most 4096 patterns are allowed, got 4097");
    assert!(refusal(&binary(["a", ""])).ends_with("1 to 256 bytes, but pattern 2 has 0"));
    assert!(refusal(&binary([[1; 257]])).ends_with("pattern 1 has 257"));
    assert_eq!(refusal(&BinaryArray::new_null(1)), "pattern 1 is NULL");
}
