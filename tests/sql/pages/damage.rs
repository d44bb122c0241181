//! Corrupt pages.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, BinaryArray, StringArray};
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::file::metadata::ParquetMetaDataReader;
use datafusion::parquet::file::properties::{
    EnabledStatistics, WriterPropertiesBuilder, WriterVersion,
};
use proptest::prelude::*;
use tempfile::TempDir;

use super::{ENCODINGS, Run, codecs, encode, in_order, snappy, table};
use crate::columns::{Random, seeded};

/// Where the pages of `b` are.
pub fn chunk(file: &[u8]) -> Range<usize> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(file.to_vec()));
    let (start, bytes) = footer.unwrap().row_group(0).column(1).byte_range();
    start as usize..(start + bytes) as usize
}

/// The outcome with or without pages. The parquet crate panics on some damage, which gives `None`.
fn read(folder: &TempDir, file: &[u8], pages: bool) -> Option<Result<Run, String>> {
    let path = folder.path().join("damaged.parquet");
    std::fs::write(&path, file).unwrap();
    let sql = format!("SELECT byte_slice(b, 0), entropy(b) FROM '{}'", path.display());
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let run =
        async move { Run::of(&in_order(), &sql, pages).await.map_err(|error| error.to_string()) };
    runtime.block_on(runtime.spawn(run)).ok()
}

#[track_caller]
fn assert_named(message: &str) {
    assert!(
        message.contains("column 'b' of file:///") && message.contains("damaged.parquet"),
        "{message}"
    );
}

fn plain(compression: Compression) -> WriterPropertiesBuilder {
    snappy()
        .set_compression(compression)
        .set_dictionary_enabled(false)
        .set_column_encoding("b".into(), Encoding::PLAIN)
        .set_statistics_enabled(EnabledStatistics::None)
}

#[test]
fn each_kind_of_damage_is_named_with_its_file_and_column() {
    let text = |rows: Vec<Option<&str>>| Arc::new(StringArray::from(rows)) as ArrayRef;
    let three = text(vec![Some("abcdé"), None, Some("wxyz")]);
    let long = text(vec![Some(&"abcdefgh".repeat(20_000)), Some("")]);
    let stored = || plain(Compression::UNCOMPRESSED);
    let indexed = || stored().set_dictionary_enabled(true);
    let cases: [(_, _, &[u8], &[u8], _); 9] = [
        (
            &three,
            stored(),
            b"\x04\0\0\0wxyz",
            b"\x05\0\0\0wxyz",
            "its first 2 values do not fit its 24 bytes",
        ),
        (&three, stored(), b"\x06\0\0\0abcd", b"\xff\xff\xff\xffabcd", "values do not fit"),
        (
            &three,
            stored(),
            b"\x02\0\0\0\x03\x05",
            b"\x70\0\0\0\x03\x05",
            "its levels need 116 bytes of its 24",
        ),
        (
            &three,
            stored(),
            b"\x02\0\0\0\x03\x05",
            b"\x02\0\0\0\x04\x01",
            "it has fewer levels than rows",
        ),
        (&three, stored(), b"abcd\xc3\xa9", b"abcd\xc3e", "a value of a text column is not UTF-8"),
        (
            &three,
            stored(),
            b"\xc3\xa9\x04\0\0\0w",
            b"e\xc3\x04\0\0\0\xa9",
            "a value of a text column is not UTF-8",
        ),
        (
            &three,
            indexed(),
            b"\x03\x05\x01\x03\x02",
            b"\x03\x05\x02\x03\x02",
            "it uses entry 2 of a dictionary of 2",
        ),
        (
            &three,
            indexed(),
            b"\x03\x05\x01\x03\x02",
            b"\x03\x05\x21\x03\x02",
            "its indices have 33 bits",
        ),
        (
            &long,
            plain(Compression::SNAPPY),
            b"\xfe\x08\0",
            b"\xfe\xff\xff",
            "bad_offset: a copy reaches 65535 bytes back",
        ),
    ];
    let folder = TempDir::new().unwrap();
    for (column, properties, good, bad, cause) in cases {
        let mut file = encode(&table(Arc::clone(column)), properties);
        let chunk = chunk(&file);
        let at =
            file[chunk.clone()].windows(good.len()).position(|found| found == good).expect(cause);
        file[chunk.start + at..][..bad.len()].copy_from_slice(bad);
        let message = read(&folder, &file, true).unwrap().err().expect(cause);
        assert!(message.contains("is corrupt: ") && message.contains(cause), "{message}");
        assert_named(&message);
    }
}

#[test]
fn a_page_that_claims_another_encoding_is_an_error_or_read_as_the_scan_reads_it() {
    let rows = BinaryArray::from_iter((0..99).map(|row| (row > 0).then_some([row; 9])));
    let sound = encode(&table(Arc::new(rows)), plain(Compression::UNCOMPRESSED));
    // In Thrift: PLAIN values, and RLE for both kinds of level.
    let (chunk, fields) = (chunk(&sound), b"\x15\0\x15\x06\x15\x06");
    let at = sound[chunk.clone()].windows(6).position(|found| found == fields).unwrap();
    let folder = TempDir::new().unwrap();
    for (field, encoding) in (1..11).map(|encoding| (1, encoding)).chain([(3, 0), (3, 4)]) {
        let mut file = sound.clone();
        file[chunk.start + at + field] = 2 * encoding;
        match read(&folder, &file, true).expect("no panic") {
            Err(message) => assert_named(&message),
            Ok(run) => assert!(run.rows == read(&folder, &file, false).unwrap().unwrap().rows),
        }
    }
}

proptest! {
    #![proptest_config(seeded(160))]

    /// These pages have no checksum, so much damage just gives other values.
    #[test]
    fn mutated_pages_are_an_error_or_read_as_the_scan_reads_them(seed: u64) {
        let mut random = Random(seed);
        let longest = [4, 40, 4000][random.below(3)];
        let row = |_| {
            let length = random.below(longest);
            (random.below(6) > 0).then(|| random.words(length))
        };
        let rows: Vec<_> = (0..150).map(row).collect();
        let rows: ArrayRef = match random.below(2) {
            0 => Arc::new(BinaryArray::from_iter(rows)),
            _ => Arc::new(StringArray::try_from_binary(BinaryArray::from_iter(rows)).unwrap()),
        };
        let properties = plain(codecs()[random.below(9).saturating_sub(2)])
            .set_column_encoding("b".into(), ENCODINGS[random.below(3)])
            .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][random.below(2)])
            .set_dictionary_enabled(random.below(2) == 0)
            .set_write_batch_size(75)
            .set_data_page_row_count_limit(75);
        let (sound, folder) = (encode(&table(rows), properties), TempDir::new().unwrap());
        let chunk = chunk(&sound);
        for _ in 0..8 {
            // Headers and levels are at the start of a chunk, and indices at its end.
            let (mut file, reach) = (sound.clone(), random.below(chunk.len().min(60)));
            let at = [reach, chunk.len() - 1 - reach, random.below(chunk.len())][random.below(3)];
            file[chunk.start + at] ^= [1 << random.below(8), 1 + random.below(255) as u8][random.below(2)];
            match read(&folder, &file, true).expect("no panic") {
                Err(message) => assert_named(&message),
                Ok(paged) => if let Some(Ok(ordinary)) = read(&folder, &file, false) {
                    assert!(paged.rows == ordinary.rows, "byte {at}");
                    assert_eq!(paged.count("redone_morsels"), 0);
                }
            }
        }
    }
}
