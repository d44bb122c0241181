//! What other programs wrote, and what they make of our values.

use std::process::Command;

use bytefusion_kernels::codec::Format;
use sha2::{Digest, Sha256};

use super::{Batch, compress};
use crate::outside::{json_lines, path, read, text, unhex};

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
#[ignore = "needs outside data"]
fn every_case_gives_its_bytes_or_its_kind_of_error() {
    let cases = json_lines("codecs/cases.jsonl");
    assert!(cases.len() >= 43);
    let batch = Batch::new(
        cases.iter().map(|case| (unhex(&case["hex"]), text(&case["format"]).parse().unwrap())),
    );
    let (bytes, kinds, errors) = (batch.bytes(), batch.kinds(), batch.errors());
    let guessed = batch.auto().bytes();
    let mut wrong = Vec::new();
    for (row, case) in cases.iter().enumerate() {
        let hash = bytes[row].as_ref().map(|bytes| hex(&Sha256::digest(bytes)));
        let must_be_named =
            ["deflate", "lz4_raw", "lz4_hadoop", "brotli"].contains(&text(&case["format"]));
        if hash.as_deref() != case["decoded_sha256"].as_str()
            || kinds[row] != case["error"].as_str().unwrap_or_default()
            || (!must_be_named && guessed[row] != bytes[row])
        {
            wrong.push((&case["id"], &errors[row]));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn python(script: &str, arguments: &[&str]) -> Vec<String> {
    let output = Command::new("python3").args(["-c", script]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect()
}

#[test]
#[ignore = "needs outside data"]
fn real_files_come_back_from_every_strategy_of_zlib_and_level_of_zstd() {
    const SCRIPT: &str = "
import sys, zlib
data = open(sys.argv[1], 'rb').read()
for strategy in range(5):
    for level, memory in (1, 1), (9, 9):
        stream = zlib.compressobj(level, 8, 31, memory, strategy)
        print((stream.compress(data) + stream.flush()).hex())
";
    for entry in std::fs::read_dir(path("corpus")).unwrap() {
        let file = entry.unwrap().path();
        let plain = std::fs::read(&file).unwrap();
        let gzip = python(SCRIPT, &[file.to_str().unwrap()])
            .into_iter()
            .map(|digits| unhex(&digits.into()));
        let zstd = [-5, 1, 3, 7, 13, 19].map(|level| compress(&plain, Format::Zstd, Some(level)));
        let streams = gzip.chain(zstd).chain([compress(&plain, Format::Lz4, None)]);
        Batch::new(streams.map(|stream| (stream, Format::Auto))).assert_gives(&vec![plain; 17]);
    }
}

#[test]
#[ignore = "needs outside data"]
fn python_reads_what_compress_writes() {
    const SCRIPT: &str = "
import bz2, gzip, lzma, sys, zlib
readers = gzip.decompress, zlib.decompress, lambda raw: zlib.decompress(raw, -15), bz2.decompress, lzma.decompress
for reader, digits in zip(readers, sys.argv[1:]):
    print(reader(bytes.fromhex(digits)).hex())
";
    let plain = &read("codecs/cases.jsonl")[..9000];
    let formats = [Format::Gzip, Format::Zlib, Format::Deflate, Format::Bzip2, Format::Xz];
    let streams = formats.map(|format| hex(&compress(plain, format, None)));
    assert!(python(SCRIPT, &streams.each_ref().map(String::as_str)) == vec![hex(plain); 5]);
}
